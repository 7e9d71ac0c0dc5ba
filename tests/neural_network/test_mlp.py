"""The two estimators, as users meet them."""

import copy

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import neural_network as theirs
from sklearn.base import clone
from sklearn.datasets import load_digits, load_iris, make_multilabel_classification
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import train_test_split
from sklearn.utils.estimator_checks import parametrize_with_checks

from briskit._runtime.threads import Cancelled, time_limit
from briskit.neural_network import MLPClassifier, MLPRegressor
from tests.support import reloaded, threads

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X, y = load_digits(return_X_y=True)
X, y = X[:600] / 16, y[:600]


def assert_same_weights(a, b, tolerance=0.0):
    for left, right in zip(a.coefs_ + a.intercepts_, b.coefs_ + b.intercepts_, strict=True):
        assert_allclose(left, right, rtol=0, atol=tolerance)


@parametrize_with_checks([MLPClassifier(max_iter=100), MLPRegressor(max_iter=100)])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("MLPClassifier", {"activation": "tanh"}),
        ("MLPClassifier", {"solver": "sgd", "learning_rate": "invscaling"}),
        ("MLPClassifier", {"solver": "sgd", "learning_rate": "adaptive", "tol": 9, "max_iter": 99}),
        ("MLPRegressor", {"activation": "logistic", "batch_size": 77}),
        ("MLPRegressor", {"loss": "poisson"}),
    ],
)
def test_without_shuffling_the_fit_is_scikit_learns(name, settings):
    settings = {"hidden_layer_sizes": (20, 9), "max_iter": 5, "shuffle": False} | settings
    ours = globals()[name](**settings, random_state=0).fit(X, y)
    other = getattr(theirs, name)(**settings, random_state=0).fit(X, y)
    assert_allclose(ours.loss_curve_, other.loss_curve_)
    assert_same_weights(ours, other, 1e-9)
    assert (ours.n_iter_, ours.t_, ours.n_layers_) == (other.n_iter_, other.t_, other.n_layers_)


def test_iris_reference_figure():
    rows, species = load_iris(return_X_y=True)
    train, test, known, wanted = train_test_split(rows, species, test_size=1 / 3, random_state=1)
    train, test = ((part - train.mean()) / train.std() for part in (train, test))
    model = MLPClassifier((16,), "logistic", batch_size=2, max_iter=100, random_state=1)
    assert model.fit(train, known).score(test, wanted) >= 0.98


@pytest.mark.parametrize("container", [np.array, sp.csr_array])
@pytest.mark.parametrize(
    "settings", [{"dropout": 0.2, "early_stopping": True}, {"solver": "lbfgs"}, {"batch_size": 550}]
)
def test_threads_change_no_bit(container, settings):
    models = []
    for count in (1, 3):
        with threads(count):
            model = MLPClassifier((400, 300), max_iter=2, random_state=0, **settings)
            models.append(model.fit(container(np.float32(X)), y))
    assert_same_weights(*models)
    assert models[0].loss_ == models[1].loss_


@pytest.mark.parametrize("loss", ["log_loss", "squared_error"])
@pytest.mark.parametrize("labels", [y, y > 4, np.array(list("abcdefghij"))[y]])
def test_methods_agree(loss, labels):
    model = MLPClassifier(30, "tanh", loss=loss, batch_size=20, max_iter=80, random_state=0)
    probabilities = model.fit(X, labels).predict_proba(X)
    assert model.score(X, labels) > 0.95
    assert_allclose(probabilities.sum(axis=1), 1)
    assert_array_equal(model.predict(X), model.classes_[probabilities.argmax(axis=1)])
    assert_allclose(np.exp(model.predict_log_proba(X)), probabilities, atol=1e-14)
    assert_array_equal(model.predict_proba(X[7:8]), probabilities[7:8])
    assert np.isfinite(model.predict_log_proba(1e6 * X)).all()
    assert np.isfinite(model.predict_proba(1e6 * X)).all()


def test_several_labels_and_several_targets():
    rows, labels = make_multilabel_classification(60, random_state=0)
    model = MLPClassifier(30, solver="lbfgs", random_state=0).fit(rows, sp.csr_array(labels))
    assert_array_equal(reloaded(model).predict(rows), labels)
    targets = X[:, 20:23] @ np.arange(6).reshape(3, 2)
    linear = MLPRegressor(hidden_layer_sizes=(), solver="lbfgs", alpha=0, tol=1e-9, max_iter=500)
    assert_allclose(linear.fit(X[:, 20:23], targets).predict(X[:, 20:23]), targets, atol=1e-6)


def test_weights_mean_repetition_and_zero_means_removal():
    weights = np.arange(600) % 3
    model = MLPClassifier(8, solver="lbfgs", alpha=1, max_iter=5, random_state=0)
    repeated = clone(model).fit(X.repeat(weights, 0), y.repeat(weights))
    assert_same_weights(model.fit(X, y, weights), repeated, 1e-9)
    model.set_params(solver="adam", early_stopping=True)
    kept = weights > 0
    assert_same_weights(model.fit(X, y, weights), clone(model).fit(X[kept], y[kept], weights[kept]))


def test_weights_count_in_batches_of_one():
    model = MLPRegressor(hidden_layer_sizes=(), batch_size=1, max_iter=30, random_state=0)
    model.fit(np.zeros((400, 1)), [0, 1] * 200, [1, 9] * 200)
    assert model.predict([[0]])[0] == pytest.approx(0.9, abs=0.03)


def test_class_weights_multiply_sample_weights():
    model, rare = MLPClassifier(8, max_iter=3, random_state=0), y == 3
    weights = np.where(rare, 300 / rare.sum(), 300 / (~rare).sum())
    balanced = clone(model).set_params(class_weight="balanced").fit(X, rare)
    assert_same_weights(balanced, model.fit(X, rare, weights), 1e-12)


@pytest.mark.parametrize("cls", [MLPClassifier, MLPRegressor])
def test_early_stopping_keeps_the_best_epoch(cls):
    model = cls(early_stopping=True, learning_rate_init=0.03, n_iter_no_change=3, random_state=0)
    scores = model.fit(X, y).validation_scores_
    assert len(scores) == len(model.validation_loss_curve_) == model.n_iter_ < 200
    assert model.best_validation_score_ == max(scores) > 0.7
    assert model.t_ == 540 * model.n_iter_
    best = np.lexsort((model.validation_loss_curve_, np.negative(scores)))[0]
    assert_same_weights(model, clone(model).set_params(max_iter=best + 1).fit(X, y))


def test_validation_rows_keep_the_shares_and_spare_a_lone_row():
    strata = np.repeat([0, 1, 2], [80, 19, 1])
    for seed in range(20):
        rows, held_out = MLPClassifier(validation_fraction=0.2)._split(np.arange(100), strata, seed)
        assert sorted([*rows, *held_out]) == list(range(100))
        assert np.bincount(strata[held_out], minlength=3).tolist() == [16, 4, 0]


@pytest.mark.parametrize("solver", ["adam", "sgd"])
def test_partial_fit_is_an_epoch_even_across_a_file(solver):
    whole = MLPClassifier((9, 5), solver=solver, dropout=0.1, max_iter=3, random_state=0)
    stepwise = clone(whole)
    for duplicate in (copy.copy, reloaded, copy.deepcopy):
        stepwise = duplicate(stepwise.partial_fit(X, y, classes=range(10)))
    assert_same_weights(whole.fit(X, y), stepwise)
    assert whole.loss_curve_ == stepwise.loss_curve_
    assert not whole._optimizer.moments
    assert_same_weights(reloaded(whole).partial_fit(X, y), whole.partial_fit(X, y))


def test_edited_and_replaced_weights_take_effect():
    model = reloaded(MLPRegressor(hidden_layer_sizes=3, max_iter=1).fit(X, y))
    before = model.predict(X)
    model.intercepts_[1] += 1
    assert_allclose(model.predict(X), before + 1)
    model.coefs_[1] = np.zeros((3, 1))
    assert_allclose(model.predict(X), model.intercepts_[1][0])
    model.coefs_[1] = np.zeros((4, 1))
    with pytest.raises(ValueError, match="do not fit together"):
        model.predict(X)
    with pytest.raises(ValueError):
        reloaded(model)


def test_divergence_is_an_error_unless_an_earlier_epoch_is_kept():
    model = MLPRegressor(
        solver="sgd", activation="identity", learning_rate_init=0.5, random_state=0
    )
    with pytest.raises(ValueError, match="diverged"):
        model.fit(X, y)
    with pytest.raises(NotFittedError):
        model.predict(X)
    with pytest.warns(ConvergenceWarning, match="best epoch"):
        model.set_params(early_stopping=True).fit(X, y)
    assert np.isfinite(model.predict(X)).all()


def test_a_refused_batch_loses_nothing():
    model = MLPClassifier(5, random_state=0).partial_fit(X, y, classes=range(10))
    before = model.predict_proba(X)
    for rows, labels in [(X, y + 1), (X[:, 1:], y), (X * np.nan, y), (X, np.eye(10)[y])]:
        with pytest.raises(ValueError):
            model.partial_fit(rows, labels)
    assert_array_equal(model.predict_proba(X), before)


@pytest.mark.parametrize(
    ("model", "target", "message"),
    [
        (MLPClassifier((5, 0)), y, "hidden_layer_sizes"),
        (MLPClassifier(dropout=1), y, "dropout"),
        (MLPClassifier(dropout=0.5, solver="lbfgs"), y, "dropout needs"),
        (MLPClassifier(), np.c_[y, y], "only the labels 0 and 1"),
        (MLPClassifier(class_weight="balanced"), np.eye(10)[y], "one class for each row"),
        (MLPClassifier(early_stopping=True, validation_fraction=0), y, "too small"),
        (MLPRegressor(loss="poisson"), y - 1, "y >= 0"),
    ],
)
def test_errors_name_their_cause(model, target, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, target)


def test_a_network_beyond_memory_is_refused():
    with pytest.raises(MemoryError, match="smaller hidden layers"):
        MLPClassifier((10**6, 10**6)).fit(X, y)


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_a_time_limit_stops_training(solver):
    with pytest.raises(Cancelled), time_limit(0):
        MLPClassifier(solver=solver).fit(X, y)
