"""The contrast normalization that precedes CDFFusion, on uint8 arrays. `module` has the PyTorch form.

The paper's networks expect LLVIP's images, which span all gray levels. The reflectance cannot be darker than the luma,
so a hazy visible image becomes washed out, and equation 13 ignores a thermal image that is darker than the reflectance.
"""

from typing import Any, NamedTuple

import numpy as np

from fusion.models.fast.night_statistics import HAZE_PERCENTILE
from fusion.ops.color import rgb_to_gray
from fusion.ops.exposure import compute_percentiles, estimate_thermal_range, rescale_to_uint8
from fusion.ops.masks import sample_valid_pixels

_RETAINED_HAZE = 24.0
"""The gray levels of haze that are not subtracted, so that a night image is unchanged."""
_MAX_BLACK_LEVEL = 128.0


class SourceLevels(NamedTuple):
    """The gray levels that normalization maps to black and white. A field that is None is estimated from the pair."""

    black_level: Any = None
    """The level of the visible luma that becomes black."""
    thermal_range: Any = None
    """As for the fast night model."""


def compute_black_level(haze_level: Any) -> Any:
    """Return `SourceLevels.black_level` for the luma's HAZE_PERCENTILE, as a NumPy scalar or a tensor."""
    return (haze_level - _RETAINED_HAZE).clip(0.0, _MAX_BLACK_LEVEL)


def estimate_source_levels(
    visible: np.ndarray, thermal: np.ndarray, given: SourceLevels, valid_mask: np.ndarray | None = None
) -> SourceLevels:
    """Return `given`, with each None replaced by the estimate from the pixels of `valid_mask`, or from all."""
    black_level, thermal_range = given
    if black_level is None:
        (haze_level,) = compute_percentiles(sample_valid_pixels(rgb_to_gray(visible), valid_mask), HAZE_PERCENTILE)
        black_level = float(compute_black_level(np.float32(haze_level)))
    if thermal_range is None:
        thermal_range = estimate_thermal_range(thermal, valid_mask)
    return SourceLevels(black_level, thermal_range)


def normalize_sources(
    visible: np.ndarray, thermal: np.ndarray, given: SourceLevels, valid_mask: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the luma and the thermal image, with the levels of `estimate_source_levels` mapped to black and white.

    The color mapping takes the original `visible`, because subtracting haze from its channels would raise saturation.
    """
    luma = rgb_to_gray(visible)
    black_level, thermal_range = estimate_source_levels(luma, thermal, given, valid_mask)
    return rescale_to_uint8(luma, black_level, 255), rescale_to_uint8(thermal, *thermal_range)


def get_fixed_levels(normalizes_sources: bool, stretches_thermal: bool) -> SourceLevels:
    """Return the levels that are not estimated: those that leave an image unchanged where it is not normalized."""
    return SourceLevels(
        black_level=None if normalizes_sources else 0.0,
        thermal_range=None if normalizes_sources and stretches_thermal else (0.0, 255.0),
    )
