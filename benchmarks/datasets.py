"""The benchmark's data: shuffled, with the last fifth held out for quality."""

import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd


class Data(NamedTuple):
    X: Any
    y: Any
    X_test: Any
    y_test: Any

    def head(self, n_rows):
        """The first training rows, and a quarter as many test rows."""
        n_test = n_rows // 4
        return Data(self.X[:n_rows], self.y[:n_rows], self.X_test[:n_test], self.y_test[:n_test])


def data_file(name):
    path = Path(os.environ.get("BRISKIT_DATA", "."), name)
    if not path.exists():
        raise FileNotFoundError(f"{name} is not in the data folder")
    return path


def split(X, y):
    order = np.random.default_rng(0).permutation(len(y))
    train, test = np.split(order, [len(y) * 4 // 5])
    rows, y = getattr(X, "iloc", X), np.asarray(y)
    return Data(rows[train], y[train], rows[test], y[test])


def encode(frame, encoding):
    """As "codes" (integers), "one-hot" (less a level; standardised) or "frame" (categories)."""
    text = frame.select_dtypes(exclude="number").columns
    frame = frame.astype(dict.fromkeys(text, "category"))
    if encoding == "frame":
        return frame
    if encoding == "codes":
        return frame.assign(**{name: frame[name].cat.codes for name in text}).to_numpy(float)
    X = pd.get_dummies(frame, drop_first=True).to_numpy(float)
    return (X - X.mean(axis=0)) / X.std(axis=0)


def adult(encoding="codes"):
    frame = pd.read_csv(data_file("adult.csv.gz"))
    return split(encode(frame.drop(columns="income"), encoding), pd.factorize(frame["income"])[0])


def letter():
    frame = pd.read_csv(data_file("letter.csv.gz"))
    return split(frame.drop(columns="lettr").to_numpy(float), pd.factorize(frame["lettr"])[0])


def california(encoding="codes"):
    frame = pd.read_csv(data_file("california.csv.gz")).dropna()
    y = frame.pop("median_house_value")
    return split(encode(frame, encoding), y)


FLIGHT_COLUMNS = ["month", "day", "sched_dep_time", "dep_delay", "air_time", "distance"]
FLIGHT_COLUMNS += ["carrier", "origin", "dest"]


def flights(encoding="codes", columns=FLIGHT_COLUMNS):
    frame = pd.read_parquet(data_file("flights.parquet"))[[*FLIGHT_COLUMNS, "arr_delay"]].dropna()
    text = frame.select_dtypes(exclude="number").columns
    frame = frame.astype(dict.fromkeys(text, str))
    return split(encode(frame[columns], encoding), frame["arr_delay"].astype(float))


def mnist(n_rows=48_000):
    """Training images as float32 rows in [0, 1]."""
    with np.load(data_file("mnist.npz")) as file:
        data = split(file["x_train"].reshape(-1, 784), file["y_train"]).head(n_rows)
    scale = np.float32(255)
    return data._replace(X=data.X / scale, X_test=data.X_test / scale)


def imdb():
    """Reviews as lists of strings."""
    frame = pd.read_csv(data_file("imdb.csv.gz"))
    y = frame.pop("sentiment")
    data = split(frame.iloc[:, 0], y)
    return data._replace(X=data.X.tolist(), X_test=data.X_test.tolist())


def iris():
    from sklearn.datasets import load_iris

    return split(*load_iris(return_X_y=True))
