"""How one file writes its numbers and dates, where a cell alone does not say."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from briskit.tables import _dates, _numbers
from briskit.tables._cells import as_text, without_gaps

_ROWS_OF_EVIDENCE = 2000
_FEW_ROWS = 1000  # up to here, a test of the cells costs less than the call that makes it


class Notation:
    """Reads a file's columns as values, settling cells such as 1.234 and 01/02/2024.

    The evidence, best first: the column's other cells, the user's option, the file's other
    columns, the training file, and the separator. If none settles it, the error names the option.
    """

    def __init__(self, frame: pd.DataFrame) -> None:
        self._frame = frame
        self.separator = frame.attrs.get("separator", ",")
        self.habits: dict[Any, Any] = {}  # by column: its mark, or order of days, in training
        self._settled: dict[Any, Any] = {}  # and in this file
        self._last_plain: tuple[Any, Any] = None, None

    def plain(self, column: pd.Series) -> tuple[np.ndarray, str | None] | None:
        """`plain_numbers` of a short column of text. It spares a wide table most other tests."""
        last, found = self._last_plain
        if last is not column:
            is_short = column.dtype.kind == "O" and len(column) <= _FEW_ROWS
            found = (
                _numbers.plain_numbers(without_gaps(as_text(column), True)) if is_short else None
            )
            self._last_plain = column, found
        return found

    def numbers(self, column: pd.Series, unit: str = "") -> tuple[np.ndarray, np.ndarray]:
        """A column's values, NaN where there is none, and which of its cells were unreadable."""
        if column.dtype.kind == "m":
            column = column.dt.total_seconds()
        if column.dtype.kind in "fiub":
            values = column.to_numpy(float, na_value=np.nan)
            return _finite(values, ~np.isnan(values))
        if plain := self.plain(column):
            return _finite(plain[0], ~np.isnan(plain[0]))
        text = without_gaps(as_text(column), among_values=True)
        values = _numbers.read_numbers(text, functools.partial(self._decimal, column.name), unit)
        return _finite(values, text.is_valid().to_numpy(zero_copy_only=False))

    def dates(self, column: pd.Series) -> tuple[np.ndarray, np.ndarray]:
        """A column's dates as days since 1970, and which of its cells were unreadable."""
        if column.dtype.kind == "M":
            return _dates.as_days(column), np.zeros(len(column), bool)
        text = without_gaps(as_text(column), among_values=True)
        if _dates.share_of_dates(text.drop_null()) == 0:
            days = _dates.from_serial_numbers(self.numbers(column)[0])
        else:
            days = _dates.read_dates(text, functools.partial(self._day_first, column.name))
        return _finite(days, text.is_valid().to_numpy(zero_copy_only=False))

    def habit(self, column: pd.Series, kind: str) -> str | bool | None:
        """The decimal mark or the order of days of a column that has been read, if it shows one."""
        if kind == "date" or column.name in self._settled or column.dtype.kind != "O":
            return self._settled.get(column.name)
        return plain[1] if (plain := self.plain(column)) else _proved_mark(_evidence(column))

    def unit(self, column: pd.Series) -> str:
        is_written = column.dtype.kind == "O" and not self.plain(column)
        return _numbers.usual_unit(_evidence(column)) if is_written else ""

    def _settle(self, name: Any, own: Any, option: str, proof: Callable[[pa.Array], Any]) -> Any:
        for answer in (own, self._frame.attrs.get(option), self._settled.get(name)):
            if answer is not None:
                return answer
        habit, shown = self.habits.get(name), set()
        for other, cells in self._frame.items():
            if cells.dtype.kind == "O" and (answer := proof(_evidence(cells))) is not None:
                # A column that is written as it was in training says that this one is too.
                shown |= {answer} if habit is None or answer != self.habits.get(other) else set()
        return shown.pop() if len(shown) == 1 else habit

    def _decimal(self, name: Any, proved: set[str], example: str) -> str:
        mark = self._settle(name, _only(proved), "decimal", _proved_mark)
        usual = self.separator == "," or (self.separator != ";" and "," not in example)
        if mark is None and (proved or not usual):
            raise ValueError(
                f"In column {name!r}, {example!r} could have a decimal mark or a thousands "
                "separator. Say which with --decimal point or --decimal comma."
            )
        self._settled[name] = mark or "."
        return self._settled[name]

    def _day_first(self, name: Any, possible: set[bool], example: str) -> bool:
        day_first = self._settle(name, _only(possible), "day_first", _proved_order)
        if day_first is None:
            raise ValueError(
                f"In column {name!r}, {example!r} could have the day or the month first. "
                "Say which with --dates day-first or --dates month-first."
            )
        self._settled[name] = day_first
        return day_first


def _proved_mark(text: pa.Array) -> str | None:
    return _only(_numbers.decimal_marks(text)) if _numbers.share_of_numbers(text) > 0.9 else None


def _proved_order(text: pa.Array) -> bool | None:
    return _only(_dates.day_orders(text)) if _dates.share_of_dates(text) > 0.9 else None


def _evidence(column: pd.Series) -> pa.Array:
    return without_gaps(as_text(column.iloc[:_ROWS_OF_EVIDENCE]), among_values=True).drop_null()


def _only(options: set[Any]) -> Any:
    return next(iter(options)) if len(options) == 1 else None


def _finite(values: np.ndarray, filled: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    readable = np.isfinite(values)
    return np.where(readable, values, np.nan), filled & ~readable
