"""The rows of a k-means fit, held in one matrix: the `Points` of `_lloyd`."""

import threading
from typing import Any

import numpy as np
import scipy.sparse as sp

from briskit._engines.distances.direct import aligned_empty
from briskit._engines.distances.metric import Metric
from briskit._engines.distances.pairwise import Pairwise, as_points
from briskit._engines.distances.sparse import compressed, dense_if_cheap, fill_centre_distances
from briskit._engines.distances.tile import (
    Queries,
    fill_panels,
    query_room,
    rounding_margin,
    to_panels,
)
from briskit._engines.rows import shifted, typical_row
from briskit._runtime.threads import chunks, map_chunks, parallel_map
from briskit._runtime.vector import VECTOR_BYTES
from briskit.cluster._centre_kernels import (
    Assignment,
    add_sparse_rows,
    assign_rows,
    loosen_bounds,
    measure_moves,
    move_rows,
    own_distances,
    take_seed,
    try_seeds,
)


class CentreDistances:
    """Squared distances from ranges of rows, dense or sparse, to a few centres."""

    def __init__(self, X: Any, centres: np.ndarray) -> None:
        self.X, self.n_centres = X, len(centres)
        if sp.issparse(X):
            self.rows = compressed(X)
            lanes = VECTOR_BYTES // 8
            self.columns = aligned_empty(
                (X.shape[1], -(-len(centres) // lanes) * lanes), np.float64
            )
            self.columns[:] = 0
            self.columns[:, : len(centres)] = centres.T
            self.norms = np.einsum("cj,cj->c", centres, centres, dtype=np.float64)
        else:
            self.pairwise = Pairwise(as_points(centres), Metric("euclidean"))

    def __call__(self, start: int, stop: int) -> np.ndarray:
        if not sp.issparse(self.X):
            return self.pairwise(self.X[start:stop])
        out = np.empty((stop - start, self.columns.shape[1]))
        fill_centre_distances(self.rows, start, self.columns, self.norms, out)
        return out[:, : self.n_centres]

    def map(self, function: Any) -> list[Any]:
        """``function(rows, their distances)`` for slices of rows that stay in the cache."""
        n_rows = self.X.shape[0]
        width = self.X.size // n_rows // (4 if sp.issparse(self.X) else 1)
        size = max(64, 2**16 // max(self.n_centres, 32, width))
        slices = [slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size)]
        return parallel_map(lambda rows: function(rows, self(rows.start, rows.stop)), slices)


class MatrixPoints:
    """What dense and sparse rows have in common. The methods are those of `Points`.

    Partitions of one data set must be given the same `pivot`, about which they sum.
    """

    def __init__(self, X: Any, weights: np.ndarray, pivot: np.ndarray | None = None) -> None:
        self.X, self.weights = X, weights
        self.n_rows, self.n_columns = X.shape
        self.pivot = typical_row(X) if pivot is None else pivot
        self.reset()

    def reset(self) -> None:
        self.labels = np.zeros(self.n_rows, np.int32)
        self.closest: Any = None  # squared distances to the seeds so far

    def sample(self, random: np.random.RandomState, count: int) -> np.ndarray:
        shares = self.weights / self.weights.sum()
        return as_points(self.X[random.choice(self.n_rows, count, replace=False, p=shares)])

    def draw(self, quantiles: np.ndarray) -> np.ndarray:
        mass = np.cumsum(self.weights if self.closest is None else self.weights * self.closest)
        return as_points(self.X[np.searchsorted(mass[:-1], quantiles * mass[-1])])

    def errors(self, centres: np.ndarray) -> np.ndarray:
        """Each row's squared distance to the centre of its label."""
        raise NotImplementedError

    def inertia(self, centres: np.ndarray) -> float:
        return float(np.einsum("i,i", self.weights, self.errors(centres)))

    def farthest(self, centres: np.ndarray, count: int) -> tuple[np.ndarray, ...]:
        errors = self.errors(centres)
        rows = np.argsort(-errors, kind="stable")[:count]
        return errors[rows], as_points(self.X[rows]), self.weights[rows], self.labels[rows]


class DensePoints(MatrixPoints):
    """Bounds skip the rows that cannot change cluster, and only those that do change the sums."""

    def reset(self) -> None:
        super().reset()
        self._centres: Any = None
        self._totals: Any = None
        self._n_changed = self.n_rows

    def potentials(self, candidates: np.ndarray) -> np.ndarray:
        if self.closest is None:
            self.closest = np.full(self.n_rows, np.inf)
            self._improves: Any = np.zeros(self.n_rows, np.int32)

        def total(start: int, stop: int) -> np.ndarray:
            rows, sums = slice(start, stop), np.zeros(len(candidates))
            given = self.X[rows], self.weights[rows], self.closest[rows]
            try_seeds(*given, candidates, self._improves[rows], sums)
            return sums

        return np.sum(map_chunks(total, self.n_rows, candidates.size / 2 + 8), axis=0)

    def add_seed(self, candidates: np.ndarray, chosen: int) -> None:
        seed, improves, closest = candidates[chosen], self._improves, self.closest
        map_chunks(
            lambda a, b: take_seed(self.X[a:b], seed, chosen, improves[a:b], closest[a:b]),
            self.n_rows,
            2 + self.n_columns / 8,
        )

    def assign(self, centres: np.ndarray) -> int:
        moves, first_time = np.zeros((len(centres), 2)), self._centres is None
        if first_time:
            self.closest = self._improves = None
            self._state = Assignment(self.labels, *np.zeros((2, self.n_rows)))
            narrow = len(centres) <= VECTOR_BYTES // 4
            self._panels = to_panels(centres, np.float32, self.pivot, narrow)
            self._margin, self._n_doubtful = rounding_margin(self._panels), self.n_rows
            self._scratch: dict[int, tuple[Queries, np.ndarray]] = {}  # for each thread
        else:
            measure_moves(self._centres, centres, moves)
            fill_panels(centres, self._panels, 0, len(self._panels.values))
        self._centres, given = centres, (centres, self._panels, self._margin)

        def assign(start: int, stop: int) -> tuple[int, int]:
            if (thread := threading.get_ident()) not in self._scratch:
                scores = aligned_empty((16, len(self._panels.norms)), np.float32)
                self._scratch[thread] = query_room(self._panels, 16), scores
            doubtful = np.empty(stop - start, np.int64)
            rows = doubtful[: loosen_bounds(self._state, moves, start, doubtful)]
            return len(rows), assign_rows(self.X, rows, *given, *self._scratch[thread], self._state)

        work = (self.n_columns + 24) * (1 + len(centres) / 128)
        share = self._n_doubtful / self.n_rows + 1 / 16
        self._n_doubtful, n_changed = map(
            sum, zip(*self._map(assign, 4 + work * share), strict=True)
        )
        self._n_changed = self.n_rows if first_time else n_changed
        return self._n_changed

    def _map(self, function: Any, work_per_row: float) -> list[Any]:
        """`map_chunks` with few and large chunks, since each has scratch or totals of its own."""
        ranges = chunks(self.n_rows, work_per_row)
        if len(ranges) > 16 and self.n_rows * work_per_row < 1e8:
            size = -(-self.n_rows // 16)
            ranges = [(at, min(at + size, self.n_rows)) for at in range(0, self.n_rows, size)]
        return parallel_map(lambda bounds: function(*bounds), ranges)

    def totals(self, n_clusters: int, afresh: bool) -> np.ndarray:
        if afresh or self._totals is None:
            self._totals = np.zeros((n_clusters, self.n_columns + 2))
            self._counted, self._n_changed = np.full(self.n_rows, -1, np.int32), self.n_rows

        def changes(start: int, stop: int) -> np.ndarray:
            rows, totals = slice(start, stop), np.zeros_like(self._totals)
            labels = self._counted[rows], self.labels[rows]
            move_rows(self.X[rows], self.weights[rows], self.pivot, *labels, totals)
            return totals

        work = 0.5 + (self.n_columns + 8) * max(0, self._n_changed - 8 * n_clusters) / self.n_rows
        self._totals = sum(self._map(changes, work / 2), self._totals)
        return self._totals

    def errors(self, centres: np.ndarray) -> np.ndarray:
        out = np.empty(self.n_rows)
        self._map(
            lambda a, b: own_distances(self.X[a:b], centres, self.labels[a:b], out[a:b]),
            self.n_columns / 2 + 2,
        )
        return out


class SparsePoints(MatrixPoints):
    """Wide sparse rows, which meet every centre in every round."""

    def reset(self) -> None:
        super().reset()
        self._first_time = True

    def potentials(self, candidates: np.ndarray) -> np.ndarray:
        self._trials = np.vstack(CentreDistances(self.X, candidates).map(lambda _, block: block))
        if self.closest is not None:
            np.minimum(self._trials, self.closest[:, None], out=self._trials)
        return np.einsum("i,ic->c", self.weights, self._trials)

    def add_seed(self, candidates: np.ndarray, chosen: int) -> None:
        self.closest = self._trials[:, chosen].copy()

    def assign(self, centres: np.ndarray) -> int:
        nearest = CentreDistances(self.X, centres).map(lambda _, block: block.argmin(axis=1))
        old, self.labels = self.labels, np.concatenate(nearest, dtype=np.int32)
        n_changed = self.n_rows if self._first_time else np.count_nonzero(old != self.labels)
        self._first_time = False
        return int(n_changed)

    def totals(self, n_clusters: int, afresh: bool) -> np.ndarray:
        rows = shifted(self.X, self.pivot) if self.pivot.any() else self.X
        totals = np.zeros((n_clusters, self.n_columns + 2))
        add_sparse_rows(compressed(rows), self.weights, self.labels, totals)
        return totals

    def errors(self, centres: np.ndarray) -> np.ndarray:
        def own(rows: slice, block: np.ndarray) -> np.ndarray:
            return block[np.arange(len(block)), self.labels[rows]]

        return np.concatenate(CentreDistances(self.X, centres).map(own))


def matrix_points(
    X: Any, weights: np.ndarray, pivot: np.ndarray | None = None
) -> DensePoints | SparsePoints:
    X = dense_if_cheap(X)
    return (SparsePoints if sp.issparse(X) else DensePoints)(X, weights, pivot)
