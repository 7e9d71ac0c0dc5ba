"""From features to the matrix that each family of models wants, learned from training rows only.

| View     | Numbers                  | Categories           | Text                      |
|----------|--------------------------|----------------------|---------------------------|
| "codes"  | as they are              | codes                | a linear model's scores   |
| "means"  | as they are              | mean outcome         | scores                    |
| "pairs"  | with ratios and sums     | mean outcome         | scores                    |
| "scaled" | standardised, gaps noted | one-hot              | scores                    |
| "ranked" | made normal, gaps noted  | one-hot              | scores                    |
| "words"  | as "ranked"              | one-hot              | tf-idf (sparse)           |
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy.sparse as sp

from briskit._runtime.state import Storable, expect
from briskit.auto._encoders import INNER_FOLDS, CategoryEncoder, NumberEncoder, WordEncoder
from briskit.auto._features import Features

VIEWS = "codes", "means", "pairs", "scaled", "ranked", "words"
_MANY_LEVELS = 30  # past this, a column's mean outcomes join its codes or its one-hot columns
_MAX_CODES = 250
_MAX_ONE_HOT = 100  # for one column
_ONE_HOT_CELLS = 4e7  # for them all
_MAX_WORDS = 300_000
_MAX_WORD_WEIGHTS = 4_000_000
_MAX_OUTCOMES = 8


@dataclass(frozen=True)
class Sample:
    """Rows with their targets. Rows of one group are never split between folds."""

    features: Features
    y: np.ndarray
    groups: np.ndarray
    n_classes: int  # zero for regression

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: np.ndarray) -> "Sample":
        return Sample(self.features.take(rows), self.y[rows], self.groups[rows], self.n_classes)

    def outcomes(self) -> np.ndarray:
        """Standardised columns that describe y: itself, or flags for the commonest classes."""
        if self.n_classes:
            commonest = np.argsort(-np.bincount(self.y, minlength=2), kind="stable")
            columns = self.y[:, None] == commonest[: 1 if self.n_classes == 2 else _MAX_OUTCOMES]
        else:
            columns = self.y[:, None]
        spread = columns.std(axis=0)
        return (columns - columns.mean(axis=0)) / np.where(spread > 0, spread, 1)


class Preparation(Storable):
    """The encoders of one set of training rows."""

    def fit(self, sample: Sample, score_text: bool) -> "PreparedRows":
        """Learn from a sample and return it prepared. Views but "words" need `score_text`."""
        features, outcomes = sample.features, sample.outcomes()
        folds = sample.groups % INNER_FOLDS
        self.numbers = NumberEncoder(features.numbers)
        self.categories = [CategoryEncoder(codes, outcomes) for codes in features.codes]
        fair_share = min(_ONE_HOT_CELLS / len(sample), 2000) / max(1, len(self.categories))
        self.one_hot_limit = int(np.clip(fair_share, 4, _MAX_ONE_HOT))
        limit = min(_MAX_WORDS, _MAX_WORD_WEIGHTS // max(1, sample.n_classes))
        self.words = [WordEncoder(counts, limit) for counts in features.word_counts]
        self.text_models: list[Any] = []

        rows = self.transform(features)
        rows.means = [
            encoder.cross_fitted_means(codes, outcomes, folds)
            for encoder, codes in zip(self.categories, features.codes, strict=True)
        ]
        for weights in rows.words if score_text else ():
            self.text_models.append(_text_model().fit(weights, outcomes))
            rows.text_scores.append(_cross_fitted_scores(weights, outcomes, folds))
        return rows

    def transform(self, features: Features) -> "PreparedRows":
        codes = features.codes
        means = [e.outcome_means(c) for e, c in zip(self.categories, codes, strict=True)]
        words = [e.weights(c) for e, c in zip(self.words, features.word_counts, strict=True)]
        scores = [_scores(m, w) for m, w in zip(self.text_models, words, strict=False)]
        return PreparedRows(self, features.numbers, codes, means, words, scores)

    def _check_state(self) -> None:
        expect(isinstance(self.numbers, NumberEncoder), "the numbers have no encoder")
        expect(0 < self.one_hot_limit <= _MAX_ONE_HOT, "one_hot_limit is out of range")


def _text_model() -> Any:
    from briskit.linear_model import Ridge

    return Ridge(alpha=1.0)


def _scores(model: Any, weights: Any) -> np.ndarray:
    return model.predict(weights).reshape(weights.shape[0], -1)


def _cross_fitted_scores(weights: Any, outcomes: np.ndarray, folds: np.ndarray) -> np.ndarray:
    scores = np.zeros_like(outcomes)
    for fold in range(INNER_FOLDS):
        if (own := folds == fold).any() and not own.all():
            scores[own] = _scores(_text_model().fit(weights[~own], outcomes[~own]), weights[own])
    return scores


@dataclass
class PreparedRows:
    """Encoded rows, from which each view is assembled when it is first wanted."""

    preparation: Preparation
    numbers: np.ndarray
    codes: list[np.ndarray]
    means: list[np.ndarray]
    words: list[Any]
    text_scores: list[np.ndarray]
    _views: dict[str, Any] = field(default_factory=dict)

    def view(self, name: str) -> Any:
        if name not in self._views:
            self._views[name] = self._assemble(name)
        return self._views[name]

    def _assemble(self, name: str) -> Any:
        encoder, limit = self.preparation.numbers, self.preparation.one_hot_limit
        columns = list(zip(self.preparation.categories, self.codes, self.means, strict=True))
        many = min(_MANY_LEVELS, limit)
        crowded = [means for levels, _, means in columns if len(levels.rank) > many]
        if name == "codes":  # the categories come first
            ranks = [levels.ranks(codes, _MAX_CODES)[:, None] for levels, codes, _ in columns]
            return np.hstack([*ranks, self.numbers, *crowded, *self.text_scores])
        if name in ("means", "pairs"):
            pairs = [encoder.pairs(self.numbers)] if name == "pairs" else []
            return np.hstack([self.numbers, *pairs, *self.means, *self.text_scores])
        numbers = encoder.scaled(self.numbers) if name == "scaled" else encoder.ranked(self.numbers)
        one_hot = [levels.one_hot(codes, limit) for levels, codes, _ in columns]
        parts = [numbers, encoder.gaps(self.numbers), *one_hot, *crowded]
        if name != "words":
            return np.hstack([*parts, *self.text_scores], dtype=np.float32)
        dense = sp.csr_array(np.hstack(parts, dtype=np.float32) / 4)  # nearer to a word's weight
        return sp.hstack([dense, *self.words], format="csr")
