"""Distances for wide sparse matrices, whose rows are never made dense."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from briskit._engines.distances.direct import add_gap
from briskit._runtime.compile import inlined, kernel
from briskit._runtime.vector import at_most, broadcast, lanes, load, lowest_bit, multiply_add, store

ACCURACY = 1e-7  # a bound on the relative error of `SparseRows.distances`
_CANCELLED = 1e-5  # a squared distance below this share of the squared norms is measured directly
_WELL_FILLED = 0.25


class Compressed(NamedTuple):
    """The arrays of a CSR or CSC matrix with sorted indices, in the dtypes that kernels take."""

    starts: np.ndarray
    indices: np.ndarray
    values: np.ndarray


def compressed(matrix: Any) -> Compressed:
    if max(matrix.shape) >= 2**31:
        raise ValueError("A sparse matrix may have at most 2**31 - 1 rows or columns.")
    return Compressed(
        np.ascontiguousarray(matrix.indptr, np.int64),
        np.ascontiguousarray(matrix.indices, np.int32).view(np.uint32),
        np.ascontiguousarray(matrix.data, np.float64),
    )


def dense_if_cheap(X: Any) -> Any:
    """X as an array if it is one, or if that takes little more memory: dense routes are faster."""
    if sp.issparse(X) and X.shape[0] * X.shape[1] <= max(2**18, 4 * X.nnz, 16 * X.shape[0]):
        return X.toarray()
    return X


def squared_norms(X: Any) -> np.ndarray:
    """Summed in column order, so that a row has the same norm whether sparse or dense."""
    if not sp.issparse(X):
        norms = np.zeros(len(X))
        _sum_squares(np.arange(len(X) + 1) * X.shape[1], X.reshape(-1), norms)
    else:
        norms = np.zeros(X.shape[0])
        _sum_squares(X.indptr.astype(np.int64), np.ascontiguousarray(X.data), norms)
    return norms


@kernel
def _sum_squares(starts: np.ndarray, values: np.ndarray, norms: np.ndarray) -> None:
    for row in range(len(norms)):
        total = 0.0
        for value in values[starts[row] : starts[row + 1]]:
            total += np.float64(value) ** 2
        norms[row] = total


@inlined
def _merge_distance(A: Compressed, a: int, B: Compressed, b: int, power: float) -> float:
    """`row_distance` of two sparse rows, to the bit: columns that both lack add nothing."""
    i, i_stop, j, j_stop = A.starts[a], A.starts[a + 1], B.starts[b], B.starts[b + 1]
    total = 0.0
    while i < i_stop or j < j_stop:
        in_a = i < i_stop and (j == j_stop or A.indices[i] <= B.indices[j])
        in_b = j < j_stop and (i == i_stop or B.indices[j] <= A.indices[i])
        gap = (A.values[i] if in_a else 0.0) - (B.values[j] if in_b else 0.0)
        total = add_gap(total, gap, power)
        i, j = i + in_a, j + in_b
    return total


@kernel
def measure_up_to(
    rows: Compressed, queries: Compressed, power: float, limits: np.ndarray, out: np.ndarray
) -> None:
    """Replace each ``out[q, row] <= limits[q]`` with the exact reduced distance."""
    for q in range(len(out)):
        line, limit = out[q], limits[q]
        whole = len(line) - len(line) % lanes(line)
        for first in range(0, whole, lanes(line)):
            near = at_most(load(line, first), broadcast(limit, line))
            while near:
                row = first + lowest_bit(near)
                line[row], near = _merge_distance(rows, row, queries, q, power), near & (near - 1)
        for row in range(whole, len(line)):
            if line[row] <= limit:
                line[row] = _merge_distance(rows, row, queries, q, power)


class Columns(NamedTuple):
    """A sparse matrix by columns. Well-filled ones, such as common words, are quicker dense."""

    sparse: Compressed
    dense: np.ndarray
    places: np.ndarray  # of each column in `dense`, or -1


def _by_columns(X: Any) -> Columns:
    X = X.tocsc()
    filled = np.flatnonzero(np.diff(X.indptr) > _WELL_FILLED * X.shape[0])
    places = np.full(X.shape[1], -1, np.int32)
    places[filled] = np.arange(len(filled))
    dense = np.ascontiguousarray(X[:, filled].T.toarray(), np.float64)
    return Columns(compressed(X), dense, places)


@kernel
def _expand_squares(
    columns: Columns, norms: np.ndarray, queries: Compressed, own: np.ndarray, out: np.ndarray
) -> None:
    for q in range(len(out)):
        squared = out[q]
        for row in range(len(norms)):
            squared[row] = norms[row] + own[q]
        for entry in range(queries.starts[q], queries.starts[q + 1]):
            column, factor = queries.indices[entry], 2 * queries.values[entry]
            if columns.places[column] >= 0:
                values = columns.dense[columns.places[column]]
                for row in range(len(values)):
                    squared[row] -= factor * values[row]
                continue
            first, stop = columns.sparse.starts[column], columns.sparse.starts[column + 1]
            rows, values = columns.sparse.indices[first:stop], columns.sparse.values[first:stop]
            for i in range(len(rows)):
                squared[rows[i]] -= factor * values[i]


class SparseRows:
    """A sparse matrix by rows and, so that a query meets only its own columns, by columns."""

    def __init__(self, X: Any, power: float) -> None:
        self.rows, self.power, self.n_rows = compressed(X), power, X.shape[0]
        if power == 2:
            self.columns, self.norms = _by_columns(X), squared_norms(X)

    def distances(self, queries: Any) -> np.ndarray:
        """Reduced distances from CSR queries, to within `ACCURACY`."""
        out, limits = np.zeros((queries.shape[0], self.n_rows)), np.zeros(queries.shape[0])
        if self.power == 2:
            own = squared_norms(queries)
            _expand_squares(self.columns, self.norms, compressed(queries), own, out)
            limits = _CANCELLED * own
        self.make_exact(queries, out, limits)
        return out

    def make_exact(self, queries: Any, distances: np.ndarray, limits: np.ndarray) -> None:
        """Measure directly whatever may be within each query's limit."""
        measure_up_to(
            self.rows, compressed(queries), self.power, limits * (1 + ACCURACY), distances
        )


@kernel
def fill_centre_distances(
    X: Compressed, start: int, centres: np.ndarray, norms: np.ndarray, out: np.ndarray
) -> None:
    """Squared distances from the rows at `start` to a few dense points, given column by column.

    All are a whole number of vectors wide: `centres` is padded with 0, and `norms` with infinity.
    """
    for q in range(len(out)):
        squared, own = out[q], 0.0
        first, stop = X.starts[start + q], X.starts[start + q + 1]
        columns, values = X.indices[first:stop], X.values[first:stop]
        for lane in range(0, len(norms), lanes(centres)):
            products, own = broadcast(0.0, centres), 0.0
            for i in range(len(values)):
                column = load(centres[columns[i]], lane)
                products = multiply_add(broadcast(values[i], column), column, products)
                own += values[i] * values[i]
            strip = broadcast(own, products) + load(norms, lane) - (products + products)
            store(squared, lane, strip)
            doubtful = at_most(strip, broadcast(_CANCELLED * own, strip))
            while doubtful:
                centre, total, entry = lane + lowest_bit(doubtful), 0.0, first
                doubtful &= doubtful - 1
                for j in range(len(centres) if own > 0 else 0):
                    stored = entry < stop and X.indices[entry] == j
                    total += ((X.values[entry] if stored else 0.0) - centres[j, centre]) ** 2
                    entry += stored
                squared[centre] = total
