"""The columns of a DataFrame as a network's inputs."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from briskit._runtime.state import Storable, expect, expect_array
from briskit.deep._targets import centre_and_scale

_NUMERIC_SHARE = 0.9  # of text cells; the others, such as "?", are gaps


def _numbers(cells: pd.Series) -> np.ndarray:
    """Numbers, with times in seconds, and NaN for anything else."""
    if cells.dtype.kind == "M":
        cells = pd.to_datetime(cells, utc=True) - pd.Timestamp(0, tz="UTC")
    if cells.dtype.kind == "m":
        cells = cells.dt.total_seconds()
    values = pd.to_numeric(cells, errors="coerce").to_numpy(np.float64, na_value=np.nan)
    if np.isinf(values).any():
        raise ValueError(f"The column {cells.name!r} contains infinity.")
    return values


def _factorized(cells: pd.Series) -> tuple[np.ndarray, list[Any]]:
    """Codes, and the labels that they stand for: numbers, text, and last None for a gap."""
    codes, labels = pd.factorize(cells)
    return codes, [*(x if isinstance(x, int | float) else str(x) for x in labels.tolist()), None]


def _codes(cells: pd.Series, levels: list[Any]) -> np.ndarray:
    """One more than each cell's position in `levels`, and zero for an unseen label."""
    codes, labels = _factorized(cells)
    position = {level: code for code, level in enumerate(levels, 1)}
    return np.array([position.get(label, 0) for label in labels])[codes]


def holds_numbers(cells: pd.Series) -> bool:
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return cells.dtype.ordered
    if cells.dtype.kind in "biufmM":
        return True
    sample = cells.iloc[:: len(cells) // 2000 + 1].dropna()
    return pd.to_numeric(sample, errors="coerce").notna().sum() >= _NUMERIC_SHARE * len(sample)


@dataclass(eq=False)
class NumberColumn(Storable):
    """A standardised number, bucket number or rank, and a flag if training had gaps."""

    edges: np.ndarray | None
    levels: list[Any] | None
    centre: float = 0.0
    scale: float = 1.0
    has_gaps: bool = False

    @classmethod
    def of(cls, cells: pd.Series, edges: Any) -> "NumberColumn":
        column = cls(None, None)
        if edges is not None:
            column.edges = np.unique(np.asarray(edges, np.float64))
        elif isinstance(cells.dtype, pd.CategoricalDtype):
            column.levels = _factorized(cells.cat.categories)[1][:-1]
        values = column._values(cells)
        known = values[~np.isnan(values)]
        if len(known):
            column.centre, column.scale = (x.item() for x in centre_and_scale(known[:, None]))
        column.has_gaps = len(known) < len(values)
        return column

    @property
    def width(self) -> int:
        return 1 + self.has_gaps

    def _values(self, cells: pd.Series) -> np.ndarray:
        if self.levels is not None:
            codes = _codes(cells, self.levels)
            return np.where(codes > 0, codes, np.nan)
        values = _numbers(cells)
        if np.isnan(values).all() and cells.count() > 2:
            example = cells.dropna().iloc[0]
            raise ValueError(f"The column {cells.name!r} should hold numbers, not {example!r}.")
        if self.edges is None:
            return values
        return np.where(np.isnan(values), np.nan, np.searchsorted(self.edges, values, "right"))

    def write(self, cells: pd.Series, out: np.ndarray) -> None:
        values = (self._values(cells) - self.centre) / self.scale
        out[:, 0] = np.where(gaps := np.isnan(values), 0, values)
        if self.has_gaps:
            out[:, 1] = gaps

    def _check_state(self) -> None:
        expect(self.scale > 0 and isinstance(self.has_gaps, bool), "a column is damaged")
        if self.edges is not None:
            expect_array("edges", self.edges, np.float64, (None,))


@dataclass(eq=False)
class CategoryColumn(Storable):
    """One-hot flags, or a code for an embedding. An unseen label becomes zeros either way."""

    levels: list[Any]
    is_embedded: bool

    @classmethod
    def of(cls, cells: pd.Series, max_one_hot: int) -> "CategoryColumn":
        codes, labels = _factorized(cells)
        levels = list(dict.fromkeys(labels if (codes < 0).any() else labels[:-1]))
        return cls(levels, len(levels) > max_one_hot)

    @property
    def width(self) -> int:
        return 1 if self.is_embedded else len(self.levels)

    def write(self, cells: pd.Series, out: np.ndarray) -> None:
        codes = _codes(cells, self.levels)[:, None]
        out[:] = codes if self.is_embedded else codes == np.arange(1, self.width + 1)

    def _check_state(self) -> None:
        expect(len(set(self.levels)) == len(self.levels), "a column repeats a level")
