"""A still life by a window, with a glossy black teapot in shadow."""

import numpy as np

from ..materials import Material, Part, transform_parts
from ..meshes import (
    Array,
    make_box,
    make_ellipsoid,
    make_grid_surface,
    make_rectangle,
    make_tube,
    merge_meshes,
)
from ..scene import Scene
from ..tableware import (
    PAPER,
    STEM,
    build_apple,
    build_bottle,
    build_citrus,
    build_jug,
    build_teapot,
    build_vessel,
    build_wine_glass,
)


def _build_grapes(rng: np.random.Generator) -> list[Part]:
    centers: list[Array] = []
    for _ in range(6000):
        x, height, side = rng.random(3)
        cluster_radius = 0.04 * (1 - 0.8 * x)
        position = np.array(
            [
                0.125 * x,
                0.0105 + 1.2 * cluster_radius * height**2,
                cluster_radius * (2 * side - 1) * (1 - 0.6 * height**2),
            ]
        )
        if all(np.linalg.norm(position - other) > 0.0165 for other in centers):
            centers.append(position)
    skin = Material((0.3, 0.38, 0.06), "glossy", 0.14)
    stalk = STEM(make_tube([(0.04, 0.025, 0), (0, 0.036, 0.005), (-0.022, 0.048, 0.01)], (0.0015, 0.0022), 8, 4))
    return [
        stalk,
        *(
            skin(make_ellipsoid(position, (0.012, 0.0105, 0.0105), 24), rng.uniform((0.8, 0.85, 0.8), 1.25))
            for position in centers
        ),
    ]


def _build_napkin() -> Part:
    v, u = np.mgrid[-0.13:0.13:160j, -0.17:0.17:220j]
    folds = np.sin(42 * u + 25 * v + 2.2 * np.sin(19 * v)) * np.sin(14 * u - 11 * v + 1)
    mesh = make_grid_surface(np.dstack([u + 0.005 * np.sin(30 * v), 0.001 + 0.009 * folds**2, -v + 0.006 * folds]))
    stripes = ((abs(abs(v) - 0.1) < 0.006) | (abs(abs(v) - 0.085) < 0.002)).reshape(-1, 1)
    weave = 1 + 0.04 * np.random.default_rng(1).standard_normal(stripes.shape)
    return Material((0.8, 0.77, 0.7))(mesh, np.where(stripes, (0.2, 0.32, 0.55), 1) * weave)


def _build_books() -> list[Part]:
    parts = []
    x = 0.0
    for width, height, color in [(0.03, 0.245, (0.3, 0.05, 0.035)), (0.024, 0.225, (0.04, 0.11, 0.13))]:
        cloth = Material(color, texture="limewash")
        spine = make_tube([(0, 0, 0), (0, height, 0)], width / 2, 24).transform(
            (x + width / 2, 0, 0), scale=(1, 1, 0.4)
        )
        boards = [make_box((u, u + 0.003), (0, height), (-0.17, 0)) for u in (x, x + width - 0.003)]
        bands = [
            make_tube([(0, y, 0), (0, y + 0.003, 0)], width / 2 + 0.0004, 24)
            for y in height * np.array([0.1, 0.13, 0.7, 0.88])
        ]
        parts += [
            cloth(merge_meshes([spine, *boards])),
            PAPER(make_box((x + 0.003, x + width - 0.003), (0, height - 0.004), (-0.165, 0))),
        ]
        parts.append(
            Material((0.7, 0.5, 0.16))(merge_meshes(bands).transform((x + width / 2, 0, 0), scale=(1, 1, 0.42)))
        )
        x += width + 0.001
    return parts


def _build_room() -> list[Part]:
    wall = Material((0.78, 0.72, 0.6), texture="limewash")
    daylight = Material((4, 3.85, 3.6), "light", sampling_weight=3)
    panes = [make_rectangle((x, x + 0.7), (y, y + 0.65), 0) for x in (-0.73, 0.03) for y in (0.05, 0.76)]
    y, u = np.mgrid[0:0.9:60j, 0:1:400j]
    pleats = np.sin(62 * u + 2 * np.sin(17 * u + 3 * y)) * (0.016 - 0.008 * y)
    curtain = make_grid_surface(np.dstack([0.115 + 0.6 * u + 0.1 * y * (1 - u) + 0.4 * pleats, y, pleats - 0.33]))
    return [
        Material((0.52, 0.28, 0.12), "glossy", 0.22, "wood")(make_box((-1.2, 1.2), (-0.04, 0), (-0.36, 0.6))),
        wall(make_box((-2, 2), (-1, 2), (-0.4, -0.36))),
        daylight(merge_meshes(panes).transform((-1.0, 0, 0.6), (0, 112, 0))),
        Material((0.016, 0.021, 0.023))(curtain),
    ]


def build_scene() -> Scene:
    """Return the scene, viewed from slightly above the table, with the window on the left."""
    bowl = [(0, 0), (45, 0), (47, 8), (85, 28), (108, 58), (106, 60), (82, 32), (40, 13), (0, 11)]
    fruit = [
        build_vessel(Material((0.1, 0.22, 0.36), "glossy", 0.04), *bowl),
        *build_apple((-0.04, 0.026, 0.025), (0.45, 0.02, 0.015), 15),
        *build_apple((0.0, 0.075, -0.005), (0.3, 0.45, 0.05), -12),
        build_citrus((0.043, 0.062, 0.032), (0.85, 0.27, 0.015), 0.037),
        build_citrus((0, 0.06, -0.05), (0.85, 0.27, 0.015), 0.037),
    ]
    parts = [
        *_build_room(),
        *transform_parts(build_bottle(), (-0.075, 0, -0.13)),
        *transform_parts(build_jug(), (-0.235, 0, -0.15), 15),
        *transform_parts(_build_books(), (0.075, 0, -0.13)),
        *transform_parts(build_teapot(), (0.27, 0, -0.225), 12, 0.95),
        *transform_parts(build_wine_glass(True), (0.035, 0, 0.05)),
        *transform_parts(build_wine_glass(False), (-0.005, 0, -0.2)),
        *transform_parts(fruit, (-0.17, 0.002, 0.05)),
        *transform_parts([_build_napkin()], (-0.16, 0, 0.1), 18),
        *transform_parts(_build_grapes(np.random.default_rng(2)), (0.09, 0, 0.13), -20),
        *build_apple((0.265, 0, 0.12), (0.45, 0.02, 0.015), 0),
        build_citrus((-0.015, 0.031, 0.19), (0.85, 0.62, 0.04), 0.028, 0.0075),
    ]
    return Scene(
        parts, (0.02, 0.35, 1.2), (0.02, 0.1, -0.05), 32, (0.34, 0.36, 0.39), (0.24, 0.24, 0.24), max_bounces=12
    )
