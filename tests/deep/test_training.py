"""The loop, through NetClassifier and NetRegressor."""

import contextlib
import copy
import pickle
import subprocess
import sys
import warnings
import zipfile
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import parametrize_with_checks
from torch import nn
from torch.utils.data import DataLoader, Subset, TensorDataset

import briskit
from briskit.deep import NetClassifier, NetRegressor, TabularNet, _loop, _step
from briskit.deep._dense import DenseGradient
from briskit.deep._targets import Classes
from briskit.deep._wide import WideLinear
from briskit.model_selection import GridSearchCV, train_test_split
from briskit.pipeline import make_pipeline
from briskit.preprocessing import StandardScaler

X, y = load_iris(return_X_y=True)
X = ((X - X.mean(axis=0)) / X.std(axis=0)).astype(np.float32)


def stack(n_inputs, n_outputs, activation=nn.ReLU):
    return nn.Sequential(nn.Linear(n_inputs, 16), activation(), nn.Linear(16, n_outputs))


class Stack:
    """`stack` without an address in its name, which parallel test workers must agree on."""

    def __new__(cls, n_inputs, n_outputs):
        return stack(n_inputs, n_outputs)


def noisy():
    return nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Dropout(0.2), nn.Linear(8, 3))


class Own(nn.Module):
    def __init__(self, layers):
        super().__init__()
        self.layers, self.unused = layers, nn.Linear(2, 2)

    def forward(self, rows):
        return self.layers(rows)


QUICK = {"max_epochs": 8, "learning_rate": 0.03, "random_state": 0}
FLOAT32 = "A row and a batch agree to float32's digits, and the check asks for 1e-7."


@parametrize_with_checks(
    [
        NetClassifier(Stack, **QUICK),
        NetRegressor(Stack, **QUICK),
        TabularNet((16,), task="classification", **QUICK),
        TabularNet((16,), task="regression", **QUICK),
    ],
    expected_failed_checks=lambda _: {"check_methods_subset_invariance": FLOAT32},
    xfail_strict=False,
)
def test_scikit_learn_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize("wrap", [lambda layers: layers, Own], ids=["dense", "autograd"])
@pytest.mark.parametrize("optimizer", ["adam", "sgd"])
@pytest.mark.parametrize("activation", [nn.ReLU, nn.Sigmoid, nn.Tanh])
@pytest.mark.parametrize("estimator", [NetClassifier, NetRegressor])
def test_steps_match_a_plain_pytorch_loop(wrap, optimizer, activation, estimator):
    torch.manual_seed(0)
    module, classifies = wrap(stack(4, 3, activation)), estimator is NetClassifier
    settings = {"learning_rate": 0.05, "weight_decay": 0.1, "max_grad_norm": 0.3}
    net = estimator(module, optimizer=optimizer, max_epochs=4, batch_size=150, device="cpu")
    net.set_params(schedule="cosine", **settings).fit(X, y if classifies else X[:, :3])

    options = {"lr": 0.05, "weight_decay": 0.1} | ({"momentum": 0.9} if optimizer == "sgd" else {})
    plain = {"adam": torch.optim.AdamW, "sgd": torch.optim.SGD}[optimizer]
    plain, losses = plain(module.parameters(), **options), []
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(plain, 4)
    criterion = nn.CrossEntropyLoss() if classifies else nn.MSELoss()
    for _ in range(4):
        plain.zero_grad()
        loss = criterion(module(torch.tensor(X)), torch.tensor(y if classifies else X[:, :3]))
        loss.backward()
        nn.utils.clip_grad_norm_(module.parameters(), 0.3)
        plain.step()
        schedule.step()
        losses.append(loss.item())
    assert_allclose(net.loss_curve_, losses, rtol=1e-4)
    torch.testing.assert_close(net.module_.state_dict(), module.state_dict(), atol=1e-4, rtol=0)


def test_only_plain_stacks_skip_autograd():
    def skips(network):
        return DenseGradient.of(network, Classes(np.arange(3)), torch.tensor(X)) is not None

    hooked, frozen, layer = stack(4, 3), stack(4, 3), nn.Linear(3, 3)
    hooked[0].register_forward_hook(lambda *_: None)
    frozen[0].requires_grad_(False)
    assert skips(stack(4, 3))
    assert skips(nn.Sequential(nn.Flatten(), nn.Linear(4, 3)))
    tied = nn.Sequential(layer, nn.ReLU(), layer)
    assert not any(map(skips, [hooked, frozen, tied, noisy(), stack(4, 3, nn.GELU)]))


def test_a_wide_layer_has_the_gradients_of_a_linear_one():
    layer, rows = WideLinear(40, 24), torch.randn(32, 40, requires_grad=True)
    ours, theirs = (
        torch.autograd.grad(layer.train(mode)(rows).sin().sum(), [rows, *layer.parameters()])
        for mode in (True, False)
    )
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=0)
    assert ours[1].is_contiguous()


def test_iris_comes_within_a_flower_of_its_reference_figure():
    X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=1 / 3, random_state=1)
    net = NetClassifier(lambda: stack(4, 3, nn.Sigmoid), max_epochs=100, batch_size=8)
    assert (
        net.set_params(learning_rate=0.01, random_state=0)
        .fit(X_train, y_train)
        .score(X_test, y_test)
        >= 0.96
    )


def test_a_seed_fixes_the_fit_on_any_thread_and_leaves_pytorch_as_it_was():
    def fit(seed):
        return NetClassifier(noisy, max_epochs=3, random_state=seed).fit(X, y).predict_proba(X)

    state, n_threads = torch.get_rng_state(), torch.get_num_threads()
    with ThreadPoolExecutor(3) as pool:
        first, second, other = pool.map(fit, [0, 0, 1])
    assert_allclose(first, second, atol=1e-6)
    assert abs(first - other).max() > 0.01
    assert torch.equal(state, torch.get_rng_state())
    assert torch.get_num_threads() == n_threads


def test_datasets_tensors_and_arrays_train_alike():
    dataset = TensorDataset(torch.tensor(X), torch.tensor(y))
    lazy = Subset(dataset, range(150))
    net = NetClassifier(noisy, batch_size=149, **QUICK)  # a lone row would break the batch norm
    expected = net.fit(X, y).predict_proba(X)
    for given in [(dataset,), (lazy,), dataset.tensors, (X.tolist(), y)]:
        assert_allclose(net.fit(*given).predict_proba(given[0]), expected, atol=1e-5)
    assert net.score(lazy) == net.score(X, y)
    with pytest.raises(ValueError, match="not a DataLoader"):
        net.fit(DataLoader(dataset))


def test_one_logit_lazy_layers_and_embeddings():
    tokens = np.random.default_rng(0).integers(5, size=(100, 3))
    labels = np.where(tokens[:, 0] > 2, "high", "low")
    module = nn.Sequential(nn.Embedding(5, 4, sparse=True), nn.Flatten(), nn.LazyLinear(1))
    net = NetClassifier(module, batch_size=10, **QUICK).fit(tokens, labels)
    assert_array_equal(net.predict(tokens), labels)
    assert_array_equal(net.classes_[net.predict_proba(tokens).argmax(axis=1)], labels)
    assert net.predict(tokens[:1]) == labels[0]


def test_units_of_the_target_change_nothing():
    net = NetRegressor(stack, **QUICK)
    target = X[:, 0].astype(float)
    plain = net.fit(X, target).predict(X)
    assert_allclose(net.fit(X, target + 1e9).predict(X) - 1e9, plain, atol=1e-3)
    assert_allclose(net.fit(X, target * 1e-19).predict(X) * 1e19, plain, atol=1e-3)


def test_early_stopping_keeps_the_best_epoch():
    labels = np.random.default_rng(0).integers(3, size=150)
    net = NetClassifier(stack, early_stopping=True, **QUICK | {"max_epochs": 200})
    net.fit(X[:100], labels[:100], validation_data=(X[100:], labels[100:]))
    assert net.n_iter_ == net.best_epoch_ + 5 == len(net.validation_scores_) < 200
    loss = -np.log(net.predict_proba(X[100:])[range(50), labels[100:]]).mean()
    assert loss == pytest.approx(min(net.validation_loss_curve_), rel=1e-5)


def test_validation_rows_are_stratified_and_never_trained_on():
    seen = {True: set(), False: set()}
    module = nn.Linear(1, 3)
    module.register_forward_pre_hook(lambda m, x: seen[m.training].update(x[0][:, 0].tolist()))
    NetClassifier(module, validation_fraction=0.2, **QUICK).fit(np.arange(150)[:, None], y)
    held_out = [int(row) for row in seen[False] - seen[True]]
    assert np.bincount(y[held_out]).tolist() == [10, 10, 10]


def test_validation_targets_do_not_set_the_scale():
    net = NetRegressor(stack, validation_fraction=0.5, **QUICK).fit(X[:2], [10.0, 20.0])
    assert net._target.centre[0] in (10, 20)


@pytest.mark.parametrize(
    ("module", "message"),
    [
        (nn.Sequential(nn.Linear(4, 3), nn.Softmax(1)), "take the softmax off"),
        (nn.Sequential(nn.Linear(4, 3), nn.Sigmoid()), "take the sigmoid off"),
        (nn.Linear(4, 2), "must give 3 logits"),
        (nn.Linear(5, 3), r"fails on rows of shape \(4,\)"),
        (nn.LSTM(4, 3), "must return a tensor"),
        (nn.Linear(4, 3).requires_grad_(False), "no weights"),
        (None, "needs a module"),
    ],
)
def test_a_wrong_module_is_explained(module, message):
    net = NetClassifier(module)
    with pytest.raises(ValueError, match=message):
        net.fit(X, y)
    with pytest.raises(NotFittedError):
        net.predict(X)


def test_divergence_is_an_error_that_keeps_the_last_fit():
    net = NetRegressor(stack, **QUICK).fit(X, y)
    before = net.predict(X)
    with pytest.raises(ValueError, match="diverged"):
        net.set_params(optimizer="sgd", learning_rate=1e6).fit(X[:, :2], y)
    assert_array_equal(net.predict(X), before)


def test_a_time_limit_and_a_progress_bar(capsys):
    net = NetClassifier(stack, max_epochs=10**9, max_seconds=0.05, verbose=True).fit(X, y)
    assert f"epoch {net.n_iter_}, loss" in capsys.readouterr().err


def test_ctrl_c_raises_and_keeps_the_weights(monkeypatch):
    monkeypatch.setattr(
        _loop.Loop, "_validate", mock.Mock(side_effect=[None] * 5 + [KeyboardInterrupt])
    )
    net = NetClassifier(stack, **QUICK)
    with pytest.raises(KeyboardInterrupt):
        net.fit(X, y)
    assert net.n_iter_ == 6
    assert net.score(X, y) > 0.7


KILLED = """
import os, sys
from sklearn.datasets import load_iris
from briskit.deep import TabularNet, _loop
validate = _loop.Loop._validate
_loop.Loop._validate = lambda loop: validate(loop) if len(loop.history.losses) < 4 else os._exit(9)
net = TabularNet(dropout=0.2, early_stopping=True, schedule="cosine", random_state=0)
net.set_params(checkpoint=sys.argv[1]).fit(*load_iris(return_X_y=True))
"""


def test_a_killed_fit_resumes_to_the_same_weights(tmp_path):
    path, data = tmp_path / "fit.checkpoint", load_iris(return_X_y=True)
    assert subprocess.run([sys.executable, "-c", KILLED, path]).returncode == 9
    assert 1 <= len(briskit.load(path)["state"]["history"]["losses"]) <= 3
    net = TabularNet(dropout=0.2, early_stopping=True, schedule="cosine", random_state=0)
    whole, resumed = net.fit(*data), briskit.clone(net).set_params(checkpoint=path).fit(*data)
    assert resumed.validation_loss_curve_ == whole.validation_loss_curve_
    assert_array_equal(resumed.predict_proba(data[0]), whole.predict_proba(data[0]))


def test_a_checkpoint_serves_only_its_own_fit(tmp_path):
    path = tmp_path / "fit.checkpoint"
    net = NetClassifier(noisy, max_epochs=2, validation_fraction=0.2, checkpoint=path)
    first = net.fit(X, y).loss_curve_
    assert net.set_params(max_epochs=4).fit(X, y).loss_curve_[:2] == first  # though not seeded
    content = path.read_bytes()
    with pytest.raises(ValueError, match="different data"):
        net.fit(X + 1, y)
    with pytest.raises(ValueError, match="different batch_size"):
        net.set_params(batch_size=8).fit(X, y)
    assert path.read_bytes() == content
    briskit.save(net, path)
    with pytest.raises(ValueError, match="not a checkpoint"):
        net.fit(X, y)


def test_a_saved_model_fills_the_users_module(tmp_path):
    path, net = tmp_path / "model.brisk", NetClassifier(Own(noisy()), **QUICK).fit(X, y)
    briskit.save(net.set_params(checkpoint="/private/place"), path)
    assert b"private" not in zipfile.ZipFile(path).read("manifest.json")
    module = Own(noisy())
    untrained = copy.deepcopy(module.state_dict())
    with pytest.raises(ValueError, match=r"load\(path, module=\.\.\.\)"):
        briskit.load(path)
    with pytest.raises(ValueError, match="do not fit this module"):
        briskit.load(path, module=stack)
    loaded = briskit.load(path, module=module)
    assert loaded.module_ is module
    torch.testing.assert_close(loaded.module.state_dict(), untrained)
    for twin in (loaded, pickle.loads(pickle.dumps(net))):
        assert_array_equal(twin.predict_proba(X), net.predict_proba(X))


def test_a_search_over_a_pipeline_is_saved(tmp_path):
    pipeline = make_pipeline(StandardScaler(), NetClassifier(stack, **QUICK))
    search = GridSearchCV(pipeline, {"netclassifier__learning_rate": [1e-6, 0.05]}, cv=2).fit(X, y)
    assert search.best_index_ == 1
    briskit.save(search, tmp_path / "model.brisk")
    assert_array_equal(briskit.load(tmp_path / "model.brisk", stack).predict(X), search.predict(X))


def test_a_model_from_a_gpu_predicts_without_it(tmp_path):
    net = TabularNet(**QUICK).fit(X, y)
    expected = net.predict(X)
    briskit.save(net.set_params(device="cuda:99"), tmp_path / "model.brisk")
    assert_array_equal(briskit.load(tmp_path / "model.brisk").predict(X), expected)
    with pytest.raises(ValueError, match="no device 'cuda:99'"):
        net.fit(X, y)
    with pytest.raises(ValueError, match="no network that needs a module"):
        briskit.load(tmp_path / "model.brisk", module=stack)


@pytest.mark.parametrize("flaw", [None, "waits", "fails"])
def test_each_batch_is_stepped_once_whether_or_not_a_graph_is_captured(flaw, monkeypatch):
    """With a stand-in for CUDA, which records a step and replays it."""
    stepped, recording, cuda = [], [], mock.MagicMock()

    def step(batch):
        if recording and flaw == "fails":
            raise RuntimeError("operation not permitted when stream is capturing")
        if recording:
            recording[0].replay = lambda: stepped.append(("graph", batch[0][0].item()))
            return
        if flaw == "waits":
            warnings.warn("called a synchronizing CUDA operation", stacklevel=1)
        stepped.append(("eager", batch[0][0].item()))

    @contextlib.contextmanager
    def capture(graph, stream):
        recording.append(graph)
        try:
            yield
        finally:
            recording.clear()

    cuda.graph, cuda.CUDAGraph = capture, mock.Mock
    monkeypatch.setattr(_step, "torch", mock.Mock(cuda=cuda))
    graphed = _step.GraphedStep(step)
    with warnings.catch_warnings(action="ignore"):
        for number in range(8):
            graphed((torch.full((3 if number == 5 else 4,), number),))
    assert [number for _, number in stepped] == list(range(8))
    assert [n for route, n in stepped if route == "graph"] == ([] if flaw else [3, 4, 6, 7])


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("wrap", [lambda layers: layers, Own])
def test_cuda_agrees_with_the_cpu(wrap):
    net = NetClassifier(wrap(stack(4, 3)), batch_size=16, schedule="cosine", **QUICK)
    expected = net.set_params(device="cpu").fit(X, y).predict_proba(X)
    for graph in (True, False):
        net.set_params(device="cuda", cuda_graph=graph)
        assert_allclose(net.fit(X, y).predict_proba(X), expected, atol=1e-3)


def test_without_pytorch_the_error_gives_the_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.delitem(sys.modules, "briskit.deep")
    with pytest.raises(ImportError, match=r'pip install ".\[deep\]"'):
        import briskit.deep  # noqa: F401
