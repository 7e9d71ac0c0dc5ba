"""The rows of a k-means fit, held in one matrix: the `Points` of `_lloyd`."""

import functools
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp

from briskit._engines.blocks import Source, as_source
from briskit._engines.distances.direct import aligned_empty
from briskit._engines.distances.metric import Metric
from briskit._engines.distances.pairwise import Pairwise, as_points, take_rows
from briskit._engines.distances.sparse import (
    Compressed,
    compressed,
    dense_if_cheap,
    fill_centre_distances,
)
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
    assign_long_rows,
    assign_rows,
    assign_sparse_rows,
    assign_to_few,
    loosen_bounds,
    measure_moves,
    move_rows,
    own_distances,
    take_seed,
    try_seeds,
    try_seeds_on_short_rows,
)

_FEW_CENTRES = 8  # up to this many, direct subtraction beats the tile
_SHORT_ROW = 64  # columns, up to which seeds are tried side by side
_NO_BOUNDS = np.empty(0)

# Gives the listed rows their nearest centre and fresh bounds, and counts those that changed.
Labeller = Callable[[np.ndarray], int]


def _padded(count: int) -> int:
    return count + -count % (VECTOR_BYTES // 8)


def _as_columns(centres: np.ndarray, padding: float) -> np.ndarray:
    """The transpose, padded to a whole number of vectors."""
    columns = aligned_empty((centres.shape[1], _padded(len(centres))), np.float64)
    columns.fill(padding)
    columns[:, : len(centres)] = centres.T
    return columns


class CentreDistances:
    """Squared distances from ranges of rows, dense or sparse, to a few centres."""

    def __init__(self, X: Any, centres: np.ndarray, rows: Compressed | None = None) -> None:
        self.X, self.n_centres = X, len(centres)
        if sp.issparse(X):
            self.rows, self.columns = rows or compressed(X), _as_columns(centres, 0)
            self.norms = np.full(self.columns.shape[1], np.inf)
            self.norms[: len(centres)] = np.einsum("cj,cj->c", centres, centres, dtype=np.float64)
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

    Bounds skip the rows that cannot change cluster, and only those that do change the sums.
    Partitions of one data set must be given the same `pivot`, about which they sum.
    """

    def __init__(self, X: Any, weights: np.ndarray, pivot: np.ndarray | None = None) -> None:
        self.X, self.weights = X, weights
        self.n_rows, self.n_columns = X.shape
        self._row_work = X.size / self.n_rows * (1 if isinstance(X, np.ndarray) else 3)
        if pivot is not None:
            self.pivot = pivot
        self.reset()

    @functools.cached_property
    def pivot(self) -> np.ndarray:
        return typical_row(self.X)

    @functools.cached_property
    def _summands(self) -> Source:
        is_shifted = sp.issparse(self.X) and self.pivot.any()
        return as_source(shifted(self.X, self.pivot) if is_shifted else self.X)

    def reset(self) -> None:
        self.labels = np.zeros(self.n_rows, np.int32)
        self.closest: Any = None  # squared distances to the seeds so far
        self._state = Assignment(self.labels, _NO_BOUNDS, _NO_BOUNDS)
        self._centres: Any = None
        self._totals: Any = None
        self._n_doubtful = self.n_rows
        self._n_changed = 0  # labels, since the totals were last updated

    def _labeller(self, centres: np.ndarray) -> Labeller:
        raise NotImplementedError

    def _assign_work(self, n_centres: int) -> float:
        return (self._row_work + 24) * (0.8 + n_centres / 128)

    def assign(self, centres: np.ndarray) -> int:
        if self._centres is None:
            self._state = Assignment(self.labels, np.empty(self.n_rows), np.empty(self.n_rows))
        label, old, moves = self._labeller(centres), self._centres, np.empty((len(centres), 2))
        self._centres, self.closest = centres, None
        if old is not None:
            measure_moves(old, centres, moves)

        def assign(start: int, stop: int) -> tuple[int, int]:
            if old is None:
                return stop - start, label(np.arange(start, stop))
            doubtful = np.empty(stop - start, np.int64)
            count = loosen_bounds(self._state, moves, start, doubtful)
            return count, label(doubtful[:count])

        share = self._n_doubtful / self.n_rows + 1 / 16
        counts = self._map(assign, 4 + self._assign_work(len(centres)) * share)
        self._n_doubtful, n_changed = map(sum, zip(*counts, strict=True))
        n_changed = self.n_rows if old is None else n_changed
        self._n_changed += n_changed
        return n_changed

    def label(self, centres: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        """`assign` for a single use, to all rows or those listed. Returns their labels."""
        label, work = self._labeller(centres), self._assign_work(len(centres))
        if rows is None:
            self._map(lambda start, stop: label(np.arange(start, stop)), work)
            return self.labels
        map_chunks(lambda start, stop: label(rows[start:stop]), len(rows), work)
        return self.labels.take(rows)

    def _map(self, function: Any, work_per_row: float) -> list[Any]:
        """`map_chunks` with few and large chunks, since each has scratch or totals of its own."""
        ranges = chunks(self.n_rows, work_per_row)
        if len(ranges) == 1:
            return [function(0, self.n_rows)]
        if len(ranges) > 16 and self.n_rows * work_per_row < 1e8:
            size = -(-self.n_rows // 16)
            ranges = [(at, min(at + size, self.n_rows)) for at in range(0, self.n_rows, size)]
        return parallel_map(lambda bounds: function(*bounds), ranges)

    def totals(self, n_clusters: int, afresh: bool) -> np.ndarray:
        source, pivot, shape = self._summands, self.pivot, (n_clusters, self.n_columns + 2)
        if afresh or self._totals is None:
            self._totals = np.zeros(shape)
            self._counted, self._n_changed = np.full(self.n_rows, -1, np.int32), self.n_rows

        def changes(start: int, stop: int) -> np.ndarray:
            rows, totals = slice(start, stop), np.zeros(shape)
            labels = self._counted[rows], self.labels[rows]
            move_rows(source, start, self.weights[rows], pivot, *labels, totals)
            return totals

        # Each chunk pays for totals of its own, which outweigh sparse rows.
        work = (self._row_work + 8) * min(self._n_changed, self.n_rows) - 8 * self._totals.size
        work = 0.25 + max(0, work) / self.n_rows / (2 + self._totals.size / 50_000)
        if self._n_changed:
            self._totals, self._n_changed = sum(self._map(changes, work), self._totals), 0
        return self._totals

    def sample(self, random: np.random.RandomState, count: int) -> np.ndarray:
        masses = self.weights
        rows: dict[int, None] = {}
        while True:  # as `random.choice` draws, without its slow checks
            ends = masses.cumsum()
            found = ends[:-1].searchsorted(
                random.random_sample(count - len(rows)) * ends[-1], "right"
            )
            rows |= dict.fromkeys(found.tolist())
            if len(rows) == count:
                return as_points(take_rows(self.X, np.array(list(rows))))
            masses = masses.copy()
            masses[found] = 0

    def draw(self, quantiles: np.ndarray) -> np.ndarray:
        mass = np.cumsum(self.weights if self.closest is None else self.weights * self.closest)
        return as_points(self.X[np.searchsorted(mass[:-1], quantiles * mass[-1])])

    def errors(self, centres: np.ndarray) -> np.ndarray:
        """Each row's squared distance to the centre of its label."""
        raise NotImplementedError

    def inertia(self, centres: np.ndarray) -> float:
        self.last_errors = self.errors(centres)
        return float(np.einsum("i,i", self.weights, self.last_errors))

    def farthest(self, centres: np.ndarray, count: int) -> tuple[np.ndarray, ...]:
        errors = self.errors(centres)
        rows = np.argsort(-errors, kind="stable")[:count]
        return errors[rows], as_points(self.X[rows]), self.weights[rows], self.labels[rows]


class DensePoints(MatrixPoints):
    """Rows in a C-ordered array."""

    def potentials(self, candidates: np.ndarray) -> np.ndarray:
        if self.closest is None:
            self.closest = np.full(self.n_rows, np.inf)
            self._improves: Any = np.zeros(self.n_rows, np.int32)

        trying: Any
        trying, tried = try_seeds, candidates
        if self.n_columns <= _SHORT_ROW:
            trying, tried = try_seeds_on_short_rows, _as_columns(candidates, 0)

        def total(start: int, stop: int) -> np.ndarray:
            rows, sums = slice(start, stop), np.zeros(_padded(len(candidates)))
            given = self.X[rows], self.weights[rows], self.closest[rows]
            trying(*given, tried, self._improves[rows], sums)
            return sums[: len(candidates)]

        return np.sum(map_chunks(total, self.n_rows, candidates.size / 2 + 8), axis=0)

    def add_seed(self, candidates: np.ndarray, chosen: int) -> None:
        seed, improves, closest = candidates[chosen], self._improves, self.closest
        map_chunks(
            lambda a, b: take_seed(self.X[a:b], seed, chosen, improves[a:b], closest[a:b]),
            self.n_rows,
            2 + self.n_columns / 8,
        )

    def _labeller(self, centres: np.ndarray) -> Labeller:
        X, state, count = self.X, self._state, len(centres)
        if count <= 3 and self.n_columns >= 32:
            size = _padded(count)
            return lambda rows: assign_long_rows(X, rows, centres, np.full(size, np.inf), state)
        if count <= _FEW_CENTRES:
            columns = _as_columns(centres, np.inf)
            shape = 4, columns.shape[1]
            return lambda rows: assign_to_few(X, rows, columns, np.empty(shape), state)
        if self._centres is None:
            self._panels = to_panels(centres, np.float32, self.pivot, count <= VECTOR_BYTES // 4)
            self._margin = rounding_margin(self._panels)
            self._scratch: dict[int, tuple[Queries, np.ndarray]] = {}  # for each thread
        else:
            fill_panels(centres, self._panels, 0, len(self._panels.values))

        def label(rows: np.ndarray) -> int:
            if (thread := threading.get_ident()) not in self._scratch:
                scores = aligned_empty((16, len(self._panels.norms)), np.float32)
                self._scratch[thread] = query_room(self._panels, 16), scores
            given = centres, self._panels, self._margin
            return assign_rows(X, rows, *given, *self._scratch[thread], state)

        return label

    def errors(self, centres: np.ndarray) -> np.ndarray:
        out = np.empty(self.n_rows)
        self._map(
            lambda a, b: own_distances(self.X[a:b], centres, self.labels[a:b], out[a:b]),
            self.n_columns / 2 + 2,
        )
        return out


class SparsePoints(MatrixPoints):
    """Wide sparse rows, which are never made dense."""

    @functools.cached_property
    def _compressed(self) -> Compressed:
        return compressed(self.X)

    def _distances(self, centres: np.ndarray) -> CentreDistances:
        return CentreDistances(self.X, centres, self._compressed)

    def _assign_work(self, n_centres: int) -> float:
        return (self._row_work + 24) * (0.5 + n_centres / 16)

    def potentials(self, candidates: np.ndarray) -> np.ndarray:
        self._trials = np.vstack(self._distances(candidates).map(lambda _, block: block))
        if self.closest is not None:
            np.minimum(self._trials, self.closest[:, None], out=self._trials)
        return np.einsum("i,ic->c", self.weights, self._trials)

    def add_seed(self, candidates: np.ndarray, chosen: int) -> None:
        self.closest = self._trials[:, chosen].copy()

    def _labeller(self, centres: np.ndarray) -> Labeller:
        to, state = self._distances(centres), self._state
        shape = 1, to.columns.shape[1]
        return lambda rows: assign_sparse_rows(
            to.rows, rows, to.columns, to.norms, np.empty(shape), state
        )

    def errors(self, centres: np.ndarray) -> np.ndarray:
        def own(rows: slice, block: np.ndarray) -> np.ndarray:
            return block[np.arange(len(block)), self.labels[rows]]

        return np.concatenate(self._distances(centres).map(own))


def matrix_points(
    X: Any, weights: np.ndarray, pivot: np.ndarray | None = None
) -> DensePoints | SparsePoints:
    X = dense_if_cheap(X)
    return (SparsePoints if sp.issparse(X) else DensePoints)(X, weights, pivot)
