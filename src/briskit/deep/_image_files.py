"""Image files as arrays: upright, opaque, of 8 bits and of one size."""

from collections.abc import Callable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageOps

from briskit._runtime.folders import IMAGE_SUFFIXES, subfolder_of, visible_files
from briskit._runtime.threads import map_chunks

Size = tuple[int, int]  # height, width
_USUAL_SIZE = 64, 64
_LARGEST_KEPT_SIDE = 128
_WORK_PER_FILE = 1e6
_FORMATS = "BMP", "GIF", "JPEG", "PNG", "TIFF", "WEBP"


class UnreadableImagesError(ValueError):
    def __init__(self, files: list[str]) -> None:
        self.files = files
        more = f" and {len(files) - 10:,} more" if len(files) > 10 else ""
        super().__init__(f"Cannot read as an image: {', '.join(files[:10])}{more}.")

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.files,)


def image_folder(folder: str | PathLike[str]) -> tuple[list[str], list[str]]:
    """The images in a folder at any depth, in order, and the subfolder that holds each.

    Hidden files and those of other types are left out. A file at the top has the label "".
    """
    folder = Path(folder)
    if not folder.is_dir():
        raise ValueError(f"There is no folder {folder}.")
    files = [file for file in visible_files(folder) if file.suffix.lower() in IMAGE_SUFFIXES]
    if not files:
        raise ValueError(f"The folder {folder} holds no images ({', '.join(IMAGE_SUFFIXES)}).")
    return list(map(str, files)), [subfolder_of(file, folder) for file in files]


def as_size(size: Any) -> Size:
    height, width = np.broadcast_to(size, 2).tolist()
    return height, width


def _each_image(files: Sequence[Any], use: Callable[[int, Any], None]) -> None:
    """Call ``use(number, image)`` on the pool. Files that fail are named together at the end."""

    def visit(start: int, stop: int) -> list[str]:
        unreadable = []
        for number in range(start, stop):
            try:
                with Image.open(files[number], formats=_FORMATS) as image:
                    use(number, image)
            except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
                unreadable.append(str(files[number]))
        return unreadable

    if failed := [file for part in map_chunks(visit, len(files), _WORK_PER_FILE) for file in part]:
        raise UnreadableImagesError(failed)


def survey(files: Sequence[Any]) -> tuple[Size, int]:
    """The size and channels to read files in: their own size if that is shared and small."""
    sizes, modes = set(), set()

    def note(_: int, image: Any) -> None:
        orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation)  # decodes nothing
        sizes.add(image.size if orientation in (5, 6, 7, 8) else image.size[::-1])
        modes.add(image.mode if image.mode == "P" else Image.getmodebase(image.mode))

    _each_image(files, note)
    keeps_size = len(sizes) == 1 and max(*sizes) <= _LARGEST_KEPT_SIDE
    return sizes.pop() if keeps_size else _USUAL_SIZE, 1 if modes == {"L"} else 3


def read_images(files: Sequence[Any], size: Any = None, channels: int | None = None) -> np.ndarray:
    """Images as uint8 of shape (n, height, width, channels), turned as their EXIF data says.

    Parameters
    ----------
    files : list of paths
        Those that cannot be read are named in one ValueError.
    size : int or (height, width), optional
        By default the files' own size, if they share one of at most 128 pixels, or else 64.
    channels : {1, 3}, optional
        By default 1 if every file is grey.
    """
    if size is None or channels is None:
        usual_size, usual_channels = survey(files)
        size, channels = size or usual_size, channels or usual_channels
    if channels not in (1, 3):
        raise ValueError(f"Image files are read with 1 or 3 channels, not {channels}.")
    (height, width), mode = as_size(size), "L" if channels == 1 else "RGB"
    images = np.empty((len(files), height, width, channels), np.uint8)

    def decode(number: int, image: Any) -> None:
        image.draft(None, (2 * max(height, width),) * 2)  # a JPEG can skip detail that we drop
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith("I;16"):
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        elif image.mode in ("I", "F"):
            raise ValueError("32-bit pixels have no agreed white.")
        elif image.has_transparency_data:
            paper = Image.new("RGBA", image.size, "white")
            image = Image.alpha_composite(paper, image.convert("RGBA"))
        image = image.convert(mode).resize((width, height), Image.Resampling.BILINEAR)
        images[number] = np.asarray(image).reshape(height, width, -1)

    _each_image(files, decode)
    return images
