"""Folders as data: the parts of one table, or a text file for each row."""

from os import PathLike
from pathlib import Path

import pandas as pd

from briskit._runtime.folders import subfolder_of, visible_files
from briskit.tables._delimited import guess_encoding
from briskit.tables._source import JSON_LINES, PARQUET, format_suffix


def is_table_part(file: Path) -> bool:
    return format_suffix(file) in (".csv", ".tsv", *PARQUET, *JSON_LINES)


def read_text_folder(path: str | PathLike[str], encoding: str | None = None) -> pd.DataFrame:
    """A row for each ``.txt`` file at a path: "file", "label" (its subfolder) and "text"."""
    path, rows = Path(path), []
    folder, files = (path, visible_files(path)) if path.is_dir() else (path.parent, [path])
    for file in files:
        if file.suffix.lower() == ".txt":
            content = file.read_bytes()
            try:
                text = content.decode(encoding or guess_encoding(content)).removeprefix("\ufeff")
            except (ValueError, LookupError) as error:
                raise ValueError(f"Cannot read {file}. {error}") from error
            rows.append((file.relative_to(folder).as_posix(), subfolder_of(file, folder), text))
    table = pd.DataFrame(rows, range(1, len(rows) + 1), ["file", "label", "text"], str)
    table.attrs = {"format": "text files", "notes": []}
    return table
