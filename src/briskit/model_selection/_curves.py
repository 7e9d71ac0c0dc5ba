"""Scores against the number of training rows, or against a parameter."""

import functools
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from briskit._runtime.notices import warn
from briskit._runtime.random import check_random_state
from briskit.model_selection._folds import Split
from briskit.model_selection._scheduler import Outcome, Scheduler, report_failures, time_table
from briskit.model_selection._steps import Step, as_candidates
from briskit.model_selection._validation import only_table, plan


def validation_curve(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    param_name: str,
    param_range: Any,
    groups: Any = None,
    cv: Any = None,
    scoring: Any = None,
    n_jobs: int | None = None,
    pre_dispatch: Any = "all",
    verbose: int = 0,
    error_score: Any = np.nan,
    params: dict[str, Any] | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Training and test scores, of shape (n_values, n_splits), as one parameter takes each value.

    The other parameters are those of `cross_validate`.
    """
    scheduler, X, y, splits = plan("validation_curve", locals())
    scheduler.score_training = True
    outcomes = scheduler.run(X, y, [{param_name: value} for value in param_range], splits)
    return only_table(outcomes, 1), only_table(outcomes, 0)


def learning_curve(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    train_sizes: Any = (0.1, 0.325, 0.55, 0.775, 1.0),
    cv: Any = None,
    scoring: Any = None,
    exploit_incremental_learning: bool = False,
    n_jobs: int | None = None,
    pre_dispatch: Any = "all",
    verbose: int = 0,
    shuffle: bool = False,
    random_state: Any = None,
    error_score: Any = np.nan,
    return_times: bool = False,
    params: dict[str, Any] | None = None,
) -> tuple[np.ndarray, ...]:
    """The sizes, and training and test scores of shape (n_sizes, n_splits).

    Parameters
    ----------
    train_sizes : array-like
        Numbers of rows or, as floats, shares of the first training split.
    exploit_incremental_learning : bool
        Reach each size from the one before, by ``partial_fit``.
    shuffle, random_state
        Whether, and how, to shuffle a split's rows before taking the first of them.
    return_times : bool
        Also return the times of fitting and scoring.

    The other parameters are those of `cross_validate`.
    """
    given, incremental = locals(), exploit_incremental_learning
    if incremental and not hasattr(estimator, "partial_fit"):
        raise ValueError("exploit_incremental_learning needs an estimator with partial_fit.")
    method = "partial_fit" if incremental else "fit"
    scheduler, X, y, splits = plan("learning_curve", given, fit_method=method)
    scheduler.score_training = True
    sizes = _row_counts(np.asarray(train_sizes), len(splits[0][0]))
    if shuffle:
        random = check_random_state(random_state)
        splits = [(random.permutation(train), test) for train, test in splits]
    if incremental:
        [candidate] = as_candidates(estimator, [{}], chain=False)
        task = functools.partial(_learn_by_parts, scheduler, candidate.steps[0], sizes)
        outcomes = [
            list(row) for row in zip(*scheduler.map(task, X, y, splits, [candidate]), strict=True)
        ]
        report_failures([outcome for row in outcomes for outcome in row], error_score)
    else:
        shortened = [(train[:size], test) for train, test in splits for size in sizes]
        [flat] = scheduler.run(X, y, [{}], shortened)
        outcomes = [flat[i :: len(sizes)] for i in range(len(sizes))]
    times = [time_table(outcomes, name) for name in ("fit_time", "score_time") if return_times]
    return sizes, only_table(outcomes, 1), only_table(outcomes, 0), *times


def _row_counts(sizes: np.ndarray, most: int) -> np.ndarray:
    as_shares = sizes.dtype.kind == "f"
    limit = 1 if as_shares else most
    if sizes.min() <= 0 or sizes.max() > limit:
        raise ValueError(f"train_sizes must be within (0, {limit}], but are {sizes}.")
    counts = np.unique(np.maximum((sizes * most).astype(int), 1) if as_shares else sizes)
    if len(counts) < len(sizes):
        message = f"Only {len(counts)} of the {len(sizes)} train_sizes differ."
        warn(message, RuntimeWarning)
    return counts


def _learn_by_parts(
    scheduler: Scheduler, step: Step, sizes: np.ndarray, X: Any, y: Any, split: Split
) -> list[Outcome]:
    (train, test), estimator, outcomes = split, step.new(), []
    classes = {"classes": np.unique(y)} if is_classifier(estimator) else {}

    def learn(rows: np.ndarray) -> Any:
        part = scheduler.fold(X, y, (rows, test), step)
        replace(part, options=part.options | classes).fit(step, estimator, "partial_fit")
        return estimator

    for start, stop in zip([0, *sizes], sizes, strict=False):
        seen = scheduler.fold(X, y, (train[:stop], test), step)
        outcomes.append(scheduler.judge(seen, step, functools.partial(learn, train[start:stop])))
    return outcomes
