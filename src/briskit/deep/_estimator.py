"""What every network's estimator shares: the training parameters, `fit`, and the stored weights."""

import math
import re
import zlib
from dataclasses import dataclass
from os import PathLike
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn

from briskit._runtime import parameters as p
from briskit._runtime.estimator import Estimator
from briskit._runtime.random import check_random_state
from briskit._runtime.state import Derived, expect
from briskit._runtime.threads import Cancelled
from briskit.deep import _devices as devices
from briskit.deep._checkpoint import Checkpoint
from briskit.deep._examples import Examples
from briskit.deep._loop import Loop, fill, infer, weights_of
from briskit.deep._targets import Amounts, Classes

_TRAINING_PARAMETERS = """max_epochs : int, default={max_epochs}
        The most passes over the data.
    batch_size : int, default={batch_size}
        The rows in a step.
    optimizer : {{"adam", "sgd"}}, default="adam"
        AdamW, or stochastic gradient descent with a momentum of 0.9.
    learning_rate : float, default={learning_rate}
        The size of a step.
    schedule : {{"constant", "cosine"}}, default="constant"
        "cosine" lowers the rate to zero over `max_epochs` or `max_seconds`.
    weight_decay : float, default=0.0
        Decoupled decay for Adam, and an L2 penalty for SGD.
    max_grad_norm : float or None, default={max_grad_norm}
        Longer gradients are shortened to this.
    validation_fraction : float, default=None
        The share of rows that is scored after each epoch and never trained on. None is a tenth
        under early stopping, and otherwise no rows.
    early_stopping : bool, default=False
        Stop when the validation loss stops falling, and keep the best epoch's weights.
    n_iter_no_change : int, default=5
        The epochs that early stopping waits.
    max_seconds : float, default=None
        Stop training after this long.
    checkpoint : path, default=None
        A file that follows the fit, and from which the same call resumes.
    device : str, default="auto"
        "cpu", "cuda" or "cuda:1", say; "auto" is CUDA where there is one.
    precision : {{"auto", "float32", "bfloat16"}}, default="auto"
        Of the products in training. "auto" is bfloat16 for `ConvNet` on hardware that has it.
    cuda_graph : bool, default=True
        On CUDA, replay the step as a graph if it can be captured.
    verbose : bool, default=False
        Show a progress bar.
    random_state : int or RandomState, default=None
        Fixes the first weights, the split, the order of rows, dropout and augmentation."""

_TRAINING_ATTRIBUTES = """module_ : torch.nn.Module
        The trained network.
    loss_curve_ : list of float
        The mean loss of each epoch: cross-entropy, or squared error of the standardised target.
    validation_loss_curve_, validation_scores_ : list of float, or None
        The validation loss, and accuracy or R², after each epoch.
    n_iter_ : int
        The epochs that were run.
    best_epoch_ : int or None
        The epoch, counted from 1, of the least validation loss."""

_DEVICE = p.Rule(
    "'auto', 'cpu', 'cuda' or 'cuda:<number>'",
    lambda value: bool(re.fullmatch(r"auto|cpu|cuda(:\d+)?", str(value))),
)
_is_seed = p.integer(0).accepts
LAYER_SIZES = p.Rule(
    "a list or tuple of positive ints",
    lambda value: isinstance(value, list | tuple) and all(map(p.integer(1).accepts, value)),
)
# What may differ between a fit and its resumption. The module's layers are compared instead.
_FREE_ON_RESUMING = "max_epochs max_seconds checkpoint device precision cuda_graph verbose module"


@dataclass(eq=False, repr=False, kw_only=True)
class NetworkEstimator(Estimator):
    """A subclass reads its kind of input, and builds its network from a `_design` of plain values.

    The dataclass only writes ``__init__``, so that these parameters are listed once.
    """

    max_epochs: int = 20
    batch_size: int = 64
    optimizer: str = "adam"
    learning_rate: float = 1e-3
    schedule: str = "constant"
    weight_decay: float = 0.0
    max_grad_norm: float | None = None
    validation_fraction: float | None = None
    early_stopping: bool = False
    n_iter_no_change: int = 5
    max_seconds: float | None = None
    checkpoint: str | PathLike[str] | None = None
    device: str = "auto"
    precision: str = "auto"
    cuda_graph: bool = True
    verbose: bool = False
    random_state: Any = None

    _rules = {
        "max_epochs": p.integer(1),
        "batch_size": p.integer(1),
        "optimizer": p.one_of("adam", "sgd"),
        "learning_rate": p.POSITIVE,
        "schedule": p.one_of("constant", "cosine"),
        "weight_decay": p.NON_NEGATIVE,
        "max_grad_norm": p.POSITIVE | p.NONE,
        "validation_fraction": p.fraction("()") | p.NONE,
        "early_stopping": p.BOOLEAN,
        "n_iter_no_change": p.integer(1),
        "max_seconds": p.POSITIVE | p.NONE,
        "checkpoint": p.instance_of(str, PathLike) | p.NONE,
        "device": _DEVICE,
        "precision": p.one_of("auto", "float32", "bfloat16"),
        "cuda_graph": p.BOOLEAN,
        "verbose": p.VERBOSE,
        "random_state": p.RANDOM_STATE,
    }
    _left_out_of_files: ClassVar[tuple[str, ...]] = ("checkpoint",)
    _suits_bfloat16: ClassVar[bool] = False

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        defaults = vars(NetworkEstimator) | vars(cls)
        for mark, shared in (
            ("{training parameters}", _TRAINING_PARAMETERS.format_map(defaults)),
            ("{training attributes}", _TRAINING_ATTRIBUTES),
        ):
            if f"\n    {mark}" not in (cls.__doc__ or ""):
                shared = shared.replace("\n    ", "\n")
            cls.__doc__ = (cls.__doc__ or "").replace(mark, shared)

    def _read(self, X: Any, y: Any, reset: bool) -> tuple[Any, Any]:
        """X checked and with a length, and y, which some kinds of X bring with them."""
        raise NotImplementedError

    def _learn_target(self, X: Any, y: Any) -> tuple[Classes | Amounts, Tensor]:
        raise NotImplementedError

    def _encode_target(self, X: Any, y: Any) -> Tensor:
        raise NotImplementedError

    def _learn_inputs(self, X: Any, rows: np.ndarray) -> dict[str, Any]:
        """Learn scales and vocabularies from the training rows, and return the design."""
        raise NotImplementedError

    def _examples(self, X: Any) -> Examples:
        raise NotImplementedError

    def _build(self) -> nn.Module:
        raise NotImplementedError

    def _check_network(self, network: nn.Module, examples: Examples, device: torch.device) -> None:
        """Try a network that is not ours before it is trained."""

    def fit(self, X: Any, y: Any = None, validation_data: Any = None) -> Self:
        """Train a new network. `validation_data`, a pair (X, y), replaces the validation split.

        Ctrl-C raises as usual, and leaves the estimator with the weights that it had reached.
        """
        self._check_parameters()
        device = devices.choose_device(str(self.device), required=True)
        draft = type(self)(**self.get_params(deep=False))  # a failed fit changes nothing
        try:
            with devices.private_generator(device), devices.limited_threads(), torch.enable_grad():
                draft._fit(X, y, validation_data, device)
        finally:
            if hasattr(draft, "_weights"):
                self.__dict__.pop("feature_names_in_", None)
                self.__dict__.update(vars(draft))
        return self

    def _fit(self, X: Any, y: Any, validation_data: Any, device: torch.device) -> None:
        checkpoint = None if self.checkpoint is None else Checkpoint(self.checkpoint)
        given = self.random_state
        seed = int(given if _is_seed(given) else check_random_state(given).randint(2**31))
        seed = checkpoint.seed(seed) if checkpoint else seed
        random = np.random.default_rng([seed, 0, 1])

        training, validation = self._prepare(X, y, validation_data, random, device)
        devices.seed_layers(random, device)
        network = self._build().to(device)
        self._check_network(network, training, device)
        bfloat16 = self.precision == "bfloat16" or (
            self.precision == "auto" and self._suits_bfloat16 and devices.has_bfloat16(device)
        )
        loop = Loop(self, network, self._target, training, validation, device, bfloat16)
        if checkpoint and (state := checkpoint.resume(self._identity(loop))):
            loop.restore(state)
        try:
            loop.run(seed, checkpoint)
        except (KeyboardInterrupt, Cancelled):
            if loop.has_stepped:
                self._adopt(loop)
            raise
        self._adopt(loop)

    def _keeps_partial_fit(self, before: dict[str, Any]) -> bool:
        return hasattr(self, "_weights") and self._weights is not before.get("_weights")

    def _prepare(
        self,
        X: Any,
        y: Any,
        validation_data: Any,
        random: np.random.Generator,
        device: torch.device,
    ) -> tuple[Examples, Examples | None]:
        """The training examples, and those for validation."""
        X, y = self._read(X, y, reset=True)
        self._target, targets = self._learn_target(X, y)
        fraction = self.validation_fraction or (0.1 if self.early_stopping else 0)
        is_held = np.zeros(len(X), bool)
        if fraction and validation_data is None:
            is_held[self._held_out_rows(len(X), targets, fraction, random)] = True
            if is_held.all() or not is_held.any():
                raise ValueError(f"{len(X)} sample(s) are too few to hold some out for validation.")
        self._design = self._learn_inputs(X, np.flatnonzero(~is_held))
        examples = self._examples(X)
        examples.targets = targets
        if is_held.any() and isinstance(self._target, Amounts):
            known = examples.subset(~is_held).true_values()
            examples.targets = self._target.rescale(targets, known)
        examples.keep_on(device)
        if validation_data is None:
            return examples.subset(~is_held), examples.subset(is_held) if fraction else None
        is_pair = isinstance(validation_data, tuple | list) and len(validation_data) == 2
        X, y = validation_data if is_pair else (validation_data, None)
        X, y = self._read(X, y, reset=False)
        validation = self._examples(X)
        validation.targets = self._encode_target(X, y)
        return examples, validation

    def _held_out_rows(
        self, n_rows: int, targets: Tensor, fraction: float, random: np.random.Generator
    ) -> np.ndarray:
        """Random rows: of each class its share, but never its last row."""
        rows = random.permutation(n_rows)
        if targets.shape != (n_rows,):
            return rows[: math.ceil(fraction * n_rows)]
        labels = targets.numpy()[rows]
        groups = np.split(
            rows[np.argsort(labels, kind="stable")], np.bincount(labels).cumsum()[:-1]
        )
        return np.concatenate([g[: min(math.ceil(fraction * len(g)), len(g) - 1)] for g in groups])

    def _identity(self, loop: Loop) -> dict[str, Any]:
        """What a checkpoint must share with this fit."""
        parameters = self.get_params(deep=False)
        names = parameters.keys() - set(_FREE_ON_RESUMING.split())
        identity: dict[str, Any] = {name: repr(parameters[name]) for name in sorted(names)}
        identity["random_state"] = self.random_state if _is_seed(self.random_state) else None
        shapes = [list(value.shape) for value in loop.network.state_dict().values()]
        identity["layers"] = [shapes, [type(layer).__name__ for layer in loop.network.modules()]]
        identity["data"] = [
            zlib.crc32(examples.true_values().numpy().tobytes(), examples.checksum())
            for examples in (loop.training, loop.validation)
            if examples is not None
        ]
        return identity

    def _adopt(self, loop: Loop) -> None:
        weights, history = loop.final_weights(), loop.history
        self._network = Derived(loop.network.eval())
        self.loss_curve_, self.n_iter_ = history.losses, len(history.losses)
        self.validation_loss_curve_ = history.validation_losses or None
        self.validation_scores_ = history.validation_scores or None
        self.best_epoch_ = history.best_epoch or None
        self._weights = weights

    @property
    def module_(self) -> nn.Module:
        self._require_fitted("_weights")
        return self._network.get(self._rebuild)

    def _rebuild(self) -> nn.Module:
        with devices.private_generator(torch.device("cpu")):
            network = self._build()
        fill(network, self._weights)
        return network.eval()

    def _infer(self, X: Any) -> Tensor:
        """The network's outputs for input that `_read` has checked."""
        network, device = self.module_, devices.choose_device(str(self.device), required=False)
        if next(network.parameters()).device != device:
            network.to(device)
        with devices.limited_threads():
            outputs = infer(network, self._examples(X), self.batch_size, device)
        if outputs.isnan().any():
            raise ValueError("The network gives NaN: X is far outside the range that it learned.")
        return outputs

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_weights")

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if "_weights" in state and (network := self._network.get(lambda: None)) is not None:
            state["_weights"] = weights_of(network)  # the user may have trained `module_` further
        return state

    def _check_state(self) -> None:
        expect(isinstance(self._target, Classes | Amounts), "the target is missing")
        with torch.device("meta"):  # shapes alone, so that a damaged design allocates nothing
            wanted = {name: tuple(x.shape) for name, x in self._build().state_dict().items()}
        stored = {name: array.shape for name, array in self._weights.items()}
        expect(stored == wanted, "the weights do not fit the network")
