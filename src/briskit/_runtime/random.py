"""Random streams for kernels: one for each task, so that threads cannot change a result.

A stream is an array of one uint64, advanced by SplitMix64 (Steele, Lea and Flood, 2014).
"""

from typing import Any

import numpy as np
from numpy.random.bit_generator import ISeedSequence
from sklearn import utils

from briskit._runtime.compile import inlined


class _NoSeed(ISeedSequence):
    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> np.ndarray:
        return np.zeros(n_words, dtype)


def check_random_state(seed: Any) -> np.random.RandomState:
    """As scikit-learn's, with the same numbers, but sooner for an integer.

    ``RandomState(seed)`` first draws a state that it then discards, which a small fit notices.
    """
    if not isinstance(seed, int | np.integer):
        return utils.check_random_state(seed)
    generator = np.random.RandomState(np.random.MT19937(_NoSeed()))  # type: ignore[arg-type]
    generator.seed(int(seed))
    return generator


def random_streams(random_state: Any, count: int) -> np.ndarray:
    """Seed `count` independent streams, of shape (count, 1). More streams extend fewer."""
    if isinstance(random_state, int | np.integer):  # far cheaper than seeding a RandomState
        return np.random.SeedSequence(random_state).generate_state(count, np.uint64)[:, None]
    return check_random_state(random_state).randint(2**64, size=(count, 1), dtype=np.uint64)


@inlined
def random_bits(stream: np.ndarray) -> np.uint64:
    """The stream's next 64 bits."""
    stream[0] += np.uint64(0x9E3779B97F4A7C15)
    bits = stream[0]
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@inlined
def random_uniform(stream: np.ndarray) -> float:
    """A float64 in [0, 1)."""
    return np.int64(random_bits(stream) >> np.uint64(11)) * 2.0**-53


@inlined
def random_below(stream: np.ndarray, bound: int) -> int:
    """An integer in [0, bound)."""
    return int(random_uniform(stream) * bound)


@inlined
def shuffle(stream: np.ndarray, values: np.ndarray) -> None:
    """Permute a 1-D array in place (Fisher and Yates)."""
    for last in range(len(values) - 1, 0, -1):
        chosen = random_below(stream, last + 1)
        values[last], values[chosen] = values[chosen], values[last]
