from briskit.tables._cells import as_labels, as_text, find_column
from briskit.tables._folders import is_table_part, read_text_folder
from briskit.tables._kinds import case_matters, guess_kind, words_of
from briskit.tables._notation import Notation
from briskit.tables._reading import TooLargeError, read_chunks, read_table
from briskit.tables._schema import Column, ColumnOptions, Schema
from briskit.tables._source import ReadOptions
from briskit.tables._writing import check_table_name, with_columns, write_table

__all__ = [
    "Column",
    "ColumnOptions",
    "Notation",
    "ReadOptions",
    "Schema",
    "TooLargeError",
    "as_labels",
    "as_text",
    "case_matters",
    "check_table_name",
    "find_column",
    "guess_kind",
    "is_table_part",
    "read_chunks",
    "read_table",
    "read_text_folder",
    "with_columns",
    "words_of",
    "write_table",
]
