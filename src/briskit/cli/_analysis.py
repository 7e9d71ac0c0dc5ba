"""The commands that need no target."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from briskit.cli import _options as o
from briskit.cli._terminal import say, show_reading, show_table

if TYPE_CHECKING:
    import pandas as pd

    from briskit.report import Source
    from briskit.tables import ReadOptions

Out = Annotated[
    Path | None, o.option("The table with its labels (default: named after DATA).", "FILE")
]


def _open(
    data: Path, options: "ReadOptions", report: Path, out: Path | None = None
) -> tuple["pd.DataFrame", "Source"]:
    """Check the outputs, and read the table."""
    from briskit.auto import sources
    from briskit.report import SIGNATURE, Source
    from briskit.tables import check_table_name

    o.check_outputs([out, report], [data])
    o.check_replaceable(report, SIGNATURE, "report")
    if out is not None:
        check_table_name(out)
    frame = sources.read_whole(data, options)
    show_reading(str(data), frame)
    return frame, Source.of(data, frame, o.command_line())


def _write_labels(frame: "pd.DataFrame", out: Path, report: Path, **labels: object) -> None:
    import pandas as pd

    from briskit.tables import with_columns, write_table

    write_table([with_columns(frame, pd.DataFrame(labels))], out)
    say(f"Saved the labels to {out} and the report to {report}.")


def explore(
    data: o.Data,
    report: o.Report = None,
    kind: o.Kinds = None,
    order: o.Orders = None,
    drop: o.Drop = None,
    sheet: o.Sheet = None,
    encoding: o.Encoding = None,
    separator: o.Separator = None,
    decimal: o.Decimal = None,
    dates: o.Dates = None,
) -> None:
    """Show a table's gaps, distributions and correlations."""
    from briskit.auto import analysis
    from briskit.report import wording, write_table_report

    report = report or o.named_after(data, "-explore.html")
    frame, source = _open(data, o.read_options(sheet, encoding, separator, decimal, dates), report)
    exploration = analysis.explore(frame, o.column_options(kind, order, drop))
    show_table(*wording.column_table(exploration.schema))
    for line in exploration.remarks:
        say(line)
    write_table_report(exploration, source, report)
    say(f"Saved the report to {report}.")


def cluster(
    data: o.Data,
    out: Out = None,
    report: o.Report = None,
    method: Annotated[Literal["kmeans", "dbscan"], o.choice("Default: kmeans.")] = "kmeans",
    clusters: Annotated[
        int | None, o.option("How many (default: by silhouette).", "K", min=2)
    ] = None,
    eps: Annotated[float | None, o.option("DBSCAN's radius, in standard deviations.", "R")] = None,
    kind: o.Kinds = None,
    order: o.Orders = None,
    drop: o.Drop = None,
    seed: o.Seed = 0,
    sheet: o.Sheet = None,
    encoding: o.Encoding = None,
    separator: o.Separator = None,
    decimal: o.Decimal = None,
    dates: o.Dates = None,
) -> None:
    """Find groups of like rows, and describe each."""
    from briskit.auto import analysis
    from briskit.report import wording, write_cluster_report

    report = report or o.named_after(data, "-clusters.html")
    out = out or o.unused(o.named_after(data, "-clusters.csv"))
    options = o.read_options(sheet, encoding, separator, decimal, dates)
    frame, source = _open(data, options, report, out)
    columns = o.column_options(kind, order, drop)
    clustering = analysis.find_clusters(frame, method, clusters, eps, columns, seed)
    say(wording.columns(clustering.schema))
    say(clustering.verdict)
    show_table(*clustering.profiles)
    write_cluster_report(clustering, source, report)
    _write_labels(frame, out, report, cluster=clustering.labels)


def topics(
    data: o.Data,
    text: Annotated[
        str | None, o.option("The column of text (default: the only one).", "COL")
    ] = None,
    n_topics: Annotated[
        int, o.option("How many (default 10).", "K", "--topics", min=2, max=200)
    ] = 10,
    out: Out = None,
    report: o.Report = None,
    seed: o.Seed = 0,
    sheet: o.Sheet = None,
    encoding: o.Encoding = None,
    separator: o.Separator = None,
) -> None:
    """Find the themes in a column of text, or a folder of text files."""
    from briskit.auto import analysis
    from briskit.report import write_topic_report

    report = report or o.named_after(data, "-topics.html")
    out = out or o.unused(o.named_after(data, "-topics.csv"))
    options = o.read_options(sheet, encoding, separator, None, None, [text] if text else [])
    frame, source = _open(data, options, report, out)
    found = analysis.find_topics(frame, text, n_topics, seed)
    rows = [
        (k, f"{topic.share:.0%}", ", ".join(topic.words)) for k, topic in enumerate(found.topics)
    ]
    show_table(["Topic", "Documents", "Words"], rows)
    write_topic_report(found, source, report)
    _write_labels(frame, out, report, topic=found.labels, topic_share=found.weights)
