"""Helpers that tests of several families share."""

import contextlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

import briskit


def run_python(code, **environment):
    """Run code in a fresh interpreter and return what it printed."""
    process = subprocess.run(
        [sys.executable, "-c", code],
        capture_output=True,
        text=True,
        timeout=300,
        env=os.environ | environment,
    )
    assert process.returncode == 0, process.stderr
    return process.stdout.strip()


@contextlib.contextmanager
def threads(count):
    """Run the block on exactly this many threads, however many cores there are."""
    with mock.patch.dict(os.environ, BRISKIT_THREADS=str(count)):
        yield


def reloaded(model):
    """The model after a trip through a model file."""
    with tempfile.TemporaryDirectory() as folder:
        briskit.save(model, Path(folder, "model.brisk"))
        return briskit.load(Path(folder, "model.brisk"))
