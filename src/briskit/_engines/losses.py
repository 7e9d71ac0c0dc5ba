"""Losses, with their first and second derivatives with respect to a model's raw score.

A loss is named by an integer, which a cached kernel can take. The margin losses, which classify,
take a target of -1 or +1; the others take any number.
"""

from typing import Any

import numpy as np

from briskit._engines.elementary import exp, log1p
from briskit._runtime.compile import inlined, kernel

# Margin losses.
LOG_LOSS = 0
HINGE = 1
SQUARED_HINGE = 2
SMOOTHED_HINGE = 3  # the hinge with its corner rounded over a width of epsilon
MODIFIED_HUBER = 4
PERCEPTRON = 5
# Losses of a residual.
SQUARED_ERROR = 6  # halved, so that its slope is the residual
HUBER = 7
EPSILON_INSENSITIVE = 8
SQUARED_EPSILON_INSENSITIVE = 9
# The log loss of several classes, which has a score for each: see `sum_softmax_losses`.
SOFTMAX = 10


@inlined
def sigmoid(score: float) -> float:
    """1 / (1 + exp(-score)), in float64."""
    return 1.0 / (1.0 + exp(-score))


@inlined
def log_loss_terms(score: float, sign: float) -> tuple[float, float, float]:
    """log(1 + exp(-sign * score)), its slope and its curvature, each accurate in both tails."""
    margin = sign * score
    odds = exp(-abs(margin))  # of the less likely class
    likelier = 1.0 / (1.0 + odds)
    wrong = odds * likelier if margin > 0 else likelier
    value = log1p(odds) + (0.0 if margin > 0 else -margin)
    return value, -sign * wrong, odds * likelier * likelier


@inlined
def loss_terms(
    loss: int, epsilon: float, score: float, target: float
) -> tuple[float, float, float]:
    """The value, slope and curvature of a loss at one score."""
    if loss == LOG_LOSS:
        return log_loss_terms(score, target)
    if loss < SQUARED_ERROR:
        shortfall = (0.0 if loss == PERCEPTRON else 1.0) - target * score
        if shortfall < 0:
            return 0.0, 0.0, 0.0
        if loss == SQUARED_HINGE or (loss == MODIFIED_HUBER and shortfall <= 2):
            return shortfall * shortfall, -2 * target * shortfall, 2.0
        if loss == MODIFIED_HUBER:
            return 4 * (shortfall - 1), -4 * target, 0.0
        if loss == SMOOTHED_HINGE:
            if shortfall < epsilon:
                return shortfall**2 / (2 * epsilon), -target * shortfall / epsilon, 1 / epsilon
            return shortfall - epsilon / 2, -target, 0.0
        return shortfall, -target, 0.0
    residual = score - target
    excess, direction = abs(residual) - epsilon, 1.0 if residual > 0 else -1.0
    if loss == SQUARED_ERROR or (loss == HUBER and excess <= 0):
        return residual * residual / 2, residual, 1.0
    if loss == HUBER:
        return epsilon * (excess + epsilon / 2), epsilon * direction, 0.0
    if excess <= 0:
        return 0.0, 0.0, 0.0
    if loss == EPSILON_INSENSITIVE:
        return excess, direction, 0.0
    return excess * excess, 2 * excess * direction, 2.0


@kernel(reassociate=True)
def sum_losses(
    loss: int,
    epsilon: float,
    scores: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    slopes: np.ndarray,
    curvatures: np.ndarray,
) -> float:
    """The weighted sum of a loss over 1-D arrays. Fills in the weighted slopes and curvatures."""
    total = 0.0
    if loss == LOG_LOSS:  # alone in its loop, it vectorises
        for i in range(len(scores)):
            value, slope, curvature = log_loss_terms(scores[i], targets[i])
            total += weights[i] * value
            slopes[i], curvatures[i] = weights[i] * slope, weights[i] * curvature
    else:
        for i in range(len(scores)):
            value, slope, curvature = loss_terms(loss, epsilon, scores[i], targets[i])
            total += weights[i] * value
            slopes[i], curvatures[i] = weights[i] * slope, weights[i] * curvature
    return total


@kernel(reassociate=True)
def softmax(scores: np.ndarray, probabilities: np.ndarray) -> None:
    """The softmax of each row. Both arrays are C-contiguous, and they may be the same one."""
    n_rows, n_classes = scores.shape
    for i in range(n_rows):
        largest = scores[i, 0]
        for k in range(1, n_classes):
            largest = scores[i, k] if scores[i, k] > largest else largest
        for k in range(n_classes):
            probabilities[i, k] = scores[i, k] - largest
    flat = probabilities.flat  # one long loop fills the vectors, however few the classes are
    for place in range(n_rows * n_classes):
        flat[place] = exp(flat[place])
    for i in range(n_rows):
        total = 0.0
        for k in range(n_classes):
            total += probabilities[i, k]
        share = 1 / total
        for k in range(n_classes):
            probabilities[i, k] *= share


@inlined(reassociate=True)
def _sum_log1p(values: Any, weights: np.ndarray) -> float:
    total = 0.0
    for i in range(len(weights)):
        total += weights[i] * log1p(values[i])
    return total


@kernel
def sum_softmax_losses(
    scores: np.ndarray,
    codes: np.ndarray,
    weights: np.ndarray,
    probabilities: np.ndarray,
    slopes: np.ndarray,
) -> float:
    """The weighted sum of -log softmax(scores[i])[codes[i]].

    Fills in the probabilities p and the weighted slopes. A row's curvature is diag(p) - p p'.
    """
    softmax(scores, probabilities)
    total, odds = 0.0, slopes.flat  # the slopes' room is borrowed until they are written
    for i in range(len(scores)):
        # The loss is how far the true class trails the best, plus log(1 + odds against the best).
        highest, likeliest, rest = scores[i, 0], probabilities[i, 0], 0.0
        for k in range(1, scores.shape[1]):
            highest = max(highest, scores[i, k])
            rest += min(likeliest, probabilities[i, k])
            likeliest = max(likeliest, probabilities[i, k])
        total += weights[i] * (highest - scores[i, codes[i]])
        odds[i] = rest / likeliest
    total += _sum_log1p(odds, weights)
    for i in range(len(scores)):
        true, others = codes[i], 0.0
        for k in range(scores.shape[1]):
            slopes[i, k] = weights[i] * probabilities[i, k]
            others += probabilities[i, k] * (k != true)
        slopes[i, true] = -weights[i] * others  # p - 1, without the cancellation
    return total
