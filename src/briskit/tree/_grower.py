"""The kernel that grows trees, depth first or best first."""

import math
from typing import Any

import numpy as np

from briskit._engines.ordering import heap_pop, heap_push
from briskit._engines.ranks import midpoint
from briskit._runtime.compile import inlined, kernel
from briskit.tree._criteria import as_one_slot, describe_classes, describe_values
from briskit.tree._medians import describe_medians
from briskit.tree._records import ABSOLUTE_ERROR, GINI, POISSON, SQUARED_ERROR
from briskit.tree._sparse import find_stored, spread_keys
from briskit.tree._splitter import divide_rows, find_split

_WORK_PER_CALL = 20_000_000  # rows times features


@inlined
def _plant(state: Any, tree: Any, weights: np.ndarray, features: np.ndarray) -> None:
    """Start the next tree, with the rows of positive weight in its root."""
    root, total_weight = tree.nodes[state.n_nodes], 0.0
    root.start = stop = state.n_planted * len(weights)
    for row in range(len(weights)):
        tree.rows[stop] = row
        stop += weights[row] > 0
        total_weight += weights[row]
    root.stop, root.depth, root.n_constant = stop, 0, 0
    root.lower, root.upper = -math.inf, math.inf
    for place in range(len(features)):
        tree.features[place] = features[place]
    state.max_leaves = state.leaf_limit
    state.min_weight_leaf = state.min_weight_share * total_weight
    state.min_gain = state.min_gain_per_weight * total_weight
    tree.roots[state.n_planted] = tree.pending[0] = state.n_nodes
    state.n_pending, state.n_waiting = 1, 0
    state.n_planted += 1
    state.n_nodes += 1


@inlined
def _add_children(state: Any, nodes: np.ndarray, parent: Any, n_left: int, direction: int) -> None:
    """Lay out the children of a split after the last node, as yet unattached."""
    for side in range(2):
        child = nodes[state.n_nodes + side]
        child.start = parent.start + side * n_left
        child.stop = parent.stop if side else parent.start + n_left
        child.depth = parent.depth + 1
        # The list of constant features is a stack, which only depth-first order preserves.
        child.n_constant = 0 if state.max_leaves else parent.n_constant
        child.lower = parent.middle if direction * (2 * side - 1) > 0 else parent.lower
        child.upper = parent.middle if direction * (2 * side - 1) < 0 else parent.upper
    state.n_nodes += 2


@kernel
def grow(
    states: np.ndarray,
    ranks: Any,
    problem: Any,
    batch: tuple[np.ndarray, np.ndarray, np.ndarray],
    tree: Any,
    scratch: Any,
    sparse: Any,
    medians: Any,
) -> bool:
    """Grow a batch of trees for a while, one after another, and say whether all are finished.

    The batch is a row of weights and a stream for each tree, and the features that they may use.
    This also returns when `tree.levels` may be too short for the next split. `sparse` and
    `medians` are None unless needed, which leaves their code out of the compiled kernel.
    """
    state, nodes, total = states[0], tree.nodes, scratch.total
    targets, entries = problem.targets, scratch.entries
    all_weights, streams, features = batch
    work = 0
    while work < _WORK_PER_CALL and state.n_levels + len(targets) <= len(tree.levels):
        if state.n_pending == 0:
            if state.n_waiting == 0 or state.max_leaves == 1:
                for waiting in range(state.n_waiting):
                    tree.left[tree.waiting[waiting]] = 0
                if state.n_planted == len(streams):
                    return True
                _plant(state, tree, all_weights[state.n_planted], features)
            else:
                first = tree.left[heap_pop(tree.waiting, state.n_waiting, tree.gains)]
                tree.pending[0], tree.pending[1] = first + 1, first
                state.n_pending, state.n_waiting = 2, state.n_waiting - 1
                state.max_leaves -= 1
        weights, stream = all_weights[state.n_planted - 1], streams[state.n_planted - 1]
        state.n_pending -= 1
        index = tree.pending[state.n_pending]
        node, values = nodes[index], tree.values[index]
        rows = tree.rows[node.start : node.stop]
        effort = 10 if state.criterion == ABSOLUTE_ERROR else 1  # medians take longer than sums
        work += (len(rows) + 20) * state.max_features * effort
        tree.left[index] = 0

        n_slots, value_slot, centre = targets.shape[1], 0, 0.0
        if state.criterion < SQUARED_ERROR:
            slots = entries, total, scratch.local_slots, scratch.present, scratch.slot_ends
            n_slots, node.cost = describe_classes(targets, weights, rows, state.criterion, slots)
            value_slot = 0 if scratch.present[0] == 1 else 1
            values[0] = total[2 + value_slot] / total[1] if value_slot < n_slots else 0.0
        else:
            node.cost = describe_values(
                targets, weights, rows, state.criterion, entries, total, values
            )
            centre = 0.0 if state.criterion == POISSON else values[0]
        if medians is not None:
            node.cost = describe_medians(targets, rows, entries, medians, values)
            centre = values[0]
        node.weight = total[1]
        values[0] = node.lower if values[0] < node.lower else values[0]
        values[0] = node.upper if values[0] > node.upper else values[0]
        if (
            not node.cost > 0
            or node.depth >= state.max_depth
            or len(rows) < state.min_rows_split
            or node.weight < 2 * state.min_weight_leaf
            or state.max_leaves == 1
        ):
            continue
        if state.criterion == GINI and n_slots == 2 and not state.is_constrained:
            as_one_slot(entries, len(rows), total)
            n_slots = 1
        if sparse is not None:
            for place in range(len(rows)):
                sparse.position[rows[place]] = place

        data = ranks, problem, tree.features, tree.levels, stream
        gain, cut, which = find_split(
            state, node, rows, n_slots, (value_slot, centre), data, scratch, sparse, medians
        )
        if gain + 1e-10 * node.cost < state.min_gain:
            continue

        feature, keys = node.feature, scratch.keys[which]
        first_value = ranks.starts[feature]
        missing_key = ranks.starts[feature + 1] - first_value
        if sparse is not None:
            spread_keys(sparse, feature, find_stored(sparse, feature, rows), len(rows), keys)
        if problem.is_categorical[feature]:
            for place in range(node.n_levels):
                scratch.goes_left[tree.levels[node.first_level + place]] = place < node.n_left
            for i in range(len(rows)):
                keys[i] = not scratch.goes_left[keys[i]]
            state.n_levels += node.n_levels
            cut, missing_key, node.threshold = 0, 2, 0.0
        n_left, next_key = divide_rows(node, rows, keys, cut, missing_key, scratch.spare)
        if math.isnan(node.threshold):
            if cut < 0 or next_key == missing_key:  # the missing values against the rest
                node.threshold = -math.inf if cut < 0 else math.inf
            else:
                below, above = ranks.values[first_value + cut], ranks.values[first_value + next_key]
                node.threshold = midpoint(below, above)

        tree.left[index], tree.gains[index] = state.n_nodes, gain
        if state.max_leaves:
            heap_push(tree.waiting, state.n_waiting, tree.gains, index)
            state.n_waiting += 1
        else:
            tree.pending[state.n_pending] = state.n_nodes + 1
            tree.pending[state.n_pending + 1] = state.n_nodes
            state.n_pending += 2
        _add_children(state, nodes, node, n_left, problem.monotonic[feature])
    return False
