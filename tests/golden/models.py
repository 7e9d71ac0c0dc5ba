"""The models that golden files hold: each builder gives one, with some rows to predict."""

import functools
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from tests.catalogue import ESTIMATORS, answers, data_for, small


def estimator(name):
    X, y = data_for(name, 30)
    return small(name).fit(X, y), X[:5]


def borrowed_steps():
    from briskit import compose, impute, pipeline, preprocessing

    X, y = data_for("LogisticRegression", 30)
    X[:, 3], X[0, 0] = X[:, 3] > 0, np.nan
    columns = compose.make_column_transformer(
        (
            pipeline.make_pipeline(impute.SimpleImputer(), preprocessing.PolynomialFeatures()),
            [0, 1],
        ),
        (preprocessing.KBinsDiscretizer(2), [2]),
        (preprocessing.OneHotEncoder(), [3]),
        (preprocessing.OrdinalEncoder(), [3]),
    )
    return pipeline.make_pipeline(columns, small("LogisticRegression")).fit(X, y), X[:5]


def automatic(task):
    from briskit.auto import AutoModel
    from tests.auto.test_model import houses

    frame = houses(120)
    if task == "classification":
        frame["price"] = np.where(frame["price"] > 70e3, "dear", "cheap")
    family = "linear" if task == "classification" else "knn"
    return AutoModel(model=family, time=5).fit(frame, "price"), frame[:5].to_dict("list")


def streamed():
    from briskit.auto import AutoModel
    from tests.auto.test_model import houses

    frame = houses(400).drop(columns="remarks")
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(path := Path(folder, "houses.csv"), index=False)
        return AutoModel(model="linear").fit_stream(path, "price"), frame[:5].to_dict("list")


def write_images(images, folder):
    """Save each image under "dark" or "light", and list the files."""
    from PIL import Image

    files = [
        Path(folder, "light" if image.mean() > 128 else "dark", f"{number}.png")
        for number, image in enumerate(images)
    ]
    for image, file in zip(images, files, strict=True):
        file.parent.mkdir(exist_ok=True)
        Image.fromarray(image).save(file)
    return [str(file) for file in files]


def pictured():
    from briskit.auto import AutoModel

    images = np.random.default_rng(0).integers(0, 150, (40, 8, 8), dtype=np.uint8)
    images[::2] += 100
    with tempfile.TemporaryDirectory() as folder:
        write_images(images, folder)
        return AutoModel().fit_images(folder), images[:5]


def with_categories():
    from briskit.deep import TabularNet
    from tests.auto.test_model import houses

    frame = houses(60)
    X = frame[["area", "town"]]
    model = TabularNet(hidden_layer_sizes=(4,), max_epochs=1, random_state=0)
    return model.fit(X, frame["price"]), X[:5].to_dict("list")


NETWORKS = {
    "ConvNet": ({"blocks": (2,), "hidden_layer_sizes": ()}, (30, 8, 8)),
    "NetClassifier": ({}, (30, 64)),
    "NetRegressor": ({}, (30, 64)),
    "RecurrentNet": ({"hidden_size": 4}, (30, 32, 2)),
    "TabularNet": ({"hidden_layer_sizes": (4,)}, (30, 64)),
    "TextGenerator": ({"hidden_size": 4, "embedding_size": 2, "sequence_length": 8}, None),
}


def own_module(name):
    """The module of the user's own that a file needs, if it needs one."""
    if not name.startswith("Net"):
        return None
    from torch import nn

    return nn.Linear(64, 3 if name == "NetClassifier" else 1)


def network(name):
    from briskit import deep

    (settings, shape), (X, y) = NETWORKS[name], data_for("LogisticRegression", 30, 64)
    settings = settings | ({"module": own_module(name)} if name.startswith("Net") else {})
    model = getattr(deep, name)(**settings, max_epochs=1, random_state=0)
    if shape is None:
        return model.fit("abcab " * 60), "abcab " * 9
    return model.fit(X.reshape(shape), y), X.reshape(shape)[:5]


def outputs(model, rows):
    if isinstance(rows, dict):
        rows = pd.DataFrame(rows)
    elif hasattr(model, "fit_images"):
        with tempfile.TemporaryDirectory() as folder:
            return answers(model, {"file": write_images(rows, folder)})
    return model.score(rows) if hasattr(model, "generate") else answers(model, rows)


BUILDERS = {name: functools.partial(estimator, name) for name in ESTIMATORS}
BUILDERS |= {name: functools.partial(network, name) for name in NETWORKS}
BUILDERS["Pipeline"] = borrowed_steps
BUILDERS["TabularNet-categories"] = with_categories
BUILDERS |= {"AutoModel-stream": streamed, "AutoModel-images": pictured}
BUILDERS |= {
    f"AutoModel-{t}": functools.partial(automatic, t) for t in ("classification", "regression")
}
