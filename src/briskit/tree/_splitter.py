"""The search for a node's best split, and the division of its rows.

Every kind of split is a cut through some order of a feature's buckets: ascending for numbers,
also with the missing bucket moved to the front, and by mean target for categories.
"""

import math
from typing import Any

import numpy as np

from briskit._engines.cells import float_bits, key_range
from briskit._engines.ordering import sort_by
from briskit._runtime.compile import inlined
from briskit._runtime.random import random_below, random_uniform
from briskit.tree._buckets import bucket_few, bucket_many, fill_cells, gather, link_entries
from briskit.tree._criteria import is_quadratic, scan_one_slot, scan_slots
from briskit.tree._medians import scan_medians
from briskit.tree._records import HEAVIER, LEFT, POISSON, RIGHT
from briskit.tree._sparse import find_stored, pool_zeros, spread_keys

_SLACK = 1e-12  # gains that differ by less than this share of the node's cost are equal
_MAX_CATEGORY_ORDERS = 8


@inlined
def _order_categories(
    entries: np.ndarray,
    buckets: Any,
    n: int,
    n_buckets: int,
    slot: int,
    means: np.ndarray,
    order: np.ndarray,
) -> int:
    """List the buckets in use and their mean amounts in one slot; return how many there are.

    For one real target or two classes, the best subset is a cut through the order of these means
    (Fisher, 1958; Breiman et al., 1984). With more slots each gives an order worth trying.
    """
    for bucket in range(n_buckets):
        means[0, bucket] = means[1, bucket] = 0.0
    for i in range(n):
        bucket = buckets[0][i] - buckets[1]
        means[1, bucket] += entries[i, 1]
        field = 2
        while field < entries.shape[1]:
            means[0, bucket] += entries[i, field] * (float_bits(entries[i, field + 1]) == slot)
            field += 2
    n_used = 0
    for bucket in range(n_buckets):
        order[n_used] = bucket
        n_used += means[1, bucket] > 0
        means[0, bucket] /= means[1, bucket]
    return n_used


@inlined
def _cut_at_random(
    keys: np.ndarray, n: int, low: int, values: np.ndarray, buckets: np.ndarray, stream: np.ndarray
) -> tuple[int, float, int]:
    """Draw a threshold and a side for missing values, and put the keys in buckets 0 and 1.

    Returns the highest key that goes left, the threshold, and the side.
    """
    high, side = low, HEAVIER
    for i in range(n):
        if keys[i] == len(values):
            side = RIGHT
        elif keys[i] > high:
            high = np.int64(keys[i])  # type: ignore[assignment]
    share = random_uniform(stream)
    threshold = values[low] * (1 - share) + values[high] * share
    if low == high:
        threshold = math.inf
    else:
        threshold = threshold if values[low] <= threshold < values[high] else values[low]
        side = LEFT if side == RIGHT and random_uniform(stream) < 0.5 else side
    cut = low
    for i in range(n):
        if keys[i] == len(values):
            buckets[i] = side == RIGHT
        else:
            buckets[i] = values[keys[i]] > threshold
            cut = np.int64(keys[i]) if buckets[i] == 0 and keys[i] > cut else cut  # type: ignore[assignment]
    return cut, threshold, side


@inlined
def find_split(
    state: Any,
    node: Any,
    rows: np.ndarray,
    n_slots: int,
    value: Any,
    data: Any,
    scratch: Any,
    sparse: Any,
    medians: Any,
) -> tuple[float, int, int]:
    """Write the best split of up to `max_features` random features to `node`.

    Returns its gain (-inf for none), the highest key that goes left, and which of `scratch.keys`
    holds the rows' keys.
    """
    ranks, problem, features, levels, stream = data
    total, buckets, bucket_keys = scratch.total, scratch.buckets, scratch.bucket_keys
    is_usual = n_slots == 1 and is_quadratic(state.criterion) and not state.is_constrained
    slack, bar = _SLACK * node.cost, -node.cost
    if state.criterion == POISSON:  # its sums are not centred, so they round more
        slack += _SLACK / 10 * total[2]
    best_cut, best_keys, n_tried, n_seen = -1, 0, 0, np.int64(node.n_constant)
    node.feature = -1

    # Constant features use up tries too, but the search goes on until it has tried a real one.
    n_drawn, n_known = 0, np.int64(node.n_constant)
    while n_seen < state.n_features and (n_drawn < state.max_features or n_tried == 0):
        if bar >= node.cost:  # the children are pure
            break
        n_drawn += 1
        drawn = random_below(stream, n_known + state.n_features - n_seen) - n_known
        if drawn < 0:
            n_known -= 1
            continue
        feature = features[n_seen + drawn]
        features[n_seen + drawn], features[n_seen] = features[n_seen], feature
        n_seen += 1

        keys, entries, n = scratch.keys[1 - best_keys], scratch.entries, len(rows)
        missing_key = ranks.starts[feature + 1] - ranks.starts[feature]
        if sparse is not None:
            count = find_stored(sparse, feature, rows)
            if count == 0:
                n, keys[0] = 1, 0
            else:
                if medians is None:
                    n = pool_zeros(
                        sparse, feature, count, n_slots, entries, total, scratch.side, keys
                    )
                    entries = sparse.entries
                else:
                    spread_keys(sparse, feature, count, n, keys)
        elif missing_key < 2**8:
            gather(ranks.codes8[ranks.place[feature]], rows, keys)
        elif missing_key < 2**16:
            gather(ranks.codes16[ranks.place[feature]], rows, keys)
        else:
            gather(ranks.codes32[ranks.place[feature]], rows, keys)
        low, high = key_range(keys, 0, n)
        if low == high:
            features[n_seen - 1], features[node.n_constant] = features[node.n_constant], feature
            node.n_constant += 1
            continue
        n_tried += 1

        is_categorical = problem.is_categorical[feature]
        is_random = state.random_splits and not is_categorical
        is_direct = high - low < 2 * n + 8
        cut_key, threshold, side = -1, math.nan, HEAVIER
        placed = buckets, np.int64(0)
        if is_random:
            values = ranks.values[ranks.starts[feature] : ranks.starts[feature + 1]]
            cut_key, threshold, side = _cut_at_random(keys, n, low, values, buckets, stream)
            n_buckets = 2
        elif is_direct:
            n_buckets = high - low + 1
            placed = keys, low
        elif n <= 64:
            n_buckets = bucket_few(keys, n, buckets, bucket_keys)
        else:
            bit_set = scratch.bits, scratch.words, scratch.before
            n_buckets = bucket_many(keys, n, low, high, buckets, bucket_keys, bit_set)

        is_linked = not is_usual and (n_slots == 1 or n_buckets * (n_slots + 2) > 8 * n)
        if medians is not None:
            is_linked = True
        if is_linked:
            link_entries(placed, n, n_buckets, scratch.heads, scratch.links)
        else:
            fill_cells(entries, placed, n, n_buckets, n_slots, scratch.cells)
        histogram = is_linked, scratch.cells, scratch.heads, scratch.links, entries

        n_orders = 2 if high == missing_key and not is_random else 1
        if is_categorical:
            n_orders = n_slots if n_slots < _MAX_CATEGORY_ORDERS else _MAX_CATEGORY_ORDERS
        for attempt in range(n_orders):
            order, n_used = scratch.order, n_buckets
            if is_categorical:
                means = scratch.means
                if is_usual:  # the histogram has the sums already
                    n_used = 0
                    for bucket in range(n_buckets):
                        order[n_used] = bucket
                        n_used += scratch.cells[4 * bucket] > 0
                        means[0, bucket] = (
                            scratch.cells[4 * bucket + 2] / scratch.cells[4 * bucket + 1]
                        )
                else:
                    n_used = _order_categories(entries, placed, n, n_buckets, attempt, means, order)
                for place in range(n_used if state.random_splits else 0):
                    means[0, order[place]] = random_uniform(stream)
                sort_by(means[0], order, n_used)
            elif attempt == 0:
                order = scratch.ascending
            else:
                for place in range(n_buckets):
                    order[place] = place - 1 if place else n_buckets - 1

            constraint = problem.monotonic[feature], value[0], value[1]
            if medians is not None:
                cut, bar = scan_medians(
                    state, node, histogram, order, n_used, (total, medians), constraint, bar, slack
                )
            elif is_usual:
                cut, bar = scan_one_slot(state, scratch.cells, order, n_used, total, bar, slack)
            else:
                sums = total, scratch.side, scratch.slot_ends
                cut, bar = scan_slots(
                    state, node, histogram, order, n_used, sums, constraint, bar, slack
                )
            if cut < 0:
                continue

            if is_categorical:
                node.first_level, node.n_levels, node.n_left = state.n_levels, n_used, cut + 1
                for place in range(n_used):
                    key = low + order[place] if is_direct else bucket_keys[order[place]]
                    levels[state.n_levels + place] = key
                    if key == missing_key:
                        side = LEFT if place <= cut else RIGHT
            elif not is_random:
                cut_key = low + order[cut] if is_direct else bucket_keys[order[cut]]
                if high == missing_key:
                    cut_key, side = cut_key if cut_key < high else -1, LEFT if attempt else RIGHT
            node.feature, node.missing, node.threshold = feature, side, threshold
            best_cut = cut_key
        if node.feature == feature:
            best_keys = 1 - best_keys
    return bar - slack if node.feature >= 0 else -math.inf, best_cut, best_keys


@inlined
def divide_rows(
    node: Any, rows: np.ndarray, keys: np.ndarray, cut: int, missing_key: int, spare: np.ndarray
) -> tuple[int, int]:
    """Move the rows whose keys go left to the front, keeping their order, without a branch.

    Returns their number and the lowest key on the right.
    """
    also_left = missing_key if node.missing == LEFT else -1
    n_left, n_right, lowest = np.uint64(0), np.uint64(0), np.uint32(missing_key - cut - 1)
    for i in range(len(rows)):
        row, key = rows[i], keys[i]
        goes_left = np.uint64((key <= cut) | (key == also_left))
        rows[n_left], spare[n_right] = row, row
        n_left += goes_left
        n_right += np.uint64(1) - goes_left
        beyond = np.uint32(key - cut - 1)  # wraps around for keys on the left
        lowest = beyond if beyond < lowest else lowest
    for i in range(n_right):
        rows[n_left + i] = spare[i]
    return np.int64(n_left), lowest + cut + 1  # type: ignore[return-value]
