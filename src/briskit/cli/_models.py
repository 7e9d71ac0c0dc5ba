"""The commands that make and use a model."""

import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from briskit.cli import _options as o
from briskit.cli._terminal import remark, say, show_evaluation, show_reading

if TYPE_CHECKING:
    import pandas as pd

    from briskit.auto import AutoModel

_REPORT_SECONDS = 1.5
Family = Literal["linear", "boosting", "forest", "svm", "mlp", "knn"]
_METRICS = "roc_auc, log_loss, accuracy, balanced_accuracy, f1, rmse, mae or r2."


def train(
    data: o.Data,
    target: Annotated[str | None, o.option("The column to predict.", "COL")] = None,
    out: Annotated[
        Path | None, o.option("The model file (default: named after DATA).", "FILE")
    ] = None,
    report: Annotated[
        Path | None, o.option("The HTML report (default: beside the model).", "FILE")
    ] = None,
    task: Annotated[
        Literal["classification", "regression"] | None, o.choice("Default: inferred.")
    ] = None,
    metric: Annotated[str | None, o.option(_METRICS, "NAME")] = None,
    seconds: Annotated[
        float, o.option("Time to spend (default 60).", "SECONDS", "--time", min=0.01)
    ] = 60,
    model: Annotated[Family | None, o.choice("Search one family only.")] = None,
    group: Annotated[str | None, o.option("Never split this column's groups.", "COL")] = None,
    time_column: Annotated[str | None, o.option("Always score on later rows.", "COL")] = None,
    kind: o.Kinds = None,
    order: o.Orders = None,
    drop: o.Drop = None,
    seed: o.Seed = 0,
    stream: Annotated[
        bool, o.option("Learn from data larger than memory.", None, "--stream")
    ] = False,
    scheduler: Annotated[str | None, o.option("Search on a Dask cluster.", "ADDRESS")] = None,
    sheet: o.Sheet = None,
    encoding: o.Encoding = None,
    separator: o.Separator = None,
    decimal: o.Decimal = None,
    dates: o.Dates = None,
    as_json: o.Json = False,
) -> None:
    """Find the best model for a table, and report on it.

    DATA may also be a folder of text files or images, with a subfolder for each class.
    """
    start = time.monotonic()
    out = out or o.named_after(data, ".brisk")
    report = report or out.with_suffix(".html")
    o.check_outputs([out, report], [data])
    o.check_replaceable(out, b"manifest.json", "model")

    import briskit
    from briskit import report as pages
    from briskit.auto import AutoModel, sources

    o.check_replaceable(report, pages.SIGNATURE, "report")
    options = o.read_options(sheet, encoding, separator, decimal, dates, [target] if target else [])
    columns = o.column_options(kind, order, drop)
    auto = AutoModel(
        task=task,
        metric=metric,
        model=model,
        group=group,
        time_column=time_column,
        kinds=dict(columns.kinds),
        orders=dict(columns.orders),
        drop=columns.drop,
        random_state=seed,
        scheduler=scheduler,
        verbose=sys.stderr.isatty(),
    )

    def with_time_left() -> "AutoModel":
        left = seconds - (time.monotonic() - start) - _REPORT_SECONDS
        return auto.set_params(time=max(left, 0.3 * seconds))

    content, frame = sources.content_of(data), None
    if content == "images":
        with_time_left().fit_images(data)
    elif stream:
        with_time_left().fit_stream(data, sources.required_target(target), options)
    else:
        frame = sources.read_whole(data, options, advice=" Train on it with --stream.")
        show_reading(str(data), frame)
        if content == "texts":
            auto.set_params(task="classification", kinds={"text": "text", "file": "identifier"})
            target = "label"
        with_time_left().fit(frame, sources.required_target(target, frame))

    briskit.save(auto.set_params(time=seconds, verbose=False), out)
    assert auto.evaluation_ is not None
    show_evaluation(auto.evaluation_, auto.schema_, as_json)
    source = pages.Source.of(data, frame, o.command_line())
    pages.write_model_report(auto.evaluation_, auto.schema_, source, report)
    (remark if as_json else say)(f"Saved the model to {out} and the report to {report}.")


def _load(path: Path) -> "AutoModel":
    import briskit
    from briskit.auto import AutoModel

    model = briskit.load(path)
    if not isinstance(model, AutoModel):
        raise ValueError(
            f"{path} holds a {type(model).__name__}, not a model from briskit train. "
            "Open it in Python with briskit.load."
        )
    return model


def predict(
    model: o.ModelFile,
    data: o.Data,
    out: Annotated[
        Path | None, o.option("A .csv, .tsv, .jsonl or .parquet file (default: print CSV).", "FILE")
    ] = None,
    sheet: o.Sheet = None,
    encoding: o.Encoding = None,
    separator: o.Separator = None,
    decimal: o.Decimal = None,
    dates: o.Dates = None,
) -> None:
    """Write a table again with a model's predictions."""
    o.check_outputs([out], [model, data])

    from briskit.auto import sources
    from briskit.tables import with_columns, write_table

    auto = _load(model)
    options = auto.schema_.informing(o.read_options(sheet, encoding, separator, decimal, dates))
    notes: list[str] = []

    def chunks() -> Iterator["pd.DataFrame"]:
        n_rows, parts = 0, sources.read_parts(data, options, auto.schema_)
        for chunk, predictions in auto.predict_chunks(parts, notes):
            n_rows += len(chunk)
            yield with_columns(chunk, predictions)
        done = f"Predicted {n_rows:,} row{'s' * (n_rows != 1)} ({chunk.attrs['format']})."
        notes[:0] = [done, *chunk.attrs["notes"]]

    write_table(chunks(), out)
    for note in [*notes, *[f"Saved the predictions to {out}."] * bool(out)]:
        remark(note)


def evaluate(
    model: o.ModelFile,
    data: o.Data,
    report: o.Report = None,
    sheet: o.Sheet = None,
    encoding: o.Encoding = None,
    separator: o.Separator = None,
    decimal: o.Decimal = None,
    dates: o.Dates = None,
    as_json: o.Json = False,
) -> None:
    """Score a model on new rows whose target is known."""
    report = report or o.named_after(data, "-evaluation.html")
    o.check_outputs([report], [model, data])

    from briskit import report as pages
    from briskit.auto import sources

    o.check_replaceable(report, pages.SIGNATURE, "report")
    auto = _load(model)
    options = auto.schema_.informing(o.read_options(sheet, encoding, separator, decimal, dates))
    frame = sources.read_whole(data, options)
    show_reading(str(data), frame)
    evaluation = auto.evaluate(frame)
    show_evaluation(evaluation, None, as_json)
    source = pages.Source.of(data, frame, o.command_line())
    pages.write_model_report(evaluation, auto.schema_, source, report)
    (remark if as_json else say)(f"Saved the report to {report}.")
