"""What the commands print. Users' names and cells are only ever text, never terminal codes."""

import json
import re
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

    from briskit.auto import Evaluation
    from briskit.tables import Schema

_CONTROL = re.compile("[\0-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def _inert(text: object) -> str:
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], str(text))


def say(text: str = "") -> None:
    print(_inert(text), flush=True)


def remark(text: str) -> None:
    print(_inert(text), file=sys.stderr, flush=True)


def complain(error: Exception) -> None:
    if isinstance(error, OSError) and error.strerror:
        remark(f"Error: {error.strerror}{f': {error.filename}' if error.filename else ''}")
    elif isinstance(error, MemoryError):
        remark("Error: out of memory. For a large table, try briskit train --stream.")
    elif isinstance(error, ValueError | OSError | ImportError):
        remark(f"Error: {' '.join(str(error).splitlines())}")
    else:
        remark(f"Error: briskit failed with {error!r}. Set BRISKIT_TRACEBACK=1 to see where.")


def show_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    table = Table(
        *(Column(Text(_inert(name))) for name in header), box=box.SIMPLE_HEAD, pad_edge=False
    )
    for row in rows:
        table.add_row(*map(Text, map(_inert, row)))
    Console().print(table)


def show_reading(name: str, frame: "pd.DataFrame") -> None:
    remark(
        f"Read {name}: {len(frame):,} rows, {frame.shape[1]:,} columns ({frame.attrs['format']})."
    )
    for note in frame.attrs["notes"]:
        remark(note)


def show_evaluation(evaluation: "Evaluation", schema: "Schema | None", as_json: bool) -> None:
    from briskit.report import wording

    if as_json:
        print(json.dumps(evaluation.summary(), indent=1))
        return
    say(wording.task(evaluation))
    if schema is not None:
        say(wording.columns(schema))
    if evaluation.leaderboard:
        show_table(*wording.leaderboard(evaluation))
    say(wording.verdict(evaluation))
    for found in evaluation.findings:
        say(f"- {found['message']}")
