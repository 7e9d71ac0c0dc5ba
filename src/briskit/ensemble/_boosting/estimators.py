"""The public classes of histogram gradient boosting."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.base import ClassifierMixin, RegressorMixin

from briskit._engines.losses import softmax
from briskit._runtime import parameters as rules
from briskit._runtime.inputs import (
    check_labels,
    check_targets,
    check_weights,
    class_weights,
    encode_labels,
)
from briskit._runtime.state import expect
from briskit.ensemble._boosting import objectives
from briskit.ensemble._boosting.fitting import RULES, Boosting

_REGRESSION_LOSSES = {
    "squared_error": objectives.SQUARED,
    "absolute_error": objectives.PINBALL,
    "quantile": objectives.PINBALL,
    "poisson": objectives.POISSON,
    "gamma": objectives.GAMMA,
}


class HistGradientBoostingRegressor(RegressorMixin, Boosting):
    """Gradient-boosted regression trees on binned features.

    Each round adds `learning_rate` times the tree whose leaf values v minimise the second-order
    expansion of ``sum(w * loss(y, score + v)) + l2_regularization * sum(v**2) / 2``.

    Parameters
    ----------
    loss : {"squared_error", "absolute_error", "quantile", "poisson", "gamma"}
        "squared_error" by default. The last two predict ``exp(score)``.
    quantile : float, default=None
        The quantile that ``loss="quantile"`` predicts.
    learning_rate : float, default=0.1
        The share of each tree's step that is taken.
    max_iter : int, default=100
        The most rounds.
    max_leaf_nodes : int or None, default=31
        Each tree makes its best split first, up to this many leaves.
    max_depth : int, default=None
        The most splits on the way to a leaf.
    min_samples_leaf : int, default=20
        The fewest rows in a leaf.
    l2_regularization : float, default=0.0
        The penalty on leaf values.
    max_features : float, default=1.0
        The share of the features, drawn at random, that each split considers.
    subsample : float, default=1.0
        Each row's chance to take part in growing a tree.
    max_bins : int, default=255
        The most bins of a numeric feature, beside one for missing values.
    categorical_features : "from_dtype", array-like or None, default="from_dtype"
        The columns to split by subsets of their levels: those of a DataFrame's category dtype,
        or the given names, positions or mask. They may have any number of levels.
    monotonic_cst : array-like of shape (n_features,) or dict, default=None
        1 or -1 where the prediction may only rise or fall with a feature, else 0.
    interaction_cst : "pairwise", "no_interactions" or list of sets of int, default=None
        The sets of features that may share a branch; those not named form one more set.
    warm_start : bool, default=False
        Keep the trees of the last fit, and add to them.
    early_stopping : "auto" or bool, default="auto"
        "auto" stops early with more than 10,000 rows, or when `fit` is given `X_val`.
    scoring : str, callable or None, default="loss"
        What early stopping watches: the loss, a scorer, or for None the `score` method.
    validation_fraction : float, int or None, default=0.1
        The share or number of rows held out for early stopping; None watches the training rows.
    n_iter_no_change : int, default=10
        Stop after this many rounds without improvement.
    tol : float, default=1e-7
        The least change that counts as improvement.
    verbose : int, default=0
        Show a progress bar.
    random_state : int, RandomState or None, default=None
        Draws the held-out rows, the subsamples and the features.

    Attributes
    ----------
    n_iter_ : int
        The number of rounds.
    n_trees_per_iteration_ : int
    do_early_stopping_ : bool
    train_score_, validation_score_ : ndarray of shape (n_iter_ + 1,)
        The score (minus the loss) before each round and after the last; empty if not watched.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X had names.
    is_categorical_ : ndarray of shape (n_features,) or None
    categories_ : list or None
        The sorted levels of each categorical feature, None for a numeric one.
    """

    _rules = RULES | {
        "loss": rules.one_of(*_REGRESSION_LOSSES),
        "quantile": rules.number(0, 1, "()") | rules.NONE,
    }

    def __init__(
        self,
        loss: str = "squared_error",
        *,
        quantile: float | None = None,
        learning_rate: float = 0.1,
        max_iter: int = 100,
        max_leaf_nodes: int | None = 31,
        max_depth: int | None = None,
        min_samples_leaf: int = 20,
        l2_regularization: float = 0.0,
        max_features: float = 1.0,
        subsample: float = 1.0,
        max_bins: int = 255,
        categorical_features: Any = "from_dtype",
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        warm_start: bool = False,
        early_stopping: str | bool = "auto",
        scoring: Any = "loss",
        validation_fraction: float | None = 0.1,
        n_iter_no_change: int = 10,
        tol: float = 1e-7,
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self.loss = loss
        self.quantile = quantile
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.max_leaf_nodes = max_leaf_nodes
        self.max_depth = max_depth
        self.min_samples_leaf = min_samples_leaf
        self.l2_regularization = l2_regularization
        self.max_features = max_features
        self.subsample = subsample
        self.max_bins = max_bins
        self.categorical_features = categorical_features
        self.monotonic_cst = monotonic_cst
        self.interaction_cst = interaction_cst
        self.warm_start = warm_start
        self.early_stopping = early_stopping
        self.scoring = scoring
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state

    def _loss_code(self) -> tuple[int, float]:
        if self.loss != "quantile":
            return _REGRESSION_LOSSES[self.loss], 0.5
        if self.quantile is None:
            raise rules.ParameterError("loss='quantile' needs a quantile between 0 and 1.")
        return objectives.PINBALL, float(self.quantile)

    def _read_rows(self, y: Any, weights: np.ndarray, reset: bool) -> tuple[np.ndarray, np.ndarray]:
        targets = check_targets(self, y, len(weights))
        self.n_trees_per_iteration_ = 1
        if self.loss == "gamma" and targets.min() <= 0:
            raise ValueError("loss='gamma' requires strictly positive y.")
        if self.loss == "poisson" and (targets.min() < 0 or (reset and targets @ weights <= 0)):
            raise ValueError("loss='poisson' requires non-negative y and sum(y) > 0.")
        return targets, weights

    def _labels_of(self, targets: np.ndarray) -> np.ndarray:
        return targets

    def _predict_from(self, scores: np.ndarray) -> np.ndarray:
        return scores[:, 0] if self._link <= objectives.PINBALL else np.exp(scores[:, 0])

    def predict(self, X: Any) -> np.ndarray:
        """The predicted value of each row."""
        return self._predict_from(self._scores(X))

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """`predict` after each round."""
        yield from map(self._predict_from, self._staged_scores(X))


class HistGradientBoostingClassifier(ClassifierMixin, Boosting):
    """Gradient-boosted trees on binned features, for the log loss.

    Each round adds, to the log odds or to each class's score, `learning_rate` times the tree whose
    leaf values v minimise the second-order expansion of
    ``-sum(w * log(p(y | score + v))) + l2_regularization * sum(v**2) / 2``.

    Parameters
    ----------
    loss : "log_loss"
    learning_rate : float, default=0.1
        The share of each tree's step that is taken.
    max_iter : int, default=100
        The most rounds.
    max_leaf_nodes : int or None, default=31
        Each tree makes its best split first, up to this many leaves.
    max_depth : int, default=None
        The most splits on the way to a leaf.
    min_samples_leaf : int, default=20
        The fewest rows in a leaf.
    l2_regularization : float, default=0.0
        The penalty on leaf values.
    max_features : float, default=1.0
        The share of the features, drawn at random, that each split considers.
    subsample : float, default=1.0
        Each row's chance to take part in growing a tree.
    max_bins : int, default=255
        The most bins of a numeric feature, beside one for missing values.
    categorical_features : "from_dtype", array-like or None, default="from_dtype"
        The columns to split by subsets of their levels: those of a DataFrame's category dtype,
        or the given names, positions or mask. They may have any number of levels.
    monotonic_cst : array-like of shape (n_features,) or dict, default=None
        1 or -1 where the prediction may only rise or fall with a feature, else 0.
    interaction_cst : "pairwise", "no_interactions" or list of sets of int, default=None
        The sets of features that may share a branch; those not named form one more set.
    warm_start : bool, default=False
        Keep the trees of the last fit, and add to them.
    early_stopping : "auto" or bool, default="auto"
        "auto" stops early with more than 10,000 rows, or when `fit` is given `X_val`.
    scoring : str, callable or None, default="loss"
        What early stopping watches: the loss, a scorer, or for None the `score` method.
    validation_fraction : float, int or None, default=0.1
        The share or number of rows held out for early stopping; None watches the training rows.
    n_iter_no_change : int, default=10
        Stop after this many rounds without improvement.
    tol : float, default=1e-7
        The least change that counts as improvement.
    verbose : int, default=0
        Show a progress bar.
    random_state : int, RandomState or None, default=None
        Draws the held-out rows, the subsamples and the features.
    class_weight : dict, "balanced" or None, default=None
        Multiplies the weights of each class's rows.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    n_iter_ : int
        The number of rounds.
    n_trees_per_iteration_ : int
    do_early_stopping_ : bool
    train_score_, validation_score_ : ndarray of shape (n_iter_ + 1,)
        The score (minus the loss) before each round and after the last; empty if not watched.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X had names.
    is_categorical_ : ndarray of shape (n_features,) or None
    categories_ : list or None
        The sorted levels of each categorical feature, None for a numeric one.
    """

    _rules = RULES | {"loss": rules.one_of("log_loss"), "class_weight": rules.CLASS_WEIGHT}

    def __init__(
        self,
        loss: str = "log_loss",
        *,
        learning_rate: float = 0.1,
        max_iter: int = 100,
        max_leaf_nodes: int | None = 31,
        max_depth: int | None = None,
        min_samples_leaf: int = 20,
        l2_regularization: float = 0.0,
        max_features: float = 1.0,
        subsample: float = 1.0,
        max_bins: int = 255,
        categorical_features: Any = "from_dtype",
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        warm_start: bool = False,
        early_stopping: str | bool = "auto",
        scoring: Any = "loss",
        validation_fraction: float | None = 0.1,
        n_iter_no_change: int = 10,
        tol: float = 1e-7,
        verbose: int = 0,
        random_state: Any = None,
        class_weight: Any = None,
    ) -> None:
        self.loss = loss
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.max_leaf_nodes = max_leaf_nodes
        self.max_depth = max_depth
        self.min_samples_leaf = min_samples_leaf
        self.l2_regularization = l2_regularization
        self.max_features = max_features
        self.subsample = subsample
        self.max_bins = max_bins
        self.categorical_features = categorical_features
        self.monotonic_cst = monotonic_cst
        self.interaction_cst = interaction_cst
        self.warm_start = warm_start
        self.early_stopping = early_stopping
        self.scoring = scoring
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state
        self.class_weight = class_weight

    def _loss_code(self) -> tuple[int, float]:
        return objectives.MULTICLASS if len(self.classes_) > 2 else objectives.BINARY, 0.5

    def _read_rows(self, y: Any, weights: np.ndarray, reset: bool) -> tuple[np.ndarray, np.ndarray]:
        classes, codes = encode_labels(check_labels(self, y, len(weights)))
        if reset:
            self.classes_ = classes
            self.n_trees_per_iteration_ = len(classes) if len(classes) > 2 else 1
        else:
            known = {label: code for code, label in enumerate(self.classes_.tolist())}
            if new := [label for label in classes.tolist() if label not in known]:
                raise ValueError(f"y contains labels that the model has not trained on: {new}.")
            codes = np.array([known[label] for label in classes.tolist()])[codes]
        if self.class_weight is not None:
            weights = (
                weights * class_weights(self.class_weight, self.classes_, codes, weights)[codes]
            )
            weights = check_weights(weights, len(weights))
        return 1.0 * codes if len(self.classes_) > 2 else 2.0 * codes - 1, weights

    def _labels_of(self, targets: np.ndarray) -> np.ndarray:
        return self.classes_[np.maximum(targets, 0).astype(np.intp)]

    def _decisions_from(self, scores: np.ndarray) -> np.ndarray:
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def _probabilities_from(self, scores: np.ndarray) -> np.ndarray:
        if len(self.classes_) == 1:
            return np.ones_like(scores)
        if len(self.classes_) == 2:
            return expit(scores * (-1, 1))
        probabilities = np.empty_like(scores)
        softmax(scores, probabilities)
        return probabilities

    def _predict_from(self, scores: np.ndarray) -> np.ndarray:
        is_binary = len(self.classes_) == 2
        return self.classes_.take(scores[:, 0] > 0 if is_binary else scores.argmax(axis=1))

    def decision_function(self, X: Any) -> np.ndarray:
        """The log odds of the second of two classes, or each class's score."""
        return self._decisions_from(self._scores(X))

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each class, of shape (n_samples, n_classes)."""
        return self._probabilities_from(self._scores(X))

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class of each row."""
        return self._predict_from(self._scores(X))

    def staged_decision_function(self, X: Any) -> Iterator[np.ndarray]:
        """`decision_function` after each round."""
        yield from map(self._decisions_from, self._staged_scores(X))

    def staged_predict_proba(self, X: Any) -> Iterator[np.ndarray]:
        """`predict_proba` after each round."""
        yield from map(self._probabilities_from, self._staged_scores(X))

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """`predict` after each round."""
        yield from map(self._predict_from, self._staged_scores(X))

    def _check_state(self) -> None:
        super()._check_state()
        n_classes = len(self.classes_)
        expect(len(self._baseline) == (n_classes if n_classes > 2 else 1), "the classes do not fit")
