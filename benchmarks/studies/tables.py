"""From a table to a model: the error of `AutoModel` beside other automatic learners."""

import json
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import datasets as bundled
from sklearn import metrics

from benchmarks import publish
from benchmarks.child import answer, in_child
from benchmarks.datasets import data_file

RESULTS = Path(__file__).with_name("tables.json")
OUR_SECONDS, THEIR_SECONDS = 30, 60


def from_file(name, **options):
    return lambda: pd.read_csv(data_file(name), **options)


def flights():
    """Delays from what is known before departure."""
    frame = pd.read_parquet(data_file("flights.parquet")).dropna().sample(50_000, random_state=0)
    known = ["month", "day", "sched_dep_time", "carrier", "tailnum", "origin", "dest", "distance"]
    return frame[known].assign(late=frame["arr_delay"] > 15)


TABLES = {
    "titanic": (from_file("titanic.csv"), "Survived", "roc_auc"),
    "ames": (from_file("ames.tsv", sep="\t"), "SalePrice", "rmse"),
    "adult": (from_file("adult.csv.gz"), "income", "roc_auc"),
    "california": (from_file("california.csv.gz"), "median_house_value", "rmse"),
    "letter": (from_file("letter.csv.gz"), "lettr", "log_loss"),
    "auto-mpg": (from_file("auto-mpg.csv", na_values="?"), "mpg", "rmse"),
    "diabetes": (lambda: bundled.load_diabetes(as_frame=True).frame, "target", "rmse"),
    "digits": (lambda: bundled.load_digits(as_frame=True).frame, "target", "log_loss"),
    "flights": (flights, "late", "roc_auc"),
}


def fit_briskit(train, test, target, metric):
    import briskit
    from briskit.auto import AutoModel

    model = AutoModel(metric=metric, time=OUR_SECONDS).fit(train, target)
    with tempfile.TemporaryDirectory() as folder:
        briskit.save(model, Path(folder, "model"))
        megabytes = Path(folder, "model").stat().st_size / 1e6
    predicted = model.predict(test) if metric == "rmse" else model.predict_proba(test)
    return predicted, {"megabytes": megabytes, "announced": model.summary_["interval"]}


def fit_flaml(train, test, target, metric):
    from flaml import AutoML

    def plain(frame):
        return frame.astype(dict.fromkeys(frame.select_dtypes(exclude="number"), object))

    model, task = AutoML(), "regression" if metric == "rmse" else "classification"
    X, y = plain(train.drop(columns=target)), train[target].to_numpy()
    model.fit(X, y, task=task, metric=metric, time_budget=THEIR_SECONDS, verbose=0)
    return (model.predict if metric == "rmse" else model.predict_proba)(plain(test)), {}


def fit_autogluon(train, test, target, metric):
    from autogluon.tabular import TabularPredictor

    kind = {"rmse": "regression", "roc_auc": "binary", "log_loss": "multiclass"}[metric]
    with tempfile.TemporaryDirectory() as folder:
        model = TabularPredictor(target, kind, metric, folder, verbosity=0)
        model.fit(train, time_limit=THEIR_SECONDS, excluded_model_types=["NN_TORCH", "FASTAI"])
        return (model.predict if metric == "rmse" else model.predict_proba)(test).to_numpy(), {}


LEARNERS = {"briskit": fit_briskit, "FLAML": fit_flaml, "AutoGluon": fit_autogluon}


def measure(table, learner):
    load, target, metric = TABLES[table]
    frame = load().sample(frac=1, random_state=0)
    train, test = frame[: len(frame) * 4 // 5], frame[len(frame) * 4 // 5 :]
    start = time.perf_counter()
    predicted, more = LEARNERS[learner](train, test.drop(columns=target), target, metric)
    seconds, y = time.perf_counter() - start, test[target]
    if metric == "rmse":
        score = metrics.root_mean_squared_error(y, predicted)
    else:
        score = (
            metrics.roc_auc_score(y, predicted[:, 1])
            if metric == "roc_auc"
            else metrics.log_loss(y, predicted)
        )
    return {"score": float(score), "seconds": seconds, **more}


def error_ratio(results, peer):
    """The geometric mean over the tables of our error divided by a peer's."""
    ratios = []
    for table, row in results.items():
        if peer in row:
            perfect = TABLES[table][2] == "roc_auc"
            ratios.append((perfect - row["briskit"]["score"]) / (perfect - row[peer]["score"]))
    return f"{np.exp(np.mean(np.log(ratios))):.3f}" if ratios else ""


def run(contenders):
    """Learners that are not installed, or not asked for, keep their recorded scores."""
    results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    for table in TABLES:
        for learner in contenders or LEARNERS:
            result = in_child(__name__, table, learner)
            print(f"  {table:<12} {learner:<10} {result}", flush=True)
            if "skipped" not in result:
                results.setdefault(table, {})[learner] = result
    publish.write_json(RESULTS, results)

    def figure(value):
        return f"{value:,.0f}" if value > 1000 else f"{value:#.4g}"

    results = {table: row for table, row in results.items() if "briskit" in row}
    rows = [
        [
            table,
            TABLES[table][2],
            *(figure(row[name]["score"]) if name in row else "" for name in LEARNERS),
            " to ".join(map(figure, row["briskit"]["announced"])),
            f"{row['briskit']['seconds']:.0f}",
            f"{row['briskit']['megabytes']:.1f}",
        ]
        for table, row in results.items()
    ]
    ratios = [error_ratio(results, peer) for peer in list(LEARNERS)[1:]]
    rows.append(["Our error over theirs", "", "", *ratios, "", "", ""])
    return ["Table", "Metric", *LEARNERS, "Our announced interval", "Our seconds", "Our MB"], rows


if __name__ == "__main__":
    answer(measure)
