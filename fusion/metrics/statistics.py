"""Metrics from global statistics of gray levels."""

import math

import cv2
import numpy as np

from fusion.metrics.checks import require_uint8_images
from fusion.metrics.windows import divide_or_zero, sum_maps
from fusion.ops.exposure import compute_histogram

_MAX_PSNR = 100.0


def compute_pearson_correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Return Pearson's correlation of two H x W arrays, in [-1, 1], or 0 if either is constant."""
    first_mean = cv2.mean(first)[0]
    second_mean = cv2.mean(second)[0]

    def compute_products(first_strip: np.ndarray, second_strip: np.ndarray) -> list[np.ndarray]:
        x = first_strip - first_mean
        y = second_strip - second_mean
        return [x * y, x * x, y * y]

    sum_xy, sum_xx, sum_yy = sum_maps(compute_products, (first, second))
    return divide_or_zero(sum_xy, math.sqrt(sum_xx * sum_yy)) if min(sum_xx, sum_yy) > 1e-6 else 0.0


@require_uint8_images()
def cc(fused: np.ndarray, first: np.ndarray, second: np.ndarray) -> float:
    """Return the mean correlation of `fused` with the sources `first` and `second`, in [-1, 1].

    All three are H x W uint8. The correlation with a constant image is 0.
    """
    return (compute_pearson_correlation(fused, first) + compute_pearson_correlation(fused, second)) / 2


@require_uint8_images()
def scd(fused: np.ndarray, first: np.ndarray, second: np.ndarray) -> float:
    """Return the sum of the correlations of differences, in [-2, 2].

    That is corr(`fused` - `first`, `second`) + corr(`fused` - `second`, `first`). All three are H x W uint8.
    """
    signed = fused.astype(np.int16)
    return compute_pearson_correlation(signed - first, second) + compute_pearson_correlation(signed - second, first)


def _compute_mean_squared_difference(first: np.ndarray, second: np.ndarray) -> float:
    return cv2.norm(first, second, cv2.NORM_L2SQR) / first.size


@require_uint8_images()
def spatial_frequency(fused: np.ndarray) -> float:
    """Return sqrt(mean(dx²) + mean(dy²)) of the H x W uint8 `fused`, with forward differences, in gray levels."""
    vertical_term = _compute_mean_squared_difference(fused[1:], fused[:-1])
    horizontal_term = _compute_mean_squared_difference(fused[:, 1:], fused[:, :-1])
    return math.sqrt(vertical_term + horizontal_term)


@require_uint8_images()
def average_gradient(fused: np.ndarray) -> float:
    """Return the mean of sqrt((dx² + dy²) / 2) of the H x W uint8 `fused`, in gray levels per pixel.

    The differences are central in the interior, and one-sided at the border.
    """

    def compute_magnitudes(strip: np.ndarray) -> list[np.ndarray]:
        return [cv2.magnitude(strip[1:-1, 2:] - strip[1:-1, :-2], strip[2:, 1:-1] - strip[:-2, 1:-1])]

    padded = np.pad(fused.astype(np.int16), 1, "reflect", reflect_type="odd")
    return float(sum_maps(compute_magnitudes, [padded], 3)[0]) / (2 * math.sqrt(2) * fused.size)


@require_uint8_images()
def mse(fused: np.ndarray, first: np.ndarray, second: np.ndarray) -> float:
    """Return the mean squared error of `fused`, averaged over the sources `first` and `second`, in [0, 255²].

    All three are H x W uint8.
    """
    return (_compute_mean_squared_difference(fused, first) + _compute_mean_squared_difference(fused, second)) / 2


@require_uint8_images()
def psnr(fused: np.ndarray, first: np.ndarray, second: np.ndarray) -> float:
    """Return the peak signal-to-noise ratio in dB, from `mse(fused, first, second)` and a peak of 255.

    All three are H x W uint8. The value is capped at 100, which it has for three equal images.
    """
    error = mse(fused, first, second)
    return min(10 * math.log10(255**2 / error), _MAX_PSNR) if error else _MAX_PSNR


def _compute_entropy(plane: np.ndarray) -> float:
    """Return the Shannon entropy of the values of a uint8 or uint16 `plane`, in bits."""
    counts = compute_histogram(plane) if plane.dtype == np.uint8 else np.bincount(plane.ravel())
    counts = counts[counts > 0]
    return float(counts @ np.log2(plane.size / counts)) / plane.size


@require_uint8_images()
def entropy(plane: np.ndarray) -> float:
    """Return the Shannon entropy of the histogram of the H x W uint8 `plane`, in bits, in [0, 8]."""
    return _compute_entropy(plane)


@require_uint8_images()
def mutual_information(fused: np.ndarray, first: np.ndarray, second: np.ndarray) -> float:
    """Return MI(`fused`, `first`) + MI(`fused`, `second`) over 256 gray levels, in bits, in [0, 16].

    All three are H x W uint8.
    """
    high_byte = fused.astype(np.uint16) << 8
    return 2 * _compute_entropy(fused) + sum(
        _compute_entropy(source) - _compute_entropy(high_byte | source) for source in (first, second)
    )
