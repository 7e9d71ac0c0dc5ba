"""Limited-memory BFGS (Nocedal, 1980): steps that use the curvature seen along the last few."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from briskit._runtime.compile import inlined, kernel
from briskit.neural_network._passes import Learner

Objective = Callable[[np.ndarray], tuple[float, np.ndarray]]

_MEMORY = 10
_TRIALS = 40  # of one line search
_LEAST_DECREASE = 2.2e-9  # relative to the value, for a step to count as progress


class Minimum(NamedTuple):
    point: np.ndarray
    value: float
    n_iter: int
    converged: bool


@inlined(reassociate=True)
def _dot(a: np.ndarray, b: np.ndarray) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@kernel
def _apply_inverse_curvature(
    moves: np.ndarray, changes: np.ndarray, products: np.ndarray, count: int, vector: np.ndarray
) -> None:
    """The two-loop recursion, over a ring of the last moves and the changes of gradient they made.

    A row of `products` holds move @ change, and room for the first loop's result.
    """
    oldest, newest = max(0, count - _MEMORY), (count - 1) % _MEMORY
    for age in range(count - 1, oldest - 1, -1):
        k = age % _MEMORY
        factor = products[k, 1] = _dot(moves[k], vector) / products[k, 0]
        for i in range(len(vector)):
            vector[i] -= factor * changes[k, i]
    scale = products[newest, 0] / _dot(changes[newest], changes[newest])
    for i in range(len(vector)):
        vector[i] *= scale
    for age in range(oldest, count):
        k = age % _MEMORY
        factor = products[k, 1] - _dot(changes[k], vector) / products[k, 0]
        for i in range(len(vector)):
            vector[i] += factor * moves[k, i]


def _line_search(
    objective: Objective, point: np.ndarray, value: float, slope: float, direction: np.ndarray
) -> tuple[np.ndarray, float, np.ndarray] | None:
    """A point that is lower and less steep (Wolfe's conditions), else one that is only lower."""
    low, high, length, best = 0.0, math.inf, 1.0, None
    for _ in range(_TRIALS):
        trial = point + length * direction
        trial_value, gradient = objective(trial)
        if trial_value < value + 1e-4 * length * slope:
            best, low = (trial, trial_value, gradient), length
            if gradient @ direction >= 0.9 * slope:
                break
            length = min(4 * length, (low + high) / 2)
        else:  # aim for the bottom of the parabola through what is known
            high, rise = length, trial_value - value - slope * length
            bottom = -slope * length**2 / (2 * rise) if rise > 0 else 0.0
            length = (low + high) / 2 if low else min(max(bottom, high / 10), high / 2)
    return best


def minimise(
    objective: Objective, point: np.ndarray, tol: float, max_iter: int, max_calls: int
) -> Minimum:
    """Descend until no slope exceeds `tol`, progress ends, or one of the limits is reached."""
    n_calls = count = 0

    def counted(trial: np.ndarray) -> tuple[float, np.ndarray]:
        nonlocal n_calls
        n_calls += 1
        return objective(trial)

    moves, changes = np.empty((2, _MEMORY, len(point)))
    products = np.empty((_MEMORY, 2))
    value, gradient = counted(point)
    for n_iter in range(max_iter + 1):
        converged = abs(gradient).max() <= tol
        if converged or n_iter == max_iter or n_calls >= max_calls:
            break
        direction = -gradient
        if count:
            _apply_inverse_curvature(moves, changes, products, count, direction)
        else:
            direction /= np.linalg.norm(direction)
        found = _line_search(counted, point, value, float(gradient @ direction), direction)
        if found is None:
            if not count:  # not even the gradient leads down: a kink, or the limit of precision
                return Minimum(point, value, n_iter, n_iter > 0)
            count = 0
            continue
        move, change, decrease = found[0] - point, found[2] - gradient, value - found[1]
        point, value, gradient = found
        if decrease <= _LEAST_DECREASE * abs(value):
            return Minimum(point, value, n_iter + 1, True)
        if (curvature := move @ change) > 0:
            k, count = count % _MEMORY, count + 1
            moves[k], changes[k], products[k, 0] = move, change, curvature
    return Minimum(point, value, n_iter, bool(converged))


def network_objective(learner: Learner, alpha: float) -> tuple[Objective, np.ndarray]:
    """The mean penalised loss as a function of all weights, and their places in the flat array."""
    packing, flat, n_rows = learner.packed.packing, learner.packed.flat, len(learner.rows)
    matrices = packing.matrices(np.arange(packing.length))
    places = np.concatenate([m[:-1].ravel() for m in matrices] + [m[-1] for m in matrices])
    n_penalised = len(places) - sum(packing.sizes[1:])

    def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        flat[places], penalised = point, point[:n_penalised]
        loss, packed_gradient = learner.loss_and_gradient()
        gradient = packed_gradient[places].astype(np.float64, copy=False)
        gradient[:n_penalised] += alpha * penalised
        gradient /= n_rows
        return float(loss + alpha / 2 * (penalised @ penalised)) / n_rows, gradient

    return objective, places
