"""Learning which terms there are and how often they occur, and finding their columns later."""

import threading
from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import count, repeat
from typing import Any

import numpy as np

from briskit._runtime.compile import kernel
from briskit._runtime.state import expect_indices
from briskit._runtime.threads import parallel_map
from briskit._runtime.vector import prefetch
from briskit.feature_extraction._alphabet import alphabetical_order
from briskit.feature_extraction._matrix import MAX_WEIGHT, Rows, count_rows
from briskit.feature_extraction._spans import Listed, Spans, spans_of
from briskit.feature_extraction._table import TermTable, extended

_DOCUMENTS, _OCCURRENCES, _LATEST_ENTRY = range(3)


@kernel
def _merge_repeats(
    numbers: np.ndarray, bounds: np.ndarray, records: np.ndarray, base: int, entries: Rows
) -> int:
    """Give each term of a document one entry with its count, and update the terms' records.

    Entries are numbered from `base` on, across batches, so a record never needs clearing.
    """
    size = entries.bounds[0] = 0
    for document in range(len(bounds) - 1):
        first = size
        for i in range(bounds[document], bounds[document + 1]):
            prefetch(records, 3 * numbers[np.uint64(min(i + 12, len(numbers) - 1))])
            term = np.uint64(numbers[np.uint64(i)])
            entry = records[term, _LATEST_ENTRY] - base
            records[term, _DOCUMENTS] += entry < first
            records[term, _OCCURRENCES] += 1
            entry += (size - entry) * (entry < first)  # no branch: it could not be predicted
            if entries.counts[np.uint64(entry)] == MAX_WEIGHT:
                entry = size
            entries.columns[np.uint64(entry)] = term
            entries.counts[np.uint64(entry)] += 1
            records[term, _LATEST_ENTRY] = base + entry
            size += entry == size
        entries.bounds[document + 1] = size
    return size


class _ObjectTable:
    """A `TermTable` for terms of any type."""

    def __init__(self) -> None:
        self._numbers: dict[Any, int] = defaultdict(count().__next__)

    def __len__(self) -> int:
        return len(self._numbers)

    def terms(self) -> Listed:
        return Listed.of([list(self._numbers)])

    def add(self, listed: Listed) -> np.ndarray:
        numbers = map(self._numbers.__getitem__, listed.terms)
        return np.fromiter(numbers, np.int32, len(listed.terms))


class _Tally:
    """The terms that one thread has met, by its own numbers, with a record of each."""

    def __init__(self, table: Any) -> None:
        self.table = table
        self.records = np.zeros((0, 3), np.int64)
        self._next_entry = 1

    def add(self, terms: Spans | Listed) -> Rows:
        numbers = self.table.add(terms)
        if len(self.table) > len(self.records):
            self.records = extended(self.records, len(self.table) * 3 // 2)
        size = len(numbers)
        rows = Rows(np.empty(size, np.int32), np.zeros(size, np.int32), np.empty_like(terms.bounds))
        size = _merge_repeats(numbers, terms.bounds, self.records, self._next_entry, rows)
        self._next_entry += size
        return Rows(rows.columns[:size].copy(), rows.counts[:size].copy(), rows.bounds)


class Census:
    """The terms of a corpus. Any thread may `add` a batch; then `close` merges their findings.

    The threads' numbers for the terms vary from run to run, but never reach the result.
    """

    def __init__(self) -> None:
        self._tallies: dict[int, _Tally] = {}

    def add(self, terms: Spans | Listed) -> tuple[int, Rows]:
        if (thread := threading.get_ident()) not in self._tallies:
            table = (
                TermTable(len(terms.starts) // 4) if isinstance(terms, Spans) else _ObjectTable()
            )
            self._tallies[thread] = _Tally(table)
        return thread, self._tallies[thread].add(terms)

    def close(self) -> tuple[np.ndarray, np.ndarray]:
        """For each term, how many documents have it and how often it occurs."""
        if not self._tallies:
            return np.empty(0, np.int64), np.empty(0, np.int64)
        largest = max(self._tallies.values(), key=lambda tally: len(tally.table))
        own = np.arange(len(largest.table))
        self._numbers = {
            thread: own if tally is largest else largest.table.add(tally.table.terms())
            for thread, tally in self._tallies.items()
        }
        self._terms, self._size = largest.table.terms(), len(largest.table)
        documents, occurrences = np.zeros((2, self._size), np.int64)
        for thread, numbers in self._numbers.items():
            records = self._tallies.pop(thread).records[: len(numbers)]
            np.add.at(documents, numbers, records[:, _DOCUMENTS])
            np.add.at(occurrences, numbers, records[:, _OCCURRENCES])
        return documents, occurrences

    def sort(self, numbers: np.ndarray) -> np.ndarray:
        """The numbers of some terms, in the alphabetical order of the terms."""
        if isinstance(self._terms, Listed):
            return np.array(sorted(numbers.tolist(), key=self._terms.terms.__getitem__))
        return numbers[alphabetical_order(self._terms.select(numbers))]

    def finder(self, kept: np.ndarray) -> "ColumnFinder":
        """The columns of the terms whose numbers are `kept`, in that order."""
        if isinstance(self._terms, Listed):
            terms = map(self._terms.terms.__getitem__, kept.tolist())
            return ColumnFinder(dict(zip(terms, count())))
        return ColumnFinder(self._terms.select(kept).joined(0))

    def rows(self, batches: list[tuple[int, Rows]], kept: np.ndarray) -> list[Rows]:
        """What `add` returned, in the columns of the vocabulary. It empties `batches`."""
        column_of = np.full(self._size, -1, np.int32)
        column_of[kept] = np.arange(len(kept))
        columns = {thread: column_of[numbers] for thread, numbers in self._numbers.items()}
        pending = dict(enumerate(batches))
        batches.clear()

        def renumber(batch: int) -> Rows:
            thread, rows = pending.pop(batch)
            return count_rows(columns[thread].take(rows.columns), rows.counts, rows.bounds)

        return parallel_map(renumber, range(len(pending)))


class ColumnFinder:
    """A vocabulary, in a form that kernels can search.

    It is given as a dict, or as the spans of its terms in order, which need no Python strings.
    """

    def __init__(self, terms: dict[Any, int] | Spans) -> None:
        self._terms, self.size = terms, len(terms.starts if isinstance(terms, Spans) else terms)
        self._table: TermTable | None = None
        self._columns: np.ndarray | None = None  # of the table's terms, unless they are in order
        self._lock = threading.Lock()

    def vocabulary(self) -> dict[Any, int]:
        with self._lock:
            if isinstance(self._terms, Spans):
                self._terms = dict(zip(self._terms.strings(), count()))
            return self._terms

    def serves(self, vocabulary: Mapping[Any, int]) -> bool:
        return vocabulary is self._terms and len(vocabulary) == self.size

    def find(self, terms: Spans | Listed) -> np.ndarray:
        """Each term's column, or -1."""
        if isinstance(terms, Listed):
            return self._as_array(map(self.vocabulary().get, terms.terms, repeat(-1)))
        with self._lock:
            if self._table is None:
                self._table = self._build_table()
        numbers = self._table.find(terms)
        return numbers if self._columns is None else self._columns.take(numbers)

    def _as_array(self, columns: Iterable[Any]) -> np.ndarray:
        array = np.fromiter(columns, np.int32)
        expect_indices("vocabulary_", array, self.size, start=-1)  # users can edit the dict
        return array

    def _build_table(self) -> TermTable:
        terms = self._terms
        if not isinstance(terms, Spans):
            words = [term for term in terms if isinstance(term, str)]
            all_words = len(words) == self.size
            columns = self._as_array(terms.values() if all_words else map(terms.get, words))
            if (columns != np.arange(len(words))).any():
                self._columns = np.append(columns, np.int32(-1))
            terms = spans_of(words)
        table = TermTable(len(terms.starts))
        table.add(terms)
        return table


def check_columns(vocabulary: Mapping[Any, Any]) -> None:
    """Raise unless a vocabulary has terms, and their columns run from 0 without a gap."""
    if not vocabulary:
        raise ValueError("Got an empty vocabulary: it needs at least one term.")
    columns = set(vocabulary.values())
    if len(columns) < len(vocabulary):
        raise ValueError("Vocabulary contains repeated indices.")
    if not columns.issuperset(range(len(columns))):
        gap = min(set(range(len(columns))) - columns)
        raise ValueError(f"Vocabulary of size {len(columns)} doesn't contain index {gap}.")
