"""Documents as counts of the terms of a vocabulary."""

from collections import Counter
from collections.abc import Mapping
from itertools import pairwise
from numbers import Integral
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_array
from sklearn.utils.metadata_routing import UNUSED

from briskit._runtime.estimator import Deferred
from briskit._runtime.notices import warn
from briskit._runtime.parameters import NONE, Rule, fraction, integer
from briskit._runtime.state import Derived, expect
from briskit.feature_extraction._matrix import ONES, Rows, assemble, count_rows
from briskit.feature_extraction._tokenizers import WORD_PATTERN
from briskit.feature_extraction._vectorizer import Vectorizer
from briskit.feature_extraction._vocabulary import Census, ColumnFinder, check_columns

_TERMS = Rule(
    "a mapping or an iterable of terms",
    lambda value: hasattr(value, "__iter__") and not isinstance(value, str),
)


class CountVectorizer(Vectorizer):
    r"""Turn documents into a sparse matrix with a column of counts for each term.

    Parameters
    ----------
    input : {"content", "filename", "file"}, default="content"
        Whether each document is the text itself, a path, or an open file.
    encoding : str, default="utf-8"
        How bytes and files are decoded.
    decode_error : {"strict", "ignore", "replace"}, default="strict"
        What to do with bytes that the encoding does not allow.
    strip_accents : {"ascii", "unicode"}, callable or None, default=None
        Decompose characters, and drop all that is not ASCII, or only the accents.
    lowercase : bool, default=True
        Lower the case first.
    preprocessor : callable or None, default=None
        Replaces `lowercase` and `strip_accents`.
    tokenizer : TextTokenizer, callable or None, default=None
        Cuts text into tokens, in place of `token_pattern`.
    stop_words : "english", collection of str or None, default=None
        Tokens to drop before n-grams are made.
    token_pattern : str or None, default=r"(?u)\b\w\w+\b"
        What a token is, or its one group. Under the default, combining marks stay in their word.
    ngram_range : (int, int), default=(1, 1)
        The fewest and the most words, or characters, in a term.
    analyzer : {"word", "char", "char_wb"} or callable, default="word"
        Make terms of words, of characters, or of characters within words; or a function from a
        document to its terms.
    max_df, min_df : int or float, default=1.0 and 1
        Keep the terms that at most, and at least, this many documents have. A float is a share.
    max_features : int or None, default=None
        Of those, keep only this many of the most frequent.
    vocabulary : mapping, iterable or None, default=None
        Terms, or terms with their columns, to use instead of learning them.
    binary : bool, default=False
        Count a term at most once in a document.
    dtype : type, default=np.int64
        The type of the matrix.

    Attributes
    ----------
    vocabulary_ : dict
        Each term's column. Learnt terms are in alphabetical order.
    fixed_vocabulary_ : bool
        Whether `vocabulary` was given.
    """

    __metadata_request__fit = {"raw_documents": UNUSED}
    __metadata_request__transform = {"raw_documents": UNUSED}
    _rules = Vectorizer._rules | {
        "max_df": fraction("[]") | integer(1),
        "min_df": integer(1) | fraction("[]"),
        "max_features": NONE | integer(1),
        "vocabulary": NONE | _TERMS,
    }

    max_df: float
    min_df: float
    max_features: int | None
    vocabulary: Any
    vocabulary_ = Deferred()  # counting needs no Python string for each term

    def __init__(
        self,
        *,
        input: str = "content",
        encoding: str = "utf-8",
        decode_error: str = "strict",
        strip_accents: Any = None,
        lowercase: bool = True,
        preprocessor: Any = None,
        tokenizer: Any = None,
        stop_words: Any = None,
        token_pattern: str | None = WORD_PATTERN,
        ngram_range: tuple[int, int] = (1, 1),
        analyzer: Any = "word",
        max_df: float = 1.0,
        min_df: float = 1,
        max_features: int | None = None,
        vocabulary: Any = None,
        binary: bool = False,
        dtype: Any = np.int64,
    ) -> None:
        self._keep_parameters(locals())

    def fit(self, raw_documents: Any, y: Any = None) -> Self:
        """Learn the vocabulary from an iterable of documents."""
        self.fit_transform(raw_documents)
        return self

    def fit_transform(self, raw_documents: Any, y: Any = None) -> Any:
        """Learn the vocabulary and return the counts, in one pass over the documents."""
        return self._fit_counts(raw_documents, self.dtype)

    def transform(self, raw_documents: Any) -> Any:
        """The counts, of shape (n_documents, n_terms). Unknown terms are left out."""
        return self._counts(raw_documents, self.dtype)

    def inverse_transform(self, X: Any) -> list[np.ndarray]:
        """The terms that each row has."""
        terms = self.get_feature_names_out()
        present = sp.csr_array(check_array(X, accept_sparse="csr") != 0)
        if present.shape[1] != len(terms):
            raise ValueError(f"X has {present.shape[1]} columns for {len(terms)} terms.")
        rows = (terms[present.indices[a:b]].tolist() for a, b in pairwise(present.indptr))
        return [np.array(row, None if row else str) for row in rows]

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The terms, in the order of their columns."""
        vocabulary = self._known_vocabulary()
        terms = np.empty(len(vocabulary), object)
        terms[np.fromiter(vocabulary.values(), np.intp)] = np.fromiter(vocabulary, object)
        return terms

    def _fit_counts(self, documents: Any, dtype: Any) -> Any:
        self._check_options()
        if self.vocabulary is not None:
            self._adopt(ColumnFinder(self._given_vocabulary()), fixed=True)
            words = (term for term in self.vocabulary_ if isinstance(term, str))
            if self.lowercase and any(word != word.lower() for word in words):
                warn(
                    "Upper case characters found in vocabulary while 'lowercase' is True. These "
                    "entries will not be matched with any documents."
                )
            return self._counts(documents, dtype)
        census = Census()
        batches = self._map_batches(census.add, documents)
        kept = self._choose_terms(census, sum(len(rows.bounds) - 1 for _, rows in batches))
        counts = assemble(census.rows(batches, kept), len(kept), dtype, self.binary)
        self._adopt(census.finder(kept), fixed=False)
        return counts

    def _choose_terms(self, census: Census, n_documents: int) -> np.ndarray:
        """The census's numbers of the terms that get a column, in the order of the columns."""
        documents, occurrences = census.close()
        if not len(documents):
            raise ValueError("empty vocabulary: the documents have no words, or only stop words.")
        fewest, most = (
            limit if isinstance(limit, Integral) else limit * n_documents
            for limit in (self.min_df, self.max_df)
        )
        if most < fewest:
            raise ValueError(
                f"max_df allows {most:g} documents, fewer than the {fewest:g} that min_df asks for."
            )
        kept = np.flatnonzero((documents >= fewest) & (documents <= most))
        if not len(kept):
            raise ValueError("After pruning, no terms remain. Lower min_df or raise max_df.")
        kept = census.sort(kept)
        if self.max_features is not None and len(kept) > self.max_features:
            # NumPy's default sort, in the matrix's precision, settles ties as in scikit-learn.
            totals = (documents if self.binary else occurrences)[kept]
            totals = totals.astype(np.float32) if self.dtype == np.float32 else totals
            kept = kept[np.sort(np.argsort(-totals)[: self.max_features])]
        return kept

    def _counts(self, documents: Any, dtype: Any) -> Any:
        finder = self._current_finder()

        def count(terms: Any) -> Rows:
            return count_rows(finder.find(terms), ONES, terms.bounds)

        return assemble(self._map_batches(count, documents), finder.size, dtype, self.binary)

    def _current_finder(self) -> ColumnFinder:
        def build() -> ColumnFinder:
            return ColumnFinder(self.vocabulary_)

        if not self._is_deferred("vocabulary_"):
            vocabulary = self._known_vocabulary()
            if not (hasattr(self, "_finder") and self._finder.get(build).serves(vocabulary)):
                check_columns(vocabulary)  # the user has set or edited `vocabulary_`
                self._finder: Derived = Derived()
        return self._finder.get(build)

    def _adopt(self, finder: ColumnFinder, fixed: bool) -> None:
        self._finder, self.fixed_vocabulary_ = Derived(finder), fixed
        self._defer("vocabulary_", finder.vocabulary)

    def _known_vocabulary(self) -> dict[Any, int]:
        """The fitted vocabulary. One that was given needs no fit."""
        if not hasattr(self, "vocabulary_"):
            if self.vocabulary is None:
                raise NotFittedError("Vocabulary not fitted or provided: call `fit` first.")
            self._check_parameters()
            self._adopt(ColumnFinder(self._given_vocabulary()), fixed=True)
        return self.vocabulary_

    def _given_vocabulary(self) -> dict[Any, int]:
        if isinstance(self.vocabulary, Mapping):
            vocabulary = dict(self.vocabulary)
        else:
            unordered = isinstance(self.vocabulary, set | frozenset)
            terms = sorted(self.vocabulary) if unordered else list(self.vocabulary)
            vocabulary = {term: column for column, term in enumerate(terms)}
            if len(vocabulary) < len(terms):
                raise ValueError(
                    f"Duplicate term in vocabulary: {Counter(terms).most_common(1)[0][0]!r}"
                )
        check_columns(vocabulary)
        return vocabulary

    def _check_state(self) -> None:
        expect(isinstance(self.vocabulary_, dict), "vocabulary_ is not a dict")
        check_columns(self.vocabulary_)
