"""The network for tables."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.utils import Tags
from torch import Tensor, nn

from briskit._runtime import parameters as p
from briskit._runtime.inputs import check_features
from briskit.deep._columns import CategoryColumn, NumberColumn, holds_numbers
from briskit.deep._dense import ACTIVATIONS, dense_layers
from briskit.deep._estimator import LAYER_SIZES
from briskit.deep._examples import ArrayExamples, Examples
from briskit.deep._supervised import TASK, SupervisedNetwork


def _is_embedded(column: NumberColumn | CategoryColumn) -> bool:
    return isinstance(column, CategoryColumn) and column.is_embedded


class EmbedCodes(nn.Module):
    """Replaces the last columns, which hold codes, by a learned vector each."""

    def __init__(self, level_counts: list[int], size: int) -> None:
        super().__init__()
        self.tables = nn.ModuleList(nn.Embedding(n + 1, size, padding_idx=0) for n in level_counts)
        for table in self.tables:
            table.weight.detach().mul_(0.1)  # a rare level should start near "unseen"

    def forward(self, rows: Tensor) -> Tensor:
        codes = rows[:, -len(self.tables) :].long().unbind(1)
        vectors = [table(column) for table, column in zip(self.tables, codes, strict=True)]
        return torch.cat([rows[:, : -len(self.tables)], *vectors], dim=1)


@dataclass(eq=False, repr=False)
class TabularNet(SupervisedNetwork):
    """A dense network that classifies or regresses a DataFrame as it is.

    Numbers, dates and ordered categories are standardised, with gaps at the mean and flagged.
    Other columns are one-hot or embedded. Later tables are matched by their column names.

    Parameters
    ----------
    hidden_layer_sizes : tuple of int, default=(64, 32)
        The units of each hidden layer.
    task : {"auto", "classification", "regression"}, default="auto"
        "auto" regresses numbers, unless they are whole and either take at most 20 values or are
        the codes 0, 1, 2, ...
    activation : {"relu", "sigmoid", "tanh"}, default="relu"
        Of the hidden layers.
    dropout : float, default=0.0
        After each hidden layer.
    categories : list of column names, default=None
        Columns of numbers that are really labels.
    buckets : dict, default=None
        Edges by column name. A value becomes the number of edges that it reaches.
    max_one_hot : int, default=16
        A category with more levels is embedded.
    embedding_size : int, default=8
        The length of an embedded level's vector.
    {training parameters}

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, for classification.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X had any.
    {training attributes}
    """

    hidden_layer_sizes: Any = (64, 32)
    _: KW_ONLY
    task: str = "auto"
    activation: str = "relu"
    dropout: float = 0.0
    categories: Any = None
    buckets: Any = None
    max_one_hot: int = 16
    embedding_size: int = 8

    _rules = {
        **SupervisedNetwork._rules,
        "hidden_layer_sizes": LAYER_SIZES,
        "task": TASK,
        "activation": p.one_of(*ACTIVATIONS),
        "dropout": p.number(0, 1),
        "categories": p.ARRAY_LIKE | p.NONE,
        "buckets": p.instance_of(dict) | p.NONE,
        "max_one_hot": p.integer(0),
        "embedding_size": p.integer(1),
    }

    def _read(self, X: Any, y: Any, reset: bool) -> tuple[Any, Any]:
        X = X.to_pandas() if hasattr(X, "to_pandas") else X
        if not isinstance(X, pd.DataFrame):
            return pd.DataFrame(check_features(self, X, reset=reset, allow_nan=True), copy=False), y
        if X.empty:
            raise ValueError("The table is empty.")
        if X.columns.has_duplicates:
            raise ValueError(f"Two columns are named {X.columns[X.columns.duplicated()][0]!r}.")
        if reset:
            self.n_features_in_ = X.shape[1]
            if all(isinstance(name, str) for name in X.columns):
                self.feature_names_in_ = X.columns.to_numpy(object)
        elif hasattr(self, "feature_names_in_"):
            if missing := [name for name in self.feature_names_in_ if name not in X]:
                raise ValueError(f"The table lacks the columns {missing} that training had.")
            X = X[self.feature_names_in_]
        elif X.shape[1] != self.n_features_in_:
            raise ValueError(f"X has {X.shape[1]} columns, but training had {self.n_features_in_}.")
        return X, y

    def _learn_inputs(self, X: Any, rows: np.ndarray) -> dict[str, Any]:
        buckets = self.buckets or {}
        categories = [] if self.categories is None else list(self.categories)
        if unknown := [name for name in [*categories, *buckets] if name not in X]:
            raise ValueError(f"categories or buckets names {unknown[0]!r}, which is not a column.")
        columns = [
            NumberColumn.of(cells, buckets.get(name))
            if name in buckets or (name not in categories and holds_numbers(cells))
            else CategoryColumn.of(cells, self.max_one_hot)
            for name, cells in X.iloc[rows].items()
        ]
        return {
            "columns": columns,
            "embedding_size": self.embedding_size,
            "hidden": list(self.hidden_layer_sizes),
            "activation": self.activation,
            "dropout": self.dropout,
        }

    def _examples(self, X: Any) -> Examples:
        columns, start = self._design["columns"], 0
        values = np.empty((len(X), sum(column.width for column in columns)), np.float32)
        pairs = zip(columns, X.items(), strict=True)
        for column, (_, cells) in sorted(pairs, key=lambda pair: _is_embedded(pair[0])):
            column.write(cells, values[:, start : start + column.width])
            start += column.width
        return ArrayExamples(values)

    def _build(self) -> nn.Module:
        design = self._design
        columns, size = design["columns"], design["embedding_size"]
        level_counts = [len(column.levels) for column in columns if _is_embedded(column)]
        width = sum(size if _is_embedded(column) else column.width for column in columns)
        sizes = [width, *design["hidden"], self._target.width]
        first = [EmbedCodes(level_counts, size)] if level_counts else []
        return nn.Sequential(*first, *dense_layers(sizes, design["activation"], design["dropout"]))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
