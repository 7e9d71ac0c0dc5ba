"""What ensembles do alike with their members: seed them, copy them and sum them up."""

import warnings
from typing import Any

import numpy as np
from sklearn.base import clone

from briskit._runtime.random import random_streams


def member_seeds(ensemble: Any, old_seeds: np.ndarray) -> np.ndarray:
    """A seed for each of `n_estimators` members, after those of the members that are kept."""
    n_old, n_wanted = len(old_seeds), ensemble.n_estimators
    if n_wanted < n_old:
        raise ValueError(
            f"n_estimators={n_wanted} must be larger or equal to len(estimators_)={n_old} "
            "when warm_start==True"
        )
    if n_wanted == n_old:
        warnings.warn(
            "Warm-start fitting without increasing n_estimators does not fit new trees.",
            stacklevel=4,
        )
    seeds = random_streams(ensemble.random_state, n_wanted)[n_old:, 0] >> np.uint64(33)
    return np.concatenate([old_seeds, seeds.astype(np.uint32)])


def stream_of(seed: Any) -> np.ndarray:
    """The stream of a member: the one that a tree with this `random_state` would use."""
    return random_streams(int(seed), 1)[0]


def seeded_clone(estimator: Any, seed: Any) -> Any:
    """An unfitted copy, in which every `random_state`, however nested, follows from the seed."""
    member = clone(estimator)
    names = sorted(name for name in member.get_params() if name.split("__")[-1] == "random_state")
    return member.set_params(**{name: int(seed) + i for i, name in enumerate(names)})


def mean_importances(members: list[Any], weights: Any = None) -> np.ndarray:
    """The members' mean `feature_importances_`, scaled to sum to 1 unless all are 0."""
    mean = np.average([member.feature_importances_ for member in members], axis=0, weights=weights)
    return mean / (mean.sum() or 1.0)
