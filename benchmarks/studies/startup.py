"""Whole processes, as multiples of the time that scikit-learn takes to import."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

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
IMPORT = "-c", "import sklearn.ensemble"
FIT = """
from sklearn.datasets import load_iris
from briskit.{0} import {1}
{1}().fit(*load_iris(return_X_y=True))
"""


def run(contenders):
    with tempfile.TemporaryDirectory() as folder:

        def seconds(arguments, cache):
            settings = environment(BRISKIT_CACHE_DIR=str(Path(folder, cache)))
            command, start = [sys.executable, *arguments], time.perf_counter()
            subprocess.run(command, env=settings, cwd=folder, check=True, capture_output=True)
            return time.perf_counter() - start

        def cell(*arguments, cache="cache", repeats=5):
            """T is timed before and after each run, since a machine's speed drifts."""
            units, times = [seconds(IMPORT, cache)], []
            for _ in range(repeats):
                times.append(seconds(arguments, cache))
                units.append(seconds(IMPORT, cache))
            return f"{median(times):.2f} s ({median(times) / median(units):.1f} T)"

        rows = [["`briskit --help`", "", cell("-m", "briskit", "--help")]]
        for name in ESTIMATORS:
            code = FIT.format(*name.split("."))
            title = f"Import {name.partition('.')[2]} and fit it to iris"
            cold = cell("-c", code, cache=name, repeats=1)
            rows.append([title, cold, cell("-c", code, cache=name)])
        load_breast_cancer(as_frame=True).frame.to_csv(Path(folder, "t.csv"), index=False)
        train = "-m", "briskit", "train", "t.csv", "--target", "target", "--time", "5"
        rows.append(["`briskit train --time 5`", cell(*train, repeats=1), cell(*train)])
        predict = "-m", "briskit", "predict", "t.brisk", "t.csv"
        rows.append(["`briskit predict`, 569 rows", "", cell(*predict)])
    return ["Process", "Cache empty", "Cache warm"], rows
