"""k-means and how to choose k, density clustering, and the tree of merges."""

import numpy as np
import pandas as pd
from gallery import panels, save

from briskit import plots
from briskit.cluster import DBSCAN, AgglomerativeClustering, FuzzyCMeans, KMeans
from briskit.datasets import make_blobs, make_moons
from briskit.metrics import silhouette_samples

X, _ = make_blobs(150, centers=3, cluster_std=0.5, random_state=0)
models = {k: KMeans(k, n_init=5, random_state=0).fit(X) for k in range(1, 9)}
silhouettes = silhouette_samples(X, models[3].labels_)
print(f"k-means with k=3: inertia {models[3].inertia_:.2f}, silhouette {silhouettes.mean():.3f}")
print("Fuzzy centres:", FuzzyCMeans(3, random_state=0).fit(X).cluster_centers_.round(2).tolist())

ax = panels(2, 3)
plots.plot_clusters(X, models[3].labels_, models[3].cluster_centers_, ax=ax[0])
plots.plot_elbow(list(models), [model.inertia_ for model in models.values()], ax=ax[1])
plots.plot_silhouettes(silhouettes, models[3].labels_, ax=ax[2])
moons, _ = make_moons(300, noise=0.08, random_state=0)
plots.plot_clusters(moons, DBSCAN(eps=0.16).fit_predict(moons), ax=ax[3]).set_title("DBSCAN")

points = pd.DataFrame(np.random.RandomState(123).random_sample((5, 3)) * 10, columns=list("XYZ"))
merges = AgglomerativeClustering(3, linkage="complete").fit(points)
print("Complete linkage merges at", merges.linkage_matrix_[:, 2], "and cuts into", merges.labels_)
plots.plot_dendrogram(merges, ax=ax[4])
plots.plot_cluster_heatmap(merges, points, ax=ax[5])
save("clustering")
