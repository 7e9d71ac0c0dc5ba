"""DBSCAN."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClusterMixin

from briskit._engines.distances.checks import (
    SEARCH_RULES,
    check_rows,
    expect_rows,
    with_metric_tags,
)
from briskit._engines.distances.metric import METRIC, Metric
from briskit._engines.distances.pairwise import take_rows
from briskit._engines.distances.search import NeighborSearch
from briskit._runtime.estimator import Estimator
from briskit._runtime.inputs import check_weights
from briskit._runtime.parameters import POSITIVE, VERBOSE, integer
from briskit._runtime.progress import Progress
from briskit._runtime.state import Derived, expect, expect_array, expect_indices
from briskit.cluster._density import find_clusters, nearby_labels


class DBSCAN(ClusterMixin, Estimator):
    """Clusters as regions of high density, in memory linear in the rows however dense they are.

    A *core* row has at least `min_samples` rows, itself included, within `eps`. Core rows within
    `eps` of each other share a cluster. Any other row is a *border* row of the first cluster that
    has a core row within `eps`, or else is *noise*, with label -1.

    Parameters
    ----------
    eps : float, default=0.5
        The radius of a neighbourhood, the boundary included.
    min_samples : int, default=5
        The rows, or the total weight, that make a neighbourhood dense.
    metric : str or callable, default="euclidean"
        As in `NearestNeighbors`.
    metric_params : dict, default=None
        Options of the metric.
    algorithm : {"auto", "ball_tree", "kd_tree", "brute"}, default="auto"
        A hint only: the data decides the route, and all routes give the same answer.
    leaf_size : int, default=30
        A hint only.
    p : float, default=None
        The power of the Minkowski metric; None is 2.
    n_jobs : int, default=None
        The number of threads; None uses all.
    verbose : int, default=0
        Show a progress bar.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        Each row's cluster, or -1.
    core_sample_indices_ : ndarray of shape (n_core_samples,)
        The core rows.
    border_sample_indices_ : ndarray of shape (n_border_samples,)
        The border rows.
    components_ : ndarray or sparse matrix of shape (n_core_samples, n_features)
        A copy of the core rows.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X had any.
    """

    _rules = {"eps": POSITIVE, "min_samples": integer(1), "verbose": VERBOSE, **SEARCH_RULES}
    n_features_in_: int

    def __init__(
        self,
        eps: float = 0.5,
        *,
        min_samples: int = 5,
        metric: Any = "euclidean",
        metric_params: dict | None = None,
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.eps = eps
        self.min_samples = min_samples
        self.metric = metric
        self.metric_params = metric_params
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the clusters. A row of weight zero is never core, but gets a label."""
        self._check_parameters()
        X = check_rows(self, X, reset=True)
        weights = check_weights(sample_weight, X.shape[0])
        metric = Metric(self.metric, self.p, self.metric_params)
        search = NeighborSearch(X, metric, self.n_jobs)
        with Progress("DBSCAN", len(weights), self.verbose) as progress:
            labels, is_core = find_clusters(
                search, self.eps, float(self.min_samples), weights, progress
            )
        self.labels_, self.core_sample_indices_ = labels, np.flatnonzero(is_core)
        self.border_sample_indices_ = np.flatnonzero(~is_core & (labels >= 0))
        self.components_ = take_rows(X, self.core_sample_indices_)
        self._metric, self._metric_options, self._eps = metric.name, metric.options, self.eps
        self._index = Derived()
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> np.ndarray:
        """Fit, and return `labels_`."""
        return self.fit(X, sample_weight=sample_weight).labels_

    def predict(self, X: Any) -> np.ndarray:
        """The first cluster with a core row within `eps` of each row, or -1."""
        self._require_fitted("components_")
        X, cores = check_rows(self, X, reset=False), self.core_sample_indices_
        if len(cores) == 0:
            return np.full(X.shape[0], -1)
        metric = Metric(self._metric, None, self._metric_options)
        search = self._index.get(lambda: NeighborSearch(self.components_, metric, self.n_jobs))
        queries = X[:, cores] if self._metric == "precomputed" else metric.embed(X)
        return nearby_labels(search, self.labels_[cores], queries, self._eps)

    def _check_state(self) -> None:
        expect_array("labels_", self.labels_, np.int64, (None,))
        expect_array("core_sample_indices_", self.core_sample_indices_, None, (None,))
        expect_indices("core_sample_indices_", self.core_sample_indices_, len(self.labels_))
        shape = len(self.core_sample_indices_), self.n_features_in_
        expect_rows("components_", self.components_, shape, self._metric == "nan_euclidean")
        expect(
            METRIC.accepts(self._metric) and POSITIVE.accepts(self._eps), "the metric is unknown"
        )

    def __sklearn_tags__(self) -> Any:
        return with_metric_tags(super().__sklearn_tags__(), self.metric)
