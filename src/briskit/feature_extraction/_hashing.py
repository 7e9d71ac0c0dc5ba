"""Documents as counts of hashed terms."""

from typing import Any, Self

import numpy as np
from sklearn.base import TransformerMixin

from briskit._runtime.parameters import BOOLEAN, integer
from briskit.feature_extraction._matrix import ONES, Rows, assemble, count_rows
from briskit.feature_extraction._murmur import hashed
from briskit.feature_extraction._spans import Listed, Spans, spans_of
from briskit.feature_extraction._tokenizers import WORD_PATTERN
from briskit.feature_extraction._vectorizer import NORM, Vectorizer, check_documents
from briskit.feature_extraction._weighting import weigh


class HashingVectorizer(TransformerMixin, Vectorizer, auto_wrap_output_keys=None):
    """Turn documents into a sparse matrix without a vocabulary, and so without a fit.

    A term's column is ``abs(murmur3(term)) % n_features``. Terms may share a column, and a column
    cannot be traced back to its terms.

    Parameters
    ----------
    input, encoding, decode_error, strip_accents, lowercase, preprocessor, tokenizer, stop_words, \
token_pattern, ngram_range, analyzer
        How a document becomes terms; see `CountVectorizer`.
    n_features : int, default=2**20
        The number of columns.
    binary : bool, default=False
        Put 1 in each column that a term falls into, before `norm` applies.
    norm : {"l1", "l2"} or None, default="l2"
        Scale each row to length 1 in this norm.
    alternate_sign : bool, default=True
        Count a term with the sign of its hash, so that collisions cancel on average.
    dtype : type, default=np.float64
        The type of the matrix. With a `norm`, all but float32 become float64.
    """

    _rules = Vectorizer._rules | {
        "n_features": integer(1, 2**31 - 2),
        "norm": NORM,
        "alternate_sign": BOOLEAN,
    }

    n_features: int
    norm: str | None
    alternate_sign: bool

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
        n_features: int = 2**20,
        binary: bool = False,
        norm: str | None = "l2",
        alternate_sign: bool = True,
        dtype: Any = np.float64,
    ) -> None:
        self._keep_parameters(locals())

    def fit(self, X: Any, y: Any = None) -> Self:
        """Check the parameters. There is nothing to learn, and X is not read."""
        self._check_options()
        check_documents(X)
        return self

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Check the parameters, as `fit` does."""
        self._check_parameters()
        return self

    def transform(self, X: Any) -> Any:
        """The matrix of an iterable of documents, of shape (n_documents, n_features)."""
        self._check_parameters()
        n_columns = int(self.n_features)

        def count(terms: Spans | Listed) -> Rows:
            spans = spans_of(*terms) if isinstance(terms, Listed) else terms
            columns, signs = hashed(spans, n_columns)
            return count_rows(columns, signs if self.alternate_sign else ONES, terms.bounds)

        dtype = self.dtype if self.norm is None or np.dtype(self.dtype) == np.float32 else float
        counts = assemble(self._map_batches(count, X), n_columns, dtype, self.binary)
        return counts if self.norm is None else weigh(counts, self.norm)

    def _check_state(self) -> None:
        """The parameters are all the state, and `transform` checks them."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags
