"""Kernels of DBSCAN. None of them stores a neighbourhood.

On a k-d tree, rows go by their *place* in it, and a set of one leaf's rows is a bit mask. The rows
of a leaf walk the tree together, since one vector tests them all against a box.
"""

from typing import NamedTuple

import numpy as np

from briskit._engines.distances.direct import BLOCK, block_distances, lanes_near_box
from briskit._engines.distances.kd_tree import KDTree, after, box_distance
from briskit._runtime.compile import inlined, kernel
from briskit._runtime.vector import lowest_bit

_WORK = 20_000_000


class Reach(NamedTuple):
    """A tree, its rows by place, and how far a neighbourhood goes."""

    tree: KDTree
    points: np.ndarray
    power: float
    limit: float


class Flood(NamedTuple):
    """The state of the clusters as they spread."""

    labels: np.ndarray  # by place
    unclaimed: np.ndarray  # masks, by leaf: rows with no label
    frontier: np.ndarray  # masks, by leaf: labelled core rows that have yet to spread
    n_open: np.ndarray  # by node: leaves that have unclaimed rows
    stack: np.ndarray  # the leaves that have a frontier
    counters: np.ndarray  # the stack's depth, the seeds tried, the clusters begun


@inlined
def _neighbors(reach: Reach, place: int, leaf: int, scratch: np.ndarray) -> int:
    point = reach.points[np.uint64(place)]
    return block_distances(reach.tree.blocks, leaf, point, reach.power, reach.limit, scratch)


@inlined
def _near_node(reach: Reach, leaf: int, node: int) -> int:
    low, high = reach.tree.low[np.uint64(node)], reach.tree.high[np.uint64(node)]
    return lanes_near_box(reach.tree.blocks, leaf, low, high, reach.power, reach.limit)


@kernel
def find_cores(
    reach: Reach,
    weights: np.ndarray,
    min_weight: float,
    scratch: np.ndarray,
    start: int,
    stop: int,
    cores: np.ndarray,
) -> None:
    """Set the masks of core rows for some leaves. A row stops counting once it has enough."""
    tree, totals = reach.tree, scratch[BLOCK:]
    for leaf in range(start, stop):
        weighted = 0
        for lane in range(min(BLOCK, len(weights) - leaf * BLOCK)):
            weighted |= int(weights[leaf * BLOCK + lane] > 0) << lane
            totals[lane] = 0.0
        short, node = weighted, -1  # -1 stands for the leaf itself, which is usually enough
        while short and node < len(tree.n_leaves):
            near = short if node < 0 else short & _near_node(reach, leaf, node)
            if not near:
                node = after(tree, node)
                continue
            other = leaf if node < 0 else tree.first_leaf[node]
            if node < 0 or (tree.n_leaves[node] == 1 and other != leaf):
                while near:
                    lane = lowest_bit(near)
                    near &= near - 1
                    found = _neighbors(reach, leaf * BLOCK + lane, other, scratch)
                    total = totals[lane]
                    while found and total < min_weight:
                        total += weights[np.uint64(other * BLOCK + lowest_bit(found))]
                        found &= found - 1
                    totals[lane] = total
                    short &= ~(int(total >= min_weight) << lane)
            node += 1
        cores[leaf] = weighted & ~short


@inlined
def _claim(tree: KDTree, flood: Flood, cores: np.ndarray, leaf: int, rows: int) -> None:
    """Give some unclaimed rows of a leaf to the current cluster."""
    flood.unclaimed[leaf] &= ~rows
    if rows & cores[leaf] and not flood.frontier[leaf]:
        flood.stack[flood.counters[0]] = leaf
        flood.counters[0] += 1
    flood.frontier[leaf] |= rows & cores[leaf]
    while rows:
        flood.labels[leaf * BLOCK + lowest_bit(rows)] = flood.counters[2] - 1
        rows &= rows - 1
    node = 0
    while not flood.unclaimed[leaf]:
        flood.n_open[node] -= 1
        if tree.n_leaves[node] == 1:
            break
        right = after(tree, node + 1)
        node = right if leaf >= tree.first_leaf[right] else node + 1


@kernel
def spread_clusters(
    reach: Reach, cores: np.ndarray, seeds: np.ndarray, flood: Flood, scratch: np.ndarray
) -> bool:
    """Grow a cluster from each seed that none has reached; return False if there is more to do.

    A row is claimed once, and subtrees with no unclaimed row are skipped, so density costs nothing.
    """
    tree, counters, work = reach.tree, flood.counters, 0
    while work < _WORK:
        if counters[0] == 0:
            if counters[1] == len(seeds):
                return True
            seed = seeds[counters[1]]
            counters[1] += 1
            if flood.labels[seed] < 0:
                counters[2] += 1
                _claim(tree, flood, cores, seed // BLOCK, 1 << seed % BLOCK)
            continue
        counters[0] -= 1
        leaf = flood.stack[counters[0]]
        # Spread within the leaf first, so that more rows share the walk.
        todo, free, gained = flood.frontier[leaf], flood.unclaimed[leaf], 0
        while todo and free:
            found = free & _neighbors(reach, leaf * BLOCK + lowest_bit(todo), leaf, scratch)
            todo, free, gained = (
                todo & (todo - 1) | found & cores[leaf],
                free & ~found,
                gained | found,
            )
        if gained:
            _claim(tree, flood, cores, leaf, gained)
        frontier, flood.frontier[leaf], node = flood.frontier[leaf], 0, 0
        while node < len(tree.n_leaves):
            work += reach.points.shape[1]
            near = frontier & _near_node(reach, leaf, node) if flood.n_open[node] else 0
            if not near:
                node = after(tree, node)
                continue
            other = tree.first_leaf[node]
            if tree.n_leaves[node] == 1 and other != leaf:
                free = flood.unclaimed[other]
                while near and free:
                    free &= ~_neighbors(reach, leaf * BLOCK + lowest_bit(near), other, scratch)
                    near &= near - 1
                    work += reach.points.shape[1]
                if free != flood.unclaimed[other]:
                    _claim(tree, flood, cores, other, flood.unclaimed[other] & ~free)
            node += 1
    return False


@kernel
def lowest_labels(tree: KDTree, labels: np.ndarray, lowest: np.ndarray) -> None:
    """The lowest label under each node."""
    for node in range(len(lowest) - 1, -1, -1):
        if tree.n_leaves[node] > 1:
            lowest[node] = min(lowest[node + 1], lowest[after(tree, node + 1)])
        else:
            first = tree.first_leaf[node] * BLOCK
            lowest[node] = labels[first]
            for label in labels[first : first + BLOCK]:
                lowest[node] = min(lowest[node], label)


@kernel
def label_queries(
    reach: Reach, labels: np.ndarray, lowest: np.ndarray, scratch: np.ndarray, out: np.ndarray
) -> None:
    """Lower each `out` to the labels of the tree's rows near that one of ``reach.points``."""
    tree = reach.tree
    for q in range(len(out)):
        point, node = reach.points[q], 0
        while node < len(lowest):
            if (
                lowest[node] >= out[q]
                or box_distance(tree, node, point, point, reach.power) > reach.limit
            ):
                node = after(tree, node)
                continue
            if tree.n_leaves[node] == 1:
                found = _neighbors(reach, q, tree.first_leaf[node], scratch)
                while found:
                    out[q] = min(out[q], labels[tree.first_leaf[node] * BLOCK + lowest_bit(found)])
                    found &= found - 1
            node += 1


@inlined
def _root(parents: np.ndarray, row: int) -> int:
    while parents[row] != row:
        parents[row] = parents[parents[row]]
        row = parents[row]
    return row


@kernel
def join_cores(
    parents: np.ndarray, is_core: np.ndarray, some: np.ndarray, others: np.ndarray
) -> None:
    """Union-find over the pairs that are both core. A set's root is its first row."""
    for i in range(len(some)):
        if is_core[some[i]] and is_core[others[i]]:
            a, b = _root(parents, some[i]), _root(parents, others[i])
            parents[max(a, b)] = min(a, b)


@kernel
def point_to_roots(parents: np.ndarray) -> None:
    for row in range(len(parents)):
        parents[row] = parents[parents[row]]
