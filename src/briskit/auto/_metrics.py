"""The scores that a user can ask for, each with its interval.

They are plain NumPy because a search and a bootstrap call them thousands of times. A classifier's
prediction is its matrix of probabilities, and its target holds class numbers.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.stats import rankdata

CLASSIFICATION, REGRESSION = "classification", "regression"
_RESAMPLES = 300
_RESAMPLED_CELLS = 3e7  # fewer resamples for huge tables, whose intervals are narrow anyway


def confusion(y: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Counts by true class (rows) and likeliest class (columns)."""
    k = probabilities.shape[1]
    return np.bincount(y * k + probabilities.argmax(axis=1), minlength=k * k).reshape(k, k)


def _accuracy(y: np.ndarray, probabilities: np.ndarray) -> float:
    return float(np.mean(probabilities.argmax(axis=1) == y))


def _balanced_accuracy(y: np.ndarray, probabilities: np.ndarray) -> float:
    counts = confusion(y, probabilities)
    present = counts.any(axis=1)
    return float(np.mean(counts.diagonal()[present] / counts.sum(axis=1)[present]))


def _f1(y: np.ndarray, probabilities: np.ndarray) -> float:
    """Of the second of two classes, or else the mean over the classes."""
    counts = confusion(y, probabilities)
    sizes = counts.sum(axis=0) + counts.sum(axis=1)
    scores = 2 * counts.diagonal() / np.maximum(sizes, 1)
    return float(scores[1] if len(scores) == 2 else scores[sizes > 0].mean())


def _log_loss(y: np.ndarray, probabilities: np.ndarray) -> float:
    return float(-np.log(np.maximum(probabilities[np.arange(len(y)), y], 1e-15)).mean())


def _roc_auc(y: np.ndarray, probabilities: np.ndarray) -> float:
    """The chance that a member of a class outranks an outsider, averaged over the classes."""
    areas = []
    for k in [1] if probabilities.shape[1] == 2 else np.unique(y):
        members = y == k
        if pairs := (n := int(members.sum())) * (len(y) - n):
            areas.append((rankdata(probabilities[:, k])[members].sum() - n * (n + 1) / 2) / pairs)
    return float(np.mean(areas)) if areas else 0.5


def _rmse(y: np.ndarray, predicted: np.ndarray) -> float:
    return float(np.sqrt(np.mean((y - predicted) ** 2)))


def _r2(y: np.ndarray, predicted: np.ndarray) -> float:
    return float(1 - np.mean((y - predicted) ** 2) / y.var()) if y.var() > 0 else 0.0


@dataclass(frozen=True)
class Metric:
    name: str
    title: str
    task: str
    score: Callable[[np.ndarray, np.ndarray], float]
    perfect: float  # 1 where higher is better, 0 for an error
    meaning: str
    weighs_classes: bool = False  # whether rare classes count for more than their share

    def error(self, score: float) -> float:
        return abs(self.perfect - score)

    def is_defined(self, y: np.ndarray) -> bool:
        """AUC and R² compare rows with different targets, so they need some."""
        return self.name not in ("roc_auc", "r2") or bool(y.min() < y.max())

    def interval(
        self, y: np.ndarray, predicted: np.ndarray, groups: np.ndarray
    ) -> tuple[float, float]:
        """A 95% bootstrap interval. Rows of one group are drawn together, not being independent."""
        generator = np.random.default_rng(0)
        groups = np.unique(groups, return_inverse=True)[1]
        n_groups, scores = groups.max() + 1, []
        for _ in range(int(np.clip(_RESAMPLED_CELLS / 10 / predicted.size, 40, _RESAMPLES))):
            draws = np.bincount(generator.integers(n_groups, size=n_groups), minlength=n_groups)
            rows = np.repeat(np.arange(len(y)), draws[groups])
            if self.is_defined(y[rows]):
                scores.append(self.score(y[rows], predicted[rows]))
        score = self.score(y, predicted)
        low, high = np.quantile(scores or [score], [0.025, 0.975])
        if self.task == CLASSIFICATION and self.perfect == 1:
            # Resampling cannot show errors that the sample missed: the rule of three bounds them.
            low = max(0, min(low, score - 3 / n_groups))
        return float(min(low, score)), float(max(high, score))


METRICS = {
    metric.name: metric
    for metric in (
        Metric(
            "roc_auc",
            "ROC AUC",
            CLASSIFICATION,
            _roc_auc,
            1,
            "how often a member of a class is ranked above an outsider",
        ),
        Metric(
            "log_loss",
            "log loss",
            CLASSIFICATION,
            _log_loss,
            0,
            "how little probability the true class gets; lower is better",
        ),
        Metric(
            "accuracy",
            "accuracy",
            CLASSIFICATION,
            _accuracy,
            1,
            "the share of rows that get the right class",
        ),
        Metric(
            "balanced_accuracy",
            "balanced accuracy",
            CLASSIFICATION,
            _balanced_accuracy,
            1,
            "the share of each class that is found, averaged",
            True,
        ),
        Metric(
            "f1", "F1", CLASSIFICATION, _f1, 1, "the harmonic mean of precision and recall", True
        ),
        Metric(
            "rmse",
            "RMSE",
            REGRESSION,
            _rmse,
            0,
            "the typical error, with large ones counting more; lower is better",
        ),
        Metric(
            "mae",
            "MAE",
            REGRESSION,
            lambda y, predicted: float(abs(y - predicted).mean()),
            0,
            "the average size of an error; lower is better",
        ),
        Metric("r2", "R²", REGRESSION, _r2, 1, "the share of the variance that is explained"),
    )
}


def metric_named(name: str) -> Metric:
    key = name.strip().lower().replace("-", "_")
    key = {"auc": "roc_auc", "logloss": "log_loss"}.get(key, key)
    if key not in METRICS:
        raise ValueError(f"There is no metric {name!r}. The metrics are {', '.join(METRICS)}.")
    return METRICS[key]


def stand_in(metric: Metric) -> Metric:
    """A metric for the same task that is defined for any rows."""
    return METRICS["log_loss" if metric.task == CLASSIFICATION else "rmse"]


def figure(value: float) -> str:
    """A number to about four digits, as a person would write it."""
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:#.4g}"
