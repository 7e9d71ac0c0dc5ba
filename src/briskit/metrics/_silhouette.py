"""Silhouettes, from blocks of distances that are summed and dropped."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils import check_array, check_consistent_length, column_or_1d

from briskit._engines.distances.checks import check_precomputed
from briskit._engines.distances.metric import METRIC, Metric
from briskit._engines.distances.pairwise import Pairwise, batches
from briskit._runtime.compile import kernel
from briskit._runtime.inputs import canonical_sparse
from briskit._runtime.parameters import NONE, RANDOM_STATE, check_parameters, integer
from briskit._runtime.random import check_random_state
from briskit._runtime.state import FLOATS
from briskit._runtime.threads import parallel_map

_RULES = {"metric": METRIC, "sample_size": integer(1) | NONE, "random_state": RANDOM_STATE}


@kernel(reassociate=True)
def _fill_silhouettes(
    block: np.ndarray, squared: bool, starts: np.ndarray, own: np.ndarray, out: np.ndarray
) -> None:
    """From each query's distances to all rows, which are sorted by cluster."""
    for q in range(len(block)):
        inside, outside = 0.0, np.inf
        for cluster in range(len(starts) - 1):
            members, total = block[q][starts[cluster] : starts[cluster + 1]], 0.0
            for i in range(len(members)):
                total += np.sqrt(members[i]) if squared else members[i]
            if cluster == own[q]:
                inside = total / (len(members) - 1) if len(members) > 1 else np.nan
            else:
                outside = min(outside, total / len(members))
        silhouette = (outside - inside) / max(inside, outside)
        out[q] = 0.0 if np.isnan(silhouette) else silhouette


def _checked(X: Any, labels: Any, metric: Any) -> tuple[Any, np.ndarray]:
    finite = "allow-nan" if metric == "nan_euclidean" else True
    X = check_array(X, accept_sparse="csr", dtype=list(FLOATS), order="C", ensure_all_finite=finite)
    labels = column_or_1d(labels)
    check_consistent_length(X, labels)
    if metric == "precomputed":
        check_precomputed(X, square=True)
        if X.diagonal().max() > 100 * np.finfo(X.dtype).eps * X.max():
            raise ValueError(
                "The precomputed distance matrix contains non-zero elements on the diagonal. "
                "Use np.fill_diagonal(X, 0)."
            )
    return canonical_sparse(X) if sp.issparse(X) else X, labels


def _silhouettes(X: Any, labels: np.ndarray, metric: Metric) -> np.ndarray:
    _, clusters, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    if not 1 < len(sizes) < len(labels):
        raise ValueError(
            f"Number of labels is {len(sizes)}. Valid values are 2 to n_samples - 1 (inclusive)"
        )
    order, starts = np.argsort(clusters, kind="stable"), np.r_[0, np.cumsum(sizes)]
    precomputed, squared = metric.name == "precomputed", metric.name in ("euclidean", "l2")
    rows = X if precomputed else metric.embed(X[order])
    pairwise, own, values = Pairwise(rows, metric), clusters[order], np.empty(len(labels))

    def measure(batch: slice) -> None:
        if precomputed:
            block = rows[order[batch]][:, order]
            block = np.ascontiguousarray(block.toarray() if sp.issparse(X) else block, np.float64)
        else:
            block = pairwise.padded(pairwise.X[batch])
            block[:, len(labels) :] = 0
        np.fill_diagonal(block[:, batch], 0)
        block = block if squared else metric.expand(block)
        _fill_silhouettes(block, squared, starts, own[batch], values[batch])

    parallel_map(measure, batches(len(labels), pairwise.batch_size))
    return values[np.argsort(order)]


def silhouette_samples(
    X: Any, labels: Any, *, metric: Any = "euclidean", **kwds: Any
) -> np.ndarray:
    """How well each row sits in its cluster, from -1 to 1, in memory linear in the rows.

    The silhouette is ``(b - a) / max(a, b)``, where a is the row's mean distance to the rest of
    its cluster and b is that to the nearest other cluster. A row alone in its cluster has 0.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The rows or, with ``metric="precomputed"``, their distances.
    labels : array-like of shape (n_samples,)
        Each row's cluster.
    metric : str or callable, default="euclidean"
        As in `NearestNeighbors`.
    **kwds
        Options of the metric.

    Returns
    -------
    ndarray of shape (n_samples,)
    """
    check_parameters("silhouette_samples", _RULES, {"metric": metric})
    kwds.pop("n_jobs", None)  # a hint: it cannot change the result
    return _silhouettes(*_checked(X, labels, metric), Metric(metric, None, kwds))


def silhouette_score(
    X: Any,
    labels: Any,
    *,
    metric: Any = "euclidean",
    sample_size: int | None = None,
    random_state: Any = None,
    **kwds: Any,
) -> float:
    """The mean of `silhouette_samples`.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The rows or, with ``metric="precomputed"``, their distances.
    labels : array-like of shape (n_samples,)
        Each row's cluster.
    metric : str or callable, default="euclidean"
        As in `NearestNeighbors`.
    sample_size : int, default=None
        Use only this many rows, drawn at random. The time grows with the square of the rows.
    random_state : int or RandomState, default=None
        Fixes that draw.
    **kwds
        Options of the metric.

    Returns
    -------
    float
    """
    given = {"metric": metric, "sample_size": sample_size, "random_state": random_state}
    check_parameters("silhouette_score", _RULES, given)
    if sample_size is not None:
        X, labels = _checked(X, labels, metric)
        drawn = check_random_state(random_state).permutation(len(labels))[:sample_size]
        X, labels = X[drawn][:, drawn] if metric == "precomputed" else X[drawn], labels[drawn]
    return float(silhouette_samples(X, labels, metric=metric, **kwds).mean())
