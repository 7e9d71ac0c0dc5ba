import numpy as np
import pandas as pd
import pytest
import sklearn.ensemble
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import log_loss, mean_pinball_loss
from sklearn.utils.estimator_checks import parametrize_with_checks

from briskit._runtime.threads import Cancelled, time_limit
from briskit.ensemble import HistGradientBoostingClassifier as Classifier
from briskit.ensemble import HistGradientBoostingRegressor as Regressor
from briskit.ensemble._boosting import booster
from briskit.ensemble._boosting.binning import bin_tables
from briskit.tree import DecisionTreeRegressor
from tests.support import reloaded, threads


@parametrize_with_checks(
    [Classifier(max_iter=10, min_samples_leaf=1), Regressor(max_iter=15, min_samples_leaf=1)]
)
def test_contract(estimator, check):
    check(estimator)


def sample(n_rows=2000, n_columns=4):
    """Few enough distinct values for a bin each, with gaps."""
    random = np.random.default_rng(0)
    X = random.normal(size=(n_rows, n_columns)).round(1)
    y = X[:, 0] + X[:, 1] * X[:, 2] + random.normal(size=n_rows)
    X[random.random(X.shape) < 0.05] = np.nan
    return X, y, random.uniform(0.5, 2, n_rows)


@pytest.mark.parametrize("leaves", [20, None])
def test_one_round_is_an_exact_tree(leaves):
    X, y, w = sample()
    limits = {"max_leaf_nodes": leaves, "min_samples_leaf": 15}
    boosted = Regressor(max_iter=1, learning_rate=1, **limits).fit(X, y, w)
    assert_allclose(boosted.predict(X), DecisionTreeRegressor(**limits).fit(X, y, w).predict(X))


@pytest.mark.parametrize(
    "parameters",
    [
        {"loss": "poisson", "l2_regularization": 3.0},
        {"loss": "gamma", "max_depth": 3},
        {"loss": "absolute_error", "max_leaf_nodes": 5},
        {"interaction_cst": [{0, 1}]},
        {"loss": "log_loss", "classes": 2},
        {"loss": "log_loss", "classes": 4, "max_leaf_nodes": 6},
    ],
    ids=str,
)
def test_same_model_as_scikit_learn(parameters):
    (X, y, w), parameters = sample(), parameters | {"max_iter": 6}
    if n_classes := parameters.pop("classes", 0):
        kind, method, y = Classifier, "predict_proba", y.argsort().argsort() * n_classes // len(y)
    else:
        kind, method, y = Regressor, "predict", np.exp(y / 3)
    ours = kind(**parameters).fit(X, y, w)
    theirs = getattr(sklearn.ensemble, kind.__name__)(**parameters).fit(X, y, w)
    assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-6)


@pytest.mark.parametrize(
    "n_rows, n_columns, n_classes", [(12_000, 20, 2), (1500, 150, 3), (2000, 5, 12)]
)
def test_same_bits_for_any_thread_count(n_rows, n_columns, n_classes):
    X, y, w = sample(n_rows, n_columns)
    y = y.argsort().argsort() * n_classes // len(y)
    model = Classifier(
        max_iter=4, subsample=0.7, max_features=0.6, early_stopping=True, random_state=0
    )
    with threads(1):
        alone = clone(model).fit(X, y, w)
    with threads(3):
        model.fit(X, y, w)
    assert_array_equal(model.predict_proba(X), alone.predict_proba(X))
    assert_array_equal(model.validation_score_, alone.validation_score_)


@pytest.mark.parametrize(
    "settings", [{}, {"max_leaf_nodes": None}, {"max_features": 0.5, "subsample": 0.7}]
)
@pytest.mark.parametrize("n_threads", [1, 2])
def test_filling_histograms_again_gives_the_bits_of_keeping_them(settings, n_threads, monkeypatch):
    X, y, w = sample(1500, 120)
    X[:, 60:90] = X[:, :30]  # ties between columns
    X[:, 90:] = X[:, 90:] > 0.5  # columns that share a bundle
    X[:, 3] = abs(X[:, 0] * 5).round()
    model = Regressor(max_iter=4, categorical_features=[3], random_state=0, **settings)
    predictions = []
    for cache_bytes in 0, np.inf:
        monkeypatch.setattr(booster, "_CACHE_BYTES", cache_bytes)
        with threads(n_threads):
            predictions.append(clone(model).fit(X, y, w).predict(X))
    assert_array_equal(*predictions)


def test_scores_during_training_are_those_of_the_staged_predictions():
    X, y, w = sample()
    X[:, 3], y = np.abs(X[:, 3] * 10).round(), np.digitize(y, [-1, 1])
    model = Classifier(max_iter=300, categorical_features=[3], subsample=0.8, random_state=0)
    model.fit(X[500:], y[500:], X_val=X[:500], y_val=y[:500], sample_weight_val=w[:500])
    stages = list(model.staged_predict_proba(X))
    assert len(stages) == model.n_iter_ == model.validation_score_.argmax() + 10
    for stage in (1, model.n_iter_):
        held = log_loss(y[:500], stages[stage - 1][:500], sample_weight=w[:500])
        assert model.validation_score_[stage] == pytest.approx(-held)
        assert model.train_score_[stage] == pytest.approx(
            -log_loss(y[500:], stages[stage - 1][500:])
        )
    assert_array_equal(reloaded(model).predict_proba(X), stages[-1])
    assert_array_equal(model.predict_proba(X[3:4]), stages[-1][3:4])


def test_scorer_may_predict_anything():
    X, y, _ = sample(300)
    model = Regressor(max_iter=5, early_stopping=True, scoring=lambda m, *_: m.score(X, y))
    assert model.fit(X, y).validation_score_[-1] == model.score(X, y)
    assert model.set_params(scoring="r2").fit(X, y).train_score_[-1] > 0.2
    reloaded(model)


def test_warm_start_continues_the_same_model():
    X, y, _ = sample()
    options = {"subsample": 0.5, "early_stopping": True, "random_state": 0}
    whole = Regressor(max_iter=9, **options).fit(X, y)
    model = reloaded(Regressor(max_iter=4, warm_start=True, **options).fit(X, y))
    assert_array_equal(model.set_params(max_iter=9).fit(X, y).predict(X), whole.predict(X))
    assert_array_equal(model.validation_score_, whole.validation_score_)


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error"])
def test_monotonic_constraints_hold(loss):
    X, y, _ = sample()
    model = Regressor(loss, max_iter=20, monotonic_cst=[1, -1, 0, 0]).fit(X, y)
    for feature, direction in [(0, 1), (1, -1)]:
        grid = np.repeat(X[:50, None], 40, axis=1)
        grid[:, :, feature] = np.linspace(-3, 3, 40)
        steps = direction * np.diff(model.predict(grid.reshape(-1, 4)).reshape(50, 40))
        assert steps.min() >= 0 and steps.max() > 0


def test_quantile_loss():
    X, y, _ = sample()
    predicted = Regressor("quantile", quantile=0.9, max_iter=40).fit(X, y).predict(X)
    assert np.mean(y <= predicted) == pytest.approx(0.9, abs=0.02)
    assert mean_pinball_loss(y, predicted, alpha=0.9) < 0.22


def test_a_thousand_levels():
    random = np.random.default_rng(0)
    codes, effects = random.integers(0, 1000, 30_000), random.normal(size=1000)
    frame = pd.DataFrame({"shop": pd.Categorical(codes)})
    model = Regressor(max_iter=60, early_stopping=False).fit(frame, effects[codes])
    assert model.score(frame, effects[codes]) > 0.99
    unseen, missing = model.predict(pd.DataFrame({"shop": [5000, None]}))
    assert unseen == missing


@pytest.mark.parametrize(
    "loss, scale, offset",
    [("squared_error", 1e-19, 0), ("squared_error", 1, 1.75e9), ("poisson", 1e-9, 0)],
)
def test_units_and_offsets_change_nothing(loss, scale, offset):
    X, y, _ = sample()
    y = np.exp(y / 3)
    model = Regressor(loss, max_iter=25, max_leaf_nodes=4, early_stopping=True, random_state=0)
    expected = model.fit(X, y).predict(X)
    moved = model.fit(X * scale + offset, y * scale + offset).predict(X * scale + offset)
    assert_allclose((moved - offset) / scale, expected, atol=1e-5)


def test_weights_mean_repetition_in_the_bins_too():
    random = np.random.default_rng(0)
    X, y, counts = random.normal(size=(600, 2)), random.normal(size=600), random.integers(0, 4, 600)
    model = Regressor(max_iter=5, min_samples_leaf=1, max_bins=40)
    expected = model.fit(X.repeat(counts, axis=0), y.repeat(counts)).predict(X)
    assert_allclose(model.fit(X, y, counts).predict(X), expected, atol=1e-9)


def test_bins_resolve_a_long_tail_and_isolate_a_common_value():
    random = np.random.default_rng(0)
    column = np.where(random.random(50_000) < 0.8, 1.0, random.lognormal(size=50_000))
    codes = bin_tables([column[:, None]], np.ones(50_000), None, 255, 0).by_column[0]
    counts = np.bincount(codes)
    assert (np.diff(codes[column.argsort()].astype(int)) >= 0).all()
    assert len(counts) == 255 and counts[-1] < 5 and counts.max() == np.sum(column == 1)


def test_degenerate_input():
    X, y, _ = sample(100)
    assert Classifier().fit(X, ["a"] * 100).predict_proba(X[:1]).tolist() == [[1]]
    assert_allclose(Regressor().fit(X * np.nan, y).predict(X), y.mean())
    rare = np.r_[2, np.arange(99) % 2]
    assert len(Classifier(early_stopping=True).fit(X, rare).classes_) == 3
    separable = Classifier(learning_rate=1, max_iter=300).fit(y[:, None], y > 0)
    assert separable.score(y[:, None], y > 0) == 1
    with pytest.raises(ValueError, match="diverged"):
        Regressor(learning_rate=1e30).fit(X, y)


def test_fit_can_be_stopped():
    X, y, _ = sample(12_000, 10)
    with threads(2), pytest.raises(Cancelled), time_limit(0.05):
        Regressor(max_iter=10**9, early_stopping=False).fit(X, y)


def test_a_scorer_may_slice_rows_that_have_categories():
    frame = pd.DataFrame({"level": pd.Categorical(list("xyz") * 100)})
    model = Classifier(
        early_stopping=True, scoring=lambda m, X, y: m.score(X[:20], y[:20]), random_state=0
    )
    assert model.fit(frame, frame["level"] == "y").validation_score_[-1] == 1
