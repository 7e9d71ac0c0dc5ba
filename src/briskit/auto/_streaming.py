"""Training on a table that is larger than memory.

One pass draws a sample, from which the columns and their preparation are learned. A second pass
prepares every row, keeps some aside for tuning and scoring, and spills the rest to a temporary
file in small pieces. Epochs then visit the pieces in random order, so a sorted file learns as
well as a shuffled one.
"""

import pickle
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from os import PathLike
from typing import IO, Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from briskit._runtime.compile import CompileLog
from briskit._runtime.memory import memory_limit
from briskit._runtime.progress import Progress
from briskit._runtime.threads import parallel_map
from briskit.auto._blend import Blend, Mixer, fit_power, sharpen
from briskit.auto._evaluation import Evaluation
from briskit.auto._families import BASELINE, Candidate
from briskit.auto._findings import finding, judge, unreadable_findings
from briskit.auto._member import Member
from briskit.auto._predictor import TablePredictor
from briskit.auto._preparation import Preparation
from briskit.auto._problem import Problem, Wishes, read_times
from briskit.auto._target import MAX_CLASSES
from briskit.auto._training import Training
from briskit.tables import Notation, ReadOptions, as_labels, find_column, read_chunks

_SAMPLE_ROWS = 100_000
_SAMPLE_BYTES = 2**25
_ROWS_AT_ONCE = 20_000
_PIECES_IN_A_BATCH = 80
_MAX_EPOCHS = 20


def _draw_sample(
    chunks: Iterable[pd.DataFrame], target: str, seed: int
) -> tuple[pd.DataFrame, int]:
    """A uniform sample with a row of every class besides, and the number of rows in all."""
    generator, n_rows = np.random.default_rng(seed), 0
    pieces, share, examples = [], 1.0, pd.DataFrame()
    for chunk in chunks:
        if not n_rows:
            target = find_column(target, chunk)
            row_bytes = chunk.memory_usage(deep=True).sum() / len(chunk)
            size = int(min(_SAMPLE_ROWS, min(_SAMPLE_BYTES, memory_limit() / 64) / row_bytes))
        chunk = chunk.set_axis(range(n_rows, n_rows + len(chunk)))
        n_rows += len(chunk)
        if len(examples) <= MAX_CLASSES:
            examples = pd.concat([examples, chunk.drop_duplicates(target)]).drop_duplicates(target)
        pieces.append(chunk[generator.random(len(chunk)) < share])
        while sum(map(len, pieces)) > size:  # thin what is kept, and keep less from here on
            kept, share = pd.concat(pieces), 0.8 * share
            pieces = [kept[generator.random(len(kept)) < 0.8]]
    sample = pd.concat(pieces)
    if len(examples) <= MAX_CLASSES:
        sample = pd.concat([sample, examples[~examples.index.isin(sample.index)]])
    sample.attrs = chunk.attrs
    return sample, n_rows


class _Places:
    """A place from 0 to 1 for any row, the same on every pass. The last places are held out."""

    def __init__(self, problem: Problem, wishes: Wishes) -> None:
        self.wishes, self.generator = wishes, np.random.default_rng(wishes.seed)
        times = problem.splitter.times
        self.times = None if times is None else np.sort(times)
        self.equal_rows_are_copies = problem.equal_rows_are_copies

    def of(self, frame: pd.DataFrame, hashes: np.ndarray, notation: Notation) -> np.ndarray:
        if self.times is not None and self.wishes.time_column is not None:
            times = read_times(frame, self.wishes.time_column, notation)
            return np.searchsorted(self.times, times) / len(self.times)
        if self.wishes.group is not None:
            labels, codes = as_labels(frame[find_column(self.wishes.group, frame)])
            named = pd.util.hash_array(np.array([*labels, ""], object))[codes]
            hashes = np.where(codes < 0, hashes, named)
        elif not self.equal_rows_are_copies:
            return self.generator.random(len(frame))
        return pd.util.hash_array(hashes + np.uint64(self.wishes.seed)) / 2.0**64


class _Spill:
    """Prepared rows on disk, in pieces that can be read back in any order."""

    def __init__(self, file: IO[bytes], seed: int) -> None:
        self.file, self.generator = file, np.random.default_rng(seed)
        self.offsets: list[int] = []
        self.n_rows = 0

    def add(self, X: Any, y: np.ndarray) -> None:
        self.n_rows += len(y)
        n_pieces = max(1, len(y) * _PIECES_IN_A_BATCH // _ROWS_AT_ONCE)
        for rows in np.array_split(self.generator.permutation(len(y)), n_pieces):
            self.offsets.append(self.file.tell())
            pickle.dump((X[rows], y[rows]), self.file)

    def batches(self) -> Iterator[tuple[Any, np.ndarray]]:
        order = self.generator.permutation(self.offsets)
        for offsets in np.array_split(order, -(-len(order) // _PIECES_IN_A_BATCH)):
            Xs, ys = zip(*map(self._read, offsets), strict=True)
            yield sp.vstack(Xs, "csr") if sp.issparse(Xs[0]) else np.vstack(Xs), np.concatenate(ys)

    def _read(self, offset: int) -> tuple[Any, np.ndarray]:
        self.file.seek(offset)
        return pickle.load(self.file)


def _learners(view: str, X: Any, n_classes: int, wishes: Wishes) -> list[tuple[Candidate, Any]]:
    """The models that can learn a batch at a time."""
    from briskit.linear_model import SGDClassifier, SGDRegressor
    from briskit.neural_network import MLPClassifier, MLPRegressor

    if wishes.family not in (None, "linear", "mlp"):
        raise ValueError(f"The {wishes.family} family cannot stream; linear and mlp can.")
    learners = []
    # A step under the inverse of the rows' squared length cannot overshoot.
    rate = 0.5 / (1 + float(np.quantile((X * X).sum(axis=1), 0.999)))
    for factor in (1.0, 0.1) if wishes.family != "mlp" else ():
        settings = {"eta0": factor * rate * (4 if n_classes else 1), "alpha": 1e-7}
        fixed = {"learning_rate": "constant", "average": True, "random_state": wishes.seed}
        linear: Any = SGDClassifier(loss="log_loss") if n_classes else SGDRegressor()
        learners.append(
            (Candidate("linear", view, settings), linear.set_params(**settings, **fixed))
        )
    if wishes.family == "mlp" or (wishes.family is None and view != "words"):
        network = (MLPClassifier if n_classes else MLPRegressor)(
            hidden_layer_sizes=(64, 64), batch_size=256, random_state=wishes.seed
        )
        learners.append((Candidate("mlp", view, {"units": 64}), network))
    return learners


def train_on_stream(
    path: str | PathLike[str], target: str, options: ReadOptions | None, wishes: Wishes, end: float
) -> Training:
    """Read the file twice and learn from it once; the time limit bounds further epochs only."""
    if wishes.scheduler is not None:
        raise ValueError("--stream runs in one process, and cannot be used with --scheduler.")
    with Progress("Streaming", None, wishes.verbose) as progress, tempfile.TemporaryFile() as file:
        progress.advance(0, "sampling")
        frame, n_rows = _draw_sample(read_chunks(path, options), target, wishes.seed)
        run = _StreamingRun(
            Problem.of(frame, target, wishes), wishes, n_rows, _Spill(file, wishes.seed)
        )
        for chunk in read_chunks(path, options):
            progress.advance(0, f"preparing row {chunk.index[0]:,} of {n_rows:,}")
            for start in range(0, len(chunk), _ROWS_AT_ONCE):
                run.prepare(chunk.iloc[start : start + _ROWS_AT_ONCE])
        return run.learn(end, progress)


class _StreamingRun:
    def __init__(self, problem: Problem, wishes: Wishes, n_rows: int, spill: _Spill) -> None:
        self.problem, self.wishes, self.spill = problem, wishes, spill
        sample, self.notation = problem.sample, Notation(problem.frame)
        self.places = _Places(problem, wishes)
        self.share = min(0.1, len(sample) / 3 / n_rows)  # for scoring, and as much for tuning
        places = self.places.of(problem.frame, sample.features.row_hashes(), self.notation)
        self.known = sample.take(np.flatnonzero(places < 1 - 2 * self.share))
        self.view = "words" if sample.features.word_counts else "scaled"
        self.prepared = Preparation().fit(self.known, score_text=False)
        self.aside: dict[str, list[pd.DataFrame]] = {"tuning": [], "scoring": []}
        self.n_skipped, self.oddities = 0, Counter[Any]()

    def _targets(self, frame: pd.DataFrame) -> np.ndarray:
        target = self.problem.target
        y = target.encode(frame[target.name], self.notation)
        return np.nan_to_num(y, nan=-1).astype(np.intp) if target.classes else y

    def prepare(self, frame: pd.DataFrame) -> None:
        y = self._targets(frame)
        usable = y >= 0 if self.problem.target.classes else ~np.isnan(y)
        self.n_skipped += int((~usable).sum())
        if not usable.any():
            return
        frame, y = frame[usable], y[usable]
        features = self.problem.reader.features(frame, self.notation, self.oddities)
        from_end = (1 - self.places.of(frame, features.row_hashes(), self.notation)) / self.share
        for name, rows in (
            ("scoring", from_end <= 1),
            ("tuning", (from_end > 1) & (from_end <= 2)),
        ):
            if sum(map(len, self.aside[name])) < len(self.problem.sample):  # a group may be huge
                self.aside[name].append(frame[rows])
        if len(rows := np.flatnonzero(from_end > 2)):
            prepared = self.prepared.preparation.transform(features.take(rows))
            self.spill.add(prepared.view(self.view), y[rows])

    def _set_aside(self, name: str) -> tuple[pd.DataFrame, Any, np.ndarray]:
        frame = pd.concat(self.aside.pop(name))
        if len(frame) < 2:
            raise ValueError(
                "There are too few rows, groups or times to stream; leave --stream out."
            )
        return (
            frame,
            self.problem.reader.features(frame, self.notation, Counter()),
            self._targets(frame),
        )

    def learn(self, end: float, progress: Progress) -> Training:
        problem, known, preparation = self.problem, self.known, self.prepared.preparation
        _, features, y = self._set_aside("tuning")
        tuning = preparation.transform(features)
        learners = _learners(self.view, self.prepared.view(self.view), known.n_classes, self.wishes)
        members = [Member(candidate, known.y, known.n_classes) for candidate, _ in learners]
        for member, (_, estimator) in zip(members, learners, strict=True):
            member.estimator = estimator
        baseline = Member(BASELINE, known.y, known.n_classes)

        def assess(member: Member) -> tuple[float, float]:
            predicted = member.predict(tuning)
            power = fit_power(y, predicted) if known.n_classes else 1.0
            return problem.metric.score(
                y, sharpen(predicted, power) if known.n_classes else predicted
            ), power

        least, findings = np.inf, []
        try:
            for epoch in range(1, _MAX_EPOCHS + 1):
                start = CompileLog.clock()
                for batch in self.spill.batches():
                    progress.advance(0, f"epoch {epoch}")
                    parallel_map(lambda member, batch=batch: member.learn_more(*batch), members)  # type: ignore[misc]
                error = min(problem.metric.error(assess(member)[0]) for member in members)
                if error > 0.998 * least or 2 * CompileLog.clock() - start > end:
                    break
                least = error
        except KeyboardInterrupt:
            findings.append(finding("interrupted", "Training was interrupted."))

        entries = [*zip([c for c, _ in learners], members, strict=True), (BASELINE, baseline)]
        ranked = sorted(
            ((*assess(m), c, m) for c, m in entries), key=lambda e: problem.metric.error(e[0])
        )
        _, power, _, best = ranked[0]
        blend = Blend(preparation, [best], Mixer([1.0], [power]))
        blend.mixer.calibrate(y, [best.predict(tuning)], problem.metric)
        frame, features, y = self._set_aside("scoring")
        predicted = blend.predict(features)
        evaluation = Evaluation.of(
            problem.target,
            problem.metric,
            blend.mixer,
            frame,
            y,
            np.arange(len(y)),
            predicted,
            baseline.prior,
        )
        evaluation.leaderboard = [
            {
                "model": c.family,
                "settings": c.describe(),
                "score": score,
                "weight": float(m is best),
            }
            for score, _, c, m in ranked
        ]
        if self.n_skipped:
            findings.append(
                finding("no_target", f"Rows left out for no target: {self.n_skipped:,}.")
            )
        findings += unreadable_findings(self.oddities)
        reading = [
            f"The data was read as {problem.frame.attrs['format']}.",
            *problem.frame.attrs["notes"],
        ]
        evaluation.findings = [*judge(evaluation), *findings, finding("reading", " ".join(reading))]
        return Training(
            TablePredictor(problem.reader, blend), evaluation, baseline.prior, self.spill.n_rows
        )
