"""From the decision values of each pair of classes to votes and probabilities."""

import functools

import numpy as np
from scipy.special import expit


@functools.lru_cache(maxsize=8)
def class_pairs(n_classes: int) -> tuple[np.ndarray, ...]:
    """The first and the second class of each pair: (0, 1), (0, 2), ..., (1, 2), ..."""
    return np.triu_indices(n_classes, 1)


def _by_class(to_first: np.ndarray, to_second: np.ndarray, n_classes: int) -> np.ndarray:
    """A table for each row, in which [a, b] is what class a gets from its pair with class b."""
    first, second = class_pairs(n_classes)
    table = np.zeros((len(to_first), n_classes, n_classes), to_first.dtype)
    table[:, first, second], table[:, second, first] = to_first, to_second
    return table


def votes(values: np.ndarray, n_classes: int) -> np.ndarray:
    """How many pairs each class wins. A positive value is a win for the first class."""
    return _by_class(values > 0, values <= 0, n_classes).sum(axis=2)


def class_scores(values: np.ndarray, n_classes: int) -> np.ndarray:
    """The votes, plus less than a third of a vote for the sum of the margins."""
    margins = _by_class(values, -values, n_classes).sum(axis=2)
    return votes(values, n_classes) + margins / (3 * (np.abs(margins) + 1))


def couple(logits: np.ndarray, n_classes: int) -> np.ndarray:
    """Class probabilities p from those of pairs, r, as Wu, Lin and Weng (2004) find them.

    They minimise ``Σ (r[b, a] p[a] - r[a, b] p[b])²`` subject to ``Σ p = 1``: a linear system.
    """
    wins = np.clip(expit(logits), 1e-7, 1 - 1e-7)
    r, diagonal = _by_class(wins, 1 - wins, n_classes), np.arange(n_classes)
    system = 1 - r * r.transpose(0, 2, 1)  # the ones keep it regular, and only rescale p
    system[:, diagonal, diagonal] += np.square(r).sum(axis=1)
    p = np.maximum(np.linalg.solve(system, np.ones(n_classes)), 1e-16)
    return p / p.sum(axis=1, keepdims=True)


def fit_sigmoid(values: np.ndarray, positive: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The slope and offset that turn decision values into log-odds (Platt, 1999)."""
    n_positive, n_negative = weights[positive].sum(), weights[~positive].sum()
    targets = np.where(positive, (n_positive + 1) / (n_positive + 2), 1 / (n_negative + 2))
    centre, spread = values.mean(), values.std() or 1.0
    design = np.column_stack([(values - centre) / spread, np.ones(len(values))])
    shares = weights / weights.sum()

    def loss(line: np.ndarray) -> float:
        logits = design @ line
        return shares @ (np.logaddexp(0, logits) - targets * logits)

    line = np.array([0, np.log((n_positive + 1) / (n_negative + 1))])
    for _ in range(100):  # Newton's method
        p = expit(design @ line)
        gradient = (shares * (p - targets)) @ design
        step = np.linalg.solve(
            (design.T * shares * p * (1 - p)) @ design + 1e-12 * np.eye(2), gradient
        )
        if gradient @ step < 1e-12:
            break
        current = loss(line)
        while loss(line - step) > current:
            step /= 2
        line -= step
    return np.array([line[0] / spread, line[1] - line[0] * centre / spread])
