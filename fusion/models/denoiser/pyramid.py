"""The denoiser's Laplacian pyramid on a CPU: its levels and bands, and the removal of a fraction of each band."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from fusion.buffers import allocate_array, allocate_like
from fusion.models.denoiser import _kernels as kernels
from fusion.models.denoiser.layers import BAND_COUNT, SIZE_MULTIPLE, YCBCR_TO_RGB, split_strength
from fusion.models.fast._numba_layers import downsample_features
from fusion.ops._kernels import flatten_channels
from fusion.ops.color import RGB_TO_YCBCR
from fusion.parallel import map_in_parallel, run_in_row_bands

_FROM_RGB, _TO_RGB = (tuple(map(tuple, np.array(matrix, np.float32))) for matrix in (RGB_TO_YCBCR, YCBCR_TO_RGB))


def pad_image(image: np.ndarray) -> np.ndarray:
    """Return uint8 `image` as a contiguous array, with its last row and column repeated to SIZE_MULTIPLE."""
    height, width = image.shape[:2]
    if height % SIZE_MULTIPLE == width % SIZE_MULTIPLE == 0:
        return np.ascontiguousarray(image)
    return cv2.copyMakeBorder(image, 0, -height % SIZE_MULTIPLE, 0, -width % SIZE_MULTIPLE, cv2.BORDER_REPLICATE)


def build_levels(image: np.ndarray) -> list[np.ndarray]:
    """Return the BAND_COUNT lowpass levels of a padded image from half resolution down, as Y, Cb and Cr or as gray."""
    height, width, channel_count = np.atleast_3d(image).shape
    levels = [allocate_array((channel_count, height // 2, width // 2), np.float32)]
    run_in_row_bands(kernels.halve_image, (flatten_channels(image), _FROM_RGB, levels[0]), height // 2, height * width)
    while len(levels) < BAND_COUNT:
        levels.append(downsample_features(levels[-1]))
    return levels


def build_bands(image: np.ndarray, levels: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Return the BAND_COUNT bands of a padded image. The finest is reduced to the 2 x 2 means of its absolute value."""
    bands = [allocate_like(level) for level in (levels[0], *levels[:-1])]
    arguments = flatten_channels(image), _FROM_RGB, levels[0], bands[0]
    run_in_row_bands(kernels.compute_finest_amplitude, arguments, len(image) // 2, image.size)
    for level, coarser_level, band in zip(levels[:-1], levels[1:], bands[1:], strict=True):
        run_in_row_bands(kernels.compute_band, (level, coarser_level, band), band.shape[1], band.size // 4)
    return bands


def _compute_fractions(logits: Sequence[np.ndarray], strength: float) -> list[np.ndarray]:
    max_fraction, logit_shift = split_strength(strength)
    fractions = [allocate_like(band_logits) for band_logits in logits]

    def compute_plane(planes: tuple[np.ndarray, np.ndarray]) -> None:
        kernels.compute_fractions(cv2.exp(*planes), np.float32(max_fraction), np.float32(math.exp(logit_shift)))

    map_in_parallel(
        compute_plane, [pair for maps in zip(logits, fractions, strict=True) for pair in zip(*maps, strict=True)]
    )
    return fractions


def remove_noise(image: np.ndarray, logits: Sequence[np.ndarray], strength: float) -> np.ndarray:
    """Return the denoised `image` as unrounded float32 gray levels, as `Denoiser.forward` does.

    Args:
        image: H x W x 3 RGB or H x W gray, uint8.
        logits: the result of `predict_noise_logits` for `image`.
        strength: the `denoise` option.
    """
    padded = pad_image(image)
    levels = build_levels(padded)
    fractions = _compute_fractions(logits, strength)
    noise = np.zeros_like(levels[-1])
    for level, coarser_level, fraction in zip(levels[-2::-1], levels[:0:-1], fractions[:0:-1], strict=True):
        run_in_row_bands(
            kernels.accumulate_noise, (level, coarser_level, noise, fraction), level.shape[1], level.size // 2
        )
        noise = fraction
    denoised = allocate_like(image, np.float32)
    maps = levels[0], noise, fractions[0]
    arguments = flatten_channels(padded), (_FROM_RGB, _TO_RGB), maps, flatten_channels(denoised)
    run_in_row_bands(kernels.subtract_noise, arguments, len(image), image.size)
    return denoised
