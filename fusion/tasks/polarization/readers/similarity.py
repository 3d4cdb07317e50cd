"""Image statistics that distinguish an S0 and DoLP pair from two angle images or a swapped pair."""

import cv2
import numpy as np

from fusion.ops.color import rgb_to_gray
from fusion.ops.exposure import subsample_image
from fusion.sensors.stokes import convert_to_intensity

_MIN_SCREENING_CORRELATION = 0.6
_MIN_CORRELATION = 0.85
"""Globally and in the median block. In no training pair do S0 and DoLP exceed 0.6 in both; real angles exceed 0.9."""
_BLOCK_COUNT = 8
_BLOCK_SIZE = 12
_MIN_NOISE_RATIO = 2
"""In every training pair, DoLP has at least 1.5 times the noise of S0."""
_MIN_BRIGHTNESS_RATIO = 1.5
_MIN_CAMERA_NOISE = 0.15
"""In 8-bit levels. A synthetic or filtered image has less."""
_NOISE_CROP_RADIUS = 256


def _convert_to_log_luma(image: np.ndarray) -> np.ndarray:
    """Return the log luma of `image`, whose correlation is invariant to exposure and gamma."""
    luma = rgb_to_gray(convert_to_intensity(image).astype(np.float32, copy=False)).clip(0)
    return np.log(luma + (0.02 * cv2.mean(luma)[0] + 1e-20))


def _compute_correlation(first: np.ndarray, second: np.ndarray, block_count: int = 1) -> np.ndarray:
    """Return Pearson's correlation in each of `block_count`² equal blocks; 0 where either image is flat."""
    shape = (2, block_count, len(first) // block_count, block_count, -1)
    blocks = np.array([first, second]).reshape(shape).transpose(1, 3, 0, 2, 4).reshape(block_count**2, 2, -1)
    blocks -= blocks.mean(2, keepdims=True)
    covariances = blocks @ blocks.transpose(0, 2, 1) / blocks.shape[2]
    return np.asarray(covariances[:, 0, 1] / np.sqrt(covariances[:, 0, 0] * covariances[:, 1, 1] + 1e-12))


def _resize_to_blocks(image: np.ndarray) -> np.ndarray:
    """Return the log luma of `image`, area-averaged to `_BLOCK_COUNT`² blocks of `_BLOCK_SIZE`² pixels."""
    side = _BLOCK_COUNT * _BLOCK_SIZE
    image = subsample_image(image, 600)
    # OpenCV halves an image many times faster than it resizes by other factors.
    while image.dtype == np.uint8 and min(image.shape[:2]) >= 4 * side:
        image = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return _convert_to_log_luma(cv2.resize(convert_to_intensity(image), (side, side), interpolation=cv2.INTER_AREA))


def is_same_intensity(first: np.ndarray, second: np.ndarray) -> bool:
    """Return whether two images of one size, gray or RGB, are correlated both as a whole and in most blocks."""
    samples = (_convert_to_log_luma(subsample_image(image, 32)) for image in (first, second))
    if _compute_correlation(next(samples), next(samples))[0] < _MIN_SCREENING_CORRELATION:
        return False
    first, second = map(_resize_to_blocks, (first, second))
    if _compute_correlation(first, second)[0] <= _MIN_CORRELATION:
        return False
    return bool(np.median(_compute_correlation(first, second, _BLOCK_COUNT)) > _MIN_CORRELATION)


def _estimate_noise(plane: np.ndarray) -> float:
    """Return the median magnitude of the finest detail in the center of `plane`, in its own levels."""
    center = plane[tuple(slice(max(n // 2 - _NOISE_CROP_RADIUS, 0), n // 2 + _NOISE_CROP_RADIUS) for n in plane.shape)]
    return float(np.median(np.abs(cv2.Laplacian(cv2.Laplacian(center, cv2.CV_32F), cv2.CV_32F)))) / 20


def is_dolp_then_s0(first: np.ndarray, second: np.ndarray) -> bool:
    """Return whether the first of two H x W uint8 images is both much darker and much noisier, as DoLP is.

    A dark, noisy S0 cannot have a cleaner DoLP, since that is a ratio of the same measurements.
    """
    if subsample_image(second, 32).mean() < _MIN_BRIGHTNESS_RATIO * subsample_image(first, 32).mean():
        return False
    return _MIN_CAMERA_NOISE < _estimate_noise(second) < _estimate_noise(first) / _MIN_NOISE_RATIO
