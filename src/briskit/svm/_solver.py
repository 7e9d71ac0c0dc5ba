"""Driving SMO: kernel rows in batches, and working sets for large problems.

Single rows of a kernel matrix are slow to compute, so a miss in the cache also fetches the rows
that are likely to be wanted next. A large problem is solved a working set at a time, after which
the residuals of all rows are updated as a prediction would be, on every core.
"""

from typing import Any, NamedTuple

import numpy as np

from briskit._engines.distances.direct import STRIP, aligned_empty
from briskit._engines.distances.heap import NO_ROW, empty_heaps
from briskit._engines.distances.pairwise import batches
from briskit._runtime.progress import Progress
from briskit._runtime.threads import parallel_map
from briskit.svm._kernels import Kernel, KernelRows
from briskit.svm._smo import (
    CONVERGED,
    PAUSED,
    Cache,
    Dual,
    intercept,
    likely_rows,
    optimise,
    set_offsets,
)

# Rows that join the free ones in a working set: many while rows settle in a step or two, and few
# when the steps go round and round among the free rows.
_MANY_ADDED, _FEW_ADDED = 1024, 96
_BATCH = 16
_MOST_STEPS = 10_000_000  # when `max_iter` sets no limit


class Settings(NamedTuple):
    kernel: Kernel
    epsilon: float
    tol: float
    max_iter: int
    shrinking: bool
    cache_bytes: float
    progress: Progress

    def most_steps(self, n_rows: int) -> int:
        return max(_MOST_STEPS, 100 * n_rows) if self.max_iter < 0 else int(self.max_iter)


class Solution(NamedTuple):
    beta: np.ndarray
    values: np.ndarray  # the decision values of the rows
    intercept: float
    n_iter: int
    converged: bool


def _padded_dual(epsilon: float, *given: np.ndarray) -> Dual:
    """A `Dual` from its first five fields."""
    count = len(given[0])
    table = aligned_empty((len(Dual._fields), -(-count // STRIP) * STRIP), np.float64)
    table[:, count:], table[: len(given), :count] = 0, given
    dual = Dual(*table)
    set_offsets(dual, epsilon)
    return dual


class _Subproblem:
    """SMO on some rows of X, with a cache of their kernel matrix.

    If the solution is expected to be `dense`, all of the matrix is computed at once, where it fits.
    """

    def __init__(
        self, X: Any, rows: np.ndarray, dual: Dual, settings: Settings, dense: bool
    ) -> None:
        self.X, self.rows, self.dual, self.settings = X, rows, dual, settings
        self.kernel_rows = KernelRows(settings.kernel, X, rows)
        count, width = len(rows), len(dual.beta)
        n_slots = int(min(count, max(2 * _BATCH, settings.cache_bytes // (8 * width))))
        values = aligned_empty((n_slots, width), np.float64)
        self.cache = Cache(values, np.full(count, -1), np.full(n_slots, -1))
        self.row_in, self.n_filled = np.empty(n_slots, np.int64), 0
        # Enough rows at a time to outweigh the cost of the call, or else to keep threads busy.
        row_work = count * (1 + X.shape[1] / 32)
        wanted = 4 * _BATCH if row_work > 2**16 else max(_BATCH, min(64, 2**17 // row_work))
        self.n_likely = int(min(wanted, n_slots // 2)) // 2
        self.batch_size = max(_BATCH, int(2**17 / row_work) // 4 * 4)
        if n_slots == count and (dense or count <= 256):
            self._store(np.arange(count), 0)

    def _fetch(self, wanted: int, clock: int) -> None:
        keys, likely = empty_heaps(2, self.n_likely)
        likely_rows(self.dual, self.cache, wanted, keys, likely)
        self._store(np.array(sorted({*likely.ravel().tolist()} - {NO_ROW})), clock)

    def _store(self, new: np.ndarray, clock: int) -> None:
        cache, count = self.cache, len(self.rows)
        if self.n_filled + len(new) <= len(cache.rows):
            slots = np.arange(self.n_filled, self.n_filled + len(new))
        else:  # empty slots go first, then the least recently used
            slots = np.argpartition(cache.last_used, len(new))[: len(new)]
            cache.slot_of[self.row_in[slots[cache.last_used[slots] >= 0]]] = -1
        self.n_filled += len(new)
        cache.slot_of[new], cache.last_used[slots], self.row_in[slots] = slots, 2 * clock, new

        def fill(batch: slice) -> None:
            block = self.kernel_rows(self.X[self.rows[new[batch]]])
            cache.rows[slots[batch], :count] = block[:, :count]
            cache.rows[slots[batch], count:] = 0

        parallel_map(fill, batches(len(new), self.batch_size))

    def solve(self, tol: float, clock: int, stop: int) -> int:
        """Step until the gap is below `tol` or the clock is at `stop`, and return the clock."""
        largest = np.abs(self.dual.diagonal).max()
        given = self.dual, self.cache, self.settings.epsilon, largest, tol
        while True:
            pause = min(stop, clock + 1 + 10**8 // (len(self.rows) + 100))
            status, clock = optimise(*given, clock, pause)
            if status == CONVERGED or clock >= stop:
                return clock
            if status != PAUSED:
                self._fetch(status, clock)
            self.settings.progress.advance(0)


def _working_set(gains: np.ndarray, costs: np.ndarray, n_added: int) -> np.ndarray | None:
    """The free rows, and those keenest to rise and to fall; None if that is most of the rows."""
    chosen = gains == costs
    count = (n_added + np.count_nonzero(chosen)) // 2
    if 5 * count > len(gains):
        return None
    keen = [
        np.argpartition(np.where(chosen, np.inf, key), count)[:count] for key in (-gains, costs)
    ]
    chosen[np.concatenate(keen)] = True
    return np.flatnonzero(chosen)


def solve_dual(
    X: Any,
    rows: np.ndarray,
    target: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    settings: Settings,
) -> Solution:
    """Solve the problem of `_smo` on some rows of X."""
    kernel, count, clock = settings.kernel, len(rows), 0
    stop = settings.most_steps(count)
    n_added = _MANY_ADDED
    dual = _padded_dual(
        settings.epsilon, np.zeros(count), target, low, high, kernel.diagonal(X, rows)
    )
    while True:
        gains, costs = (dual.residual + dual.rise)[:count], (dual.residual + dual.fall)[:count]
        gap = gains.max() - costs.min()
        if not np.isfinite(dual.residual).all():
            raise ValueError(
                "The dual coefficients or intercepts are not finite. The kernel overflows on "
                "these values: scale X, or lower gamma or degree."
            )
        if gap < settings.tol or clock >= stop:
            break
        chosen = _working_set(gains, costs, n_added) if settings.shrinking else None
        if chosen is None:
            # Try working sets again if this takes long, since by then most rows have settled.
            pause = min(stop, 2 * clock + 4 * count + 2000) if settings.shrinking else stop
            clock = _Subproblem(X, rows, dual, settings, False).solve(settings.tol, clock, pause)
            n_added = _FEW_ADDED
            continue
        part = _padded_dual(settings.epsilon, *(field[chosen] for field in dual[:5]))
        tol = max(settings.tol / 2, gap / 10)  # a working set is not worth solving much further
        start, clock = (
            clock,
            _Subproblem(X, rows[chosen], part, settings, True).solve(tol, clock, stop),
        )
        settled_quickly = clock - start < 3 * len(chosen)
        n_added = (
            min(2 * n_added, _MANY_ADDED) if settled_quickly else max(n_added // 2, _FEW_ADDED)
        )
        change = part.beta[: len(chosen)] - dual.beta[chosen]
        dual.beta[chosen] = part.beta[: len(chosen)]
        set_offsets(dual, settings.epsilon)
        if change.any():
            moved = KernelRows(kernel, X, rows[chosen[change != 0]])
            dual.residual[:count] -= moved.weighted_sums(X, rows, change[change != 0])
        settings.progress.advance(0, f"gap {gap:.2g}")
    offset = intercept(dual)
    values = target - dual.residual[:count] + offset
    return Solution(dual.beta[:count].copy(), values, offset, clock, gap < settings.tol)
