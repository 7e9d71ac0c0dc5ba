import bz2
import gzip
import json
import lzma
import zipfile
from collections import Counter

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_equal

from briskit.tables import (
    Notation,
    ReadOptions,
    Schema,
    TooLargeError,
    _delimited,
    _reading,
    read_chunks,
    read_table,
    read_text_folder,
)

HEADER = ["city", "price", "sold", "note"]
ROWS = [
    ["北京", "1234.5", "2024-03-14", "a, b"],
    ["上海", "-2.25", "2024-01-02", ""],
    ["北京", "30000.75", "2023-12-25", 'say "hi"\ntwice'],
    ["上海", "", "2023-12-05", "z"],
    ["广州", "8", "2023-11-30", "z"],
    ["广州", "9", "2023-11-29", "z"],
]
FRAME = pd.DataFrame(ROWS, columns=HEADER)
CLEAN = FRAME.to_csv(index=False, lineterminator="\n")


def values(path, **options):
    frame = read_table(path, ReadOptions(**options))
    return Schema.infer(frame).read(frame, Notation(frame), Counter())


@pytest.fixture
def file(tmp_path):
    def write(content, name="table.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


@pytest.fixture
def expected(file):
    clean = values(file(CLEAN, "clean.csv"))
    assert_equal(clean["price"], [1234.5, -2.25, 30000.75, np.nan, 8, 9])
    assert clean["sold"][0] == 19796
    return clean


def rewritten(**columns):
    return FRAME.assign(**columns).to_csv(index=False, sep=";")


VARIANTS = {
    "tabs": FRAME.to_csv(index=False, sep="\t"),
    "pipes": FRAME.to_csv(index=False, sep="|"),
    "all quoted": FRAME.to_csv(index=False, quoting=1),
    "windows": FRAME.to_csv(index=False, lineterminator="\r\n").encode("utf-8-sig"),
    "gbk": CLEAN.encode("gbk"),
    "utf-16": CLEAN.encode("utf-16"),
    "separator line": "sep=;\n" + rewritten(),
    "title": "Sales,,,\nExported,2024-01-01,,\n\n" + CLEAN,
    "group names": "Where,,When,\n" + CLEAN,
    "units": CLEAN.replace("note\n", "note\n,EUR,,\n"),
    "ruled header": CLEAN.replace("note\n", "note\n---,-,,---\n"),
    "empty rows": CLEAN.replace("\n上海", "\n\n,,,\n  \n上海") + ",,,\n\n",
    "total": CLEAN + "Total,31250,,\n\nSource: the ledger\n",
    "named total": CLEAN + "Total 2024,31250,,\n",
    "subtotals": CLEAN.replace("\n广州,8", "\nSubtotal,31233,,\n广州,8") + "广州 total,17,,\n",
    "bare sum": CLEAN + ",31250,,\n",
    "repeated header": CLEAN.replace("\n广州,8", "\ncity,price,sold,note\n广州,8"),
    "short row": CLEAN.replace("2024-01-02,", "2024-01-02"),
    "empty last column": FRAME.assign(**{"": ""}).to_csv(index=False),
    "spaces": CLEAN.replace(',"a', ', "a').replace(",z", ",  Z "),
    "decimal commas": rewritten(price=["1.234,5", "-2,25", "30 000,75", "#N/A", "8", "9"]),
    "money": rewritten(price=["$1,234.50", "($2.25)", "$30,000.75", "?", "$8", "９"]),
    "day first": rewritten(sold=pd.to_datetime(FRAME.sold).dt.strftime("%d/%m/%Y")),
    "month first": rewritten(sold=pd.to_datetime(FRAME.sold).dt.strftime("%m/%d/%y")),
    "month names": rewritten(sold=pd.to_datetime(FRAME.sold).dt.strftime("%d %b %Y")),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_a_file_as_people_save_it_reads_like_a_clean_one(name, file, expected):
    assert_equal(values(file(VARIANTS[name])), expected)


def test_other_formats_read_alike(file, expected, tmp_path):
    for suffix, module in ((".gz", gzip), (".bz2", bz2), (".XZ", lzma)):
        assert_equal(values(file(module.compress(CLEAN.encode()), f"t.csv{suffix}")), expected)
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        archive.writestr("t.csv", CLEAN)
    assert_equal(values(tmp_path / "t.zip"), expected)

    typed = FRAME.assign(price=pd.to_numeric(FRAME.price), sold=pd.to_datetime(FRAME.sold))
    typed.to_parquet(tmp_path / "t.parquet")
    assert_equal(values(tmp_path / "t.parquet"), expected)
    lines = "\n".join(json.dumps(dict(zip(HEADER, row, strict=True))) for row in ROWS)
    assert_equal(values(file(lines, "t.jsonl")), expected)

    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        pd.DataFrame({"about": ["nothing"]}).to_excel(book, sheet_name="Notes", index=False)
        typed.to_excel(book, sheet_name="Sales", index=False, startrow=2, startcol=1)
    assert_equal(values(tmp_path / "t.xlsx", sheet="sales"), expected)
    assert_equal(values(tmp_path / "t.xlsx", expected=["price"]), expected)
    with pytest.raises(ValueError, match="'Notes', 'Sales' with --sheet"):
        read_table(tmp_path / "t.xlsx")


def test_a_typed_cell_of_a_workbook_is_never_taken_for_thousands(tmp_path):
    book = openpyxl.Workbook()
    for row in (["x"], [1.234], ["2,5"], [3.0]):
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    assert_equal(values(tmp_path / "t.xlsx")["x"], [1.234, 2.5, 3])


def test_valid_utf8_is_read_as_utf8(file):
    assert list(read_table(file("город,b\nМосва,1\nКазань,2\n"))) == ["город", "b"]


@pytest.mark.parametrize("cells", [["男", "女"] * 50, ["正常", "异常"] * 50, ["男"], ["北京"]])
def test_gbk_is_read_as_gbk(cells, file):
    content = "\n".join(["a,b", *(f"{cell},1" for cell in cells)]).encode("gbk")
    options = ReadOptions(likely_encoding="gb18030" if len(cells) == 1 else None)
    assert read_table(file(content), options)["a"].tolist() == cells


@pytest.mark.parametrize(
    "encoding, words",
    [
        ("big5", "城市 臺北市 高雄市 這個很好吃 送貨太慢了"),
        ("cp949", "도시 서울특별시 부산광역시 대구광역시 인천"),
        ("cp1251", "город Москва Казань Самара Пермь"),
        ("cp932", "都市 東京都 大阪府 さいたま市 ヨコハマ"),
        ("cp1252", "Größe München Köln Orléans Málaga"),
    ],
)
def test_a_legacy_encoding_is_guessed_and_shown(encoding, words, file):
    name, *cells = words.split()
    table = read_table(
        file("\n".join([f"{name},b", *(f"{c},1" for c in cells * 20)]).encode(encoding))
    )
    assert table[name].tolist() == cells * 20
    assert name in table.attrs["notes"][0]


def test_a_wide_table_keeps_its_rows_across_joined_blocks(file, monkeypatch):
    monkeypatch.setattr("briskit.tables._delimited.MAX_ROW_BYTES", 2**13)
    rows = [",".join([str(row)] * (600 - (row == 17))) for row in range(40)]
    table = read_table(file("\n".join([",".join(f"c{n}" for n in range(600)), *rows])))
    assert table["c0"].tolist() == list(map(str, range(40)))
    assert table.index[table["c599"] == ""].tolist() == [19]


def test_short_plain_columns_read_as_they_would_the_long_way(monkeypatch):
    spellings = ["1", "-20", "0", "1.5", "1.234", "007", "1e3", "2024.01", "", "NA", "1,5"]
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {f"c{n}": random.choice(random.choice(spellings, 3), 30) for n in range(300)}, dtype=str
    )
    frame.attrs["decimal"] = "."
    quick = Schema.infer(frame)
    monkeypatch.setattr("briskit.tables._notation._FEW_ROWS", 0)
    assert repr(quick) == repr(Schema.infer(frame))


def test_rows_that_only_look_like_units_or_totals_are_kept(file):
    assert len(read_table(file("quality,area\nGood,tbd\nPoor,80\nGood,70\nAverage,90\n"))) == 4
    assert len(read_table(file("loss,cost\nPartial,5\nTotal loss,80\nNone,0\nPartial,7\n"))) == 4


def test_long_whole_numbers_and_bytes_pass_through(file, tmp_path):
    assert read_table(file('{"id": 9007199254740993}\n{"x": 1}', "t.jsonl"))["id"][1] == 2**53 + 1
    pd.DataFrame({"blob": [b"\xff", b"\xfe"]}).to_parquet(tmp_path / "t.parquet")
    assert_equal(values(tmp_path / "t.parquet"), {"blob": [1, 0]})


def test_chunks_keep_the_rows_in_order_with_their_numbers(file, monkeypatch):
    monkeypatch.setattr(_delimited, "MAX_ROW_BYTES", 256)
    lines = [f"{i},x" + ",y" * (i % 7 != 0) for i in range(500)]
    chunks = list(read_chunks(file("\n".join(["a,b,c", *lines]))))
    table = pd.concat(chunks)
    assert len(chunks) > 5
    assert table["a"].tolist() == [str(i) for i in range(500)]
    assert table.index.tolist() == list(range(2, 502))
    assert "72 rows, from row 2, have fewer fields" in chunks[-1].attrs["notes"][0]


def test_a_last_row_that_only_looks_like_a_total_is_kept(file):
    assert len(read_table(file("firm,size,land\nShell,1,UK\nBP,2,UK\nTotal,3,France\n"))) == 3


@pytest.mark.parametrize(
    "content, name, message",
    [
        ("", "t.csv", "is empty"),
        ("a,b\n", "t.csv", "no rows"),
        ("1.5,2\n3,4\n", "t.csv", "Add a header"),
        ("a,b\n1,2\n1,2\n3,4,5\n", "t.csv", "Row 4 has 3 fields"),
        ('a,b,c\n1,"x,2\n1,y,2\n', "t.csv", "Row 2 opens a quote"),
        ('a,b,c\n1,2,"x\n1,2,y\n1,2,y\n1,2,y\n', "t.csv", "Row 2 opens a quote"),
        ('x,note\n1,a\n2,b\n4,"d\n\n5,e\n', "t.csv", "Row 4 opens a quote"),
        ('x\tnote\n1\t"so good\n2\tb\n3\tthe end"\n4\td\n', "t.tsv", "Row 2 opens a quote"),
        (bytes(range(256)) * 9 + bytes(900), "t.csv", "not text"),
        (gzip.compress(CLEAN.encode())[:-20], "t.csv.gz", "cut short"),
        ("a,b", "t.parquet", "damaged"),
        ("a,b", "t.xlsx", "not a workbook"),
        ('{"a": 1}\n[2]', "t.jsonl", "Line 2"),
        ("a," * 20_001 + "\n", "t.csv", "limit is 20,000"),
        ("a;b\n1.234;x\n2.500;y\n", "t.csv", "'a', '1.234' .* --decimal"),
        ("a\n01/02/2024\n03/04/2024\n", "t.csv", "'a', '01/02/2024' .* --dates"),
    ],
    ids=lambda value: str(value)[:15],
)
def test_a_bad_file_gets_a_message_that_names_the_cause(content, name, message, file):
    with pytest.raises(ValueError, match=message):
        values(file(content, name))


def test_options_and_other_columns_settle_what_is_ambiguous(file):
    text = "a;d\n1.234;01/02/1970\n2.500;03/02/1970\n"
    assert_equal(
        values(file(text), decimal=",", day_first=True), {"a": [1234, 2500], "d": [31, 33]}
    )
    text = "a;d;b;e\n1.234;01/02/1970;0,5;1/13/1970\n2.500;03/02/1970;1;1/14/1970\n"
    found = values(file(text))
    assert_equal([found["a"], found["d"]], [[1234, 2500], [1, 60]])


def test_a_table_past_the_memory_is_refused(file, monkeypatch):
    monkeypatch.setattr(_reading, "memory_limit", lambda: 60_000)
    with pytest.raises(TooLargeError, match="too large"):
        read_table(file(gzip.compress(b"a,b\n" + b"1,2\n" * 9000), "t.csv.gz"))


def test_folders(tmp_path):
    for name, content in {"good/1.txt": "très bien", "bad/2.TXT": "", "bad/.x.txt": "?"}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(content, encoding="utf-8")
    rows = read_text_folder(tmp_path).to_numpy().tolist()
    assert rows == [["bad/2.TXT", "bad", ""], ["good/1.txt", "good", "très bien"]]
    (tmp_path / "1.csv").write_text("a,b\n1,2\n")
    (tmp_path / "2.csv").write_text("B;a\n4;3\n")
    assert read_table(tmp_path).to_numpy().tolist() == [["1", "2"], ["3", "4"]]
    (tmp_path / "3.csv").write_text("a\n5\n")
    with pytest.raises(ValueError, match=r"3\.csv.* lacks column 'b'"):
        read_table(tmp_path)


def test_damaged_text_never_gets_past_a_clear_error(file):
    generator, sources = np.random.default_rng(0), list(VARIANTS.values())
    outcomes = Counter()
    for trial in range(60):
        source = sources[trial % len(sources)]
        content = bytearray(source.encode() if isinstance(source, str) else source)
        for position in generator.integers(len(content), size=4):
            content[position] = generator.choice(list(b'",;\n\r\0\xff.-0/'))
        try:
            outcomes[type(values(file(bytes(content))))] += 1
        except ValueError as error:
            outcomes[type(error)] += 1
    assert outcomes.keys() == {dict, ValueError}
