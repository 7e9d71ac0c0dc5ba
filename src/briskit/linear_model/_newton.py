"""Newton's method for a linear classifier: the summed loss + l1 |w| + l2 w^2 / 2.

Newton steps do not depend on the units of the columns, which is why raw data converges as fast
as standardised data. A step comes from one of three places:

- few unknowns: the Hessian itself, by Cholesky;
- many: preconditioned conjugate gradients;
- an L1 penalty: coordinate descent on a working set of columns (a proximal Newton step).
"""

import functools
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from briskit._engines.gram import NonFiniteError, spreads_of
from briskit._engines.losses import SOFTMAX
from briskit._engines.rows import Dataset, Rows
from briskit._runtime.notices import warn
from briskit._runtime.progress import Progress
from briskit.linear_model import _loss_sums as sums
from briskit.linear_model._conjugate_gradient import conjugate_gradient
from briskit.linear_model._coordinate_descent import (
    improve_on_columns,
    improve_on_hessian,
    solve_damped,
    suits_hessian,
    violations,
    working_set,
)
from briskit.linear_model._preconditioners import Preconditioner


class Penalty(NamedTuple):
    l1: float
    l2: float
    intercept_scaling: float | None = None  # if given, intercept / scaling is penalised too


class _Point(NamedTuple):
    coef: np.ndarray
    value: float
    gradient: np.ndarray  # of all but the L1 term
    curvature: np.ndarray  # the mean over the rows, for each score


class NewtonSolver:
    """Minimises one objective on one data set."""

    def __init__(
        self,
        data: Dataset,
        loss: int,
        class_totals: np.ndarray,
        penalty: Penalty,
        fit_intercept: bool,
        epsilon: float = 0.0,
    ) -> None:
        self.data, self.fit_intercept = data, fit_intercept
        self.class_totals, self.weight = class_totals, class_totals.sum()
        self.n_scores, width = len(class_totals) if loss == SOFTMAX else 1, data.n_columns + 1
        scaling = penalty.intercept_scaling
        self.free_intercept = fit_intercept and scaling is None
        self.l1, self.l2 = np.full(width, float(penalty.l1)), np.full(width, float(penalty.l2))
        self.l1[-1] *= 0 if scaling is None else 1 / scaling
        self.l2[-1] *= 0 if scaling is None else 1 / scaling**2
        self.has_l1 = penalty.l1 > 0
        size = self.n_scores * width
        cheap = size * size * (data.n_rows + size / 3) < 3e8
        self.direct = cheap or (size <= (100 if loss == SOFTMAX else 400) and size <= data.n_rows)
        shift = data.pivot if self.free_intercept else np.zeros(data.n_columns)
        precision = np.float64 if self.direct or self.has_l1 else data.dtype
        self.model = sums.Model(loss, epsilon, shift, precision)
        self.exact = self.direct  # whether the latest step solved its subproblem exactly
        used = data.n_columns + fit_intercept
        self._preconditioner = Preconditioner(data, self.model, self.l2, self.n_scores, used)
        self._last_steps = 0  # of conjugate gradients

    def solve(
        self, start: np.ndarray | None, tol: float, max_iter: int, progress: Progress
    ) -> tuple[np.ndarray, int, bool]:
        """From and to rows of [coefficients, intercept]. Also returns the steps, and success."""
        with np.errstate(invalid="ignore", over="ignore"):
            point = self._evaluate(self._first_coef(start))
            if not np.isfinite(point.gradient).all():
                raise NonFiniteError
            n_steps, converged, progress_rate = 0, False, 1.0
            floor = tol * tol * point.value  # separable classes take the loss towards zero
            while n_steps < max_iter and not converged:
                n_steps += 1
                step = self._step(point, progress_rate)
                promised = -np.vdot(point.gradient, step) - self._l1_change(point.coef, step)
                point, moved = self._line_search(point, step, promised)
                size = max(point.value, floor, np.finfo(float).tiny)
                progress_rate = max(promised, 0) / size
                progress.advance(status=f"objective {point.value / self.weight:.6g}")
                converged = self._has_converged(point, progress_rate, size, tol)
                if not moved:  # rounding hides any further gain
                    converged = progress_rate <= max(tol, 100 * np.finfo(self.model.precision).eps)
                    break
        coef = point.coef.copy()
        coef[:, -1] -= coef[:, :-1] @ self.model.shift
        if self.n_scores > 1 and self.free_intercept:
            coef[:, -1] -= coef[:, -1].mean()
        return coef, n_steps, converged

    def steepest_slope_at_zero(self) -> float:
        """The weakest L1 penalty under which every coefficient stays zero."""
        with np.errstate(invalid="ignore", over="ignore"):
            steepest = np.abs(self._evaluate(self._first_coef(None)).gradient[:, :-1]).max()
        if not np.isfinite(steepest):
            raise NonFiniteError
        return steepest

    def _first_coef(self, start: np.ndarray | None) -> np.ndarray:
        coef = np.zeros((self.n_scores, self.data.n_columns + 1))
        if start is not None:
            coef[:, :-1] = start[:, :-1]
            coef[:, -1] = (start[:, -1] + start[:, :-1] @ self.model.shift) * self.fit_intercept
        elif self.free_intercept:  # the classes' log odds
            logs = np.log(np.maximum(self.class_totals / self.weight, 1e-16))
            coef[:, -1] = logs if self.n_scores > 1 else logs[1] - logs[0]
        return coef

    def _evaluate(self, coef: np.ndarray) -> _Point:
        total, shrinkage = self.data.total(sums.loss_sums, self.model, coef), self.l2 * coef
        gradient = total.gradient + shrinkage
        gradient[:, -1] *= self.fit_intercept
        curvature = np.maximum(total.curvature / self.weight, 1e-12)
        return _Point(coef, total.loss + self._penalty(coef), gradient, curvature)

    def _penalty(self, coef: np.ndarray) -> float:
        squared = np.vdot(self.l2 * coef, coef) / 2
        return squared + (np.abs(coef) @ self.l1).sum() if self.has_l1 else squared

    def _l1_change(self, coef: np.ndarray, step: np.ndarray) -> float:
        return ((np.abs(coef + step) - np.abs(coef)) @ self.l1).sum() if self.has_l1 else 0.0

    def _line_search(self, point: _Point, step: np.ndarray, promised: float) -> tuple[_Point, bool]:
        """Go about as far as the objective falls, by secant steps on its slope along the line.

        Early Newton steps of the log loss are too short, and those of a hinge too long. An L1
        step has put coefficients at exactly zero, so it is only ever shortened.
        """
        rounding = 8 * np.finfo(self.model.precision).eps * point.value
        low, low_slope, high, high_slope = 0.0, -promised, np.inf, np.inf
        length, best, shrinkage = 1.0, None, self.l2 * step
        for _ in range(60 if promised > 0 else 0):
            coef = point.coef + length * step
            loss, slope = self.data.total(
                sums.loss_along, self.model, point.coef, step, coef, length
            )
            slope += np.vdot(shrinkage, coef)
            gain = point.value - loss - self._penalty(coef)
            if falls := gain >= 1e-4 * length * promised - rounding:  # Armijo's condition
                best = coef
                if self.has_l1 or abs(slope) <= promised / 20 or promised <= rounding:
                    break
            if falls and slope < 0:
                low, low_slope = length, slope
            else:
                high, high_slope = length, slope
            if high == np.inf:
                length *= 2
            elif best is None:  # the lowest point of a parabola through the two values
                share = length * promised / (2 * (length * promised - gain))
                length *= min(share, 0.5) if share > 0.1 else 0.1
            else:
                share = low_slope / (low_slope - high_slope) if 0 < high_slope < np.inf else 0.5
                length = low + (high - low) * min(max(share, 0.1), 0.9)
        if best is None:
            return point, False
        return self._evaluate(best), length * promised > 1e-3 * rounding

    def _has_converged(self, point: _Point, progress_rate: float, size: float, tol: float) -> bool:
        """An exact step leaves about the square of its gain. Otherwise the slopes must agree."""
        if progress_rate > (tol / 10 if self.exact else 10 * tol):
            return False
        if self.direct:
            return True
        steepness = violations(point.gradient, point.coef, self.l1)
        return np.vdot(steepness, steepness / self._diagonal(point)) <= 30 * tol * tol * size

    @functools.cached_property
    def _squares(self) -> np.ndarray:
        """The weighted sum of squares of each column of [X - shift, 1]."""
        weight, mean, squares = spreads_of(self.data)
        return np.append(squares + weight * (mean - self.model.shift) ** 2, weight)

    def _diagonal(self, point: _Point) -> np.ndarray:
        """An estimate of the Hessian's diagonal."""
        diagonal = self.l2 + point.curvature[:, None] * self._squares
        return np.where(diagonal > 0, diagonal, 1)

    def _step(self, point: _Point, progress_rate: float) -> np.ndarray:
        if self.has_l1:
            return self._proximal_step(point)
        if self.direct:
            step = np.zeros(point.coef.shape)
            used = slice(self.data.n_columns + self.fit_intercept)
            slope = point.gradient[:, used]
            step[:, used] = -solve_damped(self._hessian(point, None), slope.ravel()).reshape(
                slope.shape
            )
        else:
            step = self._conjugate_gradient_step(point, progress_rate)
        if (
            self.n_scores > 1
        ):  # the softmax ignores what all classes share, and the penalty zeroes it
            step -= (point.coef + step).mean(axis=0)
        return step

    def _hessian(self, point: _Point, columns: np.ndarray | None) -> np.ndarray:
        """The Hessian for some columns and, if there is one, the intercept."""
        matrix = self.data.total(sums.hessian, self.model, point.coef, columns)
        if not np.isfinite(matrix.diagonal()).all():
            raise NonFiniteError
        l2 = self.l2 if columns is None else self.l2[np.append(columns, -1)]
        matrix.flat[:: len(matrix) + 1] += np.tile(l2, self.n_scores)
        if self.fit_intercept:
            return matrix
        used = np.arange(1, len(matrix) + 1) % len(l2) > 0
        return np.ascontiguousarray(matrix[np.ix_(used, used)])

    def _conjugate_gradient_step(self, point: _Point, progress_rate: float) -> np.ndarray:
        def multiply(vector: np.ndarray) -> np.ndarray:
            image = self.data.total(sums.hessian_product, self.model, point.coef, vector)
            image = image + self.l2 * vector
            image[:, -1] *= self.fit_intercept
            return image

        # Far from the optimum, a rough step does as well as an exact one.
        enough = min(0.3, max(0.05, progress_rate**0.25))
        inverse = self._preconditioner.at(
            point.coef, point.curvature, self._squares, self._last_steps
        )
        step, self._last_steps = conjugate_gradient(
            multiply, -point.gradient, inverse, lambda _, left: left <= enough, 250
        )
        return step

    def _proximal_step(self, point: _Point) -> np.ndarray:
        coef, width = point.coef, self.data.n_columns
        columns = np.arange(width)
        if not self.direct:
            promise = violations(point.gradient, coef, self.l1) ** 2 / self._diagonal(point)
            columns = working_set(
                self.data, np.abs(coef[:, :-1]).max(axis=0) > 0, promise[:, :-1].max(axis=0)
            )
        chosen = np.append(columns, width) if self.fit_intercept else columns
        step = np.zeros(coef.shape)
        self.exact = self.direct or suits_hessian(self.data, self.n_scores * len(chosen))
        if not self.exact:
            assert isinstance(self.data, Rows)
            terms = sums.row_terms(self.data, self.model, coef)
            found, _ = improve_on_columns(
                self.data,
                self.model.shift,
                chosen,
                terms.curvatures,
                terms.probabilities,
                point.gradient,
                coef,
                (self.l1, self.l2),
                positive=False,
                max_epochs=100,
            )
            return found - coef
        if len(chosen):
            matrix = self._hessian(point, None if len(columns) == width else columns)
            values, slope = coef[:, chosen].flatten(), point.gradient[:, chosen].flatten()
            l1 = np.tile(self.l1[chosen], self.n_scores)
            scale = np.sqrt(np.where(matrix.diagonal() > 0, matrix.diagonal(), 1))
            enough = 1e-6 * np.linalg.norm(violations(slope, values, l1) / scale)
            for _ in range(20):
                improve_on_hessian(matrix, slope, values, l1, positive=False)
                if np.linalg.norm(violations(slope, values, l1) / scale) <= enough:
                    break
            step[:, chosen] = values.reshape(self.n_scores, -1) - coef[:, chosen]
        return step


def warn_unconverged(estimator: object, n_steps: int) -> None:
    warn(
        f"{type(estimator).__name__} failed to converge after {n_steps} iteration(s). "
        "Increase the number of iterations (max_iter), or strengthen the penalty (a smaller C).",
        ConvergenceWarning,
    )
