"""Dates as people write them, with one format for each column."""

import itertools
import re
from collections.abc import Callable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

_SHAPE = re.compile(
    r"\d{4}[-/.年]\d\d?\b|\d{4}年\d|\d\d?[-/.]\d\d?[-/.]\d{2,4}"
    r"|(\d\d?[- ])?(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[- ]\d\d?",
    re.IGNORECASE,
)
_DAY_FIRST = [f"%d{mark}%m{mark}{year}" for year in ("%Y", "%y") for mark in "/.-"]
_MONTH_FIRST = [f"%m{mark}%d{mark}{year}" for year in ("%Y", "%y") for mark in "/-"]
_PLAIN = ["%Y/%m/%d", "%Y.%m.%d", "%Y年%m月%d日", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y"]
_PLAIN += ["%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%B %d %Y", "%b %Y", "%B %Y", "%b-%y"]
_TIMES = ["", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p"]
_SPREADSHEET_EPOCH = -25_569  # 30 December 1899, in days since 1970
_SAMPLE = 200


def as_days(times: pd.Series) -> np.ndarray:
    """Timestamps as days since 1970, in UTC if they have a zone."""
    if times.dt.tz is not None:
        times = times.dt.tz_convert(None)
    return (times.to_numpy().astype("datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(
        1, "D"
    )


def from_serial_numbers(numbers: np.ndarray) -> np.ndarray:
    """Days since 1970 from the numbers that a spreadsheet shows for dates from 1927 to 2119."""
    return np.where((numbers > 10_000) & (numbers < 80_000), numbers + _SPREADSHEET_EPOCH, np.nan)


def share_of_dates(text: pa.Array) -> float:
    """The share of cells, none of them null, that begin like a date."""
    cells = text.slice(0, _SAMPLE).to_pylist()
    return sum(len(cell) < 40 and bool(_SHAPE.match(cell)) for cell in cells) / max(1, len(cells))


def _parse(cells: pd.Series, date_format: str) -> np.ndarray:
    """One format for the day, with or without a time: spreadsheets leave midnight out."""
    days = np.full(len(cells), np.nan)
    for time in [""] if date_format == "ISO8601" else _TIMES:
        if (todo := np.isnan(days)).any():
            times = pd.to_datetime(
                cells[todo], format=date_format + time, errors="coerce", utc=True
            )
            if "%y" in date_format:  # as spreadsheets do, take 50 to 99 for the last century
                times = times.where(times.dt.year < 2050, times - pd.DateOffset(years=100))
            days[todo] = as_days(times)
    return days


def _best_readings(cells: pd.Series) -> dict[str, np.ndarray]:
    """The cells as read by each of the formats that read the most of them."""
    sample = cells.iloc[:: max(1, len(cells) // _SAMPLE)]
    readings = {}
    for date_format in itertools.chain(["ISO8601"], _PLAIN, _DAY_FIRST, _MONTH_FIRST):
        if np.isfinite(_parse(sample.iloc[:10], date_format)).mean() > 0.3:
            readings[date_format] = days = _parse(cells, date_format)
            if np.isfinite(days).all() and date_format not in _DAY_FIRST:
                break
    counts = {name: np.isfinite(days).sum() for name, days in readings.items()}
    return {name: readings[name] for name in readings if counts[name] == max(counts.values())}


def day_orders(text: pa.Array) -> set[bool]:
    """{True} if the cells prove that the day comes first, {False} the month, or else both."""
    return _orders(_best_readings(pc.unique(text.drop_null()).to_pandas()))


def _orders(readings: dict[str, np.ndarray]) -> set[bool]:
    return {name in _DAY_FIRST for name in readings if name in _DAY_FIRST + _MONTH_FIRST}


def read_dates(text: pa.Array, day_first: Callable[[set[bool], str], bool]) -> np.ndarray:
    """The cells as days since 1970; NaN where a cell is null or no date.

    `day_first` hears which orders of day and month fit the cells, with an example, and picks one.
    """
    cells = text.dictionary_encode()
    distinct = cells.dictionary.to_pandas()
    readings = _best_readings(distinct) if len(distinct) else {}
    days = next(iter(readings.values()), np.full(len(distinct), np.nan))
    if orders := _orders(readings):
        differs = abs(days - list(readings.values())[-1]) > 0
        if differs.any() or len(orders) == 1:
            formats = _DAY_FIRST if day_first(orders, distinct[differs.argmax()]) else _MONTH_FIRST
            days = next(readings[name] for name in readings if name in formats)
    return np.append(days, np.nan)[cells.indices.fill_null(-1).to_numpy()]
