"""Clustering, silhouettes and t-SNE."""

import pkgutil
from functools import partial

import numpy as np
from sklearn.decomposition import PCA
from sklearn.manifold import trustworthiness

from benchmarks import datasets
from benchmarks.workload import Contender, Workload, model


def contenders(path, *, intelex=True, **parameters):
    roots = {"briskit": "briskit", "scikit-learn": "sklearn", "intelex": "sklearnex"}
    if not intelex:
        del roots["intelex"]
    return {name: model(f"{root}.{path}", **parameters) for name, root in roots.items()}


def function(path, run, quality=None):
    return Contender(lambda: pkgutil.resolve_name(path), run, quality)


def standardised_flights(n_rows=None, columns=datasets.FLIGHT_COLUMNS):
    data = datasets.flights(columns=columns)
    X = data.X[:n_rows]
    return data._replace(X=(X - X.mean(axis=0)) / X.std(axis=0))


def mnist_components():
    data = datasets.mnist(8000)
    return data._replace(X=PCA(50, random_state=0).fit_transform(data.X))


def fit(clustering, data):
    return clustering.fit(data.X)


def fit_from_first_rows(kmeans, data):
    return kmeans.set_params(init=data.X[: kmeans.n_clusters]).fit(data.X)


def inertia(kmeans, result, data):
    return float(np.square(data.X - kmeans.cluster_centers_[kmeans.labels_], dtype=float).sum())


def kmeans(name, title, data, run, **parameters):
    peers = contenders("cluster.KMeans", **parameters)
    return Workload(f"kmeans-{name}", title, data, peers, run, quality=inertia, metric="inertia")


def fuzzy_objective(centres, X):
    squared = np.square(X[:, None] - centres).sum(axis=2)
    return float((1 / (1 / squared).sum(axis=1)).sum())


def fuzzy_from_first_rows(cmeans, data):
    start = 1 / (np.square(data.X - data.X[:8, None]).sum(axis=2) + 1e-300)
    return cmeans(data.X.T, 8, 2.0, error=0, maxiter=50, init=start / start.sum(axis=0))[0]


WORKLOADS = [
    kmeans(
        "mnist",
        "KMeans, k=30, 48,000 MNIST, given start, up to 100 rounds",
        datasets.mnist,
        fit_from_first_rows,
        n_clusters=30,
        max_iter=100,
    ),
    kmeans(
        "flights",
        "KMeans, k=64, flights standardised, given start, up to 100 rounds",
        standardised_flights,
        fit_from_first_rows,
        n_clusters=64,
        max_iter=100,
    ),
    kmeans("letter", "KMeans, k=26, letter", datasets.letter, fit, n_clusters=26, random_state=0),
    kmeans("iris", "KMeans, k=3, iris", datasets.iris, fit, n_clusters=3, random_state=0),
    Workload(
        "fuzzy-flights",
        "Fuzzy c-means, 8 clusters, 50,000 flights standardised, given start, 50 rounds",
        partial(standardised_flights, 50_000),
        {
            "briskit": model("briskit.cluster.FuzzyCMeans", tol=0, max_iter=50),
            "scikit-fuzzy": function("skfuzzy.cmeans", fuzzy_from_first_rows),
        },
        run=lambda fuzzy, data: fit_from_first_rows(fuzzy, data).cluster_centers_,
        quality=lambda _, centres, data: fuzzy_objective(centres, data.X),
        metric="objective",
    ),
    Workload(
        "dbscan-flights",
        "DBSCAN eps=0.1, min_samples=10, 100,000 flights, 3 columns standardised",
        partial(standardised_flights, 100_000, ["sched_dep_time", "dep_delay", "distance"]),
        {
            **contenders("cluster.DBSCAN", eps=0.1, min_samples=10, n_jobs=-1),
            "dbscan": function("dbscan.DBSCAN", lambda dbscan, data: dbscan(data.X, 0.1, 10)[0]),
        },
        run=lambda dbscan, data: dbscan.fit_predict(data.X),
        quality=lambda _, labels, data: float(np.count_nonzero(labels < 0)),
        metric="noise rows",
    ),
    Workload(
        "ward-california",
        "Ward, 16,000 california",
        lambda: datasets.california().head(16_000),
        {
            **contenders("cluster.AgglomerativeClustering", intelex=False, compute_distances=True),
            "fastcluster": function(
                "fastcluster.linkage_vector", lambda link, data: link(data.X, "ward")[:, 2]
            ),
        },
        run=lambda ward, data: ward.fit(data.X).distances_,
        quality=lambda _, heights, data: float(heights.sum()),
        metric="sum of heights",
    ),
    Workload(
        "silhouette-adult",
        "silhouette_score, 20,000 adult one-hot",
        lambda: datasets.adult("one-hot").head(20_000),
        {
            name: function(f"{root}.metrics.silhouette_score", None)
            for name, root in [("briskit", "briskit"), ("scikit-learn", "sklearn")]
        },
        run=lambda score, data: score(data.X, data.y),
        quality=lambda _, score, data: score,
        metric="silhouette",
    ),
    Workload(
        "tsne-mnist",
        "TSNE, 8,000 MNIST in 50 components",
        mnist_components,
        contenders("manifold.TSNE", random_state=0, n_jobs=-1),
        run=lambda tsne, data: tsne.fit_transform(data.X),
        quality=lambda _, embedding, data: trustworthiness(data.X, embedding),
        metric="trustworthiness",
    ),
]
