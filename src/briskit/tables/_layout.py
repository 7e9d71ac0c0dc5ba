"""Finding the table in a sheet: its header, and the rows and columns that are not data."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from briskit.tables._cells import as_text, fold_name, is_blank, without_gaps
from briskit.tables._dates import share_of_dates
from briskit.tables._numbers import read_numbers, share_of_numbers

TOP_ROWS = 200  # the header is looked for among these
_TOTAL = "(?:(?:grand|sub)[ -]?)?(?:totals?|totale|totaal|summe|gesamt|合计|总计|小计|合計|итого)"
_LABEL_COLUMNS = 3  # a total is labelled in one of the first columns
_MAX_SUBTOTALS = 1000  # in one chunk; more rows than that are data
_NUMERIC = re.compile(r"[-+]?[\d.,]+")


def find_header(rows: Sequence[Sequence[str]], expected: Sequence[str]) -> int:
    """The position of the header among a sheet's top rows, below any title or group names."""
    filled = [{i for i, cell in enumerate(row) if cell.strip()} for row in rows]
    if not any(filled):
        raise ValueError("The file is empty.")
    uses = Counter(i for columns in filled for i in columns)
    n_filled_rows = sum(map(bool, filled))
    usual = {i for i, count in uses.items() if count > n_filled_rows / 2} or set(uses)
    wide = [i for i, columns in enumerate(filled) if len(columns & usual) > len(usual) / 2]
    wide = wide or [next(i for i, columns in enumerate(filled) if columns)]

    names = set(map(fold_name, expected))
    hits = {i: len(names.intersection(map(fold_name, rows[i]))) for i in wide[:30]}
    best = max(hits, key=hits.__getitem__)
    if hits[best]:
        return best
    # An index column has no name, so the first column may be empty in a header.
    header = next((i for i in wide[:3] if _is_header(rows[i], usual - {0})), wide[0])
    cells = [cell.strip() for cell in rows[header] if cell.strip()]
    numeric = sum(bool(_NUMERIC.fullmatch(cell)) for cell in cells)
    counts_up = (
        all(map(str.isdecimal, cells[1:])) and len(set(np.diff([int(c) for c in cells[1:]]))) == 1
    )
    if numeric > len(cells) / 2 and not counts_up:
        raise ValueError(
            f"Row {header + 1} holds values such as {cells[0]!r} where the column names should "
            "be. Add a header row."
        )
    return header


def _is_header(row: Sequence[str], columns: set[int]) -> bool:
    cells = [row[i].strip() if i < len(row) else "" for i in columns]
    return all(cell and not _NUMERIC.fullmatch(cell) for cell in cells)


def column_names(header: Iterable[Any]) -> list[str]:
    """Names without padding, all different; a column without a name gets its number."""
    names: dict[str, None] = {}
    repeats: Counter[str] = Counter()
    for number, cell in enumerate(header, 1):
        name = stem = " ".join(str(cell).split()) or f"column {number}"
        while name in names:
            repeats[stem] += 1
            name = f"{stem} ({repeats[stem] + 1})"
        names[name] = None
    return list(names)


def data_rows(
    chunks: Iterable[pd.DataFrame], header: Sequence[str], notes: list[str]
) -> Iterator[pd.DataFrame]:
    """The chunks below a header, indexed by row number, without what is not data."""
    held, unnamed = None, []
    for chunk in chunks:
        for test in (lambda column, _: is_blank(column), _repeats_name):
            if (unwanted := _rows_where(chunk, test, header)).any():
                chunk = chunk[~unwanted]
        if chunk.empty:
            continue
        if held is None:
            chunk = _without_units_row(chunk, notes)
            nameless = (name for name, cell in zip(chunk, header, strict=True) if not cell.strip())
            unnamed = [name for name in nameless if is_blank(chunk[name]).all()]
        else:
            yield held
        held = _without_subtotals(chunk.drop(columns=unnamed) if unnamed else chunk, notes)
    if held is not None:
        yield _without_footer(held, notes)


def _repeats_name(column: pd.Series, name: str) -> np.ndarray:
    """Files that were joined end to end repeat their header."""
    return (column == name).to_numpy(bool, na_value=False)


def _rows_where(chunk: pd.DataFrame, test: Any, header: Sequence[str]) -> np.ndarray:
    """The rows whose every cell passes a test. Few rows get past the first column."""
    rows = np.arange(len(chunk))
    for position, name in enumerate(header):
        if len(rows):
            rows = rows[test(chunk.iloc[rows, position], name)]
    return np.isin(np.arange(len(chunk)), rows)


def _share_of_values(column: pd.Series) -> float | None:
    """The share of a column's filled cells that are numbers or dates; None if none is filled."""
    cells = without_gaps(as_text(column), among_values=True).drop_null()
    return max(share_of_numbers(cells), share_of_dates(cells)) if len(cells) else None


def _without_units_row(chunk: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Drop a first row that has words, and no values, above the columns of numbers."""
    has_unit = set("".join(chunk.iloc[0].astype(str))) <= set("-= ")  # or it rules the header off
    for _, column in chunk.head(30).items():
        first = _share_of_values(column.iloc[:1])
        if first == 1 or (first == 0 and (column.iloc[1:] == column.iloc[0]).any()):
            return chunk  # a value, or a level that other rows have too
        has_unit |= first == 0 and len(column) > 2 and _share_of_values(column.iloc[1:]) == 1
    if has_unit:
        notes.append(f"Row {chunk.index[0]} holds units, not data, and was left out.")
    return chunk.iloc[int(has_unit) :]


def _without_subtotals(chunk: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Drop rows with a label such as "Total 2024" and the sum of a section, or of all above."""
    pattern, labelled = rf"(?i)^\s*{_TOTAL}(?:\W|$)|\s{_TOTAL}\W*$", np.zeros(len(chunk), bool)
    for _, column in chunk.iloc[:, :_LABEL_COLUMNS].items():
        labelled |= column.str.contains(pattern).to_numpy(bool, na_value=False)
    if not 0 < labelled.sum() <= min(_MAX_SUBTOTALS, len(chunk) / 2):
        return chunk
    columns = (
        cells for _, cells in chunk.items() if (_share_of_values(cells.head(200)) or 0) > 0.9
    )
    values = np.array([_rough_numbers(cells) for cells in columns]).reshape(-1, len(chunk))
    sums = np.cumsum(np.where(labelled, 0, values), axis=1)
    is_total, start = np.zeros(len(chunk), bool), np.zeros(len(values))
    for row in np.flatnonzero(labelled):
        own = values[:, row]
        adds_up = ((own != 0) & np.isclose(own, [sums[:, row], sums[:, row] - start])).any()
        n_text_columns = chunk.shape[1] - len(values)  # a row that fills them all is a record
        is_total[row] = adds_up and (n_text_columns == 1 or is_blank(chunk.iloc[row]).any())
        start = sums[:, row]
    if is_total.sum() < labelled.sum() / 2:  # a level that is called so, and matched by chance
        return chunk
    notes.append(
        f"Rows of totals were left out: {is_total.sum():,}, from row {chunk.index[is_total][0]}."
    )
    return chunk[~is_total]


def _rough_numbers(column: pd.Series) -> np.ndarray:
    text = without_gaps(as_text(column), among_values=True)
    return np.nan_to_num(read_numbers(text, lambda proved, _: max(proved, default=".")))


def _without_footer(chunk: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Drop totals and remarks from the end of the table."""
    end = len(chunk)
    for position in range(len(chunk) - 1, max(0, len(chunk) - 10), -1):
        cells = chunk.iloc[position].dropna().astype(str).str.strip()
        cells = cells[cells != ""]
        alone = len(cells) == 1 and chunk.shape[1] > 1
        if _is_total(chunk.iloc[:position], cells):
            end = position
        elif not (alone and cells.index[0] == chunk.columns[0]):
            break
        elif chunk.index[position] > chunk.index[position - 1] + 1 or cells.iloc[0][0] in "#*`":
            end = position if not _NUMERIC.fullmatch(cells.iloc[0]) else end
    if end < len(chunk):
        notes.append(f"From row {chunk.index[end]} on come totals or remarks, which were left out.")
    return chunk.iloc[:end]


def _is_total(above: pd.DataFrame, cells: pd.Series) -> bool:
    """Whether a row is labelled as a total, or holds nothing but sums of the columns above."""
    name, label = cells.index[0], cells.iloc[0]
    has_gaps = len(cells) < above.shape[1]
    words = f"{_TOTAL}|sum|average|mean" if has_gaps else _TOTAL
    if re.fullmatch(f"(?:{words}) ?:?", label.casefold()) and not (above[name] == label).any():
        others = cells.iloc[1:]
        return len(others) > 0 and _share_of_values(others) in (1, None)
    return has_gaps and all(_is_sum(above[name], cell) for name, cell in cells.items())


def _is_sum(column: pd.Series, cell: str) -> bool:
    if not _NUMERIC.fullmatch(cell):
        return False
    values = _rough_numbers(pd.concat([column, pd.Series([cell])]))
    return bool(np.count_nonzero(values) > 4 and np.isclose(values[:-1].sum(), values[-1]))
