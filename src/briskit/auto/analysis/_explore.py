"""A first look at a table."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from briskit.auto._findings import describe_oddities, listed
from briskit.tables import ColumnOptions, Notation, Schema

_CORRELATED_CELLS = 2_000_000
_MAX_CORRELATED = 300
_SHOWN = 12


@dataclass
class Exploration:
    schema: Schema
    values: pd.DataFrame  # numbers, dates and categories in their own types
    correlations: pd.DataFrame
    remarks: list[str]

    def gaps(self) -> list[tuple[str, float, float]]:
        columns = sorted(self.schema.columns, key=lambda column: -column.share_missing)[:20]
        return [(c.name, c.share_missing, c.share_missing) for c in columns if c.share_missing]

    def related_numbers(self) -> pd.DataFrame:
        """The numeric columns that go most closely with some other."""
        strongest = (self.correlations.abs() - np.eye(len(self.correlations))).max()
        return self.values[strongest.nlargest(_SHOWN).index]


def typed_values(frame: pd.DataFrame, schema: Schema, oddities: Counter[Any]) -> pd.DataFrame:
    values, typed = schema.read(frame, Notation(frame), oddities), {}
    for column in schema.used:
        cells = values[column.name]
        if column.kind == "number":
            typed[column.name] = cells
        elif column.kind == "date":
            typed[column.name] = pd.to_datetime(np.round(cells * 86_400), unit="s")
        elif column.kind != "text":
            codes = np.where(cells < len(column.levels), cells, -1).astype(int)
            typed[column.name] = pd.Categorical.from_codes(codes, column.spellings)
    return pd.DataFrame(typed)


def explore(frame: pd.DataFrame, columns: ColumnOptions | None = None) -> Exploration:
    """Type the columns, and note gaps, duplicate rows and close correlations."""
    schema, oddities = Schema.infer(frame, columns), Counter[Any]()
    values = typed_values(frame, schema, oddities)
    numbers = values.select_dtypes("number").iloc[:, :_MAX_CORRELATED]
    correlations = numbers.iloc[:: max(1, numbers.size // _CORRELATED_CELLS)].corr()

    gappy = [column.name for column in schema.columns if column.share_missing]
    remarks = [f"Columns with gaps: {listed(gappy)}." if gappy else "No cell is missing."]
    n_repeats = int(pd.util.hash_pandas_object(frame.astype(str), index=False).duplicated().sum())
    remarks.append(f"Rows that repeat an earlier row: {n_repeats:,}.")
    strengths = np.triu(correlations.fillna(0).abs().to_numpy(), 1)
    if strengths.any():
        i, j = np.unravel_index(strengths.argmax(), strengths.shape)
        pair = " and ".join(repr(numbers.columns[k]) for k in (i, j))
        remarks.append(f"The closest correlation is {correlations.iloc[i, j]:.2f}, between {pair}.")
    return Exploration(schema, values, correlations, remarks + describe_oddities(oddities))
