"""The forces on the points of a t-SNE map, in float32. With ``w = 1 / (1 + |a - b|²)``,

    attraction(a) = Σ p(a, b) w (a - b)        repulsion(a) = Σ w² (a - b) / Σ w

Repulsion is Barnes and Hut's: a far cell of a k-d tree acts as one mass. The 32 points of a leaf
share one walk of the tree, which lists the masses that act on them; the sums over that list are
then plain vector loops. A map is an array of shape (3, n_points); unused axes are zero.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from briskit._engines.distances.direct import BLOCK
from briskit._engines.distances.kd_tree import KDTree, after
from briskit._engines.elementary import log
from briskit._runtime.compile import inlined, kernel
from briskit._runtime.vector import broadcast, lane_sum, lanes, load, multiply_add, store
from briskit.manifold._gather import gather_pairs

# w is smooth at the scale of 1, so a cell much smaller than that acts as one mass at any distance.
_SOFTENING = 0.05


class Cells(NamedTuple):
    """A summary of the map under each node of a tree. The tree may be a few steps old."""

    tree: KDTree
    points: np.ndarray  # (4, n_leaves * BLOCK): positions and masses, leaf by leaf
    pairs: np.ndarray  # (2, n_points, 2): (x, y) and (z, 0), point by point
    centres: np.ndarray  # (n_nodes, 4): the centre of mass, and the mass
    boxes: np.ndarray  # (n_nodes, 2, 3)
    sizes: np.ndarray  # the square of the longest side
    angle: float
    solid: bool  # whether the third axis is in use


class Graph(NamedTuple):
    """The joint probabilities, in CSR form, with zeros that fill each row up to whole vectors."""

    starts: np.ndarray
    neighbors: np.ndarray
    values: np.ndarray


@kernel
def summarise(Y: np.ndarray, cells: Cells) -> None:
    tree, points, centres, boxes = cells.tree, cells.points, cells.centres, cells.boxes
    for axis in range(3 if cells.solid else 2):
        for row in range(Y.shape[1]):
            cells.pairs[axis // 2, row, axis % 2] = Y[axis, row]
    for node in range(len(centres) - 1, -1, -1):
        left, size = node + 1, 0.0
        for axis in range(3):
            if tree.n_leaves[node] > 1:
                right = after(tree, left)
                mass = centres[left, 3] + centres[right, 3]
                total = (
                    centres[left, axis] * centres[left, 3]
                    + centres[right, axis] * centres[right, 3]
                )
                low = min(boxes[left, 0, axis], boxes[right, 0, axis])
                high = max(boxes[left, 1, axis], boxes[right, 1, axis])
            else:
                first = tree.first_leaf[node] * BLOCK
                rows, out = tree.rows[first : first + BLOCK], points[axis][first:]
                mass, total, low, high = len(rows), 0.0, np.float32(math.inf), np.float32(-math.inf)
                for i in range(len(rows)):
                    out[i] = value = Y[axis, np.uint64(rows[i])]
                    total += value
                    low, high = value if value < low else low, value if value > high else high
            centres[node, axis], centres[node, 3] = total / mass, mass
            boxes[node, 0, axis], boxes[node, 1, axis] = low, high
            size = max(size, high - low)
        cells.sizes[node] = size * size


@inlined
def _list_masses(cells: Cells, low: np.ndarray, high: np.ndarray, masses: np.ndarray) -> int:
    """List what acts on any point in a box: whole cells if they are far, else their points."""
    tree, count, node = cells.tree, 0, 0
    while node < len(cells.sizes):
        centre, squared = cells.centres[np.uint64(node)], np.float32(_SOFTENING)
        for axis in range(3):
            below, above = low[axis] - centre[axis], centre[axis] - high[axis]
            gap = below if below > above else above
            squared += gap * gap if gap > 0 else np.float32(0)
        if cells.sizes[np.uint64(node)] < cells.angle**2 * squared:
            for field in range(4):
                masses[field, np.uint64(count)] = centre[field]
            count, node = count + 1, after(tree, node)
            continue
        if tree.n_leaves[node] == 1:
            first = tree.first_leaf[node] * BLOCK
            for field in range(4):
                for lane in range(0, BLOCK, lanes(masses)):
                    store(masses[field], count + lane, load(cells.points[field], first + lane))
            count += BLOCK
        node += 1
    for field in range(4):  # up to a whole vector
        store(masses[field], count, broadcast(0.0, masses))
    return count


@inlined
def _similarity(dx: Any, dy: Any, dz: Any, solid: bool) -> Any:
    """w for a vector of pairs."""
    one = broadcast(1.0, dx)
    squared = multiply_add(dx, dx, multiply_add(dy, dy, one))
    return one / (multiply_add(dz, dz, squared) if solid else squared)


@inlined
def _attraction(cells: Cells, graph: Graph, row: int, point: np.ndarray) -> tuple:
    """``Σ p w (point - neighbour)`` along each axis."""
    fx = fy = fz = dz = broadcast(0.0, point)
    x, y, z = broadcast(point[0], fx), broadcast(point[1], fx), broadcast(point[2], fx)
    for at in range(graph.starts[row], graph.starts[row + 1], lanes(point)):
        xs, ys = gather_pairs(cells.pairs[0], graph.neighbors, at)
        if cells.solid:
            dz = z - gather_pairs(cells.pairs[1], graph.neighbors, at)[0]
        dx, dy = x - xs, y - ys
        pull = _similarity(dx, dy, dz, cells.solid) * load(graph.values, at)
        fx, fy = multiply_add(pull, dx, fx), multiply_add(pull, dy, fy)
        fz = multiply_add(pull, dz, fz)
    return lane_sum(fx), lane_sum(fy), lane_sum(fz)


@inlined
def _repulsion(masses: np.ndarray, count: int, point: np.ndarray, solid: bool) -> tuple:
    """``Σ mass w² (point - position)`` along each axis, and ``Σ mass w``."""
    fx = fy = fz = total = dz = broadcast(0.0, masses)
    x, y, z = broadcast(point[0], fx), broadcast(point[1], fx), broadcast(point[2], fx)
    for at in range(0, count, lanes(masses)):
        dx, dy = x - load(masses[0], at), y - load(masses[1], at)
        if solid:
            dz = z - load(masses[2], at)
        w = _similarity(dx, dy, dz, solid)
        weight = w * load(masses[3], at)
        total += weight
        fx, fy = multiply_add(weight * w, dx, fx), multiply_add(weight * w, dy, fy)
        if solid:
            fz = multiply_add(weight * w, dz, fz)
    return lane_sum(fx), lane_sum(fy), lane_sum(fz), lane_sum(total)


@kernel
def fill_forces(
    Y: np.ndarray,
    graph: Graph,
    cells: Cells,
    leaves: np.ndarray,
    masses: np.ndarray,
    out: np.ndarray,
) -> float:
    """Unnormalised repulsion for the points of some leaf nodes, and attraction for as many.

    ``out[0]`` is by point and ``out[1]`` by place in the tree, so that the graph is read in order
    and threads write to separate memory. Returns Σ w.
    """
    tree, solid, total = cells.tree, cells.solid, 0.0
    for node in leaves:
        first = tree.first_leaf[node] * BLOCK
        stop = min(first + BLOCK, Y.shape[1])
        count = _list_masses(cells, cells.boxes[node, 0], cells.boxes[node, 1], masses)
        for place in range(first, stop):
            x, y, z, weight = _repulsion(masses, count, cells.points[:, place], solid)
            out[1, 0, place], out[1, 1, place], out[1, 2, place] = x, y, z
            total += weight - 1.0  # less the point itself
        for row in range(first, stop):
            x, y, z = _attraction(cells, graph, row, Y[:, row])
            out[0, 0, row], out[0, 1, row], out[0, 2, row] = x, y, z
    return total


@kernel
def descend(
    Y: np.ndarray,
    forces: np.ndarray,
    places: np.ndarray,
    exaggeration: float,
    normaliser: float,
    momentum: float,
    learning_rate: float,
    velocities: np.ndarray,
    gains: np.ndarray,
) -> float:
    """One step, with a gain for each coordinate that grows while its gradient keeps its sign."""
    squared_norm = 0.0
    for axis in range(len(gains)):
        for row in range(Y.shape[1]):
            repulsion = forces[1, axis, np.uint64(places[row])] * (1 / normaliser)
            gradient = 4 * (exaggeration * forces[0, axis, row] - repulsion)
            velocity, gain = velocities[axis, row], gains[axis, row]
            gain = gain + 0.2 if velocity * gradient < 0 else max(gain * 0.8, 0.01)
            velocity = momentum * velocity - learning_rate * gain * gradient
            velocities[axis, row], gains[axis, row] = velocity, gain
            Y[axis, row] += velocity
            squared_norm += (gain * gradient) ** 2
    return math.sqrt(squared_norm)


@kernel(reassociate=True)
def weighted_log_distances(Y: np.ndarray, graph: Graph, start: int, stop: int) -> float:
    """``-Σ p log w`` over the neighbours of some points."""
    total = 0.0
    for row in range(start, stop):
        first, last = graph.starts[row], graph.starts[row + 1]
        neighbors, values = graph.neighbors[first:last], graph.values[first:last]
        for i in range(len(neighbors)):
            squared = np.float32(1)
            for axis in range(3):
                squared += (Y[axis, row] - Y[axis, neighbors[i]]) ** 2
            total += values[i] * log(squared)
    return total


@kernel
def settle(
    graph: Graph, cells: Cells, n_steps: int, masses: np.ndarray, points: np.ndarray
) -> None:
    """Move each new point, alone, down its own divergence from the fixed map."""
    for row in range(len(points)):
        point, velocity = points[row, 0], points[row, 1]
        for _ in range(n_steps):
            pull = _attraction(cells, graph, row, point)
            count = _list_masses(cells, point, point, masses)
            push = _repulsion(masses, count, point, cells.solid)
            for axis in range(3):
                velocity[axis] = 0.8 * velocity[axis] - (pull[axis] - push[axis] / push[3])
                point[axis] += velocity[axis]
