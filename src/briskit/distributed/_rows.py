"""Partitions as the `Dataset` that the linear solvers, scalers, PCA and LDA read."""

import functools
import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from briskit._engines.rows import Rows
from briskit.distributed._partitions import Partitions

View = tuple[tuple[str, Any], ...]  # methods of `Rows` that pick columns or a class


def _statistic(rows: Rows, view: View, statistic: Callable[..., Any], *arguments: Any) -> Any:
    for method, argument in view:
        whole, rows = rows, getattr(rows, method)(argument)
        if method == "of_class":  # a class has a pivot of its own, but it must be a shared one
            rows.pivot = whole.pivot
    return statistic(rows, *arguments) if rows.n_rows else None


@dataclass
class SpreadRows:
    """Each total is one round: a function goes out, and a small statistic comes back."""

    partitions: Partitions
    n_rows: int
    dtype: Any
    is_sparse: bool
    pivot: np.ndarray
    target_pivot: np.ndarray
    class_sizes: np.ndarray
    view: View = ()

    @property
    def n_columns(self) -> int:
        return len(self.pivot)

    def total(self, statistic: Callable[..., Any], *arguments: Any) -> Any:
        parts = self.partitions.map(_statistic, self.view, statistic, *arguments)
        return functools.reduce(operator.add, (part for part in parts if part is not None))

    def with_columns(self, columns: np.ndarray) -> "SpreadRows":
        view = (*self.view, ("with_columns", columns))
        return replace(self, view=view, pivot=self.pivot[columns])

    def of_class(self, code: int) -> "SpreadRows":
        return replace(
            self, view=(*self.view, ("of_class", code)), n_rows=int(self.class_sizes[code])
        )
