"""Bagging: the mean of members that are each fitted to a random draw of rows and features."""

from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn import get_config
from sklearn.base import ClassifierMixin, RegressorMixin, clone, is_classifier
from sklearn.metrics import r2_score
from sklearn.utils.metadata_routing import (
    MetadataRouter,
    MethodMapping,
    get_routing_for_object,
    process_routing,
)
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import has_fit_parameter

from briskit._runtime import parameters as rules
from briskit._runtime.inputs import check_weights
from briskit._runtime.notices import warn
from briskit._runtime.progress import Progress
from briskit._runtime.state import Derived, expect, expect_indices
from briskit._runtime.threads import parallel_map, thread_count
from briskit.ensemble._members import (
    AnyEnsemble,
    class_positions,
    member_seeds,
    member_trees,
    seeded_clone,
)
from briskit.ensemble._sampling import (
    RowSampler,
    draw_size,
    mean_out_of_bag,
    take,
    tree_sums_out_of_bag,
)
from briskit.tree._builder import streams_of
from briskit.tree._classes import DecisionTreeClassifier, DecisionTreeRegressor
from briskit.tree._predictor import Predictor


def _seed_with_two_classes(seed: int, sampler: RowSampler, codes: np.ndarray) -> int:
    """The seed, or a later one if its draw has one class only, which many classifiers refuse."""
    return next((own for own in range(seed, seed + 100) if np.ptp(codes[sampler.draw(own)])), seed)


class Bagging(AnyEnsemble):
    """What both kinds share. A subclass says what one member's `_opinion` of some rows is."""

    _rules = {
        "estimator": rules.has_methods("fit", "predict") | rules.NONE,
        "n_estimators": rules.integer(1),
        "max_samples": rules.NONE | rules.integer(1) | rules.fraction(),
        "max_features": rules.integer(1) | rules.fraction(),
        "bootstrap": rules.BOOLEAN,
        "bootstrap_features": rules.BOOLEAN,
        "oob_score": rules.BOOLEAN,
        "warm_start": rules.BOOLEAN,
        "n_jobs": rules.N_JOBS,
        "random_state": rules.RANDOM_STATE,
        "verbose": rules.VERBOSE,
    }
    _opinion: Any
    _score_out_of_bag: Any
    _samplers: list[RowSampler]
    _features: list[np.ndarray | None]  # None for all of them

    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int = 10,
        *,
        max_samples: float | None = None,
        max_features: float = 1.0,
        bootstrap: bool = True,
        bootstrap_features: bool = False,
        oob_score: bool = False,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.max_samples = max_samples
        self.max_features = max_features
        self.bootstrap = bootstrap
        self.bootstrap_features = bootstrap_features
        self.oob_score = oob_score
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **fit_params: Any) -> Self:
        """Fit the members. `fit_params` reach them by scikit-learn's metadata routing."""
        self._check_parameters()
        if self.oob_score and not self.bootstrap:
            raise ValueError("Out of bag estimation only available if bootstrap=True")
        if self.oob_score and self.warm_start:
            raise ValueError("Out of bag estimate only available if warm_start=False")
        if sample_weight is not None and not self.bootstrap:
            warn(
                f"When fitting {type(self).__name__} with sample_weight it is recommended to use "
                "bootstrap=True, got bootstrap=False: only then do weights act as repetitions."
            )
        self._fit(X, y, sample_weight, self._routed("fit", fit_params).get("fit", {}))
        return self

    def _outputs(self) -> tuple[list[Any], int | None]:
        return list(getattr(self, "classes_", ())), getattr(self, "n_outputs_", None)

    def _fit(self, X: Any, y: Any, sample_weight: Any, fit_params: dict[str, Any]) -> None:
        is_warm = self.warm_start and hasattr(self, "_seeds")
        old_outputs = self._outputs()
        if is_warm:
            if type(self._base()) is not type(self.estimator_):
                raise ValueError("With warm_start, estimator must be of the same class as before.")
            self.estimator_ = clone(self._base())
        X = self._read_any(X) if is_warm else self._start(X)
        y, targets = self._read_targets(y, X.shape[0])
        if is_warm and self._outputs() != old_outputs:
            raise ValueError("With warm_start, y must have the same classes and outputs as before.")
        weights = check_weights(sample_weight, len(y))
        size, n_present = draw_size(self.max_samples, weights), np.count_nonzero(weights)
        if size > n_present and not self.bootstrap:
            raise ValueError(
                f"Effective max_samples={size} must be <= n_samples={n_present} to be able to "
                "sample without replacement."
            )
        sampler, columns = RowSampler(weights, size, bool(self.bootstrap)), self._feature_sampler()
        weigh: Any
        builder, weigh = (
            self._builder(X, targets, weights) if self._members is None else (None, None)
        )
        takes_weights = has_fit_parameter(self.estimator_, "sample_weight")
        if get_config()["enable_metadata_routing"]:
            takes_weights = get_routing_for_object(self.estimator_).consumes(
                "fit", ["sample_weight"]
            )

        def fit_member(seed: int) -> tuple[Any, np.ndarray | None]:
            rows = sampler.draw(seed)
            features = None if columns is None else columns.draw(seed + 2**32)
            counts = np.bincount(rows, minlength=len(y)).astype(np.float64)
            if builder is not None:
                member = builder.grow(weigh(counts), streams_of(seed), features)
            elif takes_weights:
                member = seeded_clone(self.estimator_, seed)
                member.fit(take(X, None, features), y, sample_weight=counts, **fit_params)
            else:
                member = seeded_clone(self.estimator_, seed)
                own = {
                    name: take(value, rows) if np.shape(value)[:1] == y.shape[:1] else value
                    for name, value in fit_params.items()
                }
                member.fit(take(X, rows, features), y[rows], **own)
            progress.advance()
            return member, features

        seeds = member_seeds(self, self._seeds)
        if builder is None and is_classifier(self) and np.ptp(targets[weights > 0]):
            for i in range(len(self._seeds), len(seeds)):
                seeds[i] = _seed_with_two_classes(int(seeds[i]), sampler, targets)
        new_seeds = seeds[len(self._seeds) :].tolist()
        with Progress("Fitting members", len(new_seeds), self.verbose) as progress:
            results = parallel_map(
                fit_member, new_seeds, builder.n_jobs if builder else self._n_jobs()
            )
        self._samplers = (self._samplers if is_warm else []) + [sampler] * len(results)
        self._features = (self._features if is_warm else []) + [own for _, own in results]
        self._keep(seeds, [member for member, _ in results], builder)
        for name in ("oob_score_", "oob_decision_function_", "oob_prediction_"):
            self.__dict__.pop(name, None)
        if self.oob_score:
            means, scored = mean_out_of_bag(*self._sums_out_of_bag(X), weights > 0)
            self._score_out_of_bag(means, targets, scored)

    def _n_jobs(self) -> int | None:
        """Foreign members may keep global state, so by default they run one at a time."""
        parts = [self.estimator_, *self.estimator_.get_params().values()]
        modules = (type(part).__module__ for part in parts if hasattr(part, "predict"))
        is_ours = all(name.startswith(("briskit.", "sklearn.pipeline")) for name in modules)
        return self.n_jobs if is_ours or self.n_jobs is not None else 1

    def _feature_sampler(self) -> RowSampler | None:
        n_features, size = self.n_features_in_, self.max_features
        size = size if isinstance(size, Integral) else max(1, int(size * n_features))
        if size > n_features:
            raise ValueError("max_features must be <= n_features")
        if size == n_features and not self.bootstrap_features:
            return None
        return RowSampler(np.ones(n_features), int(size), bool(self.bootstrap_features))

    def _draw(self, member: int) -> np.ndarray:
        return self._samplers[member].draw(self._seeds[member])

    def _sums_out_of_bag(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        if self._members is None:
            return tree_sums_out_of_bag(self._packed(), X, self._draw, self.n_jobs)
        n_rows, n_slots = X.shape[0], self.n_classes_ if is_classifier(self) else self.n_outputs_
        sums, counts = np.zeros((n_rows, n_slots)), np.zeros(n_rows, int)
        for i, (member, features) in enumerate(zip(self._members, self._features, strict=True)):
            rows = np.flatnonzero(np.bincount(self._draw(i), minlength=n_rows) == 0)
            if len(rows):
                sums[rows] += self._opinion(member, take(X, rows, features), {})
                counts[rows] += 1
        return sums, counts

    def _packed(self) -> Predictor:
        return self._predictor.get(lambda: Predictor(self._trees))

    def _mean(self, X: Any, method: str, params: dict[str, Any], opinion: Any = None) -> np.ndarray:
        """The mean of the members' opinions."""
        X, routed = self._read_any(X), self._routed(method, params)
        if self._members is None:
            return self._packed().sums(X, self.n_jobs) / len(self._seeds)
        pairs, total = list(zip(self._members, self._features, strict=True)), 0.0
        ask, n_jobs = opinion or self._opinion, self._n_jobs()
        for first in range(0, len(pairs), batch := 2 * thread_count(n_jobs)):
            own = pairs[first : first + batch]
            answers = parallel_map(lambda p: ask(p[0], take(X, None, p[1]), routed), own, n_jobs)
            for answer in answers:
                total = total + answer
        return np.asarray(total) / len(pairs)

    def _routed(self, method: str, params: dict[str, Any]) -> dict[str, Any]:
        """The metadata for each method of the members."""
        if params and not get_config()["enable_metadata_routing"]:
            raise ValueError(
                f"Passing extra keyword arguments to {type(self).__name__}.{method} is only "
                "supported if enable_metadata_routing=True, which sklearn.set_config sets."
            )
        return process_routing(self, method, **params).estimator if params else {}

    def get_metadata_routing(self) -> Any:
        """Which of the members' methods receive the metadata given to each of ours."""
        asks_odds = is_classifier(self) and hasattr(self._base(), "predict_proba")
        mapping = MethodMapping()
        for caller in ("fit", "decision_function"):
            mapping.add(caller=caller, callee=caller)
        for caller in ("predict", "predict_proba", "predict_log_proba"):
            mapping.add(caller=caller, callee="predict_proba" if asks_odds else "predict")
        return MetadataRouter(owner=self).add(estimator=self._base(), method_mapping=mapping)

    def _tree_members(self) -> list[Any]:
        """Each tree, made to take only its own features, as scikit-learn's members do."""
        members = member_trees(self)
        for member, features in zip(members, self._features, strict=True):
            if features is None:
                continue
            trees, places = member._trees, np.full(self.n_features_in_ + 1, -1, np.int32)
            places[features] = np.arange(len(features))
            trees.feature, trees.n_features = places[trees.feature], len(features)
            member.n_features_in_, member._level_codes = len(features), Derived()
            vars(member).pop("feature_names_in_", None)
            if self.is_categorical_ is not None:
                member.is_categorical_ = self.is_categorical_[features]
                member.categories_ = [member.categories_[j] for j in features]
                trees.level_counts = trees.level_counts[features]
            member._adopt(trees)
        return members

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        self._require_fitted("_seeds")
        return [self._draw(member) for member in range(len(self._seeds))]

    @property
    def estimators_features_(self) -> list[np.ndarray]:
        self._require_fitted("_seeds")
        return [np.arange(self.n_features_in_) if own is None else own for own in self._features]

    def _check_state(self) -> None:
        super()._check_state()
        expect(len(self._samplers) == len(self._features) == len(self._seeds), "a draw is missing")
        expect(all(isinstance(each, RowSampler) for each in self._samplers), "a bad sampler")
        for features in self._features:
            if features is not None:
                expect_indices("features", features, self.n_features_in_)


def _members_decide(bagging: Any) -> bool:
    members = getattr(bagging, "_members", None)
    return hasattr(members[0] if members else bagging._base(), "decision_function")


class BaggingClassifier(ClassifierMixin, Bagging):
    """The mean probabilities, or else votes, of classifiers fitted to random draws (Breiman, 1996).

    Parameters
    ----------
    estimator : estimator, default=None
        None is a full-grown tree.
    n_estimators : int, default=10
        The number of members.
    max_samples : int or float, default=None
        How many rows each draws, with chances in proportion to their weights; a float is a share
        of the total weight, and None is all rows.
    max_features : int or float, default=1.0
        How many features each draws; a float is a share.
    bootstrap, bootstrap_features : bool, default=True and False
        Draw rows, and features, with replacement.
    oob_score : bool, default=False
        Score each row by the members that did not draw it.
    warm_start : bool, default=False
        Keep the members of the last fit, and add to them.
    n_jobs : int, default=None
        The most threads to use; None for all cores.
    random_state : int, RandomState or None, default=None
        Seeds the members and any draws.
    verbose : int, default=0
        Show a progress bar.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    n_classes_ : int
    estimator_ : the unfitted estimator that the members copy
    estimators_ : list of fitted estimators
    estimators_samples_, estimators_features_ : list of ndarray
        The rows and the features that each member drew.
    oob_score_ : float
        Only with `oob_score`, like the next.
    oob_decision_function_ : ndarray of shape (n_samples, n_classes)
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X had names.
    is_categorical_, categories_
        As for a tree, if the members are briskit's trees; otherwise None.
    """

    _default_estimator = DecisionTreeClassifier

    def _opinion(self, member: Any, X: Any, routed: dict[str, Any]) -> np.ndarray:
        shares = np.zeros((X.shape[0], self.n_classes_))
        if hasattr(member, "predict_proba"):  # its draw may have missed some classes
            own = class_positions(self.classes_, member.classes_)
            shares[:, own] = member.predict_proba(X, **routed.get("predict_proba", {}))
        else:
            ballots = class_positions(self.classes_, member.predict(X, **routed.get("predict", {})))
            shares[np.arange(len(shares)), ballots] = 1
        return shares

    def _score_out_of_bag(self, means: np.ndarray, codes: np.ndarray, scored: np.ndarray) -> None:
        self.oob_decision_function_ = means
        self.oob_score_ = (means.argmax(axis=1) == codes)[scored].mean() if scored.any() else np.nan

    def predict_proba(self, X: Any, **params: Any) -> np.ndarray:
        """The members' mean probabilities, or the shares of their votes if they give none."""
        return self._mean(X, "predict_proba", params)

    def predict_log_proba(self, X: Any, **params: Any) -> np.ndarray:
        """The logarithm of `predict_proba`."""
        shares = self._mean(X, "predict_log_proba", params)
        with np.errstate(divide="ignore"):
            return np.log(shares)

    def predict(self, X: Any, **params: Any) -> np.ndarray:
        """The most probable class of each row."""
        shares = self._mean(X, "predict", params)
        return self.classes_[shares.argmax(axis=1)]

    @available_if(_members_decide)
    def decision_function(self, X: Any, **params: Any) -> np.ndarray:
        """The mean of the members' decision functions."""

        def decide(member: Any, rows: Any, routed: dict[str, Any]) -> np.ndarray:
            if len(member.classes_) < self.n_classes_:
                raise ValueError("A member saw only some classes, so use predict_proba instead.")
            return member.decision_function(rows, **routed.get("decision_function", {}))

        return self._mean(X, "decision_function", params, decide)


class BaggingRegressor(RegressorMixin, Bagging):
    """The mean prediction of regressors fitted to random draws (Breiman, 1996).

    Parameters
    ----------
    estimator : estimator, default=None
        None is a full-grown tree.
    n_estimators : int, default=10
        The number of members.
    max_samples : int or float, default=None
        How many rows each draws, with chances in proportion to their weights; a float is a share
        of the total weight, and None is all rows.
    max_features : int or float, default=1.0
        How many features each draws; a float is a share.
    bootstrap, bootstrap_features : bool, default=True and False
        Draw rows, and features, with replacement.
    oob_score : bool, default=False
        Score each row by the members that did not draw it.
    warm_start : bool, default=False
        Keep the members of the last fit, and add to them.
    n_jobs : int, default=None
        The most threads to use; None for all cores.
    random_state : int, RandomState or None, default=None
        Seeds the members and any draws.
    verbose : int, default=0
        Show a progress bar.

    Attributes
    ----------
    estimator_ : the unfitted estimator that the members copy
    estimators_ : list of fitted estimators
    estimators_samples_, estimators_features_ : list of ndarray
        The rows and the features that each member drew.
    oob_score_ : float
        Only with `oob_score`, like the next.
    oob_prediction_ : ndarray of shape (n_samples[, n_outputs])
    n_outputs_ : int
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X had names.
    is_categorical_, categories_
        As for a tree, if the members are briskit's trees; otherwise None.
    """

    _default_estimator = DecisionTreeRegressor
    _takes_outputs = True

    def _opinion(self, member: Any, X: Any, routed: dict[str, Any]) -> np.ndarray:
        return np.reshape(member.predict(X, **routed.get("predict", {})), (-1, self.n_outputs_))

    def _score_out_of_bag(self, means: np.ndarray, y: np.ndarray, scored: np.ndarray) -> None:
        self.oob_prediction_ = means = means.reshape(y.shape)
        self.oob_score_ = r2_score(y[scored], means[scored]) if scored.any() else np.nan

    def predict(self, X: Any, **params: Any) -> np.ndarray:
        """The mean of the members' predictions."""
        means = self._mean(X, "predict", params)
        return means[:, 0] if self.n_outputs_ == 1 else means
