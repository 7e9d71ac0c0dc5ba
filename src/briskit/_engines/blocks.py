"""Blocks of rows, and the two register tiles that multiply them.

Every dense product starts by copying a few rows into a block that stays in the cache. The copy
centres them, so offsets cost no digits, and evens out dtype, layout and width, so one tile serves
all inputs. The tiles need at most 16 vector registers, which every processor has.
"""

from typing import Any, NamedTuple

import numpy as np

from briskit._runtime.compile import inlined, kernel
from briskit._runtime.vector import broadcast, lane_sum, lanes, load, multiply_add, prefetch, store

_CACHE_LINE = 64
_NO_INDICES, _NO_STARTS = np.empty(0, np.int32), np.empty(0, np.int64)


class Source(NamedTuple):
    """A contiguous or CSR matrix as flat arrays, so that one compiled kernel reads them all."""

    values: np.ndarray
    columns: np.ndarray  # of each stored value; empty if dense
    starts: np.ndarray  # of each row's stored values; empty if dense
    n_rows: int
    n_columns: int
    by_column: bool  # dense, in Fortran order


def as_source(X: Any) -> Source:
    n_rows, n_columns = X.shape
    if isinstance(X, np.ndarray):
        by_column = X.flags.f_contiguous and not X.flags.c_contiguous
        values = X.ravel("F" if by_column else "C")
        return Source(values, _NO_INDICES, _NO_STARTS, n_rows, n_columns, by_column)
    if n_columns >= 2**31:
        raise ValueError(f"X has {n_columns} columns; at most {2**31 - 1} are supported.")
    columns = np.ascontiguousarray(X.indices, np.int32)
    starts = np.ascontiguousarray(X.indptr, np.int64)
    return Source(np.ascontiguousarray(X.data), columns, starts, n_rows, n_columns, False)


def new_block(n_rows: int, n_columns: int, dtype: Any) -> np.ndarray:
    """Zeros with aligned rows, and room to the right and below for a tile to overhang.

    A row is an odd number of cache lines long, so a column spreads over the whole cache.
    """
    size = np.dtype(dtype).itemsize
    row_bytes = (2 * -(-n_columns * size // (2 * _CACHE_LINE)) + 1) * _CACHE_LINE
    n_bytes = (n_rows + 5) * row_bytes
    memory = np.zeros(n_bytes + _CACHE_LINE, np.uint8)
    first = -memory.ctypes.data % _CACHE_LINE
    return memory[first : first + n_bytes].view(dtype).reshape(n_rows + 5, -1)


@kernel
def pack(source: Source, first: int, count: int, shift: np.ndarray, block: np.ndarray) -> None:
    """Copy `count` rows, minus `shift`, into the top left corner of a block."""
    values, width = source.values, source.n_columns
    if len(source.starts):
        for i in range(count):
            for j in range(width):
                block[i, j] = -shift[j]
            for at in range(source.starts[first + i], source.starts[first + i + 1]):
                block[i, source.columns[at]] += values[at]
    elif source.by_column:
        for j in range(width):
            top = j * source.n_rows + first
            for i in range(0, count, 8):
                prefetch(values, top + 4 * source.n_rows + i)
            column, centre = values[top : top + count], shift[j]
            for i in range(count):
                block[i, j] = column[i] - centre
    else:
        for i in range(count):
            row = values[(first + i) * width : (first + i + 1) * width]
            for j in range(width):
                block[i, j] = row[j] - shift[j]


@inlined
def add_pair(out: np.ndarray, at: int, low: Any, high: Any) -> None:
    store(out, at, load(out, at) + low)
    store(out, at + lanes(out), load(out, at + lanes(out)) + high)


@inlined
def accumulate(value: Any, low: Any, high: Any, low_sum: Any, high_sum: Any) -> tuple[Any, Any]:
    factor = broadcast(value, low)
    return multiply_add(factor, low, low_sum), multiply_add(factor, high, high_sum)


@kernel
def add_column_products(
    left: np.ndarray, right: np.ndarray, depth: int, height: Any, width: int, out: np.ndarray
) -> None:
    """``out[:height, :width] += left[:depth].T @ right[:depth]``, in tiles of 6 by 2 vectors.

    A `height` of 0 asks for the upper triangle of a square. All three arrays are blocks.
    """
    step, pitch = lanes(out), out.shape[1]
    for j in range(0, width, 2 * step):
        for i in range(0, height if height else min(j + 2 * step, width), 6):
            a0 = a1 = b0 = b1 = c0 = c1 = d0 = d1 = e0 = e1 = f0 = f1 = broadcast(0, out)
            for k in range(depth):
                low = load(right, k * right.shape[1] + j)
                high = load(right, k * right.shape[1] + j + step)
                factors = left[k, i:]
                a0, a1 = accumulate(factors[0], low, high, a0, a1)
                b0, b1 = accumulate(factors[1], low, high, b0, b1)
                c0, c1 = accumulate(factors[2], low, high, c0, c1)
                d0, d1 = accumulate(factors[3], low, high, d0, d1)
                e0, e1 = accumulate(factors[4], low, high, e0, e1)
                f0, f1 = accumulate(factors[5], low, high, f0, f1)
            corner = i * pitch + j
            add_pair(out, corner, a0, a1)
            add_pair(out, corner + pitch, b0, b1)
            add_pair(out, corner + 2 * pitch, c0, c1)
            add_pair(out, corner + 3 * pitch, d0, d1)
            add_pair(out, corner + 4 * pitch, e0, e1)
            add_pair(out, corner + 5 * pitch, f0, f1)


@inlined
def _accumulate_three(row: Any, others: Any, sums: Any) -> tuple[Any, Any, Any]:
    return (
        multiply_add(row, others[0], sums[0]),
        multiply_add(row, others[1], sums[1]),
        multiply_add(row, others[2], sums[2]),
    )


@inlined
def _write_three(out: np.ndarray, i: int, k: int, sums: Any, offsets: np.ndarray) -> None:
    if i < len(out):
        out[i, k] = lane_sum(sums[0]) + offsets[k]
        if k + 1 < len(offsets):
            out[i, k + 1] = lane_sum(sums[1]) + offsets[k + 1]
        if k + 2 < len(offsets):
            out[i, k + 2] = lane_sum(sums[2]) + offsets[k + 2]


@kernel
def write_row_products(
    left: np.ndarray, right: np.ndarray, width: int, offsets: np.ndarray, out: np.ndarray
) -> None:
    """``out[:] = left @ right.T + offsets`` for two equally wide blocks, in tiles of 4 by 3."""
    pitch, zero = left.shape[1], broadcast(0, left)
    for i in range(0, len(out), 4):
        for k in range(0, len(offsets), 3):
            a = b = c = d = (zero, zero, zero)
            for j in range(0, width, lanes(left)):
                at = k * pitch + j
                others = load(right, at), load(right, at + pitch), load(right, at + 2 * pitch)
                at = i * pitch + j
                a = _accumulate_three(load(left, at), others, a)
                b = _accumulate_three(load(left, at + pitch), others, b)
                c = _accumulate_three(load(left, at + 2 * pitch), others, c)
                d = _accumulate_three(load(left, at + 3 * pitch), others, d)
            _write_three(out, i, k, a, offsets)
            _write_three(out, i + 1, k, b, offsets)
            _write_three(out, i + 2, k, c, offsets)
            _write_three(out, i + 3, k, d, offsets)


@inlined
def stored_range(source: Source, i: int) -> tuple[int, int]:
    """Where row i of a CSR or C-ordered source lies in its values."""
    if len(source.starts):
        return source.starts[i], source.starts[i + 1]
    return i * source.n_columns, (i + 1) * source.n_columns


@inlined(reassociate=True)
def squared_length(source: Source, i: int) -> float:
    """The squared length of row i of a CSR or C-ordered source."""
    start, stop = stored_range(source, i)
    row, total = source.values[start:stop], 0.0
    for at in range(len(row)):
        total += np.float64(row[at]) ** 2
    return total


@kernel
def write_squared_lengths(source: Source, out: np.ndarray) -> None:
    for i in range(len(out)):
        out[i] = squared_length(source, i)


@inlined(reassociate=True)
def row_dot(source: Source, i: int, vector: np.ndarray) -> float:
    """Row i of a CSR or C-ordered source, times a vector."""
    total = vector.dtype.type(0)
    if len(source.starts):
        for at in range(np.uint64(source.starts[i]), np.uint64(source.starts[i + 1])):
            total += source.values[at] * vector[np.uint32(source.columns[at])]
    else:
        row = source.values[i * source.n_columns :]
        for j in range(source.n_columns):
            total += row[j] * vector[j]
    return total


@inlined(reassociate=True)
def add_row(source: Source, i: int, factor: float, vector: np.ndarray) -> None:
    """Add a multiple of row i of a CSR or C-ordered source to a vector."""
    multiple = vector.dtype.type(factor)
    if len(source.starts):
        for at in range(np.uint64(source.starts[i]), np.uint64(source.starts[i + 1])):
            vector[np.uint32(source.columns[at])] += multiple * source.values[at]
    else:
        row = source.values[i * source.n_columns :]
        for j in range(source.n_columns):
            vector[j] += multiple * row[j]
