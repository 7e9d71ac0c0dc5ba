"""Minimise ||y - X w||^2 + ridge ||w||^2, by the route that suits the shape of X.

Tall data goes through its scatter matrix, wide data through the Gram matrix of its rows, and
large sparse data through conjugate gradients. Among equal fits, the shortest w is returned.
"""

from typing import NamedTuple

import numpy as np
import scipy.linalg
from sklearn.exceptions import ConvergenceWarning

from briskit._engines.factors import (
    Factor,
    cholesky_factor,
    factorise,
    lengths,
    qr_factor,
    residual_products,
    rounding_noise,
)
from briskit._engines.gram import (
    centred_rows,
    column_products,
    scatter_of,
    scatter_products,
    spreads_of,
)
from briskit._engines.rows import Dataset, Rows
from briskit._runtime.notices import warn
from briskit.linear_model._conjugate_gradient import conjugate_gradient
from briskit.linear_model._lasso_solver import LassoSolver

_WIDEST_SPARSE_GRAM = 1500  # columns


class Solution(NamedTuple):
    coef: np.ndarray  # of shape (n_targets, n_columns)
    centre: np.ndarray  # the means of [X, y], or zeros without an intercept
    route: str
    factor: Factor | None = None  # of the scatter matrix or, if wide, the rows' Gram matrix
    n_steps: np.ndarray | None = None


def solve_least_squares(
    data: Dataset,
    ridges: np.ndarray,
    centred: bool,
    positive: bool,
    tol: float,
    max_iter: int | None,
) -> Solution:
    """Fit each target with its own ridge. `tol` and `max_iter` bind only the iterative routes."""
    if positive:
        return _solve_positive(data, ridges, centred, tol, max_iter)
    if data.is_sparse and data.n_columns > _WIDEST_SPARSE_GRAM:
        return _solve_iteratively(data, ridges, centred, tol, max_iter)
    if isinstance(data, Rows) and not data.is_sparse and data.n_columns > data.n_rows:
        return _solve_wide(data, ridges, centred)
    return _solve_tall(data, ridges, centred)


def _solve_tall(data: Dataset, ridges: np.ndarray, centred: bool) -> Solution:
    scatter, width = scatter_of(data, centred=centred), data.n_columns
    coef = np.empty((len(ridges), width))
    for ridge in set(ridges.tolist()):
        targets = np.flatnonzero(ridges == ridge)
        factor = factorise(data, scatter, centred, ridge)
        right, rank = factor.targets[:, targets], len(factor.upper)
        found = _shortest_solution(factor, right)
        if factor.squared and rank and factor.upper[rank - 1, rank - 1] < 1e-3:
            # Squaring cost over six digits. One step of refinement against the rows restores them.
            slope = data.total(residual_products, found, scatter.centre, targets)[:, :-1]
            slope = ((slope + ridge * found) / factor.scale).T[factor.order[:rank]]
            found -= _shortest_solution(factor, factor.solve(slope, transposed=True))
        coef[targets] = found
    return Solution(coef, scatter.centre, "cholesky", factor)


def _shortest_solution(factor: Factor, right: np.ndarray) -> np.ndarray:
    """The shortest w, in the user's units, with ``upper @ (w * scale)[order] = right``."""
    rank, scale = len(factor.upper), factor.scale[factor.order]
    solution = np.zeros((len(scale), right.shape[1]))
    basic = factor.solve(right)
    solution[:rank] = basic / scale[:rank, None]
    if 0 < rank < len(scale):
        dependence = factor.dependence()
        # Rounding ties each dependent column to every other. Left in, those ties would trade a
        # tiny column's large coefficient for huge ones that cancel.
        dependence[np.abs(dependence) < 1e-11 * np.abs(dependence).max(axis=0)] = 0
        tied = np.flatnonzero(dependence.any(axis=1))
        if len(tied):
            involved = np.r_[tied, rank : len(scale)]
            equations = np.hstack((np.eye(len(tied)), dependence[tied])) * scale[involved]
            solution[involved] = _minimum_norm(equations, basic[tied])
    coef = np.empty(solution.shape[::-1])
    coef[:, factor.order] = solution.T
    return coef


def _minimum_norm(equations: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The shortest solution of independent equations, by QR of their transpose.

    Sorting the unknowns by size keeps that accurate in any units (Cox and Higham, 1998).
    """
    by_size = np.argsort(-np.abs(equations).max(axis=0))
    basis, upper, order = scipy.linalg.qr(equations.T[by_size], mode="economic", pivoting=True)
    solution = np.empty((len(by_size), right.shape[1]))
    solution[by_size] = basis @ scipy.linalg.solve_triangular(upper, right[order], trans="T")
    return solution


def _solve_wide(rows: Rows, ridges: np.ndarray, centred: bool) -> Solution:
    """Here w = X'a, where (X X' + ridge I) a = y."""
    both, centre = centred_rows(rows, centred)
    X, y = both[:, : rows.n_columns], both[:, rows.n_columns :]
    gram, coef = column_products(X.T), np.empty((len(ridges), rows.n_columns))
    for ridge in set(ridges.tolist()):
        targets = np.flatnonzero(ridges == ridge)
        right, root = y[:, targets], np.sqrt(ridge)
        factor = cholesky_factor(gram, right, ridge)
        if len(factor.upper) == len(X) and (len(X) == 0 or factor.upper[-1, -1] > 1e-3):
            coef[targets] = _shortest_solution(factor, factor.targets) @ X
        elif ridge > 0:  # the residuals, over root, are further unknowns
            equations = np.hstack((X, root * np.eye(len(X))))
            coef[targets] = _minimum_norm(equations, right)[: rows.n_columns].T
        else:
            offsets = np.sqrt(rows.weights_or_ones.sum()) * centre[: rows.n_columns]
            noise = rounding_noise(rows.dtype, offsets, lengths(np.einsum("ij,ij->j", X, X)))
            factor = qr_factor(X, right, noise)
            coef[targets] = _shortest_solution(factor, factor.targets)
    return Solution(coef, centre, "cholesky", factor)


def _solve_iteratively(
    data: Dataset, ridges: np.ndarray, centred: bool, tol: float, max_iter: int | None
) -> Solution:
    _, centre, squares = spreads_of(data, centred)
    squares, limit = squares[: data.n_columns], max_iter or 10 * data.n_columns
    typical = np.median(squares[squares > 0]) if squares.any() else 1.0

    def solve(target: int, ridge: float) -> tuple[np.ndarray, int]:
        # Scaling a column changes which of several equal fits is found, so with no ridge only
        # the columns in far-off units are scaled.
        diagonal = np.where(squares > 0, squares, typical)
        balance = diagonal / diagonal.clip(typical / 1e6, typical * 1e6)
        balance = ridge + squares / 100 if ridge else balance
        start = np.zeros((1, data.n_columns))
        right = -data.total(residual_products, start, centre, np.array([target]))[:, :-1]
        scale = lengths(squares + ridge)
        enough = max(tol / 100, 1e-15) * np.linalg.norm(right / scale)
        return conjugate_gradient(
            lambda w: data.total(scatter_products, w, centre, np.float64) + ridge * w,
            right,
            lambda residual: residual / balance,
            lambda residual, _: bool(np.linalg.norm(residual / scale) <= enough),
            limit,
        )

    coef, n_steps = zip(*map(solve, range(len(ridges)), ridges), strict=True)
    if max(n_steps) == limit:
        message = f"Least squares did not converge in {limit} steps. Raise max_iter or tol."
        warn(message, ConvergenceWarning)
    return Solution(np.vstack(coef), centre, "sparse_cg", n_steps=np.array(n_steps))


def _solve_positive(
    data: Dataset, ridges: np.ndarray, centred: bool, tol: float, max_iter: int | None
) -> Solution:
    """Non-negative least squares is a lasso with no L1 penalty and a bound in its place."""
    solver = LassoSolver(data, centred, positive=True, tol=tol, max_iter=max_iter or 10_000)
    coef = np.zeros((len(ridges), data.n_columns))
    n_steps = [
        solver.solve(k, coef[k], 0, ridge / solver.weight)[1] for k, ridge in enumerate(ridges)
    ]
    return Solution(coef, solver.centre, "coordinate_descent", n_steps=np.array(n_steps))
