"""Kernels that find, for each gap in a row, the nearest rows that have a value there."""

import math

import numpy as np

from briskit._engines.distances.direct import BLOCK, STRIP
from briskit._engines.distances.heap import offer
from briskit._runtime.compile import kernel
from briskit._runtime.vector import (
    at_most,
    broadcast,
    load_strip,
    lowest_bit,
    store,
    where_at_most,
)


@kernel
def fill_gappy_distances(blocks: np.ndarray, points: np.ndarray, out: np.ndarray) -> None:
    """Squared distances over the columns that both rows have, scaled up to all; NaN if none."""
    width = points.shape[1]
    for block in range(len(blocks)):
        for q in range(len(points)):
            for lane in range(0, BLOCK, STRIP):
                first = block * width * BLOCK + lane
                total = shared = zero = broadcast(0.0, load_strip(blocks, first))
                for column in range(width):
                    value = points[q, column]
                    if not math.isnan(value):
                        gap = load_strip(blocks, first + column * BLOCK) - broadcast(value, zero)
                        square = gap * gap  # NaN, and so not above zero, where a row lacks it
                        total = where_at_most(zero, square, total + square, total)
                        shared = where_at_most(zero, square, shared + broadcast(1.0, zero), shared)
                store(out[q], block * BLOCK + lane, total / shared * broadcast(width, zero))


@kernel
def find_donors(
    blocks: np.ndarray,
    distances: np.ndarray,
    gap_rows: np.ndarray,
    gap_columns: np.ndarray,
    heap_distances: np.ndarray,
    heap_rows: np.ndarray,
) -> None:
    """Fill a heap for each gap, from its row of `distances`."""
    for gap in range(len(gap_rows)):
        to_rows, heap, rows = distances[gap_rows[gap]], heap_distances[gap], heap_rows[gap]
        for first in range(0, len(to_rows), STRIP):
            strip = load_strip(to_rows, first)
            near = at_most(strip, broadcast(heap[0], strip))
            while near:
                row = first + lowest_bit(near)
                near &= near - 1
                if not math.isnan(blocks[row // BLOCK, gap_columns[gap], row % BLOCK]):
                    offer(heap, rows, to_rows[row], row)
