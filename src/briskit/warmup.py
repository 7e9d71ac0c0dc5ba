"""Compiling ahead, for an image or a cluster: every estimator meets each kind of input once."""

import contextlib
import inspect
import itertools
import os
import subprocess
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import is_classifier
from sklearn.utils import get_tags

from briskit import dropin
from briskit._runtime.arrays import sorted_copy
from briskit._runtime.cache import cache_folder
from briskit._runtime.estimator import Estimator
from briskit._runtime.progress import Progress
from briskit._runtime.state import FLOATS
from briskit._runtime.threads import parallel_map
from briskit.feature_extraction.text import TextTokenizer

# Packages in one group share kernels, so one process compiles them.
_GROUPS = (
    "tree ensemble",
    "neighbors cluster impute metrics manifold svm",
    "linear_model preprocessing decomposition discriminant_analysis",
    "feature_extraction.text neural_network",
)
_SHAPES = (60, 4), (4000, 3), (1800, 40), (40, 2500)  # kernels are chosen by size and width
_VERY_WIDE = 60, 12_000  # and sparse, like text
_METHODS = "predict", "predict_proba", "transform", "kneighbors", "radius_neighbors"
_QUICK = {"n_estimators": 2, "max_iter": 3, "n_components": 2, "perplexity": 5}
# Settings that reach kernels which the defaults do not.
_OTHER_ROUTES: dict[str, list[Any]] = {
    "activation": ["tanh", "logistic"],
    "analyzer": ["char", "char_wb"],
    "ccp_alpha": [0.01],
    "criterion": ["entropy", "absolute_error", "poisson"],
    "kernel": ["linear", "poly"],
    "l1_ratio": [0.5],
    "linkage": ["single", "average"],
    "loss": ["absolute_error", "log_loss", "hinge", "poisson"],
    "max_features": [0.5],
    "max_leaf_nodes": [4],
    "metric": ["manhattan", "cosine"],
    "n_clusters": [12],
    "ngram_range": [(1, 2)],
    "oob_score": [True],
    "positive": [True],
    "probability": [True],
    "solver": ["sgd", "lbfgs"],
    "tokenizer": [TextTokenizer()],
}


def compile_everything(show: bool = False) -> Path:
    """Fill the cache, with a process for each group of packages, and return its folder."""
    folder = cache_folder()
    folder.mkdir(parents=True, exist_ok=True)
    if not os.access(folder, os.W_OK):
        raise PermissionError(f"Cannot write to {folder}. Name another in BRISKIT_CACHE_DIR.")

    def compile_group(group: str) -> None:
        command = [sys.executable, "-m", __name__, *group.split()]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            for name in process.stdout or ():
                progress.advance(status=name.strip())
        if process.returncode:
            raise OSError(f"Compiling {group} failed with status {process.returncode}.")

    with Progress("Compiling", len(list(_estimators(" ".join(_GROUPS).split()))), show) as progress:
        parallel_map(compile_group, _GROUPS)
    return folder


def _estimators(packages: list[str]) -> Iterator[Any]:
    """Those that need no arguments. The others only wrap estimators, and have no kernels."""
    for path, _, cls in dropin.owned_names():
        if path in packages and inspect.isclass(cls) and issubclass(cls, Estimator):
            with contextlib.suppress(TypeError):
                yield cls()


def _inputs(estimator: Any) -> Iterator[tuple[Any, Any]]:
    random, tags = np.random.default_rng(0), get_tags(estimator).input_tags
    if tags.string:
        yield ["Some wörds, <b>here</b> :)", "更多 words here"] * 3, None
        yield [" ".join(map(str, range(first, 20_000, 2))) for first in (0, 1)], None
        return
    dtype: Any
    for dtype in FLOATS if tags.sparse else ():
        X = sp.random_array(_VERY_WIDE, density=0.02, format="csr", dtype=dtype, rng=random)
        yield X, np.arange(X.shape[0]) % 4
    for shape, dtype, n_classes in itertools.product(_SHAPES, FLOATS, (2, 3)):
        X = (random.random(shape) * (random.random(shape) < 0.05 + 20 / shape[1])).astype(dtype)
        y = np.arange(len(X)) % n_classes + (0 if is_classifier(estimator) else X[:, 0])
        yield X, y
        yield np.asfortranarray(np.round(9 * X)), y  # as from a DataFrame of counts
        if tags.sparse:
            yield sp.csr_array(X), y
        if tags.allow_nan:
            yield np.where(X > 0.9, np.nan, X), y


def _exercise(estimator: Any) -> None:
    accepted = estimator.get_params(deep=False)
    quick = {name: value for name, value in _QUICK.items() if name in accepted}
    if type(estimator).__name__ == "TSNE":
        quick["max_iter"] = 250
    routes = [
        {name: v} for name, values in _OTHER_ROUTES.items() if name in accepted for v in values
    ]
    for settings, (X, y) in itertools.product([{}, *routes], _inputs(estimator)):
        if settings and np.shape(X) not in ((), *_SHAPES[::3]) and not isinstance(X, list):
            continue
        with contextlib.suppress(ValueError, NotImplementedError):  # not every pair makes sense
            model = type(estimator)(**quick | settings).fit(X, y)
            _use(model, X, y)


def _use(model: Any, X: Any, y: Any) -> None:
    batches = [X[:1], X]
    if not isinstance(X, list):  # new rows, and enough narrow ones for the routes of long tables
        count = 6000 if X.shape == _SHAPES[0] else 200
        batches = [X[:1], X[:200], X[np.arange(count) % X.shape[0]] * 1.01]
    for method, rows in itertools.product(_METHODS, batches):
        if hasattr(model, method):
            getattr(model, method)(rows)
    if hasattr(model, "cost_complexity_pruning_path"):
        model.cost_complexity_pruning_path(X, y)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for each in _estimators(sys.argv[1:]):
        _exercise(each)
        print(type(each).__name__, flush=True)
    if "metrics" in sys.argv:
        from briskit.metrics import silhouette_score

        for X, _ in _inputs(each):
            silhouette_score(X, np.arange(X.shape[0]) % 2)
        sorted_copy(sp.csr_array(np.ones((300, 300))))
