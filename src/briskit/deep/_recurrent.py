"""The network for sequences of numbers or of words."""

import itertools
import re
from collections import Counter
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from sklearn.utils import Tags
from torch import nn

from briskit._engines.affine import rescale
from briskit._runtime import parameters as p
from briskit._runtime.inputs import require_finite
from briskit._runtime.state import FLOATS, expect, expect_array
from briskit.deep._cells import CELL_RULES, RecurrentStack
from briskit.deep._examples import Examples, SequenceExamples
from briskit.deep._supervised import TASK, SupervisedNetwork
from briskit.deep._targets import centre_and_scale

_TAG = re.compile(r"</?[a-z][^<>]*>")
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"  # Chinese and Japanese: a character is a word
_WORD = re.compile(rf"[^\W{_UNSPACED}]+(?:'\w+)?|[^\s,.]")


def _words(text: Any, row: int, stepwise: bool) -> list[str]:
    if isinstance(text, str):
        text = text.lower()
        return text.split() if stepwise else _WORD.findall(_TAG.sub(" ", text)) or [""]
    if np.iterable(text) and all(isinstance(word, str) for word in text):
        return list(text)
    raise ValueError(f"Row {row} of X is {text!r:.40}, where the others are text.")


def _is_text(sequence: Any) -> bool:
    return isinstance(sequence, str) or (
        np.iterable(sequence) and isinstance(next(iter(sequence), None), str)
    )


def _as_rows(X: Any) -> list[Any]:
    if hasattr(X, "columns"):  # a row of numbers is a sequence, and a lone column holds them
        X = np.asarray(X)
        X = X[:, 0] if X.shape[1] == 1 and X.dtype == object else X
    if isinstance(X, str) or not np.iterable(X) or not (rows := list(X)):
        raise ValueError("X must be a list of one or more sequences or texts.")
    return rows


def _numbers(sequence: Any, row: int) -> np.ndarray:
    steps = np.asarray(sequence)
    steps = steps if steps.dtype == np.float32 else steps.astype(np.float64, copy=False)
    if steps.ndim not in (1, 2):
        raise ValueError(
            f"A sequence has the shape (steps,) or (steps, features), but row {row} of X has "
            f"{steps.shape}. For one sequence, pass [sequence]."
        )
    return steps[:, None] if steps.ndim == 1 else steps


def _is_block(X: Any) -> bool:
    """Whether X holds sequences of one length, ready to be used as they are."""
    return type(X) is np.ndarray and X.ndim in (2, 3) and X.size > 0 and X.dtype in FLOATS


def _joined(sequences: Any) -> np.ndarray:
    """The steps of a list or an array of sequences, end to end."""
    steps = sequences if _is_block(sequences) else np.concatenate(sequences)
    return np.ascontiguousarray(steps).reshape(-1, steps.shape[-1])


@dataclass(eq=False, repr=False)
class RecurrentNet(SupervisedNetwork):
    """Classifies or regresses sequences of any lengths, as wholes or step by step.

    X is an array of shape (n, steps[, features]), or a list of arrays, of texts or of lists of
    words. Numbers are standardised, and words are embedded. Padding never changes a result.

    Parameters
    ----------
    cell : {"lstm", "gru", "rnn"}, default="lstm"
        The kind of layer; "rnn" is ``h = tanh(W x + U h + b)``.
    hidden_size : int, default=64
        The length of a layer's state, in each direction.
    n_layers : int, default=1
        The layers in the stack.
    bidirectional : bool, default=False
        Also read each sequence backwards.
    task : {"auto", "classification", "regression"}, default="auto"
        As for `TabularNet`.
    stepwise : bool, default=False
        y and the predictions hold a sequence for each row, with a value for each step. The steps
        of a text are then what white space separates.
    pool : {"last", "mean", "max"}, default="last"
        How the states become one, unless `stepwise`. Long texts learn faster with "max".
    dropout : float, default=0.0
        After each layer.
    embedding_size : int, default=32
        The length of a word's vector.
    max_words : int, default=20000
        The commonest words that are told apart. The others share a vector.
    max_length : int, default=None
        Read only this many steps from the end of each sequence. Not with `stepwise`.
    {training parameters}

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, for classification.
    vocabulary_ : dict or None
        For text, each word's row in the embedding. Row 0 is for any other.
    {training attributes}
    """

    cell: str = "lstm"
    _: KW_ONLY
    hidden_size: int = 64
    n_layers: int = 1
    bidirectional: bool = False
    task: str = "auto"
    stepwise: bool = False
    pool: str = "last"
    dropout: float = 0.0
    embedding_size: int = 32
    max_words: int = 20_000
    max_length: int | None = None
    learning_rate: float = 3e-3
    max_grad_norm: float | None = 1.0

    _rules = {
        **SupervisedNetwork._rules,
        **CELL_RULES,
        "bidirectional": p.BOOLEAN,
        "task": TASK,
        "stepwise": p.BOOLEAN,
        "pool": p.one_of("last", "mean", "max"),
        "max_words": p.integer(1),
        "max_length": p.integer(1) | p.NONE,
    }

    def _read(self, X: Any, y: Any, reset: bool) -> tuple[Any, Any]:
        """A list of lists of words, or a list or array of arrays of shape (steps, features)."""
        if self.stepwise and self.max_length:
            raise ValueError("max_length would drop steps that stepwise=True must predict.")
        X = X.reshape(*X.shape[:2], -1) if _is_block(X) else _as_rows(X)
        is_text = any(map(_is_text, X[:20]))
        if not reset and is_text != (self.vocabulary_ is not None):
            raise ValueError(
                f"The network learned from {'numbers' if is_text else 'text'}, unlike X."
            )
        start = -(self.max_length or 0)
        if _is_block(X):
            X = X[:, start:]
        else:
            X = [
                (_words(x, row, self.stepwise) if is_text else _numbers(x, row))[start:]
                for row, x in enumerate(X)
            ]
            if 0 in (lengths := list(map(len, X))):
                raise ValueError(f"Row {lengths.index(0)} of X is an empty sequence.")
        if not is_text:
            widths = {X.shape[2]} if _is_block(X) else {x.shape[1] for x in X}
            widths |= set() if reset else {len(self._centre)}
            if len(widths) > 1:
                raise ValueError(
                    f"Steps must all have one number of features, not {sorted(widths)}."
                )
        return X, y

    def _count_outputs(self, X: Any) -> int:
        return sum(map(len, X)) if self.stepwise else len(X)

    def _true_values(self, X: Any, y: Any) -> Any:
        if not self.stepwise or y is None:
            return y
        if len(y := list(y)) != len(X):
            raise ValueError(f"X has {len(X)} sequences, but y has {len(y)}.")
        for row, (steps, targets) in enumerate(zip(X, y, strict=True)):
            if np.shape(targets)[:1] != (len(steps),):
                raise ValueError(f"Row {row} has {len(steps)} steps, and y needs a value for each.")
        return np.concatenate(y)

    def _by_row(self, X: Any, values: np.ndarray) -> Any:
        return (
            np.split(values, np.cumsum([len(x) for x in X[:-1]], dtype=int))
            if self.stepwise
            else values
        )

    def _learn_inputs(self, X: Any, rows: np.ndarray) -> dict[str, Any]:
        training = X if len(rows) == len(X) else [X[row] for row in rows]
        design = {name: vars(self)[name] for name in CELL_RULES}
        self.vocabulary_: dict[str, int] | None = None
        if isinstance(X[0], list):
            commonest = Counter(itertools.chain.from_iterable(training)).most_common(self.max_words)
            self.vocabulary_ = {str(word): code for code, (word, _) in enumerate(commonest, 1)}
            design["n_inputs"] = len(commonest) + 1
        else:
            self._centre, self._scale = centre_and_scale(_joined(training))
            design |= {"n_inputs": len(self._centre), "embedding_size": None}
        pool = None if self.stepwise else self.pool
        return design | {"bidirectional": bool(self.bidirectional), "pool": pool}

    def _examples(self, X: Any) -> Examples:
        if self.vocabulary_ is None:
            require_finite(self, steps := _joined(X))
            values = np.empty(steps.shape, np.float32)
            rescale(steps, values, shift=self._centre, divisor=self._scale)
        else:
            words = itertools.chain.from_iterable(X)
            values = np.fromiter(map(self.vocabulary_.get, words, itertools.repeat(0)), np.int32)
        lengths = np.full(len(X), X.shape[1]) if _is_block(X) else np.array(list(map(len, X)))
        return SequenceExamples(values, lengths, self._design["pool"] is None)

    def _build(self) -> nn.Module:
        return RecurrentStack(n_outputs=self._target.width, **self._design)

    def _check_state(self) -> None:
        n_inputs = self._design["n_inputs"]
        expect(self._design["n_layers"] < len(self._weights), "layers are missing")
        if self.vocabulary_ is None:
            expect_array("centre", self._centre, np.float64, (n_inputs,))
            expect_array("scale", self._scale, np.float64, (n_inputs,))
        else:
            codes = self.vocabulary_.values()
            expect(all(0 < code < n_inputs for code in codes), "the vocabulary is damaged")
        super()._check_state()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = tags.input_tags.string = True
        return tags
