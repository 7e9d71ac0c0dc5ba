"""The kernels, against finite differences and against the textbook's formulas in NumPy."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy.optimize import rosen, rosen_der
from scipy.special import expit, softmax

from briskit._engines.blocks import as_source
from briskit.neural_network import MLPClassifier, MLPRegressor
from briskit.neural_network._backpropagation import Examples
from briskit.neural_network._lbfgs import minimise, network_objective
from briskit.neural_network._network import Functions, PackedWeights, Packing
from briskit.neural_network._passes import Learner
from briskit.neural_network._units import ACTIVATIONS, LOSSES

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

HIDDEN = {"identity": lambda z: z, "logistic": expit, "tanh": np.tanh, "relu": lambda z: z.clip(0)}
OUTPUTS = {  # function, loss, units, and the columns and values of a target
    "classes": ("softmax", "log_loss", 3, 1, 3),
    "two classes": ("logistic", "log_loss", 1, 1, 2),
    "labels": ("logistic", "log_loss", 3, 3, 2),
    "textbook": ("logistic", "squared_error", 3, 1, 3),
    "numbers": ("identity", "squared_error", 2, 2, 5),
    "counts": ("exp", "poisson", 2, 2, 5),
}


@pytest.mark.parametrize("hidden", HIDDEN)
@pytest.mark.parametrize("case", OUTPUTS)
@pytest.mark.parametrize(("dropout", "container"), [(0.0, sp.csr_array), (0.3, np.array)])
def test_gradient_matches_finite_differences(hidden, case, dropout, container):
    output, loss, n_outputs, n_targets, n_values = OUTPUTS[case]
    random = np.random.default_rng(0)
    X = container(random.normal(size=(11, 4)).clip(0))
    targets = random.integers(n_values, size=(11, n_targets)).astype(float)
    learner = Learner(
        PackedWeights(Packing([4, 5, 3, n_outputs], np.float64)),
        Functions(ACTIVATIONS[hidden], ACTIVATIONS[output], LOSSES[loss], dropout),
        Examples(as_source(X), targets, random.uniform(0.5, 2, 11)),
        np.arange(11),
        batch_size=0,
    )
    objective, places = network_objective(learner, alpha=0.7)

    def evaluate(point):
        learner.draw(1, shuffles=False)  # the same units drop out each time
        return objective(point)

    point = random.normal(0, 0.4, len(places))
    steps = 1e-6 * np.eye(len(point))
    differences = [(evaluate(point + h)[0] - evaluate(point - h)[0]) / 2e-6 for h in steps]
    assert_allclose(evaluate(point)[1], differences, atol=1e-7, rtol=1e-6)


def textbook_epoch(model, layers, state, X, Y, weights):
    """An epoch for ReLU and softmax. Each of `layers` has its biases as a last row."""
    total = 0.0
    for start in range(0, len(X), model.batch_size):
        batch = slice(start, start + model.batch_size)
        a, w, inputs = X[batch], weights[batch, None] / weights.mean(), []
        for W in layers:
            inputs.append(np.c_[a, np.ones(len(a))])
            a = softmax(inputs[-1] @ W, axis=1) if W is layers[-1] else (inputs[-1] @ W).clip(0)
        alpha = model.alpha / weights.mean()
        total += alpha / 2 * sum((W[:-1] ** 2).sum() for W in layers)
        total -= (w * Y[batch] * np.log(a)).sum()
        delta, t = w * (a - Y[batch]), state.get("t", 0) + 1
        state["t"], rate = t, model.learning_rate_init
        for k, W in reversed(list(enumerate(layers))):
            g = (inputs[k].T @ delta + alpha * np.r_[W[:-1], 0 * W[-1:]]) / len(a)
            delta = (delta @ W[:-1].T) * (inputs[k][:, :-1] > 0)
            m, v = state.get(k, (0, 0))
            if model.solver == "adam":
                m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g**2
                W -= rate * np.sqrt(1 - 0.999**t) / (1 - 0.9**t) * m / (np.sqrt(v) + 1e-8)
            else:
                m = 0.9 * m - rate * g
                W += 0.9 * m - rate * g if model.nesterovs_momentum else m
            state[k] = m, v
    return total / len(X)


@pytest.mark.parametrize("container", [np.array, sp.csr_array])
@pytest.mark.parametrize(
    ("n_features", "hidden", "batch_size", "settings"),
    [
        (1, (), 7, {"solver": "sgd"}),
        (16, (16, 1, 15), 1, {"solver": "sgd", "nesterovs_momentum": False}),
        (47, (100, 33), 50, {}),
        (300, (64, 49), 601, {}),  # batches of two pieces, shared among threads
    ],
)
def test_training_follows_the_textbook(container, n_features, hidden, batch_size, settings):
    random, n_rows = np.random.default_rng(0), 3 * batch_size + 20
    X, y = random.normal(size=(n_rows, n_features)).clip(0), np.arange(n_rows) % 3
    weights = random.uniform(0.5, 3, n_rows)
    model = MLPClassifier(hidden, batch_size=batch_size, alpha=0.1, max_iter=1, **settings)
    model.set_params(shuffle=False, warm_start=True, random_state=0).fit(container(X), y)
    layers = [np.vstack(pair) for pair in zip(model.coefs_, model.intercepts_, strict=True)]
    model.set_params(max_iter=2).fit(container(X), y, weights)
    state = {}
    losses = [textbook_epoch(model, layers, state, X, np.eye(3)[y], weights) for _ in range(2)]
    assert_allclose(model.loss_curve_[1:], losses, rtol=1e-9)
    for W, coef, intercept in zip(layers, model.coefs_, model.intercepts_, strict=True):
        assert_allclose(np.vstack((coef, intercept)), W, atol=1e-9)


@pytest.mark.parametrize("hidden", HIDDEN)
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 2e-5), (np.float64, 1e-13)])
def test_activations_are_accurate_at_every_size(hidden, dtype, tolerance):
    z = np.geomspace(1e-12, 1e4, 400)
    z = np.r_[-z, 0, z].astype(dtype)[:, None]
    model = MLPRegressor(hidden_layer_sizes=1, activation=hidden, max_iter=1).fit(z, z[:, 0])
    for coef, intercept in zip(model.coefs_, model.intercepts_, strict=True):
        coef[...], intercept[...] = 1, 0
    expected = HIDDEN[hidden](z[:, 0].astype(float))
    assert_allclose(model.predict(z), expected, rtol=tolerance, atol=1e-37)


def test_dropout_silences_its_share_and_keeps_the_mean():
    packed = PackedWeights(Packing([1, 500, 1], np.float64))
    packed.intercepts[0][:] = 1
    examples = Examples(as_source(np.zeros((200, 1))), np.zeros((200, 1)), np.empty(0))
    learner = Learner(packed, Functions(0, 0, 0, 0.25), examples, np.arange(200), 0)
    learner.draw(0, shuffles=False)
    learner.loss_and_gradient()
    pitch, start = packed.packing.pitches[1], 200 * packed.packing.pitches[2]
    units = learner.net.activations[start : start + 200 * pitch].reshape(200, pitch)[:, :500]
    assert set(np.unique(units)) == {0, 1 / 0.75}
    assert units.mean() == pytest.approx(1, abs=0.01)
    assert abs(np.corrcoef(units)[np.triu_indices(200, 1)]).max() < 0.25


def test_training_leaves_denormal_numbers_as_they_were():
    MLPRegressor(max_iter=1).fit(np.eye(3), [1, 2, 3]).predict(np.eye(3))
    assert (np.array([1e-308]) / 100).view(np.int64)[0] > 0


def test_lbfgs_follows_a_curved_valley():
    result = minimise(lambda x: (rosen(x), rosen_der(x)), np.full(8, -1.2), 1e-8, 200, 1000)
    assert result.converged
    assert_allclose(result.point, 1, atol=1e-6)
