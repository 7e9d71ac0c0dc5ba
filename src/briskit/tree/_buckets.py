"""From a node's rows to a histogram over one feature, without sorting.

The rank codes of the rows are their *keys*. Keys become *buckets*, which are in the same order
but hardly more numerous than the rows, so that a pass over the buckets costs no more than a
pass over the rows however many distinct values the column has. They are passed as (codes, base):
entry i is in bucket ``codes[i] - base``, so keys that lie close together serve as they are.
"""

from typing import Any

import numpy as np

from briskit._engines.cells import add_four, add_two, bit_count, float_bits, lanes_below
from briskit._runtime.compile import inlined
from briskit._runtime.vector import lowest_bit

_ONE = np.uint64(1)
NO_ENTRY = 2**32 - 1


@inlined
def gather(column: np.ndarray, rows: np.ndarray, keys: np.ndarray) -> None:
    for i in range(len(rows)):
        keys[i] = column[rows[i]]


@inlined
def bucket_few(keys: np.ndarray, n: int, buckets: np.ndarray, bucket_keys: np.ndarray) -> int:
    """Bucket at most 64 keys by counting the smaller ones; return the number of buckets."""
    valid = ~np.uint64(0) >> np.uint64(64 - n)
    last = 0
    for i in range(n):
        smaller = lanes_below(keys, 0, keys[i])
        if n > 32:
            smaller |= lanes_below(keys, 32, keys[i]) << np.uint64(32)
        bucket = bit_count(smaller & valid)
        buckets[i], bucket_keys[bucket] = bucket, keys[i]
        last = bucket if bucket > last else last
    return last + 1


@inlined
def bucket_many(
    keys: np.ndarray,
    n: int,
    low: int,
    high: int,
    buckets: np.ndarray,
    bucket_keys: np.ndarray,
    bit_set: Any,
) -> int:
    """Mark the keys in a bit set; a key's bucket is the number of marks before its own.

    A second bit set marks the words in use, so that long empty stretches are skipped.
    """
    bits, words, before = bit_set
    n_buckets = 0
    for i in range(n):
        bits[keys[i] >> 6] |= _ONE << np.uint64(keys[i] & 63)
    is_crowded = high - low < 256 * n
    if is_crowded:
        for word in range(np.uint32(low >> 6), np.uint32((high >> 6) + 1)):
            before[word] = n_buckets
            n_buckets += bit_count(bits[word])
    else:
        for i in range(n):
            words[keys[i] >> 12] |= _ONE << np.uint64((keys[i] >> 6) & 63)
        for group in range(low >> 12, (high >> 12) + 1):
            used = words[group]
            words[group] = 0
            while used:
                at = 64 * group + lowest_bit(used)
                before[at] = n_buckets
                n_buckets += bit_count(bits[at])
                used &= used - _ONE
    for i in range(n):
        key = keys[i]
        earlier = bits[key >> 6] & ((_ONE << np.uint64(key & 63)) - _ONE)
        bucket = np.uint32(before[key >> 6] + bit_count(earlier))
        buckets[i], bucket_keys[bucket] = bucket, key
    if is_crowded:
        for word in range(np.uint32(low >> 6), np.uint32((high >> 6) + 1)):
            bits[word] = 0
    else:
        for i in range(n):
            bits[keys[i] >> 6] = 0
    return n_buckets


@inlined
def add_entry(cells: np.ndarray, at: int, entries: np.ndarray, i: int) -> None:
    """Add entry i to the cell that starts at `at`."""
    add_two(cells, at, entries, i * entries.shape[1])
    field = 2
    while field < entries.shape[1]:
        cells[at + 2 + float_bits(entries[i, field + 1])] += entries[i, field]
        field += 2


@inlined
def fill_cells(
    entries: np.ndarray, buckets: Any, n: int, n_buckets: int, n_slots: int, cells: np.ndarray
) -> None:
    """Sum the entries by bucket. A cell is four wide for one slot, else two more than the slots."""
    (codes, base), width = buckets, 4 if n_slots == 1 else n_slots + 2
    size, flat = n_buckets * width, entries.flat
    # Additions to one cell wait for each other, so rows take turns among copies of the histogram.
    turns = 3 if n > 4 * size else 0
    for at in range((turns + 1) * size):
        cells[at] = 0.0
    if n_slots == 1:
        for i in range(n):
            add_four(cells, (i & turns) * size + 4 * (codes[i] - base), entries, 4 * i)
    elif entries.shape[1] == 4:  # one output
        for i in range(n):
            at = (i & turns) * size + width * (codes[i] - base)
            add_two(cells, at, entries, 4 * i)
            cells[np.uint64(at + 2 + float_bits(flat[4 * i + 3]))] += flat[4 * i + 2]
    else:
        i = 0
        while i < n:
            add_entry(cells, width * (codes[i] - base), entries, i)
            i += 1
    for copy in range(1, turns + 1):
        for at in range(size):
            cells[at] += cells[np.uint64(copy * size + at)]


@inlined
def link_entries(
    buckets: Any, n: int, n_buckets: int, heads: np.ndarray, links: np.ndarray
) -> None:
    """Chain the entries of each bucket, from ``heads[bucket]`` through `links` to NO_ENTRY."""
    for bucket in range(n_buckets):
        heads[bucket] = NO_ENTRY
    for i in range(n):
        own = np.uint64(buckets[0][i] - buckets[1])
        links[i], heads[own] = heads[own], i
