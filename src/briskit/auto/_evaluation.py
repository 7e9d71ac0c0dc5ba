"""How a model did on rows that it had never seen."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from briskit.auto._blend import Mixer
from briskit.auto._metrics import Metric, stand_in
from briskit.auto._target import Target


@dataclass
class Evaluation:
    """Scores, and the predictions behind them. It holds users' rows, so it is never saved."""

    target: Target
    metric: Metric
    rows: pd.DataFrame
    y: np.ndarray  # amounts, or class numbers
    predicted: np.ndarray  # amounts, or probabilities
    chosen: np.ndarray  # amounts, or class numbers
    score: float
    interval: tuple[float, float]
    baseline: float
    coverage: float | None  # the share of amounts inside their 90% interval
    importances: dict[str, float] = field(default_factory=dict)
    learning_curve: list[tuple[int, float, float]] = field(default_factory=list)
    findings: list[dict[str, str]] = field(default_factory=list)
    leaderboard: list[dict[str, Any]] = field(default_factory=list)

    @classmethod
    def of(
        cls,
        target: Target,
        metric: Metric,
        mixer: Mixer,
        rows: pd.DataFrame,
        y: np.ndarray,
        groups: np.ndarray,
        predicted: np.ndarray,
        prior: Any,
    ) -> "Evaluation":
        """Score predictions beside the baseline that always predicts `prior`."""
        if not metric.is_defined(y):
            raise ValueError(
                f"{metric.title} is undefined, because all {len(y):,} rows to score have the same "
                f"{target.name!r}. Train with --metric {stand_in(metric).name}."
            )
        chosen, coverage = predicted, None
        if target.classes:
            chosen = mixer.votes(predicted).argmax(axis=1)
        else:
            lower, upper = mixer.interval(predicted)
            coverage = float(np.mean((lower <= y) & (y <= upper)))
        votes = mixer.votes(predicted, metric)
        baseline = metric.score(y, np.broadcast_to(prior, predicted.shape))
        score, interval = metric.score(y, votes), metric.interval(y, votes, groups)
        return cls(target, metric, rows, y, predicted, chosen, score, interval, baseline, coverage)

    @property
    def beats_baseline(self) -> bool:
        """Whether even the worse end of the interval is better than the baseline."""
        return max(map(self.metric.error, self.interval)) < self.metric.error(self.baseline)

    def worst_rows(self, count: int) -> np.ndarray:
        """Positions of the largest errors, or the most confident mistakes."""
        if not self.target.classes:
            return np.argsort(-abs(self.y - self.predicted), kind="stable")[:count]
        wrong = np.flatnonzero(self.chosen != self.y)
        return wrong[np.argsort(self.predicted[wrong, self.y[wrong]], kind="stable")[:count]]

    def summary(self) -> dict[str, Any]:
        return {
            "task": self.target.task,
            "metric": self.metric.name,
            "score": self.score,
            "interval": list(self.interval),
            "baseline": self.baseline,
            "leaderboard": self.leaderboard,
            "findings": self.findings,
        }
