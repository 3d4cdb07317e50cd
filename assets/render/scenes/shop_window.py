"""A grocer's display behind a window, in which the reflection of a sunlit street obscures it."""

from dataclasses import replace

import numpy as np

from ..materials import Material, Part, transform_parts
from ..meshes import make_box, make_rectangle, make_rounded_box, make_text_mesh, merge_meshes
from ..scene import Scene
from ..street import build_street
from ..tableware import build_apple, build_bottle, build_citrus, build_jug, build_teapot
from ..vehicles import build_car

_SHELF_HEIGHTS = (1.0, 1.4)
_WOOD = Material((0.45, 0.3, 0.17), texture="wood")


def _build_fruit_crate(kind: str, rng: np.random.Generator) -> list[Part]:
    """Return a tray with a pyramid of apples, oranges or lemons."""
    parts = [_WOOD(make_rounded_box((-0.16, 0.16), (0, 0.035), (-0.125, 0.125), 0.004))]
    for layer in range(3):
        for column, row in np.ndindex(4 - layer, 3 - layer):
            x, z = 0.074 * (np.array([column - 1.5, row - 1]) + layer / 2)
            y = 0.03 + 0.052 * layer
            if kind == "apple":
                parts += build_apple((x, y, z), (0.5, 0.02, 0.015), rng.uniform(-12, 12))
            elif kind == "orange":
                parts.append(build_citrus((x, y + 0.036, z), (0.85, 0.27, 0.015), 0.037))
            else:
                parts.append(build_citrus((x, y + 0.032, z), (0.8, 0.62, 0.04), 0.032, 0.006))
    return parts


def _build_display() -> list[Part]:
    rng = np.random.default_rng(0)
    lower, upper = _SHELF_HEIGHTS
    sign = [
        Material((0.02, 0.025, 0.025))(make_box((-0.17, 0.17), (0.015, 0.235), (-0.01, 0))),
        _WOOD(make_box((-0.185, 0.185), (0, 0.25), (-0.02, -0.002))),
        *(
            Material((0.85, 0.85, 0.8))(make_text_mesh(text, 0.05).transform((0, y, 0.001)))
            for text, y in [("FRESH", 0.165), ("TODAY", 0.085)]
        ),
    ]
    parts = [
        Material((0.3, 0.33, 0.36), texture="limewash")(make_box((-3, 1.5), (0, 2.5), (-0.75, -0.7))),
        _WOOD(make_box((-3, 1.5), (0, lower), (-0.7, -0.02))),
        _WOOD(make_box((-3, 1.5), (upper - 0.025, upper), (-0.7, -0.38))),
        *transform_parts(build_teapot(), (0.1, lower, -0.17), 50, 1.1),
        *transform_parts(sign, (-0.8, upper, -0.5), 40),
        *transform_parts(build_jug(), (-0.3, upper, -0.5), 50, 1.2),
    ]
    for kind, x, z in [("orange", -0.33, -0.2), ("apple", -0.85, -0.2), ("lemon", -0.5, -0.52)]:
        parts += transform_parts(_build_fruit_crate(kind, rng), (x, lower, z))
    for x in (-1.55, -1.4, -1.25):
        parts += transform_parts(build_bottle(), (x, upper, -0.5), 55)
    return parts


def _build_facade() -> list[Part]:
    frame = [make_rounded_box((x, x + 0.07), (0.9, 2.5), (-0.02, 0.03), 0.008) for x in (-1.07, 0.55)]
    frame += [make_rounded_box((-1.1, 0.65), (0.9, 1), (-0.02, 0.06), 0.012)]
    wall = [make_box((-4, -1.07), (0, 2.5), (-0.02, 0.01)), make_box((-1.07, 2), (0, 0.9), (-0.02, 0.01))]
    return [
        Material((0.01, 0.07, 0.16), "glossy", 0.08)(merge_meshes(frame)),
        Material((0.14, 0.075, 0.055), texture="brick")(merge_meshes(wall)),
    ]


def build_scene() -> Scene:
    """Return the shop without its pane, which is the plane z = 0, viewed near Brewster's angle."""
    lamp = make_rectangle((-2, 0.8), (-0.1, 0.1), 0).transform((0, 2.2, -0.15), (90, 0, 0))
    parts = [*_build_display(), *_build_facade(), Material((3.6, 3.48, 3.24), "light")(lamp)]
    sky = (0.42, 0.42, 0.432), (0.42, 0.42, 0.42)
    return Scene(parts, (3.25, 1.72, 2.4), (-0.17, 1.33, 0), 16, *sky, max_bounces=6)


def build_reflected_scene(shop: Scene) -> Scene:
    """Return the street in front of `shop`, from the mirror image of its camera in the pane."""
    street = [*build_street(is_night=False), *transform_parts(build_car((0.5, 0.03, 0.02)), (3.4, 0, -27), 90)]
    position, target = ((x, y, -z) for x, y, z in (shop.camera_position, shop.camera_target))
    return replace(
        shop,
        parts=transform_parts(street, (-34.6, -1.6, 1.5), -90),
        camera_position=position,
        camera_target=target,
        zenith_radiance=(2, 2.6, 3.6),
        horizon_radiance=(3, 3.2, 3.5),
        sun_direction=(-0.3, -0.65, 0.7),
        max_bounces=2,
    )
