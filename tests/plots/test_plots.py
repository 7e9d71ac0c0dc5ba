import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text
from numpy.testing import assert_allclose
from sklearn.metrics import average_precision_score, roc_auc_score

from briskit import plots
from briskit.cluster import AgglomerativeClustering
from briskit.linear_model import LinearRegression, LogisticRegression

RANDOM = np.random.default_rng(0)
N = 200_000
X = pd.DataFrame(RANDOM.normal(size=(N, 2)), columns=["$cost^$", "_width"])
SCORE = 1 / (1 + np.exp(-2 * X["_width"].to_numpy()))
Y = np.where(RANDOM.random(N) < SCORE, "yes", "no")


def drawn(plot, *arguments, **options):
    """The axes or figure after a picture has been rendered, and all of its text."""
    figure = Figure()
    result = plot(*arguments, ax=figure.add_subplot(), **options)
    figure.savefig(io.BytesIO(), format="png", dpi=30)
    return result, " ".join(text.get_text() for text in figure.findobj(Text))


def n_marks(figure):
    axes = figure.get_axes()
    points = sum(len(dots.get_offsets()) for ax in axes for dots in ax.collections)
    return points + sum(len(line.get_xdata()) for ax in axes for line in ax.lines)


@pytest.mark.parametrize(
    "plot, arguments",
    [
        (plots.plot_decision_regions, lambda: (LogisticRegression().fit(X, Y), X, Y)),
        (plots.plot_roc, lambda: (Y, SCORE)),
        (plots.plot_precision_recall, lambda: (Y, SCORE)),
        (plots.plot_calibration, lambda: (Y, SCORE)),
        (plots.plot_residuals, lambda: (SCORE, X["_width"])),
        (
            plots.plot_fit,
            lambda: (LinearRegression().fit(X[["_width"]], SCORE), X[["_width"]], SCORE),
        ),
        (plots.plot_embedding, lambda: (X, Y)),
        (plots.plot_clusters, lambda: (X, RANDOM.integers(-1, 3, N))),
        (plots.plot_scatter_matrix, lambda: (X, Y)),
    ],
    ids=lambda value: value.__name__,
)
def test_many_rows_make_few_marks(plot, arguments):
    result, _ = drawn(plot, *arguments())
    assert 0 < n_marks(result.figure) < 6500


def test_names_are_shown_as_written():
    _, text = drawn(
        plots.plot_decision_regions, LogisticRegression().fit(X, Y), X, Y, class_names=["_a", "$b"]
    )
    assert all(name in text for name in (r"\$cost^\$", "_width", "_a", r"\$b"))


def test_curves_state_scikit_learns_areas():
    assert f"yes (AUC {roc_auc_score(Y, SCORE):.3f})" in drawn(plots.plot_roc, Y, SCORE)[1]
    area = average_precision_score(Y == "yes", SCORE)
    assert f"AP {area:.3f}" in drawn(plots.plot_precision_recall, Y, SCORE)[1]


def test_honest_probabilities_lie_on_the_diagonal():
    ax, _ = drawn(plots.plot_calibration, Y, SCORE)
    assert_allclose(*ax.lines[1].get_xydata().T.astype(float), atol=0.02)


def test_a_confusion_matrix_has_the_truth_in_its_rows():
    ax, _ = drawn(plots.plot_confusion_matrix, list("aaab"), list("abbb"))
    assert [text.get_text() for text in ax.texts] == ["1", "2", "0", "1"]


def test_a_rare_label_survives_sampling():
    ax, _ = drawn(plots.plot_embedding, X, np.arange(N) == 7)
    assert_allclose(ax.collections[1].get_offsets(), X[7:8])


def test_a_heat_map_averages_the_rows_of_each_leaf():
    rows = RANDOM.normal(size=(300, 1)) + np.repeat([0, 100], 150)[:, None]
    figure, _ = drawn(plots.plot_cluster_heatmap, AgglomerativeClustering().fit(rows), rows)
    means = figure.get_axes()[1].images[0].get_array()
    assert len(means) == 40 and (np.minimum(abs(means), abs(means - 100)) < 4).all()


def test_images_name_their_mistakes():
    _, text = drawn(
        plots.plot_images, np.zeros((2, 4, 4, 3), np.uint8), ["cat", "dog"], ["cat", "cat"]
    )
    assert "cat,\nnot dog" in text


def test_a_wrong_width_is_named():
    with pytest.raises(ValueError, match="exactly two features"):
        plots.plot_decision_regions(None, np.ones((3, 3)), [0, 1, 0])
