"""Checking partitions as `fit` would check a matrix, and handing them to the solver."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.base import clone, is_classifier, is_regressor

from briskit._engines.rows import Rows, typical_row
from briskit._runtime import inputs
from briskit._runtime.threads import single_threaded_blas
from briskit.cluster import KMeans
from briskit.decomposition import PCA
from briskit.discriminant_analysis import LinearDiscriminantAnalysis
from briskit.distributed._client import connect
from briskit.distributed._forests import fit_forest
from briskit.distributed._partitions import Block, Partitions
from briskit.distributed._points import SpreadPoints
from briskit.distributed._rows import SpreadRows
from briskit.ensemble import RandomForestClassifier, RandomForestRegressor
from briskit.linear_model import ElasticNet, Lasso, LinearRegression, LogisticRegression, Ridge
from briskit.linear_model._base import require_classes
from briskit.preprocessing import MinMaxScaler, StandardScaler

_SCALERS = StandardScaler, MinMaxScaler
_FORESTS = RandomForestClassifier, RandomForestRegressor
_LINEAR = LinearRegression, Ridge, Lasso, ElasticNet, LogisticRegression
_SUPPORTED = *_SCALERS, *_LINEAR, PCA, LinearDiscriminantAnalysis, KMeans, *_FORESTS


def fit(estimator: Any, X: Any, y: Any = None) -> Any:
    """Fit an estimator to a Dask array or DataFrame, on the current Dask client, and return it.

    Scalers, least squares, ridge, the lasso and elastic net, logistic regression, PCA, LDA and
    k-means give the answer of a local fit; k-means keeps no ``labels_``, which `predict` gives.
    A forest grows groups of trees on samples of up to 33 million values from all partitions.
    """
    if type(estimator) not in _SUPPORTED:
        name = f"{type(estimator).__module__.partition('.')[0]}'s {type(estimator).__name__}"
        supported = ", ".join(cls.__name__ for cls in _SUPPORTED)
        raise TypeError(f"{name} cannot be fitted on partitions. briskit's {supported} can.")
    estimator._check_parameters()
    if getattr(estimator, "covariance_estimator", None) or callable(
        getattr(estimator, "init", None)
    ):
        raise ValueError("A covariance_estimator, or a function as init, would need all the rows.")
    supervised = is_classifier(estimator) or is_regressor(estimator)
    if supervised and y is None:
        raise ValueError(f"{type(estimator).__name__} needs y.")
    fitted = clone(estimator)  # a failure leaves the estimator as it was
    with connect() as client, single_threaded_blas():
        blocks = Partitions.of(client, X, y if supervised else None)
        if isinstance(estimator, _FORESTS):
            fit_forest(fitted, blocks)
        else:
            _fit_by_statistics(fitted, blocks.derive(_checked, fitted), getattr(X, "columns", None))
    vars(estimator).clear()
    vars(estimator).update(vars(fitted))
    return estimator


def _checked(block: Block, estimator: Any) -> Block:
    estimator = clone(estimator)
    sparse = "csr" if estimator.__sklearn_tags__().input_tags.sparse else None
    order = "C" if is_classifier(estimator) else None
    X = inputs.check_features(
        estimator,
        block.X,
        reset=True,
        order=order,
        sparse=sparse,
        allow_nan=isinstance(estimator, _SCALERS),
    )
    if is_classifier(estimator):
        return Block(X, inputs.encode_labels(inputs.check_labels(estimator, block.y, X.shape[0])))
    if is_regressor(estimator):
        return Block(X, inputs.check_targets(estimator, block.y, X.shape[0], multi_output=True))
    return Block(X, None)


class _Outline(NamedTuple):
    n_rows: int
    dtype: Any
    is_sparse: bool
    pivot: np.ndarray
    target_pivot: np.ndarray  # one value has shape ()
    classes: Any
    class_sizes: Any


def _outline(block: Block) -> _Outline:
    X, y = block
    classes, sizes = (y[0], np.bincount(y[1])) if isinstance(y, tuple) else (None, None)
    target_pivot = typical_row(y) if isinstance(y, np.ndarray) else np.empty(0)
    return _Outline(
        X.shape[0], X.dtype, sp.issparse(X), typical_row(X), target_pivot, classes, sizes
    )


def _rows(block: Block, dtype: Any, pivots: Any, classes: Any, factors: Any) -> Rows:
    X, y, weights = block.X.astype(dtype, copy=False), block.y, None
    if classes is not None:
        y = np.searchsorted(classes, y[0]).astype(np.int32)[y[1]]
        weights = None if factors is None else factors[y]
    elif y is not None:
        y = y.reshape(len(y), -1)
    rows = Rows(X, y, weights)
    rows.pivot, rows.target_pivot = pivots
    return rows


def _fit_by_statistics(estimator: Any, blocks: Partitions, columns: Any) -> None:
    outlines = blocks.map(_outline)
    sizes, dtypes, sparse, pivots, target_pivots, own_classes, own_sizes = zip(
        *outlines, strict=True
    )
    dtype, pivot = np.result_type(*dtypes), typical_row(np.array(pivots))
    estimator.n_features_in_ = len(pivot)
    if columns is not None and all(isinstance(name, str) for name in columns):
        estimator.feature_names_in_ = np.array(columns, object)
    if isinstance(estimator, KMeans):
        if sum(sizes) < estimator.n_clusters:
            raise ValueError(
                f"n_samples={sum(sizes)} should be >= n_clusters={estimator.n_clusters}."
            )
        estimator._fit_points(SpreadPoints(blocks, np.array(sizes), pivot), None, dtype)
        return

    classes, factors = None, None
    class_sizes: np.ndarray = np.empty(0)
    if is_classifier(estimator):
        classes, positions = np.unique(np.concatenate(own_classes), return_inverse=True)
        class_sizes = np.bincount(positions, np.concatenate(own_sizes))
        if (class_weight := getattr(estimator, "class_weight", None)) is not None:
            factors = inputs.class_weights(
                class_weight, classes, np.arange(len(classes)), class_sizes
            )
        require_classes(estimator, classes if factors is None else classes[factors > 0])
        estimator.classes_ = classes
    target_pivot = typical_row(np.array(target_pivots).reshape(len(sizes), -1))
    partitions = blocks.derive(_rows, dtype, (pivot, target_pivot), classes, factors)
    data = SpreadRows(partitions, sum(sizes), dtype, any(sparse), pivot, target_pivot, class_sizes)
    estimator._fit_dataset(data, *[1 + np.ndim(target_pivots[0])] * is_regressor(estimator))
