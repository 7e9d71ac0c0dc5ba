"""Several members as one model: their weights, calibration and prediction intervals.

All three are learned from out-of-fold predictions, which no member has trained on.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from briskit._runtime.state import Storable, expect, expect_array
from briskit._runtime.threads import parallel_map
from briskit.auto._features import Features
from briskit.auto._member import Member
from briskit.auto._metrics import Metric
from briskit.auto._preparation import Preparation

COVERAGE = 0.9
_BLEND_STEPS = 20
_ROWS_PER_BAND = 300
_MAX_BANDS = 6
_CALIBRATION_CELLS = 500_000
_ROWS_AT_ONCE = 50_000  # bounds the memory of the views


def sharpen(probabilities: np.ndarray, power: float) -> np.ndarray:
    """Temperature scaling: a power above one makes probabilities bolder, and below, humbler."""
    raised = probabilities**power
    return raised / raised.sum(axis=1, keepdims=True)


def fit_power(y: np.ndarray, probabilities: np.ndarray) -> float:
    """The power with the least log loss, by Newton's method. A weak prior holds it near one."""
    step = max(1, probabilities.size // _CALIBRATION_CELLS)
    y, logs = y[::step], np.log(np.maximum(probabilities[::step], 1e-30))
    power, true_logs = 1.0, logs[np.arange(len(y)), y].sum()
    for _ in range(6):
        shares = np.exp(power * logs)
        shares /= shares.sum(axis=1, keepdims=True)
        mean = np.einsum("ij,ij->i", shares, logs)
        variance = np.einsum("ij,ij,ij->", shares, logs, logs) - mean @ mean
        change = (mean.sum() - true_logs + 2 * (power - 1)) / (variance + 2)
        power = float(np.clip(power - change, max(0.05, power / 2), 4))
    return power


def choose_weights(
    errors: Sequence[np.ndarray],
    loss: Callable[[np.ndarray], float],
    affordable: Callable[[np.ndarray], bool],
) -> np.ndarray:
    """Greedy selection with replacement (Caruana and others, 2004).

    `errors` holds, for each candidate, a vector that blends linearly; `affordable` judges a set
    of members, given as a mask. The best of the blends along the way wins.
    """
    counts, total = np.zeros(len(errors)), np.zeros_like(errors[0])
    best_loss, best_counts = np.inf, counts
    for size in range(1, _BLEND_STEPS + 1):
        losses = np.array([loss((total + error) / size) for error in errors])
        for choice in np.argsort(losses, kind="stable"):
            trial = counts + (np.arange(len(errors)) == choice)
            if counts[choice] or affordable(trial > 0):
                break
        counts, total = trial, total + errors[choice]
        if losses[choice] < best_loss * (1 - 1e-4):
            best_loss, best_counts = losses[choice], counts
    return best_counts / best_counts.sum()


@dataclass
class Mixer(Storable):
    """Turns the members' predictions into the model's."""

    weights: list[float]
    powers: list[float]  # of each member's probabilities
    final_power: float = 1.0
    class_weights: np.ndarray | None = None
    bands: np.ndarray = field(default_factory=lambda: np.zeros((3, 1)))  # centre, low, high

    def mix(self, predictions: Sequence[np.ndarray]) -> np.ndarray:
        if predictions[0].ndim == 1:
            return np.average(predictions, axis=0, weights=self.weights)
        sharpened = [sharpen(*pair) for pair in zip(predictions, self.powers, strict=True)]
        return sharpen(np.average(sharpened, axis=0, weights=self.weights), self.final_power)

    def votes(self, predicted: np.ndarray, metric: Metric | None = None) -> np.ndarray:
        """What the choice of class, and a metric that judges that choice, go by."""
        if self.class_weights is None or (metric is not None and not metric.weighs_classes):
            return predicted
        return predicted * self.class_weights

    def calibrate(self, y: np.ndarray, predictions: Sequence[np.ndarray], metric: Metric) -> None:
        predicted = self.mix(predictions)
        if predicted.ndim == 1:
            self.bands = _residual_bands(y, predicted)
            return
        self.final_power = fit_power(y, predicted)
        if metric.weighs_classes:  # the likeliest class is not the best choice for such a metric
            predicted = self.mix(predictions)
            shares = np.bincount(y, minlength=predicted.shape[1]) + 1.0
            options = [shares**-power for power in np.linspace(0, 1, 11)]
            self.class_weights = max(options, key=lambda w: metric.score(y, predicted * w))

    def interval(self, predicted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        centres, low, high = self.bands
        return (
            predicted + np.interp(predicted, centres, low),
            predicted + np.interp(predicted, centres, high),
        )

    def _check_state(self) -> None:
        expect(len(self.weights) == len(self.powers) > 0, "the weights are damaged")
        expect_array("bands", self.bands, np.float64, (3, None))


def _residual_bands(y: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Conformal quantiles of the residuals in bands of the prediction, as errors grow with it."""
    n_bands = int(np.clip(len(y) // _ROWS_PER_BAND, 1, _MAX_BANDS))
    bands = []
    for rows in np.array_split(np.argsort(predicted, kind="stable"), n_bands):
        residuals = np.sort(y[rows] - predicted[rows])
        outside = max(1, int((len(rows) + 1) * (1 - COVERAGE) / 2))
        low, high = min(0, residuals[outside - 1]), max(0, residuals[-outside])
        bands.append((np.median(predicted[rows]), low, high))
    return np.array(bands, np.float64).T.copy()


@dataclass
class Blend(Storable):
    preparation: Preparation
    members: list[Member]
    mixer: Mixer

    def predict(self, features: Features) -> np.ndarray:
        """Amounts, or a matrix of probabilities."""
        if features.n_rows > _ROWS_AT_ONCE:
            parts = np.array_split(np.arange(features.n_rows), -(-features.n_rows // _ROWS_AT_ONCE))
            return np.concatenate(
                parallel_map(lambda rows: self.predict(features.take(rows)), parts)
            )
        rows = self.preparation.transform(features)
        return self.mixer.mix([member.predict(rows) for member in self.members])

    def _check_state(self) -> None:
        expect(len(self.members) == len(self.mixer.weights), "the members are damaged")
