"""Minimise ||y - X w||^2 / (2 n) + l1 ||w||_1 + l2 ||w||^2 / 2, and prove it by a duality gap.

Tall data is reduced once to its scatter matrix, which then serves every penalty of a path. Wide
data is solved on a working set of columns, which grows until no other column would help.
"""

import math

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from briskit._engines.factors import lengths, residual_products
from briskit._engines.gram import Scatter, scatter_of, spreads_of
from briskit._engines.rows import Dataset, Rows
from briskit._runtime.notices import warn
from briskit.linear_model._coordinate_descent import (
    improve_on_columns,
    improve_on_hessian,
    suits_hessian,
    violations,
    working_set,
)


class LassoSolver:
    """The statistics of one data set, ready for any target and penalty."""

    def __init__(
        self, data: Dataset, centred: bool, positive: bool, tol: float, max_iter: int
    ) -> None:
        self.data, self.centred, self.positive = data, centred, bool(positive)
        self.tol, self.max_iter = tol, max_iter
        width = data.n_columns
        self.scatter: Scatter | None = None
        # The scatter costs about as much as a round on a working set for each 100 columns. So it
        # waits until rounds have cost that much: a strong penalty is solved sooner.
        affordable = width <= 100 or (width <= 1000 and width <= 2 * data.n_rows)
        self._rounds_left = width // 100 if affordable else math.inf
        if affordable and (width < 400 or data.is_sparse or not isinstance(data, Rows)):
            self.scatter = scatter_of(data, centred=centred)
            self.weight, self.centre = self.scatter.weight, self.scatter.centre
            squares = self.scatter.matrix.diagonal()
        else:
            self.weight, self.centre, squares = spreads_of(data, centred)
        self.lengths, self.target_squares = lengths(squares[:width]), squares[width:]

    def gradient(self, target: int, coef: np.ndarray) -> tuple[np.ndarray, float]:
        """X'r and r'r for the residuals r = X w - y."""
        if self.scatter is not None:
            return _from_scatter(self.scatter.matrix, target, coef)
        sums = self.data.total(residual_products, coef[None], self.centre, np.array([target]))[0]
        return sums[:-1], sums[-1]

    def solve(self, target: int, coef: np.ndarray, l1: float, l2: float) -> tuple[float, int]:
        """Improve `coef` in place. Returns the duality gap and the number of epochs."""
        l1, l2, total = l1 * self.weight, l2 * self.weight, self.target_squares[target]
        if self.positive:
            np.maximum(coef, 0, out=coef)
        n_epochs, exact = 0, True
        while True:
            if self.scatter is None and self._rounds_left <= 0:
                self.scatter = scatter_of(self.data, centred=self.centred)
            gradient, error = self.gradient(target, coef)
            gap = self._gap(gradient, error, coef, l1, l2, total, self.lengths)
            steepness = violations(gradient + l2 * coef, coef, l1, self.positive)
            # After descent alone, no coefficient may be left with a long step to take either.
            settled = (
                exact or (steepness / (self.lengths**2 + l2)).max() <= self.tol * np.abs(coef).max()
            )
            if (settled and gap <= self._goal(total, exact)) or n_epochs >= self.max_iter:
                break
            budget, before = self.max_iter - n_epochs, coef.copy()
            if self.scatter is not None:  # this runs until the gap or the budget is used up
                n_epochs += self._solve_scatter(self.scatter.matrix, target, coef, l1, l2, budget)
            else:
                chosen = working_set(self.data, coef != 0, steepness / self.lengths)
                self._rounds_left -= max(1, len(chosen) // 100)
                if exact := suits_hessian(self.data, len(chosen)):
                    matrix = scatter_of(self.data.with_columns(chosen), centred=self.centred).matrix
                    part = coef[chosen]
                    n_epochs += self._solve_scatter(matrix, target, part, l1, l2, budget)
                    coef[chosen] = part
                else:
                    n_epochs += self._descend_columns(chosen, gradient, coef, l1, l2, budget)
            if np.array_equal(coef, before):
                break
        if gap > max(self.tol * total, self._goal(total, exact)):
            warn(
                f"Objective did not converge in {n_epochs} epochs: the duality gap is "
                f"{gap / self.weight:.3g}. Raise max_iter, tol or alpha.",
                ConvergenceWarning,
            )
        return gap / self.weight, n_epochs

    def _goal(self, total: float, exact: bool) -> float:
        """The gap to stop at. Direct solves make further digits nearly free."""
        return total * max(self.tol * (1e-6 if exact else 0.5), 1e-15)

    def _gap(
        self,
        gradient: np.ndarray,
        error: float,
        coef: np.ndarray,
        l1: float,
        l2: float,
        total: float,
        column_lengths: np.ndarray,
    ) -> float:
        """A bound on how far the objective, times n, is above its minimum."""
        # What rounding alone can put into the gradient is no evidence against the optimum.
        noise = 1e-13 * column_lengths * (np.sqrt(total) + np.abs(coef) @ column_lengths)
        pull = -gradient - l2 * coef
        pull -= np.clip(pull - l1 * np.sign(coef), -noise, noise)
        strongest = max(pull.max(), 0) if self.positive else np.abs(pull).max()
        share = l1 / strongest if strongest > l1 else 1.0  # shrinks the residuals to a dual point
        penalty = l1 * np.abs(coef).sum()
        gap = (1 - share) ** 2 * (error + l2 * coef @ coef) / 2 + penalty - share * coef @ pull
        if l2 > 0:  # the objective is then strongly convex
            steepness = violations(-pull, coef, l1, self.positive)
            gap = min(gap, steepness @ steepness / (2 * l2))
        return max(float(gap), 0.0)

    def _solve_scatter(
        self, matrix: np.ndarray, target: int, coef: np.ndarray, l1: float, l2: float, budget: int
    ) -> int:
        width, total = len(coef), self.target_squares[target]
        hessian, column_lengths = matrix[:width, :width].copy(), lengths(matrix.diagonal()[:width])
        hessian.flat[:: width + 1] += l2
        thresholds, n_epochs = np.full(width, l1), 0
        gradient, error = _from_scatter(matrix, target, coef)
        while n_epochs < budget:
            n_epochs += improve_on_hessian(
                hessian, gradient + l2 * coef, coef, thresholds, self.positive, budget - n_epochs
            )
            gradient, error = _from_scatter(matrix, target, coef)
            gap = self._gap(gradient, error, coef, l1, l2, total, column_lengths)
            if gap <= self._goal(total, exact=True):
                break
        return n_epochs

    def _descend_columns(
        self,
        chosen: np.ndarray,
        gradient: np.ndarray,
        coef: np.ndarray,
        l1: float,
        l2: float,
        budget: int,
    ) -> int:
        """Centring would fill the columns, so the intercept is an unknown here."""
        rows, width = self.data, len(coef)
        assert isinstance(rows, Rows)
        penalised = np.append(np.ones(width), 0)
        found, n_epochs = improve_on_columns(
            rows,
            rows.pivot * self.centred,
            np.append(chosen, width) if self.centred else chosen,
            rows.weights_or_ones[:, None],
            None,
            np.append(gradient + l2 * coef, 0)[None],
            np.append(coef, 0)[None],
            (l1 * penalised, l2 * penalised),
            self.positive,
            budget,
        )
        coef[:] = found[0, :width]
        return n_epochs


def _from_scatter(matrix: np.ndarray, target: int, coef: np.ndarray) -> tuple[np.ndarray, float]:
    width = len(coef)
    products = matrix[width + target]
    gradient = matrix[:width, :width] @ coef - products[:width]
    return gradient, products[width + target] + coef @ (gradient - products[:width])
