"""Rank codes: each value of a column replaced by its position among the column's distinct values.

Trees compare ranks only, so their splits are exact in any units, and a column of few values
shrinks to a byte a row. NaN takes the rank after the largest value.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from briskit._runtime.compile import inlined, kernel
from briskit._runtime.threads import checkpoint, chunks, parallel_map

_BATCH = 256  # binary searches that advance together, so that none waits for memory
_BLOCK_VALUES = 2**20  # values that a thread holds as float64 at a time
_WIDTHS = (np.uint8, np.uint16, np.uint32)


class Ranks(NamedTuple):
    """Column j is row ``place[j]`` of the narrowest code matrix that can hold its ranks."""

    values: np.ndarray  # the distinct values of each column, ascending, end to end
    starts: np.ndarray  # (n_columns + 1,) where each column's lie in `values`
    place: np.ndarray
    codes8: np.ndarray
    codes16: np.ndarray
    codes32: np.ndarray


class SparseRanks(NamedTuple):
    """The ranks of a CSC matrix's stored entries; other entries have the rank of zero."""

    indptr: np.ndarray
    rows: np.ndarray
    codes: np.ndarray
    zero_codes: np.ndarray


@inlined
def midpoint(below: float, above: float) -> float:
    """A threshold t with below <= t < above, halfway if floats allow."""
    middle = below / 2 + above / 2
    return middle if below <= middle < above else below


@kernel
def count_below(
    edges: np.ndarray, starts: np.ndarray, columns: np.ndarray, counts: np.ndarray
) -> None:
    """For each value of column j, how many of ``edges[starts[j] : starts[j + 1]]`` are smaller.

    NaN counts all of them. `counts` is uint32 and starts at zero.
    """
    for j in range(len(columns)):
        own = edges[starts[j] : starts[j + 1]]
        for first in range(0, columns.shape[1], _BATCH):
            values, found = columns[j, first : first + _BATCH], counts[j, first : first + _BATCH]
            remaining = len(own)
            while remaining > 0:
                step = np.uint32((remaining + 1) >> 1)
                probes = own[step - 1 :]
                for i in range(len(values)):
                    found[i] += step * np.uint32(not probes[found[i]] >= values[i])
                remaining >>= 1


def column_blocks(n_rows: int, n_columns: int) -> list[slice]:
    """Runs of columns that are worth a task each and small enough to copy."""
    width = min(chunks(n_columns, 10 * n_rows)[0][1], max(1, _BLOCK_VALUES // n_rows))
    return [slice(first, first + width) for first in range(0, n_columns, width)]


def starts_of(sizes: Any) -> np.ndarray:
    """Where each of several runs begins when they lie end to end, and where the last ends."""
    starts = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, dtype=np.int64, out=starts[1:])
    return starts


def _width_of(n_values: np.ndarray) -> np.ndarray:
    return (n_values >= 2**8).astype(np.intp) + (n_values >= 2**16)


def _rank_block(block: Any) -> tuple[np.ndarray, ...]:
    columns = np.ascontiguousarray((block.toarray() if sp.issparse(block) else block).T, np.float64)
    ordered = np.sort(columns, axis=1)
    is_new = ordered == ordered
    is_new[:, 1:] &= ordered[:, 1:] != ordered[:, :-1]
    values, sizes = ordered.ravel() if is_new.all() else ordered[is_new], is_new.sum(axis=1)
    checkpoint()
    codes = np.zeros(columns.shape, np.uint32)
    count_below(values, starts_of(sizes), columns, codes)
    widths = _width_of(sizes)
    by_width = (codes if (widths == i).all() else codes[widths == i] for i in range(len(_WIDTHS)))
    narrowed = (own.astype(kind, copy=False) for own, kind in zip(by_width, _WIDTHS, strict=True))
    return values, sizes, *narrowed


def rank_columns(X: Any, n_jobs: int | None = None) -> tuple[Ranks, SparseRanks | None]:
    """Encode a dense or CSC matrix. A sparse one stays sparse if that saves much."""
    n_rows, n_columns = X.shape
    if sp.issparse(X) and n_rows * n_columns > max(2**16, 12 * X.nnz):
        return _rank_sparse(X)
    parts = parallel_map(lambda block: _rank_block(X[:, block]), column_blocks(*X.shape), n_jobs)
    values, sizes, *codes = (np.concatenate(pieces) for pieces in zip(*parts, strict=True))
    widths, place = _width_of(sizes), np.empty(n_columns, np.int64)
    for width, matrix in enumerate(codes):
        place[widths == width] = np.arange(len(matrix))
    return Ranks(values, starts_of(sizes), place, *codes), None


def _rank_sparse(X: Any) -> tuple[Ranks, SparseRanks]:
    n_columns = X.shape[1]
    every = np.arange(n_columns)
    # One explicit zero joins each column. A key orders the entries by column, then by value.
    columns = np.concatenate([np.repeat(every, np.diff(X.indptr)), every])
    values, overall = np.unique(np.concatenate([X.data, np.zeros(n_columns)]), return_inverse=True)
    keys, positions = np.unique(columns * len(values) + overall, return_inverse=True)
    starts = np.searchsorted(keys, np.arange(n_columns + 1) * len(values))
    codes = (positions - starts[columns]).astype(np.uint32)
    no_codes = (np.empty((0, 0), dtype) for dtype in _WIDTHS)
    return Ranks(values[keys % len(values)], starts, every, *no_codes), SparseRanks(
        X.indptr.astype(np.int64),
        X.indices.astype(np.uint32),
        codes[:-n_columns],
        codes[-n_columns:],
    )
