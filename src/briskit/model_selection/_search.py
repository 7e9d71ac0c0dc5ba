"""Choosing parameters by cross-validation."""

import copy
import time
from collections.abc import Callable
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import MetaEstimatorMixin, is_classifier
from sklearn.model_selection import ParameterGrid, ParameterSampler, check_cv
from sklearn.utils import get_tags, indexable
from sklearn.utils.metadata_routing import process_routing
from sklearn.utils.metaestimators import available_if

from briskit._runtime import parameters as p
from briskit._runtime.estimator import Estimator
from briskit._runtime.state import expect
from briskit.model_selection._results import results_table
from briskit.model_selection._routing import route, router, routing_is_on
from briskit.model_selection._scheduler import RULES, Scheduler
from briskit.model_selection._scoring import Scoring
from briskit.model_selection._steps import configure, settled


def _best_has(name: str) -> Callable[["Search"], bool]:
    def check(search: "Search") -> bool:
        if not search.refit:
            raise AttributeError(
                f"This {type(search).__name__} instance was initialized with `refit=False`. "
                f"{name} is available only after refitting on the best parameters."
            )
        return getattr(getattr(search, "best_estimator_", search.estimator), name) is not None

    return check


def _of_the_best(name: str) -> Any:
    """A method that calls the best estimator's, and exists only if that does."""

    def method(self: "Search", X: Any) -> Any:
        self._require_fitted("best_estimator_")
        return getattr(self.best_estimator_, name)(X)

    method.__name__, method.__doc__ = name, f"Call ``{name}`` of the best estimator."
    return available_if(_best_has(name))(method)


class Search(MetaEstimatorMixin, Estimator):
    _rules = RULES | {"refit": p.BOOLEAN | p.instance_of(str) | p.CALLABLE}

    def __init__(
        self,
        estimator: Any,
        scoring: Any,
        n_jobs: int | None,
        refit: Any,
        cv: Any,
        verbose: int,
        pre_dispatch: Any,
        error_score: Any,
        return_train_score: bool,
    ) -> None:
        self.estimator = estimator
        self.scoring = scoring
        self.n_jobs = n_jobs
        self.refit = refit
        self.cv = cv
        self.verbose = verbose
        self.pre_dispatch = pre_dispatch
        self.error_score = error_score
        self.return_train_score = return_train_score

    def _grid(self) -> list[dict[str, Any]]:
        raise NotImplementedError

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Score every candidate. `params` holds any ``groups``, and arguments for ``fit``."""
        self._check_parameters()
        X, y = indexable(X, y)
        estimator = settled(self.estimator, y)
        scoring = Scoring(estimator, self.scoring, self.error_score)
        scorers = scoring.by_name(estimator)
        if scoring.is_multiple:
            self._check_refit(scorers)
        cv = check_cv(self.cv, y, classifier=is_classifier(estimator))
        groups = None if routing_is_on() else params.pop("groups", None)
        routed = route(self, estimator, cv, scoring.scorer, groups, params)
        if not routing_is_on() and params.get("sample_weight") is not None:
            routed.score["sample_weight"] = params["sample_weight"]

        grid, splits = self._grid(), list(cv.split(X, y, **routed.split))
        if (expected := cv.get_n_splits(X, y, **routed.split)) != len(splits):
            raise ValueError(
                f"cv.split and cv.get_n_splits return inconsistent results. Expected {expected} "
                f"splits, got {len(splits)}."
            )
        options = self.n_jobs, self.pre_dispatch, self.verbose, self.return_train_score
        outcomes = Scheduler(estimator, scoring, routed, *options).run(X, y, grid, splits)
        results = results_table(grid, outcomes)
        metrics = next(
            (o.scores[0] for row in outcomes for o in row if isinstance(o.scores[0], dict)), None
        )
        if metrics is not None:
            self._check_refit(metrics)

        for name in [name for name in vars(self) if name.startswith("best_")]:
            delattr(self, name)
        self.cv_results_, self.n_splits_ = results, len(splits)
        self.scorer_, self.multimetric_ = scorers, metrics is not None
        if self.refit or not self.multimetric_:
            self._choose(self.refit if self.multimetric_ else "score")
        if self.refit:
            best, start = configure(estimator, self.best_params_), time.perf_counter()
            best.fit(*((X,) if y is None else (X, y)), **routed.fit)
            self.best_estimator_, self.refit_time_ = best, time.perf_counter() - start
        return self

    def _check_refit(self, metrics: dict[str, Any]) -> None:
        if not (self.refit is False or callable(self.refit) or self.refit in metrics):
            raise ValueError(
                "For multi-metric scoring, the parameter refit must be set to a scorer key, a "
                f"callable or False. The keys are {list(metrics)}; got {self.refit!r}."
            )

    def _choose(self, metric: Any) -> None:
        results = self.cv_results_
        if callable(self.refit):
            best = self.refit(results)
            if not isinstance(best, Integral):
                raise TypeError("best_index_ returned is not an integer")
            if not 0 <= int(best) < len(results["params"]):
                raise IndexError("best_index_ index out of range")
        else:
            best = results[f"rank_test_{metric}"].argmin()
            self.best_score_ = results[f"mean_test_{metric}"][best]
        self.best_index_, self.best_params_ = best, results["params"][best]

    @available_if(_best_has("fit"))
    def score(self, X: Any, y: Any = None, **params: Any) -> float:
        """The best estimator's score, by the metric that chose it."""
        self._require_fitted("best_estimator_")
        if params and not routing_is_on():
            raise ValueError(
                "Giving score extra arguments is only supported if enable_metadata_routing=True."
            )
        options = process_routing(self, "score", **params).scorer.score if params else {}
        scorer = self.scorer_[self.refit] if isinstance(self.scorer_, dict) else self.scorer_
        score = scorer(self.best_estimator_, X, y, **options)
        return score[self.refit] if isinstance(score, dict) else score

    predict = _of_the_best("predict")
    predict_proba = _of_the_best("predict_proba")
    predict_log_proba = _of_the_best("predict_log_proba")
    decision_function = _of_the_best("decision_function")
    score_samples = _of_the_best("score_samples")
    transform = _of_the_best("transform")
    inverse_transform = _of_the_best("inverse_transform")

    def _attribute_of_the_best(self, name: str) -> Any:
        if self.refit and not hasattr(self, "best_estimator_"):
            raise AttributeError(f"{type(self).__name__} object has no {name} attribute.")
        _best_has(name)(self)
        return getattr(self.best_estimator_, name)

    classes_ = property(lambda self: self._attribute_of_the_best("classes_"))
    n_features_in_ = property(lambda self: self._attribute_of_the_best("n_features_in_"))
    feature_names_in_ = property(lambda self: self._attribute_of_the_best("feature_names_in_"))

    def get_metadata_routing(self) -> Any:
        scorer = Scoring(self.estimator, self.scoring, self.error_score).scorer
        return router(self, self.estimator, self.cv, scorer)

    def __sklearn_tags__(self) -> Any:
        tags, inner = super().__sklearn_tags__(), copy.deepcopy(get_tags(self.estimator))
        tags.estimator_type, tags.input_tags = inner.estimator_type, inner.input_tags
        tags.classifier_tags, tags.regressor_tags = inner.classifier_tags, inner.regressor_tags
        return tags

    def _check_state(self) -> None:
        expect(isinstance(self.cv_results_, dict), "cv_results_ is damaged")


class GridSearchCV(Search):
    """Cross-validate every combination of parameters, and refit the best.

    A pipeline's first steps are fitted once for each fold and setting. Candidates that differ
    only in ``n_neighbors`` and ``weights``, or in a forest's ``n_estimators``, share one fit.

    Parameters
    ----------
    estimator : estimator
        Any that follows scikit-learn's API.
    param_grid : dict or list of dict
        The values to try for each parameter.
    refit : bool, str or callable, default=True
        Fit the best candidate to all rows. With several metrics, the name of the one that
        decides; or a function from ``cv_results_`` to the best index.
    scoring, n_jobs, cv, verbose, pre_dispatch, error_score, return_train_score
        As for `cross_validate`.

    Attributes
    ----------
    cv_results_ : dict of arrays
        A row for each candidate: its parameters, scores, ranks and times. A shared step's time
        counts for every candidate that uses it.
    best_estimator_, best_params_, best_score_, best_index_
        The winner, refitted; its parameters, mean test score and row.
    scorer_, multimetric_, n_splits_, refit_time_
        The scorer or dict of scorers; whether there were several; the splits; seconds to refit.
    """

    _rules = Search._rules | {"param_grid": p.instance_of(dict, list)}

    def __init__(
        self,
        estimator: Any,
        param_grid: Any,
        *,
        scoring: Any = None,
        n_jobs: int | None = None,
        refit: Any = True,
        cv: Any = None,
        verbose: int = 0,
        pre_dispatch: Any = "2*n_jobs",
        error_score: Any = np.nan,
        return_train_score: bool = False,
    ) -> None:
        self.param_grid = param_grid
        super().__init__(
            estimator,
            scoring,
            n_jobs,
            refit,
            cv,
            verbose,
            pre_dispatch,
            error_score,
            return_train_score,
        )

    def _grid(self) -> list[dict[str, Any]]:
        return list(ParameterGrid(self.param_grid))


class RandomizedSearchCV(Search):
    """Cross-validate randomly drawn parameters, and refit the best.

    Parameters
    ----------
    param_distributions : dict or list of dict
        For each parameter, a list of values or a SciPy distribution.
    n_iter : int, default=10
        How many candidates to draw.
    random_state : int, RandomState or None, default=None
        Seeds the draws, which are the same as scikit-learn's.

    The other parameters, and the attributes, are those of `GridSearchCV`.
    """

    _rules = Search._rules | {
        "param_distributions": p.instance_of(dict, list),
        "n_iter": p.integer(1),
        "random_state": p.RANDOM_STATE,
    }

    def __init__(
        self,
        estimator: Any,
        param_distributions: Any,
        *,
        n_iter: int = 10,
        scoring: Any = None,
        n_jobs: int | None = None,
        refit: Any = True,
        cv: Any = None,
        verbose: int = 0,
        pre_dispatch: Any = "2*n_jobs",
        random_state: Any = None,
        error_score: Any = np.nan,
        return_train_score: bool = False,
    ) -> None:
        self.param_distributions = param_distributions
        self.n_iter = n_iter
        self.random_state = random_state
        super().__init__(
            estimator,
            scoring,
            n_jobs,
            refit,
            cv,
            verbose,
            pre_dispatch,
            error_score,
            return_train_score,
        )

    def _grid(self) -> list[dict[str, Any]]:
        draws = ParameterSampler(
            self.param_distributions, self.n_iter, random_state=self.random_state
        )
        return list(draws)
