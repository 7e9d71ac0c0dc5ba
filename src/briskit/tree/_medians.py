"""The absolute-error criterion.

The node's rows form a linked list in order of target. Unlinking them one by one moves the
weighted median a step or so at a time, so the cost of every side of every cut takes one pass.
"""

from typing import Any, NamedTuple

import numpy as np

from briskit._engines.ordering import sort_by
from briskit._runtime.compile import inlined
from briskit.tree._buckets import NO_ENTRY
from briskit.tree._criteria import keeps_order, may_cut


class MedianScratch(NamedTuple):
    """Positions in order of target count from 1; those before and after the rows are sentinels."""

    positions: np.ndarray  # (n_outputs, n) of each entry
    values: np.ndarray  # (n_outputs, n + 2) targets, less the node's median, by position
    weights: np.ndarray
    unsorted: np.ndarray
    following: np.ndarray
    preceding: np.ndarray
    costs: np.ndarray  # of each cut
    middles: np.ndarray  # (2, n) the medians right and left of each cut


@inlined
def describe_medians(
    targets: np.ndarray, rows: np.ndarray, entries: np.ndarray, scratch: Any, medians: np.ndarray
) -> float:
    """Order the node's rows by each target, set its medians, and return its cost."""
    n, cost, order = len(rows), 0.0, scratch.following
    for output in range(targets.shape[1]):
        whole = 0.0
        for i in range(n):
            order[i], scratch.unsorted[i] = i, targets[rows[i], output]
            whole += entries[i, 1]
        sort_by(scratch.unsorted, order, n)
        at, below = 0, entries[order[0], 1]
        while 2 * below < whole * (1 - 1e-14):
            at += 1
            below += entries[order[at], 1]
        median = scratch.unsorted[order[at]]
        if 2 * below <= whole * (1 + 1e-14):
            median = median / 2 + scratch.unsorted[order[at + 1]] / 2
        medians[output] = median
        for at in range(n):
            i = order[at]
            scratch.positions[output, i] = at + 1
            scratch.values[output, at + 1] = scratch.unsorted[i] - median
            scratch.weights[output, at + 1] = entries[i, 1]
            cost += entries[i, 1] * abs(scratch.unsorted[i] - median)
    return cost


@inlined
def _add_side_costs(
    scratch: Any, output: int, n: int, chains: Any, order: np.ndarray, n_buckets: int, flip: int
) -> None:
    """Unlink buckets from the left, or with `flip` the right; add what the rest cost to `costs`."""
    heads, links = chains
    values, weights = scratch.values[output], scratch.weights[output]
    following, preceding = scratch.following, scratch.preceding
    weight = amount = 0.0
    for at in range(1, n + 1):
        following[at], preceding[at] = at + 1, at - 1
        weight += weights[at]
        amount += weights[at] * values[at]
    median, weight_below, amount_below = 1, 0.0, 0.0
    for step in range(n_buckets - 1):
        i = heads[order[n_buckets - 1 - step if flip else step]]
        while i != NO_ENTRY:
            at = scratch.positions[output, i]
            if preceding[at] == 0 and following[at] > n:  # only empty buckets remain
                return
            weight -= weights[at]
            amount -= weights[at] * values[at]
            if at == median and following[at] > n:
                median = preceding[at]
                weight_below -= weights[median]
                amount_below -= weights[median] * values[median]
            elif at == median:
                median = following[at]
            elif at < median:
                weight_below -= weights[at]
                amount_below -= weights[at] * values[at]
            following[preceding[at]], preceding[following[at]] = following[at], preceding[at]
            i = links[i]
        while 2 * weight_below > weight and preceding[median] > 0:
            median = preceding[median]
            weight_below -= weights[median]
            amount_below -= weights[median] * values[median]
        while 2 * (weight_below + weights[median]) < weight and following[median] <= n:
            weight_below += weights[median]
            amount_below += weights[median] * values[median]
            median = following[median]
        cost = amount - 2 * amount_below - values[median] * (weight - 2 * weight_below)
        cut = n_buckets - 2 - step if flip else step
        scratch.costs[cut] += cost
        other = median  # where the weight divides evenly, the median lies between two rows
        if 2 * (weight_below + weights[median]) <= weight * (1 + 1e-14) and following[median] <= n:
            other = following[median]
        elif 2 * weight_below >= weight * (1 - 1e-14) and preceding[median] > 0:
            other = preceding[median]
        scratch.middles[flip, cut] = values[median] / 2 + values[other] / 2


@inlined
def scan_medians(
    state: Any,
    node: Any,
    histogram: Any,
    order: np.ndarray,
    n_buckets: int,
    sums: Any,
    constraint: Any,
    bar: float,
    slack: float,
) -> tuple[int, float]:
    """A scan, as in `_criteria`, for the sum of absolute deviations from each side's median."""
    _, _, heads, links, entries = histogram
    (total, scratch), (direction, _, centre) = sums, constraint
    for place in range(n_buckets):
        scratch.costs[place] = 0.0
    for side in range(2 * len(scratch.values)):
        n = node.stop - node.start
        _add_side_costs(scratch, side >> 1, n, (heads, links), order, n_buckets, side & 1)
    cut, count, weight = -1, 0.0, 0.0
    for place in range(n_buckets - 1):
        i = heads[order[place]]
        is_empty = i == NO_ENTRY
        while i != NO_ENTRY:
            count += 1
            weight += entries[i, 1]
            i = links[i]
        gain = node.cost - scratch.costs[place]
        if gain > bar and not is_empty and may_cut(state, count, weight, total):
            left, right = centre + scratch.middles[1, place], centre + scratch.middles[0, place]
            if keeps_order(node, direction, left, right):
                cut, bar = place, gain + slack
    return cut, bar
