"""The fast polarization model's preprocessing on a CPU: the luma of S0, denoised DoLP and auxiliary features.

`fusion.models.fast.polarization.FastPolarizationModule` is the reference.
"""

import numpy as np

from fusion.models.fast.features import FastInputs, PlaneFeatures
from fusion.models.fast.polarization_statistics import BACKGROUND_PERCENTILE, AuxiliaryFeatures, FrameStatistics
from fusion.models.fast.statistics import check_statistics
from fusion.ops.color import rgb_to_gray
from fusion.ops.denoise import denoise_dolp, estimate_noise_profile
from fusion.ops.exposure import compute_percentiles
from fusion.ops.masks import sample_valid_pixels
from fusion.parallel import run_concurrently


def _estimate_background(denoised: np.ndarray, valid_mask: np.ndarray | None) -> float:
    return compute_percentiles(sample_valid_pixels(denoised, valid_mask), BACKGROUND_PERCENTILE)[0] / 255


def _normalize_sources(
    s0: np.ndarray, dolp: np.ndarray, strength: float, valid_mask: np.ndarray | None, statistics: FrameStatistics
) -> tuple[PlaneFeatures, PlaneFeatures, FrameStatistics]:
    """Return the features of the luma of `s0` and of the denoised DoLP, and `statistics` with `background`."""
    luma = rgb_to_gray(s0)
    denoised, luma_features = run_concurrently(  # Most of the denoising is sequential.
        lambda: denoise_dolp(dolp, luma, strength, valid_mask, statistics.noise_profile),
        lambda: PlaneFeatures.from_plane(luma),
    )
    dolp_features, background = run_concurrently(
        lambda: PlaneFeatures.from_plane(denoised),
        lambda: _estimate_background(denoised, valid_mask) if statistics.background is None else statistics.background,
    )
    return luma_features, dolp_features, statistics._replace(background=background)


def estimate_frame_statistics(
    s0: np.ndarray, dolp: np.ndarray, strength: float = 1, valid_mask: np.ndarray | None = None
) -> FrameStatistics:
    """Return every statistic of one frame. The arguments are those of `build_fast_inputs`.

    `background` and `tone_moments` describe the denoised DoLP, so they depend on `strength`.
    """
    luma = rgb_to_gray(s0)
    statistics = FrameStatistics(noise_profile=estimate_noise_profile(dolp, luma, valid_mask))
    first, denoised, statistics = _normalize_sources(luma, dolp, strength, valid_mask, statistics)
    return statistics._replace(tone_moments=FastInputs.from_planes(first, denoised, valid_mask=valid_mask).tone_moments)


def build_fast_inputs(
    s0: np.ndarray,
    dolp: np.ndarray,
    strength: float = 1,
    valid_mask: np.ndarray | None = None,
    statistics: FrameStatistics | None = None,
    is_denoised: bool = False,
) -> FastInputs:
    """Return the fast model's input, whose planes are the luma of `s0` and the denoised `dolp`.

    Args:
        s0: H x W x 3 RGB or H x W gray, uint8.
        dolp: H x W uint8.
        strength: the `denoise` option, in [0, 2]; 0 disables denoising.
        valid_mask: H x W bool; the pixels from which statistics are estimated, or None for all.
        statistics: applied in place of the frame's own. Fields that are None are estimated.
        is_denoised: whether `dolp` is already denoised at `strength`, as by the quality model's denoiser.

    Raises:
        InputError: for an invalid field of `statistics`.
    """
    statistics = statistics or FrameStatistics()
    check_statistics(statistics)
    first, denoised, statistics = _normalize_sources(s0, dolp, 0 if is_denoised else strength, valid_mask, statistics)
    auxiliary_features = AuxiliaryFeatures(denoise=strength, background=statistics.background)
    return FastInputs.from_planes(first, denoised, auxiliary_features, valid_mask, statistics.tone_moments)
