"""The kernels that read grown trees out of their working memory, in the stored order."""

from typing import Any, NamedTuple

import numpy as np

from briskit._runtime.compile import inlined, kernel
from briskit.tree._records import HEAVIER, LEFT


class Harvest(NamedTuple):
    """Room for the arrays of `Trees`, with the numbers that the grower gave the nodes."""

    splits: np.ndarray
    leaves: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    missing_left: np.ndarray
    leaf_rows: np.ndarray
    leaf_weights: np.ndarray
    leaf_impurity: np.ndarray


@inlined
def breadth_first(left: np.ndarray, root: int, order: np.ndarray) -> int:
    """List the nodes that the root reaches, level by level; return how many."""
    order[0] = root
    done, count = 0, 1
    while done < count:
        child = left[order[done]]
        if child:
            order[count], order[count + 1] = child, child + 1
            count += 2
        done += 1
    return count


@kernel
def list_nodes(tree: Any, order: np.ndarray, node_counts: np.ndarray) -> int:
    """List each tree's nodes in turn, and count them; return how many there are in all."""
    total = 0
    for number in range(len(node_counts)):
        node_counts[number] = breadth_first(tree.left, tree.roots[number], order[total:])
        total += node_counts[number]
    return total


@kernel
def read_nodes(
    tree: Any, order: np.ndarray, ranks: Any, problem: Any, out: Any, categories: np.ndarray
) -> int:
    """Fill `out` and `categories`; return the number of categories."""
    n_splits = n_leaves = n_categories = 0
    for position, index in enumerate(order):
        node, child = tree.nodes[index], tree.left[index]
        if child == 0:
            out.feature[position], out.leaves[n_leaves] = -1, index
            out.leaf_rows[n_leaves], out.leaf_weights[n_leaves] = (
                node.stop - node.start,
                node.weight,
            )
            out.leaf_impurity[n_leaves] = node.cost / node.weight / problem.targets.shape[1]
            n_leaves += 1
            continue
        missing_left = node.missing == LEFT
        if node.missing == HEAVIER:
            missing_left = tree.nodes[child].weight > tree.nodes[child + 1].weight
        out.feature[position], out.splits[n_splits] = node.feature, index
        out.threshold[n_splits], out.missing_left[n_splits] = node.threshold, missing_left
        if problem.is_categorical[node.feature]:
            for place in range(node.n_levels):
                if (place < node.n_left) != missing_left:
                    rank = tree.levels[node.first_level + place]
                    categories[n_categories] = ranks.values[ranks.starts[node.feature] + rank]
                    n_categories += 1
                    out.threshold[n_splits] += 1
        n_splits += 1
    return n_categories


@kernel
def read_classes(
    tree: Any,
    leaves: np.ndarray,
    targets: np.ndarray,
    all_weights: np.ndarray,
    sums: np.ndarray,
    sizes: np.ndarray,
    slots: np.ndarray,
    shares: np.ndarray,
) -> int:
    """List the classes present in each leaf and their shares; return the length of the list."""
    count = 0
    for position, index in enumerate(leaves):
        node, first = tree.nodes[index], count
        weights = all_weights[node.start // len(targets) if len(all_weights) > 1 else 0]
        for output in range(targets.shape[1]):
            for at in range(node.start, node.stop):
                slot = np.int64(targets[tree.rows[at], output])
                if sums[slot] == 0:
                    slots[count] = slot
                    count += 1
                sums[slot] += weights[tree.rows[at]]
        for at in range(first, count):
            shares[at], sums[slots[at]] = sums[slots[at]] / node.weight, 0.0
        sizes[position] = count - first
    return count
