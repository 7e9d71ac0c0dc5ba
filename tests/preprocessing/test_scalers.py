import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from briskit.preprocessing import MinMaxScaler, StandardScaler


def raw_table(n_rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 4)) * [1e-19, 1, 1e6, 0] + [0, 1.75e9, 0, 0.1]
    X[rng.random(X.shape) < 0.1] = np.nan
    return X


@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray, pd.DataFrame])
@pytest.mark.parametrize("n_rows", [50, 300_000])
def test_scalers_match_long_double_in_any_units(layout, n_rows):
    X = raw_table(n_rows)
    exact = X[:, :3].astype(np.longdouble)
    scaler = StandardScaler().fit(layout(X))
    scaled = scaler.transform(layout(X))
    assert_allclose(scaled[:, :3], (exact - np.nanmean(exact, 0)) / np.nanstd(exact, 0), atol=2e-6)
    assert_array_equal(scaled[:, 3], 0 * X[:, 3])
    assert_allclose(scaler.inverse_transform(scaled), X, rtol=1e-9)
    ranged = MinMaxScaler((-1, 3)).fit_transform(layout(X))
    assert_array_equal([np.nanmin(ranged, 0), np.nanmax(ranged, 0)], [[-1] * 4, [3, 3, 3, -1]])


@pytest.mark.parametrize("kind", [StandardScaler, MinMaxScaler])
def test_batches_equal_one_fit(kind):
    X, scaler = raw_table(90), kind()
    X[:30, 2] = np.nan
    for batch in np.split(X, [1, 30, 31]):
        scaler.partial_fit(batch)
    assert_allclose(scaler.transform(X), kind().fit_transform(X), atol=1e-6)


@pytest.mark.parametrize("layout", [sp.csr_array, sp.csc_matrix])
def test_sparse_weighted_equals_dense_repeated(layout):
    X, counts = raw_table(60), np.arange(60) % 4
    X[::3, [0, 2]] = 0
    sparse = StandardScaler(with_mean=False).fit(layout(X), sample_weight=counts)
    dense = StandardScaler(with_mean=False).fit(X.repeat(counts, axis=0))
    assert_allclose(sparse.transform(layout(X)).toarray(), dense.transform(X))
    assert_array_equal(sparse.n_samples_seen_, dense.n_samples_seen_)


def test_in_place_scaling_spares_what_it_must():
    X = np.arange(6.0).reshape(3, 2)
    scaler = StandardScaler(copy=False).fit(X)
    bad = np.array([[1, 2], [np.inf, 3]])
    with pytest.raises(ValueError, match="infinity"):
        scaler.transform(bad)
    assert bad[0, 0] == 1
    X.flags.writeable = False
    assert scaler.transform(X) is not X
    assert scaler.transform(own := X.copy()) is own


def test_clip():
    scaler = MinMaxScaler(clip=True).fit([[0.0], [2.0]])
    assert_array_equal(scaler.transform([[-1], [1], [5], [np.nan]]), [[0], [0.5], [1], [np.nan]])
