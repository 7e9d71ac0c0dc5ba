"""Bisecting k-means."""

from typing import Any, NamedTuple, Self

import numpy as np

from briskit._engines.distances.pairwise import take_rows
from briskit._runtime.parameters import BOOLEAN, CALLABLE, one_of
from briskit._runtime.progress import Progress
from briskit._runtime.random import check_random_state
from briskit._runtime.state import expect, expect_array, expect_indices
from briskit._runtime.threads import single_threaded_blas
from briskit.cluster._centres import CentreClustering
from briskit.cluster._lloyd import lloyd, require_no_overflow
from briskit.cluster._points import DensePoints, SparsePoints, matrix_points


class _Cluster(NamedTuple):
    rows: np.ndarray
    centre: np.ndarray
    inertia: float
    weight: float
    scatter: float  # the inertia about its mean, which may be a little off its centre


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
        inertia = require_no_overflow(points.inertia(mean[None]))
        clusters = [_Cluster(np.arange(points.n_rows), mean, inertia, weight, inertia)]
        # Split s puts two clusters, with these centres, in the place of one in the list.
        places = np.empty(self.n_clusters - 1, np.int64)
        centres = np.empty((len(places), 2, X.shape[1]))
        with (
            single_threaded_blas(),
            Progress("Bisecting", len(places) * self.n_init * self.max_iter, self.verbose) as bar,
        ):
            for split in range(len(places)):
                place = max(range(len(clusters)), key=lambda at: self._priority(clusters[at]))
                halves = self._bisect(points, clusters[place], random, bar)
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

    def _bisect(self, whole: Any, cluster: _Cluster, random: Any, bar: Progress) -> list[_Cluster]:
        rows, points = cluster.rows, whole
        if len(rows) < whole.n_rows:
            points = matrix_points(take_rows(whole.X, rows), whole.weights[rows])
        tolerance, tries = self.tol * cluster.scatter / cluster.weight / whole.n_columns, []
        for _ in range(self.n_init):
            seeds = self._seeds(points, points.X, 2, random)
            solution = lloyd(points, seeds, self.max_iter, tolerance, points.X.dtype, bar)
            tries.append((solution.inertia, _halves(points, rows, solution.centres)))
        return min(tries, key=lambda attempt: attempt[0])[1]

    def _labelled(self, X: Any, weights: np.ndarray) -> DensePoints | SparsePoints:
        points, clusters = matrix_points(X, weights), [np.arange(X.shape[0])]
        for place, centres in zip(self._split_places, self._split_centres, strict=True):
            rows = clusters[place]
            sides = points.label(np.ascontiguousarray(centres), rows)
            clusters[place : place + 1] = [rows.compress(sides == half) for half in (0, 1)]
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


def _halves(points: Any, rows: np.ndarray, centres: np.ndarray) -> list[_Cluster]:
    """The two clusters into which `lloyd` has just divided the points."""
    inertias = np.bincount(points.labels, points.weights * points.last_errors, 2)
    weights, sums = np.bincount(points.labels, points.weights, 2), points.totals(2, False)[:, :-2]
    gaps = points.pivot - centres + sums / np.where(weights > 0, weights, np.inf)[:, None]
    scatters = np.maximum(inertias - weights * (gaps * gaps).sum(axis=1), 0)
    parts = [rows.compress(points.labels == half) for half in (0, 1)]
    return list(map(_Cluster, parts, centres, inertias, weights, scatters))


def _labels(clusters: list[np.ndarray]) -> np.ndarray:
    labels = np.empty(sum(map(len, clusters)), np.int32)
    for label, rows in enumerate(clusters):
        labels[rows] = label
    return labels
