"""The rows of one split, as they pass down a chain of steps."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils import _safe_indexing, indexable

from briskit.model_selection._steps import Step, options_of

Split = tuple[np.ndarray, np.ndarray]


def take(data: Any, rows: np.ndarray) -> Any:
    if data is None or (type(data) is np.ndarray and type(rows) is np.ndarray):
        return None if data is None else data[rows]
    return _safe_indexing(data, rows)


def take_columns(X: Any, columns: np.ndarray) -> Any:
    return X[:, columns] if sp.issparse(X) else X.take(columns, axis=1)  # which keeps rows together


def n_rows_of(data: Any) -> int | None:
    if isinstance(data, str | bytes | Mapping) or hasattr(data, "fit"):
        return None
    shape = getattr(data, "shape", None)
    return shape[0] if shape else len(data) if shape is None and hasattr(data, "__len__") else None


def rows_of_options(options: Mapping[str, Any], n_rows: Any, rows: np.ndarray) -> dict[str, Any]:
    """Options with a value for each row, such as weights, are split like the rows."""
    return {
        name: take(indexable(value)[0], rows) if n_rows_of(value) == n_rows else value
        for name, value in options.items()
    }


@dataclass(frozen=True)
class Part:
    """Rows to score: as given, and after the steps so far, or the error that those raised."""

    raw: Any
    X: Any
    y: Any
    options: dict[str, Any]
    error: Exception | None = None

    def through(self, transformer: Any) -> "Part":
        try:
            return self if self.error else replace(self, X=transformer.transform(self.X))
        except Exception as error:
            return replace(self, error=error)


@dataclass(frozen=True)
class Fold:
    X: Any
    y: Any
    options: dict[str, Any]
    parts: list[Part]  # the test rows and, if they are to be scored, the training rows
    fitted: tuple[tuple[str, Any], ...] = ()
    fit_seconds: float = 0.0
    score_seconds: float = 0.0

    def fit(self, step: Step, estimator: Any, method: str = "fit") -> Any:
        arguments = (self.X,) if self.y is None and not step.name else (self.X, self.y)
        return getattr(estimator, method)(*arguments, **options_of(step.name, self.options))

    def through(self, step: Step) -> "Fold":
        """The fold after a transformer has been fitted to it and applied."""
        if step.template is None:
            return replace(self, fitted=(*self.fitted, (step.name, "passthrough")))
        transformer, start = step.new(), time.perf_counter()
        own = self.protected_from(transformer)
        if hasattr(transformer, "fit_transform"):
            X = own.fit(step, transformer, "fit_transform")
        else:
            X = own.fit(step, transformer).transform(own.X)
        middle = time.perf_counter()
        parts = [part.through(transformer) for part in own.parts]
        fitted = *self.fitted, (step.name, transformer)
        seconds = (
            self.fit_seconds + middle - start,
            self.score_seconds + time.perf_counter() - middle,
        )
        return Fold(X, self.y, self.options, parts, fitted, *seconds)

    def protected_from(self, estimator: Any) -> "Fold":
        """Candidates share these rows, so one that may write to its input gets a copy."""
        if not may_write(estimator):
            return self
        parts = [replace(part, X=_copy(part.X)) for part in self.parts]
        return replace(self, X=_copy(self.X), y=_copy(self.y), parts=parts)


def may_write(estimator: Any) -> bool:
    """Only briskit's estimators are known not to, unless they were told that they may."""
    ours = type(estimator).__module__.startswith("briskit.")
    wraps = any(hasattr(estimator, name) for name in ("estimator", "classifiers"))
    return not ours or wraps or getattr(estimator, "copy", True) is False


def _copy(data: Any) -> Any:
    return data.copy() if hasattr(data, "copy") else data


def cut(
    X: Any,
    y: Any,
    split: Split,
    fit_options: Any,
    score_options: Any,
    pairwise: bool,
    score_training: bool,
) -> Fold:
    train, n_rows = split[0], n_rows_of(X)
    if pairwise and not (hasattr(X, "shape") and X.shape[0] == X.shape[1]):
        raise ValueError("X should be a square kernel matrix, as an array or a sparse matrix.")

    def features(rows: np.ndarray) -> Any:
        if not pairwise:
            return take(X, rows)
        return X[rows][:, train] if sp.issparse(X) else np.asarray(X)[np.ix_(rows, train)]

    def part(rows: np.ndarray) -> Part:
        own = features(rows)
        return Part(own, own, take(y, rows), rows_of_options(score_options, n_rows, rows))

    parts = [part(rows) for rows in split[::-1][: 1 + score_training]]
    X_train = parts[1].X if score_training else features(train)
    return Fold(X_train, take(y, train), rows_of_options(fit_options, n_rows, train), parts)
