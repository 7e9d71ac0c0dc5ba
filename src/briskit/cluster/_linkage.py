"""Building the whole tree of merges, by the route that each linkage allows."""

import heapq
from typing import Any

import numpy as np

from briskit._engines.distances.direct import BLOCK, to_blocks
from briskit._engines.distances.kd_tree import build_tree
from briskit._engines.distances.metric import Metric
from briskit._engines.distances.pairwise import Pairwise, batches
from briskit._engines.rows import shifted, typical_row
from briskit._runtime.memory import memory_limit
from briskit._runtime.progress import Progress
from briskit._runtime.threads import parallel_map
from briskit.cluster._connected import connected_merges
from briskit.cluster._merges import (
    AVERAGE,
    COMPLETE,
    WARD,
    matrix_merges,
    name_nodes,
    new_chain,
    spanning_merges,
    ward_merges,
)


def linkage_matrix(
    X: np.ndarray, linkage: str, metric_name: Any, connectivity: Any, verbose: int
) -> np.ndarray:
    """SciPy's linkage matrix: two nodes, the height and the size of each merge."""
    metric = Metric(metric_name)
    rows = metric.embed(X)
    if metric.power is not None and not np.ptp(rows, axis=0).max() < 1e140:
        raise ValueError("X holds values so large that their squares overflow. Rescale it.")
    with Progress("Merging", len(X) - 1, verbose) as progress:
        if connectivity is not None:
            merges = connected_merges(rows, linkage, metric, connectivity, progress)
        elif linkage == "ward" and not _is_wide(rows):
            merges = _ward(rows, progress)
        elif linkage == "single":
            merges = (_general_prim if metric.power is None else _prim)(rows, metric, progress)
        else:
            merges = _from_matrix(rows, linkage, metric, progress)
    if connectivity is None:
        merges = merges[np.argsort(merges[:, 2], kind="stable")]
    result = np.empty((len(merges), 4))
    name_nodes(merges, np.arange(2 * len(X) - 1), result)
    return result


def _is_wide(X: np.ndarray) -> bool:
    """Whether distances are slow to measure again, and all of them take no more than twice X."""
    return X.shape[1] >= max(64, len(X) / 4)


def _ward(X: np.ndarray, progress: Progress) -> np.ndarray:
    """Keep only centroids and sizes, in a k-d tree that is rebuilt as they thin out."""
    merges, done = np.empty((len(X) - 1, 3)), 0
    centroids, sizes, rows = shifted(X, typical_row(X)), np.ones(len(X)), np.arange(len(X))
    while len(rows) > 1:
        tree = build_tree(centroids)
        centroids, sizes = centroids[tree.rows], sizes[tree.rows]
        tree = tree._replace(rows=rows[tree.rows])
        stop = done + len(rows) // 3 if len(rows) > 256 else len(merges)
        chain = new_chain(len(rows))
        while done < stop:
            count = ward_merges(tree, centroids, sizes, chain, np.empty(BLOCK), merges[done:stop])
            done += count
            progress.advance(count)
        left = sizes > 0
        centroids, sizes, rows = centroids[left], sizes[left], tree.rows[left]
    return merges


def _prim(X: np.ndarray, metric: Metric, progress: Progress) -> np.ndarray:
    blocks, merges, done = to_blocks(X), np.empty((len(X) - 1, 3)), 0
    table, scratch = np.full((3, len(blocks) * BLOCK), np.inf), np.empty(BLOCK + X.shape[1])
    table[0] = np.arange(table.shape[1])
    while done < len(merges):
        count = spanning_merges(blocks, metric.power, table, scratch, merges[done:])
        done += count
        progress.advance(count)
    merges[:, 2] = metric.expand(merges[:, 2])
    return merges


def _finite(distances: np.ndarray) -> np.ndarray:
    if not np.isfinite(distances).all():
        raise ValueError("The metric gave a distance that is NaN or infinite.")
    return distances


def _general_prim(X: np.ndarray, metric: Metric, progress: Progress) -> np.ndarray:
    pairwise, merges, row = Pairwise(X, metric), np.empty((len(X) - 1, 3)), 0
    gaps, links, outside = np.full(len(X), np.inf), np.zeros(len(X)), np.ones(len(X), bool)
    for merge in merges:
        outside[row], gaps[row] = False, np.inf
        distances = _finite(pairwise(X[row : row + 1])[0])
        nearer = outside & (distances < gaps)
        gaps[nearer], links[nearer] = distances[nearer], row
        row = int(gaps.argmin())
        merge[:] = links[row], row, gaps[row]
        progress.advance()
    return merges


def _from_matrix(X: np.ndarray, linkage: str, metric: Metric, progress: Progress) -> np.ndarray:
    n_rows = len(X)
    n_pairs = n_rows * (n_rows - 1) // 2
    if 8 * n_pairs > 0.75 * memory_limit():
        raise MemoryError(
            f"{linkage.capitalize()} linkage needs every distance among the {n_rows:,} rows, which "
            f"would take {8 * n_pairs / 2**30:,.0f} GiB. Use linkage='ward' or 'single', whose "
            "memory is linear, or BisectingKMeans, or a sample of the rows."
        )
    triangle, pairwise = np.empty(n_pairs), Pairwise(X, metric)
    code = {"complete": COMPLETE, "average": AVERAGE, "ward": WARD}[linkage]

    def fill(batch: slice) -> None:
        # A precomputed matrix is read above its diagonal, as SciPy reads it.
        block = pairwise((X.T if metric.name == "precomputed" else X)[batch])
        block = block[:, : batch.stop]
        block = _finite(block if code == WARD else metric.expand(block))
        for row, distances in enumerate(block, batch.start):
            triangle[row * (row - 1) // 2 : row * (row + 1) // 2] = distances[:row]

    parallel_map(fill, batches(n_rows, pairwise.batch_size))
    merges, done = np.empty((n_rows - 1, 3)), 0
    sizes, active, chain = np.ones(n_rows), np.arange(n_rows), new_chain(n_rows)
    while done < len(merges):
        left = active[: n_rows - done]
        count = matrix_merges(triangle, code, sizes, left, chain, merges[done:])
        done += count
        progress.advance(count)
    if code == WARD:
        merges[:, 2] = np.sqrt(merges[:, 2])
    return merges


def cut_tree(children: np.ndarray, n_clusters: int) -> np.ndarray:
    """Each row's cluster before the last ``n_clusters - 1`` merges, numbered as in scikit-learn."""
    n_rows = len(children) + 1
    tops = [-(2 * n_rows - 2)]  # a heap, with the latest node first
    for left, right in children[::-1][: n_clusters - 1].tolist():
        heapq.heappush(tops, -left)
        heapq.heappushpop(tops, -right)
    above, n_kept = np.arange(2 * n_rows - 1), n_rows - n_clusters
    above[children[:n_kept]] = n_rows + np.arange(n_kept)[:, None]
    for _ in range(n_rows.bit_length()):  # each pass doubles how far up a node points
        above = above[above]
    labels = np.empty(len(above), np.intp)
    labels[-np.array(tops)] = np.arange(n_clusters)
    return labels[above[:n_rows]]
