"""Passes over a whole array that NumPy or SciPy makes slowly or on one thread."""

import math
from typing import Any

import numpy as np

from briskit._runtime.compile import kernel
from briskit._runtime.threads import map_chunks

_SMALL = 2**16  # up to this many values NumPy is as quick, and needs no compiling
_BLOCK = 2**15  # values that are transposed at a time, within the cache
_SHORT_ROW = 1024


def with_layout(matrix: np.ndarray, dtype: Any, order: str | None) -> np.ndarray:
    """The matrix in a dtype and order ("C", "F", or None for either), copied only if need be."""
    if order is None:
        order = "F" if abs(matrix.strides[0]) < abs(matrix.strides[1]) else "C"
    if matrix.dtype == dtype and matrix.flags[order] and matrix.flags.aligned:  # type: ignore[index]
        return matrix
    if matrix.size <= _SMALL:
        return np.array(matrix, dtype, order=order)  # type: ignore[call-overload]
    result = np.empty(matrix.shape, dtype, order=order)  # type: ignore[call-overload]
    n_rows, n_columns = matrix.shape
    step = max(16, _BLOCK // n_columns)

    def copy_rows(start: int, stop: int) -> None:
        for first in range(start, stop, step):
            result[first : first + step] = matrix[first : first + step]

    map_chunks(copy_rows, n_rows, 2 * n_columns, multiple_of=step)
    return result


@kernel
def _count_non_finite(values: np.ndarray, allow_nan: bool) -> int:
    count = 0
    for i in range(len(values)):
        count += (abs(values[i]) == math.inf) | ((values[i] != values[i]) & (not allow_nan))
    return count


def all_finite(array: np.ndarray, allow_nan: bool = False) -> bool:
    """Whether a float array is free of infinity and, unless it is allowed, of NaN."""
    if array.size <= _SMALL:
        return not np.isinf(array).any() if allow_nan else bool(np.isfinite(array).all())
    flat = array.ravel(order="K")
    return not any(map_chunks(lambda a, b: _count_non_finite(flat[a:b], allow_nan), flat.size, 0.3))


@kernel
def _order_short_rows(starts: np.ndarray, keys: np.ndarray, order: np.ndarray) -> None:
    """An entry's place is the count of smaller keys, which vectorises and never mispredicts.

    A long row, or one with repeated keys, keeps its order.
    """
    for row in range(len(starts) - 1):
        first, own, total = starts[row], keys[starts[row] : starts[row + 1]], 0
        for i in range(len(own) if len(own) <= _SHORT_ROW else 0):
            key, place = own[i], np.int32(0)
            for j in range(len(own)):
                place = np.int32(place + np.int32(own[j] < key))
            order[first + place] = first + i
            total += place  # type: ignore[assignment]
        if 2 * total != len(own) * (len(own) - 1):
            for i in range(len(own)):
                order[first + i] = first + i


def sorted_copy(matrix: Any) -> Any:
    """A copy of a CSR or CSC matrix with each line's indices in order, and none repeated."""
    starts, n_entries = matrix.indptr.astype(np.int64), matrix.nnz
    if n_entries <= _SMALL or matrix.indices.dtype != np.int32:
        result = matrix.copy()
    else:
        keys, order = np.ascontiguousarray(matrix.indices), np.empty(n_entries, np.int64)
        values, indices = np.empty(n_entries, matrix.dtype), np.empty(n_entries, np.int32)

        def sort(first: int, stop: int) -> None:
            _order_short_rows(starts[first : stop + 1], keys, order)
            entries = slice(starts[first], starts[stop])
            values[entries], indices[entries] = matrix.data[order[entries]], keys[order[entries]]

        map_chunks(sort, len(starts) - 1, 10 * n_entries / len(starts))
        result = type(matrix)((values, indices, matrix.indptr.copy()), matrix.shape)
    result.sum_duplicates()  # and sorts whatever is not yet in order
    return result
