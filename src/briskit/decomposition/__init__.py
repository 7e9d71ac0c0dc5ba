"""Ways to describe data by a few components."""

from briskit.decomposition._pca import PCA

__all__ = ["PCA"]
