"""The tuned search against brute force, and against scikit-learn where that is right."""

import itertools

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.tree
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import xlogy

from briskit._engines.ranks import rank_columns
from briskit.tree import DecisionTreeClassifier, DecisionTreeRegressor

CLASS_CRITERIA = ["gini", "entropy", "error"]
CRITERIA = [*CLASS_CRITERIA, "squared_error", "poisson", "absolute_error"]


def tree_for(criterion, **parameters):
    kind = DecisionTreeClassifier if criterion in CLASS_CRITERIA else DecisionTreeRegressor
    return kind(criterion=criterion, random_state=0, **parameters)


def cost(criterion, y, w):
    """Weight times impurity, by the textbook."""
    if y.ndim == 2:
        return np.mean([cost(criterion, column, w) for column in y.T])
    if criterion in CLASS_CRITERIA:
        p = np.bincount(y, w) / w.sum()
        impurity = {"gini": 1 - p @ p, "entropy": -xlogy(p, p).sum() / np.log(2)}
        return w.sum() * impurity.get(criterion, 1 - p.max())
    mean = np.average(y, weights=w)
    if criterion == "absolute_error":
        return (np.abs(y - y[:, None]) @ w).min()
    return w @ (xlogy(y, y / mean) if criterion == "poisson" else (y - mean) ** 2)


def all_splits(X):
    for column in X.T:
        for value in np.unique(column[~np.isnan(column)]):
            yield column <= value
            if np.isnan(column).any():
                yield ~(column > value)


def sample(criterion, n_rows=90, n_classes=4, n_outputs=1, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, 3))
    X[:, 1] = X[:, 1].round()
    X[random.random(n_rows) < 0.2, 2] = np.nan
    y = np.exp((np.nansum(X, axis=1, keepdims=True) + random.normal(size=(n_rows, n_outputs))) / 3)
    if criterion in CLASS_CRITERIA:
        y = y.argsort(axis=0).argsort(axis=0) * n_classes // n_rows
    return X, y.squeeze(), random.uniform(0.2, 3, n_rows)


@pytest.mark.parametrize("n_classes, n_outputs", [(2, 1), (5, 1), (3, 2)])
@pytest.mark.parametrize("criterion", CRITERIA)
def test_every_split_is_the_best_and_every_node_is_described(criterion, n_classes, n_outputs):
    X, y, w = sample(criterion, 70, n_classes, n_outputs, seed=n_classes)
    model = tree_for(criterion, max_depth=3, min_samples_leaf=3).fit(X, y, w)
    tree, reaches = model.tree_, model.decision_path(X).toarray().T.astype(bool)
    costs = tree.impurity * tree.weighted_n_node_samples
    assert_allclose(costs, [cost(criterion, y[rows], w[rows]) for rows in reaches], atol=1e-9)
    assert_array_equal(tree.n_node_samples, reaches.sum(axis=1))
    for node in np.flatnonzero(tree.feature >= 0):
        own_y, own_w = y[reaches[node]], w[reaches[node]]
        best = min(
            sum(cost(criterion, own_y[side], own_w[side]) for side in (left, ~left))
            for left in all_splits(X[reaches[node]])
            if 3 <= left.sum() <= len(left) - 3
        )
        found = costs[tree.children_left[node]] + costs[tree.children_right[node]]
        assert found == pytest.approx(best, abs=1e-9)


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error", "absolute_error"])
def test_categorical_split_is_the_best_subset(criterion):
    random = np.random.default_rng(1)
    X = random.integers(0, 7, (80, 1)).astype(float)
    y = random.permutation(7)[X[:, 0].astype(int)] + random.normal(0, 0.3, 80)
    y, w = (y > 3).astype(int) if criterion in CLASS_CRITERIA else y, random.uniform(1, 2, 80)
    groups = X[:, 0].copy()
    X[X == 6] = np.nan
    model = tree_for(criterion, max_depth=1, categorical_features=[0]).fit(X, y, w)
    subsets = (np.isin(groups, s) for k in (1, 2, 3) for s in itertools.combinations(range(7), k))
    left = model.apply(X) == 1
    costs = [sum(cost(criterion, y[s], w[s]) for s in (m, ~m)) for m in [left, *subsets]]
    assert costs[0] == pytest.approx(min(costs[1:]))


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
@pytest.mark.parametrize(
    "limit",
    [
        {"max_depth": 12},
        {"max_leaf_nodes": 40},
        {"min_impurity_decrease": 1e-4},
        {"ccp_alpha": 1e-4},
        {"min_weight_fraction_leaf": 0.01},
        {"max_depth": 5, "monotonic_cst": [1, -1]},
    ],
)
def test_same_tree_as_scikit_learn(criterion, limit):
    random = np.random.default_rng(0)
    X = random.normal(size=(2500, 2)).astype(np.float32)
    y, w = X[:, 0] - X[:, 1] + random.normal(size=len(X)), random.uniform(1, 2, len(X))
    y = y > 0 if criterion == "gini" else y
    ours = tree_for(criterion, min_samples_leaf=15, **limit).fit(X, y, w)
    theirs = getattr(sklearn.tree, type(ours).__name__)(min_samples_leaf=15, **limit).fit(X, y, w)
    method = "predict_proba" if criterion == "gini" else "predict"
    assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-9)
    assert_allclose(ours.feature_importances_, theirs.feature_importances_)
    assert_allclose(ours.tree_.value[:2], theirs.tree_.value[:2])


@pytest.mark.parametrize("criterion", ["absolute_error", "poisson"])
def test_monotonic_constraint_holds(criterion):
    X, y, w = sample(criterion, 300)
    model = tree_for(criterion, monotonic_cst=[1, 0, 0]).fit(X, y, w)
    grid = np.repeat(X[:40, None], 30, axis=1)
    grid[:, :, 0] = np.linspace(-3, 3, 30)
    steps = np.diff(model.predict(grid.reshape(-1, 3)).reshape(40, 30))
    assert steps.min() >= 0 and steps.max() > 0


def test_scale_of_weights_changes_nothing():
    X, y, w = sample("gini")
    plain, tiny = (tree_for("gini").fit(X, y, w * scale) for scale in (1, 1e-200))
    assert_array_equal(tiny.apply(X), plain.apply(X))
    assert tiny.tree_.weighted_n_node_samples[0] == pytest.approx(w.sum() * 1e-200, rel=1e-9, abs=0)


def test_column_of_very_many_values():
    random = np.random.default_rng(0)
    X = random.permuted(np.tile(np.arange(70_000.0), (2, 1)), axis=1).T
    y = np.sin(X[:, 0] / 900) + random.normal(size=len(X))
    ours = DecisionTreeRegressor(min_samples_leaf=25).fit(X, y)
    theirs = sklearn.tree.DecisionTreeRegressor(min_samples_leaf=25).fit(X, y)
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-9)


def test_pruning_path_is_scikit_learns():
    X, y, w = sample("squared_error")
    X = X[:, :1].astype(np.float32)
    ours = DecisionTreeRegressor().cost_complexity_pruning_path(X, y, w)
    theirs = sklearn.tree.DecisionTreeRegressor().cost_complexity_pruning_path(X, y, w)
    assert_allclose(ours.ccp_alphas, theirs.ccp_alphas, atol=1e-12)
    assert_allclose(ours.impurities, theirs.impurities, atol=1e-12)
    sizes = [
        DecisionTreeRegressor(ccp_alpha=a).fit(X, y, w).get_n_leaves() for a in ours.ccp_alphas
    ]
    assert (np.diff(sizes) < 0).all() and sizes[-1] == 1


@pytest.mark.parametrize("splitter", ["best", "random"])
@pytest.mark.parametrize("criterion, n_outputs", [("gini", 1), ("entropy", 2), ("poisson", 1)])
def test_sparse_is_dense(criterion, n_outputs, splitter):
    random = np.random.default_rng(0)
    X = random.normal(size=(300, 250)).round(1) * (random.random((300, 250)) < 0.03)
    X[:, 0] = random.normal(size=300)
    assert rank_columns(sp.csc_array(X))[1] is not None
    _, y, w = sample(criterion, 300, 3, n_outputs)
    model = tree_for(criterion, splitter=splitter, max_features=0.3)
    expected = model.fit(X, y, w).apply(X)
    assert_array_equal(model.fit(sp.csr_array(X), y, w).apply(sp.coo_array(X)), expected)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_weights_mean_repetition(criterion):
    X, y, _ = sample(criterion)
    counts = np.random.default_rng(0).integers(0, 4, len(y))
    weighted = tree_for(criterion).fit(X, y, counts)
    repeated = tree_for(criterion).fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_array_equal(weighted.tree_.threshold, repeated.tree_.threshold)
    assert_allclose(weighted.predict(X), repeated.predict(X))


@pytest.mark.parametrize("scale, offset", [(1e-19, 0), (1, 1.75e9), (1e140, 0), (1e-170, 0)])
def test_units_and_offsets_change_nothing(scale, offset):
    X, y, _ = sample("squared_error")
    X, y = (X * 1024).round(), (y * 1024).round()
    expected = tree_for("squared_error").fit(X, y).apply(X)
    moved = tree_for("squared_error").fit(X * scale + offset, y * scale + offset)
    assert_array_equal(moved.apply(X * scale + offset), expected)


def test_neighbouring_floats_are_told_apart():
    X = np.array([[-0.0], [5e-324], [1.0], [np.nextafter(1, 2)], [1e308], [1.7e308]])
    assert_array_equal(DecisionTreeRegressor().fit(X, range(6)).predict(X), range(6))


def test_ranks_are_positions_among_distinct_values():
    random = np.random.default_rng(0)
    X = np.column_stack([random.integers(0, top, 3000) / 7 for top in (1, 255, 256, 257, 10**6)])
    X[::50] = np.nan
    ranks, _ = rank_columns(X)
    for j, column in enumerate(X.T):
        values, expected = np.unique(column, return_inverse=True)
        codes = ranks.codes8 if len(values) <= 256 else ranks.codes16
        assert_array_equal(codes[ranks.place[j]], expected)
        assert_array_equal(ranks.values[ranks.starts[j] : ranks.starts[j + 1]], values[:-1])
