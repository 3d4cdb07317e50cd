"""Resizing, and validation of the sizes of two images with the same field of view."""

from collections.abc import Sequence

import cv2
import numpy as np

from fusion.errors import InputError
from fusion.io.image import format_size

_ASPECT_RATIO_TOLERANCE = 0.01
"""The maximum relative difference between aspect ratios that count as equal."""


def resize_image(image: np.ndarray, height: int, width: int) -> np.ndarray:
    """Return `image` at `height` x `width`: itself at that size, area-averaged if smaller, and otherwise bilinear."""
    if image.shape[:2] == (height, width):
        return image
    is_downscaling = height * width < image.shape[0] * image.shape[1]
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA if is_downscaling else cv2.INTER_LINEAR)


def limit_size(image: np.ndarray, max_side: int, min_side: int = 1) -> np.ndarray:
    """Return `image` downscaled to a longer side of at most `max_side`, but a shorter side of at least `min_side`."""
    height, width = image.shape[:2]
    scale = min(1, max(max_side / max(height, width), min_side / min(height, width)))
    return resize_image(image, round(height * scale), round(width * scale))


def has_same_aspect_ratio(first: Sequence[int], second: Sequence[int]) -> bool:
    """Return whether two sizes, or two array shapes, have the same aspect ratio within 1%."""
    return abs(first[0] * second[1] / (first[1] * second[0]) - 1) <= _ASPECT_RATIO_TOLERANCE


def check_sizes(first: np.ndarray, second: np.ndarray, names: tuple[str, str], align: str | None) -> tuple[str, ...]:
    """Check that `second` can be resized to the size of `first`, and return the notes for the user.

    Args:
        first: an H x W or H x W x C image.
        second: an image with the same field of view.
        names: the names of the two images, for messages.
        align: "resize" to accept any two sizes without a note, or None.

    Raises:
        InputError: `align` has another value, or it is None and the aspect ratios differ.
    """
    if align not in (None, "resize"):
        raise InputError(f"unknown alignment {align!r} for images with the same field of view; expected 'resize'")
    if first.shape[:2] == second.shape[:2] or align == "resize":
        return ()
    sizes = f"{names[0]} is {format_size(first)} and {names[1]} is {format_size(second)}"
    if not has_same_aspect_ratio(first.shape, second.shape):
        raise InputError(
            f"{sizes}: their aspect ratios differ. Crop them to the same field of view, or use --align resize"
        )
    return (f"{sizes}: the second was resized, not aligned. Edges are misaligned unless the fields of view are equal",)
