"""Folders as data: which files count, and the class that a subfolder gives them."""

from pathlib import Path

IMAGE_SUFFIXES = ".bmp", ".gif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"


def visible_files(folder: Path) -> list[Path]:
    """The files at any depth, in order, without those that systems and tools leave about."""

    def is_visible(file: Path) -> bool:
        parts = file.relative_to(folder).parts
        return file.is_file() and not any(part.startswith((".", "__MACOSX")) for part in parts)

    return sorted(filter(is_visible, folder.rglob("*")))


def subfolder_of(file: Path, folder: Path) -> str:
    """The name of the folder's child that holds the file; empty for a file at the top."""
    parts = file.relative_to(folder).parts
    return parts[0] if len(parts) > 1 else ""
