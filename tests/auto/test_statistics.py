import numpy as np
import pytest
from sklearn import metrics

from briskit.auto import METRICS
from briskit.auto._blend import choose_weights, fit_power, sharpen
from briskit.auto._encoders import CategoryEncoder
from briskit.auto._features import Features
from briskit.auto._preparation import Sample
from briskit.auto._splits import Splitter, merge_groups

RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize("k", [2, 4])
def test_classification_metrics_match_scikit_learn(k):
    y, p = RANDOM.integers(k, size=200), RANDOM.dirichlet(np.ones(k), 200)
    expected = {
        "roc_auc": metrics.roc_auc_score(y, p[:, 1] if k == 2 else p, multi_class="ovr"),
        "log_loss": metrics.log_loss(y, p),
        "accuracy": metrics.accuracy_score(y, p.argmax(1)),
        "balanced_accuracy": metrics.balanced_accuracy_score(y, p.argmax(1)),
        "f1": metrics.f1_score(y, p.argmax(1), average="binary" if k == 2 else "macro"),
    }
    assert {name: METRICS[name].score(y, p) for name in expected} == pytest.approx(expected)


def test_regression_metrics_match_scikit_learn():
    y, p = RANDOM.normal(size=(2, 50))
    expected = (
        metrics.root_mean_squared_error(y, p),
        metrics.mean_absolute_error(y, p),
        metrics.r2_score(y, p),
    )
    assert [METRICS[name].score(y, p) for name in ("rmse", "mae", "r2")] == pytest.approx(expected)


def test_intervals_cover_the_truth_and_a_perfect_sample_leaves_doubt():
    errors, rows = np.random.default_rng(1).normal(size=(60, 150)), np.arange(150)
    intervals = np.array([METRICS["rmse"].interval(e, 0 * e, rows) for e in errors])
    assert np.mean((intervals[:, 0] < 1) & (intervals[:, 1] > 1)) > 0.85
    y = np.arange(30) % 2
    assert METRICS["accuracy"].interval(y, np.eye(2)[y], np.arange(30)) == (0.9, 1)


def test_the_power_undoes_overconfidence():
    truth = RANDOM.dirichlet(np.ones(3), 20_000)
    y = (RANDOM.random((20_000, 1)) > truth.cumsum(axis=1)).sum(axis=1)
    assert fit_power(y, sharpen(truth, 2.5)) == pytest.approx(0.4, abs=0.02)


def test_a_blend_averages_independent_errors_and_ignores_a_bad_member():
    errors = [*RANDOM.normal(size=(2, 5000)), RANDOM.normal(9, 1, 5000)]
    weights = choose_weights(errors, lambda e: np.mean(e * e), lambda _: True)
    assert weights == pytest.approx([0.5, 0.5, 0], abs=0.06)


def test_a_rows_own_target_never_enters_its_category_mean():
    codes, outcomes = np.arange(40), RANDOM.normal(size=(40, 1))
    assert not CategoryEncoder(codes, outcomes).cross_fitted_means(codes, outcomes, codes % 4).any()


def test_groups_that_share_a_row_merge():
    groups = merge_groups(np.array([1, 1, 2, 3]), np.array([7, 8, 8, 9]))
    assert groups[0] == groups[1] == groups[2] != groups[3]


@pytest.mark.parametrize("forward", [False, True])
def test_folds_are_disjoint_and_stratified_or_forward(forward):
    y, groups = (np.arange(1000) % 20 < 2).astype(int), np.arange(1000) // 2
    splitter = Splitter(Sample(Features({}, 1000), y, groups, 2), groups if forward else None, 0)
    development, held_out = splitter.hold_out()
    assert len(held_out) == 200
    folds = splitter.folds(development)
    assert len(folds) == 5
    for train, test in [(development, held_out), *folds]:
        assert not np.isin(groups[train], groups[test]).any()
        assert train.max() < test.min() if forward else y[test].mean() == 0.1
    validated = np.concatenate([test for _, test in folds])
    assert len(set(validated)) == len(validated) and not np.isin(validated, held_out).any()
