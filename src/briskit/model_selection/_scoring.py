"""Scorers, with direct routes for the commonest: their checks would outlast a small fit."""

from numbers import Number
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import check_scoring

from briskit._runtime.notices import warn

_OWN_SCORES = {ClassifierMixin.score: "accuracy", RegressorMixin.score: "r2"}


def _accuracy(y: np.ndarray, predicted: np.ndarray) -> float | None:
    comparable = y.dtype.kind == predicted.dtype.kind and y.dtype.kind in "iubUO"
    return np.count_nonzero(y == predicted) / len(y) if comparable else None


def _negative_mse(y: np.ndarray, predicted: np.ndarray) -> float | None:
    if y.dtype.kind not in "fi" or np.result_type(y, predicted) != np.float64:
        return None
    error = float(np.square(y - predicted).mean())
    return -error if np.isfinite(error) else None


def _r2(y: np.ndarray, predicted: np.ndarray) -> float | None:
    error = _negative_mse(y, predicted)
    return None if error is None or y.min() == y.max() else 1 + error / float(y.var())


_DIRECT = {"accuracy": _accuracy, "r2": _r2, "neg_mean_squared_error": _negative_mse}


class Scoring:
    """One metric or several. A metric that fails scores `error_score`, with a warning."""

    def __init__(self, estimator: Any, scoring: Any, error_score: Any) -> None:
        self.scoring, self.error_score = scoring, error_score
        self.scorer = check_scoring(estimator, scoring, raise_exc=error_score == "raise")
        self.is_multiple = isinstance(scoring, list | tuple | set | dict)
        given = (
            list(scoring.values() if isinstance(scoring, dict) else scoring)
            if self.is_multiple
            else [scoring]
        )
        # scikit-learn's scorers only call a model's methods. A user's function may look inside it.
        self.only_predicts = all(
            not callable(each) or type(each).__module__.startswith("sklearn.") for each in given
        )

    def by_name(self, estimator: Any) -> Any:
        """What a search shows as ``scorer_``."""
        if not self.is_multiple:
            return self.scorer
        named = self.scoring if isinstance(self.scoring, dict) else {s: s for s in self.scoring}
        return {name: check_scoring(estimator, each) for name, each in named.items()}

    def __call__(self, model: Any, X: Any, y: Any, options: dict[str, Any]) -> Any:
        """A number, or a dict of numbers."""
        try:
            scores = None if options else self._directly(model, X, y)
            scores = self._by_scorer(model, X, y, options) if scores is None else scores
        except Exception as error:
            return self.failed(error)
        if isinstance(scores, dict):
            return {
                name: self._excuse(score) if isinstance(score, str) else _number(score, name)
                for name, score in scores.items()
            }
        return _number(scores, self.scorer)

    def failed(self, error: Exception) -> Any:
        if self.error_score == "raise":
            raise error
        return self._excuse(f"{type(error).__name__}: {error}")

    def _excuse(self, reason: str) -> Any:
        warn(
            "Scoring failed. The score on this train-test partition for these parameters will be "
            f"set to {self.error_score}. Details: \n{reason}"
        )
        return self.error_score

    def _directly(self, model: Any, X: Any, y: Any) -> float | None:
        name = _OWN_SCORES.get(type(model).score) if self.scoring is None else self.scoring
        if not (isinstance(name, str) and name in _DIRECT and np.ndim(y) == 1):
            return None
        y, predicted = np.asarray(y), model.predict(X)
        same_shape = isinstance(predicted, np.ndarray) and predicted.shape == y.shape and y.size
        return _DIRECT[name](y, predicted) if same_shape else None

    def _by_scorer(self, model: Any, X: Any, y: Any, options: dict[str, Any]) -> Any:
        arguments = (model, X) if y is None else (model, X, y)
        try:
            return self.scorer(*arguments, **options)
        except TypeError as error:
            if options.keys() != {"sample_weight"} or "sample_weight" not in str(error):
                raise
        message = f"The scoring {self.scorer} does not support sample_weight; rows count equally."
        warn(message)
        return self.scorer(*arguments)


def _number(score: Any, scorer: Any) -> Any:
    score = score.item() if hasattr(score, "item") and np.size(score) == 1 else score
    if not isinstance(score, Number):
        raise ValueError(
            f"scoring must return a number, got {score} ({type(score)}) instead. (scorer={scorer})"
        )
    return score
