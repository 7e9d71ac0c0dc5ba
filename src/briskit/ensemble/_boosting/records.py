"""The records and arrays that boosting's kernels pass among themselves.

A *pair* is two int64: a gradient in fixed point, and a hessian in fixed point above `count_bits`
bits that count rows. So one vector addition updates all three sums of a bin.
"""

from typing import NamedTuple

import numpy as np

# The steps of growing a tree. PLANT, DIVIDE, SEARCH and UPDATE are shared out as tasks.
BEGIN, PLANT, DIVIDE, SEARCH, GROWN, UPDATE, FINISHED = range(7)

JOB = np.dtype(
    [
        # Settings.
        ("max_leaves", "i8"),
        ("best_first", "i8"),  # or else smallest first, which holds few histograms at once
        ("max_depth", "i8"),
        ("min_rows", "i8"),
        ("min_hessian", "f8"),
        ("l2", "f8"),
        ("smoothing", "f8"),
        ("learning_rate", "f8"),
        ("max_step", "f8"),
        ("subsample", "f8"),
        ("max_features", "f8"),
        ("is_constrained", "i8"),
        ("pauses_when_grown", "i8"),
        ("n_members", "i8"),
        ("shares_rows", "i8"),  # threads fill histograms from their own rows, not own columns
        ("count_bits", "i8"),
        ("keep_from", "i8"),  # a node with fewer rows keeps only its best column's histogram
        # The tree in hand.
        ("score", "i8"),
        ("derives", "i8"),
        ("seed", "u8"),
        ("gradient_scale", "f8"),
        ("hessian_scale", "f8"),
        ("step", "i8"),
        ("n_nodes", "i8"),
        ("n_waiting", "i8"),
        ("n_free", "i8"),
        ("n_categories", "i8"),
        ("parent", "i8"),  # the node being split,
        ("smaller", "i8"),  # its child with fewer rows (or the root), and the other (or -1)
        ("larger", "i8"),
        ("searches", "i8"),  # whether either may be split in turn
        ("fills_both", "i8"),  # or else the larger's histograms are the parent's less the smaller's
    ]
)

NODE = np.dtype(
    [
        ("gradient", "i8"),  # the node's pair
        ("hessian", "i8"),
        ("value", "f8"),
        ("lower", "f8"),
        ("upper", "f8"),
        ("threshold", "f8"),
        ("first_category", "i8"),
        ("parent", "i4"),
        ("depth", "i4"),
        ("histogram", "i4"),
        ("column", "i4"),
        ("missing_left", "i4"),
        ("may_split", "i4"),
    ]
)

# A node of the finished tree; `number` is a threshold or a leaf's value.
STORED_NODE = np.dtype([("number", "f8"), ("feature", "i4"), ("missing_left", "i4")])


class Rules(NamedTuple):
    monotonic: np.ndarray  # for each column
    interactions: np.ndarray  # (n_sets, n_features); empty if any features may interact


class Tree(NamedTuple):
    """A tree while it grows, with the working memory of the crew that grows it.

    Each member has a *shard* of the rows. In it, a node has a range of rows that it learns from,
    and a range of rows that only follow: validation rows, and those that subsampling left out.
    """

    nodes: np.ndarray
    left: np.ndarray
    priorities: np.ndarray
    waiting: np.ndarray
    free: np.ndarray  # histograms not in use
    shards: np.ndarray  # (n_members + 1, 2) each shard's first training and validation chunk
    bundle_shares: np.ndarray  # (n_members + 1,) each member's first bundle to search
    rows: np.ndarray  # (2, n_rows): a split moves rows from one line to the other
    ranges: np.ndarray  # (n_members, n_nodes, 2, 2)
    totals: np.ndarray  # (n_members, 2) each shard's part of the root's pair
    pairs: np.ndarray  # the objective's derivatives, seen as int64
    goes_left: np.ndarray  # for each bin of the split in hand
    filling: np.ndarray  # (n_members, ...) histograms while they are filled
    histograms: np.ndarray  # cumulative over each column's bins; each member has a spare at the end
    allowed: np.ndarray  # (2, n_features) for the smaller and the larger child
    column_scores: np.ndarray  # (2, n_columns)
    best_scores: np.ndarray  # (2, n_members) the highest of those that each member has found
    scratch: np.ndarray  # (n_members, 5, 512) int64
    candidates: np.ndarray
    streams: np.ndarray  # the leader's, then one for each shard
    categories: np.ndarray
    order: np.ndarray
    stored: np.ndarray
    stored_categories: np.ndarray
