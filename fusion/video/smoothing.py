"""Exponential smoothing of a stream's statistics, with a time constant in seconds."""

import math
import operator

import numpy as np

from fusion.tasks.scene import Statistics

_LEVEL_NAMES = ("white_point", "dolp_range", "value_range", "gain")
_TOLERATED_ERROR = 0.3
"""The relative error of a level at which all statistics adapt twice as fast. A wrong level clips or dims the image."""


def compute_update_weight(elapsed_seconds: float, time_constant: float) -> float:
    """Return the weight, in [0, 1], of a new sample in an exponential average with `time_constant` in seconds."""
    return -math.expm1(-elapsed_seconds / time_constant)


def _compute_relative_error(actual: np.ndarray, target: np.ndarray) -> float:
    """Return the difference of two levels relative to the smaller one, or of two ranges to the narrower one."""
    both = actual.ravel().tolist(), target.ravel().tolist()  # NumPy's reductions would take five times as long.
    scale = min(max(each) - min(each) if actual.ndim else abs(each[0]) for each in both)
    return min(max(map(abs, map(operator.sub, *both))) / (scale or 1e-20), 100)


class StatisticsSmoother:
    """Moves statistics from their first values toward a target, with `time_constant` in seconds."""

    def __init__(self, statistics: Statistics, time_constant: float) -> None:
        self._time_constant = time_constant
        self.set_target(statistics)
        self._values = dict(self._targets)

    def set_target(self, statistics: Statistics) -> None:
        """Replace the target. The same fields must be None as before."""
        self._targets = {name: np.asarray(value, float) for name, value in statistics.items() if value is not None}

    def advance(self, elapsed_seconds: float) -> Statistics:
        """Return the statistics after `elapsed_seconds` more."""
        names = self._targets.keys() & _LEVEL_NAMES
        error = max((_compute_relative_error(self._values[name], self._targets[name]) for name in names), default=0)
        weight = compute_update_weight(elapsed_seconds * (1 + (error / _TOLERATED_ERROR) ** 2), self._time_constant)
        self._values = {name: value + weight * (self._targets[name] - value) for name, value in self._values.items()}
        return {name: value.tolist() for name, value in self._values.items()}
