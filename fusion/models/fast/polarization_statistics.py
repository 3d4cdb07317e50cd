"""The per-frame statistics and auxiliary features of the fast polarization model. See `statistics.py`."""

from typing import Any, NamedTuple

BACKGROUND_PERCENTILE = 50


class FrameStatistics(NamedTuple):
    """The values through which a polarization pixel's result depends on the whole frame."""

    noise_profile: Any = None
    """256 values: the upper bound of the DoLP noise for each gray level of S0."""
    background: Any = None
    """The median of the denoised DoLP, in [0, 1]."""
    tone_moments: Any = None
    """4 values: the mean and standard deviation of the tone feature of S0, then of the denoised DoLP."""


class AuxiliaryFeatures(NamedTuple):
    """The polarization network's last input channels, in the order of the stored weights. Both are scalars."""

    denoise: Any
    background: Any
    """The median DoLP, which keeps a uniformly polarized scene from being brightened uniformly."""
