"""Options that several commands share, and the checks on their files."""

import itertools
import os
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

if TYPE_CHECKING:
    from briskit.tables import ColumnOptions, ReadOptions


def option(help_text: str, metavar: str | None = None, *names: str, **more: Any) -> Any:
    return typer.Option(*names, help=help_text, metavar=metavar, show_default=False, **more)


def choice(help_text: str) -> Any:
    return option(help_text, case_sensitive=False)


Data = Annotated[
    Path,
    typer.Argument(
        metavar="DATA", help="A CSV, TSV, Excel, Parquet or JSON Lines file, or a folder."
    ),
]
ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A file from briskit train.")]
Sheet = Annotated[str | None, option("The sheet of a workbook.", "NAME")]
Encoding = Annotated[str | None, option("The text encoding, such as gbk.", "NAME")]
Separator = Annotated[str | None, option("The character between fields, or tab.", "CHAR")]
Decimal = Annotated[Literal["point", "comma"] | None, choice("The decimal mark.")]
Dates = Annotated[Literal["day-first", "month-first"] | None, choice("How to read 01/02/2024.")]
Kinds = Annotated[
    list[str] | None,
    option(
        "Override a column's kind: number, category, date, text or identifier.",
        "COL=KIND",
        "--kind",
    ),
]
Orders = Annotated[
    list[str] | None, option("Give a category's levels, lowest first.", "COL=A,B,C", "--order")
]
Drop = Annotated[list[str] | None, option("Leave a column out. May be repeated.", "COL")]
Seed = Annotated[int, option("Seed for all that is random (default 0).", "N", min=0, max=2**31)]
Report = Annotated[Path | None, option("The HTML report (default: named after DATA).", "FILE")]
Json = Annotated[bool, option("Print only a summary, as JSON.", None, "--json")]


def read_options(
    sheet: str | None,
    encoding: str | None,
    separator: str | None,
    decimal: str | None,
    dates: str | None,
    expected: Sequence[str] = (),
) -> "ReadOptions":
    from briskit.tables import ReadOptions

    separator = "\t" if separator in ("tab", r"\t") else separator
    if separator is not None and not (len(separator) == 1 and separator.isascii()):
        raise ValueError(f"--separator takes one character, or tab, and not {separator!r}.")
    mark = decimal and {"point": ".", "comma": ","}[decimal]
    day_first = None if dates is None else dates == "day-first"
    return ReadOptions(sheet, encoding, separator, mark, day_first, expected)


def column_options(
    kinds: list[str] | None, orders: list[str] | None, drop: list[str] | None
) -> "ColumnOptions":
    from briskit.tables import ColumnOptions

    def pairs(flag: str, settings: list[str] | None) -> dict[str, str]:
        for setting in settings or ():
            if "=" not in setting:
                raise ValueError(f"{flag} takes COLUMN=VALUE, and not {setting!r}.")
        return dict(setting.split("=", 1) for setting in settings or ())

    return ColumnOptions(
        {name: kind.strip().lower() for name, kind in pairs("--kind", kinds).items()},
        {name: levels.split(",") for name, levels in pairs("--order", orders).items()},
        drop or [],
    )


def named_after(data: Path, ending: str) -> Path:
    """A file in the current folder, such as houses.brisk for data/houses.csv.gz."""
    return Path((data.resolve().name.partition(".")[0] or "briskit") + ending)


def unused(path: Path) -> Path:
    """The name, or one like it, that no file has: a table of that name may be the user's own."""
    numbered = (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(2))
    return next(name for name in itertools.chain([path], numbered) if not name.exists())


def check_outputs(outputs: Sequence[Path | None], inputs: Sequence[Path]) -> None:
    """Fail before the work, not after it, if a result would be lost or would destroy an input."""
    taken = [path.resolve() for path in inputs]
    for path in filter(None, outputs):
        target = path.resolve()
        if any(target == o or (path.exists() and o.exists() and target.samefile(o)) for o in taken):
            raise ValueError(
                f"{path} is already an input or output of this command. Choose another name."
            )
        if path.is_dir():
            raise ValueError(f"{path} is a folder. Give the name of a file.")
        if path.is_char_device() or path.is_fifo():
            continue
        if path.exists() and any(folder in target.parents for folder in taken):
            raise ValueError(f"{path} is among the input files. Choose another name.")
        if not target.parent.is_dir():
            raise ValueError(f"Cannot write {path}: the folder {path.parent} does not exist.")
        if not os.access(target if path.exists() else target.parent, os.W_OK):
            raise ValueError(f"Cannot write {path}: permission denied.")
        taken.append(target)


def check_replaceable(path: Path, signature: bytes, kind: str) -> None:
    """A model or a report replaces only an earlier one, which `signature` near its start marks."""
    if path.is_file() and path.stat().st_size:
        with path.open("rb") as file:
            if signature not in file.read(512):
                raise ValueError(f"{path} exists and is not a briskit {kind}. Choose another name.")


def command_line() -> str:
    return shlex.join(["briskit", *sys.argv[1:]])
