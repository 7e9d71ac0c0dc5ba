"""Kernels of variational Bayes for topics, in the notation of Hoffman, Blei and Bach (2010).

A document's Dirichlet parameters are gamma. With theta = exp E[log share of a topic] and beta =
exp E[log probability of a word in it], a word's count is split among the topics in proportion
to theta * beta. Only that proportion matters, so theta and each word's beta are scaled to keep
their largest near 1, and no epsilon is needed against underflow.
"""

import numpy as np

from briskit._engines.elementary import exp, log
from briskit._runtime.compile import inlined, kernel
from briskit._runtime.vector import broadcast, lane_sum, lanes, load, multiply_add, store

LOWEST_EXPONENT = -300.0  # a product of two such powers of e is still a normal float
_FAINT = 1e-30  # a theta so small seldom changes any digit, and most are with many topics


@inlined(reassociate=True)
def _digamma_less_log(x: float) -> float:
    """digamma(x) - log(x + 6): six steps of the recurrence, then the asymptotic series."""
    bounded = min(x, 1e40)
    u = bounded * (bounded + 5)  # 1/x + ... + 1/(x + 5), in pairs from the outside in
    steps = (2 * bounded + 5) * ((3 * u + 20) * u + 24) / (u * (u + 4) * (u + 6))
    r = 1 / (x + 6)
    s = r * r
    tail = 1 / 252 - s * (1 / 240 - s * (1 / 132 - s * (691 / 32760)))
    return -steps - r / 2 - s * (1 / 12 - s * (1 / 120 - s * tail))


@kernel
def digamma_in_place(values: np.ndarray) -> None:
    for i in range(len(values)):
        values[i] = _digamma_less_log(values[i]) + log(values[i] + 6)


@kernel
def _update_theta(gamma: np.ndarray, largest: float, theta: np.ndarray) -> None:
    """exp(digamma(gamma) - digamma(largest))."""
    shift, scale = _digamma_less_log(largest), 1 / (largest + 6)
    for k in range(len(gamma)):
        exponent = max(_digamma_less_log(gamma[k]) - shift, LOWEST_EXPONENT)
        theta[k] = exp(exponent) * ((gamma[k] + 6) * scale)


@inlined
def _update_ratios(
    theta: np.ndarray,
    n_topics: int,
    above: float,
    beta: np.ndarray,
    counts: np.ndarray,
    width: int,
    ratios: np.ndarray,
    live: np.ndarray,
) -> tuple[int, float]:
    """Each word's count over the sum of theta * beta, for the topics with theta `above` a value.

    Those topics are listed in `live`. Return their number, and the sum of the ratios.
    """
    n_live, step, total = 0, lanes(beta), broadcast(0.0, beta)
    for k in range(n_topics):
        live[np.uint64(n_live)] = k
        n_live += theta[k] > above
    for word in range(0, width, 2 * step):
        left = right = broadcast(0.0, beta)
        for i in range(n_live):
            k = live[i]
            share = broadcast(theta[np.uint64(k)], beta)
            left = multiply_add(share, load(beta, k * width + word), left)
            right = multiply_add(share, load(beta, k * width + word + step), right)
        left, right = load(counts, word) / left, load(counts, word + step) / right
        store(ratios, word, left)
        store(ratios, word + step, right)
        total += left + right
    return n_live, lane_sum(total)


@inlined
def _dot(beta: np.ndarray, start: int, ratios: np.ndarray, width: int) -> float:
    step = lanes(beta)
    left = right = broadcast(0.0, beta)
    for word in range(0, width, 2 * step):
        left = multiply_add(load(ratios, word), load(beta, start + word), left)
        right = multiply_add(load(ratios, word + step), load(beta, start + word + step), right)
    return lane_sum(left + right)


@kernel
def infer_documents(
    counts: np.ndarray,
    words: np.ndarray,
    bounds: np.ndarray,
    betas: np.ndarray,
    prior: float,
    max_steps: int,
    tolerance: float,
    gammas: np.ndarray,
    thetas: np.ndarray,
    all_ratios: np.ndarray,
    by_topic: np.ndarray,
    by_word: np.ndarray,
    beta: np.ndarray,
    live: np.ndarray,
) -> None:
    """Iterate each document's gamma to its fixed point, and keep its last theta and ratios.

    The last four arrays are scratch. `beta` takes the document's words in a row for each topic,
    padded with words of count zero to whole pairs of vectors.
    """
    n_topics, block = betas.shape[1], 2 * lanes(beta)
    gamma, updated, theta = by_topic[0], by_topic[1], by_topic[2]
    own_counts, ratios = by_word[0], by_word[1]
    for document in range(len(bounds) - 1):
        first, length = bounds[document], bounds[document + 1] - bounds[document]
        width = (length + block - 1) // block * block
        for i in range(width):
            word = np.uint64(words[first + min(i, length - 1)])
            own_counts[i] = counts[first + i] if i < length else 0.0
            for k in range(n_topics):
                beta[np.uint64(k * width + i)] = betas[word, k]
        largest, change = 0.0, np.inf
        for k in range(n_topics):
            gamma[k] = gammas[document, k]
            largest = max(largest, gamma[k])
        for step in range(max_steps + 1):
            _update_theta(gamma, largest, theta)
            # A topic gets at most theta * total words: leave it out only if that rounds away.
            for above in (_FAINT, -1.0):
                n_live, total = _update_ratios(
                    theta, n_topics, above, beta, own_counts, width, ratios, live
                )
                if n_live == n_topics or _FAINT * total * n_topics < 1e-16 * min(prior, 1.0):
                    break
            if step == max_steps or change < tolerance * n_topics:
                break
            largest = change = 0.0
            for k in range(n_topics):
                updated[k] = prior
            for i in range(n_live):
                k = live[i]
                updated[np.uint64(k)] += theta[np.uint64(k)] * _dot(beta, k * width, ratios, width)
            for k in range(n_topics):
                change += abs(updated[k] - gamma[k])
                gamma[k], largest = updated[k], max(largest, updated[k])
        for k in range(n_topics):
            gammas[document, k], thetas[document, k] = gamma[k], theta[k]
        for i in range(length):
            all_ratios[first + i] = ratios[i]


@kernel(reassociate=True)
def add_statistics(
    ratios: np.ndarray,
    words: np.ndarray,
    bounds: np.ndarray,
    thetas: np.ndarray,
    first_word: int,
    totals: np.ndarray,
) -> None:
    """Add ratio * theta over the documents, for the words that `totals` has rows for."""
    for document in range(len(bounds) - 1):
        for i in range(bounds[document], bounds[document + 1]):
            row, ratio = words[i] - first_word, ratios[i]
            if 0 <= row < len(totals):
                for k in range(thetas.shape[1]):
                    totals[row, k] += ratio * thetas[document, k]
