"""The tokenisers that run in kernels, on a batch of documents at a time."""

import functools
import html
import re
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
import Stemmer
from sklearn.base import BaseEstimator
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from briskit._runtime.parameters import (
    BOOLEAN,
    NONE,
    check_parameters,
    instance_of,
    integer,
    one_of,
)
from briskit._runtime.state import Storable
from briskit.feature_extraction._scanning import find_tokens, find_words
from briskit.feature_extraction._spans import Spans, spans_of
from briskit.feature_extraction._table import TermTable

WORD_PATTERN = r"(?u)\b\w\w+\b"
STOP_WORDS = one_of("english") | instance_of(list, tuple, set, frozenset) | NONE

# Each search for a closing mark gives up at the next opening one, which keeps the time linear.
_MARKUP = re.compile(
    r"<(?:(?i:(script|style)\b[^<>]*+>(?:(?!</?\1).)*+</\1\s*>)"
    r"|!--(?:(?!<!--|-->).)*+-->"
    r"|[/!?]?[A-Za-z][\w:-]*+(?:\s[^<>]*+)?/?>)",
    re.DOTALL,
)
_WORD = re.compile(WORD_PATTERN)
_ENTITY = re.compile(r"&#?\w{1,32};")


def stop_word_set(stop_words: Any) -> frozenset[str] | None:
    if isinstance(stop_words, str):
        if stop_words != "english":
            raise ValueError(f"The only built-in stop list is 'english', not {stop_words!r}.")
        return ENGLISH_STOP_WORDS
    return None if stop_words is None else frozenset(stop_words)


@functools.lru_cache(maxsize=16)
def _table_of(words: frozenset[str]) -> TermTable:
    table = TermTable(len(words))
    table.add(spans_of([word for word in words if isinstance(word, str)]))
    return table


def without(words: Spans, unwanted: frozenset[str] | None) -> Spans:
    return words.select(np.flatnonzero(_table_of(unwanted).find(words) < 0)) if unwanted else words


def _strip_html(text: str) -> str:
    if "<" in text:
        text = _MARKUP.sub(" ", text)
    return _ENTITY.sub(lambda entity: html.unescape(entity[0]), text) if "&" in text else text


class _Stems:
    """Replaces words by their stems, and asks the stemmer once for each distinct word."""

    def __init__(self, algorithm: str) -> None:
        self._stemmer = Stemmer.Stemmer(algorithm, 0)
        self._words, self._stems = TermTable(), TermTable()
        self._stem_of = np.empty(0, np.int32)
        self._lock = threading.Lock()

    def __call__(self, words: Spans) -> Spans:
        with self._lock:
            numbers = self._words.add(words)
            new = self._words.terms(len(self._stem_of)).strings()
            stems = [s or word for s, word in zip(self._stemmer.stemWords(new), new, strict=True)]
            self._stem_of = np.append(self._stem_of, self._stems.add(spans_of(stems)))
            stem_of, (text, starts, stops, _) = self._stem_of, self._stems.terms()
        chosen = stem_of.take(numbers)
        return Spans(text, starts.take(chosen), stops.take(chosen), words.bounds)


def split_words(text: str) -> list[str]:
    """The tokens of the default `token_pattern`, with combining marks kept in their words."""
    if len(text) < 300 and text.isascii():  # it has no marks, and is too short to repay kernels
        return _WORD.findall(text)
    return find_words([text]).strings()


class TextTokenizer(Storable, BaseEstimator):
    """Cut text in any script into tokens. Give it to a vectoriser as its `tokenizer`.

    A word is a run of letters, digits and underscores, with their combining marks. Case is left
    alone, since the vectoriser lowers it first. Call the tokeniser on a string to see its tokens.

    Parameters
    ----------
    strip_html : bool, default=True
        Drop tags, comments, scripts and styles, and decode entities such as ``&amp;``.
    emoticons : bool, default=True
        Keep each emoji, and faces such as ``:)``, ``;-(`` and ``=D``, less their noses.
    stop_words : "english", collection of str or None, default=None
        Tokens to drop, before stemming.
    stemmer : str or None, default=None
        "porter", or the language of a Snowball stemmer, such as "english" or "russian".
    split_unspaced : bool, default=True
        Cut a run of Chinese, Japanese, Thai, Lao, Khmer or Burmese into its characters, followed
        by its pairs of neighbouring characters.
    min_length : int, default=1
        Drop words of fewer characters. Emoticons and the pieces of unspaced scripts stay.
    """

    _rules = {
        "strip_html": BOOLEAN,
        "emoticons": BOOLEAN,
        "stop_words": STOP_WORDS,
        "stemmer": one_of(*Stemmer.algorithms()) | NONE,
        "split_unspaced": BOOLEAN,
        "min_length": integer(1, 2**31),
    }

    def __init__(
        self,
        *,
        strip_html: bool = True,
        emoticons: bool = True,
        stop_words: Any = None,
        stemmer: str | None = None,
        split_unspaced: bool = True,
        min_length: int = 1,
    ) -> None:
        self.strip_html = strip_html
        self.emoticons = emoticons
        self.stop_words = stop_words
        self.stemmer = stemmer
        self.split_unspaced = split_unspaced
        self.min_length = min_length

    def __call__(self, text: str) -> list[str]:
        """The tokens of one document."""
        if not isinstance(text, str):
            raise TypeError(f"TextTokenizer takes one string, not a {type(text).__name__}.")
        return self._for_batches()([text]).strings()

    def _for_batches(self) -> Callable[[list[str]], Spans]:
        self._check_state()
        stop_words = stop_word_set(self.stop_words)
        stems = _Stems(self.stemmer) if self.stemmer else None
        options = int(self.min_length), bool(self.emoticons), bool(self.split_unspaced)

        def tokenize(documents: list[str]) -> Spans:
            if self.strip_html:
                documents = [_strip_html(text) for text in documents]
            tokens = without(find_tokens(documents, *options), stop_words)
            return stems(tokens) if stems else tokens

        return tokenize

    def _check_state(self) -> None:
        check_parameters(type(self).__name__, self._rules, vars(self))


def batch_form(tokenizer: Any) -> Callable[[list[str]], Spans] | None:
    """What a tokeniser of ours does, for a batch of documents; None for users' code."""
    if type(tokenizer).__call__ is TextTokenizer.__call__:
        return tokenizer._for_batches()
    return find_words if tokenizer is split_words else None
