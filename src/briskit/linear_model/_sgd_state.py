"""The weights that gradient descent carries from call to call, and the threads that move them."""

import numpy as np

from briskit._runtime.progress import Progress
from briskit._runtime.state import FLOATS, Storable, expect, expect_array
from briskit._runtime.threads import parallel_map, thread_count
from briskit.linear_model import _sgd_loop as loop

_WORK_PER_CALL = 10**8


class DescentState(Storable):
    """One row for each problem; `_sgd_loop` explains them. Unused arrays have no columns."""

    def __init__(self, coef: np.ndarray, intercept: np.ndarray, intercept_rate: float) -> None:
        self.raw = coef
        self.sums, self.paid = np.zeros((len(coef), 0)), np.zeros((len(coef), 0))
        self.table = np.zeros((len(coef), loop.N_LASTING))
        self.table[:, loop.SCALE], self.table[:, loop.INTERCEPT] = 1, intercept
        self.intercept_rate = intercept_rate

    @property
    def is_averaged(self) -> bool:
        return bool(self.sums.size and self.table[:, loop.N_AVERAGED].any())

    def coef(self) -> np.ndarray:
        """The weights, or their average. Plain weights become `raw`, so they are held once."""
        scales, counts = self.table[:, loop.SCALE, None], self.table[:, loop.N_AVERAGED, None]
        current = self.raw if (scales == 1).all() else self.raw * scales.astype(self.raw.dtype)
        if not self.is_averaged:
            return current
        total = self.sums + self.table[:, loop.SUM_OF_SCALES, None] * self.raw
        return np.where(counts > 0, total / np.maximum(counts, 1), current).astype(self.raw.dtype)

    def intercept(self) -> np.ndarray:
        counts = self.table[:, loop.N_AVERAGED]
        mean = self.table[:, loop.SUM_OF_INTERCEPTS] / np.maximum(counts, 1)
        return np.where(counts > 0, mean, self.table[:, loop.INTERCEPT])

    def run(
        self,
        examples: loop.Examples,
        settings: loop.Settings,
        table: np.ndarray,
        stream: np.ndarray,
        max_epochs: int,
        n_jobs: int | None,
        progress: Progress,
    ) -> np.ndarray:
        """Train, given the other columns of the table. Returns (loss, errors) by epoch and problem.

        A problem that has stopped has NaN there. Threads take some problems each, and shuffle
        alike, so their number changes nothing.
        """
        self._prepare(settings)
        table[:, : loop.N_LASTING] = self.table
        row_work = len(examples.source.values) / examples.source.n_rows + 100
        worthwhile = row_work * len(examples.order) * len(table) * min(max_epochs, 5) > 4e6
        n_groups = min(thread_count(n_jobs), len(table)) if worthwhile else 1
        cuts = [len(table) * group // n_groups for group in range(n_groups + 1)]

        def run_group(group: int) -> np.ndarray:
            mine = slice(cuts[group], cuts[group + 1])
            arrays = table[mine].copy(), self.raw[mine], self.sums[mine], self.paid[mine]
            own = examples._replace(order=examples.order.copy())
            scratch = stream.copy(), np.empty(settings.batch_size)
            n_rows = int(_WORK_PER_CALL / (row_work * len(arrays[0]))) + 1
            histories, position, left = [], 0, max_epochs
            try:
                while left and not arrays[0][:, loop.DONE].all():
                    history = np.full((min(left, 256), len(arrays[0]), 2), np.nan)
                    position, done = loop.train(
                        own, settings, *arrays, *scratch, position, n_rows, history
                    )
                    histories.append(history[:done])
                    left -= done
                    progress.advance(done / n_groups)
            finally:  # after Ctrl-C too, the scales must match the raw weights
                table[mine] = arrays[0]
                self.table[mine] = arrays[0][:, : loop.N_LASTING]
            return np.concatenate(histories)

        parts = parallel_map(run_group, range(n_groups), n_jobs)
        history = np.full((max(map(len, parts)), len(table), 2), np.nan)
        for group, part in enumerate(parts):
            history[: len(part), cuts[group] : cuts[group + 1]] = part
        return history

    def _prepare(self, settings: loop.Settings) -> None:
        """Make the arrays that these settings need, and make all of them safe to write to."""
        n_problems, width = self.raw.shape
        self.table = self.table.copy()
        sums_shape = n_problems, width if settings.average_from < np.inf else 0
        paid_shape = n_problems, width if settings.l1 > 0 else 0
        if self.sums.shape != sums_shape:
            self.sums = np.zeros(sums_shape)
            self.table[:, [loop.SUM_OF_SCALES, loop.SUM_OF_INTERCEPTS, loop.N_AVERAGED]] = 0
        if self.paid.shape != paid_shape:
            self.paid, self.table[:, loop.L1_OWED] = np.zeros(paid_shape), 0
        for name in ("raw", "sums", "paid"):
            if not getattr(self, name).flags.carray:
                setattr(self, name, getattr(self, name).copy())

    def _check_state(self) -> None:
        expect_array("raw", self.raw, FLOATS, (None, None))
        expect_array("table", self.table, np.float64, (len(self.raw), loop.N_LASTING))
        for array in (self.sums, self.paid):
            expect_array("a running sum", array, np.float64, (len(self.raw), None))
            expect(array.shape[1] in (0, self.raw.shape[1]), "a running sum has the wrong width")
