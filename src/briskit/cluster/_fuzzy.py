"""Fuzzy c-means."""

import math
from typing import Any, Self

import numpy as np

from briskit._engines.distances.sparse import dense_if_cheap
from briskit._engines.elementary import exp, log
from briskit._engines.rows import shifted
from briskit._runtime.compile import kernel
from briskit._runtime.inputs import check_weights
from briskit._runtime.parameters import number
from briskit._runtime.progress import Progress
from briskit._runtime.random import check_random_state
from briskit._runtime.threads import single_threaded_blas
from briskit.cluster._centres import CentreClustering
from briskit.cluster._lloyd import Solution, mean_variance
from briskit.cluster._points import CentreDistances


@kernel
def _fill_memberships(
    squared: np.ndarray, m: float, memberships: np.ndarray, pulls: np.ndarray, scratch: np.ndarray
) -> None:
    """Memberships u and their powers u**m. Each array has a row for each centre.

    u is proportional to ``(nearest / squared) ** (1 / (m - 1))``. That ratio is at most one, so
    nothing overflows as m nears 1, and a row that lies on a centre belongs to it alone.
    """
    nearest, total, n_rows = scratch[0], scratch[1], squared.shape[1]
    for row in range(n_rows):
        nearest[row], total[row] = math.inf, 0.0
    for c in range(len(squared)):
        for row in range(n_rows):
            nearest[row] = squared[c, row] if squared[c, row] < nearest[row] else nearest[row]
    for c in range(len(squared)):
        for row in range(n_rows):
            ratio = nearest[row] / squared[c, row] if squared[c, row] > nearest[row] else 1.0
            memberships[c, row] = ratio if m == 2 else exp(log(ratio) / (m - 1))
            pulls[c, row] = ratio * memberships[c, row]  # the membership, to the power of m
            total[row] += memberships[c, row]
    for row in range(n_rows):
        nearest[row] = exp(-m * log(total[row]))
    for c in range(len(squared)):
        for row in range(n_rows):
            memberships[c, row] /= total[row]
            pulls[c, row] *= nearest[row]


def _memberships(block: np.ndarray, m: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Squared distances, memberships and their powers, of shape (n_clusters, n_rows)."""
    squared = np.ascontiguousarray(block.T)
    memberships, pulls = np.empty((2, *squared.shape))
    _fill_memberships(squared, float(m), memberships, pulls, np.empty((2, len(block))))
    return squared, memberships, pulls


class FuzzyCMeans(CentreClustering):
    """Soft k-means: each row belongs to every cluster, by memberships u that sum to one.

    It locally minimises ``Σ_rows weight · Σ_clusters u^m · |x - centre|²``.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of centres.
    m : float, default=2.0
        The fuzziness, in (1, 100]. Near 1 this is k-means; large values even memberships out.
    init : {"k-means++", "random"}, array or callable, default="k-means++"
        The start, as in `KMeans`.
    n_init : int, default=1
        How many starts to try, keeping the best.
    max_iter : int, default=300
        The most rounds for each start.
    tol : float, default=1e-8
        Stop when the squared moves of the centres sum to at most this share of the columns' mean
        variance.
    verbose : int, default=0
        Show a progress bar.
    random_state : int or RandomState, default=None
        Fixes the starts.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        The centres.
    memberships_ : ndarray of shape (n_samples, n_clusters)
        `predict_memberships` of the training rows.
    labels_ : ndarray of shape (n_samples,)
        The cluster of each row's greatest membership.
    objective_ : float
        The objective.
    partition_coefficient_ : float
        The mean of ``Σ u²``: 1 for crisp clusters, and 1 / n_clusters for none.
    n_iter_ : int
        The rounds of the best start.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X had any.
    """

    _rules = {**CentreClustering._rules, "m": number(1, 100, "(]")}

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        m: float = 2.0,
        init: Any = "k-means++",
        n_init: int = 1,
        max_iter: int = 300,
        tol: float = 1e-8,
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.m = m
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the centres. A row of weight zero shapes nothing, but gets memberships."""
        X, points = self._start_fit(X, sample_weight)
        n_starts, random = self._count_starts(), check_random_state(self.random_state)
        with (
            single_threaded_blas(),
            Progress("Fuzzy c-means", n_starts * self.max_iter, self.verbose) as bar,
        ):
            tolerance = self.tol * mean_variance(points)
            starts = (
                self._seeds(points, points.X, self.n_clusters, random) for _ in range(n_starts)
            )
            tries = [self._iterate(points, seeds, tolerance, bar) for seeds in starts]
        best = min(tries, key=lambda solution: solution.inertia)
        self.cluster_centers_, self.n_iter_ = best.centres.astype(X.dtype), best.n_iter
        weights = check_weights(sample_weight, X.shape[0])
        self.memberships_, self.objective_ = self._measure(dense_if_cheap(X), weights)
        self.labels_ = self.memberships_.argmax(axis=1).astype(np.int32)
        crispness = np.square(self.memberships_).sum(axis=1)
        self.partition_coefficient_ = float(np.average(crispness, weights=weights))
        return self

    def _iterate(
        self, points: Any, centres: np.ndarray, tolerance: float, bar: Progress
    ) -> Solution:
        def totals(rows: slice, block: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
            squared, _, pulls = _memberships(block, self.m)
            pulls *= points.weights[rows]
            sums = pulls @ shifted(points.X[rows], points.pivot)
            return sums, pulls.sum(axis=1, keepdims=True), np.vdot(pulls, squared)

        for n_iter in range(1, self.max_iter + 1):
            parts = CentreDistances(points.X, centres).map(totals)
            sums, mass, objective = map(sum, zip(*parts, strict=True))
            old, offsets = centres, centres - points.pivot
            centres = points.pivot + np.divide(sums, mass, out=offsets, where=mass > 0)
            bar.advance(status=f"objective {objective:.6g}")
            if n_iter == self.max_iter or np.square(centres - old).sum() <= tolerance:
                break
        bar.advance(self.max_iter - n_iter)
        return Solution(centres, objective, n_iter)

    def _measure(self, X: Any, weights: np.ndarray) -> tuple[np.ndarray, float]:
        """The memberships and the objective of checked rows."""
        out = np.empty((X.shape[0], len(self.cluster_centers_)))

        def objective(rows: slice, block: np.ndarray) -> float:
            squared, memberships, pulls = _memberships(block, self.m)
            out[rows] = memberships.T
            return np.einsum("ci,ci,i", pulls, squared, weights[rows])

        return out, float(sum(CentreDistances(X, self.cluster_centers_).map(objective)))

    def _predict(self, X: Any) -> np.ndarray:
        return self._measure(X, np.ones(X.shape[0]))[0].argmax(axis=1).astype(np.int32)

    def predict_memberships(self, X: Any) -> np.ndarray:
        """The memberships of each row, of shape (n_samples, n_clusters)."""
        X = self._new_rows(X)
        return self._measure(X, np.ones(X.shape[0]))[0]

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the objective."""
        X = self._new_rows(X)
        return -self._measure(X, check_weights(sample_weight, X.shape[0]))[1]
