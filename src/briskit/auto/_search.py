"""Tuning by racing: candidates run fold by fold, and those that fall behind are dropped.

The search goes in rounds. Its choices depend on the clock only when time is short, so a table
that finishes early gives the same model every time.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from briskit._runtime.compile import CompileLog
from briskit._runtime.threads import Cancelled, thread_count, time_limit
from briskit.auto._blend import Mixer, choose_weights, fit_power, sharpen
from briskit.auto._families import BASELINE, Candidate, SearchSpace
from briskit.auto._folds import FoldRunner, Outcome, Task
from briskit.auto._metrics import Metric

_MAX_MEMBERS = 6
_MAX_ROUNDS = 12
_IDLE_ROUNDS = 3  # of no real gain, after which the search stops
_REAL_GAIN = 0.001
_REFIT_SHARE = 0.3  # of the time, at most, for fitting the chosen members again
_MAX_BOOSTING_ROUNDS = 3000
_SECONDS_PER_CELL, _SECONDS_PER_LEAF = 1e-9, 5e-6  # rough costs of growing one boosted tree


@dataclass(eq=False)
class Trial:
    """A candidate and how it has done so far."""

    candidate: Candidate
    outcomes: dict[int, Outcome] = field(default_factory=dict)
    errors: dict[int, np.ndarray] = field(default_factory=dict)  # by number of folds
    power: float = 1.0
    failure: str = ""

    @property
    def seconds(self) -> float:
        """For one fold."""
        return float(np.mean([outcome.seconds for outcome in self.outcomes.values()]))

    @property
    def rounds(self) -> float:
        return float(np.mean([outcome.rounds for outcome in self.outcomes.values()]))

    def n_folds(self) -> int:
        """How many of the first folds it has predicted."""
        return next(fold for fold in range(len(self.outcomes) + 1) if fold not in self.outcomes)

    def predicted(self, n_folds: int) -> np.ndarray:
        parts: list[Any] = [self.outcomes[fold].predicted for fold in range(n_folds)]
        return np.concatenate(parts)


class Search:
    def __init__(
        self,
        runner: FoldRunner,
        space: SearchSpace,
        metric: Metric,
        seconds: float,
        refit_folds: float,
        on_round: Callable[[str], None],
    ) -> None:
        """`seconds` must cover the refit too, which costs a member `refit_folds` of its folds."""
        self.runner, self.space, self.metric, self.on_round = runner, space, metric, on_round
        self.seconds, self.refit_folds = seconds, refit_folds
        self.end = CompileLog.clock() + seconds
        self.n_folds = len(runner.folds)
        self.trials: list[Trial] = []
        self._refit_seconds = 0.0
        self._generator = np.random.default_rng(runner.seed)

    def run(self) -> None:
        """Search until the time is spent or the gains end. After Ctrl-C, `choose` still works."""
        starts = {name: self.space.starts(name) for name in self.space.families}
        self._open([waiting.pop(0) for waiting in list(starts.values())[:2]])
        best, idle = np.inf, 0
        for number in range(_MAX_ROUNDS):
            chosen, mixer = self.choose()
            loss = self._loss(np.average([self._errors(t) for t in chosen], 0, mixer.weights))
            best, idle = (loss, 0) if loss < best * (1 - _REAL_GAIN) else (best, idle + 1)
            self.on_round(f"{len(self.trials)} candidates")
            if self._time_left() <= 0 or (idle >= _IDLE_ROUNDS and not any(starts.values())):
                return
            batch = self._propose(starts, [trial.candidate.family for trial in chosen], number)
            try:
                with time_limit(self._time_left()):
                    self._race(batch)
            except Cancelled:
                return

    def _open(self, first: list[Candidate]) -> None:
        """Run the surest candidates, and keep as many folds as their cost allows."""
        self.trials = [Trial(candidate) for candidate in (BASELINE, *first)]
        self._run(self.trials, range(1), self.seconds / 4)
        if all(trial.failure for trial in self.trials[1:]):  # a late model is better than none
            self.trials[1] = Trial(first[0])
            self._run(self.trials[1:2], range(1), np.inf)
        if all(trial.failure for trial in self.trials[1:]):
            raise ValueError(f"No model could be fitted: {self.trials[1].failure}")
        alive = [trial for trial in self.trials if not trial.failure]
        cost = max(trial.seconds for trial in alive) + self.runner.preparation_seconds
        share = 0.1 if len(self.space.families) > 1 else 0.2
        affordable = share * self.seconds * self.runner.n_workers / cost
        self.n_folds = int(np.clip(affordable, 1, self.n_folds))
        self._run(alive, range(1, self.n_folds), np.inf)

    def _propose(
        self, starts: dict[str, list[Candidate]], in_blend: list[str], number: int
    ) -> list[Trial]:
        """The next candidates of each family that shows promise, as far as time allows."""
        leaders = self.leaders()
        least = min(self._loss(self._errors(trial)) for trial in leaders.values())
        batch, room = [], self._time_left() * self.runner.n_workers * 0.7
        order = [*(name for name in starts if name not in leaders), *in_blend, *starts]
        for name in (name for name in dict.fromkeys(order) if name in starts):
            if name not in leaders:  # untried, or else failed
                tried = any(trial.candidate.family == name for trial in self.trials)
                batch += [] if tried else starts[name][:1]
                starts[name] = [] if tried else starts[name][1:]
                continue
            leader = leaders[name]
            cost = leader.seconds * self.n_folds
            close = self._loss(self._errors(leader)) < least * 1.1
            cheap_start = bool(starts[name]) and cost < 0.03 * self.seconds
            if not (name in in_blend or close or cheap_start) or (cost > room and number > 0):
                starts[name] = []
                continue
            for _ in range(2 if name in in_blend and 6 * cost < room else 1):
                if starts[name]:
                    candidate = starts[name].pop(0)
                    candidate = replace(
                        candidate, log_target=candidate.log_target | leader.candidate.log_target
                    )
                else:
                    candidate = self.space.variation(leader.candidate, self._generator)
                if all(candidate != trial.candidate for trial in self.trials):
                    batch.append(candidate)
                    room -= cost
        return [Trial(candidate) for candidate in batch]

    def _race(self, batch: list[Trial]) -> None:
        leaders = self.leaders()
        self.trials += batch
        limit = min(self._time_left(), 0.2 * self.seconds * self.runner.n_workers / self.n_folds)
        done = 0
        for stop in sorted({1, min(2, self.n_folds), self.n_folds}):
            self._run(batch, range(done, stop), limit if done == 0 else 2 * limit)
            batch = [t for t in batch if not t.failure and not self._lags(t, leaders, stop)]
            done = stop

    def _lags(self, trial: Trial, leaders: dict[str, Trial], n_folds: int) -> bool:
        """Whether a trial is clearly behind its family's best, on the same rows."""
        leader, margin = leaders.get(trial.candidate.family), 0.02
        if leader is None:  # a newcomer stays unless it is both dear and far behind all
            if trial.seconds * self.n_folds < 0.05 * self.seconds:
                return False
            leader, margin = min(leaders.values(), key=lambda t: self._loss(self._errors(t))), 0.3
        ours, theirs = (self._row_losses(self._errors(t, n_folds)) for t in (trial, leader))
        doubt = (ours - theirs).std() / np.sqrt(len(ours))
        return bool(ours.mean() - doubt > theirs.mean() * (1 + margin))

    def _run(self, trials: list[Trial], folds: range, seconds: float) -> None:
        pairs = [(trial, fold) for trial in trials for fold in folds]
        tasks = [Task(t.candidate, f, self._rounds(t.candidate), seconds) for t, f in pairs]
        outcomes: dict[int, Outcome] = {}
        try:
            self.runner.run_all(tasks, outcomes)
        finally:
            for position, outcome in list(outcomes.items()):
                trial, fold = pairs[position]
                trial.failure = trial.failure or outcome.failure
                if not outcome.failure:
                    trial.outcomes[fold] = outcome

    def _rounds(self, candidate: Candidate) -> int:
        """As many boosting rounds as a fair share of the time should allow."""
        sample, leaves = self.runner.sample, candidate.settings.get("max_leaf_nodes", 0)
        width = sample.features.width * (4 if candidate.view == "pairs" else 1)
        per_tree = (
            len(sample) * min(width + 10, 1000) * _SECONDS_PER_CELL + leaves * _SECONDS_PER_LEAF
        )
        per_round = per_tree * (sample.n_classes if sample.n_classes > 2 else 1)
        return int(np.clip(0.1 * self.seconds / per_round, 30, _MAX_BOOSTING_ROUNDS))

    def _time_left(self) -> float:
        return self.end - self._refit_seconds - CompileLog.clock()

    def y(self, n_folds: int | None = None) -> np.ndarray:
        folds = self.runner.folds[: n_folds or self.n_folds]
        return self.runner.sample.y[np.concatenate([test for _, test in folds])]

    def _errors(self, trial: Trial, n_folds: int | None = None) -> np.ndarray:
        """Residuals, or the calibrated probability of each row's true class."""
        n_folds = n_folds or self.n_folds
        if n_folds not in trial.errors:
            y, predicted = self.y(n_folds), trial.predicted(n_folds)
            if predicted.ndim == 1:
                trial.errors[n_folds] = y - predicted
            else:
                power = fit_power(y, predicted)
                trial.power = power if n_folds == self.n_folds else trial.power
                trial.errors[n_folds] = sharpen(predicted, power)[np.arange(len(y)), y]
        return trial.errors[n_folds]

    def _row_losses(self, errors: np.ndarray) -> np.ndarray:
        """Smooth losses steer the search: accuracy and AUC are too noisy to tell close rivals."""
        if self.runner.sample.n_classes:
            return -np.log(np.maximum(errors, 1e-15))
        return abs(errors) if self.metric.name == "mae" else errors * errors

    def _loss(self, errors: np.ndarray) -> float:
        return float(self._row_losses(errors).mean())

    def finished(self) -> list[Trial]:
        """The trials that have run every fold, best first."""
        complete = (trial for trial in self.trials if trial.n_folds() >= self.n_folds)
        return sorted(complete, key=lambda trial: self._loss(self._errors(trial)))

    def leaders(self) -> dict[str, Trial]:
        return {trial.candidate.family: trial for trial in reversed(self.finished())}

    def refit_seconds(self, trials: list[Trial]) -> float:
        costs = [trial.seconds for trial in trials]
        serial = self.runner.preparation_seconds + sum(costs)
        return serial * self.refit_folds / min(2, thread_count())

    def choose(self, max_members: int = _MAX_MEMBERS) -> tuple[list[Trial], Mixer]:
        """The members of the best blend, heaviest first, and how to mix them."""
        most = max((t.n_folds() for t in self.trials if t.candidate != BASELINE), default=0)
        self.n_folds = min(self.n_folds, most, self.trials[0].n_folds())  # fewer after Ctrl-C
        pool = self.finished()[:30]

        def affordable(mask: np.ndarray) -> bool:
            members = [trial for trial, chosen in zip(pool, mask, strict=True) if chosen]
            quick = self.refit_seconds(members) <= _REFIT_SHARE * self.seconds
            return len(members) == 1 or (len(members) <= max_members and quick)

        weights = choose_weights([self._errors(trial) for trial in pool], self._loss, affordable)
        order = [i for i in np.argsort(-weights, kind="stable") if weights[i] > 0]
        chosen = [pool[i] for i in order]
        self._refit_seconds = min(self.refit_seconds(chosen), 0.5 * self.seconds)
        return chosen, Mixer(weights[order].tolist(), [trial.power for trial in chosen])
