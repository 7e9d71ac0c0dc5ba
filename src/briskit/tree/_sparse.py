"""The keys and entries of a sparse column at a node, in time that ignores its zeros."""

from typing import NamedTuple

import numpy as np

from briskit._engines.cells import bits_float
from briskit._engines.ranks import SparseRanks
from briskit._runtime.compile import inlined
from briskit.tree._buckets import add_entry


class SparseScratch(NamedTuple):
    ranks: SparseRanks
    position: np.ndarray  # each row's place in its node; stale for rows of other nodes
    members: np.ndarray  # the places of the node's rows that the column stores
    codes: np.ndarray  # and their ranks
    entries: np.ndarray


@inlined
def find_stored(sparse: SparseScratch, feature: int, rows: np.ndarray) -> int:
    """Fill `members` and `codes`, and return how many there are."""
    ranks, position, members, codes, _ = sparse
    start, stop = ranks.indptr[feature], ranks.indptr[feature + 1]
    count = 0
    if stop - start < 16 * len(rows):
        last = np.uint64(len(rows) - 1)
        for at in range(np.uint64(start), np.uint64(stop)):  # no branch: it could not be predicted
            row = ranks.rows[at]
            seat = np.uint64(position[np.uint64(row)])
            members[np.uint64(count)], codes[np.uint64(count)] = seat, ranks.codes[at]
            count += rows[seat if seat < last else last] == row
        return count
    for place in range(len(rows)):  # a long column and a small node: search for each row
        at, remaining = start, stop - start
        while remaining > 1:
            half = remaining >> 1
            at += half * (ranks.rows[at + half] <= rows[place])
            remaining -= half
        if ranks.rows[at] == rows[place]:
            members[count], codes[count] = place, ranks.codes[at]
            count += 1
    return count


@inlined
def spread_keys(sparse: SparseScratch, feature: int, count: int, n: int, keys: np.ndarray) -> None:
    """After `find_stored`, give each of the node's n rows its key."""
    for i in range(n):
        keys[i] = sparse.ranks.zero_codes[feature]
    for i in range(count):
        keys[sparse.members[i]] = sparse.codes[i]


@inlined
def pool_zeros(
    sparse: SparseScratch,
    feature: int,
    count: int,
    n_slots: int,
    entries: np.ndarray,
    total: np.ndarray,
    stored: np.ndarray,
    keys: np.ndarray,
) -> int:
    """After `find_stored`, list the stored rows' entries, then the zeros as one entry a slot."""
    pooled = sparse.entries
    for field in range(n_slots + 2):
        stored[field] = 0.0
    for i in range(count):
        keys[i] = sparse.codes[i]
        for field in range(entries.shape[1]):
            pooled[i, field] = entries[sparse.members[i], field]
        add_entry(stored, 0, pooled, i)
    if stored[0] == total[0]:
        return count
    for slot in range(n_slots):
        i = count + slot
        keys[i] = sparse.ranks.zero_codes[feature]
        for field in range(entries.shape[1]):
            pooled[i, field] = total[field] - stored[field] if slot == 0 and field < 2 else 0.0
        pooled[i, 2], pooled[i, 3] = total[2 + slot] - stored[2 + slot], bits_float(slot)
    return count + n_slots
