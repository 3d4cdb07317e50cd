"""Speckle removal for DoLP images, adapted to the local noise level."""

from typing import NamedTuple, Self

import cv2
import numpy as np
from numpy.typing import DTypeLike

from fusion.buffers import allocate_array, allocate_like
from fusion.ops import _kernels as kernels
from fusion.ops.exposure import LEVELS
from fusion.ops.masks import resize_mask, sample_valid_pixels
from fusion.parallel import run_concurrently, run_in_row_bands

BAND_PARAMETERS = ((0.3, 0.4), (1.05, 0.81))
"""For the coarse and the fine band: the local amplitude, in units of the noise, up to which the band counts as speckle,
and the fraction of it that is removed at strength 1. Removing all of it would blur foliage."""
INTENSITY_GROUP_COUNT = 8
"""The number of S0 quantile groups, each with its own upper bound on the noise."""
NOISE_MARGIN = 1.6
"""That upper bound, as a multiple of the lower tercile of the group's amplitudes."""
AMPLITUDE_STEPS = 6
"""Quantization steps per gray level, for amplitudes stored as uint8."""


class _Band(NamedTuple):
    """One level of a Laplacian pyramid, `image` - `lowpass`, and its local amplitude as float32 at half size."""

    image: np.ndarray
    lowpass: np.ndarray
    amplitude: np.ndarray

    @classmethod
    def from_levels(cls, fine: np.ndarray, coarse: np.ndarray) -> Self:
        """Return the band between two consecutive uint8 levels of a Gaussian pyramid."""
        lowpass = allocate_like(fine)
        kernels.upsample_plane(coarse, lowpass)
        amplitude = allocate_like(coarse, np.float32)
        kernels.compute_band_amplitude(fine, lowpass, amplitude)
        blurred = allocate_like(amplitude)
        kernels.blur_maps(amplitude[None], 1, blurred[None])
        return cls(fine, lowpass, blurred)

    def compute_shrinkage(self, noise: np.ndarray, strength: float, threshold: float, fraction: float) -> np.ndarray:
        """Return the fraction of the band to remove, at half size. The last arguments are its BAND_PARAMETERS."""
        scaled_noise = noise * (threshold * max(1, strength))
        shrinkage: np.ndarray = cv2.resize(scaled_noise, self.amplitude.shape[::-1], allocate_like(self.amplitude))
        max_fraction = np.float32(1 - (1 - fraction) ** strength**2)
        kernels.compute_shrinkage(shrinkage.ravel(), self.amplitude.ravel(), max_fraction)
        return shrinkage

    def accumulate_speckle(self, shrinkage: np.ndarray, coarse_speckle: np.ndarray, dtype: DTypeLike) -> np.ndarray:
        """Return the output of `kernels.accumulate_speckle`, whose meaning depends on `dtype`."""
        output = allocate_like(self.image, dtype)
        arguments = (self.image, self.lowpass, shrinkage, coarse_speckle, output)
        run_in_row_bands(kernels.accumulate_speckle, arguments, len(output), output.size)
        return output


def _downsample_plane(plane: np.ndarray, level_count: int = 1) -> np.ndarray:
    """Return H x W `plane` after `level_count` applications of `cv2.pyrDown`."""
    for _ in range(level_count):
        height, width = plane.shape
        halved = allocate_array(((height + 1) // 2, (width + 1) // 2), plane.dtype)
        if plane.dtype == np.uint8:
            kernels.downsample_plane(np.ascontiguousarray(plane), halved)
        else:
            cv2.pyrDown(plane, halved)
        plane = halved
    return plane


def _compute_local_statistics(amplitude: np.ndarray, downsampled_s0: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the local median of the fine band's `amplitude` in AMPLITUDE_STEPS, and S0 at its size, both as uint8."""
    local_median = cv2.medianBlur(cv2.convertScaleAbs(_downsample_plane(amplitude, 2), alpha=AMPLITUDE_STEPS), 5)
    return local_median, cv2.resize(downsampled_s0, local_median.shape[::-1])


def _fit_noise_profile(local_median: np.ndarray, intensity: np.ndarray, valid_mask: np.ndarray | None) -> np.ndarray:
    """Return `estimate_noise_profile` from the results of `_compute_local_statistics`."""
    valid_cells = resize_mask(valid_mask, *local_median.shape)
    valid_intensities = sample_valid_pixels(intensity, valid_cells).ravel()
    valid_medians = sample_valid_pixels(local_median, valid_cells).ravel()
    group_count = min(INTENSITY_GROUP_COUNT, valid_intensities.size)
    group_levels, terciles = kernels.compute_lower_terciles(valid_intensities, valid_medians, group_count)
    return (NOISE_MARGIN * np.interp(LEVELS, group_levels, terciles)).astype(np.float32)


def _estimate_noise_map(
    amplitude: np.ndarray, downsampled_s0: np.ndarray, valid_mask: np.ndarray | None, noise_profile: np.ndarray | None
) -> np.ndarray:
    """Return the fine band's noise in gray levels, as float32: its local median, limited by `noise_profile`."""
    local_median, intensity = _compute_local_statistics(amplitude, downsampled_s0)
    if noise_profile is None:
        noise_profile = _fit_noise_profile(local_median, intensity, valid_mask)
    limit = cv2.LUT(intensity, np.asarray(noise_profile, np.float32), allocate_like(intensity, np.float32))
    noise: np.ndarray = cv2.blur(np.minimum(local_median, limit, out=limit), (3, 3), allocate_like(limit))
    noise /= AMPLITUDE_STEPS
    return noise


def estimate_noise_profile(dolp: np.ndarray, s0: np.ndarray, valid_mask: np.ndarray | None = None) -> np.ndarray:
    """Return the upper bound on the noise amplitude of `dolp` at each S0 level, as 256 float32 in AMPLITUDE_STEPS.

    The local median of the amplitude responds to speckle and to texture, but not to edges. Noise depends on intensity
    and texture does not, so the bound is NOISE_MARGIN times the lower tercile among the pixels of similar S0.

    Args:
        dolp: H x W uint8.
        s0: the H x W uint8 luma of S0.
        valid_mask: H x W bool, the pixels to sample, or None for all.
    """
    fine_band = _Band.from_levels(np.ascontiguousarray(dolp), _downsample_plane(dolp))
    return _fit_noise_profile(*_compute_local_statistics(fine_band.amplitude, _downsample_plane(s0, 2)), valid_mask)


def denoise_dolp(
    dolp: np.ndarray,
    s0: np.ndarray,
    strength: float = 1,
    valid_mask: np.ndarray | None = None,
    noise_profile: np.ndarray | None = None,
) -> np.ndarray:
    """Return `dolp` as H x W uint8 after Wiener shrinkage of the two finest bands of its Laplacian pyramid.

    Args:
        dolp: H x W uint8.
        s0: the H x W uint8 luma of S0.
        strength: 0 or more. At 0, `dolp` itself is returned.
        valid_mask: H x W bool, the pixels from which the noise is estimated, or None for all.
        noise_profile: a result of `estimate_noise_profile`, or None to estimate it from these images.
    """
    if strength == 0:
        return dolp
    dolp = np.ascontiguousarray(dolp)
    halved = _downsample_plane(dolp)
    fine_band, downsampled_s0 = run_concurrently(
        lambda: _Band.from_levels(dolp, halved), lambda: _downsample_plane(s0, 2)
    )
    noise, coarse_band = run_concurrently(
        lambda: _estimate_noise_map(fine_band.amplitude, downsampled_s0, valid_mask, noise_profile),
        lambda: _Band.from_levels(halved, _downsample_plane(halved)),
    )
    coarse_parameters, fine_parameters = BAND_PARAMETERS

    def compute_coarse_speckle() -> np.ndarray:
        shrinkage = coarse_band.compute_shrinkage(noise, strength, *coarse_parameters)
        zeros = allocate_like(shrinkage)
        zeros.fill(0)
        return coarse_band.accumulate_speckle(shrinkage, zeros, np.float32)

    fine_shrinkage, coarse_speckle = run_concurrently(
        lambda: fine_band.compute_shrinkage(noise, strength, *fine_parameters), compute_coarse_speckle
    )
    return fine_band.accumulate_speckle(fine_shrinkage, coarse_speckle, np.uint8)
