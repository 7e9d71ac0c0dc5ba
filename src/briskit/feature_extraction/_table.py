"""A hash table that numbers distinct terms, with open addressing.

A slot is two uint64. A term of up to 11 bytes is its own key and fits there beside its length
and its number, so that finding it reads one cache line. A longer term's key is a hash, and a
match is confirmed against the table's copy of the term.
"""

import numpy as np

from briskit._runtime.compile import inlined, kernel
from briskit._runtime.vector import prefetch
from briskit.feature_extraction._spans import PADDING, Spans, copy_bytes, read_eight, read_up_to

_INLINE = 11
_LONG = np.uint64(0xFF << 56)  # the second word of every hashed key
_NUMBER = np.uint64(2**32 - 1)  # the bits of the second word that hold the term's number
_AHEAD = 12  # how many terms before its turn a slot is fetched


@inlined
def _mix(bits: np.uint64) -> np.uint64:
    bits *= np.uint64(0x9E3779B97F4A7C15)
    return bits ^ (bits >> np.uint64(32))


@inlined
def _home(head: np.uint64, tail: np.uint64, mask: np.uint64) -> np.uint64:
    return _mix(_mix(head) ^ tail) & mask


@kernel
def _make_keys(text: np.ndarray, starts: np.ndarray, stops: np.ndarray, keys: np.ndarray) -> None:
    for i in range(len(starts)):
        start, length = starts[i], stops[i] - starts[i]
        head, rest = read_up_to(text, start, length), read_up_to(text, start + 8, length - 8)
        tail = np.uint64(length + 1) << np.uint64(56) | rest << np.uint64(32)
        digest, done = _mix(_mix(head) + np.uint64(length)) ^ rest, 16
        while done < length:
            digest = _mix(digest) ^ read_up_to(text, start + done, length - done)
            done += 8
        keys[i, 0] = head if length <= _INLINE else digest
        keys[i, 1] = tail if length <= _INLINE else _LONG


@inlined
def _same(text: np.ndarray, start: int, other: np.ndarray, other_start: int, length: int) -> bool:
    """Whether two spans of eight bytes or more are equal."""
    differing = read_eight(text, start + length - 8) ^ read_eight(other, other_start + length - 8)
    done = 0
    while done < length - 8:
        differing |= read_eight(text, start + done) ^ read_eight(other, other_start + done)
        done += 8
    return differing == 0


@kernel
def _probe(
    slots: np.ndarray,
    store: np.ndarray,
    edges: np.ndarray,
    size: int,
    adding: bool,
    text: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    keys: np.ndarray,
    numbers: np.ndarray,
) -> tuple[int, int]:
    """Number terms until the table is full. Return how many were done, and the table's size."""
    mask = np.uint64(len(slots) - 1)
    for i in range(len(starts)):
        ahead = np.uint64(min(i + _AHEAD, len(starts) - 1))
        prefetch(slots, _home(keys[ahead, 0], keys[ahead, 1], mask) * np.uint64(2))
        head, tail, length = keys[i, 0], keys[i, 1], stops[i] - starts[i]
        slot, number = _home(head, tail, mask), np.int64(-1)
        while slots[slot, 1] != 0:
            if slots[slot, 0] == head and slots[slot, 1] & ~_NUMBER == tail:
                found = np.int64(slots[slot, 1] & _NUMBER)
                if length <= _INLINE or (
                    edges[found + 1] - edges[found] == length
                    and _same(text, starts[i], store, edges[found], length)
                ):
                    number = found
                    break
            slot = (slot + np.uint64(1)) & mask
        if number < 0 and adding:
            if size == len(edges) - 1 or edges[size] + length + PADDING > len(store):
                return i, size
            copy_bytes(text, starts[i], length, store, edges[size])
            edges[size + 1] = edges[size] + length
            slots[slot, 0], slots[slot, 1] = head, tail | np.uint64(size)
            number, size = np.int64(size), size + 1
        numbers[i] = number
    return len(starts), size


@kernel
def _move(old: np.ndarray, slots: np.ndarray) -> None:
    mask = np.uint64(len(slots) - 1)
    for i in range(len(old)):
        if old[i, 1] != 0:
            slot = _home(old[i, 0], old[i, 1] & ~_NUMBER, mask)
            while slots[slot, 1] != 0:
                slot = (slot + np.uint64(1)) & mask
            slots[slot, 0], slots[slot, 1] = old[i, 0], old[i, 1]


def extended(array: np.ndarray, length: int) -> np.ndarray:
    """A longer copy of an array, filled up with zeros."""
    longer = np.zeros((length, *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    return longer


class TermTable:
    """Distinct terms, numbered in the order of arrival. Threads may share `find`, but not `add`."""

    def __init__(self, expected: int = 0) -> None:
        capacity = 1 << max(expected, 2000).bit_length()
        self._slots = np.zeros((2 * capacity, 2), np.uint64)
        self._store = np.zeros(8 * capacity, np.uint8)
        self._edges = np.zeros(capacity + 1, np.int64)
        self._size = 0

    def __len__(self) -> int:
        return self._size

    def terms(self, first: int = 0) -> Spans:
        """The terms from number `first` on, as one document."""
        edges = self._edges[first : self._size + 1]
        return Spans(self._store, edges[:-1], edges[1:], np.array([0, len(edges) - 1]))

    def find(self, terms: Spans) -> np.ndarray:
        """Each term's number, or -1."""
        return self._number(terms, adding=False)

    def add(self, terms: Spans) -> np.ndarray:
        """Each term's number; a new term takes the next."""
        return self._number(terms, adding=True)

    def _number(self, terms: Spans, adding: bool) -> np.ndarray:
        text, starts, stops, _ = terms
        keys, numbers = np.empty((len(starts), 2), np.uint64), np.empty(len(starts), np.int32)
        _make_keys(text, starts, stops, keys)
        pending = starts, stops, keys, numbers
        while True:
            table = self._slots, self._store, self._edges, self._size
            done, self._size = _probe(*table, adding, text, *pending)
            if done == len(pending[0]):
                return numbers
            pending = pending[0][done:], pending[1][done:], pending[2][done:], pending[3][done:]
            self._grow()

    def _grow(self) -> None:
        if self._size < len(self._edges) - 1:
            self._store = extended(self._store, 2 * len(self._store))
            return
        # A small table is kept sparse, for short probes. In a large one, memory costs more time.
        is_small = len(self._slots) < 2**19
        n_slots = len(self._slots) * (4 if is_small else 2)
        old, self._slots = self._slots, np.zeros((n_slots, 2), np.uint64)
        _move(old, self._slots)
        self._edges = extended(self._edges, n_slots * (2 if is_small else 3) // 4 + 1)
