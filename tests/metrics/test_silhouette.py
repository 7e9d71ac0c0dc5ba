import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.metrics
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from briskit.metrics import silhouette_samples, silhouette_score


def rows_and_labels(width):
    rng = np.random.default_rng(width)
    labels = np.r_[9, rng.integers(0, 4, 599)]
    return (rng.normal(size=(300, width)).repeat(2, axis=0) + labels[:, None]), labels


@pytest.mark.parametrize("width", [2, 30])
@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "cosine", "seuclidean"])
def test_matches_the_full_matrix(width, metric):
    X, labels = rows_and_labels(width)
    distances = cdist(X, X, metric) * (1 - np.eye(len(X)))
    expected = sklearn.metrics.silhouette_samples(distances, labels, metric="precomputed")
    assert_allclose(silhouette_samples(X, labels, metric=metric), expected, atol=1e-10)
    assert_allclose(silhouette_samples(distances, labels, metric="precomputed"), expected)


def test_units_offsets_and_sparse_input():
    X, labels = rows_and_labels(30)
    wide = sp.hstack([sp.csr_array(X), sp.csr_array((600, 2000))])
    for data in (X + 1.75e9, X * 1e-19, wide):
        assert_allclose(silhouette_samples(data, labels), silhouette_samples(X, labels), atol=1e-6)


def test_sample_is_scikit_learns():
    X, labels = rows_and_labels(2)
    expected = sklearn.metrics.silhouette_score(X, labels, sample_size=99, random_state=0)
    score = silhouette_score(X, labels.astype(str), sample_size=99, random_state=0)
    assert score == pytest.approx(expected)


def test_degenerate_input():
    assert silhouette_score(np.ones((6, 2)), [0, 0, 0, 1, 1, 1]) == 0
    with pytest.raises(ValueError, match="Number of labels is 1"):
        silhouette_score(np.eye(4), [0, 0, 0, 0])
