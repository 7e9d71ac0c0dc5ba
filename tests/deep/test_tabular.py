import inspect

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from briskit import deep
from briskit.deep import TabularNet
from tests.support import reloaded

QUICK = {"max_epochs": 15, "learning_rate": 0.01, "random_state": 0}


@pytest.fixture
def table():
    random = np.random.default_rng(0)
    size, town, grade = random.normal(size=400), random.integers(30, size=400), np.arange(400) % 3
    frame = pd.DataFrame(
        {
            "size": size,
            "town": [f"town {number}" for number in town],
            "colour": random.choice(["red", "blue", None], 400),
            "grade": pd.Categorical.from_codes(grade, ["low", "mid", "high"], ordered=True),
            "when": pd.Timestamp("2020-01-01", tz="UTC") + pd.to_timedelta(np.arange(400), "D"),
            "power": ["?" if row % 50 == 0 else str(row) for row in range(400)],
            "count": pd.array([None, 1, 2, 3] * 100, "Int64"),
            "constant": 0.1,
        }
    )
    return frame, size + 2 * (town % 2) + grade + frame["colour"].isna()


def test_a_mixed_table_is_learned_saved_and_matched_by_name(table):
    frame, y = table
    net = TabularNet(**QUICK).fit(frame[:300], y[:300])
    assert net.score(frame[300:], y[300:]) > 0.9
    assert [column.width for column in net._design["columns"]] == [1, 1, 3, 1, 1, 2, 2, 1]
    assert not hasattr(net, "predict_proba")
    expected = net.predict(frame)
    assert_array_equal(reloaded(net).predict(frame.iloc[:, ::-1].assign(extra=1)), expected)
    assert_allclose([net.predict(frame[i : i + 1])[0] for i in range(4)], expected[:4], atol=1e-5)
    assert np.isfinite(net.predict(frame.assign(town="new", colour="new", size=np.nan))).all()
    with pytest.raises(ValueError, match=r"lacks the columns \['town'\]"):
        net.predict(frame.drop(columns="town"))
    with pytest.raises(ValueError, match="'size' should hold numbers, not 'big'"):
        net.predict(frame.assign(size="big"))
    with pytest.raises(ValueError, match="'size' contains infinity"):
        net.predict(frame.assign(size=np.inf))


def test_units_and_offsets_change_nothing(table):
    frame, y = table[0][["size"]], table[1] > 2
    expected = TabularNet(**QUICK).fit(frame, y).predict_proba(frame)
    for changed in (frame + 1.7e9, frame * 1e-19, pl.from_pandas(frame)):
        assert_allclose(
            TabularNet(**QUICK).fit(changed, y).predict_proba(changed), expected, atol=1e-3
        )


def test_buckets_and_numeric_categories():
    frame = pd.DataFrame({"year": np.arange(70, 82), "origin": [1, 2, 3] * 4})
    net = TabularNet(buckets={"year": [73, 76, 79]}, categories=["origin"], **QUICK)
    inputs = net.fit(frame, frame["year"] / 7)._examples(frame.astype(float)).values.numpy()
    assert_allclose(inputs[:, 0], (np.repeat(range(4), 3) - 1.5) / np.std(range(4)), rtol=1e-6)
    assert_array_equal(inputs[:, 1:], np.tile(np.eye(3), (4, 1)))
    with pytest.raises(ValueError, match="'Year', which is not a column"):
        net.set_params(buckets={"Year": [73]}).fit(frame, frame["origin"])


@pytest.mark.parametrize(
    ("y", "classifies"),
    [
        (["a", "b"] * 30, True),
        ([1.0, 2.0] * 30, True),
        (np.arange(60) % 26, True),
        (np.arange(60) * 1000, False),
        (np.arange(60) % 3 / 2, False),
    ],
)
def test_the_task_is_inferred(y, classifies):
    assert hasattr(TabularNet(max_epochs=1).fit(np.eye(60), y), "classes_") == classifies


def test_a_saved_model_is_the_fitted_one_and_is_checked(table):
    net = TabularNet(max_epochs=1).fit(*table)
    expected = net.predict(table[0])
    assert_array_equal(reloaded(net.set_params(activation="tanh")).predict(table[0]), expected)
    net._design["hidden"] = [10**9]
    with pytest.raises(ValueError, match="weights do not fit"):
        reloaded(net)


@pytest.mark.parametrize("name", [name for name in deep.__all__ if name[0].isupper()])
def test_every_parameter_is_documented(name):
    cls = getattr(deep, name)
    lines = inspect.getdoc(cls).splitlines()
    assert cls().get_params().keys() <= {line.partition(" : ")[0] for line in lines}


def test_cross_validation_settles_the_task_once():
    from briskit.model_selection import cross_validate

    X, y = np.arange(120.0)[:, None], np.r_[np.arange(119) % 20 + 1, 40]
    folds = cross_validate(TabularNet(max_epochs=1), X, y, return_estimator=True)["estimator"]
    assert {fold.task for fold in folds} == {"regression"}
