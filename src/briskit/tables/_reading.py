"""One way in for every format of table, whole or in chunks."""

import io
import json
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from briskit._runtime.folders import visible_files
from briskit._runtime.memory import memory_limit
from briskit.tables import _layout, _source
from briskit.tables._cells import fold_name
from briskit.tables._delimited import read_delimited
from briskit.tables._folders import is_table_part
from briskit.tables._source import MAX_ROW_BYTES, ReadOptions, check_width

_CELLS_IN_A_CHUNK = 2**21
_MEMORY_PER_BYTE = 6  # training needs several times the size of a table's cells
_UNPACKING_ERRORS = EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, pa.ArrowException


class TooLargeError(ValueError):
    """A table would not fit in memory."""


def read_chunks(
    path: str | PathLike[str], options: ReadOptions | None = None
) -> Iterator[pd.DataFrame]:
    """The rows of a file, or of a folder of like files, some megabytes at a time.

    Text keeps its cells as written. A chunk's index holds row numbers, and its ``attrs`` say how
    the file was read ("format", "notes") and how it writes numbers and dates.
    """
    options = options or ReadOptions()
    columns = None
    for file in _files(Path(path)):
        facts: dict[str, Any] = {"notes": [], "decimal": options.decimal}
        facts["day_first"] = options.day_first
        try:
            for chunk in _reader(file)(file, options, facts):
                columns = chunk.columns if columns is None else columns
                chunk = _conforming(chunk, columns, sparse=_reader(file) is _read_json_lines)
                chunk.attrs = facts
                yield chunk
        except (*_UNPACKING_ERRORS, OSError) as error:
            if getattr(error, "errno", None):
                raise
            raise ValueError(f"{file} is cut short or damaged: {error}") from error
        except (ValueError, LookupError) as error:
            raise ValueError(f"Cannot read {file}. {error}") from error
    if columns is None:
        raise ValueError(f"{path} has no rows of data.")


def _conforming(chunk: pd.DataFrame, columns: pd.Index, sparse: bool) -> pd.DataFrame:
    """A chunk with the columns of the first. Only `sparse` records may leave some out."""
    if chunk.columns.equals(columns):
        return chunk
    known = {fold_name(name): name for name in columns if name not in chunk}
    chunk = chunk.rename(
        columns=lambda name: known.get(fold_name(name), name) if name not in columns else name
    )
    if len(extra := chunk.columns.difference(columns)):
        raise ValueError(f"Column {extra[0]!r} is not in the first rows or file.")
    if len(missing := columns.difference(chunk.columns)) and not sparse:
        raise ValueError(f"It lacks column {missing[0]!r}, which the first file has.")
    return chunk.reindex(columns=columns)


def read_table(path: str | PathLike[str], options: ReadOptions | None = None) -> pd.DataFrame:
    """All the rows of `read_chunks`, or `TooLargeError` if they would not fit in memory."""
    room = memory_limit() / _MEMORY_PER_BYTE
    too_large = TooLargeError(f"{path} is too large for {memory_limit() / 2**30:.1f} GB of memory.")
    if sum(file.stat().st_size for file in _files(Path(path))) > room:
        raise too_large
    chunks = []
    for chunk in read_chunks(path, options):
        chunks.append(chunk)
        room -= chunk.memory_usage(deep=True).sum()
        if room < 0:
            raise too_large
    table = pd.concat(chunks)
    table.attrs = chunks[-1].attrs
    return table


def _files(path: Path) -> list[Path]:
    if path.is_fifo():
        raise ValueError(f"{path} is a pipe. Save the table to a file first.")
    return list(filter(is_table_part, visible_files(path))) if path.is_dir() else [path]


def _reader(path: Path) -> Any:
    suffix = _source.format_suffix(path)
    if suffix in _source.WORKBOOKS:
        return _read_workbook
    if suffix in _source.PARQUET:
        return _read_parquet
    return _read_json_lines if suffix in (*_source.JSON_LINES, ".json") else read_delimited


def _seekable(path: Path) -> Any:
    """The file itself or, if it is compressed, its unpacked bytes."""
    if path.suffix.lower() not in _source.UNPACKERS:
        return path.open("rb")
    with _source.open_unpacked(path) as stream:
        content = io.BytesIO()
        while block := stream.read(MAX_ROW_BYTES):
            content.write(block)
            _check_unpacked_size(content.tell())
    content.seek(0)
    return content


def _check_unpacked_size(n_bytes: int) -> None:
    if n_bytes > _source.MAX_WORKBOOK_BYTES:
        raise ValueError(f"It unpacks to over the limit of {_source.MAX_WORKBOOK_BYTES >> 30} GB.")


def _numbered(frame: pd.DataFrame, first: int) -> pd.DataFrame:
    check_width(frame.shape[1])
    frame = frame.set_axis(_layout.column_names(frame.columns), axis="columns")
    return frame.set_axis(range(first, first + len(frame)))


def _read_parquet(path: Path, _: ReadOptions, facts: dict[str, Any]) -> Iterator[pd.DataFrame]:
    from pyarrow import parquet

    facts["format"] = "Parquet"
    with _seekable(path) as stream:
        file = parquet.ParquetFile(stream, pre_buffer=False)
        names = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
        check_width(len(names))
        first = 1
        for batch in file.iter_batches(_CELLS_IN_A_CHUNK // max(8, len(names)), columns=names):
            # Whole numbers with gaps would otherwise become floats, and long ones lose digits.
            chunk = batch.to_pandas(ignore_metadata=True, types_mapper=_exact_integers)
            yield _numbered(chunk, first)
            first += len(batch)


def _exact_integers(arrow_type: pa.DataType) -> Any:
    return pd.ArrowDtype(arrow_type) if pa.types.is_integer(arrow_type) else None


def _read_json_lines(
    path: Path, options: ReadOptions, facts: dict[str, Any]
) -> Iterator[pd.DataFrame]:
    facts["format"] = "JSON Lines"
    with io.TextIOWrapper(_source.open_unpacked(path), options.encoding or "utf-8-sig") as stream:
        records, n_bytes, first = [], 0, 1
        for number, line in enumerate(iter(lambda: stream.readline(MAX_ROW_BYTES), ""), 1):
            if line.strip():
                records.append(_json_record(line, number))
                n_bytes += len(line)
            if n_bytes > MAX_ROW_BYTES:
                yield _numbered(_json_frame(records), first)
                records, n_bytes, first = [], 0, first + len(records)
        if records:
            yield _numbered(_json_frame(records), first)


def _json_record(line: str, number: int) -> dict[str, Any]:
    try:
        if isinstance(record := json.loads(line), dict):
            return record
    except (ValueError, RecursionError):
        pass
    raise ValueError(f"Line {number} is not one JSON object, as JSON Lines requires.")


def _json_frame(records: list[dict[str, Any]]) -> pd.DataFrame:
    """Nested objects become columns with dotted names."""
    records = [dict(_flattened(record, "")) for record in records]
    names = dict.fromkeys(name for record in records for name in record)
    check_width(len(names))
    cells = {name: np.fromiter((record.get(name) for record in records), object) for name in names}
    return pd.DataFrame({name: _typed(column) for name, column in cells.items()})


def _flattened(record: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for name, value in record.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _typed(cells: np.ndarray) -> Any:
    """Arrow's types keep every digit of whole numbers with gaps. Mixed cells stay as they are."""
    try:
        return pa.array(cells).to_pandas(types_mapper=_exact_integers)
    except (pa.ArrowException, OverflowError):
        return cells


def _read_workbook(
    path: Path, options: ReadOptions, facts: dict[str, Any]
) -> Iterator[pd.DataFrame]:
    from python_calamine import CalamineError, CalamineWorkbook

    with _seekable(path) as stream:
        if zipfile.is_zipfile(stream):
            _check_unpacked_size(sum(part.file_size for part in zipfile.ZipFile(stream).infolist()))
        stream.seek(0)
        try:
            name, rows = _choose_sheet(CalamineWorkbook.from_filelike(stream), options)
        except CalamineError as error:
            raise ValueError(f"It is not a workbook, or is damaged or locked: {error}") from error
    top = [[_cell_text(cell) for cell in row] for row in rows[: _layout.TOP_ROWS]]
    n_above = _layout.find_header(top, options.expected)
    facts["format"] = f"sheet {name!r} of a workbook, header in row {n_above + 1}"
    # Typed cells are written out in plain notation, so that one set of rules reads all tables.
    columns = [_column_text(cells[1:]) for cells in zip(*rows[n_above:], strict=True)]
    chunk = _numbered(
        pd.DataFrame(dict(enumerate(columns)), dtype=str).set_axis(top[n_above], axis=1),
        n_above + 2,
    )
    facts["decimal"] = options.decimal or "."
    yield from _layout.data_rows([chunk], top[n_above], facts["notes"])


def _cell_text(cell: Any) -> str:
    return repr(cell).removesuffix(".0") if type(cell) is float else str(cell)


def _column_text(cells: tuple[Any, ...]) -> list[str]:
    """Beside text with decimal commas, a typed 1.234 gets a zero, or it would be thousands."""
    has_commas = any(type(cell) is str and "," in cell for cell in cells)
    return [
        text + "0" * (has_commas and type(cell) is float and text[-4:-3] == "." and "e" not in text)
        for cell, text in zip(cells, map(_cell_text, cells), strict=True)
    ]


def _choose_sheet(workbook: Any, options: ReadOptions) -> tuple[str, list[list[Any]]]:
    """The named sheet, or else the only one that has data, or the expected columns."""
    names = workbook.sheet_names
    listed = ", ".join(map(repr, names))
    if options.sheet is not None:
        named = [name for name in names if fold_name(name) == fold_name(options.sheet)]
        if not named:
            raise ValueError(f"There is no sheet {options.sheet!r}. The sheets are {listed}.")
        names = named
    opened = {name: workbook.get_sheet_by_name(name, load_merged_cells=False) for name in names}
    sheets = {name: sheet for name, sheet in opened.items() if sheet.height}
    if len(sheets) > 1:
        wanted = set(map(fold_name, options.expected))
        tops = {name: sheet.to_python(nrows=30) for name, sheet in sheets.items()}
        found = [n for n in sheets if any(wanted & set(map(fold_name, row)) for row in tops[n])]
        if len(found) != 1:
            raise ValueError(f"Choose one of the sheets {listed} with --sheet.")
        sheets = {found[0]: sheets[found[0]]}
    for name, sheet in sheets.items():
        check_width(sheet.width)
        return name, sheet.to_python(skip_empty_area=False)
    raise ValueError("The file is empty.")
