"""The losses that boosting minimises, as functions of a raw score."""

from typing import Any, NamedTuple

import numpy as np

from briskit._engines.elementary import exp, log
from briskit._engines.losses import log_loss_terms
from briskit._runtime.compile import inlined, kernel

SQUARED, PINBALL, POISSON, GAMMA, BINARY, MULTICLASS = range(6)
CHUNK = 512  # rows whose sums are taken together, whichever thread has them
MAX_LOG_STEP = 5.0  # where curvature nearly vanishes, Newton's step would overshoot wildly
LOSS, GRADIENT, HESSIAN = range(3)


class Objective(NamedTuple):
    """Training rows come first, then validation rows; no chunk holds both."""

    loss: int
    quantile: float
    wants_loss: bool
    targets: np.ndarray  # -1 or 1 for BINARY; the class for MULTICLASS
    weights: np.ndarray
    scores: np.ndarray  # (n_scores, n_rows)
    derivatives: np.ndarray  # (n_scores, n_rows, 2) weighted gradient and hessian
    chunk_starts: np.ndarray
    sums: np.ndarray  # (n_chunks, n_scores, 3) of the loss, gradient sizes and hessians
    scratch: np.ndarray  # (2, n_rows), for MULTICLASS


def weighted_quantile(values: np.ndarray, weights: np.ndarray, quantile: float) -> float:
    """A minimiser of the pinball loss; the middle one, if there is a range of them."""
    if weights.min() == weights.max():
        ordered, reached = np.sort(values), np.arange(1.0, len(values) + 1)
    else:
        order = np.argsort(values)
        ordered, reached = values[order], np.cumsum(weights[order])
    goal = quantile * reached[-1]
    around = np.searchsorted(reached[:-1], (goal * (1 - 1e-13), goal * (1 + 1e-13)))
    return ordered[around[0]] / 2 + ordered[around[1]] / 2


def best_constant(
    loss: int, quantile: float, targets: np.ndarray, weights: np.ndarray, n_scores: int
) -> np.ndarray:
    """The scores that minimise the loss before any tree."""
    if loss == PINBALL:
        return np.array([weighted_quantile(targets, weights, quantile)])
    if loss in (BINARY, MULTICLASS):
        classes = np.maximum(targets, 0).astype(np.intp)
        logs = np.log(
            np.maximum(np.bincount(classes, weights, max(n_scores, 2)) / weights.sum(), 1e-15)
        )
        return logs[1:] - logs[0] if loss == BINARY else logs - logs.mean()
    mean = targets[0] + np.average(targets - targets[0], weights=weights)
    return np.array([mean if loss == SQUARED else np.log(mean)])


@inlined(reassociate=True)
def _derive_softmax(objective: Any, start: int, stop: int) -> float:
    scores, targets = objective.scores, objective.targets[start:stop]
    weights = objective.weights[start:stop]
    largest, total = objective.scratch[0, start:stop], objective.scratch[1, start:stop]
    for k in range(len(scores)):
        own = scores[k, start:stop]
        for i in range(len(own)):
            largest[i] = own[i] if k == 0 or own[i] > largest[i] else largest[i]
            total[i] = 0.0
    loss = 0.0
    for k in range(len(scores)):
        own = scores[k, start:stop]
        for i in range(len(own)):
            total[i] += exp(own[i] - largest[i])
            loss += weights[i] * (largest[i] - own[i]) * (targets[i] == k)
    for i in range(len(total)):
        loss += weights[i] * log(total[i])
        total[i] = 1 / total[i]
    for k in range(len(scores)):
        own, pairs = scores[k, start:stop], objective.derivatives[k, start:stop].flat
        for i in range(len(own)):
            share, weight = exp(own[i] - largest[i]) * total[i], weights[i]
            pairs[2 * i] = weight * (share - 1 if targets[i] == k else share)
            pairs[2 * i + 1] = weight * share * abs(1 - share)
    return loss


@inlined(reassociate=True)
def _derive_pointwise(objective: Any, start: int, stop: int) -> float:
    scores, targets = objective.scores[0, start:stop], objective.targets[start:stop]
    weights, pairs = objective.weights[start:stop], objective.derivatives[0, start:stop].flat
    loss = 0.0
    # A loop for each loss, so that each vectorises.
    if objective.loss == BINARY and objective.wants_loss:
        for i in range(len(scores)):
            value, slope, curvature = log_loss_terms(scores[i], targets[i])
            pairs[2 * i], pairs[2 * i + 1] = weights[i] * slope, weights[i] * curvature
            loss += weights[i] * value
    elif objective.loss == BINARY:
        for i in range(len(scores)):
            _, slope, curvature = log_loss_terms(scores[i], targets[i])
            pairs[2 * i], pairs[2 * i + 1] = weights[i] * slope, weights[i] * curvature
    elif objective.loss <= PINBALL:
        for i in range(len(scores)):
            residual = scores[i] - targets[i]
            slope = (residual > 0) - objective.quantile if objective.loss == PINBALL else residual
            pairs[2 * i], pairs[2 * i + 1] = weights[i] * slope, weights[i]
            loss += weights[i] * slope * residual
        loss /= 2 if objective.loss == SQUARED else 1
    else:  # half the deviance, less its terms in the target alone
        is_poisson = objective.loss == POISSON
        for i in range(len(scores)):
            curvature = exp(scores[i] if is_poisson else -scores[i]) * (
                1 if is_poisson else targets[i]
            )
            slope = curvature - targets[i] if is_poisson else 1 - curvature
            pairs[2 * i], pairs[2 * i + 1] = weights[i] * slope, weights[i] * curvature
            loss += weights[i] * (curvature + scores[i] * (-targets[i] if is_poisson else 1))
    return loss


@kernel(reassociate=True)
def derive(objective: Any, first_chunk: int, stop_chunk: int) -> None:
    """Set the derivatives and sums of some chunks from their scores."""
    for chunk in range(first_chunk, stop_chunk):
        start, stop = objective.chunk_starts[chunk], objective.chunk_starts[chunk + 1]
        if objective.loss == MULTICLASS:
            objective.sums[chunk, 0, LOSS] = _derive_softmax(objective, start, stop)
        else:
            objective.sums[chunk, 0, LOSS] = _derive_pointwise(objective, start, stop)
        for k in range(len(objective.scores)):
            pairs, gradient, hessian = objective.derivatives[k, start:stop].flat, 0.0, 0.0
            for i in range(stop - start):
                gradient += abs(pairs[2 * i])
                hessian += pairs[2 * i + 1]
            objective.sums[chunk, k, GRADIENT], objective.sums[chunk, k, HESSIAN] = (
                gradient,
                hessian,
            )
