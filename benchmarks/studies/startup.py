"""Whole processes, as multiples of the time that scikit-learn takes to import."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from sklearn.datasets import load_breast_cancer

from benchmarks.child import environment

ESTIMATORS = [
    "cluster.KMeans",
    "ensemble.HistGradientBoostingClassifier",
    "ensemble.RandomForestClassifier",
    "linear_model.LogisticRegression",
    "neighbors.KNeighborsClassifier",
    "neural_network.MLPClassifier",
    "svm.SVC",
]
FIT = """
from sklearn.datasets import load_iris
from briskit.{0} import {1}
{1}().fit(*load_iris(return_X_y=True))
"""


def run(contenders):
    with tempfile.TemporaryDirectory() as folder:

        def seconds(*arguments, cache="cache", repeats=3):
            settings, times = environment(BRISKIT_CACHE_DIR=str(Path(folder, cache))), []
            for _ in range(repeats):
                start = time.perf_counter()
                command = [sys.executable, *arguments]
                subprocess.run(command, env=settings, cwd=folder, check=True, capture_output=True)
                times.append(time.perf_counter() - start)
            return min(times)

        unit = seconds("-c", "import sklearn.ensemble", repeats=5)
        rows = [("`import sklearn.ensemble`", None, unit)]
        rows.append(("`briskit --help`", None, seconds("-m", "briskit", "--help")))
        for name in ESTIMATORS:
            code = FIT.format(*name.split("."))
            cold = seconds("-c", code, cache=name, repeats=1)
            title = f"Import {name.partition('.')[2]} and fit it to iris"
            rows.append((title, cold, seconds("-c", code, cache=name)))
        load_breast_cancer(as_frame=True).frame.to_csv(Path(folder, "t.csv"), index=False)
        train = "-m", "briskit", "train", "t.csv", "--target", "target", "--time", "5"
        rows.append(
            ("`briskit train --time 5`", seconds(*train, repeats=1), seconds(*train, repeats=1))
        )
        rows.append(
            (
                "`briskit predict`, 569 rows",
                None,
                seconds("-m", "briskit", "predict", "t.brisk", "t.csv"),
            )
        )

    def cell(value):
        return "" if value is None else f"{value:.2f} s ({value / unit:.1f} T)"

    return ["Process", "Cache empty", "Cache warm"], [[t, cell(c), cell(w)] for t, c, w in rows]
