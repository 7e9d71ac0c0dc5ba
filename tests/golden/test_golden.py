from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import briskit
from briskit.storage._archive import FORMAT_VERSION
from tests.golden.models import BUILDERS, outputs, own_module

HERE = Path(__file__).parent


@pytest.mark.parametrize(
    "path", sorted(HERE.glob("version*/*.brisk")), ids=lambda p: f"{p.parent.name}-{p.stem}"
)
def test_an_old_file_opens_and_predicts_as_it_did(path):
    model, rows, expected = briskit.load(path, module=own_module(path.stem))
    if np.asarray(expected).dtype.kind == "f":
        assert_allclose(outputs(model, rows), expected, rtol=1e-4, atol=1e-6)
    else:
        assert_array_equal(outputs(model, rows), expected)


def test_every_estimator_has_a_file_in_the_current_format():
    assert {path.stem for path in HERE.glob(f"version{FORMAT_VERSION}/*")} == BUILDERS.keys()
