"""Every estimator with its defaults, beside scikit-learn's, on inputs that nothing was tuned to.

python -m benchmarks.studies.sweep NAME [INPUT ...] times one estimator.
"""

import functools
import inspect
import pkgutil
import time

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.base import is_regressor
from sklearn.datasets import make_classification
from sklearn.utils import get_tags

from benchmarks.child import answer, best_time, in_child
from briskit._runtime.vector import VECTOR_BYTES

# Rows of the "tall" input; the peer's time sets them. Others scale from that.
ROWS = {
    "cluster.AgglomerativeClustering": 3000,
    "cluster.BisectingKMeans": 100_000,
    "cluster.DBSCAN": 10_000,
    "cluster.KMeans": 100_000,
    "decomposition.PCA": 1_000_000,
    "discriminant_analysis.LinearDiscriminantAnalysis": 300_000,
    "ensemble.AdaBoostClassifier": 4000,
    "ensemble.AdaBoostRegressor": 4000,
    "ensemble.BaggingClassifier": 4000,
    "ensemble.BaggingRegressor": 3000,
    "ensemble.HistGradientBoostingClassifier": 10_000,
    "ensemble.HistGradientBoostingRegressor": 10_000,
    "ensemble.RandomForestClassifier": 4000,
    "ensemble.RandomForestRegressor": 1200,
    "linear_model.ElasticNet": 300_000,
    "linear_model.Lasso": 300_000,
    "linear_model.LinearRegression": 500_000,
    "linear_model.LogisticRegression": 300_000,
    "linear_model.Perceptron": 100_000,
    "linear_model.RANSACRegressor": 100_000,
    "linear_model.Ridge": 500_000,
    "linear_model.SGDClassifier": 30_000,
    "linear_model.SGDRegressor": 100_000,
    "manifold.TSNE": 300,
    "neighbors.KNeighborsClassifier": 15_000,
    "neighbors.KNeighborsRegressor": 15_000,
    "neural_network.MLPClassifier": 1000,
    "neural_network.MLPRegressor": 1000,
    "preprocessing.MinMaxScaler": 1_000_000,
    "preprocessing.StandardScaler": 1_000_000,
    "svm.LinearSVC": 50_000,
    "svm.SVC": 4000,
    "svm.SVR": 3000,
    "tree.DecisionTreeClassifier": 15_000,
    "tree.DecisionTreeRegressor": 15_000,
}
INPUTS = "150 rows", "tall", "float32", "DataFrame", "wide", "sparse"
# The tall input again, with both packages held to a lesser machine.
THREAD_LIMITS = "BRISKIT_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "LOKY_MAX_CPU_COUNT"
MACHINES = {"one thread": dict.fromkeys(THREAD_LIMITS, "1")}
if VECTOR_BYTES == 64:
    MACHINES["AVX2"] = {
        "NUMBA_CPU_NAME": "haswell",
        "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+bmi,+bmi2,+lzcnt,+popcnt",
        "OPENBLAS_CORETYPE": "Haswell",
        "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    }


@functools.cache
def classes_of_shape(n_rows, n_columns):
    return make_classification(n_rows, n_columns, n_informative=4, n_classes=3, random_state=0)


def make_input(kind, name):
    n_rows, has_trees = ROWS[name], name.startswith(("tree", "ensemble"))
    shapes = {
        "150 rows": (150, 6),
        "wide": (min(1000, max(100, n_rows // 40)), 1000),
        "sparse": (n_rows // 3 if has_trees else min(n_rows, 50_000), 20),
    }
    n_rows, n_columns = shapes.get(kind, (n_rows, 20))
    X, labels = classes_of_shape(n_rows, n_columns)
    amounts = X[:, :4].sum(axis=1) + labels
    if kind == "sparse":
        noise = sp.random_array((n_rows, 2000), density=0.01, rng=0)
        X = sp.hstack([sp.csr_array(X * (X > 1)), noise], format="csr")
    X = (
        X.astype(np.float32)
        if kind == "float32"
        else pd.DataFrame(X).add_prefix("x")
        if kind == "DataFrame"
        else X
    )
    return X, labels, amounts


def times_of(package, name, X, labels, amounts):
    cls = pkgutil.resolve_name(f"{package}.{name}")
    options = {"random_state": 0} | ({"n_components": 3} if name.endswith("PCA") else {})
    if package == "sklearn" and X.shape[0] > 150 and "Bagging" not in name:  # where threads help
        options["n_jobs"] = -1
    model = cls(**{k: v for k, v in options.items() if k in inspect.signature(cls).parameters})
    if "RANSAC" in name and X.shape[1] >= 1000:  # it is for few columns
        return None
    if sp.issparse(X) and not (get_tags(model).input_tags.sparse and "Scaler" not in name):
        return None
    y, warm_up = amounts if is_regressor(model) else labels, int(package == "briskit")
    times = {"fit": best_time(lambda: model.fit(X, y), 0.15, warm_up)}
    if method := next((m for m in ("predict", "transform") if hasattr(model, m)), None):
        times["apply"] = (
            best_time(lambda: getattr(model, method)(X), 0.15, warm_up)
            if name.split(".")[1] not in ("DBSCAN", "TSNE")
            else None
        )
    return times


def measure(name, *kinds):
    """For each input, how many times faster briskit fits, and then predicts or transforms."""
    name, ratios = next(path for path in ROWS if path.endswith(f".{name}")), {}
    for kind in kinds or INPUTS:
        data = make_input(kind, name)
        theirs = times_of("sklearn", name, *data)
        time.sleep(0.05)  # their BLAS and OpenMP threads spin for a while after a call
        if ours := theirs and times_of("briskit", name, *data):
            ratios[kind] = [round(theirs[step] / ours[step], 2) for step in theirs if theirs[step]]
    return ratios


def run(contenders):
    def cell(ratios):
        return " / ".join(
            f"{r:.0f}" if r >= 10 else f"{r:.1f}" if r >= 1 else f"**{r:.2f}**" for r in ratios
        )

    rows = []
    for name in (path.partition(".")[2] for path in ROWS):
        ratios = in_child(__name__, name)
        for machine, settings in MACHINES.items():
            ratios[machine] = in_child(__name__, name, "tall", **settings).get("tall", ())
        print(f"  {name:<32} {ratios}", flush=True)
        rows.append([name, *(cell(ratios.get(kind, ())) for kind in (*INPUTS, *MACHINES))])
    return ["Estimator", *INPUTS, *MACHINES], rows


if __name__ == "__main__":
    answer(measure)
