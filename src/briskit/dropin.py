"""Give code that imports from scikit-learn briskit's classes instead.

scikit-learn itself, and libraries that build on its internals, must keep the originals. So
nothing is overwritten: each name becomes a descriptor that looks at who is asking.
"""

import runpy
import site
import sys
import sysconfig
import traceback
from collections.abc import Callable, Iterator
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

MODULES = (
    "cluster",
    "decomposition",
    "discriminant_analysis",
    "ensemble",
    "feature_extraction.text",
    "feature_selection",
    "impute",
    "linear_model",
    "manifold",
    "metrics",
    "model_selection",
    "neighbors",
    "neural_network",
    "preprocessing",
    "svm",
    "tree",
)


def owned_names() -> Iterator[tuple[str, str, Any]]:
    """The module, name and object of each public class and function that is briskit's own."""
    for path in MODULES:
        module = import_module(f"briskit.{path}")
        for name in module.__all__:
            if getattr(getattr(module, name), "__module__", "").startswith("briskit."):
                yield path, name, getattr(module, name)


class _SwappedName:
    def __init__(self, name: str, ours: Any, wants_ours: Callable[[str], bool]) -> None:
        self.name, self.ours, self.wants_ours = name, ours, wants_ours

    def __get__(self, module: ModuleType, owner: type) -> Any:
        asker = sys._getframe(1).f_code
        # Code that does not spell the name out, such as a call of pickle.load, means the original.
        spelled = self.name in asker.co_names or ("*",) in asker.co_consts
        return (
            self.ours if spelled and self.wants_ours(asker.co_filename) else vars(module)[self.name]
        )

    def __set__(self, module: ModuleType, value: Any) -> None:
        vars(module)[self.name] = value


def swap(wants_ours: Callable[[str], bool]) -> None:
    """From now on, source files for which `wants_ours(path)` holds import briskit's classes."""
    for path, name, ours in list(owned_names()):
        public = import_module(f"sklearn.{path}")
        if name not in vars(public):
            continue
        home = vars(public)[name].__module__  # such as sklearn.metrics.cluster._unsupervised
        packages = (home.rsplit(".", depth)[0] for depth in range(home.count(".")))
        for module in {public, *(sys.modules[package] for package in packages)}:
            if name not in vars(module):
                continue
            if type(module) is ModuleType:
                module.__class__ = type("SwappedModule", (ModuleType,), {})
            setattr(type(module), name, _SwappedName(name, ours, wants_ours))


def run_script(script: Path) -> None:
    """Run a script as Python would, with briskit for all code but installed packages."""
    libraries = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})
    libraries += (str(Path(__file__).parent), *site.getsitepackages(), site.getusersitepackages())
    swap(lambda source: not source.startswith(libraries))
    sys.path.insert(0, str(script.resolve().parent))
    try:
        runpy.run_path(str(script), run_name="__main__")
    except Exception as error:  # the script's own error, so show it as Python would
        trace = error.__traceback__
        while trace and trace.tb_frame.f_code.co_filename != str(script):
            trace = trace.tb_next
        traceback.print_exception(type(error), error, trace)
        sys.exit(1)
