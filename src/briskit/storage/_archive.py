"""The zip that holds a model: ``manifest.json`` and ``arrays/<number>.npy``."""

import copy
import functools
import json
import math
import os
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import sklearn
from numpy.lib import format as npy

import briskit
from briskit._runtime.files import replacing
from briskit._runtime.state import expect
from briskit.storage._decoder import Decoder
from briskit.storage._encoder import Encoder

FORMAT_VERSION = 1
MAX_MANIFEST_BYTES = 2**30
MAX_UNPACKED_BYTES = 2**36
_LARGEST_COMPRESSED_BYTES = 2**25  # larger arrays would take seconds to deflate
_MANIFEST = "manifest.json"


class ModelFileError(ValueError):
    """A file is not a model that this version of briskit can open."""


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write an estimator, or a pipeline of them, to a model file.

    The file is replaced only once the new one is whole, and known to open.

    Raises
    ------
    TypeError
        If the model holds something that cannot be stored, such as a function of your own.
    """
    encoder = Encoder()
    encoded = encoder.encode(model, "the model")
    try:
        Decoder(encoder.arrays.__getitem__).decode(encoded)
    except ValueError as error:
        raise ValueError(f"Cannot save a model that would not open again: {error}") from error
    manifest = {
        "format": "briskit",
        "version": FORMAT_VERSION,
        "written_by": {"briskit": briskit.__version__, "scikit-learn": sklearn.__version__},
        "model": encoded,
    }
    text = json.dumps(manifest, separators=(",", ":"), allow_nan=False).encode()
    _check_limits(len(text), sum(array.nbytes for array in encoder.arrays))
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(_entry(_MANIFEST, 0), text)
        for number, array in enumerate(encoder.arrays):
            entry = _entry(f"arrays/{number}.npy", array.nbytes)
            with archive.open(entry, "w", force_zip64=array.nbytes > 2**30) as stream:
                npy.write_array(stream, array, version=(2, 0), allow_pickle=False)


def _entry(name: str, size: int) -> zipfile.ZipInfo:
    entry = zipfile.ZipInfo(name)  # with a fixed date, so that equal models give equal files
    if size <= _LARGEST_COMPRESSED_BYTES:
        entry.compress_type = zipfile.ZIP_DEFLATED
    return entry


def _check_limits(manifest_bytes: int, all_bytes: int) -> None:
    within = manifest_bytes <= MAX_MANIFEST_BYTES and all_bytes <= MAX_UNPACKED_BYTES
    expect(within, "the model is past the limit of 1 GiB of manifest and 64 GiB of arrays")


def load(path: str | os.PathLike[str], module: Any = None) -> Any:
    """Read a model file. No code from the file runs: only known classes are built, and checked.

    A `NetClassifier` or `NetRegressor` is stored without its code, and needs `module`: an
    ``nn.Module`` whose weights are filled in, or a function that builds one.

    Raises
    ------
    ModelFileError
        If the file is no model, is cut short or damaged, or needs a newer briskit.
    """
    with Path(path).open("rb") as file:
        if file.read(2) != b"PK":
            raise ModelFileError(f"{path} is not a briskit model file.")
        try:
            with zipfile.ZipFile(file) as archive:
                manifest = _read_manifest(archive, path)
                read_array = functools.cache(functools.partial(_read_array, archive))
                decoder = Decoder(read_array)
                model = decoder.decode(manifest["model"])
        except ModelFileError:
            raise
        except Exception as error:
            if isinstance(missing := error.__cause__ or error, ImportError):  # an extra
                raise missing from None
            raise ModelFileError(f"{path} is cut short or damaged: {error}") from error
    networks = [part for part in decoder.objects if hasattr(type(part), "_take_module")]
    expect(networks or module is None, f"{path} holds no network that needs a module.")
    for network in networks:
        network._take_module(module if network is networks[-1] else copy.deepcopy(module))
    return model


def _read_manifest(archive: zipfile.ZipFile, path: str | os.PathLike[str]) -> dict[str, Any]:
    if _MANIFEST not in archive.namelist():
        raise ModelFileError(f"{path} is not a briskit model file.")
    entries = archive.infolist()
    methods = zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED
    expect(all(entry.compress_type in methods for entry in entries), "unknown compression")
    _check_limits(archive.getinfo(_MANIFEST).file_size, sum(entry.file_size for entry in entries))
    manifest = json.loads(archive.read(_MANIFEST))
    if manifest.get("format") != "briskit":
        raise ModelFileError(f"{path} is not a briskit model file.")
    if manifest["version"] > FORMAT_VERSION:
        raise ModelFileError(
            f"{path} has format version {manifest['version']}, and briskit {briskit.__version__} "
            f"reads up to {FORMAT_VERSION}. Upgrade briskit to open it."
        )
    return manifest


def _read_array(archive: zipfile.ZipFile, number: int) -> np.ndarray:
    entry = archive.getinfo(f"arrays/{number}.npy")
    with archive.open(entry) as stream:
        npy.read_magic(stream)
        shape, _, dtype = npy.read_array_header_2_0(stream)
        stored_bytes = entry.file_size - stream.tell()
        fits = dtype.itemsize > 0 and math.prod(shape) * dtype.itemsize == stored_bytes
        expect(fits, f"array {number} has the wrong size")
        stream.seek(0)
        array = npy.read_array(stream, allow_pickle=False)
    return array.astype(dtype.newbyteorder("="), copy=False)
