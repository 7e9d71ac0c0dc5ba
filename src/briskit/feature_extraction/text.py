"""From documents to sparse matrices of counts, tf-idf weights or hashes.

Documents are handled in batches that fit a processor's cache, one batch to a thread. A batch
becomes one array of UTF-8, and its tokens and n-grams are spans of that array. Kernels look the
spans up in a hash table, so that Python strings are made only for the final vocabulary.
"""

from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from briskit.feature_extraction._count import CountVectorizer
from briskit.feature_extraction._hashing import HashingVectorizer
from briskit.feature_extraction._tfidf import TfidfTransformer, TfidfVectorizer
from briskit.feature_extraction._tokenizers import TextTokenizer

__all__ = [
    "ENGLISH_STOP_WORDS",
    "CountVectorizer",
    "HashingVectorizer",
    "TextTokenizer",
    "TfidfTransformer",
    "TfidfVectorizer",
]
