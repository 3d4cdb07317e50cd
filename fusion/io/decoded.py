"""A decoded image with its metadata, and the steps that all decoders share."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fusion.io.geotiff import Georeference

SRGB = "sRGB"
CELSIUS = "°C"
COUNTS = "counts"
FLIR_FORMAT = "FLIR radiometric JPEG"
DJI_FORMAT = "DJI radiometric JPEG"


class Radiometry(NamedTuple):
    """The raw data from which a FLIR file's temperatures are computed."""

    counts: np.ndarray
    """H x W uint16, oriented as the temperatures."""
    calibration: dict[str, float]


@dataclass(frozen=True, eq=False)
class DecodedImage:
    """The pixels and metadata of a file, PIL image or array, with EXIF orientation applied, at stored precision."""

    pixels: np.ndarray = field(repr=False)
    """H x W or H x W x 3 RGB; uint8, uint16 or float32. For a radiometric JPEG, its raw data in `unit`."""
    file_format: str = "array"
    name: str = ""
    """The image's name in error messages: its path, or else its role."""
    path: Path | None = None
    color_profile: str | None = None
    """The name of the color space that the file is tagged with."""
    icc_profile: bytes | None = field(default=None, repr=False)
    """The profile of a color space other than sRGB, while `pixels` are still in it."""
    valid_mask: np.ndarray | None = field(default=None, repr=False)
    """H x W bool, False where the file is transparent or has no data. None if every pixel is valid."""
    georeference: Georeference | None = None
    unit: str | None = None
    """The unit of thermal values, if the file states it: "°C", "°F", "K" or "counts"."""
    embedded_visible: np.ndarray | None = field(default=None, repr=False)
    """The visible image that a FLIR camera stored with the thermal one."""
    embedded_alignment: np.ndarray | None = field(default=None, repr=False)
    """The camera's 3 x 3 map from `pixels` to `embedded_visible`, in normalized coordinates."""
    radiometry: Radiometry | None = field(default=None, repr=False)
    is_from_dji: bool = False
    """Whether the file's EXIF data names DJI as the camera's make."""


def apply_orientation(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Return a view of stored `pixels`, rotated and mirrored as the EXIF `orientation` (1 to 8) specifies."""
    pixels = pixels.swapaxes(0, 1) if orientation in (5, 6, 7, 8) else pixels
    return pixels[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]


def compute_orientation_matrix(orientation: int) -> np.ndarray:
    """Return `apply_orientation` as a 3 x 3 matrix on normalized coordinates."""
    corners = np.array([[[0, 0, 1], [1, 0, 1]], [[0, 1, 1], [1, 1, 1]]])
    return np.linalg.lstsq(apply_orientation(corners, orientation).reshape(4, 3), corners.reshape(4, 3))[0].T.round()


def split_alpha(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """Split H x W x 2 or H x W x 4 `pixels` into color and a mask of alpha > 0. Other shapes have no mask."""
    if pixels.ndim == 3 and pixels.shape[2] in (2, 4):
        return pixels[..., :-1], pixels[..., -1] > 0
    return pixels, None


def is_gray(pixels: np.ndarray) -> bool:
    """Return whether `pixels` has one channel, or three equal ones."""
    return pixels.ndim == 2 or all(np.array_equal(pixels[..., 0], pixels[..., n], equal_nan=True) for n in (1, 2))
