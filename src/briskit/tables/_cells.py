"""Cells and names as text: what counts as missing, and which spellings mean the same."""

import difflib
import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

_GAPS = ["", "?", "na", "n/a", "n.a.", "nan", "nat", "null", "<na>", "\\n", "#n/a", "#null!"]
_GAPS += ["#div/0!", "#value!", "#ref!", "#name?", "#num!"]
# Among categories these may be a level; among numbers or dates they are gaps too.
_GAPS_AMONG_VALUES = [
    *_GAPS,
    "none",
    "missing",
    "unknown",
    "-",
    "--",
    "\u2013",
    "\u2014",
    ".",
    "..",
]
_PADDING = " \t\r\n\0\xa0\u3000\u200b\ufeff"


def as_text(column: pd.Series) -> pa.Array:
    """A column of any type as Arrow strings, with its missing values null."""
    if not isinstance(column.dtype, pd.StringDtype):
        if column.dtype == object:
            column = column.map(
                lambda cell: cell.hex() if isinstance(cell, bytes) else str(cell), "ignore"
            )
        column = column.astype("string")
    text = pa.array(column, pa.large_string())
    return text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text


def is_blank(column: pd.Series) -> np.ndarray:
    if not isinstance(column.dtype, pd.StringDtype):
        return column.isna().to_numpy()
    blank = pc.equal(pc.utf8_trim(as_text(column), _PADDING), "")
    return blank.fill_null(True).to_numpy(zero_copy_only=False)


def without_gaps(text: pa.Array, among_values: bool) -> pa.Array:
    """Cells without their padding, and null where they say that a value is missing."""
    text = pc.utf8_trim(text, _PADDING)
    gaps = pa.array(_GAPS_AMONG_VALUES if among_values else _GAPS, text.type)
    return pc.if_else(pc.is_in(pc.ascii_lower(text), gaps), None, text)


def as_labels(
    column: pd.Series, keep_case: bool = False, keep_na: bool = False
) -> tuple[list[str], np.ndarray]:
    """A column's distinct labels, and each row's position among them (-1 where it is missing).

    Spellings that differ in spaces, letter case, Unicode form, a final full stop or the zeros
    around a whole number are one label. With `keep_na`, "NA" is a label and not a gap.
    """
    cells = as_text(column).dictionary_encode()
    labels = without_gaps(pc.utf8_normalize(cells.dictionary, "NFKC"), among_values=False)
    if keep_na:
        labels = pc.if_else(pc.equal(cells.dictionary, "NA"), cells.dictionary, labels)
    for pattern, replacement in (
        (r"\s+", " "),
        (r'^"(.*)"$', r"\1"),
        (r"([^\d. ])\.$", r"\1"),
        (r"^(-?)0*(\d+)(?:[.,](?:00?|0{4,}))?$", r"\1\2"),
        (r"^(-?\d+),(\d\d?)$", r"\1.\2"),
    ):
        labels = pc.replace_substring_regex(labels, pattern, replacement)
    merged = (labels if keep_case else pc.utf8_lower(labels)).dictionary_encode()
    codes = merged.indices.take(cells.indices).fill_null(-1)
    return merged.dictionary.to_pylist(), codes.to_numpy()


def fold_name(name: Any) -> str:
    """An underscore between words is a space; "_id" and "id" stay two names."""
    plain = unicodedata.normalize("NFKC", str(name)).strip(_PADDING).casefold()
    return " ".join(re.sub(r"(?<=[^\W_])_(?=[^\W_])", " ", plain).split())


def find_column(name: Any, columns: Iterable[Any]) -> Any:
    """The column with this name, but for case, spaces and underscores. Errors suggest another."""
    columns = list(columns)
    if name in columns:
        return columns[columns.index(name)]
    folded = {fold_name(column): column for column in reversed(columns)}
    if fold_name(name) in folded:
        return folded[fold_name(name)]
    if near := difflib.get_close_matches(fold_name(name), folded, n=1):
        raise ValueError(f"There is no column {name!r}. Did you mean {folded[near[0]]!r}?")
    listed = ", ".join(repr(str(column)[:40]) for column in columns[:12])
    more = f" and {len(columns) - 12} more" if len(columns) > 12 else ""
    raise ValueError(f"There is no column {name!r}. The columns are {listed}{more}.")
