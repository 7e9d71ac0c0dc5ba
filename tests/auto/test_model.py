import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from briskit.auto import FAMILIES, AutoModel, _folds, _search
from tests.support import reloaded, threads

N = 500
AMPLE = 1e4  # seconds: these runs end because the search is done, whatever the machine's load


@pytest.fixture(autouse=True)
def short_search(monkeypatch):
    monkeypatch.setattr(_search, "_MAX_ROUNDS", 2)
    monkeypatch.setattr(_search, "_MAX_BOOSTING_ROUNDS", 100)


def houses(n=N, seed=0):
    r = np.random.default_rng(seed)
    area, town = r.lognormal(4, 0.3, n), r.choice(["Ames", "Boone", "Nevada"], n)
    day, damp = r.integers(0, 2000, n), r.random(n) < 0.3
    price = 1000 * area + 20_000 * (town == "Ames") + 10 * day - 15_000 * damp
    return pd.DataFrame(
        {
            "id": np.arange(n),
            "area": np.where(r.random(n) < 0.02, np.nan, area),
            "town": town,
            "sold": (pd.Timestamp("2010-01-01") + pd.to_timedelta(day, "D")).strftime("%d.%m.%Y"),
            "remarks": [
                f"{'damp' if d else 'dry'} cellar near lot {i}" for i, d in enumerate(damp)
            ],
            "price": price + r.normal(0, 3000, n),
        }
    )


def noise(n=N, columns=5):
    r = np.random.default_rng(1)
    return pd.DataFrame(r.normal(size=(n, columns))).add_prefix("x").assign(y=r.integers(0, 2, n))


def linear(**options):
    return AutoModel(model="linear", time=AMPLE, **options)


def kinds_of(model):
    return {found["kind"]: found["message"] for found in model.summary_["findings"]}


def test_a_regression_from_every_kind_of_column():
    model, new = reloaded(AutoModel(time=AMPLE).fit(houses(), "Price")), houses(2000, seed=1)
    kinds = [column.kind for column in model.schema_.columns]
    assert kinds == ["identifier", "number", "category", "date", "text"]
    summary, table = model.summary_, model.predict_table(new.iloc[:, ::-1])
    assert {row["model"] for row in summary["leaderboard"] if row["score"]} >= {
        *FAMILIES,
        "baseline",
    }
    assert (
        summary["interval"][0] < summary["score"] < summary["interval"][1] < summary["baseline"] / 2
    )
    assert np.median(abs(table["prediction"] - new["price"])) < 3000
    assert 0.85 < new["price"].between(table["lower"], table["upper"]).mean() < 0.96
    assert_allclose(model.predict(new[7:8]), table["prediction"][7:8], rtol=1e-6)
    assert model.evaluation_ is None and model.n_rows_ == N


def test_classes_keep_their_spelling_and_probabilities_are_calibrated():
    def table(n, seed):
        frame = houses(n, seed).drop(columns="remarks")
        band = np.array(["Low", "Mid", "High"])[np.digitize(frame.pop("price"), [60e3, 80e3])]
        return frame.assign(band=np.where(np.arange(n) % 10, band, np.char.upper(band)))

    model, new = AutoModel(time=AMPLE).fit(table(N, 0), "band"), table(3000, 1)
    assert list(model.classes_) == ["High", "Low", "Mid"]
    probabilities, predicted = model.predict_proba(new), model.predict(new)
    assert_array_equal(model.classes_[probabilities.argmax(axis=1)], predicted)
    accuracy = np.mean(new["band"].str.title() == predicted)
    assert accuracy > 0.7
    assert abs(probabilities.max(axis=1).mean() - accuracy) < 0.05
    assert_array_equal(model.predict(new.assign(town=new["town"].str.lower() + " ")), predicted)
    assert next(iter(model.evaluation_.importances)) == "area"
    assert model.evaluate(new).score < 0.7


def test_pure_noise_scores_as_noise_even_with_every_row_repeated():
    frame = pd.concat([noise(300)] * 7)
    model = AutoModel(model="forest", time=AMPLE).fit(frame, "y")
    low, high = model.summary_["interval"]
    assert low <= 0.5 <= high < 0.75
    assert "no_signal" in kinds_of(model)
    assert abs(model.predict_proba(frame) - 0.5).max() < 0.3


def test_rows_that_are_equal_by_chance_are_split():
    frame = (noise(columns=2) > 0).assign(y=lambda f: f["x0"] ^ (np.arange(N) % 10 == 0))
    assert linear().fit(frame, "y").summary_["score"] > 0.8


def test_na_is_a_class_among_codes_and_one_class_has_no_auc():
    frame = noise().assign(y=lambda f: np.where(f["x0"] > 0, "NA", "EU"))
    model = linear().fit(frame, "y")
    assert list(model.classes_) == ["EU", "NA"]
    evaluation = model.evaluate(frame[frame["y"] == "NA"])
    assert evaluation.metric.name == "log_loss" and evaluation.beats_baseline
    with pytest.raises(ValueError, match="ROC AUC is undefined"):
        linear(time_column="x0").fit(frame, "y")


def test_groups_are_never_split():
    patients = noise(60).rename_axis("patient").reset_index()
    visits = pd.concat([patients] * 10, ignore_index=True)
    visits["x0"] += np.random.default_rng(0).normal(0, 0.01, len(visits))
    knn = AutoModel(model="knn", time=AMPLE)
    assert knn.fit(visits, "y").summary_["score"] > 0.95
    assert knn.set_params(group="patient").fit(visits, "y").summary_["score"] < 0.85
    assert (knn.evaluation_.rows["patient"].value_counts() == 10).all()


def test_a_time_column_scores_the_latest_rows():
    frame = houses().drop(columns="remarks")
    held_out = linear(time_column="sold").fit(frame, "price").evaluation_.rows.index
    days = pd.to_datetime(frame["sold"], dayfirst=True)
    assert days[held_out].min() > days.drop(held_out).max()


def test_a_leak_is_named_with_the_score_without_it():
    frame = noise()
    frame["refund"] = np.where(frame["y"] == 1, "paid", "none")
    message = kinds_of(linear().fit(frame, "y"))["leak"]
    assert "'refund'" in message and "rather than 1.000" in message


@pytest.mark.parametrize("classifies", [True, False])
def test_a_wide_table_gets_a_sparse_model_and_is_still_checked_for_leaks(classifies):
    frame = noise(150, 600).assign(y=lambda f: f["x0"] + f["x1"])
    frame["y"] = frame["y"] > 0 if classifies else frame["y"]
    summary = linear().fit(frame, "y").summary_
    assert any("sparsity" in row["settings"] for row in summary["leaderboard"])
    assert summary["score"] > 0.9 if classifies else summary["score"] < 0.7
    assert "'copy'" in kinds_of(linear().fit(frame.assign(copy=-3.0 * frame["y"]), "y"))["leak"]


def test_strong_honest_columns_are_no_leak():
    from briskit.datasets import load_iris

    assert "leak" not in kinds_of(linear().fit(load_iris(as_frame=True).frame, "target"))


def test_missing_targets_rare_classes_and_imbalance_are_reported():
    frame = noise().assign(y=lambda f: np.where(f["x0"] + f["x1"] > 2, "rare", "usual"))
    frame.loc[:2, "y"] = ["", "NA", "unique"]
    model = linear().fit(frame, "y")
    assert {"no_target", "rare_classes", "imbalance"} <= kinds_of(model).keys()
    assert list(model.classes_) == ["rare", "unique", "usual"]


def test_a_metric_for_rare_classes_moves_the_choice():
    frame = noise(2000).assign(y=lambda f: f["x0"] + 2 * f.pop("x1") > 3.3)
    model = linear(metric="balanced_accuracy").fit(frame, "y")
    assert model.summary_["score"] > 0.6
    assert model.predict(frame).dtype == bool


@pytest.mark.parametrize(
    "name, values, task",
    [
        ("rings", np.random.default_rng(0).poisson(10, N), "regression"),
        ("children", np.random.default_rng(0).poisson(1.2, N), "regression"),
        ("class_size", np.random.default_rng(0).integers(12, 40, N), "regression"),
        ("visits", np.repeat([0, 1, 2, 3, 4], [150, 170, 100, 50, 30]), "regression"),
        ("y", np.arange(N) % 10, "classification"),
        ("Cover_Type", np.random.default_rng(0).poisson(1.2, N), "classification"),
        ("share", np.resize(["5%", "7.5%", "9%"], N), "regression"),
    ],
)
def test_the_task_is_inferred(name, values, task):
    assert (
        linear()
        .fit(noise(columns=1).drop(columns="y"), pd.Series(values, name=name))
        .summary_["task"]
        == task
    )


@pytest.mark.parametrize("scale, offset", [(1e-19, 0), (1, 1.7e9)])
def test_units_cost_no_accuracy(scale, offset):
    frame = noise().assign(y=lambda f: f["x0"] - f["x1"] + 0.1 * f.pop("x2"))
    assert linear(metric="r2").fit(frame * scale + offset, "y").summary_["score"] > 0.99


def test_the_seed_fixes_the_model_for_any_thread_count():
    predictions = []
    for count in (1, 3):
        with threads(count):
            model = AutoModel(model="boosting", time=AMPLE).fit(houses(200), "price")
            predictions.append(model.predict(houses(50, seed=1)))
    assert_array_equal(*predictions)


@pytest.mark.parametrize("n_tasks", [4, 14])
def test_ctrl_c_keeps_the_best_so_far(n_tasks, monkeypatch):
    run, calls = _folds.FoldRunner.run, iter(range(10**6))

    def interrupted(self, task):
        if next(calls) == n_tasks:
            raise KeyboardInterrupt
        return run(self, task)

    monkeypatch.setattr(_folds.FoldRunner, "run", interrupted)
    model = AutoModel(time=AMPLE).fit(houses().drop(columns="remarks"), "price")
    assert "interrupted" in kinds_of(model)
    assert model.summary_["score"] < model.summary_["baseline"]


def test_no_time_at_all_still_gives_a_model():
    summary = AutoModel(time=1e-3).fit(houses(), "price").summary_
    assert summary["score"] < summary["baseline"]


@pytest.mark.parametrize(
    "frame, options, message",
    [
        (noise(5), {}, "[Tt]oo few"),
        (noise().assign(y=1), {}, "at least two"),
        (noise()[["y"]].assign(k=1), {}, "No column to learn from"),
        (noise().assign(y=lambda f: "k" + f.index.astype(str)), {}, "too many for classes"),
        (
            noise().assign(y=lambda f: f["y"].map("ab".__getitem__)),
            {"task": "regression"},
            "needs numbers",
        ),
        (noise(), {"metric": "gini"}, "The metrics are"),
        (noise(), {"metric": "rmse", "task": "classification"}, "is for regression"),
        (noise(), {"drop": ["x9"]}, "no column 'x9'"),
    ],
)
def test_errors_name_their_cause(frame, options, message):
    with pytest.raises(ValueError, match=message):
        linear(**options).fit(frame, "y")


@pytest.mark.parametrize("task", ["classification", "regression", "text"])
def test_streaming_learns_from_a_sorted_file(task, tmp_path, monkeypatch):
    from briskit.auto import _streaming
    from briskit.tables import _delimited

    monkeypatch.setattr(_delimited, "MAX_ROW_BYTES", 2**16)
    monkeypatch.setattr(_streaming, "_SAMPLE_ROWS", 1500)
    monkeypatch.setattr(_streaming, "_MAX_EPOCHS", 4)
    frame = (
        houses(6000)
        .sort_values("price")
        .drop(columns="id" if task == "text" else ["id", "remarks"])
    )
    if task != "regression":
        frame["price"] = np.where(frame["price"] > 70e3, "dear", "cheap")
    frame.to_csv(tmp_path / "big.csv", index=False)
    model = reloaded(AutoModel(time=AMPLE).fit_stream(tmp_path / "big.csv", "price"))
    assert 4500 < model.n_rows_ < 5500
    for score in (model.summary_["score"], model.evaluate(frame).score):
        assert score < 9500 if task == "regression" else score > 0.93
