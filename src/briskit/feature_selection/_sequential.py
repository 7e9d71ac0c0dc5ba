"""Greedy feature selection."""

from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import MetaEstimatorMixin, clone, is_classifier
from sklearn.feature_selection import SelectorMixin
from sklearn.model_selection import check_cv
from sklearn.utils import get_tags, indexable
from sklearn.utils.validation import validate_data

from briskit._runtime import parameters as p
from briskit._runtime.estimator import Estimator
from briskit._runtime.progress import Progress
from briskit._runtime.state import expect_array
from briskit.model_selection._routing import route, router, routing_is_on
from briskit.model_selection._scheduler import Scheduler
from briskit.model_selection._scoring import Scoring
from briskit.model_selection._steps import Candidate, Step
from briskit.model_selection._validation import ONE_METRIC, only_table


class SequentialFeatureSelector(SelectorMixin, MetaEstimatorMixin, Estimator):
    """Add, or remove, one column at a time: whichever gives the best cross-validated score.

    Parameters
    ----------
    estimator : estimator
        Any that follows scikit-learn's API.
    n_features_to_select : int, float or "auto", default="auto"
        A count or a share of the columns. "auto" is half of them or, with `tol`, as far as it goes.
    tol : float or None, default=None
        With "auto", stop at a step that gains less than this. It may be negative going backward.
    direction : {"forward", "backward"}, default="forward"
        Start from no columns, or from all.
    scoring, cv, n_jobs, verbose
        As for `cross_validate`. Every subset is scored on the same splits.

    Attributes
    ----------
    support_ : ndarray of bool, of shape (n_features,)
        The chosen columns.
    n_features_to_select_ : int
        How many they are.
    subsets_ : list of tuple
        The best columns at each size along the way; going backward, it starts with all of them.
    scores_ : ndarray of shape (n_subsets,)
        Their mean scores.
    """

    _rules = ONE_METRIC | {
        "estimator": p.has_methods("fit"),
        "n_features_to_select": p.one_of("auto") | p.integer(1) | p.fraction(),
        "tol": p.number() | p.NONE,
        "direction": p.one_of("forward", "backward"),
        "n_jobs": p.N_JOBS,
        "verbose": p.VERBOSE,
    }

    def __init__(
        self,
        estimator: Any,
        *,
        n_features_to_select: Any = "auto",
        tol: float | None = None,
        direction: str = "forward",
        scoring: Any = None,
        cv: Any = 5,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.n_features_to_select = n_features_to_select
        self.tol = tol
        self.direction = direction
        self.scoring = scoring
        self.cv = cv
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Choose the columns. `params` holds any ``groups``, and arguments for ``fit``."""
        self._check_parameters()
        finite = not get_tags(self).input_tags.allow_nan
        X = validate_data(
            self, X, accept_sparse="csr", ensure_min_features=2, ensure_all_finite=finite
        )
        X, y = indexable(X, y)
        forward, n_steps = self.direction == "forward", self._count_steps(X.shape[1])
        scoring = Scoring(self.estimator, self.scoring, np.nan)
        cv = check_cv(self.cv, y, classifier=is_classifier(self.estimator))
        groups = None if routing_is_on() else params.pop("groups", None)
        routed = route(self, self.estimator, cv, scoring.scorer, groups, params)
        scheduler = Scheduler(self.estimator, scoring, routed, self.n_jobs)
        splits, steps = list(cv.split(X, y, **routed.split)), [Step("", clone(self.estimator))]

        def mean_scores(masks: Any) -> np.ndarray:
            candidates = [Candidate(i, steps, np.flatnonzero(m)) for i, m in enumerate(masks)]
            return only_table(scheduler.run_candidates(X, y, candidates, splits), 0).mean(axis=1)

        mask = np.full(X.shape[1], not forward)
        path = [] if forward else [(mask, mean_scores([mask])[0])]
        stops_early, last = self.tol is not None and self.n_features_to_select == "auto", -np.inf
        with Progress("Selecting columns", n_steps, self.verbose) as progress:
            for _ in range(n_steps):
                trials = [
                    mask ^ (np.arange(len(mask)) == j) for j in np.flatnonzero(mask != forward)
                ]
                scores = mean_scores(trials)
                best = np.where(np.isnan(scores), -np.inf, scores).argmax()
                if stops_early and scores[best] - last < self.tol:
                    break
                mask, last = trials[best], scores[best]
                path.append((mask, last))
                progress.advance(status=f"score {last:.4g}")
        self.support_, self.n_features_to_select_ = mask, int(mask.sum())
        self.subsets_ = [tuple(np.flatnonzero(subset).tolist()) for subset, _ in path]
        self.scores_ = np.array([score for _, score in path])
        return self

    def _count_steps(self, n_features: int) -> int:
        wanted = self.n_features_to_select
        if self.tol is not None and self.tol < 0 and self.direction == "forward":
            raise ValueError("tol must be strictly positive when doing forward selection")
        if wanted == "auto":
            return n_features // 2 if self.tol is None else n_features - 1
        if isinstance(wanted, Integral) and int(wanted) >= n_features:
            raise ValueError("n_features_to_select must be < n_features.")
        count = int(wanted) if isinstance(wanted, Integral) else max(1, int(wanted * n_features))
        return count if self.direction == "forward" else n_features - count

    def _get_support_mask(self) -> np.ndarray:
        self._require_fitted("support_")
        return self.support_

    def get_metadata_routing(self) -> Any:
        cv = check_cv(self.cv, classifier=is_classifier(self.estimator))
        return router(
            self, self.estimator, cv, Scoring(self.estimator, self.scoring, np.nan).scorer
        )

    def __sklearn_tags__(self) -> Any:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator).input_tags
        tags.input_tags.allow_nan, tags.input_tags.sparse = inner.allow_nan, inner.sparse
        return tags

    def _check_state(self) -> None:
        expect_array("support_", self.support_, np.bool_, (self.n_features_in_,))
