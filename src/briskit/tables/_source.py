"""A file's bytes: its format, its compression, and the limits on what is read."""

import bz2
import gzip
import lzma
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

MAX_COLUMNS = 20_000
MAX_ROW_BYTES = 2**22  # also the size of a chunk of text, of which Arrow reads 32 ahead
MAX_WORKBOOK_BYTES = 2**31  # unpacked

WORKBOOKS = ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"
PARQUET = ".parquet", ".pq"
JSON_LINES = ".jsonl", ".ndjson"


@dataclass(frozen=True)
class ReadOptions:
    """What a user can say about a file. Whatever is left out is worked out from the file."""

    sheet: str | None = None
    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None  # "." or ","
    day_first: bool | None = None
    expected: Sequence[str] = ()  # names that mark the header row
    likely_encoding: str | None = None  # of a file from the same source


def _only_member(path: Path, mode: str) -> Any:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.startswith("__MACOSX/")]
        files = [name for name in names if not name.endswith("/")]
        if len(files) != 1:
            raise ValueError(f"{path} holds {len(files)} files. Unpack the one to read.")
        return archive.open(files[0])


def _zstandard(path: Path, mode: str) -> Any:
    return pa.input_stream(path, compression="zstd")


UNPACKERS: dict[str, Callable[..., Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": _zstandard,
    ".zip": _only_member,
}


def open_unpacked(path: Path) -> Any:
    return UNPACKERS.get(path.suffix.lower(), open)(path, "rb")


def format_suffix(path: Path) -> str:
    """The extension that names the format, under that of any compression."""
    return (Path(path.stem) if path.suffix.lower() in UNPACKERS else path).suffix.lower()


def check_width(n_columns: int) -> None:
    if n_columns > MAX_COLUMNS:
        raise ValueError(f"The table has {n_columns:,} columns; the limit is {MAX_COLUMNS:,}.")
