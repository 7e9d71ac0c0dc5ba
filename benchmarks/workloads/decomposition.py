"""Principal components and linear discriminants."""

import numpy as np

from benchmarks import datasets
from benchmarks.workload import Workload
from benchmarks.workloads.linear import contenders, mnist

LDA = "discriminant_analysis.LinearDiscriminantAnalysis"


def pca(name, title, data, n_components, intelex=False):
    return Workload(
        name,
        title,
        data,
        contenders("decomposition.PCA", intelex=intelex, n_components=n_components),
        run=lambda model, data: model.fit_transform(data.X),
        quality=lambda model, scores, data: np.sum(model.explained_variance_ratio_),
        metric="variance kept",
    )


WORKLOADS = [
    pca("pca-mnist", "PCA(50), 48,000 MNIST", datasets.mnist, 50, intelex=True),
    pca("pca-wide", "PCA(20), 300 MNIST", lambda: datasets.mnist(300), 20),
    pca("pca-iris", "PCA(2), iris", datasets.iris, 2),
    Workload(
        "discriminant-mnist", "LinearDiscriminantAnalysis, 20,000 MNIST", mnist, contenders(LDA)
    ),
    Workload(
        "discriminant-letter",
        "LinearDiscriminantAnalysis, letter",
        datasets.letter,
        contenders(LDA, {"solver": "lsqr"}),
    ),
]
