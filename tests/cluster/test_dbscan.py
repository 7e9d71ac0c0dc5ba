import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.cluster
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs
from sklearn.utils.estimator_checks import parametrize_with_checks

from briskit.cluster import DBSCAN
from briskit.neighbors import NearestNeighbors
from tests.support import reloaded


def blobs(width):
    return make_blobs(700, width, centers=9, cluster_std=np.linspace(0.5, 2, 9), random_state=0)[0]


@parametrize_with_checks([DBSCAN()])
def test_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize("width", [1, 2, 12])
@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "chebyshev", "minkowski", "canberra"])
def test_same_clusters_as_the_textbook(width, metric):
    X = blobs(width)
    distances = cdist(X, X, metric, **({"p": 3} if metric == "minkowski" else {}))
    eps = 1.0001 * np.median(np.sort(distances)[:, 6])
    expected = sklearn.cluster.DBSCAN(eps, min_samples=7, metric="precomputed").fit(distances)
    for data, name in [(X, metric), (distances, "precomputed")]:
        model = DBSCAN(eps, min_samples=7, metric=name, p=3).fit(data)
        assert_array_equal(model.labels_, expected.labels_)
        assert_array_equal(model.core_sample_indices_, expected.core_sample_indices_)
        assert_array_equal(reloaded(model).predict(data), model.labels_)


def test_core_border_and_noise():
    model = DBSCAN(1, min_samples=3).fit([[0], [1], [2], [9]])
    assert_array_equal(model.labels_, [0, 0, 0, -1])
    assert_array_equal(model.core_sample_indices_, [1])
    assert_array_equal(model.border_sample_indices_, [0, 2])
    assert_array_equal(model.predict([[1.5], [2.5]]), [0, -1])
    assert_array_equal(reloaded(DBSCAN().fit([[0], [9]])).predict([[0]]), [-1])


@pytest.mark.parametrize(("width", "eps"), [(2, 0.5), (12, 3.5)])
def test_weights_offsets_and_sparse_input(width, eps):
    X, weights = blobs(width), np.random.default_rng(0).integers(0, 3, 700)
    expected = DBSCAN(eps).fit(X.repeat(weights, axis=0)).predict(X)
    assert expected.max() > 3
    graph = NearestNeighbors(radius=eps).fit(X).radius_neighbors_graph(mode="distance")
    for model, data in [
        (DBSCAN(eps), X + 1.75e9),
        (DBSCAN(eps * 1e-19), X * 1e-19),
        (DBSCAN(eps), sp.hstack([sp.csr_array(X), sp.csr_array((700, 2000))])),
        (DBSCAN(eps, metric="precomputed"), graph),
    ]:
        assert_array_equal(model.fit_predict(data, sample_weight=weights), expected)


@pytest.mark.parametrize(("shape", "most_bytes"), [((100_000, 2), 2e7), ((4000, 40), 1.5e8)])
def test_memory_is_linear_when_all_rows_are_neighbors(shape, most_bytes):
    X = np.random.default_rng(0).uniform(0, 0.01, shape)
    DBSCAN().fit(X[:100])
    tracemalloc.start()
    labels = DBSCAN().fit_predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert not labels.any()
    assert peak < most_bytes
