"""Gradient descent on a t-SNE map, and placing new points on a finished one."""

import math
from typing import Any, NamedTuple

import numpy as np

from briskit._engines.distances.direct import BLOCK, aligned_empty
from briskit._engines.distances.kd_tree import build_tree
from briskit._engines.distances.pairwise import batches
from briskit._runtime.progress import Progress
from briskit._runtime.threads import map_chunks, parallel_map
from briskit._runtime.vector import VECTOR_BYTES
from briskit.manifold._forces import (
    Cells,
    Graph,
    descend,
    fill_forces,
    settle,
    summarise,
    weighted_log_distances,
)

EXAGGERATED_STEPS = 250
_STEPS_PER_TREE = 10
_STEPS_PER_CHECK = 50
_SETTLING_STEPS = 60


class Schedule(NamedTuple):
    exaggeration: float
    learning_rate: float
    max_iter: int
    patience: int
    min_grad_norm: float


def _as_map(embedding: np.ndarray) -> np.ndarray:
    Y = np.zeros((3, len(embedding)), np.float32)
    Y[: embedding.shape[1]] = embedding.T
    return Y


def _as_graph(starts: np.ndarray, neighbors: np.ndarray, values: np.ndarray) -> Graph:
    lengths, lanes = np.diff(starts), VECTOR_BYTES // 4
    padded = np.concatenate([[0], np.cumsum(-(-lengths // lanes) * lanes)])
    graph = Graph(padded, np.zeros(padded[-1], np.uint32), aligned_empty((padded[-1],), np.float32))
    places = np.arange(len(values)) + np.repeat((padded - starts)[:-1], lengths)
    graph.values[:] = 0
    graph.neighbors[places], graph.values[places] = neighbors, values
    return graph


def _new_cells(Y: np.ndarray, n_axes: int, angle: float) -> Cells:
    tree = build_tree(np.ascontiguousarray(Y[:n_axes].T, np.float64))
    points, n_nodes = np.zeros((4, len(tree.blocks) * BLOCK), np.float32), len(tree.n_leaves)
    points[3, : Y.shape[1]] = 1
    centres, boxes, sizes = (
        np.empty((n_nodes, *shape), np.float32) for shape in [(4,), (2, 3), ()]
    )
    pairs = np.zeros((2, Y.shape[1], 2), np.float32)
    return Cells(tree, points, pairs, centres, boxes, sizes, float(angle), n_axes == 3)


def _room_for_masses(cells: Cells) -> np.ndarray:
    return aligned_empty((4, cells.points.shape[1] + 48), np.float32)


class Layout:
    """A map, and the joint probabilities that it should reproduce."""

    def __init__(self, P: Any, start: np.ndarray, angle: float, n_jobs: int | None) -> None:
        self.Y, self.n_axes, self.angle, self.n_jobs = _as_map(start), start.shape[1], angle, n_jobs
        self.graph = _as_graph(P.indptr, P.indices, P.data)
        self.negentropy = float((P.data * np.log(P.data)).sum(dtype=np.float64))
        self.forces = np.empty((2, 3, len(start)), np.float32)
        self.places = np.empty(len(start), np.int64)  # of each point in the tree

    def _rebuild(self) -> None:
        if not np.abs(self.Y).max() < 1e15:
            raise ValueError("The map flew apart. Lower the learning_rate or early_exaggeration.")
        self.cells = _new_cells(self.Y, self.n_axes, self.angle)
        self.places[self.cells.tree.rows] = np.arange(len(self.places))
        leaves = np.flatnonzero(self.cells.tree.n_leaves == 1)
        size = min(max(len(leaves) // 8, 16), 128)
        parts = batches(len(leaves), size) if len(leaves) >= 32 else [slice(None)]
        self.tasks = [(leaves[part], _room_for_masses(self.cells)) for part in parts]

    def _measure(self) -> float:
        """Fill the forces, and return the sum of w over all pairs."""
        summarise(self.Y, self.cells)
        given = self.Y, self.graph, self.cells
        sums = parallel_map(
            lambda task: fill_forces(*given, *task, self.forces), self.tasks, self.n_jobs
        )
        return max(sum(sums), 1e-7 * len(self.places))  # what float32 resolves beside w = 1

    def divergence(self) -> float:
        """KL(P || Q), where Q is w divided by its sum."""
        n_points = self.Y.shape[1]
        parts = map_chunks(
            lambda a, b: weighted_log_distances(self.Y, self.graph, a, b),
            n_points,
            len(self.graph.values) / n_points,
            self.n_jobs,
        )
        return self.negentropy + sum(parts) + math.log(self._measure())

    def _keep_digits(self) -> None:
        """Exaggeration can shrink a map without end. Forces are linear there, so size is free."""
        self.Y -= self.Y.mean(axis=1, keepdims=True)
        if 0 < (size := np.abs(self.Y).max()) < 1e-5:
            self.Y *= 1e-5 / size

    def optimise(self, schedule: Schedule, progress: Progress) -> int:
        """Descend, with exaggerated attraction at first. Return the index of the last step."""
        least, best_step = math.inf, 0
        for step in range(schedule.max_iter):
            early = step < EXAGGERATED_STEPS
            if step in (0, EXAGGERATED_STEPS):
                velocities, gains = np.zeros_like(self.Y), np.ones_like(self.Y[: self.n_axes])
            if step % _STEPS_PER_TREE == 0:
                if early:
                    self._keep_digits()
                self._rebuild()
            exaggeration, momentum = (schedule.exaggeration, 0.5) if early else (1.0, 0.8)
            rates = exaggeration, self._measure(), momentum, schedule.learning_rate
            norm = descend(self.Y, self.forces, self.places, *rates, velocities, gains)
            progress.advance()
            if not early and (step + 1) % _STEPS_PER_CHECK == 0:
                divergence = self.divergence()
                progress.advance(0, f"divergence {divergence:.4f}")
                if divergence < least:
                    least, best_step = divergence, step
                elif step - best_step > schedule.patience:
                    break
                if norm <= schedule.min_grad_norm:
                    break
        self._rebuild()
        progress.advance(schedule.max_iter - step - 1)
        return step


def place(
    embedding: np.ndarray, neighbors: np.ndarray, p: np.ndarray, angle: float, n_jobs: int | None
) -> np.ndarray:
    """Positions for new rows, from probabilities of their neighbours, nearest first."""
    Y, (n_new, k), n_axes = _as_map(embedding), neighbors.shape, embedding.shape[1]
    cells = _new_cells(Y, n_axes, angle)
    summarise(Y, cells)
    points = np.zeros((n_new, 2, 3), np.float32)  # a position and a velocity
    points[:, 0] = Y.T[neighbors[:, 0]]

    def move(batch: slice) -> None:
        starts = np.arange(batch.stop - batch.start + 1) * k
        graph = _as_graph(starts, neighbors[batch].ravel(), p[batch].ravel())
        settle(graph, cells, _SETTLING_STEPS, _room_for_masses(cells), points[batch])

    parallel_map(move, batches(n_new, 128), n_jobs)
    return points[:, 0, :n_axes]
