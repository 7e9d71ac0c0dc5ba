"""Each data set is one file: in the folder that ``BRISKIT_DATA`` names, or else downloaded."""

import gzip
import io
import os
import tarfile
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from briskit._runtime.cache import cache_folder
from briskit._runtime.files import replacing

URLS = {
    "ames.tsv": "https://jse.amstat.org/v19n3/decock/AmesHousing.txt",
    "auto-mpg.csv": "https://archive.ics.uci.edu/ml/machine-learning-databases/auto-mpg/auto-mpg.data",
    "imdb.csv.gz": "https://ai.stanford.edu/~amaas/data/sentiment/aclImdb_v1.tar.gz",
    "mnist.npz": "https://storage.googleapis.com/tensorflow/tf-keras-datasets/mnist.npz",
}
_MPG_COLUMNS = ["mpg", "cylinders", "displacement", "horsepower", "weight", "acceleration"]
_MPG_COLUMNS += ["model_year", "origin", "car_name"]


def _load(
    name: str, read: Callable[[Any], Bunch], convert: Callable[[bytes], bytes] = bytes
) -> Bunch:
    """Read a data set's file. `convert` makes that file from the publisher's."""
    folder = os.environ.get("BRISKIT_DATA")
    if folder and Path(folder, name).exists():
        return read(Path(folder, name))
    path = cache_folder() / "data" / name
    if path.exists():
        return read(path)
    try:
        with urllib.request.urlopen(URLS[name], timeout=60) as response:
            content = convert(response.read())
        data = read(io.BytesIO(content))  # only a file that reads is kept
    except Exception as error:
        raise OSError(
            f"Cannot download {URLS[name]}: {error}. Or put {name} in a folder, and name that "
            "folder in BRISKIT_DATA."
        ) from error
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        file.write(content)
    return data


def _table(frame: pd.DataFrame, target: str) -> Bunch:
    return Bunch(frame=frame, data=frame.drop(columns=target), target=frame[target])


def load_ames() -> Bunch:
    """2,930 house sales in Ames, Iowa (De Cock, 2011): ``frame``, ``data`` and ``target``."""
    return _load("ames.tsv", lambda file: _table(pd.read_csv(file, sep="\t"), "SalePrice"))


def load_auto_mpg() -> Bunch:
    """The fuel use of 398 cars (StatLib; Quinlan, 1993): ``frame``, ``data`` and ``target``."""

    def convert(content: bytes) -> bytes:
        frame = pd.read_csv(io.BytesIO(content), sep=r"\s+", names=_MPG_COLUMNS)
        return frame.astype({"mpg": float, "origin": int}).to_csv(index=False).encode()

    return _load(
        "auto-mpg.csv", lambda file: _table(pd.read_csv(file, na_values="?"), "mpg"), convert
    )


def load_imdb() -> Bunch:
    """50,000 film reviews (Maas and others, 2011) as ``data``; ``target`` is 1 if liked."""

    def convert(content: bytes) -> bytes:
        rows = []
        with tarfile.open(fileobj=io.BytesIO(content)) as archive:
            for member in archive:
                label = Path(member.name).parent.name
                if label in ("neg", "pos") and (file := archive.extractfile(member)):
                    rows.append((file.read().decode(), int(label == "pos")))
        frame = pd.DataFrame(rows, columns=["review", "sentiment"]).sample(frac=1, random_state=0)
        return gzip.compress(frame.to_csv(index=False).encode(), compresslevel=3)

    def read(file: Any) -> Bunch:
        frame = pd.read_csv(file, compression="gzip")
        return Bunch(
            frame=frame, data=frame["review"].tolist(), target=frame["sentiment"].to_numpy()
        )

    return _load("imdb.csv.gz", read, convert)


def load_mnist() -> Bunch:
    """70,000 handwritten digits (LeCun, Cortes and Burges) as uint8 ``images``, and ``target``.

    The first 60,000 are the usual training set. ``data`` holds the same pixels in rows of 784.
    """

    def read(file: Any) -> Bunch:
        with np.load(file) as arrays:
            images = np.concatenate([arrays["x_train"], arrays["x_test"]])
            target = np.concatenate([arrays["y_train"], arrays["y_test"]]).astype(int)
        return Bunch(images=images, data=images.reshape(len(images), -1), target=target)

    return _load("mnist.npz", read)
