import pickle
from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.linear_model as reference
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.tree import DecisionTreeRegressor

from briskit.linear_model import (
    ElasticNet,
    Lasso,
    LinearRegression,
    RANSACRegressor,
    Ridge,
    enet_path,
    lasso_path,
)


def exact_ridge(X, y, alpha=0):
    """[intercept, *coef], by elimination in rational arithmetic."""
    table = np.vectorize(Fraction, otypes=[object])(np.c_[np.ones(len(X)), X, y])
    system = table[:, :-1].T @ table
    for i in range(1, len(system)):
        system[i, i] += Fraction(alpha)
    for i in range(len(system)):
        system[i] /= system[i, i]
        for k in set(range(len(system))) - {i}:
            system[k] -= system[k, i] * system[i]
    return system[:, -1].astype(float)


def problem(n_rows, n_columns, density=1.0):
    rng = np.random.default_rng(0)
    X = rng.normal(1, 1, size=(n_rows, n_columns)) * (rng.random((n_rows, n_columns)) < density)
    return X, X[:, :5].sum(axis=1) + rng.normal(size=n_rows), rng.integers(0, 4, n_rows)


def test_textbook_figures():
    pizza = LinearRegression().fit([[6], [8], [10], [14], [18]], [7, 9, 13, 17.5, 18])
    assert pizza.coef_[0] == pytest.approx(22.65 / 23.2)
    assert pizza.predict([[12]])[0] == pytest.approx(13.68, abs=0.005)
    held_out = [[8], [9], [11], [16], [12]], [11, 8.5, 15, 18, 11]
    assert pizza.score(*held_out) == pytest.approx(0.6620, abs=5e-5)
    x = np.array([258, 270, 294, 320, 342, 368, 396, 446, 480, 586.0])[:, None]
    y = np.array([236.4, 234.4, 252.8, 298.6, 314.2, 342.2, 360.8, 368.0, 391.2, 390.8])
    for X, error in [(x, 569.780), (x ** [0, 1, 2], 61.330)]:
        assert np.mean((LinearRegression().fit(X, y).predict(X) - y) ** 2) == pytest.approx(
            error, abs=5e-4
        )


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("alpha", [0, 1])
@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
def test_units_offsets_and_near_dependence_cost_no_accuracy(seed, alpha, layout):
    rng = np.random.default_rng(seed)
    Z = rng.normal(size=(40, 4))
    Z[:, 3] = Z[:, 2] + 10.0 ** (-2 * seed) * Z[:, 3]
    X, y = (
        Z * [1e-19, 60, 1e7, 1e7] + [0, 1.75e9, 0, 0],
        1e-9 * (Z.sum(axis=1) + rng.normal(size=40)),
    )
    model = (Ridge(alpha) if alpha else LinearRegression()).fit(layout(X), y)
    effect = np.r_[1, X.std(axis=0)] / y.std()
    found, expected = np.r_[model.intercept_, model.coef_], exact_ridge(X, y, alpha)
    assert_allclose(found * effect, expected * effect, rtol=1e-6, atol=1e-15)


def test_dependent_columns_share_their_coefficient_and_spare_the_others():
    X, y, _ = problem(200, 3)
    plain = LinearRegression().fit(X, y).coef_
    wider = np.c_[1e6 * X[:, 0], 2e6 * X[:, 0], 1e-9 * X[:, 1], X[:, 2], np.full(200, 0.1)]
    model = LinearRegression().fit(wider, y)
    assert_allclose(
        model.coef_, [plain[0] / 5e6, 2 * plain[0] / 5e6, 1e9 * plain[1], plain[2], 0], rtol=1e-8
    )
    assert model.rank_ == 3


def test_float32_rounding_is_not_mistaken_for_information():
    X, y, _ = problem(200, 1)
    both = np.c_[X, 1.8 * X + 32].astype(np.float32)
    slope = LinearRegression().fit(X, y).coef_
    assert_allclose(LinearRegression().fit(both, y).coef_, slope * [1, 1.8] / 4.24, rtol=1e-4)


@pytest.mark.parametrize("shape", [(1, 3), (2, 1), (60, 8), (30, 70)])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("repeated", [False, True])
def test_least_squares_matches_the_pseudoinverse(shape, fit_intercept, repeated):
    X, y, _ = problem(*shape)
    X[-1] = X[0] if repeated else X[-1]
    centred = X - fit_intercept * X.mean(axis=0)
    model = LinearRegression(fit_intercept=fit_intercept).fit(X, y)
    assert_allclose(model.coef_, np.linalg.pinv(centred, 1e-10) @ y, atol=1e-9)
    assert_allclose(model.singular_, np.linalg.svd(centred, compute_uv=False), atol=1e-7)


def test_wide_ridge_with_one_huge_column():
    X, y, _ = problem(6, 9)
    X[:, 0] *= 1e9
    model = Ridge().fit(X, y)
    assert_allclose(np.r_[model.intercept_, model.coef_], exact_ridge(X, y, 1), rtol=1e-7)


@pytest.mark.parametrize("model", [LinearRegression(), Ridge([0.5, 3]), Ridge(30, positive=True)])
def test_large_sparse_data_agrees_with_dense(model):
    X, y, weights = problem(80, 1600, 0.02)
    Y = np.c_[y, y**2]
    dense = model.fit(X, Y, weights).predict(X)
    assert_allclose(model.fit(sp.csr_array(X), Y, weights).predict(X), dense, atol=2e-3)


@pytest.mark.parametrize("shape", [(200, 30), (30, 200), (50, 60)])
def test_positive_least_squares_reaches_the_optimum_in_any_units(shape):
    X, y, _ = problem(*shape)
    model = LinearRegression(positive=True).fit(X * np.logspace(-9, 9, shape[1]), y)
    found = model.predict(X * np.logspace(-9, 9, shape[1]))
    assert model.coef_.min() >= 0
    assert_allclose(
        found, reference.LinearRegression(positive=True).fit(X, y).predict(X), atol=1e-4
    )


def objective(model, X, y, weights):
    penalty = (
        model.l1_ratio * np.abs(model.coef_).sum()
        + (1 - model.l1_ratio) * model.coef_ @ model.coef_ / 2
    )
    return np.average((model.predict(X) - y) ** 2, weights=weights) / 2 + model.alpha * penalty


@pytest.mark.parametrize(
    ("shape", "density"), [((200, 30), 1), ((40, 400), 1), ((900, 2500), 0.01)]
)
@pytest.mark.parametrize(
    "options", [{"l1_ratio": 1}, {}, {"positive": True, "fit_intercept": False}]
)
def test_elastic_net_reaches_the_optimum(shape, density, options):
    X, y, weights = problem(*shape, density)
    X = X if density == 1 else sp.csr_matrix(X)
    alpha = 0.05 if density == 1 else 0.002
    ours = ElasticNet(alpha, **options).fit(X, y, weights)
    best = reference.ElasticNet(alpha, tol=1e-9, max_iter=10**5, **options).fit(X, y, weights)
    excess = objective(ours, X, y, weights) - objective(best, X, y, weights)
    assert excess <= min(ours.dual_gap_ + 1e-12, 1e-7)


def test_lasso_on_raw_columns_meets_the_conditions_of_the_optimum():
    Z, y, _ = problem(300, 6)
    X = Z * [1e7, 60, 1, 1e-3, 1, 1] + [0, 1.75e9, 0, 0, 0, 0]
    model, centred = Lasso(0.1).fit(X, y), X - X.mean(axis=0)
    pull = centred.T @ (y - y.mean() - centred @ model.coef_) / len(y)
    used = model.coef_ != 0
    assert_array_equal(used, [True, True, True, False, True, False])
    assert_allclose(pull[used], 0.1 * np.sign(model.coef_[used]), atol=1e-6)
    assert (np.abs(pull[~used]) <= 0.1).all()


@pytest.mark.parametrize("alpha", [0.5, 0.01])
def test_square_lasso_may_move_from_working_sets_to_the_scatter(alpha):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 420))
    y = X[:, :5].sum(axis=1) + rng.normal(size=500)
    expected = reference.Lasso(alpha, tol=1e-10, max_iter=10_000).fit(X, y).coef_
    assert_allclose(Lasso(alpha).fit(X, y).coef_, expected, atol=1e-6)


@pytest.mark.parametrize("shape", [(100, 10), (30, 200)])
def test_path_starts_empty_and_repeats_single_fits(shape):
    X, y, _ = problem(*shape)
    alphas, coefs, _ = lasso_path(X, y, alphas=8, eps=0.01, fit_intercept=True)
    assert np.abs(coefs[:, 0]).max() < 1e-12 < np.abs(coefs[:, 1]).max()
    assert_allclose(coefs[:, -1], Lasso(alphas[-1]).fit(X, y).coef_, atol=1e-7)
    assert_allclose(enet_path(X, y, alphas=5)[0], reference.enet_path(X, y, alphas=5)[0])


def test_errors_and_warnings_name_the_cause():
    X, y, _ = problem(40, 400)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        Lasso(0.001, max_iter=1).fit(X, y)
    with pytest.raises(ValueError, match="too large to square"):
        Ridge().fit(1e200 * X, y)
    with pytest.raises(ValueError, match="not negative"):
        Ridge([-1.0]).fit(X, y)
    with pytest.raises(ValueError, match="one target at a time"):
        lasso_path(X, X[:, :2])


@pytest.mark.parametrize("inner", [None, DecisionTreeRegressor(min_samples_leaf=5)])
def test_ransac_finds_the_inliers(inner):
    x = np.linspace(0, 10, 200)[:, None]
    y, outliers = 2 * x[:, 0], np.arange(200) % 10 == 3
    y[outliers] += 40
    model = RANSACRegressor(inner, min_samples=30 if inner else None, random_state=0).fit(x, y)
    assert (model.inlier_mask_ != outliers).mean() > 0.97
    assert model.score(x[~outliers], y[~outliers]) > 0.99


def test_ransac_treats_weight_zero_as_removal():
    X, y, _ = problem(100, 2)
    y[70:] *= 1000
    weighted = RANSACRegressor(random_state=0).fit(X, y, np.arange(100) < 70)
    removed = RANSACRegressor(random_state=0).fit(X[:70], y[:70])
    assert_array_equal(weighted.inlier_mask_, np.r_[removed.inlier_mask_, np.zeros(30, bool)])


def test_singular_values_follow_the_last_fit_and_are_saved_without_the_factor():
    X = np.random.default_rng(0).normal(size=(300, 100))
    model = LinearRegression(fit_intercept=False).fit(2 * X, X[:, 0]).fit(X, X[:, 0])
    stored = pickle.dumps(model)
    assert len(stored) < 5000
    assert_allclose(pickle.loads(stored).singular_, np.linalg.svd(X, compute_uv=False))
    assert not hasattr(model.fit(sp.csr_array(X), X[:, 0]), "singular_")
