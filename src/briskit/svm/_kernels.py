"""Kernel functions, a block of the kernel matrix at a time."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from briskit._engines.distances.metric import Metric
from briskit._engines.distances.pairwise import Pairwise, as_points, batches
from briskit._engines.distances.sparse import squared_norms
from briskit._engines.elementary import exp
from briskit._runtime.compile import kernel
from briskit._runtime.threads import parallel_map


@kernel
def _gaussian(values: np.ndarray, gamma: float) -> None:
    for i in range(len(values)):
        values[i] = exp(-gamma * values[i])


@kernel(reassociate=True)
def _fill_sums(block: np.ndarray, starts: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    for span in range(len(starts) - 1):
        first, stop = starts[span], starts[span + 1]
        for q in range(len(block)):
            values = block[q][first:stop]
            for line in range(len(weights)):
                factors, total = weights[line][first:stop], 0.0
                for i in range(len(values)):
                    total += values[i] * factors[i]
                out[q, span, line] = total


class Kernel(NamedTuple):
    name: Any  # or a function
    gamma: float
    degree: int
    coef0: float

    def of_products(self, products: np.ndarray) -> np.ndarray:
        """The kernel's values from dot products, which it may overwrite."""
        if self.name == "linear":
            return products
        with np.errstate(over="ignore", invalid="ignore"):
            products *= self.gamma
            products += self.coef0
            if self.name == "sigmoid":
                return np.tanh(products, out=products)
            power = np.ones_like(products)
            for _ in range(self.degree):
                power *= products
            return power

    def diagonal(self, X: Any, rows: np.ndarray) -> np.ndarray:
        if self.name == "rbf":
            return np.ones(len(rows))
        if self.name == "precomputed":
            return X[rows, rows]
        if callable(self.name):
            parts = (rows[batch] for batch in batches(len(rows), 64))
            return np.concatenate([KernelRows(self, X, part)(X[part]).diagonal() for part in parts])
        return self.of_products(squared_norms(X[rows]))


class KernelRows:
    """The kernel between any queries and some fixed rows of X."""

    def __init__(self, function: Kernel, X: Any, rows: np.ndarray) -> None:
        self.function, self.rows = function, rows
        self.batch_size = max(4, min(2**17 // len(rows), 1024) // 4 * 4)
        if function.name == "rbf":
            self.pairwise = Pairwise(X[rows], Metric("euclidean"))
            self.batch_size = self.pairwise.batch_size
        elif callable(function.name):
            self.fixed = X[rows]
        elif function.name != "precomputed":
            self.fixed = X[rows].astype(np.float64, copy=False).T
            self.fixed = self.fixed.tocsr() if sp.issparse(X) else self.fixed
            self.batch_size = max(self.batch_size, 32)

    def __call__(self, queries: Any) -> np.ndarray:
        """A contiguous block, which may have spare columns after the last row."""
        name = self.function.name
        if name == "rbf":
            block = self.pairwise.padded(queries)
            _gaussian(block.reshape(-1), self.function.gamma)
            return block
        if name == "precomputed":
            return as_points(queries[:, self.rows])
        if callable(name):
            block = as_points(name(queries, self.fixed))
            if block.shape != (queries.shape[0], len(self.rows)):
                raise ValueError(
                    f"The kernel must return a matrix with a row for each of {queries.shape[0]} "
                    f"rows and a column for each of {len(self.rows)}, not shape {block.shape}."
                )
            return block
        with np.errstate(over="ignore", invalid="ignore"):
            return self.function.of_products(as_points(queries @ self.fixed))

    def span_sums(self, queries: Any, starts: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """``out[q, span, line] = Σ kernel(q, row) * weights[line, row]`` over spans of the rows."""
        out = np.empty((queries.shape[0], len(starts) - 1, len(weights)))
        _fill_sums(self(queries), starts, weights, out)
        return out

    def weighted_sums(self, X: Any, queries: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """``Σ kernel(X[query], row) * weights[row]`` for each query, on the pool."""
        starts = np.array([0, len(weights)])

        def sums(batch: slice) -> np.ndarray:
            return self.span_sums(X[queries[batch]], starts, weights[None])[:, 0, 0]

        return np.concatenate(parallel_map(sums, batches(len(queries), self.batch_size)))
