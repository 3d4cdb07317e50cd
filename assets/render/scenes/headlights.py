"""An oncoming car whose headlamp glare obscures a pedestrian."""

from ..materials import transform_parts
from ..people import build_person
from ..scene import Scene
from ..street import CURB_HEIGHT, build_street
from ..vehicles import build_car


def build_scene() -> Scene:
    """Return the scene, viewed along +z from a driver's eye height."""
    parts = [
        *build_street(is_night=True),
        *transform_parts(build_car((0.05, 0.14, 0.35), engine_load=1, headlamp_radiance=3000), (0.6, 0, -12.5), 97),
        *transform_parts(build_car((0.45, 0.025, 0.02), engine_load=0.2), (-3.4, 0, -5), -90),
        *transform_parts(build_car((0.5, 0.5, 0.48)), (3.5, 0, -5), 90),
        *transform_parts(build_person(0.0, (0.04, 0.04, 0.05), (0.03, 0.03, 0.05)), (1.1, 0, -14.95), 175),
        *transform_parts(
            build_person(0.5, (0.3, 0.06, 0.05), (0.03, 0.03, 0.03), "coat", 1.68), (5.3, CURB_HEIGHT, -12.5), 100
        ),
        *transform_parts(build_person(0.05, (0.02, 0.03, 0.03), (0.03, 0.04, 0.07), "backpack"), (-1.0, 0, -1), 0),
    ]
    sky = (0.003, 0.006, 0.016), (0.01, 0.015, 0.03)
    return Scene(
        parts,
        (-0.6, 1.3, -25.5),
        (1.9, 2.35, -12),
        46,
        *sky,
        exposure=0.36,
        glare_fraction=0.06,
        veiling_glare_fraction=0.2,
    )
