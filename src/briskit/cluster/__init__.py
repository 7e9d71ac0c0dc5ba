"""Clustering: by centres (k-means and its kin), by merging, and by density."""

from briskit.cluster._agglomerative import AgglomerativeClustering
from briskit.cluster._bisecting import BisectingKMeans
from briskit.cluster._dbscan import DBSCAN
from briskit.cluster._fuzzy import FuzzyCMeans
from briskit.cluster._kmeans import KMeans

__all__ = ["DBSCAN", "AgglomerativeClustering", "BisectingKMeans", "FuzzyCMeans", "KMeans"]
