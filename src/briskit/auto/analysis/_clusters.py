"""Groups of like rows."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from briskit.auto._encoders import NumberEncoder
from briskit.auto._metrics import figure
from briskit.auto.analysis._explore import typed_values
from briskit.tables import ColumnOptions, Schema

_MAX_CLUSTERS = 10
_SEARCHED_ROWS = 50_000
_SILHOUETTE_ROWS = 5000
_MAX_LEVELS = 20
_MAX_PROFILES = 30


@dataclass
class Clustering:
    schema: Schema
    labels: np.ndarray  # 0 for the largest cluster, and so on; -1 for noise
    map: np.ndarray  # the rows on two principal components
    silhouettes: dict[int, float]  # by number of clusters
    verdict: str
    profiles: tuple[list[str], list[list[str]]]


def find_clusters(
    frame: pd.DataFrame,
    method: str = "kmeans",
    n_clusters: int | None = None,
    eps: float | None = None,
    columns: ColumnOptions | None = None,
    seed: int = 0,
) -> Clustering:
    """Cluster standardised rows by k-means, with k chosen by silhouette, or by DBSCAN."""
    from briskit.decomposition import PCA

    if (n_clusters is not None and method != "kmeans") or (eps is not None and method != "dbscan"):
        raise ValueError("--clusters goes with --method kmeans, and --eps with --method dbscan.")
    schema = Schema.infer(frame, columns)
    values = typed_values(frame, schema, Counter())
    if values.empty or len(values) < 4:
        raise ValueError(
            "Clustering needs four rows, and a column of numbers, dates or categories."
        )
    X = np.hstack([_coordinates(column) for _, column in values.items()])
    order = np.random.default_rng(seed).permutation(len(X))
    if method == "dbscan":
        labels, how = _dbscan(X, order, eps)
        silhouettes: dict[int, float] = {}
    else:
        labels, silhouettes = _kmeans(X, order, n_clusters, seed)
        how = "k-means" + (", with k chosen by silhouette" if n_clusters is None else "")
    sizes = np.bincount(labels + 1)[1:]
    labels = np.append(np.argsort(np.argsort(-sizes, kind="stable")), -1)[labels]

    verdict = f"Found {len(sizes)} cluster{'s' * (len(sizes) != 1)} by {how}."
    if (score := _silhouette(X, labels, order)) > -1:
        strength = "well separated" if score > 0.5 else "distinct but touching"
        strength = strength if score > 0.25 else "only weakly separated, more slices than groups"
        verdict += f" Their silhouette is {score:.2f}: they are {strength}."
    if (labels < 0).any():
        verdict += f" {np.mean(labels < 0):.1%} of the rows are noise, labelled -1."
    plane = PCA(2).fit_transform(X) if X.shape[1] > 1 else np.column_stack([X, labels])
    return Clustering(schema, labels, plane, silhouettes, verdict, _profiles(values, labels))


def _coordinates(column: pd.Series) -> np.ndarray:
    """Columns in which a standard deviation, or a change of category, is a distance of one."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        n_levels = min(len(column.cat.categories), _MAX_LEVELS)
        return (column.cat.codes.to_numpy()[:, None] == np.arange(n_levels)) / np.sqrt(2)
    if column.dtype.kind == "M":
        column = (column - column.min()).dt.total_seconds()
    numbers = column.to_numpy(float)[:, None]
    return NumberEncoder(numbers).scaled(numbers, limit=5)  # so that an outlier is no cluster


def _silhouette(X: np.ndarray, labels: np.ndarray, order: np.ndarray) -> float:
    from briskit.metrics import silhouette_score

    rows = order[labels[order] >= 0][:_SILHOUETTE_ROWS]
    defined = 1 < len(np.unique(labels[rows])) < len(rows)
    return float(silhouette_score(X[rows], labels[rows])) if defined else -1.0


def _kmeans(
    X: np.ndarray, order: np.ndarray, n_clusters: int | None, seed: int
) -> tuple[np.ndarray, dict[int, float]]:
    from briskit.cluster import KMeans

    sample = X[order[:_SEARCHED_ROWS]]
    most = min(len(np.unique(sample, axis=0)), len(sample) - 1)
    if (n_clusters or 2) > most:
        raise ValueError(f"These rows can form at most {most} clusters.")
    models, silhouettes = {}, {}
    for k in [n_clusters] if n_clusters else range(2, min(_MAX_CLUSTERS, most) + 1):
        models[k] = KMeans(k, n_init=5, random_state=seed).fit(sample)
        silhouettes[k] = _silhouette(sample, models[k].labels_, np.arange(len(sample)))
    return models[max(silhouettes, key=silhouettes.__getitem__)].predict(X), silhouettes


def _dbscan(X: np.ndarray, order: np.ndarray, eps: float | None) -> tuple[np.ndarray, str]:
    from briskit.cluster import DBSCAN
    from briskit.neighbors import NearestNeighbors

    min_samples = int(np.clip(2 * X.shape[1], min(len(X), max(5, np.log(len(X)))), min(len(X), 20)))
    if eps is None:  # the knee of the sorted distances to the min_samples-th neighbour
        search = NearestNeighbors(n_neighbors=min_samples).fit(X)
        reach = np.sort(search.kneighbors(X[order[:_SILHOUETTE_ROWS]])[0][:, -1])
        knee = np.argmax(np.linspace(reach[0], reach[-1], len(reach)) - reach)
        eps = max(float(reach[knee]), 1e-6)
    labels = DBSCAN(eps, min_samples=min_samples).fit_predict(X)
    return labels, f"DBSCAN (eps {eps:.3g}, min_samples {min_samples})"


def _traits(values: pd.DataFrame, members: np.ndarray) -> list[tuple[float, str]]:
    """What sets some rows apart in each column, and by how many standard deviations."""
    traits = []
    for name, column in values.items():
        own = column[members]
        if isinstance(column.dtype, pd.CategoricalDtype):
            inside, overall = (part.value_counts(sort=False) / len(part) for part in (own, column))
            level: Any = (inside - overall).idxmax()
            text = f"{name} is {level} in {inside[level]:.0%} (all: {overall[level]:.0%})"
            traits.append((2 * (inside[level] - overall[level]), text))
        elif own.notna().any() and column.max() > column.min():
            show: Any = (lambda time: time.date()) if column.dtype.kind == "M" else figure
            text = f"{name} averages {show(own.mean())} (all: {show(column.mean())})"
            traits.append((abs(own.mean() - column.mean()) / column.std(), text))
    return sorted(traits, reverse=True)


def _profiles(values: pd.DataFrame, labels: np.ndarray) -> tuple[list[str], list[list[str]]]:
    rows = []
    for cluster in range(min(labels.max() + 1, _MAX_PROFILES)):
        members = labels == cluster
        traits = "; ".join(text for _, text in _traits(values, members)[:3])
        rows.append([str(cluster), f"{members.sum():,} ({members.mean():.1%})", traits])
    return ["Cluster", "Rows", "What sets it apart"], rows
