"""Support vector regression."""

from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin

from briskit._runtime.inputs import check_targets, check_weights
from briskit._runtime.parameters import NON_NEGATIVE
from briskit._runtime.progress import Progress
from briskit._runtime.threads import single_threaded_blas
from briskit.svm._base import KernelMachine
from briskit.svm._batch import Problems, Solutions
from briskit.svm._solver import solve_dual


class SVR(RegressorMixin, KernelMachine):
    """Kernel regression that ignores errors within a tube.

    It minimises ``½ |w|² + C Σ weight · max(0, |y - w·φ(x) - b| - epsilon)``, where
    ``φ(a)·φ(b)`` is the kernel.

    Parameters
    ----------
    kernel : {"rbf", "linear", "poly", "sigmoid", "precomputed"} or callable, default="rbf"
        As in `SVC`.
    degree : int, default=3
        The degree of the polynomial kernel.
    gamma : {"scale", "auto"} or float, default="scale"
        "scale" is ``1 / (n_features * X.var())`` and "auto" is ``1 / n_features``.
    coef0 : float, default=0.0
        The constant of the polynomial and sigmoid kernels.
    tol : float, default=1e-3
        The largest violation of the optimality conditions that is left. It is relative to the
        targets' standard deviation where that is below 1.
    C : float, default=1.0
        The price of an error outside the tube, in the units of y. Less is smoother.
    epsilon : float, default=0.1
        Half the width of the tube, in the units of y.
    shrinking : bool, default=True
        Solve a large problem a working set at a time, which is faster.
    cache_size : float, default=200
        Megabytes for rows of the kernel matrix.
    verbose : bool, default=False
        Show a progress bar.
    max_iter : int, default=-1
        The most steps. -1 allows ten million, or 100 for each row if that is more.

    Attributes
    ----------
    support_ : ndarray of shape (n_SV,)
        The rows that are support vectors.
    support_vectors_ : ndarray or sparse matrix of shape (n_SV, n_features)
        Their values; empty for a precomputed kernel.
    n_support_ : ndarray of shape (1,)
        Their number.
    dual_coef_ : ndarray or sparse matrix of shape (1, n_SV)
        Their coefficients.
    coef_ : ndarray or sparse matrix of shape (1, n_features)
        w, for the linear kernel only.
    intercept_ : ndarray of shape (1,)
        b.
    n_iter_ : int
        The steps taken.
    fit_status_ : int
        1 if the steps ran out, else 0.
    shape_fit_ : tuple
        The shape of X.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X had any.
    """

    _rules = {**KernelMachine._rules, "epsilon": NON_NEGATIVE}

    def __init__(
        self,
        *,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        C: float = 1.0,
        epsilon: float = 0.1,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool = False,
        max_iter: int = -1,
    ) -> None:
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.tol = tol
        self.C = C
        self.epsilon = epsilon
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Solve the dual problem."""
        self._check_parameters()
        X = self._check_rows(X, reset=True)
        y, weights = check_targets(self, y, X.shape[0]), check_weights(sample_weight, X.shape[0])
        rows = np.flatnonzero(weights)
        centre, bounds = np.median(y[rows]), self.C * weights[rows]
        target = y[rows] - centre
        spread = np.sqrt(np.cov(target, aweights=weights[rows], ddof=0)) or 1.0
        tol = max(self.tol * min(spread, 1), 1e-13 * spread)  # rounding allows no less
        with single_threaded_blas(), Progress("SVR", 1, self.verbose) as progress:
            data, settings = self._prepare(X, weights, progress)
            settings = settings._replace(epsilon=float(self.epsilon), tol=float(tol))
            solution = solve_dual(data, rows, target, -bounds, bounds, settings)
            progress.advance()
        used = solution.beta != 0
        self.n_support_ = np.array([used.sum()], np.int32)
        self._dual_coef, self.n_iter_ = solution.beta[used][None], solution.n_iter
        beta, values, offset, n_iter, converged = solution
        only = Solutions(
            beta, values, np.array([offset + centre]), np.array([n_iter]), np.array([converged])
        )
        self._keep(X, settings, rows[used], Problems(np.array([0, len(rows)]), rows, bounds), only)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The fitted function at each row."""
        return self._evaluate(X, lambda values: values[:, 0])
