"""The boundary between users' data and kernels.

scikit-learn's validation decides what is accepted and words the errors. Ordinary arrays and
frames take a shorter route to the same result, since validation would outlast many of our fits.
"""

import sys
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils import assert_all_finite, check_array, check_consistent_length, column_or_1d
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from briskit._runtime.arrays import all_finite, sorted_copy, with_layout
from briskit._runtime.parameters import ParameterError
from briskit._runtime.state import FLOATS


def is_pandas_frame(data: Any) -> bool:
    return "pandas" in sys.modules and isinstance(data, sys.modules["pandas"].DataFrame)


def check_features(
    estimator: Any,
    X: Any,
    *,
    reset: bool,
    dtypes: tuple[type, ...] = FLOATS,
    order: str | None = "C",
    sparse: str | tuple[str, ...] | None = None,
    allow_nan: bool = False,
    check_finite: bool = True,
    min_rows: int = 1,
) -> Any:
    """Return X as a 2-D float matrix that kernels can read. It may be X itself: never write to it.

    Parameters
    ----------
    reset : bool
        Record the width and column names on the estimator (in `fit`), or else check them.
    dtypes : tuple
        X keeps its dtype if it is one of these, and otherwise takes the first.
    order : "C", "F" or None
        The memory layout of a dense result; None keeps either, and saves a copy of a DataFrame.
    sparse : str, tuple or None
        The sparse formats to accept; others become the first. The result has sorted indices
        within bounds, and no duplicates.
    check_finite : bool
        False saves a pass over X, for a caller whose own pass shows NaN and infinity, and who
        then calls `require_finite`.
    """
    values = _plain_values(X, sparse, dtypes)
    if values is None or values.shape[0] < min_rows:
        _refuse_missing_times(X, "X")
        values = validate_data(
            estimator,
            X,
            reset=reset,
            dtype=list(dtypes),
            accept_sparse=sparse or False,
            ensure_all_finite=False,
            ensure_min_samples=min_rows,
        )
    elif values is not X or hasattr(estimator, "feature_names_in_"):
        if reset or not _has_fitted_columns(estimator, X):
            validate_data(estimator, X, reset=reset, skip_check_array=True)
    elif reset:
        estimator.n_features_in_ = X.shape[1]
    elif X.shape[1] != getattr(estimator, "n_features_in_", None):
        validate_data(estimator, X, reset=False, skip_check_array=True)

    if sp.issparse(values):
        values = canonical_sparse(values)
    else:
        values = with_layout(values, values.dtype if values.dtype in dtypes else dtypes[0], order)
    if check_finite:
        require_finite(estimator, values, allow_nan)
    return values


def _plain_values(X: Any, sparse: str | tuple[str, ...] | None, dtypes: tuple[type, ...]) -> Any:
    """The values of a non-empty numeric array, DataFrame or ready sparse matrix; else None."""
    if sp.issparse(X):
        formats = (sparse,) if isinstance(sparse, str) else sparse or ()
        is_ready = X.format in formats and X.dtype in dtypes and X.ndim == 2 and min(X.shape) > 0
        return X if is_ready else None
    if is_pandas_frame(X):
        if not all(isinstance(kind, np.dtype) and kind.kind in "fiu" for kind in set(X.dtypes)):
            return None
        X = X.to_numpy()
    plain = type(X) is np.ndarray and X.ndim == 2 and X.size > 0 and X.dtype.kind in "fiub"
    return X if plain else None


def _refuse_missing_times(data: Any, name: str) -> None:
    """As a number, a missing date or duration would be -9e18."""
    columns = (column for _, column in data.items()) if is_pandas_frame(data) else [data]
    for column in columns:
        is_time = getattr(getattr(column, "dtype", None), "kind", "") in ("m", "M")
        if is_time and np.any(column != column):
            raise ValueError(
                f"Input {name} contains NaT. Convert times to numbers, with NaN for gaps."
            )


def _has_fitted_columns(estimator: Any, X: Any) -> bool:
    names = getattr(estimator, "feature_names_in_", None)
    return names is not None and is_pandas_frame(X) and X.columns.tolist() == names.tolist()


def canonical_sparse(matrix: Any) -> Any:
    """A CSR or CSC matrix whose indices are in bounds, sorted and distinct; copied if need be."""
    matrix.check_format(full_check=False)
    indices, starts = matrix.indices, matrix.indptr
    highest = indices.view(f"u{indices.itemsize}").max(initial=0)  # a negative one is huge
    if highest >= matrix.shape[matrix.format == "csr"] or (starts[1:] < starts[:-1]).any():
        matrix.check_format(full_check=True)  # words the error
    return matrix if matrix.has_canonical_format else sorted_copy(matrix)


def require_finite(estimator: Any, X: Any, allow_nan: bool = False) -> None:
    """Raise if a contiguous or sparse X holds infinity or, unless it is allowed, NaN."""
    if not all_finite(X.data if sp.issparse(X) else X, allow_nan):
        name = type(estimator).__name__
        with np.errstate(all="ignore"):
            assert_all_finite(X, allow_nan=allow_nan, estimator_name=name, input_name="X")


def _check_target_shape(estimator: Any, y: Any, n_rows: int, multi_output: bool) -> np.ndarray:
    if y is None:
        raise ValueError(
            f"This {type(estimator).__name__} estimator requires y to be passed, "
            "but the target y is None."
        )
    if sp.issparse(y):
        raise ParameterError("A sparse y is not supported. Pass y.toarray().")
    if type(y) is not np.ndarray or y.ndim != 1 or y.dtype.kind == "c":
        if multi_output and np.ndim(np.asarray(y)) == 2:
            y = check_array(y, dtype=None, ensure_all_finite=False, input_name="y")
        else:
            y = column_or_1d(y, warn=True)
    if len(y) != n_rows:
        check_consistent_length(range(n_rows), y)
    return y


def check_targets(estimator: Any, y: Any, n_rows: int, multi_output: bool = False) -> np.ndarray:
    """Regression targets as finite, contiguous float64, of shape (n,) or, if allowed, (n, k)."""
    _refuse_missing_times(y, "y")
    y = np.ascontiguousarray(_check_target_shape(estimator, y, n_rows, multi_output), np.float64)
    if not np.isfinite(y).all():
        assert_all_finite(y, input_name="y")
    return y


def check_labels(estimator: Any, y: Any, n_rows: int, multi_output: bool = False) -> np.ndarray:
    """Class labels as an array of shape (n,) or, if allowed, (n, k). See `encode_labels`."""
    return _check_target_shape(estimator, y, n_rows, multi_output)


def encode_labels(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes of a 1-D array of labels, and each label's position in them as int32."""
    codes: np.ndarray
    if labels.dtype.kind in "OU":
        values = labels.tolist()  # hashing strings is much faster than sorting them
        distinct = set(values)
        if all(isinstance(value, str) for value in distinct):
            position = {value: code for code, value in enumerate(sorted(distinct))}
            codes = np.fromiter(map(position.__getitem__, values), np.int32, len(values))
            return np.array(list(position), labels.dtype), codes
        if any(isinstance(value, str) for value in distinct):
            other = next(value for value in distinct if not isinstance(value, str))
            raise ValueError(f"Input y contains {other!r} among its text labels, such as a NaN.")
    if labels.dtype.kind in "iub" and labels.min() >= 0 and labels.max() < 2**16:
        small = labels.astype(np.intp, copy=False)
        present = np.bincount(small) > 0
        classes = np.flatnonzero(present).astype(labels.dtype)
        codes = (np.cumsum(present, dtype=np.int32) - 1)[small]
    else:
        if labels.dtype.kind == "f":
            assert_all_finite(labels, input_name="y")
        check_classification_targets(labels)
        classes, codes = np.unique(labels, return_inverse=True)
    return classes, codes.astype(np.int32, copy=False)


def check_weights(sample_weight: Any, n_rows: int) -> np.ndarray:
    """Sample weights as a new float64 array: finite, not negative, not all zero; ones for None."""
    if sample_weight is None:
        return np.ones(n_rows)
    weights = np.asarray(sample_weight, dtype=np.float64).copy()
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.ndim != 1:
        raise ValueError("Sample weights must be 1D array or scalar")
    if len(weights) != n_rows:
        raise ValueError(f"sample_weight.shape == {weights.shape}, expected {(n_rows,)}!")
    if not np.isfinite(weights).all():
        assert_all_finite(weights, input_name="sample_weight")
    if weights.min() < 0:
        raise ValueError("Negative values in data passed to `sample_weight`.")
    if not weights.any():
        raise ValueError("Sample weights must contain at least one non-zero number.")
    return weights


def class_weights(
    class_weight: Any, classes: np.ndarray, codes: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """The weight of each class. "balanced" gives each the same total of sample weights."""
    if class_weight is None:
        return np.ones(len(classes))
    if class_weight != "balanced":
        return compute_class_weight(class_weight, classes=classes, y=classes)
    totals = np.bincount(codes, weights, len(classes))
    share = totals.sum() / np.count_nonzero(totals)
    return np.divide(share, totals, out=np.zeros(len(classes)), where=totals > 0)
