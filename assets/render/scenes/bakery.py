"""Passers-by at a bakery at night, seen by a visible and a thermal camera that are not registered."""

from dataclasses import replace

from ..materials import transform_parts
from ..people import build_person
from ..scene import Scene
from ..street import CURB_HEIGHT, build_street
from ..vehicles import build_car


def build_scene() -> Scene:
    """Return the scene as the visible camera sees it, from across the street."""
    parts = [
        *build_street(is_night=True),
        *transform_parts(build_car((0.6, 0.42, 0.04), engine_load=0.9), (-3.4, 0, -22.6), -90),
        *transform_parts(build_person(0.0, (0.05, 0.16, 0.3), (0.03, 0.03, 0.04), "backpack"), (-2.2, 0, -15.2), 20),
        *transform_parts(
            build_person(0.5, (0.45, 0.04, 0.04), (0.02, 0.02, 0.03), "coat", 1.68), (-3.1, 0, -17.4), 215
        ),
        *transform_parts(build_person(0.05, (0.03, 0.03, 0.03), (0.03, 0.04, 0.07)), (-6.3, CURB_HEIGHT, -15.6), 90),
        *transform_parts(build_person(0.55, (0.03, 0.04, 0.03), (0.02, 0.02, 0.02)), (-0.4, 0, -19.6), 170),
    ]
    sky = (0.004, 0.009, 0.026), (0.012, 0.018, 0.035)
    return Scene(parts, (2.8, 1.6, -10.8), (-7, 2.5, -21), 56, *sky, exposure=0.9, glare_fraction=0.03)


def select_thermal_view(scene: Scene) -> Scene:
    """Return `scene` as the thermal camera sees it: 5 cm higher, with a narrower lens, panned, and rolled by 1.6°."""
    x, y, z = scene.camera_position
    return replace(
        scene, camera_position=(x, y + 0.05, z), camera_target=(-6.7, 2.2, -21.3), camera_up=(0.02, 1, -0.02), fov=48
    )
