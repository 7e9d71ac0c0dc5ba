"""Fast, readable machine learning with scikit-learn's API.

Estimators sit at scikit-learn's module paths, as in ``from briskit.svm import SVC``.
Importing this package itself loads nothing heavy.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sklearn import clone, config_context, get_config, set_config

    from briskit.storage import load, save

__version__ = "0.1.0"
__all__ = ["clone", "config_context", "get_config", "load", "save", "set_config"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'briskit' has no attribute {name!r}")
    home = "briskit.storage" if name in ("load", "save") else "sklearn"
    return getattr(import_module(home), name)
