"""Gradient boosting, AdaBoost and bagging."""

from functools import partial

from benchmarks import datasets
from benchmarks.workload import Workload, fit, model
from benchmarks.workloads.trees import continuous, predict_single_rows, predict_ten_times_over


def boosters(kind, rounds=300):
    """The same size of tree from everybody: 31 leaves, best first, on 255 bins."""
    path = f"ensemble.HistGradientBoosting{kind}"
    return {
        "briskit": model(f"briskit.{path}", max_iter=rounds, early_stopping=False),
        "scikit-learn": model(f"sklearn.{path}", max_iter=rounds, early_stopping=False),
        "LightGBM": model(f"lightgbm.LGBM{kind}", n_estimators=rounds, verbose=-1),
        "XGBoost": model(
            f"xgboost.XGB{kind}",
            n_estimators=rounds,
            learning_rate=0.1,
            max_leaves=31,
            max_depth=0,
            grow_policy="lossguide",
            enable_categorical=True,
        ),
    }


def ours_and_theirs(name, parameters, **theirs):
    return {
        "briskit": model(f"briskit.ensemble.{name}", random_state=0, **parameters),
        "scikit-learn": model(f"sklearn.ensemble.{name}", random_state=0, **parameters, **theirs),
    }


WORKLOADS = [
    Workload("boosting-flights", "Boosting, flights", datasets.flights, boosters("Regressor")),
    Workload("boosting-adult", "Boosting, adult", datasets.adult, boosters("Classifier")),
    Workload(
        "boosting-frame",
        "Boosting, adult as a DataFrame with categories",
        partial(datasets.adult, "frame"),
        boosters("Classifier"),
    ),
    Workload(
        "boosting-multiclass",
        "Boosting, 50 rounds, letter (26 classes)",
        datasets.letter,
        boosters("Classifier", 50),
    ),
    Workload(
        "boosting-wide",
        "Boosting, 50 rounds, 20,000 x 500 continuous",
        partial(continuous, 20_000, 500),
        boosters("Classifier", 50),
    ),
    Workload(
        "boosting-iris", "Boosting, 100 rounds, iris", datasets.iris, boosters("Classifier", 100)
    ),
    Workload(
        "boosting-predict",
        "Boosting predict, 97,690 adult rows",
        datasets.adult,
        boosters("Classifier"),
        run=predict_ten_times_over,
        prepare=fit,
    ),
    Workload(
        "boosting-one-row",
        "Boosting predict, one row, 200 calls",
        datasets.adult,
        boosters("Classifier"),
        run=predict_single_rows,
        prepare=fit,
    ),
    Workload(
        "adaboost-adult",
        "AdaBoost, 200 stumps, adult",
        datasets.adult,
        ours_and_theirs("AdaBoostClassifier", {"n_estimators": 200}),
    ),
    Workload(
        "bagging-letter",
        "Bagging, 100 trees, letter",
        datasets.letter,
        ours_and_theirs("BaggingClassifier", {"n_estimators": 100}, n_jobs=-1),
    ),
]
