from collections import Counter

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_equal

from briskit.tables import ColumnOptions, Notation, Schema, _schema, find_column

N = 60
RANDOM = np.random.default_rng(0)


def cycled(*cells):
    return np.resize(cells, N)


def read(schema, frame):
    oddities = Counter()
    return schema.read(frame, Notation(frame), oddities), +oddities


@pytest.mark.parametrize(
    "name, cells, kind",
    [
        ("row", np.arange(N), "identifier"),
        ("CustomerID", RANDOM.integers(10**9, size=N), "identifier"),
        ("token", [f"k{i:x}z" for i in range(N)], "identifier"),
        ("income", RANDOM.integers(10**6, size=N), "number"),
        ("paid", RANDOM.integers(10**6, size=N), "number"),
        ("Reynolds number", RANDOM.integers(10**6, size=N), "number"),
        ("day", np.arange(N), "number"),
        ("age", [*map(str, range(20, 60)), *["refused"] * 20], "number"),
        ("departure", cycled("0930", "1745", "0005"), "number"),
        ("zip", cycled("00501", "02134", "10001"), "category"),
        ("weight", cycled("5 kg", "300 g", "2 lb"), "category"),
        ("ok", cycled(True, False), "category"),
        ("risk", cycled("High", "low", "medium"), "ordered"),
        ("when", cycled("2020-01-31 10:00", "2021-05-01"), "date"),
        ("comment", [f"it broke on day {i}" for i in range(N)], "text"),
        ("评论", [f"味道很好送餐也快{i}" for i in range(N)], "text"),
        ("same", cycled("A", "a "), "constant"),
        ("nothing", cycled("", "NA"), "constant"),
        ("flag", cycled("x", ""), "category"),
    ],
)
def test_kinds(name, cells, kind):
    assert Schema.infer(pd.DataFrame({name: cells})).columns[0].kind == kind


@pytest.mark.parametrize(
    "cells, numbers",
    [
        (["12%", "7.5 %", "-"], [0.12, 0.075, np.nan]),
        (["1,00,000", "12,345", "5-"], [100_000, 12_345, -5]),
        (["1'234.5", "\u22123", "1e-3", "inf"], [1234.5, -3, 0.001, np.nan]),
        (["3,5 €", "1.200 €"], [3.5, 1200]),
        (["14:30", "0:00:36"], [14.5, 0.01]),
        (["900", "800", "700", "1.2k"], [900, 800, 700, np.nan]),
    ],
)
def test_numbers(cells, numbers):
    frame = pd.DataFrame({"x": cells})
    assert_allclose(Notation(frame).numbers(frame["x"])[0], numbers)


def test_a_later_table_is_read_by_name_and_its_oddities_are_counted():
    frame = pd.DataFrame({"Sex": cycled("male", "female", "male"), "n": cycled(1.0, 2), "k": 7})
    later = pd.DataFrame({"n": ["1", "9", "two"], "more": 0, " sex": ["Male.", "other", "?"]})
    values, oddities = read(Schema.infer(frame), later)
    assert_equal(values, {"Sex": [0, 2, 3], "n": [1, 9, np.nan]})
    assert oddities == {("Sex", "unseen"): 1, ("n", "unreadable"): 1, ("n", "out of range"): 1}
    with pytest.raises(ValueError, match="lacks 1 of the model's columns: 'Sex'"):
        read(Schema.infer(frame), later[["n"]])
    with pytest.raises(ValueError, match="'n' should hold numbers, not 'x'"):
        read(Schema.infer(frame), later.assign(n="x"))


def test_one_row_is_read_as_the_training_file_was():
    frame = pd.DataFrame({"when": cycled("13/01/1970", "01/02/1970"), "x": cycled("1,5", "2")})
    frame.attrs["separator"] = ";"
    row = frame[:1].assign(when="02/01/1970", x="1,250")
    assert_equal(read(Schema.infer(frame), row)[0], {"when": [1], "x": [1.25]})
    assert read(Schema.infer(frame), row.assign(when=25570))[0]["when"] == [1]


def test_a_column_keeps_its_unit_and_its_habits():
    frame = pd.DataFrame(
        {"w": cycled("1 kg", "2 kg"), "p": cycled("10.234,5", "7"), "lat": cycled("52.5101", "1")}
    )
    frame.attrs["separator"] = ";"
    later = frame[:3].assign(w=["50 lb", "60 lb", "50 kg"], p="11.234")
    values, _ = read(Schema.infer(frame), later)
    assert_equal([values["w"], values["p"]], [[np.nan, np.nan, 50], [11234] * 3])


def test_thousands_are_not_ones_and_years_of_birth_are_past():
    frame = pd.DataFrame(
        {"size": cycled("1", "1,000", "1.0"), "born": cycled("1/31/65", "2/15/70")}
    )
    size, born = Schema.infer(frame, ColumnOptions({"size": "category"})).columns
    assert size.levels == ["1", "1,000"] and born.low < 0 < born.high


def test_options():
    frame = pd.DataFrame({"a": cycled(1, 2), "b": cycled("y", "x", "z"), "c": cycled(1, 2)})
    options = ColumnOptions({"A": "category"}, {"b": ["X", "y", "z"]}, ["c"])
    values, _ = read(Schema.infer(frame, options), frame[:3].astype({"a": float}))
    assert_equal(values, {"a": [0, 1, 0], "b": [1, 0, 2]})
    with pytest.raises(ValueError, match="leaves out 'z'"):
        Schema.infer(frame, ColumnOptions(orders={"b": ["x", "y"]}))


def test_levels_are_bounded(monkeypatch):
    monkeypatch.setattr(_schema, "MAX_LEVELS", 2)
    frame = pd.DataFrame({"a": cycled(*"aaabbcd")})
    assert Schema.infer(frame).columns[0].levels == ["a", "b"]


def test_an_alphabet_keeps_its_case():
    frame = pd.DataFrame({"a": cycled(*"abcdefghijABCDEFGHIJ")})
    assert len(Schema.infer(frame).columns[0].levels) == 20


def test_a_mistyped_name_suggests_the_nearest():
    with pytest.raises(ValueError, match="Did you mean 'SalePrice'"):
        find_column("SalePrise", ["Sale Type", "SalePrice"])


def test_underscores_in_a_name_match_spaces():
    schema = Schema.infer(pd.DataFrame({"model_year": [70.5, 82.0, 76.1]}))
    later = pd.DataFrame({"Model Year": [71.0]})
    assert schema.read(later, Notation(later), Counter()) == {"model_year": [71.0]}


def test_names_that_look_alike_are_never_read_from_one_column():
    schema = Schema.infer(pd.DataFrame({"size": [1.5, 2.5, 4.1], "_size": [10.5, 20.5, 7.2]}))
    later = pd.DataFrame({"SIZE": [2.0], "_SIZE": [9.0]})
    assert schema.read(later, Notation(later), Counter()) == {"size": [2.0], "_size": [9.0]}
    schema = Schema.infer(pd.DataFrame({"a_b": [1.5, 2.5, 4.1], "a b": [10.5, 20.5, 7.2]}))
    later = pd.DataFrame({"A_B": [2.0], "A B": [9.0]})
    with pytest.raises(ValueError, match="could be the model's 'a_b' or 'a b'"):
        schema.read(later, Notation(later), Counter())


def test_levels_are_shown_as_they_were_written():
    frame = pd.DataFrame({"town": [None, "McLean", "MCLEAN", " Ames", "mclean", "AMES"] * 5})
    assert Schema.infer(frame).columns[0].spellings == ["McLean", "Ames"]
