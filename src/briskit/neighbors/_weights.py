"""How much each neighbour counts."""

from typing import Any

import numpy as np

from briskit._runtime.parameters import CALLABLE, NONE, one_of

WEIGHTS = one_of("uniform", "distance") | CALLABLE | NONE


def neighbor_weights(weights: Any, distances: np.ndarray) -> np.ndarray | None:
    """Weights for distances of shape (n_queries, k), nearest first; None if all count alike."""
    if callable(weights):
        given = weights(distances)
        return None if given is None else np.asarray(given, np.float64)
    if weights != "distance":
        return None
    # 1 / distance, in units of the nearest. If that is zero, the exact matches decide alone.
    nearest = distances[:, :1]
    return np.divide(nearest, distances, out=np.ones_like(distances), where=distances > nearest)
