"""A balanced k-d tree whose leaves are blocks of 32 rows.

Nodes are numbered in depth-first order, so a node's left child is the next node, and its subtree
is a range of nodes. A walk needs no stack: to skip a subtree, jump to `after` it.
"""

import math
from typing import NamedTuple

import numpy as np

from briskit._engines.distances.direct import BLOCK, add_gap, aligned_empty, fill_blocks
from briskit._runtime.compile import inlined, kernel
from briskit._runtime.threads import parallel_map

_TASK_LEAVES = 512  # a subtree of this size is built by one thread, within its cache


class KDTree(NamedTuple):
    rows: np.ndarray  # row numbers, leaf by leaf
    blocks: np.ndarray  # (n_leaves, n_columns, BLOCK): their values
    first_leaf: np.ndarray  # the rest have an entry for each node
    n_leaves: np.ndarray
    axis: np.ndarray  # the column that parts its children
    low: np.ndarray  # the corners of the tightest box around its rows
    high: np.ndarray
    lowest_row: np.ndarray


@inlined
def after(tree: KDTree, node: int) -> int:
    """The first node past this one's subtree. The right child is ``after(tree, node + 1)``."""
    return node + 2 * tree.n_leaves[np.uint64(node)] - 1


@inlined
def box_distance(tree: KDTree, node: int, low: np.ndarray, high: np.ndarray, power: float) -> float:
    """The reduced distance from a node's box to another box, or to a point (`low` is `high`).

    Rounding keeps order, so this is at most the computed distance of any rows in the boxes.
    """
    total, node_low, node_high = 0.0, tree.low[np.uint64(node)], tree.high[np.uint64(node)]
    for column in range(len(low)):
        below, above = node_low[column] - high[column], low[column] - node_high[column]
        gap = below if below > above else above
        total = add_gap(total, gap if gap > 0 else 0.0, power)
    return total


def build_tree(X: np.ndarray, n_jobs: int | None = None) -> KDTree:
    n_leaves, width = -(-len(X) // BLOCK), X.shape[1]
    n_nodes = 2 * n_leaves - 1
    first_leaf, sizes, axis, lowest_row = np.zeros((4, n_nodes), np.int64)
    low, high = np.empty((2, n_nodes, width))
    blocks = aligned_empty((n_leaves, width, BLOCK), np.float64)
    tree = KDTree(np.arange(len(X)), blocks, first_leaf, sizes, axis, low, high, lowest_row)
    keys, sizes[0] = np.empty(len(X)), n_leaves

    def grow(node: int) -> list[int]:
        """Finish a small subtree, or else split its root and return the children."""
        if sizes[node] > _TASK_LEAVES:
            _split(X, tree, keys, node, node + 1)
            return [node + 1, int(after(tree, node + 1))]
        _split(X, tree, keys, node, int(after(tree, node)))
        fill_blocks(X, tree.rows, blocks, first_leaf[node], first_leaf[node] + sizes[node])
        fit_boxes(tree, node, int(after(tree, node)))
        return []

    level, upper_nodes = [0], []
    while level:
        upper_nodes += [node for node in level if sizes[node] > _TASK_LEAVES]
        level = [child for children in parallel_map(grow, level, n_jobs) for child in children]
    for node in reversed(upper_nodes):
        fit_boxes(tree, node, node + 1)
    return tree


@inlined
def _widest_column(X: np.ndarray, rows: np.ndarray, step: int) -> tuple[int, float]:
    axis, widest = 0, 0.0
    for column in range(X.shape[1]):
        low, high = math.inf, -math.inf
        for i in range(0, len(rows), step):
            value = np.float64(X[np.uint64(rows[i]), column])
            low, high = value if value < low else low, value if value > high else high
        if high - low > widest:
            axis, widest = column, high - low
    return axis, widest


@inlined
def _partition(keys: np.ndarray, rows: np.ndarray, pivot: float, or_equal: bool) -> int:
    """Move the keys below the pivot to the front, without branches, and count them."""
    front = np.uint64(0)
    for i in range(len(keys)):
        key, row = keys[i], rows[i]
        keys[i], rows[i] = keys[front], rows[front]
        keys[front], rows[front] = key, row
        front += np.uint64(key <= pivot if or_equal else key < pivot)
    return int(np.int64(front))


@inlined
def _select(keys: np.ndarray, rows: np.ndarray, count: int) -> None:
    """Quickselect: move the `count` smallest keys to the front."""
    start, stop = 0, len(keys)
    while start < count < stop:
        size = stop - start
        a, b, c = keys[start + size // 5], keys[start + size // 2], keys[stop - 1 - size // 7]
        pivot = max(min(a, b), min(max(a, b), c))
        cut = start + _partition(keys[start:stop], rows[start:stop], pivot, False)
        if cut == start:  # the pivot is the least key, so its copies go next
            start += _partition(keys[start:stop], rows[start:stop], pivot, True)
        elif cut <= count:
            start = cut
        else:
            stop = cut


@kernel
def _split(X: np.ndarray, tree: KDTree, all_keys: np.ndarray, start: int, stop: int) -> None:
    """Part the rows of each of these nodes at the median of the column that spreads widest."""
    for node in range(start, stop):
        first, size = tree.first_leaf[node], tree.n_leaves[node]
        if size == 1:
            continue
        rows = tree.rows[first * BLOCK : (first + size) * BLOCK]
        keys = all_keys[first * BLOCK : (first + size) * BLOCK]
        axis, spread = _widest_column(X, rows, len(rows) // 24 + 1)
        if spread == 0:
            axis, spread = _widest_column(X, rows, 1)
        for i in range(len(rows)):  # copies of one row are parted by number, for ties
            keys[i] = X[np.uint64(rows[i]), axis] if spread > 0 else rows[i]
        half = size // 2
        _select(keys, rows, half * BLOCK)
        tree.axis[node] = axis
        tree.first_leaf[node + 1], tree.n_leaves[node + 1] = first, half
        tree.first_leaf[node + 2 * half], tree.n_leaves[node + 2 * half] = first + half, size - half


@kernel
def fit_boxes(tree: KDTree, start: int, stop: int) -> None:
    """Set the boxes of these nodes, children first."""
    for node in range(stop - 1, start - 1, -1):
        if tree.n_leaves[node] > 1:
            left, right = node + 1, after(tree, node + 1)
            tree.lowest_row[node] = min(tree.lowest_row[left], tree.lowest_row[right])
            for column in range(tree.low.shape[1]):
                tree.low[node, column] = min(tree.low[left, column], tree.low[right, column])
                tree.high[node, column] = max(tree.high[left, column], tree.high[right, column])
            continue
        leaf, lowest = tree.first_leaf[node], len(tree.rows)
        for row in tree.rows[leaf * BLOCK : (leaf + 1) * BLOCK]:
            lowest = min(lowest, row)
        tree.lowest_row[node] = lowest
        for column in range(tree.low.shape[1]):
            low, high = math.inf, -math.inf
            for value in tree.blocks[leaf, column]:  # a spare lane's NaN fails both tests
                low, high = value if value < low else low, value if value > high else high
            tree.low[node, column], tree.high[node, column] = low, high
