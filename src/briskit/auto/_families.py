"""The models that a search tries: where each family starts, and how its settings may vary."""

import pkgutil
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from briskit.auto._encoders import NumberEncoder
from briskit.auto._preparation import Sample

_PAIRED_CELLS = 2e7


@dataclass(frozen=True)
class Candidate:
    family: str
    view: str
    settings: dict[str, Any] = field(default_factory=dict)
    log_target: bool = False

    def describe(self) -> str:
        settings = [
            f"{name}={value:.3g}" if isinstance(value, float) else f"{name}={value}"
            for name, value in self.settings.items()
        ]
        return ", ".join(filter(None, [self.view, "log target" * self.log_target, *settings]))


@dataclass(frozen=True)
class Family:
    classifier: str
    regressor: str
    views: tuple[str, ...]
    ranges: dict[str, tuple[float, float]]  # searched on a log scale; ints stay ints
    starts: tuple[dict[str, Any], ...]
    max_rows: float = np.inf
    floor: float = 1e-7  # added to probabilities: votes give zeros that they do not mean


FAMILIES = {
    "linear": Family(
        "linear_model.LogisticRegression",
        "linear_model.Ridge",
        ("ranked", "scaled"),
        {"penalty": (1e-4, 1e4), "sparsity": (0.05, 2.0)},  # one or the other: L2 or L1
        ({"penalty": 10.0}, {"penalty": 1.0}, {"penalty": 0.03}, {"penalty": 100.0}),
    ),
    "boosting": Family(
        "ensemble.HistGradientBoostingClassifier",
        "ensemble.HistGradientBoostingRegressor",
        ("codes", "pairs", "means"),
        {
            "learning_rate": (0.015, 0.2),
            "max_leaf_nodes": (3, 128),
            "min_samples_leaf": (2, 100),
            "max_features": (0.1, 1.0),
            "l2_regularization": (0.01, 30.0),
        },
        tuple(
            {
                "learning_rate": rate,
                "max_leaf_nodes": leaves,
                "min_samples_leaf": rows,
                "max_features": share,
                "l2_regularization": 1.0,
            }
            for rate, leaves, rows, share in [
                (0.1, 24, 20, 0.5),
                (0.05, 32, 10, 0.2),
                (0.05, 6, 5, 0.3),
            ]
        ),
    ),
    "forest": Family(
        "ensemble.RandomForestClassifier",
        "ensemble.RandomForestRegressor",
        ("means", "pairs"),
        {"max_features": (0.03, 0.8), "min_samples_leaf": (1, 30)},
        ({"max_features": 0.25, "min_samples_leaf": 2},),
        floor=0.002,
    ),
    "svm": Family(
        "svm.SVC",
        "svm.SVR",
        ("scaled", "ranked"),
        {"C": (0.1, 300.0), "width": (0.1, 30.0)},
        ({"C": 3.0, "width": 1.0}, {"C": 3.0, "width": 4.0}, {"C": 10.0, "width": 0.4}),
        max_rows=30_000,
    ),
    "mlp": Family(
        "neural_network.MLPClassifier",
        "neural_network.MLPRegressor",
        ("ranked", "scaled"),
        {"units": (32, 256), "alpha": (1e-4, 3.0), "learning_rate_init": (5e-4, 1e-2)},
        ({"units": 128, "alpha": 0.01, "learning_rate_init": 2e-3},),
    ),
    "knn": Family(
        "neighbors.KNeighborsClassifier",
        "neighbors.KNeighborsRegressor",
        ("scaled", "ranked"),
        {"n_neighbors": (1, 100)},
        ({"n_neighbors": 10},),
        max_rows=50_000,
        floor=0.005,
    ),
}
BASELINE = Candidate("baseline", "")


class SearchSpace:
    """The candidates that suit one table."""

    def __init__(self, sample: Sample, only: str | None) -> None:
        features = sample.features
        self.has_text = bool(features.word_counts)
        if only is None and len(features.word_counts) == len(features.blocks):
            only = "linear"  # the others would see nothing but a linear model's score
        self.families = [
            name
            for name, family in FAMILIES.items()
            if (name == only or (only is None and len(sample) <= family.max_rows))
        ]
        self._unsuitable = set() if features.codes else {"means"}
        n_paired = len(NumberEncoder(features.numbers).paired)
        if n_paired < 2 or len(sample) * n_paired**2 * max(1, sample.n_classes - 1) > _PAIRED_CELLS:
            self._unsuitable.add("pairs")
        self._is_wide = 2 * features.width > len(sample)
        y = sample.y
        self._long_tail = not sample.n_classes and y.min() > 0 and y.mean() > 1.03 * np.median(y)

    def _views(self, name: str) -> list[str]:
        if name == "linear" and self.has_text:
            return ["words"]
        return [v for v in FAMILIES[name].views if v not in self._unsuitable] or ["means"]

    def starts(self, name: str) -> list[Candidate]:
        """Settings that are good on most tables, the likeliest first, through each view."""
        views, starts = self._views(name), FAMILIES[name].starts
        if views == ["words"]:
            starts = ({"penalty": 0.1}, {"penalty": 1.0}, {"penalty": 0.02})
        elif name == "linear" and self._is_wide:  # perhaps only a few of the columns matter
            starts = ({"sparsity": 0.6}, *starts[::-1], {"sparsity": 0.3})
        candidates = [
            Candidate(name, views[i % len(views)], starts[i % len(starts)])
            for i in range(max(len(views), len(starts)))
        ]
        if self._long_tail:
            candidates.insert(1, replace(candidates[0], log_target=True))
        return candidates

    def variation(self, parent: Candidate, generator: np.random.Generator) -> Candidate:
        """A random step away from a candidate that did well."""
        settings = {}
        for name in parent.settings:
            low, high = FAMILIES[parent.family].ranges[name]
            step = np.exp(generator.normal() * np.log(high / low) / 6)
            value = float(np.clip(parent.settings[name] * step, low, high))
            settings[name] = round(value) if isinstance(low, int) else value
        view = parent.view
        if generator.random() < 0.25:
            view = str(generator.choice(self._views(parent.family)))
        flip = self._long_tail and generator.random() < 0.25
        return Candidate(parent.family, view, settings, bool(parent.log_target ^ flip))


def build_estimator(candidate: Candidate, X: Any, n_classes: int, n_codes: int, seed: int) -> Any:
    """A candidate's unfitted estimator, for a training matrix."""
    family, settings = FAMILIES[candidate.family], dict(candidate.settings)
    n_rows = X.shape[0]
    if "sparsity" in settings:  # at 1, a column of pure noise is unlikely to enter the model
        alpha = settings["sparsity"] * np.sqrt(2 * np.log(X.shape[1] + 1) / n_rows)
        if not n_classes:
            return pkgutil.resolve_name("briskit.linear_model.Lasso")(alpha)
        spread = np.sqrt(n_classes - 1) / n_classes  # of a class's indicator
        settings = {"C": 1 / (alpha * spread * n_rows), "l1_ratio": 1.0, "max_iter": 200}
    elif candidate.family == "linear":
        penalty = settings.pop("penalty")
        settings = {"C": 1 / penalty, "max_iter": 200} if n_classes else {"alpha": penalty}
    elif candidate.family == "boosting":
        settings |= {"early_stopping": False, "random_state": seed}
        settings["min_samples_leaf"] = min(settings["min_samples_leaf"], max(1, n_rows // 10))
        if candidate.view == "codes" and n_codes:
            settings["categorical_features"] = list(range(n_codes))
    elif candidate.family == "forest":
        settings |= {"n_estimators": 100, "random_state": seed}
    elif candidate.family == "svm":
        spread = max(float(X.var(axis=0).sum()), 1e-6)
        settings["gamma"] = 1 / (settings.pop("width") * spread)
        settings |= {"probability": True, "random_state": seed} if n_classes else {}
    elif candidate.family == "mlp":
        settings["hidden_layer_sizes"] = (settings.pop("units"),) * 2
        settings |= {"batch_size": int(np.clip(n_rows // 20, 4, 256)), "random_state": seed}
        settings |= {"early_stopping": n_rows >= 50 * max(2, n_classes), "max_iter": 100}
    else:
        settings = {"n_neighbors": min(settings["n_neighbors"], n_rows), "weights": "distance"}
    path = family.classifier if n_classes else family.regressor
    return pkgutil.resolve_name(f"briskit.{path}")(**settings)
