"""Decision trees."""

import copy
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.utils import Bunch, metadata_routing

from briskit._runtime import parameters as rules
from briskit._runtime.inputs import check_weights
from briskit._runtime.random import random_streams
from briskit._runtime.state import expect
from briskit.tree import _records as records
from briskit.tree._base import GROWTH_RULES, TreeClassifier, TreeModel, TreeRegressor
from briskit.tree._builder import Builder, features_per_split, streams_of
from briskit.tree._features import monotonic_directions
from briskit.tree._layout import Trees
from briskit.tree._pruning import pruning_path
from briskit.tree._view import TreeView

_RULES = GROWTH_RULES | {"splitter": rules.one_of("best", "random")}


class DecisionTree(TreeModel):
    """CART with exact splits. Input is always checked, whatever `check_input` says."""

    __metadata_request__fit = {"check_input": metadata_routing.UNUSED}
    _read_targets: Any
    _class_weighted: Any

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Grow the tree. X may be sparse, or hold NaN and categories; y may have many columns."""
        self._check_parameters()
        X = self._read_training(X, self.categorical_features)
        weights = check_weights(sample_weight, X.shape[0])
        targets = self._read_targets(y, weights)
        weights = self._class_weighted(getattr(self, "class_weight", None), targets, weights)
        builder = self._builder(X, targets, weights)
        seed = self.random_state
        stream = streams_of(seed) if isinstance(seed, Integral) else random_streams(seed, 1)
        self._adopt(builder.assemble([builder.grow(weights, stream)]))
        return self

    def _builder(
        self, X: Any, targets: np.ndarray, weights: np.ndarray, n_jobs: int | None = None
    ) -> Builder:
        """A builder for the data that this tree has read."""
        n_slots = int(self._slot_counts().sum())
        return Builder(
            self, X, self._level_counts(), targets, n_slots, int(np.count_nonzero(weights)), n_jobs
        )

    def _adopt(self, trees: Trees) -> None:
        self.max_features_ = features_per_split(self.max_features, trees.n_features)
        self._criterion = self.criterion  # the parameter may change after the fit
        self._set_trees(trees)

    def _with_tree(self, trees: Trees, **parameters: Any) -> Self:
        """A fitted copy of this tree, which has read an ensemble's data, to show one member."""
        member = copy.copy(self)
        member.__dict__.update(parameters)
        member._adopt(trees)
        return member

    def _monotonic_directions(
        self, is_categorical: np.ndarray, n_outputs: int, n_slots: int
    ) -> np.ndarray:
        names = getattr(self, "feature_names_in_", None)
        if self.monotonic_cst is not None:
            if n_outputs > 1:
                raise ValueError(
                    "Monotonicity constraints are not supported with multiple outputs."
                )
            if n_slots > 2:
                raise ValueError(
                    "Monotonicity constraints are not supported with multiclass classification"
                )
        directions = monotonic_directions(self.monotonic_cst, is_categorical, names)
        return np.zeros_like(directions) if is_classifier(self) and n_slots == 1 else directions

    @property
    def tree_(self) -> TreeView:
        self._require_fitted("_trees")
        criterion = (records.CLASS_CRITERIA | records.REGRESSION_CRITERIA)[self._criterion]
        return self._views.get(lambda: TreeView(self._trees, criterion, self._slot_counts()))

    @property
    def feature_importances_(self) -> np.ndarray:
        return self.tree_.compute_feature_importances()

    def get_depth(self) -> int:
        """The most splits on the way to a leaf."""
        return self.tree_.max_depth

    def get_n_leaves(self) -> int:
        """The number of leaves."""
        return self.tree_.n_leaves

    def apply(self, X: Any, check_input: bool = True) -> np.ndarray:
        """The node of `tree_` at which each row ends."""
        return self._packed().leaves(self._read(X))[:, 0]

    def decision_path(self, X: Any, check_input: bool = True) -> Any:
        """A sparse (n_samples, n_nodes) matrix that marks the nodes on each row's way."""
        return self.tree_.paths_to(self.apply(X))

    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Bunch:
        """The `ccp_alphas` at which a tree on this data shrinks, and its leaves' `impurities`."""
        tree = clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight).tree_
        shares = tree.weighted_n_node_samples / tree.weighted_n_node_samples[0]
        alphas, impurities = pruning_path(tree.children_left, tree.impurity * shares)
        return Bunch(ccp_alphas=alphas, impurities=impurities)

    def _check_state(self) -> None:
        super()._check_state()
        expect(len(self._trees) == 1, "a tree holds several")
        expect(self._rules["criterion"].accepts(self._criterion), "the criterion is unknown")


class DecisionTreeClassifier(TreeClassifier, DecisionTree):
    """A classification tree, each of whose splits most decreases the weighted impurity.

    Parameters
    ----------
    criterion : {"gini", "entropy", "log_loss", "error"}, default="gini"
        The impurity of class shares p: ``1 - sum(p**2)``, ``-sum(p * log2(p))`` under either
        name, or the classification error ``1 - max(p)``.
    splitter : {"best", "random"}, default="best"
        Try every threshold of a feature, or one at random.
    max_depth : int, default=None
        The most splits on the way to a leaf; None for no limit.
    min_samples_split : int or float, default=2
        The fewest rows that a node needs to be split; a float is a share of the rows.
    min_samples_leaf : int or float, default=1
        The fewest rows in a leaf; a float is a share of the rows.
    min_weight_fraction_leaf : float, default=0.0
        The smallest share of the total weight in a leaf.
    max_features : int, float, "sqrt", "log2" or None, default=None
        How many features, drawn at random, each split considers; None for all.
    max_leaf_nodes : int, default=None
        Grow the best split first, up to this many leaves.
    min_impurity_decrease : float, default=0.0
        The least decrease of impurity, times the node's share of the weight, worth a split.
    ccp_alpha : float, default=0.0
        Prune to the subtree that minimises ``impurity of the leaves + ccp_alpha * n_leaves``.
    monotonic_cst : array-like of shape (n_features,) or dict, default=None
        1 or -1 where the prediction may only rise or fall with a feature, else 0.
    categorical_features : "from_dtype", array-like or None, default="from_dtype"
        The columns to split by subsets of their levels: those of a DataFrame's category dtype,
        or the given names, positions or mask.
    class_weight : dict, list of dict, "balanced" or None, default=None
        Multiplies the weights of each class's rows; a list has a dict for each output.
    random_state : int, RandomState or None, default=None
        Draws the features, whose order also decides between equally good splits.

    Attributes
    ----------
    classes_, n_classes_ : ndarray and int, or lists of them by output
    tree_ : TreeView
        The nodes as parallel arrays.
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's share of the decrease in impurity.
    max_features_ : int
    n_features_in_, n_outputs_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X had names.
    is_categorical_ : ndarray of shape (n_features,) or None
    categories_ : list or None
        The sorted levels of each categorical feature, None for a numeric one.
    """

    __metadata_request__predict = {"check_input": metadata_routing.UNUSED}
    __metadata_request__predict_proba = {"check_input": metadata_routing.UNUSED}
    _rules = _RULES | {
        "criterion": rules.one_of(*records.CLASS_CRITERIA),
        "class_weight": rules.CLASS_WEIGHT | rules.instance_of(list),
    }

    def __init__(
        self,
        *,
        criterion: str = "gini",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
        class_weight: Any = None,
        random_state: Any = None,
    ) -> None:
        self.criterion = criterion
        self.splitter = splitter
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_features = max_features
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity_decrease = min_impurity_decrease
        self.ccp_alpha = ccp_alpha
        self.monotonic_cst = monotonic_cst
        self.categorical_features = categorical_features
        self.class_weight = class_weight
        self.random_state = random_state


class DecisionTreeRegressor(TreeRegressor, DecisionTree):
    """A regression tree, each of whose splits most decreases the weighted impurity.

    Parameters
    ----------
    criterion : {"squared_error", "absolute_error", "poisson"}, default="squared_error"
        The impurity: variance, mean distance from the median, or half the Poisson deviance.
    splitter : {"best", "random"}, default="best"
        Try every threshold of a feature, or one at random.
    max_depth : int, default=None
        The most splits on the way to a leaf; None for no limit.
    min_samples_split : int or float, default=2
        The fewest rows that a node needs to be split; a float is a share of the rows.
    min_samples_leaf : int or float, default=1
        The fewest rows in a leaf; a float is a share of the rows.
    min_weight_fraction_leaf : float, default=0.0
        The smallest share of the total weight in a leaf.
    max_features : int, float, "sqrt", "log2" or None, default=None
        How many features, drawn at random, each split considers; None for all.
    max_leaf_nodes : int, default=None
        Grow the best split first, up to this many leaves.
    min_impurity_decrease : float, default=0.0
        The least decrease of impurity, times the node's share of the weight, worth a split.
    ccp_alpha : float, default=0.0
        Prune to the subtree that minimises ``impurity of the leaves + ccp_alpha * n_leaves``.
    monotonic_cst : array-like of shape (n_features,) or dict, default=None
        1 or -1 where the prediction may only rise or fall with a feature, else 0.
    categorical_features : "from_dtype", array-like or None, default="from_dtype"
        The columns to split by subsets of their levels: those of a DataFrame's category dtype,
        or the given names, positions or mask.
    random_state : int, RandomState or None, default=None
        Draws the features, whose order also decides between equally good splits.

    Attributes
    ----------
    tree_ : TreeView
        The nodes as parallel arrays.
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's share of the decrease in impurity.
    max_features_ : int
    n_features_in_, n_outputs_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X had names.
    is_categorical_ : ndarray of shape (n_features,) or None
    categories_ : list or None
        The sorted levels of each categorical feature, None for a numeric one.
    """

    __metadata_request__predict = {"check_input": metadata_routing.UNUSED}
    _rules = _RULES | {"criterion": rules.one_of(*records.REGRESSION_CRITERIA)}

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
        random_state: Any = None,
    ) -> None:
        self.criterion = criterion
        self.splitter = splitter
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_features = max_features
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity_decrease = min_impurity_decrease
        self.ccp_alpha = ccp_alpha
        self.monotonic_cst = monotonic_cst
        self.categorical_features = categorical_features
        self.random_state = random_state
