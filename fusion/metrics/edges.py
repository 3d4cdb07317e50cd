"""Gradient-based metrics: edge preservation (Qabf) and fusion artifacts (Nabf)."""

import math

import numpy as np

from fusion.metrics.checks import require_uint8_images
from fusion.metrics.windows import compute_sobel_derivatives, divide_or_zero, sum_maps

_RIGHT_ANGLE = math.pi / 2


def _apply_sigmoid(values: np.ndarray, maximum: float, slope: float, midpoint: float) -> np.ndarray:
    return maximum / (1 + np.exp((midpoint - values) * slope))


def _compute_min_max_ratio(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.minimum(first, second) / (np.maximum(first, second) + 1e-12)


def _compute_qabf_gradient(plane: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the Sobel gradient's magnitude, and its orientation in (-π/2, π/2]."""
    dx, dy = compute_sobel_derivatives(plane)
    # dx and dy are integers up to 1020, so the added terms matter only where dx is 0, and there give +π/2.
    is_dx_zero = (dx == 0).astype(np.float32)
    return np.sqrt(dx * dx + dy * dy), np.arctan((1e4 * is_dx_zero - dy) / (dx + 1e-12))


def _compute_qabf_maps(*planes: np.ndarray) -> list[np.ndarray]:
    """Return the numerator and denominator maps of each source. `planes` are the fused image, then the sources."""
    (fused_magnitude, fused_angle), *source_gradients = map(_compute_qabf_gradient, planes)
    maps = []
    for magnitude, angle in source_gradients:
        magnitude_ratio = np.where(
            magnitude == fused_magnitude, fused_magnitude, _compute_min_max_ratio(magnitude, fused_magnitude)
        )
        angle_similarity = 1 - np.abs(angle - fused_angle) / _RIGHT_ANGLE
        magnitude_preservation = _apply_sigmoid(magnitude_ratio, 0.9994, 15, 0.5)
        angle_preservation = _apply_sigmoid(angle_similarity, 0.9879, 22, 0.8)
        maps += [magnitude * magnitude_preservation * angle_preservation, magnitude]
    return maps


@require_uint8_images()
def qabf(fused: np.ndarray, first: np.ndarray, second: np.ndarray) -> float:
    """Return the fraction of the sources' edge strength that is preserved (Xydeas and Petrović 2000).

    As in the MATLAB reference code, the border is zero-padded, a gradient with dx = 0 has an orientation of +90°, and
    the ratio of two equal magnitudes is the magnitude itself instead of 1.

    Args:
        fused: the fused image, H x W uint8.
        first: the first source, H x W uint8.
        second: the second source, H x W uint8.

    Returns:
        A value in [0, 1]. Higher is better.
    """
    padded_planes = [np.pad(plane, 1) for plane in (fused, first, second)]
    return divide_or_zero(*sum_maps(_compute_qabf_maps, padded_planes, 3).reshape(2, 2).sum(0))


def _compute_nabf_gradient(plane: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the Sobel gradient's magnitude in gray levels per pixel, and its direction in [-π, π]."""
    dx, dy = compute_sobel_derivatives(plane)
    return np.sqrt(dx * dx + dy * dy) / 8, np.arctan2(dx, dy)


def _compute_nabf_maps(*planes: np.ndarray) -> list[np.ndarray]:
    """Return the numerator and denominator maps of each source. `planes` are the fused image, then the sources."""
    (fused_magnitude, fused_angle), *source_gradients = map(_compute_nabf_gradient, planes)
    is_artifact = fused_magnitude > np.maximum(source_gradients[0][0], source_gradients[1][0])
    maps = []
    for magnitude, angle in source_gradients:
        weight = np.where(magnitude < 2, np.float32(0.001), magnitude * np.sqrt(magnitude))
        angle_difference = np.abs(angle - fused_angle)
        angle_similarity = np.abs(np.abs(angle_difference - math.pi) / _RIGHT_ANGLE - 1)
        magnitude_preservation = _apply_sigmoid(_compute_min_max_ratio(magnitude, fused_magnitude), 0.9999, 19, 0.5)
        preservation = magnitude_preservation * _apply_sigmoid(angle_similarity, 0.9995, 22, 0.5)
        maps += [is_artifact * weight * (1 - np.sqrt(preservation)), weight]
    return maps


@require_uint8_images()
def nabf(fused: np.ndarray, first: np.ndarray, second: np.ndarray) -> float:
    """Return the edge information lost where the fused gradient exceeds both sources' (Kumar's modified Nabf, 2013).

    Args:
        fused: the fused image, H x W uint8.
        first: the first source, H x W uint8.
        second: the second source, H x W uint8.

    Returns:
        A value in [0, 1]. Lower is better.
    """
    padded_planes = [np.pad(plane, 1, "reflect") for plane in (fused, first, second)]
    return divide_or_zero(*sum_maps(_compute_nabf_maps, padded_planes, 3).reshape(2, 2).sum(0))
