"""The passes over rows: fixing gradients, filling histograms and dividing a node's rows."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from briskit._engines.cells import bits_float
from briskit._runtime.compile import inlined
from briskit._runtime.random import random_uniform
from briskit._runtime.vector import prefetch
from briskit.ensemble._boosting.binning import GROUP_WIDTH

STRIDE = 2 * 260  # between bundles; at 4 KiB exactly, their first bins would evict each other
_AHEAD = 24  # rows


@intrinsic
def _add_row(typing: Any, cells: Any, bins: Any, at: Any, width: Any, pairs: Any, row: Any) -> Any:
    """For j < width, add the row's pair to bin ``bins.flat[at + j]`` of bundle j in `cells`.

    It jumps into a fully unrolled loop, which is about twice as fast as a short rolled one.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        cells, bins, pairs = (
            context.make_array(signature.args[i])(context, builder, values[i]) for i in (0, 1, 4)
        )
        word = ir.IntType(64)
        pair_pointer = ir.VectorType(word, 2).as_pointer()

        def address(array: Any, index: Any, *, offset: int = 0) -> Any:
            if context.enable_boundscheck:
                end = builder.add(index, word(offset))
                cgutils.do_boundscheck(context, builder, end, array.nitems)
            return builder.gep(builder.gep(array.data, [index]), [word(offset)])

        def pair_at(array: Any, index: Any, offset: int) -> Any:
            first = address(array, builder.shl(index, word(1)), offset=offset)
            return builder.bitcast(first, pair_pointer)

        pair = builder.load(pair_at(pairs, values[5], 0), align=8)
        done = builder.append_basic_block()
        jump = builder.switch(values[3], done)
        blocks = [done, *(builder.append_basic_block() for _ in range(GROUP_WIDTH))]
        for j in range(GROUP_WIDTH):
            jump.add_case(word(j + 1), blocks[j + 1])
            builder.position_at_end(blocks[j + 1])
            own_bin = builder.zext(builder.load(address(bins, values[2], offset=j)), word)
            cell = pair_at(cells, own_bin, j * STRIDE)
            builder.store(builder.add(builder.load(cell, align=8), pair), cell, align=8)
            builder.branch(blocks[j])
        builder.position_at_end(done)

    return types.void(cells, bins, types.int64, types.int64, pairs, types.int64), emit


@inlined
def clear(cells: np.ndarray, sizes: np.ndarray) -> None:
    """Zero the histograms of bundles of these sizes."""
    for j in range(len(sizes)):
        for at in range(2 * sizes[j]):
            cells[np.uint64(j * STRIDE + at)] = 0


@inlined
def fill(
    cells: np.ndarray, bins: np.ndarray, width: int, pairs: np.ndarray, rows: np.ndarray
) -> None:
    """Add the rows' pairs to the histograms of the first `width` bundles of a group."""
    step = bins.shape[1]
    n_fetched = len(rows) - _AHEAD if 3 * len(rows) < len(bins) else 0
    for i in range(len(rows)):
        if i < n_fetched:  # scattered rows defeat the processor's own prefetching
            later = rows[i + _AHEAD]
            prefetch(bins, later * step)
            prefetch(pairs, 2 * later)
        _add_row(cells, bins, rows[i] * step, width, pairs, rows[i])


@inlined
def accumulate(cells: np.ndarray, place: int, radix: int, histogram: np.ndarray) -> None:
    """Write the running sums of the column that is a bundle's leading digit, and fold that away."""
    gradient = hessian = 0
    if place == 1:
        for b in range(radix):
            gradient += cells[2 * b]
            hessian += cells[2 * b + 1]
            histogram[2 * b], histogram[2 * b + 1] = gradient, hessian
    else:
        for b in range(radix):
            i = 0
            while i < 2 * place:
                at = np.uint64(2 * place * b + i)
                own_gradient, own_hessian = cells[at], cells[at + np.uint64(1)]
                gradient += own_gradient
                hessian += own_hessian
                if b:
                    cells[i] += own_gradient
                    cells[i + 1] += own_hessian
                i += 2
            histogram[2 * b], histogram[2 * b + 1] = gradient, hessian
    while 2 * radix < len(histogram):
        histogram[2 * radix], histogram[2 * radix + 1] = gradient, hessian
        radix += 1


@inlined
def fix_pairs(job: Any, pairs: Any, count: int) -> tuple[int, int]:
    """Turn derivatives, seen as a flat array of int64, into pairs in place; return their sum."""
    gradient_scale, hessian_scale, bits = job.gradient_scale, job.hessian_scale, job.count_bits
    gradients = hessians = 0
    for i in range(count):
        gradient = int(bits_float(pairs[2 * i]) * gradient_scale)
        hessian = (int(bits_float(pairs[2 * i + 1]) * hessian_scale + 0.5) << bits) + 1
        pairs[2 * i], pairs[2 * i + 1] = gradient, hessian
        gradients += gradient
        hessians += hessian
    return gradients, hessians


@inlined
def plant_rows(job: Any, start: int, stop: int, rows: np.ndarray, stream: np.ndarray) -> int:
    """List training rows [start, stop), those in the subsample first; return how many are."""
    n_kept, end = 0, stop - start
    if job.subsample == 1:
        for i in range(end):
            rows[i] = start + i
        return end
    for row in range(start, stop):
        stream[0] = job.seed + np.uint64(row)  # a row's lot is the same in any shard
        is_kept = random_uniform(stream) < job.subsample
        rows[n_kept] = rows[end - 1] = row
        n_kept += is_kept
        end -= not is_kept
    return n_kept


@inlined
def divide(rows: np.ndarray, column: np.ndarray, goes_left: np.ndarray, out: np.ndarray) -> int:
    """Write the rows that go left from the front of `out`, the others from the back."""
    front, back = np.uint64(0), np.uint64(len(rows) - 1)
    for i in range(len(rows)):
        row = rows[i]
        out[front] = out[back] = row
        is_left = np.uint64(goes_left[column[row]])
        front += is_left
        back += is_left - np.uint64(1)
    return np.int64(front)  # type: ignore[return-value]
