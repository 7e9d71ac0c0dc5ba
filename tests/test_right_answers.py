"""The rules that every estimator keeps. Each family also tests them against its own oracles."""

import inspect
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.manifold import trustworthiness
from sklearn.utils import get_tags

from tests.catalogue import ESTIMATORS, NUMERIC, READ_COUNTS, answers, data_for, small
from tests.support import reloaded, threads

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

# A step of gradient descent depends on where the origin is, by definition.
STEPWISE = {
    "Adaline",
    "MLPClassifier",
    "MLPRegressor",
    "Perceptron",
    "SGDClassifier",
    "SGDRegressor",
}
RANDOM_DRAWS = (
    "Bagging",
    "RandomForest",
    "RANSAC",
    "AdaBoostRegressor",
    "KMeans",
    "Bisecting",
    "Fuzzy",
)
# LinearSVC penalises its intercept, and the selector returns the columns as they came.
NO_OFFSET = STEPWISE | READ_COUNTS | {"LinearSVC", "KNNImputer", "SequentialFeatureSelector"}


def fitted(name, X, y, **options):
    return small(name).fit(X, y, **options)


@pytest.mark.parametrize("name", sorted(set(NUMERIC) - NO_OFFSET))
def test_an_offset_costs_no_accuracy(name):
    X, y = data_for(name, 90)
    settings = {"gamma": 0.2} if name in ("SVC", "SVR") else {}  # "scale" pools all columns
    near, far = (answers(small(name).set_params(**settings).fit(Z, y), Z) for Z in (X, X + 2.0**30))
    if name == "TSNE":  # chaotic in its last digits, so only its quality can be compared
        assert trustworthiness(X, far) > trustworthiness(X, near) - 0.02 > 0.9
    else:
        assert_allclose(far, near, atol=2e-3)


@pytest.mark.parametrize("name", sorted(ESTIMATORS))
def test_the_seed_fixes_the_bits_for_any_thread_count(name):
    X, y = data_for(name, 400 if name == "TSNE" else 3000, 24)
    results = []
    for count in (1, 3):
        with threads(count):
            results.append(answers(fitted(name, X, y), X[:40]))
    assert_array_equal(*results)


@pytest.mark.parametrize(
    "name",
    [
        name
        for name in sorted(set(NUMERIC) - STEPWISE)
        if "sample_weight" in inspect.signature(ESTIMATORS[name].fit).parameters
        and not name.startswith(RANDOM_DRAWS)
    ],
)
def test_weights_mean_repetition(name):
    X, y = data_for(name, 60)
    weights = np.random.default_rng(1).integers(0, 4, 60)
    model = small(name)
    exact = {"tol": 1e-9, "min_samples_leaf": 1, "probability": False}
    model.set_params(
        **{key: exact[key] for key in exact.keys() & model.get_params(deep=False).keys()}
    )
    seen = X[weights > 0]
    weighted = answers(model.fit(X, y, sample_weight=weights), seen)
    assert_allclose(
        answers(model.fit(X.repeat(weights, 0), y.repeat(weights)), seen), weighted, atol=1e-5
    )


@pytest.mark.parametrize("name", NUMERIC)
def test_methods_containers_and_copies_agree(name):
    X, y = data_for(name, 90)
    model = fitted(name, X, y)
    expected = answers(model, X)
    if hasattr(model, "predict_proba") and hasattr(model, "classes_"):
        assert_array_equal(model.predict(X), model.classes_[expected.argmax(axis=1)])
    assert_allclose(answers(model, X[:1]), expected[:1], atol=1e-9)
    for copy in (reloaded(model), pickle.loads(pickle.dumps(model))):
        assert_array_equal(answers(copy, X), expected)
    for frame in (pd.DataFrame(X, columns=list("abcd")), pl.DataFrame(X, list("abcd"))):
        on_frame = fitted(name, frame, y)
        assert list(on_frame.feature_names_in_) == list("abcd")
        assert name == "TSNE" or np.allclose(
            answers(on_frame, frame), expected, atol=1e-6, equal_nan=True
        )
    if get_tags(model).input_tags.sparse and hasattr(model, "predict"):
        assert_allclose(answers(model, sp.csr_array(X)), expected, atol=1e-6)


@pytest.mark.parametrize("name", NUMERIC)
def test_memory_is_linear(name):
    def peak(n_rows):
        X, y = data_for(name, n_rows)
        model = small(name).set_params(**{"cache_size": 1} if name in ("SVC", "SVR") else {})
        tracemalloc.start()
        try:
            answers(model.fit(X, y), X)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    answers(fitted(name, *data_for(name, 1000)), data_for(name, 1000)[0])  # compiles, untraced
    assert peak(4000) < 8 * peak(1000) + 2e7


DEGENERATE = {
    "equal rows": lambda X, y: (np.full_like(X, 2.5), y),
    "constant and repeated columns": lambda X, y: (np.c_[X[:, :2], X[:, 0], 0 * y], y),
    "one target value": lambda X, y: (X, 0 * y),
    "two rows": lambda X, y: (X[:2], y[:2]),
    "huge values": lambda X, y: (X * 1e150, y),
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", NUMERIC)
@pytest.mark.parametrize("case", DEGENERATE)
def test_degenerate_input_gives_a_sound_answer_or_a_clear_error(name, case):
    X, y = DEGENERATE[case](*data_for(name, 30))
    try:
        assert np.isfinite(answers(fitted(name, X, y), X)).all()
    except ValueError as error:
        assert len(str(error)) > 15 and "broadcast" not in str(error)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", NUMERIC)
def test_a_refit_that_fails_leaves_the_last_fit_whole(name):
    X, y = data_for(name, 60)
    model, wider = fitted(name, X, y), np.tile(X, 3)
    expected, wider[-1, -1] = answers(model, X), np.inf
    for method in ("fit", "fit_transform", "fit_predict"):
        if hasattr(model, method):
            with pytest.raises(ValueError):
                getattr(model, method)(wider, y[1:] if "Hist" in name else y + 1)  # it takes inf
            assert_array_equal(answers(model, X), expected)


def test_estimators_can_be_called_from_several_threads_at_once():
    def result(name):
        X, y = data_for(name, 1500, 24)
        return answers(fitted(name, X, y), X)

    names = [
        "RandomForestClassifier",
        "HistGradientBoostingRegressor",
        "KMeans",
        "SVC",
        "Ridge",
    ] * 2
    with ThreadPoolExecutor(4) as callers:
        for together, alone in zip(callers.map(result, names), map(result, names), strict=True):
            assert_array_equal(together, alone)


@pytest.mark.parametrize(
    "name", ["RandomForestClassifier", "HistGradientBoostingClassifier", "LogisticRegression"]
)
def test_scikit_learns_tools_take_our_estimators(name):
    X, y = data_for(name, 90)
    X[:, 3] = 0
    model = fitted(name, X, y)
    assert CalibratedClassifierCV(small(name), cv=2).fit(X, y).score(X, y) > 0.8
    importances = permutation_importance(model, X, y, n_repeats=1, random_state=0).importances_mean
    assert importances[3] == 0 < importances.max()
    assert_allclose(partial_dependence(model, X, [0], grid_resolution=3)["average"].sum(axis=0), 1)
