"""Networks on PyTorch: the same layers, batch size, optimiser and epochs for every contender."""

import logging
import warnings
from functools import partial
from itertools import pairwise

import numpy as np

from benchmarks import datasets
from benchmarks.workload import Contender, Workload, model


def dense(*sizes):
    from torch import nn

    layers = [x for n, m in pairwise(sizes) for x in (nn.Linear(n, m), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


def dense_as_a_class(*sizes):
    """The same layers with a `forward` of their own, which only autograd can differentiate."""
    from torch import nn

    class Network(nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = dense(*sizes)

        def forward(self, rows):
            return self.layers(rows)

    return Network()


def convolutional():
    from torch import nn

    return nn.Sequential(
        nn.Unflatten(1, (1, 28, 28)),
        *(nn.Conv2d(1, 32, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(32, 64, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(3136, 1024), nn.ReLU(), nn.Dropout(0.5), nn.Linear(1024, 10)),
    )


def recurrent():
    """An LSTM that reads a digit row by row."""
    from torch import nn

    class Network(nn.Module):
        def __init__(self):
            super().__init__()
            self.lstm, self.head = nn.LSTM(28, 64, batch_first=True), nn.Linear(64, 10)

        def forward(self, rows):
            return self.head(self.lstm(rows.view(-1, 28, 28))[0][:, -1])

    return Network()


def loader(X, y, batch_size):
    from torch.utils.data import DataLoader, TensorDataset

    return DataLoader(TensorDataset(X, y), batch_size, shuffle=True)


def train_with_loader(network, X, y, epochs, batch_size):
    import torch

    optimizer, batches = torch.optim.Adam(network.parameters()), loader(X, y, batch_size)
    for _ in range(epochs):
        for inputs, targets in batches:
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(network(inputs), targets).backward()
            optimizer.step()


def train_resident(network, X, y, epochs, batch_size, bfloat16=False):
    import torch

    network.to(memory_format=torch.channels_last)
    optimizer = torch.optim.Adam(network.parameters(), fused=True)
    forward = torch.autocast("cpu", torch.bfloat16)(network) if bfloat16 else network
    for _ in range(epochs):
        for rows in torch.randperm(len(X)).split(batch_size):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(forward(X[rows]).float(), y[rows]).backward()
            optimizer.step()


def train_with_skorch(network, X, y, epochs, batch_size):
    import torch
    from skorch import NeuralNetClassifier

    NeuralNetClassifier(
        network,
        criterion=torch.nn.CrossEntropyLoss,
        optimizer=torch.optim.Adam,
        lr=1e-3,
        max_epochs=epochs,
        batch_size=batch_size,
        iterator_train__shuffle=True,
        train_split=None,
        verbose=0,
    ).fit(X, y)


def train_with_lightning(network, X, y, epochs, batch_size):
    import lightning
    import torch

    class Task(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.network = network

        def training_step(self, batch):
            return torch.nn.functional.cross_entropy(self.network(batch[0]), batch[1])

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters())

    logging.disable(logging.INFO)
    quiet = "logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"
    with warnings.catch_warnings(action="ignore"):
        trainer = lightning.Trainer(
            accelerator="cpu", max_epochs=epochs, **dict.fromkeys(quiet, False)
        )
        trainer.fit(Task(), loader(X, y, batch_size))


def peer(train, build, epochs, batch_size):
    def run(torch, data):
        torch.manual_seed(0)
        network = build()
        X, y = torch.as_tensor(data.X).float(), torch.as_tensor(data.y).long()
        train(network, X, y, epochs, batch_size)
        return network

    def accuracy(torch, network, data):
        with torch.no_grad():
            logits = network.eval()(torch.as_tensor(data.X_test).float())
        return np.mean(logits.argmax(1).numpy() == data.y_test)

    return Contender(partial(__import__, "torch"), run, accuracy)


PEERS = {
    "DataLoader loop": train_with_loader,
    "resident loop": train_resident,
    "skorch": train_with_skorch,
    "Lightning": train_with_lightning,
}


def workload(name, title, data, build, ours=None, epochs=1, batch_size=64, peers=PEERS, **settings):
    """`ours` names an estimator that builds the same layers itself, from rows of 28 pixels."""
    settings |= {"max_epochs": epochs, "batch_size": batch_size, "device": "cpu", "random_state": 0}
    contenders = {name: peer(train, build, epochs, batch_size) for name, train in peers.items()}
    if ours is None:
        briskit = model("briskit.deep.NetClassifier", module=build, **settings)
    else:
        briskit = Contender(
            model(f"briskit.deep.{ours}", **settings).make,
            lambda net, data: net.fit(data.X.reshape(-1, 28, 28), data.y),
            lambda net, _, data: net.score(data.X_test.reshape(-1, 28, 28), data.y_test),
        )
    return Workload(f"deep-{name}", title, data, {"briskit": briskit, **contenders})


CNN = {"kernel_size": 5, "hidden_layer_sizes": (1024,), "dropout": 0.5}
WORKLOADS = [
    workload(
        "dense",
        "PyTorch 784-32-16-10, batch 64, an epoch of 20,000 MNIST",
        partial(datasets.mnist, 20_000),
        partial(dense, 784, 32, 16, 10),
    ),
    workload(
        "own-class",
        "PyTorch 784-32-16-10 as a class of one's own, batch 64, an epoch of 20,000 MNIST",
        partial(datasets.mnist, 20_000),
        partial(dense_as_a_class, 784, 32, 16, 10),
    ),
    workload(
        "iris",
        "PyTorch 4-16-3, batch 8, 50 epochs of iris",
        datasets.iris,
        partial(dense, 4, 16, 3),
        epochs=50,
        batch_size=8,
    ),
    workload(
        "cnn",
        "PyTorch CNN (32, 64, 1,024), float32, batch 64, an epoch of 2,000 MNIST",
        partial(datasets.mnist, 2000),
        convolutional,
        "ConvNet",
        precision="float32",
        **CNN,
    ),
    workload(
        "cnn-bf16",
        "PyTorch CNN (32, 64, 1,024), bfloat16, batch 64, an epoch of 2,000 MNIST",
        partial(datasets.mnist, 2000),
        convolutional,
        "ConvNet",
        peers={"resident loop": partial(train_resident, bfloat16=True)},
        precision="bfloat16",
        **CNN,
    ),
    workload(
        "lstm",
        "PyTorch LSTM of 64 units, batch 64, an epoch of 8,000 MNIST read row by row",
        partial(datasets.mnist, 8000),
        recurrent,
        "RecurrentNet",
        learning_rate=1e-3,
        max_grad_norm=None,
    ),
]
