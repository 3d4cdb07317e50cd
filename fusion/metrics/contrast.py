"""Chen and Blum's perceptual metric of contrast preservation (Qcb)."""

import cv2
import numpy as np

from fusion.metrics.checks import require_uint8_images

_DEGREES_PER_IMAGE = 15
"""The viewing angle of each side of an image, which converts cycles per image to cycles per degree."""
_KERNEL_OFFSETS = np.arange(-15, 16)
_MASKING_OFFSET = 1e-4


def _compute_contrast_sensitivity(height: int, width: int) -> np.ndarray:
    """Return the difference-of-Gaussians contrast sensitivity function, at the frequencies of `np.fft.rfft2`."""
    cycles_per_image = np.hypot(np.fft.fftfreq(height, 1 / height)[:, None], np.fft.rfftfreq(width, 1 / width))
    frequency = cycles_per_image / _DEGREES_PER_IMAGE
    return np.exp(-((frequency / 15.387) ** 2)) - 0.7622 * np.exp(-((frequency / 1.3456) ** 2))


def _divide_maps(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Return the elementwise quotient, and 0 where `denominator` is 0."""
    return np.divide(numerator, denominator, out=np.zeros_like(numerator), where=denominator != 0)


def _blur_with_zero_border(plane: np.ndarray, sigma: float) -> np.ndarray:
    """Return `plane` after a truncated Gaussian that is not renormalized, as in the published scores."""
    kernel = np.exp(-((_KERNEL_OFFSETS / sigma) ** 2) / 2) / (sigma * np.sqrt(2 * np.pi))
    return cv2.sepFilter2D(plane, -1, kernel, kernel, borderType=cv2.BORDER_CONSTANT)


def _compute_masked_contrast(plane: np.ndarray, sensitivity: np.ndarray) -> np.ndarray:
    """Return the perceived local contrast of the uint8 `plane`, in float64, since the local mean may be near 0."""
    stretched = np.floor((plane - plane.min()) * 255.0 / max(1, np.ptp(plane)) + 0.5)
    filtered = np.fft.irfft2(np.fft.rfft2(stretched) * sensitivity, plane.shape)
    center, surround = (_blur_with_zero_border(filtered, sigma) for sigma in (2, 4))
    contrast = np.abs(_divide_maps(center - surround, surround))
    squared_contrast = contrast * contrast
    return contrast * squared_contrast / (squared_contrast + _MASKING_OFFSET)


@require_uint8_images()
def qcb(fused: np.ndarray, first: np.ndarray, second: np.ndarray) -> float:
    """Return the saliency-weighted fraction of the sources' perceived contrast that is preserved (Chen and Blum 2009).

    Each image is first stretched to the range 0 to 255.

    Args:
        fused: the fused image, H x W uint8.
        first: the first source, H x W uint8.
        second: the second source, H x W uint8.

    Returns:
        A value in [0, 1]. Higher is better.
    """
    sensitivity = _compute_contrast_sensitivity(*fused.shape)
    fused_contrast, *source_contrasts = (_compute_masked_contrast(x, sensitivity) for x in (fused, first, second))
    weighted_preservation = np.zeros(fused.shape)
    total_saliency = np.zeros(fused.shape)
    for contrast in source_contrasts:
        saliency = contrast * contrast
        preservation = _divide_maps(np.minimum(contrast, fused_contrast), np.maximum(contrast, fused_contrast))
        weighted_preservation += saliency * preservation
        total_saliency += saliency
    return float(_divide_maps(weighted_preservation, total_saliency).mean())
