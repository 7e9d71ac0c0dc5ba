"""From a folder of images to a validated convolutional network."""

import math
import zlib
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from briskit._runtime.compile import CompileLog
from briskit._runtime.memory import memory_limit
from briskit.auto._blend import Mixer
from briskit.auto._evaluation import Evaluation
from briskit.auto._families import BASELINE
from briskit.auto._findings import finding, judge, listed, rare_classes_finding
from briskit.auto._member import Member
from briskit.auto._metrics import CLASSIFICATION, REGRESSION, metric_named
from briskit.auto._predictor import ImagePredictor
from briskit.auto._preparation import Sample
from briskit.auto._problem import Wishes, choose_goal
from briskit.auto._splits import Splitter, merge_groups
from briskit.auto._training import Training
from briskit.auto.sources import list_images
from briskit.deep import Augmentation, ConvNet, read_images
from briskit.deep._image_files import UnreadableImagesError, survey
from briskit.tables import Notation

_LARGEST_SIDE = 64
_FILES_AT_ONCE = 256
_READ_FIRST = 10  # of each class, so that a sample misses none
_READING_SHARE = 0.4  # of the time
_MEMORY_SHARE = 0.2
_BATCH_SIZE = 32
_EPOCHS, _MIN_STEPS = 30, 100
_SECONDS_TO_SCORE_A_PIXEL = 1e-7


def train_on_images(folder: str | PathLike[str], wishes: Wishes, end: float) -> Training:
    """Train until `end` on the compile-free clock. One Ctrl-C finishes with the best so far."""
    _refuse_table_options(wishes)
    findings: list[dict[str, str]] = []
    frame, images = _read(_labelled_files(Path(folder), findings), wishes, findings)
    notation = Notation(frame)
    target, metric = choose_goal(frame["label"], notation, replace(wishes, task=CLASSIFICATION))
    codes = target.encode(frame["label"], notation)
    if np.isnan(codes).any():
        name = frame["label"][np.isnan(codes)].iloc[0]
        raise ValueError(f"The subfolder {name!r} reads as a missing label. Rename it.")
    y = codes.astype(np.intp)

    copies = merge_groups(np.array([zlib.crc32(image) for image in images]))
    no_features: Any = None
    splitter = Splitter(Sample(no_features, y, copies, len(target.classes)), None, wishes.seed)
    if len(rare := splitter.rare_classes()):
        findings.append(rare_classes_finding(target.classes, rare))
    development, held_out = splitter.hold_out()
    folds = [
        fold
        for fold in splitter.folds(development)
        if np.bincount(y[fold[0]], minlength=y.max() + 1).all()
    ]
    if not folds or not len(held_out) or len(rare) > len(target.classes) - 2:
        raise ValueError(
            "There are too few different images to validate a model: five of each class will do."
        )
    training, validation = folds[0]

    left = max(end - CompileLog.clock(), 0.3 * wishes.seconds)
    scoring = (2 * len(validation) + len(held_out)) * images[0, ..., 0].size
    seconds = max(left - scoring * _SECONDS_TO_SCORE_A_PIXEL, left / 2)
    network = _network_for(images.shape[1:3], len(training), seconds, wishes)
    try:
        network.fit(images[training], y[training], (images[validation], y[validation]))
    except KeyboardInterrupt:
        if not hasattr(network, "n_iter_"):
            raise
        message = "Training was interrupted; this is the best model found until then."
        findings.append(finding("interrupted", message))
    network.set_params(verbose=False)

    mixer = Mixer([1.0], [1.0])
    mixer.calibrate(y[validation], [network.predict_proba(images[validation])], metric)
    predicted = mixer.mix([network.predict_proba(images[held_out])])
    prior = Member(BASELINE, y[development], len(target.classes)).prior
    evaluation = Evaluation.of(
        target, metric, mixer, frame.iloc[held_out], y[held_out], copies[held_out], predicted, prior
    )
    message = (
        f"A convolutional network learned from {len(training):,} images of {images.shape[2]} x "
        f"{images.shape[1]} pixels for {network.n_iter_:,} of {network.max_epochs:,} planned "
        f"epochs. Another {len(validation):,} chose its best epoch and calibrated it, and "
        f"{len(held_out):,} were held out for the score."
    )
    evaluation.findings += [*judge(evaluation), *findings, finding("network", message)]
    return Training(ImagePredictor(network, mixer), evaluation, prior, len(training))


def _refuse_table_options(wishes: Wishes) -> None:
    if REGRESSION in (wishes.task, wishes.metric and metric_named(wishes.metric).task):
        raise ValueError("A folder of images gives classes, so regression does not apply.")
    options = {
        "--model": wishes.family,
        "--group": wishes.group,
        "--time-column": wishes.time_column,
        "--scheduler": wishes.scheduler,
        "--kind": wishes.columns.kinds,
        "--order": wishes.columns.orders,
        "--drop": wishes.columns.drop,
    }
    if given := [name for name, value in options.items() if value]:
        raise ValueError(f"{given[0]} is for tables, and does not apply to images.")


def _labelled_files(folder: Path, findings: list[dict[str, str]]) -> pd.DataFrame:
    frame = list_images(folder)
    is_loose = frame["label"] == ""
    if frame["label"][~is_loose].nunique() < 2:
        raise ValueError(f"{folder} needs a subfolder of images for each of two or more classes.")
    if is_loose.any():
        message = f"Images left out for being in no subfolder: {listed(frame['file'][is_loose])}."
        findings.append(finding("no_target", message))
    return frame[~is_loose]


def _read(
    frame: pd.DataFrame, wishes: Wishes, findings: list[dict[str, str]]
) -> tuple[pd.DataFrame, np.ndarray]:
    """The readable files and their pixels: a random sample, if time or memory is short."""
    deadline = CompileLog.clock() + _READING_SHARE * wishes.seconds
    frame = frame.sample(frac=1, random_state=wishes.seed)
    frame = frame.iloc[
        np.argsort(frame.groupby("label").cumcount().to_numpy() >= _READ_FIRST, kind="stable")
    ]
    files, unreadable = frame["file"].tolist(), set[str]()

    def without_unreadable(read: Any, batch: list[str], *arguments: Any) -> Any:
        while True:
            try:
                return read([file for file in batch if file not in unreadable], *arguments)
            except UnreadableImagesError as error:
                unreadable.update(error.files)

    size, channels = without_unreadable(survey, files[:_FILES_AT_ONCE])
    size = tuple(min(side, _LARGEST_SIDE) for side in size)
    room = _MEMORY_SHARE * memory_limit() / (math.prod(size) * channels)
    parts, n_read, n_needed = [], 0, _READ_FIRST * frame["label"].nunique()
    while n_read < len(files) and (
        n_read < n_needed or (n_read < room and CompileLog.clock() < deadline)
    ):
        batch = files[n_read : n_read + _FILES_AT_ONCE]
        parts.append(without_unreadable(read_images, batch, size, channels))
        n_read += len(batch)
    if n_read < len(files):
        message = f"To keep to the time and memory, {n_read:,} of {len(files):,} images were read."
        findings.append(finding("sampled", f"{message} A longer --time may use more."))
    frame = frame.iloc[:n_read]
    frame = frame[~frame["file"].isin(unreadable)]
    if unreadable:
        message = f"Files left out because they cannot be read: {listed(sorted(unreadable), 10)}."
        if frame["label"].nunique() < 2:
            raise ValueError(f"Fewer than two classes have an image. {message}")
        findings.append(finding("unreadable", message))
    return frame, np.concatenate(parts)


def _network_for(size: tuple[int, ...], n_images: int, seconds: float, wishes: Wishes) -> ConvNet:
    """Blocks that halve the image until four to seven pixels are left on a side."""
    n_blocks = int(math.log2(max(min(size), 4) / 4))
    epochs = max(_EPOCHS, _MIN_STEPS // math.ceil(n_images / _BATCH_SIZE))
    return ConvNet(
        [16 * 2**depth for depth in range(n_blocks)],
        batch_norm=True,
        dropout=0.25,
        # No flips, which would turn a "b" into a "d".
        augment=Augmentation(crop=0.85, brightness=0.1, contrast=0.1),
        max_epochs=epochs,
        batch_size=_BATCH_SIZE,
        learning_rate=2e-3,
        schedule="cosine",
        early_stopping=True,
        n_iter_no_change=epochs,  # the schedule ends the run; this only keeps the best epoch
        max_seconds=seconds,
        verbose=wishes.verbose,
        random_state=wishes.seed,
    )
