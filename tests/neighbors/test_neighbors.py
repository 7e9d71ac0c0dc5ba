import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.neighbors
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import matthews_corrcoef, pairwise_distances
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from briskit.neighbors import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors
from tests.support import reloaded

RNG = np.random.default_rng(0)
X, QUERIES = RNG.normal(size=(200, 5)), RNG.normal(size=(40, 5))


@parametrize_with_checks([NearestNeighbors(), KNeighborsClassifier(), KNeighborsRegressor()])
def test_contract(estimator, check):
    check(estimator)


def test_textbook_heights_and_weights():
    men = [(158, 64), (170, 86), (183, 84), (191, 80)]
    people = np.array([*men, (155, 49), (163, 59), (180, 67), (158, 54), (170, 67)])
    male = np.arange(9) < 4
    model = KNeighborsClassifier(3).fit(people, np.where(male, "male", "female"))
    predicted = model.predict([(168, 65), (180, 96), (160, 52), (169, 67)])
    assert_array_equal(predicted, ["female", "male", "female", "female"])
    truth = ["male", "male", "female", "female"]
    assert matthews_corrcoef(truth, predicted) == pytest.approx(0.577, abs=1e-3)

    known, new = np.c_[people[:, 0], male], [(168, 1), (180, 1), (160, 0), (169, 0)]
    model = KNeighborsRegressor(3)
    assert_allclose(model.fit(known, people[:, 1]).predict(new), [70.67, 79, 59, 70.67], atol=0.01)
    scale = StandardScaler().fit(known).transform
    predicted = model.fit(scale(known), people[:, 1]).predict(scale(new))
    assert_allclose(predicted, [78, 83.33, 54, 64.33], atol=0.01)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"p": 1},
        {"p": 2.5},
        {"metric": "chebyshev"},
        {"metric": "cosine"},
        {"metric": "haversine"},
        {"metric": "sqeuclidean"},
        {"metric": "canberra"},
        {"metric": lambda a, b: np.abs(a - b).sum() ** 0.5},
        {"p": 3, "metric_params": {"w": np.arange(5.0)}},
    ],
)
def test_metrics_match_scikit_learn(options):
    width = 2 if options.get("metric") == "haversine" else 5
    rows, queries = X[:80, :width] / 3, QUERIES[:10, :width] / 3
    ours = NearestNeighbors(**options).fit(rows)
    theirs = sklearn.neighbors.NearestNeighbors(algorithm="brute", **options).fit(rows)
    distances, indices = ours.kneighbors(queries)
    assert_allclose((distances, indices), theirs.kneighbors(queries))
    # A radius that equals a reported distance takes that row in.
    for query, radius, nearest in zip(queries, distances[:, -1], indices, strict=True):
        assert_array_equal(ours.radius_neighbors([query], radius, False, True)[0], nearest)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_sparse_and_dense_agree_to_the_bit(metric):
    rows = sp.random_array((300, 1000), density=0.003, rng=0, format="csr")
    found = [
        NearestNeighbors(metric=metric).fit(stored).kneighbors(queries)
        for stored in (rows, rows.toarray())
        for queries in (rows[:50], rows[:50].toarray())
    ]
    assert_array_equal(found, [found[0]] * 4)


def test_precomputed_and_graphs():
    plain = NearestNeighbors().fit(X)
    dense = NearestNeighbors(metric="precomputed").fit(pairwise_distances(X))
    assert_allclose(dense.kneighbors(pairwise_distances(QUERIES, X)), plain.kneighbors(QUERIES))
    graph = NearestNeighbors(metric="precomputed").fit(plain.kneighbors_graph(X, 8, "distance"))
    assert_array_equal(graph.kneighbors(), plain.kneighbors())
    within = pairwise_distances(X) * (pairwise_distances(X) <= 1)
    assert_allclose(plain.radius_neighbors_graph(mode="distance").toarray(), within)
    assert plain.radius_neighbors_graph(X).nnz == np.count_nonzero(within) + len(X)


def test_a_row_is_not_its_own_neighbor_even_among_copies():
    indices = NearestNeighbors(n_neighbors=2).fit(np.ones((4, 2))).kneighbors()[1]
    assert_array_equal(indices, [[1, 2], [0, 2], [0, 1], [0, 1]])


@pytest.mark.parametrize("weights", ["uniform", "distance", lambda distances: np.exp(-distances)])
@pytest.mark.parametrize("outputs", [(), (2,)])
def test_predictions_match_scikit_learn(weights, outputs):
    y, queries = np.random.default_rng(1).integers(0, 3, (200, *outputs)), np.r_[QUERIES, X[:3]]
    for ours, methods in [
        (KNeighborsClassifier, ["predict", "predict_proba"]),
        (KNeighborsRegressor, ["predict"]),
    ]:
        theirs = getattr(sklearn.neighbors, ours.__name__)(weights=weights).fit(X, y)
        for method in methods:
            predict = getattr(ours(weights=weights).fit(X, y), method)
            assert_allclose(predict(queries), getattr(theirs, method)(queries))


@pytest.mark.parametrize("model", [KNeighborsClassifier, KNeighborsRegressor])
def test_one_search_serves_a_smaller_k_and_a_file_keeps_the_model(model):
    rows, y = np.round(X), np.arange(200) % 3
    fitted = reloaded(model(9, weights="distance").fit(rows, y))
    distances, indices = fitted.kneighbors(QUERIES)
    expected = model(4, weights="distance").fit(rows, y).predict(QUERIES)
    assert_array_equal(fitted._predict_from_neighbors(distances[:, :4], indices[:, :4]), expected)


def test_errors():
    model = NearestNeighbors().fit(X[:4])
    with pytest.raises(ValueError, match="n_neighbors = 5, n_samples_fit = 4"):
        model.kneighbors(QUERIES)
    with pytest.raises(ValueError, match="expecting 5 features"):
        model.kneighbors(QUERIES[:, :3], 1)
    with pytest.raises(ValueError, match="NaN"):
        model.radius_neighbors(QUERIES * np.nan)
    with pytest.raises(ValueError, match="no option 'w'"):
        NearestNeighbors(metric="cosine", metric_params={"w": 1}).fit(X)
    model.n_samples_fit_ = 400
    with pytest.raises(ValueError, match="_fit_X has shape"):
        reloaded(model)
