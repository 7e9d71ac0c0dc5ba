"""Support vector machines."""

from briskit.svm._linear import LinearSVC
from briskit.svm._svc import SVC
from briskit.svm._svr import SVR

__all__ = ["SVC", "SVR", "LinearSVC"]
