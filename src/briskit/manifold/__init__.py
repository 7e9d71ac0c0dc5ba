"""Maps of high-dimensional rows in two or three dimensions."""

from sklearn.manifold import trustworthiness

from briskit.manifold._tsne import TSNE

__all__ = ["TSNE", "trustworthiness"]
