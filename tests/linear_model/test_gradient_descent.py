import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.linear_model as reference
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris, load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split

from briskit.linear_model import (
    Adaline,
    LinearRegression,
    LogisticRegression,
    Perceptron,
    SGDClassifier,
    SGDRegressor,
)
from briskit.preprocessing import StandardScaler
from tests.support import reloaded

IRIS, SPECIES = load_iris(return_X_y=True)
ORDER = np.random.default_rng(0).permutation(150)
X, Y = StandardScaler().fit_transform(IRIS)[ORDER], SPECIES[ORDER]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"loss": "log_loss", "average": 200, "alpha": 0.1},
        {"loss": "modified_huber", "penalty": "elasticnet", "learning_rate": "invscaling"},
        {"loss": "huber", "penalty": "l1", "learning_rate": "constant", "fit_intercept": False},
        {"learning_rate": "pa1", "penalty": None, "class_weight": {0: 2, 1: 0.5, 2: 1}},
        {"learning_rate": "pa2", "penalty": None},
        {"learning_rate": "constant", "eta0": 0.1, "alpha": 1, "average": True},
    ],
)
def test_unshuffled_steps_are_those_of_scikit_learn(options):
    weights = np.linspace(0.5, 1.5, 150)
    ours, theirs = (
        kind(shuffle=False, tol=None, max_iter=3, **options).fit(X, Y, sample_weight=weights)
        for kind in (SGDClassifier, reference.SGDClassifier)
    )
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-7)
    assert ours.t_ == theirs.t_


@pytest.mark.parametrize("batch_size", [1, 7, None])
def test_adaline_follows_the_textbook_rule(batch_size):
    signs, w, curve = np.where(Y == 2, 1.0, -1.0), np.zeros(5), []
    for _ in range(4):
        curve.append(0)
        for start in range(0, 150, size := batch_size or 150):
            rows = np.c_[X, np.ones(150)][start : start + size]
            errors = signs[start : start + size] - rows @ w
            w += 0.05 * errors @ rows / len(rows)
            curve[-1] += errors @ errors / 300
    model = Adaline(eta0=0.05, batch_size=batch_size, shuffle=False, tol=None, max_iter=4).fit(
        X, signs
    )
    assert_allclose(np.r_[model.coef_[0], model.intercept_], w)
    assert_allclose(model.loss_curve_, curve)


@pytest.mark.parametrize("batch_size", [1, 16, None])
def test_adaline_default_rate_suits_raw_data(batch_size):
    wine, y = load_wine(return_X_y=True)
    wine[:, :2] = wine[:, :2] * [1e4, 1e-19] + [1.75e9, 0]
    model = Adaline(batch_size=batch_size, random_state=0).fit(wine, y)
    assert model.score(wine, y) > 0.98


def test_full_batch_descent_converges_to_the_exact_fits():
    options = {"batch_size": None, "learning_rate": "constant", "tol": None, "max_iter": 3000}
    model = SGDClassifier("log_loss", alpha=0.01, eta0=1, **options).fit(X, Y == 2)
    assert_allclose(model.coef_, LogisticRegression(C=1 / 1.5).fit(X, Y == 2).coef_, atol=1e-6)
    model = SGDRegressor(penalty=None, eta0=0.5, **options).fit(X, Y)
    assert_allclose(model.coef_, LinearRegression().fit(X, Y).coef_, atol=1e-6)
    assert (np.diff(model.loss_curve_) <= 1e-15).all()


def test_a_rate_that_is_too_large_warns_or_fails_by_name():
    with pytest.warns(ConvergenceWarning, match=r"eta0=0\.1 is too large"):
        model = Adaline(eta0=0.1, max_iter=15, tol=None).fit(IRIS, SPECIES == 0)
    assert len(model.loss_curve_) == 15
    assert (np.diff(model.loss_curve_) > 0).all()
    model = Adaline(eta0=0.1, max_iter=1000, tol=None)
    with pytest.raises(ValueError, match=r"eta0=0\.1 is too large"):
        model.fit(IRIS, SPECIES == 0)
    assert not hasattr(model, "coef_")


def test_perceptron_on_iris():
    assert Perceptron().fit(X, Y == 0).errors_[-1] == 0
    petals, test, y, y_test = train_test_split(
        IRIS[:, 2:], SPECIES, test_size=0.3, random_state=1, stratify=SPECIES
    )
    scaler = StandardScaler().fit(petals)
    fits = (
        Perceptron(eta0=0.1, random_state=seed).fit(scaler.transform(petals), y)
        for seed in range(200)
    )
    assert max(fit.score(scaler.transform(test), y_test) for fit in fits) >= 0.977


@pytest.mark.parametrize("options", [{}, {"average": True}, {"penalty": "elasticnet"}])
@pytest.mark.parametrize(
    "between", [lambda m: m, reloaded, lambda m: pickle.loads(pickle.dumps(m))]
)
def test_batches_equal_one_epoch_whatever_happens_between_them(options, between):
    options = options | {"shuffle": False, "alpha": 0.01, "tol": None, "max_iter": 1}
    model = SGDClassifier(**options)
    for start in range(0, 150, 30):
        model.partial_fit(X[start : start + 30], Y[start : start + 30], classes=[0, 1, 2])
        lazy = model.decision_function(X)
        model = between(model)
        if start == 60:
            assert_allclose(lazy, X @ model.coef_.T + model.intercept_)
    assert_allclose(model.coef_, SGDClassifier(**options).fit(X, Y).coef_, atol=1e-9)
    assert len(model.loss_curve_) == len(model.errors_) == 5


def test_a_small_sparse_batch_does_not_copy_the_weights():
    batch = sp.random_array((10, 2**22), density=1e-5, format="csr", rng=0)
    model, y = SGDClassifier("log_loss", random_state=0), np.arange(10) % 2
    model.partial_fit(batch, y, classes=[0, 1]).predict(batch)
    tracemalloc.start()
    predicted = model.partial_fit(batch, y).predict(batch)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**20
    assert_array_equal(predicted, y)


def test_partial_fit_names_an_unknown_label_and_keeps_the_model():
    model = SGDClassifier(random_state=0).partial_fit(X, Y, classes=[0, 1, 2])
    before = model.decision_function(X)
    with pytest.raises(ValueError, match=r"labels \[3\]"):
        model.partial_fit(X, Y + 1)
    assert_array_equal(model.decision_function(X), before)


@pytest.mark.parametrize("kind", [SGDClassifier, SGDRegressor])
def test_early_stopping_follows_scikit_learn(kind):
    options = {
        "early_stopping": True,
        "shuffle": False,
        "random_state": 0,
        "validation_fraction": 0.3,
    }
    ours, theirs = (k(**options).fit(X, Y) for k in (kind, getattr(reference, kind.__name__)))
    assert ours.n_iter_ == theirs.n_iter_ or kind is SGDClassifier  # it splits anew for each class
    assert ours.n_iter_ < 100
    assert ours.score(X, Y) > theirs.score(X, Y) - 0.1
