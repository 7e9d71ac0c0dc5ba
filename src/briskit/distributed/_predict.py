"""Applying a fitted model to each partition."""

from typing import Any

import dask
import dask.array as da
import numpy as np
import pandas as pd

from briskit.distributed._client import on_worker
from briskit.distributed._partitions import whole_rows


def _apply(block: Any, model: Any, method: str, empty: Any) -> Any:
    result = on_worker(getattr(model, method), block) if block.shape[0] else np.asarray(empty)
    if not isinstance(block, pd.DataFrame):
        return np.asarray(result)
    values = np.asarray(result)
    if values.ndim == 1:
        return pd.Series(values, block.index, name="prediction")
    return pd.DataFrame(values, block.index)


def predict(model: Any, X: Any, method: str = "predict") -> Any:
    """Any fitted model's results for a Dask array or DataFrame, as a lazy one of the same kind.

    `method` may also be "predict_proba", "decision_function" or "transform".
    """
    X = whole_rows(X)
    is_array = isinstance(X, da.Array)
    first_row = (
        X.blocks[0].map_blocks(_first_row, meta=X._meta).compute() if is_array else X.head(1)
    )
    if first_row.shape[0] == 0:  # the result's type and width come from one row
        first_row = (
            X.map_blocks(_first_row, meta=X._meta).compute()[:1] if is_array else X.head(1, -1)
        )
    empty = _apply(first_row, model, method, None)[:0]
    shared = dask.delayed(model, traverse=False)  # sent to each worker once
    if not is_array:
        return X.map_partitions(_apply, shared, method, np.asarray(empty), meta=empty)
    shape = {"drop_axis": 1} if empty.ndim == 1 else {"chunks": (X.chunks[0], empty.shape[1:])}
    return X.map_blocks(_apply, shared, method, dask.delayed(empty), meta=empty, **shape)


def _first_row(block: Any) -> Any:
    return block[:1]
