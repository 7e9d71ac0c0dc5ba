"""What a workload is made of."""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from benchmarks import workloads


def fit(model, data):
    return model.fit(data.X, data.y)


def fit_and_predict(model, data):
    return model.fit(data.X, data.y).predict(data.X_test)


def held_out_score(model, result, data):
    """Accuracy for a classifier, R² for a regressor."""
    return model.score(data.X_test, data.y_test)


@dataclass(frozen=True)
class Contender:
    make: Callable[[], Any]
    run: Callable[[Any, Any], Any] | None = None  # for a peer with an API of its own
    quality: Callable[[Any, Any, Any], float] | None = None


def model(path: str, **parameters) -> Contender:
    """The contender ``path(**parameters)``, imported only in the process that times it."""
    return Contender(lambda: pkgutil.resolve_name(path)(**parameters))


@dataclass(frozen=True)
class Workload:
    name: str
    title: str
    data: Callable[[], Any]
    contenders: dict[str, Contender]  # "briskit", "scikit-learn" if it has the model, and others
    run: Callable[[Any, Any], Any] = fit  # (model, data) -> result; the call that is timed
    prepare: Callable[[Any, Any], Any] | None = None  # (model, data); once, and not timed
    quality: Callable[[Any, Any, Any], float] = held_out_score  # (model, result, data)
    metric: str = "score"  # what `quality` measures


def all_workloads() -> dict[str, Workload]:
    modules = (
        import_module(f"{workloads.__name__}.{module.name}")
        for module in pkgutil.iter_modules(workloads.__path__)
    )
    return {workload.name: workload for module in modules for workload in module.WORKLOADS}
