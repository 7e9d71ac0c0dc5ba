"""Distances by direct subtraction in float64: one pair, or one point against a block of rows.

A block holds 32 rows column by column, so a vector carries one column of several rows. Each lane
adds its terms in the same order as `row_distance`, and gets the same bits.
"""

import ctypes
import math
from typing import Any

import numpy as np

from briskit._runtime.compile import inlined, kernel
from briskit._runtime.threads import map_chunks
from briskit._runtime.vector import (
    STRIP_BYTES,
    at_most,
    broadcast,
    load_strip,
    maximum,
    store,
)

BLOCK = 32
STRIP = STRIP_BYTES // 8  # float64 lanes; a whole number of strips make a block


def aligned_empty(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """An array that starts on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.empty(size + 64, np.uint8)
    address = ctypes.addressof(ctypes.c_char.from_buffer(raw.data))  # `raw.ctypes` is slow
    return np.ndarray(shape, dtype, raw.data, -address % 64)


@inlined
def add_gap(total: float, gap: float, power: float) -> float:
    """A reduced Minkowski distance after one more column, in which the rows differ by `gap`."""
    if power == 2:
        return total + gap * gap
    if power == 1:
        return total + abs(gap)
    if power == math.inf:
        return total if total > abs(gap) else abs(gap)
    return total + abs(gap) ** power


@inlined
def row_distance(a: np.ndarray, b: np.ndarray, power: float) -> float:
    total = 0.0
    for column in range(len(a)):
        total = add_gap(total, np.float64(a[column]) - np.float64(b[column]), power)
    return total


@inlined
def block_distances(
    blocks: np.ndarray, block: int, point: np.ndarray, power: float, limit: float, out: np.ndarray
) -> int:
    """Write the reduced distances from a point to a block; return the mask of those <= limit."""
    width, mask = len(point), 0
    for lane in range(0, BLOCK, STRIP):
        first = block * width * BLOCK + lane
        total = broadcast(0.0, load_strip(blocks, first))
        if power == 2:
            for column in range(width):
                gap = load_strip(blocks, first + column * BLOCK) - broadcast(point[column], total)
                total += gap * gap
        elif power == 1 or power == math.inf:
            for column in range(width):
                gap = load_strip(blocks, first + column * BLOCK) - broadcast(point[column], total)
                total = total + abs(gap) if power == 1 else maximum(total, abs(gap))
        else:
            for row in range(lane, lane + STRIP):
                out[row] = row_distance(blocks[block, :, row], point, power)
            total = load_strip(out, lane)
        store(out, lane, total)
        mask |= at_most(total, broadcast(limit, total)) << lane
    return mask


@inlined
def lanes_near_box(
    blocks: np.ndarray, block: int, low: np.ndarray, high: np.ndarray, power: float, limit: float
) -> int:
    """A mask that holds at least the rows of a block that are within a limit of a box."""
    width, mask = len(low), 0
    if power != 2 and power != 1 and power != math.inf:  # no power is shorter than the largest gap
        power, limit = math.inf, 1.000001 * limit ** (1 / power)
    for lane in range(0, BLOCK, STRIP):
        first = block * width * BLOCK + lane
        total = zero = broadcast(0.0, load_strip(blocks, first))
        for column in range(width):
            values = load_strip(blocks, first + column * BLOCK)
            below, above = (
                broadcast(low[column], zero) - values,
                values - broadcast(high[column], zero),
            )
            gap = maximum(maximum(below, above), zero)
            if power == 2:
                total += gap * gap
            else:
                total = total + gap if power == 1 else maximum(total, gap)
        mask |= at_most(total, broadcast(limit, zero)) << lane
    return mask


@kernel
def fill_blocks(X: np.ndarray, rows: np.ndarray, blocks: np.ndarray, start: int, stop: int) -> None:
    """Copy ``X[rows]`` into some blocks. Spare lanes hold NaN, which is within no limit."""
    for block in range(start, stop):
        for lane in range(BLOCK):
            position = block * BLOCK + lane
            for column in range(X.shape[1]):
                value = X[rows[position], column] if position < len(rows) else math.nan
                blocks[block, column, lane] = value


def to_blocks(X: np.ndarray) -> np.ndarray:
    """The rows of X as float64 of shape (n_blocks, n_columns, BLOCK)."""
    blocks = aligned_empty((-(-len(X) // BLOCK), X.shape[1], BLOCK), np.float64)
    rows = np.arange(len(X))
    map_chunks(lambda a, b: fill_blocks(X, rows, blocks, a, b), len(blocks), blocks[0].size)
    return blocks


@kernel
def fill_distances(blocks: np.ndarray, queries: np.ndarray, power: float, out: np.ndarray) -> None:
    """``out[q, row]`` for every query and row; `out` is a whole number of blocks wide."""
    step = max(1, 128 // blocks.shape[1])  # blocks that stay in the fastest cache
    for first in range(0, len(blocks), step):
        for q in range(len(queries)):
            for block in range(first, min(first + step, len(blocks))):
                block_distances(blocks, block, queries[q], power, 0.0, out[q][block * BLOCK :])
