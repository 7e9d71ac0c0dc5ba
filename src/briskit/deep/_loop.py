"""The training loop of every network."""

import contextlib
import math
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from briskit._runtime.compile import CompileLog
from briskit._runtime.progress import Progress
from briskit._runtime.threads import single_threaded_blas
from briskit.deep._checkpoint import Checkpoint
from briskit.deep._devices import limited_threads, seed_layers
from briskit.deep._examples import Examples
from briskit.deep._optimizer import Optimizer
from briskit.deep._step import GraphedStep, Step
from briskit.deep._targets import Amounts, Classes

Weights = dict[str, np.ndarray]


def weights_of(network: nn.Module) -> Weights:
    """A copy of the parameters and buffers, on no device."""
    return {name: value.cpu().numpy().copy() for name, value in network.state_dict().items()}


def fill(network: nn.Module, weights: Weights) -> None:
    network.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})


def infer(network: nn.Module, examples: Examples, size: int, device: torch.device) -> Tensor:
    with torch.no_grad():
        return examples.outputs(network.eval(), size, device)


@dataclass
class History:
    losses: list[float] = field(default_factory=list)
    validation_losses: list[float] = field(default_factory=list)
    validation_scores: list[float] = field(default_factory=list)
    best_epoch: int = 0  # counted from one; that of the least validation loss
    best_weights: Weights = field(default_factory=dict)

    def describe(self) -> str:
        if not self.losses:
            return ""
        text = f"epoch {len(self.losses)}, loss {self.losses[-1]:.4g}"
        if self.validation_losses:
            text += f", validation loss {self.validation_losses[-1]:.4g}"
        return text


class Loop:
    """Trains a network in place, by the parameters of the estimator `settings`."""

    def __init__(
        self,
        settings: Any,
        network: nn.Module,
        target: Classes | Amounts,
        training: Examples,
        validation: Examples | None,
        device: torch.device,
        bfloat16: bool,
    ) -> None:
        self.settings, self.network, self.target, self.device = settings, network, target, device
        self.training, self.validation, self.history = training, validation, History()
        self.has_stepped = False
        parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
        if not parameters:
            raise ValueError("The module has no weights to train.")
        self._optimizer = Optimizer(
            settings.optimizer, parameters, settings.learning_rate, settings.weight_decay
        )
        sample = training.inputs(training.rows[: settings.batch_size])[0]
        step = Step(network, target, self._optimizer, sample, settings.max_grad_norm, bfloat16)
        self._loss_sum = step.loss_sum
        self._step = GraphedStep(step) if device.type == "cuda" and settings.cuda_graph else step
        self._is_small = step.dense is not None  # and so not worth a second thread

    def run(self, seed: int, checkpoint: Checkpoint | None) -> None:
        settings, history, n_rows = self.settings, self.history, len(self.training)
        self._start, self._seconds = CompileLog.clock(), settings.max_seconds or math.inf
        with (
            limited_threads(1 if self._is_small else None),
            single_threaded_blas() if self._is_small else contextlib.nullcontext(),
            Progress("Training", settings.max_epochs * n_rows, settings.verbose) as bar,
        ):
            bar.advance(len(history.losses) * n_rows)
            while not self._is_done():
                # Each epoch has a stream of its own, so a resumed fit needs no generator's state.
                is_whole = self._train_epoch(
                    np.random.default_rng([seed, len(history.losses)]), bar
                )
                self._validate()
                bar.advance(0, history.describe())
                if not math.isfinite(history.losses[-1]):
                    break
                if checkpoint and is_whole and (checkpoint.is_due() or self._is_done()):
                    checkpoint.write(self._state())

    def _share_of_time(self) -> float:
        return (CompileLog.clock() - self._start) / self._seconds

    def _is_done(self) -> bool:
        settings, n_epochs = self.settings, len(self.history.losses)
        has_stalled = n_epochs - self.history.best_epoch >= settings.n_iter_no_change
        return (
            n_epochs >= settings.max_epochs
            or (settings.early_stopping and has_stalled)
            or (n_epochs > 0 and self._share_of_time() >= 1)
        )

    def _train_epoch(self, random: np.random.Generator, bar: Progress) -> bool:
        """Whether there was time for all of it."""
        settings, status, n_seen = self.settings, self.history.describe(), 0
        seed_layers(random, self.device)
        self.network.train()
        self._loss_sum.zero_()
        for batch in self.training.shuffled(settings.batch_size, random, self.device):
            if settings.schedule == "cosine":
                epochs = len(self.history.losses) + n_seen / len(self.training)
                share = min(1, max(epochs / settings.max_epochs, self._share_of_time()))
                self._optimizer.rate.fill_(
                    settings.learning_rate * math.cos(share * math.pi / 2) ** 2
                )
            self._step(batch)
            self.has_stepped = True
            n_seen += (size := batch[-1].shape[0])
            bar.advance(size, status)
            if settings.max_seconds and self._share_of_time() >= 1:
                break
        self.history.losses.append(self._loss_sum.item() / n_seen)
        return n_seen == len(self.training)

    def _validate(self) -> None:
        if self.validation is None:
            return
        history, truth = self.history, self.validation.true_values()
        outputs = infer(self.network, self.validation, self.settings.batch_size, self.device)
        loss = self.target.loss(outputs, truth).item()
        if loss < min(history.validation_losses, default=math.inf):
            if self.settings.early_stopping:
                history.best_weights = weights_of(self.network)
            history.best_epoch = len(history.losses)
        history.validation_losses.append(loss)
        history.validation_scores.append(self.target.score(outputs, truth))

    def final_weights(self) -> Weights:
        """The best weights under early stopping, and otherwise the last."""
        self.network.zero_grad()
        if self.history.best_weights:
            fill(self.network, self.history.best_weights)
            return self.history.best_weights
        weights = weights_of(self.network)
        sums = [parameter.sum().item() for parameter in self._optimizer.parameters]
        if not np.isfinite([*sums, *self.history.losses]).all():
            raise ValueError(
                f"Training diverged in epoch {len(self.history.losses)}: the loss is not finite. "
                "Lower learning_rate, set max_grad_norm, or scale the inputs."
            )
        return weights

    def _state(self) -> dict[str, Any]:
        return {
            "weights": weights_of(self.network),
            "optimizer": [tensor.cpu().numpy() for tensor in self._optimizer.state()],
            "history": asdict(self.history),
        }

    def restore(self, state: dict[str, Any]) -> None:
        fill(self.network, state["weights"])
        for tensor, stored in zip(self._optimizer.state(), state["optimizer"], strict=True):
            tensor.copy_(torch.tensor(stored))
        self.history = History(**state["history"])
