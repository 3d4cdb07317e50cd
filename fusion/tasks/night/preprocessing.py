"""The fast night model's preprocessing on a CPU: visible gain, thermal stretch and auxiliary features.

`fusion.models.fast.night.FastNightModule` is the reference.
"""

import math
from collections.abc import Sequence

import numpy as np

from fusion.errors import InputError
from fusion.models.fast.features import FastInputs, PlaneFeatures
from fusion.models.fast.night_statistics import (
    GLARE_GAIN,
    GLARE_RADIUS,
    HAZE_PERCENTILE,
    SATURATED_LEVEL,
    AuxiliaryFeatures,
    FrameStatistics,
)
from fusion.models.fast.statistics import check_statistics
from fusion.ops.color import estimate_cast
from fusion.ops.exposure import (
    compute_percentiles,
    enhance_luma,
    estimate_gain,
    estimate_thermal_range,
    rescale_to_uint8,
)
from fusion.ops.grid import Grid, compute_local_mean
from fusion.ops.masks import sample_valid_pixels
from fusion.parallel import run_concurrently

FULL_RANGE = (0.0, 255.0)


def estimate_visible_gain(visible: np.ndarray, valid_mask: np.ndarray | None) -> float:
    """Return `FrameStatistics.gain` of a uint8 image, or raise `InputError` for another dtype."""
    if visible.dtype != np.uint8:  # The histogram kernel does not check bounds.
        raise InputError(f"statistics.gain must be given for a visible image of dtype {visible.dtype}")
    return estimate_gain(sample_valid_pixels(visible, valid_mask))


def _compute_glare(enhanced: np.ndarray) -> np.ndarray:
    is_saturated = Grid.from_image(enhanced).compute_cell_means(enhanced) >= SATURATED_LEVEL
    return np.tanh(GLARE_GAIN * compute_local_mean(is_saturated.astype(np.float32), GLARE_RADIUS))


def _prepare_visible(
    visible: np.ndarray, brightness: float, valid_mask: np.ndarray | None, gain: float | None, haze: float | None
) -> tuple[PlaneFeatures, np.ndarray, float, float]:
    """Return the features of the enhanced luma, its glare, and `gain` and `haze`, which are estimated if None."""
    if gain is None:
        gain = estimate_visible_gain(visible, valid_mask)
    enhanced = enhance_luma(visible, gain * brightness**2)
    if haze is None:
        haze = compute_percentiles(sample_valid_pixels(enhanced, valid_mask), HAZE_PERCENTILE)[0] / 255
    return PlaneFeatures.from_plane(enhanced), _compute_glare(enhanced), gain, haze


def _prepare_thermal(
    thermal: np.ndarray, stretch: bool, valid_mask: np.ndarray | None, thermal_range: Sequence[float] | None
) -> tuple[PlaneFeatures, Sequence[float]]:
    """Return the features of the stretched thermal image, and `thermal_range`, which is estimated if it is None."""
    if not stretch:
        return PlaneFeatures.from_plane(thermal), FULL_RANGE
    if thermal_range is None:
        thermal_range = estimate_thermal_range(thermal, valid_mask)
    return PlaneFeatures.from_plane(rescale_to_uint8(thermal, *thermal_range)), thermal_range


def _normalize_sources(
    visible: np.ndarray,
    thermal: np.ndarray,
    brightness: float,
    stretch: bool,
    valid_mask: np.ndarray | None,
    statistics: FrameStatistics,
) -> tuple[PlaneFeatures, PlaneFeatures, np.ndarray, FrameStatistics]:
    """Return the features of both sources, the glare map, and `statistics` with gain, thermal range and haze."""
    (enhanced, glare, gain, haze), (stretched, thermal_range) = run_concurrently(
        lambda: _prepare_visible(visible, brightness, valid_mask, statistics.gain, statistics.haze),
        lambda: _prepare_thermal(thermal, stretch, valid_mask, statistics.thermal_range),
    )
    return enhanced, stretched, glare, statistics._replace(gain=gain, thermal_range=thermal_range, haze=haze)


def estimate_frame_statistics(
    visible: np.ndarray,
    thermal: np.ndarray,
    brightness: float = 1,
    stretch: bool = True,
    valid_mask: np.ndarray | None = None,
) -> FrameStatistics:
    """Return every statistic of one frame. The arguments are those of `build_fast_inputs`.

    `haze` and `tone_moments` describe the enhanced luma, so they depend on `brightness`.
    """
    enhanced, stretched, _, statistics = _normalize_sources(
        visible, thermal, brightness, stretch, valid_mask, FrameStatistics()
    )
    tone_moments = FastInputs.from_planes(enhanced, stretched, valid_mask=valid_mask).tone_moments
    return statistics._replace(cast=estimate_cast(visible, valid_mask), tone_moments=tone_moments)


def build_fast_inputs(
    visible: np.ndarray,
    thermal: np.ndarray,
    brightness: float = 1,
    stretch: bool = True,
    valid_mask: np.ndarray | None = None,
    statistics: FrameStatistics | None = None,
) -> FastInputs:
    """Return the fast model's input, whose planes are the enhanced luma and the stretched thermal image.

    Args:
        visible: H x W x 3 RGB or H x W gray; uint8, or float32 gray levels if `statistics.gain` is given.
        thermal: H x W uint8, white-hot.
        brightness: in [0.5, 2]; its square multiplies the gain.
        stretch: if false, `thermal` is used unchanged and `statistics.thermal_range` is ignored.
        valid_mask: H x W bool; the pixels from which statistics are estimated, or None for all.
        statistics: applied in place of the frame's own. Fields that are None are estimated.

    Raises:
        InputError: for an invalid field of `statistics`.
    """
    statistics = statistics or FrameStatistics()
    check_statistics(statistics)
    enhanced, stretched, glare, statistics = _normalize_sources(
        visible, thermal, brightness, stretch, valid_mask, statistics
    )
    black, white = statistics.thermal_range
    auxiliary_features = AuxiliaryFeatures(
        log_gain=math.log(statistics.gain),
        log_thermal_gain=math.log(255 / (white - black)),
        log_brightness=math.log(brightness),
        haze=statistics.haze,
        glare=glare,
    )
    return FastInputs.from_planes(enhanced, stretched, auxiliary_features, valid_mask, statistics.tone_moments)
