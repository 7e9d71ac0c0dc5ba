"""Exact neighbours of queries among fixed rows, by whichever route suits the data."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from briskit._engines.distances.direct import BLOCK
from briskit._engines.distances.heap import NO_ROW, empty_heaps, smallest, sort_heaps
from briskit._engines.distances.kd_tree import KDTree, build_tree
from briskit._engines.distances.metric import Metric
from briskit._engines.distances.pairwise import Pairwise, as_points, batches
from briskit._engines.distances.sparse import dense_if_cheap
from briskit._engines.distances.tile import (
    Panels,
    Queries,
    load_queries,
    query_room,
    rounding_margin,
    to_panels,
)
from briskit._engines.distances.tile_search import shortlists, tile_nearest, tile_within
from briskit._engines.distances.tree_search import MAX_DEPTH, tree_nearest, tree_within
from briskit._runtime.threads import parallel_map

Neighbors = tuple[np.ndarray, np.ndarray]  # reduced distances and rows, of shape (n_queries, k)
Pairs = tuple[np.ndarray, np.ndarray, np.ndarray]  # queries, rows and their reduced distances


def _collect(find: Callable[[np.ndarray, np.ndarray], int], capacity: int) -> Pairs:
    """Run a kernel that lists pairs; once more, if they did not fit."""
    while True:
        pairs, distances = np.empty((2, capacity), np.int64), np.empty(capacity)
        if (count := find(pairs, distances)) <= capacity:
            return pairs[0, :count], pairs[1, :count], distances[:count]
        capacity = count


class TreeRoute:
    """For few columns, and for powers that have no tile."""

    def __init__(self, X: np.ndarray, power: float, n_jobs: int | None) -> None:
        self.tree: KDTree = build_tree(X, n_jobs)
        self.power, slow = power, power not in (1, 2, math.inf)  # others call `pow` for each value
        probes = as_points(X[:: len(X) // 16 + 1])
        n_read = self._search(probes, 2.0 if slow else power, *empty_heaps(len(probes), 8))
        self.leaves_per_query = n_read / len(probes)
        work = self.leaves_per_query * BLOCK * X.shape[1] * (50 if slow else 1)
        self.batch_size = int(min(2048, 1 + 3e7 / work))

    def _search(
        self, points: np.ndarray, power: float, distances: np.ndarray, rows: np.ndarray
    ) -> int:
        pending, scratch = np.empty(MAX_DEPTH, np.int64), np.empty(BLOCK + MAX_DEPTH)
        return tree_nearest(self.tree, power, points, distances, rows, pending, scratch)

    def nearest(self, queries: Any, k: int) -> Neighbors:
        heaps = empty_heaps(queries.shape[0], k)
        self._search(as_points(queries), self.power, *heaps)
        sort_heaps(*heaps)
        return heaps

    def within(self, queries: Any, limit: float, measure: bool) -> Pairs:
        given = self.tree, self.power, as_points(queries), limit, np.empty(BLOCK)
        return _collect(lambda *room: tree_within(*given, *room), 256 * queries.shape[0])


class TileRoute:
    """For Euclidean distance in many columns."""

    def __init__(self, X: np.ndarray) -> None:
        self.X, self.panels = X, to_panels(X, np.float32)
        self.batch_size = max(4, min(128, 10**10 // X.size) // 4 * 4)

    def _load(self, queries: Any) -> tuple[np.ndarray, Panels, float, np.ndarray, Queries]:
        points, panels = as_points(queries), self.panels
        room = query_room(panels, len(points))
        load_queries(points, np.arange(len(points)), panels, room)
        return self.X, panels, rounding_margin(panels), points, room

    def nearest(self, queries: Any, k: int) -> Neighbors:
        _, panels, _, points, room = given = self._load(queries)
        heaps = empty_heaps(len(points), k)
        overflow = tile_nearest(*given, shortlists(panels, room, k), *heaps)
        if overflow > len(points) * (100 + len(self.X) // 50) and panels.values.itemsize == 4:
            self.panels = to_panels(self.X, np.float64)  # float32 rules out too little here
        sort_heaps(*heaps)
        return heaps

    def within(self, queries: Any, limit: float, measure: bool) -> Pairs:
        _, panels, _, points, room = given = self._load(queries)
        rest = shortlists(panels, room, 0), limit, measure
        return _collect(lambda *out: tile_within(*given, *rest, *out), 1024 * len(points))


class BlockRoute:
    """For wide sparse rows and general metrics: select from blocks of all distances."""

    def __init__(self, X: Any, metric: Metric) -> None:
        self.pairwise = Pairwise(X, metric)
        self.batch_size = self.pairwise.batch_size

    def _make_exact(self, queries: Any, block: np.ndarray, limits: np.ndarray) -> None:
        if self.pairwise.sparse is not None:
            self.pairwise.sparse.make_exact(sp.csr_array(queries), block, limits)

    def nearest(self, queries: Any, k: int) -> Neighbors:
        block = self.pairwise(queries)
        self._make_exact(queries, block, smallest(block, k)[0][:, -1])
        distances, rows = smallest(block, k)
        if (rows == NO_ROW).any():
            raise ValueError("The metric gave NaN for so many pairs that a row lacks neighbours.")
        return distances, rows

    def within(self, queries: Any, limit: float, measure: bool) -> Pairs:
        block = self.pairwise(queries)
        self._make_exact(queries, block, np.full(len(block), limit))
        query, row = np.nonzero(block <= limit)
        return query, row, block[query, row]


class GraphRoute:
    """For queries that are rows of a sparse matrix of distances; absent pairs are far apart."""

    batch_size = 1024

    def nearest(self, queries: Any, k: int) -> Neighbors:
        lengths = np.diff(queries.indptr)
        if lengths.min() < k:
            raise ValueError(
                f"{k} neighbors per samples are required, but some samples have only "
                f"{lengths.min()} neighbors in precomputed graph matrix."
            )
        block = np.full((len(lengths), lengths.max()), math.nan)
        block[np.arange(block.shape[1]) < lengths[:, None]] = queries.data
        distances, places = smallest(block, k)
        return distances, queries.indices[queries.indptr[:-1, None] + places]

    def within(self, queries: Any, limit: float, measure: bool) -> Pairs:
        graph = queries.tocoo()
        near = graph.data <= limit
        return graph.row[near].astype(np.int64), graph.col[near].astype(np.int64), graph.data[near]


class NeighborSearch:
    """The rows of X, ready to be searched. Each route is built when it is first taken."""

    def __init__(self, X: Any, metric: Metric, n_jobs: int | None = None) -> None:
        self.rows = metric.embed(dense_if_cheap(X) if metric.power else X)
        self.metric, self.n_jobs = metric, n_jobs
        self._n_queries = 0

    @cached_property
    def tree_route(self) -> TreeRoute:
        return TreeRoute(self.rows, self.metric.power, self.n_jobs)

    @cached_property
    def _tile(self) -> TileRoute:
        return TileRoute(self.rows)

    @cached_property
    def _blocks(self) -> BlockRoute:
        return BlockRoute(self.rows, self.metric)

    def route(self, queries: Any) -> TreeRoute | TileRoute | BlockRoute | GraphRoute:
        """The quickest way to answer these queries. All give the same answer."""
        if self.metric.name == "precomputed" and sp.issparse(queries):
            return GraphRoute()
        if self.metric.power is None or sp.issparse(self.rows):
            return self._blocks
        if self.metric.power != 2:
            return self.tree_route
        n_rows, width = self.rows.shape
        self._n_queries += queries.shape[0]
        if width > 32 or n_rows < 2048:
            return self._tile
        if width <= 4:
            return self.tree_route
        if self._n_queries < 1000:  # too few, so far, to repay a tree
            return self._tile
        # A few trial searches show how much a tree skips; the tile reads rows this much faster.
        return (
            self.tree_route
            if self.tree_route.leaves_per_query * BLOCK * 16 < n_rows
            else self._tile
        )

    def nearest(self, queries: Any, k: int) -> Neighbors:
        """Distances to each embedded query's k nearest rows, in order, and those rows."""
        route, count = self.route(queries), queries.shape[0]
        distances, rows = np.empty((count, k)), np.empty((count, k), np.int64)

        def search(batch: slice) -> None:
            distances[batch], rows[batch] = route.nearest(queries[batch], k)

        parallel_map(search, batches(count, self._batch_size(route.batch_size)), self.n_jobs)
        return self.metric.expand(distances), rows

    def _batch_size(self, usual: int) -> int:
        """Small searches are not cut up: a task should outlast the handing over."""
        n_rows, width = self.rows.shape
        return max(usual, 2**24 // (n_rows * (width + 16)) // 4 * 4) if self.metric.power else usual

    def nearest_others(self, k: int) -> Neighbors:
        """`nearest` for the rows themselves, none being its own neighbour."""
        distances, rows = self.nearest(self.rows, k + 1)
        others = rows != np.arange(len(rows))[:, None]
        others[others.all(axis=1), -1] = False  # earlier copies of the row took all the places
        return distances[others].reshape(-1, k), rows[others].reshape(-1, k)

    def within(self, queries: Any, radius: float) -> Any:
        """A CSR array of the distances, zeros included, that are at most the radius."""
        route, limit = self.route(queries), self.metric.reduce(radius)

        def search(batch: slice) -> Any:
            query, row, reduced = route.within(queries[batch], limit, True)
            shape = batch.stop - batch.start, self.rows.shape[0]
            return sp.csr_array((self.metric.expand(reduced), (query, row)), shape, np.float64)

        todo = batches(queries.shape[0], self._batch_size(route.batch_size))
        return sp.vstack(parallel_map(search, todo, self.n_jobs), format="csr")
