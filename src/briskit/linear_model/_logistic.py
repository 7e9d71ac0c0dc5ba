"""Logistic regression, and its regularisation path."""

import math
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from briskit._engines.gram import solving
from briskit._engines.losses import LOG_LOSS, SOFTMAX
from briskit._engines.rows import Dataset, Rows
from briskit._runtime.notices import warn
from briskit._runtime.parameters import (
    BOOLEAN,
    CLASS_WEIGHT,
    N_JOBS,
    NON_NEGATIVE,
    NONE,
    POSITIVE,
    RANDOM_STATE,
    VERBOSE,
    integer,
    number,
    one_of,
)
from briskit._runtime.progress import Progress
from briskit.linear_model import _loss_sums as sums
from briskit.linear_model._base import (
    LinearClassifier,
    SoftmaxProbabilities,
    SparseCoefficients,
)
from briskit.linear_model._newton import NewtonSolver, Penalty, warn_unconverged
from briskit.linear_model._row_space import narrowed


class LogisticRegression(SoftmaxProbabilities, SparseCoefficients, LinearClassifier):
    """Logistic regression; with more than two classes, softmax regression.

    Minimises ``C * sum(log loss) + l1_ratio * ||w||_1 + (1 - l1_ratio) * ||w||^2 / 2`` by
    Newton's method, which reaches the optimum whatever the units of the columns are.

    Parameters
    ----------
    penalty : {"auto", "l1", "l2", "elasticnet"} or None, default="auto"
        "auto" and "elasticnet" follow `l1_ratio`; "l1" and "l2" override it; None is no penalty.
    C : float, default=1.0
        The inverse of the penalty's strength. Infinity means no penalty.
    l1_ratio : float, default=0.0
        The share of the penalty that is L1.
    dual : bool, default=False
        A hint.
    tol : float, default=1e-4
        Stop when a step lowers the objective by less than this share, and little slope is left.
    fit_intercept : bool, default=True
    intercept_scaling : float, default=1
        With "liblinear", the intercept is the coefficient of a constant column of this value.
    class_weight : dict or "balanced", default=None
        Multiplies the sample weights. "balanced" gives every class the same total.
    random_state : int or RandomState, default=None
        A hint. No route is random.
    solver : str, default="lbfgs"
        A hint: any of scikit-learn's names, with any penalty. The exception is "liblinear", which
        penalises the intercept and takes only two classes.
    max_iter : int, default=100
        The most Newton steps.
    verbose : int, default=0
        Show progress.
    warm_start : bool, default=False
        Start from the previous fit.
    n_jobs : int, default=None
        A hint. The fit uses every core that the process may use.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (n_classes, n_features), or (1, n_features) for two classes
    intercept_ : ndarray of shape (n_classes,) or (1,)
    n_iter_ : ndarray of shape (1,)
        The number of Newton steps.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X had column names.
    """

    _rules = dict.fromkeys(("dual", "fit_intercept", "warm_start"), BOOLEAN) | {
        # "deprecated" is scikit-learn's own default, so that its parameters can be copied.
        "penalty": one_of("auto", "l1", "l2", "elasticnet", "deprecated") | NONE,
        "C": number(0, ends="(]"),
        "l1_ratio": number(0, 1, "[]") | NONE,
        "tol": NON_NEGATIVE,
        "intercept_scaling": POSITIVE,
        "class_weight": CLASS_WEIGHT,
        "random_state": RANDOM_STATE,
        "solver": one_of("lbfgs", "liblinear", "newton-cg", "newton-cholesky", "sag", "saga"),
        "max_iter": integer(0),
        "verbose": VERBOSE,
        "n_jobs": N_JOBS,
    }

    def __init__(
        self,
        penalty: str | None = "auto",
        *,
        C: float = 1.0,
        l1_ratio: float | None = 0.0,
        dual: bool = False,
        tol: float = 1e-4,
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Any = None,
        random_state: Any = None,
        solver: str = "lbfgs",
        max_iter: int = 100,
        verbose: int = 0,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.penalty = penalty
        self.C = C
        self.l1_ratio = l1_ratio
        self.dual = dual
        self.tol = tol
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.random_state = random_state
        self.solver = solver
        self.max_iter = max_iter
        self.verbose = verbose
        self.warm_start = warm_start
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to dense or sparse X and class labels y."""
        self._check_parameters()
        rows = self._weighted_rows(X, y, sample_weight)
        with solving(self, rows.X):
            self._fit_dataset(rows)
        return self

    def _weighted_rows(self, X: Any, y: Any, sample_weight: Any) -> Rows:
        rows, factors = self._labelled_rows(X, y, sample_weight)
        if self.class_weight is None:
            return rows
        return Rows(rows.X, rows.y, rows.weights_or_ones * factors[rows.y])

    def _fit_dataset(self, data: Dataset) -> None:
        """Fit to rows whose targets are positions in `classes_`."""
        solver = self._solver(data, penalty := self._penalty())
        start, pivot = self._previous_solution(solver.n_scores, data.n_columns), solver.model.shift
        space = None if penalty.l1 or start is not None else narrowed(data, solver.free_intercept)
        if space:
            solver = self._solver(space.rows, penalty)
        with Progress("Logistic regression", None, self.verbose) as progress:
            found, n_steps, converged = solver.solve(start, self.tol, self.max_iter, progress)
        if not converged:
            warn_unconverged(self, n_steps)
        found = space.expand(found) if space else found
        self.coef_ = found[:, :-1].astype(data.dtype)
        self.intercept_ = found[:, -1] + (found[:, :-1] - self.coef_) @ pivot
        self.n_iter_ = np.array([n_steps], np.int32)

    def _solver(self, data: Dataset, penalty: Penalty) -> NewtonSolver:
        n_classes = len(self.classes_)
        if self.solver == "liblinear" and n_classes > 2:
            raise ValueError(
                "The 'liblinear' solver does not support multiclass classification. "
                "Use another solver, or wrap the model in OneVsRestClassifier."
            )
        totals = data.total(sums.class_totals, n_classes)
        loss = SOFTMAX if n_classes > 2 else LOG_LOSS
        return NewtonSolver(data, loss, totals, penalty, self.fit_intercept)

    def _penalty(self) -> Penalty:
        if self.penalty == "elasticnet" and self.l1_ratio is None:
            raise ValueError("l1_ratio must be specified when penalty is elasticnet.")
        share = {"l1": 1.0, "l2": 0.0}.get(self.penalty or "", self.l1_ratio or 0.0)
        if self.l1_ratio and self.l1_ratio != share:
            message = f"Inconsistent values: penalty={self.penalty} with l1_ratio={self.l1_ratio}."
            warn(f"{message} The penalty is used.")
        if self.penalty is None and self.C not in (1, math.inf):
            warn("Setting penalty=None will ignore the C parameter.")
        strength = 0.0 if self.penalty is None else 1 / self.C
        scaling = self.intercept_scaling if self.solver == "liblinear" else None
        return Penalty(strength * share, strength * (1 - share), scaling)

    def _previous_solution(self, n_scores: int, n_columns: int) -> np.ndarray | None:
        if not self.warm_start or not hasattr(self, "coef_"):
            return None
        coef = self.coef_.toarray() if sp.issparse(self.coef_) else np.atleast_2d(self.coef_)
        if coef.shape != (n_scores, n_columns):
            raise ValueError(
                f"warm_start needs the classes and columns of the previous fit: coef_ has shape "
                f"{coef.shape}, and this data needs {(n_scores, n_columns)}."
            )
        return np.column_stack((coef, np.zeros(n_scores) + getattr(self, "intercept_", 0)))


def logistic_path(
    X: Any,
    y: Any,
    *,
    Cs: Any = 20,
    l1_ratio: float = 1.0,
    sample_weight: Any = None,
    **parameters: Any,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Fit `LogisticRegression` for rising values of C, each starting from the one before.

    Parameters
    ----------
    X : array or sparse matrix of shape (n_samples, n_features)
    y : array of shape (n_samples,)
    Cs : int or array, default=20
        The values of C, or how many to spread over four decades, starting where an L1 penalty
        lets the first coefficient leave zero.
    l1_ratio : float, default=1.0
        The share of the penalty that is L1.
    sample_weight : array of shape (n_samples,), default=None
    **parameters
        Further parameters of `LogisticRegression`, such as `class_weight` or `tol`.

    Returns
    -------
    Cs : ndarray of shape (n_Cs,)
        In rising order.
    coefs : ndarray of shape (n_features, n_Cs)
        With more than two classes, of shape (n_classes, n_features, n_Cs).
    intercepts : ndarray of shape (n_Cs,) or (n_classes, n_Cs)
    """
    model = LogisticRegression(l1_ratio=l1_ratio, warm_start=True, **parameters)
    model._check_parameters()
    rows = model._weighted_rows(X, y, sample_weight)
    coefs, intercepts = [], []
    with solving(model, rows.X):
        if np.ndim(Cs) == 0:
            steepest = model._solver(rows, model._penalty()).steepest_slope_at_zero() or 1.0
            Cs = np.logspace(0, 4, Cs) * max(l1_ratio, 1e-2) / steepest
        Cs = np.sort(np.asarray(Cs, np.float64))
        for model.C in Cs.tolist():
            model._check_parameters()
            model._fit_dataset(rows)
            coefs.append(model.coef_)
            intercepts.append(model.intercept_)
    which = 0 if len(model.classes_) == 2 else slice(None)
    return Cs, np.stack(coefs, axis=-1)[which], np.stack(intercepts, axis=-1)[which]
