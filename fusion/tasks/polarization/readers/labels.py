"""Read label maps: images in which each value or color identifies one region."""

import io
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image, ImageOps

from fusion.errors import InputError
from fusion.io.formats import identify_format
from fusion.io.image import ImageSource, format_size, get_source_name, read_image
from fusion.io.limits import check_pixel_count, read_bytes, wrap_decode_errors
from fusion.models.sgpf_gan.regions import resize_labels
from fusion.ops.resize import has_same_aspect_ratio

MAX_REGIONS = 4096
_MAX_THIN_REGIONS = 16
"""The maximum number of regions accepted without interior pixels. Antialiasing produces more distinct values."""
_ADVICE = "Use one constant color per region, and save it as PNG without antialiasing"
_LOSSY_FORMATS = "JPEG", "MPO", "HEIC", "AVIF"

Labels = ImageSource | Sequence[ImageSource] | None


def decode_label_map(source: ImageSource, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the values that identify the regions, and their colors. Unlike `read_image`, keep palettes and alpha."""
    if isinstance(source, np.ndarray):
        return source, source
    if not isinstance(source, str | os.PathLike | Image.Image):
        raise InputError(f"{name}: expected a path, a PIL image or a NumPy array, got {type(source).__name__}")
    data = b"" if isinstance(source, Image.Image) else read_bytes(Path(source))
    file_format = source.format if isinstance(source, Image.Image) else identify_format(data)
    if file_format in _LOSSY_FORMATS:
        raise InputError(f"{name}: {file_format} is lossy; expected a lossless label map. {_ADVICE}")
    if not isinstance(source, Image.Image) and file_format in (None, "NPY"):  # `read_image` names other formats.
        pixels = read_image(source, "label").pixels
        return pixels, pixels
    with wrap_decode_errors(name, f"is a truncated or corrupt {file_format or 'image'} file"):
        image = source if isinstance(source, Image.Image) else Image.open(io.BytesIO(data), formats=[str(file_format)])
        check_pixel_count(image.size, name)
        upright = ImageOps.exif_transpose(image)
    return np.asarray(upright), np.asarray(upright.convert("RGBA") if upright.mode == "P" else upright)


def _find_unlabeled_pixels(identifiers: np.ndarray, colors: np.ndarray) -> np.ndarray:
    """Return H x W bool: the transparent pixels, or else the black ones, or else those of palette index 0."""
    if colors.shape[2] in (2, 4):
        if not colors[..., -1].all():
            return colors[..., -1] == 0
        colors = colors[..., :-1]
    is_black = ~colors.any(axis=2)
    return np.asarray(is_black if is_black.any() else ~identifiers.any(axis=2))


def read_label_map(source: ImageSource) -> np.ndarray:
    """Return one label map as H x W int32: 0 where it is unlabeled, and from 1 up for the other values."""
    name = get_source_name(source, "label")
    identifiers, colors = decode_label_map(source, name)
    if (
        identifiers.ndim not in (2, 3)
        or identifiers.dtype.kind not in "buif"
        or not identifiers.size
        or np.atleast_3d(identifiers).shape[2] > 4
    ):
        raise InputError(
            f"{name}: expected an H x W or H x W x 3 array of numbers, got {identifiers.dtype} {identifiers.shape}"
        )
    check_pixel_count(identifiers.shape[1::-1], name)
    identifiers, colors = np.atleast_3d(identifiers, colors)
    labels = np.zeros(identifiers.shape[:2], np.int64)
    for channel in identifiers.transpose(2, 0, 1):
        values = np.unique(channel)
        labels = labels * len(values) + np.searchsorted(values, channel)
    labels = np.where(_find_unlabeled_pixels(identifiers, colors), 0, labels + 1)
    values = np.union1d(labels, [0])
    labels = np.searchsorted(values, labels).astype(np.int32)

    # A region has interior pixels. The intermediate values that antialiasing puts along borders have none.
    is_interior = cv2.morphologyEx(labels.astype(np.float32), cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) == 0
    interior_count = len(np.unique(labels[is_interior]))
    supported_count = 2 * interior_count if is_interior.mean() > 0.25 else 0
    if len(values) > max(_MAX_THIN_REGIONS, min(supported_count, MAX_REGIONS + 1)):
        raise InputError(
            f"{name}: a label map must have at most {MAX_REGIONS} regions, with interior pixels in at least half of"
            f" them, got {len(np.unique(labels))} distinct values, {interior_count} with interior pixels. {_ADVICE}"
        )
    return labels


def read_labels(labels: Labels, s0: np.ndarray) -> np.ndarray | None:
    """Return the paper's L_f at the size of `s0`, from one map or two. The second overrides the first."""
    sources: list[Any] = list(labels) if isinstance(labels, list | tuple) else [] if labels is None else [labels]
    if len(sources) > 2:
        raise InputError(f"labels must be 1 label map, or 2 for S0 and DoLP, got {len(sources)}")
    merged = None
    for source in sources:
        label_map = read_label_map(source)
        if not has_same_aspect_ratio(label_map.shape, s0.shape):
            name = get_source_name(source, "label")
            raise InputError(
                f"{name} is {format_size(label_map)} and S0 is {format_size(s0)}: their aspect ratios differ"
            )
        label_map = resize_labels(label_map, *s0.shape[:2])
        merged = label_map if merged is None else np.where(label_map > 0, label_map + merged.max(), merged)
    return merged
