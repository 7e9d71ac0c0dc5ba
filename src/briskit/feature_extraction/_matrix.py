"""From the columns of a batch's terms to rows of counts, and from those to a sparse matrix."""

import copy
import functools
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn import get_config

from briskit._runtime.compile import kernel
from briskit._runtime.threads import parallel_map

# A term's row, column and weight share one int64, so that one SIMD sort orders a whole batch.
_WEIGHT_BITS, _COLUMN_BITS = 21, 31
MAX_ROWS = 2 ** (63 - _COLUMN_BITS - _WEIGHT_BITS)
MAX_WEIGHT = 2**_WEIGHT_BITS - 2  # weights are stored plus one, for the sake of -1
ONES = np.empty(0, np.int32)  # stands for weights that are all 1


class Rows(NamedTuple):
    """The rows of one batch, in compressed form."""

    columns: np.ndarray
    counts: np.ndarray
    bounds: np.ndarray


@kernel
def _make_keys(
    columns: np.ndarray, weights: np.ndarray, bounds: np.ndarray, keys: np.ndarray
) -> int:
    count = 0
    for row in range(len(bounds) - 1):
        for i in range(np.uint64(bounds[row]), np.uint64(bounds[row + 1])):
            cell = row << _COLUMN_BITS | columns[i]
            keys[np.uint64(count)] = cell << _WEIGHT_BITS | (weights[i] + 1 if len(weights) else 2)
            count += columns[i] >= 0
    return count


@kernel
def _sum_runs(keys: np.ndarray, columns: np.ndarray, counts: np.ndarray, bounds: np.ndarray) -> int:
    size, total, previous = 0, 0, -1
    for i in range(len(keys)):
        cell = keys[i] >> _WEIGHT_BITS
        size += cell != previous
        total = total * (cell == previous) + (keys[i] & (2**_WEIGHT_BITS - 1)) - 1
        columns[np.uint64(size - 1)] = cell & (2**_COLUMN_BITS - 1)
        counts[np.uint64(size - 1)] = total
        bounds[np.uint64((cell >> _COLUMN_BITS) + 1)] = size
        previous = cell
    for row in range(1, len(bounds)):  # an empty row ends where the one before does
        bounds[row] = max(bounds[row], bounds[row - 1])
    return size


def count_rows(columns: np.ndarray, weights: np.ndarray, bounds: np.ndarray) -> Rows:
    """Sum the weights by row and column, in the order of the columns. Column -1 is left out."""
    keys = np.empty(len(columns), np.int64)
    keys = keys[: _make_keys(columns, weights, bounds, keys)]
    keys.sort()
    columns, counts = np.empty((2, len(keys)), np.int32)
    bounds = np.zeros(len(bounds), np.int64)
    size = _sum_runs(keys, columns, counts, bounds)
    return Rows(columns[:size].copy(), counts[:size].copy(), bounds)


def csr_class() -> type:
    """The kind of sparse matrix that scikit-learn's configuration asks for."""
    return sp.csr_array if get_config()["sparse_interface"] == "sparray" else sp.csr_matrix


@functools.lru_cache(maxsize=16)
def _blank_row(kind: type, n_columns: int) -> Any:
    return kind((1, n_columns))


def assemble(batches: list[Rows], n_columns: int, dtype: Any, binary: bool) -> Any:
    """The batches, one below the other, as a CSR matrix."""
    entries = list(accumulate((len(rows.columns) for rows in batches), initial=0))
    tops = list(accumulate((len(rows.bounds) - 1 for rows in batches), initial=0))
    index_type = np.int32 if entries[-1] < 2**31 else np.int64
    data, indices = np.empty(entries[-1], dtype), np.empty(entries[-1], index_type)
    indptr = np.zeros(tops[-1] + 1, index_type)
    may_overflow = not binary and (data.dtype.kind == "u" or data.dtype in (np.int8, np.int16))

    def place(batch: int) -> None:
        rows, where = batches[batch], slice(entries[batch], entries[batch + 1])
        data[where], indices[where] = 1 if binary else rows.counts, rows.columns
        indptr[tops[batch] : tops[batch + 1] + 1] = rows.bounds + where.start
        if may_overflow and (lost := rows.counts[data[where] != rows.counts]).size:
            raise ValueError(f"A count of {lost[0]} does not fit dtype={data.dtype}.")

    parallel_map(place, range(len(batches)))
    if tops[-1] == 1:  # SciPy's constructor would take longer than one document does
        matrix = copy.copy(_blank_row(csr_class(), n_columns))
        matrix.data, matrix.indices, matrix.indptr = data, indices, indptr
    else:
        matrix = csr_class()((data, indices, indptr), shape=(tops[-1], n_columns))
    matrix.has_canonical_format = True
    return matrix
