"""The matrix products of a layer, for dense and sparse inputs.

All matrices are padded as `_network` describes, so a product may round its width up to whole
vectors. Each result is summed in one fixed order, however the rows are shared among threads.
"""

from typing import Any

import numpy as np

from briskit._engines.blocks import Source
from briskit._runtime.compile import inlined, kernel
from briskit._runtime.tiles import load_like, transpose_square, zero_vector
from briskit._runtime.vector import STRIP_BYTES, broadcast, lanes, load, multiply_add, store

_HALF_STRIP_BYTES = STRIP_BYTES // 2


@inlined
def _fill_columns(factors: Any, right: np.ndarray, j: int, zero: Any, out: np.ndarray) -> None:
    """Compute as many columns, from j on, as `zero` is long. Four rows stay in registers."""
    left, origin, row_step, depth_step, depth = factors
    values, last = left.flat, len(out) - 1
    for i0 in range(0, len(out), 4):
        i1, i2, i3 = min(i0 + 1, last), min(i0 + 2, last), min(i0 + 3, last)  # may repeat a row
        a = b = c = d = zero
        for k in range(depth):
            row, at = load_like(right, k * right.shape[1] + j, zero), origin + k * depth_step
            a = multiply_add(broadcast(values[at + i0 * row_step], zero), row, a)
            b = multiply_add(broadcast(values[at + i1 * row_step], zero), row, b)
            c = multiply_add(broadcast(values[at + i2 * row_step], zero), row, c)
            d = multiply_add(broadcast(values[at + i3 * row_step], zero), row, d)
        store(out, i0 * out.shape[1] + j, a)
        store(out, i1 * out.shape[1] + j, b)
        store(out, i2 * out.shape[1] + j, c)
        store(out, i3 * out.shape[1] + j, d)


@kernel
def _multiply(factors: Any, right: np.ndarray, width: int, out: np.ndarray) -> None:
    """Cover the width with the widest tiles that fit. The left factor is given by its steps."""
    strip, j = STRIP_BYTES // out.itemsize, 0
    while j < width:
        if width - j > strip - lanes(out):
            _fill_columns(factors, right, j, zero_vector(out, STRIP_BYTES), out)
            j += strip
        elif width - j > lanes(out):
            _fill_columns(factors, right, j, zero_vector(out, _HALF_STRIP_BYTES), out)
            j += strip // 2
        else:
            _fill_columns(factors, right, j, broadcast(0, out), out)
            j += lanes(out)


@inlined
def product(left: np.ndarray, right: np.ndarray, width: int, out: np.ndarray) -> None:
    """``out[:, :width] = left[:, :len(right)] @ right[:, :width]``."""
    _multiply((left, 0, left.shape[1], 1, len(right)), right, width, out)


@inlined
def transposed_product(
    left: np.ndarray, first: int, right: np.ndarray, width: int, out: np.ndarray
) -> None:
    """``out[:, :width] = left[:, first : first + len(out)].T @ right[:, :width]``."""
    _multiply((left, first, 1, left.shape[1], len(right)), right, width, out)


@inlined
def transpose_rows(matrix: np.ndarray, first: int, last: int, out: np.ndarray) -> None:
    """``out[:, first:last] = matrix[first:last, :len(out)].T``, rounded up to whole squares."""
    for i in range(first, last, lanes(out)):
        for j in range(0, len(out), lanes(out)):
            transpose_square(matrix, i * matrix.shape[1] + j, out, j * out.shape[1] + i)


@inlined
def add_multiple(
    factor: float, matrix: np.ndarray, row: int, width: int, out: np.ndarray, out_row: int
) -> None:
    """``out[out_row, :width] += factor * matrix[row, :width]``."""
    multiple = broadcast(factor, out)
    for j in range(0, width, lanes(out)):
        at, term = out_row * out.shape[1] + j, load(matrix, row * matrix.shape[1] + j)
        store(out, at, multiply_add(multiple, term, load(out, at)))


@inlined
def clear(matrix: np.ndarray) -> None:
    for at in range(0, matrix.size, lanes(matrix)):
        store(matrix, at, broadcast(0, matrix))


@inlined
def sparse_product(
    X: Source, rows: np.ndarray, right: np.ndarray, width: int, out: np.ndarray
) -> None:
    """`product` for some rows of a sparse [X, 1]."""
    clear(out)
    for i in range(len(rows)):
        for at in range(X.starts[rows[i]], X.starts[rows[i] + 1]):
            add_multiple(X.values[at], right, int(X.columns[at]), width, out, i)
        add_multiple(X.values.dtype.type(1), right, X.n_columns, width, out, i)


@inlined
def sparse_transposed_product(
    X: Source,
    rows: np.ndarray,
    cursors: np.ndarray,
    first: int,
    right: np.ndarray,
    width: int,
    out: np.ndarray,
) -> None:
    """`transposed_product` for some rows of a sparse [X, 1].

    Calls go from left to right, and `cursors` remember how far along each row they have come.
    """
    clear(out)
    last = first + len(out)
    for i in range(len(rows)):
        at, stop = cursors[i], X.starts[rows[i] + 1]
        while at < stop and X.columns[at] < last:
            if X.columns[at] >= first:
                add_multiple(X.values[at], right, i, width, out, X.columns[at] - first)
            at += 1
        cursors[i] = at
        if last > X.n_columns:
            add_multiple(X.values.dtype.type(1), right, i, width, out, X.n_columns - first)
