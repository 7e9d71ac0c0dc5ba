"""The column to predict: whether it holds classes or amounts, and its values as numbers."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from briskit._runtime.state import Storable, expect
from briskit.auto._metrics import CLASSIFICATION, REGRESSION
from briskit.tables import Notation, as_labels, as_text, case_matters, guess_kind, words_of

MAX_CLASSES = 1000
_CLASS_WORDS = {"class", "label", "type", "category", "digit", "cluster", "species", "segment"}
_AMOUNT_WORDS = {"count", "num", "number", "n", "total", "age", "price", "amount", "qty", "size"}


@dataclass
class Target(Storable):
    name: str
    task: str
    classes: list[Any] = field(default_factory=list)  # as the user wrote them
    labels: list[str] = field(default_factory=list)  # the same, in their matching form
    keep_case: bool = False

    @classmethod
    def infer(cls, cells: pd.Series, task: str | None, notation: Notation) -> "Target":
        target = cls(str(cells.name), task or _guess_task(cells, notation))
        if target.task == CLASSIFICATION:
            target._find_classes(cells)
        elif len(np.unique((y := target.encode(cells, notation))[~np.isnan(y)])) < 2:
            raise ValueError(f"The target {target.name!r} needs at least two different numbers.")
        return target

    def _find_classes(self, cells: pd.Series) -> None:
        self.keep_case = case_matters(cells)
        # Beside other codes of two capitals, such as EU, "NA" is one of them.
        codes = as_text(cells).unique().slice(0, MAX_CLASSES).drop_null().to_pylist()
        keep_na = any(
            len(c) == 2 and c.isupper() and c.isalpha() and c not in ("NA", "NO", "OK")
            for c in codes
        )
        labels, rows = as_labels(cells, self.keep_case, keep_na)
        if len(labels) < 2:
            raise ValueError(f"The target {self.name!r} needs at least two different values.")
        if len(labels) > min(MAX_CLASSES, max(2, (rows >= 0).sum() / 2)):
            raise ValueError(
                f"The target {self.name!r} has {len(labels):,} different values in "
                f"{len(rows):,} rows: too many for classes, of which the limit is {MAX_CLASSES:,}."
            )
        counts = pd.DataFrame({"label": rows, "cell": cells.to_numpy(object)}).value_counts()
        spelling = dict(reversed(counts.index.tolist()))  # the commonest comes last, and stays
        numbers = pd.to_numeric(pd.Series(labels), errors="coerce").fillna(np.inf)
        order = sorted(range(len(labels)), key=lambda i: (numbers[i], labels[i]))
        self.labels = [labels[i] for i in order]
        self.classes = [_plain(spelling[i]) for i in order]

    def encode(self, cells: pd.Series, notation: Notation) -> np.ndarray:
        """Amounts, or class numbers: NaN where the target is missing, -1 for an unknown class."""
        if self.task == CLASSIFICATION:
            labels, rows = as_labels(cells, self.keep_case, "NA" in self.classes)
            position = {label: number for number, label in enumerate(self.labels)}
            return np.array([*(position.get(label, -1) for label in labels), np.nan])[rows]
        values, unreadable = notation.numbers(cells)
        if unreadable.sum() > 0.5 * np.isfinite(values).sum():
            example = str(cells[unreadable].iloc[0])[:40]
            raise ValueError(f"Regression needs numbers, but {self.name!r} holds {example!r}.")
        if np.abs(np.nan_to_num(values)).max(initial=0) > 1e100:
            raise ValueError(f"The target {self.name!r} has values past the limit of 1e100.")
        return values

    def _check_state(self) -> None:
        expect(self.task in (CLASSIFICATION, REGRESSION), "the task is unknown")
        expect(len(self.classes) == len(self.labels), "the classes are damaged")


def _plain(cell: Any) -> Any:
    cell = cell.item() if isinstance(cell, np.number | np.bool_) else cell
    return cell if isinstance(cell, int | float) else str(cell).strip()


def _guess_task(cells: pd.Series, notation: Notation) -> str:
    kind = guess_kind(cells.rename("x"), notation)
    if kind == "date":
        raise ValueError(
            f"The target {cells.name!r} holds dates. Predict a number of days instead."
        )
    if kind != "number":
        return CLASSIFICATION
    values = notation.numbers(cells)[0]
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if len(distinct) <= 2:
        return CLASSIFICATION
    words = words_of(cells.name)
    if (distinct % 1).any() or _AMOUNT_WORDS.intersection(words):
        return REGRESSION
    if _CLASS_WORDS.intersection(words[-1:]) and len(distinct) <= min(MAX_CLASSES, len(values) / 5):
        return CLASSIFICATION
    # Whole numbers: counts thin out towards their ends, where classes stay of a size.
    evenness = counts.min() / counts.max()
    if len(distinct) <= 10:
        like_classes = len(distinct) == 3 or not _thins_out(distinct, counts)
    else:
        like_classes = evenness > 0.6 and counts.min() >= 20 and distinct[0] in (0, 1)
    return CLASSIFICATION if like_classes else REGRESSION


def _thins_out(distinct: np.ndarray, counts: np.ndarray) -> bool:
    """Whether values are too scarce for classes, or fall away steadily from a peak as counts do."""
    tail = np.diff(counts[counts.argmax() :])
    falls = (np.diff(distinct) == 1).all() and (tail <= 0).all() and counts[-1] < counts.max() / 3
    return bool(falls or counts.min() < max(5, 0.05 * counts.max()))
