"""Every route of the distance engine against direct subtraction."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from briskit._engines.distances.metric import Metric
from briskit._engines.distances.pairwise import Pairwise
from briskit._engines.distances.search import BlockRoute, NeighborSearch, TileRoute, TreeRoute


def reduced_distances(queries, X, power=2.0):
    total = np.zeros((len(queries), len(X)))
    for a, b in zip(queries.T.astype(float), X.T.astype(float), strict=True):
        gap = np.abs(a[:, None] - b)
        total = np.maximum(total, gap) if power == np.inf else total + gap**power
    return total


def awkward_rows(kind, n_rows, width):
    rng = np.random.default_rng(width)
    X = rng.normal(size=(n_rows, width))
    return {
        "plain": X,
        "ties": np.round(X),
        "copies": X[rng.integers(0, 4, n_rows)],
        "constant": np.full_like(X, 2.5),
        "timestamps": X + 1.75e9,
        "float32": (X + 5000).astype(np.float32),
        "tiny": X * 1e-19,
        "huge": X * 1e100,
        "far groups": X + 1e7 * rng.integers(0, 2, (n_rows, 1)),
        "outliers": X * np.where(np.arange(n_rows) % 97 == 5, 1e40, 1)[:, None],
        "mostly zero": X * (rng.random(X.shape) < 0.1),
    }[kind]


KINDS = ["plain", "ties", "copies", "constant", "timestamps", "float32", "tiny", "huge"]
KINDS += ["far groups", "outliers", "mostly zero"]


def assert_exact(route, queries, X, power):
    expected = reduced_distances(queries, X, power)
    for k in (1, 7, len(X)):
        distances, rows = route.nearest(queries, k)
        assert_array_equal(rows, np.argsort(expected, kind="stable")[:, :k])
        assert_array_equal(distances, np.sort(expected)[:, :k])
    limit = np.sort(expected[0])[20]
    for measure in (True, False):
        query, row, _ = route.within(queries, limit, measure)
        assert_array_equal(np.sort(query * len(X) + row), np.flatnonzero(expected <= limit))


@pytest.mark.parametrize("width", [1, 3, 21])
@pytest.mark.parametrize("kind", KINDS)
def test_tile_and_tree_are_exact(kind, width):
    X = awkward_rows(kind, 440, width)
    assert_exact(TileRoute(X[:419]), X[390:], X[:419], 2.0)
    assert_exact(TreeRoute(X[:419], 2.0, None), X[390:], X[:419], 2.0)


@pytest.mark.parametrize("power", [1.0, 3.0, np.inf])
def test_tree_is_exact_for_other_powers(power):
    X = awkward_rows("ties", 440, 4)
    assert_exact(TreeRoute(X[:419], power, None), X[390:], X[:419], power)


def test_tree_built_by_several_tasks():
    X = awkward_rows("ties", 40_000, 2) + awkward_rows("mostly zero", 40_000, 2)
    rows = NeighborSearch(X, Metric("euclidean")).nearest(X[:20], 6)[1]
    assert_array_equal(rows, np.argsort(reduced_distances(X[:20], X), kind="stable")[:, :6])


@pytest.mark.parametrize("power", [1.0, 2.0])
def test_wide_sparse_rows_are_exact(power):
    X = sp.random_array((200, 1500), density=0.004, rng=0).toarray().round(1)
    X[:, 7] += 1e6
    route = BlockRoute(sp.csr_array(X), Metric("minkowski", power))
    assert route.pairwise.sparse is not None
    assert_exact(route, X[:30], X, power)


@pytest.mark.parametrize("width", [3, 21])
@pytest.mark.parametrize("kind", KINDS)
def test_blocks_of_distances_keep_their_digits(kind, width):
    X = awkward_rows(kind, 203, width)
    block = Pairwise(X, Metric("euclidean"))(X[:9])
    assert_allclose(block, reduced_distances(X[:9], X), rtol=1e-9)


def test_route_follows_the_data():
    rng = np.random.default_rng(0)
    flat = rng.normal(size=(6000, 2)) @ rng.normal(size=(2, 12))
    for X, route in [(flat, TreeRoute), (rng.normal(size=(6000, 12)), TileRoute)]:
        assert isinstance(NeighborSearch(X, Metric("euclidean")).route(X), route)
