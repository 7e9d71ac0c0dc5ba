"""From raw documents to terms, in batches.

Reading the documents and any code of the user's happen in the calling thread, in order. Only
our own steps run on the pool.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, TypeVar

from briskit._runtime.threads import checkpoint, parallel_map
from briskit.feature_extraction._matrix import MAX_ROWS
from briskit.feature_extraction._ngrams import character_ngrams, inner_ngrams, word_ngrams
from briskit.feature_extraction._spans import Listed, Spans, spans_of
from briskit.feature_extraction._tokenizers import batch_form, without

Result = TypeVar("Result")

_BATCH_TERMS = 50_000  # about as many as keep a batch's arrays in the cache
_BATCHES_HELD = 64  # how far an iterator is read ahead
_BYTES_PER_WORD = 6
_NOT_ASCII = re.compile(r"[^\0-\x7f]+")


def require_text(document: Any) -> str:
    if isinstance(document, str):
        return document
    if isinstance(document, float) or repr(document) in ("None", "<NA>", "NaT"):
        raise ValueError(
            f"A document is {document!r} and not text. Replace missing values with empty "
            "strings, as `column.fillna('')` does."
        )
    raise TypeError(
        f"A document must be str or bytes, not {type(document).__name__}. "
        "Pass a flat list, or one column, of texts."
    )


def _drop_marks(run: re.Match[str]) -> str:
    return "".join([c for c in run[0] if not unicodedata.combining(c)])


@dataclass
class Preprocessor:
    """Lowers the case of a document, and strips its accents."""

    lowercase: bool
    accents: Any

    def __call__(self, text: Any) -> Any:
        if self.lowercase:
            text = require_text(text).lower()
        if callable(self.accents):
            return self.accents(text)
        if not self.accents or require_text(text).isascii():
            return text
        text = unicodedata.normalize("NFKD", text)
        if self.accents == "ascii":
            return text.encode("ascii", "ignore").decode()
        return _NOT_ASCII.sub(_drop_marks, text)


@dataclass
class Analyzer:
    """A vectoriser's steps. Called on one document, it gives that document's terms."""

    decode: Callable[[Any], Any] | None
    unit: Any  # "word", "char", "char_wb", or a function from a document to its terms
    preprocess: Any = None
    tokenize: Any = None
    stop_words: Any = None
    sizes: tuple[int, int] = (1, 1)

    def __call__(self, document: Any) -> list[Any]:
        if self.unit == "word" and self.sizes == (1, 1):
            return self._tokens(self.decode(document) if self.decode else document)
        (terms,) = self.map_batches(lambda terms: terms, [document])
        return terms.terms if isinstance(terms, Listed) else terms.strings()

    def map_batches(
        self, function: Callable[[Spans | Listed], Result], documents: Iterable[Any]
    ) -> list[Result]:
        """The results of a function of each batch's terms, in order."""
        size = _BATCH_TERMS // (self.sizes[1] - self.sizes[0] + 1)
        tokenize = batch_form(self.tokenize)
        if callable(self.unit) or (self.unit == "word" and tokenize is None):
            # Python objects gain nothing from threads, and are best used while in the cache.
            listed = _batches(documents, self.decode, self._tokens, size // 4)
            return [function(self._join_tokens(batch)) for batch in listed]
        read, cut = self._stages(tokenize)
        batches = _batches(
            documents, self.decode, read, size * _BYTES_PER_WORD if tokenize else size
        )
        results: list[Result] = []
        while held := list(islice(batches, _BATCHES_HELD)):
            results += parallel_map(lambda batch: function(cut(batch)), held)
        return results

    def _stages(self, tokenize: Any) -> tuple[Callable[[Any], str], Callable[[list[str]], Spans]]:
        """What the calling thread does to each document, and what the pool does to each batch."""
        preprocess = self.preprocess
        ours = type(preprocess) is Preprocessor and not callable(preprocess.accents)

        def cut(texts: list[str]) -> Spans:
            if ours and (preprocess.accents or preprocess.lowercase):
                texts = list(map(preprocess if preprocess.accents else str.lower, texts))
            if tokenize is not None:
                return word_ngrams(without(tokenize(texts), self.stop_words), self.sizes)
            return (character_ngrams if self.unit == "char" else inner_ngrams)(texts, self.sizes)

        read = require_text if ours else lambda document: require_text(preprocess(document))
        return read, cut

    def _tokens(self, document: Any) -> list[Any]:
        if callable(self.unit):
            return list(self.unit(document))
        tokens = self.tokenize(self.preprocess(document))
        return [t for t in tokens if t not in self.stop_words] if self.stop_words else list(tokens)

    def _join_tokens(self, documents: list[list[Any]]) -> Spans | Listed:
        tokens = Listed.of(documents)
        return tokens if self.sizes == (1, 1) else word_ngrams(spans_of(*tokens), self.sizes)


def _batches(
    documents: Iterable[Any],
    decode: Callable[[Any], Any] | None,
    read: Callable[[Any], Any],
    full: int,
) -> Iterator[list[Any]]:
    batch, size = [], 0
    for position, document in enumerate(documents):
        try:
            item = read(decode(document) if decode else document)
        except (TypeError, ValueError) as error:
            error.add_note(f"This is the document at position {position}.")
            raise
        batch.append(item)
        size += len(item)
        if size >= full or len(batch) == MAX_ROWS:
            yield batch
            batch, size = [], 0
            checkpoint()
    if batch:
        yield batch
