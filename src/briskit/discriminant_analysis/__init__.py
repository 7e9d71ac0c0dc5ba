"""Linear discriminant analysis, as a classifier and as a projection."""

from briskit.discriminant_analysis._lda import LinearDiscriminantAnalysis

__all__ = ["LinearDiscriminantAnalysis"]
