"""Numbers from raw data. For documents, see `briskit.feature_extraction.text`."""

from briskit.feature_extraction import text

__all__ = ["text"]
