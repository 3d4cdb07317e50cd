"""Images with transparent or nodata pixels. A mask is H x W bool, or None if all are valid."""

from functools import reduce

import cv2
import numpy as np

_MAX_SAMPLE_COUNT = 40_000


def combine_masks(*masks: np.ndarray | None) -> np.ndarray | None:
    """Return the mask of the pixels that are valid in all `masks`."""
    present = [mask for mask in masks if mask is not None]
    combined = reduce(np.logical_and, present) if present else None
    return None if combined is None or combined.all() else combined


def resize_mask(mask: np.ndarray | None, height: int, width: int) -> np.ndarray | None:
    """Return `mask` resized to `height` x `width` by nearest-neighbor interpolation, or None if it is None."""
    if mask is None:
        return None
    return cv2.resize(mask.view(np.uint8), (width, height), interpolation=cv2.INTER_NEAREST_EXACT).view(bool)


def sample_valid_pixels(image: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
    """Return an image from which to compute statistics: `image` itself, or an N x 1 sample of its valid pixels."""
    if mask is None or not mask.any():
        return image
    valid = image[mask]
    return np.ascontiguousarray(valid[:: -(-len(valid) // _MAX_SAMPLE_COUNT) | 1, None])


def clear_invalid_pixels(image: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
    """Return `image` with zeros outside `mask`."""
    return image if mask is None else cv2.copyTo(image, mask.view(np.uint8))


def fill_invalid_pixels(image: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
    """Return `image` with the pixels outside `mask` extrapolated smoothly from those inside it.

    Filters then find no edge at the mask's border, and nothing depends on the values that were stored there.
    """
    if mask is None or mask.all() or not mask.any():
        return image
    height, width = mask.shape
    half_size = (-(-width // 2), -(-height // 2))
    coverage = cv2.resize(mask.astype(np.float32), half_size, interpolation=cv2.INTER_AREA)
    total = cv2.resize(clear_invalid_pixels(image, mask).astype(np.float32), half_size, interpolation=cv2.INTER_AREA)
    mean = total / np.maximum(coverage, 1e-6).reshape(coverage.shape + (1,) * (image.ndim - 2))
    coarse = fill_invalid_pixels(mean, coverage > 1e-3)
    filled = cv2.resize(coarse if image.dtype.kind == "f" else coarse.round().astype(image.dtype), (width, height))
    return cv2.copyTo(image, mask.view(np.uint8), filled)
