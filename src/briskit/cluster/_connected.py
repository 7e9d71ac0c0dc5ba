"""Agglomerative clustering in which only neighbours in a graph may merge."""

import heapq
import itertools
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from briskit._engines.distances.metric import Metric
from briskit._engines.distances.pairwise import Pairwise
from briskit._engines.rows import shifted, typical_row
from briskit._runtime.notices import warn
from briskit._runtime.progress import Progress
from briskit._runtime.threads import checkpoint


def _distances(X: np.ndarray, metric: Metric, some: Any, others: Any) -> np.ndarray:
    checkpoint()
    if metric.name == "precomputed":
        return X[np.ix_(some, others)]
    return metric.expand(Pairwise(X[others], metric)(X[some]))


def _edges(X: np.ndarray, metric: Metric, connectivity: Any) -> list[dict[int, float]]:
    """Each row's distances to its neighbours. Separate parts are joined at their nearest rows."""
    graph = sp.csr_array(sp.triu(abs(connectivity) + abs(connectivity.T), k=1))
    graph.eliminate_zeros()
    edges: list[dict[int, float]] = [{} for _ in X]
    metric.learn_scales(X)
    for row, (start, stop) in enumerate(itertools.pairwise(graph.indptr)):
        others = graph.indices[start:stop].tolist()
        if others:
            for other, distance in zip(
                others, _distances(X, metric, [row], others)[0].tolist(), strict=True
            ):
                edges[row][other] = edges[other][row] = distance
    count, labels = connected_components(graph, directed=False)
    if count > 1:
        message = (
            f"the number of connected components of the connectivity matrix is {count} > 1. "
            "They are joined at their nearest rows, to complete the tree."
        )
        warn(message)
    parts = [np.flatnonzero(labels == part) for part in range(count)]
    for some, others in itertools.combinations(parts, 2):
        bridges = []
        for rows in np.array_split(some, min(len(some), 1 + len(some) * len(others) // 2**20)):
            block = _distances(X, metric, rows, others)
            i, j = np.unravel_index(block.argmin(), block.shape)
            bridges.append((float(block[i, j]), int(rows[i]), int(others[j])))
        distance, a, b = min(bridges)
        edges[a][b] = edges[b][a] = distance
    return edges


def connected_merges(
    X: np.ndarray, linkage: str, metric: Metric, connectivity: Any, progress: Progress
) -> np.ndarray:
    """Merge the nearest pair of neighbouring clusters again and again. Merge i makes node n + i."""
    edges, n_rows = _edges(X, metric, connectivity), len(X)
    queue = [(gap, a, b) for a, near in enumerate(edges) for b, gap in near.items() if b < a]
    heapq.heapify(queue)
    sizes, merges = np.r_[np.ones(n_rows), np.zeros(n_rows - 1)], np.empty((n_rows - 1, 3))
    if linkage == "ward":
        centroids = np.vstack([shifted(X, typical_row(X)), np.empty((n_rows - 1, X.shape[1]))])
    for node in range(n_rows, 2 * n_rows - 1):
        height, a, b = heapq.heappop(queue)
        while not (sizes[a] and sizes[b]):
            height, a, b = heapq.heappop(queue)
        merges[node - n_rows] = a, b, height
        size = sizes[node] = sizes[a] + sizes[b]
        share, sizes[a], sizes[b] = sizes[b] / size, 0, 0
        near = {other: gap for other, gap in (edges[a] | edges[b]).items() if sizes[other]}
        if linkage == "ward":
            centroids[node] = centroids[a] + share * (centroids[b] - centroids[a])
            others = list(near)
            squares = np.square(centroids[others] - centroids[node]).sum(axis=1)
            costs = squares * 2 * size * sizes[others] / (size + sizes[others])
            near = dict(zip(others, np.sqrt(costs).tolist(), strict=True))
        else:
            for other in near.keys() & edges[a].keys() & edges[b].keys():
                x, y = edges[a][other], edges[b][other]
                mixed = {"single": min(x, y), "complete": max(x, y), "average": x + share * (y - x)}
                near[other] = mixed[linkage]
        edges.append(near)
        edges[a], edges[b] = {}, {}
        for other, gap in near.items():
            edges[other][node] = gap
            heapq.heappush(queue, (gap, node, other))
        progress.advance()
    return merges
