"""How the linear solvers see their data: as sums of statistics over partitions of rows.

A statistic is a module-level function of a `Rows` whose results merge with ``+``: an array of
sums, a `Moments`, a `Triangle`. A solver asks a `Dataset` for the total of a statistic, and never
for the rows, so it works alike on one matrix and on partitions that are held elsewhere.
"""

import functools
from collections.abc import Callable
from typing import Any, Protocol, TypeVar

import numpy as np
import scipy.sparse as sp

Statistic = TypeVar("Statistic")

_SAMPLE_SIZE = 31


class Dataset(Protocol):
    """Rows in any number of partitions."""

    n_rows: int
    n_columns: int
    dtype: Any
    is_sparse: bool

    @property
    def pivot(self) -> np.ndarray:
        """A typical value of each column, the same for all partitions, to centre sums on."""

    @property
    def target_pivot(self) -> np.ndarray:
        """The same for the columns of a regression's targets."""

    def total(self, statistic: Callable[..., Statistic], *arguments: Any) -> Statistic:
        """The sum of ``statistic(rows, *arguments)`` over the partitions, in their order."""

    def with_columns(self, columns: np.ndarray) -> "Dataset":
        """The same rows with only these columns."""

    def of_class(self, code: int) -> "Dataset":
        """The rows whose target is this class code, without targets."""


class Rows:
    """One partition, which is also a `Dataset` by itself. Rows of weight zero are dropped.

    Parameters
    ----------
    X : contiguous array or canonical CSR matrix, of float32 or float64
    y : float64 targets of shape (n_rows, n_targets), int32 class codes of shape (n_rows,), or None
    weights : array of shape (n_rows,), or None for ones
    """

    def __init__(self, X: Any, y: Any = None, weights: np.ndarray | None = None) -> None:
        if weights is not None and not weights.all():
            kept = np.flatnonzero(weights)
            X, y, weights = X[kept], None if y is None else y[kept], weights[kept]
        self.X, self.weights = X, weights
        self.n_rows, self.n_columns = X.shape
        self.y = np.empty((self.n_rows, 0)) if y is None else y
        self.dtype = X.dtype
        self.is_sparse = not isinstance(X, np.ndarray)
        self.memo: dict[str, Any] = {}  # for what a statistic could compute again, but need not

    @functools.cached_property
    def pivot(self) -> np.ndarray:
        return typical_row(self.X)

    @functools.cached_property
    def target_pivot(self) -> np.ndarray:
        return typical_row(self.y)

    @functools.cached_property
    def weights_or_ones(self) -> np.ndarray:
        return np.ones(self.n_rows) if self.weights is None else self.weights

    def total(self, statistic: Callable[..., Statistic], *arguments: Any) -> Statistic:
        return statistic(self, *arguments)

    def with_columns(self, columns: np.ndarray) -> "Rows":
        X = self.X[:, columns]
        subset = Rows(X if self.is_sparse or X.flags.forc else X.copy(), self.y, self.weights)
        subset.pivot = self.pivot[columns]
        return subset

    def of_class(self, code: int) -> "Rows":
        chosen = np.flatnonzero(self.y == code)
        return Rows(self.X[chosen], None, None if self.weights is None else self.weights[chosen])


def sample_rows(X: Any) -> Any:
    """A few rows from all over a matrix."""
    return X[:: (X.shape[0] // _SAMPLE_SIZE) | 1]


def typical_row(X: Any) -> np.ndarray:
    """The median of a few rows, in float64.

    It is near the mean, so sums of squares about it cancel little. And it is one of the column's
    own values, so subtracting it turns a constant column, and most of an indicator, into zeros.
    """
    sample = sample_rows(X)
    if isinstance(sample, np.ndarray):
        return np.sort(sample, axis=0)[len(sample) // 2].astype(np.float64)
    columns, counts = np.unique(sample.indices, return_counts=True)
    filled = columns[2 * counts >= sample.shape[0]]
    typical = np.zeros(X.shape[1])
    if len(filled):
        typical[filled] = typical_row(sample[:, filled].toarray())
    return typical


def shifted(X: Any, shift: np.ndarray) -> Any:
    """X - shift, in float64. A sparse X stays sparse: only the shifted columns fill up."""
    if isinstance(X, np.ndarray):
        return X - shift
    if not shift.any():
        return X.astype(np.float64)
    return sp.csr_array(X) - sp.csr_array(np.ones((X.shape[0], 1))) @ sp.csr_array(shift[None])
