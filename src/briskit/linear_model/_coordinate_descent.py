"""Minimise a quadratic plus an L1 penalty: the lasso, and each Newton step of an L1 classifier.

Coordinate descent finds which coefficients are zero. It works on an explicit Hessian when that is
small, and otherwise on the sparse columns of the data.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.linalg import lapack

from briskit._engines.blocks import Source, as_source
from briskit._engines.rows import Dataset, Rows, shifted
from briskit._runtime.compile import inlined, kernel
from briskit._runtime.random import shuffle
from briskit._runtime.threads import checkpoint

_EPOCHS_PER_ROUND = 10


@inlined
def _best_value(value: float, slope: float, curvature: float, l1: float, positive: bool) -> float:
    """The minimum along one coordinate: a Newton step, soft-thresholded."""
    pull = curvature * value - slope
    if curvature <= 0 or abs(pull) <= l1 or (positive and pull < 0):
        return 0.0
    return value - (slope + (l1 if pull > 0 else -l1)) / curvature


@kernel(reassociate=True)
def _descend_hessian(
    hessian: np.ndarray,
    gradient: np.ndarray,
    coef: np.ndarray,
    l1: np.ndarray,
    positive: bool,
    n_epochs: int,
) -> None:
    for _ in range(n_epochs):
        for j in range(len(coef)):
            best = _best_value(coef[j], gradient[j], hessian[j, j], l1[j], positive)
            change, coef[j] = best - coef[j], best
            if change != 0:
                for k in range(len(coef)):
                    gradient[k] += change * hessian[j, k]


def solve_damped(hessian: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Solve with a semi-definite matrix, by adding a trace of its own diagonal."""
    diagonal = np.where(hessian.diagonal() > 0, hessian.diagonal(), 1)
    for damping in (1e-13, 1e-10, 1e-7, 1e-4, 1e-1):
        damped = hessian.copy()
        damped.flat[:: len(damped) + 1] = diagonal * (1 + damping)
        _, solution, failed = lapack.dposv(damped.T, right, lower=True, overwrite_a=True)
        if not failed:
            return solution
    return right / diagonal


def _solve_on_support(
    hessian: np.ndarray, gradient: np.ndarray, coef: np.ndarray, l1: np.ndarray, positive: bool
) -> bool:
    """With the signs fixed, the problem is a linear system. Go towards its solution, until a
    coefficient reaches zero. Returns whether none did."""
    kinked = (l1 > 0) | positive
    support = np.flatnonzero((coef != 0) | ~kinked)
    if len(support) == 0:
        return True
    values, rows = coef[support], hessian[support]
    step = -solve_damped(rows[:, support], gradient[support] + l1[support] * np.sign(values))
    crossing = np.flatnonzero(kinked[support] & (values * (values + step) < 0))
    if len(crossing):
        reach = -values[crossing] / step[crossing]
        step *= reach.min()
        first = crossing[reach.argmin()]
        step[first] = -values[first]
    coef[support] += step
    gradient += step @ rows
    return len(crossing) == 0


def improve_on_hessian(
    hessian: np.ndarray,
    gradient: np.ndarray,
    coef: np.ndarray,
    l1: np.ndarray,
    positive: bool,
    max_epochs: int = _EPOCHS_PER_ROUND,
) -> int:
    """One round, which updates `coef` and its `gradient` in place. Returns the epochs spent.

    Descent alone crawls along correlated columns, so a round ends with direct solves.
    """
    checkpoint()
    n_epochs = min(max_epochs, _EPOCHS_PER_ROUND)
    _descend_hessian(hessian, gradient, coef, l1, positive, n_epochs)
    for _ in range(n_epochs):
        if _solve_on_support(hessian, gradient, coef, l1, positive):
            break
    return n_epochs


def violations(
    gradient: np.ndarray, coef: np.ndarray, l1: Any, positive: bool = False
) -> np.ndarray:
    """How steeply the penalised objective falls along each coordinate: 0 at the optimum."""
    at_zero = np.maximum((-gradient if positive else np.abs(gradient)) - l1, 0)
    return np.where(coef == 0, at_zero, np.abs(gradient + l1 * np.sign(coef)))


def working_set(data: Dataset, in_use: np.ndarray, promise: np.ndarray) -> np.ndarray:
    """The columns in use, and about as many again of those that promise most."""
    candidates = np.flatnonzero(~in_use & (promise > 0))
    room = max(100, int(np.count_nonzero(in_use)))
    if data.is_sparse and isinstance(data, Rows):  # an epoch over such columns is cheap
        room = max(room, len(candidates) // 4)
    if len(candidates) > room:
        candidates = candidates[np.argpartition(-promise[candidates], room)[:room]]
    return np.sort(np.concatenate((np.flatnonzero(in_use), candidates)))


def suits_hessian(data: Dataset, n_unknowns: int) -> bool:
    """Whether to write the Hessian down. Only rows at hand can be read column by column."""
    return n_unknowns <= (300 if data.is_sparse else 2000) or not isinstance(data, Rows)


@kernel(reassociate=True)
def _descend_columns(
    columns: Source,
    order: np.ndarray,
    curvatures: np.ndarray,
    probabilities: np.ndarray,
    gradient: np.ndarray,
    l1: np.ndarray,
    l2: np.ndarray,
    positive: bool,
    start: np.ndarray,
    coef: np.ndarray,
    moved: np.ndarray,
    mean_moved: np.ndarray,
    diagonal: np.ndarray,
    means: np.ndarray,
    intercept: np.ndarray,
    stream: np.ndarray,
) -> float:
    """One epoch. Returns twice the least that it gained.

    `moved` is the change of each row's scores so far. The softmax couples a row's scores only
    through their mean under its probabilities, which is `mean_moved`.

    `intercept` is empty, or holds the slope and curvature of a free intercept that is to follow
    every step. That amounts to centring the columns on their `means`, without filling them.
    """
    gain, coupled = 0.0, len(probabilities) > 0
    shuffle(stream, order)
    for j in order:
        rows = columns.columns[columns.starts[j] : columns.starts[j + 1]]
        values = columns.values[columns.starts[j] : columns.starts[j + 1]]
        for k in range(len(coef)):
            weights, changes, slope = curvatures[k], moved[k], 0.0
            if diagonal[k, j] == 0:
                for at in range(len(rows)):
                    share = 1 - probabilities[k, rows[at]] if coupled else 1.0
                    diagonal[k, j] += values[at] ** 2 * weights[rows[at]] * max(share, 1e-12)
                if len(intercept):
                    total = 0.0
                    for at in range(len(rows)):
                        total += values[at] * weights[rows[at]]
                    means[j] = total / intercept[1]
                    diagonal[k, j] = max(diagonal[k, j] - total * means[j], 1e-6 * diagonal[k, j])
                diagonal[k, j] += l2[j]
            if coupled:
                for at in range(len(rows)):
                    i = np.uint32(rows[at])
                    slope += values[at] * weights[i] * (changes[i] - mean_moved[i])
            else:
                for at in range(len(rows)):
                    i = np.uint32(rows[at])
                    slope += values[at] * weights[i] * changes[i]
            slope += gradient[k, j] + l2[j] * (coef[k, j] - start[k, j])
            slope -= means[j] * intercept[0] if len(intercept) else 0.0
            is_intercept = j == columns.n_rows - 1
            best = _best_value(
                coef[k, j], slope, diagonal[k, j], l1[j], positive and not is_intercept
            )
            change, coef[k, j] = best - coef[k, j], best
            if change != 0:
                gain += diagonal[k, j] * change * change
                if len(intercept):
                    intercept[0] += change * means[j] * intercept[1]
                for at in range(len(rows)):
                    changes[np.uint32(rows[at])] += change * values[at]
                for at in range(len(rows) if coupled else 0):
                    i = np.uint32(rows[at])
                    mean_moved[i] += change * values[at] * probabilities[k, i]
    return gain


def _columns_of(rows: Rows, shift: np.ndarray) -> Source:
    """The transpose of [X - shift, 1]."""
    if "columns" not in rows.memo:
        by_column = sp.csc_array(shifted(rows.X, shift))
        ones = sp.csc_array(np.ones((rows.n_rows, 1)))
        rows.memo["columns"] = as_source(sp.hstack((by_column, ones), format="csc").T)
    return rows.memo["columns"]


def improve_on_columns(
    rows: Rows,
    shift: np.ndarray,
    chosen: np.ndarray,
    curvatures: np.ndarray,
    probabilities: np.ndarray | None,
    gradient: np.ndarray,
    start: np.ndarray,
    penalties: tuple[np.ndarray, np.ndarray],
    positive: bool,
    max_epochs: int,
) -> tuple[np.ndarray, int]:
    """Descend on the chosen columns of [X - shift, 1] until the gains have shrunk.

    Coefficients have shape (n_scores, n_columns + 1), and curvatures and probabilities
    (n_rows, n_scores). Returns the new coefficients and the epochs spent.
    """
    columns, order, coef = _columns_of(rows, shift), chosen.copy(), start.copy()
    by_score = np.ascontiguousarray(curvatures.T)
    mixing = np.empty((0, 0)) if probabilities is None else np.ascontiguousarray(probabilities.T)
    scratch = np.zeros(by_score.shape), np.zeros(rows.n_rows), np.zeros(coef.shape)
    means, intercept = np.zeros(coef.shape[1]), np.empty(0)
    is_free = rows.n_columns in order[-1:] and penalties[0][-1] == penalties[1][-1] == 0
    if is_free and probabilities is None and by_score.any():
        order, intercept = order[:-1], np.array([gradient[0, -1], by_score.sum()])
    stream, first_gain, n_epochs = np.zeros(1, np.uint64), 0.0, 0
    while n_epochs < max_epochs:
        checkpoint()
        n_epochs += 1
        gain = _descend_columns(
            columns,
            order,
            by_score,
            mixing,
            gradient,
            *penalties,
            positive,
            start,
            coef,
            *scratch,
            means,
            intercept,
            stream,
        )
        first_gain = first_gain or gain
        if gain <= 1e-2 * first_gain:
            break
    if len(intercept):
        coef[0, -1] -= intercept[0] / intercept[1]
    return coef, n_epochs
