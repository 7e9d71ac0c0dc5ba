"""Kernels that find the tokens of a text. The zero after each document ends its last token."""

import numpy as np

from briskit._runtime.compile import inlined, kernel
from briskit.feature_extraction._characters import EMOJI, LETTER, MARK, UNSPACED, kinds_of
from briskit.feature_extraction._spans import PADDING, Spans, pack

_EYES, _NOSE, _MOUTHS = tuple(b":;="), ord("-"), tuple(b")(DPdp")


@inlined
def _width(first_byte: int) -> int:
    """How many bytes a character has in UTF-8."""
    return 1 + (first_byte >= 0xC0) + (first_byte >= 0xE0) + (first_byte >= 0xF0)


@kernel
def _scan_words(
    text: np.ndarray, kinds: np.ndarray, edges: np.ndarray, starts: np.ndarray, stops: np.ndarray
) -> int:
    # Where a word ends cannot be predicted, so both loops write always and advance sometimes.
    n_edges, was_inside = 0, False
    for at in range(len(kinds)):
        inside = (kinds[at] >= LETTER) | (was_inside & (kinds[at] == MARK))
        edges[np.uint64(n_edges)] = at
        n_edges += inside != was_inside
        was_inside = inside
    count = 0
    for word in range(n_edges // 2):
        start, stop = edges[2 * word], edges[2 * word + 1]
        starts[np.uint64(count)], stops[np.uint64(count)] = start, stop
        count += stop - start > _width(text[np.uint64(start)])
    return count


def find_words(documents: list[str]) -> Spans:
    """Runs of two or more letters, digits, underscores and their combining marks."""
    text, document_starts = pack(documents)
    starts, stops = np.empty((2, len(text) // 3 + 1), np.int64)
    count = _scan_words(text, kinds_of(text), np.empty(len(text), np.int64), starts, stops)
    return Spans(text, starts[:count], stops[:count], starts[:count].searchsorted(document_starts))


@inlined
def _end_of_run(kinds: np.ndarray, at: int, kind: int) -> int:
    while (kinds[np.uint64(at)] == kind) | (kinds[np.uint64(at)] == MARK):
        at += 1
    return at


@inlined
def _has_characters(text: np.ndarray, at: int, stop: int, wanted: int) -> bool:
    while wanted > 1 and at < stop:
        at, wanted = at + _width(text[at]), wanted - 1
    return at < stop


@inlined
def _is_among(byte: int, options: tuple[int, ...]) -> bool:
    found = False
    for option in options:
        found |= byte == option
    return found


@kernel
def _scan_tokens(
    text: np.ndarray,
    kinds: np.ndarray,
    min_length: int,
    emoticons: bool,
    unspaced: bool,
    starts: np.ndarray,
    stops: np.ndarray,
) -> int:
    count = at = 0
    while at < len(text) - PADDING:
        kind, stop = kinds[at], at + 1
        if kind == UNSPACED and unspaced:
            first = count
            while kinds[at] == UNSPACED:
                stop = _end_of_run(kinds, at + 1, MARK)
                starts[count], stops[count] = at, stop
                count, at = count + 1, stop
            # The pairs follow the characters, so that word n-grams of either reach further.
            for left in range(first, count - 1):
                starts[count], stops[count] = starts[left], stops[left + 1]
                count += 1
        elif kind >= LETTER:
            stop = _end_of_run(kinds, stop, LETTER)
            while not unspaced and kinds[stop] >= LETTER:
                stop = _end_of_run(kinds, stop + 1, LETTER)
            starts[count], stops[count] = at, stop
            count += _has_characters(text, at, stop, min_length)
        elif emoticons and kind == EMOJI:
            starts[count], stops[count] = at, at + _width(text[at])
            count += 1
        elif emoticons and _is_among(text[at], _EYES):
            mouth = at + 1 + (text[at + 1] == _NOSE)
            if _is_among(text[mouth], _MOUTHS) and kinds[mouth + 1] != LETTER:
                text[mouth - 1] = text[at]  # the eyes replace the nose: ":-)" is ":)"
                stop = mouth + 1
                starts[count], stops[count] = mouth - 1, stop
                count += 1
        at = stop
    return count


def find_tokens(documents: list[str], min_length: int, emoticons: bool, unspaced: bool) -> Spans:
    """Words, and if asked emoticons and the characters and pairs of unspaced scripts."""
    text, document_starts = pack(documents)
    starts, stops = np.empty((2, len(text)), np.int64)
    count = _scan_tokens(text, kinds_of(text), min_length, emoticons, unspaced, starts, stops)
    return Spans(text, starts[:count], stops[:count], starts[:count].searchsorted(document_starts))
