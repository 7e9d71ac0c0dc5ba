"""The weight, mean, spread and range of each column, in one pass that skips NaN."""

import functools
import math
import operator
from dataclasses import dataclass
from typing import Any

import numpy as np

from briskit._engines.blocks import Source, as_source
from briskit._engines.products import row_ranges, stored_values
from briskit._engines.rows import Rows
from briskit._runtime.compile import inlined, kernel
from briskit._runtime.threads import parallel_map

# The rows of the table that the kernel fills. Sums are about the column's first value, the pivot,
# so an offset costs no digits and a constant column has exactly no spread.
_PIVOT, _WEIGHT, _SUM, _SQUARES, _LOW, _HIGH, _STORED, _STORED_WEIGHT = range(8)


@dataclass
class Moments:
    """Statistics of each column. ``a + b`` describes the rows of both together."""

    weight: np.ndarray
    mean: np.ndarray  # 0 where the weight is
    squares: np.ndarray  # the weighted sum of squared deviations from the mean
    low: np.ndarray
    high: np.ndarray

    def __add__(self, other: "Moments") -> "Moments":
        """Merge as Chan, Golub and LeVeque (1979) do."""
        weight, gap = self.weight + other.weight, other.mean - self.mean
        share = other.weight / np.where(weight > 0, weight, 1)
        with np.errstate(over="ignore", invalid="ignore"):
            squares = self.squares + other.squares + self.weight * share * gap * gap
        low, high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        return Moments(weight, self.mean + share * gap, squares, low, high)

    def squares_about(self, centre: np.ndarray) -> np.ndarray:
        return self.squares + self.weight * (self.mean - centre) ** 2


@inlined(reassociate=True)
def _include(sums: tuple, pivot: float, value: float, weight: float) -> tuple:
    total, linear, squares, low, high = sums
    deviation = value - pivot if value == value else 0.0
    return (
        total + (weight if value == value else 0.0),
        linear + weight * deviation,
        squares + weight * deviation * deviation,
        value if value < low else low,
        value if value > high else high,
    )


@inlined
def _read(table: np.ndarray, j: Any) -> tuple:
    return table[_WEIGHT, j], table[_SUM, j], table[_SQUARES, j], table[_LOW, j], table[_HIGH, j]


@inlined
def _write(table: np.ndarray, j: Any, sums: tuple) -> None:
    table[_WEIGHT, j], table[_SUM, j], table[_SQUARES, j], table[_LOW, j], table[_HIGH, j] = sums


@kernel(reassociate=True)
def _sum_dense(source: Source, first: int, weights: np.ndarray, table: np.ndarray) -> None:
    values, width, count = source.values, source.n_columns, len(weights)
    down, across = (1, source.n_rows) if source.by_column else (width, 1)
    for j in range(width):
        for i in range(first, first + count):
            table[_PIVOT, j] = values[i * down + j * across]
            if not math.isnan(table[_PIVOT, j]):
                break
    if source.by_column:
        for j in range(width):
            sums, pivot, column = _read(table, j), table[_PIVOT, j], values[j * across + first :]
            for i in range(count):
                sums = _include(sums, pivot, np.float64(column[i]), weights[i])
            _write(table, j, sums)
    else:
        for i in range(0, count - 3, 4):  # four rows share one visit to the table
            at = (first + i) * width
            p, q, r, s = (
                values[at:],
                values[at + width :],
                values[at + 2 * width :],
                values[at + 3 * width :],
            )
            a, b, c, d = weights[i], weights[i + 1], weights[i + 2], weights[i + 3]
            for j in range(width):
                sums, pivot = _read(table, j), table[_PIVOT, j]
                sums = _include(
                    _include(sums, pivot, np.float64(p[j]), a), pivot, np.float64(q[j]), b
                )
                sums = _include(
                    _include(sums, pivot, np.float64(r[j]), c), pivot, np.float64(s[j]), d
                )
                _write(table, j, sums)
        for i in range(count - count % 4, count):
            row, weight = values[(first + i) * width :], weights[i]
            for j in range(width):
                value = np.float64(row[j])
                _write(table, j, _include(_read(table, j), table[_PIVOT, j], value, weight))


@kernel
def _sum_sparse(source: Source, first: int, weights: np.ndarray, table: np.ndarray) -> None:
    for i in range(len(weights)):
        for at in range(source.starts[first + i], source.starts[first + i + 1]):
            j, value = np.uint32(source.columns[at]), np.float64(source.values[at])
            if table[_WEIGHT, j] == 0:
                table[_PIVOT, j] = value
            _write(table, j, _include(_read(table, j), table[_PIVOT, j], value, weights[i]))
            table[_STORED, j] += 1
            table[_STORED_WEIGHT, j] += weights[i]


def column_moments(rows: Rows) -> Moments:
    """The statistic. Infinity in a column shows in its range."""
    source, width = as_source(rows.X), rows.n_columns

    def summarise(bounds: tuple[int, int]) -> Moments:
        weights = rows.weights_or_ones[slice(*bounds)]
        # A stored value touches all the sums of one column, which then share a cache line.
        table = np.zeros((8, width), order="F" if rows.is_sparse else "C")
        table[_LOW], table[_HIGH] = np.inf, -np.inf
        (_sum_sparse if rows.is_sparse else _sum_dense)(source, bounds[0], weights, table)
        pivot, weight, linear, squares, low, high, stored, stored_weight = np.ascontiguousarray(
            table
        )
        with np.errstate(all="ignore"):
            drift = linear / np.where(weight > 0, weight, 1)
            mean = np.where(weight > 0, pivot + drift, 0)
            moments = Moments(weight, mean, np.maximum(squares - drift * linear, 0), low, high)
            if not rows.is_sparse:
                return moments
            has_zeros, zeros = stored < len(weights), np.zeros(width)
            zero_weight = np.maximum(weights.sum() - stored_weight, 0) * has_zeros
            bound = np.where(has_zeros, 0, np.inf)
            return moments + Moments(zero_weight, zeros, zeros, bound, 0 - bound)

    work = (2 if rows.is_sparse else 0.9) * stored_values(rows.X) / rows.n_rows + 4
    parts = parallel_map(summarise, row_ranges(rows.n_rows, work, 50_000 + 30 * width))
    with np.errstate(invalid="ignore"):
        return functools.reduce(operator.add, parts)
