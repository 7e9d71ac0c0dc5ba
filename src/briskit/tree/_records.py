"""The records and arrays that the growing kernels pass among themselves."""

from typing import NamedTuple

import numpy as np

GINI, ENTROPY, ERROR, SQUARED_ERROR, POISSON, ABSOLUTE_ERROR = range(6)
CLASS_CRITERIA = {"gini": GINI, "entropy": ENTROPY, "log_loss": ENTROPY, "error": ERROR}
REGRESSION_CRITERIA = {
    "squared_error": SQUARED_ERROR,
    "friedman_mse": SQUARED_ERROR,  # scikit-learn's deprecated name for the same splits
    "poisson": POISSON,
    "absolute_error": ABSOLUTE_ERROR,
}

# Where a split sends missing values. If the node saw none, they join the heavier child.
RIGHT, LEFT, HEAVIER = range(3)

NODE = np.dtype(
    [
        ("start", "i4"),  # the node's rows are rows[start:stop]
        ("stop", "i4"),
        ("depth", "i4"),
        ("n_constant", "i4"),  # features[:n_constant] are known to be constant here
        ("feature", "i4"),
        ("missing", "i4"),
        ("n_levels", "i4"),  # a categorical split sends the first n_left of its levels left
        ("n_left", "i4"),
        ("first_level", "i8"),
        ("threshold", "f8"),
        ("weight", "f8"),
        ("cost", "f8"),  # weight times impurity, summed over the outputs
        ("lower", "f8"),  # monotonic constraints keep the node's value within these bounds,
        ("upper", "f8"),
        ("middle", "f8"),  # and its children's on either side of this
    ]
)

# The settings of a batch of trees, and how far it has grown.
STATE = np.dtype(
    [
        ("criterion", "i8"),
        ("random_splits", "i8"),
        ("is_constrained", "i8"),
        ("max_depth", "i8"),
        ("max_features", "i8"),
        ("leaf_limit", "i8"),  # 0 for no limit
        ("min_rows_split", "i8"),
        ("min_rows_leaf", "f8"),
        ("min_weight_share", "f8"),
        ("min_gain_per_weight", "f8"),
        ("n_features", "i8"),
        ("max_leaves", "i8"),  # these three are the limits above, for the tree that is growing
        ("min_weight_leaf", "f8"),
        ("min_gain", "f8"),
        ("n_planted", "i8"),
        ("n_nodes", "i8"),
        ("n_pending", "i8"),
        ("n_waiting", "i8"),
        ("n_levels", "i8"),
    ]
)


class Problem(NamedTuple):
    """What every tree of an ensemble learns from, beside the rank codes.

    A *slot* is one of the numbers that a leaf predicts: a class of an output, or a real output.
    """

    targets: np.ndarray  # (n_rows, n_outputs); for a classifier, the slot of the row's class
    is_categorical: np.ndarray
    monotonic: np.ndarray


class Tree(NamedTuple):
    """A tree while it grows, after the others of its batch. Siblings are neighbours."""

    roots: np.ndarray
    nodes: np.ndarray
    left: np.ndarray  # each node's left child, or 0 for a leaf
    gains: np.ndarray  # the cost that each node's best split saves
    values: np.ndarray  # (n_nodes, n_outputs) regression values; under constraints, any value
    levels: np.ndarray  # the ranks that categorical splits list
    rows: np.ndarray  # n_rows places for each tree
    features: np.ndarray
    pending: np.ndarray  # a stack of nodes to examine
    waiting: np.ndarray  # a heap of nodes to split, when the best goes first


class Scratch(NamedTuple):
    """Working memory for the search at one node.

    An *entry* is what a row adds to a side of a split: count, weight, then (amount, slot) for
    each output, the slot as the bits of an integer.
    A *cell* is a sum of entries: count, weight, then an amount for each slot.
    """

    entries: np.ndarray
    total: np.ndarray  # the cell of the whole node
    side: np.ndarray  # the cell of the rows left of a cut
    cells: np.ndarray  # the histogram: a cell for each bucket
    local_slots: np.ndarray  # each class's slot among those present in the node, or -1
    present: np.ndarray  # the inverse of local_slots
    slot_ends: np.ndarray  # where each output's local slots end
    keys: np.ndarray  # (2, n) rank codes: of the best feature so far, and of the one on trial
    buckets: np.ndarray
    bucket_keys: np.ndarray
    bits: np.ndarray
    words: np.ndarray
    before: np.ndarray
    heads: np.ndarray  # the entries of each bucket as a linked list, when cells would not pay
    links: np.ndarray
    ascending: np.ndarray  # 0, 1, 2, ...
    order: np.ndarray
    means: np.ndarray  # (2, n) for ordering categories
    spare: np.ndarray
    goes_left: np.ndarray
