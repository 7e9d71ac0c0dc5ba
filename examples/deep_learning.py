"""Dense, convolutional and recurrent networks on the classic data sets.

Smiles, sunspots and the novel have no loader: they run when the folder BRISKIT_DATA holds
smiles.npz, sunspots.csv and mysterious_island.txt. In full, this takes some minutes.
"""

import os
from pathlib import Path

import numpy as np
import pandas as pd
from gallery import SMALL, panels, save
from torch import nn

from briskit import datasets, plots
from briskit.deep import (
    Augmentation,
    ConvNet,
    NetClassifier,
    RecurrentNet,
    TabularNet,
    TextGenerator,
)
from briskit.model_selection import train_test_split


def optional_file(name):
    path = Path(os.environ.get("BRISKIT_DATA", "."), name)
    return path if path.exists() and not SMALL else None


def iris():
    X, y = datasets.load_iris(return_X_y=True)
    X, X_test, y, y_test = train_test_split(X, y, test_size=1 / 3, random_state=1)
    net = TabularNet((16,), activation="sigmoid", learning_rate=0.01, random_state=0)
    net.set_params(max_epochs=100, batch_size=8).fit(X, y)
    print(f"Iris, 4-16-3: accuracy {net.score(X_test, y_test):.3f}")


def auto_mpg():
    cars = datasets.load_auto_mpg().frame.dropna().select_dtypes("number")
    X, X_test, y, y_test = train_test_split(
        cars.drop(columns="mpg"), cars["mpg"], test_size=0.2, random_state=1
    )
    net = TabularNet((8, 4), buckets={"model_year": [73, 76, 79]}, categories=["origin"])
    net.set_params(max_epochs=200, batch_size=8, random_state=0)
    errors = net.fit(X, y).predict(X_test) - y_test
    print(f"Auto MPG, 8 and 4 units: MSE {np.mean(errors**2):.2f}, MAE {abs(errors).mean():.2f}")


def dense_layers(n_inputs, n_outputs):
    hidden = nn.Linear(n_inputs, 32), nn.ReLU(), nn.Linear(32, 16), nn.ReLU()
    return nn.Sequential(nn.Flatten(), *hidden, nn.Linear(16, n_outputs))


def digits():
    if SMALL:
        data, n_train = datasets.load_digits(), 640
        images = data.images / 16
    else:
        data, n_train = datasets.load_mnist(), 60_000
        images = data.images / np.float32(255)
    (X, X_test), (y, y_test) = np.split(images, [n_train]), np.split(data.target, [n_train])
    dense = NetClassifier(dense_layers, max_epochs=20, validation_fraction=0.05, random_state=0)
    print(f"Digits, 32 and 16 units: accuracy {dense.fit(X, y).score(X_test, y_test):.4f}")
    for ax, what in zip(panels(1, 2), ("loss", "score"), strict=True):
        plots.plot_history(dense, what, ax=ax)
    save("deep_history")

    net = ConvNet((32, 64), kernel_size=5, hidden_layer_sizes=(1024,), dropout=0.5)
    net.set_params(max_epochs=3, schedule="cosine", random_state=0)
    predicted = net.fit(X, y).predict(X_test)
    print(f"Digits, two convolutions: accuracy {np.mean(predicted == y_test):.4f}")
    shown = np.r_[:16, np.flatnonzero(predicted != y_test)[:16]]
    plots.plot_images(X_test[shown], y_test[shown], predicted[shown])
    save("deep_predictions")
    augment = Augmentation(crop=0.7, flip=True, contrast=0.3)
    plots.plot_images(augment.preview(X[:2].repeat(8, axis=0), random_state=0))
    save("deep_augmentation")


def smiles(path):
    with np.load(path) as file:
        (X, X_test), (y, y_test) = np.split(file["x"], [4400]), np.split(file["y"], [4400])
    net = ConvNet(
        (32, 64, 128, {"filters": 256, "pool": None}),
        global_pool="mean",
        hidden_layer_sizes=(),
        batch_norm=True,
        augment=Augmentation(crop=0.85, flip=True),
    )
    net.set_params(max_epochs=5, batch_size=32, schedule="cosine", random_state=0).fit(X, y)
    print(f"Smiles: accuracy {net.score(X_test, y_test):.3f}; {1 - y_test.mean():.3f} do not smile")


def reviews():
    data = datasets.load_imdb()
    texts, y = list(data.data), data.target
    net = RecurrentNet("lstm", pool="max", max_length=400, learning_rate=0.005)
    net.set_params(max_epochs=2, schedule="cosine", random_state=0).fit(texts[:25_000], y[:25_000])
    print(f"IMDb, LSTM: accuracy {net.score(texts[25_000:], y[25_000:]):.3f}")


def forecast(name, series):
    """The next value from the 36 before it, learned on the first four fifths."""
    windows = np.lib.stride_tricks.sliding_window_view(series, 37)
    past, future = np.split(windows, [len(windows) * 4 // 5])
    net = RecurrentNet("lstm", hidden_size=32, task="regression", schedule="cosine")
    net.set_params(max_epochs=20, random_state=0).fit(past[:, :-1], past[:, -1])
    predicted = net.predict(future[:, :-1])
    ours, naive = (np.sqrt(np.mean((p - future[:, -1]) ** 2)) for p in (predicted, future[:, -2]))
    print(f"{name}: RMSE {ours:.2f}, against {naive:.2f} for repeating the last value")


def write_like(text, prompt, **settings):
    writer = TextGenerator(validation_fraction=0.05, schedule="cosine", random_state=0, **settings)
    print(f"Characters: {writer.fit(text).validation_loss_curve_[-1]:.3f} nats each on unseen text")
    for temperature in (0.4, 1.0):
        print(f"At {temperature}: {writer.generate(prompt, 150, temperature, random_state=0)!r}")


iris()
digits()
if SMALL:
    forecast("Two waves", np.sin(np.arange(400) / 2) + np.sin(np.arange(400) / 7))
    write_like("The island rose out of the sea. " * 200, "The island", hidden_size=32)
else:
    auto_mpg()
    reviews()
if path := optional_file("smiles.npz"):
    smiles(path)
if path := optional_file("sunspots.csv"):
    forecast("Sunspots", pd.read_csv(path)["Sunspots"].to_numpy())
if path := optional_file("mysterious_island.txt"):
    write_like(path.read_text("utf-8-sig"), "The island", max_epochs=3)
