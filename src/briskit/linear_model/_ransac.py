"""Regression that ignores outliers: random sample consensus (Fischler and Bolles, 1981)."""

import math
from typing import Any, Self

import numpy as np
from sklearn import get_config
from sklearn.base import MetaEstimatorMixin, MultiOutputMixin, RegressorMixin, clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression as BorrowedLinearRegression
from sklearn.utils import get_tags
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.validation import has_fit_parameter

from briskit._runtime.compile import kernel
from briskit._runtime.estimator import Estimator
from briskit._runtime.inputs import check_features, check_targets, check_weights
from briskit._runtime.notices import warn
from briskit._runtime.parameters import (
    CALLABLE,
    NON_NEGATIVE,
    NONE,
    RANDOM_STATE,
    fraction,
    has_methods,
    integer,
    number,
    one_of,
)
from briskit._runtime.random import random_below, random_streams
from briskit._runtime.state import expect, expect_array
from briskit._runtime.threads import checkpoint, single_threaded_blas
from briskit.linear_model._regression import LinearRegression


@kernel
def _draw(stream: np.ndarray, pool: np.ndarray, count: int) -> None:
    """Bring a random sample to the front of `pool`: the first steps of a shuffle."""
    for place in range(count):
        chosen = place + random_below(stream, len(pool) - place)
        pool[place], pool[chosen] = pool[chosen], pool[place]


def _take(values: Any, rows: np.ndarray) -> Any:
    return values.take(rows, axis=0) if isinstance(values, np.ndarray) else values[rows]


def _median(values: np.ndarray, weights: np.ndarray | None) -> Any:
    """The median of each column, where a weight counts as that many copies."""
    if weights is None:
        return np.median(values, axis=0)
    low, high = (
        np.quantile(sign * values, 0.5, axis=0, weights=weights, method="inverted_cdf")
        for sign in (1, -1)
    )
    return (low - high) / 2


def _trials_needed(inlier_share: float, sample_size: int, probability: float) -> float:
    """How many samples it takes to draw one that is free of outliers, with this probability."""
    clean = inlier_share**sample_size
    if probability == 0 or clean >= 1:
        return float(probability > 0)
    if probability == 1 or clean < 1e-300:
        return math.inf
    return math.ceil(math.log1p(-probability) / math.log1p(-clean))


class RANSACRegressor(MetaEstimatorMixin, RegressorMixin, MultiOutputMixin, Estimator):
    """Fit a regressor to many random samples, and refit it to the inliers of the best.

    Parameters
    ----------
    estimator : regressor, default=None
        Any regressor; None is `LinearRegression`.
    min_samples : int or float, default=None
        The size of a sample, or its share of the rows. For `LinearRegression` it defaults to one
        more than the number of features.
    residual_threshold : float, default=None
        The largest loss of an inlier. None is the median absolute deviation of y.
    is_data_valid : callable, default=None
        ``is_data_valid(X, y)`` may reject a sample.
    is_model_valid : callable, default=None
        ``is_model_valid(model, X, y)`` may reject the fit to a sample.
    max_trials : int, default=100
    max_skips : int, default=inf
        The most trials that may be rejected or fail to match the best so far.
    stop_n_inliers : int, default=inf
        Stop at this many inliers.
    stop_score : float, default=inf
        Stop at this score on the inliers.
    stop_probability : float, default=0.99
        Stop when it is this likely that some sample had no outlier.
    loss : {"absolute_error", "squared_error"} or callable, default="absolute_error"
        A callable takes the true and predicted targets, and returns a loss for each row.
    random_state : int or RandomState, default=None

    Attributes
    ----------
    estimator_ : regressor
        The fit to the inliers.
    inlier_mask_ : ndarray of bool, of shape (n_samples,)
        A row of weight zero is never an inlier.
    n_trials_ : int
    n_skips_no_inliers_, n_skips_invalid_data_, n_skips_invalid_model_ : int
        The trials with fewer inliers than the best so far, and those that each test rejected.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X had column names.
    """

    _rules = dict.fromkeys(("max_trials", "max_skips", "stop_n_inliers"), number(0, ends="[]")) | {
        "estimator": has_methods("fit", "score", "predict") | NONE,
        "min_samples": integer(1) | fraction("[]") | NONE,
        "residual_threshold": NON_NEGATIVE | NONE,
        "is_data_valid": CALLABLE | NONE,
        "is_model_valid": CALLABLE | NONE,
        "stop_score": number(ends="[]"),
        "stop_probability": number(0, 1, "[]"),
        "loss": one_of("absolute_error", "squared_error") | CALLABLE,
        "random_state": RANDOM_STATE,
    }

    def __init__(
        self,
        estimator: Any = None,
        *,
        min_samples: float | None = None,
        residual_threshold: float | None = None,
        is_data_valid: Any = None,
        is_model_valid: Any = None,
        max_trials: int = 100,
        max_skips: float = np.inf,
        stop_n_inliers: float = np.inf,
        stop_score: float = np.inf,
        stop_probability: float = 0.99,
        loss: Any = "absolute_error",
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.min_samples = min_samples
        self.residual_threshold = residual_threshold
        self.is_data_valid = is_data_valid
        self.is_model_valid = is_model_valid
        self.max_trials = max_trials
        self.max_skips = max_skips
        self.stop_n_inliers = stop_n_inliers
        self.stop_score = stop_score
        self.stop_probability = stop_probability
        self.loss = loss
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **fit_params: Any) -> Self:
        """Find the inliers and fit to them. `fit_params` need metadata routing."""
        self._check_parameters()
        model = LinearRegression() if self.estimator is None else clone(self.estimator)
        X = self._check_input(X, reset=True)
        y = check_targets(self, y, X.shape[0], multi_output=True)
        weights = None if sample_weight is None else check_weights(sample_weight, len(y))
        if weights is not None:
            if not has_fit_parameter(model, "sample_weight"):
                raise ValueError(f"{type(model).__name__} does not support sample_weight.")
            fit_params["sample_weight"] = weights
        routed = self._route("fit", fit_params)
        stream, seed = random_streams(self.random_state, 2)
        if model.get_params(deep=False).get("random_state", 0) is None:
            model.set_params(random_state=int(seed[0]) >> 32)
        with single_threaded_blas():
            inliers = self._search(model, X, y, weights, routed, stream)
        self._call(model.fit, X, y, routed["fit"], np.flatnonzero(inliers))
        self.estimator_, self.inlier_mask_ = model, inliers
        return self

    def predict(self, X: Any, **params: Any) -> np.ndarray:
        """The predictions of `estimator_`."""
        self._require_fitted("estimator_")
        X = self._check_input(X, reset=False)
        return self.estimator_.predict(X, **self._route("predict", params)["predict"])

    def score(self, X: Any, y: Any, **params: Any) -> float:
        """The score of `estimator_` on all the given rows."""
        self._require_fitted("estimator_")
        X = self._check_input(X, reset=False)
        return self.estimator_.score(X, y, **self._route("score", params)["score"])

    def _search(
        self, model: Any, X: Any, y: np.ndarray, weights: Any, routed: Any, stream: np.ndarray
    ) -> np.ndarray:
        """The inliers of the trial that has the most; the score on them breaks a tie."""
        pool = np.arange(len(y)) if weights is None else np.flatnonzero(weights)
        size, threshold = self._sample_size(model, len(pool), X.shape[1]), self.residual_threshold
        if threshold is None:
            deviations = np.abs(y - _median(y, weights)).reshape(len(y), -1)
            threshold = _median(
                deviations.ravel(), None if weights is None else weights.repeat(deviations.shape[1])
            )
        self.n_trials_ = self.n_skips_no_inliers_ = 0
        self.n_skips_invalid_data_ = self.n_skips_invalid_model_ = 0
        best, most, best_score, limit = None, math.ulp(0), -math.inf, float(self.max_trials)
        total = len(y) if weights is None else weights.sum()
        while self.n_trials_ < limit:
            checkpoint()
            self.n_trials_ += 1
            if self._n_skips() > self.max_skips:
                break
            _draw(stream, pool, size)
            if not self._fit_sample(model, X, y, routed["fit"], pool[:size]):
                continue
            inliers = self._losses(y, model.predict(X)) <= threshold
            if weights is not None:
                inliers &= weights > 0
            support = np.count_nonzero(inliers) if weights is None else weights @ inliers
            if support < most:
                self.n_skips_no_inliers_ += 1
                continue
            rows = np.flatnonzero(inliers)
            score = (
                self._call(model.score, X, y, routed["score"], rows) if len(rows) > 1 else -math.inf
            )
            if support == most and score < best_score:
                continue
            best, most, best_score = inliers, float(support), score
            limit = min(limit, _trials_needed(most / total, size, self.stop_probability))
            if most >= self.stop_n_inliers or best_score >= self.stop_score:
                break
        return self._conclude(best)

    def _fit_sample(self, model: Any, X: Any, y: np.ndarray, params: Any, rows: np.ndarray) -> bool:
        if self.is_data_valid is not None and not self._call(self.is_data_valid, X, y, {}, rows):
            self.n_skips_invalid_data_ += 1
            return False
        self._call(model.fit, X, y, params, rows)
        if self.is_model_valid is not None and not self.is_model_valid(model, X[rows], y[rows]):
            self.n_skips_invalid_model_ += 1
            return False
        return True

    @staticmethod
    def _call(function: Any, X: Any, y: np.ndarray, params: Any, rows: np.ndarray) -> Any:
        """Call with some rows of X, of y, and of each parameter that has a value for every row."""
        taken = {
            name: np.asarray(value)[rows] if np.shape(value)[:1] == y.shape[:1] else value
            for name, value in params.items()
        }
        return function(_take(X, rows), _take(y, rows), **taken)

    def _losses(self, y: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        predicted = predicted.reshape(y.shape)
        if callable(self.loss):
            return self.loss(y, predicted)
        errors = np.abs(y - predicted) if self.loss == "absolute_error" else (y - predicted) ** 2
        return errors if errors.ndim == 1 else errors.sum(axis=1)

    def _sample_size(self, model: Any, n_rows: int, n_columns: int) -> int:
        if self.min_samples is None:
            if not isinstance(model, LinearRegression | BorrowedLinearRegression):
                raise ValueError(
                    f"`min_samples` needs to be explicitly set for {type(model).__name__}."
                )
            size = n_columns + 1
        elif self.min_samples < 1:
            size = max(1, math.ceil(self.min_samples * n_rows))
        else:
            size = int(self.min_samples)
        if size > n_rows:
            raise ValueError(f"`min_samples` is {size}, which is more than n_samples = {n_rows}.")
        return size

    def _n_skips(self) -> int:
        return self.n_skips_no_inliers_ + self.n_skips_invalid_data_ + self.n_skips_invalid_model_

    def _conclude(self, best: np.ndarray | None) -> np.ndarray:
        skipped = "RANSAC skipped more iterations than `max_skips`"
        too_many = self._n_skips() > self.max_skips
        if best is None:
            raise ValueError(
                f"{skipped if too_many else 'RANSAC could not find a valid consensus set'}: "
                f"{self.n_skips_no_inliers_} trials had no inliers (see `residual_threshold`), "
                f"{self.n_skips_invalid_data_} had invalid data, and "
                f"{self.n_skips_invalid_model_} an invalid model."
            )
        if too_many:
            warn(f"{skipped}, so it stopped early.", ConvergenceWarning)
        return best

    def _check_input(self, X: Any, reset: bool) -> Any:
        """Missing values are for the regressor to accept or refuse."""
        order = "C" if reset else None  # only the trials pick rows
        return check_features(self, X, reset=reset, order=order, sparse="csr", check_finite=False)

    def _route(self, method: str, params: dict[str, Any]) -> Any:
        if get_config()["enable_metadata_routing"]:
            return process_routing(self, method, **params).estimator
        if unrouted := params.keys() - {"sample_weight"}:
            raise ValueError(
                f"Passing {sorted(unrouted)} is only supported if enable_metadata_routing=True."
            )
        return {"fit": {}, "score": {}, method: params}

    def get_metadata_routing(self) -> MetadataRouter:
        """How metadata reaches the regressor's `fit`, `score` and `predict`."""
        mapping = MethodMapping().add(caller="fit", callee="score")
        for method in ("fit", "score", "predict"):
            mapping.add(caller=method, callee=method)
        default = (
            LinearRegression()
            .set_fit_request(sample_weight=True)
            .set_score_request(sample_weight=True)
        )
        model = default if self.estimator is None else self.estimator
        return MetadataRouter(owner=self).add(estimator=model, method_mapping=mapping)

    def _check_state(self) -> None:
        expect(hasattr(self.estimator_, "predict"), "estimator_ is not a regressor")
        expect_array("inlier_mask_", self.inlier_mask_, np.bool_, (None,))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = (
            self.estimator is None or get_tags(self.estimator).input_tags.sparse
        )
        return tags
