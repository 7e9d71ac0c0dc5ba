"""Folders as data: the parts of one table, or a text file for each row."""

from os import PathLike
from pathlib import Path

import pandas as pd

from briskit.tables._delimited import guess_encoding
from briskit.tables._source import JSON_LINES, PARQUET, format_suffix


def visible_files(folder: Path) -> list[Path]:
    """The files at any depth, in order, without those that systems and tools leave about."""

    def is_visible(file: Path) -> bool:
        parts = file.relative_to(folder).parts
        return file.is_file() and not any(part.startswith((".", "__MACOSX")) for part in parts)

    return sorted(filter(is_visible, folder.rglob("*")))


def is_table_part(file: Path) -> bool:
    return format_suffix(file) in (".csv", ".tsv", *PARQUET, *JSON_LINES)


def subfolder_of(file: Path, folder: Path) -> str:
    """The name of the folder's child that holds the file; empty for a file at the top."""
    parts = file.relative_to(folder).parts
    return parts[0] if len(parts) > 1 else ""


def read_text_folder(path: str | PathLike[str], encoding: str | None = None) -> pd.DataFrame:
    """A row for each ``.txt`` file in a folder: "file", "label" (its subfolder) and "text"."""
    folder, rows = Path(path), []
    for file in visible_files(folder):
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
