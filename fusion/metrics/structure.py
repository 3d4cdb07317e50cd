"""Metrics of local structure: SSIM, MS-SSIM and VIF."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import cv2
import numpy as np

from fusion.metrics.checks import MIN_SIDE, require_uint8_images
from fusion.metrics.windows import (
    center_plane,
    compute_window_means,
    divide_or_zero,
    make_covariance_function,
    sum_maps,
)

_SSIM_WINDOW_SIZE = 11
_SSIM_SCALE_WEIGHTS = (0.0448, 0.2856, 0.3001)
_SSIM_KERNEL = cv2.getGaussianKernel(_SSIM_WINDOW_SIZE, 1.5)
_SSIM_C1 = (0.01 * 255) ** 2
_SSIM_C2 = (0.03 * 255) ** 2
_MAX_WEIGHT_EXPONENT = 10
_VIF_WINDOW_SIZES = (17, 9, 5, 3)
_VIF_NOISE_VARIANCE = 2
_EPSILON = float(np.finfo(np.float64).eps)
_FUSED, _FIRST, _SECOND = range(3)


def _compute_gaussian_means(plane: np.ndarray) -> np.ndarray:
    return compute_window_means(plane, _SSIM_KERNEL)


def _average_windows(compute_maps: Callable[..., list[np.ndarray]], planes: Sequence[np.ndarray]) -> float:
    """Return the mean of all maps of `compute_maps(*planes)`, which have one value per complete SSIM window."""
    window_count = math.prod(side - _SSIM_WINDOW_SIZE + 1 for side in planes[_FUSED].shape)
    return float(sum_maps(compute_maps, planes, _SSIM_WINDOW_SIZE).mean()) / window_count


def _compute_ssim_maps(*planes: np.ndarray) -> list[np.ndarray]:
    """Return the SSIM map of each source. `planes` are the fused image, then the sources."""
    means = list(map(_compute_gaussian_means, planes))
    covariance = make_covariance_function(list(map(center_plane, planes)), _compute_gaussian_means)
    fused_variance = covariance(_FUSED, _FUSED)
    maps = []
    for index in (_FIRST, _SECOND):
        luminance = (2 * means[_FUSED] * means[index] + _SSIM_C1) / (means[_FUSED] ** 2 + means[index] ** 2 + _SSIM_C1)
        structure = (2 * covariance(_FUSED, index) + _SSIM_C2) / (fused_variance + covariance(index, index) + _SSIM_C2)
        maps.append(luminance * structure)
    return maps


@require_uint8_images(min_side=_SSIM_WINDOW_SIZE)
def ssim(fused: np.ndarray, first: np.ndarray, second: np.ndarray) -> float:
    """Return the structural similarity (Wang et al. 2004), with an 11x11 Gaussian window and a dynamic range of 255.

    Args:
        fused: the fused image, H x W uint8, with H and W of at least 11.
        first: the first source, H x W uint8.
        second: the second source, H x W uint8.

    Returns:
        The mean over both sources, in [-1, 1]. Higher is better.
    """
    return _average_windows(_compute_ssim_maps, (fused, first, second))


def _compute_box_means(plane: np.ndarray) -> np.ndarray:
    """Return local means in float64, so that the variance of a constant window, a later divisor, is exactly 0."""
    radius = _SSIM_WINDOW_SIZE // 2
    return cv2.boxFilter(plane, cv2.CV_64F, (_SSIM_WINDOW_SIZE, _SSIM_WINDOW_SIZE))[radius:-radius, radius:-radius]


def _compute_patch_norm(variance: np.ndarray) -> np.ndarray:
    """Return the L2 norm of each mean-subtracted patch, from its `variance`."""
    return _SSIM_WINDOW_SIZE * np.sqrt(variance.clip(0))


def _compute_reference_gains(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each source's coefficient in MEF-SSIM's reference patch, which has the higher of their contrasts."""
    covariance = make_covariance_function((first, second), _compute_box_means)
    first_variance = covariance(0, 0)
    second_variance = covariance(1, 1)
    cross_term = 2 * covariance(0, 1)
    first_norm = _compute_patch_norm(first_variance)
    second_norm = _compute_patch_norm(second_variance)
    sum_norm = _compute_patch_norm(first_variance + second_variance + cross_term)

    # The exponent grows with the sources' structural consistency, and favors the source with the higher contrast.
    consistency = (sum_norm + _EPSILON) / (first_norm + second_norm + _EPSILON)
    exponent = np.tan((consistency * (math.pi / 2)).clip(0, math.atan(_MAX_WEIGHT_EXPONENT)))
    first_norm = first_norm + 0.001
    second_norm = second_norm + 0.001
    first_weight, second_weight = (
        np.exp((exponent * np.log(norm / _SSIM_WINDOW_SIZE)).clip(-60, 60)) + _EPSILON
        for norm in (first_norm, second_norm)
    )
    first_fraction = first_weight / (first_weight + second_weight)
    first_gain = first_fraction / first_norm
    second_gain = (1 - first_fraction) / second_norm
    blend_norm = _compute_patch_norm(
        first_gain**2 * first_variance + second_gain**2 * second_variance + first_gain * second_gain * cross_term
    )
    scale = np.divide(
        np.maximum(first_norm, second_norm), blend_norm, out=np.zeros_like(blend_norm), where=blend_norm > 0
    )
    return first_gain * scale, second_gain * scale


def _compute_mef_ssim_maps(*planes: np.ndarray) -> list[np.ndarray]:
    """Return the similarity of each fused patch to its reference. `planes` are the fused image, then the sources."""
    first_gain, second_gain = _compute_reference_gains(planes[_FIRST], planes[_SECOND])
    covariance = make_covariance_function(planes, _compute_gaussian_means)
    reference_variance = (
        first_gain**2 * covariance(_FIRST, _FIRST)
        + second_gain**2 * covariance(_SECOND, _SECOND)
        + 2 * first_gain * second_gain * covariance(_FIRST, _SECOND)
    )
    reference_covariance = first_gain * covariance(_FUSED, _FIRST) + second_gain * covariance(_FUSED, _SECOND)
    return [(2 * reference_covariance + _SSIM_C2) / (reference_variance + covariance(_FUSED, _FUSED) + _SSIM_C2)]


@require_uint8_images(min_side=MIN_SIDE)
def ms_ssim(fused: np.ndarray, first: np.ndarray, second: np.ndarray) -> float:
    """Return MEF-SSIM over three scales (Ma, Zeng and Wang 2015), which the MATLAB reference code calls MS-SSIM.

    Args:
        fused: the fused image, H x W uint8, with H and W of at least 48.
        first: the first source, H x W uint8.
        second: the second source, H x W uint8.

    Returns:
        A value in [0, 1]. Higher is better.
    """
    planes = list(map(center_plane, (fused, first, second)))
    product = 1.0
    for weight in _SSIM_SCALE_WEIGHTS:
        product *= max(_average_windows(_compute_mef_ssim_maps, planes), 0) ** (weight / sum(_SSIM_SCALE_WEIGHTS))
        height, width = planes[_FUSED].shape
        padded_planes = (np.pad(plane, ((0, height % 2), (0, width % 2)), "edge") for plane in planes)
        planes = [cv2.resize(plane, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA) for plane in padded_planes]
    return product


def _compute_information_maps(kernel: np.ndarray, *planes: np.ndarray) -> list[np.ndarray]:
    """Return VIF's numerator and denominator maps of each source. `planes` are the fused image, then the sources."""
    covariance = make_covariance_function(planes, partial(compute_window_means, kernel=kernel))
    fused_variance = covariance(_FUSED, _FUSED).clip(0)
    maps = []
    for source_index in (_FIRST, _SECOND):
        variance = covariance(source_index, source_index).clip(0)
        cross_covariance = covariance(_FUSED, source_index).clip(0)
        explained_variance = np.minimum(cross_covariance * cross_covariance / (variance + 1e-10), fused_variance)
        explained_variance *= variance >= 1e-10
        maps += [
            np.log(1 + explained_variance / (fused_variance - explained_variance + _VIF_NOISE_VARIANCE)),
            np.log(1 + variance / _VIF_NOISE_VARIANCE),
        ]
    return maps


@require_uint8_images(min_side=MIN_SIDE)
def vif(fused: np.ndarray, first: np.ndarray, second: np.ndarray) -> float:
    """Return pixel-domain visual information fidelity over four scales (Sheikh and Bovik 2006).

    Args:
        fused: the fused image, H x W uint8, with H and W of at least 48.
        first: the first source, H x W uint8.
        second: the second source, H x W uint8.

    Returns:
        The sum over both sources: at least 0, and 2 for three equal, non-constant images. Higher is better.
    """
    planes = list(map(center_plane, (fused, first, second)))
    sums = np.zeros(4)
    for scale_index, window_size in enumerate(_VIF_WINDOW_SIZES):
        kernel = cv2.getGaussianKernel(window_size, window_size / 5)
        if scale_index:
            planes = [compute_window_means(plane, kernel)[::2, ::2].copy() for plane in planes]
        sums += sum_maps(partial(_compute_information_maps, kernel), planes, window_size)
    # The denominator of a constant source is rounding error, not exactly 0.
    return sum(
        divide_or_zero(numerator, denominator)
        for numerator, denominator in sums.reshape(2, 2)
        if denominator > 1e-9 * fused.size
    )
