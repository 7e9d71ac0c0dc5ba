"""Small helpers that scripts use, borrowed from scikit-learn."""

from sklearn.utils import Bunch, check_array, check_random_state, check_X_y, resample, shuffle

__all__ = ["Bunch", "check_X_y", "check_array", "check_random_state", "resample", "shuffle"]
