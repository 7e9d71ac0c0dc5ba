"""Fitting and scoring candidates on splits, with no step fitted twice to the same rows.

The candidates of a pipeline form a tree: those that set the first step alike share its fit, then
those that also set the second alike, and so on. Each task walks one branch of that tree depth
first, so it holds one transformed copy of its fold for each step and no more.
"""

import copy
import time
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import joblib
import numpy as np
from sklearn.exceptions import FitFailedWarning
from sklearn.utils.parallel import Parallel, delayed

from briskit._runtime import parameters as p
from briskit._runtime.notices import warn
from briskit._runtime.progress import Progress
from briskit._runtime.threads import checkpoint, parallel_map, thread_count
from briskit.model_selection import _shortcuts, _steps
from briskit.model_selection._folds import Fold, Split, cut, n_rows_of, take_columns
from briskit.model_selection._routing import Routed
from briskit.model_selection._scoring import Scoring
from briskit.model_selection._steps import Candidate, Step

Item = TypeVar("Item")
_QUICK_FIT_SECONDS = 0.001  # such fits are mostly Python, so threads would only queue for the GIL
_SMALL_ROWS = 3000

RULES = {
    "estimator": p.has_methods("fit"),
    "scoring": p.instance_of(str, list, tuple, set, dict) | p.CALLABLE | p.NONE,
    "n_jobs": p.N_JOBS,
    "verbose": p.VERBOSE,
    "pre_dispatch": p.integer(1) | p.instance_of(str),
    "error_score": p.one_of("raise")
    | p.Rule("a number", lambda value: isinstance(value, int | float)),
    "return_train_score": p.BOOLEAN,
}


@dataclass
class Outcome:
    """One candidate on one split. `scores` holds the test score, then any training score."""

    scores: list[Any]
    fit_time: float
    score_time: float = 0.0
    error: str | None = None
    estimator: Any = None


def _grouped(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    groups: dict[Hashable, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


@dataclass
class Scheduler:
    """How to fit and score. It holds no rows, so that it is cheap to send to a worker."""

    estimator: Any
    scoring: Scoring
    routed: Routed
    n_jobs: int | None = None
    pre_dispatch: Any = "2*n_jobs"
    verbose: int = 0
    score_training: bool = False
    keep_estimators: bool = False
    _threaded: bool = field(default=False, init=False)

    def run(
        self, X: Any, y: Any, grid: Sequence[Mapping[str, Any]], splits: Sequence[Split]
    ) -> list[list[Outcome]]:
        """Outcomes by candidate and split. Failed fits are warned of, or raised if all failed."""
        chain = _steps.is_chain(self.estimator, grid, self.routed.fit)
        return self.run_candidates(X, y, _steps.as_candidates(self.estimator, grid, chain), splits)

    def run_candidates(
        self, X: Any, y: Any, candidates: list[Candidate], splits: Sequence[Split]
    ) -> list[list[Outcome]]:
        if not candidates or not splits:
            raise ValueError(
                "No fits were performed. Was the CV iterator empty? Were there no candidates?"
            )
        tasks = [(split, branch) for split in splits for branch in self._branches(candidates, 0)]
        outcomes: list[list[Outcome]] = [[] for _ in candidates]
        for pairs in self.map(self._run_task, X, y, tasks, candidates):
            for number, outcome in pairs:
                outcomes[number].append(outcome)
        report_failures([outcome for row in outcomes for outcome in row], self.scoring.error_score)
        return outcomes

    def map(
        self,
        function: Callable[..., Any],
        X: Any,
        y: Any,
        tasks: list[Any],
        candidates: list[Candidate],
    ) -> list[Any]:
        """``function(X, y, task)`` for each task: on our threads if that is safe, or by joblib."""
        steps = {step for candidate in candidates for step in candidate.steps}
        ours = _steps.suit_threads(step.template for step in steps)
        backend, default_jobs = joblib.parallel.get_active_backend()
        chosen_backend = default_jobs is not None or "Dask" in type(backend).__name__
        by_joblib = chosen_backend or (self.n_jobs not in (None, 1) and not ours)
        self._threaded = (
            ours and not by_joblib and (self.scoring.only_predicts or bool(self.n_jobs))
        )
        with Progress("Cross-validating", len(tasks), self.verbose) as progress:

            def advance(result: Any) -> Any:
                progress.advance()
                return result

            if by_joblib:
                lazy = "generator" if backend.supports_return_generator else "list"
                pool = Parallel(self.n_jobs, pre_dispatch=self.pre_dispatch, return_as=lazy)
                return [advance(r) for r in pool(delayed(function)(X, y, task) for task in tasks)]
            results = []
            if self._threaded and (n_rows_of(X) or 0) < _SMALL_ROWS:  # the first task is a probe
                start = time.perf_counter()
                results.append(advance(function(X, y, tasks[0])))
                seconds = (time.perf_counter() - start) / len(results[0])
                self._threaded = seconds > _QUICK_FIT_SECONDS
            rest = tasks[len(results) :]
            return results + self._spread(lambda task: advance(function(X, y, task)), rest)

    def _spread(self, function: Callable[[Item], Any], items: list[Item]) -> list[Any]:
        """Too few items to fill the cores run in turn, and leave the cores to what they call."""
        if self._threaded and 2 * len(items) >= thread_count(self.n_jobs):
            return parallel_map(function, items, self.n_jobs)
        return [function(item) for item in items]

    def _branches(self, candidates: list[Candidate], depth: int) -> list[list[Candidate]]:
        """Candidates by the work that they share at this step."""
        if candidates[0].columns is not None:
            return [[candidate] for candidate in candidates]
        if (
            depth == len(candidates[0].steps) - 1
            and self.scoring.only_predicts
            and len(candidates) > 1
        ):
            return _grouped(
                candidates, lambda candidate: _shortcuts.family_of(candidate.steps[depth])
            )
        return _grouped(candidates, lambda candidate: candidate.steps[depth])

    def fold(self, X: Any, y: Any, split: Split, first: Step) -> Fold:
        options = self.routed.fit, self.routed.score
        return cut(X, y, split, *options, first.is_pairwise, self.score_training)

    def _run_task(
        self, X: Any, y: Any, task: tuple[Split, list[Candidate]]
    ) -> list[tuple[int, Outcome]]:
        split, branch = task
        X = X if branch[0].columns is None else take_columns(X, branch[0].columns)
        first = next(step for step in branch[0].steps if step.template is not None)
        return self._descend(self.fold(X, y, split, first), branch, 0)

    def _descend(
        self, fold: Fold, branch: list[Candidate], depth: int
    ) -> list[tuple[int, Outcome]]:
        checkpoint()
        if depth == len(branch[0].steps) - 1:
            return self._finish(fold, branch)
        try:
            fold = fold.through(branch[0].steps[depth])
        except Exception as error:
            return [(candidate.number, self._failure(error, fold)) for candidate in branch]
        twigs = self._branches(branch, depth + 1)
        results = self._spread(lambda twig: self._descend(fold, twig, depth + 1), twigs)
        return [pair for pairs in results for pair in pairs]

    def _finish(self, fold: Fold, family: list[Candidate]) -> list[tuple[int, Outcome]]:
        steps = list(dict.fromkeys(candidate.steps[-1] for candidate in family))
        fold = fold.protected_from(steps[0].template) if fold.fitted else fold

        def fit(estimator: Any) -> Any:
            fold.fit(steps[0], estimator)
            return estimator

        outcomes = {
            step: self.judge(fold, step, thunk) for step, thunk in _shortcuts.fits(steps, fit)
        }
        return [(candidate.number, outcomes[candidate.steps[-1]]) for candidate in family]

    def judge(self, fold: Fold, step: Step, fit: Callable[[], Any]) -> Outcome:
        """Time a fit of the last step, and score it. Times include the shared steps before it."""
        start = time.perf_counter()
        try:
            last = fit()
        except Exception as error:
            return self._failure(error, fold)
        fitted, whole = time.perf_counter(), last
        if step.name and (self.keep_estimators or not self.scoring.only_predicts):
            whole = copy.copy(self.estimator)
            whole.steps = [*fold.fitted, (step.name, last)]
        scores, scored = [], fitted
        for part in fold.parts:
            if not self.scoring.only_predicts:
                scores.append(self.scoring(whole, part.raw, part.y, part.options))
            elif part.error is None:
                scores.append(self.scoring(last, part.X, part.y, part.options))
            else:
                scores.append(self.scoring.failed(part.error))
            scored = time.perf_counter() if len(scores) == 1 else scored
        seconds = fold.fit_seconds + fitted - start, fold.score_seconds + scored - fitted
        return Outcome(scores, *seconds, estimator=whole if self.keep_estimators else None)

    def _failure(self, error: Exception, fold: Fold) -> Outcome:
        if self.scoring.error_score == "raise":
            raise error
        scores = [self.scoring.error_score] * len(fold.parts)
        return Outcome(scores, fold.fit_seconds, error=f"{type(error).__name__}: {error}")


def report_failures(outcomes: list[Outcome], error_score: Any) -> None:
    errors = Counter(outcome.error for outcome in outcomes if outcome.error)
    details = "\n".join(f"{n} fits failed with: {error}" for error, n in errors.items())
    advice = "Set error_score='raise' to see where."
    if errors.total() == len(outcomes):
        raise ValueError(f"All the {len(outcomes)} fits failed. {advice}\n{details}")
    if errors:
        warn(
            f"{errors.total()} fits failed out of a total of {len(outcomes)}, and score "
            f"{error_score}. {advice}\n{details}",
            FitFailedWarning,
        )


def score_tables(outcomes: list[list[Outcome]], part: int) -> tuple[dict[str, np.ndarray], bool]:
    """Scores of shape (n_candidates, n_splits) by metric, and whether the metrics have names."""
    scores = [[outcome.scores[part] for outcome in row] for row in outcomes]
    names = next((score for row in scores for score in row if isinstance(score, dict)), None)

    def table(name: str) -> np.ndarray:
        return np.array(
            [[s[name] if isinstance(s, dict) else s for s in row] for row in scores], float
        )

    return {name: table(name) for name in names or ["score"]}, names is not None


def time_table(outcomes: list[list[Outcome]], name: str) -> np.ndarray:
    return np.array([[getattr(outcome, name) for outcome in row] for row in outcomes])
