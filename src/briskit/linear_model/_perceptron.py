"""The first two learning machines: Rosenblatt's perceptron, and Widrow and Hoff's Adaline."""

from typing import Any

import numpy as np

from briskit._engines.blocks import as_source, write_squared_lengths
from briskit._engines.moments import Moments, column_moments
from briskit._engines.products import combine_rows, project
from briskit._engines.rows import Rows, shifted
from briskit._runtime.parameters import POSITIVE, one_of
from briskit._runtime.state import expect_array
from briskit._runtime.threads import single_threaded_blas
from briskit.linear_model import _sgd_loop as loop
from briskit.linear_model._sgd_base import DescentClassifier


class Perceptron(DescentClassifier):
    """The perceptron: for each row that is not on its own side, ``w += eta0 * y * x``.

    Parameters
    ----------
    eta0 : float, default=1.0
        The constant learning rate.
    penalty : {"l2", "l1", "elasticnet"} or None, default=None
    random_state : int or RandomState, default=0
    alpha, l1_ratio, fit_intercept, class_weight, shuffle, warm_start, n_jobs, verbose
        As for `SGDClassifier`.
    max_iter, tol, n_iter_no_change, early_stopping, validation_fraction
        As for `SGDClassifier`.

    Attributes
    ----------
    errors_ : list of int
        The rows that each epoch met on the wrong side, summed over the classes' problems.
    classes_, coef_, intercept_, loss_curve_, n_iter_, t_, n_features_in_, feature_names_in_
        As for `SGDClassifier`.
    """

    loss = "perceptron"

    def __init__(
        self,
        *,
        penalty: str | None = None,
        alpha: float = 0.0001,
        l1_ratio: float | None = 0.15,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | None = 1e-3,
        shuffle: bool = True,
        verbose: int = 0,
        eta0: float = 1.0,
        n_jobs: int | None = None,
        random_state: Any = 0,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        class_weight: Any = None,
        warm_start: bool = False,
    ) -> None:
        self.penalty = penalty
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.shuffle = shuffle
        self.verbose = verbose
        self.eta0 = eta0
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.class_weight = class_weight
        self.warm_start = warm_start


class Adaline(DescentClassifier):
    """The adaptive linear neuron: gradient descent on ``mean((y - X w - b)^2) / 2``, y = -1 or 1.

    Parameters
    ----------
    eta0 : float or "auto", default="auto"
        The constant learning rate. "auto" gives each column a rate that suits its spread and
        offset, so raw data converges. A number is used as it is, and may diverge.
    batch_size : int or None, default=None
        The rows in a step: None for all of them, and 1 for stochastic descent.
    max_iter : int, default=1000
        The most epochs of `fit`.
    tol : float or None, default=1e-5
        Stop after `n_iter_no_change` epochs that fail to beat the best loss by this much.
    n_iter_no_change, fit_intercept, class_weight, warm_start
        As for `SGDClassifier`.
    shuffle, random_state, n_jobs, verbose
        As for `SGDClassifier`.

    Attributes
    ----------
    loss_curve_ : list of float
        The loss in each epoch, summed over the classes' problems.
    classes_, coef_, intercept_, errors_, n_iter_, t_, n_features_in_, feature_names_in_
        As for `SGDClassifier`.
    """

    loss = "squared_error"
    _rules = DescentClassifier._rules | {"eta0": POSITIVE | one_of("auto")}
    _dtypes = (np.float64,)
    _moments: np.ndarray  # of the columns so far, for the "auto" rate

    def __init__(
        self,
        *,
        eta0: float | str = "auto",
        batch_size: int | None = None,
        max_iter: int = 1000,
        tol: float | None = 1e-5,
        n_iter_no_change: int = 5,
        fit_intercept: bool = True,
        shuffle: bool = True,
        class_weight: Any = None,
        warm_start: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.eta0 = eta0
        self.batch_size = batch_size
        self.max_iter = max_iter
        self.tol = tol
        self.n_iter_no_change = n_iter_no_change
        self.fit_intercept = fit_intercept
        self.shuffle = shuffle
        self.class_weight = class_weight
        self.warm_start = warm_start
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _start(self, rows: Rows, n_problems: int, coef: Any, intercept: Any) -> None:
        super()._start(rows, n_problems, coef, intercept)
        self._descent.intercept_rate = 1.0
        self._moments = np.empty((5, 0))

    def _descend(self, rows: Rows, table: np.ndarray, max_epochs: int, stops: bool) -> np.ndarray:
        """A rate for each column is the same as one rate on standardised columns."""
        if self.eta0 != "auto":
            return super()._descend(rows, table, max_epochs, stops)
        shift, scale = self._standardisation(rows)
        X = shifted(rows.X, shift)
        if rows.is_sparse:
            X.data /= scale[X.indices]
        else:
            X /= scale
        rows, descent = Rows(X, rows.y, rows.weights), self._descent
        with single_threaded_blas():
            heaviest_class = table[:, loop.POSITIVE_WEIGHT : loop.STEP].max(axis=1)
            table[:, loop.RATE] = 1 / (self._curvature(rows) * heaviest_class)
            descent.table[:, loop.INTERCEPT] += descent.raw @ shift
            descent.raw = descent.raw * scale
            try:
                return super()._descend(rows, table, max_epochs, stops)
            finally:
                descent.raw /= scale
                descent.table[:, loop.INTERCEPT] -= descent.raw @ shift

    def _standardisation(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        moments = column_moments(Rows(rows.X, None, rows.weights))
        if self._moments.size:
            moments += Moments(*self._moments)
        self._moments = np.array(list(vars(moments).values()))
        # A column whose mean outweighs its spread is mostly filled, so centring keeps X sparse.
        far = moments.weight * moments.mean**2 > moments.squares
        shift = moments.mean * far * self.fit_intercept
        spread = np.sqrt(moments.squares_about(shift) / moments.weight)
        reach = np.maximum(moments.high - shift, shift - moments.low)
        scale = np.maximum(spread, reach / 4)  # a rare column must not make its rows huge
        return shift, np.where(scale > 0, scale, 1)

    def _curvature(self, rows: Rows) -> float:
        """One over a stable rate: the loss's greatest curvature, plus a share of one row's."""
        weights, zeros = rows.weights_or_ones, np.zeros(rows.n_columns)
        vector = np.random.default_rng(0).uniform(size=(1, rows.n_columns + 1))
        for _ in range(10):  # the power method; twice the resulting rate would still be stable
            vector /= np.linalg.norm(vector)
            scores = project(rows.X, vector[:, :-1], vector[:, -1])
            vector = combine_rows(rows.X, scores * (weights / weights.sum())[:, None], zeros)
        overall = max(float(np.linalg.norm(vector)), 1.0)
        if self.batch_size is None:
            return overall
        lengths = np.empty(rows.n_rows)
        write_squared_lengths(as_source(rows.X), lengths)
        weights = weights if self.batch_size == 1 else weights / weights.mean()
        last_batch = rows.n_rows % self.batch_size or self.batch_size
        steepest = float((weights * (lengths + 1)).max())
        return max(
            overall + 4 * steepest / min(self.batch_size, rows.n_rows), steepest / last_batch / 2
        )

    def _check_state(self) -> None:
        super()._check_state()
        width = self.n_features_in_ if self._moments.size else 0
        expect_array("moments", self._moments, np.float64, (5, width))
