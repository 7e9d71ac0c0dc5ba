"""Tables as people really save them: reading, typing the columns, and writing.

Reading gives a DataFrame of cells as they were written. A `Schema` then says what each column
is, and turns the cells of that or any later table into numbers, category codes and text.
"""

from briskit.tables._cells import as_labels, as_text, find_column, fold_name, is_blank
from briskit.tables._notation import Notation
from briskit.tables._reading import TooLargeError, read_chunks, read_table, read_text_folder
from briskit.tables._schema import Column, ColumnOptions, Schema
from briskit.tables._source import ReadOptions
from briskit.tables._writing import check_table_name, write_table

__all__ = [
    "Column",
    "ColumnOptions",
    "Notation",
    "ReadOptions",
    "Schema",
    "TooLargeError",
    "as_labels",
    "as_text",
    "check_table_name",
    "find_column",
    "fold_name",
    "is_blank",
    "read_chunks",
    "read_table",
    "read_text_folder",
    "write_table",
]
