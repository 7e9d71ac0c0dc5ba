"""Platt's (1999) sigmoids, which turn a machine's decision values into log-odds."""

import math

import numpy as np

from briskit._engines.elementary import exp, log1p
from briskit._runtime.compile import inlined, kernel
from briskit._runtime.threads import map_chunks


@inlined(reassociate=True)
def _loss_and_step(
    values: np.ndarray, targets: np.ndarray, weights: np.ndarray, slope: float, offset: float
) -> tuple[float, float, float, float]:
    """The log loss, Newton's step for the slope and the offset, and twice its expected gain."""
    loss = by_slope = by_offset = h_slope = h_mixed = h_offset = 0.0
    for i in range(len(values)):
        logit = slope * values[i] + offset
        small = exp(-abs(logit))
        p = (1.0 if logit > 0 else small) / (1 + small)
        loss += weights[i] * ((logit if logit > 0 else 0.0) + log1p(small) - targets[i] * logit)
        error, curvature = weights[i] * (p - targets[i]), weights[i] * p * (1 - p)
        by_slope, by_offset = by_slope + error * values[i], by_offset + error
        h_slope, h_mixed = h_slope + curvature * values[i] ** 2, h_mixed + curvature * values[i]
        h_offset += curvature
    h_slope, h_offset = h_slope + 1e-12, h_offset + 1e-12
    determinant = h_slope * h_offset - h_mixed**2
    slope_step = (h_offset * by_slope - h_mixed * by_offset) / determinant
    offset_step = (h_slope * by_offset - h_mixed * by_slope) / determinant
    return loss, slope_step, offset_step, slope_step * by_slope + offset_step * by_offset


@kernel
def _fit_lines(
    starts: np.ndarray, values: np.ndarray, targets: np.ndarray, shares: np.ndarray, out: np.ndarray
) -> None:
    """Newton's method; a step that raises the loss is halved."""
    for problem in range(len(out)):
        first, stop = starts[problem], starts[problem + 1]
        slope = offset = slope_step = offset_step = 0.0
        least = math.inf
        for _ in range(200):
            given = values[first:stop], targets[first:stop], shares[first:stop]
            loss, a, b, gain = _loss_and_step(*given, slope - slope_step, offset - offset_step)
            if not loss <= least:
                slope_step, offset_step = slope_step / 2, offset_step / 2
                continue
            slope, offset, least = slope - slope_step, offset - offset_step, loss
            slope_step, offset_step = a, b
            if gain < 1e-12:
                break
        out[problem, 0], out[problem, 1] = slope, offset


def fit_sigmoids(
    starts: np.ndarray, values: np.ndarray, positive: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """A slope and an offset for each of some problems, whose rows are laid end to end."""
    sizes = np.diff(starts)

    def totals(terms: np.ndarray) -> np.ndarray:
        return np.add.reduceat(terms, starts[:-1])

    n_positive, n_negative = totals(weights * positive), totals(weights * ~positive)
    # Targets short of 0 and 1 keep the slope finite where the classes are apart.
    high, low = (n_positive + 1) / (n_positive + 2), 1 / (n_negative + 2)
    targets = np.where(positive, high.repeat(sizes), low.repeat(sizes))
    shares, centres = weights / (n_positive + n_negative).repeat(sizes), totals(values) / sizes
    values = values - centres.repeat(sizes)
    spreads = np.sqrt(totals(values**2) / sizes)
    spreads[spreads < 1e-12] = np.inf  # only rounding is left, beside margins of 1
    values /= spreads.repeat(sizes)
    out = np.empty((len(sizes), 2))
    map_chunks(
        lambda a, b: _fit_lines(starts[a:], values, targets, shares, out[a:b]),
        len(out),
        30 * sizes.max(),
    )
    slopes = out[:, 0] / spreads
    return np.array([slopes, out[:, 1] - slopes * centres])
