"""A table and the user's wishes, turned into rows that a model can learn from."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from briskit.auto._features import Features
from briskit.auto._findings import finding, listed, rare_classes_finding, unreadable_findings
from briskit.auto._metrics import CLASSIFICATION, REGRESSION, Metric, metric_named
from briskit.auto._predictor import TableReader
from briskit.auto._preparation import Sample
from briskit.auto._splits import MIN_GROUPS, Splitter, merge_groups
from briskit.auto._target import Target
from briskit.tables import ColumnOptions, Notation, Schema, as_labels, find_column, guess_kind


@dataclass(frozen=True)
class Wishes:
    """The options of one training run; `AutoModel` documents them."""

    task: str | None
    metric: str | None
    seconds: float
    family: str | None
    group: str | None
    time_column: str | None
    columns: ColumnOptions
    seed: int
    scheduler: str | None
    verbose: bool


def choose_goal(cells: pd.Series, notation: Notation, wishes: Wishes) -> tuple[Target, Metric]:
    metric = metric_named(wishes.metric) if wishes.metric else None
    if metric and wishes.task not in (None, metric.task):
        raise ValueError(f"The metric {metric.name} is for {metric.task}, not {wishes.task}.")
    target = Target.infer(cells, wishes.task or (metric.task if metric else None), notation)
    usual = {
        CLASSIFICATION: "roc_auc" if len(target.classes) == 2 else "log_loss",
        REGRESSION: "rmse",
    }
    return target, metric or metric_named(usual[target.task])


@dataclass
class Problem:
    frame: pd.DataFrame  # the rows that have a target
    target: Target
    metric: Metric
    reader: TableReader
    splitter: Splitter
    findings: list[dict[str, str]]
    equal_rows_are_copies: bool

    @property
    def sample(self) -> Sample:
        return self.splitter.sample

    @classmethod
    def of(cls, frame: pd.DataFrame, target_name: Any, wishes: Wishes) -> "Problem":
        notation, findings = Notation(frame), []
        target_name = find_column(target_name, frame)
        target, metric = choose_goal(frame[target_name], notation, wishes)
        y = target.encode(frame[target_name], notation)
        if n_missing := int(np.isnan(y).sum()):
            frame, y = frame[~np.isnan(y)], y[~np.isnan(y)]
            message = f"Rows left out because they have no usable {target.name!r}: {n_missing:,}."
            findings.append(finding("no_target", message))

        group = None if wishes.group is None else find_column(wishes.group, frame)
        if group == target_name:
            raise ValueError("The target cannot also be the group.")
        columns = wishes.columns
        if group is not None:  # new rows come from new groups, so the name tells nothing that lasts
            columns = replace(columns, drop=[*columns.drop, group])
        for name in [*columns.drop, *columns.kinds, *columns.orders]:
            if find_column(name, frame) == target_name:
                raise ValueError(f"{name!r} is the target. Say what it holds with --task.")
        reader = TableReader.of(Schema.infer(frame.drop(columns=target_name), columns))
        oddities: Counter[Any] = Counter()
        features = reader.features(frame, notation, oddities)
        findings += unreadable_findings(oddities)

        y = y.astype(np.intp) if target.classes else y
        copies = _copies(features, y)
        groups = _groups(
            np.arange(len(y)) if copies is None else copies, None if group is None else frame[group]
        )
        times = (
            None if wishes.time_column is None else read_times(frame, wishes.time_column, notation)
        )
        splitter = Splitter(Sample(features, y, groups, len(target.classes)), times, wishes.seed)
        if len(rare := splitter.rare_classes()):
            if len(rare) > len(target.classes) - 2:
                names = listed(target.classes[k] for k in rare)
                raise ValueError(
                    f"Too few rows to validate a model: {names} have fewer than three."
                )
            findings.append(rare_classes_finding(target.classes, rare))
        return cls(frame, target, metric, reader, splitter, findings, copies is not None)


def _copies(features: Features, y: np.ndarray) -> np.ndarray | None:
    """Group numbers under which copies of a row are together; None if equal rows are no copies.

    Rows are equal by chance if a few coarse columns allow little else, or if targets then differ.
    """
    groups = merge_groups(features.row_hashes())
    if np.mean(np.bincount(groups) == 1) > 0.3:
        return groups
    are_mixed = pd.Series(y).groupby(groups).nunique().gt(1).mean() > 0.2
    return None if are_mixed or features.n_possible_rows() <= len(y) else groups


def _groups(groups: np.ndarray, named: pd.Series | None) -> np.ndarray:
    """Which rows must stay together: copies, and those of one of the user's groups."""
    if named is not None:
        codes = as_labels(named, keep_case=False)[1]
        codes = np.where(codes < 0, codes.max() + 1 + np.arange(len(codes)), codes)
        groups = merge_groups(groups, codes)
    if (n_groups := groups.max() + 1) < (MIN_GROUPS if named is None else 5):
        what = "different rows" if named is None else f"separate groups in {named.name!r}"
        raise ValueError(f"With {n_groups} {what}, there are too few to validate a model.")
    return groups


def read_times(frame: pd.DataFrame, name: str, notation: Notation) -> np.ndarray:
    cells = frame[find_column(name, frame)]
    read = notation.dates if guess_kind(cells, notation) == "date" else notation.numbers
    times = read(cells)[0]
    if np.isnan(times).any():
        row = cells.index[np.isnan(times).argmax()]
        raise ValueError(f"The time column {name!r} has no date or number in row {row}.")
    return times
