"""What ensembles do alike with their members: seed them, hold them and sum them up."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.base import MetaEstimatorMixin, clone, is_classifier
from sklearn.utils import get_tags
from sklearn.utils.validation import validate_data

from briskit._runtime.inputs import check_labels, check_targets, encode_labels
from briskit._runtime.notices import warn
from briskit._runtime.random import random_streams
from briskit._runtime.state import Derived, expect
from briskit.tree._builder import Builder
from briskit.tree._classes import DecisionTreeClassifier, DecisionTreeRegressor
from briskit.tree._features import FITTED_ON, TableEstimator, is_frame
from briskit.tree._layout import Trees

NO_SEEDS = np.empty(0, np.uint32)


def member_seeds(ensemble: Any, old_seeds: np.ndarray = NO_SEEDS) -> np.ndarray:
    """A seed for each of `n_estimators` members, after those of the members that are kept."""
    n_old, n_wanted = len(old_seeds), ensemble.n_estimators
    if n_wanted < n_old:
        raise ValueError(
            f"n_estimators={n_wanted} must be larger or equal to len(estimators_)={n_old} "
            "when warm_start==True"
        )
    if n_wanted == n_old:
        warn("Warm-start fitting without increasing n_estimators does not fit new trees.")
    seeds = random_streams(ensemble.random_state, n_wanted)[n_old:, 0] >> np.uint64(33)
    return np.concatenate([old_seeds, seeds.astype(np.uint32)])


def seeded_clone(estimator: Any, seed: Any) -> Any:
    """An unfitted copy, in which every `random_state`, however nested, follows from the seed."""
    member = clone(estimator)
    names = sorted(name for name in member.get_params() if name.split("__")[-1] == "random_state")
    return member.set_params(**{name: int(seed) + i for i, name in enumerate(names)})


def template_tree(ensemble: Any) -> Any:
    """An unfitted copy of the ensemble's `estimator_` that knows its columns and classes."""
    tree, known = clone(ensemble.estimator_), vars(ensemble)
    vars(tree).update(
        {"n_outputs_": 1} | {name: known[name] for name in FITTED_ON if name in known}
    )
    return tree


def member_trees(ensemble: Any) -> list[Any]:
    """Each of an ensemble's stored trees as an estimator."""
    template = template_tree(ensemble)
    if ensemble.is_categorical_ is None:  # as in scikit-learn, members expect plain arrays
        vars(template).pop("feature_names_in_", None)
    return [
        template._with_tree(ensemble._trees.select(tree, tree + 1), random_state=seed)
        for tree, seed in enumerate(ensemble._seeds.tolist())
    ]


def mean_importances(members: list[Any], weights: Any = None) -> np.ndarray:
    """The members' mean `feature_importances_`, scaled to sum to 1 unless all are 0."""
    mean = np.average([member.feature_importances_ for member in members], axis=0, weights=weights)
    return mean / (mean.sum() or 1.0)


def class_positions(classes: np.ndarray, labels: Any) -> np.ndarray:
    """Where labels stand among the sorted classes."""
    return np.searchsorted(classes, np.asarray(labels).ravel())


class HasMembers:
    """Lets a fitted ensemble be indexed and iterated as its `estimators_`."""

    def __len__(self: Any) -> int:
        return len(self.estimators_)

    def __getitem__(self: Any, index: Any) -> Any:
        return self.estimators_[index]

    def __iter__(self: Any) -> Any:
        return iter(self.estimators_)

    def __bool__(self) -> bool:
        return True


class AnyEnsemble(HasMembers, MetaEstimatorMixin, TableEstimator):
    """An ensemble of copies of any `estimator`.

    Our own trees grow on one encoding of the data and are stored together in `_trees`; other
    members are listed in `_members`. The unused one of the two is None.
    """

    estimator: Any
    classes_: np.ndarray
    _default_estimator: Any
    _takes_images = False  # X of more than two dimensions
    _takes_outputs = False  # y of several columns
    _trees: Any
    _members: Any
    _seeds: np.ndarray

    def _base(self) -> Any:
        return self._default_estimator() if self.estimator is None else self.estimator

    def _start(self, X: Any) -> Any:
        """Forget any members, and read X for new ones."""
        self.estimator_ = base = self._base()
        own_kind = DecisionTreeClassifier if is_classifier(self) else DecisionTreeRegressor
        self._trees, self._members, self._seeds = None, None, NO_SEEDS
        if type(base) is own_kind:
            self.estimator_ = clone(base)  # later changes to `estimator` must not reach the trees
            base._check_parameters()
            return self._read_training(X, base.categorical_features)
        self._members, self.is_categorical_, self.categories_ = [], None, None
        self._level_codes = Derived()
        return self._read_any(X, reset=True)

    def _read_any(self, X: Any, reset: bool = False) -> Any:
        """X for the members. A DataFrame stays one for members that are not our trees."""
        self._require_fitted("_seeds")
        if self._members is None:
            return self._read(X)
        return validate_data(
            self,
            X,
            reset=reset,
            skip_check_array=is_frame(X),
            accept_sparse=["csr", "csc"],
            dtype=None,
            ensure_all_finite=False,
            allow_nd=self._takes_images,
        )

    def _read_targets(self, y: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
        """y for other members, and for our trees, which take positions among the classes."""
        if not is_classifier(self):
            is_wide = self._takes_outputs and np.asarray(y).shape[1:] > (1,)
            targets = check_targets(self, y, n_rows, multi_output=is_wide)
            self.n_outputs_ = targets.size // n_rows
            return targets, targets
        labels = check_labels(self, y, n_rows)
        self.classes_, codes = encode_labels(labels)
        self.n_classes_ = len(self.classes_)
        return labels, codes

    def _builder(self, X: Any, targets: np.ndarray, weights: np.ndarray) -> tuple[Any, Any]:
        """A builder of our trees, and a function that applies their `class_weight` to weights."""
        template, column = template_tree(self), targets.reshape(len(targets), -1)
        if not is_classifier(self):
            template._read_targets(targets, weights)  # checks them for the criterion
        X = X if isinstance(X, np.ndarray) else X.tocsc()
        weigh = partial(template._class_weighted, getattr(template, "class_weight", None), column)
        return template._builder(X, column, weights, getattr(self, "n_jobs", None)), weigh

    def _keep(self, seeds: np.ndarray, members: list[Any], builder: Builder | None) -> None:
        """Add members, which are parts of trees if there is a builder."""
        if builder is None:
            self._members = self._members + members
        else:
            old = [] if self._trees is None else [self._trees.part()]
            self._trees = builder.assemble(old + members)
        self._seeds, self._predictor, self._views = seeds, Derived(), Derived()

    def _tree_members(self) -> list[Any]:
        return member_trees(self)

    @property
    def estimators_(self) -> list[Any]:
        self._require_fitted("_seeds")
        return list(self._views.get(self._tree_members) if self._members is None else self._members)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if hasattr(base := self._base(), "__sklearn_tags__"):
            theirs = get_tags(base).input_tags
            tags.input_tags.sparse, tags.input_tags.allow_nan = theirs.sparse, theirs.allow_nan
        return tags

    def _check_state(self) -> None:
        self._check_table_state(self._trees)
        members = self._trees if self._members is None else self._members
        expect(isinstance(members, Trees | list), "the members are missing")
        expect(len(members) == len(self._seeds) > 0, "a member has no seed")
        if self._members is None:
            n_slots = len(self.classes_) if is_classifier(self) else self.n_outputs_
            expect(self._trees.n_slots == n_slots, "the leaves do not fit the outputs")
        if is_classifier(self):
            expect(self.n_classes_ == len(self.classes_), "n_classes_ does not fit classes_")
        derived = isinstance(self._predictor, Derived) and isinstance(self._views, Derived)
        expect(derived, "a derived value is stored")
