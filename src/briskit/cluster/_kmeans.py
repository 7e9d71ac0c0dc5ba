"""k-means."""

import math
from typing import Any, Self

import numpy as np

from briskit._runtime.parameters import BOOLEAN, integer, one_of
from briskit._runtime.progress import Progress
from briskit._runtime.random import check_random_state
from briskit._runtime.threads import single_threaded_blas
from briskit.cluster._centres import CentreClustering
from briskit.cluster._lloyd import lloyd, mean_variance


class KMeans(CentreClustering):
    """k centres that locally minimise the inertia, ``Σ weight · |x - nearest centre|²``.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of centres.
    init : {"k-means++", "random"}, array or callable, default="k-means++"
        The start: rows drawn to be far apart, rows drawn by weight, an array of shape
        (n_clusters, n_features), or ``init(X, n_clusters, random_state)``.
    n_init : int or "auto", default="auto"
        How many starts to try, keeping the best. "auto" is 10 for "random" or a callable, else 1.
    max_iter : int, default=300
        The most rounds for each start.
    tol : float, default=1e-4
        Stop when the squared moves of the centres sum to at most this share of the columns' mean
        variance.
    verbose : int, default=0
        Show a progress bar.
    random_state : int or RandomState, default=None
        Fixes the starts.
    copy_x : bool, default=True
        A hint only: X is never changed.
    algorithm : {"lloyd", "elkan"}, default="lloyd"
        A hint only: Lloyd's rounds are always shortened by Hamerly's bounds.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        The centres.
    labels_ : ndarray of shape (n_samples,)
        Each row's nearest centre.
    inertia_ : float
        The objective.
    n_iter_ : int
        The rounds of the best start.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X had any.
    """

    _rules = {
        **CentreClustering._rules,
        "n_init": one_of("auto") | integer(1),
        "copy_x": BOOLEAN,
        "algorithm": one_of("lloyd", "elkan"),
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: int = 0,
        random_state: Any = None,
        copy_x: bool = True,
        algorithm: str = "lloyd",
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state
        self.copy_x = copy_x
        self.algorithm = algorithm

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the centres. A row of weight zero shapes nothing, but gets a label."""
        X, points = self._start_fit(X, sample_weight)
        labels = self._fit_points(points, points.X, X.dtype)
        self._warn_if_too_few(labels)
        self.labels_ = labels if points.n_rows == X.shape[0] else self._predict(X)
        return self

    def _fit_points(self, points: Any, X: Any, dtype: np.dtype) -> Any:
        """Fit any `Points`, and return their `labels` from the best start."""
        n_starts, random = self._count_starts(), check_random_state(self.random_state)
        least = math.inf
        with (
            single_threaded_blas(),
            Progress("k-means", n_starts * self.max_iter, self.verbose) as progress,
        ):
            tolerance = self.tol * mean_variance(points)
            for _ in range(n_starts):
                seeds = self._seeds(points, X, self.n_clusters, random)
                solution = lloyd(points, seeds, self.max_iter, tolerance, dtype, progress)
                if solution.inertia < least * (1 - 1e-12):  # by more than rounding
                    least, best, labels = solution.inertia, solution, points.labels
        self.cluster_centers_ = best.centres.astype(dtype)
        self.inertia_, self.n_iter_ = best.inertia, best.n_iter
        return labels
