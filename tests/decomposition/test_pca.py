import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.decomposition
from numpy.testing import assert_allclose
from sklearn.datasets import load_digits, load_wine
from sklearn.model_selection import train_test_split

from briskit.decomposition import PCA
from briskit.preprocessing import StandardScaler


def test_wine():
    X, y = load_wine(return_X_y=True)
    X = StandardScaler().fit_transform(
        train_test_split(X, test_size=0.3, random_state=0, stratify=y)[0]
    )
    model = PCA(3).fit(X)
    assert_allclose(model.explained_variance_, [4.84274532, 2.41602459, 1.54845825])
    correlations = np.corrcoef(X.T, model.transform(X).T)[:13, 13:]
    assert_allclose(model.loadings_, correlations * X.std(axis=0, ddof=1)[:, None])


@pytest.mark.parametrize(
    ("shape", "count", "layout"),
    [
        ((600, 60), 5, np.asfortranarray),
        ((600, 60), 5, np.float32),
        ((600, 60), None, sp.csr_array),
        ((30, 200), None, np.asarray),
        ((30, 200), 4, np.asarray),
        ((500, 450), 3, np.asarray),
        ((1010, 1020), 3, np.asarray),
        ((1010, 1020), 3, np.float32),
        ((200, 1100), 3, sp.csr_array),
        ((1110, 1001), 3, sp.csc_array),
    ],
)
def test_every_route_matches_the_svd(shape, count, layout):
    rng = np.random.default_rng(0)
    X = rng.normal(size=shape) * 0.97 ** np.arange(shape[1]) + 50
    given = layout(X)
    X = given.astype(float) if layout is np.float32 else X
    model, centred = PCA(count), X - X.mean(axis=0)
    scores, count = model.fit_transform(given), count or min(shape)
    singular = np.linalg.svd(centred, compute_uv=False)
    assert_allclose(model.singular_values_, singular[:count], rtol=1e-5, atol=1e-9)
    assert_allclose(
        model.explained_variance_ratio_, singular[:count] ** 2 / (centred**2).sum(), atol=1e-6
    )
    assert_allclose(model.components_ @ model.components_.T, np.eye(count), atol=1e-5)
    assert_allclose(scores, centred @ model.components_.T, atol=1e-4)
    assert_allclose(np.linalg.norm(scores, axis=0), singular[:count], rtol=1e-5, atol=1e-9)


@pytest.mark.parametrize("leading", [[1.02, 1.01, 1], [3, 3, 2], [9, 2, 2, 2]])
def test_close_and_repeated_variances_are_all_found(leading):
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(500, 450))
    left, _, right = np.linalg.svd(noise - noise.mean(axis=0), full_matrices=False)
    singular = np.r_[leading, np.linspace(0.95, 0.1, 450 - len(leading))]
    model = PCA(3).fit(left * singular @ right)
    assert_allclose(model.singular_values_, leading[:3], rtol=1e-10)


@pytest.mark.parametrize("shape", [(200, 4), (4000, 20), (7, 30)])
@pytest.mark.parametrize(
    ("dtype", "units"), [(float, [1e-9, 1, 1e7, 1e-3]), (np.float32, [1e-3, 1, 1e4, 0.1])]
)
def test_small_components_survive_large_ones(shape, dtype, units):
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(shape[0], 4)) @ (np.eye(4) + 0.3)
    X = np.c_[Z * units, np.zeros((shape[0], shape[1] - 4))].astype(dtype)
    # When sizes are far apart, each component is what its column adds to the larger ones.
    centred = (X - X.mean(axis=0, dtype=float))[:, np.argsort(units)[::-1]]
    expected = np.abs(np.linalg.qr(centred, mode="r").diagonal())
    assert_allclose(
        PCA(4).fit(X).singular_values_, expected, rtol=1e-2 if dtype is np.float32 else 1e-5
    )


@pytest.mark.parametrize("count", [0.9, "mle", 7])
def test_choices_and_likelihood_match_scikit_learn(count):
    X = load_digits().data[:500, 17:31] + np.random.default_rng(0).normal(size=(500, 14))
    ours, theirs = PCA(count).fit(X), sklearn.decomposition.PCA(count, svd_solver="full").fit(X)
    assert_allclose(ours.components_, theirs.components_, atol=1e-9)
    assert_allclose(ours.score_samples(X), theirs.score_samples(X))
    assert_allclose(ours.get_precision(), theirs.get_precision(), atol=1e-12)


def test_whitening_inverts_and_leaves_flat_directions_at_zero():
    X = np.random.default_rng(0).normal(size=(100, 3))
    X = np.c_[X, X[:, 0] - X[:, 1], np.full(100, 0.1)]
    model = PCA(whiten=True).fit(X)
    assert_allclose(np.cov(model.transform(X).T), np.diag([1, 1, 1, 0, 0]), atol=1e-12)
    assert_allclose(model.inverse_transform(model.transform(X)), X, atol=1e-12)


@pytest.mark.parametrize("shape", [(1, 3), (5, 3), (3, 5)])
@pytest.mark.parametrize("count", [None, 0.5, 1])
def test_identical_rows_give_zeros(shape, count):
    model = PCA(count, whiten=True)
    assert not model.fit_transform(np.full(shape, 2.5)).any()
    assert not model.explained_variance_ratio_.any()
