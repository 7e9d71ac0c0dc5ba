"""Decision trees as their users meet them: inputs, prediction, storage and errors."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import load_iris
from sklearn.utils.estimator_checks import parametrize_with_checks

from briskit.tree import DecisionTreeClassifier, DecisionTreeRegressor
from tests.support import reloaded


@parametrize_with_checks([DecisionTreeClassifier(), DecisionTreeRegressor()])
def test_contract(estimator, check):
    check(estimator)


def table(n_rows=3000):
    """Numbers, and categories with few, more and very many levels; all with gaps."""
    random = np.random.default_rng(0)
    X = np.column_stack(
        [random.normal(size=n_rows), *random.integers([[5], [90], [2500]], size=(3, n_rows))]
    )
    y = X[:, 0] + X[:, 1] % 2 + X[:, 2] % 3 + random.normal(size=n_rows)
    X[random.random(X.shape) < 0.05] = np.nan
    return X, y


def walk(model, row):
    tree, node = model.tree_, 0
    while (feature := tree.feature[node]) >= 0:
        goes_left = bool(tree.missing_go_to_left[node])
        if node in tree.categories:
            goes_left ^= row[feature] in model.categories_[feature][tree.categories[node]]
        elif not np.isnan(row[feature]):
            goes_left = row[feature] <= tree.threshold[node]
        node = (tree.children_left if goes_left else tree.children_right)[node]
    return node


@pytest.mark.parametrize("categorical", [None, [1], [1, 2, 3]])
@pytest.mark.parametrize("limits", [{}, {"max_leaf_nodes": 30}, {"splitter": "random"}])
def test_prediction_is_a_plain_walk(categorical, limits):
    X, y = table()
    model = DecisionTreeRegressor(categorical_features=categorical, random_state=0, **limits)
    leaves = model.fit(X[200:], y[200:]).apply(X)
    assert_array_equal(leaves[:400], [walk(model, row) for row in X[:400]])
    assert_array_equal(leaves[:20], [model.apply(row[None])[0] for row in X[:20]])
    assert_array_equal(model.predict(X), model.tree_.value[leaves, 0, 0])
    counts = np.bincount(leaves[200:], minlength=model.tree_.node_count)
    assert_array_equal(counts, model.tree_.n_node_samples * (model.tree_.feature < 0))


def fruit():
    names = ["fig", "kiwi", None, "lime", "plum", "plum"]
    frame = pd.DataFrame({"name": pd.Categorical(names), "size": pd.array([1, 1, 1, 1, 1, None])})
    return frame, ["a", "b", "b", "a", "b", "b"]


def test_categories_are_matched_by_value():
    frame, y = fruit()
    model = reloaded(DecisionTreeClassifier().fit(frame, y))
    assert model.get_depth() == 1 and model.categories_[0].tolist() == [
        "fig",
        "kiwi",
        "lime",
        "plum",
    ]
    new = {"name": ["lime", "quince", "kiwi", None, "fig"], "size": [1] * 5}
    reordered = pd.DataFrame(new).astype(
        {"name": pd.CategoricalDtype(["lime", "quince", "kiwi", "fig"])}
    )
    for other in (pd.DataFrame(new), reordered, pl.DataFrame(new)):
        assert model.predict(other).tolist() == ["a", "b", "b", "b", "a"]


def test_polars_and_interval_categories():
    frame = pl.DataFrame({"c": pl.Series(list("abcabc"), dtype=pl.Categorical)})
    assert (
        DecisionTreeClassifier(max_depth=1).fit(frame, [0, 1, 0] * 2).score(frame, [0, 1, 0] * 2)
        == 1
    )
    frame = pd.DataFrame({"c": pd.cut(range(6), 3)})
    model = reloaded(DecisionTreeRegressor(max_depth=1).fit(frame, y := [0, 0, 1, 1, 0, 0]))
    assert model.predict(frame).tolist() == y


@pytest.mark.parametrize(
    "parameters, change, message",
    [
        ({}, {"name": list("abcdef")}, "could not convert string|neither numeric"),
        ({}, {"size": list("abcdef")}, "Column 'size' is neither numeric nor categorical"),
        ({}, {"size": np.inf}, "infinity"),
        ({"categorical_features": ["nme"]}, {}, "'nme'"),
        ({"monotonic_cst": {"name": 1}}, {}, "Categorical features cannot"),
        ({"monotonic_cst": [0, 2]}, {}, "-1, 0 or 1"),
        ({"class_weight": {"a": -1, "b": 1}}, {}, "not negative"),
        ({"max_depth": 0}, {}, "'max_depth' parameter"),
    ],
)
def test_bad_input_is_named_and_the_last_fit_survives(parameters, change, message):
    frame, y = fruit()
    model = DecisionTreeClassifier().fit(frame, y)
    with pytest.raises(ValueError, match=message):
        model.set_params(**parameters).fit(frame.assign(**change), y)
    assert model.predict(frame).tolist() == y


@pytest.mark.parametrize("X", [np.ones((5, 2)), np.full((5, 2), np.nan)])
def test_nothing_to_split(X):
    model = DecisionTreeClassifier().fit(X, [0, 1, 1, 1, 1])
    assert model.predict_proba([[0, 0]]).tolist() == [[0.2, 0.8]]
    assert model.feature_importances_.tolist() == [0, 0]


@pytest.mark.parametrize("criterion", ["squared_error", "absolute_error"])
def test_saved_tree_is_whole(criterion):
    X, y = table(200)
    model = DecisionTreeRegressor(criterion=criterion, categorical_features=[1]).fit(X, y)
    loaded, original = (vars(each.tree_) | {"_trees": None} for each in (reloaded(model), model))
    np.testing.assert_equal(loaded, original)


@pytest.mark.parametrize(
    "name, spoil",
    [
        ("feature", lambda a: np.where(a == 0, 9, a).astype(a.dtype)),
        ("feature", lambda a: np.roll(a, 1)),
        ("node_counts", lambda a: a + 2),
        ("threshold", lambda a: a[1:]),
        ("threshold", lambda a: a + 1),
        ("categories", lambda a: a + 100),
        ("leaf_slots", lambda a: a + 1),
        ("leaf_sizes", lambda a: a * 0),
        ("leaf_values", lambda a: a[1:]),
        ("n_features", lambda n: n + 1),
    ],
)
def test_damaged_trees_are_refused(name, spoil):
    X, y = load_iris(return_X_y=True)
    model = DecisionTreeClassifier(categorical_features=[3], random_state=0).fit(X, y)
    setattr(model._trees, name, spoil(getattr(model._trees, name)))
    with pytest.raises(ValueError):
        reloaded(model)
