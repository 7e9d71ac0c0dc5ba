"""A language model of characters."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from briskit._runtime import parameters as p
from briskit._runtime.random import check_random_state
from briskit._runtime.state import expect
from briskit._runtime.threads import checkpoint
from briskit.deep._cells import CELL_RULES, RecurrentStack
from briskit.deep._devices import limited_threads
from briskit.deep._estimator import NetworkEstimator
from briskit.deep._examples import Examples, SequenceExamples
from briskit.deep._targets import Classes


def _code_points(text: str) -> np.ndarray:
    return np.frombuffer(text.encode("utf-32-le"), "<u4").astype(np.int32)


@dataclass
class _Windows:
    """A text cut into pieces. Each character but the last is an input, and the next its target."""

    points: np.ndarray
    lengths: np.ndarray

    def __len__(self) -> int:
        return len(self.lengths)


@dataclass(eq=False, repr=False)
class TextGenerator(NetworkEstimator):
    """Learns to predict the next character of a text, and writes more like it.

    ``fit`` takes one string. The validation split is the end of the text.

    Parameters
    ----------
    cell : {"lstm", "gru", "rnn"}, default="lstm"
        The kind of layer.
    hidden_size : int, default=256
        The length of a layer's state.
    n_layers : int, default=1
        The layers in the stack.
    embedding_size : int, default=32
        The length of a character's vector.
    dropout : float, default=0.0
        After each layer.
    sequence_length : int, default=64
        The characters in a training window.
    {training parameters}

    Attributes
    ----------
    characters_ : str
        The characters of the text, in order.
    {training attributes}
    """

    cell: str = "lstm"
    _: KW_ONLY
    hidden_size: int = 256
    n_layers: int = 1
    embedding_size: int = 32
    dropout: float = 0.0
    sequence_length: int = 64
    batch_size: int = 32
    learning_rate: float = 5e-3
    max_grad_norm: float | None = 1.0

    _rules = {**NetworkEstimator._rules, **CELL_RULES, "sequence_length": p.integer(1)}

    def _read(self, X: Any, y: Any, reset: bool) -> tuple[Any, Any]:
        if not isinstance(X, str) or len(X) < 2:
            raise ValueError(
                "TextGenerator takes the text itself: a string of two characters or more."
            )
        starts = np.arange(0, len(X) - 1, self.sequence_length)
        return _Windows(_code_points(X), np.diff(starts, append=len(X) - 1)), None

    def _learn_target(self, X: Any, y: Any) -> tuple[Classes, Tensor]:
        self._target = Classes(np.flatnonzero(np.bincount(X.points)))
        if self._target.width < 2:
            raise ValueError("The text needs at least two different characters.")
        self.characters_ = "".join(map(chr, self._target.classes))
        return self._target, self._encode_target(X, y)

    def _codes(self, points: np.ndarray) -> np.ndarray:
        known = _code_points(self.characters_)
        codes = np.searchsorted(known, points).clip(max=len(known) - 1)
        if (unseen := known[codes] != points).any():
            raise ValueError(
                f"The training text never had the character {chr(points[unseen][0])!r}."
            )
        return codes

    def _encode_target(self, X: Any, y: Any) -> Tensor:
        return torch.from_numpy(self._codes(X.points[1:]))

    def _held_out_rows(
        self, n_rows: int, targets: Tensor, fraction: float, random: np.random.Generator
    ) -> np.ndarray:
        return np.arange(n_rows - math.ceil(fraction * n_rows), n_rows)

    def _learn_inputs(self, X: Any, rows: np.ndarray) -> dict[str, Any]:
        self._opening = chr(X.points[0])
        return {name: vars(self)[name] for name in CELL_RULES}

    def _examples(self, X: Any) -> Examples:
        return SequenceExamples(self._codes(X.points[:-1]), X.lengths, stepwise=True)

    def _build(self) -> nn.Module:
        return RecurrentStack(self._target.width, self._target.width, **self._design)

    def score(self, X: str, y: Any = None) -> float:
        """The mean log probability of each next character, in windows of `sequence_length`."""
        self._require_fitted("_weights")
        windows, _ = self._read(X, None, reset=False)
        return -self._target.loss(self._infer(windows), self._encode_target(windows, None)).item()

    def generate(
        self,
        prompt: str = "",
        length: int = 500,
        temperature: float = 1.0,
        random_state: Any = None,
    ) -> str:
        """The prompt and `length` more characters, drawn from ``softmax(logits / temperature)``.

        A low temperature is cautious, and zero always takes the likeliest character. An empty
        prompt is the first character of the training text.
        """
        rules = {
            "prompt": p.instance_of(str),
            "length": p.integer(0),
            "temperature": p.NON_NEGATIVE,
        }
        given = {"prompt": prompt, "length": length, "temperature": temperature}
        p.check_parameters("generate", rules, given)
        network, random = self.module_.eval(), check_random_state(random_state)
        written, states = [prompt or self._opening], [None] * len(network.forwards)
        codes = self._codes(_code_points(written[0])).tolist()
        with torch.no_grad(), limited_threads(1):
            for _ in range(length):
                checkpoint()
                symbols = torch.tensor([codes], device=network.head.weight.device)
                logits = network.resume(symbols, states)[0].cpu().numpy()
                # The greatest of logits plus Gumbel noise is a draw from their softmax.
                codes = [int(np.argmax(logits + temperature * random.gumbel(size=len(logits))))]
                written.append(self.characters_[codes[0]])
        return "".join(written)

    def _check_state(self) -> None:
        expect(self._design["n_layers"] < len(self._weights), "layers are missing")
        expect(len(self.characters_) == self._target.width, "the characters are damaged")
        super()._check_state()
