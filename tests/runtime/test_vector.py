import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from briskit._runtime import vector as v
from briskit._runtime.compile import kernel


@kernel
def exercise(a, b, out):
    n = v.lanes(a)
    v.prefetch(a, 10**9)
    x, y = v.load(a, 1), v.load(b, 1)
    v.store(out, 0, v.multiply_add(x, y, v.broadcast(2, a)))
    v.store(out, n, v.minimum(x, y) - v.maximum(x, y))
    x *= y
    v.store(out, 2 * n, v.square_root(abs(x)) / y + y)
    return v.lane_sum(y), v.at_most(y, v.broadcast(0.0, y)), v.lowest_bit(np.int64(40))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_operations_match_numpy(dtype):
    n = v.VECTOR_BYTES // np.dtype(dtype).itemsize
    a, b = np.random.default_rng(0).normal(size=(2, n + 1)).astype(dtype)
    out = np.empty((3, n), dtype)
    total, mask, bit = exercise(a, b, out)
    x, y = a[1:], b[1:]
    assert_allclose(out, [x * y + 2, -abs(x - y), np.sqrt(abs(x * y)) / y + y], rtol=1e-5)
    assert total == pytest.approx(y.sum(), rel=1e-4)
    assert_array_equal([(mask >> i) & 1 for i in range(n)], y <= 0)
    assert bit == 3


@kernel
def exercise_strip(a, out):
    x = v.load_strip(a, 1)
    v.store(out, 0, v.where_at_most(x, v.broadcast(0.0, x), x * x, x))
    return v.lane_min(x), v.at_most(x, v.broadcast(0.0, x))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_strips_match_numpy(dtype):
    n = v.STRIP_BYTES // np.dtype(dtype).itemsize
    a = np.random.default_rng(0).normal(size=n + 1).astype(dtype)
    out = np.empty(n, dtype)
    least, mask = exercise_strip(a, out)
    x = a[1:]
    assert_array_equal(out, np.where(x <= 0, x * x, x))
    assert least == x.min()
    assert_array_equal([(mask >> i) & 1 for i in range(n)], x <= 0)
