"""DBSCAN's two routes: on a k-d tree, and on batches of pairs from any other search.

Both give the textbook's answer. Clusters are numbered in the order of their first core rows, and
a border row joins the first cluster that reaches it.
"""

from typing import Any

import numpy as np

from briskit._engines.distances.direct import BLOCK
from briskit._engines.distances.pairwise import as_points, batches
from briskit._engines.distances.search import NeighborSearch, TreeRoute
from briskit._runtime.progress import Progress
from briskit._runtime.threads import parallel_map
from briskit.cluster._density_kernels import (
    Flood,
    Reach,
    find_cores,
    join_cores,
    label_queries,
    lowest_labels,
    point_to_roots,
    spread_clusters,
)

_UNREACHED = np.iinfo(np.int64).max
_WAVE = 8  # batches whose pairs are held at once


def _route(search: NeighborSearch, queries: Any) -> Any:
    """In few columns the tree always wins here, since it can stop early where rows are dense."""
    rows = search.rows
    if search.metric.power and isinstance(rows, np.ndarray) and rows.shape[1] <= 8:
        return search.tree_route
    return search.route(queries)


def _pair_batches(route: Any, n_queries: int, n_rows: int) -> list[slice]:
    """Batches so small that their pairs fit, even if every pair is within reach."""
    return batches(n_queries, min(route.batch_size, max(16, 2**19 // n_rows // 4 * 4)))


def find_clusters(
    search: NeighborSearch, eps: float, min_weight: float, weights: np.ndarray, progress: Progress
) -> tuple[np.ndarray, np.ndarray]:
    """The label of each of the search's rows, and whether it is core."""
    route, limit = _route(search, search.rows), search.metric.reduce(eps)
    cluster = _on_tree if isinstance(route, TreeRoute) else _on_pairs
    return cluster(search, route, limit, min_weight, weights, progress)


def _on_tree(
    search: NeighborSearch,
    route: TreeRoute,
    limit: float,
    min_weight: float,
    weights: np.ndarray,
    progress: Progress,
) -> tuple[np.ndarray, np.ndarray]:
    tree, n_rows = route.tree, len(weights)
    reach = Reach(tree, as_points(search.rows.take(tree.rows, axis=0)), route.power, limit)
    weights, cores = weights[tree.rows], np.empty(len(tree.blocks), np.int64)

    def count(leaves: slice) -> None:
        find_cores(
            reach, weights, min_weight, np.empty(2 * BLOCK), leaves.start, leaves.stop, cores
        )
        progress.advance((leaves.stop - leaves.start) * n_rows / len(cores), "counting neighbours")

    parallel_map(count, batches(len(cores), 1 + route.batch_size // 16), search.n_jobs)
    places = np.empty(n_rows, np.int64)
    places[tree.rows] = np.arange(n_rows)
    is_core = np.unpackbits(cores.astype("<u4").view(np.uint8), bitorder="little").view(bool)[
        places
    ]

    unclaimed = np.full(len(cores), 2**BLOCK - 1)
    unclaimed[-1] >>= -n_rows % BLOCK
    frontier, stack = np.zeros((2, len(cores)), np.int64)
    counters = np.zeros(3, np.int64)
    flood = Flood(np.full(n_rows, -1), unclaimed, frontier, tree.n_leaves.copy(), stack, counters)
    seeds = places[is_core]
    while not spread_clusters(reach, cores, seeds, flood, np.empty(BLOCK)):
        progress.advance(0, f"{counters[2]} clusters")
    return flood.labels[places], is_core


def _on_pairs(
    search: NeighborSearch,
    route: Any,
    limit: float,
    min_weight: float,
    weights: np.ndarray,
    progress: Progress,
) -> tuple[np.ndarray, np.ndarray]:
    """One pass: two core rows are joined when the later one turns out to be core."""
    n_rows = len(weights)
    is_core, parents = np.zeros(n_rows, bool), np.arange(n_rows)
    # Rows that are not core have few neighbours, so those can be kept until labels are known.
    fringe = []

    def pairs(batch: slice) -> tuple[np.ndarray, np.ndarray]:
        query, row, _ = route.within(search.rows[batch], limit, False)
        own = weights[batch]
        totals = own + np.bincount(query, weights[row] * (row != query + batch.start), len(own))
        is_core[batch] = (totals >= min_weight) & (own > 0)
        return query + batch.start, np.ascontiguousarray(row)

    todo = _pair_batches(route, n_rows, n_rows)
    n_passes = 2 if search.metric.name == "precomputed" else 1  # it may list a pair one way only
    for wave in batches(len(todo), _WAVE) * n_passes:
        for query, row in parallel_map(pairs, todo[wave], search.n_jobs):
            join_cores(parents, is_core, query, row)
            outer = ~is_core[query]
            fringe.append((query[outer], row[outer]))
        progress.advance(sum(batch.stop - batch.start for batch in todo[wave]) / n_passes)
    point_to_roots(parents)
    numbers = np.cumsum(is_core & (parents == np.arange(n_rows))) - 1
    core_labels = np.where(is_core, numbers[parents], _UNREACHED)
    labels = core_labels.copy()
    for query, row in fringe:
        np.minimum.at(labels, query, core_labels[row])
    return np.where(labels == _UNREACHED, -1, labels), is_core


def nearby_labels(
    search: NeighborSearch, labels: np.ndarray, queries: Any, eps: float
) -> np.ndarray:
    """For each embedded query, the lowest label among the search's rows within eps, or -1."""
    route, limit = _route(search, queries), search.metric.reduce(eps)
    out = np.full(queries.shape[0], _UNREACHED)

    def from_pairs(batch: slice) -> None:
        query, row, _ = route.within(queries[batch], limit, False)
        np.minimum.at(out[batch], query, labels[row])

    def from_tree(batch: slice) -> None:
        reach = Reach(route.tree, as_points(queries[batch]), route.power, limit)
        label_queries(reach, labels, lowest, np.empty(BLOCK), out[batch])

    if isinstance(route, TreeRoute):
        labels, lowest = labels[route.tree.rows], np.empty_like(route.tree.n_leaves)
        lowest_labels(route.tree, labels, lowest)
        parallel_map(from_tree, batches(len(out), route.batch_size), search.n_jobs)
    else:
        parallel_map(from_pairs, _pair_batches(route, len(out), len(labels)), search.n_jobs)
    return np.where(out == _UNREACHED, -1, out)
