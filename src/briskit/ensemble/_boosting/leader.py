"""What the crew's leader decides between steps: which leaf to split next, and how."""

import math
from typing import Any

import numpy as np

from briskit._engines.ordering import heap_push
from briskit._runtime.compile import inlined
from briskit._runtime.random import random_below
from briskit.ensemble._boosting.objectives import GRADIENT, HESSIAN
from briskit.ensemble._boosting.splitting import TIE, leaf_terms, row_count, score_shift
from briskit.tree._harvest import breadth_first


@inlined
def begin_tree(job: Any, sums: np.ndarray, tree: Any) -> None:
    """Choose fixed-point scales at which no sum can overflow, and make the root."""
    gradient = hessian = 1e-280
    for chunk in range(tree.shards[0, 1]):
        gradient += sums[chunk, job.score, GRADIENT]
        hessian += sums[chunk, job.score, HESSIAN]
    job.gradient_scale = math.ldexp(1.0, 62 - math.frexp(gradient)[1])
    job.hessian_scale = math.ldexp(1.0, 62 - job.count_bits - math.frexp(hessian)[1])
    job.n_nodes, job.n_waiting, job.n_categories = 1, 0, 0
    job.smaller, job.larger, job.searches, job.fills_both = 0, -1, True, False
    job.n_free = len(tree.free) - 1
    for at in range(job.n_free):
        tree.free[at] = job.n_free - at
    root = tree.nodes[0]
    root.lower, root.upper, root.parent, root.depth = -math.inf, math.inf, -1, 0
    root.histogram, root.may_split, tree.left[0], tree.streams[0, 0] = 0, True, 0, ~job.seed


@inlined
def allow_features(
    job: Any, index: int, bins: Any, sets: np.ndarray, tree: Any, allowed: Any
) -> None:
    """Mark the features that may interact with those above a node, or a random share of them."""
    for feature in range(len(allowed)):
        allowed[feature] = len(sets) == 0
    for choice in range(len(sets)):
        above = tree.nodes[index].parent
        while above >= 0 and sets[choice, bins.feature[tree.nodes[above].column]]:
            above = tree.nodes[above].parent
        for feature in range(len(allowed) if above < 0 else 0):
            allowed[feature] |= sets[choice, feature]
    if job.max_features < 1:
        count = 0
        for feature in range(len(allowed)):
            tree.candidates[count] = feature
            count += allowed[feature]
        for last in range(count - 1, math.ceil(job.max_features * count) - 1, -1):
            dropped = random_below(tree.streams[0], last + 1)
            allowed[tree.candidates[dropped]] = False
            tree.candidates[dropped] = tree.candidates[last]


@inlined
def queue_or_close(job: Any, index: int, scores: np.ndarray, tree: Any) -> None:
    """Let a searched node wait for its turn if a split gains anything; else it is a leaf."""
    node = tree.nodes[index]
    best = own = leaf_terms(job, node, node.gradient, node.hessian)[1] + score_shift(job, node)
    node.column = -1
    for column in range(len(scores) if node.may_split else 0):
        if scores[column] > best * (1 + TIE):
            best, node.column = scores[column], column
    if node.column < 0:
        tree.free[job.n_free] = node.histogram
        job.n_free += 1
        return
    tree.priorities[index] = best - own if job.best_first else -row_count(job, node.hessian)
    heap_push(tree.waiting, job.n_waiting, tree.priorities, index)
    job.n_waiting += 1


@inlined
def add_children(job: Any, gradient: int, hessian: int, direction: int, tree: Any) -> None:
    """Give the parent children, of which the left has this pair."""
    parent, first = tree.nodes[job.parent], job.n_nodes
    other_gradient, other_hessian = parent.gradient - gradient, parent.hessian - hessian
    middle = leaf_terms(job, parent, gradient, hessian)[0] / 2
    middle += leaf_terms(job, parent, other_gradient, other_hessian)[0] / 2
    tree.left[job.parent] = first
    job.n_nodes += 2
    job.searches = False
    for side in range(2):
        child, tree.left[first + side] = tree.nodes[first + side], 0
        child.gradient = other_gradient if side else gradient
        child.hessian = other_hessian if side else hessian
        child.parent, child.depth = job.parent, parent.depth + 1
        child.lower = middle if direction * (2 * side - 1) > 0 else parent.lower
        child.upper = middle if direction * (2 * side - 1) < 0 else parent.upper
        child.may_split = (
            (row_count(job, child.hessian) >= 2 * job.min_rows)
            & (child.depth < job.max_depth)
            & (job.n_nodes < 2 * job.max_leaves - 1)
        )
        job.searches |= child.may_split
    left_is_larger = row_count(job, hessian) > row_count(job, other_hessian)
    job.smaller, job.larger = first + left_is_larger, first + 1 - left_is_larger
    job.fills_both = row_count(job, parent.hessian) < job.keep_from
    job.n_free -= 1
    tree.nodes[job.larger].histogram = parent.histogram
    tree.nodes[job.smaller].histogram = tree.free[job.n_free]


@inlined
def set_values(job: Any, tree: Any) -> None:
    """Give each node its step, in the units of the scores."""
    unit = job.learning_rate * job.hessian_scale / job.gradient_scale
    for index in range(job.n_nodes):
        node = tree.nodes[index]
        value = unit * leaf_terms(job, node, node.gradient, node.hessian)[0]
        value = value if job.n_nodes > 1 else 0.0
        node.value = value if abs(value) < job.max_step else math.copysign(job.max_step, value)


@inlined
def store_tree(job: Any, bins: Any, tree: Any) -> None:
    """Write the nodes and categories level by level."""
    n_categories = 0
    for position in range(breadth_first(tree.left, 0, tree.order)):
        node, stored = tree.nodes[tree.order[position]], tree.stored[position]
        if tree.left[tree.order[position]] == 0:
            stored.feature, stored.number = -1, node.value
            continue
        stored.feature, stored.number = bins.feature[node.column], node.threshold
        stored.missing_left = node.missing_left
        for at in range(np.int64(node.threshold) if bins.is_categorical[node.column] else 0):
            tree.stored_categories[n_categories] = tree.categories[node.first_category + at]
            n_categories += 1
