"""`tree_`: one stored tree spelled out in the arrays that scikit-learn's users know."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.special import xlogy
from sklearn.utils import check_array

from briskit._runtime.compile import kernel
from briskit._runtime.inputs import canonical_sparse
from briskit.tree import _records as records
from briskit.tree._layout import Trees
from briskit.tree._predictor import Predictor

LEAF, UNDEFINED = -1, -2


@kernel
def _sum_upwards(left: np.ndarray, table: np.ndarray) -> None:
    """Add to each split's row of the table the rows of its children."""
    for node in range(len(left) - 1, -1, -1):
        for column in range(table.shape[1] if left[node] >= 0 else 0):
            table[node, column] += table[left[node], column] + table[left[node] + 1, column]


@kernel
def _find_depths(left: np.ndarray, depths: np.ndarray) -> None:
    for node in range(len(left)):
        if left[node] >= 0:
            depths[left[node]] = depths[left[node] + 1] = depths[node] + 1


class TreeView:
    """A fitted tree as read-only parallel arrays. Node 0 is the root; nodes go level by level.

    Attributes
    ----------
    node_count, n_leaves, max_depth, n_features, n_outputs, max_n_classes : int
    n_classes : ndarray of shape (n_outputs,)
    children_left, children_right : ndarray of shape (node_count,)
        -1 for a leaf.
    feature, threshold : ndarray of shape (node_count,)
        A row goes left if ``row[feature] <= threshold``. Both are -2 for a leaf, and the threshold
        is NaN for a categorical split.
    missing_go_to_left : ndarray of shape (node_count,)
    categories : dict of int to ndarray
        For each categorical split, the positions in the estimator's `categories_` of the levels
        that go the other way than missing values. All other levels go with the missing values.
    value : ndarray of shape (node_count, n_outputs, max_n_classes)
        Class shares, or the predicted value.
    impurity, n_node_samples, weighted_n_node_samples : ndarray of shape (node_count,)
    """

    def __init__(self, trees: Trees, criterion: int, n_classes: np.ndarray) -> None:
        self._trees, is_split = trees, trees.feature >= 0
        self.node_count = self.capacity = len(is_split)
        self.n_leaves, self.n_features = len(is_split) // 2 + 1, trees.n_features
        self.n_classes, self.n_outputs = n_classes, len(n_classes)
        self.max_n_classes = int(n_classes.max())
        self.children_left = left = np.where(is_split, 2 * np.cumsum(is_split) - 1, LEAF)
        self.children_right = np.where(is_split, left + 1, LEAF)
        self.feature = np.where(is_split, trees.feature.astype(np.intp), UNDEFINED)

        def by_node(of_splits: Any, of_leaves: Any, *shape: int) -> np.ndarray:
            array = np.empty((len(is_split), *shape))
            array[is_split], array[~is_split] = of_splits, of_leaves
            return array

        def subtree_sums(table: np.ndarray) -> np.ndarray:
            _sum_upwards(left, table.reshape(len(left), -1))
            return table

        self.threshold = by_node(trees.threshold, UNDEFINED)
        self.missing_go_to_left = by_node(trees.missing_left, 0).astype(np.uint8)
        self.categories: dict[int, np.ndarray] = {}
        if trees.level_counts is not None:
            nodes = np.flatnonzero(is_split & (trees.level_counts[trees.feature] > 0))
            lists = np.split(trees.categories, np.cumsum(self.threshold[nodes]).astype(np.intp))
            self.categories = dict(zip(nodes.tolist(), map(np.sort, lists), strict=False))
            self.threshold[nodes] = np.nan
        self._depths = np.zeros(len(left), np.intp)
        _find_depths(left, self._depths)
        self.max_depth = int(self._depths[-1])
        self.n_node_samples = subtree_sums(by_node(0, trees.leaf_rows)).astype(np.intp)
        self.weighted_n_node_samples = weight = subtree_sums(by_node(0, trees.leaf_weights))

        leaves, split_values = trees.leaf_matrix(), trees.split_values
        if split_values is None:
            sums = subtree_sums(by_node(0, leaves * weight[~is_split, None], trees.n_slots))
            split_values = sums[is_split] / weight[is_split, None]
        value = by_node(split_values, leaves, trees.n_slots)
        self.value = np.zeros((len(left), self.n_outputs, self.max_n_classes))
        self.value[:, np.arange(self.max_n_classes) < n_classes[:, None]] = value

        if trees.split_impurity is not None:
            self.impurity = by_node(trees.split_impurity, trees.leaf_impurity)
        elif criterion < records.SQUARED_ERROR:
            self.impurity = _class_impurity(self.value, criterion)
        else:  # a split's cost is its children's plus what their values differ from its own
            gains = sum(
                weight[child] * _divergence(value[child], split_values, criterion)
                for child in (left[is_split], left[is_split] + 1)
            )
            costs = subtree_sums(by_node(gains, trees.leaf_impurity * weight[~is_split]))
            self.impurity = costs / weight
        for array in vars(self).values():
            if isinstance(array, np.ndarray):  # the model would not see a change
                array.flags.writeable = False

    def compute_node_depths(self) -> np.ndarray:
        """The depth of each node, counting the root as 1."""
        return self._depths + 1

    def compute_feature_importances(self, normalize: bool = True) -> np.ndarray:
        """The impurity that each feature's splits remove, as shares of the total if `normalize`."""
        costs = self.impurity * self.weighted_n_node_samples / self.weighted_n_node_samples[0]
        splits = np.flatnonzero(self.feature >= 0)
        gains = (
            costs[splits] - costs[self.children_left[splits]] - costs[self.children_right[splits]]
        )
        totals = np.bincount(self.feature[splits], np.maximum(gains, 0), self.n_features)
        return totals / (totals.sum() if normalize and totals.any() else 1.0)

    def apply(self, X: Any) -> np.ndarray:
        """The leaf of each row of a numeric matrix, in which categories are their positions."""
        X = check_array(X, accept_sparse="csr", dtype=np.float64, ensure_all_finite="allow-nan")
        if sp.issparse(X):
            X = X.toarray() if self.categories else canonical_sparse(X)
        return Predictor(self._trees).leaves(X)[:, 0]

    def decision_path(self, X: Any) -> Any:
        """`paths_to` the leaves that `apply` finds."""
        return self.paths_to(self.apply(X))

    def paths_to(self, leaves: np.ndarray) -> Any:
        """A CSR matrix that marks, for each of the given nodes, the nodes from the root to it."""
        parents = np.r_[0, np.repeat(np.flatnonzero(self.feature >= 0), 2)]
        indptr = np.r_[0, np.cumsum(self._depths[leaves] + 1)]
        indices = np.empty(indptr[-1], np.intp)
        nodes, places = leaves, indptr[1:] - 1
        while len(nodes):
            indices[places] = nodes
            nodes, places = parents[nodes[nodes > 0]], places[nodes > 0] - 1
        shape = len(leaves), self.node_count
        return sp.csr_matrix((np.ones_like(indices), indices, indptr), shape)


def _class_impurity(shares: np.ndarray, criterion: int) -> np.ndarray:
    if criterion == records.ENTROPY:
        return np.abs(xlogy(shares, shares).sum(axis=2).mean(axis=1)) / np.log(2)
    if criterion == records.GINI:
        return np.abs(shares * (1 - shares)).sum(axis=2).mean(axis=1)
    return np.abs(1 - shares.max(axis=2)).mean(axis=1)


def _divergence(child: np.ndarray, parent: np.ndarray, criterion: int) -> np.ndarray:
    if criterion == records.POISSON:
        return (xlogy(child, child / parent) - child + parent).mean(axis=1)
    return ((child - parent) ** 2).mean(axis=1)
