import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits
from sklearn.utils.estimator_checks import parametrize_with_checks

from briskit._runtime.threads import Cancelled, time_limit
from briskit.manifold import TSNE, trustworthiness
from briskit.manifold._affinities import conditional_probabilities
from briskit.manifold._layout import Layout
from briskit.neighbors import KNeighborsClassifier
from tests.support import reloaded, threads

X, Y = load_digits(return_X_y=True)


@parametrize_with_checks([TSNE(perplexity=2, max_iter=250)])
def test_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize("scale", [1e-19, 1, 1e12])
def test_perplexity_is_reached_in_any_units(scale):
    p = conditional_probabilities(np.sort(cdist(X[:50], X[50:150])) * scale, 20)
    assert_allclose(np.exp(-(p * np.log(p)).sum(axis=1)), 20, rtol=1e-4)


@pytest.mark.parametrize("n_axes", [1, 2, 3])
@pytest.mark.parametrize(("angle", "error"), [(0, 1e-5), (0.5, 0.02)])
def test_forces_against_all_pairs(n_axes, angle, error):
    points = np.random.default_rng(0).normal(0, 10, (700, n_axes)).astype(np.float32)
    P = sp.random_array((700, 700), density=0.05, rng=0, format="csr")
    P /= P.sum()
    layout = Layout(P, points, angle, None)
    layout._rebuild()
    gaps = points[:, None].astype(float) - points
    w = 1 / (1 + np.square(gaps).sum(axis=2))
    divergence = (P.data * np.log(P.data * (w.sum() - 700) / w[P.nonzero()])).sum()
    assert layout.divergence() == pytest.approx(divergence, abs=error)
    attraction, repulsion = layout.forces[0].T, layout.forces[1].T[layout.places]
    for forces, weights in [(attraction, P.toarray() * w), (repulsion, w * w)]:
        expected = np.einsum("ab,abj->aj", weights, gaps)
        assert np.linalg.norm(forces[:, :n_axes] - expected) < error * np.linalg.norm(expected)


def test_digits_and_new_rows():
    model = reloaded(TSNE(random_state=0).fit(X[:1200]))
    assert trustworthiness(X[:1200], model.embedding_) > 0.99
    assert model.kl_divergence_ < 0.7
    assert_array_equal(model.transform(X[:1200]), model.embedding_)
    placed = model.transform(X[1200:])
    assert_array_equal(model.transform(X[1300:1301]), placed[100:101])
    assert KNeighborsClassifier().fit(model.embedding_, Y[:1200]).score(placed, Y[1200:]) > 0.94


def test_same_bits_on_any_threads():
    maps = []
    for count in (1, 3):
        with threads(count):
            maps.append(TSNE(max_iter=260, random_state=0).fit_transform(X))
    assert_array_equal(*maps)


@pytest.mark.parametrize(
    ("options", "rows"),
    [
        ({"method": "exact", "n_components": 3}, X[:200]),
        ({}, X[:200] * 1e-19),
        ({}, X[:200] + 1.75e9),
        ({"metric": "cosine"}, sp.csr_array(X[:200])),
        ({"metric": "precomputed", "init": "random"}, cdist(X[:200], X[:200])),
    ],
)
def test_options_and_units(options, rows):
    assert trustworthiness(X[:200], TSNE(random_state=0, **options).fit_transform(rows)) > 0.98


def test_copies_share_a_position():
    assert np.isfinite(TSNE(perplexity=3).fit_transform(np.full((12, 4), 2.5))).all()
    embedding = TSNE(perplexity=5).fit_transform(np.tile(X[:30], (2, 1)))
    assert_array_equal(embedding[:30], embedding[30:])


def test_errors_and_stopping():
    with pytest.raises(ValueError, match="perplexity"):
        TSNE().fit(X[:20])
    with pytest.raises(ValueError, match="learning_rate"):
        TSNE(learning_rate=1e30).fit(X[:50])
    with pytest.raises(Cancelled), time_limit(0.05):
        TSNE(max_iter=10**6).fit(X)
