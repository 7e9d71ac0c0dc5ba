import itertools

import pandas as pd
import pytest
import sklearn.tree
from matplotlib.figure import Figure
from sklearn.datasets import load_iris

from briskit.tree import DecisionTreeClassifier, DecisionTreeRegressor, export_text, plot_tree


@pytest.mark.parametrize("kind", [DecisionTreeClassifier, DecisionTreeRegressor])
@pytest.mark.parametrize("options", [{}, {"max_depth": 0}, {"show_weights": True, "spacing": 1}])
def test_text_is_scikit_learns(kind, options):
    X, y = load_iris(return_X_y=True)
    ours = kind(max_depth=3).fit(X[:, 3:], y)
    theirs = getattr(sklearn.tree, kind.__name__)(max_depth=3).fit(X[:, 3:], y)
    expected = sklearn.tree.export_text(theirs, decimals=3, **options)
    assert export_text(ours, decimals=3, **options) == expected


def test_text_names_categories_gaps_and_tiny_thresholds():
    frame = pd.DataFrame({"town": pd.Categorical(list("abcbb"))})
    assert "town in {a, c}" in export_text(DecisionTreeClassifier().fit(frame, [0, 1, 0, 1, 1]))
    assert "is missing" in export_text(DecisionTreeClassifier().fit([[1], [None]], [0, 1]))
    assert "<= 2.00e-09" in export_text(DecisionTreeClassifier().fit([[1e-9], [3e-9]], [0, 1]))


def test_diagram_has_a_box_for_each_node_and_none_overlap():
    model = DecisionTreeClassifier(random_state=0).fit(*load_iris(return_X_y=True))
    figure = Figure()
    names = ["$a^$", "b", "c"]  # would be an error as mathematics
    boxes = plot_tree(model, ax=figure.subplots(), filled=True, class_names=names)
    figure.draw_without_rendering()
    boxes = [box for box in boxes if box.get_bbox_patch()]
    assert len(boxes) == model.tree_.node_count
    assert boxes[0].get_text().endswith("0.667\nsamples = 150\nvalue = [50, 50, 50]\nclass = $a^$")
    extents = [box.get_window_extent() for box in boxes]
    assert not any(a.overlaps(b) for a, b in itertools.combinations(extents, 2))
    cut = plot_tree(model, ax=figure.subplots(), max_depth=0)
    assert [box.get_text() for box in cut[1:]] == ["(...)", "True  ", "(...)", "  False"]
