"""The per-frame statistics and auxiliary features of the fast night model. See `statistics.py`."""

from typing import Any, NamedTuple

from fusion.models.fast.layers import TONE_OFFSET, TONE_SCALE

SATURATED_LEVEL = 240
"""The enhanced gray level from which a cell of the visible image counts as saturated."""
GLARE_RADIUS = 1 / 6
"""The window size of the glare map, as a fraction of the shorter side."""
GLARE_GAIN = 10
"""The slope of the glare map at a saturated fraction of 0."""
HAZE_PERCENTILE = 1
_WARM_DEVIATIONS = 0.4
"""The number of the thermal image's standard deviations by which a warm pixel exceeds its background."""
_MIN_WARM_MARGIN = 14 / TONE_SCALE
"""14 gray levels, added to that excess in quadrature. Otherwise branches and curbs are warm in a flat thermal image."""


class FrameStatistics(NamedTuple):
    """The values through which a night pixel's result depends on the whole frame."""

    gain: Any = None
    """The slope at black of the visible image's tone curve, in [1, 7], before the `brightness` option."""
    thermal_range: Any = None
    """2 values: the thermal gray levels that become black and white."""
    haze: Any = None
    """The first percentile of the enhanced luma, in [0, 1]."""
    cast: Any = None
    """3 values: the visible image's prevailing RGB chroma per unit of luma. Only `remove_cast` uses it."""
    tone_moments: Any = None
    """4 values: the mean and standard deviation of the tone feature of the enhanced luma, then of the thermal image."""


class AuxiliaryFeatures(NamedTuple):
    """The night network's last input channels, in the order of the stored weights. All but `glare` are scalars."""

    log_gain: Any
    log_thermal_gain: Any
    log_brightness: Any
    haze: Any
    glare: Any
    """A grid map in [0, 1] that increases with the fraction of saturated cells nearby."""


def compute_warm_threshold(local_tone: Any, tone_mean: Any, tone_deviation: Any) -> Any:
    """Return the grid map `Warmth.threshold`, as an array or a tensor.

    The background is the local mean, so that wide warm regions such as foliage keep their color. It is at least the
    frame's mean, or everything beside a cold sky would be warm.

    Args:
        local_tone: the thermal image's local mean tone feature.
        tone_mean: with `tone_deviation`, its part of `FrameStatistics.tone_moments`.
    """
    background = tone_mean + (local_tone - tone_mean).clip(0)
    margin = ((_WARM_DEVIATIONS * tone_deviation) ** 2 + _MIN_WARM_MARGIN**2) ** 0.5
    return (background + (margin + TONE_OFFSET)) * TONE_SCALE
