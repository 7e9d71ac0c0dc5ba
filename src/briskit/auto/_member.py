"""One fitted candidate, predicting in the user's units or over all of the classes."""

from typing import Any

import numpy as np

from briskit._runtime.state import Storable, expect, expect_indices
from briskit.auto._families import FAMILIES, Candidate, build_estimator
from briskit.auto._preparation import VIEWS, PreparedRows

_PATIENCE = 2.0  # boosting stops after this much learning rate, in all, without a gain


class Member(Storable):
    """With no estimator it is the trivial baseline: the mean, or the classes' shares."""

    def __init__(self, candidate: Candidate, y: np.ndarray, n_classes: int) -> None:
        self.view, self.log_target, self.n_classes = candidate.view, candidate.log_target, n_classes
        self.floor = FAMILIES[candidate.family].floor if candidate.family in FAMILIES else 0.0
        self.estimator: Any = None
        if n_classes:
            self.prior: Any = (np.bincount(y, minlength=n_classes) + 0.5) / (len(y) + n_classes / 2)
        else:
            self.prior = float(y.mean())
            values = np.log(y) if self.log_target else y
            self.centre, self.scale = float(values.mean()), float(values.std()) or 1.0
            self.ceiling = float(values.max()) + 1  # an exponential must not run away

    def _learned_form(self, y: np.ndarray) -> np.ndarray:
        """Estimators learn a standardised target, so that their settings suit any units."""
        if self.n_classes:
            return y
        return (
            (np.log(np.maximum(y, 1e-300)) if self.log_target else y) - self.centre
        ) / self.scale

    def learn_more(self, X: Any, y: np.ndarray) -> None:
        """Update the estimator with one batch. One that diverges gives way to the baseline."""
        classes = {"classes": np.arange(self.n_classes)} if self.n_classes else {}
        try:
            if self.estimator is not None:
                self.estimator.partial_fit(X, self._learned_form(y), **classes)
        except ValueError:
            self.estimator = None

    def predict(self, rows: PreparedRows) -> np.ndarray:
        if self.estimator is None:
            return np.full((len(rows.numbers), *np.shape(self.prior)), self.prior)
        X = rows.view(self.view)
        if self.n_classes:
            probabilities = np.full((X.shape[0], self.n_classes), self.floor)
            probabilities[:, self.estimator.classes_] += self.estimator.predict_proba(X)
            return probabilities / probabilities.sum(axis=1, keepdims=True)
        values = self.centre + self.scale * self.estimator.predict(X).astype(np.float64)
        return np.exp(np.minimum(values, self.ceiling)) if self.log_target else values

    def _check_state(self) -> None:
        expect(self.estimator is None or self.view in VIEWS, "the view is unknown")
        expect(np.size(self.prior) == max(1, self.n_classes), "the prior has the wrong size")
        if self.n_classes and self.estimator is not None:
            expect_indices("classes_", self.estimator.classes_, self.n_classes)


def fit_member(
    candidate: Candidate,
    rows: PreparedRows,
    y: np.ndarray,
    n_classes: int,
    seed: int,
    rounds: int,
    validation: tuple[PreparedRows, np.ndarray] | None = None,
) -> tuple[Member, int]:
    """Fit a candidate. Boosting takes `rounds`, or stops early and says how many were best."""
    member = Member(candidate, y, n_classes)
    if candidate.family not in FAMILIES or y.min() == y.max():
        return member, rounds
    X, watched = rows.view(candidate.view), {}
    estimator = build_estimator(candidate, X, n_classes, len(rows.codes), seed)
    if candidate.family == "boosting":
        estimator.set_params(max_iter=rounds)
        if validation is not None and (known := np.isin(validation[1], y) | (n_classes == 0)).any():
            patience = int(_PATIENCE / estimator.learning_rate)
            estimator.set_params(early_stopping=True, n_iter_no_change=patience)
            watched["X_val"] = validation[0].view(candidate.view)[known]
            watched["y_val"] = member._learned_form(validation[1][known])
    member.estimator = estimator.fit(X, member._learned_form(y), **watched)
    return member, max(1, int(np.argmax(estimator.validation_score_))) if watched else rounds
