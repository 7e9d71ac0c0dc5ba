"""Many classes from a binary classifier, borrowed from scikit-learn."""

from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier

__all__ = ["OneVsOneClassifier", "OneVsRestClassifier"]
