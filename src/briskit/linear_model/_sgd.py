"""Linear models fitted by stochastic, mini-batch or full-batch gradient descent."""

from typing import Any, Self

import numpy as np
from scipy.special import expit, log_expit, softmax
from sklearn.utils.metaestimators import available_if

from briskit._engines.rows import Rows
from briskit._runtime.inputs import check_targets
from briskit._runtime.parameters import one_of
from briskit.linear_model._base import LinearRegressor
from briskit.linear_model._sgd_base import (
    LOSSES,
    REGRESSION_LOSSES,
    DescentClassifier,
    GradientDescent,
)

_ONE_REGRESSION = np.array([[-1.0, 1.0, 1.0]])


class SGDClassifier(DescentClassifier):
    """A linear classifier that minimises ``mean(loss) + alpha * penalty`` by gradient descent.

    The steps depend on the units of the columns, so standardise them first.

    Parameters
    ----------
    loss : str, default="hinge"
        "hinge", "squared_hinge", "log_loss", "modified_huber", "perceptron", or a loss of
        `SGDRegressor`. Only "log_loss" and "modified_huber" give probabilities.
    penalty : {"l2", "l1", "elasticnet"} or None, default="l2"
    alpha : float, default=0.0001
        The strength of the penalty. It also sets the "optimal" rate.
    l1_ratio : float, default=0.15
        The share of "elasticnet" that is L1.
    fit_intercept : bool, default=True
    max_iter : int, default=1000
        The most epochs of `fit`.
    tol : float or None, default=1e-3
        Stop after `n_iter_no_change` epochs that fail to beat the best objective by this much.
    shuffle : bool, default=True
        Visit the rows in a new order in each epoch.
    verbose : int, default=0
        Show progress.
    epsilon : float, default=0.1
        The width of the "huber" and epsilon-insensitive losses.
    n_jobs : int, default=None
        The most threads, among which the classes are shared. None uses every core.
    random_state : int or RandomState, default=None
    learning_rate : str, default="optimal"
        The rate of step t. "constant": `eta0`. "optimal": ``1 / (alpha * (t + t0))``.
        "invscaling": ``eta0 / t**power_t``. "adaptive": `eta0`, divided by 5 at each stall.
        "pa1", "pa2": the passive-aggressive steps, with aggressiveness `eta0`.
    eta0 : float, default=0.01
    power_t : float, default=0.5
    early_stopping : bool, default=False
        Stop by the score on held-out rows, and not by the objective.
    validation_fraction : float, default=0.1
        The share of the rows to hold out.
    n_iter_no_change : int, default=5
    class_weight : dict or "balanced", default=None
    warm_start : bool, default=False
        Start `fit` from the previous weights.
    average : bool or int, default=False
        Return the mean of the weights over all steps, or from this step on.
    batch_size : int or None, default=1
        The rows in a step. None is full-batch gradient descent.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (n_classes, n_features), or (1, n_features) for two classes
    intercept_ : ndarray of shape (n_classes,) or (1,)
    loss_curve_ : list of float
        The mean loss in each epoch, without the penalty, summed over the classes' problems.
    errors_ : list of int
        The rows that each epoch met on the wrong side, summed likewise.
    n_iter_ : int
        The epochs of the latest call.
    t_ : float
        One more than the number of steps.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X had column names.
    """

    _rules = GradientDescent._rules | {"loss": one_of(*LOSSES)}

    def __init__(
        self,
        loss: str = "hinge",
        *,
        penalty: str | None = "l2",
        alpha: float = 0.0001,
        l1_ratio: float | None = 0.15,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | None = 1e-3,
        shuffle: bool = True,
        verbose: int = 0,
        epsilon: float = 0.1,
        n_jobs: int | None = None,
        random_state: Any = None,
        learning_rate: str = "optimal",
        eta0: float = 0.01,
        power_t: float = 0.5,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        class_weight: Any = None,
        warm_start: bool = False,
        average: int = False,
        batch_size: int | None = 1,
    ) -> None:
        self.loss = loss
        self.penalty = penalty
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.shuffle = shuffle
        self.verbose = verbose
        self.epsilon = epsilon
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.learning_rate = learning_rate
        self.eta0 = eta0
        self.power_t = power_t
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.class_weight = class_weight
        self.warm_start = warm_start
        self.average = average
        self.batch_size = batch_size

    def _has_probabilities(self) -> bool:
        if self.loss not in ("log_loss", "modified_huber"):
            raise AttributeError(f"probability estimates are not available for loss={self.loss!r}")
        return True

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> np.ndarray:
        """Each class's probability against the rest, scaled so that a row sums to 1."""
        scores = self.decision_function(X)
        if scores.ndim == 1:
            scores = np.stack((-scores, scores), axis=1)
        if self.loss == "log_loss":
            shares = expit(scores) if scores.shape[1] == 2 else softmax(log_expit(scores), axis=1)
        else:
            shares = np.clip((scores + 1) / 2, 0, 1)
            shares[~shares.any(axis=1)] = 1
            shares /= shares.sum(axis=1, keepdims=True)
        return shares

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))


class SGDRegressor(GradientDescent, LinearRegressor):
    """A linear regressor that minimises ``mean(loss) + alpha * penalty`` by gradient descent.

    The steps depend on the units of the columns, so standardise them first.

    Parameters
    ----------
    loss : str, default="squared_error"
        "squared_error" (halved), "huber", "epsilon_insensitive" or "squared_epsilon_insensitive".
    learning_rate : str, default="invscaling"
        A schedule of `SGDClassifier`.
    power_t : float, default=0.25
    penalty, alpha, l1_ratio, epsilon, eta0, fit_intercept, average, batch_size
        As for `SGDClassifier`.
    max_iter, tol, n_iter_no_change, early_stopping, validation_fraction
        As for `SGDClassifier`.
    shuffle, random_state, warm_start, verbose
        As for `SGDClassifier`.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_ : ndarray of shape (1,)
    loss_curve_ : list of float
        The mean loss in each epoch, without the penalty.
    n_iter_, t_, n_features_in_, feature_names_in_
        As for `SGDClassifier`.
    """

    _rules = GradientDescent._rules | {"loss": one_of(*REGRESSION_LOSSES)}

    def __init__(
        self,
        loss: str = "squared_error",
        *,
        penalty: str | None = "l2",
        alpha: float = 0.0001,
        l1_ratio: float | None = 0.15,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | None = 1e-3,
        shuffle: bool = True,
        verbose: int = 0,
        epsilon: float = 0.1,
        random_state: Any = None,
        learning_rate: str = "invscaling",
        eta0: float = 0.01,
        power_t: float = 0.25,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        warm_start: bool = False,
        average: int = False,
        batch_size: int | None = 1,
    ) -> None:
        self.loss = loss
        self.penalty = penalty
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.shuffle = shuffle
        self.verbose = verbose
        self.epsilon = epsilon
        self.random_state = random_state
        self.learning_rate = learning_rate
        self.eta0 = eta0
        self.power_t = power_t
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.warm_start = warm_start
        self.average = average
        self.batch_size = batch_size

    def fit(
        self,
        X: Any,
        y: Any,
        coef_init: Any = None,
        intercept_init: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """Fit to dense or sparse X and targets y, from zero or from the given weights."""
        self._check_parameters()
        rows = self._rows(X, y, sample_weight, first=True)
        self._start(rows, 1, coef_init, intercept_init)
        self._train(rows, _ONE_REGRESSION, whole=True)
        return self

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Run one epoch over a batch."""
        first = self._begin_partial_fit()
        rows = self._rows(X, y, sample_weight, first)
        if first:
            self._start(rows, 1, None, None)
        else:
            self._resume()
        self._train(rows, _ONE_REGRESSION, whole=False)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Predictions of shape (n_rows,)."""
        return self._scores(X)[:, 0]

    def _rows(self, X: Any, y: Any, sample_weight: Any, first: bool) -> Rows:
        X, weights = self._check_batch(X, sample_weight, first)
        return Rows(X, check_targets(self, y, X.shape[0]), weights)
