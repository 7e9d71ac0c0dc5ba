"""Delimited text: CSV, TSV and their kin."""

import codecs
import contextlib
import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import charset_normalizer
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from briskit.tables import _layout
from briskit.tables._source import MAX_ROW_BYTES, ReadOptions, check_width, open_unpacked

SEPARATORS = {"\t": "tab", ";": "semicolon", "|": "pipe", ",": "comma"}
_UNICODE = ["utf_8", "utf_16", "utf_32", "utf_16_le"]
# With a handicap for each, since a few words often read equally well in several.
_LEGACY = {"cp1252": 0, "gb18030": 0, "big5": 0.01, "cp932": 0.011, "cp1251": 0.02, "cp949": 0.02}
_COLUMNS_FOR_A_BLOCK, _MAX_BLOCKS = 500, 16
_ENCODING_ADVICE = "Give its encoding with --encoding."


def guess_encoding(content: bytes, likely: str | None = None) -> str:
    """`likely` is an encoding that is known to be in use, such as that of the training file."""
    legacy = [likely] if likely and not likely.startswith("utf") else list(_LEGACY)
    matches = charset_normalizer.from_bytes(content, cp_isolation=_UNICODE + legacy, threshold=10)
    if not matches:
        raise ValueError(f"The file is not text in a usual encoding. {_ENCODING_ADVICE}")
    # Bytes that are valid UTF-8 are so by design, however they score in another encoding.
    is_utf8 = b"\0" not in content[:4] and any("utf_8" in m.could_be_from_charset for m in matches)
    best = min(matches, key=lambda m: m.chaos - 0.3 * m.coherence + _LEGACY.get(m.encoding, 0))
    return "utf_8" if is_utf8 else best.encoding


def _top_rows(head: str, separator: str) -> list[list[str]]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES))
    reader = csv.reader(io.StringIO(head, newline=""), delimiter=separator)
    return list(itertools.islice(reader, _layout.TOP_ROWS))


def _guess_separator(head: str) -> str:
    """The separator that cuts the most rows into one same number of fields."""
    if head.lower().startswith("sep=") and head[4:5] in SEPARATORS:  # a hint for Excel
        return head[4]

    def regularity(separator: str) -> float:
        widths = [len(row) for row in _top_rows(head, separator) if "".join(row).strip()]
        several = Counter(width for width in widths if width > 1)
        return max(several.values()) / len(widths) if several.total() >= len(widths) / 2 > 0 else 0

    best = max(SEPARATORS, key=regularity)
    return best if regularity(best) else ","


def read_delimited(
    path: Path, options: ReadOptions, facts: dict[str, Any]
) -> Iterator[pd.DataFrame]:
    """Chunks of cells as text. What is learned about the file goes in `facts`."""
    with open_unpacked(path) as stream:
        content = stream.read(MAX_ROW_BYTES)
    if len(content) == MAX_ROW_BYTES:  # cut between lines, not inside a character
        content = content[: max(content.rfind(b"\n"), content.rfind(b"\r"), 0)]
        if not content:
            raise ValueError(f"The first row is longer than the limit of {MAX_ROW_BYTES >> 20} MB.")
    encoding = codecs.lookup(
        options.encoding or guess_encoding(content, options.likely_encoding)
    ).name
    with _naming_bad_bytes(encoding):
        head = content.decode(encoding).removeprefix("\ufeff")
    if head.count("\0") > len(head) / 20:
        raise ValueError(f"The file is not text, or not {encoding}. {_ENCODING_ADVICE}")
    separator = options.separator or _guess_separator(head)
    rows = _top_rows(head, separator)
    if rows and "".join(rows[0]).lower().startswith("sep="):
        rows[0] = []
    n_above = _layout.find_header(rows, options.expected)
    header = [cell.strip().removeprefix('"').removesuffix('"') for cell in rows[n_above]]
    check_width(len(header))

    is_guess = encoding in _LEGACY and not (options.encoding or encoding == options.likely_encoding)
    if is_guess and (word := re.search(r"\w{0,8}[^\0-\x7f]\w{0,8}", head)):
        facts["notes"].append(f"If {word[0]!r} looks garbled, give the encoding with --encoding.")
    facts["separator"], facts["encoding"] = separator, encoding
    style = SEPARATORS.get(separator, repr(separator))
    facts["format"] = f"{style}-separated {encoding.upper()} text, header in row {n_above + 1}"
    with open_unpacked(path) as stream, _naming_bad_bytes(encoding):
        chunks = _split(
            stream, encoding, separator, _layout.column_names(header), n_above + 1, facts["notes"]
        )
        yield from _layout.data_rows(chunks, header, facts["notes"])


@contextlib.contextmanager
def _naming_bad_bytes(encoding: str) -> Iterator[None]:
    try:
        yield
    except (UnicodeError, pa.ArrowInvalid) as error:
        if "straddl" in str(error):
            limit = MAX_ROW_BYTES >> 20
            raise ValueError(f"A row passes the limit of {limit} MB, or a quote is open.") from None
        if isinstance(error, UnicodeError) or "UTF8" in str(error):
            raise ValueError(f"The file is not all {encoding}. {_ENCODING_ADVICE}") from None
        raise


class _Watched(io.RawIOBase):
    """A stream that notes how it ends: Arrow reads to the end in silence if a quote stays open."""

    def __init__(self, stream: Any) -> None:
        self.stream, self.ends_with_quote = stream, False

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        block = self.stream.read(size)
        if ending := block[-64:].rstrip(b"\r\n\0 "):
            self.ends_with_quote = ending.endswith(b'"')
        return block


def _joined(batches: Any) -> Iterator[pa.Table]:
    """Each column of a chunk has a fixed cost, so a wide table's chunks are several blocks."""
    count = min(1 + len(batches.schema) // _COLUMNS_FOR_A_BLOCK, _MAX_BLOCKS)
    while blocks := list(itertools.islice(batches, count)):
        yield pa.Table.from_batches(blocks).combine_chunks()


def _split(
    stream: Any, encoding: str, separator: str, names: list[str], n_skipped: int, notes: list[str]
) -> Iterator[pd.DataFrame]:
    """Rows as Arrow splits them, with those of another width padded and put back in place."""
    ragged: list[tuple[int, str]] = []

    def set_aside(row: Any) -> str:
        ragged.append((row.number, row.text))
        return "skip"

    batches = arrow_csv.open_csv(
        source := _Watched(stream),
        arrow_csv.ReadOptions(
            use_threads=False, block_size=MAX_ROW_BYTES, column_names=names, encoding=encoding
        ),
        arrow_csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
    )
    next_number, last_row = 1, None
    short: list[int] = []
    for batch in itertools.chain(_joined(batches), [batches.schema.empty_table()]):
        n_ragged = 0
        while n_ragged < len(ragged) and ragged[n_ragged][0] <= next_number + len(batch) + n_ragged:
            n_ragged += 1
        odd_rows, ragged[:n_ragged] = dict(ragged[:n_ragged]), []
        numbers = np.arange(next_number, next_number + len(batch) + n_ragged)
        next_number += len(numbers)
        chunk = batch.to_pandas().set_axis(numbers[~np.isin(numbers, list(odd_rows))])
        _check_quotes(batch, chunk.index, separator)
        odd_rows = {number: text for number, text in odd_rows.items() if number > n_skipped}
        short += [n for n, text in odd_rows.items() if 0 < text.count(separator) < len(names) - 1]
        if odd_rows:
            cells = [_fit_row(n, text, separator, len(names)) for n, text in odd_rows.items()]
            chunk = pd.concat([chunk, pd.DataFrame(cells, list(odd_rows), names, str)]).sort_index()
        last_row = last_row if chunk.empty else chunk.iloc[-1]
        yield chunk.iloc[chunk.index.searchsorted(n_skipped, "right") :]
    if last_row is not None and "\n" in last_row.iloc[-1] and not source.ends_with_quote:
        raise _open_quote(last_row.name)
    if short:
        notes.append(
            f"{len(short):,} rows, from row {short[0]}, have fewer fields than the header. "
            "Their last columns were read as missing."
        )


def _open_quote(number: int) -> ValueError:
    return ValueError(f'Row {number} opens a quote (") and does not close it.')


def _fit_row(number: int, text: str, separator: str, width: int) -> list[str]:
    if text.count('"') % 2 and "\n" in text:
        raise _open_quote(number)
    rows = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    cells = next(rows, [])
    if "".join(cells[width:]).strip():
        raise ValueError(
            f"Row {number} has {len(cells)} fields, but the header has {width}. A value that "
            f"holds {separator!r} needs quotes; or give the right separator with --separator."
        )
    return cells[:width] + [""] * (width - len(cells))


def _check_quotes(batch: Any, numbers: pd.Index, separator: str) -> None:
    """A stray quote swallows the rows below it into one cell, which then looks like a table."""
    n_separators = batch.num_columns - 1
    for column in batch.columns if n_separators else ():
        for row in pc.indices_nonzero(pc.match_substring(column, "\n")).to_pylist():
            lines = [line for line in column[row].as_py().splitlines()[1:] if line.strip()]
            n_regular = sum(line.count(separator) == n_separators for line in lines)
            evidence = n_regular * n_separators * (4 if separator == "\t" else 1)  # rare in prose
            if evidence >= 4 and n_regular >= max(2, 0.8 * (len(lines) - 1)):
                raise _open_quote(numbers[row])
