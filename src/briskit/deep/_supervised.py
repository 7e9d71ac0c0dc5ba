"""Estimators that predict classes or amounts."""

from typing import Any

import numpy as np
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import ClassifierTags, RegressorTags, Tags
from sklearn.utils.metaestimators import available_if
from torch import Tensor

from briskit._runtime import parameters as p
from briskit.deep._estimator import NetworkEstimator
from briskit.deep._targets import Amounts, Classes, guess_task

TASK = p.one_of("auto", "classification", "regression")


class SupervisedNetwork(NetworkEstimator):
    """`task` is a parameter of a subclass that can do both, and a constant of the others."""

    task: str

    def _classifies(self) -> bool:
        if hasattr(self, "_target"):
            return isinstance(self._target, Classes)
        return self.task != "regression"

    def _settled_for(self, y: Any) -> dict[str, Any]:
        """Parameters that cross-validation fixes from all of y, lest each fold guess its own."""
        guesses = self.task == "auto" and not getattr(self, "stepwise", False)
        return {"task": guess_task(y)} if guesses else {}

    def _learn_target(self, X: Any, y: Any) -> tuple[Classes | Amounts, Tensor]:
        y, n_rows = self._true_values(X, y), self._count_outputs(X)
        task = guess_task(y) if self.task == "auto" else self.task
        return (Amounts if task == "regression" else Classes).of(self, y, n_rows)

    def _encode_target(self, X: Any, y: Any) -> Tensor:
        return self._target.encode(self, self._true_values(X, y), self._count_outputs(X))

    def _count_outputs(self, X: Any) -> int:
        return len(X)

    @property
    def classes_(self) -> np.ndarray:
        self._require_fitted("_weights")
        if not isinstance(self._target, Classes):
            raise AttributeError("A regression has no classes.")
        return self._target.classes

    def _read_new(self, X: Any, y: Any = None) -> tuple[Any, Any]:
        self._require_fitted("_weights")
        return self._read(X, y, reset=False)

    def _by_row(self, X: Any, values: np.ndarray) -> Any:
        """Values for each output, as the user gets them."""
        return values

    def _true_values(self, X: Any, y: Any) -> Any:
        """One target for each output."""
        return y

    def predict(self, X: Any) -> Any:
        """The likeliest class, or the amounts in the target's own units."""
        X, _ = self._read_new(X)
        return self._by_row(X, self._target.decode(self._infer(X)))

    @available_if(_classifies)
    def predict_proba(self, X: Any) -> Any:
        """The probability of each of `classes_`."""
        X, _ = self._read_new(X)
        assert isinstance(self._target, Classes)
        return self._by_row(X, self._target.probabilities(self._infer(X)))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Accuracy, or R². A folder or a Dataset brings its own y."""
        X, y = self._read_new(X, y)
        if (y := self._true_values(X, y)) is None:
            raise ValueError("score needs the true y.")
        metric = accuracy_score if self._classifies() else r2_score
        predicted = self._target.decode(self._infer(X))
        return float(metric(y, predicted, sample_weight=sample_weight))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        if self._classifies():
            tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        else:
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
            tags.target_tags.multi_output = True
        return tags
