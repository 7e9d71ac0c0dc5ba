import datetime

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import scipy.stats
from numpy.testing import assert_array_equal
from sklearn.metrics import f1_score
from sklearn.utils import Bunch

from briskit.pipeline import Pipeline
from tests.support import reloaded

VALUES = [
    [None, True, 2**80, -0.0, 0.1, float("inf"), float("nan"), "a\udc80\0", b"\xff"],
    {1: (2, [3]), ("a",): {"kind": "array"}, None: {4}, "frozen": frozenset("x")},
    [range(1, 9, 2), slice(None, 3), Bunch(a=1), datetime.date(2020, 2, 29), pd.NA],
    [np.float32(0.1), np.float64("nan"), np.uint64(2**63), np.str_("é"), np.True_],
    [np.datetime64("2020-01-01T00:00:00.000000001"), np.datetime64("2020-01-01")],
    [np.float32, np.int64, float, object, np.dtype("uint8"), np.log1p, f1_score],
    np.array([["a", None], [1.5, float("nan")]], object),
    np.array(["yes", "no"]),
    np.zeros((0, 3), np.float32),
    np.ma.MaskedArray([1, 2], [True, False]),
    pd.Index(["a", "b"]),
]


@pytest.mark.parametrize("value", VALUES)
def test_a_value_comes_back_the_same(value):
    assert repr(reloaded(value)) == repr(value)


def test_arrays_keep_their_layout_and_become_native():
    fortran, swapped = reloaded([np.eye(3, 2, order="F"), np.arange(3, dtype=">i4")])
    assert fortran.flags.f_contiguous and fortran.flags.writeable
    assert swapped.dtype == np.int32
    assert_array_equal(swapped, [0, 1, 2])


@pytest.mark.parametrize("cls", [sp.csr_matrix, sp.csc_array])
def test_sparse_matrices(cls):
    matrix = reloaded(cls(np.eye(3, 4)))
    assert type(matrix) is cls
    assert_array_equal(matrix.toarray(), np.eye(3, 4))


def test_random_sources_carry_on():
    state, distribution = np.random.RandomState(1), scipy.stats.loguniform(0.1, b=10)
    state.normal()
    new_state, new_distribution = reloaded([state, distribution])
    assert new_distribution.rvs(random_state=new_state) == distribution.rvs(random_state=state)


def test_what_is_shared_stays_shared():
    array, step = np.ones(3), Pipeline([("inner", Pipeline([]))])
    loaded = reloaded([array, step, array, step, step[0]])
    assert loaded[0] is loaded[2]
    assert loaded[1] is loaded[3]
    assert loaded[1][0] is loaded[4]


def test_a_cache_path_is_left_out(tmp_path):
    assert reloaded(Pipeline([], memory=str(tmp_path))).memory is None
