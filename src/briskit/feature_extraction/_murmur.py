"""MurmurHash3 (Appleby, 2011) in its 32-bit form with seed 0, which scikit-learn hashes with."""

import numpy as np

from briskit._runtime.compile import inlined, kernel
from briskit.feature_extraction._spans import Spans, read_eight, read_up_to


@inlined
def _rotate(bits: np.uint32, by: int) -> np.uint32:
    return np.uint32(bits << np.uint32(by) | bits >> np.uint32(32 - by))


@inlined
def _scramble(block: np.uint64) -> np.uint32:
    return np.uint32(_rotate(np.uint32(block * np.uint32(0xCC9E2D51)), 15) * np.uint32(0x1B873593))


@inlined
def _absorb(state: np.uint32, block: np.uint64) -> np.uint32:
    mixed = _rotate(np.uint32(state ^ _scramble(block)), 13)
    return np.uint32(mixed * np.uint32(5) + np.uint32(0xE6546B64))


@inlined
def _murmur(text: np.ndarray, at: int, length: int) -> int:
    state, stop = np.uint32(0), at + length
    while stop - at >= 12:
        state = _absorb(state, read_eight(text, at))
        at += 4
    for _ in range(2):  # most terms are short: choosing a result is cheaper than a branch
        whole = stop - at >= 4
        absorbed = _absorb(state, read_eight(text, at))
        state = absorbed if whole else state
        at += 4 * whole
    state = np.uint32(state ^ _scramble(read_up_to(text, at, stop - at)) ^ np.uint32(length))
    state = np.uint32((state ^ state >> np.uint32(16)) * np.uint32(0x85EBCA6B))
    state = np.uint32((state ^ state >> np.uint32(13)) * np.uint32(0xC2B2AE35))
    return int(np.int32(state ^ state >> np.uint32(16)))


@kernel
def _hash_all(
    text: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    n_columns: int,
    columns: np.ndarray,
    signs: np.ndarray,
) -> None:
    is_power_of_two = n_columns & (n_columns - 1) == 0
    for i in range(len(starts)):
        value = np.int64(_murmur(text, starts[i], stops[i] - starts[i]))
        if is_power_of_two:
            columns[i] = abs(value) & (n_columns - 1)
        else:
            columns[i] = np.uint32(abs(value)) % np.uint32(n_columns)
        signs[i] = 1 if value >= 0 else -1


def hashed(terms: Spans, n_columns: int) -> tuple[np.ndarray, np.ndarray]:
    """Each term's column and sign."""
    columns, signs = np.empty((2, len(terms.starts)), np.int32)
    _hash_all(terms.text, terms.starts, terms.stops, n_columns, columns, signs)
    return columns, signs
