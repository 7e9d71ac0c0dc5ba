"""The report on a model: the verdict first, then the evidence."""

from pathlib import Path
from typing import Any

import numpy as np

from briskit.auto import Evaluation, figure
from briskit.report import wording
from briskit.report._page import Source, svg, write_page
from briskit.tables import Schema

_WORST_ROWS = 10
_COLUMNS_OF_WORST_ROWS = 8
_IMPORTANCES = 15


def write_model_report(
    evaluation: Evaluation, schema: Schema, source: Source, path: str | Path
) -> None:
    """Write the page for `AutoModel.evaluation_`, or for the result of `AutoModel.evaluate`."""
    from briskit import plots

    curve = ""
    if len(evaluation.learning_curve) >= 2:
        sizes, own, held_out = zip(*evaluation.learning_curve, strict=True)
        title = evaluation.metric.title
        curve = svg(plots.plot_learning_curve, sizes, own, held_out, score_name=title)
    importances = list(evaluation.importances.items())[:_IMPORTANCES]
    largest = max([value for _, value in importances], default=0)
    write_page(
        "model.html",
        path,
        title=f"Predicting {evaluation.target.name}",
        source=source,
        evaluation=evaluation,
        figure=figure,
        wording=wording,
        schema=schema,
        pictures=_pictures(evaluation),
        importances=[(n, v, max(v, 0) / largest if largest > 0 else 0) for n, v in importances],
        learning_curve=curve,
        worst_rows=_worst_rows(evaluation, schema),
    )


def _pictures(evaluation: Evaluation) -> list[tuple[str, str]]:
    from briskit import plots

    y, predicted, names = evaluation.y, evaluation.predicted, evaluation.target.classes
    if not names:
        return [
            (
                "True against predicted. Good predictions lie on the line.",
                svg(plots.plot_predictions, y, predicted),
            ),
            (
                "Residuals. A pattern is something that the model has missed.",
                svg(plots.plot_residuals, y, predicted),
            ),
        ]
    classes = np.arange(len(names))
    present = [names[k] for k in np.union1d(y, evaluation.chosen)]
    curves: dict[str, Any] = {"classes": classes, "class_names": names}
    return [
        (
            "Confusion matrix. Right answers are on the diagonal.",
            svg(plots.plot_confusion_matrix, y, evaluation.chosen, class_names=present),
        ),
        ("ROC. Guessing lies on the dotted line.", svg(plots.plot_roc, y, predicted, **curves)),
        (
            "Precision and recall, as the threshold moves.",
            svg(plots.plot_precision_recall, y, predicted, **curves),
        ),
        (
            "Calibration. Honest probabilities lie on the dotted line, within their bars.",
            svg(plots.plot_calibration, y, predicted, classes=classes),
        ),
    ]


def _worst_rows(evaluation: Evaluation, schema: Schema) -> wording.Table:
    rows, classes = evaluation.rows, evaluation.target.classes
    names = dict.fromkeys([*evaluation.importances, *(column.name for column in schema.used)])
    shown = [name for name in names if name in rows][:_COLUMNS_OF_WORST_ROWS]
    table = []
    for i in evaluation.worst_rows(_WORST_ROWS):
        true, chosen = evaluation.y[i], evaluation.chosen[i]
        answers = [figure(true), figure(chosen)]
        if classes:
            answers = [classes[true], f"{classes[chosen]} ({evaluation.predicted[i, chosen]:.0%})"]
        table.append([rows.index[i], *answers, *(rows[name].iloc[i] for name in shown)])
    return ["Row", "True", "Predicted", *shown], table
