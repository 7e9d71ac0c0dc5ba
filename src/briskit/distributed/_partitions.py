"""The blocks of rows on a cluster, and one round of work on them all."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
from dask.sizeof import sizeof

from briskit.distributed._client import on_worker, results


class Block(NamedTuple):
    X: Any
    y: Any


@dataclass
class Held:
    """An object on a worker. Its size tells Dask to bring tasks to it, and not it to tasks."""

    content: Any
    n_bytes: int

    def __sizeof__(self) -> int:
        return self.n_bytes


def _call(held: Held, call: tuple[Any, ...]) -> Any:
    return on_worker(call[0], held.content, *call[1:])


def _derive(held: Held, call: tuple[Any, ...]) -> Held:
    return Held(_call(held, call), held.n_bytes)


def _hold(X: Any, y: Any) -> Held:
    if y is not None and X.shape[0] != len(y):
        raise ValueError(f"A partition has {X.shape[0]} rows of X but {len(y)} of y.")
    return Held(Block(X, y), sizeof(X))


@dataclass
class Partitions:
    client: Any
    futures: list[Any]

    @classmethod
    def of(cls, client: Any, X: Any, y: Any) -> "Partitions":
        """Blocks of X with their targets. The empty ones are left out."""
        X = whole_rows(X)
        X_blocks = list(np.ravel(X.to_delayed()))
        y_blocks: list[Any] = [None] * len(X_blocks)
        if y is not None:
            if isinstance(X, da.Array) and not np.isnan(X.shape[0]) and not hasattr(y, "divisions"):
                y = da.asarray(y)
                if y.shape[0] != X.shape[0] and not np.isnan(y.shape[0]):
                    raise ValueError(f"X has {X.shape[0]} rows, but y has {y.shape[0]}.")
                y = y if np.isnan(y.shape[0]) else y.rechunk((X.chunks[0], *y.shape[1:]))
            y_blocks = list(np.ravel(y.to_delayed())) if dask.is_dask_collection(y) else []
            if len(y_blocks) != len(X_blocks):
                raise ValueError("y must be a Dask collection with the same partitions as X.")
        held = [dask.delayed(_hold)(*pair) for pair in zip(X_blocks, y_blocks, strict=True)]
        blocks = cls(client, client.compute(held))
        sizes = blocks.map(_n_rows)
        if not any(sizes):
            raise ValueError("X has no rows.")
        return cls(client, [future for future, n in zip(blocks.futures, sizes, strict=True) if n])

    def _submit(self, task: Callable[..., Any], calls: list[tuple[Any, ...]]) -> list[Any]:
        # Dask would search plain arguments for tasks, so each call travels as one opaque object.
        sealed = [functools.partial(task, call=call) for call in calls]
        return self.client.map(_apply, sealed, self.futures, pure=False)

    def map(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        """``function(content, *arguments)`` for each partition, in order: one round trip."""
        return self.map_each(function, [arguments] * len(self.futures))

    def map_each(self, function: Callable[..., Any], arguments: list[tuple[Any, ...]]) -> list[Any]:
        return results(self._submit(_call, [(function, *own) for own in arguments]))

    def derive(self, function: Callable[..., Any], *arguments: Any) -> "Partitions":
        """Like `map`, but the results stay on the workers."""
        calls = [(function, *arguments)] * len(self.futures)
        return Partitions(self.client, self._submit(_derive, calls))


def _apply(task: Callable[[Held], Any], held: Held) -> Any:
    return task(held)


def _n_rows(block: Block) -> int:
    return block.X.shape[0]


def whole_rows(X: Any) -> Any:
    """A Dask DataFrame, or a Dask array that is cut by rows only."""
    if not dask.is_dask_collection(X) or getattr(X, "ndim", 0) != 2:
        raise TypeError(f"X must be a 2-D Dask array or DataFrame, not {type(X).__name__}.")
    return X.rechunk({1: -1}) if isinstance(X, da.Array) and X.numblocks[1] > 1 else X
