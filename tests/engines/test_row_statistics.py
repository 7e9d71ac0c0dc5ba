import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from briskit._engines.gram import NonFiniteError, scatter_of
from briskit._engines.moments import column_moments
from briskit._engines.products import combine_rows, gram_product, project
from briskit._engines.rows import Rows
from tests.support import threads

LAYOUTS = pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray, sp.csr_array])
SHAPES = pytest.mark.parametrize(
    ("shape", "density"),
    [
        ((9, 3), 1),
        ((20_001, 1), 1),
        ((1501, 32), 1),
        ((999, 200), 0.2),
        ((1999, 900), 0.002),
        ((3001, 130), 0.03),
        ((41, 1301), 1),
    ],
)


def table(shape, density):
    rng = np.random.default_rng(0)
    X = rng.normal(size=shape) * (rng.random(shape) < density)
    X[:, 0] += 1e6
    return X, rng


@LAYOUTS
@SHAPES
@pytest.mark.parametrize("n_vectors", [1, 2, 7])
def test_products_match_numpy(layout, shape, density, n_vectors):
    X, rng = table(shape, density)
    shift, vectors = X[0], rng.normal(size=(n_vectors, shape[1]))
    factors = rng.normal(size=(shape[0], n_vectors))
    assert_allclose(project(layout(X), vectors, 2.0, shift), (X - shift) @ vectors.T + 2, atol=1e-7)
    assert_allclose(project(layout(X), vectors), X @ vectors.T, atol=1e-7)
    expected = factors.T @ np.c_[X - shift, np.ones(len(X))]
    assert_allclose(combine_rows(layout(X), factors, shift), expected, atol=1e-5)


@LAYOUTS
@SHAPES
@pytest.mark.parametrize("n_vectors", [1, 7])
def test_gram_product_matches_numpy(layout, shape, density, n_vectors):
    X, rng = table(shape, density)
    X[:, 0] -= 1e6
    Z, vectors = np.c_[X - X[0], np.ones(len(X))], rng.normal(size=(n_vectors, shape[1] + 1))
    curvatures, probabilities = rng.random((2, len(X), n_vectors))
    scores = Z @ vectors.T
    if n_vectors > 1:
        scores -= (scores * probabilities).sum(axis=1, keepdims=True)
    found = gram_product(
        layout(X), vectors, X[0], curvatures, probabilities if n_vectors > 1 else None
    )
    assert_allclose(found, (curvatures * scores).T @ Z, atol=1e-7)


@LAYOUTS
@SHAPES
def test_scatter_and_moments_match_two_passes(layout, shape, density):
    X, rng = table(shape, density)
    y, weights = rng.normal(size=(len(X), 2)) - 1e5, rng.random(len(X))
    both = np.c_[X, y]
    mean = np.average(both.astype(np.longdouble), 0, weights).astype(float)
    expected = (both - mean).T * weights @ (both - mean)
    rows = Rows(layout(X), y, weights)
    scatter, moments = scatter_of(rows), column_moments(rows)
    assert_allclose(scatter.centre, mean, atol=1e-13, rtol=1e-14)
    assert_allclose(scatter.matrix, expected, atol=1e-12 * len(X))
    assert_allclose(moments.mean, mean[:-2], atol=1e-13, rtol=1e-14)
    assert_allclose(moments.squares, expected.diagonal()[:-2], rtol=1e-9)
    assert_array_equal([moments.low, moments.high], [X.min(axis=0), X.max(axis=0)])


@pytest.mark.parametrize("unit", [1e-19, 1, 1e19])
def test_single_precision_scatter_in_any_unit(unit):
    X = (unit * (np.random.default_rng(0).normal(size=(2000, 20)) + 2000)).astype(np.float32)
    matrix = scatter_of(Rows(X), precision=np.float32).matrix
    assert_allclose(matrix / 1999, np.cov(X.T.astype(float)), atol=1e-6 * unit**2)


def test_scatter_survives_a_pivot_far_from_the_weighted_mean():
    X = np.r_[np.zeros(90), 1e9 + np.arange(10)][:, None]
    weights = np.r_[np.full(90, 1e-40), np.ones(10)]
    assert scatter_of(Rows(X, None, weights)).matrix.item() == pytest.approx(82.5)


@LAYOUTS
@SHAPES
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_scatter_notices_what_is_not_finite(layout, shape, density, bad):
    X, _ = table(shape, density)
    X[-1, -1] = bad
    with pytest.raises(NonFiniteError):
        scatter_of(Rows(layout(X)))


def test_same_bits_on_any_number_of_threads():
    X, rng = table((30_000, 60), 1)
    factors, results = rng.normal(size=(len(X), 3)), []
    for count in (1, 3):
        with threads(count):
            parts = scatter_of(Rows(X)).matrix, column_moments(Rows(X)).squares
            results.append([part.tobytes() for part in (*parts, combine_rows(X, factors, X[0]))])
    assert results[0] == results[1]
