"""What fitted linear models share: scores, and the predictions made from them."""

from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import ClassifierMixin, RegressorMixin

from briskit._engines.argmax import best_classes
from briskit._engines.gram import solving
from briskit._engines.losses import softmax
from briskit._engines.products import project
from briskit._engines.rows import Rows
from briskit._runtime.estimator import Estimator
from briskit._runtime.inputs import (
    check_features,
    check_labels,
    check_targets,
    check_weights,
    class_weights,
    encode_labels,
    require_finite,
)
from briskit._runtime.state import FLOATS, expect, expect_array
from briskit._runtime.threads import map_chunks


class LinearModel(Estimator):
    """A model whose scores are ``X @ coef_.T + intercept_``."""

    coef_: Any
    intercept_: Any
    n_features_in_: int
    _sparse_format: str | None = "csr"

    def _scores(self, X: Any) -> np.ndarray:
        """Scores of shape (n_rows, n_scores), summed in float64."""
        self._require_fitted("intercept_")
        sparse = self._sparse_format
        X = check_features(self, X, reset=False, order=None, sparse=sparse, check_finite=False)
        coef, scale, intercept = self._scoring_terms()
        dtype = np.promote_types(X.dtype, coef.dtype)
        if sp.issparse(coef):
            require_finite(self, X)
            product = X @ coef.reshape(-1, X.shape[1]).T.astype(np.float64)
            return (_dense(product) + intercept).astype(dtype)
        expect(coef.shape[-1] == X.shape[1], "coef_ does not have a value for each feature")
        offsets = intercept if scale is None else intercept / scale
        scores = project(X, coef.reshape(-1, X.shape[1]), offsets, dtype=dtype)
        if scale is not None:
            scores *= scale
        if not np.isfinite(scores).all():
            require_finite(self, X)
        return scores

    def _scoring_terms(self) -> tuple[Any, Any, Any]:
        """The coefficients, None or a factor that each row of them still lacks, and intercepts."""
        return self.coef_, None, self.intercept_

    def _check_state(self) -> None:
        coef = self.coef_
        expect(coef.dtype in FLOATS and coef.shape[-1] == self.n_features_in_, "coef_ is malformed")
        n_scores = 1 if coef.ndim == 1 else coef.shape[0]
        expect(
            coef.ndim <= 2 and np.size(self.intercept_) in (1, n_scores), "intercept_ is malformed"
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self._sparse_format is not None
        return tags


def _dense(matrix: Any) -> np.ndarray:
    return matrix.toarray() if sp.issparse(matrix) else matrix


class LinearRegressor(RegressorMixin, LinearModel):
    def predict(self, X: Any) -> np.ndarray:
        """Predictions of shape (n_rows,), or (n_rows, n_targets) if y had several columns."""
        scores = self._scores(X)
        return scores[:, 0] if self.coef_.ndim == 1 else scores


class LeastSquaresRegressor(LinearRegressor):
    """A regressor that is fitted from sums of squares, with any number of targets."""

    _keeps_single_column = False

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to dense or sparse X, and y of shape (n_rows,) or (n_rows, n_targets)."""
        self._check_parameters()
        X = check_features(self, X, reset=True, order=None, sparse="csr", check_finite=False)
        y = check_targets(self, y, X.shape[0], multi_output=True)
        weights = None if sample_weight is None else check_weights(sample_weight, len(y))
        with solving(self, X):
            self._fit_dataset(Rows(X, y.reshape(len(y), -1), weights), y.ndim)
        return self

    def _fit_dataset(self, data: Any, target_ndim: int) -> None:
        raise NotImplementedError

    def _set_solution(self, coef: np.ndarray, centre: np.ndarray, dtype: Any, ndim: int) -> None:
        """Keep `coef`, and the intercept that puts the fit through `centre`, the mean of [X, y]."""
        coef = np.ascontiguousarray(coef, dtype)
        intercept = centre[coef.shape[1] :] - coef @ centre[: coef.shape[1]]
        flat = ndim == 1 or (len(coef) == 1 and not self._keeps_single_column)
        self.coef_ = coef[0] if flat else coef
        self.intercept_ = (
            0.0 if not self.fit_intercept else intercept[0] if ndim == 1 else intercept
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


class LinearClassifier(ClassifierMixin, LinearModel):
    """Two classes share one score; more have one each."""

    classes_: np.ndarray

    def decision_function(self, X: Any) -> np.ndarray:
        """Scores of shape (n_rows, n_classes), or (n_rows,) in favour of the second of two."""
        scores = self._scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> np.ndarray:
        """The class with the highest score."""
        scores = self.decision_function(X)
        if scores.ndim == 1:
            return self.classes_.take((scores > 0).view(np.int8))
        return best_classes(self.classes_, scores)

    def _labelled_rows(self, X: Any, y: Any, sample_weight: Any) -> tuple[Rows, np.ndarray]:
        """Check the input of `fit` and set `classes_`. Also returns the weight of each class."""
        X = check_features(self, X, reset=True, sparse="csr", check_finite=False)
        classes, codes = encode_labels(check_labels(self, y, X.shape[0]))
        weights = None if sample_weight is None else check_weights(sample_weight, len(codes))
        rows = Rows(X, codes, weights)
        factors = class_weights(self.class_weight, classes, rows.y, rows.weights_or_ones)
        if not (np.isfinite(factors).all() and factors.min() >= 0 and factors.any()):
            raise ValueError("Class weights must be finite, not negative, and not all zero.")
        totals = np.bincount(rows.y, rows.weights, len(classes)) * factors
        require_classes(self, classes[totals > 0])
        self.classes_ = classes
        return rows, factors

    def _check_state(self) -> None:
        super()._check_state()
        n_scores = self.coef_.shape[0]
        expect_array("classes_", self.classes_, None, (2 if n_scores == 1 else n_scores,))


def require_classes(estimator: Any, classes: np.ndarray) -> None:
    if len(classes) < 2:
        raise ValueError(
            f"{type(estimator).__name__} needs samples of at least 2 classes, "
            f"but the data has weight in only one class: {classes.tolist()}."
        )


class SoftmaxProbabilities:
    """Probabilities for a classifier whose scores are log odds."""

    def _class_scores(self: Any, X: Any) -> np.ndarray:
        scores = self.decision_function(X)
        return scores if scores.ndim == 2 else np.stack((np.zeros_like(scores), scores), axis=1)

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each class, of shape (n_rows, n_classes)."""
        scores = self._class_scores(X)
        map_chunks(lambda a, b: softmax(scores[a:b], scores[a:b]), len(scores), 8 * scores.shape[1])
        return scores

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithm of `predict_proba`, which stays finite where that rounds to zero."""
        scores = self._class_scores(X)
        scores -= scores.max(axis=1, keepdims=True)
        return scores - np.log(np.exp(scores).sum(axis=1, keepdims=True))


class SparseCoefficients:
    """Conversions of `coef_`, which make a model with many zeros smaller."""

    coef_: Any

    def sparsify(self: Any) -> Any:
        """Store `coef_` as a CSR matrix. Returns self."""
        self._require_fitted("intercept_")
        self.coef_ = sp.csr_array(self.coef_.reshape(-1, self.n_features_in_))
        return self

    def densify(self: Any) -> Any:
        """Store `coef_` as an array again. Returns self."""
        self._require_fitted("intercept_")
        self.coef_ = _dense(self.coef_) if hasattr(self, "classes_") else _dense(self.coef_).ravel()
        return self
