"""k-means++ seeding and Lloyd's algorithm, written against a small view of the data.

Nothing here touches a row. What `Points` reports are sums or short lists, which merge across
partitions, so the same loops serve one matrix and rows that are spread over many machines.
"""

import math
from typing import NamedTuple, Protocol

import numpy as np

from briskit._runtime.progress import Progress


class Points(Protocol):
    """Rows of positive weight. They remember their seeds, or their labels, between calls."""

    n_rows: int
    n_columns: int

    @property
    def pivot(self) -> np.ndarray:
        """A typical row. Sums are taken about it, so that offsets cost no digits."""

    def reset(self) -> None:
        """Forget all seeds, and put every row in cluster 0."""

    def sample(self, random: np.random.RandomState, count: int) -> np.ndarray:
        """Different rows, drawn in proportion to their weights."""

    def draw(self, quantiles: np.ndarray) -> np.ndarray:
        """The rows at these quantiles of weight, times squared distance to the seeds if any."""

    def potentials(self, candidates: np.ndarray) -> np.ndarray:
        """For each candidate, the inertia of the seeds if it joined them."""

    def add_seed(self, candidates: np.ndarray, chosen: int) -> None:
        """Make a seed of one of the candidates that `potentials` has just tried."""

    def assign(self, centres: np.ndarray) -> int:
        """Label each row with its nearest centre. Return how many changed: at first, all."""

    def totals(self, n_clusters: int, afresh: bool) -> np.ndarray:
        """For each cluster: the weighted sums of ``row - pivot``, the weight and the row count.

        Unless `afresh`, they may be updated from the last ones, and carry their rounding.
        """

    def farthest(self, centres: np.ndarray, count: int) -> tuple[np.ndarray, ...]:
        """Squared distances, values, weights and labels of the rows farthest from their centres."""

    def inertia(self, centres: np.ndarray) -> float:
        """The weighted sum of squared distances from rows to the centres of their labels."""


class Solution(NamedTuple):
    centres: np.ndarray
    inertia: float
    n_iter: int


def mean_variance(points: Points) -> float:
    """The mean of the columns' weighted variances, which is the unit of `tol`."""
    points.reset()
    totals = points.totals(1, afresh=True)
    weight = totals[0, -2]
    inertia = points.inertia(points.pivot + totals[:, :-2] / weight)
    return require_no_overflow(inertia) / weight / points.n_columns


def require_no_overflow(inertia: float) -> float:
    if not math.isfinite(inertia):
        raise ValueError("X holds values so large that their squares overflow. Rescale it.")
    return inertia


def kmeans_plus_plus(points: Points, n_clusters: int, random: np.random.RandomState) -> np.ndarray:
    """Draw a few rows in proportion to their squared distance from the seeds, and keep the best."""
    points.reset()
    seeds = np.empty((n_clusters, points.n_columns))
    for count in range(n_clusters):
        n_trials = 2 + int(math.log(n_clusters)) if count else 1
        candidates = points.draw(random.random_sample(n_trials))
        chosen = int(points.potentials(candidates).argmin())
        points.add_seed(candidates, chosen)
        seeds[count] = candidates[chosen]
    return seeds


def _means(points: Points, centres: np.ndarray, afresh: bool) -> np.ndarray:
    """The mean of each cluster. An empty one takes over a row that is far from its centre."""
    totals = points.totals(len(centres), afresh)
    if totals[:, -2:].min() > 0:
        return points.pivot + totals[:, :-2] / totals[:, -2:-1]
    totals, empty = points.totals(len(centres), True).copy(), np.flatnonzero(totals[:, -1] == 0)
    outliers = points.farthest(centres, len(empty))
    for cluster, error, row, weight, label in zip(empty, *outliers, strict=False):
        if error > 0 and totals[label, -1] > 1:
            totals[cluster] = np.r_[weight * (row - points.pivot), weight, 1]
            totals[label] -= totals[cluster]
    means, filled = centres.copy(), totals[:, -2] > 0
    means[filled] = points.pivot + totals[filled, :-2] / totals[filled, -2:-1]
    return means


def lloyd(
    points: Points,
    centres: np.ndarray,
    max_iter: int,
    tolerance: float,
    dtype: np.dtype,
    progress: Progress,
) -> Solution:
    """Alternate labels and means until no label changes, or the centres all but stop.

    The final centres are rounded to `dtype`, and the points are left labelled by those.
    """
    points.reset()
    for n_iter in range(1, max_iter + 1):
        n_changed = points.assign(centres)
        means = _means(points, centres, afresh=False)
        progress.advance(status=f"{n_changed} rows moved")
        steps = means - centres
        if n_iter == max_iter or n_changed == 0 or np.vdot(steps, steps) <= tolerance:
            break
        centres = means
    progress.advance(max_iter - n_iter)
    centres = _means(points, centres, afresh=True).astype(dtype).astype(np.float64)
    points.assign(centres)
    return Solution(centres, points.inertia(centres), n_iter)
