"""Experiments on the held-out rows: what the model leans on, and how it learns.

They run after every choice has been made, so they explain the score and cannot change it.
"""

import contextlib
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.stats import rankdata

from briskit._runtime.compile import CompileLog
from briskit._runtime.threads import Cancelled, parallel_map, thread_count, time_limit
from briskit.auto._blend import Blend
from briskit.auto._evaluation import Evaluation
from briskit.auto._features import Features
from briskit.auto._findings import leak_finding
from briskit.auto._preparation import Preparation, Sample

_SCREENED_ROWS = 5000
_SCREENED_NUMBERS = 500  # columns
_CERTAIN_LEAK = 0.98  # the share of the target's variance that one column explains alone
_POSSIBLE_LEAK = 0.8  # a leak only if the other columns are far from making up for it
_FAR_WORSE = 3

Refit = Callable[[Sample], Blend]  # fits the leading candidate alone


def _score(blend: Blend, sample: Sample, evaluation: Evaluation) -> float:
    votes = blend.mixer.votes(blend.predict(sample.features), evaluation.metric)
    return evaluation.metric.score(sample.y, votes)


def _thinned(sample: Sample, size: int) -> Sample:
    if size >= len(sample):
        return sample
    return sample.take(np.sort(np.random.default_rng(0).permutation(len(sample))[:size]))


def solo_skills(training: Sample, held_out: Sample) -> dict[str, float]:
    """For each column, the share of the target's variance that a small tree explains from it."""
    from briskit.tree import DecisionTreeRegressor

    training, held_out = _thinned(training, _SCREENED_ROWS), _thinned(held_out, _SCREENED_ROWS)
    y = np.concatenate([training.y, held_out.y])
    # Ranks keep a long tail from hiding a column that tracks the target.
    outcomes = replace(training, y=y if training.n_classes else rankdata(y)).outcomes()
    known, unseen = np.split(outcomes, [len(training)])
    variance = ((unseen - known.mean(axis=0)) ** 2).sum()

    def skill(name: str) -> float:
        X, X_unseen = training.features.blocks[name], held_out.features.blocks[name]
        if X.ndim == 1:
            rows = Preparation().fit(
                replace(training, features=training.features.only([name])), False
            )
            X_unseen = rows.preparation.transform(held_out.features.only([name])).view("means")
            X = rows.preparation.transform(training.features.only([name])).view("means")
        elif not isinstance(X, np.ndarray):
            return 0.0  # text is expected to tell
        tree = DecisionTreeRegressor(max_leaf_nodes=64, min_samples_leaf=3, random_state=0)
        errors = tree.fit(X, known).predict(X_unseen).reshape(unseen.shape) - unseen
        return float(1 - (errors**2).sum() / variance) if variance > 0 else 0.0

    skills = dict.fromkeys(training.features.blocks, 0.0)
    unlikely = _least_correlated(training.features, known)
    names = [name for name in skills if name not in unlikely]
    return skills | dict(zip(names, parallel_map(skill, names), strict=True))


def _least_correlated(features: Features, outcomes: np.ndarray) -> set[str]:
    """The numeric columns of a very wide table that are not worth a tree each."""
    names = [name for name, block in features.blocks.items() if block.shape[1:] == (1,)]
    if len(names) <= _SCREENED_NUMBERS:
        return set()
    numbers = features.only(names).numbers
    ranks = rankdata(np.where(np.isnan(numbers), np.inf, numbers), axis=0)
    ranks -= ranks.mean(axis=0)
    strength = abs(outcomes.T @ ranks).max(axis=0) / np.maximum(ranks.std(axis=0), 1e-9)
    return {names[column] for column in np.argsort(-strength)[_SCREENED_NUMBERS:]}


def diagnose(
    evaluation: Evaluation,
    blend: Blend,
    refit: Refit,
    training: Sample,
    held_out: Sample,
    seconds: float,
) -> None:
    """Add leak findings, importances and the learning curve, as far as the time allows."""
    end = CompileLog.clock() + seconds
    skills = solo_skills(training, held_out)
    columns = sorted(skills, key=skills.__getitem__, reverse=True)
    held_out = _thinned(held_out, _SCREENED_ROWS)
    if len(columns) > 1 and skills[columns[0]] >= _POSSIBLE_LEAK:  # too important to cut short
        certain = [name for name in columns[:-1] if skills[name] >= _CERTAIN_LEAK]
        suspects = certain or columns[:1]
        rest = [name for name in training.features.blocks if name not in suspects]
        blind = refit(replace(training, features=training.features.only(rest)))
        without = _score(
            blind, replace(held_out, features=held_out.features.only(rest)), evaluation
        )
        error, worst = (
            evaluation.metric.error,
            max(map(evaluation.metric.error, evaluation.interval)),
        )
        if certain or error(without) > _FAR_WORSE * worst:
            evaluation.findings.append(leak_finding(suspects, evaluation, without))
    half = max(0.0, end - CompileLog.clock()) / 2
    _permute_columns(evaluation, blend, held_out, columns, half)
    _trace_learning(evaluation, refit, training, held_out, end - CompileLog.clock())


def _permute_columns(
    evaluation: Evaluation, blend: Blend, held_out: Sample, columns: list[str], seconds: float
) -> None:
    """How much worse the score gets when one column is shuffled; the likeliest columns first."""
    start, probe = CompileLog.clock(), _thinned(held_out, 500)
    _score(blend, probe, evaluation)
    per_row = (CompileLog.clock() - start) / len(probe)
    affordable = 0.5 * seconds * thread_count() / (per_row * len(columns))
    sample = _thinned(held_out, int(np.clip(affordable, 200, _SCREENED_ROWS)))
    error = evaluation.metric.error
    intact = error(_score(blend, sample, evaluation))
    order = np.random.default_rng(0).permutation(len(sample))

    def measure(name: str) -> None:
        shuffled = replace(sample, features=sample.features.shuffled(name, order))
        evaluation.importances[name] = error(_score(blend, shuffled, evaluation)) - intact

    with contextlib.suppress(Cancelled), time_limit(seconds):
        parallel_map(measure, columns)
    evaluation.importances = dict(
        sorted(evaluation.importances.items(), key=lambda i: (-i[1], i[0]))
    )


def _trace_learning(
    evaluation: Evaluation, refit: Refit, training: Sample, held_out: Sample, seconds: float
) -> None:
    """Rows trained on, the score on those, and the score on the held-out rows."""

    def add_point(size: int) -> None:
        part = _thinned(training, size)
        model = refit(part)
        own = _score(model, _thinned(part, _SCREENED_ROWS // 2), evaluation)
        evaluation.learning_curve.append((size, own, _score(model, held_out, evaluation)))

    sizes = [size for halvings in (3, 2, 1, 0) if (size := len(training) >> halvings) >= 10]
    parallel_map(add_point, sizes[:2])  # the cheap points, whatever the time
    with contextlib.suppress(Cancelled), time_limit(seconds):
        parallel_map(add_point, sizes[2:])
    evaluation.learning_curve.sort()
