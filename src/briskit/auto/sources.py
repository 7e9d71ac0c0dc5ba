"""What a user can point a command at: a table, or a folder of tables, texts or images."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from briskit import tables
from briskit._runtime.folders import IMAGE_SUFFIXES, subfolder_of, visible_files
from briskit.auto._findings import listed
from briskit.tables import ReadOptions, Schema


def _content_of_file(file: Path) -> str | None:
    suffix = file.suffix.lower()
    if suffix in IMAGE_SUFFIXES:
        return "images"
    return "texts" if suffix == ".txt" else "table" if tables.is_table_part(file) else None


def content_of(path: Path) -> str:
    """ "table", "texts" or "images": for a folder, whichever most of its files are."""
    if not path.is_dir():
        return "images" if _content_of_file(path) == "images" else "table"
    counts = Counter(filter(None, map(_content_of_file, visible_files(path))))
    if not counts:
        raise ValueError(f"The folder {path} holds no tables, .txt files or images.")
    return counts.most_common(1)[0][0]


def list_images(path: Path) -> pd.DataFrame:
    """A row for each image: its "file", and the subfolder that it is in as "label"."""
    files = visible_files(path) if path.is_dir() else [path]
    files = [file for file in files if _content_of_file(file) == "images"]
    labels = [subfolder_of(file, path) for file in files]
    frame = pd.DataFrame({"file": list(map(str, files)), "label": labels}, range(1, len(files) + 1))
    frame.attrs = {"format": "images", "notes": []}
    return frame


def read_whole(path: Path, options: ReadOptions, advice: str = "") -> pd.DataFrame:
    """`advice` ends the message about a table that is too large for memory."""
    content = content_of(path)
    if content == "images":
        return list_images(path)
    if content == "texts":
        return tables.read_text_folder(path, options.encoding)
    try:
        return tables.read_table(path, options)
    except tables.TooLargeError as error:
        raise tables.TooLargeError(f"{error}{advice}") from None


def read_parts(path: Path, options: ReadOptions, schema: Schema) -> Iterator[pd.DataFrame]:
    """Rows for a model. To one that learned from text files, a .txt is a text and not a table."""
    knows_texts = [column.name for column in schema.columns] == ["file", "text"]
    if knows_texts and _content_of_file(path) == "texts":
        return iter([tables.read_text_folder(path, options.encoding)])
    if content_of(path) == "table":
        return tables.read_chunks(path, options)
    return iter([read_whole(path, options)])


def required_target(target: str | None, frame: pd.DataFrame | None = None) -> str:
    if target is None:
        columns = "" if frame is None else f" The columns are {listed(frame.columns, 12)}."
        raise ValueError(f"Say which column to predict with --target.{columns}")
    return target
