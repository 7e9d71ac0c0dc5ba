"""Dual coordinate descent for a linear SVM (Hsieh, Chang, Lin, Keerthi and Sundararajan, 2008).

The weights are the sum of alpha_i y_i x_i. Each step sets one alpha to its best value, at the
cost of one row, which makes this the quickest route on sparse text.
"""

import numpy as np

from briskit._engines.blocks import (
    Source,
    add_row,
    as_source,
    row_dot,
    stored_range,
    write_squared_lengths,
)
from briskit._engines.gram import NonFiniteError
from briskit._engines.rows import Rows
from briskit._runtime.compile import kernel
from briskit._runtime.progress import Progress
from briskit._runtime.random import shuffle
from briskit._runtime.vector import prefetch

_SIGN, _LENGTH, _LIMIT, _SOFTNESS, _ALPHA = range(5)


@kernel
def _descend(
    source: Source,
    table: np.ndarray,
    order: np.ndarray,
    coef: np.ndarray,
    scaling: float,
    stream: np.ndarray,
    tol: float,
    max_epochs: int,
    max_visits: int,
) -> tuple[int, int, bool]:
    """Returns the epochs, the rows visited, and whether every row's slope is within `tol`.

    A row whose alpha is pressed against a bound is set aside until the others have settled.
    """
    n_active, visits, highest, lowest = len(order), 0, np.inf, -np.inf
    for epoch in range(1, max_epochs + 1):
        shuffle(stream, order[:n_active])
        high, low, place, complete = 0.0, 0.0, 0, n_active == len(order)
        visits += n_active
        while place < n_active:
            first, _ = stored_range(source, order[min(place + 2, n_active - 1)])
            for at in range(first, first + 64, 8):
                prefetch(source.values, at)
                prefetch(source.columns, at)
            i = order[place]
            row, alpha = table[i], table[i, _ALPHA]
            score = row_dot(source, i, coef) + scaling * coef[-1]
            slope = row[_SIGN] * score - 1 + row[_SOFTNESS] * alpha
            if (alpha == 0 and slope > highest) or (alpha == row[_LIMIT] and slope < lowest):
                n_active -= 1
                order[place], order[n_active] = order[n_active], i
                continue
            place += 1
            if (alpha > 0 or slope < 0) and (alpha < row[_LIMIT] or slope > 0) and slope != 0:
                high, low = max(high, slope), min(low, slope)
                row[_ALPHA] = min(max(alpha - slope / row[_LENGTH], 0.0), row[_LIMIT])
                add_row(source, i, row[_SIGN] * (row[_ALPHA] - alpha), coef)
                coef[-1] += row[_SIGN] * (row[_ALPHA] - alpha) * scaling
        if high - low <= tol and complete:
            return epoch, visits, True
        if visits >= max_visits:
            return epoch, visits, False
        if high - low <= tol:
            n_active, highest, lowest = len(order), np.inf, -np.inf
        else:
            highest, lowest = high if high > 0 else np.inf, low if low < 0 else -np.inf
    return max_epochs, visits, False


def solve_dual(
    rows: Rows,
    C: float,
    squared: bool,
    scaling: float,
    tol: float,
    max_epochs: int,
    max_passes: int,
    progress: Progress,
) -> tuple[np.ndarray, int, bool]:
    """Returns [coefficients, intercept], the epochs, and success. Class code 1 is positive.

    It gives up after the work of `max_passes` over all rows. `scaling` is 0 for no intercept.
    """
    source, costs = as_source(rows.X), C * rows.weights_or_ones
    table, lengths = np.zeros((rows.n_rows, 5)), np.empty(rows.n_rows)
    write_squared_lengths(source, lengths)
    if not np.isfinite(lengths).all():
        raise NonFiniteError
    table[:, _SIGN] = 2.0 * (rows.y == 1) - 1
    table[:, _LIMIT], table[:, _SOFTNESS] = (np.inf, 0.5 / costs) if squared else (costs, 0)
    table[:, _LENGTH] = lengths + scaling**2 + table[:, _SOFTNESS]
    coef, order, stream = (
        np.zeros(rows.n_columns + 1),
        np.arange(rows.n_rows),
        np.zeros(1, np.uint64),
    )
    per_call = int(1e8 / (len(source.values) / rows.n_rows + 20))
    n_epochs, visits_left, converged = 0, max_passes * rows.n_rows, False
    while n_epochs < max_epochs and visits_left > 0 and not converged:
        limits = max_epochs - n_epochs, min(per_call, visits_left)
        epochs, visits, converged = _descend(
            source, table, order, coef, scaling, stream, tol, *limits
        )
        n_epochs, visits_left = n_epochs + epochs, visits_left - visits
        progress.advance(epochs)
    coef[-1] *= scaling
    return coef[None], n_epochs, converged
