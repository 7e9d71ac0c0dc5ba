"""Results as sentences and tables, for the terminal and the page alike."""

from collections import Counter
from typing import Any

import numpy as np

from briskit.auto import Evaluation, figure
from briskit.auto._findings import listed
from briskit.tables import Column, Schema

Table = tuple[list[str], list[list[Any]]]
_PLURALS = {"category": "categories", "ordered": "ordered categories", "text": "of text"}


def task(evaluation: Evaluation) -> str:
    target = evaluation.target
    classes = f" with {len(target.classes)} classes ({listed(target.classes)})"
    return f"Predicting {target.name!r}: {target.task}{classes if target.classes else ''}."


def columns(schema: Schema) -> str:
    counts = Counter(column.kind for column in schema.used)
    parts = [
        f"{n:,} {kind if n == 1 else _PLURALS.get(kind, kind + 's')}" for kind, n in counts.items()
    ]
    sentence = f"Columns: {', '.join(parts)}."
    for kind in ("identifier", "constant", "dropped"):
        if names := [column.name for column in schema.columns if column.kind == kind]:
            sentence += f" Left out ({kind}): {listed(names)}."
    return sentence


def verdict(evaluation: Evaluation) -> str:
    low, high = map(figure, evaluation.interval)
    rows = f"{len(evaluation.y):,} {'held-out ' if evaluation.leaderboard else ''}rows"
    sentence = (
        f"On {rows}, {evaluation.metric.title} is {figure(evaluation.score)} (95% interval {low} "
        f"to {high}), against {figure(evaluation.baseline)} for guessing."
    )
    if evaluation.coverage is not None:
        return f"{sentence} The 90% prediction intervals held {evaluation.coverage:.0%} of them."
    return f"{sentence} {np.mean(evaluation.chosen == evaluation.y):.1%} get the right class."


def reasons(evaluation: Evaluation) -> str:
    leading = [name for name, importance in evaluation.importances.items() if importance > 0][:3]
    return f"It leans most on {listed(leading)}." if leading and evaluation.beats_baseline else ""


def weakness(evaluation: Evaluation) -> str:
    """Where the errors gather."""
    y, chosen, classes = evaluation.y, evaluation.chosen, evaluation.target.classes
    if classes:
        wrong = chosen != y
        if not wrong.any():
            return "It made no mistake on these rows."
        (true, taken), count = Counter(zip(y[wrong], chosen[wrong], strict=True)).most_common(1)[0]
        return (
            f"Its commonest mistake is to take {listed([classes[true]])} for "
            f"{listed([classes[taken]])}: {count:,} of {(y == true).sum():,} such rows."
        )
    errors = abs(y - chosen)
    parts = np.array_split(np.argsort(chosen, kind="stable"), min(4, len(y)))
    rows = max(parts, key=lambda rows: errors[rows].mean())
    return (
        f"Errors are largest where it predicts {figure(chosen[rows].min())} to "
        f"{figure(chosen[rows].max())}: {figure(errors[rows].mean())} on average, against "
        f"{figure(errors.mean())} overall."
    )


def leaderboard(evaluation: Evaluation, with_settings: bool = False) -> Table:
    header = ["Model", f"Validation {evaluation.metric.title}", "Weight", "Settings"]
    rows = [
        [
            row["model"],
            row["settings"] if row["score"] is None else figure(row["score"]),
            f"{row['weight']:.0%}" if row["weight"] and row["model"] != "blend" else "",
            "" if row["score"] is None else row["settings"],
        ]
        for row in evaluation.leaderboard
    ]
    return header[: 3 + with_settings], [row[: 3 + with_settings] for row in rows]


def _contents(column: Column) -> str:
    if column.kind == "date":
        ends = (np.datetime64(int(day), "D") for day in (column.low, column.high))
        return " to ".join(map(str, ends))
    if column.kind == "number":
        style = ",.10g" if max(-column.low, column.high) >= 10_000 else ".10g"  # years stay plain
        return f"{column.low:{style}} to {column.high:{style}}"
    return listed([spelling[:30] for spelling in column.spellings], 4)


def column_table(schema: Schema) -> Table:
    rows = [
        [c.name, c.kind, f"{c.share_missing:.1%}" if c.share_missing else "", _contents(c)]
        for c in schema.columns
    ]
    return ["Column", "Kind", "Missing", "Values"], rows
