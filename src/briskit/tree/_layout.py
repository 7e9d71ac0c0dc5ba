"""The stored form of every tree model: any number of trees in a few flat arrays.

A tree lists its nodes level by level, so the children of its j-th split are nodes 2j + 1 and
2j + 2 and need not be stored. Nor are the statistics of splits, which follow from the leaves'.
"""

from typing import Any

import numpy as np

from briskit._engines.ranks import starts_of
from briskit._runtime.state import Derived, Storable, expect, expect_array, expect_indices

# Each array has one element for each node, split, leaf, leaf entry or listed category.
_UNITS = {
    "feature": "node",
    "threshold": "split",
    "missing_left": "split",
    "split_values": "split",
    "split_impurity": "split",
    "categories": "category",
    "leaf_rows": "leaf",
    "leaf_weights": "leaf",
    "leaf_impurity": "leaf",
    "leaf_sizes": "leaf",
    "leaf_slots": "entry",
    "leaf_values": "entry",
}
_INTEGERS = (np.int8, np.int16, np.int32)
_REALS = (np.float64, np.float32)


def _narrowed(array: np.ndarray) -> np.ndarray:
    """The array in the smallest type that holds it exactly."""
    if array.dtype.kind == "i":
        largest = array.max(initial=0)
        return array.astype(next(t for t in _INTEGERS if largest <= np.iinfo(t).max), copy=False)
    if array.dtype == np.float64:
        with np.errstate(all="ignore"):
            head = array[:256]
            if (head.astype(np.float32) == head).all():
                single = array.astype(np.float32)
                return single if (single == array).all() else array
    return array


class Trees(Storable):
    """Trees, end to end, given in parts: dicts of some trees' share of the arrays.

    Attributes
    ----------
    n_features, n_slots : int
        The width of a row, and of a leaf's prediction.
    level_counts : ndarray of shape (n_features,), or None
        The number of categories of each feature, 0 for a numeric one.
    node_counts : ndarray of shape (n_trees,)
    feature : ndarray
        What each node splits on, -1 for a leaf.
    threshold, missing_left : ndarray
        A value at most the threshold goes left. For a categorical feature the threshold is a
        count: so many `categories` go the other way than missing values and all other levels.
    leaf_values, leaf_slots, leaf_sizes : ndarray
        What leaves predict: `n_slots` values each or, with the other two, those that are not 0.
    leaf_rows, leaf_weights, leaf_impurity, split_values, split_impurity : ndarray or None
        Statistics of the training data, where they are wanted and cannot be derived.
    """

    feature: np.ndarray
    threshold: np.ndarray
    missing_left: np.ndarray
    categories: np.ndarray
    leaf_values: np.ndarray
    leaf_slots: Any
    leaf_sizes: Any
    leaf_rows: Any
    leaf_weights: Any
    leaf_impurity: Any
    split_values: Any
    split_impurity: Any

    def __init__(
        self, n_features: int, n_slots: int, level_counts: Any, parts: list[dict[str, np.ndarray]]
    ) -> None:
        self.n_features, self.n_slots, self.level_counts = n_features, n_slots, level_counts
        self.node_counts = np.concatenate([part["node_counts"] for part in parts]).astype(np.int32)
        for name in _UNITS:
            pieces = [part[name] for part in parts if name in part]
            expect(len(pieces) in (0, len(parts)), "Trees of different kinds cannot be joined.")
            setattr(self, name, _narrowed(np.concatenate(pieces)) if pieces else None)
        self._starts = Derived()

    def __len__(self) -> int:
        return len(self.node_counts)

    def part(self, first: int = 0, stop: int | None = None) -> dict[str, np.ndarray]:
        """Views of the arrays of trees [first, stop)."""
        stop = len(self) if stop is None else stop
        starts = self._starts.get(self._find_starts)
        return {"node_counts": self.node_counts[first:stop]} | {
            name: getattr(self, name)[starts[unit][first] : starts[unit][stop]]
            for name, unit in _UNITS.items()
            if getattr(self, name) is not None
        }

    def select(self, first: int, stop: int) -> "Trees":
        """A copy of trees [first, stop)."""
        return Trees(self.n_features, self.n_slots, self.level_counts, [self.part(first, stop)])

    def category_counts(self) -> np.ndarray:
        """How many categories each split lists."""
        if self.level_counts is None:
            return np.zeros(len(self.threshold), np.int64)
        is_categorical = self.level_counts[self.feature[self.feature >= 0]] > 0
        return np.where(is_categorical, self.threshold, 0).astype(np.int64)

    def leaf_entries(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """What the leaves predict: the number of entries of each, and their slots and values."""
        values = self.leaf_values.astype(np.float64, copy=False)
        if self.leaf_sizes is not None:
            return self.leaf_sizes, self.leaf_slots, values
        n_leaves = len(values) // self.n_slots
        return np.full(n_leaves, self.n_slots), np.tile(np.arange(self.n_slots), n_leaves), values

    def leaf_matrix(self) -> np.ndarray:
        """What the leaves predict, of shape (n_leaves, n_slots)."""
        sizes, slots, values = self.leaf_entries()
        matrix = np.zeros((len(sizes), self.n_slots))
        matrix[np.repeat(np.arange(len(sizes)), sizes), slots] = values
        return matrix

    def _find_starts(self) -> dict[str, np.ndarray]:
        splits, leaves = starts_of(self.node_counts // 2), starts_of(self.node_counts // 2 + 1)
        is_dense = self.leaf_sizes is None
        return {
            "node": splits + leaves,
            "split": splits,
            "leaf": leaves,
            "entry": leaves * self.n_slots if is_dense else starts_of(self.leaf_sizes)[leaves],
            "category": starts_of(self.category_counts())[splits],
        }

    def _check_state(self) -> None:
        expect(type(self.n_features) is int and self.n_features > 0, "trees have no features")
        expect(type(self.n_slots) is int and self.n_slots > 0, "trees predict nothing")
        expect(isinstance(self._starts, Derived), "trees hold a derived value")
        expect_array("node_counts", self.node_counts, np.int32, (None,))
        expect(len(self) > 0 and self.node_counts.min() > 0, "a tree has no nodes")
        node_starts = starts_of(self.node_counts)
        expect_array("feature", self.feature, _INTEGERS, (node_starts[-1],))
        expect_indices("feature", self.feature, self.n_features, -1)
        # A split adds two nodes to those still to come. They must run out at the tree's last node.
        balance = np.cumsum(np.where(self.feature >= 0, 1, -1))
        balance += np.repeat(np.arange(1, len(self) + 1), self.node_counts)
        ends = np.flatnonzero(balance <= 0) + 1
        expect(np.array_equal(ends, node_starts[1:]), "the nodes do not form trees")

        n_splits = int(np.count_nonzero(self.feature >= 0))
        n_leaves = n_splits + len(self)
        expect_array("threshold", self.threshold, _REALS, (n_splits,))
        expect(not np.isnan(self.threshold).any(), "a threshold is NaN")
        expect_array("missing_left", self.missing_left, np.bool_, (n_splits,))
        expect_array("categories", self.categories, _INTEGERS, (None,))
        if self.level_counts is not None:
            expect_array("level_counts", self.level_counts, np.int32, (self.n_features,))
            expect_indices("level_counts", self.level_counts, 2**31)
            levels = self.level_counts[self.feature[self.feature >= 0]]
            listed = self.threshold[levels > 0]
            expect(((listed >= 0) & (listed <= len(self.categories))).all(), "a bad category count")
            counts = self.category_counts()
            expect(counts.sum() == len(self.categories), "the categories do not fit the splits")
            known = (self.categories >= 0) & (self.categories < np.repeat(levels, counts))
            expect(known.all(), "a category is out of range")

        n_entries = n_leaves * self.n_slots
        if self.leaf_sizes is not None:
            expect_array("leaf_sizes", self.leaf_sizes, _INTEGERS, (n_leaves,))
            expect_indices("leaf_sizes", self.leaf_sizes, self.n_slots + 1, 1)
            n_entries = int(self.leaf_sizes.sum(dtype=np.int64))
            expect_array("leaf_slots", self.leaf_slots, _INTEGERS, (n_entries,))
            expect_indices("leaf_slots", self.leaf_slots, self.n_slots)
        expect_array("leaf_values", self.leaf_values, _REALS, (n_entries,))
        for name, dtypes, shape in [
            ("leaf_rows", _INTEGERS, (n_leaves,)),
            ("leaf_weights", _REALS, (n_leaves,)),
            ("leaf_impurity", _REALS, (n_leaves,)),
            ("split_impurity", _REALS, (n_splits,)),
            ("split_values", _REALS, (n_splits, self.n_slots)),
        ]:
            if getattr(self, name) is not None:
                expect_array(name, getattr(self, name), dtypes, shape)
