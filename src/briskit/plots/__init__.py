"""The pictures of machine learning, one call each.

Every function takes ``ax=`` and returns the axes, or the figure where it draws several. Colours
are safe for colour-blind readers, and large inputs are sampled or binned.
"""

from briskit.plots._classification import (
    plot_calibration,
    plot_confusion_matrix,
    plot_decision_regions,
    plot_precision_recall,
    plot_roc,
)
from briskit.plots._clustering import (
    plot_cluster_heatmap,
    plot_clusters,
    plot_dendrogram,
    plot_elbow,
    plot_silhouettes,
)
from briskit.plots._curves import (
    plot_ensemble_error,
    plot_feature_selection,
    plot_history,
    plot_learning_curve,
    plot_validation_curve,
)
from briskit.plots._data import (
    plot_correlations,
    plot_distributions,
    plot_images,
    plot_scatter_matrix,
)
from briskit.plots._features import (
    plot_coefficient_path,
    plot_embedding,
    plot_explained_variance,
    plot_importances,
    plot_loadings,
    plot_topics,
)
from briskit.plots._regression import plot_fit, plot_predictions, plot_residuals
from briskit.tree import plot_tree

__all__ = [
    "plot_calibration",
    "plot_cluster_heatmap",
    "plot_clusters",
    "plot_coefficient_path",
    "plot_confusion_matrix",
    "plot_correlations",
    "plot_decision_regions",
    "plot_dendrogram",
    "plot_distributions",
    "plot_elbow",
    "plot_embedding",
    "plot_ensemble_error",
    "plot_explained_variance",
    "plot_feature_selection",
    "plot_fit",
    "plot_history",
    "plot_images",
    "plot_importances",
    "plot_learning_curve",
    "plot_loadings",
    "plot_precision_recall",
    "plot_predictions",
    "plot_residuals",
    "plot_roc",
    "plot_scatter_matrix",
    "plot_silhouettes",
    "plot_topics",
    "plot_tree",
    "plot_validation_curve",
]
