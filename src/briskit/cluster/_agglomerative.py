"""Agglomerative clustering."""

from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components
from sklearn.base import ClusterMixin
from sklearn.utils import check_array
from sklearn.utils.validation import check_memory

from briskit._engines.distances.checks import check_precomputed
from briskit._engines.distances.metric import METRIC
from briskit._runtime.estimator import Estimator
from briskit._runtime.inputs import check_features
from briskit._runtime.parameters import (
    ARRAY_LIKE,
    BOOLEAN,
    CALLABLE,
    NON_NEGATIVE,
    NONE,
    VERBOSE,
    has_methods,
    instance_of,
    integer,
    one_of,
)
from briskit._runtime.state import expect_array, expect_indices
from briskit.cluster._linkage import cut_tree, linkage_matrix


class AgglomerativeClustering(ClusterMixin, Estimator):
    """A tree of clusters, from merging the two nearest again and again.

    Ward and single linkage take memory linear in the size of X. Complete and average linkage keep
    every distance, and refuse at once if those would not fit.

    Parameters
    ----------
    n_clusters : int or None, default=2
        Where to cut the tree; None if `distance_threshold` says so.
    metric : str or callable, default="euclidean"
        As in `NearestNeighbors`. Ward linkage needs "euclidean".
    memory : str or joblib.Memory, default=None
        A cache for the tree.
    connectivity : array-like, sparse matrix or callable, default=None
        A graph of the rows, or a function from X to one. Only neighbours in it may merge.
    compute_full_tree : "auto" or bool, default="auto"
        A hint only: the whole tree is always built.
    linkage : {"ward", "complete", "average", "single"}, default="ward"
        The distance between clusters: from the rise in the sum of squares that merging them
        causes, or the largest, mean or smallest distance between their rows.
    distance_threshold : float, default=None
        Undo the merges at or above this height.
    compute_distances : bool, default=False
        Set `distances_` also without a threshold.
    verbose : int, default=0
        Show a progress bar.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        Each row's cluster.
    n_clusters_ : int
        The number of clusters.
    linkage_matrix_ : ndarray of shape (n_samples - 1, 4)
        The tree as `scipy.cluster.hierarchy.dendrogram` takes it.
    children_ : ndarray of shape (n_samples - 1, 2)
        The two nodes of each merge. Rows are the first nodes, and merge i makes ``n_samples + i``.
    distances_ : ndarray of shape (n_samples - 1,)
        The height of each merge.
    n_leaves_ : int
        The number of rows.
    n_connected_components_ : int
        The number of separate parts of `connectivity`.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X had any.
    """

    _rules = {
        "n_clusters": integer(1) | NONE,
        "metric": METRIC,
        "memory": instance_of(str) | has_methods("cache") | NONE,
        "connectivity": ARRAY_LIKE | CALLABLE | NONE,
        "compute_full_tree": one_of("auto") | BOOLEAN,
        "linkage": one_of("ward", "complete", "average", "single"),
        "distance_threshold": NON_NEGATIVE | NONE,
        "compute_distances": BOOLEAN,
        "verbose": VERBOSE,
    }

    def __init__(
        self,
        n_clusters: int | None = 2,
        *,
        metric: Any = "euclidean",
        memory: Any = None,
        connectivity: Any = None,
        compute_full_tree: str | bool = "auto",
        linkage: str = "ward",
        distance_threshold: float | None = None,
        compute_distances: bool = False,
        verbose: int = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.memory = memory
        self.connectivity = connectivity
        self.compute_full_tree = compute_full_tree
        self.linkage = linkage
        self.distance_threshold = distance_threshold
        self.compute_distances = compute_distances
        self.verbose = verbose

    def _check_request(self, X: np.ndarray) -> None:
        if (self.n_clusters is None) == (self.distance_threshold is None):
            raise ValueError(
                "Exactly one of n_clusters and distance_threshold has to be set, and the other "
                "needs to be None."
            )
        if (self.n_clusters or 0) > len(X):
            raise ValueError(
                f"Cannot extract more clusters than samples: {self.n_clusters} clusters were "
                f"asked of {len(X)} rows."
            )
        if self.linkage == "ward" and self.metric not in ("euclidean", "l2"):
            raise ValueError(
                f"{self.metric} was provided as metric. "
                "Ward can only work with euclidean distances."
            )
        if self.metric == "precomputed":
            check_precomputed(X, square=True)

    def _graph(self, X: np.ndarray) -> Any:
        if self.connectivity is None:
            return None
        given = self.connectivity(X) if callable(self.connectivity) else self.connectivity
        graph = sp.csr_array(check_array(given, accept_sparse=True, dtype=np.float64))
        if graph.shape != (len(X), len(X)):
            raise ValueError(
                f"Wrong shape for connectivity matrix: {graph.shape} when X is {X.shape}"
            )
        return graph

    def fit(self, X: Any, y: Any = None) -> Self:
        """Build the tree and cut it."""
        self._check_parameters()
        X = check_features(self, X, reset=True, min_rows=2)
        self._check_request(X)
        graph = self._graph(X)
        build = (
            linkage_matrix
            if self.memory is None
            else check_memory(self.memory).cache(linkage_matrix)
        )
        self.linkage_matrix_ = tree = build(X, self.linkage, self.metric, graph, self.verbose)
        self.children_, self.n_leaves_ = tree[:, :2].astype(np.intp), len(X)
        self.n_connected_components_ = (
            1 if graph is None else connected_components(graph != 0, directed=False)[0]
        )
        self.__dict__.pop("distances_", None)
        if self.compute_distances or self.distance_threshold is not None:
            self.distances_ = tree[:, 2].copy()
        self.n_clusters_ = self.n_clusters or 1 + int((tree[:, 2] >= self.distance_threshold).sum())
        self.labels_ = cut_tree(self.children_, self.n_clusters_)
        return self

    def _check_state(self) -> None:
        expect_array("linkage_matrix_", self.linkage_matrix_, np.float64, (self.n_leaves_ - 1, 4))
        expect_array("children_", self.children_, None, (self.n_leaves_ - 1, 2))
        expect_indices("children_", self.children_, 2 * self.n_leaves_ - 2)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        return tags
