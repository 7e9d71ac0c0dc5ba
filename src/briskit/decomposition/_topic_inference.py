"""The expectation step of latent Dirichlet allocation, and the bound that it raises."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammaln

from briskit._runtime.threads import checkpoint, chunks, map_chunks, parallel_map, thread_count
from briskit._runtime.vector import VECTOR_BYTES
from briskit.decomposition._topic_kernels import (
    LOWEST_EXPONENT,
    add_statistics,
    digamma_in_place,
    infer_documents,
)

_BLOCK = 2 * VECTOR_BYTES // 8  # the kernels take two vectors at a time
_USUAL_STEPS = 30


class Corpus(NamedTuple):
    """Rows of counts in compressed form, whose words are numbered among those that occur."""

    counts: np.ndarray
    words: np.ndarray
    bounds: np.ndarray
    columns: np.ndarray  # the column of X that each word stands for

    @classmethod
    def of(cls, X: Any, start: int = 0, stop: int | None = None) -> "Corpus":
        """Some rows of a CSR matrix."""
        bounds = X.indptr[start : None if stop is None else stop + 1].astype(np.int64)
        indices, counts = X.indices[bounds[0] : bounds[-1]], X.data[bounds[0] : bounds[-1]]
        occurs = np.zeros(X.shape[1], bool)
        occurs[indices] = True
        columns, numbers = np.flatnonzero(occurs), np.empty(X.shape[1], np.int32)
        numbers[columns] = np.arange(len(columns))
        counts = np.ascontiguousarray(counts, np.float64)
        return cls(counts, numbers.take(indices), bounds - bounds[0], columns)

    @property
    def n_documents(self) -> int:
        return len(self.bounds) - 1


def expected_logs(
    parameters: np.ndarray, columns: np.ndarray | None, n_jobs: int | None
) -> np.ndarray:
    """E[log p] where each row gives a Dirichlet distribution of p; for all columns, or some."""
    totals = parameters.sum(axis=1, dtype=np.float64)
    chosen = parameters.copy() if columns is None else parameters.take(columns, axis=1)
    logs = np.ascontiguousarray(chosen, np.float64)
    flat = logs.reshape(-1)
    map_chunks(lambda start, stop: digamma_in_place(flat[start:stop]), len(flat), 3, n_jobs)
    digamma_in_place(totals)
    logs -= totals[:, None]
    return logs


def _aligned(size: int) -> np.ndarray:
    """Scratch space that starts where a vector may, since a load across two lines costs double."""
    spare = np.ones(size + _BLOCK)
    start = -spare.ctypes.data % VECTOR_BYTES // 8
    return spare[start : start + size]


def _dirichlet_term(
    prior: float, parameters: np.ndarray, logs: np.ndarray, n_jobs: int | None
) -> float:
    """Minus the divergence of each row's Dirichlet distribution from the prior, summed."""
    n_rows, size = parameters.shape
    parameters = parameters.astype(np.float64, copy=False)

    def sum_rows(start: int, stop: int) -> float:
        moved = parameters[start:stop] != prior  # the others, often most, add nothing
        values = parameters[start:stop][moved]
        return np.sum((prior - values) * logs[start:stop][moved] + gammaln(values) - gammaln(prior))

    total = sum(map_chunks(sum_rows, n_rows, 20 * size, n_jobs))
    return total + n_rows * gammaln(prior * size) - gammaln(parameters.sum(axis=1)).sum()


def topic_bound(components: np.ndarray, prior: float, n_jobs: int | None) -> float:
    """The part of the bound that the topics give, whatever the documents."""
    return _dirichlet_term(prior, components, expected_logs(components, None, n_jobs), n_jobs)


class Posterior:
    """The topics of each document of a corpus, given the words of each topic.

    `gammas`, of shape (n_documents, n_topics), is the starting point and becomes the result.
    """

    def __init__(
        self,
        corpus: Corpus,
        components: np.ndarray,
        gammas: np.ndarray,
        prior: float,
        max_steps: int,
        tolerance: float,
        n_jobs: int | None,
    ) -> None:
        self.corpus, self.gammas, self._prior, self._n_jobs = corpus, gammas, prior, n_jobs
        logs = expected_logs(components, corpus.columns, n_jobs)
        self._word_shifts = logs.max(axis=0)
        logs -= self._word_shifts
        self._betas = np.exp(np.maximum(logs, LOWEST_EXPONENT, out=logs), out=logs).T.copy()
        self._thetas, self._ratios = np.empty_like(gammas), np.empty_like(corpus.counts)
        n_topics = len(components)
        padded_topics = -(-n_topics // _BLOCK) * _BLOCK

        def infer(start: int, stop: int) -> None:
            bounds = corpus.bounds[start : stop + 1]
            width = -(-int((bounds[1:] - bounds[:-1]).max()) // _BLOCK) * _BLOCK
            scratch = _aligned(3 * padded_topics + (2 + n_topics) * width)
            by_topic, by_word = scratch[: 3 * padded_topics], scratch[3 * padded_topics :]
            infer_documents(
                *(corpus.counts, corpus.words, bounds, self._betas, prior, max_steps, tolerance),
                *(gammas[start:stop], self._thetas[start:stop], self._ratios),
                *(by_topic.reshape(3, -1), by_word[: 2 * width].reshape(2, width)),
                *(by_word[2 * width :], np.empty(n_topics, np.int64)),
            )

        step_work = 60 + n_topics * (3 + 0.1 * len(corpus.counts) / corpus.n_documents)
        map_chunks(infer, corpus.n_documents, _USUAL_STEPS * step_work / 3, n_jobs)

    def topic_word_counts(self) -> np.ndarray:
        """How often each topic is expected to have given each of the corpus's words."""
        corpus, totals = self.corpus, np.zeros_like(self._betas)
        work = totals.shape[1] * len(corpus.counts) / 2
        documents = chunks(corpus.n_documents, work / corpus.n_documents / 50)
        # Threads share out the words, so each sum runs over the documents in order.
        n_parts = thread_count(self._n_jobs) if work > 1e6 else 1
        size = max(1, -(-len(totals) // n_parts))

        def add(first: int) -> None:
            part = totals[first : first + size]
            for start, stop in documents:
                bounds, thetas = corpus.bounds[start : stop + 1], self._thetas[start:stop]
                add_statistics(self._ratios, corpus.words, bounds, thetas, first, part)
                checkpoint()
            part *= self._betas[first : first + size]

        parallel_map(add, range(0, len(totals), size), self._n_jobs)
        return totals.T

    def bound(self) -> float:
        """The documents' part of the lower bound on the log-likelihood."""
        counts, words, bounds, _ = self.corpus
        logs = expected_logs(self.gammas, None, self._n_jobs)
        # A word's log-likelihood is log(count / ratio), once the scaling of both factors is undone.
        likelihoods = np.divide(counts, self._ratios, out=np.ones_like(counts), where=counts > 0)
        shifts = self._word_shifts.take(words) + logs.max(axis=1).repeat(np.diff(bounds))
        total = np.sum(counts * (np.log(likelihoods) + shifts))
        return total + _dirichlet_term(self._prior, self.gammas, logs, self._n_jobs)
