import errno
import io
import json
import os
import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import briskit
from briskit.compose import ColumnTransformer, make_column_selector
from briskit.impute import SimpleImputer
from briskit.linear_model import LogisticRegression
from briskit.multiclass import OneVsRestClassifier
from briskit.pipeline import make_pipeline
from briskit.preprocessing import (
    FunctionTransformer,
    KBinsDiscretizer,
    OneHotEncoder,
    OrdinalEncoder,
    PolynomialFeatures,
    StandardScaler,
)
from briskit.storage import ModelFileError
from tests.support import reloaded, run_python

RANDOM = np.random.default_rng(0)
FRAME = pd.DataFrame({"a": RANDOM.random(60), "b": RANDOM.random(60), "c": ["x", "y", None] * 20})
Y = np.resize(["p", "q", "r", "p"], 60)


@pytest.fixture
def saved(tmp_path):
    briskit.save(LogisticRegression().fit(FRAME[["a", "b"]], Y), tmp_path / "m.brisk")
    return tmp_path / "m.brisk"


def rewrite(path, change):
    with zipfile.ZipFile(path) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(entries["manifest.json"])
    change(manifest, entries)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (entries | {"manifest.json": json.dumps(manifest)}).items():
            archive.writestr(name, content)


def test_a_fresh_process_finds_every_class_that_a_file_can_name():
    code = """
import importlib, pkgutil, briskit
from briskit._runtime.state import Storable

def import_all(modules):
    for module in modules:
        if "__main__" not in module.name:
            importlib.import_module(module.name)
    return set(Storable.registry)

found = import_all(pkgutil.iter_modules(briskit.__path__, "briskit."))
every = import_all(pkgutil.walk_packages(briskit.__path__, "briskit."))
print(sorted(every - found), "auto.ImagePredictor" in found)
"""
    assert run_python(code) == "[] True"


def test_a_pipeline_of_borrowed_and_owned_steps():
    numbers = make_pipeline(
        SimpleImputer(add_indicator=True), FunctionTransformer(np.log1p), PolynomialFeatures()
    )
    steps = [
        ("numbers", numbers, make_column_selector(dtype_include=np.number)),
        ("bins", KBinsDiscretizer(3, encode="onehot-dense"), slice(0, 1)),
        ("one-hot", OneHotEncoder(sparse_output=False, handle_unknown="ignore"), ["c"]),
        ("codes", OrdinalEncoder(encoded_missing_value=-1), FRAME.columns[2:]),
    ]
    model = make_pipeline(
        ColumnTransformer(steps), StandardScaler(), OneVsRestClassifier(LogisticRegression())
    )
    model.set_output(transform="pandas").fit(FRAME, Y)
    assert_array_equal(reloaded(model).predict_proba(FRAME), model.predict_proba(FRAME))
    refitted = reloaded(briskit.clone(model)).fit(FRAME, Y)
    assert_array_equal(refitted.predict_proba(FRAME), model.predict_proba(FRAME))


def test_a_function_or_class_of_the_users_is_refused_by_name(saved):
    def my_cleaner(X):
        return X

    class Mine(LogisticRegression):
        pass

    before = saved.read_bytes()
    with pytest.raises(TypeError, match=r"FunctionTransformer\.func.*my_cleaner"):
        briskit.save(make_pipeline(FunctionTransformer(my_cleaner)), saved)
    with pytest.raises(TypeError, match="Mine"):
        briskit.save(Mine(), saved)
    assert saved.read_bytes() == before


def test_a_full_disk_leaves_the_old_file_whole(saved, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = saved.read_bytes()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        briskit.save(StandardScaler(), saved)
    assert list(saved.parent.iterdir()) == [saved]
    assert saved.read_bytes() == before


def test_cut_and_flipped_files_are_refused_or_unharmed(saved):
    content, coefficients = saved.read_bytes(), briskit.load(saved).coef_
    for position in range(0, len(content), 7):
        saved.write_bytes(content[:position])
        with pytest.raises(ModelFileError):
            briskit.load(saved)
        saved.write_bytes(
            content[:position] + bytes([content[position] ^ 4]) + content[position + 1 :]
        )
        try:
            assert_array_equal(briskit.load(saved).coef_, coefficients)
        except ModelFileError as error:
            assert "m.brisk" in str(error)


def npy(array):
    stream = io.BytesIO()
    np.lib.format.write_array(stream, array, version=(2, 0))
    return stream.getvalue()


def replace_coefficients(content):
    def change(manifest, entries):
        entries[f"arrays/{manifest['model']['state']['coef_']['number']}.npy"] = content

    return change


def set_state(**state):
    return lambda manifest, _: manifest["model"]["state"].update(state)


@pytest.mark.parametrize(
    "change, message",
    [
        (lambda manifest, _: manifest.update(version=99), "Upgrade briskit"),
        (lambda manifest, _: manifest.update(format="other"), "not a briskit model"),
        (lambda manifest, _: manifest["model"].update({"class": "os.system"}), "unknown class"),
        (set_state(C={"kind": "function", "parts": ["numpy.load"]}), "unknown function"),
        (set_state(_check_state=None), "hides a method"),
        (replace_coefficients(npy(np.ones((3, 9)))), "coef_"),
        (replace_coefficients(npy(np.array([print]))), "damaged"),
        (replace_coefficients(npy(np.ones((3, 2))).replace(b"(3, 2)", b"(9, 9)")), "wrong size"),
    ],
)
def test_an_altered_file_is_refused(saved, change, message):
    rewrite(saved, change)
    with pytest.raises(ModelFileError, match=message):
        briskit.load(saved)
