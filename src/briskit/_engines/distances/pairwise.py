"""Blocks of distances, for work that needs every pair but can take them a few rows at a time."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from briskit._engines.distances.direct import BLOCK, aligned_empty, fill_distances, to_blocks
from briskit._engines.distances.metric import Metric
from briskit._engines.distances.sparse import SparseRows, dense_if_cheap
from briskit._engines.distances.tile import (
    GROUP,
    fill_squared_distances,
    load_queries,
    query_room,
    to_panels,
)

_DIRECT_WIDTH = 10  # up to this many columns, subtracting is as quick as the tile
_BLOCK_SIZE = 2**17  # distances that stay in a core's cache
_LARGEST_BLOCK = 2**22


def as_points(queries: Any) -> np.ndarray:
    """A batch of queries in the one form that dense kernels take."""
    return np.ascontiguousarray(queries.toarray() if sp.issparse(queries) else queries, np.float64)


def take_rows(X: Any, rows: np.ndarray) -> Any:
    """``X[rows]``, which NumPy does slowly for short rows."""
    return X[rows] if sp.issparse(X) else X.take(rows, axis=0)


def batches(count: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


class Pairwise:
    """Reduced distances from any queries to fixed rows, both embedded by the metric."""

    def __init__(self, X: Any, metric: Metric) -> None:
        self.X = dense_if_cheap(X) if metric.power else X
        self.metric, self.n_rows = metric, X.shape[0]
        self.sparse = self.blocks = self.panels = None
        if metric.power is None:
            metric.learn_scales(X)
        elif sp.issparse(self.X):
            self.sparse = SparseRows(X, metric.power)
        elif metric.power != 2 or X.shape[1] <= _DIRECT_WIDTH:
            self.blocks = to_blocks(self.X)
        else:
            self.panels = to_panels(self.X, np.float64)

    def padded(self, queries: Any) -> np.ndarray:
        """A new contiguous block, which may have spare columns of any value after the last row."""
        count = queries.shape[0]
        if self.sparse is not None:
            return self.sparse.distances(queries if sp.issparse(queries) else sp.csr_array(queries))
        if self.blocks is not None:
            out = aligned_empty((count, len(self.blocks) * BLOCK), np.float64)
            fill_distances(self.blocks, as_points(queries), self.metric.power, out)
            return out
        if self.panels is not None:
            points, room = as_points(queries), query_room(self.panels, count)
            out = aligned_empty((len(room.values), len(self.panels.norms)), np.float64)
            load_queries(points, np.arange(count), self.panels, room)
            fill_squared_distances(self.X, self.panels, points, room, out)
            return out[:count]
        return np.array(self.metric.general_distances(queries, self.X), np.float64, order="C")

    def __call__(self, queries: Any) -> np.ndarray:
        return self.padded(queries)[:, : self.n_rows]

    @property
    def batch_size(self) -> int:
        """Enough queries to repay reading the rows, and no more than the memory should hold."""
        width = self.X.shape[1] if isinstance(self.X, np.ndarray) else 1
        size = max(_BLOCK_SIZE // max(self.n_rows, width), min(max(width // 2, 16), 96))
        if self.metric.power is None:  # each call has a high fixed cost
            size = _LARGEST_BLOCK // 4 // self.n_rows
        return max(1, min(size, _LARGEST_BLOCK // self.n_rows) // GROUP) * GROUP
