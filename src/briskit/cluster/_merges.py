"""The merges of agglomerative clustering, as rows of (a row of one side, one of the other, height).

Ward, complete and average linkage follow a *chain* of nearest neighbours until two clusters are
each other's nearest, and merge those. A merge brings no cluster nearer to any other, so the rest
of the chain stays valid, and the merges, once sorted, are those of the greedy algorithm. Single
linkage is the minimum spanning tree. Each kernel stops after a bounded amount of work.
"""

import math
from typing import NamedTuple

import numpy as np

from briskit._engines.distances.direct import BLOCK, STRIP, block_distances
from briskit._engines.distances.kd_tree import KDTree, after, box_distance
from briskit._runtime.compile import inlined, kernel
from briskit._runtime.vector import (
    at_most,
    broadcast,
    lane_min,
    load_strip,
    lowest_bit,
    minimum,
    prefetch,
    store,
    where_at_most,
)

COMPLETE, AVERAGE, WARD = range(3)
_WORK = 50_000_000
_TREE_WIDTH = 24  # with more columns, testing boxes costs more than it saves


class Chain(NamedTuple):
    clusters: np.ndarray
    holds: np.ndarray  # whether each cluster is in the chain
    length: np.ndarray  # one number
    first: np.ndarray  # another: all clusters before it are gone


def new_chain(n_clusters: int) -> Chain:
    return Chain(
        np.empty(n_clusters, np.int64), np.zeros(n_clusters, bool), *np.zeros((2, 1), np.int64)
    )


@inlined
def _extend(chain: Chain, cluster: int) -> None:
    chain.clusters[chain.length[0]], chain.holds[cluster] = cluster, True
    chain.length[0] += 1


@inlined
def _ends(chain: Chain, sizes: np.ndarray) -> tuple[int, int]:
    """The last cluster of the chain and the one before, or -1. An empty chain is started."""
    if chain.length[0] == 0:
        while sizes[chain.first[0]] == 0:
            chain.first[0] += 1
        _extend(chain, chain.first[0])
    length = chain.length[0]
    return chain.clusters[length - 1], chain.clusters[length - 2] if length > 1 else -1


@inlined
def _closes(chain: Chain, nearest: int) -> bool:
    """Extend the chain, or else take off its last two, which are to be merged.

    Only rounding can lead farther back than the last but one, and that is then as near.
    """
    if not chain.holds[nearest]:
        _extend(chain, nearest)
        return False
    for _ in range(2):
        chain.length[0] -= 1
        chain.holds[chain.clusters[chain.length[0]]] = False
    return True


@inlined
def _ward_cost(squared_distance: float, size: float, other_size: float) -> float:
    """How much a merge adds to the sum of squares within clusters."""
    return squared_distance * (size * other_size / (size + other_size))


@inlined
def _widen_boxes(tree: KDTree, leaf: int, point: np.ndarray) -> None:
    node = 0
    while True:
        for column in range(len(point)):
            tree.low[node, column] = min(tree.low[node, column], point[column])
            tree.high[node, column] = max(tree.high[node, column], point[column])
        if tree.n_leaves[node] == 1:
            return
        right = after(tree, node + 1)
        node = right if leaf >= tree.first_leaf[right] else node + 1


@kernel
def ward_merges(
    tree: KDTree,
    centroids: np.ndarray,
    sizes: np.ndarray,
    chain: Chain,
    scratch: np.ndarray,
    merges: np.ndarray,
) -> int:
    """Merge the clusters at the places of a tree of centroids; return the number of merges."""
    count, work, width = 0, 0, centroids.shape[1]
    while count < len(merges) and work < _WORK:
        last, previous = _ends(chain, sizes)
        point, size = centroids[last], sizes[last]
        nearest, least, to_previous = -1, math.inf, math.inf
        if previous >= 0:
            block_distances(tree.blocks, previous // BLOCK, point, 2.0, 0.0, scratch)
            to_previous = _ward_cost(scratch[previous % BLOCK], size, sizes[previous])
            nearest, least = previous, to_previous
        # No cluster is cheaper to join than a single row at the same distance.
        reach, node = (1 + 1e-9) * (size + 1) / size, -1
        while node < len(tree.n_leaves):  # -1 stands for the cluster's own leaf, to start with
            if node >= 0 and width <= _TREE_WIDTH:
                work += width
                if box_distance(tree, node, point, point, 2.0) > least * reach:
                    node = after(tree, node)
                    continue
            if node < 0 or tree.n_leaves[node] == 1:
                leaf, work = last // BLOCK if node < 0 else tree.first_leaf[node], work + 2 * width
                near = block_distances(tree.blocks, leaf, point, 2.0, least * reach, scratch)
                while near:
                    other = leaf * BLOCK + lowest_bit(near)
                    cost = _ward_cost(scratch[lowest_bit(near)], size, sizes[other])
                    near &= near - 1
                    if other == last or cost > least or cost == to_previous:
                        continue
                    if nearest < 0 or cost < least or tree.rows[other] < tree.rows[nearest]:
                        nearest, least = other, cost
            node = node + 1 if least > 0 else len(tree.n_leaves)
        if not _closes(chain, nearest):
            continue
        kept, gone = (last, previous) if tree.rows[last] > tree.rows[previous] else (previous, last)
        merges[count, 0], merges[count, 1] = tree.rows[gone], tree.rows[kept]
        merges[count, 2] = math.sqrt(2 * to_previous)
        count += 1
        sizes[kept] += sizes[gone]
        share, sizes[gone] = sizes[gone] / sizes[kept], 0
        for column in range(width):
            centroids[kept, column] += share * (centroids[gone, column] - centroids[kept, column])
            tree.blocks[kept // BLOCK, column, kept % BLOCK] = centroids[kept, column]
            tree.blocks[gone // BLOCK, column, gone % BLOCK] = math.nan
        _widen_boxes(tree, kept // BLOCK, centroids[kept])
    return count


@inlined
def _cell(a: int, b: int) -> np.uint64:
    """Where the lower triangle, stored row by row, has the distance between two clusters."""
    high, low = max(a, b), min(a, b)
    return np.uint64(high * (high - 1) // 2 + low)


@kernel
def matrix_merges(
    distances: np.ndarray,
    linkage: int,
    sizes: np.ndarray,
    active: np.ndarray,
    chain: Chain,
    merges: np.ndarray,
) -> int:
    """Merge the `active` clusters; return the number of merges. Ward's distances are squared."""
    count, work = 0, 0
    while count < len(merges) and work < _WORK:
        last, previous = _ends(chain, sizes)
        nearest, least = previous, distances[_cell(last, previous)] if previous >= 0 else math.inf
        n_active = len(active) - count
        work += 4 * n_active
        for i in range(n_active):
            prefetch(distances, _cell(last, active[min(i + 32, n_active - 1)]))
            if active[i] != last and distances[_cell(last, active[i])] < least:
                nearest, least = active[i], distances[_cell(last, active[i])]
        if not _closes(chain, nearest):
            continue
        gone, kept = min(last, previous), max(last, previous)
        merges[count, 0], merges[count, 1], merges[count, 2] = (
            gone,
            kept,
            distances[_cell(gone, kept)],
        )
        count += 1
        a, b, n_left, between = sizes[gone], sizes[kept], 0, distances[_cell(gone, kept)]
        sizes[gone], sizes[kept] = 0, a + b
        for i in range(n_active):
            other, ahead = active[i], active[min(i + 16, n_active - 1)]
            prefetch(distances, _cell(gone, ahead))
            prefetch(distances, _cell(kept, ahead))
            active[n_left] = other
            n_left += other != gone
            if other != gone and other != kept:
                x, y = distances[_cell(gone, other)], distances[_cell(kept, other)]
                if linkage == WARD:  # the update of Lance and Williams (1967)
                    c = sizes[other]
                    merged = max(((a + c) * x + (b + c) * y - c * between) / (a + b + c), between)
                else:
                    merged = (a * x + b * y) / (a + b) if linkage == AVERAGE else max(x, y)
                distances[_cell(kept, other)] = merged
    return count


@kernel
def spanning_merges(
    blocks: np.ndarray, power: float, table: np.ndarray, scratch: np.ndarray, merges: np.ndarray
) -> int:
    """Prim's algorithm, with reduced distances; return the number of merges.

    The rows outside the tree fill the first ``len(merges)`` places of `blocks`, and the row that
    joined last comes next. `table` has, by place: the row, its gap to the tree, and to which row.
    """
    rows, gaps, links, width = table[0], table[1], table[2], blocks.shape[1]
    to_block, point, work = scratch[:BLOCK], scratch[BLOCK:], 0
    for count in range(len(merges)):
        last = len(merges) - count
        work += last * width // 8
        if work > _WORK and count:
            return count
        for column in range(width):
            point[column] = blocks[last // BLOCK, column, last % BLOCK]
            blocks[last // BLOCK, column, last % BLOCK] = math.nan
        gaps[last], nearest, least = math.inf, 0, math.inf
        for block in range((last + BLOCK - 1) // BLOCK):
            block_distances(blocks, block, point, power, 0.0, to_block)
            for lane in range(0, BLOCK, STRIP):
                at = block * BLOCK + lane
                new, old = load_strip(to_block, lane), load_strip(gaps, at)
                newcomer = broadcast(rows[last], new)
                store(links, at, where_at_most(new, old, newcomer, load_strip(links, at)))
                gap = minimum(new, old)
                store(gaps, at, gap)
                if at_most(gap, broadcast(least, gap)) and lane_min(gap) < least:
                    least = lane_min(gap)
                    nearest = at + lowest_bit(at_most(gap, broadcast(least, gap)))
        merges[count, 0], merges[count, 1], merges[count, 2] = links[nearest], rows[nearest], least
        last -= 1
        for field in range(3):
            table[field, nearest], table[field, last] = table[field, last], table[field, nearest]
        a, b = blocks[nearest // BLOCK, :, nearest % BLOCK], blocks[last // BLOCK, :, last % BLOCK]
        for column in range(width):
            a[column], b[column] = b[column], a[column]
    return len(merges)


@kernel
def name_nodes(merges: np.ndarray, parents: np.ndarray, linkage: np.ndarray) -> None:
    """Fill SciPy's linkage matrix, in which merge i makes node n + i, from ordered merges."""
    n_rows = len(merges) + 1
    for i in range(len(merges)):
        size = 0.0
        for side in range(2):
            node = int(merges[i, side])
            while parents[node] != node:
                parents[node] = parents[parents[node]]
                node = parents[node]
            parents[node], linkage[i, side] = n_rows + i, node
            size += 1 if node < n_rows else linkage[node - n_rows, 3]
        a, b = linkage[i, 0], linkage[i, 1]
        linkage[i, 0], linkage[i, 1], linkage[i, 2], linkage[i, 3] = (
            min(a, b),
            max(a, b),
            merges[i, 2],
            size,
        )
