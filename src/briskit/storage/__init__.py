"""Model files: one zip of a versioned JSON manifest and plain arrays, with no pickle."""

from briskit.storage._archive import ModelFileError, load, save

__all__ = ["ModelFileError", "load", "save"]
