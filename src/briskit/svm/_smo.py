"""Sequential minimal optimisation, with the second-order choice of Fan, Chen and Lin (2005).

Classification and regression share one dual problem, with one coefficient β for each row::

    maximise  target·β - ε Σ|β| - ½ βᵀKβ    subject to  Σβ = 0,  low ≤ β ≤ high

With ``residual = target - Kβ``, raising a β gains ``residual + rise`` for each unit, and lowering
one costs ``residual + fall``. The offsets `rise` and `fall` hold ±ε, or an infinity at a bound, so
the scans need no branch. A step raises one β and lowers another, until no gain exceeds a cost.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from briskit._engines.distances.direct import STRIP
from briskit._engines.distances.heap import offer
from briskit._runtime.compile import inlined, kernel
from briskit._runtime.vector import (
    at_most,
    broadcast,
    lane_min,
    load_strip,
    lowest_bit,
    maximum,
    minimum,
    store,
    where_at_most,
)

CONVERGED, PAUSED = -1, -2


class Dual(NamedTuple):
    """A value for each row. Spare entries, up to a whole strip, are fixed at zero."""

    beta: np.ndarray
    residual: np.ndarray
    low: np.ndarray
    high: np.ndarray
    diagonal: np.ndarray
    rise: np.ndarray
    fall: np.ndarray


class Cache(NamedTuple):
    """Some rows of the kernel matrix."""

    rows: np.ndarray
    slot_of: np.ndarray  # -1 for a row that is not held
    last_used: np.ndarray  # by slot


@inlined
def _set_offsets(dual: Dual, row: int, epsilon: float) -> None:
    beta = dual.beta[row]
    dual.rise[row] = -math.inf if beta >= dual.high[row] else -epsilon if beta >= 0 else epsilon
    dual.fall[row] = math.inf if beta <= dual.low[row] else -epsilon if beta > 0 else epsilon


@kernel
def set_offsets(dual: Dual, epsilon: float) -> None:
    for row in range(len(dual.beta)):
        _set_offsets(dual, row, epsilon)


@inlined
def _position_of_least(least: Any, starts: Any) -> int:
    """From each lane's least value, and the start of the strip in which it was."""
    lowest = broadcast(lane_min(least), least)
    start = lane_min(where_at_most(least, lowest, starts, broadcast(math.inf, least)))
    here = at_most(least, lowest) & at_most(starts, broadcast(start, least))
    return int(start) + lowest_bit(here) if here else 0


@inlined
def _update(dual: Dual, raised: np.ndarray, lowered: np.ndarray, step: float) -> tuple[int, float]:
    """Apply a step to the residuals. Return the row that gains most, and the least cost."""
    zero = broadcast(0.0, load_strip(dual.residual, 0))
    least, cheapest, starts = broadcast(math.inf, zero), broadcast(math.inf, zero), zero
    for at in range(0, len(dual.beta), STRIP):
        change = (load_strip(raised, at) - load_strip(lowered, at)) * broadcast(step, zero)
        residual = load_strip(dual.residual, at) - change
        store(dual.residual, at, residual)
        loss = zero - (residual + load_strip(dual.rise, at))
        starts = where_at_most(least, loss, starts, broadcast(at, zero))
        least = minimum(loss, least)
        cheapest = minimum(residual + load_strip(dual.fall, at), cheapest)
    return _position_of_least(least, starts), lane_min(cheapest)


@inlined
def _best_partner(dual: Dual, i: int, row: np.ndarray, gain: float, flattest: float) -> int:
    """The row to lower, with row i raised, for which an unbounded step would gain most."""
    zero = broadcast(0.0, load_strip(dual.residual, 0))
    least, starts = zero, zero
    for at in range(0, len(dual.beta), STRIP):
        slope = broadcast(gain, zero) - (load_strip(dual.residual, at) + load_strip(dual.fall, at))
        slope, similarity = maximum(slope, zero), load_strip(row, at)
        curvature = broadcast(dual.diagonal[i], zero) + load_strip(dual.diagonal, at)
        curvature = maximum(curvature - similarity - similarity, broadcast(flattest, zero))
        loss = zero - slope * slope / curvature
        starts = where_at_most(least, loss, starts, broadcast(at, zero))
        least = minimum(loss, least)
    return _position_of_least(least, starts)


@kernel
def optimise(
    dual: Dual, cache: Cache, epsilon: float, largest: float, tol: float, clock: int, stop: int
) -> tuple[int, int]:
    """Step until `clock` is `stop`. Return CONVERGED, PAUSED or a row to cache, and the clock.

    `largest` is the size of the diagonal, beside which a curvature may be too small to trust.
    """
    flattest = 1e-12 * (largest if largest > 0 else 1.0)
    raised, lowered, step = dual.diagonal, dual.diagonal, 0.0
    while True:
        i, cheapest = _update(dual, raised, lowered, step)
        gain = dual.residual[i] + dual.rise[i]
        if not gain - cheapest >= tol:
            return CONVERGED, clock
        if clock >= stop:
            return PAUSED, clock
        if cache.slot_of[i] < 0:
            return i, clock
        raised, cache.last_used[cache.slot_of[i]] = cache.rows[cache.slot_of[i]], 2 * clock + 1
        j = _best_partner(dual, i, raised, gain, flattest)
        if cache.slot_of[j] < 0:
            return j, clock
        lowered, cache.last_used[cache.slot_of[j]] = cache.rows[cache.slot_of[j]], 2 * clock + 1

        # Neither coefficient may pass a bound, or the kink of |β| at zero.
        top = dual.high[i] if dual.beta[i] >= 0 else 0.0
        bottom = dual.low[j] if dual.beta[j] <= 0 else 0.0
        headroom, legroom = top - dual.beta[i], dual.beta[j] - bottom
        curvature = max(dual.diagonal[i] + dual.diagonal[j] - 2 * raised[j], flattest)
        step = min((gain - dual.residual[j] - dual.fall[j]) / curvature, headroom, legroom)
        dual.beta[i] = top if step == headroom else dual.beta[i] + step
        dual.beta[j] = bottom if step == legroom else dual.beta[j] - step
        _set_offsets(dual, i, epsilon)
        _set_offsets(dual, j, epsilon)
        clock += 1


@kernel
def intercept(dual: Dual) -> float:
    """The mean of what the free rows ask for; with none, the middle of what the others allow."""
    total, n_free, floor, ceiling = 0.0, 0, -math.inf, math.inf
    for row in range(len(dual.beta)):
        gain, cost = dual.residual[row] + dual.rise[row], dual.residual[row] + dual.fall[row]
        floor, ceiling = max(floor, gain), min(ceiling, cost)
        if dual.rise[row] == dual.fall[row]:
            total, n_free = total + gain, n_free + 1
    if n_free:
        return total / n_free
    return (
        ceiling if floor == -math.inf else floor if ceiling == math.inf else (floor + ceiling) / 2
    )


@kernel
def likely_rows(dual: Dual, cache: Cache, wanted: int, keys: np.ndarray, rows: np.ndarray) -> None:
    """Fill two heaps with the uncached rows that are keenest to rise and to fall, and `wanted`."""
    for row in range(len(cache.slot_of)):
        if cache.slot_of[row] < 0:
            for side in range(2):
                residual = dual.residual[row]
                key = residual + dual.fall[row] if side else -residual - dual.rise[row]
                key = -math.inf if row == wanted else key
                if key < keys[side, 0]:
                    offer(keys[side], rows[side], key, row)
