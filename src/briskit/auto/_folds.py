"""Fitting one candidate on one fold: the unit of work, on a thread or on a cluster."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from briskit._runtime.compile import CompileLog
from briskit._runtime.threads import Cancelled, checkpoint, parallel_map, thread_count, time_limit
from briskit.auto._families import Candidate
from briskit.auto._member import fit_member
from briskit.auto._preparation import Preparation, PreparedRows, Sample
from briskit.auto._splits import Fold


class Task(NamedTuple):
    candidate: Candidate
    fold: int
    rounds: int  # the most that boosting may take
    seconds: float


class Outcome(NamedTuple):
    predicted: np.ndarray | None  # None if the fit failed or ran out of time
    seconds: float
    rounds: int = 0
    failure: str = ""


@dataclass
class FoldRunner:
    sample: Sample
    folds: list[Fold]
    score_text: bool
    seed: int
    preparation_seconds: float = 0.0
    _prepared: dict[int, tuple[PreparedRows, PreparedRows]] = field(default_factory=dict)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_prepared": {}}  # a worker prepares its own

    @property
    def n_workers(self) -> int:
        return thread_count()

    def prepared(self, fold: int) -> tuple[PreparedRows, PreparedRows]:
        """A fold's training and validation rows, encoded once for all candidates."""
        if fold not in self._prepared:
            start, (train, test) = CompileLog.clock(), self.folds[fold]
            rows = Preparation().fit(self.sample.take(train), self.score_text)
            self._prepared[fold] = rows, rows.preparation.transform(self.sample.features.take(test))
            self.preparation_seconds = CompileLog.clock() - start
        return self._prepared[fold]

    def run(self, task: Task) -> Outcome:
        rows, validation_rows = self.prepared(task.fold)
        train, test = self.folds[task.fold]
        y, start = self.sample.y, CompileLog.clock()
        try:
            with time_limit(task.seconds):
                member, rounds = fit_member(
                    task.candidate,
                    rows,
                    y[train],
                    self.sample.n_classes,
                    self.seed,
                    task.rounds,
                    (validation_rows, y[test]),
                )
                predicted = member.predict(validation_rows)
        except Cancelled:
            checkpoint()  # unless the whole search is cancelled, only this task was too slow
            return Outcome(None, CompileLog.clock() - start, failure="too slow for the time limit")
        except (ValueError, ArithmeticError, MemoryError) as error:
            return Outcome(None, CompileLog.clock() - start, failure=str(error))
        if not np.isfinite(predicted).all():
            return Outcome(None, CompileLog.clock() - start, failure="it diverged")
        return Outcome(predicted, CompileLog.clock() - start, rounds)

    def run_all(self, tasks: Sequence[Task], outcomes: dict[int, Outcome]) -> None:
        """Fill `outcomes` by position as tasks finish, so that an interruption loses none."""
        parallel_map(lambda i: outcomes.update({i: self.run(tasks[i])}), range(len(tasks)))
