"""What a careful analyst would say about a result, in plain words."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from briskit.auto._blend import COVERAGE
from briskit.auto._evaluation import Evaluation
from briskit.auto._metrics import figure

_FEW_ROWS = 100
_RARE_SHARE = 0.15  # of the commonest class's size


def finding(kind: str, message: str) -> dict[str, str]:
    return {"kind": kind, "message": message}


def listed(names: Any, limit: int = 5) -> str:
    names = list(names)
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(repr(str(name)) for name in names[:limit]) + more


def rare_classes_finding(classes: list[Any], rare: np.ndarray) -> dict[str, str]:
    names = listed(classes[k] for k in rare)
    return finding("rare_classes", f"Too rare to validate, so learned but not scored: {names}.")


def leak_finding(columns: list[str], evaluation: Evaluation, without: float) -> dict[str, str]:
    it = "it" if len(columns) == 1 else "them"
    return finding(
        "leak",
        f"Probable leak: {listed(columns)} all but {'gives' if it == 'it' else 'give'} the target "
        f"away. Without {it}, {evaluation.metric.title} is {figure(without)} rather than "
        f"{figure(evaluation.score)}. If you will not know {it} when you predict, train again "
        "with --drop.",
    )


def judge(evaluation: Evaluation, n_trained: int = 0) -> Iterator[dict[str, str]]:
    """Findings that the held-out predictions and the learning curve support.

    The curve counts only if it reaches near the `n_trained` rows that the scored model had.
    """
    metric, n_rows = evaluation.metric, len(evaluation.y)
    if not evaluation.beats_baseline:
        yield finding(
            "no_signal",
            f"The model is no better than guessing: {metric.title} {figure(evaluation.score)} "
            f"against {figure(evaluation.baseline)} for the baseline is within chance, or worse.",
        )
    if evaluation.target.classes:
        yield from _judge_balance(evaluation)
    curve = evaluation.learning_curve
    enough = min(n_trained // 2, max(n_trained // 4, 1000))
    if evaluation.beats_baseline and len(curve) >= 2 and curve[-1][0] >= enough:
        yield from _judge_learning(evaluation)
    if evaluation.coverage is not None:
        chance = 3 * np.sqrt(COVERAGE * (1 - COVERAGE) / n_rows)
        if evaluation.coverage < COVERAGE - max(0.03, chance):
            yield finding(
                "coverage",
                f"The 90% intervals held only {evaluation.coverage:.0%} of these rows, which "
                "differ from the rows that the model learned from.",
            )
    if n_rows < _FEW_ROWS:
        yield finding(
            "few_rows", f"The score rests on {n_rows} rows, so go by its interval, not the figure."
        )


def _judge_balance(evaluation: Evaluation) -> Iterator[dict[str, str]]:
    counts = np.bincount(evaluation.y)
    rarest = int(np.where(counts > 0, counts, np.inf).argmin())
    if counts[rarest] < _RARE_SHARE * counts.max():
        found = np.mean(evaluation.chosen[evaluation.y == rarest] == rarest)
        advice = (
            "" if evaluation.metric.weighs_classes else " --metric balanced_accuracy finds more."
        )
        yield finding(
            "imbalance",
            f"The classes are imbalanced: {listed([evaluation.target.classes[rarest]])} is "
            f"{counts[rarest] / counts.sum():.1%} of the rows, and the model finds {found:.0%} of "
            f"it.{advice if found < 0.8 else ''}",
        )


def _judge_learning(evaluation: Evaluation) -> Iterator[dict[str, str]]:
    metric = evaluation.metric
    (fewer, _, on_half), (more, on_training, on_all) = evaluation.learning_curve[-2:]
    half, training, held_out, guessing = map(
        metric.error, (on_half, on_training, on_all, evaluation.baseline)
    )
    scores = f"{metric.title} {figure(on_training)} on training rows, {figure(on_all)} on new ones"
    if held_out - training > 0.25 * guessing:
        yield finding(
            "overfitting",
            f"The leading model overfits: {scores}. The headline score allows for that.",
        )
    elif training > 0.7 * guessing:
        yield finding(
            "underfitting",
            f"The leading model underfits: {scores}. The columns say little about the target, so "
            "new columns would help more than tuning.",
        )
    change = f"{metric.title} is {figure(on_half)} from {fewer:,} rows"
    change += f" and {figure(on_all)} from {more:,}"
    noise = 0.15 * (evaluation.interval[1] - evaluation.interval[0])  # both saw the same rows
    if half - held_out > max(0.04 * half, noise):
        yield finding("more_data", f"More rows would probably help: {change}.")
    elif len(evaluation.y) >= _FEW_ROWS:
        yield finding("enough_data", f"More rows of the same kind would add little: {change}.")


def unreadable_findings(oddities: Counter[Any]) -> list[dict[str, str]]:
    unreadable = Counter({key: n for key, n in oddities.items() if key[1] == "unreadable"})
    return [finding("unreadable", line) for line in describe_oddities(unreadable)]


def describe_oddities(oddities: Counter[Any]) -> list[str]:
    """Lines for the counts that `Schema.read` keeps."""
    wording = {
        "unreadable": "Cells that could not be read, and count as missing",
        "unseen": "Categories that training never saw",
        "out of range": "Values outside the range seen in training",
    }
    lines = []
    for kind, opening in wording.items():
        counts = [(name, n) for (name, what), n in (+oddities).most_common() if what == kind]
        if counts:
            more = f", and some in {len(counts) - 6} more columns" if len(counts) > 6 else ""
            lines.append(f"{opening}: {', '.join(f'{n:,} in {c!r}' for c, n in counts[:6])}{more}.")
    return lines
