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
