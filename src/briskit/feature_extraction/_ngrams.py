"""N-grams of words and of characters. Once the units lie side by side, an n-gram is a span."""

import re

import numpy as np

from briskit._runtime.compile import kernel
from briskit.feature_extraction._spans import PADDING, SPACE, Spans, pack

_SEVERAL_SPACES = re.compile(r"\s\s+")


@kernel
def _list_ngrams(
    starts: np.ndarray,
    stops: np.ndarray,
    groups: np.ndarray,
    shortest: int,
    longest: int,
    keep_short: bool,
    first: np.ndarray,
    last: np.ndarray,
    bounds: np.ndarray,
) -> int:
    count = bounds[0] = 0
    for group in range(len(groups) - 1):
        begin, size = groups[group], groups[group + 1] - groups[group]
        for n in range(min(shortest, size) if keep_short else shortest, min(longest, size) + 1):
            for i in range(size - n + 1):
                first[np.uint64(count + i)] = starts[np.uint64(begin + i)]
                last[np.uint64(count + i)] = stops[np.uint64(begin + i + n - 1)]
            count += size - n + 1
        bounds[group + 1] = count
    return count


def _ngrams(units: Spans, sizes: tuple[int, int], keep_short: bool = False) -> Spans:
    """The n-grams within each group of units. A group too short for any may count as one."""
    text, starts, stops, groups = units
    shortest, longest = sizes
    if longest > 8:
        longest = min(longest, int(np.diff(groups).max(initial=0)))
    first, last = np.empty((2, len(starts) * max(1, longest - shortest + 1)), np.int64)
    bounds = np.empty_like(groups)
    count = _list_ngrams(starts, stops, groups, shortest, longest, keep_short, first, last, bounds)
    return Spans(text, first[:count], last[:count], bounds)


def word_ngrams(words: Spans, sizes: tuple[int, int]) -> Spans:
    return words if sizes == (1, 1) else _ngrams(words.joined(SPACE), sizes)


def _characters(documents: list[str]) -> Spans:
    text, _ = pack(["".join(documents)])
    edges = np.flatnonzero(text[:-PADDING] & 0xC0 != 0x80)  # all but UTF-8's continuation bytes
    return Spans(text, edges[:-1], edges[1:], np.cumsum([0, *map(len, documents)]))


def character_ngrams(documents: list[str], sizes: tuple[int, int]) -> Spans:
    """N-grams of characters, where a run of white space counts as one space."""
    return _ngrams(_characters([_SEVERAL_SPACES.sub(" ", text) for text in documents]), sizes)


def inner_ngrams(documents: list[str], sizes: tuple[int, int]) -> Spans:
    """N-grams of characters inside each word, which has a space on either side."""
    padded = [f" {'  '.join(words)} " if words else "" for words in map(str.split, documents)]
    text, starts, stops, bounds = _characters(padded)
    words = np.append(np.flatnonzero(text[starts] == SPACE)[::2], len(starts))
    ngrams = _ngrams(Spans(text, starts, stops, words), sizes, keep_short=True)
    return ngrams._replace(bounds=ngrams.bounds[words.searchsorted(bounds)])
