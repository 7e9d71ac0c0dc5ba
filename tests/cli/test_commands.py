import json
import sys
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from briskit.auto import _search
from briskit.cli import main
from briskit.datasets import load_iris, make_blobs
from tests.support import run_python

HOSTILE = "<script>alert(1)</script> $x^$ [red]\x1b[2J"


@pytest.fixture
def briskit(tmp_path, monkeypatch, capfd):
    """Run the command in an empty folder; return its status, output and messages."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(_search, "_MAX_ROUNDS", 1)

    def run(line, status=0):
        monkeypatch.setattr(sys, "argv", ["briskit", *line.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capfd.readouterr()
        assert stop.value.code == status, err
        return out, err

    return run


@pytest.fixture
def iris(briskit):
    bunch = load_iris(as_frame=True)
    frame = bunch.data.assign(kind=np.array(["山鸢尾", "=cmd()", HOSTILE])[bunch.target])
    frame = frame.rename(columns={"petal width (cm)": HOSTILE})
    frame.to_csv("iris.csv", index=False)
    return frame


def page(name):
    """A report's tags and text, once it is known to need nothing from outside."""
    tags, texts = [], []

    class Reader(HTMLParser):
        def handle_starttag(self, tag, attributes):
            tags.append(tag)
            links = [value for key, value in attributes if key.endswith(("href", "src"))]
            assert all(link.startswith(("#", "data:")) for link in links)

        def handle_data(self, data):
            texts.append(data)

    Reader().feed(Path(name).read_text(encoding="utf-8"))
    assert "script" not in tags
    return tags, " ".join(texts)


def test_train_predict_and_evaluate(briskit, iris):
    out, err = briskit("train iris.csv --target KIND --model linear --time 1000")
    assert "classification with 3 classes" in out and "baseline" in out
    assert "comma-separated UTF-8" in err and "\x1b" not in out + err
    tags, text = page("iris.html")
    assert tags.count("svg") == 5
    assert "山鸢尾" in text and HOSTILE in text and "briskit train iris.csv" in text

    new = iris.iloc[::-1, ::-1].assign(code="007")
    new.to_csv("new.csv", index=False, sep=";", decimal=",", encoding="utf-16")
    briskit("predict iris.brisk new.csv --out out.csv")
    written = pd.read_csv("out.csv", dtype=str)
    classes = [HOSTILE, "=cmd()", "山鸢尾"]
    assert list(written) == [*new, "prediction", *(f"probability_{name}" for name in classes)]
    assert (written["code"] == "007").all() and "'=cmd()" in set(written["prediction"])
    assert (written["prediction"] == written["kind"]).mean() > 0.9
    assert briskit("predict iris.brisk new.csv")[0] == Path("out.csv").read_text(encoding="utf-8")

    summary = json.loads(briskit("evaluate iris.brisk new.csv --json")[0])
    assert summary["score"] < summary["baseline"]
    assert "Confusion matrix" in page("new-evaluation.html")[1]

    iris.iloc[:, 1:].to_csv("short.csv", index=False)
    before = Path("out.csv").read_bytes()
    assert "'sepal length (cm)'" in briskit("predict iris.brisk short.csv --out out.csv", 1)[1]
    assert "already an input" in briskit("predict iris.brisk new.csv --out ./new.csv", 1)[1]
    assert Path("out.csv").read_bytes() == before


def test_json_is_all_that_is_printed(briskit, iris):
    iris.rename(columns={"sepal length (cm)": "y"}).to_parquet("t.parquet")
    summary = json.loads(
        briskit("train t.parquet --target y --model knn --json --report r.html")[0]
    )
    assert list(summary) == [
        "task",
        "metric",
        "score",
        "interval",
        "baseline",
        "leaderboard",
        "findings",
    ]
    assert (summary["task"], summary["metric"]) == ("regression", "rmse")
    assert "Residuals" in page("r.html")[1]


@pytest.mark.parametrize(
    "line, message",
    [
        ("train iris.csv --target kinds", "Did you mean 'kind'?"),
        ("train iris.csv", "--target"),
        ("train absent.csv --target kind", "No such file or directory: absent.csv"),
        ("train iris.csv --target kind --out iris.csv", "already an input"),
        ("train iris.csv --target kind --out notes.txt", "not a briskit model"),
        ("train iris.csv --target kind --report notes.txt", "not a briskit report"),
        ("train iris.csv --target kind --out no/model.brisk", "does not exist"),
        ("train iris.csv --target kind --kind kind", "COLUMN=VALUE"),
        ("train iris.csv --target kind --encoding klingon", "klingon"),
        ("predict notes.txt iris.csv", "not a briskit model"),
        ("cluster iris.csv --out labels.xlsx", "Cannot write"),
        ("cluster iris.csv --out other.brisk", "Cannot write"),
        ("topics iris.csv", "--text"),
    ],
)
def test_an_error_is_one_line_and_changes_no_file(briskit, iris, line, message):
    Path("notes.txt").write_text("mine")
    before = {file: file.read_bytes() for file in Path().iterdir()}
    last_line = briskit(line, 1)[1].splitlines()[-1]
    assert last_line.startswith("Error: ") and message in last_line
    assert {file: file.read_bytes() for file in Path().iterdir()} == before


def test_explore(briskit, iris):
    assert "closest correlation is 0.96" in briskit("explore iris.csv")[0]
    assert page("iris-explore.html")[0].count("svg") == 7


@pytest.mark.parametrize("method", ["kmeans", "dbscan"])
def test_cluster(briskit, method):
    X, truth = make_blobs([150, 100, 50], centers=[[0, 0], [9, 0], [0, 9]], random_state=0)
    pd.DataFrame(X * [1, 1e6], columns=["a", "b"]).to_csv("blobs.csv", index=False)
    assert "Found 3 clusters" in briskit(f"cluster blobs.csv --method {method}")[0]
    assert (pd.read_csv("blobs-clusters.csv")["cluster"] == truth).mean() > 0.9
    assert "b averages" in page("blobs-clusters.html")[1]


def test_a_folder_of_texts(briskit):
    words = {
        "food": "rice soup bread spicy salty 米饭",
        "sport": "goal match team score coach 足球",
    }
    random = np.random.default_rng(0)
    for label, vocabulary in words.items():
        Path("texts", label).mkdir(parents=True)
        for i in range(40):
            text = " ".join(random.choice(vocabulary.split(), 9))
            Path("texts", label, f"{i}.txt").write_text(text, encoding="utf-8")
    assert json.loads(briskit("train texts --json")[0])["score"] == 1
    briskit("predict texts.brisk texts/sport --out out.csv")
    assert set(pd.read_csv("out.csv")["prediction"]) == {"sport"}
    Path("one.txt").write_text("rice, soup\n\nspicy bread, salty\n")
    briskit("predict texts.brisk one.txt --out out.csv")
    assert pd.read_csv("out.csv")["prediction"].tolist() == ["food"]
    briskit("topics texts --topics 2")
    labels = pd.read_csv("texts-topics.csv")
    assert labels.groupby("label")["topic"].nunique().tolist() == [1, 1]
    assert "soup" in page("texts-topics.html")[1]


def test_demo(briskit):
    assert "biopsies.html" in briskit("demo")[0]
    predictions = pd.read_csv("briskit-demo/predictions.csv")
    assert (predictions["prediction"] == predictions["diagnosis"]).mean() > 0.95


def test_help_loads_nothing_heavy():
    code = """
import sys
from briskit.cli import app
app(["--help"], standalone_mode=False)
print(sorted({"numba", "numpy", "pandas", "rich", "sklearn"} & set(sys.modules)))
"""
    assert run_python(code).endswith("[]")


def test_run_swaps_our_classes_into_a_script_and_nowhere_else(tmp_path):
    (tmp_path / "script.py").write_text(
        """
import sys
import sklearn.tree
from sklearn.ensemble import ExtraTreesClassifier, GradientBoostingRegressor
from sklearn.svm import *
inner = GradientBoostingRegressor(n_estimators=1).fit([[0], [1]], [0, 1]).estimators_[0, 0]
for cls in (SVC, sklearn.tree.DecisionTreeClassifier, ExtraTreesClassifier, type(inner)):
    print(cls.__module__.partition(".")[0], end=" ")
print(__name__, sys.argv[1:])
"""
    )
    arguments = ["briskit", "run", str(tmp_path / "script.py"), "--help", "x"]
    printed = run_python(f"import sys, briskit.cli; sys.argv = {arguments!r}; briskit.cli.main()")
    assert printed == "briskit briskit sklearn sklearn __main__ ['--help', 'x']"
