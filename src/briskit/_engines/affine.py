"""Shifting and scaling every column of a dense matrix, in one pass."""

import math
from typing import Any

import numpy as np

from briskit._runtime.compile import inlined, kernel
from briskit._runtime.threads import map_chunks

_STRETCH = 256  # narrow rows are joined until they are this long, so that they fill vectors


@inlined
def _rescaled(value: float, shift: float, divisor: float, factor: float, offset: float) -> float:
    return (value - shift) / divisor * factor + offset


@inlined
def _clipped(value: float, low: float, high: float) -> float:
    return low if value < low else high if value > high else value


@kernel
def _rescale_rows(
    values: np.ndarray, terms: np.ndarray, low: float, high: float, out: np.ndarray
) -> int:
    infinite, width = 0, terms.shape[1]
    shift, divisor, factor, offset = terms[0], terms[1], terms[2], terms[3]
    for first in range(0, len(values), width):
        row, result = values[first : first + width], out[first : first + width]
        for j in range(len(row)):
            infinite += abs(row[j]) == math.inf
            value = _rescaled(row[j], shift[j], divisor[j], factor[j], offset[j])
            result[j] = _clipped(value, low, high)
    return infinite


@kernel
def _rescale_columns(
    columns: np.ndarray,
    start: int,
    stop: int,
    terms: np.ndarray,
    low: float,
    high: float,
    out: np.ndarray,
) -> int:
    infinite = 0
    for j in range(len(columns)):
        shift, divisor, factor, offset = terms[0, j], terms[1, j], terms[2, j], terms[3, j]
        column, result = columns[j, start:stop], out[j, start:stop]
        for i in range(len(column)):
            infinite += abs(column[i]) == math.inf
            result[i] = _clipped(_rescaled(column[i], shift, divisor, factor, offset), low, high)
    return infinite


def rescale(
    X: np.ndarray,
    out: np.ndarray,
    *,
    shift: Any = 0.0,
    divisor: Any = 1.0,
    factor: Any = 1.0,
    offset: Any = 0.0,
    clip: tuple[float, float] = (-math.inf, math.inf),
) -> bool:
    """Write ``(X - shift) / divisor * factor + offset``, computed in float64, to `out`.

    `out` is writable, laid out like X, and may be X. Returns whether X was free of infinity.
    """
    n_rows, width = X.shape
    repeats = -(-_STRETCH // width) if X.flags.c_contiguous else 1
    terms = np.empty((4, repeats, width))
    terms[0], terms[1], terms[2], terms[3] = shift, divisor, factor, offset
    flat_terms, low, high = terms.reshape(4, -1), float(clip[0]), float(clip[1])

    def fill(start: int, stop: int) -> int:
        if not X.flags.c_contiguous:
            return _rescale_columns(X.T, start, stop, flat_terms, low, high, out.T)
        return _rescale_rows(X[start:stop].ravel(), flat_terms, low, high, out[start:stop].ravel())

    return not any(map_chunks(fill, n_rows, width))
