"""Neighbours from a k-d tree, for any Minkowski power."""

import numpy as np

from briskit._engines.distances.direct import BLOCK, add_gap, block_distances
from briskit._engines.distances.heap import is_nearer, offer
from briskit._engines.distances.kd_tree import KDTree, after, box_distance
from briskit._runtime.compile import kernel
from briskit._runtime.vector import lowest_bit

MAX_DEPTH = 64


@kernel
def tree_nearest(
    tree: KDTree,
    power: float,
    points: np.ndarray,
    distances: np.ndarray,
    rows: np.ndarray,
    pending: np.ndarray,
    scratch: np.ndarray,
) -> int:
    """Fill each point's heap, and return how many leaves were read.

    `pending` is a stack of the far children that were passed on the way down. `scratch` has room
    for their distances from the splitting planes and for the distances of one leaf.
    """
    to_leaf, to_plane, n_read = scratch[:BLOCK], scratch[BLOCK:], 0
    for q in range(len(points)):
        point, heap, heap_rows = points[q], distances[q], rows[q]
        pending[0], to_plane[0], depth = 0, 0.0, 1
        while depth:
            depth -= 1
            node = pending[depth]
            if to_plane[depth] > heap[0]:
                continue
            bound = box_distance(tree, node, point, point, power)
            if not is_nearer(bound, tree.lowest_row[node], heap[0], heap_rows[0]):
                continue
            while tree.n_leaves[node] > 1:
                axis, left, right = np.uint64(tree.axis[node]), node + 1, after(tree, node + 1)
                past_left = point[axis] - tree.high[np.uint64(left), axis]
                before_right = tree.low[np.uint64(right), axis] - point[axis]
                node = left if past_left <= before_right else right
                pending[depth] = left + right - node
                to_plane[depth] = add_gap(0.0, max(past_left, before_right), power)
                depth += 1
            leaf = tree.first_leaf[node]
            near = block_distances(tree.blocks, leaf, point, power, heap[0], to_leaf)
            n_read += 1
            while near:
                lane = lowest_bit(near)
                near &= near - 1
                offer(heap, heap_rows, to_leaf[lane], tree.rows[leaf * BLOCK + lane])
    return n_read


@kernel
def tree_within(
    tree: KDTree,
    power: float,
    points: np.ndarray,
    limit: float,
    to_leaf: np.ndarray,
    pairs: np.ndarray,
    distances: np.ndarray,
) -> int:
    """List the (query, row) pairs within a limit while there is room, and return their number."""
    count = 0
    for q in range(len(points)):
        node = 0
        while node < len(tree.n_leaves):
            if box_distance(tree, node, points[q], points[q], power) > limit:
                node = after(tree, node)
                continue
            if tree.n_leaves[node] == 1:
                leaf = tree.first_leaf[node]
                near = block_distances(tree.blocks, leaf, points[q], power, limit, to_leaf)
                while near:
                    lane = lowest_bit(near)
                    near &= near - 1
                    if count < len(distances):
                        pairs[0, count], pairs[1, count] = q, tree.rows[leaf * BLOCK + lane]
                        distances[count] = to_leaf[lane]
                    count += 1
            node += 1
    return count
