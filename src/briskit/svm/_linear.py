"""The linear support vector classifier."""

from typing import Any, Self

import numpy as np

from briskit._engines.gram import solving
from briskit._engines.losses import SMOOTHED_HINGE, SQUARED_HINGE
from briskit._engines.products import stored_values
from briskit._engines.rows import Rows
from briskit._runtime.parameters import (
    BOOLEAN,
    CLASS_WEIGHT,
    POSITIVE,
    RANDOM_STATE,
    VERBOSE,
    integer,
    one_of,
)
from briskit._runtime.progress import Progress
from briskit._runtime.threads import parallel_map
from briskit.linear_model._base import LinearClassifier, SparseCoefficients
from briskit.linear_model._loss_sums import class_totals
from briskit.linear_model._newton import NewtonSolver, Penalty, warn_unconverged
from briskit.svm._linear_dual import solve_dual
from briskit.svm._linear_small import solve_small


class LinearSVC(SparseCoefficients, LinearClassifier):
    """A linear support vector machine; with more than two classes, one for each against the rest.

    Minimises ``C * sum(max(0, 1 - y * (w'x + b))^2) + ||w||^2 / 2``, or the same with the plain
    hinge or with ``||w||_1``. As in liblinear, ``b / intercept_scaling`` is penalised like w.

    Parameters
    ----------
    penalty : {"l2", "l1"}, default="l2"
    loss : {"squared_hinge", "hinge"}, default="squared_hinge"
        "hinge" needs the "l2" penalty.
    dual : bool or "auto", default="auto"
        A hint.
    tol : float, default=1e-4
        The precision of the solvers.
    C : float, default=1.0
        The inverse of the penalty's strength.
    multi_class : {"ovr"}, default="ovr"
        "crammer_singer" is refused.
    fit_intercept : bool, default=True
    intercept_scaling : float, default=1
        A larger value penalises the intercept less.
    class_weight : dict or "balanced", default=None
        Multiplies C for a class's rows; with more than two classes, only in its own problem.
    verbose : int, default=0
        Show progress.
    random_state : int or RandomState, default=None
        A hint. The result is not random.
    max_iter : int, default=1000
        The most epochs of dual coordinate descent, and the most Newton steps after them.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (n_classes, n_features), or (1, n_features) for two classes
    intercept_ : ndarray of shape (n_classes,) or (1,)
    n_iter_ : int
        The most steps that the last solver took for any class.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X had column names.
    """

    _rules = dict.fromkeys(("tol", "C", "intercept_scaling"), POSITIVE) | {
        "penalty": one_of("l1", "l2"),
        "loss": one_of("hinge", "squared_hinge"),
        "dual": BOOLEAN | one_of("auto"),
        "multi_class": one_of("ovr", "crammer_singer"),
        "fit_intercept": BOOLEAN,
        "class_weight": CLASS_WEIGHT,
        "verbose": VERBOSE,
        "random_state": RANDOM_STATE,
        "max_iter": integer(0),
    }

    def __init__(
        self,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        *,
        dual: bool | str = "auto",
        tol: float = 1e-4,
        C: float = 1.0,
        multi_class: str = "ovr",
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Any = None,
        verbose: int = 0,
        random_state: Any = None,
        max_iter: int = 1000,
    ) -> None:
        self.penalty = penalty
        self.loss = loss
        self.dual = dual
        self.tol = tol
        self.C = C
        self.multi_class = multi_class
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.verbose = verbose
        self.random_state = random_state
        self.max_iter = max_iter

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to dense or sparse X and class labels y."""
        self._check_parameters()
        if self.multi_class != "ovr":
            raise ValueError("multi_class='crammer_singer' is not supported; use 'ovr'.")
        if self.loss == "hinge" and self.penalty == "l1":
            raise ValueError("The combination of penalty='l1' and loss='hinge' is not supported.")
        rows, factors = self._labelled_rows(X, y, sample_weight)
        binary = len(self.classes_) == 2

        def fit_class(code: int) -> tuple[np.ndarray, int, bool]:
            codes, weights = (rows.y == code).astype(np.int32), rows.weights
            if self.class_weight is not None:
                weights = rows.weights_or_ones * np.where(
                    codes, factors[code], factors[0] if binary else 1
                )
            return self._solve(Rows(rows.X, codes, weights), progress)

        codes = [1] if binary else range(len(self.classes_))
        with solving(self, rows.X), Progress("LinearSVC", None, self.verbose) as progress:
            if stored_values(rows.X) > 100_000:
                results = parallel_map(fit_class, codes)
            else:  # Python's share of the work is too large for threads to help
                results = [fit_class(code) for code in codes]
        found = np.vstack([coef for coef, _, _ in results])
        self.coef_, self.intercept_ = found[:, :-1].copy(), found[:, -1].copy()
        self.n_iter_ = max(n_steps for _, n_steps, _ in results)
        if not all(converged for _, _, converged in results):
            warn_unconverged(self, self.n_iter_)
        return self

    def _solve(self, rows: Rows, progress: Progress) -> tuple[np.ndarray, int, bool]:
        """Dual descent is quick on well-scaled data. Elsewhere, Newton's method takes over."""
        squared, is_l1 = self.loss == "squared_hinge", self.penalty == "l1"
        scaling = float(self.intercept_scaling * self.fit_intercept)
        found = squared and not is_l1 and solve_small(rows, self.C, scaling, int(self.max_iter))
        if found:
            return found
        totals = class_totals(rows, 2)
        penalty = Penalty(is_l1 / self.C, (not is_l1) / self.C, self.intercept_scaling)
        solver, coef = NewtonSolver(rows, SQUARED_HINGE, totals, penalty, self.fit_intercept), None
        if not is_l1 and not (squared and (solver.direct or not rows.is_sparse)):
            # Newton's method costs at least a few dozen passes, and milliseconds of Python.
            passes = (30 if squared or solver.direct else 300) + 10**6 // (
                stored_values(rows.X) + 1
            )
            coef, n_epochs, converged = solve_dual(
                rows,
                self.C,
                squared,
                scaling,
                float(self.tol),
                int(self.max_iter),
                passes,
                progress,
            )
            if converged:
                return coef, n_epochs, True
        if squared:
            return solver.solve(coef, self.tol, self.max_iter, progress)
        # Newton's method needs curvature, so the hinge's corner is rounded, ever more tightly.
        coef, n_steps, converged = None, 0, False
        for width in np.geomspace(1, min(self.tol, 0.1) / 10, 9):
            solver = NewtonSolver(rows, SMOOTHED_HINGE, totals, penalty, self.fit_intercept, width)
            coef, steps, converged = solver.solve(
                coef, self.tol / 10, self.max_iter - n_steps, progress
            )
            n_steps += steps
        assert coef is not None
        return coef, n_steps, converged
