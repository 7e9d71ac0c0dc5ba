"""The frame of every report: the template, and figures as inline SVG."""

import io
import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

import briskit
from briskit._runtime.files import replacing

SIGNATURE = b'<meta name="generator" content="briskit'


@dataclass(frozen=True)
class Source:
    """Where a report's data came from, and the command that makes the report again."""

    name: str
    command: str = ""
    reading: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, path: Path, frame: pd.DataFrame | None, command: str) -> "Source":
        if frame is None:
            return cls(path.name, command)
        size = f"{len(frame):,} rows and {frame.shape[1]:,} columns: {frame.attrs['format']}."
        return cls(path.name, command, [size, *frame.attrs["notes"]])


def svg(
    draw: Callable[..., Any],
    *arguments: Any,
    size: tuple[float, float] = (4.4, 3.6),
    **options: Any,
) -> str:
    """A picture from `briskit.plots` as markup. Its text stays text, for the browser's fonts."""
    import matplotlib as mpl
    from matplotlib.figure import Figure

    settings = {"svg.fonttype": "none", "svg.hashsalt": draw.__name__}
    settings |= {"axes.spines.top": False, "axes.spines.right": False}  # type: ignore[dict-item]
    with mpl.rc_context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        warnings.filterwarnings("ignore", "constrained_layout not applied")
        figure, text = Figure(size, layout="constrained"), io.StringIO()
        draw(*arguments, ax=figure.add_subplot(), **options)
        figure.savefig(text, format="svg", dpi=130, metadata={"Date": None})
    markup = text.getvalue()
    return re.sub(r"<metadata>.*</metadata>", "", markup[markup.index("<svg") :], flags=re.DOTALL)


def clipped(value: Any, limit: int = 160) -> str:
    text = "" if pd.api.types.is_scalar(value) and pd.isna(value) else str(value)
    return text if len(text) <= limit else f"{text[: limit - 1]}…"


def write_page(template: str, path: str | Path, **content: Any) -> None:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("briskit.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["clipped"] = clipped
    page = environment.get_template(template).render(version=briskit.__version__, **content)
    with replacing(path) as file:
        file.write(page.encode(errors="replace"))
