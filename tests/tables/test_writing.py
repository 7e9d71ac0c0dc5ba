import csv

import pandas as pd
import pytest

from briskit.tables import read_table, with_columns, write_table

FRAME = pd.DataFrame({"code": ["007", 'a,"b"\nc', "é"], "x": [0.1, -2.5, 1e-19]})


@pytest.mark.parametrize("name", ["t.csv", "t.tsv", "t.csv.gz", "t.parquet", "t.jsonl"])
def test_what_is_written_reads_back(name, tmp_path):
    write_table([FRAME[:2], FRAME[2:]], tmp_path / name)
    assert read_table(tmp_path / name).astype({"x": float}).to_dict("list") == FRAME.to_dict("list")


def test_no_cell_or_name_is_a_formula(tmp_path):
    cells = ["=1+1", "@SUM(A1)", "+cmd|x", " -2+3", "a;=1", "-5", "-1,5 %", "-"]
    write_table([pd.DataFrame({"=name": cells})], tmp_path / "t.csv")
    text = (tmp_path / "t.csv").read_text()
    written = [row[0] for row in csv.reader(text.splitlines())]
    assert written == ["'=name", *(f"'{cell}" for cell in cells[:4]), *cells[4:]]
    assert '"a;=1"' in text


def test_a_failure_leaves_the_old_file_whole(tmp_path):
    def chunks():
        yield FRAME
        raise KeyboardInterrupt

    (tmp_path / "t.csv").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_table(chunks(), tmp_path / "t.csv")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("t.csv", "old")]


def test_an_input_column_is_never_replaced():
    table = with_columns(FRAME, pd.DataFrame({"x": [1, 2, 3]}))
    assert table.to_dict("list") == {
        "code": list(FRAME.code),
        "input_x": list(FRAME.x),
        "x": [1, 2, 3],
    }
