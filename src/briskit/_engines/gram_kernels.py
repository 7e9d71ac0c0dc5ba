"""Three ways to add up the outer products of rows, for three shares of zeros.

Centring on a typical value leaves indicators, counts and images mostly zero, even in a dense array.
"""

from typing import Any

import numpy as np

from briskit._engines.blocks import Source, accumulate, add_column_products, add_pair, pack
from briskit._runtime.compile import inlined, kernel
from briskit._runtime.vector import at_most, broadcast, lanes, load, lowest_bit

ALL_VALUES, SKIP_ZERO_FACTORS, ONLY_NON_ZEROS = range(3)
BLOCK_ROWS = 128
PANEL_VECTORS = 8  # the blocks need this much room to their right


@kernel
def _add_sparse_products(
    row: np.ndarray, width: int, places: np.ndarray, values: np.ndarray, gram: np.ndarray
) -> None:
    """Add the upper triangle of a row's outer product, visiting only its non-zero values."""
    count, zero = 0, broadcast(0, row)
    for left in range(0, width, 64):
        present = 0
        for j in range(left, min(left + 64, width), lanes(row)):
            present |= (at_most(abs(load(row, j)), zero) ^ ((1 << lanes(row)) - 1)) << (j - left)
        while present:
            places[count] = left + lowest_bit(present)
            values[count] = row[places[count]]
            count += 1
            present &= present - 1
    for a in range(count):
        sums, value = gram[places[a]], values[a]
        for b in range(np.uint64(a), np.uint64(count)):
            sums[places[b]] += value * values[b]


@inlined
def _accumulate_pair(block: np.ndarray, at: int, value: float, sums: Any) -> Any:
    return accumulate(value, load(block, at), load(block, at + lanes(block)), sums[0], sums[1])


@kernel
def _add_products_skipping_zeros(
    block: np.ndarray, count: int, width: int, masks: np.ndarray, gram: np.ndarray
) -> None:
    """Row j of the Gram matrix adds up only the rows, of at most 64, whose value j is not zero."""
    for j in range(width):
        masks[j] = 0
    for i in range(count):
        for j in range(width):
            masks[j] |= np.int64(block[i, j] != 0) << i
    pair, zero = 2 * lanes(block), broadcast(0, block)
    for left in range(0, width, 4 * pair):
        for j in range(min(left + 4 * pair, width)):
            mask = masks[j]
            if mask == 0:
                continue
            a = b = c = d = (zero, zero)
            while mask:
                i = lowest_bit(mask)
                mask &= mask - 1
                value, at = block[np.uint64(i), j], i * block.shape[1] + left
                a = _accumulate_pair(block, at, value, a)
                b = _accumulate_pair(block, at + pair, value, b)
                c = _accumulate_pair(block, at + 2 * pair, value, c)
                d = _accumulate_pair(block, at + 3 * pair, value, d)
            at = j * gram.shape[1] + left
            add_pair(gram, at, a[0], a[1])
            add_pair(gram, at + pair, b[0], b[1])
            add_pair(gram, at + 2 * pair, c[0], c[1])
            add_pair(gram, at + 3 * pair, d[0], d[1])


@kernel
def add_products(
    source: Source,
    targets: np.ndarray,
    weights: np.ndarray,
    shift: np.ndarray,
    start: int,
    stop: int,
    route: int,
    scratch: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    gram: np.ndarray,
) -> None:
    """Add the upper triangle of Z'Z, for rows of Z = sqrt(weights) [X - shift, y - shift, 1]."""
    block, masks, places, values = scratch
    n_columns, width = source.n_columns, len(shift) + 1
    height = BLOCK_ROWS if route == ALL_VALUES else 64
    height = 4 if route == ONLY_NON_ZEROS and not source.by_column else height
    for first in range(start, stop, height):
        count = min(height, stop - first)
        pack(source, first, count, shift, block)
        for i in range(count):
            row = block[i]
            for k in range(targets.shape[1]):
                row[n_columns + k] = targets[first + i, k] - shift[n_columns + k]
            row[width - 1] = 1
            if len(weights):
                root = block.dtype.type(np.sqrt(weights[first + i]))
                for j in range(width):
                    row[j] *= root
            if route == ONLY_NON_ZEROS:
                _add_sparse_products(row, width, places, values, gram)
        if route == SKIP_ZERO_FACTORS:
            _add_products_skipping_zeros(block, count, width, masks, gram)
        elif route == ALL_VALUES:
            add_column_products(block, block, count, np.int64(0), width, gram)


@kernel
def mirror(matrix: np.ndarray) -> None:
    """Copy the upper triangle to the lower, in squares that fit the cache."""
    for top in range(0, len(matrix), 32):
        for j in range(top, len(matrix)):
            for i in range(top, min(top + 32, j)):
                matrix[j, i] = matrix[i, j]
