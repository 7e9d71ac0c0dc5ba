"""The prediction kernel of every tree model, and the packed forms that it reads.

A block of rows is transposed into int64 *keys* that order as the values do. Each feature has
two lines of keys, in which NaN is the lowest and the highest, so a split needs no test for it.
No step branches on the data. Near the root, where every split sees many rows, a split *sweeps*
the whole block in vector registers; below, the rows *walk* down together, a level at a time,
so that their memory reads overlap.
"""

from typing import Any, NamedTuple

import numpy as np

from briskit._engines.cells import bits_float, float_bits, order_key
from briskit._runtime.compile import inlined, kernel
from briskit._runtime.vector import prefetch

# `line` is a line of keys, with the kind of split in its top bits. `test` is, by kind: the
# threshold's key; a mask of the levels that go right; where a bit set of those starts in `table`;
# or where a short list starts there, after its length and the side of all other levels.
# A leaf is its own left child, and reads line 0, whose keys are the lowest. If it has one entry,
# `test` is the value's bits, and 1 + the slot lies in `line` above the bits that number lines.
PACKED_NODE = np.dtype([("test", "i8"), ("left", "u4"), ("line", "u4")])
NUMERIC, MASK, BIT_SET, LIST = range(4)
_KIND_SHIFT = 30
_LOWEST, _HIGHEST = -(2**63), 2**63 - 1
_MASK_LEVELS = 63
_SWEPT_WHOLE, _SWEPT_TOP, _SWEPT_ROWS = 160, 31, 24  # nodes, nodes, rows
_CACHED_NODES = 2**15
WALKERS = 512  # at a time: enough to overlap their reads, and few enough to stay in the cache


class Packed(NamedTuple):
    roots: np.ndarray  # (n_trees + 1,)
    nodes: np.ndarray
    line_width: int  # how many bits number the lines
    table: np.ndarray
    entry_starts: np.ndarray  # (n_nodes + 1,) a node's entries in the next two
    slots: np.ndarray
    values: np.ndarray


@kernel
def pack(stored: Any, places: np.ndarray, levels: np.ndarray, packed: Any) -> None:
    """Fill the nodes, table and entry starts of `packed`.

    Feature f is ``places[f]`` among the features in use, which have `levels` categories each.
    """
    feature, threshold, missing_left, categories, leaf_sizes = stored
    table = packed.table
    split = leaf = category = n_entries = n_words = 0
    for tree in range(len(packed.roots) - 1):
        child = packed.roots[tree] + 1
        for index in range(packed.roots[tree], packed.roots[tree + 1]):
            node = packed.nodes[index]
            packed.entry_starts[index] = n_entries
            if feature[index] < 0:
                slot = (packed.slots[n_entries] + 1) << packed.line_width
                node.test, node.left = float_bits(packed.values[n_entries]), index
                node.line = slot if leaf_sizes[leaf] == 1 and slot >> _KIND_SHIFT == 0 else 0
                n_entries += leaf_sizes[leaf]
                leaf += 1
                continue
            place, others = places[feature[index]], 0 if missing_left[split] else 1
            kind, node.test = NUMERIC, order_key(threshold[split])
            if levels[place] > 0:
                count, size = int(threshold[split]), levels[place] // 64 + 1
                kind = BIT_SET if size <= count + 4 else LIST
                size = size if kind == BIT_SET else count + 2
                for word in range(size):
                    table[n_words + word] = -others
                for at in range(count):
                    level = categories[category + at]
                    if kind == BIT_SET:
                        table[n_words + (level >> 6)] ^= 1 << (level & 63)
                    else:
                        table[n_words], table[n_words + 2 + at] = count, level
                category += count
                if levels[place] <= _MASK_LEVELS:
                    kind, node.test = MASK, table[n_words]
                else:
                    node.test = n_words
                    n_words += size
                others = 0
            node.left, node.line = child, (kind << _KIND_SHIFT) | (2 * place + 2 + others)
            child += 2
            split += 1
    packed.entry_starts[len(feature)] = n_entries


@kernel
def load_dense(
    X: np.ndarray, start: int, n_rows: int, used: np.ndarray, levels: np.ndarray, keys: np.ndarray
) -> bool:
    """Fill the keys of a block of rows. Without NaN, return False and skip the second lines."""
    has_nan = False
    for place in range(len(used)):
        column, line, n_levels = (
            X[start : start + n_rows, used[place]],
            keys[2 * place + 2],
            levels[place],
        )
        if n_levels == 0:
            for i in range(n_rows):
                value = np.float64(column[i])
                line[i] = order_key(value) if value == value else _LOWEST
                has_nan |= value != value
        else:
            for i in range(n_rows):
                level = np.int64(column[i] if 0 <= column[i] < n_levels else n_levels)
                line[i] = 1 << level if n_levels <= _MASK_LEVELS else level
    for place in range(len(used) if has_nan else 0):
        for i in range(n_rows):
            key = keys[2 * place + 2, i]
            keys[2 * place + 3, i] = _HIGHEST if key == _LOWEST else key
    return has_nan


@inlined
def _load_sparse(
    matrix: Any, start: int, n_rows: int, places: np.ndarray, keys: np.ndarray, erase: bool
) -> None:
    """Write the keys of a CSR block's stored values over keys of zero, or erase them again.

    Features that no split uses land on line 0, which `route` resets.
    """
    indptr, indices, data = matrix
    for i in range(n_rows):
        for at in range(np.uint64(indptr[start + i]), np.uint64(indptr[start + i + 1])):
            line = np.uint64(2 * places[np.uint64(indices[at])] + 2)
            keys[line, i] = 0 if erase else order_key(np.float64(data[at]))


@inlined
def _in_table(kind: int, test: int, table: np.ndarray, level: int) -> int:
    if kind == BIT_SET:
        return (table[np.uint64(test + (level >> 6))] >> (level & 63)) & 1
    side = table[test + 1] & 1
    for at in range(table[test]):
        side ^= table[test + 2 + at] == level
    return side


@inlined
def _sweep(index: int, node: Any, table: np.ndarray, line: np.ndarray, at: np.ndarray) -> None:
    """Move the rows that are at one split to its children."""
    kind, test, left = node.line >> _KIND_SHIFT, node.test, np.int64(node.left)
    if kind == NUMERIC:
        for i in range(len(at)):
            child = left + (line[i] > test)
            at[i] = child if at[i] == index else at[i]
    elif kind == MASK:
        for i in range(len(at)):
            child = left + (line[i] & test != 0)
            at[i] = child if at[i] == index else at[i]
    else:
        for i in range(len(at)):
            child = left + _in_table(kind, test, table, line[i])
            at[i] = child if at[i] == index else at[i]


@inlined
def _step(packed: Any, keys: np.ndarray, bits: Any, is_numeric: bool, walker: int, at: Any) -> bool:
    """Move one walker to a child, and say whether it had one."""
    (line_bits, row_bits), index = bits, at[walker]
    node = packed.nodes[np.uint64(index)]
    key = keys[np.uint64(node.line & line_bits), np.uint64(walker & row_bits)]
    side = np.int64(key > node.test)
    if not is_numeric:
        kind = node.line >> _KIND_SHIFT
        side = (kind & (key & node.test != 0)) | (~kind & side)
        if kind > MASK:
            side = _in_table(kind, node.test, packed.table, key)  # type: ignore[assignment]
    at[walker] = node.left + side
    return node.left != index


@inlined
def _walk(
    packed: Any, keys: np.ndarray, bits: Any, is_numeric: bool, walkers: Any, count: int
) -> None:
    """Step the first `count` of `active` down, dropping those at leaves, until none is left."""
    at, active = walkers
    while count:
        for turn in range(count):
            _step(packed, keys, bits, is_numeric, active[turn], at)
        kept = np.uint64(0)
        for turn in range(count):
            active[kept] = walker = active[turn]
            kept += np.uint64(_step(packed, keys, bits, is_numeric, walker, at))
        count = np.int64(kept)  # type: ignore[assignment]


@kernel
def route(
    packed: Any,
    first: int,
    stop: int,
    keys: np.ndarray,
    has_nan: bool,
    start: int,
    n_rows: int,
    at: np.ndarray,
    active: np.ndarray,
    counted: np.ndarray,
    sums: np.ndarray,
    leaves: np.ndarray,
) -> None:
    """Send the block of rows from `start` through trees [first, stop).

    Their leaves' values are added to `sums`, for the trees and rows that are `counted` unless
    that is empty; or else, if `leaves` is not empty, the leaves' numbers are written to it.
    """
    roots, nodes, entry_starts = packed.roots, packed.nodes, packed.entry_starts
    line_bits = (1 << packed.line_width) - (1 if has_nan else 2)
    shift = 0
    while 1 << shift < n_rows:
        shift += 1
    group = len(at) >> shift  # the fewer the rows, the more trees walk at once
    for i in range(n_rows):
        keys[0, i] = _LOWEST
    for lead in range(first, stop, group):
        n_trees = group if lead + group < stop else stop - lead
        count = 0
        for member in range(n_trees):
            root, size = roots[lead + member], roots[lead + member + 1] - roots[lead + member]
            own = at[member << shift : (member << shift) + n_rows]
            for i in range(n_rows):
                own[i] = root
            n_swept = 0 if n_rows < _SWEPT_ROWS else size if size <= _SWEPT_WHOLE else _SWEPT_TOP
            for index in range(root, root + n_swept):
                if nodes[index].left != index:
                    line = keys[nodes[index].line & line_bits]
                    _sweep(index, nodes[index], packed.table, line, own)
            if n_swept < size:
                if size < 16 * n_rows and size < _CACHED_NODES:  # read in order, it comes faster
                    for index in range(root, root + size, 4):
                        prefetch(nodes, index)
                for i in range(n_rows):
                    active[np.uint64(count + i)] = (member << shift) + i
                count += n_rows
        bits = line_bits, (1 << shift) - 1
        for done in range(0, count, WALKERS):
            walkers = at, active[done:]
            _walk(packed, keys, bits, len(packed.table) == 0, walkers, min(WALKERS, count - done))

        for member in range(n_trees):
            tree, own = lead + member, at[member << shift :]
            if len(leaves):
                for i in range(n_rows):
                    leaves[start + i, tree - first] = own[i] - roots[tree]
                continue
            for i in range(n_rows):
                leaf, row = np.uint64(own[i]), np.uint64(start + i)
                if len(counted) and not counted[tree - first, row]:
                    continue
                slot = nodes[leaf].line >> packed.line_width
                if slot:
                    sums[row, np.uint64(slot - 1)] += bits_float(nodes[leaf].test)
                    continue
                entry, end = entry_starts[leaf], entry_starts[own[i] + 1]
                while entry < end:
                    sums[row, packed.slots[entry]] += packed.values[entry]
                    entry += 1


@kernel
def route_sparse(
    packed: Any,
    first: int,
    stop: int,
    matrix: Any,
    places: np.ndarray,
    blocks: tuple[int, int, int],
    scratch: Any,
    arrays: Any,
) -> None:
    """`route` the CSR rows of ``range(*blocks)``, a block at a time, through keys of zero."""
    (keys, at, active), (counted, sums, leaves) = scratch, arrays
    has_nan: Any = np.bool_(False)  # a literal would compile `route` again
    for start in range(blocks[0], blocks[1], blocks[2]):
        n_rows = min(blocks[2], blocks[1] - start)
        _load_sparse(matrix, start, n_rows, places, keys, False)
        route(packed, first, stop, keys, has_nan, start, n_rows, at, active, counted, sums, leaves)
        _load_sparse(matrix, start, n_rows, places, keys, True)
