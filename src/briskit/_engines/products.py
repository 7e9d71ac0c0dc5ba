"""The products of a centred data matrix with a few vectors: (X - shift) W' and D' (X - shift).

X is dense in either order, or CSR. Results have the same bits on any number of threads.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from briskit._engines.blocks import (
    Source,
    add_column_products,
    add_row,
    as_source,
    new_block,
    pack,
    row_dot,
    write_row_products,
)
from briskit._runtime.compile import kernel
from briskit._runtime.threads import checkpoint, chunks, parallel_map
from briskit._runtime.vector import broadcast, lane_sum, lanes, load, multiply_add, prefetch

_SHORT_ROW = 32
TINY = 2**14  # up to this many values, NumPy is done before a block is set up


def stored_values(X: Any) -> int:
    return X.size if isinstance(X, np.ndarray) else len(X.data)


def row_ranges(n_rows: int, work_per_row: float, setup_work: float) -> list[tuple[int, int]]:
    """Like `chunks`, for tasks that each spend `setup_work` on a block or a partial sum."""
    work = n_rows * work_per_row
    count = min(len(chunks(n_rows, work_per_row)), max(2, work / (16 * setup_work + 500_000)))
    size = max(1, math.ceil(n_rows / 2 ** int(math.log2(count))))  # even shares for 2, 4, 8 cores
    return [(start, min(start + size, n_rows)) for start in range(0, max(n_rows, 1), size)]


def in_steps(step: Callable[[int, int], None], start: int, stop: int, work_per_row: float) -> None:
    """Call ``step(first, last)`` over a range, in pieces that are short enough for Ctrl-C."""
    size = max(256, int(2e8 / work_per_row))
    for first in range(start, stop, size):
        checkpoint()
        step(first, min(first + size, stop))


def ordered_sum(parts: list[np.ndarray]) -> np.ndarray:
    """The sum of partial results in float64. The first may be overwritten."""
    total = parts[0].astype(np.float64, copy=False)
    for part in parts[1:]:
        total += part
    return total


def _work_per_row(X: Any, n_vectors: int) -> float:
    if isinstance(X, np.ndarray):
        return (X.shape[1] + 16) * (0.5 + n_vectors / 20)
    return (len(X.data) / X.shape[0] + 4) * (1 + n_vectors / 4)


def _block_rows(source: Source, least: int) -> int:
    return 128 if source.by_column else max(least, min(128, 2048 // source.n_columns))


@kernel
def _project_dense(
    source: Source,
    first: int,
    shift: np.ndarray,
    vectors: np.ndarray,
    offsets: np.ndarray,
    block: np.ndarray,
    height: int,
    out: np.ndarray,
) -> None:
    for top in range(0, len(out), height):
        part = out[top : top + height]
        pack(source, first + top, len(part), shift, block)
        write_row_products(block, vectors, source.n_columns, offsets, part)


@kernel
def _project_rows(
    source: Source, first: int, vectors: np.ndarray, offsets: np.ndarray, out: np.ndarray
) -> None:
    for i in range(len(out)):
        for k in range(len(vectors)):
            out[i, k] = row_dot(source, first + i, vectors[k]) + offsets[k]


@kernel
def _project_columns(
    source: Source, first: int, vectors: np.ndarray, offsets: np.ndarray, out: np.ndarray
) -> None:
    """For one vector and Fortran order: add up multiples of the columns, a stretch at a time."""
    for top in range(0, len(out), 2048):
        count, sums = min(2048, len(out) - top), out[top:].flat
        for i in range(count):
            sums[i] = offsets[0]
        for j in range(source.n_columns):
            column, factor = source.values[j * source.n_rows + first + top :], vectors[0, j]
            for i in range(count):
                sums[i] += factor * column[i]


@kernel(allocates=True)
def _project_short_rows(
    source: Source, first: int, vectors: np.ndarray, offsets: np.ndarray, out: np.ndarray
) -> None:
    """For one vector: rows are copied end to end, and a load that overhangs one meets zeros."""
    width, height = source.n_columns, 1024 // source.n_columns
    padded, block = np.zeros(_SHORT_ROW), np.zeros(1024 + _SHORT_ROW)
    for j in range(width):
        padded[j] = vectors[0, j]
    for top in range(0, len(out), height):
        count, rows = min(height, len(out) - top), source.values[(first + top) * width :]
        for at in range(count * width):
            block[at] = rows[at]
        for i in range(count):
            total = broadcast(0, block)
            for j in range(0, width, lanes(block)):
                prefetch(rows, (height + i) * width + j)  # for the next copy
                total = multiply_add(load(block, i * width + j), load(padded, j), total)
            out[top + i, 0] = lane_sum(total) + offsets[0]


@kernel(reassociate=True)
def _project_sparse_together(
    source: Source, first: int, by_column: np.ndarray, offsets: np.ndarray, out: np.ndarray
) -> None:
    """With many vectors, one cache line of their transpose serves several of them."""
    for i in range(len(out)):
        for k in range(len(offsets)):
            out[i, k] = offsets[k]
        for at in range(source.starts[first + i], source.starts[first + i + 1]):
            value, j = source.values[at], np.uint32(source.columns[at])
            for k in range(len(offsets)):
                out[i, k] += value * by_column[j, k]


def project(
    X: Any,
    vectors: np.ndarray,
    offsets: Any = 0.0,
    shift: np.ndarray | None = None,
    precision: Any = np.float64,
    dtype: Any = np.float64,
) -> np.ndarray:
    """``(X - shift) @ vectors.T + offsets``, of shape (n_rows, n_vectors) and the given dtype.

    A dense X is multiplied in `precision`. NaN or infinity in X reaches the result.
    """
    (n_rows, width), n_vectors = X.shape, len(vectors)
    dense = isinstance(X, np.ndarray)
    if dense and X.size <= TINY:
        centred = X.astype(np.float64, copy=False) if shift is None else X - shift
        with np.errstate(invalid="ignore", over="ignore"):
            return (centred @ vectors.T + offsets).astype(dtype, copy=False)
    source, offsets = as_source(X), np.zeros(n_vectors) + offsets
    # With nothing to subtract and one vector, copying rows into a block would gain nothing.
    blocked = dense and (shift is not None or n_vectors != 1)
    out = np.empty((n_rows, n_vectors), dtype if blocked else np.float64)
    if blocked:
        rounded = np.zeros(width, precision) if shift is None else shift.astype(precision)
        if shift is not None and precision != np.float64:
            offsets += np.einsum("kj,j", vectors, rounded - shift)
        packed = new_block(n_vectors, width, precision)
        packed[:n_vectors, :width] = vectors
        height = _block_rows(source, 4) // 4 * 4
    else:
        if shift is not None:
            offsets -= np.einsum("kj,j", vectors, shift)
        together = n_vectors > 3 and len(X.data) > width
        multiply = _project_sparse_together if together else _project_rows
        if dense and (source.by_column or width < _SHORT_ROW):
            multiply = _project_columns if source.by_column else _project_short_rows
        packed = np.ascontiguousarray(
            vectors.T if together else vectors, np.float64 if dense else None
        )
    work = _work_per_row(X, n_vectors)

    def fill(bounds: tuple[int, int]) -> None:
        block = new_block(height, width, precision) if blocked else None

        def step(first: int, last: int) -> None:
            part = out[first:last]
            if block is not None:
                _project_dense(source, first, rounded, packed, offsets, block, height, part)
            else:
                multiply(source, first, packed, offsets, part)

        in_steps(step, *bounds, work)

    parallel_map(fill, row_ranges(n_rows, work, 20_000 + 2 * width * blocked))
    return out.astype(dtype, copy=False)


@kernel(reassociate=True)
def _weigh(curvatures: np.ndarray, probabilities: np.ndarray, scores: np.ndarray) -> None:
    """Multiply scores by their curvatures, after centring each row under any probabilities."""
    for i in range(len(scores)):
        mean = 0.0
        for k in range(probabilities.shape[1]):
            mean += probabilities[i, k] * scores[i, k]
        for k in range(scores.shape[1]):
            scores[i, k] = curvatures[i, k] * (scores[i, k] - mean)


@kernel
def _combine_dense(
    source: Source,
    first: int,
    shift: np.ndarray,
    factors: np.ndarray,
    probabilities: np.ndarray,
    vectors: np.ndarray,
    offsets: np.ndarray,
    scratch: tuple[np.ndarray, np.ndarray, np.ndarray],
    out: np.ndarray,
) -> None:
    block, factor_block, scores = scratch
    n_sums, width = factors.shape[1], source.n_columns
    for top in range(0, len(factors), len(scores)):
        part = factors[top : top + len(scores)]
        count = len(part)
        pack(source, first + top, count, shift, block)
        if len(offsets):
            write_row_products(block, vectors, width, offsets, scores[:count])
            _weigh(part, probabilities[top:], scores[:count])
            part = scores[:count]
        for i in range(count):
            block[i, width] = 1
            for k in range(n_sums):
                factor_block[i, k] = part[i, k]
        add_column_products(factor_block, block, count, n_sums, width + 1, out)


@kernel
def _combine_sparse(
    source: Source,
    first: int,
    factors: np.ndarray,
    vector: np.ndarray,
    offset: float,
    out: np.ndarray,
) -> None:
    for i in range(len(factors)):
        if factors[i] != 0:
            factor = factors[i] * (
                row_dot(source, first + i, vector) + offset if len(vector) else 1.0
            )
            add_row(source, first + i, factor, out)
            out[source.n_columns] += factor


@kernel(reassociate=True)
def _combine_sparse_together(
    source: Source, first: int, factors: np.ndarray, out: np.ndarray
) -> None:
    """Here `out` is transposed, so that the sums for one column are neighbours."""
    for i in range(len(factors)):
        for k in range(factors.shape[1]):
            out[source.n_columns, k] += factors[i, k]
        for at in range(source.starts[first + i], source.starts[first + i + 1]):
            value, j = source.values[at], np.uint32(source.columns[at])
            for k in range(factors.shape[1]):
                out[j, k] += value * factors[i, k]


def combine_rows(
    X: Any, factors: np.ndarray, shift: np.ndarray, precision: Any = np.float64
) -> np.ndarray:
    """``factors.T @ [X - shift, 1]``, of shape (n_sums, n_columns + 1), in float64.

    `factors` is float64, of shape (n_rows, n_sums). A dense X is multiplied in `precision`.
    """
    if isinstance(X, np.ndarray) and X.size <= TINY:
        return np.concatenate((factors.T @ (X - shift), factors.sum(axis=0)[:, None]), axis=1)
    nothing = np.empty((X.shape[0], 0))
    return _combine(X, factors, nothing, np.empty((0, X.shape[1] + 1)), shift, precision)


def gram_product(
    X: Any,
    vectors: np.ndarray,
    shift: np.ndarray,
    curvatures: np.ndarray,
    probabilities: np.ndarray | None = None,
    precision: Any = np.float64,
) -> np.ndarray:
    """``(curvatures * (Z @ vectors.T)).T @ Z`` for Z = [X - shift, 1], reading X once if it can.

    With `probabilities`, each row's scores are first centred under them, as the softmax's
    curvature requires. Both arrays have shape (n_rows, n_vectors).
    """
    mixing = np.empty((X.shape[0], 0)) if probabilities is None else probabilities
    if X.size > TINY if isinstance(X, np.ndarray) else len(vectors) == 1:
        return _combine(X, curvatures, mixing, vectors, shift, precision)
    scores = project(X, vectors[:, :-1], vectors[:, -1], shift)
    _weigh(np.ascontiguousarray(curvatures), mixing, scores)
    return combine_rows(X, scores, shift)


def _combine(
    X: Any,
    factors: np.ndarray,
    mixing: np.ndarray,
    vectors: np.ndarray,
    shift: np.ndarray,
    precision: Any,
) -> np.ndarray:
    """Add up rows times `factors`, which the rows' own scores multiply if there are `vectors`."""
    (n_rows, width), n_sums, dense = X.shape, factors.shape[1], isinstance(X, np.ndarray)
    source, factors = as_source(X), np.ascontiguousarray(factors)
    rounded = shift.astype(precision) if dense else np.zeros(width)
    leftover = rounded - shift  # the part of the shift that the kernels do not subtract
    offsets = vectors[:, -1] + np.einsum("kj,j", vectors[:, :-1], leftover)
    height, work = _block_rows(source, 32), _work_per_row(X, n_sums)
    if dense:
        packed = new_block(len(vectors), width + 1, precision)  # as wide as the rows' block
        packed[: len(vectors), :width] = vectors[:, :-1]

    def dense_sum(bounds: tuple[int, int]) -> np.ndarray:
        out, block = (new_block(rows, width + 1, precision) for rows in (n_sums, height))
        scratch = block, new_block(height, n_sums, precision), np.empty((height, n_sums))

        def step(a: int, b: int) -> None:
            _combine_dense(
                source, a, rounded, factors[a:b], mixing[a:b], packed, offsets, scratch, out
            )

        in_steps(step, *bounds, work)
        return out[:n_sums, : width + 1]

    def sparse_sum(bounds: tuple[int, int]) -> np.ndarray:
        out = np.zeros((width + 1, n_sums))

        def step(a: int, b: int) -> None:
            if n_sums > 1:
                _combine_sparse_together(source, a, factors[a:b], out)
            else:
                _combine_sparse(
                    source, a, factors[a:b].ravel(), vectors.ravel(), offsets.sum(), out.ravel()
                )

        in_steps(step, *bounds, work)
        return out.T

    ranges = row_ranges(n_rows, work, 20_000 + width * n_sums * (2 if dense else 0.25))
    total = ordered_sum(parallel_map(dense_sum if dense else sparse_sum, ranges))
    total[:, :width] += total[:, width:] * leftover
    return total
