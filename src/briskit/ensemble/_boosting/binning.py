"""Columns as bytes: each value's bin, with missing values in a bin after the last."""

import math
from collections import deque
from typing import Any, NamedTuple

import numpy as np

from briskit._engines.ranks import column_blocks, count_below, midpoint, starts_of
from briskit._runtime.compile import kernel
from briskit._runtime.threads import map_chunks, parallel_map

GROUP_WIDTH = 16  # the most bundles whose histograms are filled in one pass over the rows
_ROWS_PER_CODE = 50
_SAMPLE = 200_000  # rows that place the bins
_MAX_COLUMNS_PER_FEATURE = 32


class Bundles(NamedTuple):
    """Columns of few bins packed as the digits of one byte, which one histogram update serves."""

    codes: np.ndarray  # (n_groups, n_training_rows, width): bundle b is in group b // width
    sizes: np.ndarray  # the number of codes of each bundle
    starts: np.ndarray  # where each bundle's columns lie in `digits`
    digits: np.ndarray  # (n_columns, 3): column, place value and radix; leading digits first


class Bins(NamedTuple):
    """A feature is one column, except that a categorical one of many levels spans several."""

    by_column: np.ndarray  # (n_columns, n_rows), for dividing rows
    bundles: Bundles  # for filling histograms
    feature: np.ndarray
    is_categorical: np.ndarray
    starts: np.ndarray  # where each column's bins lie, end to end; its last is the missing bin
    labels: np.ndarray  # (n_columns, 256) each bin's upper edge, or its level


@kernel
def _place_edges(
    values: np.ndarray, weights: np.ndarray, max_bins: int, masses: np.ndarray, edges: np.ndarray
) -> int:
    """Write the upper edges of the bins of sorted values, which it spoils; return how many.

    Bins of equal weight would lump together a long tail, where a target often changes most. So
    weight counts for more towards the ends (evenly on the arcsine scale of the quantile), and a
    value that outweighs a bin gets one to itself and leaves its surplus to the others.
    """
    n_values, total = 0, 0.0
    for i in range(len(values)):
        if values[i] != values[i]:
            break
        if i == 0 or values[i] != values[n_values - 1]:
            values[n_values], masses[n_values] = values[i], 0.0
            n_values += 1
        masses[n_values - 1] += weights[i]
        total += weights[i]

    cap = remaining = 0.0
    if n_values > max_bins:
        below = 0.0
        for i in range(n_values):
            quantile = (below + masses[i] / 2) / total
            below += masses[i]
            masses[i] /= math.sqrt(abs(quantile * (1 - quantile)) + 1e-12)
        cap, n_heavy, n_before = math.inf, 0, -1
        while n_heavy > n_before:
            n_before, n_heavy, light = n_heavy, 0, 0.0
            for i in range(n_values):
                n_heavy += masses[i] > cap
                light += 0.0 if masses[i] > cap else masses[i]
            n_before = -1 if cap == math.inf else n_before
            cap = light / (max_bins - n_heavy) if n_heavy < max_bins else cap
        remaining = cap * max_bins

    n_edges, filled, share = 0, 0.0, cap
    for i in range(n_values - 1):
        own = masses[i] if masses[i] < cap else cap
        filled += own
        is_full = own == cap or masses[i + 1] > cap or filled + masses[i + 1] / 2 > share
        if (is_full or n_values - i <= max_bins - n_edges) and n_edges < max_bins - 1:
            edges[n_edges] = midpoint(values[i], values[i + 1])
            n_edges += 1
            remaining -= filled
            filled, share = 0.0, remaining / (max_bins - n_edges)
    edges[n_edges] = math.inf
    return n_edges + 1


@kernel
def _pack(by_column: np.ndarray, start: int, stop: int, bundles: Any) -> None:
    width = bundles.codes.shape[2]
    for first in range(start, stop, 1024):
        end = first + 1024 if first + 1024 < stop else stop
        for bundle in range(len(bundles.sizes)):
            target = bundles.codes[bundle // width, first:end, bundle % width]
            for at in range(bundles.starts[bundle], bundles.starts[bundle + 1]):
                source, place = by_column[bundles.digits[at, 0], first:end], bundles.digits[at, 1]
                for i in range(len(source)):
                    target[i] += source[i] * place


def _bundle(by_column: np.ndarray, n_rows: int) -> Bundles:
    """Pack the first rows, each bundle taking the largest column left and then the smallest."""
    radices = by_column[:, :n_rows].max(axis=1).astype(np.int64) + 1
    largest = min(256, n_rows // _ROWS_PER_CODE)  # a larger histogram takes longer to unpack
    waiting, sizes, starts = deque(np.argsort(radices).tolist()), [], [0]
    digits: list[tuple[int, int, int]] = []
    while waiting:
        column, size = waiting.pop(), 1
        while True:
            digits.insert(starts[-1], (column, size, radices[column]))
            size *= radices[column]
            if not waiting or size * radices[waiting[0]] > largest:
                break
            column = waiting.popleft()
        sizes.append(size)
        starts.append(len(digits))
    n_groups = -(-len(sizes) // GROUP_WIDTH)
    codes = np.zeros((n_groups, n_rows, -(-len(sizes) // n_groups)), np.uint8)
    bundles = Bundles(codes, np.array(sizes), np.array(starts), np.array(digits))
    map_chunks(lambda start, stop: _pack(by_column, start, stop, bundles), n_rows, len(digits))
    return bundles


class _Binner:
    def __init__(
        self, tables: list[np.ndarray], weights: np.ndarray, max_bins: int, seed: int
    ) -> None:
        self.tables, self.weights, self.max_bins = tables, weights, max_bins
        self.sample: slice | np.ndarray = slice(len(weights))
        if len(weights) > 2 * _SAMPLE:
            self.sample = np.sort(np.random.default_rng(seed).integers(len(weights), size=_SAMPLE))
        self.is_weighted = weights.min() < weights.max()

    def columns(self, features: np.ndarray) -> np.ndarray:
        is_run = features[-1] - features[0] == len(features) - 1
        chosen = slice(features[0], features[-1] + 1) if is_run else features
        columns = np.empty((len(features), sum(map(len, self.tables))))
        return np.concatenate([table[:, chosen].T for table in self.tables], axis=1, out=columns)

    def numeric(self, features: np.ndarray) -> list[tuple[int, np.ndarray, np.ndarray]]:
        """The (feature, labels, bins) of each column."""
        columns, weights = self.columns(features), self.weights[self.sample]
        masses, all_edges = np.empty(len(weights)), []
        for column in columns:
            values, edges = column[self.sample], np.empty(self.max_bins)
            if self.is_weighted:
                order = np.argsort(values)
                count = _place_edges(values[order], weights[order], self.max_bins, masses, edges)
            else:
                count = _place_edges(np.sort(values), weights, self.max_bins, masses, edges)
            all_edges.append(edges[:count])
        bins = np.zeros(columns.shape, np.uint32)
        count_below(np.concatenate(all_edges), starts_of(list(map(len, all_edges))), columns, bins)
        return list(zip(features, all_edges, bins.astype(np.uint8), strict=True))

    def categorical(self, feature: int, n_levels: int) -> list[tuple[int, np.ndarray, np.ndarray]]:
        """Levels take bins, the heaviest first. A column's other levels share its missing bin."""
        codes = np.fmin(self.columns(np.array([feature]))[0], n_levels).astype(np.intp)
        totals = np.bincount(codes[: len(self.weights)], self.weights, n_levels + 1)[:-1]
        n_common = int(np.count_nonzero(totals >= 10 * min(1.0, self.weights.mean())))
        n_columns = min(max(1, -(-n_common // self.max_bins)), _MAX_COLUMNS_PER_FEATURE)
        ranking, columns = np.argsort(-totals, kind="stable"), []
        for first in range(0, n_columns * self.max_bins, self.max_bins):
            levels = np.sort(ranking[first : first + self.max_bins])
            bin_of = np.full(n_levels + 1, len(levels), np.uint8)
            bin_of[levels] = np.arange(len(levels))
            columns.append((feature, levels, bin_of[codes]))
        return columns


def bin_tables(
    tables: list[np.ndarray],
    weights: np.ndarray,
    level_counts: np.ndarray | None,
    max_bins: int,
    seed: int,
) -> Bins:
    """Bin the rows of the tables, end to end, by the bins of the first, which has the weights."""
    binner, n_rows = _Binner(tables, weights, max_bins, seed), sum(map(len, tables))
    levels = np.zeros(tables[0].shape[1], int) if level_counts is None else level_counts
    numeric = np.flatnonzero(levels == 0)
    tasks = (
        [numeric[block] for block in column_blocks(n_rows, len(numeric))] if len(numeric) else []
    )
    tasks += list(np.flatnonzero(levels)[:, None])
    results = parallel_map(
        lambda task: (
            binner.categorical(task[0], int(levels[task[0]]))
            if levels[task[0]]
            else binner.numeric(task)
        ),
        tasks,
        None if tables[0].size > 50_000 else 1,
    )
    columns = sorted((column for result in results for column in result), key=lambda c: c[0])
    features, own_labels, codes = zip(*columns, strict=True)
    labels = np.zeros((len(columns), 256))
    for row, own in zip(labels, own_labels, strict=True):
        row[: len(own)] = own
    by_column, feature = np.array(codes), np.array(features, np.int64)
    starts = starts_of([len(own) + 1 for own in own_labels])
    bundles = _bundle(by_column, len(weights))
    return Bins(by_column, bundles, feature, levels[feature] > 0, starts, labels)
