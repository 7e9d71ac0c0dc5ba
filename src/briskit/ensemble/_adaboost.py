"""AdaBoost: each member is fitted with more weight on the rows that the last got wrong."""

import itertools
import math
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils.validation import has_fit_parameter

from briskit._engines.losses import softmax
from briskit._runtime import parameters as rules
from briskit._runtime.inputs import check_weights
from briskit._runtime.state import expect, expect_array
from briskit._runtime.threads import checkpoint, map_chunks
from briskit.ensemble._members import (
    AnyEnsemble,
    class_positions,
    mean_importances,
    member_seeds,
    seeded_clone,
)
from briskit.ensemble._sampling import RowSampler, take
from briskit.tree._builder import streams_of
from briskit.tree._classes import DecisionTreeClassifier, DecisionTreeRegressor
from briskit.tree._predictor import Predictor

_RULES = {
    "estimator": rules.has_methods("fit", "predict") | rules.NONE,
    "n_estimators": rules.integer(1),
    "learning_rate": rules.POSITIVE,
    "random_state": rules.RANDOM_STATE,
}
_LEAST_SHARE = np.finfo(np.float64).eps  # a row's weight stays above this, or it could never return


def _leading_classes(sizes: Any, slots: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The first of the most probable classes of each leaf, from its entries."""
    starts = np.cumsum(sizes) - sizes
    is_top = shares == np.repeat(np.maximum.reduceat(shares, starts), sizes)
    return np.minimum.reduceat(np.where(is_top, slots, slots.max()), starts)


class AdaBoost(AnyEnsemble):
    """The loop of both kinds. Subclasses fit one member, and measure its loss on each row."""

    _takes_images = True
    _fit_member: Any
    _chance_error: Any
    _vote_weight: Any

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the members one after another."""
        self._check_parameters()
        X = self._start(X)
        y, targets = self._read_targets(y, X.shape[0])
        weights = check_weights(sample_weight, len(y))
        trees = self._builder(X, targets, weights) if self._members is None else None
        self._boost((X, y, targets), weights / weights.max(), trees)
        return self

    def _boost(self, data: Any, weights: np.ndarray, trees: Any) -> None:
        self.estimator_weights_ = np.zeros(self.n_estimators)
        self.estimator_errors_ = np.ones(self.n_estimators)
        floor = _LEAST_SHARE * weights / weights.sum()
        seeds = member_seeds(self)
        members: list[Any] = []
        for turn, seed in enumerate(seeds):
            checkpoint()
            weights = np.maximum(weights / weights.sum(), floor)
            member, losses = self._fit_member(data, weights, seed, trees)
            error = float((weights * losses).sum() / weights.sum())
            is_useless = error > 0 and error >= self._chance_error() * (1 - 1e-12)
            if is_useless and members:
                break
            members.append(member)
            self.estimator_errors_[turn] = error
            if error == 0 or is_useless:
                self._end_with(turn, is_useless)
                break
            self.estimator_weights_[turn] = weight = self.learning_rate * self._vote_weight(error)
            # The textbook raises the weights of errors. Lowering the others cannot overflow.
            if losses.dtype == bool:
                weights *= np.where(losses, 1.0, math.exp(-weight))
            else:
                weights *= np.exp(weight * (losses - losses.max()))
        self._keep(seeds[: len(members)], members, trees and trees[0])

    def _end_with(self, turn: int, is_useless: bool) -> None:
        self.estimator_weights_[turn] = 1.0

    def _leaf_trees(self) -> np.ndarray:
        """The tree to which each stored leaf belongs."""
        return np.repeat(np.arange(len(self._trees)), self._trees.node_counts // 2 + 1)

    @property
    def feature_importances_(self) -> np.ndarray:
        return mean_importances(self.estimators_, self.estimator_weights_[: len(self._seeds)])

    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        """`score` after each member."""
        metric = accuracy_score if hasattr(self, "classes_") else r2_score
        for predicted in self.staged_predict(X):
            yield metric(y, predicted, sample_weight=sample_weight)

    def _check_state(self) -> None:
        super()._check_state()
        expect_array("estimator_weights_", self.estimator_weights_, np.float64, (None,))
        expect(len(self.estimator_weights_) >= len(self._seeds), "a member has no weight")


class AdaBoostClassifier(ClassifierMixin, AdaBoost):
    """Discrete AdaBoost for K classes: SAMME (Zhu et al., 2009).

    A member of weighted error e votes with the weight
    ``a = learning_rate * (log((1 - e) / e) + log(K - 1))``, and the weights of the rows that it
    gets wrong grow by ``exp(a)``.

    Parameters
    ----------
    estimator : classifier that takes `sample_weight`, default=None
        None is a tree of depth 1.
    n_estimators : int, default=50
        The most members; a perfect or useless one ends the fit.
    learning_rate : float, default=1.0
        Multiplies each member's weight.
    random_state : int, RandomState or None, default=None
        Seeds the members and any draws.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    n_classes_ : int
    estimator_ : the unfitted estimator that the members copy
    estimators_ : list of fitted estimators
    estimator_weights_, estimator_errors_ : ndarray of shape (n_estimators,)
        0 and 1 after the last member.
    feature_importances_ : ndarray of shape (n_features,)
        The weighted mean of the members', if they have any.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X had names.
    is_categorical_, categories_
        As for a tree, if the members are briskit's trees; otherwise None.
    """

    _rules = _RULES

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_estimators: int = 50,
        learning_rate: float = 1.0,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.random_state = random_state

    def _default_estimator(self) -> Any:
        return DecisionTreeClassifier(max_depth=1)

    def _fit_member(self, data: Any, weights: np.ndarray, seed: int, trees: Any) -> Any:
        X, y, codes = data
        if trees is None:
            if not has_fit_parameter(self.estimator_, "sample_weight"):
                raise ValueError(f"{type(self.estimator_).__name__} doesn't support sample_weight.")
            member = seeded_clone(self.estimator_, seed)
            member.fit(X, y, sample_weight=weights.copy())
            return member, member.predict(X) != y
        builder, weigh = trees
        own = weigh(weights)
        part = builder.grow(own, streams_of(seed))
        if "leaf_sizes" in part and (own is weights or own.all()):
            leading = _leading_classes(part["leaf_sizes"], part["leaf_slots"], part["leaf_values"])
            return part, leading[builder.row_leaves()] != codes
        return part, Predictor(builder.assemble([part])).sums(X).argmax(axis=1) != codes

    def _chance_error(self) -> float:
        return 1 - 1 / self.n_classes_

    def _vote_weight(self, error: float) -> float:
        return math.log((1 - error) / error) + math.log(self.n_classes_ - 1)

    def _end_with(self, turn: int, is_useless: bool) -> None:
        if is_useless:
            raise ValueError(
                "The first member of AdaBoostClassifier is no better, or worse than random, so "
                "the ensemble cannot be fit. Use a stronger estimator."
            )
        super()._end_with(turn, is_useless)

    def _packed(self) -> Predictor:
        def pack() -> Predictor:
            leading = _leading_classes(*self._trees.leaf_entries())
            votes = np.ones_like(leading, int), leading, self.estimator_weights_[self._leaf_trees()]
            return Predictor(self._trees, votes)

        return self._predictor.get(pack)

    def _decisions(self, X: Any, staged: bool) -> Iterator[np.ndarray]:
        """A vote counts 1 for its class and -1 / (K - 1) for each other; their weighted means."""
        X = self._read_any(X)
        n_members, n_classes = len(self._seeds), self.n_classes_
        votes = np.zeros((X.shape[0], n_classes))
        for first, stop in itertools.pairwise(range(0, n_members + 1, 1 if staged else n_members)):
            if self._members is None:
                self._packed().sums(X, None, range(first, stop), votes)
            for turn in range(first, stop) if self._members else ():
                ballots = class_positions(self.classes_, self._members[turn].predict(X))
                votes[np.arange(len(votes)), ballots] += self.estimator_weights_[turn]
            shares = votes / self.estimator_weights_[:stop].sum()
            if n_classes == 2:
                yield 2 * (shares[:, 1] - shares[:, 0])
            else:
                yield (n_classes * shares - 1) / max(n_classes - 1, 1)

    def _predict_from(self, decisions: np.ndarray) -> np.ndarray:
        return self.classes_.take(
            decisions > 0 if decisions.ndim == 1 else decisions.argmax(axis=1)
        )

    def _probabilities_from(self, decisions: np.ndarray) -> np.ndarray:
        if decisions.ndim == 1:
            scores = np.column_stack([-decisions, decisions]) / 2
        else:
            scores = decisions / max(self.n_classes_ - 1, 1)
        softmax(scores, scores)
        return scores

    def decision_function(self, X: Any) -> np.ndarray:
        """Each class's mean vote, or for two classes the second's lead over the first."""
        return next(self._decisions(X, staged=False))

    def predict(self, X: Any) -> np.ndarray:
        """The class with the most weighted votes."""
        return self._predict_from(self.decision_function(X))

    def predict_proba(self, X: Any) -> np.ndarray:
        """The softmax of the mean votes over K - 1. It ranks well, but is not calibrated."""
        return self._probabilities_from(self.decision_function(X))

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithm of `predict_proba`."""
        return np.log(self.predict_proba(X))

    def staged_decision_function(self, X: Any) -> Iterator[np.ndarray]:
        """`decision_function` after each member."""
        yield from self._decisions(X, staged=True)

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """`predict` after each member."""
        yield from map(self._predict_from, self._decisions(X, staged=True))

    def staged_predict_proba(self, X: Any) -> Iterator[np.ndarray]:
        """`predict_proba` after each member."""
        yield from map(self._probabilities_from, self._decisions(X, staged=True))


class AdaBoostRegressor(RegressorMixin, AdaBoost):
    """AdaBoost.R2 (Drucker, 1997): the weighted median of members fitted to weighted draws.

    With losses scaled to [0, 1] and of weighted mean e, a member has the weight
    ``a = learning_rate * log((1 - e) / e)``, and each row's weight grows by ``exp(a * loss)``.

    Parameters
    ----------
    estimator : regressor, default=None
        None is a tree of depth 3.
    n_estimators : int, default=50
        The most members; a perfect or useless one ends the fit.
    learning_rate : float, default=1.0
        Multiplies each member's weight.
    loss : {"linear", "square", "exponential"}, default="linear"
        With r a row's error over the largest: r, ``r**2`` or ``1 - exp(-r)``.
    random_state : int, RandomState or None, default=None
        Seeds the members and any draws.

    Attributes
    ----------
    estimator_ : the unfitted estimator that the members copy
    estimators_ : list of fitted estimators
    estimator_weights_, estimator_errors_ : ndarray of shape (n_estimators,)
        0 and 1 after the last member.
    feature_importances_ : ndarray of shape (n_features,)
        The weighted mean of the members', if they have any.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X had names.
    is_categorical_, categories_
        As for a tree, if the members are briskit's trees; otherwise None.
    """

    _rules = _RULES | {"loss": rules.one_of("linear", "square", "exponential")}

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_estimators: int = 50,
        learning_rate: float = 1.0,
        loss: str = "linear",
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.loss = loss
        self.random_state = random_state

    def _default_estimator(self) -> Any:
        return DecisionTreeRegressor(max_depth=3)

    def _fit_member(self, data: Any, weights: np.ndarray, seed: int, trees: Any) -> Any:
        X, y, _ = data
        sampler = RowSampler(weights, int(np.count_nonzero(weights)), replace=True)
        if trees is None:
            rows, member = sampler.draw(seed), seeded_clone(self.estimator_, seed)
            member.fit(take(X, rows), y[rows])
            predicted = member.predict(X)
        else:
            member = trees[0].grow(sampler.counts([seed]), streams_of(seed))
            predicted = Predictor(trees[0].assemble([member])).sums(X)[:, 0]
        errors = np.abs(predicted - y) * (weights > 0)
        errors /= errors.max() or 1.0
        if self.loss == "exponential":
            return member, -np.expm1(-errors)
        return member, errors**2 if self.loss == "square" else errors

    def _chance_error(self) -> float:
        return 0.5

    def _vote_weight(self, error: float) -> float:
        return math.log((1 - error) / error)

    def _opinions(self, X: Any) -> np.ndarray:
        """Each member's predictions, of shape (n_samples, n_members)."""
        if self._members is not None:
            return np.column_stack([member.predict(X) for member in self._members])

        def pack() -> Predictor:
            sizes, _, values = self._trees.leaf_entries()
            return Predictor(self._trees, (sizes, self._leaf_trees(), values), len(self._trees))

        return self._predictor.get(pack).sums(X)

    def _median(self, opinions: np.ndarray) -> np.ndarray:
        def of_rows(start: int, stop: int) -> np.ndarray:
            own, rows = opinions[start:stop], np.arange(stop - start)
            order = np.argsort(own, axis=1)
            reached = np.cumsum(self.estimator_weights_[order], axis=1)
            return own[rows, order[rows, (reached >= reached[:, -1:] / 2).argmax(axis=1)]]

        return np.concatenate(map_chunks(of_rows, len(opinions), 30 * opinions.shape[1]))

    def predict(self, X: Any) -> np.ndarray:
        """The weighted median of the members' predictions."""
        return self._median(self._opinions(self._read_any(X)))

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """`predict` after each member."""
        opinions = self._opinions(self._read_any(X))
        for count in range(1, opinions.shape[1] + 1):
            yield self._median(opinions[:, :count])
