"""A dark car parked in the shade in front of shop windows."""

from ..materials import transform_parts
from ..scene import Scene
from ..street import build_street
from ..vehicles import build_car


def build_scene() -> Scene:
    """Return the scene, viewed along the curb so that paint and windows are near Brewster's angle."""
    parts = [*build_street(is_night=False), *transform_parts(build_car((0.005, 0.007, 0.012)), (-3.4, 0, -7.5), -90)]
    sky = (1.8, 1.95, 2.25), (1.6, 1.65, 1.7)
    return Scene(parts, (0.7, 1.5, -2.2), (-4.2, 1.2, -7.6), 48, *sky, sun_direction=(0.75, -0.6, -0.25), max_bounces=4)
