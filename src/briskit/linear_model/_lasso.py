"""The lasso and the elastic net, and their regularisation paths."""

from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.utils import metadata_routing

from briskit._engines.gram import solving
from briskit._engines.rows import Dataset, Rows
from briskit._runtime.inputs import check_features, check_targets
from briskit._runtime.parameters import (
    ARRAY_LIKE,
    BOOLEAN,
    NON_NEGATIVE,
    RANDOM_STATE,
    check_parameters,
    integer,
    number,
    one_of,
)
from briskit._runtime.progress import Progress
from briskit.linear_model._base import LeastSquaresRegressor
from briskit.linear_model._lasso_solver import LassoSolver


def enet_path(
    X: Any,
    y: Any,
    *,
    l1_ratio: float = 0.5,
    eps: float = 1e-3,
    n_alphas: int = 100,
    alphas: Any = None,
    precompute: Any = "auto",
    Xy: Any = None,
    copy_X: bool = True,
    coef_init: Any = None,
    verbose: int = False,
    return_n_iter: bool = False,
    positive: bool = False,
    check_input: bool = True,
    fit_intercept: bool = False,
    **params: Any,
) -> tuple:
    """Fit `ElasticNet` for falling values of alpha, each starting from the one before.

    Parameters
    ----------
    X : array or sparse matrix of shape (n_samples, n_features)
    y : array of shape (n_samples,)
        Several targets are refused: scikit-learn gives them a different, joint penalty.
    l1_ratio : float, default=0.5
        The share of the penalty that is L1.
    eps : float, default=1e-3
        The last alpha over the first, which is the smallest that makes every coefficient zero.
    n_alphas : int, default=100
        The length of the path, unless `alphas` is given.
    alphas : int or array, default=None
        The length of the path, or its values.
    precompute, Xy, copy_X, check_input
        Hints.
    coef_init : array of shape (n_features,), default=None
        Where the first fit starts.
    verbose : int, default=False
        Show progress.
    return_n_iter : bool, default=False
    positive : bool, default=False
        Allow no negative coefficient.
    fit_intercept : bool, default=False
        Centre X and y, without making a sparse X dense.
    **params
        `tol`, `max_iter`, `selection` and `random_state`, as for `ElasticNet`.

    Returns
    -------
    alphas : ndarray of shape (n_alphas,)
        In falling order.
    coefs : ndarray of shape (n_features, n_alphas)
    dual_gaps : ndarray of shape (n_alphas,)
    n_iters : list of int
        Only if `return_n_iter`.
    """
    if unknown := params.keys() - {"tol", "max_iter", "selection", "random_state"}:
        raise ValueError(f"Unexpected parameters in params: {sorted(unknown)}")
    model = ElasticNet(l1_ratio=l1_ratio, positive=positive, fit_intercept=fit_intercept, **params)
    model._check_parameters()
    alphas = n_alphas if alphas is None else alphas
    rules = {"eps": number(0, ends="()"), "alphas": integer(1) | ARRAY_LIKE}
    check_parameters("enet_path", rules, {"eps": eps, "alphas": alphas})
    X = check_features(model, X, reset=True, order=None, sparse="csr", check_finite=False)
    if np.ndim(y) > 1 and np.shape(y)[1] > 1:
        raise ValueError("A path takes one target at a time; multi-output y is not supported.")
    y = check_targets(model, y, X.shape[0])
    coef = _starting_coef(coef_init, 1, X.shape[1])[0]
    with solving(model, X):
        solver = model._solver(Rows(X, y[:, None]))
        alphas = _path_of_alphas(solver, alphas, l1_ratio, eps)
        coefs, results = np.empty((X.shape[1], len(alphas)), X.dtype), []
        with Progress("Path", len(alphas), verbose) as progress:
            for k, alpha in enumerate(alphas):
                results.append(solver.solve(0, coef, alpha * l1_ratio, alpha * (1 - l1_ratio)))
                coefs[:, k] = coef
                progress.advance()
    path = alphas, coefs, np.array([gap for gap, _ in results])
    return (*path, [n_epochs for _, n_epochs in results]) if return_n_iter else path


def lasso_path(X: Any, y: Any, **options: Any) -> tuple:
    """Fit `Lasso` for falling values of alpha: `enet_path` with ``l1_ratio=1``."""
    return enet_path(X, y, l1_ratio=1.0, **options)


def _path_of_alphas(solver: LassoSolver, alphas: Any, l1_ratio: float, eps: float) -> np.ndarray:
    if np.ndim(alphas) > 0:
        alphas = np.sort(np.asarray(alphas, np.float64).ravel())[::-1]
        if not (np.isfinite(alphas) & (alphas >= 0)).all():
            raise ValueError("Every alpha must be finite and not negative.")
        return alphas
    if l1_ratio == 0:
        raise ValueError(
            "Automatic alpha grid generation is not supported for l1_ratio=0. Pass alphas."
        )
    pull = -solver.gradient(0, np.zeros(solver.data.n_columns))[0]
    largest = (max(pull.max(), 0) if solver.positive else np.abs(pull).max()) / solver.weight
    return largest / l1_ratio * np.geomspace(1, eps, alphas)


def _starting_coef(given: Any, n_targets: int, n_columns: int) -> np.ndarray:
    if given is None:
        return np.zeros((n_targets, n_columns))
    coef = np.array(given, np.float64, order="C", ndmin=2)
    if coef.shape != (n_targets, n_columns):
        raise ValueError(
            f"The starting coefficients have shape {np.shape(given)}, but the data has "
            f"{n_targets} target(s) and {n_columns} features."
        )
    return coef


class ElasticNet(LeastSquaresRegressor):
    """Least squares with L1 and L2 penalties.

    Minimises ``||y - X w - b||^2 / (2 n) + alpha * (r ||w||_1 + (1 - r) ||w||^2 / 2)``, where r
    is `l1_ratio`.

    Parameters
    ----------
    alpha : float, default=1.0
        The strength of the penalty.
    l1_ratio : float, default=0.5
        The share of the penalty that is L1.
    fit_intercept : bool, default=True
        If False, b is 0.
    precompute : bool or array, default=False
        A hint. The Gram matrix is computed from X whenever that is faster.
    max_iter : int, default=1000
        The most epochs of coordinate descent.
    copy_X : bool, default=True
        A hint. X is never overwritten.
    tol : float, default=1e-4
        The duality gap ends below this share of the variance of y, and usually far below.
    warm_start : bool, default=False
        Start from the previous fit.
    positive : bool, default=False
        Allow no negative coefficient.
    random_state : int or RandomState, default=None
        A hint. The result is not random.
    selection : {"cyclic", "random"}, default="cyclic"
        A hint.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    sparse_coef_ : CSR matrix of shape (n_targets, n_features)
    intercept_ : float or ndarray of shape (n_targets,)
    n_iter_ : int, or a list with one for each target
        The epochs spent.
    dual_gap_ : float or ndarray of shape (n_targets,)
        A bound on how far the objective is above its minimum.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X had column names.
    """

    _rules = dict.fromkeys(("fit_intercept", "copy_X", "warm_start", "positive"), BOOLEAN) | {
        "alpha": NON_NEGATIVE,
        "l1_ratio": number(0, 1, "[]"),
        "precompute": BOOLEAN | ARRAY_LIKE,
        "max_iter": integer(1),
        "tol": NON_NEGATIVE,
        "random_state": RANDOM_STATE,
        "selection": one_of("cyclic", "random"),
    }
    path = staticmethod(enet_path)
    __metadata_request__fit = {"check_input": metadata_routing.UNUSED}

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        l1_ratio: float = 0.5,
        fit_intercept: bool = True,
        precompute: Any = False,
        max_iter: int = 1000,
        copy_X: bool = True,
        tol: float = 1e-4,
        warm_start: bool = False,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
    ) -> None:
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.precompute = precompute
        self.max_iter = max_iter
        self.copy_X = copy_X
        self.tol = tol
        self.warm_start = warm_start
        self.positive = positive
        self.random_state = random_state
        self.selection = selection

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Fit to dense or sparse X and one or more targets. `check_input` is a hint."""
        return super().fit(X, y, sample_weight)

    @property
    def sparse_coef_(self) -> Any:
        return sp.csr_array(np.atleast_2d(self.coef_))

    def _solver(self, data: Dataset) -> LassoSolver:
        return LassoSolver(data, self.fit_intercept, self.positive, self.tol, self.max_iter)

    def _fit_dataset(self, data: Dataset, target_ndim: int) -> None:
        previous = getattr(self, "coef_", None) if self.warm_start else None
        coef = _starting_coef(previous, len(data.target_pivot), data.n_columns)
        solver, l1, l2 = (
            self._solver(data),
            self.alpha * self.l1_ratio,
            self.alpha * (1 - self.l1_ratio),
        )
        gaps, n_epochs = zip(*(solver.solve(k, w, l1, l2) for k, w in enumerate(coef)), strict=True)
        self._set_solution(coef, solver.centre, data.dtype, target_ndim)
        self.dual_gap_ = gaps[0] if len(coef) == 1 else np.array(gaps)
        self.n_iter_ = n_epochs[0] if len(coef) == 1 else list(n_epochs)


class Lasso(ElasticNet):
    """Least squares with an L1 penalty, which sets some coefficients to exactly zero.

    Minimises ``||y - X w - b||^2 / (2 n) + alpha ||w||_1``.

    Parameters
    ----------
    alpha : float, default=1.0
        The strength of the penalty.
    fit_intercept, precompute, copy_X, max_iter, tol, warm_start, positive, random_state, selection
        As for `ElasticNet`.

    Attributes
    ----------
    coef_, sparse_coef_, intercept_, n_iter_, dual_gap_, n_features_in_, feature_names_in_
        As for `ElasticNet`.
    """

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        precompute: Any = False,
        copy_X: bool = True,
        max_iter: int = 1000,
        tol: float = 1e-4,
        warm_start: bool = False,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
    ) -> None:
        super().__init__(
            alpha,
            l1_ratio=1.0,
            fit_intercept=fit_intercept,
            precompute=precompute,
            max_iter=max_iter,
            copy_X=copy_X,
            tol=tol,
            warm_start=warm_start,
            positive=positive,
            random_state=random_state,
            selection=selection,
        )
