"""Read an image's format, size and bit depth from its header, without decoding pixels."""

import contextlib
from pathlib import Path
from typing import BinaryIO, NamedTuple

from PIL import Image

from fusion.io.formats import identify_format

_PNG_BIT_DEPTH_OFFSET = 24


class ImageHeader(NamedTuple):
    file_format: str
    size: tuple[int, int] | None
    """Width and height as stored, or None for HEIC and NPY."""
    is_8_bit: bool
    """False if the bit depth may exceed 8."""
    is_color: bool


def _parse_header(file: BinaryIO) -> ImageHeader | None:
    prefix = file.read(64)
    file.seek(0)
    file_format = identify_format(prefix)
    if file_format is None:
        return None
    if file_format == "TIFF":
        import tifffile

        with tifffile.TiffFile(file) as tiff:
            page = tiff.pages.first
            is_color = page.samplesperpixel > 2 or page.colormap is not None
            return ImageHeader(
                f"{page.dtype} TIFF", (page.imagewidth, page.imagelength), page.dtype == "uint8", is_color
            )
    if file_format in ("HEIC", "NPY"):  # HEIC is decoded to the full range of its data type.
        return ImageHeader(file_format, None, file_format == "HEIC", True)
    image = Image.open(file, formats=[file_format])
    is_deep = file_format == "PPM" or (file_format == "PNG" and prefix[_PNG_BIT_DEPTH_OFFSET] == 16)
    return ImageHeader(file_format, image.size, not is_deep, Image.getmodebase(image.mode) != "L")


def read_header(path: Path) -> ImageHeader | None:
    """Return the header of an image file, or None if it has none or is unreadable; decoding raises the error."""
    with contextlib.suppress(Exception), path.open("rb") as file:
        return _parse_header(file)
    return None
