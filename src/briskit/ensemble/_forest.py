"""Random forests."""

from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import is_classifier
from sklearn.metrics import accuracy_score, r2_score

from briskit._engines.ranks import starts_of
from briskit._runtime import parameters as rules
from briskit._runtime.inputs import check_weights
from briskit._runtime.progress import Progress
from briskit._runtime.state import expect
from briskit._runtime.threads import parallel_map
from briskit.ensemble._members import (
    NO_SEEDS,
    HasMembers,
    mean_importances,
    member_seeds,
    member_trees,
    template_tree,
)
from briskit.ensemble._sampling import RowSampler, draw_size, mean_out_of_bag, tree_sums_out_of_bag
from briskit.tree import _records as records
from briskit.tree._base import GROWTH_RULES, TreeClassifier, TreeModel, TreeRegressor
from briskit.tree._builder import streams_of
from briskit.tree._classes import DecisionTreeClassifier, DecisionTreeRegressor
from briskit.tree._layout import Trees

_RULES = GROWTH_RULES | {
    "n_estimators": rules.integer(1),
    "bootstrap": rules.BOOLEAN,
    "max_samples": rules.NONE | rules.integer(1) | rules.POSITIVE,
    "oob_score": rules.BOOLEAN | rules.CALLABLE,
    "warm_start": rules.BOOLEAN,
    "n_jobs": rules.N_JOBS,
    "verbose": rules.VERBOSE,
}


def _as_lists(arrays: Any) -> Any:
    """An array, a list of arrays or None in a form that compares by value."""
    if isinstance(arrays, list):
        return [_as_lists(array) for array in arrays]
    return None if arrays is None else arrays.tolist()


def _outputs_of(model: Any) -> Any:
    return getattr(model, "n_outputs_", None), _as_lists(getattr(model, "classes_", None))


class Forest(HasMembers, TreeModel):
    """Trees that differ by the rows they draw and the features that their splits consider."""

    _read_targets: Any
    _class_weighted: Any
    _decide: Any
    _seeds: np.ndarray
    _samplers: list[RowSampler]  # one for each tree; those of one fit are the same

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the trees. X may be sparse, or hold NaN and categories; y may have many columns."""
        self._check_parameters()
        if not self.bootstrap and self.max_samples is not None:
            raise ValueError(
                "`max_sample` cannot be set if `bootstrap=False`. Either switch to "
                "`bootstrap=True` or set `max_sample=None`."
            )
        if not self.bootstrap and self.oob_score:
            raise ValueError("Out of bag estimation only available if bootstrap=True")
        self._fit(X, y, sample_weight)
        return self

    def _fit(self, X: Any, y: Any, sample_weight: Any) -> None:
        is_warm = self.warm_start and hasattr(self, "_trees")
        old_seeds = self._seeds if is_warm else NO_SEEDS
        seeds = member_seeds(self, old_seeds)
        old_classes = _outputs_of(self)
        X = self._read_more(X) if is_warm else self._read_training(X, self.categorical_features)
        weights = check_weights(sample_weight, X.shape[0])
        targets = self._read_targets(y, weights)
        if is_warm and _outputs_of(self) != old_classes:
            raise ValueError("With warm_start, y must have the same outputs and classes as before.")
        class_weight = getattr(self, "class_weight", None)
        by_draw = class_weight == "balanced_subsample" and self.bootstrap
        if not by_draw:
            class_weight = "balanced" if class_weight == "balanced_subsample" else class_weight
            weights = self._class_weighted(class_weight, targets, weights)
        size = draw_size(self.max_samples, weights) if self.bootstrap else None
        sampler = RowSampler(weights, size, replace=bool(self.bootstrap))

        kind = DecisionTreeClassifier if is_classifier(self) else DecisionTreeRegressor
        names = [name for name in GROWTH_RULES if name != "random_state"]
        self.estimator_ = kind(criterion=self.criterion, **{n: getattr(self, n) for n in names})
        builder = template_tree(self)._builder(X, targets, weights, self.n_jobs)

        def grow(first: int) -> Any:
            batch = seeds[first : first + builder.batch_size]
            own = sampler.counts(batch) if self.bootstrap else np.tile(weights, (len(batch), 1))
            if by_draw:
                own = np.array([self._class_weighted("balanced", targets, each) for each in own])
            part = builder.grow(own, streams_of(batch))
            progress.advance(len(batch))
            return part

        n_new = len(seeds) - len(old_seeds)
        with Progress("Growing trees", n_new, self.verbose) as progress:
            firsts = range(len(old_seeds), len(seeds), builder.batch_size)
            parts = parallel_map(grow, firsts, self.n_jobs)
        self._samplers = (self._samplers if is_warm else []) + [sampler] * n_new
        self._seeds = seeds
        self._set_trees(builder.assemble([self._trees.part(), *parts] if is_warm else parts))
        if parts or not is_warm:
            for name in ("oob_score_", "oob_decision_function_", "oob_prediction_"):
                self.__dict__.pop(name, None)
        if self.oob_score and not hasattr(self, "oob_score_"):
            self._score_out_of_bag(X, targets, weights > 0)

    def _score_out_of_bag(self, X: Any, targets: np.ndarray, is_present: np.ndarray) -> None:
        if any(sampler.n_rows != X.shape[0] for sampler in self._samplers):
            raise ValueError("oob_score with warm_start needs the same rows in every fit.")
        sums, counts = tree_sums_out_of_bag(self._packed(), X, self._draw, self.n_jobs)
        means, scored = mean_out_of_bag(sums, counts, is_present)
        if not is_classifier(self):
            self.oob_prediction_ = predicted = self._decide(means)
            truth, metric = self._decide(targets), r2_score
        else:
            if self.n_outputs_ > 1 and max(self.n_classes_) > 2:
                raise ValueError(
                    "The type of target cannot be used to compute OOB estimates: several outputs "
                    "must have two classes each."
                )
            outputs = np.split(means, starts_of(self._slot_counts())[1:-1], axis=1)
            padded = np.zeros((len(means), max(self._slot_counts()), self.n_outputs_))
            for output, shares in enumerate(outputs):
                padded[:, : shares.shape[1], output] = shares
            self.oob_decision_function_ = padded if self.n_outputs_ > 1 else means
            is_true = np.zeros_like(means, bool)
            np.put_along_axis(is_true, targets, True, axis=1)
            truth, predicted, metric = self._decide(is_true), self._decide(means), accuracy_score
        metric = self.oob_score if callable(self.oob_score) else metric
        self.oob_score_ = metric(truth[scored], predicted[scored]) if scored.any() else np.nan

    def _draw(self, tree: int) -> np.ndarray:
        return self._samplers[tree].draw(self._seeds[tree])

    @property
    def estimators_(self) -> list[Any]:
        self._require_fitted("_trees")
        return list(self._views.get(lambda: member_trees(self)))

    @estimators_.setter
    def estimators_(self, members: list[Any]) -> None:
        """Keep some of the trees, or take in others that have the same columns and classes."""
        trees, own = self._trees, self.estimators_
        for member in members:
            fits = _outputs_of(member) == _outputs_of(self) and (
                member.n_features_in_ == trees.n_features
                and _as_lists(member.categories_) == _as_lists(self.categories_)
            )
            expect(fits, "Every tree must have the forest's columns, categories and classes.")
        expect(members, "A forest needs a tree.")
        parts = [member._trees.part() for member in members]
        place = {id(member): tree for tree, member in enumerate(own)}
        places = [place.get(id(member), 0) for member in members]
        self._set_trees(Trees(trees.n_features, trees.n_slots, trees.level_counts, parts))
        self._seeds, self._samplers = self._seeds[places], [self._samplers[i] for i in places]

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        self._require_fitted("_trees")
        return [self._draw(tree).astype(np.int32) for tree in range(len(self._trees))]

    @property
    def feature_importances_(self) -> np.ndarray:
        return mean_importances(self.estimators_)

    def apply(self, X: Any) -> np.ndarray:
        """The node at which each row ends in each tree, of shape (n_samples, n_estimators)."""
        return self._packed().leaves(self._read(X), self.n_jobs)

    def decision_path(self, X: Any) -> tuple[Any, np.ndarray]:
        """The trees' decision paths side by side, and the column at which each tree starts."""
        pairs = zip(self.estimators_, self.apply(X).T, strict=True)
        paths = [member.tree_.paths_to(leaves) for member, leaves in pairs]
        return sp.hstack(paths, format="csr"), starts_of(self._trees.node_counts)

    def _check_state(self) -> None:
        super()._check_state()
        expect(len(self._seeds) == len(self._samplers) == len(self._trees), "a tree has no seed")
        expect(all(isinstance(each, RowSampler) for each in self._samplers), "a bad sampler")


class RandomForestClassifier(TreeClassifier, Forest):
    """The mean class shares of many randomised classification trees (Breiman, 2001).

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    criterion : {"gini", "entropy", "log_loss", "error"}, default="gini"
        The impurity of class shares p: ``1 - sum(p**2)``, ``-sum(p * log2(p))`` under either
        name, or the classification error ``1 - max(p)``.
    max_depth : int, default=None
        The most splits on the way to a leaf; None for no limit.
    min_samples_split : int or float, default=2
        The fewest rows that a node needs to be split; a float is a share of the rows.
    min_samples_leaf : int or float, default=1
        The fewest rows in a leaf; a float is a share of the rows.
    min_weight_fraction_leaf : float, default=0.0
        The smallest share of the total weight in a leaf.
    max_features : int, float, "sqrt", "log2" or None, default="sqrt"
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
    class_weight : dict, list of dict, "balanced", "balanced_subsample" or None, default=None
        Multiplies the weights of each class's rows; the last balances each tree's own draw.
    bootstrap : bool, default=True
        Grow each tree on rows drawn with replacement, with chances in proportion to their weights.
    max_samples : int or float, default=None
        How many rows to draw; a float is a share of the total weight, and None is all rows.
    oob_score : bool or callable, default=False
        Score each row by the trees that did not draw it; a callable is ``metric(y, predicted)``.
    warm_start : bool, default=False
        Keep the trees of the last fit, and add to them.
    n_jobs : int, default=None
        The most threads to use; None for all cores.
    random_state : int, RandomState or None, default=None
        With one int, a smaller forest is the first trees of a larger.
    verbose : int, default=0
        Show a progress bar.

    Attributes
    ----------
    classes_, n_classes_ : ndarray and int, or lists of them by output
    estimator_ : the unfitted tree that the members follow
    estimators_ : list of fitted trees
    estimators_samples_ : list of ndarray
        The rows that each tree drew.
    feature_importances_ : ndarray of shape (n_features,)
        The mean of the trees' importances.
    oob_score_ : float
        Only with `oob_score`, like the next.
    oob_decision_function_ : ndarray of shape (n_samples, n_classes[, n_outputs])
    n_features_in_, n_outputs_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X had names.
    is_categorical_ : ndarray of shape (n_features,) or None
    categories_ : list or None
        The sorted levels of each categorical feature, None for a numeric one.
    """

    _rules = _RULES | {
        "criterion": rules.one_of(*records.CLASS_CRITERIA),
        "class_weight": (
            rules.CLASS_WEIGHT | rules.one_of("balanced_subsample") | rules.instance_of(list)
        ),
    }

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
        class_weight: Any = None,
        bootstrap: bool = True,
        max_samples: float | None = None,
        oob_score: Any = False,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.n_estimators = n_estimators
        self.criterion = criterion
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
        self.bootstrap = bootstrap
        self.max_samples = max_samples
        self.oob_score = oob_score
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose


class RandomForestRegressor(TreeRegressor, Forest):
    """The mean prediction of many randomised regression trees (Breiman, 2001).

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    criterion : {"squared_error", "absolute_error", "poisson"}, default="squared_error"
        The impurity: variance, mean distance from the median, or half the Poisson deviance.
    max_depth : int, default=None
        The most splits on the way to a leaf; None for no limit.
    min_samples_split : int or float, default=2
        The fewest rows that a node needs to be split; a float is a share of the rows.
    min_samples_leaf : int or float, default=1
        The fewest rows in a leaf; a float is a share of the rows.
    min_weight_fraction_leaf : float, default=0.0
        The smallest share of the total weight in a leaf.
    max_features : int, float, "sqrt", "log2" or None, default=1.0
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
    bootstrap : bool, default=True
        Grow each tree on rows drawn with replacement, with chances in proportion to their weights.
    max_samples : int or float, default=None
        How many rows to draw; a float is a share of the total weight, and None is all rows.
    oob_score : bool or callable, default=False
        Score each row by the trees that did not draw it; a callable is ``metric(y, predicted)``.
    warm_start : bool, default=False
        Keep the trees of the last fit, and add to them.
    n_jobs : int, default=None
        The most threads to use; None for all cores.
    random_state : int, RandomState or None, default=None
        With one int, a smaller forest is the first trees of a larger.
    verbose : int, default=0
        Show a progress bar.

    Attributes
    ----------
    estimator_ : the unfitted tree that the members follow
    estimators_ : list of fitted trees
    estimators_samples_ : list of ndarray
        The rows that each tree drew.
    feature_importances_ : ndarray of shape (n_features,)
        The mean of the trees' importances.
    oob_score_ : float
        Only with `oob_score`, like the next.
    oob_prediction_ : ndarray of shape (n_samples[, n_outputs])
    n_features_in_, n_outputs_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X had names.
    is_categorical_ : ndarray of shape (n_features,) or None
    categories_ : list or None
        The sorted levels of each categorical feature, None for a numeric one.
    """

    _rules = _RULES | {"criterion": rules.one_of(*records.REGRESSION_CRITERIA)}

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
        bootstrap: bool = True,
        max_samples: float | None = None,
        oob_score: Any = False,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.n_estimators = n_estimators
        self.criterion = criterion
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
        self.bootstrap = bootstrap
        self.max_samples = max_samples
        self.oob_score = oob_score
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
