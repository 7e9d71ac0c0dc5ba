"""What the vectorisers share: the options that turn a document into terms."""

import contextlib
import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from briskit._runtime.estimator import Estimator
from briskit._runtime.notices import warn
from briskit._runtime.parameters import BOOLEAN, CALLABLE, NONE, Rule, instance_of, integer, one_of
from briskit.feature_extraction._analyzer import Analyzer, Preprocessor
from briskit.feature_extraction._spans import Listed, Spans
from briskit.feature_extraction._tokenizers import (
    STOP_WORDS,
    WORD_PATTERN,
    TextTokenizer,
    split_words,
    stop_word_set,
)

Result = TypeVar("Result")

NORM = one_of("l1", "l2") | NONE
_SIZE = integer(1)
_SIZES = Rule(
    "a pair of positive ints",
    lambda value: (
        isinstance(value, tuple | list) and len(value) == 2 and all(map(_SIZE.accepts, value))
    ),
)


class Vectorizer(Estimator):
    """The base of the vectorisers. A subclass may override `decode` and any `build_` method."""

    _rules = {
        "input": one_of("content", "filename", "file"),
        "encoding": instance_of(str),
        "decode_error": one_of("strict", "ignore", "replace"),
        "strip_accents": NONE | one_of("ascii", "unicode") | CALLABLE,
        "lowercase": BOOLEAN,
        "preprocessor": NONE | CALLABLE,
        "tokenizer": NONE | CALLABLE,
        "stop_words": STOP_WORDS,
        "token_pattern": instance_of(str) | NONE,
        "ngram_range": _SIZES,
        "analyzer": one_of("word", "char", "char_wb") | CALLABLE,
        "binary": BOOLEAN,
    }

    input: str
    encoding: str
    decode_error: str
    strip_accents: Any
    lowercase: bool
    preprocessor: Any
    tokenizer: Any
    stop_words: Any
    token_pattern: str | None
    ngram_range: tuple[int, int]
    analyzer: Any
    binary: bool
    dtype: Any

    def _keep_parameters(self, arguments: dict[str, Any]) -> None:
        """Store the arguments of `__init__`, given its `locals()`."""
        for name, value in arguments.items():
            if name != "self":
                setattr(self, name, value)

    def decode(self, doc: Any) -> Any:
        """A document's text: read if `input` says that it is a file, and decoded if it is bytes."""
        if self.input == "filename":
            doc = Path(os.fsdecode(doc)).read_bytes()
        elif self.input == "file":
            doc = doc.read()
        if isinstance(doc, bytes):
            try:
                return doc.decode(self.encoding, self.decode_error)
            except UnicodeDecodeError as error:
                error.reason += ". Name the right `encoding`, or pass decode_error='replace'"
                raise
        if doc is np.nan:
            raise ValueError(
                "np.nan is an invalid document, expected byte or unicode string. Replace missing "
                "values with empty strings, as `column.fillna('')` does."
            )
        return doc

    def build_preprocessor(self) -> Callable[[Any], Any]:
        """The function that prepares a document's text for cutting."""
        if self.preprocessor is not None:
            return self.preprocessor
        if not self._rules["strip_accents"].accepts(self.strip_accents or None):
            raise ValueError(f'Invalid value for "strip_accents": {self.strip_accents}')
        return Preprocessor(self.lowercase, self.strip_accents)

    def build_tokenizer(self) -> Callable[[str], Any]:
        """The function that cuts prepared text into tokens."""
        if self.tokenizer is not None:
            return self.tokenizer
        if self.token_pattern is None:
            raise ValueError("With token_pattern=None, a `tokenizer` is needed to find words.")
        if self.token_pattern == WORD_PATTERN:
            return split_words
        pattern = re.compile(self.token_pattern)
        if pattern.groups > 1:
            raise ValueError(
                "More than 1 capturing group in token pattern. Write the others as (?:...)."
            )
        return pattern.findall

    def get_stop_words(self) -> frozenset[str] | None:
        """The words that are dropped."""
        return stop_word_set(self.stop_words)

    def build_analyzer(self) -> Callable[[Any], list[Any]]:
        """The function from one raw document to its terms."""
        if callable(self.analyzer):
            return Analyzer(self.decode, self.analyzer)
        preprocess = self.build_preprocessor()
        sizes = int(self.ngram_range[0]), int(self.ngram_range[1])
        self._check_sizes()
        if self.analyzer in ("char", "char_wb"):
            return Analyzer(self.decode, self.analyzer, preprocess, sizes=sizes)
        if self.analyzer != "word":
            raise ValueError(f"{self.analyzer} is not a valid tokenization scheme/analyzer")
        stop_words = stop_word_set(self.get_stop_words())
        return Analyzer(self.decode, "word", preprocess, self.build_tokenizer(), stop_words, sizes)

    def _check_sizes(self) -> None:
        if not 0 < self.ngram_range[0] <= self.ngram_range[1]:
            raise ValueError(
                f"Invalid value for ngram_range={self.ngram_range} lower boundary larger than the "
                "upper boundary."
            )

    def _map_batches(
        self, function: Callable[[Spans | Listed], Result], documents: Any
    ) -> list[Result]:
        analyzer = self.build_analyzer()
        if not isinstance(analyzer, Analyzer):
            analyzer = Analyzer(None, analyzer)
        return analyzer.map_batches(function, check_documents(documents))

    def _check_options(self) -> None:
        """Check the parameters, and warn of any that the others make pointless."""
        self._check_parameters()
        self._check_sizes()
        idle = []
        harmless = (None, WORD_PATTERN) if isinstance(self.tokenizer, TextTokenizer) else (None,)
        if self.tokenizer is not None and self.token_pattern not in harmless:
            idle.append(("token_pattern", "'tokenizer' is not None"))
        if callable(self.analyzer):
            given = {"preprocessor": self.preprocessor, "ngram_range": self.ngram_range != (1, 1)}
            idle += [(name, "'analyzer' is callable") for name in given if given[name]]
        if self.analyzer != "word":
            given = {
                "stop_words": self.stop_words is not None,
                "token_pattern": self.token_pattern not in (None, WORD_PATTERN),
                "tokenizer": self.tokenizer is not None,
            }
            idle += [(name, "'analyzer' != 'word'") for name in given if given[name]]
        elif survivors := self._surviving_stop_words():
            warn(
                "Your stop_words may be inconsistent with your preprocessing: it turns some of "
                f"them into {survivors}, which are not dropped."
            )
        for name, reason in idle:
            warn(f"The parameter {name!r} will not be used since {reason}")

    def _surviving_stop_words(self) -> list[str]:
        """The tokens that are left of the stop words when they are treated as documents."""
        if words := stop_word_set(self.get_stop_words()):
            with contextlib.suppress(Exception):  # users' code need not accept a bare word
                steps = self.build_preprocessor(), self.build_tokenizer()
                tokens = Analyzer(None, "word", *steps, words)(" ".join(words))
                return sorted(set(tokens) - {"", " "})
        return []

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        tags.input_tags.two_d_array = False
        return tags


def check_documents(documents: Any) -> Iterable[Any]:
    """Refuse what would iterate over something other than documents."""
    if isinstance(documents, str | bytes):
        raise ValueError(
            "Iterable over raw text documents expected, string object received. "
            "Put a single document in a list."
        )
    if hasattr(documents, "columns") and hasattr(documents, "shape"):
        raise ValueError(
            "Expected documents but got a table. Pass one column, as frame['text']; in a "
            "ColumnTransformer, name it as 'text' and not ['text']."
        )
    return documents.to_list() if hasattr(documents, "to_list") else documents
