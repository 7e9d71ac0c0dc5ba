"""Predicting from the k nearest rows.

Finding neighbours and predicting from them are separate steps. The nearest k are the first k of
any longer list, so one search can serve several values of `n_neighbors`.
"""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import column_or_1d

from briskit._engines.distances.checks import check_rows
from briskit._runtime.inputs import check_labels, check_targets, encode_labels
from briskit._runtime.state import expect, expect_array, expect_indices
from briskit.neighbors._queries import KNeighborsBase
from briskit.neighbors._weights import WEIGHTS, neighbor_weights


class _Predictor(KNeighborsBase):
    _rules = {**KNeighborsBase._rules, "weights": WEIGHTS}

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Any = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: Any = "minkowski",
        metric_params: dict | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.metric = metric
        self.metric_params = metric_params
        self.n_jobs = n_jobs

    def _weigh(self, distances: np.ndarray) -> np.ndarray | None:
        weights = neighbor_weights(self.weights, distances)
        if weights is not None and not weights.any(axis=1).all():
            raise ValueError(
                "All neighbors of some sample is getting zero weights. Change `weights`."
            )
        return weights

    def predict(self, X: Any) -> np.ndarray:
        """Predict for each row of X; with None, for each training row from the others."""
        return self._predict_from_neighbors(*self.kneighbors(X))

    def _predict_from_neighbors(self, distances: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Predict from the result of `kneighbors`, with as many neighbours as it has columns."""
        raise NotImplementedError


class KNeighborsClassifier(ClassifierMixin, _Predictor):
    """The class with most votes among the k nearest training rows; in a draw, the first class.

    Parameters
    ----------
    n_neighbors : int, default=5
        How many rows vote.
    weights : {"uniform", "distance"} or callable, default="uniform"
        Equal votes, votes of 1 / distance, or a function from distances to votes.
    algorithm : {"auto", "ball_tree", "kd_tree", "brute"}, default="auto"
        A hint only: the data decides the route, and all routes give the same answer.
    leaf_size : int, default=30
        A hint only.
    p : float, default=2
        The power of the Minkowski metric.
    metric : str or callable, default="minkowski"
        As in `NearestNeighbors`.
    metric_params : dict, default=None
        Options of the metric.
    n_jobs : int, default=None
        The number of threads; None uses all.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,), or a list of them
        The labels, for each output.
    outputs_2d_ : bool
        Whether y had several columns.
    effective_metric_ : str or callable
        The metric in use.
    effective_metric_params_ : dict
        Its options.
    n_samples_fit_ : int
        The number of training rows.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X had any.
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Keep the rows of X and their labels, which may have several columns."""
        self._check_parameters()
        X = check_rows(self, X, reset=True)
        y = check_labels(self, y, X.shape[0], multi_output=True)
        if y.ndim == 2 and y.shape[1] == 1:
            y = column_or_1d(y, warn=True)
        classes, codes = zip(*map(encode_labels, y.reshape(len(y), -1).T), strict=True)
        self._store(X)
        self.outputs_2d_ = y.ndim == 2
        self.classes_: Any = list(classes) if self.outputs_2d_ else classes[0]
        self._codes = np.array(codes)
        return self

    def _classes_by_output(self) -> list[np.ndarray]:
        return self.classes_ if self.outputs_2d_ else [self.classes_]

    def _votes(self, codes: np.ndarray, weights: np.ndarray | None, n_classes: int) -> np.ndarray:
        cells = codes + np.arange(0, len(codes) * n_classes, n_classes)[:, None]
        flat = None if weights is None else weights.ravel()
        return np.bincount(cells.ravel(), flat, len(codes) * n_classes).reshape(-1, n_classes)

    def _predict_from_neighbors(self, distances: np.ndarray, rows: np.ndarray) -> np.ndarray:
        weights, predicted = self._weigh(distances), []
        for classes, codes in zip(self._classes_by_output(), self._codes, strict=True):
            winners, step = np.empty(len(rows), np.intp), 1 + 2**20 // len(classes)
            for start in range(0, len(rows), step):  # there may be thousands of classes
                batch = slice(start, start + step)
                shares = None if weights is None else weights[batch]
                winners[batch] = self._votes(codes[rows[batch]], shares, len(classes)).argmax(1)
            predicted.append(classes[winners])
        return np.column_stack(predicted) if self.outputs_2d_ else predicted[0]

    def _proba_from_neighbors(self, distances: np.ndarray, rows: np.ndarray) -> Any:
        weights, shares = self._weigh(distances), []
        for classes, codes in zip(self._classes_by_output(), self._codes, strict=True):
            votes = self._votes(codes[rows], weights, len(classes))
            shares.append(votes / votes.sum(axis=1, keepdims=True))
        return shares if self.outputs_2d_ else shares[0]

    def predict_proba(self, X: Any) -> Any:
        """Each class's share of the votes, of shape (n_queries, n_classes) for each output."""
        return self._proba_from_neighbors(*self.kneighbors(X))

    def _check_state(self) -> None:
        super()._check_state()
        outputs = self._classes_by_output()
        expect_array("_codes", self._codes, np.int32, (len(outputs), self.n_samples_fit_))
        for classes, codes in zip(outputs, self._codes, strict=True):
            expect_array("classes_", classes, None, (None,))
            expect_indices("_codes", codes, len(classes))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class KNeighborsRegressor(RegressorMixin, _Predictor):
    """The mean target of the k nearest training rows.

    Parameters
    ----------
    n_neighbors : int, default=5
        How many rows are averaged.
    weights : {"uniform", "distance"} or callable, default="uniform"
        Equal weights, 1 / distance, or a function from distances to weights.
    algorithm : {"auto", "ball_tree", "kd_tree", "brute"}, default="auto"
        A hint only: the data decides the route, and all routes give the same answer.
    leaf_size : int, default=30
        A hint only.
    p : float, default=2
        The power of the Minkowski metric.
    metric : str or callable, default="minkowski"
        As in `NearestNeighbors`.
    metric_params : dict, default=None
        Options of the metric.
    n_jobs : int, default=None
        The number of threads; None uses all.

    Attributes
    ----------
    effective_metric_ : str or callable
        The metric in use.
    effective_metric_params_ : dict
        Its options.
    n_samples_fit_ : int
        The number of training rows.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X had any.
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Keep the rows of X and their targets, which may have several columns."""
        self._check_parameters()
        X = check_rows(self, X, reset=True)
        y = check_targets(self, y, X.shape[0], multi_output=True)
        self._store(X)
        self._y = y
        return self

    def _predict_from_neighbors(self, distances: np.ndarray, rows: np.ndarray) -> np.ndarray:
        weights, targets = self._weigh(distances), self._y[rows]
        if weights is None:
            return np.einsum("qk...->q...", targets) / rows.shape[1]
        return np.einsum("qk,qk...->q...", weights / weights.sum(axis=1, keepdims=True), targets)

    def _check_state(self) -> None:
        super()._check_state()
        expect(self._y.ndim <= 2, "the targets have too many dimensions")
        expect_array("_y", self._y, np.float64, (self.n_samples_fit_, *self._y.shape[1:]))
