"""Ways to describe data by a few components."""

from briskit.decomposition._pca import PCA
from briskit.decomposition._topics import LatentDirichletAllocation

__all__ = ["PCA", "LatentDirichletAllocation"]
