"""The best cut of one column at one node, from its cumulative histogram.

A leaf with gradient g and hessian h takes the value v = -g / (h + l2), which lowers twice the
loss by its *score*, -(2 g v + (h + l2) v²) = g² / (h + l2). All is in the pairs' fixed-point units.
"""

import math
from typing import Any

import numpy as np

from briskit._engines.cells import bits_float, float_bits, order_key
from briskit._runtime.compile import inlined

TIE = 1e-11  # scores this close, relatively, are equal, and the first wins
MIN_CATEGORY_ROWS = 10
_SCORES, _KEYS, _ORDER, _SUMS, _USED = range(5)  # lines of scratch


@inlined
def row_count(job: Any, hessian: int) -> int:
    """The rows that a pair sums, from the low bits of its hessian."""
    return hessian & ((1 << job.count_bits) - 1)


@inlined
def leaf_terms(job: Any, node: Any, gradient: int, hessian: int) -> tuple[float, float]:
    """The value, within the node's bounds, and the score of a pair."""
    curvature = (hessian >> job.count_bits) + job.l2 * job.hessian_scale + 1e-300
    value = -gradient / curvature
    value = node.lower if value < node.lower else node.upper if value > node.upper else value
    return value, -value * (2.0 * gradient + curvature * value)


@inlined
def _score_cuts(
    job: Any, node: Any, sums: np.ndarray, extra: Any, direction: int, scores: np.ndarray
) -> int:
    """Score each cut whose left side is a pair of `sums` plus `extra`; return the highest.

    Scores are kept as their bits, which order alike and let the maximum vectorise.
    """
    bits, min_rows, l2 = job.count_bits, job.min_rows, job.l2 * job.hessian_scale
    min_hessian, count_mask = job.min_hessian * job.hessian_scale, (1 << bits) - 1
    gradient, hessian, best = node.gradient, node.hessian, 0
    is_constrained = job.is_constrained
    for cut in range(len(sums) // 2):
        own_gradient, own_hessian = sums[2 * cut] + extra[0], sums[2 * cut + 1] + extra[1]
        other_hessian = hessian - own_hessian
        g_left, g_right = float(own_gradient), float(gradient - own_gradient)
        h_left, h_right = float(own_hessian >> bits), float(other_hessian >> bits)
        is_valid = (
            ((own_hessian & count_mask) >= min_rows)
            & ((other_hessian & count_mask) >= min_rows)
            & (h_left > min_hessian)
            & (h_right > min_hessian)
        )
        h_left, h_right = h_left + l2, h_right + l2
        score = (g_left * g_left * h_right + g_right * g_right * h_left) / (h_left * h_right)
        scores[cut] = own = float_bits(score) if is_valid else 0
        best = own if own > best else best
    if is_constrained:
        best = 0
        for cut in range(len(sums) // 2):
            own_gradient, own_hessian = sums[2 * cut] + extra[0], sums[2 * cut + 1] + extra[1]
            left, left_score = leaf_terms(job, node, own_gradient, own_hessian)
            right, score = leaf_terms(job, node, gradient - own_gradient, hessian - own_hessian)
            # Bounded scores may be negative; the shift keeps them above zero, as the bits need.
            score += left_score + score_shift(job, node)
            is_valid = scores[cut] > 0 and direction * (right - left) >= 0
            scores[cut] = own = float_bits(score) if is_valid else 0
            best = own if own > best else best
    return best


@inlined
def score_shift(job: Any, node: Any) -> float:
    score = leaf_terms(job, node, node.gradient, node.hessian)[1]
    return -2 * score if score < 0 else 0.0


@inlined
def _order_categories(job: Any, histogram: np.ndarray, scratch: np.ndarray) -> int:
    """Order the bins that have enough rows by their smoothed values; return how many there are."""
    keys, order, sums = scratch[_KEYS], scratch[_ORDER], scratch[_SUMS]
    smoothing, count_mask = job.smoothing * job.hessian_scale, (1 << job.count_bits) - 1
    n_used = gradient = hessian = 0
    for b in range(len(histogram) // 2):
        gradient, hessian = histogram[2 * b] - gradient, histogram[2 * b + 1] - hessian
        ratio = gradient / ((hessian >> job.count_bits) + smoothing)
        keys[n_used] = (order_key(ratio) & ~255) | b
        n_used += (hessian & count_mask) >= MIN_CATEGORY_ROWS
        gradient, hessian = histogram[2 * b], histogram[2 * b + 1]
    for i in range(n_used):  # counting the smaller keys vectorises, and never mispredicts
        rank = 0
        for j in range(n_used):
            rank += keys[j] < keys[i]
        order[rank] = keys[i] & 255
    gradient = hessian = 0
    for place in range(n_used):
        b = order[place]
        gradient += histogram[2 * b] - (histogram[2 * b - 2] if b else 0)
        hessian += histogram[2 * b + 1] - (histogram[2 * b - 1] if b else 0)
        sums[2 * place], sums[2 * place + 1] = gradient, hessian
    return n_used


@inlined
def score_column(
    job: Any,
    node: Any,
    histogram: np.ndarray,
    is_categorical: bool,
    direction: int,
    scratch: np.ndarray,
) -> float:
    """The highest score of a cut, 0 for none. `choose_cut` reads what it leaves in `scratch`.

    The rows outside the order (missing values, or rare categories) try both sides.
    """
    n_used = len(histogram) // 2 - 1
    sums = histogram[: 2 * n_used]
    if is_categorical:
        n_used = _order_categories(job, histogram, scratch)
        sums = scratch[_SUMS, : 2 * n_used]
    if n_used == 0:
        return 0.0
    rest = node.gradient - sums[-2], node.hessian - sums[-1]
    scratch[_USED, 0], scratch[_USED, 1], scratch[_USED, 2] = n_used, rest[0], rest[1]
    best = 0
    for side in range(2 if rest[1] else 1):
        extra, scores = (side * rest[0], side * rest[1]), scratch[_SCORES, side * n_used :]
        own = _score_cuts(job, node, sums, extra, direction, scores)
        best = own if own > best else best
    return bits_float(best)


@inlined
def choose_cut(
    job: Any,
    node: Any,
    histogram: np.ndarray,
    is_categorical: bool,
    labels: np.ndarray,
    best: float,
    tree: Any,
) -> tuple[int, int]:
    """After `score_column`, set the node's test and `tree.goes_left`; return the left pair."""
    scratch, goes_left, n_bins = tree.scratch[0], tree.goes_left, len(histogram) // 2
    n_used, count_mask = scratch[_USED, 0], (1 << job.count_bits) - 1
    cut = 0
    while bits_float(scratch[_SCORES, cut]) < best * (1 - TIE):
        cut += 1
    rest_left = cut >= n_used
    cut -= rest_left * n_used
    sums = scratch[_SUMS] if is_categorical else histogram
    gradient = sums[2 * cut] + rest_left * scratch[_USED, 1]
    hessian = sums[2 * cut + 1] + rest_left * scratch[_USED, 2]

    for b in range(n_bins):
        goes_left[b] = rest_left
    for place in range(n_used):
        goes_left[scratch[_ORDER, place] if is_categorical else place] = place <= cut
    if histogram[-1] == histogram[-3]:  # no missing values here: they join the heavier child
        goes_left[n_bins - 1] = 2 * (hessian & count_mask) > node.hessian & count_mask
    node.missing_left = goes_left[n_bins - 1]

    if is_categorical:
        node.first_category, node.threshold = job.n_categories, 0
        for b in range(n_bins - 1):
            if histogram[2 * b + 1] == (histogram[2 * b - 1] if b else 0):
                goes_left[b] = node.missing_left
            if goes_left[b] != node.missing_left:
                tree.categories[job.n_categories] = labels[b]
                job.n_categories += 1
                node.threshold += 1
    else:
        last = cut  # cut in the middle of a run of empty bins
        while last + 1 < n_used and sums[2 * last + 3] == sums[2 * cut + 1]:
            last += 1
        last = last if last == n_used - 1 else (cut + last) // 2
        for b in range(cut, last + 1):
            goes_left[b] = True
        node.threshold = labels[last] if last < n_used - 1 else math.inf
    return gradient, hessian
