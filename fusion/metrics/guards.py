"""Guard metrics, which detect the underexposure, haze and noise that the published metrics reward."""

import cv2
import numpy as np

from fusion.metrics.checks import require_uint8_images
from fusion.metrics.masks import compute_quantile_mask, compute_salient_mask
from fusion.metrics.statistics import compute_pearson_correlation
from fusion.metrics.windows import blur_plane, center_plane, compute_sobel_derivatives, divide_or_zero, sum_maps

_MIN_GRADIENT_MAGNITUDE = 1e-4
"""Smaller magnitudes are rounding error."""


def estimate_illumination(plane: np.ndarray) -> np.ndarray:
    """Return the H x W uint8 `plane` after a Gaussian blur with a sigma of 8 pixels, as float32 in [0, 255]."""
    return blur_plane(plane, 8)


def _compute_gain_maps(fused: np.ndarray, visible: np.ndarray, region_mask: np.ndarray) -> list[np.ndarray]:
    """Return the projection of the fused gradient on the visible gradient, and the visible gradient's magnitude."""
    fused_dx, fused_dy = compute_sobel_derivatives(fused)
    dx, dy = compute_sobel_derivatives(visible)
    magnitude = cv2.magnitude(dx, dy)
    mask = region_mask[1:-1, 1:-1] * (magnitude > _MIN_GRADIENT_MAGNITUDE)
    return [mask * (fused_dx * dx + fused_dy * dy) / np.maximum(magnitude, _MIN_GRADIENT_MAGNITUDE), mask * magnitude]


def compute_gradient_gain(fused: np.ndarray, visible: np.ndarray, mask: np.ndarray) -> float:
    """Return the gain of the gradients of `visible` in `fused`, both H x W uint8, over the H x W bool `mask`."""
    planes = blur_plane(center_plane(fused), 1.5), blur_plane(center_plane(visible), 1.5), mask
    return divide_or_zero(*sum_maps(_compute_gain_maps, [np.pad(plane, 1, "reflect") for plane in planes], 3))


def compute_shadow_gain(fused: np.ndarray, visible: np.ndarray, illumination: np.ndarray) -> float:
    """Return `shadow_gain(fused, visible)`, given `illumination = estimate_illumination(visible)`."""
    return compute_gradient_gain(fused, visible, compute_quantile_mask(illumination, 1 / 2))


@require_uint8_images()
def shadow_gain(fused: np.ndarray, visible: np.ndarray) -> float:
    """Return the gain of the visible image's gradients in the fused image, over the visible image's darker half.

    Args:
        fused: the fused image, H x W uint8.
        visible: the visible image, H x W uint8.

    Returns:
        A ratio, which is 1 for unchanged gradients. A constant offset or uncorrelated noise does not increase it.
    """
    return compute_shadow_gain(fused, visible, estimate_illumination(visible))


@require_uint8_images()
def standout(fused: np.ndarray, source: np.ndarray) -> float:
    """Return the local contrast of the fused image at the 1% of pixels that are most salient in a source.

    Args:
        fused: the fused image, H x W uint8.
        source: the infrared or DoLP image, H x W uint8.

    Returns:
        The mean difference between those pixels and their local mean, in gray levels.
    """
    window_size = min(source.shape) // 8 | 1
    salient_mask = compute_salient_mask(source, window_size, 0.99)
    local_means = cv2.boxFilter(fused, cv2.CV_32F, (window_size, window_size))
    return float(np.mean(fused[salient_mask] - local_means[salient_mask], dtype=float))


def compute_grain(fused: np.ndarray, illumination: np.ndarray) -> float:
    """Return `grain(fused, scene)`, given `illumination = estimate_illumination(scene)`."""
    return float(np.median(np.abs(fused - blur_plane(fused, 1))[compute_quantile_mask(illumination, 1 / 3)]))


@require_uint8_images()
def grain(fused: np.ndarray, scene: np.ndarray) -> float:
    """Return the noise level of the fused image over the darkest third of a source.

    Args:
        fused: the fused image, H x W uint8.
        scene: the visible or S0 image, H x W uint8.

    Returns:
        The median absolute high-pass residual, in gray levels. Lower is better.
    """
    return compute_grain(fused, estimate_illumination(scene))


@require_uint8_images()
def scene_kept(fused: np.ndarray, scene: np.ndarray) -> float:
    """Return the correlation of the low frequencies of two images, after a Gaussian blur with a sigma of 4 pixels.

    Args:
        fused: the fused image, H x W uint8.
        scene: the visible or S0 image, H x W uint8.

    Returns:
        A value in [-1, 1]. Higher is better.
    """
    return compute_pearson_correlation(blur_plane(fused, 4), blur_plane(scene, 4))
