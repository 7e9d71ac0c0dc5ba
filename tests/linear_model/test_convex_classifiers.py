import warnings

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.svm
from numpy.testing import assert_allclose
from scipy.special import softmax
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.exceptions import ConvergenceWarning

from briskit._engines.rows import Rows
from briskit.linear_model import LogisticRegression, logistic_path
from briskit.linear_model._row_space import narrowed
from briskit.svm import LinearSVC

# One case for each route: the Hessian, both preconditioners, and sparse columns.
SHAPES = [((300, 5), 1), ((1200, 450), 1), ((150, 1500), 1), ((700, 2500), 0.02)]


def problem(shape, density, n_classes):
    rng = np.random.default_rng(0)
    X = rng.normal(1, 1, size=shape) * (rng.random(shape) < density)
    scores = (X - X.mean(axis=0)) @ rng.normal(size=(shape[1], n_classes))
    y = (2 * scores / scores.std() + rng.gumbel(size=scores.shape)).argmax(axis=1)
    return X if density == 1 else sp.csr_array(X), y, rng.integers(0, 3, shape[0])


def steepest_slope(model, X, y, weights):
    """The largest violation of the conditions of the optimum, on standardised columns."""
    X = X.toarray() if sp.issparse(X) else X.astype(float)
    scores = X @ model.coef_.T + model.intercept_
    scores = np.c_[0 * scores, scores] if scores.shape[1] == 1 else scores
    errors = (weights[:, None] * (softmax(scores, axis=1) - np.eye(scores.shape[1])[y]))[
        :, -len(model.coef_) :
    ]
    l1, l2 = model.l1_ratio / model.C, (1 - model.l1_ratio) / model.C
    slope = errors.T @ (X - X.mean(axis=0)) + l2 * model.coef_
    slope = np.where(
        model.coef_ == 0, np.maximum(abs(slope) - l1, 0), slope + l1 * np.sign(model.coef_)
    )
    scale = np.sqrt(X.var(axis=0) + 1 / len(X))
    return max(abs(slope / scale).max(), abs(errors.sum(axis=0)).max()) / weights.sum()


@pytest.mark.parametrize(("shape", "density"), SHAPES)
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_logistic_regression_reaches_the_optimum(shape, density, n_classes, l1_ratio):
    X, y, weights = problem(shape, density, n_classes)
    model = LogisticRegression(C=0.5, l1_ratio=l1_ratio).fit(X, y, weights)
    assert steepest_slope(model, X, y, weights) < 1e-4


@pytest.mark.parametrize(("shape", "density"), SHAPES)
@pytest.mark.parametrize(("n_classes", "l1_ratio"), [(2, 1), (3, 0)])
def test_units_and_offsets_do_not_stop_it(shape, density, n_classes, l1_ratio):
    X, y, weights = problem(shape, density, n_classes)
    X = X.toarray() if density < 1 else X
    X[:, :3] = X[:, :3] * [2e7, 3600, 1e-9] + [9e7, 1.75e9, 0]
    X = sp.csr_array(X) if density < 1 else X
    model = LogisticRegression(C=0.1, l1_ratio=l1_ratio).fit(X, y, weights)
    assert steepest_slope(model, X, y, weights) < 1e-4


def test_float32_reaches_the_optimum_with_an_offset():
    X, y, weights = problem((1200, 450), 1, 3)
    X = (X + 500).astype(np.float32)
    assert steepest_slope(LogisticRegression(C=0.1).fit(X, y, weights), X, y, weights) < 1e-4


@pytest.mark.parametrize("unit", [1e-19, 1e12])
def test_without_a_penalty_units_change_nothing(unit):
    X, y, _ = problem((300, 5), 1, 3)
    expected = LogisticRegression(penalty=None).fit(X, y).predict_proba(X)
    X = np.c_[X * unit, np.ones(300), X[:, 0]]
    assert_allclose(LogisticRegression(C=np.inf).fit(X, y).predict_proba(X), expected, atol=1e-7)


def test_separable_classes_end_with_finite_weights():
    X, y = load_wine(return_X_y=True)
    model = LogisticRegression(penalty=None).fit(X, y)
    assert model.score(X, y) == 1
    assert np.isfinite(model.predict_log_proba(X)).all()


def test_path_starts_empty_and_repeats_single_fits():
    X, y = load_wine(return_X_y=True)
    Cs, coefs, intercepts = logistic_path(X, y, Cs=5)
    assert np.abs(coefs[..., 0]).max() < 1e-12 < np.abs(coefs[..., 1]).max()
    single = LogisticRegression(penalty="l1", C=Cs[-1]).fit(X, y)
    assert_allclose(coefs[..., -1], single.coef_, atol=1e-4)
    assert_allclose(intercepts[:, -1], single.intercept_, atol=1e-3)


def test_errors_and_warnings_name_the_cause():
    X, y = load_wine(return_X_y=True)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        LogisticRegression(max_iter=1).fit(X, y)
    with pytest.raises(ValueError, match="only one class"):
        LogisticRegression().fit(X, y, sample_weight=y == 0)
    with pytest.raises(ValueError, match="too large to square"):
        LogisticRegression().fit(1e200 * X, y)
    with pytest.raises(ValueError, match="liblinear"):
        LogisticRegression(solver="liblinear").fit(X, y)
    with pytest.raises(ValueError, match="crammer_singer"):
        LinearSVC(multi_class="crammer_singer").fit(X, y)


def svm_objective(model, X, y):
    signs = 2 * (y[:, None] == model.classes_[-len(model.coef_) :]) - 1
    shortfalls = np.maximum(0, 1 - signs * model.decision_function(X).reshape(signs.shape))
    weights = np.c_[model.coef_, model.intercept_ / model.intercept_scaling]
    penalty = np.abs(weights).sum() if model.penalty == "l1" else (weights**2).sum() / 2
    return model.C * (shortfalls ** (1 if model.loss == "hinge" else 2)).sum() + penalty


@pytest.mark.parametrize(
    "options", [{}, {"loss": "hinge"}, {"penalty": "l1", "intercept_scaling": 5}]
)
@pytest.mark.parametrize("data", ["raw", "three classes", "sparse"])
def test_linear_svc_is_no_worse_than_liblinear(options, data):
    if data == "raw":
        X, y = load_breast_cancer(return_X_y=True)
    else:
        X, y, _ = problem(*SHAPES[3], 2) if data == "sparse" else problem(*SHAPES[0], 3)
    ours = LinearSVC(**options).fit(X, y)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        theirs = sklearn.svm.LinearSVC(random_state=0, **options).fit(X, y)
    assert svm_objective(ours, X, y) <= svm_objective(theirs, X, y) * (1 + 2e-5)


@pytest.mark.parametrize("C", [1e-3, 1, 1e4])
@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
def test_small_linear_svc_has_no_slope_left(C, layout):
    X, y, weights = problem((120, 7), 1, 2)
    model = LinearSVC(C=C, intercept_scaling=3).fit(layout(X), y, sample_weight=weights)
    signed = np.c_[X, np.full(len(X), 3)] * (2 * y - 1)[:, None]
    coef = np.r_[model.coef_[0], model.intercept_ / 3]
    pull = 2 * C * (weights * np.maximum(1 - signed @ coef, 0)) @ signed
    assert_allclose(pull, coef, atol=1e-10 * C)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_merging_the_columns_that_one_row_uses_keeps_the_optimum(n_classes, dtype, monkeypatch):
    rng = np.random.default_rng(0)
    shared, rare = rng.normal(size=(200, 5)), sp.random_array((200, 20_000), density=4e-4, rng=0)
    X, y = sp.hstack([shared, rare], "csr", dtype), shared[:, :n_classes].argmax(axis=1)
    X.data[-1], weights = 0, rng.integers(0, 3, 200)
    assert narrowed(Rows(X), True).rows.n_columns < 400
    merged = LogisticRegression(C=10, tol=1e-9).fit(X, y, weights)
    monkeypatch.setattr("briskit.linear_model._row_space._WIDE_SPARSE", np.inf)
    plain = LogisticRegression(C=10, tol=1e-9).fit(X, y, weights)
    assert_allclose(merged.coef_, plain.coef_, atol=1e-3 if dtype is np.float32 else 1e-6)
    assert_allclose(merged.predict_proba(X), plain.predict_proba(X), atol=1e-4)
