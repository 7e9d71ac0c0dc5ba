"""The whole job: hold rows out, search on the rest, score once, then learn from every row."""

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from briskit._runtime.compile import CompileLog
from briskit._runtime.progress import Progress
from briskit._runtime.threads import parallel_map, thread_count
from briskit.auto._blend import Blend, Mixer, sharpen
from briskit.auto._diagnosis import diagnose
from briskit.auto._evaluation import Evaluation
from briskit.auto._families import BASELINE, SearchSpace
from briskit.auto._findings import finding, judge
from briskit.auto._folds import FoldRunner
from briskit.auto._member import Member, fit_member
from briskit.auto._predictor import TablePredictor
from briskit.auto._preparation import Preparation, Sample
from briskit.auto._problem import Problem, Wishes
from briskit.auto._search import Search, Trial

_DIAGNOSIS_SHARE = 0.12
_SEARCHED_CELLS_PER_SECOND = 60_000  # for each thread; a larger table is searched on a sample
_MIN_SEARCHED_ROWS = 5000


@dataclass
class Training:
    """What a run leaves behind."""

    predictor: Any
    evaluation: Evaluation
    prior: Any  # what the baseline predicts
    n_rows: int


class _Status:
    """A progress bar that follows the clock."""

    def __init__(self, progress: Progress) -> None:
        self._progress, self._shown = progress, CompileLog.clock()

    def __call__(self, text: str) -> None:
        now = CompileLog.clock()
        self._progress.advance(now - self._shown, text)
        self._shown = now


def train(problem: Problem, wishes: Wishes, end: float) -> Training:
    """Train until `end` on the compile-free clock. One Ctrl-C finishes with the best so far."""
    with Progress("Training", end - CompileLog.clock(), wishes.verbose) as progress:
        run = _Run(problem, wishes, end, _Status(progress))
        try:
            run.search()
            training = run.finish()
        except KeyboardInterrupt:
            if not run.has_model():
                raise
            training = run.finish(hurry=True)
        progress.advance(wishes.seconds, "done")
    return training


class _Run:
    def __init__(self, problem: Problem, wishes: Wishes, end: float, status: _Status) -> None:
        self.problem, self.wishes, self.end, self.status = problem, wishes, end, status
        self.development, self.held_out = problem.splitter.hold_out()
        if not len(self.held_out) or len(self.development) < 5:
            if wishes.group is not None and wishes.time_column is not None:
                raise ValueError(
                    f"The groups of {wishes.group!r} reach the latest times, so no earlier group "
                    "is left to learn from. Give --group or --time-column, and not both."
                )
            raise ValueError("There are too few rows or groups to hold some out for a score.")
        self.seconds = max(end - CompileLog.clock(), 0.3 * wishes.seconds)
        self.result: Training | None = None
        self.searcher: Search | None = None

    def has_model(self) -> bool:
        trials = self.searcher.trials if self.searcher else []
        return bool(trials) and trials[0].n_folds() > 0 and any(t.n_folds() for t in trials[1:])

    def search(self) -> None:
        splitter, sample = self.problem.splitter, self.problem.sample
        cells = _SEARCHED_CELLS_PER_SECOND * self.seconds * thread_count()
        width = sample.features.width + sample.n_classes
        rows = splitter.subset(self.development, max(_MIN_SEARCHED_ROWS, int(cells / width)))
        folds = splitter.folds(rows)
        if not folds:
            raise ValueError("There are too few groups or different times to make folds.")
        self.fold_rows = float(np.mean([len(train) for train, _ in folds]))
        runner = FoldRunner(sample, folds, False, self.wishes.seed)
        space = SearchSpace(sample.take(rows), self.wishes.family)
        runner.score_text = space.families != ["linear"]
        refit_folds = 1.15 * (len(self.development) + len(sample)) / self.fold_rows
        seconds = (1 - _DIAGNOSIS_SHARE) * self.seconds
        with self._on_workers(runner) as workers:
            self.searcher = Search(
                workers, space, self.problem.metric, seconds, refit_folds, self.status
            )
            self.searcher.run()

    @contextlib.contextmanager
    def _on_workers(self, runner: FoldRunner) -> Iterator[FoldRunner]:
        if self.wishes.scheduler is None:
            yield runner
            return
        from briskit.auto._cluster import on_cluster

        with on_cluster(runner, self.wishes.scheduler) as remote:
            yield remote

    def finish(self, hurry: bool = False) -> Training:
        if self.result is None:
            assert self.searcher is not None
            self.status("fitting the best")
            self._score_and_refit(self.searcher, hurry)
        assert self.result is not None
        evaluation = self.result.evaluation
        if hurry:
            message = "Training was interrupted; this is the best model found until then."
            evaluation.findings.append(finding("interrupted", message))
        else:
            self.status("explaining the model")
            self._diagnose(evaluation)
        evaluation.findings.sort(key=lambda found: found["kind"] != "leak")
        evaluation.findings += [*judge(evaluation, len(self.trained)), *self.problem.findings]
        return self.result

    def _score_and_refit(self, search: Search, hurry: bool) -> None:
        problem, sample = self.problem, self.problem.sample
        self.chosen, mixer = search.choose(1) if hurry else search.choose()
        predictions = [trial.predicted(search.n_folds) for trial in self.chosen]
        mixer.calibrate(search.y(), predictions, problem.metric)

        # Learn from as many rows as the time left allows, and never fewer than a fold had.
        time_left = self.end - CompileLog.clock() - 0.5 * _DIAGNOSIS_SHARE * self.seconds
        share = (0 if hurry else max(time_left, 0)) / max(search.refit_seconds(self.chosen), 1e-9)
        n_rows = int(max(self.fold_rows, share * (len(self.development) + len(sample)) / 2, 50_000))
        self.trained = problem.splitter.subset(self.development, n_rows)
        parts = [self.trained]
        if n_rows > len(self.development) or problem.splitter.times is not None:
            parts.append(problem.splitter.subset(np.arange(len(sample)), n_rows))
        blends = self._fit(self.chosen, mixer, [sample.take(rows) for rows in parts])
        self.scored_blend = blends[0]

        held_out = sample.take(self.held_out)
        evaluation = Evaluation.of(
            problem.target,
            problem.metric,
            mixer,
            problem.frame.iloc[self.held_out],
            held_out.y,
            held_out.groups,
            blends[0].predict(held_out.features),
            self._prior(self.development),
        )
        evaluation.leaderboard = _leaderboard(search, self.chosen, mixer)
        if len(parts[-1]) < len(sample):
            message = (
                f"To keep to the time, the model learned from {len(parts[-1]):,} of "
                f"{len(sample):,} rows. A longer --time would use more."
            )
            evaluation.findings.append(finding("sampled", message))
        predictor = TablePredictor(problem.reader, blends[-1])
        self.result = Training(predictor, evaluation, self._prior(parts[-1]), len(parts[-1]))

    def _prior(self, rows: np.ndarray) -> Any:
        y, n_classes = self.problem.sample.y[rows], self.problem.sample.n_classes
        if self.problem.metric.name == "mae":
            return float(np.median(y))
        return Member(BASELINE, y, n_classes).prior

    def _fit(self, trials: list[Trial], mixer: Mixer, samples: list[Sample]) -> list[Blend]:
        """The same blend, fitted to each of the samples."""
        score_text = any(trial.candidate.view not in ("words", "") for trial in trials)
        prepared = parallel_map(lambda sample: Preparation().fit(sample, score_text), samples)

        def fit(job: tuple[int, int]) -> Member:
            trial, sample = trials[job[0]], samples[job[1]]
            growth = np.sqrt(min(len(sample) / self.fold_rows, 2))  # more rows bear more rounds
            rounds = int(np.ceil(trial.rounds * growth))
            seed = self.wishes.seed + job[0]
            return fit_member(
                trial.candidate, prepared[job[1]], sample.y, sample.n_classes, seed, rounds
            )[0]

        jobs = [(t, s) for t in range(len(trials)) for s in range(len(samples))]
        jobs.sort(key=lambda job: -trials[job[0]].seconds * len(samples[job[1]]))
        members = dict(zip(jobs, parallel_map(fit, jobs), strict=True))
        return [
            Blend(rows.preparation, [members[t, s] for t in range(len(trials))], mixer)
            for s, rows in enumerate(prepared)
        ]

    def _diagnose(self, evaluation: Evaluation) -> None:
        seconds = max(self.end - CompileLog.clock(), 0.7 * _DIAGNOSIS_SHARE * self.seconds)
        leader, mixer = self.chosen[0], self.scored_blend.mixer
        alone = Mixer([1.0], [leader.power], class_weights=mixer.class_weights)
        assert self.searcher is not None
        cost = leader.seconds + self.searcher.runner.preparation_seconds
        n_rows = max(
            _MIN_SEARCHED_ROWS // 5, int(0.25 * seconds / max(cost, 1e-9) * self.fold_rows)
        )
        training = self.problem.sample.take(self.problem.splitter.subset(self.trained, n_rows))
        refit = functools.partial(self._fit, [leader], alone)
        held_out = self.problem.sample.take(self.held_out)
        diagnose(
            evaluation,
            self.scored_blend,
            lambda part: refit([part])[0],
            training,
            held_out,
            seconds,
        )


def _leaderboard(search: Search, chosen: list[Trial], mixer: Mixer) -> list[dict[str, Any]]:
    """Cross-validated scores: the blend, its members, each family's best, and the baseline."""
    y, metric, weights = search.y(), search.metric, dict(zip(chosen, mixer.weights, strict=True))

    def entry(name: str, settings: str, predicted: np.ndarray, weight: float) -> dict[str, Any]:
        votes = predicted if name == "baseline" else mixer.votes(predicted, metric)
        return {
            "model": name,
            "settings": settings,
            "score": metric.score(y, votes),
            "weight": weight,
        }

    entries = []
    for trial in dict.fromkeys([*chosen, *search.leaders().values(), search.trials[0]]):
        predicted = trial.predicted(search.n_folds)
        if trial.candidate == BASELINE:  # one figure for all folds, or AUC would rank the folds
            predicted = np.broadcast_to(predicted.mean(axis=0), predicted.shape)
        elif predicted.ndim == 2:
            predicted = sharpen(predicted, trial.power)
        candidate = trial.candidate
        entries.append(
            entry(candidate.family, candidate.describe(), predicted, weights.get(trial, 0.0))
        )
    entries.sort(key=lambda row: metric.error(row["score"]))
    if len(chosen) > 1:
        mixed = mixer.mix([trial.predicted(search.n_folds) for trial in chosen])
        entries.insert(
            0, entry("blend", f"{len(chosen)} of {len(search.trials)} candidates", mixed, 1.0)
        )
    ranked = {row["model"] for row in entries}
    failed = {t.candidate.family: t.failure or "dropped early" for t in search.trials}
    return entries + [
        {"model": name, "settings": reason, "score": None, "weight": 0.0}
        for name, reason in failed.items()
        if name not in ranked
    ]
