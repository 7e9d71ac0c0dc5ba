"""What each column of a table is, and the reading of any table by that."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from briskit._runtime.state import Storable, expect
from briskit.tables._cells import as_labels, as_text, find_column, fold_name
from briskit.tables._kinds import KINDS, case_matters, guess_kind, natural_order
from briskit.tables._notation import Notation
from briskit.tables._source import ReadOptions

MAX_LEVELS = 10_000  # rarer labels than these share one code
UNUSED = "identifier", "constant", "dropped"


@dataclass(frozen=True)
class ColumnOptions:
    """A user's word on columns: their kinds, the order of their levels, and which to drop."""

    kinds: Mapping[str, str] = field(default_factory=dict)
    orders: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    drop: Sequence[str] = ()


@dataclass
class Column(Storable):
    """One column's kind, and what training saw of it."""

    name: str
    kind: str
    levels: list[str] = field(default_factory=list)  # commonest first, or in their order
    keep_case: bool = False
    low: float = np.nan
    high: float = np.nan
    habit: str | bool | None = None  # its decimal mark, or whether its days came first
    unit: str = ""
    share_missing: float = 0.0
    spellings: list[str] = field(default_factory=list)  # the levels as they were first written

    def read(self, cells: pd.Series, notation: Notation, oddities: Counter[Any]) -> Any:
        """Floats for numbers, dates and ordered levels; codes for categories; strings for text.

        A category's code is its position in `levels`; the next is for any other label, and the
        one after for a gap. Cells that are unreadable, unseen or out of range are counted.
        """
        if self.kind == "text":
            return as_text(cells).fill_null("").to_pylist()
        if self.kind in ("number", "date"):
            is_date = self.kind == "date"
            values, unreadable = (
                notation.dates(cells) if is_date else notation.numbers(cells, self.unit)
            )
            if unreadable.sum() > max(2, np.isfinite(values).sum()):
                example = str(cells[unreadable].iloc[0])[:40]
                wanted = f"{self.kind}s in {self.unit}" if self.unit else f"{self.kind}s"
                raise ValueError(f"Column {self.name!r} should hold {wanted}, not {example!r}.")
            oddities[self.name, "unreadable"] += int(unreadable.sum())
            outside = (values < self.low) | (values > self.high)
            oddities[self.name, "out of range"] += int(outside.sum())
            return values
        labels, rows = as_labels(cells, self.keep_case)
        other = len(self.levels)
        positions = pd.Index(self.levels, dtype=object).get_indexer(pd.Index(labels, dtype=object))
        codes = np.append(np.where(positions < 0, other, positions), other + 1)[rows]
        oddities[self.name, "unseen"] += int((codes == other).sum())
        return codes if self.kind == "category" else np.where(codes < other, codes, np.nan)

    def _check_state(self) -> None:
        expect(self.kind in (*KINDS, "dropped"), "a column has an unknown kind")
        expect(isinstance(self.name, str), "a column has no name")
        expect(len(set(self.levels)) == len(self.levels), "a column repeats a level")


@dataclass
class Schema(Storable):
    """The columns of a training table. Later tables are matched to them by name."""

    columns: list[Column]
    separator: str = ","
    encoding: str | None = None

    @property
    def used(self) -> list[Column]:
        return [column for column in self.columns if column.kind not in UNUSED]

    @classmethod
    def infer(cls, frame: pd.DataFrame, options: ColumnOptions | None = None) -> "Schema":
        options = options or ColumnOptions()
        kinds = {find_column(name, frame): kind for name, kind in options.kinds.items()}
        for name, kind in kinds.items():
            if kind not in KINDS:
                raise ValueError(
                    f"Column {name!r} cannot be {kind!r}; kinds are {', '.join(KINDS)}."
                )
        orders = {find_column(name, frame): levels for name, levels in options.orders.items()}
        kinds |= dict.fromkeys(orders, "ordered")
        kinds |= {find_column(name, frame): "dropped" for name in options.drop}
        notation = Notation(frame)
        columns = [
            _describe(cells, kinds.get(name), orders.get(name), notation)
            for name, cells in frame.items()
        ]
        return cls(columns, notation.separator, frame.attrs.get("encoding"))

    def informing(self, options: ReadOptions) -> ReadOptions:
        """Options for reading a later file, with what training showed about such files."""
        names = [column.name for column in self.used]
        return replace(options, expected=names, likely_encoding=self.encoding)

    def read(
        self, frame: pd.DataFrame, notation: Notation, oddities: Counter[Any]
    ) -> dict[str, Any]:
        """Each used column's values, as `Column.read` gives them. Extra columns are ignored."""
        exact = {str(name): name for name in frame.columns}
        claimed = {column.name for column in self.columns}
        folded = {fold_name(name): exact[name] for name in exact if name not in claimed}
        found = {c.name: exact.get(c.name, folded.get(fold_name(c.name))) for c in self.used}
        if missing := [name for name, match in found.items() if match is None]:
            listed = ", ".join(map(repr, missing[:10])) + (", ..." if len(missing) > 10 else "")
            raise ValueError(f"The table lacks {len(missing)} of the model's columns: {listed}.")
        for match, count in Counter(found.values()).items():
            if count > 1:
                rivals = " or ".join(repr(name) for name in found if found[name] == match)
                raise ValueError(f"Column {match!r} could be the model's {rivals}. Rename it.")
        # Another separator means another program, which may write its numbers another way too.
        alike = notation.separator == self.separator
        notation.habits = {found[c.name]: c.habit for c in self.used if alike or c.kind == "date"}
        return {c.name: c.read(frame[found[c.name]], notation, oddities) for c in self.used}

    def _check_state(self) -> None:
        expect(all(isinstance(column, Column) for column in self.columns), "a column is damaged")


def _describe(
    cells: pd.Series, given_kind: str | None, order: Sequence[Any] | None, notation: Notation
) -> Column:
    column = Column(str(cells.name), given_kind or guess_kind(cells, notation))
    if column.kind in ("number", "date"):
        column.unit = notation.unit(cells) if column.kind == "number" else ""
        values = column.read(cells, notation, Counter())
        missing = np.isnan(values)
        if not missing.all():
            column.low, column.high = float(np.nanmin(values)), float(np.nanmax(values))
        column.habit = notation.habit(cells, column.kind)
        varies = column.low < column.high
    else:
        column.keep_case = column.kind in ("category", "ordered") and case_matters(cells)
        if column.kind in ("category", "ordered"):
            labels, rows = as_labels(cells, column.keep_case)
            missing, varies = rows < 0, len(labels) > 1
            _choose_levels(column, cells, labels, np.bincount(rows + 1)[1:], order, given_kind)
            column.spellings = _first_spellings(column.levels, cells, labels, rows)
        else:
            missing, varies = (as_text(cells).fill_null("").to_pandas() == "").to_numpy(), True
    column.share_missing = float(missing.mean())
    if not varies and column.share_missing in (0, 1):  # one value beside gaps is a flag
        column.kind, column.levels, column.spellings = "constant", [], []
    return column


def _first_spellings(
    levels: list[str], cells: pd.Series, labels: list[str], rows: np.ndarray
) -> list[str]:
    firsts = pd.Series(rows).drop_duplicates()
    firsts = firsts[firsts >= 0]
    written = as_text(cells.iloc[firsts.index]).to_pylist()
    spelling = {labels[code]: text.strip() for code, text in zip(firsts, written, strict=True)}
    return [spelling.get(level, level) for level in levels]


def _choose_levels(
    column: Column,
    cells: pd.Series,
    labels: list[str],
    counts: np.ndarray,
    order: Sequence[Any] | None,
    given_kind: str | None,
) -> None:
    if order is None and column.kind == "ordered" and hasattr(cells, "cat"):
        order = list(cells.cat.categories)
    if order is None and given_kind != "category":
        order = natural_order(labels)
    if order is not None:
        column.kind = "ordered"
        column.levels = as_labels(pd.Series(list(order), dtype=object), column.keep_case)[0]
        if left_out := sorted(set(labels) - set(column.levels)):
            raise ValueError(f"The order for {column.name!r} leaves out {left_out[0]!r}.")
    elif column.kind == "ordered":
        raise ValueError(f'Give the order with --order "{column.name}=lowest,...,highest".')
    else:
        by_count = sorted(zip(-counts, labels, strict=True))[:MAX_LEVELS]
        column.levels = [label for _, label in by_count]
