import numpy as np
import pytest
import sklearn.discriminant_analysis as reference
from numpy.testing import assert_allclose
from sklearn.datasets import load_digits, load_wine
from sklearn.model_selection import train_test_split

from briskit.discriminant_analysis import LinearDiscriminantAnalysis
from briskit.preprocessing import StandardScaler

WINE, CULTIVAR = load_wine(return_X_y=True)
SOLVERS = pytest.mark.parametrize("solver", ["svd", "lsqr", "eigen"])


def test_wine_means_and_scatter_matrices():
    X, _, y, _ = train_test_split(WINE, CULTIVAR, test_size=0.3, random_state=0, stratify=CULTIVAR)
    X = StandardScaler().fit_transform(X)
    model = LinearDiscriminantAnalysis().fit(X, y)
    assert_allclose(model.means_[:, 0], [0.9066, -0.8749, 0.1992], atol=5e-5)
    deviations = X - model.means_[y]
    assert_allclose(model.within_scatter_, deviations.T @ deviations)
    assert_allclose(model.within_scatter_ + model.between_scatter_, X.T @ X)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"priors": [0.2, 0.2, 0.6], "n_components": 1, "store_covariance": True},
        {"solver": "eigen"},
        {"solver": "eigen", "shrinkage": "auto"},
        {"solver": "lsqr", "shrinkage": 0.3, "priors": [0.2, 0.2, 0.6]},
    ],
)
def test_matches_scikit_learn(options):
    ours = LinearDiscriminantAnalysis(**options).fit(WINE, CULTIVAR)
    theirs = reference.LinearDiscriminantAnalysis(**options).fit(WINE, CULTIVAR)
    assert_allclose(ours.decision_function(WINE), theirs.decision_function(WINE), rtol=1e-7)
    if ours.solver != "lsqr":
        assert_allclose(abs(ours.transform(WINE)), abs(theirs.transform(WINE)), rtol=1e-6)
        assert_allclose(ours.explained_variance_ratio_, theirs.explained_variance_ratio_)


@pytest.mark.parametrize("n_rows", [40, 68, 600])
def test_wide_and_singular_data_matches_scikit_learn(n_rows):
    X, y = load_digits(return_X_y=True)
    ours, theirs = (
        kind().fit(X[:n_rows], y[:n_rows]).predict_proba(X)
        for kind in (LinearDiscriminantAnalysis, reference.LinearDiscriminantAnalysis)
    )
    assert_allclose(ours, theirs, atol=1e-6)


@SOLVERS
def test_units_offsets_and_copies_change_nothing(solver):
    expected = LinearDiscriminantAnalysis(solver).fit(WINE, CULTIVAR).predict_proba(WINE)
    X = np.c_[WINE * np.logspace(7, -19, 13), 2 * WINE[:, 3], np.full(178, 0.1)]
    X[:, 1] += 1.75e9
    found = LinearDiscriminantAnalysis(solver).fit(X, CULTIVAR).predict_proba(X)
    assert_allclose(found, expected, atol=1e-7)


@SOLVERS
@pytest.mark.parametrize("mixed", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_direction_without_noise_is_used_and_so_are_the_others(solver, mixed, dtype):
    y, noise = np.repeat([0, 1, 2], 40), np.random.default_rng(0).normal(size=(2, 120))
    X = np.c_[0.1 * (y == 0) + mixed * noise[0], noise[0], 12 * (y == 2) + noise[1]].astype(dtype)
    assert LinearDiscriminantAnalysis(solver).fit(X, y).score(X, y) == 1


@SOLVERS
def test_identical_rows_give_the_priors(solver):
    model = LinearDiscriminantAnalysis(solver).fit(np.ones((8, 2)), [0, 0] + [1] * 6)
    assert_allclose(model.predict_proba([[1, 1]]), [[0.25, 0.75]])
