"""Pedestrians at a crosswalk at night, some illuminated and some in shadow."""

from dataclasses import replace

from ..materials import transform_parts
from ..people import build_person
from ..scene import Scene
from ..street import CURB_HEIGHT, build_street
from ..vehicles import build_car


def build_background() -> Scene:
    """Return the street and its cars, viewed across the crosswalk toward the cafe."""
    parts = [
        *build_street(is_night=True),
        *transform_parts(build_car((0.45, 0.025, 0.02), engine_load=0.75), (-3.4, 0, -7), -90),
        *transform_parts(build_car((0.05, 0.16, 0.4), engine_load=0.25), (-3.4, 0, -16), -90),
        *transform_parts(build_car((0.55, 0.55, 0.52), engine_load=1, headlamp_radiance=25), (1.2, 0, -20), 90),
        *transform_parts(build_car((0.015, 0.04, 0.04), engine_load=0.3), (3.4, 0, -9), 90),
    ]
    sky = (0.002, 0.004, 0.011), (0.008, 0.011, 0.02)
    return Scene(parts, (3.0, 1.7, 7.8), (-2.6, 3.0, -12), 58, *sky, exposure=1.15, glare_fraction=0.03)


def build_scene() -> Scene:
    """Return the background with six pedestrians."""
    background = build_background()
    people = [
        *transform_parts(build_person(0.02, (0.5, 0.28, 0.06), (0.03, 0.03, 0.04), "coat", 1.7), (-1.5, 0, 0.7), 5),
        *transform_parts(build_person(0.52, (0.1, 0.14, 0.09), (0.04, 0.065, 0.13), "backpack"), (1.45, 0, 1.3), 185),
        *transform_parts(build_person(0.95, (0.02, 0.02, 0.022), (0.02, 0.02, 0.025)), (3.55, 0, -3.2), 170),
        *transform_parts(build_person(0.45, (0.05, 0.12, 0.25), (0.04, 0.05, 0.09)), (-5.6, CURB_HEIGHT, -2.2), -30),
        *transform_parts(build_person(0.1, (0.025, 0.03, 0.025), (0.02, 0.02, 0.02)), (-1.2, 0, -9.5), 10),
        *transform_parts(
            build_person(0.55, (0.03, 0.02, 0.03), (0.02, 0.02, 0.02), "coat", 1.66), (5.15, CURB_HEIGHT, -6.2), -90
        ),
    ]
    return replace(background, parts=background.parts + people)
