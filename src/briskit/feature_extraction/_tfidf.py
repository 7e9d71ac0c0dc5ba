"""Weights that favour the terms which few documents have."""

from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.exceptions import NotFittedError

from briskit._runtime.estimator import Estimator
from briskit._runtime.inputs import check_features
from briskit._runtime.notices import warn
from briskit._runtime.parameters import BOOLEAN
from briskit._runtime.state import FLOATS, expect, expect_array
from briskit.feature_extraction._count import CountVectorizer
from briskit.feature_extraction._matrix import csr_class
from briskit.feature_extraction._tokenizers import WORD_PATTERN
from briskit.feature_extraction._vectorizer import NORM
from briskit.feature_extraction._weighting import NO_IDF, document_frequencies, weigh


class TfidfTransformer(
    OneToOneFeatureMixin, TransformerMixin, Estimator, auto_wrap_output_keys=None
):
    """Turn counts into ``tf * idf``, where ``idf = 1 + ln((1 + n) / (1 + df))``.

    Of the n fitted documents, df have the term. The result is a sparse matrix.

    Parameters
    ----------
    norm : {"l1", "l2"} or None, default="l2"
        Scale each row to length 1 in this norm.
    use_idf : bool, default=True
        False takes every idf as 1.
    smooth_idf : bool, default=True
        False leaves out the ones that are added to n and df.
    sublinear_tf : bool, default=False
        Take ``1 + ln(tf)`` in place of a count tf.

    Attributes
    ----------
    idf_ : ndarray of shape (n_features,)
        The inverse document frequencies, if `use_idf` is true.
    n_features_in_, feature_names_in_
        The number of columns in `fit`, and their names if they had any.
    """

    _rules = {"norm": NORM, "use_idf": BOOLEAN, "smooth_idf": BOOLEAN, "sublinear_tf": BOOLEAN}

    def __init__(
        self,
        *,
        norm: str | None = "l2",
        use_idf: bool = True,
        smooth_idf: bool = True,
        sublinear_tf: bool = False,
    ) -> None:
        self.norm = norm
        self.use_idf = use_idf
        self.smooth_idf = smooth_idf
        self.sublinear_tf = sublinear_tf

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the idf from a matrix of counts."""
        self._check_parameters()
        return self._learn(sp.csr_array(check_features(self, X, reset=True, sparse="csr")))

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Learn the idf from a matrix of counts, and return its weights."""
        self._check_parameters()
        counts = self._writable_counts(X, reset=True, copy=True)
        return self._learn(counts)._weigh(counts)

    def transform(self, X: Any, copy: bool = True) -> Any:
        """The weights of a matrix of counts. With ``copy=False`` they may overwrite X."""
        if not hasattr(self, "idf_"):
            self._require_fitted("n_features_in_")
        return self._weigh(self._writable_counts(X, reset=False, copy=copy))

    def _writable_counts(self, X: Any, reset: bool, copy: bool) -> Any:
        counts = check_features(self, X, reset=reset, sparse="csr")
        if not sp.issparse(counts):
            counts = sp.csr_array(counts)
        elif copy or not counts.data.flags.writeable:
            counts = counts.copy()
        return counts if type(counts) is csr_class() else csr_class()(counts)

    def _learn(self, counts: Any) -> Self:
        n_documents, self.n_features_in_ = counts.shape
        if self.use_idf:
            extra = int(self.smooth_idf)
            rarity = (n_documents + extra) / (document_frequencies(counts) + extra)
            self.idf_: np.ndarray = (1 + np.log(rarity)).astype(counts.dtype, copy=False)
        elif hasattr(self, "idf_"):
            del self.idf_
        return self

    def _weigh(self, counts: Any) -> Any:
        idf = NO_IDF
        if hasattr(self, "idf_"):
            idf = np.ascontiguousarray(self.idf_, np.float64)
            if idf.shape != counts.shape[1:]:
                raise ValueError(f"idf_ has shape {idf.shape}, for {counts.shape[1]} terms.")
        return weigh(counts, self.norm, idf, bool(self.sublinear_tf))

    def _check_state(self) -> None:
        if hasattr(self, "idf_"):
            expect_array("idf_", self.idf_, FLOATS, (getattr(self, "n_features_in_", None),))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class TfidfVectorizer(CountVectorizer):
    """Turn documents into tf-idf weights: a `CountVectorizer`, then a `TfidfTransformer`.

    Parameters
    ----------
    input, encoding, decode_error, strip_accents, lowercase, preprocessor, tokenizer, analyzer, \
stop_words, token_pattern, ngram_range, max_df, min_df, max_features, vocabulary, binary
        How documents become counts; see `CountVectorizer`.
    dtype : {np.float64, np.float32}, default=np.float64
        The type of the matrix.
    norm, use_idf, smooth_idf, sublinear_tf
        How counts become weights; see `TfidfTransformer`.

    Attributes
    ----------
    vocabulary_ : dict
        Each term's column.
    fixed_vocabulary_ : bool
        Whether `vocabulary` was given.
    idf_ : ndarray of shape (n_terms,)
        The inverse document frequencies, if `use_idf` is true.
    """

    _rules = CountVectorizer._rules | TfidfTransformer._rules

    use_idf: bool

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
        analyzer: Any = "word",
        stop_words: Any = None,
        token_pattern: str | None = WORD_PATTERN,
        ngram_range: tuple[int, int] = (1, 1),
        max_df: float = 1.0,
        min_df: float = 1,
        max_features: int | None = None,
        vocabulary: Any = None,
        binary: bool = False,
        dtype: Any = np.float64,
        norm: str | None = "l2",
        use_idf: bool = True,
        smooth_idf: bool = True,
        sublinear_tf: bool = False,
    ) -> None:
        self._keep_parameters(locals())

    def fit_transform(self, raw_documents: Any, y: Any = None) -> Any:
        """Learn the vocabulary and the idf and return the weights, in one pass."""
        if np.dtype(self.dtype) not in FLOATS:
            message = (
                f"Only float64 and float32 'dtype' should be used: {self.dtype} gives float64."
            )
            warn(message)
        counts = self._fit_counts(raw_documents, self._float_type())
        self._tfidf = self._new_transformer()._learn(counts)
        return self._tfidf._weigh(counts)

    def transform(self, raw_documents: Any) -> Any:
        """The weights, of shape (n_documents, n_terms). Unknown terms are left out."""
        return self._transformer()._weigh(self._counts(raw_documents, self._float_type()))

    @property
    def idf_(self) -> np.ndarray:
        return self._transformer().idf_

    @idf_.setter
    def idf_(self, values: Any) -> None:
        if not self.use_idf:
            raise ValueError("`idf_` cannot be set when `use_idf=False`.")
        if self.vocabulary is not None or hasattr(self, "vocabulary_"):
            n_terms = len(self._known_vocabulary())
            if len(values) != n_terms:
                raise ValueError(
                    f"idf length = {len(values)} must be equal to vocabulary size = {n_terms}"
                )
        self._tfidf = self._new_transformer()
        self._tfidf.idf_ = np.asarray(values, self._float_type())

    def _float_type(self) -> type:
        return np.float32 if np.dtype(self.dtype) == np.float32 else np.float64

    def _new_transformer(self) -> TfidfTransformer:
        return TfidfTransformer(**{name: getattr(self, name) for name in TfidfTransformer._rules})

    def _transformer(self) -> TfidfTransformer:
        if not hasattr(self, "_tfidf"):
            raise NotFittedError("This TfidfVectorizer is not fitted yet: call `fit` first.")
        return self._tfidf

    def _check_state(self) -> None:
        super()._check_state()
        if hasattr(self, "_tfidf"):
            expect(isinstance(self._tfidf, TfidfTransformer), "the weights are not a transformer")
