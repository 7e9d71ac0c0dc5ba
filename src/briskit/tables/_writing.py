"""Writing a table, in chunks, so that no cell can act as a spreadsheet formula."""

import bz2
import contextlib
import gzip
import lzma
import sys
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from briskit._runtime.files import replacing
from briskit.tables._cells import as_text
from briskit.tables._source import JSON_LINES, PARQUET, UNPACKERS, format_suffix

_PACKERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_FORMULA = r"^\s*[=+\-@＝＋－＠]"
_HARMLESS = r"^(-[\d.]+([eE][+\-]?\d+)?|\w[\w .+\-]*|)$"
_SIGNED_NUMBER = r"^\s*[+\-][\d.,' %$€£¥]*([eE][+\-]?\d+)?$"


def check_table_name(path: str | PathLike[str]) -> None:
    """Raise if the extension promises a format that cannot be written."""
    path = Path(path)
    can_pack = path.suffix.lower() not in UNPACKERS.keys() - _PACKERS.keys()
    if not can_pack or format_suffix(path) not in (
        "",
        ".csv",
        ".tsv",
        ".txt",
        *JSON_LINES,
        *PARQUET,
    ):
        raise ValueError(
            f"Cannot write {path.name}. Use .csv, .tsv, .jsonl or .parquet, and .gz, .bz2 or .xz."
        )


def with_columns(frame: pd.DataFrame, added: pd.DataFrame) -> pd.DataFrame:
    """A frame and then new columns. An old column of the same name is kept, as ``input_<name>``."""
    renamed = {}
    for name in frame.columns.intersection(added.columns):
        renamed[name] = f"input_{name}"
        while renamed[name] in frame:
            renamed[name] = f"input_{renamed[name]}"
    parts = frame.rename(columns=renamed), added
    return pd.concat([part.reset_index(drop=True) for part in parts], axis="columns")


def write_table(chunks: Iterable[pd.DataFrame], path: str | PathLike[str] | None) -> None:
    """Write the format that the extension names, or CSV; with no path, to standard output."""
    if path is None:
        _write_delimited(chunks, sys.stdout.buffer, ",")
        return
    check_table_name(path)
    suffix = format_suffix(Path(path))
    pack = _PACKERS.get(Path(path).suffix.lower(), lambda file, _: contextlib.nullcontext(file))
    with replacing(path) as file, pack(file, "wb") as stream:
        if suffix in PARQUET:
            _write_parquet(chunks, stream)
        elif suffix in JSON_LINES:
            for chunk in chunks:
                options = {"force_ascii": False, "date_format": "iso", "double_precision": 15}
                stream.write(chunk.to_json(orient="records", lines=True, **options).encode())
        else:
            _write_delimited(chunks, stream, "\t" if suffix == ".tsv" else ",")


def _write_parquet(chunks: Iterable[pd.DataFrame], stream: Any) -> None:
    from pyarrow import parquet

    with contextlib.ExitStack() as stack:
        writer = None
        for chunk in chunks:
            mixed = [name for name, dtype in chunk.dtypes.items() if dtype == "object"]
            chunk = chunk.astype(dict.fromkeys(mixed, "string"))
            table = pa.Table.from_pandas(chunk, writer and writer.schema, preserve_index=False)
            writer = writer or stack.enter_context(parquet.ParquetWriter(stream, table.schema))
            writer.write_table(table)


def _fields(column: pd.Series, separator: str) -> pa.Array:
    """Cells as CSV fields. An apostrophe before a would-be formula makes it text."""
    if column.dtype.kind in "fiu":
        return pc.cast(pa.array(column), pa.large_string()).fill_null("")
    cells = as_text(column).fill_null("")
    if pc.all(pc.match_substring_regex(cells, _HARMLESS)).as_py():
        return cells
    cells = cells.dictionary_encode()
    text = cells.dictionary
    live = pc.and_not(*(pc.match_substring_regex(text, p) for p in (_FORMULA, _SIGNED_NUMBER)))
    text = pc.if_else(live, pc.utf8_replace_slice(text, 0, 0, "'"), text)
    # Semicolons and tabs are quoted too, as a spreadsheet may take either for the separator.
    special = pc.match_substring_regex(text, f'[{separator};\t"\r\n]')
    quoted = pc.replace_substring_regex(
        pc.replace_substring(text, '"', '""'), r"(?s)^(.*)$", r'"\1"'
    )
    return pc.if_else(special, quoted, text).take(cells.indices)


def _write_delimited(chunks: Iterable[pd.DataFrame], stream: Any, separator: str) -> None:
    for number, chunk in enumerate(chunks):
        if number == 0:
            names = _fields(pd.Series(chunk.columns, dtype=str), separator).to_pylist()
            stream.write(f"{separator.join(names)}\n".encode())
        fields = [_fields(column, separator) for _, column in chunk.items()]
        lines = pc.binary_join_element_wise(*fields, pa.scalar(separator, pa.large_string()))
        stream.write("\n".join([*lines.to_pylist(), ""]).encode())
