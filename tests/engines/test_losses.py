import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

from briskit._engines import losses
from briskit._engines.elementary import exp, log, log1p
from briskit._runtime.compile import kernel


@kernel
def elementary(x, out):
    for i in range(len(x)):
        out[0, i], out[1, i], out[2, i] = exp(x[i]), log(x[i]), log1p(x[i])


def evaluate(x, dtype):
    x = np.asarray(x, dtype)
    out = np.empty((3, len(x)), dtype)
    elementary(x, out)
    return x.astype(np.longdouble), out


@pytest.mark.parametrize(("dtype", "reach"), [(np.float32, 87), (np.float64, 708)])
def test_elementary_functions_are_accurate_over_their_range(dtype, reach):
    powers = np.random.default_rng(0).uniform(-1, 1, 4000) ** 5 * reach
    tolerance = 3 * np.finfo(dtype).eps
    x, out = evaluate(powers, dtype)
    assert_allclose(out[0], np.exp(x), rtol=tolerance)
    x, out = evaluate(np.exp(powers), dtype)
    assert_allclose(out[1], np.log(x), rtol=tolerance)
    assert_allclose(out[2], np.log1p(x), rtol=tolerance)
    _, out = evaluate([-np.inf, np.inf, np.nan, 0, -1e30], dtype)
    assert_array_equal(out[0], [0, np.inf, np.nan, 1, 0])
    assert_array_equal(out[1], [np.nan, np.inf, np.nan, -np.inf, np.nan])


FORMULAS = {
    losses.LOG_LOSS: lambda s, y: np.logaddexp(0, -s * y),
    losses.HINGE: lambda s, y: np.maximum(0, 1 - s * y),
    losses.SQUARED_HINGE: lambda s, y: np.maximum(0, 1 - s * y) ** 2,
    losses.SMOOTHED_HINGE: lambda s, y: scipy.special.huber(0.3, np.maximum(0, 1 - s * y)) / 0.3,
    losses.MODIFIED_HUBER: lambda s, y: 2 * scipy.special.huber(2, np.maximum(0, 1 - s * y)),
    losses.PERCEPTRON: lambda s, y: np.maximum(0, -s * y),
    losses.SQUARED_ERROR: lambda s, y: (s - y) ** 2 / 2,
    losses.HUBER: lambda s, y: scipy.special.huber(0.3, s - y),
    losses.EPSILON_INSENSITIVE: lambda s, y: np.maximum(0, abs(s - y) - 0.3),
    losses.SQUARED_EPSILON_INSENSITIVE: lambda s, y: np.maximum(0, abs(s - y) - 0.3) ** 2,
}


@pytest.mark.parametrize("loss", FORMULAS)
def test_losses_match_their_formulas_and_finite_differences(loss):
    rng = np.random.default_rng(0)
    scores, y, weights = 2 * rng.normal(size=99), rng.choice([-1.0, 1.0], 99), rng.random(99)
    slopes, curvatures = np.empty((2, 99))
    total = losses.sum_losses(loss, 0.3, scores, y, weights, slopes, curvatures)
    below, at, above = (weights * FORMULAS[loss](scores + h, y) for h in (-1e-4, 0, 1e-4))
    assert total == pytest.approx(at.sum(), rel=1e-13)
    assert_allclose(slopes, (above - below) / 2e-4, atol=1e-7)
    assert_allclose(curvatures, (above - 2 * at + below) / 1e-8, atol=1e-5)


@pytest.mark.parametrize("spread", [1, 2000])
def test_softmax_loss_survives_underflow(spread):
    rng = np.random.default_rng(0)
    scores, weights = spread * rng.normal(size=(50, 4)), rng.random(50)
    codes = rng.integers(0, 4, 50, dtype=np.int32)
    probabilities, slopes = np.empty((2, 50, 4))
    total = losses.sum_softmax_losses(scores, codes, weights, probabilities, slopes)
    logs = scipy.special.log_softmax(scores, axis=1)
    assert total == pytest.approx(-weights @ logs[np.arange(50), codes], rel=1e-13)
    assert_allclose(slopes, weights[:, None] * (np.exp(logs) - np.eye(4)[codes]), atol=1e-15)
