"""Read any image source: a path, a PIL image or an array."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from fusion.errors import InputError
from fusion.io.arrays import split_array
from fusion.io.decoded import DecodedImage
from fusion.io.formats import convert_pil_image, decode_file
from fusion.io.limits import MAX_STACK_LENGTH, MIN_SIDE, read_bytes

ImageSource = str | os.PathLike[str] | Image.Image | np.ndarray | DecodedImage
"""The image argument types of the public functions."""


def get_source_name(source: ImageSource, role: str) -> str:
    """Return the name of `source` in error messages: its path, or else its `role`."""
    if isinstance(source, DecodedImage):
        return source.name
    return os.fspath(source) if isinstance(source, str | os.PathLike) else f"the {role} image"


def get_source_path(source: ImageSource | None) -> Path | None:
    """Return the file that `source` was read from, if any."""
    if isinstance(source, DecodedImage):
        return source.path
    name = source if isinstance(source, str | os.PathLike) else getattr(source, "filename", None)
    return Path(name) if name else None


def format_size(pixels: np.ndarray) -> str:
    """Return "WIDTHxHEIGHT"."""
    return f"{pixels.shape[1]}x{pixels.shape[0]}"


def _convert_to_working_dtype(pixels: np.ndarray, role: str) -> np.ndarray:
    """Return `pixels` as uint8, uint16 or float32, with the same values."""
    if pixels.dtype.kind == "u" and pixels.dtype.itemsize <= 2:
        return pixels.astype(pixels.dtype.newbyteorder("="), copy=False)
    if pixels.dtype.kind != "f" and pixels.min() >= 0 and (maximum := pixels.max()) < 2**16:
        # Wide integers are NumPy's default, and may be 8-bit levels. Small thermal values are whole degrees.
        is_8_bit = maximum < 2**8 and pixels.dtype.itemsize != 2 and role != "infrared"
        return pixels.astype(np.uint8 if is_8_bit else np.uint16)
    with np.errstate(over="ignore"):  # A fill value may become infinite, which is also treated as missing.
        return pixels.astype(np.float32, copy=False)


def _validate_image(image: DecodedImage, source: ImageSource, role: str) -> DecodedImage:
    name = get_source_name(source, role)
    pixels = image.pixels[..., 0] if image.pixels.shape[2:] == (1,) else image.pixels
    if pixels.dtype.kind not in "uif":
        raise InputError(f"{name}: expected integer or floating-point pixels, got {pixels.dtype}")
    if min(pixels.shape[:2]) < MIN_SIDE:
        raise InputError(
            f"{name}: {format_size(pixels)} is too small; width and height must be at least {MIN_SIDE} pixels"
        )
    mask = image.valid_mask
    if mask is not None and not mask.any() and image.georeference:
        raise InputError(f"{name}: contains no data; every pixel is transparent or has the nodata value")
    return replace(
        image,
        pixels=np.ascontiguousarray(_convert_to_working_dtype(pixels, role)),
        name=name,
        path=get_source_path(source),
        # Some writers fill an unused alpha channel with zeros.
        valid_mask=np.ascontiguousarray(mask) if mask is not None and mask.any() and not mask.all() else None,
    )


def _read_images(source: ImageSource, role: str, max_length: int, expected_length: int | None) -> list[DecodedImage]:
    if isinstance(source, DecodedImage):
        return [source]
    name = get_source_name(source, role)
    if isinstance(source, str | os.PathLike):
        images = decode_file(read_bytes(Path(source)), name, max_length, expected_length)
    elif isinstance(source, Image.Image):
        images = [convert_pil_image(source, name)]
    elif isinstance(source, np.ndarray):
        images = split_array(source, name, max_length, expected_length)
    else:
        raise InputError(f"{name}: expected a path, a PIL image or a NumPy array, got {type(source).__name__}")
    return [_validate_image(image, source, role) for image in images]


def read_image(source: ImageSource, role: str) -> DecodedImage:
    """Decode and validate one image. `role`, such as "visible", names a source that has no path."""
    return _read_images(source, role, 1, None)[0]


def read_image_stack(source: ImageSource, role: str, expected_length: int | None = None) -> list[DecodedImage]:
    """Decode and validate each image of a multi-page TIFF or a stacked array. A single image gives one element.

    An array is stacked along its first or last axis. H x W x 3 is one RGB image unless `expected_length` is 3.
    """
    return _read_images(source, role, MAX_STACK_LENGTH, expected_length)
