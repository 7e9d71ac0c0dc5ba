"""A table's columns as arrays. Nothing here learns from the rows, so nothing here can leak."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from briskit.tables import Schema

WORD_BUCKETS = 2**20


@dataclass(frozen=True)
class Features:
    """Blocks by column name: 2-D floats for numbers and dates, 1-D codes, or sparse word counts."""

    blocks: dict[str, Any]
    n_rows: int

    @classmethod
    def build(cls, schema: Schema, values: dict[str, Any], counter: Any, n_rows: int) -> "Features":
        blocks = {}
        for column in schema.used:
            cells = values[column.name]
            if column.kind == "text":
                blocks[column.name] = counter.transform(cells)
            elif column.kind == "date":
                blocks[column.name] = _calendar(cells)
            else:
                blocks[column.name] = cells if column.kind == "category" else cells[:, None]
        return cls(blocks, n_rows)

    def take(self, rows: np.ndarray) -> "Features":
        return Features({name: block[rows] for name, block in self.blocks.items()}, len(rows))

    def only(self, names: Iterable[str]) -> "Features":
        return Features({name: self.blocks[name] for name in names}, self.n_rows)

    def shuffled(self, name: str, order: np.ndarray) -> "Features":
        return Features(self.blocks | {name: self.blocks[name][order]}, self.n_rows)

    @property
    def numbers(self) -> np.ndarray:
        blocks = [b for b in self.blocks.values() if isinstance(b, np.ndarray) and b.ndim == 2]
        return np.hstack([np.empty((self.n_rows, 0)), *blocks])

    @property
    def codes(self) -> list[np.ndarray]:
        return [block for block in self.blocks.values() if block.ndim == 1]

    @property
    def word_counts(self) -> list[Any]:
        return [block for block in self.blocks.values() if not isinstance(block, np.ndarray)]

    @property
    def width(self) -> float:
        """Values in an average row: what the cost of a fit grows with."""
        return sum(block.size for block in self.blocks.values()) / self.n_rows

    def row_hashes(self) -> np.ndarray:
        """Equal for rows whose every feature is equal."""
        hashes = np.zeros(self.n_rows, np.uint64)
        for cells in self._cell_keys():
            hashes = hashes * np.uint64(1_000_003) ^ pd.util.hash_array(cells, categorize=False)
        return hashes

    def n_possible_rows(self) -> int:
        """How many different rows the columns' values could make."""
        return math.prod(len(pd.unique(cells)) for cells in self._cell_keys())

    def _cell_keys(self) -> Iterator[np.ndarray]:
        for block in self.blocks.values():
            if not isinstance(block, np.ndarray):
                block = block @ np.random.default_rng(0).random(block.shape[1])
            yield block if block.ndim == 1 else block[:, 0]


def word_counter() -> Any:
    """Counts words and word pairs in any script. Hashing needs no vocabulary, and so no fit."""
    from briskit.feature_extraction.text import HashingVectorizer, TextTokenizer

    return HashingVectorizer(
        tokenizer=TextTokenizer(),
        token_pattern=None,
        ngram_range=(1, 2),
        n_features=WORD_BUCKETS,
        alternate_sign=False,
        norm=None,
        dtype=np.float32,
    )


def _calendar(days: np.ndarray) -> np.ndarray:
    """A date as its place in time, the year, the month, the week and the day."""
    known = ~np.isnan(days)
    whole = np.floor(days[known]).astype(np.int64)
    dates = whole.astype("datetime64[D]")
    months = dates.astype("datetime64[M]")
    parts = np.full((len(days), 6), np.nan)
    parts[known] = np.column_stack(
        [
            days[known],
            months.astype(np.int64) % 12,
            (dates - dates.astype("datetime64[Y]")).astype(np.int64),
            (dates - months).astype(np.int64),
            (whole + 3) % 7,  # Monday is 0
            np.round((days[known] - whole) * 24, 4),
        ]
    )
    return parts
