"""A fitted tree as indented text or as a diagram. Both also take scikit-learn's trees."""

import math
import textwrap
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from briskit._runtime import parameters as rules

# The palette of Okabe and Ito, which colour-blind readers can tell apart.
COLOURS = ["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000", "#F0E442"]
_RULES = {
    "max_depth": rules.integer(0) | rules.NONE,
    "feature_names": rules.ARRAY_LIKE | rules.NONE,
    "class_names": rules.ARRAY_LIKE | rules.BOOLEAN | rules.NONE,
    "spacing": rules.integer(1),
    "decimals": rules.integer(0),
    "precision": rules.integer(0),
    "label": rules.one_of("all", "root", "none"),
    "fontsize": rules.POSITIVE | rules.NONE,
}
_LINE_WIDTH = 28  # characters in a line of a box


class _Wording:
    """The names of a tree's features and classes, and the tests at its nodes."""

    def __init__(self, model: Any, feature_names: Any, class_names: Any, unnamed: str) -> None:
        check_is_fitted(model)
        self.model, self.tree = model, model.tree_
        n_features = self.tree.n_features
        if feature_names is None:
            feature_names = getattr(model, "feature_names_in_", None)
        if feature_names is None:
            feature_names = [unnamed.format(j) for j in range(n_features)]
        if len(feature_names) != n_features:
            raise ValueError(
                f"feature_names must contain {n_features} elements, got {len(feature_names)}"
            )
        self.features, self.classes = list(feature_names), None
        if is_classifier(model) and self.tree.n_outputs == 1:
            named = class_names is not None and not isinstance(class_names, bool)
            self.classes = list(class_names if named else model.classes_)
            if len(self.classes) != len(model.classes_):
                raise ValueError(
                    "When `class_names` is an array, it should contain as many items as "
                    f"`decision_tree.classes_`. Got {len(self.classes)} while the tree was "
                    f"fitted with {len(model.classes_)} classes."
                )

    def tests(self, node: int, write_number: Any) -> tuple[str, str]:
        """What is true of the rows that go left, and of those that go right."""
        tree = self.tree
        name, threshold = self.features[tree.feature[node]], tree.threshold[node]
        if math.isnan(threshold):
            levels = self.model.categories_[tree.feature[node]][tree.categories[node]]
            listed = "{" + ", ".join(map(str, levels)) + "}"
            pair = f"{name} in {listed}", f"{name} not in {listed}"
        elif math.isinf(threshold):
            pair = f"{name} is not missing", f"{name} is missing"
        else:
            return f"{name} <= {write_number(threshold)}", f"{name} >  {write_number(threshold)}"
        return pair[::-1] if tree.missing_go_to_left[node] else pair

    def children(self, node: int) -> tuple[int, ...]:
        left, right = self.tree.children_left[node], self.tree.children_right[node]
        return () if left < 0 else (left, right)

    def class_of(self, node: int) -> Any:
        if self.classes is not None:
            return self.classes[self.tree.value[node, 0].argmax()]
        outputs = zip(self.model.classes_, self.tree.value[node], strict=True)
        return [classes[shares.argmax()].item() for classes, shares in outputs]


def _fixed(value: float, decimals: int) -> str:
    """So many decimals, in scientific notation if they would show nothing."""
    return f"{value:.{decimals}{'e' if value and not round(value, max(decimals, 2)) else 'f'}}"


def export_text(
    decision_tree: Any,
    *,
    feature_names: Any = None,
    class_names: Any = None,
    max_depth: int | None = 10,
    spacing: int = 3,
    decimals: int = 2,
    show_weights: bool = False,
) -> str:
    """The rules of a fitted tree, one to a line.

    Parameters
    ----------
    decision_tree : fitted decision tree
    feature_names, class_names : array-like of str, default=None
        Names in place of those that the tree was fitted with.
    max_depth : int or None, default=10
        Deeper branches are summed up in a line.
    spacing : int, default=3
        The indent of a level.
    decimals : int, default=2
    show_weights : bool, default=False
        Show the weight of each class in a leaf.
    """
    rules.check_parameters("export_text", _RULES, locals())
    wording = _Wording(decision_tree, feature_names, class_names, "feature_{}")
    tree, lines = wording.tree, []

    def listed(values: np.ndarray) -> str:
        return "[" + ", ".join(_fixed(value, decimals) for value in values.ravel()) + "]"

    pending: list[tuple[Any, int]] = [(0, 0)]  # nodes, and lines that wait for their turn
    while pending:
        item, depth = pending.pop()
        if isinstance(item, str):
            text = item
        elif not (children := wording.children(item)):
            if not is_classifier(decision_tree):
                text = f"value: {listed(tree.value[item])}"
            else:
                weights = listed(tree.value[item] * tree.weighted_n_node_samples[item])
                text = f"weights: {weights} " * show_weights + f"class: {wording.class_of(item)}"
        elif max_depth is not None and depth > max_depth:
            level, height = [item], 0
            while level:
                level = [child for node in level for child in wording.children(node)]
                height += 1
            text = f"truncated branch of depth {height}"
        else:
            tests = wording.tests(item, lambda value: _fixed(value, decimals))
            for side in (1, 0):
                pending += [(children[side], depth + 1), (tests[side], depth)]
            continue
        lines.append(f"|{' ' * spacing}" * depth + f"|{'-' * spacing} {text}\n")
    return "".join(lines)


def _lay_out(wording: _Wording, max_depth: int | None) -> dict[int, tuple[float, int]]:
    """The (x, depth) of each box, parents first. Boxes of one depth are at least 1 apart."""
    places: dict[int, tuple[float, int]] = {}
    pending, n_tips = [(0, 0)], 0
    while pending:
        node, depth = pending.pop()
        children = wording.children(node) if max_depth is None or depth <= max_depth else ()
        pending += [(child, depth + 1) for child in children[::-1]]
        places[node] = (math.nan if children else n_tips), depth
        n_tips += not children
    for node, (x, depth) in reversed(list(places.items())):
        if math.isnan(x):
            places[node] = sum(places[child][0] for child in wording.children(node)) / 2, depth
    return places


def plot_tree(
    decision_tree: Any,
    *,
    max_depth: int | None = None,
    feature_names: Any = None,
    class_names: Any = None,
    label: str = "all",
    filled: bool = False,
    impurity: bool = True,
    node_ids: bool = False,
    proportion: bool = False,
    rounded: bool = False,
    precision: int = 3,
    ax: Any = None,
    fontsize: float | None = None,
) -> list[Any]:
    """Draw a fitted tree with Matplotlib, and return its annotations, parents first.

    Rows that pass a box's test go left, as the root's two labels say.

    Parameters
    ----------
    decision_tree : fitted decision tree
    max_depth : int, default=None
        Deeper branches are drawn as "(...)".
    feature_names : array-like of str, default=None
        Names in place of those that the tree was fitted with.
    class_names : array-like of str or True, default=None
        Show each node's leading class, by these names or, for True, by its own.
    label : {"all", "root", "none"}, default="all"
        Which boxes say what their numbers are.
    filled : bool, default=False
        Colour a box by its leading class and purity, or by its value.
    impurity, node_ids : bool, default=True and False
        Show the impurity, and the number of the node.
    proportion : bool, default=False
        Show rows and classes as shares.
    rounded : bool, default=False
        Round the corners.
    precision : int, default=3
        The most decimals.
    ax : Matplotlib axes, default=None
        Where to draw, after clearing; by default the current axes.
    fontsize : float, default=None
        By default, the largest at which the boxes do not overlap.
    """
    rules.check_parameters("plot_tree", _RULES, locals())
    wording = _Wording(decision_tree, feature_names, class_names, "x[{}]")
    tree, places = wording.tree, _lay_out(wording, max_depth)

    def number(value: float) -> str:
        return str(round(float(value), precision) or float(f"{value:.{precision}e}"))

    def describe(node: int) -> str:
        values, rows = tree.value[node].ravel(), tree.n_node_samples[node]
        if is_classifier(decision_tree) and not proportion:
            values = (values * tree.weighted_n_node_samples[node]).round(9)
        written = ", ".join(number(value).removesuffix(".0") for value in values)
        facts = {
            "node": f"#{node}" if node_ids else None,
            decision_tree.criterion: number(tree.impurity[node]) if impurity else None,
            "samples": f"{rows / tree.n_node_samples[0]:.1%}" if proportion else rows,
            "value": f"[{written}]" if len(values) > 1 else written,
            "class": wording.class_of(node) if wording.classes and shows_class else None,
        }
        named = label == "all" or (label == "root" and node == 0)
        lines = [
            f"{name} = " * named + str(fact) for name, fact in facts.items() if fact is not None
        ]
        if wording.children(node):
            lines.insert(int(node_ids), wording.tests(node, number)[0])
        wrapped = (textwrap.fill(line, _LINE_WIDTH, max_lines=4) for line in lines)
        return "\n".join(wrapped)

    if ax is None:
        import matplotlib.pyplot as plt  # slow to import

        ax = plt.gca()
    shows_class = class_names is not None and class_names is not False
    n_columns, n_levels = (max(place[axis] for place in places.values()) + 1 for axis in (0, 1))
    ax.clear()
    ax.set(xlim=(-0.5, n_columns - 0.5), ylim=(n_levels - 0.5, -0.5))
    ax.set_axis_off()
    colours = _colours(wording) if filled else np.ones((tree.node_count, 3))
    boxes, edges = [], []
    for node, place in places.items():
        is_cut = max_depth is not None and place[1] > max_depth
        frame = {"boxstyle": "round" if rounded else "square", "ec": "0.3"}
        frame["fc"] = "0.9" if is_cut else colours[node]
        text = "(...)" if is_cut else describe(node)
        options: Any = {
            "ha": "center",
            "va": "center",
            "fontsize": fontsize or 10,
            "parse_math": False,
        }
        boxes.append(ax.annotate(text, place, bbox=frame, zorder=3, **options))
        if place[1] == 1:
            is_left, middle = node == tree.children_left[0], np.add(place, places[0]) / 2
            options |= {"ha": "right" if is_left else "left", "va": "bottom"}
            boxes.append(ax.annotate("True  " if is_left else "  False", middle, **options))
        for child in () if is_cut else wording.children(node):
            edges += [place, places[child], (np.nan, np.nan)]
    ax.plot(*np.reshape(edges, (-1, 2)).T, color="0.3", linewidth=1)
    if fontsize is None:
        room, sizes = ax.get_window_extent(), [box.get_window_extent().size for box in boxes]
        scale = (room.size / (n_columns, n_levels) / np.max(sizes, axis=0) / (1.15, 1.4)).min()
        for box in boxes:
            box.set_fontsize(np.clip(10 * scale, 1, 14))
    return boxes


def _colours(wording: _Wording) -> np.ndarray:
    """A colour for each node's leading class, paler the smaller its lead or the lower its value."""
    from matplotlib.colors import to_rgba_array

    tree = wording.tree
    if wording.classes is not None and len(wording.classes) > 1:
        shares = np.sort(tree.value[:, 0], axis=1)
        leaders = tree.value[:, 0].argmax(axis=1)
        strength = (shares[:, -1] - shares[:, -2]) / (1 - shares[:, -2])
    else:
        values = tree.value[:, 0, 0] if tree.n_outputs == 1 else -tree.impurity
        leaders = np.zeros(len(values), int)
        strength = (values - values.min()) / (np.ptp(values) or 1)
    full = to_rgba_array(COLOURS)[leaders % len(COLOURS), :3]
    return 1 - 0.55 * strength[:, None] * (1 - full)
