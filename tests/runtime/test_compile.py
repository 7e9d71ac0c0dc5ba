import shutil
import sys
from pathlib import Path
from textwrap import dedent

import numpy as np
import pytest

import briskit
from briskit._runtime.compile import kernel
from tests.support import run_python

SAMPLE = dedent("""
    from briskit._runtime.compile import kernel
    from briskit._constant import FACTOR

    @kernel
    def scale(x):
        return FACTOR * x
""")
CALL = dedent("""
    from briskit._runtime.compile import CompileLog
    from briskit._sample import scale
    print(scale(7), CompileLog.count)
""")


@pytest.fixture
def install(tmp_path):
    """A copy of the runtime, with a kernel that takes a constant from another file."""
    package = tmp_path / "site" / "briskit"
    shutil.copytree(Path(briskit.__file__).parent / "_runtime", package / "_runtime")
    (package / "__init__.py").touch()
    (package / "_sample.py").write_text(SAMPLE)
    (package / "_constant.py").write_text("FACTOR = 2")
    return package


def call(install, cache):
    settings = {"PYTHONPATH": str(install.parent), "PYTHONDONTWRITEBYTECODE": "1"}
    return run_python(CALL, BRISKIT_CACHE_DIR=str(cache), **settings)


def test_the_cache_serves_a_second_process_until_a_dependency_changes(install, tmp_path):
    files = sorted(install.rglob("*"))
    cache = tmp_path / "cache"
    assert call(install, cache) == "14 1"
    assert call(install, cache) == "14 0"
    assert sorted(install.rglob("*")) == files  # so a read-only install works

    (entry,) = cache.glob("*/scale-*")
    entry.write_bytes(entry.read_bytes()[:-9])
    assert call(install, cache) == "14 1"

    (install / "_constant.py").write_text("FACTOR = 3")
    assert call(install, cache) == "21 1"


def test_kernels_run_with_nowhere_to_write(install, tmp_path):
    (tmp_path / "file").touch()
    assert call(install, tmp_path / "file" / "cache") == "14 1"


@kernel
def first(values):
    return values[0]


def test_one_compilation_serves_read_only_arrays_too():
    frozen = np.arange(3.0) + 5
    frozen.flags.writeable = False
    assert (first(frozen), first(np.ones(2)), first(frozen)) == (5, 1, 5)
    assert len(first.signatures) == 1


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks safely")
def test_a_forked_child_has_its_own_pool():
    code = """
import multiprocessing, threading, warnings
import numpy as np
from briskit._runtime.arrays import all_finite
from briskit._runtime.threads import parallel_map
warnings.simplefilter("ignore")

def both_threads_work(_):
    barrier = threading.Barrier(2, timeout=60)
    return sorted(parallel_map(lambda _: barrier.wait(), range(2))), all_finite(np.ones(10**7))

both_threads_work(0)
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.map(both_threads_work, [0]))
"""
    assert run_python(code, BRISKIT_THREADS="2") == "[([0, 1], True)]"
