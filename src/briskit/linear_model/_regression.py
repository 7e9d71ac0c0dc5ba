"""Least squares, plain and with a ridge."""

import functools
from typing import Any

import numpy as np
import scipy.linalg

from briskit._engines.factors import Factor
from briskit._engines.rows import Dataset
from briskit._runtime.estimator import Deferred
from briskit._runtime.parameters import (
    ARRAY_LIKE,
    BOOLEAN,
    N_JOBS,
    NON_NEGATIVE,
    NONE,
    RANDOM_STATE,
    integer,
    one_of,
)
from briskit.linear_model._base import LeastSquaresRegressor
from briskit.linear_model._least_squares import solve_least_squares


def _singular_values(factor: Factor, rank: int, values: np.ndarray) -> np.ndarray:
    if rank:
        values[:rank] = scipy.linalg.svdvals(factor.in_original_units())[:rank]
    return values


class LinearRegression(LeastSquaresRegressor):
    """Ordinary least squares: minimise ``||y - X w - b||^2``.

    The columns may be in any units. If several w fit equally well, the shortest is returned.

    Parameters
    ----------
    fit_intercept : bool, default=True
        If False, b is 0.
    copy_X : bool, default=True
        A hint. X is never overwritten.
    tol : float, default=1e-6
        The precision of the iterative solver, which wide sparse data and `positive` need.
    n_jobs : int, default=None
        A hint. The fit uses every core that the process may use.
    positive : bool, default=False
        Allow no negative coefficient.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    intercept_ : float or ndarray of shape (n_targets,)
    rank_ : int
        The rank of the centred X. Only for dense X, and without `positive`.
    singular_ : ndarray of shape (min(n_samples, n_features),)
        Its singular values, likewise. Until they are read or the model is saved, it holds a
        triangular factor of X to find them from.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X had column names.
    """

    _rules = dict.fromkeys(("fit_intercept", "copy_X", "positive"), BOOLEAN)
    _rules |= {"tol": NON_NEGATIVE, "n_jobs": N_JOBS}
    _keeps_single_column = True
    singular_ = Deferred()  # with many columns, it takes longer than the fit

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        tol: float = 1e-6,
        n_jobs: int | None = None,
        positive: bool = False,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.tol = tol
        self.n_jobs = n_jobs
        self.positive = positive

    def _fit_dataset(self, data: Dataset, target_ndim: int) -> None:
        ridges = np.zeros(len(data.target_pivot))
        fit = solve_least_squares(data, ridges, self.fit_intercept, self.positive, self.tol, None)
        self._set_solution(fit.coef, fit.centre, data.dtype, target_ndim)
        self.__dict__.pop("rank_", None)
        self._defer("singular_", None)
        if fit.factor is not None and not data.is_sparse:
            self.rank_ = rank = min(len(fit.factor.upper), data.n_rows)
            zeros = np.zeros(min(data.n_rows, data.n_columns), data.dtype)
            self._defer("singular_", functools.partial(_singular_values, fit.factor, rank, zeros))


class Ridge(LeastSquaresRegressor):
    """Least squares with an L2 penalty: minimise ``||y - X w - b||^2 + alpha ||w||^2``.

    Parameters
    ----------
    alpha : float or array of shape (n_targets,), default=1.0
        The strength of the penalty.
    fit_intercept : bool, default=True
        If False, b is 0.
    copy_X : bool, default=True
        A hint. X is never overwritten.
    max_iter : int, default=None
        The most steps of the iterative solver, which wide sparse data and `positive` need.
    tol : float, default=1e-4
        The precision of that solver.
    solver : str, default="auto"
        A hint: any of scikit-learn's names. All of them lead to the same answer.
    positive : bool, default=False
        Allow no negative coefficient.
    random_state : int or RandomState, default=None
        A hint. No route is random.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    intercept_ : float or ndarray of shape (n_targets,)
    n_iter_ : ndarray of shape (n_targets,)
        The solver's steps: 1 for a direct solution.
    solver_ : {"cholesky", "sparse_cg", "coordinate_descent"}
        The route that was taken.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X had column names.
    """

    _rules = dict.fromkeys(("fit_intercept", "copy_X", "positive"), BOOLEAN) | {
        "alpha": NON_NEGATIVE | ARRAY_LIKE,
        "max_iter": NONE | integer(1),
        "tol": NON_NEGATIVE,
        "solver": one_of("auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs"),
        "random_state": RANDOM_STATE,
    }

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-4,
        solver: str = "auto",
        positive: bool = False,
        random_state: Any = None,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.max_iter = max_iter
        self.tol = tol
        self.solver = solver
        self.positive = positive
        self.random_state = random_state

    def _fit_dataset(self, data: Dataset, target_ndim: int) -> None:
        alphas, n_targets = np.asarray(self.alpha, np.float64).ravel(), len(data.target_pivot)
        if len(alphas) not in (1, n_targets):
            raise ValueError(
                "Number of targets and number of penalties do not correspond: "
                f"{len(alphas)} != {n_targets}"
            )
        if not all(0 <= alpha < np.inf for alpha in alphas.tolist()):
            raise ValueError(f"Every alpha must be finite and not negative. Got {self.alpha!r}.")
        ridges = alphas + np.zeros(n_targets)
        fit = solve_least_squares(
            data, ridges, self.fit_intercept, self.positive, self.tol, self.max_iter
        )
        self._set_solution(fit.coef, fit.centre, data.dtype, target_ndim)
        self.solver_ = fit.route
        self.n_iter_ = np.ones(n_targets, np.int32) if fit.n_steps is None else fit.n_steps
