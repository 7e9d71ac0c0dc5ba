"""How one file writes its numbers and dates, where a cell alone does not say."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from briskit.tables import _dates, _numbers
from briskit.tables._cells import as_text, without_gaps

_ROWS_OF_EVIDENCE = 2000


class Notation:
    """Reads a file's columns as values, settling cells such as 1.234 and 01/02/2024.

    The evidence, best first: the column's other cells, the user's option, the file's other
    columns, the training file, and the separator. If none settles it, the error names the option.
    """

    def __init__(self, frame: pd.DataFrame) -> None:
        self._frame = frame
        self.separator = frame.attrs.get("separator", ",")
        self.decimal: dict[str, str] = {}  # what was settled for each column
        self.day_first: dict[str, bool] = {}

    def numbers(self, column: pd.Series, habit: str | None = None) -> tuple[np.ndarray, np.ndarray]:
        """A column's values, NaN where there is none, and which of its cells were unreadable."""
        if column.dtype.kind == "m":
            column = column.dt.total_seconds()
        if column.dtype.kind in "fiub":
            values = column.to_numpy(float, na_value=np.nan)
            return _finite(values, ~np.isnan(values))
        text = without_gaps(as_text(column), among_values=True)
        name = str(column.name)
        values = _numbers.read_numbers(text, lambda *seen: self._decimal(name, habit, *seen))
        return _finite(values, text.is_valid().to_numpy(zero_copy_only=False))

    def dates(self, column: pd.Series, habit: bool | None = None) -> tuple[np.ndarray, np.ndarray]:
        """A column's dates as days since 1970, and which of its cells were unreadable."""
        if column.dtype.kind == "M":
            return _dates.as_days(column), np.zeros(len(column), bool)
        text = without_gaps(as_text(column), among_values=True)
        first = text.drop_null().slice(0, _ROWS_OF_EVIDENCE)
        if _dates.share_of_dates(first) == 0:
            days = _dates.from_serial_numbers(self.numbers(column)[0])
        else:
            name = str(column.name)
            days = _dates.read_dates(text, lambda *seen: self._day_first(name, habit, *seen))
        return _finite(days, text.is_valid().to_numpy(zero_copy_only=False))

    def habit(self, column: pd.Series, kind: str) -> str | bool | None:
        """The decimal mark or the order of days of a column that has been read, if it shows one."""
        if kind == "date":
            return self.day_first.get(str(column.name))
        if column.dtype.kind != "O":
            return None
        proved = _numbers.decimal_marks(_evidence(column))
        return self.decimal.get(str(column.name)) or _only(proved)

    def _text_columns(self) -> Iterator[pa.Array]:
        return (_evidence(cells) for _, cells in self._frame.items() if cells.dtype.kind == "O")

    def _decimal(self, name: str, habit: str | None, proved: set[str], example: str) -> str:
        mark = _only(proved) or self._frame.attrs.get("decimal") or self.decimal.get(name)
        if mark is None and not proved:
            numeric = (t for t in self._text_columns() if _numbers.share_of_numbers(t) > 0.9)
            mark = _only(set().union(*map(_numbers.decimal_marks, numeric)))
            usual = self.separator == "," or (self.separator != ";" and "," not in example)
            habit = habit or ("." if usual else None)
        if (mark := mark or habit) is None:
            raise ValueError(
                f"In column {name!r}, {example!r} could have a decimal mark or a thousands "
                "separator. Say which with --decimal point or --decimal comma."
            )
        self.decimal[name] = mark
        return mark

    def _day_first(self, name: str, habit: bool | None, possible: set[bool], example: str) -> bool:
        def in_other_columns() -> Iterator[bool]:
            dated = (text for text in self._text_columns() if _dates.share_of_dates(text) > 0.9)
            yield _only({_only(_dates.day_orders(text)) for text in dated} - {None})

        known = [_only(possible), self._frame.attrs.get("day_first"), self.day_first.get(name)]
        for evidence in (known, in_other_columns(), [habit]):
            for day_first in evidence:
                if day_first is not None:
                    self.day_first[name] = day_first
                    return day_first
        raise ValueError(
            f"In column {name!r}, {example!r} could have the day or the month first. "
            "Say which with --dates day-first or --dates month-first."
        )


def _evidence(column: pd.Series) -> pa.Array:
    return without_gaps(as_text(column.iloc[:_ROWS_OF_EVIDENCE]), among_values=True).drop_null()


def _only(options: set[Any]) -> Any:
    return next(iter(options)) if len(options) == 1 else None


def _finite(values: np.ndarray, filled: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    readable = np.isfinite(values)
    return np.where(readable, values, np.nan), filled & ~readable
