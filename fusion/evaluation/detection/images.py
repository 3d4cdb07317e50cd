"""Find the image of each label file, and read it as a detector's input."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from fusion.batch.executor import wrap_memory_errors
from fusion.errors import InputError
from fusion.evaluation.detection.labels import LabelFile
from fusion.evaluation.inputs import read_fused_image
from fusion.io.discovery import list_images
from fusion.io.image import read_image
from fusion.io.pairing import match_names
from fusion.ops.exposure import compute_percentiles, recover_8_bit_image, stretch_to_uint8
from fusion.ops.resize import has_same_aspect_ratio

_MAX_LISTED_FILES = 5
_MIN_DISPLAY_RANGE = 64
"""An image of over 8 bits that spans fewer 8-bit levels than this contains sensor counts or temperatures."""


def find_labeled_images(directory: Path, labels: Sequence[LabelFile]) -> tuple[list[Path], int]:
    """Return the image of each of `labels` in `directory`, and the number of images that have no label file."""
    matches = match_names((label.path for label in labels), list_images(directory))
    error_lines = [
        f"{', '.join(map(str, paths))}: share a name; expected one label file and one image"
        for paths in matches.ambiguous
    ]
    error_lines += [f"{path}: no image of the same name in {directory}" for path in matches.unmatched_first]
    if (omitted_count := len(error_lines) - _MAX_LISTED_FILES) > 0:
        error_lines[_MAX_LISTED_FILES:] = [f"{directory}: {omitted_count} more label files have no matching image"]
    if error_lines:
        raise InputError(*error_lines)
    image_paths = dict(matches.pairs)
    return [image_paths[label.path] for label in labels], len(matches.unmatched_second)


def read_detector_input(path: Path) -> tuple[np.ndarray, bool]:
    """Return the image at `path` as H x W x 3 uint8 RGB, and whether its contrast was stretched."""
    with wrap_memory_errors([path]):
        image = read_image(path, "fused")
        pixels = read_fused_image(image).pixels
        low, high = compute_percentiles(pixels, 1, 99)
        is_8_bit = image.pixels.dtype == np.uint8 or recover_8_bit_image(image.pixels) is not None
        is_stretched = not is_8_bit and high - low < _MIN_DISPLAY_RANGE
        pixels = stretch_to_uint8(image.pixels) if is_stretched else pixels
        return cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB) if pixels.ndim == 2 else pixels, is_stretched


def check_images(label: LabelFile, paths: Sequence[Path]) -> tuple[tuple[int, ...], list[Path]]:
    """Raise `InputError` unless the images `paths` of `label` are readable, and have the labeled aspect ratio.

    Returns:
        The height and width of the first image, and the images whose contrast is stretched.
    """
    images = {path: read_detector_input(path) for path in paths}
    first_shape = images[paths[0]][0].shape[:2]
    expected_height, expected_width = label.image_shape or first_shape
    for path, (pixels, _) in images.items():
        height, width = pixels.shape[:2]
        if label.is_in_pixels and not label.image_shape and (height, width) != first_shape:
            raise InputError(f"{label.path}: has no <size>, and {paths[0]} and {path} differ in size")
        if not has_same_aspect_ratio((height, width), (round(expected_height), round(expected_width))):
            raise InputError(
                f"{path}: is {width}x{height}; expected the aspect ratio of {expected_width:g}x{expected_height:g},"
                f" as in {label.path if label.image_shape else paths[0]}, since labels do not apply to a cropped image"
            )
    return first_shape, [path for path, (_, is_stretched) in images.items() if is_stretched]
