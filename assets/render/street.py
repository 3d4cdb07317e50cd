"""The street that the outdoor scenes share. It runs along -z, with curbs at x = ±4.5 and facades at x = ±8."""

import numpy as np

from .buildings import BAY_WIDTH, House, build_house
from .materials import IRON, Material, Part, transform_parts
from .meshes import make_box, make_ellipsoid, make_rectangle
from .props import build_bollard, build_cafe_table, build_lamp_post, build_planter, build_tree

CURB_HEIGHT = 0.12
_WEST_HOUSES = [
    House(3, 3, "stone", (0.5, 0.44, 0.34), "GALLERY", (0.03, 0.05, 0.1)),
    House(3, 2, "brick", (0.36, 0.14, 0.08), "CAFE  LUMEN", (0.4, 0.03, 0.025), 50, True),
    House(3, 3, "plaster", (0.6, 0.44, 0.22), "BOOKS", (0.02, 0.14, 0.1)),
    House(3, 2, "stone", (0.5, 0.46, 0.4), "BAKERY", (0.04, 0.12, 0.32), 45, True),
    House(3, 3, "plaster", (0.52, 0.27, 0.2), "TAILOR", (0.08, 0.04, 0.03)),
    House(4, 2, "brick", (0.3, 0.15, 0.1), "HOTEL", (0.03, 0.1, 0.06), 35),
    House(4, 3, "plaster", (0.36, 0.44, 0.46), "ANTIQUES", (0.2, 0.03, 0.03)),
]
_EAST_HOUSES = [_WEST_HOUSES[i] for i in (6, 4, 0, 3, 2, 1, 5)]
_END_HOUSES = [_WEST_HOUSES[i] for i in (4, 3, 5, 2)]


def _build_ground() -> list[Part]:
    road = make_rectangle((-4.5, 4.5), (-25, 60), 0, 46).transform(rotation=(-90, 0, 0))
    tire_tracks = np.cos(np.minimum(abs(abs(road.vertices[:, 0]) - 1.4), 1.5) * 4.2)
    asphalt = Material((0.1, 0.099, 0.098), "glossy", 0.26, "asphalt", 11, 0.95)
    marking = Material((0.68, 0.68, 0.64), "glossy", 0.3, "worn", 10, 0.9)
    paving = Material((0.27, 0.25, 0.23), "glossy", 0.3, "paving", 10.5)
    curb = Material((0.38, 0.37, 0.35), texture="stone", temperature=12)
    cobblestone = Material((0.17, 0.16, 0.16), "glossy", 0.2, "cobblestone", 10.5)
    parts = [
        asphalt(road, temperature_offset=-0.3 * tire_tracks),
        *(paving(make_box((-30, 30), (-1, CURB_HEIGHT + 0.002), z)) for z in [(-60, -48), (10, 25)]),
    ]
    for side in (-1, 1):
        parts += [paving(make_box((4.7 * side, 16 * side), (-1, CURB_HEIGHT), (-48, 25)))]
        parts += [curb(make_box((4.5 * side, 4.7 * side), (-1, CURB_HEIGHT + 0.01), (-48, 25)))]
        parts += [cobblestone(make_box((4 * side, 4.5 * side), (-1, 0.004), (-48, 25)))]
    parts += [marking(make_box((x - 0.27, x + 0.27), (-1, 0.003), (-1.6, 1.6))) for x in np.linspace(-3.5, 3.5, 8)]
    parts += [marking(make_box((-0.06, 0.06), (-1, 0.003), (z - 1.8, z))) for z in range(-4, -46, -4)]
    return [*parts, IRON(make_ellipsoid((-0.4, 0, 2.3), (0.35, 0.008, 0.35), 32), 2, 7)]


def build_street(is_night: bool) -> list[Part]:
    """Return the parts of the street, without cars or people. Its lamps emit light if `is_night`."""
    rng = np.random.default_rng(4)
    parts = _build_ground()
    for houses, start, heading in [
        (_WEST_HOUSES, (-8, 0, 5.4), 90),
        (_EAST_HOUSES, (8, 0, -47.5), -90),
        (_END_HOUSES, (-15, 0, -54), 0),
        (_END_HOUSES, (15, 0, 13), 180),
    ]:
        row: list[Part] = []
        x = 0.0
        for house in houses:
            row += transform_parts(build_house(house, is_night, rng), (x, 0, 0))
            x += house.bay_count * BAY_WIDTH
        parts += transform_parts(row, start, heading)
    for x, z in [(-5, -3.3), (5, -22), (-5, -19), (5, -34), (-5, -40), (-5, 6.5)]:
        parts += transform_parts(build_lamp_post(210 * is_night, 3 if z > -25 else 0.7), (x, CURB_HEIGHT, z))
    for x, z in [(-5.5, -11.5), (5.6, -15), (-5.5, -29), (5.6, -40), (5.9, -6.5)]:
        parts += transform_parts(build_tree(rng), (x, CURB_HEIGHT, z))
    for z in (-3.8, -6.4):
        parts += transform_parts(build_cafe_table(), (-7.1, CURB_HEIGHT, z), 80)
    for z in (-1.6, -8.3, -15.4, 1.2):
        parts += transform_parts(build_planter(rng), (-7.5, CURB_HEIGHT, z))
    for x in (-4.9, 4.9):
        for z in (-1.9, 1.9, 3.4):
            parts += transform_parts(build_bollard(), (x, CURB_HEIGHT, z))
    return parts
