"""Scalers: column moments in, an affine map of each column out."""

from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import check_array

from briskit._engines.affine import rescale
from briskit._engines.moments import Moments, column_moments
from briskit._engines.rows import Dataset, Rows
from briskit._runtime.estimator import Estimator
from briskit._runtime.inputs import check_features, check_weights, require_finite
from briskit._runtime.parameters import BOOLEAN, instance_of
from briskit._runtime.state import FLOATS, expect_array

_EPS = np.finfo(np.float64).eps


class _Scaler(OneToOneFeatureMixin, TransformerMixin, Estimator):
    """Fitting is merging `Moments`, whether of batches or of partitions."""

    n_features_in_: int
    n_samples_seen_: Any

    def _check_input(self, X: Any, reset: bool) -> Any:
        raise NotImplementedError

    def _learn(self, moments: Moments, n_rows: int, first: bool) -> None:
        raise NotImplementedError

    def _fit_batch(self, X: Any, sample_weight: Any, first: bool) -> Self:
        self._check_parameters()
        X = self._check_input(X, reset=first)
        weights = None if sample_weight is None else check_weights(sample_weight, X.shape[0])
        return self._fit_dataset(Rows(X.tocsr() if sp.issparse(X) else X, None, weights), first)

    def _fit_dataset(self, data: Dataset, first: bool = True) -> Self:
        moments = data.total(column_moments)
        if (moments.low == -np.inf).any() or (moments.high == np.inf).any():
            raise ValueError(f"Input X contains infinity or a value too large for {data.dtype!r}.")
        self._learn(moments, data.n_rows, first)
        return self

    def _rescale(self, given: Any, X: np.ndarray, copy: bool, **terms: Any) -> np.ndarray:
        in_place = not copy and X is given and X.flags.writeable
        if in_place:
            require_finite(self, X, allow_nan=True)  # before anything is overwritten
        out = X if in_place else np.empty_like(X)
        if not rescale(X, out, **terms):
            require_finite(self, X, allow_nan=True)
        return out

    def _check_scaled(self, X: Any, sparse: Any = False) -> Any:
        """Scaled values need the fitted width, but have no column names to check."""
        self._require_fitted("n_samples_seen_")
        X = check_array(X, accept_sparse=sparse, dtype=FLOATS, ensure_all_finite="allow-nan")
        if X.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {X.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        return X if sp.issparse(X) or X.flags.forc else X.copy()

    def _check_columns(self, *names: str) -> None:
        for name in names:
            if getattr(self, name) is not None:
                expect_array(name, getattr(self, name), FLOATS, (self.n_features_in_,))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class StandardScaler(_Scaler):
    """Give each column a mean of 0 and a variance of 1: ``z = (x - mean) / scale``.

    Missing values are skipped in `fit` and stay missing. A constant column becomes zeros.

    Parameters
    ----------
    copy : bool, default=True
        If False, `transform` overwrites a writable float array.
    with_mean : bool, default=True
        Subtract the mean. Sparse input needs False.
    with_std : bool, default=True
        Divide by the standard deviation.

    Attributes
    ----------
    mean_ : ndarray of shape (n_features,) or None
        None if both `with_mean` and `with_std` are False.
    var_ : ndarray of shape (n_features,) or None
        The population variance; None if `with_std` is False.
    scale_ : ndarray of shape (n_features,) or None
        The square root of `var_`, or 1 for a constant column.
    n_samples_seen_ : number or ndarray of shape (n_features,)
        The count, or total weight, of the rows; one for each column if values were missing.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X had column names.
    """

    _rules = {"copy": BOOLEAN, "with_mean": BOOLEAN, "with_std": BOOLEAN}
    mean_: Any
    var_: Any
    scale_: Any

    def __init__(self, *, copy: bool = True, with_mean: bool = True, with_std: bool = True) -> None:
        self.copy = copy
        self.with_mean = with_mean
        self.with_std = with_std

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn each column's mean and variance."""
        return self._fit_batch(X, sample_weight, first=True)

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Add a batch of rows to those seen so far."""
        return self._fit_batch(X, sample_weight, first=not hasattr(self, "n_samples_seen_"))

    def transform(self, X: Any, copy: bool | None = None) -> Any:
        """Standardise X. `copy` overrides the parameter of that name."""
        self._require_fitted("n_samples_seen_")
        checked = self._check_input(X, reset=False)
        copy = self.copy if copy is None else copy
        mean, scale = self.mean_ if self.with_mean else 0, self.scale_ if self.with_std else 1
        if sp.issparse(checked):
            return self._scale_sparse(checked, np.divide, copy)
        return self._rescale(X, checked, copy, shift=mean, divisor=scale)

    def inverse_transform(self, X: Any, copy: bool | None = None) -> Any:
        """Return standardised values to their original units."""
        checked = self._check_scaled(X, ("csr", "csc"))
        copy = self.copy if copy is None else copy
        mean, scale = self.mean_ if self.with_mean else 0, self.scale_ if self.with_std else 1
        if sp.issparse(checked):
            self._refuse_to_centre_sparse()
            return self._scale_sparse(checked, np.multiply, copy)
        return self._rescale(X, checked, copy, factor=scale, offset=mean)

    def _scale_sparse(self, X: Any, operation: np.ufunc, copy: bool) -> Any:
        require_finite(self, X, allow_nan=True)
        X = X.copy() if copy or not X.data.flags.writeable else X
        if self.with_std:
            by_row = X.format == "csr"
            scales = self.scale_[X.indices] if by_row else self.scale_.repeat(np.diff(X.indptr))
            operation(X.data, scales, out=X.data)
        return X

    def _refuse_to_centre_sparse(self) -> None:
        if self.with_mean:
            raise ValueError("Cannot center sparse matrices: pass `with_mean=False` instead.")

    def _check_input(self, X: Any, reset: bool) -> Any:
        if sp.issparse(X):
            self._refuse_to_centre_sparse()
        formats = ("csr", "csc")
        return check_features(self, X, reset=reset, order=None, sparse=formats, check_finite=False)

    def _learn(self, moments: Moments, n_rows: int, first: bool) -> None:
        if not first:
            weight = self.n_samples_seen_ + np.zeros(self.n_features_in_)
            mean, var = (
                np.where(weight > 0, 0 if old is None else old, 0)
                for old in (self.mean_, self.var_)
            )
            moments = Moments(weight, mean, weight * var, mean, mean) + moments
        if self.with_std and not np.isfinite(moments.squares).all():
            raise ValueError("Input X contains values too large to square.")
        weight = np.where(moments.weight > 0, moments.weight, np.nan)
        mean, var = moments.mean + 0 * weight, moments.squares / weight
        deviation = np.sqrt(var)
        # Values that differ only in their last few bits are one number, rounded in several ways.
        constant = deviation <= np.clip(weight, 2, 100) * _EPS * np.abs(mean)
        self.mean_ = mean if self.with_mean or self.with_std else None
        self.var_ = var if self.with_std else None
        self.scale_ = np.where(constant, 1.0, deviation) if self.with_std else None
        seen = moments.weight
        same = seen.max() - seen.min() <= 1e-12 * seen.max()  # sparse sums round differently
        self.n_samples_seen_ = seen[0] if same else seen

    def _check_state(self) -> None:
        self._check_columns("mean_", "var_", "scale_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = not self.with_mean
        return tags


class MinMaxScaler(_Scaler):
    """Map each column's smallest and largest training value to the ends of a range.

    Missing values are skipped in `fit` and stay missing. A constant column goes to the low end.

    Parameters
    ----------
    feature_range : tuple (low, high), default=(0, 1)
    copy : bool, default=True
        If False, `transform` overwrites a writable float array.
    clip : bool, default=False
        Keep new values inside the range too.

    Attributes
    ----------
    data_min_, data_max_, data_range_ : ndarray of shape (n_features,)
        Each column's extremes, and their difference.
    scale_, min_ : ndarray of shape (n_features,)
        The map is ``x * scale_ + min_``. It is computed from `data_min_`, which loses no digits.
    n_samples_seen_ : int
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X had column names.
    """

    _rules = {"feature_range": instance_of(tuple), "copy": BOOLEAN, "clip": BOOLEAN}
    data_min_: np.ndarray
    data_max_: np.ndarray

    def __init__(
        self, feature_range: tuple[float, float] = (0, 1), *, copy: bool = True, clip: bool = False
    ) -> None:
        self.feature_range = feature_range
        self.copy = copy
        self.clip = clip

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn each column's extremes."""
        return self._fit_batch(X, None, first=True)

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Add a batch of rows to those seen so far."""
        return self._fit_batch(X, None, first=not hasattr(self, "n_samples_seen_"))

    def transform(self, X: Any) -> np.ndarray:
        """Scale X to the range."""
        self._require_fitted("n_samples_seen_")
        low, high = self._fitted_range
        terms = {"shift": self.data_min_, "divisor": self._spans(), "factor": high - low}
        terms |= {"offset": low, "clip": (low, high) if self.clip else (-np.inf, np.inf)}
        return self._rescale(X, self._check_input(X, reset=False), self.copy, **terms)

    def inverse_transform(self, X: Any) -> np.ndarray:
        """Return scaled values to their original units."""
        checked, (low, high) = self._check_scaled(X), self._fitted_range
        terms = {"shift": low, "divisor": high - low, "factor": self._spans()}
        return self._rescale(X, checked, self.copy, offset=self.data_min_, **terms)

    def _spans(self) -> np.ndarray:
        constant = self.data_range_ <= 2 * _EPS * np.abs(self.data_min_)
        return np.where(constant, 1.0, self.data_range_)

    def _check_input(self, X: Any, reset: bool) -> Any:
        if sp.issparse(X):
            raise TypeError(
                "MinMaxScaler does not support sparse input, whose zeros it would fill."
            )
        return check_features(self, X, reset=reset, order=None, check_finite=False)

    def _learn(self, moments: Moments, n_rows: int, first: bool) -> None:
        if len(self.feature_range) != 2 or not self.feature_range[0] < self.feature_range[1]:
            raise ValueError(
                f"feature_range must be a minimum and a larger maximum. Got {self.feature_range}."
            )
        low, high = np.where(moments.weight > 0, (moments.low, moments.high), np.nan)
        self.data_min_ = low if first else np.fmin(low, self.data_min_)
        self.data_max_ = high if first else np.fmax(high, self.data_max_)
        self.data_range_ = self.data_max_ - self.data_min_
        self._fitted_range = float(self.feature_range[0]), float(self.feature_range[1])
        self.scale_ = (self.feature_range[1] - self.feature_range[0]) / self._spans()
        self.min_ = self.feature_range[0] - self.data_min_ * self.scale_
        self.n_samples_seen_ = n_rows if first else self.n_samples_seen_ + n_rows

    def _check_state(self) -> None:
        self._check_columns("data_min_", "data_max_", "data_range_", "scale_", "min_")
