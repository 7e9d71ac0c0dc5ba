"""Scoring one estimator on each split."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.model_selection import check_cv
from sklearn.utils import indexable

from briskit._runtime import parameters as p
from briskit.model_selection._folds import Split
from briskit.model_selection._routing import route
from briskit.model_selection._scheduler import RULES, Scheduler, score_tables, time_table
from briskit.model_selection._scoring import Scoring
from briskit.model_selection._steps import settled

ONE_METRIC = {"scoring": p.instance_of(str) | p.CALLABLE | p.NONE}


def plan(
    owner: str, given: dict[str, Any], rules: Any = ONE_METRIC, fit_method: str = "fit"
) -> tuple[Scheduler, Any, Any, list[Split]]:
    """The scheduler, X, y and splits for the arguments that all these functions take."""
    p.check_parameters(owner, RULES | rules, given)
    estimator = settled(given["estimator"], given["y"])
    (X, y), groups = indexable(given["X"], given["y"]), given["groups"]
    cv = check_cv(given["cv"], y, classifier=is_classifier(estimator))
    scoring = Scoring(estimator, given["scoring"], given["error_score"])
    routed = route(owner, estimator, cv, scoring.scorer, groups, given["params"], fit_method)
    options = given["n_jobs"], given["pre_dispatch"], given["verbose"]
    return (
        Scheduler(estimator, scoring, routed, *options),
        X,
        y,
        list(cv.split(X, y, **routed.split)),
    )


def cross_validate(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    groups: Any = None,
    scoring: Any = None,
    cv: Any = None,
    n_jobs: int | None = None,
    verbose: int = 0,
    params: dict[str, Any] | None = None,
    pre_dispatch: Any = "2*n_jobs",
    return_train_score: bool = False,
    return_estimator: bool = False,
    return_indices: bool = False,
    error_score: Any = np.nan,
) -> dict[str, Any]:
    """Fit an estimator on each training split, and score it on the rest.

    Parameters
    ----------
    estimator : estimator
        Any that follows scikit-learn's API.
    X, y, groups : array-like
        The data, and the groups for a splitter that wants them.
    scoring : str, callable, list, dict or None
        One metric or several; by default, the estimator's ``score``.
    cv : int, splitter, iterable of splits or None
        By default five folds, stratified for a classifier.
    n_jobs : int or None
        None runs briskit's estimators on every core, and others one at a time. A number runs
        others in that many joblib workers.
    verbose : int
        Show a progress bar.
    params : dict or None
        Further arguments for ``fit``. Those with a value for each row are split with the rows.
    pre_dispatch : int or str
        As for `joblib.Parallel`, when joblib is used.
    return_train_score, return_estimator, return_indices : bool
        Add ``train_<metric>``, ``estimator`` and ``indices`` to the result.
    error_score : float or "raise"
        The score of a split whose fit or scoring fails.

    Returns
    -------
    dict
        ``fit_time``, ``score_time`` and ``test_<metric>``, each with a value for each split.
    """
    scheduler, X, y, splits = plan("cross_validate", locals(), {})
    scheduler.score_training, scheduler.keep_estimators = return_train_score, return_estimator
    outcomes = scheduler.run(X, y, [{}], splits)
    results: dict[str, Any] = {
        name: time_table(outcomes, name)[0] for name in ("fit_time", "score_time")
    }
    if return_estimator:
        results["estimator"] = [outcome.estimator for outcome in outcomes[0]]
    if return_indices:
        results["indices"] = dict(zip(("train", "test"), zip(*splits, strict=True), strict=True))
    tables = [score_tables(outcomes, part)[0] for part in range(1 + return_train_score)]
    for name in tables[0]:
        for part, table in zip(("test", "train"), tables, strict=False):
            results[f"{part}_{name}"] = table[name][0]
    return results


def cross_val_score(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    groups: Any = None,
    scoring: Any = None,
    cv: Any = None,
    n_jobs: int | None = None,
    verbose: int = 0,
    params: dict[str, Any] | None = None,
    pre_dispatch: Any = "2*n_jobs",
    error_score: Any = np.nan,
) -> np.ndarray:
    """One metric on each split. The parameters are those of `cross_validate`."""
    scheduler, X, y, splits = plan("cross_val_score", locals())
    return only_table(scheduler.run(X, y, [{}], splits), 0)[0]


def only_table(outcomes: Any, part: int) -> np.ndarray:
    tables, named = score_tables(outcomes, part)
    if named:
        raise ValueError("scoring must return a number, and not several. Use cross_validate.")
    return tables["score"]
