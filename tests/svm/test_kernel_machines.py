import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris, make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.utils.estimator_checks import parametrize_with_checks

from briskit._runtime.threads import Cancelled, time_limit
from briskit.svm import SVC, SVR
from briskit.svm._platt import fit_sigmoids
from tests.support import reloaded, threads

X, Y = make_classification(300, 12, n_informative=5, n_classes=4, random_state=0)


def values(model, rows):
    return getattr(model, "decision_function", model.predict)(rows)


@parametrize_with_checks([SVC(tol=1e-11), SVR(tol=1e-11)])
def test_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "sigmoid"])
@pytest.mark.parametrize(("model", "y"), [(SVC, Y), (SVC, Y % 2), (SVR, Y + X[:, 0])])
def test_same_solution_as_scikit_learn(kernel, model, y):
    options = {"kernel": kernel, "tol": 1e-8, "gamma": 0.002 if kernel == "sigmoid" else "scale"}
    ours = reloaded(model(**options).fit(X, y))
    theirs = getattr(sklearn.svm, model.__name__)(**options).fit(X, y)
    assert_array_equal(ours.support_, theirs.support_)
    assert_array_equal(ours.n_support_, theirs.n_support_)
    assert_allclose(ours.dual_coef_, theirs.dual_coef_, atol=0.01)
    assert_allclose(values(ours, X), values(theirs, X), atol=1e-3)
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-3)
    if kernel == "linear":
        assert_allclose(ours.coef_, theirs.coef_, atol=1e-3)


@pytest.mark.parametrize("options", [{}, {"cache_size": 0.1}, {"shrinking": False}])
def test_large_problem_meets_the_optimality_conditions(options):
    rows, y = make_classification(4000, 6, random_state=0)
    with threads(3):
        model = SVC(C=2, **options).fit(rows, y)
    margins, alpha = (2 * y - 1) * model.decision_function(rows), np.zeros(len(y))
    alpha[model.support_] = np.abs(model.dual_coef_[0])
    assert margins[alpha < 2].min() > 1 - 1e-3
    assert margins[alpha > 0].max() < 1 + 1e-3
    assert model.dual_coef_.sum() == pytest.approx(0, abs=1e-9)
    with threads(1):
        assert_array_equal(SVC(C=2, **options).fit(rows, y).dual_coef_, model.dual_coef_)


@pytest.mark.parametrize("model", [SVC, SVR])
def test_kernels_and_rows_in_any_form(model):
    expected, gram = values(model(gamma=0.1, tol=1e-8).fit(X, Y), X), rbf_kernel(X, gamma=0.1)
    wide = sp.hstack([sp.csr_array(X), sp.csr_array((300, 3000))], format="csr")
    for options, rows in [
        ({"kernel": "precomputed"}, gram),
        ({"kernel": lambda a, b: rbf_kernel(a, b, 0.1)}, X),
        ({"gamma": 0.1}, wide),
        ({"gamma": 0.1}, X + 1.75e9),
        ({"gamma": 0.1e38}, X * 1e-19),
    ]:
        assert_allclose(values(model(tol=1e-8, **options).fit(rows, Y), rows), expected, atol=1e-4)
    expected = values(model(kernel="linear", tol=1e-8).fit(X, Y), X)
    for rows in (wide, X + 1.75e9):
        linear = reloaded(model(kernel="linear", tol=1e-8).fit(rows, Y))
        assert_allclose(values(linear, rows), expected, atol=1e-3)


def test_tiny_targets():
    y = np.sin(X[:, 0])
    tiny = SVR(C=1e-9, epsilon=1e-10).fit(X, y * 1e-9).predict(X)
    assert_allclose(tiny * 1e9, SVR().fit(X, y).predict(X), atol=0.01)


@pytest.mark.parametrize("model", [SVC(tol=1e-8, class_weight="balanced"), SVR(tol=1e-8)])
def test_weights_mean_repetition(model):
    weights = np.random.default_rng(0).integers(0, 3, len(X)) * (Y != 1)
    repeated = values(model.fit(X.repeat(weights, axis=0), Y.repeat(weights)), X)
    assert_allclose(values(model.fit(X, Y, sample_weight=weights), X), repeated, atol=1e-5)
    assert weights[model.support_].all()


@pytest.mark.parametrize("y", [Y, Y == 0])
def test_probabilities_agree_with_predictions(y):
    model = reloaded(SVC(probability=True, random_state=0).fit(X[:200], y[:200]))
    p, scores = model.predict_proba(X[200:]), model.decision_function(X[200:])
    assert_allclose(p.sum(axis=1), 1)
    assert_array_equal(model.predict(X[200:]), model.classes_[p.argmax(axis=1)])
    assert_allclose(scores, np.log(p) if p.shape[1] > 2 else np.log(p[:, 1] / p[:, 0]))
    assert log_loss(y[200:], p) < 0.85 * log_loss(y[200:], np.tile(p.mean(axis=0), (100, 1)))


def test_probabilities_from_a_handful_of_rows_point_the_right_way():
    rows, y = [[0], [1], [2], [3], [9]], [0, 0, 1, 1, 2]
    assert_array_equal(
        SVC(C=100, gamma=1, probability=True).fit(rows[:4], y[:4]).predict(rows[:4]), y[:4]
    )
    assert np.isfinite(SVC(probability=True).fit(rows, y).predict_log_proba(rows)).all()
    assert not hasattr(SVC(), "predict_proba")


def test_sigmoids_reach_the_optimum():
    scores = np.random.default_rng(0).normal(size=300) + (Y == 0)
    starts, positive = np.array([0, 100, 300]), Y == 0
    slopes, offsets = fit_sigmoids(starts, scores, positive, np.ones(300))
    for span, slope, offset in zip([slice(100), slice(100, 300)], slopes, offsets, strict=True):
        yes, no = positive[span].sum(), (~positive[span]).sum()
        targets = np.where(positive[span], (yes + 1) / (yes + 2), 1 / (no + 2))
        errors = 1 / (1 + np.exp(-slope * scores[span] - offset)) - targets
        assert_allclose([errors.mean(), (errors * scores[span]).mean()], 0, atol=1e-5)


def test_small_problems_are_solved_alike_in_a_batch_and_alone():
    fits = [
        SVC(probability=True, random_state=0, tol=1e-10, cache_size=size).fit(X, Y)
        for size in (200, 0.5)
    ]
    assert_allclose(fits[0].predict_proba(X), fits[1].predict_proba(X))


def test_textbook_iris():
    rows, y = load_iris(return_X_y=True)
    assert SVC().fit(rows, y).score(rows, y) == pytest.approx(146 / 150)


def test_degenerate_input():
    assert_array_equal(SVC().fit(np.ones((5, 2)), [0, 1, 1, 0, 1]).predict([[1, 1]]), [1])
    assert_array_equal(reloaded(SVR().fit(X, np.full(300, 7.0))).predict(X[:2]), [7, 7])
    with pytest.raises(ValueError, match="got 1 class with any weight"):
        SVC().fit(X, Y, sample_weight=Y == 0)
    with pytest.raises(ValueError, match="not finite"):
        SVC(kernel="poly", gamma=1).fit(X * 1e120, Y)


def test_a_hopeless_fit_warns_and_can_be_stopped(capsys):
    with pytest.warns(ConvergenceWarning, match="terminated early"):
        model = SVC(kernel="linear", C=np.inf, verbose=True).fit([[0], [1], [2]], [0, 1, 0])
    assert model.fit_status_ == 1
    assert "100%" in capsys.readouterr().err
    with pytest.raises(Cancelled), time_limit(0.05):
        SVC(kernel="linear", C=1e9).fit(X, Y % 2)
