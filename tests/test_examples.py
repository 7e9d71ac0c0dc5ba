import runpy
import sys
from pathlib import Path

import matplotlib
import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"
PRINTED = {
    "classifiers": ["LogisticRegression: 0.978"],
    "clustering": ["3.83539555 4.34707339 5.89988504 8.31659367", "[1 0 0 2 1]"],
    "ensembles": ["0.034", "vote: ROC AUC 0.98", "500 bagged trees: accuracy 0.917"],
    "fewer_dimensions": ["4.84274532 2.41602459 1.54845825", "0.9066 -0.8749  0.1992"],
    "first_learners": ["to 0.978"],
    "text": ["0.50 0.45 0.50 0.19"],
    "regression": ["13.68", "0.6620", "569.780", "61.330"],
}


@pytest.mark.parametrize(
    "name", sorted({file.stem for file in EXAMPLES.glob("*.py")} - {"gallery"})
)
def test_an_example_prints_its_figures_and_saves_its_pictures(name, tmp_path, monkeypatch, capsys):
    matplotlib.use("agg")
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.setattr(sys, "argv", [name])
    monkeypatch.setenv("EXAMPLES_SMALL", "1")
    monkeypatch.setenv("EXAMPLES_OUT", str(tmp_path))
    runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
    printed = capsys.readouterr().out
    assert any(character.isdigit() for character in printed.partition("Saved")[0])
    assert [figure for figure in PRINTED.get(name, []) if figure not in printed] == []
    assert all(
        Path(line[6:]).stat().st_size for line in printed.splitlines() if line[:6] == "Saved "
    )
