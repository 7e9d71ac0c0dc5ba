"""Multi-layer perceptrons. Every contender runs the same number of epochs on the same batches."""

from functools import partial

import numpy as np
import pandas as pd
from sklearn.base import clone

from benchmarks import datasets
from benchmarks.workload import Contender, Workload, model


class TorchLoop:
    """PyTorch as an expert would drive it: resident data, fused Adam and no denormal numbers."""

    def __init__(self, hidden_layer_sizes, batch_size, max_iter):
        self.sizes, self.batch_size, self.n_epochs = hidden_layer_sizes, batch_size, max_iter
        self.fit(np.zeros((2, 1), np.float32), [0, 1])  # PyTorch's lazy imports are not timed

    def fit(self, X, y):
        import torch
        from torch import nn

        torch.manual_seed(0)
        torch.set_flush_denormal(True)
        X, y = torch.as_tensor(X), torch.as_tensor(y, dtype=torch.int64)
        layers, width = [], X.shape[1]
        for size in self.sizes:
            layers += [nn.Linear(width, size), nn.ReLU(inplace=True)]
            width = size
        self.net = nn.Sequential(*layers, nn.Linear(width, int(y.max()) + 1)).to(X.dtype)
        optimizer = torch.optim.Adam(self.net.parameters(), fused=True)
        for _ in range(self.n_epochs):
            for batch in torch.randperm(len(X)).split(self.batch_size):
                optimizer.zero_grad()
                scores = self.net(X.index_select(0, batch))
                nn.functional.cross_entropy(scores, y[batch]).backward()
                optimizer.step()
        return self

    def predict(self, X):
        import torch

        with torch.inference_mode():
            return self.net(torch.as_tensor(X)).argmax(1).numpy()

    def score(self, X, y):
        return np.mean(self.predict(X) == y)


def contenders(name="MLPClassifier", torch=True, **parameters):
    fixed = {"random_state": 0, "n_iter_no_change": np.inf}
    entries = {
        "briskit": model(f"briskit.neural_network.{name}", **fixed, **parameters),
        "scikit-learn": model(f"sklearn.neural_network.{name}", **fixed, **parameters),
    }
    if torch:
        entries["PyTorch, tuned"] = Contender(partial(TorchLoop, **parameters))
    return entries


def standardised(data, dtype=np.float32):
    mean, spread = data.X.mean(axis=0), data.X.std(axis=0)
    X, X_test = (((part - mean) / spread).astype(dtype) for part in (data.X, data.X_test))
    return data._replace(X=X, X_test=X_test)


def letter(n_rows=16_000):
    return standardised(datasets.letter().head(n_rows))


def california_frame():
    X, y, X_test, y_test = datasets.california("one-hot")
    return datasets.Data(pd.DataFrame(X), y / 1e5, pd.DataFrame(X_test), y_test / 1e5)


def imdb_words():
    from sklearn.feature_extraction.text import TfidfVectorizer

    data, words = datasets.imdb().head(5000), TfidfVectorizer(max_features=10_000, dtype=np.float32)
    X = words.fit_transform(data.X).sorted_indices()
    return data._replace(X=X, X_test=words.transform(data.X_test))


def stream(network, data):
    network, classes = clone(network), np.unique(data.y)
    for start in range(0, len(data.y), 64):
        network.partial_fit(data.X[start : start + 64], data.y[start : start + 64], classes=classes)
    return network


WORKLOADS = [
    Workload(
        "mlp-mnist",
        "MLP (50), batch 100, 10 epochs, 48,000 MNIST",
        datasets.mnist,
        contenders(hidden_layer_sizes=(50,), batch_size=100, max_iter=10),
    ),
    Workload(
        "mlp-letter",
        "MLP (128, 128), batch 256, 20 epochs, letter",
        letter,
        contenders(hidden_layer_sizes=(128, 128), batch_size=256, max_iter=20),
    ),
    Workload(
        "mlp-small-batches",
        "MLP (128, 128), batch 8, 10 epochs, 1,000 letter",
        partial(letter, 1000),
        contenders(hidden_layer_sizes=(128, 128), batch_size=8, max_iter=10),
    ),
    Workload(
        "mlp-iris",
        "MLP, 200 epochs, iris",
        lambda: standardised(datasets.iris(), np.float64),
        contenders(hidden_layer_sizes=(100,), batch_size=120, max_iter=200),
    ),
    Workload(
        "mlp-frame",
        "MLP regression, early stopping, 20 epochs, california as a DataFrame",
        california_frame,
        contenders("MLPRegressor", torch=False, early_stopping=True, max_iter=20),
    ),
    Workload(
        "mlp-sparse",
        "MLP (50), 3 epochs, 5,000 IMDb tf-idf",
        imdb_words,
        contenders(torch=False, hidden_layer_sizes=(50,), max_iter=3),
    ),
    Workload(
        "mlp-lbfgs",
        "MLP, 50 iterations of L-BFGS, 4,000 letter",
        partial(letter, 4000),
        contenders(torch=False, solver="lbfgs", max_iter=50),
    ),
    Workload(
        "mlp-stream",
        "MLP (64, 64), `partial_fit` on batches of 64, letter",
        letter,
        contenders(torch=False, hidden_layer_sizes=(64, 64)),
        run=stream,
        quality=lambda _, network, data: network.score(data.X_test, data.y_test),
    ),
    Workload(
        "mlp-predict",
        "MLP (128, 128) predict, 16,000 letter",
        letter,
        contenders(hidden_layer_sizes=(128, 128), batch_size=256, max_iter=3),
        prepare=lambda network, data: network.fit(data.X, data.y),
        run=lambda network, data: network.predict(data.X),
    ),
]
