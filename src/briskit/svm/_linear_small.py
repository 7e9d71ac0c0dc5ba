"""The finite Newton method (Keerthi and DeCoste, 2005) for a small squared-hinge SVM.

Only rows inside the margin have any loss, and theirs is a quadratic. So each step solves a ridge
regression on those rows, and the search ends when they stay the same. On small data the whole
of it takes less time than the Python around one step of the general solver.
"""

import math

import numpy as np

from briskit._engines.rows import Rows
from briskit._runtime.compile import inlined, kernel

_MAX_WORK = 1_000_000  # products in one Hessian; beyond this the general solver's tiles win
_MAX_STEPS = 50


@inlined(reassociate=True)
def _dot(left: np.ndarray, right: np.ndarray, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += left[i] * right[i]
    return total


@inlined
def _solve(matrix: np.ndarray, vector: np.ndarray) -> bool:
    """Solve in place by Cholesky, from the lower triangle. False if too many digits cancel."""
    for j in range(len(vector)):
        for k in range(j):
            matrix[j, k] = (matrix[j, k] - _dot(matrix[j], matrix[k], k)) / matrix[k, k]
        left = matrix[j, j] - _dot(matrix[j], matrix[j], j)
        if not left > 1e-8 * matrix[j, j]:
            return False
        matrix[j, j] = math.sqrt(left)
        vector[j] = (vector[j] - _dot(matrix[j], vector, j)) / matrix[j, j]
    for j in range(len(vector) - 1, -1, -1):
        vector[j] /= matrix[j, j]
        for k in range(j):
            vector[k] -= matrix[j, k] * vector[j]
    return True


@inlined(reassociate=True)
def _best_length(
    shortfalls: np.ndarray, rates: np.ndarray, costs: np.ndarray, pull: float, size: float
) -> float:
    """Where the slope along a step, which is piecewise linear, is zero: by bracketed Newton."""
    low, high, length = 0.0, math.inf, 1.0
    for _ in range(_MAX_STEPS):
        slope, curvature = pull + length * size, size
        for i in range(len(costs)):
            shortfall = shortfalls[i] - length * rates[i]
            share = costs[i] * rates[i] if shortfall > 0 else 0.0
            slope -= share * shortfall
            curvature += share * rates[i]
        change = -slope / curvature
        if not abs(change) > 1e-6 * length:
            break
        low, high = (length, high) if slope < 0 else (low, length)
        length = length + change if low < length + change < high else (low + high) / 2
    return length


@kernel
def _minimise(
    columns: np.ndarray,
    costs: np.ndarray,
    max_steps: int,
    by_row: np.ndarray,
    hessian: np.ndarray,
    step: np.ndarray,
    coef: np.ndarray,
) -> int:
    """Minimise (w'w + sum of costs * max(0, 1 - w'columns)^2) / 2. Returns the steps, or 0."""
    width, n_rows = columns.shape
    shortfalls, rates, weighted = by_row[0], by_row[1], by_row[2]
    for n_steps in range(1, max_steps + 1):
        for j in range(width):
            for i in range(n_rows):
                weighted[i] = costs[i] * columns[j, i] if shortfalls[i] > 0 else 0.0
            step[j] = _dot(weighted, shortfalls, n_rows) - coef[j]
            for k in range(j + 1):
                hessian[j, k] = _dot(weighted, columns[k], n_rows) + (j == k)
        if not _solve(hessian, step):
            return 0
        for i in range(n_rows):
            rates[i] = 0
        for j in range(width):
            for i in range(n_rows):
                rates[i] += step[j] * columns[j, i]
        n_crossing = 0
        for i in range(n_rows):
            n_crossing += (shortfalls[i] > 0) != (shortfalls[i] > rates[i])
        pull, size = _dot(coef, step, width), _dot(step, step, width)
        length = _best_length(shortfalls, rates, costs, pull, size) if n_crossing else 1.0
        for j in range(width):
            coef[j] += length * step[j]
        if n_crossing == 0:
            return n_steps
        for i in range(n_rows):
            shortfalls[i] -= length * rates[i]
    return 0


def solve_small(
    rows: Rows, C: float, scaling: float, max_steps: int
) -> tuple[np.ndarray, int, bool] | None:
    """Like `solve_dual`, and exact. None if the data is large, ill-conditioned or not finite."""
    width = rows.n_columns + 1
    if width * width * (rows.n_rows + width) > _MAX_WORK:
        return None
    signs, columns = 2.0 * (rows.y == 1) - 1, np.empty((width, rows.n_rows))
    columns[:-1], columns[-1] = (rows.X.toarray() if rows.is_sparse else rows.X).T, scaling
    columns *= signs
    scratch = np.ones((3, rows.n_rows)), np.empty((width, width)), np.empty(width)
    coef, costs = np.zeros(width), 2 * C * rows.weights_or_ones
    n_steps = _minimise(columns, costs, min(max_steps, _MAX_STEPS), *scratch, coef)
    coef[-1] *= scaling
    return (coef[None], n_steps, True) if n_steps else None
