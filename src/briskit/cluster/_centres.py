"""What the estimators that describe clusters by their centres have in common."""

from typing import Any

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array

from briskit._engines.distances.checks import expect_rows
from briskit._engines.distances.sparse import dense_if_cheap
from briskit._runtime.estimator import Estimator
from briskit._runtime.inputs import check_features, check_weights
from briskit._runtime.notices import warn
from briskit._runtime.parameters import (
    ARRAY_LIKE,
    CALLABLE,
    NON_NEGATIVE,
    RANDOM_STATE,
    VERBOSE,
    integer,
    one_of,
)
from briskit._runtime.state import expect, expect_array
from briskit.cluster._lloyd import Points, kmeans_plus_plus
from briskit.cluster._points import CentreDistances, DensePoints, SparsePoints, matrix_points


class CentreClustering(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, Estimator):
    _rules = {
        "n_clusters": integer(1),
        "init": one_of("k-means++", "random") | CALLABLE | ARRAY_LIKE,
        "n_init": integer(1),
        "max_iter": integer(1),
        "tol": NON_NEGATIVE,
        "verbose": VERBOSE,
        "random_state": RANDOM_STATE,
    }
    n_clusters: int
    init: Any
    n_init: Any
    cluster_centers_: np.ndarray
    n_features_in_: int

    def _start_fit(self, X: Any, sample_weight: Any) -> tuple[Any, DensePoints | SparsePoints]:
        """The checked X, and those of its rows that have weight."""
        self._check_parameters()
        X = check_features(self, X, reset=True, sparse="csr")
        weights = check_weights(sample_weight, X.shape[0])
        kept = weights > 0
        points = matrix_points(X, weights) if kept.all() else matrix_points(X[kept], weights[kept])
        if points.n_rows < self.n_clusters:
            raise ValueError(
                f"n_samples={points.n_rows} should be >= n_clusters={self.n_clusters}."
                + " Rows of weight zero do not count." * (not kept.all())
            )
        return X, points

    def _count_starts(self) -> int:
        if not isinstance(self.init, str) and not callable(self.init):
            if self.n_init not in (1, "auto"):
                message = (
                    "Explicit initial center position passed: performing only one init in "
                    f"{type(self).__name__} instead of n_init={self.n_init}."
                )
                warn(message, RuntimeWarning)
            return 1
        if self.n_init == "auto":
            return 1 if self.init == "k-means++" else 10
        return self.n_init

    def _seeds(self, points: Points, X: Any, count: int, random: Any) -> np.ndarray:
        """The starting centres. Only an `init` that is a function reads X."""
        if isinstance(self.init, str):
            if self.init == "random":
                return points.sample(random, count)
            return kmeans_plus_plus(points, count, random)
        given = self.init(X, count, random_state=random) if callable(self.init) else self.init
        seeds = check_array(given, dtype=np.float64, order="C", input_name="init")
        wanted = (count, "clusters"), (points.n_columns, "features of the data")
        for size, (number, name) in zip(seeds.shape, wanted, strict=True):
            if size != number:
                raise ValueError(
                    f"The shape of the initial centers {seeds.shape} does not match the number "
                    f"of {name} {number}."
                )
        return seeds

    def _warn_if_too_few(self, labels: np.ndarray) -> None:
        if (found := np.count_nonzero(np.bincount(labels))) < self.n_clusters:
            message = (
                f"Number of distinct clusters ({found}) found smaller than n_clusters "
                f"({self.n_clusters}). Possibly due to duplicate points in X."
            )
            warn(message, ConvergenceWarning)

    def _new_rows(self, X: Any) -> Any:
        self._require_fitted("cluster_centers_")
        return dense_if_cheap(check_features(self, X, reset=False, sparse="csr"))

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> np.ndarray:
        """Fit, and return the label of each row."""
        return self.fit(X, sample_weight=sample_weight).labels_

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> np.ndarray:
        """Fit, and return each row's distance to each centre."""
        return self.fit(X, sample_weight=sample_weight).transform(X)

    def _labelled(self, X: Any, weights: np.ndarray) -> DensePoints | SparsePoints:
        """Checked rows, each with its cluster."""
        expect(
            np.shape(self.cluster_centers_)[1:] == X.shape[1:], "The centres have another width."
        )
        points = matrix_points(X, weights)
        points.label(np.ascontiguousarray(self.cluster_centers_, np.float64))
        return points

    def _predict(self, X: Any) -> np.ndarray:
        return self._labelled(X, np.empty(0)).labels

    def predict(self, X: Any) -> np.ndarray:
        """The cluster of each row."""
        return self._predict(self._new_rows(X))

    def transform(self, X: Any) -> np.ndarray:
        """The distance from each row to each centre."""
        X = self._new_rows(X)
        out = np.empty((X.shape[0], len(self.cluster_centers_)), X.dtype)
        CentreDistances(X, self.cluster_centers_).map(lambda rows, block: np.sqrt(block, out[rows]))
        return out

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the weighted sum of squared distances from rows to their centres."""
        X = self._new_rows(X)
        points = self._labelled(X, check_weights(sample_weight, X.shape[0]))
        return -points.inertia(self.cluster_centers_.astype(np.float64))

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    def _check_state(self) -> None:
        expect_array("cluster_centers_", self.cluster_centers_, None, (None, self.n_features_in_))
        expect_rows("cluster_centers_", self.cluster_centers_, (None, None))
        expect(self.cluster_centers_.size > 0, "there are no centres")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
