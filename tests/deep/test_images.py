import json
import shutil
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy.signal import correlate
from scipy.special import softmax

from briskit.auto import AutoModel, _images
from briskit.cli import main
from briskit.deep import Augmentation, ConvNet, _convnet, _loop, image_folder, read_images
from tests.support import reloaded


def stripes(count, seed=0):
    """Noisy colour images with a bar across or down."""
    random = np.random.default_rng(seed)
    images = random.integers(90, size=(count, 12, 12, 3), dtype=np.uint8)
    for number, image in enumerate(images):
        (image.swapaxes(0, 1) if number % 2 else image)[random.integers(2, 9) + np.arange(2)] = 255
    return images, np.array(["across", "down"])[np.arange(count) % 2]


def write_folder(folder, count, seed=0):
    for number, (image, label) in enumerate(zip(*stripes(count, seed), strict=True)):
        Path(folder, label).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(Path(folder, label, f"{number:03}.PNG"))
    return Path(folder)


def small(**settings):
    usual = {"global_pool": "max", "hidden_layer_sizes": (), "learning_rate": 0.02}
    return ConvNet(
        (8,), **usual | {"max_epochs": 8, "batch_size": 16, "random_state": 0} | settings
    )


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_a_network_learns_and_is_saved(precision):
    augment = Augmentation(crop=0.9, flip=True, brightness=0.1, contrast=0.1, resize=10)
    net = small(augment=augment, precision=precision, batch_norm=True).fit(*stripes(64))
    X, y = stripes(40, seed=1)
    assert net.score(X, y) > 0.9
    assert_array_equal(reloaded(net).predict_proba(X), net.predict_proba(X))


@pytest.mark.parametrize(
    "block",
    [
        {"kernel": 3, "padding": "same", "pool": "max"},
        {"kernel": 4, "padding": "same", "pool": None, "dropout": 0.5},
        {"kernel": 2, "padding": "valid", "stride": 2, "pool": "mean", "pool_size": 3},
    ],
)
def test_a_block_matches_scipy(block):
    X, y = stripes(6)
    X = X[:, :, :10, 0]
    net = ConvNet([{"filters": 1, **block}], hidden_layer_sizes=(), max_epochs=1, random_state=1)
    kernel, bias, weight, offset = (x.numpy(force=True) for x in net.fit(X, y).module_.parameters())
    maps = correlate((X[0] - X.mean()) / X.std(), kernel[0, 0], "full")
    k, stride, side = block["kernel"], block.get("stride", 1), block.get("pool_size", 2)
    maps = maps[k // 2 :, k // 2 :][:12, :10] if block["padding"] == "same" else maps[1:-1, 1:-1]
    maps = np.maximum(maps[::stride, ::stride] + bias, 0)
    if block["pool"]:
        windows = np.lib.stride_tricks.sliding_window_view(maps, (side, side))[::side, ::side]
        maps = getattr(np, block["pool"])(windows, axis=(2, 3))
    assert maps.any()
    assert_allclose(net.predict_proba(X)[0], softmax(weight @ maps.ravel() + offset), atol=1e-5)


def test_floats_and_uint8_are_the_same_images():
    X, y = stripes(32)
    for training in (X, X / 255):
        net = small(max_epochs=2).fit(training, y)
        assert_allclose(net.predict_proba(X / 255), net.predict_proba(X), atol=1e-5)
    net = small(max_epochs=2).fit(X, y)
    assert_allclose(net.predict_proba(X.astype(float)), net.predict_proba(X.tolist()), atol=1e-5)


def test_folders_lists_arrays_and_streams_train_alike(tmp_path, monkeypatch):
    folder = write_folder(tmp_path, 20)
    (folder / "down" / "._000.png").write_text("left by a Mac")
    (folder / "down" / "notes.txt").write_text("no image")
    files, labels = image_folder(folder)
    net = small(max_epochs=2, validation_fraction=0.2)
    expected = net.fit(read_images(files), labels).predict_proba(files)
    assert_allclose(net.fit(pd.Series(files), labels).predict_proba(folder), expected, atol=1e-5)
    monkeypatch.setattr(_convnet, "memory_limit", lambda: 0)
    assert_allclose(net.fit(folder).predict_proba(files), expected, atol=1e-5)
    assert net.score(folder) == net.score(files, labels)
    assert net.predict(files[0]) == net.predict(files)[0]

    Path(files[0]).write_bytes(Path(files[0]).read_bytes()[:100])
    Path(files[1]).write_text("<html>")
    with pytest.raises(ValueError, match=r"000\.PNG, .*002\.PNG"):
        net.predict(files[:3])
    shutil.copy(files[2], folder / "loose.png")
    with pytest.raises(ValueError, match=r"loose\.png is not in the subfolder"):
        net.fit(folder)


def test_files_are_read_upright_opaque_and_in_8_bits(tmp_path):
    pixels = np.repeat(np.repeat(np.array([[0, 80], [160, 240]], np.uint8), 8, 0), 16, 1)
    exif = Image.Exif()
    exif[0x0112] = 6  # turn it clockwise to view it
    Image.fromarray(np.rot90(pixels)).save(tmp_path / "turned.jpg", exif=exif, quality=100)
    Image.fromarray(pixels.astype(np.uint16) * 257).save(tmp_path / "deep.png")
    Image.fromarray(np.dstack([0 * pixels, 255 - pixels])).save(tmp_path / "clear.png")
    images = read_images(sorted(tmp_path.iterdir()))
    assert images.shape == (3, 16, 32, 1)
    assert_allclose(images[..., 0].astype(int), [pixels] * 3, atol=2)
    Image.new("RGB", (300, 200), "red").save(tmp_path / "z.webp", lossless=True)
    images = read_images(sorted(tmp_path.iterdir()))
    assert images.shape == (4, 64, 64, 3)
    assert (images[3] == [255, 0, 0]).all()


def test_each_augmentation_does_what_it_says():
    ramp = np.tile(np.arange(20.0), (50, 10, 1))
    flipped = Augmentation(flip=True).preview(ramp, 0)
    assert {tuple(image[0]) for image in flipped} == {tuple(range(20)), tuple(range(20))[::-1]}
    slopes = np.diff(Augmentation(crop=0.5).preview(ramp, 0)[:, :, 2:-2]).reshape(50, -1)
    assert np.ptp(slopes, axis=1).max() < 1e-4
    assert 0.5 <= slopes.min() < 0.6 < 0.9 < slopes.max() <= 1
    factors = Augmentation(brightness=0.3).preview(ramp, 0)[:, 0, 1]
    assert 0.7 <= factors.min() < 0.8 < 1.2 < factors.max() <= 1.3
    contrasted = Augmentation(contrast=0.3).preview(ramp, 0)
    assert_allclose(contrasted.mean(axis=(1, 2)), 9.5, rtol=1e-5)
    assert np.ptp(contrasted.std(axis=(1, 2))) > 2
    assert Augmentation(resize=(5, 7)).preview(stripes(2)[0]).shape == (2, 5, 7, 3)
    batch = torch.rand(2, 3, 4, 4)
    assert Augmentation(crop=0.5, flip=True, contrast=1)(batch, training=False) is batch


@pytest.mark.parametrize(
    ("shape", "settings", "message"),
    [
        ((4, 16), {}, "must have the shape"),
        ((4, 3, 32, 32), {}, "channels first"),
        ((4, 3, 3), {}, "shrink to nothing in block 2"),
        ((4, 8, 8), {"blocks": [{"filter": 2}]}, "no setting 'filter'"),
        ((4, 8, 8), {"augment": Augmentation(crop=2)}, "'crop' parameter"),
    ],
)
def test_bad_images_and_blocks_are_explained(shape, settings, message):
    with pytest.raises(ValueError, match=message):
        ConvNet(**settings).fit(np.ones(shape), [0, 1, 0, 1])


@pytest.fixture
def briskit(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(_images, "_EPOCHS", 20)
    monkeypatch.setattr(_images, "_MIN_STEPS", 0)

    def run(line, status=0):
        monkeypatch.setattr(sys, "argv", ["briskit", *line.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capfd.readouterr()
        assert stop.value.code == status, err
        return out + err * status

    return run


def test_the_command_trains_predicts_and_evaluates(briskit):
    write_folder("photos", 120)
    write_folder("new", 20, seed=1)
    Path("photos/down/broken.jpg").write_text("not a picture")
    shutil.copy("new/down/001.PNG", "photos/loose.png")
    printed = briskit("train photos")
    assert all(word in printed for word in ("broken.jpg", "loose.png", "24 were held out"))
    assert "broken.jpg" in Path("photos.html").read_text("utf-8")

    briskit("predict photos.brisk new --out predicted.csv")
    table = pd.read_csv("predicted.csv")
    assert (table["prediction"] == table["label"]).mean() >= 0.9
    assert_allclose(table["probability_across"] + table["probability_down"], 1, atol=1e-5)
    assert "probability_down" in briskit("predict photos.brisk new/down/001.PNG")
    assert json.loads(briskit("evaluate photos.brisk new --json"))["score"] > 0.9
    assert "broken.jpg" in briskit("predict photos.brisk photos", status=1)
    assert "two or more classes" in briskit("train new/down", status=1)
    assert "--model is for tables" in briskit("train new --model svm", status=1)
    assert "regression does not apply" in briskit("train new --metric rmse", status=1)
    write_folder("few", 4)
    assert "too few different images" in briskit("train few", status=1)


def test_copies_stay_together_and_ctrl_c_keeps_a_model(tmp_path, monkeypatch):
    for file in list(write_folder(tmp_path, 30).rglob("*.PNG")):
        shutil.copy(file, file.with_suffix(".copy.png"))
    monkeypatch.setattr(_loop.Loop, "_is_done", mock.Mock(side_effect=[0, 0, KeyboardInterrupt]))
    model = AutoModel().fit_images(tmp_path)
    originals = model.evaluation_.rows["file"].map(lambda file: Path(file).name[:3])
    assert originals.value_counts().tolist() == [2] * 6
    assert model.evaluation_.y.mean() == 0.5
    assert "interrupted" in [found["kind"] for found in model.summary_["findings"]]


def test_a_short_time_reads_a_sample(tmp_path, monkeypatch):
    monkeypatch.setattr(_images, "_FILES_AT_ONCE", 10)
    model = AutoModel(time=1e-6).fit_images(write_folder(tmp_path, 60))
    assert any("20 of 60 images" in found["message"] for found in model.summary_["findings"])
