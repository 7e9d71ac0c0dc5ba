"""Wide data in fewer coordinates, with the same optimum under an L2 penalty.

The best weights are a combination of the rows, and turning the axes changes neither scores nor
penalty. So n dense rows of any width can be replaced by n rows of width n. And of sparse columns,
all those that only one row uses (most of the words in a text) can be replaced by one for that row.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp

from briskit._engines.blocks import Source, as_source
from briskit._engines.factors import Factor, cholesky_factor
from briskit._engines.gram import column_products
from briskit._engines.rows import Dataset, Rows
from briskit._runtime.compile import kernel

_WIDE_SPARSE = 10_000  # columns; fewer stay in the cache, and merging them gains nothing


def narrowed(data: Dataset, centred: bool) -> "RowSpace | MergedColumns | None":
    """The data in fewer coordinates, or None if that would not pay."""
    if not isinstance(data, Rows):
        return None
    return MergedColumns.of(data) if data.is_sparse else RowSpace.of(data, centred)


class RowSpace:
    def __init__(self, data: Rows, origin: np.ndarray, basis: np.ndarray, factor: Factor) -> None:
        self._origin, self._basis, self._factor = origin, basis, factor
        coordinates = np.zeros((data.n_rows, len(basis)))
        coordinates[-len(basis) :] = factor.in_original_units().T
        self.rows = Rows(coordinates, data.y, data.weights)

    @classmethod
    def of(cls, data: Rows, centred: bool) -> "RowSpace | None":
        """None if the data is not wide enough to gain, or if its Gram matrix would lose digits."""
        if data.n_rows > min(2000, data.n_columns // 3):
            return None
        with np.errstate(invalid="ignore", over="ignore"):
            origin = data.X[0].astype(np.float64) * centred
            basis = data.X[int(centred) :] - origin
        gram = column_products(basis.T)
        if not np.isfinite(gram.diagonal()).all():
            return None
        factor = cholesky_factor(gram, np.empty((len(gram), 0)))
        accurate = len(factor.upper) == len(gram) and factor.upper[-1, -1] > 1e-3
        return cls(data, origin, basis, factor) if accurate else None

    def expand(self, found: np.ndarray) -> np.ndarray:
        """Rows of [coefficients, intercept] for the original columns."""
        shares = np.empty((len(found), len(self._basis)))
        shares[:, self._factor.order] = self._factor.solve(found[:, :-1].T).T
        coef = (shares / self._factor.scale) @ self._basis
        return np.column_stack((coef, found[:, -1] - coef @ self._origin))


@kernel
def _count_uses(columns: np.ndarray, counts: np.ndarray) -> None:
    """How many rows use each column, up to two."""
    for column in columns:
        counts[np.uint32(column)] = 1 + (counts[np.uint32(column)] > 0)


@kernel
def _merge_columns(source: Source, places: np.ndarray, merged: Source, own: Any) -> None:
    """Write each row's shared values in their new places, and then the length of its own ones.

    A column that is a row's own has the place -1. `own` gets those values, and their columns.
    """
    own_values, own_columns, own_starts = own
    n_shared, filled, n_own = merged.n_columns - merged.n_rows, 0, 0
    for i in range(source.n_rows):
        for at in range(source.starts[i], source.starts[i + 1]):
            value, column = source.values[at], source.columns[at]
            merged.values[filled], merged.columns[filled] = value, places[column]
            own_values[n_own], own_columns[n_own] = value, column
            filled += places[column] >= 0
            n_own += places[column] < 0
        squares = 0.0
        for at in range(own_starts[i], n_own):
            squares += own_values[at] ** 2
        merged.values[filled], merged.columns[filled] = np.sqrt(squares), n_shared + i
        for at in range(own_starts[i], n_own):
            own_values[at] /= np.sqrt(squares) if squares > 0 else 1.0
        filled += 1
        merged.starts[i + 1], own_starts[i + 1] = filled, n_own


class MergedColumns:
    """The columns that several rows share, and then one for each row in place of its own."""

    def __init__(self, data: Rows, uses: np.ndarray) -> None:
        source, n_rows = as_source(data.X), data.n_rows
        self._shared, n_own = np.flatnonzero(uses > 1), int(np.count_nonzero(uses == 1))
        places = np.full(data.n_columns, -1, np.int32)
        places[self._shared] = np.arange(len(self._shared))

        def room(size: int, dtype: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            return np.empty(size, dtype), np.empty(size, np.int32), np.zeros(n_rows + 1, np.int64)

        merged = room(len(source.values) - n_own + n_rows, data.dtype)
        own, shape = room(n_own + 1, np.float64), (n_rows, len(self._shared) + n_rows)
        _merge_columns(source, places, Source(*merged, *shape, False), own)
        self._directions = sp.csr_matrix(own, data.X.shape)
        self.rows = Rows(sp.csr_matrix(merged, shape), data.y, data.weights)

    @classmethod
    def of(cls, data: Rows) -> "MergedColumns | None":
        if data.n_columns < _WIDE_SPARSE:
            return None
        uses = np.zeros(data.n_columns, np.uint8)
        _count_uses(as_source(data.X).columns, uses)
        width = np.count_nonzero(uses > 1) + data.n_rows
        return cls(data, uses) if width < 0.6 * data.n_columns else None

    def expand(self, found: np.ndarray) -> np.ndarray:
        """Rows of [coefficients, intercept] for the original columns."""
        coef = found[:, len(self._shared) : -1] @ self._directions
        coef[:, self._shared] = found[:, : len(self._shared)]
        return np.column_stack((coef, found[:, -1]))
