"""Passes over a whole array that NumPy makes slowly or on one thread."""

import math
from typing import Any

import numpy as np

from briskit._runtime.compile import kernel
from briskit._runtime.threads import map_chunks

_SMALL = 2**16  # up to this many values NumPy is as quick, and needs no compiling
_BLOCK = 2**15  # values that are transposed at a time, within the cache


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
