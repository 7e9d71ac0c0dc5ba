"""Decision trees, and ways to show them.

Columns become rank codes once (`_engines.ranks`). `_builder` drives the kernel in `_grower`, which
at each node asks `_splitter` for the best split: rows go into `_buckets`, and `_criteria` scans
them. Every tree model, the ensembles' too, is stored as `_layout.Trees` and predicts through the
one kernel in `_router`.
"""

from briskit.tree._classes import DecisionTreeClassifier, DecisionTreeRegressor
from briskit.tree._export import export_text, plot_tree

__all__ = ["DecisionTreeClassifier", "DecisionTreeRegressor", "export_text", "plot_tree"]
