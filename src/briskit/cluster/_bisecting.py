"""Bisecting k-means."""

from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.utils import check_random_state

from briskit._engines.distances.pairwise import take_rows
from briskit._runtime.parameters import BOOLEAN, CALLABLE, one_of
from briskit._runtime.progress import Progress
from briskit._runtime.state import expect, expect_array, expect_indices
from briskit._runtime.threads import single_threaded_blas
from briskit.cluster._centres import CentreClustering
from briskit.cluster._lloyd import lloyd, mean_variance
from briskit.cluster._points import DensePoints, SparsePoints, matrix_points


class _Cluster(NamedTuple):
    rows: np.ndarray
    centre: np.ndarray
    inertia: float
    weight: float


class BisectingKMeans(CentreClustering):
    """Clusters from splitting one at a time in two by k-means. New rows follow the splits.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of clusters.
    init : {"k-means++", "random"} or callable, default="random"
        The start of each split, as in `KMeans`.
    n_init : int, default=1
        How many starts to try for each split.
    random_state : int or RandomState, default=None
        Fixes the starts.
    max_iter : int, default=300
        The most rounds for each start.
    verbose : int, default=0
        Show a progress bar.
    tol : float, default=1e-4
        As in `KMeans`, with the variance of the cluster that is split.
    copy_x : bool, default=True
        A hint only: X is never changed.
    algorithm : {"lloyd", "elkan"}, default="lloyd"
        A hint only.
    bisecting_strategy : {"biggest_inertia", "largest_cluster"}, default="biggest_inertia"
        Which cluster to split next: that with most inertia, or with most weight.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        The centres.
    labels_ : ndarray of shape (n_samples,)
        Each row's cluster, which need not have the nearest centre.
    inertia_ : float
        The weighted sum of squared distances from rows to their centres.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X had any.
    """

    _rules = {
        **CentreClustering._rules,
        "init": one_of("k-means++", "random") | CALLABLE,
        "copy_x": BOOLEAN,
        "algorithm": one_of("lloyd", "elkan"),
        "bisecting_strategy": one_of("biggest_inertia", "largest_cluster"),
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "random",
        n_init: int = 1,
        random_state: Any = None,
        max_iter: int = 300,
        verbose: int = 0,
        tol: float = 1e-4,
        copy_x: bool = True,
        algorithm: str = "lloyd",
        bisecting_strategy: str = "biggest_inertia",
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.random_state = random_state
        self.max_iter = max_iter
        self.verbose = verbose
        self.tol = tol
        self.copy_x = copy_x
        self.algorithm = algorithm
        self.bisecting_strategy = bisecting_strategy

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Split until there are `n_clusters`. A row of weight zero only gets a label."""
        X, points = self._start_fit(X, sample_weight)
        random, totals = check_random_state(self.random_state), points.totals(1, afresh=True)[0]
        mean, weight = points.pivot + totals[:-2] / totals[-2], totals[-2]
        clusters = [_Cluster(np.arange(points.n_rows), mean, points.inertia(mean[None]), weight)]
        # Split s puts two clusters, with these centres, in the place of one in the list.
        places = np.empty(self.n_clusters - 1, np.int64)
        centres = np.empty((len(places), 2, X.shape[1]))
        with (
            single_threaded_blas(),
            Progress("Bisecting", len(places) * self.n_init * self.max_iter, self.verbose) as bar,
        ):
            for split in range(len(places)):
                place = max(range(len(clusters)), key=lambda at: self._priority(clusters[at]))
                halves = self._bisect(points, clusters[place].rows, random, bar)
                clusters[place : place + 1] = halves
                places[split], centres[split] = place, [half.centre for half in halves]
        self._split_places, self._split_centres = places, centres
        self.cluster_centers_ = np.array([cluster.centre for cluster in clusters], X.dtype)
        self.inertia_ = sum(cluster.inertia for cluster in clusters)
        labels = _labels([cluster.rows for cluster in clusters])
        self._warn_if_too_few(labels)
        self.labels_ = labels if points.n_rows == X.shape[0] else self._predict(X)
        return self

    def _priority(self, cluster: _Cluster) -> tuple[bool, bool, float]:
        size = cluster.inertia if self.bisecting_strategy == "biggest_inertia" else cluster.weight
        return len(cluster.rows) > 1, cluster.inertia > 0, size

    def _bisect(self, whole: Any, rows: np.ndarray, random: Any, bar: Progress) -> list[_Cluster]:
        X = whole.X if len(rows) == whole.n_rows else take_rows(whole.X, rows)
        points = matrix_points(X, whole.weights[rows])
        tolerance, tries = self.tol * mean_variance(points), []
        for _ in range(self.n_init):
            seeds = self._seeds(points, X, 2, random)
            tries.append(lloyd(points, seeds, self.max_iter, tolerance, X.dtype, bar))
        centres = min(tries, key=lambda solution: solution.inertia).centres
        points.assign(centres)
        inertias = np.bincount(points.labels, points.weights * points.errors(centres), 2)
        weights = np.bincount(points.labels, points.weights, 2)
        return [
            _Cluster(
                rows.compress(points.labels == half), centres[half], inertias[half], weights[half]
            )
            for half in (0, 1)
        ]

    def _labelled(self, X: Any, weights: np.ndarray) -> DensePoints | SparsePoints:
        clusters = [np.arange(X.shape[0])]
        for place, centres in zip(self._split_places, self._split_centres, strict=True):
            rows = clusters[place]
            halves = [rows, rows]
            if len(rows):
                points = matrix_points(take_rows(X, rows), np.empty(0))
                points.assign(np.ascontiguousarray(centres))
                halves = [rows.compress(points.labels == half) for half in (0, 1)]
            clusters[place : place + 1] = halves
        points = matrix_points(X, weights)
        points.labels = _labels(clusters)
        return points

    def _check_state(self) -> None:
        super()._check_state()
        count, width = self.cluster_centers_.shape
        expect_array("_split_centres", self._split_centres, np.float64, (count - 1, 2, width))
        expect_array("_split_places", self._split_places, np.int64, (count - 1,))
        expect_indices("_split_places", np.arange(count - 1) - self._split_places, count)
        expect_indices("_split_places", self._split_places, count)
        expect(np.isfinite(self._split_centres).all(), "a centre is not finite")


def _labels(clusters: list[np.ndarray]) -> np.ndarray:
    labels = np.empty(sum(map(len, clusters)), np.int32)
    for label, rows in enumerate(clusters):
        labels[rows] = label
    return labels
