"""Drawing rows for the members of an ensemble, and scoring rows by the members that did not."""

from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np

from briskit._runtime.compile import kernel
from briskit._runtime.notices import warn
from briskit._runtime.random import random_below, random_uniform
from briskit._runtime.state import Derived, Storable, expect, expect_array
from briskit._runtime.threads import parallel_map
from briskit.tree._builder import streams_of
from briskit.tree._predictor import Predictor

_MAX_DRAWS = 2**31
_TREES_AT_ONCE = 64


@kernel
def _draw_evenly(streams: np.ndarray, n_rows: int, drawn: np.ndarray) -> None:
    for member, stream in enumerate(streams):
        for i in range(drawn.shape[1]):
            drawn[member, i] = random_below(stream, n_rows)


@kernel
def _fill_guide(ends: np.ndarray, guide: np.ndarray) -> None:
    """Row i owns the stretch of [0, n) before ``ends[i]``. Find the owner of each integer."""
    row = 0
    for point in range(len(guide)):
        while ends[row] <= point:
            row += 1
        guide[point] = row


@kernel
def _draw_by_weight(
    streams: np.ndarray, ends: np.ndarray, guide: np.ndarray, drawn: np.ndarray
) -> None:
    for member, stream in enumerate(streams):
        for i in range(drawn.shape[1]):
            point = random_uniform(stream) * len(guide)
            row = guide[int(point)]
            row += ends[row] <= point
            while ends[row] <= point:
                row += 1
            drawn[member, i] = row


@kernel
def _count_draws(drawn: np.ndarray, counts: np.ndarray) -> None:
    for member, rows in enumerate(drawn):
        for row in rows:
            counts[member, np.uint64(row)] += 1


@kernel
def _draw_waits(streams: np.ndarray, waits: np.ndarray) -> None:
    for member, stream in enumerate(streams):
        for i in range(waits.shape[1]):
            waits[member, i] = -np.log1p(-random_uniform(stream))


def take(X: Any, rows: np.ndarray | None, columns: np.ndarray | None = None) -> Any:
    """Some rows and columns (None for all) of an array, a sparse matrix or a DataFrame."""
    X = np.asarray(X) if isinstance(X, list | tuple) else X
    if rows is not None:
        X = getattr(X, "iloc", X)[rows]
    return X if columns is None else getattr(X, "iloc", X)[:, columns]


def draw_size(max_samples: Any, weights: np.ndarray) -> int:
    """How many rows the parameter `max_samples` asks for."""
    if max_samples is None:
        return int(np.count_nonzero(weights))
    size: Any = (
        max_samples if isinstance(max_samples, Integral) else max(max_samples * weights.sum(), 1)
    )
    if size > _MAX_DRAWS:
        raise ValueError(f"max_samples={max_samples} asks for over {_MAX_DRAWS:,} rows a member.")
    if not isinstance(max_samples, Integral) and size < max(10, len(weights) ** (1 / 3)):
        warn(
            f"Using the fractional value max_samples={max_samples} when the total weight of the "
            f"rows is {weights.sum():g} results in a low number ({int(size)}) of bootstrap "
            "samples. We recommend passing `max_samples` as an integer."
        )
    return int(size)


class RowSampler(Storable):
    """Draws `size` rows with chances in proportion to their weights; None takes each row once."""

    def __init__(self, weights: np.ndarray, size: int | None, replace: bool) -> None:
        self.n_rows, self.size, self.replace = len(weights), size, replace
        self.weights = None if size is None or weights.min() == weights.max() else weights
        self._tables = Derived()

    def draw(self, seed: Any) -> np.ndarray:
        """The rows that the member with this seed draws."""
        return self._draw_each([seed])[0]

    def counts(self, seeds: Any) -> np.ndarray:
        """How often each member draws each row, as float64 of shape (n_seeds, n_rows)."""
        counts = np.zeros((len(seeds), self.n_rows))
        _count_draws(self._draw_each(seeds), counts)
        return counts

    def _draw_each(self, seeds: Any) -> np.ndarray:
        if self.size is None:
            return np.tile(np.arange(self.n_rows), (len(seeds), 1))
        streams = streams_of(seeds) + np.uint64(2**63)  # apart from those that trees grow with
        rows, ends, guide = self._tables.get(self._tabulate)
        if self.replace:
            drawn = np.empty((len(seeds), self.size), np.int64)
            if ends is None:
                _draw_evenly(streams, len(rows), drawn)
            else:
                _draw_by_weight(streams, ends, guide, drawn)
        else:  # the first to arrive, when each row's waiting time has its weight as its rate
            waits = np.empty((len(seeds), len(rows)))
            _draw_waits(streams, waits)
            waits /= 1 if self.weights is None else self.weights[rows]
            drawn = np.sort(np.argpartition(waits, self.size - 1)[:, : self.size])
        return drawn if len(rows) == self.n_rows else rows[drawn]

    def _tabulate(self) -> tuple[np.ndarray, Any, Any]:
        if self.weights is None:
            return np.arange(self.n_rows), None, None
        rows = np.flatnonzero(self.weights > 0)
        weights = self.weights[rows]
        if weights.min() == weights.max():
            return rows, None, None
        ends = np.cumsum(weights / weights.max())
        ends *= len(rows) / ends[-1]
        ends[-1] = np.inf
        guide = np.empty(len(rows), np.int64)
        _fill_guide(ends, guide)
        return rows, ends, guide

    def _check_state(self) -> None:
        expect(type(self.n_rows) is int and self.n_rows > 0, "a sampler has no rows")
        expect(self.size is None or 0 < self.size <= _MAX_DRAWS, "a sampler has a bad size")
        expect(isinstance(self._tables, Derived), "a derived value is stored")
        if self.weights is not None:
            expect_array("weights", self.weights, np.float64, (self.n_rows,))
            sound = np.isfinite(self.weights).all() and self.weights.max() > 0
            expect(sound, "a sampler has bad weights")


def tree_sums_out_of_bag(
    predictor: Predictor, X: Any, draw: Callable[[int], np.ndarray], n_jobs: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """For each row, the summed predictions and the number of the trees that did not draw it."""
    n_rows = X.shape[0]
    sums, counts = np.zeros((n_rows, predictor.n_slots)), np.zeros(n_rows, np.int64)

    def left_out(tree: int) -> np.ndarray:
        mask = np.ones(n_rows, bool)
        mask[draw(tree)] = False
        return mask

    for first in range(0, predictor.n_trees, _TREES_AT_ONCE):
        trees = range(predictor.n_trees)[first : first + _TREES_AT_ONCE]
        counted = np.array(parallel_map(left_out, trees, n_jobs))
        predictor.sums(X, n_jobs, trees, sums, counted)
        counts += counted.sum(axis=0)
    return sums, counts


def mean_out_of_bag(
    sums: np.ndarray, counts: np.ndarray, is_present: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The mean predictions (0 for a row that every member drew), and which rows to score."""
    if not counts.all():
        warn(
            "Some inputs do not have OOB scores, as every member drew them; the score leaves "
            "them out. Use more estimators."
        )
    return sums / np.maximum(counts, 1)[:, None], (counts > 0) & is_present
