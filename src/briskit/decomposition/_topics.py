"""Latent Dirichlet allocation."""

import math
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from briskit._runtime.estimator import Estimator
from briskit._runtime.inputs import check_features
from briskit._runtime.parameters import (
    N_JOBS,
    NON_NEGATIVE,
    NONE,
    POSITIVE,
    RANDOM_STATE,
    VERBOSE,
    check_parameters,
    integer,
    number,
    one_of,
)
from briskit._runtime.progress import Progress
from briskit._runtime.random import check_random_state
from briskit._runtime.state import FLOATS, expect, expect_array
from briskit.decomposition._topic_inference import Corpus, Posterior, expected_logs, topic_bound

_LARGEST_COUNT = 1e30  # past this the sums could leave the range of float32


class LatentDirichletAllocation(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """Find topics in a matrix of word counts, by variational Bayes.

    Each document is a mixture of topics, and each topic a distribution over words. The fit
    maximises the bound ``E_q[log p(words, topics, mixtures)] - E_q[log q]`` on the likelihood,
    over Dirichlet distributions q (Hoffman, Blei and Bach, 2010).

    Parameters
    ----------
    n_components : int, default=10
        The number of topics.
    doc_topic_prior, topic_word_prior : float or None, default=None
        The Dirichlet priors of a document's topics and of a topic's words. Smaller ones give
        sparser results. None means ``1 / n_components``.
    learning_method : {"batch", "online"}, default="batch"
        Update the topics once in a pass over the documents, or after every `batch_size` of them.
    learning_decay, learning_offset : float, default=0.7 and 10.0
        Online update t has the weight ``(learning_offset + t) ** -learning_decay``.
    max_iter : int, default=10
        The most passes over the documents.
    batch_size : int, default=128
        The documents in an online update.
    evaluate_every : int, default=-1
        If positive, measure the perplexity after every so many passes.
    total_samples : float, default=1e6
        For `partial_fit`, the number of documents in the whole stream.
    perp_tol : float, default=0.1
        Stop when a measured perplexity is this close to the one before.
    mean_change_tol : float, default=1e-3
        A document is done when a step changes its topics' counts by less, on average.
    max_doc_update_iter : int, default=100
        The most steps for one document.
    n_jobs : int or None, default=None
        The number of threads; None means all. It does not change the result.
    verbose : int, default=0
        Show a progress bar.
    random_state : int, RandomState or None, default=None
        Seeds the starting points.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The prior plus each word's expected count in each topic.
    exp_dirichlet_component_ : ndarray of shape (n_components, n_features)
        ``exp(E[log p(word | topic)])``, computed from `components_`.
    bound_ : float
        The perplexity of the documents given to `fit`.
    n_iter_, n_batch_iter_ : int
        The passes that were completed, and the number of the next update.
    doc_topic_prior_, topic_word_prior_ : float
        The priors in use.
    random_state_ : RandomState
        The stream that `partial_fit` continues.
    n_features_in_, feature_names_in_
        The number of columns in `fit`, and their names if they had any.
    """

    _rules = {
        "n_components": integer(1),
        "doc_topic_prior": NONE | number(1e-30, 1e30),
        "topic_word_prior": NONE | number(1e-30, 1e30),
        "learning_method": one_of("batch", "online"),
        "learning_decay": number(0, 1, "[]"),
        "learning_offset": number(1),
        "max_iter": integer(0),
        "batch_size": integer(1),
        "evaluate_every": integer(),
        "total_samples": POSITIVE,
        "perp_tol": NON_NEGATIVE,
        "mean_change_tol": NON_NEGATIVE,
        "max_doc_update_iter": integer(0, 2**31),
        "n_jobs": N_JOBS,
        "verbose": VERBOSE,
        "random_state": RANDOM_STATE,
    }

    def __init__(
        self,
        n_components: int = 10,
        *,
        doc_topic_prior: float | None = None,
        topic_word_prior: float | None = None,
        learning_method: str = "batch",
        learning_decay: float = 0.7,
        learning_offset: float = 10.0,
        max_iter: int = 10,
        batch_size: int = 128,
        evaluate_every: int = -1,
        total_samples: float = 1e6,
        perp_tol: float = 0.1,
        mean_change_tol: float = 1e-3,
        max_doc_update_iter: int = 100,
        n_jobs: int | None = None,
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.doc_topic_prior = doc_topic_prior
        self.topic_word_prior = topic_word_prior
        self.learning_method = learning_method
        self.learning_decay = learning_decay
        self.learning_offset = learning_offset
        self.max_iter = max_iter
        self.batch_size = batch_size
        self.evaluate_every = evaluate_every
        self.total_samples = total_samples
        self.perp_tol = perp_tol
        self.mean_change_tol = mean_change_tol
        self.max_doc_update_iter = max_doc_update_iter
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the topics from counts of shape (n_documents, n_words)."""
        self._fit(X)
        return self

    def fit_transform(self, X: Any, y: Any = None, *, normalize: bool = True) -> np.ndarray:
        """Learn the topics, and return `transform` of the same documents."""
        return self._mixtures(self._fit(X), normalize)

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Make online updates from some of a stream of `total_samples` documents."""
        self._check_parameters()
        is_first = not hasattr(self, "components_")
        X = self._check_counts(X, reset=is_first)
        if is_first:
            self._start(X)
        self._online_pass(X, self.total_samples)
        return self

    def transform(self, X: Any, *, normalize: bool = True) -> np.ndarray:
        """Each document's shares of the topics; unnormalised, the prior plus its words in each."""
        return self._mixtures(self._posterior(X), normalize)

    def score(self, X: Any, y: Any = None) -> float:
        """The lower bound on the log-likelihood of the documents."""
        return self._bound(self._posterior(X))

    def perplexity(self, X: Any, sub_sampling: bool = False) -> float:
        """``exp(-score / words)``; lower is better.

        With `sub_sampling`, X counts as a sample of `total_samples` documents.
        """
        posterior = self._posterior(X)
        repeats = self.total_samples / posterior.corpus.n_documents if sub_sampling else 1.0
        return self._perplexity(posterior, repeats)

    def top_words(self, words: Any, n: int = 10) -> list[list[Any]]:
        """Each topic's `n` likeliest words. `words` is the vectoriser, or its terms in order."""
        self._require_fitted("components_")
        check_parameters("top_words", {"n": integer(1)}, {"n": n})
        words = words.get_feature_names_out() if hasattr(words, "get_feature_names_out") else words
        words = np.fromiter(words, object)
        if len(words) != self.components_.shape[1]:
            raise ValueError(f"Got {len(words)} words for {self.components_.shape[1]} columns.")
        return words[_largest(self.components_, n)].tolist()

    def top_documents(self, X: Any, n: int = 5) -> np.ndarray:
        """For each topic, the `n` rows of X with the largest share of it, in that order."""
        check_parameters("top_documents", {"n": integer(1)}, {"n": n})
        return _largest(self._mixtures(self._posterior(X), normalize=True).T, n)

    @property
    def exp_dirichlet_component_(self) -> np.ndarray:
        logs = expected_logs(self.components_, None, self.n_jobs)
        return np.exp(logs).astype(self.components_.dtype, copy=False)

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def _check_counts(self, X: Any, reset: bool) -> Any:
        X = check_features(self, X, reset=reset, sparse="csr")
        X = X if sp.issparse(X) else sp.csr_array(X)
        if X.data.min(initial=0) < 0:
            raise ValueError(f"Negative values in data passed to {type(self).__name__}.")
        if X.data.max(initial=0) > _LARGEST_COUNT:
            raise ValueError(f"X should hold counts of words, and none above {_LARGEST_COUNT}.")
        if not reset and X.shape[1] != self.components_.shape[1]:
            raise ValueError(f"X has {X.shape[1]} words, the topics {self.components_.shape[1]}.")
        return X

    def _start(self, X: Any) -> None:
        self.random_state_ = check_random_state(self.random_state)
        self.doc_topic_prior_ = self.doc_topic_prior or 1 / self.n_components
        self.topic_word_prior_ = self.topic_word_prior or 1 / self.n_components
        self.components_ = self._near_ones(self.n_components, X.shape[1]).astype(X.dtype)
        self.n_iter_, self.n_batch_iter_ = 0, 1

    def _near_ones(self, *shape: int) -> np.ndarray:
        return self.random_state_.gamma(100.0, 0.01, shape)

    def _fit(self, X: Any) -> Posterior:
        self._check_parameters()
        X = self._check_counts(X, reset=True)
        self._start(X)
        corpus, previous = Corpus.of(X), math.inf
        with Progress("Topics", self.max_iter, self.verbose) as progress:
            for done in range(1, self.max_iter + 1):
                if self.learning_method == "online":
                    self._online_pass(X, X.shape[0])
                else:
                    self._update(corpus, weight=1.0, repeats=1.0)
                if self.evaluate_every > 0 and done % self.evaluate_every == 0:
                    perplexity = self._perplexity(self._infer(corpus))
                    if abs(previous - perplexity) < self.perp_tol:
                        break
                    previous = perplexity
                self.n_iter_ = done
                progress.advance(status=f"perplexity {previous:.1f}" if previous < math.inf else "")
        posterior = self._infer(corpus)
        self.bound_ = self._perplexity(posterior)
        return posterior

    def _online_pass(self, X: Any, n_documents: float) -> None:
        for start in range(0, X.shape[0], self.batch_size):
            batch = Corpus.of(X, start, start + self.batch_size)
            weight = float(self.learning_offset + self.n_batch_iter_) ** -self.learning_decay
            self._update(batch, weight, n_documents / batch.n_documents)

    def _update(self, corpus: Corpus, weight: float, repeats: float) -> None:
        """Move the topics, by `weight`, to the best ones for `repeats` copies of the corpus."""
        start = self._near_ones(corpus.n_documents, len(self.components_))
        counts = self._infer(corpus, start).topic_word_counts()
        counts *= weight * repeats
        components = self.components_ * float(1 - weight)
        components += weight * self.topic_word_prior_
        for topic, expected in zip(components, counts, strict=True):
            topic[corpus.columns] += expected
        self.components_ = components
        self.n_batch_iter_ += 1

    def _infer(self, corpus: Corpus, start: np.ndarray | None = None) -> Posterior:
        if start is None:
            start = np.ones((corpus.n_documents, len(self.components_)))
        limits = int(self.max_doc_update_iter), float(self.mean_change_tol)
        prior = float(self.doc_topic_prior_)
        return Posterior(corpus, self.components_, start, prior, *limits, self.n_jobs)

    def _posterior(self, X: Any) -> Posterior:
        self._require_fitted("components_")
        return self._infer(Corpus.of(self._check_counts(X, reset=False)))

    def _mixtures(self, posterior: Posterior, normalize: bool) -> np.ndarray:
        gammas = posterior.gammas
        mixtures = gammas / gammas.sum(axis=1, keepdims=True) if normalize else gammas
        return mixtures.astype(self.components_.dtype, copy=False)

    def _bound(self, posterior: Posterior, repeats: float = 1.0) -> float:
        topics = topic_bound(self.components_, self.topic_word_prior_, self.n_jobs)
        return float(repeats * posterior.bound() + topics)

    def _perplexity(self, posterior: Posterior, repeats: float = 1.0) -> float:
        n_words = repeats * posterior.corpus.counts.sum()
        with np.errstate(over="ignore"):
            return (
                float(np.exp(-self._bound(posterior, repeats) / n_words)) if n_words else math.inf
            )

    def _check_state(self) -> None:
        expect_array("components_", self.components_, FLOATS, (None, self.n_features_in_))
        expect(self.components_.size and self.components_.min() > 0, "a topic is not positive")
        expect(min(self.doc_topic_prior_, self.topic_word_prior_) > 0, "a prior is not positive")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.positive_only = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _largest(values: np.ndarray, n: int) -> np.ndarray:
    return np.argsort(-values, axis=1, kind="stable")[:, :n]
