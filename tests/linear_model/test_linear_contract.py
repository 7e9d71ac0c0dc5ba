"""What the whole family promises: scikit-learn's contract, model files, threads and partitions."""

import functools
import operator

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.utils.estimator_checks import parametrize_with_checks

from briskit._engines.rows import Rows
from briskit._runtime.threads import Cancelled, time_limit
from briskit.decomposition import PCA
from briskit.discriminant_analysis import LinearDiscriminantAnalysis
from briskit.linear_model import (
    Adaline,
    ElasticNet,
    Lasso,
    LinearRegression,
    LogisticRegression,
    Perceptron,
    RANSACRegressor,
    Ridge,
    SGDClassifier,
    SGDRegressor,
)
from briskit.preprocessing import MinMaxScaler, StandardScaler
from briskit.svm import LinearSVC
from tests.support import reloaded, threads

MERGEABLE = [
    StandardScaler(),
    MinMaxScaler(),
    LinearRegression(),
    Ridge(),
    Lasso(0.01),
    ElasticNet(0.01),
    LogisticRegression(),
    LogisticRegression(l1_ratio=0.5),
    PCA(),
    LinearDiscriminantAnalysis(),
    LinearDiscriminantAnalysis("eigen", "auto"),
]
RANDOM = [
    Perceptron(),
    SGDClassifier(random_state=0),
    SGDRegressor(random_state=0, average=True),
    RANSACRegressor(random_state=0, max_trials=10),
]
MODELS = [*MERGEABLE, *RANDOM, Adaline(), LinearSVC()]


def expected_failures(model):
    reason = "In a random fit, weights equal repetition only in distribution."
    names = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    return dict.fromkeys(names, reason) if type(model) in map(type, RANDOM) else {}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")  # data at 100 +- 1
@parametrize_with_checks(MODELS, expected_failed_checks=expected_failures)
def test_estimator_checks(estimator, check):
    check(estimator)


def task(model, n_rows, n_columns):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_columns))
    y = X[:, :3].sum(axis=1) + rng.normal(size=n_rows)
    return X, np.digitize(y, [-1, 1]).astype(np.int32) if is_classifier(model) else y


def output(model, X):
    methods = (
        name for name in ("decision_function", "predict", "transform") if hasattr(model, name)
    )
    return getattr(model, next(methods))(X)


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_model_file_keeps_the_answers(model):
    X, y = task(model, 80, 4)
    model = clone(model).fit(X, y)
    assert_array_equal(output(reloaded(model), X), output(model, X))


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_model_file_of_the_wrong_width_is_refused(model):
    model = clone(model).fit(*task(model, 80, 4))
    getattr(model, "estimator_", model).n_features_in_ = 5
    with pytest.raises(ValueError, match=r"shape|malformed"):
        reloaded(model)


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_same_bits_on_any_number_of_threads_and_for_one_row(model):
    X, y = task(model, 12_000, 70)
    answers = []
    for count in (1, 3):
        with threads(count):
            fitted = clone(model).fit(X, y)
            answers.append(output(fitted, X))
    assert_array_equal(*answers)
    assert_allclose(output(fitted, X[-1:]), answers[0][-1:], atol=1e-10)
    assert_allclose(output(fitted, np.asfortranarray(X)), answers[0], atol=1e-10)


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_a_time_limit_stops_the_fit(model):
    X, y = task(model, 3000, 20)
    with pytest.raises(Cancelled), time_limit(-1):
        clone(model).fit(X, y)


class Partitions:
    """A `Dataset` that shows its rows to nothing but the statistics, and remembers nothing."""

    def __init__(self, parts):
        self.parts = [part for part in parts if part.n_rows]
        first = self.parts[0]
        self.n_rows, self.n_columns = sum(part.n_rows for part in parts), first.n_columns
        self.dtype, self.is_sparse, self.pivot = first.dtype, first.is_sparse, first.pivot
        self.target_pivot = first.target_pivot

    def total(self, statistic, *arguments):
        fresh = (Rows(part.X, part.y, part.weights) for part in self.parts)
        return functools.reduce(operator.add, (statistic(part, *arguments) for part in fresh))

    def with_columns(self, columns):
        return Partitions([part.with_columns(columns) for part in self.parts])

    def of_class(self, code):
        return Partitions([part.of_class(code) for part in self.parts])


@pytest.mark.parametrize("model", MERGEABLE, ids=repr)
@pytest.mark.parametrize("n_columns", [5, 130])
def test_merged_partitions_give_the_local_answer(model, n_columns):
    X, y = task(model, 900, n_columns)
    X[:, 3] += 1e6
    X[:, 4] = X[:, 1] + 1e-6 * X[:, 4]  # too close for a Gram matrix
    targets = (
        y[:, None] if is_regressor(model) else y if is_classifier(model) else np.empty((900, 0))
    )
    data = Partitions([Rows(X[a:b], targets[a:b]) for a, b in [(0, 1), (1, 400), (400, 900)]])
    local, merged = clone(model).fit(X, y), clone(model)
    merged.n_features_in_ = n_columns
    if is_classifier(model):
        merged.classes_ = local.classes_
    merged._fit_dataset(data, *[1] * is_regressor(model))
    assert_allclose(
        output(merged, X), output(local, X), atol=2e-2 if "Logistic" in repr(model) else 1e-5
    )


@pytest.mark.parametrize(
    "model", [m for m in MODELS if m.__sklearn_tags__().input_tags.sparse], ids=repr
)
def test_sparse_agrees_with_dense(model):
    X, y = task(model, 400, 6)
    X[np.abs(X) < 0.7] = 0
    dense, sparse = clone(model).fit(X, y), clone(model).fit(sp.csc_array(X), y)
    assert_allclose(output(sparse, sp.csr_matrix(X)), output(dense, X), atol=1e-8)
