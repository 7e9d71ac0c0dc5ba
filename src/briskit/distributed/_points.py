"""Partitions as the `Points` that k-means reads.

Each partition remembers its seeds or labels between rounds. A round also carries the few calls
that would rebuild that memory, so a partition that a new worker has made afresh catches up.
"""

import uuid
from dataclasses import dataclass
from typing import Any

import numpy as np

from briskit._engines.distances.pairwise import as_points
from briskit.cluster._points import matrix_points
from briskit.distributed._partitions import Block, Partitions

Call = tuple[Any, ...]  # a method's name and its arguments


@dataclass
class _Remembering:
    points: Any
    state: str = ""


def _remembering(block: Block, pivot: np.ndarray) -> _Remembering:
    X = np.ascontiguousarray(block.X) if isinstance(block.X, np.ndarray) else block.X
    return _Remembering(matrix_points(X, np.ones(X.shape[0]), pivot))


def _perform(
    own: _Remembering, before: str, after: str, history: list[Call], calls: list[Call]
) -> Any:
    catch_up = [] if own.state == before else [("reset",), *history]
    own.state = ""
    answers = [getattr(own.points, name)(*arguments) for name, *arguments in catch_up + calls]
    own.state = after
    return answers[len(catch_up) :]


def _rows_at(own: _Remembering, rows: np.ndarray) -> np.ndarray:
    return as_points(own.points.X[rows])


class SpreadPoints:
    labels = None  # they stay on the workers

    def __init__(self, blocks: Partitions, sizes: np.ndarray, pivot: np.ndarray) -> None:
        self._partitions, self._sizes = blocks.derive(_remembering, pivot), sizes
        self.n_rows, self.n_columns, self.pivot = int(sizes.sum()), len(pivot), pivot
        self.reset()

    def reset(self) -> None:
        self._state = uuid.uuid4().hex  # no partition is in it, so each resets in the next round
        self._history: list[Call] = []
        self._deferred: list[Call] = []  # calls with no answer, which ride with the next round
        self._masses = self._sizes.astype(float)
        self._totals: Any = None

    def _round(self, *calls: Call, own: list[Call] | None = None) -> list[Any]:
        """The answers to each call, by partition. `own` is a further call for each partition."""
        before, self._state = self._state, uuid.uuid4().hex
        extra = [[call] for call in own] if own else [[]] * len(self._sizes)
        shared = before, self._state, self._history
        answers = self._partitions.map_each(
            _perform, [(*shared, [*self._deferred, *calls, *e]) for e in extra]
        )
        skipped, self._deferred = len(self._deferred), []
        return list(zip(*answers, strict=True))[skipped:]

    def sample(self, random: np.random.RandomState, count: int) -> np.ndarray:
        chosen = random.choice(self.n_rows, count, False, np.full(self.n_rows, 1 / self.n_rows))
        starts = np.cumsum(self._sizes) - self._sizes
        owners = np.searchsorted(starts, chosen, "right") - 1
        wanted = [(chosen[owners == k] - start,) for k, start in enumerate(starts)]
        return _in_order(self._partitions.map_each(_rows_at, wanted), owners)

    def draw(self, quantiles: np.ndarray) -> np.ndarray:
        ends = np.cumsum(self._masses)
        owners = np.searchsorted(ends[:-1], quantiles * ends[-1])
        masses = self._masses[owners]
        within = (quantiles * ends[-1] - (ends[owners] - masses)) / np.where(masses > 0, masses, 1)
        [rows] = self._round(own=[("draw", within[owners == k]) for k in range(len(ends))])
        return _in_order(rows, owners)

    def potentials(self, candidates: np.ndarray) -> np.ndarray:
        [parts] = self._round(("potentials", candidates))
        self._potentials = np.array(parts)
        return self._potentials.sum(axis=0)

    def add_seed(self, candidates: np.ndarray, chosen: int) -> None:
        self._masses, seed = self._potentials[:, chosen], candidates[chosen : chosen + 1]
        self._deferred = [("potentials", seed), ("add_seed", seed, 0)]
        self._history = self._history + self._deferred  # adding a seed twice changes nothing

    def assign(self, centres: np.ndarray) -> int:
        changes, totals = self._round(("assign", centres), ("totals", len(centres), False))
        self._history, self._totals = [("assign", centres)], sum(totals)
        return sum(changes)

    def totals(self, n_clusters: int, afresh: bool) -> np.ndarray:
        if afresh or self._totals is None:
            self._totals = sum(self._round(("totals", n_clusters, afresh))[0])
        return self._totals

    def farthest(self, centres: np.ndarray, count: int) -> tuple[np.ndarray, ...]:
        [parts] = self._round(("farthest", centres, count))
        fields = [np.concatenate(field) for field in zip(*parts, strict=True)]
        order = np.argsort(-fields[0], kind="stable")[:count]
        return tuple(field[order] for field in fields)

    def inertia(self, centres: np.ndarray) -> float:
        return sum(self._round(("inertia", centres))[0])


def _in_order(parts: Any, owners: np.ndarray) -> np.ndarray:
    """Rows that came back partition by partition, in the order in which they were asked for."""
    rows = np.concatenate(parts)
    return rows[np.argsort(np.argsort(owners, kind="stable"))]
