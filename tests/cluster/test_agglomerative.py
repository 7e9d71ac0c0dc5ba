import tracemalloc

import numpy as np
import pytest
import sklearn.cluster
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist
from sklearn.neighbors import kneighbors_graph
from sklearn.utils.estimator_checks import parametrize_with_checks

from briskit.cluster import AgglomerativeClustering
from tests.support import reloaded

LINKAGES = ["ward", "complete", "average", "single"]


def rows(n_rows, width):
    return np.random.default_rng(width).normal(size=(n_rows, width))


@parametrize_with_checks([AgglomerativeClustering()])
def test_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize("linkage", LINKAGES)
@pytest.mark.parametrize("shape", [(2, 1), (33, 1), (700, 3), (300, 40), (90, 200)])
def test_same_tree_as_scipy(linkage, shape):
    X = rows(*shape)
    model = AgglomerativeClustering(linkage=linkage).fit(X)
    assert_allclose(model.linkage_matrix_, hierarchy.linkage(X, linkage))


@pytest.mark.parametrize("linkage", LINKAGES[1:])
@pytest.mark.parametrize("metric", ["cityblock", "cosine", "canberra"])
def test_other_metrics(linkage, metric):
    X = rows(60, 4)
    for data, name in [(X, metric), (cdist(X, X, metric), "precomputed")]:
        model = AgglomerativeClustering(linkage=linkage, metric=name).fit(data)
        assert_allclose(model.linkage_matrix_, hierarchy.linkage(X, linkage, metric))


def test_textbook_five_points():
    X = np.random.RandomState(123).random_sample((5, 3)) * 10
    model = reloaded(AgglomerativeClustering(3, linkage="complete").fit(X))
    assert_allclose(model.linkage_matrix_[:, 2], [3.83539555, 4.34707339, 5.89988504, 8.31659367])
    assert_array_equal(model.labels_, [1, 0, 0, 2, 1])
    by_height = AgglomerativeClustering(None, linkage="complete", distance_threshold=5).fit(X)
    assert_array_equal(by_height.labels_, model.labels_)


@pytest.mark.parametrize("linkage", LINKAGES)
def test_units_offsets_and_ties(linkage):
    X = np.round(rows(400, 2) * 4)
    plain = AgglomerativeClustering(linkage=linkage).fit(X).linkage_matrix_
    assert hierarchy.is_valid_linkage(plain)
    moved = AgglomerativeClustering(linkage=linkage).fit((X + 2**40) * 2.0**-70).linkage_matrix_
    assert_array_equal(moved * [1, 1, 2.0**70, 1], plain)
    same = AgglomerativeClustering(linkage=linkage).fit(np.ones((50, 2)))
    assert not same.linkage_matrix_[:, 2].any()


@pytest.mark.parametrize("linkage", LINKAGES)
def test_connectivity(linkage):
    X = rows(120, 2)
    options = {
        "linkage": linkage,
        "connectivity": kneighbors_graph(X, 8),
        "compute_distances": True,
    }
    ours = AgglomerativeClustering(4, **options).fit(X)
    assert_allclose(
        ours.distances_, sklearn.cluster.AgglomerativeClustering(4, **options).fit(X).distances_
    )


def test_separate_parts_are_joined():
    with pytest.warns(UserWarning, match="connected components"):
        model = AgglomerativeClustering(connectivity=np.eye(3)).fit([[0], [1], [9]])
    assert_array_equal(model.labels_, [0, 0, 1])
    assert model.n_connected_components_ == 3


@pytest.mark.parametrize("linkage", ["ward", "single"])
def test_memory_is_linear(linkage):
    X, model = rows(6000, 3), AgglomerativeClustering(linkage=linkage)
    model.fit(X[:50])
    tracemalloc.start()
    model.fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * X.nbytes


def test_matrix_that_cannot_fit_is_refused():
    with pytest.raises(MemoryError, match="linkage='ward' or 'single'"):
        AgglomerativeClustering(linkage="average").fit(np.zeros((3_000_000, 1)))
