"""What a tree and a forest share: their parameters, targets, and the mean of their leaves."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin

from briskit._engines.argmax import best_classes
from briskit._engines.ranks import starts_of
from briskit._runtime import parameters as rules
from briskit._runtime.inputs import check_labels, check_targets, class_weights, encode_labels
from briskit._runtime.notices import warn
from briskit._runtime.state import Derived, expect
from briskit.tree import _records as records
from briskit.tree._features import CATEGORICAL_FEATURES, TableEstimator
from briskit.tree._layout import Trees
from briskit.tree._predictor import Predictor

GROWTH_RULES = {
    "max_depth": rules.integer(1) | rules.NONE,
    "min_samples_split": rules.integer(2) | rules.fraction("(]"),
    "min_samples_leaf": rules.integer(1) | rules.fraction("()"),
    "min_weight_fraction_leaf": rules.number(0, 0.5, "[]"),
    "max_features": rules.integer(1) | rules.fraction() | rules.one_of("sqrt", "log2") | rules.NONE,
    "max_leaf_nodes": rules.integer(2) | rules.NONE,
    "min_impurity_decrease": rules.NON_NEGATIVE,
    "ccp_alpha": rules.NON_NEGATIVE,
    "monotonic_cst": rules.ARRAY_LIKE | rules.instance_of(dict) | rules.NONE,
    "categorical_features": CATEGORICAL_FEATURES,
    "random_state": rules.RANDOM_STATE,
}


class TreeModel(MultiOutputMixin, TableEstimator):
    """An estimator that predicts the mean of what its trees' leaves hold."""

    criterion: str
    n_outputs_: int
    _trees: Trees

    def _set_trees(self, trees: Trees) -> None:
        self._trees, self._predictor, self._views = trees, Derived(), Derived()

    def _packed(self) -> Predictor:
        self._require_fitted("_trees")
        return self._predictor.get(lambda: Predictor(self._trees))

    def _mean_of_leaves(self, X: Any) -> np.ndarray:
        predictor = self._packed()
        sums = predictor.sums(self._read(X), getattr(self, "n_jobs", None))
        if predictor.n_trees > 1:
            sums /= predictor.n_trees
        return sums

    def _slot_counts(self) -> np.ndarray:
        """How many of a leaf's values belong to each output."""
        return np.array(getattr(self, "n_classes_", [1] * self.n_outputs_), np.intp, ndmin=1)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_trees")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def _check_state(self) -> None:
        self._check_table_state(self._trees)
        counts = self._slot_counts()
        expect(len(counts) == self.n_outputs_ and counts.min() > 0, "the outputs do not fit")
        expect(counts.sum() == self._trees.n_slots, "the leaves do not fit the outputs")
        if hasattr(self, "classes_"):
            classes = [self.classes_] if self.n_outputs_ == 1 else self.classes_
            expect(list(map(len, classes)) == counts.tolist(), "the classes do not fit the leaves")
        described = self._trees.leaf_rows is not None and self._trees.leaf_weights is not None
        expect(described, "the leaves have no statistics")
        derived = isinstance(self._predictor, Derived) and isinstance(self._views, Derived)
        expect(derived, "a derived value is stored")


class TreeClassifier(ClassifierMixin, TreeModel):
    classes_: Any
    n_classes_: Any

    def _read_targets(self, y: Any, weights: np.ndarray) -> np.ndarray:
        """Learn the classes, and return the slot of each row's class for each output."""
        labels = check_labels(self, y, len(weights), multi_output=True).reshape(len(weights), -1)
        classes, codes = zip(*map(encode_labels, labels.T), strict=True)
        counts = [len(each) for each in classes]
        self.n_outputs_ = len(classes)
        self.classes_ = classes[0] if len(classes) == 1 else list(classes)
        self.n_classes_ = counts[0] if len(classes) == 1 else counts
        return np.column_stack(codes) + starts_of(counts)[:-1]

    def _class_weighted(
        self, class_weight: Any, slots: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """The weights times those of each row's classes."""
        if class_weight is None:
            return weights
        if isinstance(class_weight, str) or (
            self.n_outputs_ == 1 and isinstance(class_weight, dict)
        ):
            class_weight = [class_weight] * self.n_outputs_
        if isinstance(class_weight, dict) or len(class_weight) != self.n_outputs_:
            raise ValueError(
                "For multi-output, number of elements in class_weight should match number of "
                "outputs: it should be a list of dicts, or the string 'balanced'."
            )
        classes = [self.classes_] if self.n_outputs_ == 1 else self.classes_
        codes = slots - starts_of(self._slot_counts())[:-1]
        result = weights.copy()
        for choice, own_classes, own in zip(class_weight, classes, codes.T, strict=True):
            result *= class_weights(choice, own_classes, own, weights)[own]
        if not (np.isfinite(result).all() and result.min() >= 0 and result.any()):
            raise ValueError("class_weight must be finite, not negative, and leave some rows.")
        return result

    def _by_output(self, shares: np.ndarray) -> list[np.ndarray]:
        return np.split(shares, np.cumsum(self.n_classes_)[:-1], axis=1)

    def predict_proba(self, X: Any, check_input: bool = True) -> Any:
        """Each class's share in the rows' leaves: (n_samples, n_classes), or a list by output."""
        shares = self._mean_of_leaves(X)
        return shares if self.n_outputs_ == 1 else self._by_output(shares)

    def predict_log_proba(self, X: Any) -> Any:
        """The logarithm of `predict_proba`."""
        shares = self.predict_proba(X)
        with np.errstate(divide="ignore"):
            return np.log(shares) if self.n_outputs_ == 1 else [np.log(each) for each in shares]

    def predict(self, X: Any, check_input: bool = True) -> np.ndarray:
        """The most probable class of each row, for each output."""
        return self._decide(self._mean_of_leaves(X))

    def _decide(self, shares: np.ndarray) -> np.ndarray:
        if self.n_outputs_ == 1:
            return best_classes(self.classes_, shares)
        outputs = zip(self.classes_, self._by_output(shares), strict=True)
        return np.column_stack([classes[own.argmax(axis=1)] for classes, own in outputs])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class TreeRegressor(RegressorMixin, TreeModel):
    def _read_targets(self, y: Any, weights: np.ndarray) -> np.ndarray:
        """The targets, with a column for each output."""
        targets = check_targets(self, y, len(weights), multi_output=True).reshape(len(weights), -1)
        self.n_outputs_ = targets.shape[1]
        if self.criterion == "friedman_mse":
            warn(
                'Value `"friedman_mse"` for `criterion` is deprecated in scikit-learn; '
                '`"squared_error"` gives the same tree.',
                FutureWarning,
            )
        if records.REGRESSION_CRITERIA[self.criterion] == records.POISSON:
            if targets.min() < 0:
                raise ValueError(
                    "Some value(s) of y are negative which is not allowed for Poisson regression."
                )
            if not targets[weights > 0].any(axis=0).all():
                raise ValueError(
                    "Sum of y is not strictly positive which is necessary for Poisson regression."
                )
        return targets

    def _class_weighted(
        self, class_weight: Any, slots: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        return weights

    def predict(self, X: Any, check_input: bool = True) -> np.ndarray:
        """The value of the rows' leaves, of shape (n_samples,) or (n_samples, n_outputs)."""
        return self._decide(self._mean_of_leaves(X))

    def _decide(self, means: np.ndarray) -> np.ndarray:
        return means[:, 0] if self.n_outputs_ == 1 else means
