"""Impurity: the cost of a node, and the cut through ordered buckets that saves most of it.

A scan is given a `bar` that a cut's gain must exceed, and returns the last bucket to go left
(-1 for none) and the new bar. The bar is the best gain plus a `slack` just above rounding
error, so that of equally good cuts the first wins, in whatever order their sums were taken.
"""

import math
from typing import Any

import numpy as np

from briskit._engines.cells import bits_float, float_bits
from briskit._runtime.compile import inlined
from briskit.tree._buckets import NO_ENTRY, add_entry
from briskit.tree._records import ENTROPY, ERROR, GINI, POISSON, SQUARED_ERROR


@inlined
def is_quadratic(criterion: int) -> bool:
    return (criterion == GINI) | (criterion == SQUARED_ERROR)


@inlined(reassociate=True)
def _purity(
    criterion: int, cell: np.ndarray, total: np.ndarray, flip: float, slot_ends: np.ndarray
) -> float:
    """Minus the cost of a cell, or with `flip` of its complement, but for terms no cut changes."""
    weight = abs(flip * total[1] - cell[1])
    score, slot = 0.0, 2
    for end in slot_ends:
        largest = 0.0
        while slot < end + 2:
            amount = abs(flip * total[slot] - cell[slot])
            if criterion == ERROR:
                largest = amount if amount > largest else largest
            elif is_quadratic(criterion):
                score += amount * amount / weight
            elif amount > 1e-14 * flip * total[slot]:  # less is what subtraction leaves of zero
                score += amount * math.log(amount / weight)
            elif criterion == POISSON:
                return -math.inf  # a mean of zero is outside the model
            slot += 1
        score += largest
    return score / math.log(2) if criterion == ENTROPY else score


@inlined
def describe_classes(
    targets: np.ndarray, weights: np.ndarray, rows: np.ndarray, criterion: int, scratch: Any
) -> tuple[int, float]:
    """Fill the entries and total of a classifier's node; return its number of slots and cost."""
    entries, total, local_slots, present, slot_ends = scratch
    n_slots = 0
    for output in range(targets.shape[1]):
        for i in range(len(rows)):
            label = np.uint64(int(targets[rows[i], output]))
            if local_slots[label] < 0:
                local_slots[label], present[n_slots], total[2 + n_slots] = n_slots, label, 0.0
                n_slots += 1
            weight, own = weights[rows[i]], np.uint32(local_slots[label])
            entries[i, 0], entries[i, 1] = 1.0, weight
            entries[i, 2 + 2 * output], entries[i, 3 + 2 * output] = weight, bits_float(own)
            total[2 + own] += weight
        slot_ends[output] = n_slots
    total[0], total[1] = len(rows), 0.0
    for slot in range(n_slots):
        local_slots[present[slot]] = -1
        total[1] += total[2 + slot] * (slot < slot_ends[0])
    if n_slots == len(slot_ends):
        return n_slots, 0.0
    if n_slots == 2 and criterion == GINI:
        return n_slots, 2 * total[2] * total[3] / total[1]
    most = 0.0 if criterion == ENTROPY else total[1] * len(slot_ends)
    return n_slots, most - _purity(criterion, total, total, 0.0, slot_ends)


@inlined
def as_one_slot(entries: np.ndarray, n: int, total: np.ndarray) -> None:
    """Restate two classes as a centred real target: Gini impurity is twice its variance."""
    share = total[3] / total[1]
    for i in range(n):
        entries[i, 2] *= (float_bits(entries[i, 3]) - share) * math.sqrt(2)
        entries[i, 3] = bits_float(0)
    total[2] = 0.0


@inlined
def describe_values(
    targets: np.ndarray,
    weights: np.ndarray,
    rows: np.ndarray,
    criterion: int,
    entries: np.ndarray,
    total: np.ndarray,
    means: np.ndarray,
) -> float:
    """Fill the entries, total and means of a regressor's node, and return its cost.

    Amounts are centred, except for Poisson's criterion, so an offset costs no accuracy.
    """
    cost = 0.0
    for output in range(targets.shape[1]):
        field, origin = 2 + 2 * output, targets[rows[0], output]
        weight = amount = 0.0
        for i in range(len(rows)):
            own, offset = weights[rows[i]], targets[rows[i], output] - origin
            entries[i, 0], entries[i, 1] = 1.0, own
            entries[i, field], entries[i, field + 1] = offset, bits_float(output)
            weight += own
            amount += own * offset
        shift = amount / weight
        means[output] = mean = origin + shift
        total[0], total[1], total[2 + output] = len(rows), weight, 0.0
        if criterion == POISSON:
            total[2 + output] = weight * mean
            for i in range(len(rows)):
                value = targets[rows[i], output]
                entries[i, field] = entries[i, 1] * value
                cost += entries[i, field] * math.log(value / mean) if value > 0 else 0.0
        else:
            for i in range(len(rows)):
                deviation = entries[i, field] - shift
                entries[i, field] = entries[i, 1] * deviation
                cost += entries[i, field] * deviation
    return cost


@inlined
def may_cut(state: Any, count: float, weight: float, total: np.ndarray) -> bool:
    """Whether both sides of a cut are large enough for a leaf."""
    return (
        (count >= state.min_rows_leaf)
        & (total[0] - count >= state.min_rows_leaf)
        & (weight >= state.min_weight_leaf)
        & (total[1] - weight >= state.min_weight_leaf)
        & (total[1] > weight)
    )


@inlined
def keeps_order(node: Any, direction: int, left: float, right: float) -> bool:
    """Whether the two sides' values meet a monotonic constraint; if so, note their middle."""
    low, high = (left, right) if direction > 0 else (right, left)
    if direction != 0 and not node.lower <= low <= high <= node.upper:
        return False
    node.middle = left / 2 + right / 2
    return True


@inlined
def scan_one_slot(
    state: Any,
    cells: np.ndarray,
    order: np.ndarray,
    n_buckets: int,
    total: np.ndarray,
    bar: float,
    slack: float,
) -> tuple[int, float]:
    """The usual scan: if centred amounts sum to s on the left, the gain is s² w / (wl wr)."""
    count = weight = amount = 0.0
    cut, whole = -1, total[1]
    for place in range(n_buckets - 1):
        at = 4 * order[place]
        count += cells[at]
        weight += cells[at + 1]
        amount += cells[at + 2]
        above, below = amount * amount * whole, weight * (whole - weight)
        if above > bar * below and may_cut(state, count, weight, total):
            cut, bar = place, above / below + slack
    return cut, bar


@inlined(reassociate=True)
def scan_slots(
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
    """The general scan: any number of slots, any criterion of sums, monotonic constraints."""
    is_linked, cells, heads, links, entries = histogram
    total, side, slot_ends = sums
    direction, value_slot, centre = constraint
    criterion, width = state.criterion, slot_ends[-1] + 2
    whole = _purity(criterion, total, total, 0.0, slot_ends)
    for field in range(width):
        side[field] = 0.0
    cut = -1
    for place in range(n_buckets - 1):
        bucket, count = order[place], side[0]
        if is_linked:
            i = heads[bucket]
            while i != NO_ENTRY:
                add_entry(side, 0, entries, i)
                i = links[i]
        elif cells[bucket * width] > 0:
            for field in range(width):
                side[field] += cells[np.uint64(bucket * width + field)]
        if side[0] == count or not may_cut(state, side[0], side[1], total):
            continue
        left, right = side[1], total[1] - side[1]
        if is_quadratic(criterion):
            gain = 0.0
            for slot in range(width - 2):
                excess = side[slot + 2] * total[1] - total[slot + 2] * left
                gain += excess * excess
            gain /= left * right * total[1]
        else:
            gain = -whole
            for flip in range(2):
                gain += _purity(criterion, side, total, float(flip), slot_ends)
        if not gain > bar:
            continue
        if state.is_constrained:
            a = centre + side[2 + value_slot] / left
            b = centre + (total[2 + value_slot] - side[2 + value_slot]) / right
            if not keeps_order(node, direction, a, b):
                continue
        cut, bar = place, gain + slack
    return cut, bar
