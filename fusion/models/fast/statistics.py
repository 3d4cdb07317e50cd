"""The conventions of both tasks' `FrameStatistics`, and their validation.

A field that is None is estimated from the frame. For one frame, a field is a float or a sequence of the documented
length. For the PyTorch modules it may also be a tensor with a leading batch dimension.
"""

import math
from typing import TypeVar

import numpy as np

from fusion.errors import InputError
from fusion.models.fast import night_statistics, polarization_statistics

Statistics = TypeVar("Statistics", night_statistics.FrameStatistics, polarization_statistics.FrameStatistics)

STATISTIC_LENGTHS = {
    "gain": 1,
    "thermal_range": 2,
    "haze": 1,
    "cast": 3,
    "tone_moments": 4,
    "noise_profile": 256,
    "background": 1,
    "black_level": 1,
    "pooled_features": 256,
}
"""The number of values per frame, by field name."""


def check_statistics(statistics: Statistics) -> None:
    """Raise `InputError` unless each given field of one frame's `statistics` has a valid shape and valid values."""
    for name, value in zip(statistics._fields, statistics, strict=True):
        if value is None:
            continue
        expected_shape = () if STATISTIC_LENGTHS[name] == 1 else (STATISTIC_LENGTHS[name],)
        array = np.asarray(value)
        if array.shape != expected_shape:
            raise InputError(f"statistics.{name} must have shape {expected_shape}, got {array.shape}")
        if not all(map(math.isfinite, array.ravel().tolist())):
            raise InputError(f"statistics.{name} must be finite, got NaN or infinity")
        if name == "gain" and value <= 0:
            raise InputError(f"statistics.gain must be positive, got {value}")
        if name == "thermal_range" and value[0] >= value[1]:
            raise InputError(f"statistics.thermal_range must be increasing, got {value[0]} and {value[1]}")
