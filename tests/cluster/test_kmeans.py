import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.cluster
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.datasets import load_iris, make_blobs
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks

from briskit._runtime.threads import Cancelled, time_limit
from briskit.cluster import BisectingKMeans, FuzzyCMeans, KMeans
from briskit.cluster._points import matrix_points
from tests.support import reloaded, threads

MODELS = [KMeans, BisectingKMeans, FuzzyCMeans]
BLOBS = make_blobs(500, 5, centers=6, cluster_std=3, random_state=0)[0]
RANDOM_STARTS = "The start is drawn by row, so shuffled and repeated rows draw another."


@parametrize_with_checks(
    [model(3, n_init=2) for model in MODELS],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": RANDOM_STARTS,
        "check_sample_weight_equivalence_on_sparse_data": RANDOM_STARTS,
    },
)
def test_contract(estimator, check):
    check(estimator)


def naive_lloyd(X, centres):
    labels = None
    while not np.array_equal(labels, labels := cdist(X, centres).argmin(axis=1)):
        centres = np.array([X[labels == c].mean(axis=0) for c in range(len(centres))])
    return centres, labels


@pytest.mark.parametrize(("width", "k"), [(2, 5), (30, 7), (40, 2), (5, 9), (3, 70)])
def test_bounds_do_not_change_lloyd(width, k):
    X = np.random.default_rng(k).normal(size=(1500, width))
    centres, labels = naive_lloyd(X, X[:k])
    model = KMeans(k, init=X[:k], tol=0).fit(X)
    assert_array_equal(model.labels_, labels)
    assert_allclose(model.cluster_centers_, centres, atol=1e-12)
    assert model.inertia_ == pytest.approx(np.square(X - centres[labels]).sum())
    assert_allclose(model.transform(X), cdist(X, centres), atol=1e-9)


@pytest.mark.parametrize("k", [2, 11])
def test_bounds_do_not_change_lloyd_on_sparse_rows(k):
    rng = np.random.default_rng(k)
    X = np.c_[
        rng.normal(5, size=(900, 2)), rng.random((900, 400)) * (rng.random((900, 400)) < 0.03)
    ]
    centres, labels = naive_lloyd(X, X[:k])
    model = KMeans(k, init=X[:k], tol=0).fit(sp.csr_array(X))
    assert_array_equal(model.labels_, labels)
    assert_array_equal(model.predict(sp.csr_array(X)), labels)
    assert_allclose(model.cluster_centers_, centres, atol=1e-12)


@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_same_seed_as_scikit_learn(init):
    ours = KMeans(6, init=init, random_state=3).fit(BLOBS)
    theirs = sklearn.cluster.KMeans(6, init=init, random_state=3).fit(BLOBS)
    assert_array_equal(ours.labels_, theirs.labels_)
    assert ours.n_iter_ == theirs.n_iter_


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(("scale", "offset"), [(1e-19, 0), (1e12, 0), (1, 1.75e9)])
def test_units_and_offsets(model, scale, offset):
    plain = model(6, random_state=0).fit(BLOBS)
    moved = model(6, random_state=0).fit(BLOBS * scale + offset)
    assert_array_equal(moved.labels_, plain.labels_)
    assert_allclose((moved.cluster_centers_ - offset) / scale, plain.cluster_centers_, atol=1e-5)


def test_float32_rows_go_to_their_nearest_centre():
    X = (BLOBS * 1e-4 + 40.7).astype(np.float32)
    model = KMeans(6, random_state=0).fit(X)
    assert model.cluster_centers_.dtype == np.float32
    assert_array_equal(model.labels_, cdist(X, model.cluster_centers_).argmin(axis=1))


@pytest.mark.parametrize("model", MODELS)
def test_same_bits_on_any_threads(model):
    X, found = np.random.default_rng(0).normal(size=(120_000, 6)), []
    for count in (1, 3):
        with threads(count):
            found.append(model(3, max_iter=4, random_state=0).fit(X).cluster_centers_)
    assert_array_equal(*found)


@pytest.mark.parametrize("model", [KMeans, FuzzyCMeans])
def test_weights_mean_repetition(model):
    weights = np.random.default_rng(0).integers(0, 4, len(BLOBS))
    weighted = model(6, random_state=0).fit(BLOBS, sample_weight=weights)
    repeated = model(6, random_state=0).fit(BLOBS.repeat(weights, axis=0))
    assert_allclose(weighted.cluster_centers_, repeated.cluster_centers_)
    assert_array_equal(weighted.labels_, repeated.predict(BLOBS))


@pytest.mark.parametrize("model", MODELS)
def test_methods_agree_and_survive_a_file(model):
    X = sp.random_array((300, 1000), density=0.02, rng=0, format="csr")
    sparse, dense = (model(4, random_state=0, max_iter=9).fit(rows) for rows in (X, X.toarray()))
    assert_allclose(sparse.cluster_centers_, dense.cluster_centers_, atol=1e-10)
    assert_allclose(sparse.transform(X), dense.transform(X.toarray()))
    assert sparse.score(X) == pytest.approx(dense.score(X.toarray()))
    fitted = model(5, random_state=0).fit(BLOBS)
    assert_array_equal(reloaded(fitted).predict(BLOBS), fitted.labels_)
    assert fitted.predict(BLOBS[7:8]) == fitted.labels_[7]


class TwoPartitions:
    """`Points` that only merges what two halves report."""

    def __init__(self, X):
        self.n_rows, self.n_columns, self.pivot = *X.shape, X[0]
        self.parts = [matrix_points(half, np.ones(len(half)), X[0]) for half in np.split(X, 2)]

    def reset(self):
        for part in self.parts:
            part.reset()

    def __getattr__(self, name):
        if name == "labels":
            return np.concatenate([part.labels for part in self.parts])
        return lambda *a, **k: sum(getattr(part, name)(*a, **k) for part in self.parts)


def test_lloyd_runs_on_merged_partitions():
    model = KMeans(6, init=BLOBS[:6])
    labels = model._fit_points(TwoPartitions(BLOBS), None, BLOBS.dtype)
    assert_array_equal(labels, KMeans(6, init=BLOBS[:6]).fit_predict(BLOBS))


def test_empty_cluster_is_refilled():
    X = np.array([0, 1, 2, 50, 51, 52, 90, 91, 92.0])[:, None]
    model = KMeans(3, init=[[1.0], [70.0], [900.0]]).fit(X)
    assert_allclose(np.sort(model.cluster_centers_.ravel()), [1, 51, 91])


@pytest.mark.parametrize("model", [KMeans, BisectingKMeans])
def test_fewer_distinct_rows_than_clusters(model):
    with pytest.warns(ConvergenceWarning, match=r"distinct clusters \(2\)"):
        fitted = model(4, random_state=0).fit(np.tile([[0.1, 5], [0.7, 3]], (6, 1)))
    assert fitted.inertia_ == pytest.approx(0, abs=1e-20)


def test_errors():
    with pytest.raises(ValueError, match="n_samples=3 should be >= n_clusters=8"):
        KMeans().fit(BLOBS[:3])
    with pytest.raises(ValueError, match="number of features"):
        KMeans(2, init=np.ones((2, 3))).fit(BLOBS)
    with pytest.raises(ValueError, match="overflow"):
        KMeans(2).fit(BLOBS * 1e200)


@pytest.mark.parametrize("model", MODELS)
def test_progress_and_stopping(model, capsys):
    model(3, verbose=1).fit(BLOBS)
    assert "100%" in capsys.readouterr().err
    with pytest.raises(Cancelled), time_limit(0):
        model(3).fit(BLOBS)


@pytest.mark.parametrize("m", [1.5, 2.0, 3.0])
def test_fuzzy_solution_is_a_fixed_point(m):
    X = load_iris().data
    model = FuzzyCMeans(3, m=m, tol=1e-20, random_state=0).fit(X)
    squared = cdist(X, model.cluster_centers_, "sqeuclidean")
    u = squared ** (-1 / (m - 1))
    u /= u.sum(axis=1, keepdims=True)
    assert_allclose(model.memberships_, u)
    assert_allclose(model.cluster_centers_, (u**m).T @ X / (u**m).sum(axis=0)[:, None])
    assert model.objective_ == pytest.approx((u**m * squared).sum())


def test_fuzzy_becomes_kmeans_as_m_nears_one():
    fuzzy = FuzzyCMeans(6, m=1 + 1e-9, init=BLOBS[:6], tol=0).fit(BLOBS)
    assert_allclose(fuzzy.cluster_centers_, naive_lloyd(BLOBS, BLOBS[:6])[0])
    assert fuzzy.partition_coefficient_ == pytest.approx(1)
    assert_array_equal(fuzzy.predict_memberships(fuzzy.cluster_centers_), np.eye(6))
