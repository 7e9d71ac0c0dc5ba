"""Many two-class problems on the same rows: the pairs of classes, and their folds."""

from typing import Any, NamedTuple

import numpy as np

from briskit._engines.distances.direct import STRIP, aligned_empty
from briskit._engines.distances.pairwise import batches
from briskit._runtime.compile import kernel
from briskit._runtime.threads import map_chunks, parallel_map
from briskit.svm._kernels import KernelRows
from briskit.svm._smo import CONVERGED, Cache, Dual, intercept, optimise, set_offsets
from briskit.svm._solver import Settings, solve_dual

_SMALL = 2048  # up to this many rows, the problems share one whole kernel matrix
_STEPS_PER_ROW = 10  # a small problem that needs more is passed on to the general solver


class Problems(NamedTuple):
    """Laid end to end. A row's bound is its C, with the sign of its side; zero holds it out."""

    starts: np.ndarray
    rows: np.ndarray
    bounds: np.ndarray


class Solutions(NamedTuple):
    beta: np.ndarray  # in the layout of the problems' rows
    values: np.ndarray  # likewise: the decision values, also of held-out rows
    intercepts: np.ndarray  # the rest have an entry for each problem
    n_iter: np.ndarray
    converged: np.ndarray


@kernel
def _solve_small(
    matrix: np.ndarray,
    problems: Problems,
    first: int,
    stop: int,
    tol: float,
    max_iter: int,
    table: np.ndarray,
    cache: Cache,
    out: Solutions,
) -> None:
    """Solve some problems in turn, with a cache that has a slot for every row."""
    for problem in range(first, stop):
        start, count = (
            problems.starts[problem],
            problems.starts[problem + 1] - problems.starts[problem],
        )
        rows, width = problems.rows[start : start + count], (count + STRIP - 1) // STRIP * STRIP
        dual = Dual(table[0][:width], table[1], table[2], table[3], table[4], table[5], table[6])
        largest = 0.0
        for i in range(width):
            bound = problems.bounds[start + i] if i < count else 0.0
            dual.beta[i], dual.residual[i] = 0.0, np.sign(bound)
            dual.low[i], dual.high[i] = min(bound, 0.0), max(bound, 0.0)
            dual.diagonal[i] = matrix[rows[i], rows[i]] if i < count else 0.0
            largest, cache.slot_of[i] = max(largest, abs(dual.diagonal[i])), -1
        set_offsets(dual, 0.0)
        wanted, clock, limit = 0, 0, min(max_iter, _STEPS_PER_ROW * count)
        while True:
            wanted, clock = optimise(dual, cache, 0.0, largest, tol, clock, limit)
            if wanted < 0:
                break
            source, cache.slot_of[wanted] = matrix[rows[wanted]], wanted
            for i in range(width):
                cache.rows[wanted, i] = source[np.uint64(rows[i])] if i < count else 0.0
        out.intercepts[problem] = offset = intercept(dual)
        out.n_iter[problem], out.converged[problem] = clock, wanted == CONVERGED
        for i in range(count):
            out.beta[start + i] = dual.beta[i]
            out.values[start + i] = np.sign(problems.bounds[start + i]) - dual.residual[i] + offset


class BatchSolver:
    """A call from Python costs more than a tiny problem, so those are solved many to a call."""

    def __init__(self, X: Any, settings: Settings, n_problems: int) -> None:
        self.X, self.settings = X, settings
        self.matrix: Any = None
        n_rows = X.shape[0]
        if n_problems > 1 and n_rows <= _SMALL and 16 * n_rows**2 <= settings.cache_bytes:
            kernel_rows, matrix = (
                KernelRows(settings.kernel, X, np.arange(n_rows)),
                np.empty((n_rows, n_rows)),
            )

            def fill(batch: slice) -> None:
                matrix[batch] = kernel_rows(X[batch])[:, :n_rows]

            parallel_map(fill, batches(n_rows, kernel_rows.batch_size))
            self.matrix = matrix if np.isfinite(matrix).all() else None

    def solve(self, problems: Problems) -> Solutions:
        count, largest = len(problems.starts) - 1, int(np.diff(problems.starts).max())
        by_problem = np.empty(count), np.empty(count, np.int64), np.zeros(count, bool)
        out = Solutions(np.empty(len(problems.rows)), np.empty(len(problems.rows)), *by_problem)
        if self.matrix is not None:
            map_chunks(
                lambda a, b: self._solve_small(problems, a, b, largest, out), count, 2 * largest**2
            )
        todo = np.flatnonzero(~out.converged).tolist()
        # The cache is shared out whatever the number of threads, which must not alter a bit.
        n_jobs = max(1, min(len(todo), max(4, int(self.settings.cache_bytes / (8 * largest**2)))))
        settings = self.settings._replace(cache_bytes=self.settings.cache_bytes / n_jobs)
        settings.progress.advance(count - len(todo))

        def solve(problem: int) -> None:
            span = slice(*problems.starts[problem : problem + 2])
            rows, bounds = problems.rows[span], problems.bounds[span]
            low, high = np.minimum(bounds, 0), np.maximum(bounds, 0)
            solution = solve_dual(self.X, rows, np.sign(bounds), low, high, settings)
            out.beta[span], out.values[span] = solution.beta, solution.values
            out.intercepts[problem], out.n_iter[problem] = solution.intercept, solution.n_iter
            out.converged[problem] = solution.converged
            settings.progress.advance()

        parallel_map(solve, todo, n_jobs if largest > 256 else 1)
        return out

    def _solve_small(
        self, problems: Problems, first: int, stop: int, largest: int, out: Solutions
    ) -> None:
        width = -(-largest // STRIP) * STRIP
        room = aligned_empty((len(Dual._fields) + largest, width), np.float64)
        table, rows = room[: len(Dual._fields)], room[len(Dual._fields) :]
        cache = Cache(rows, np.empty(width, np.int64), np.empty(largest, np.int64))
        limits = self.settings.tol, self.settings.most_steps(largest)
        _solve_small(self.matrix, problems, first, stop, *limits, table, cache, out)
