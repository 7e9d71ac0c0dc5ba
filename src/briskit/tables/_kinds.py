"""Telling what kind of thing a column holds."""

import re
import string

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from briskit.tables._cells import as_text, without_gaps
from briskit.tables._dates import share_of_dates
from briskit.tables._notation import Notation
from briskit.tables._numbers import share_of_numbers

KINDS = "number", "category", "ordered", "date", "text", "identifier", "constant"

_SAMPLE = 1000
_ENOUGH_ROWS = 20  # below this, distinct values say nothing
_ID_WORDS = {"id", "pid", "uid", "uuid", "guid", "key", "idx", "no", "编号", "序号"}
_SERIAL_WORDS = {"index", "number"}
_COUNTER_WORDS = {"age", "day", "week", "month", "year", "hour", "time", "t", "step", "x"}
_UNSPACED = re.compile(r"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")
_SCALES = [
    ["very low", "low", "medium", "moderate", "high", "very high"],
    ["very poor", "poor", "fair", "average", "good", "very good", "excellent"],
    ["xxs", "xs", "s", "m", "l", "xl", "xxl"],
    ["small", "medium", "large"],
    ["never", "rarely", "sometimes", "often", "usually", "always"],
    ["strongly disagree", "disagree", "neutral", "agree", "strongly agree"],
]


def words_of(name: object) -> list[str]:
    """The words of a column's name, in lower case: "CustomerID" is customer and id."""
    return [
        word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W\d_]+", str(name))
    ]


def natural_order(labels: list[str]) -> list[str] | None:
    """The labels in order, if they are three or more steps of a well-known scale."""
    scale = next((scale for scale in _SCALES if set(labels) <= set(scale)), None)
    return scale if len(labels) >= 3 else None


def case_matters(column: pd.Series) -> bool:
    """Whether the labels are an alphabet in both cases, where "a" is no slip for "A"."""
    labels = set(pc.unique(as_text(column)).slice(0, _SAMPLE).to_pylist())
    return sum({letter, letter.upper()} <= labels for letter in string.ascii_lowercase) >= 10


def guess_kind(column: pd.Series, notation: Notation) -> str:
    """One of `KINDS`, from the column's type, its cells and its name."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return "ordered" if column.dtype.ordered else "category"
    if column.dtype.kind in "Mb":
        return "date" if column.dtype.kind == "M" else "category"
    if column.dtype.kind in "fium" or _are_plain_amounts(notation.plain(column)):
        return _kind_of_numbers(column, notation.numbers(column)[0])
    cells = without_gaps(as_text(column), among_values=True).drop_null()
    sample = cells[:: max(1, len(cells) // _SAMPLE)]
    if share_of_dates(sample) > 0.8 and _mostly_read(column, *notation.dates(column)):
        return "date"
    if share_of_numbers(sample) > 0.5:
        padded = pc.match_substring_regex(sample, r"^0\d\d+$")  # postcodes, account numbers
        values, unreadable = notation.numbers(column)
        if _mostly_read(column, values, unreadable) and not _are_codes(sample, padded, values):
            return _kind_of_numbers(column, values)
    return _kind_of_words(sample.to_pylist(), len(pc.unique(cells)), len(cells))


def _are_plain_amounts(plain: tuple[np.ndarray, str | None] | None) -> bool:
    """Plain numbers could still be dates, such as 2024.01."""
    values = plain[0] if plain else np.empty(0)
    known = values[np.isfinite(values)]
    return len(known) > 0 and bool(np.mean((known >= 1000) & (known < 10_000)) < 0.5)


def _are_codes(sample: pa.Array, padded: pa.Array, values: np.ndarray) -> bool:
    """Digits with leading zeros are codes, unless they could be clock times such as 0930."""
    if not pc.any(padded).as_py():
        return False
    values = values[~np.isnan(values)]
    is_clock = pc.max(pc.utf8_length(sample)).as_py() == 4 and values.max() <= 2400
    return not (is_clock and (values % 100 < 60).all())


def _mostly_read(column: pd.Series, values: np.ndarray, unreadable: np.ndarray) -> bool:
    """Whether the cells that are not values are slips, or a word or two that marks a gap."""
    read = values[~np.isnan(values)]
    if unreadable.sum() <= max(0.05 * len(read), len(read) >= 3):
        return len(read) > 0
    return column[unreadable].nunique() <= 2 and len(np.unique(read)) >= _ENOUGH_ROWS


def _kind_of_numbers(column: pd.Series, values: np.ndarray) -> str:
    values = values[~np.isnan(values)]
    if len(values) < _ENOUGH_ROWS or (values % 1).any():
        return "number"
    last_word = "".join(words_of(column.name)[-1:])
    share_distinct = len(pd.unique(values)) / len(values)
    is_sorted = (np.diff(values) > 0).all()  # "order number" is, and "Reynolds number" is not
    if share_distinct > 0.9 and last_word in (
        _ID_WORDS | _SERIAL_WORDS if is_sorted else _ID_WORDS
    ):
        return "identifier"
    counts_rows = 0 <= values.min() <= 1 + 0.1 * len(values) and values.max() <= 2 * len(values)
    if counts_rows and share_distinct == 1 and last_word not in _COUNTER_WORDS:
        return "identifier"
    return "number"


def _kind_of_words(sample: list[str], n_distinct: int, n_cells: int) -> str:
    if n_cells < _ENOUGH_ROWS / 2:
        return "category"
    # In scripts without spaces a word is about two characters.
    words = np.mean(
        [len(cell[:400].split()) + len(_UNSPACED.findall(cell[:400])) / 2 for cell in sample]
    )
    share_distinct = n_distinct / n_cells
    if (words >= 2 and share_distinct > 0.5) or (words >= 5 and n_distinct > 100):
        return "text"
    return "identifier" if share_distinct > 0.95 and n_cells >= _ENOUGH_ROWS else "category"
