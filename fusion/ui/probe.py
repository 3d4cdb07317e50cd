"""The thermal values at the points that a user clicks."""

import math
from collections.abc import Sequence
from typing import Any

from fusion.errors import InputError
from fusion.sensors.thermal import TEMPERATURE_UNITS
from fusion.tasks.night.scenes import NightScene
from fusion.tasks.scene import Scene


def describe_thermal_values(scene: Scene) -> dict[str, Any] | None:
    """Return the unit of the scene's thermal file and whether that is a temperature, or None if it has no such file."""
    if not isinstance(scene, NightScene):
        return None
    return {"unit": scene.thermal_unit, "has_temperatures": scene.thermal_unit in TEMPERATURE_UNITS}


def read_points(scene: Scene, points: Sequence[tuple[float, float]]) -> dict[str, Any]:
    """Return the raw value at each of `points` as text, and for two points the first minus the second.

    The points are fractions of the result's width and height. A preview `scene` gives the full-size result's values.
    """
    if not isinstance(scene, NightScene):
        raise InputError(f"{scene.task.name} scenes have no thermal values")
    thermogram = scene.thermogram
    width, height = thermogram.size
    values = [thermogram.get_value(x * width - 0.5, y * height - 0.5) for x, y in points]
    difference = values[0] - values[1] if len(values) == 2 else math.nan
    return {
        "values": list(map(thermogram.format_value, values)),
        "difference": None if math.isnan(difference) else thermogram.format_difference(difference),
    }
