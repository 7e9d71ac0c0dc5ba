import importlib
import pkgutil

import briskit
from briskit._runtime.compile import Kernel
from briskit.warmup import compile_everything


def test_warmup_compiles_every_kernel(tmp_path, monkeypatch):
    monkeypatch.setenv("BRISKIT_CACHE_DIR", str(tmp_path))
    assert compile_everything() == tmp_path
    compiled = {
        (file.parent.name.partition("-")[0], file.name.partition("-")[0])
        for file in tmp_path.glob("*/*")
    }
    names = (module.name for module in pkgutil.walk_packages(briskit.__path__, "briskit."))
    kernels = {
        (value.py_func.__module__, value.py_func.__name__)
        for name in names
        if not name.endswith("__main__")
        for value in vars(importlib.import_module(name)).values()
        if isinstance(value, Kernel)
    }
    assert len(kernels) > 100
    assert kernels - compiled == set()
