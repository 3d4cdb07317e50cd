"""A sedan: one implicit surface, split into paint, glass, lights and trim."""

from functools import cache

import numpy as np
from scipy.interpolate import CubicSpline

from .materials import CHROME, IRON, WHITE_PAINT, WINDOW_GLASS, Material, Part
from .meshes import (
    Array,
    Mesh,
    Vector3,
    make_box,
    make_ellipsoid,
    make_text_mesh,
    make_tube,
    merge_meshes,
    revolve_profile,
)
from .sdf import blend_intersection, blend_union, extract_isosurface

_AXLE_OFFSET = 1.36
_WHEEL_RADIUS = 0.335
_VENTS = [(0.38, 0.62), (0.62, 0.33)]  # half width, height above the road
_BELTLINE_HEIGHT = CubicSpline([-2.4, -1.8, -0.8, 0.2, 1.0, 1.7, 2.4], [0.98, 1.04, 1.0, 0.97, 0.97, 0.89, 0.68])


def _compute_wheel_arch_distance(x: Array, y: Array) -> Array:
    return np.hypot(abs(x) - _AXLE_OFFSET, y - _WHEEL_RADIUS) - 0.38


def _compute_cabin_distances(x: Array, y: Array, z: Array) -> tuple[Array, Array, Array]:
    """Return the signed distances to the roof, to the roof with both windshields, and to the cabin's sides."""
    roof = y - 1.46 + 0.06 * (x + 0.35) ** 2 + 0.09 * z**2
    front = 0.52 * (x - 1.14 + 0.3 * z**2) + 0.854 * (y - 0.95)
    rear = -0.48 * (x + 1.9 - 0.25 * z**2) + 0.877 * (y - 1)
    return (
        roof,
        blend_intersection(0.12, roof, front, rear),
        abs(z) - 0.82 + 0.3 * (y - 0.95) + 0.2 * (y - 0.95) ** 2 + 0.02 * x**2,
    )


def _compute_body_distance(x: Array, y: Array, z: Array) -> Array:
    crease = 0.014 * np.exp(-(((y - 0.82 + 0.025 * x) / 0.04) ** 2)) - 0.02 * np.exp(-(((y - 0.42) / 0.12) ** 2))
    flare = 0.025 * np.exp(-((_compute_wheel_arch_distance(x, y) / 0.1) ** 2))
    side = abs(z) - 0.89 + 0.3 * (y - 0.6) ** 2 + 0.012 * x**2 - crease - flare
    ends = abs(x) - 2.25 + 0.36 * abs(z) ** 3 + 0.55 * (y - 0.5) ** 2
    shell = blend_intersection(
        0.1, blend_intersection(0.2, side, ends), y - _BELTLINE_HEIGHT(x) + 0.07 * z**2, 0.18 - y
    )
    cabin = blend_intersection(0.07, *_compute_cabin_distances(x, y, z)[1:], 0.8 - y)
    return blend_intersection(
        0.025, blend_union(0.03, shell, cabin), -np.maximum(_compute_wheel_arch_distance(x, y), 0.55 - abs(z))
    )


def _compute_region_distances(x: Array, y: Array, z: Array) -> dict[str, Array]:
    """Return the signed distance to each region of the body, by name; negative inside the region."""
    roof, top, side = _compute_cabin_distances(x, y, z)
    beltline = _BELTLINE_HEIGHT(x) - y
    windows = blend_intersection(0.04, top + 0.075, beltline, -x - 1.45)
    windshields = blend_intersection(0.04, side + 0.07, beltline + 0.025, roof + 0.045)
    doors = blend_intersection(
        0.12, abs(x + 0.1) - 1.02, 0.28 - y, 0.05 - _compute_wheel_arch_distance(x, y), -beltline - 0.06
    )
    return {
        "glass": np.minimum(np.maximum(windows + 0.016, 0.045 - abs(x + 0.28)), windshields),
        "chrome": np.maximum(windows, -windows - 0.016),
        "headlight": blend_intersection(0.04, 1.7 - x, 0.43 - abs(z), abs(y - 0.655 - 0.2 * (abs(z) - 0.4)) - 0.052),
        "taillight": blend_intersection(0.04, 1.8 + x, 0.4 - abs(z), abs(y - 0.84) - 0.055),
        "grille": blend_intersection(
            0.05, 1.9 - x, np.minimum(*(np.maximum(abs(z) - w, abs(y - h) - 0.065) for w, h in _VENTS))
        ),
        "trim": np.min([windows, y - 0.235, _compute_wheel_arch_distance(x, y) - 0.004], 0),
        "door": np.maximum(doors, x + 0.22),
        "front door": doors,
    }


@cache
def _build_body_panels() -> dict[str, Mesh]:
    remainder = extract_isosurface(_compute_body_distance, (-2.35, 0.1, -1), (2.35, 1.55, 1), 0.018)
    panels = {}
    for name in _compute_region_distances(*remainder.vertices[:1].T):
        panels[name], remainder = remainder.split(_compute_region_distances(*remainder.vertices.T)[name])
    seams = []
    for name in ("door", "front door"):
        inset = _compute_region_distances(*panels[name].vertices.T)[name]
        seam, panels[name] = panels[name].split(-inset - 0.009)
        seams.append(seam)
    mirrors = [make_ellipsoid((0.72, 1.03, z), (0.06, 0.06, 0.115), 24) for z in (-0.92, 0.92)]
    paint = merge_meshes([remainder, panels.pop("door"), panels.pop("front door"), *mirrors])
    return {**panels, "paint": paint, "trim": merge_meshes([panels["trim"], *seams])}


def _build_wheel(engine_load: float) -> list[Part]:
    """Return the parts of a wheel whose axis is y and whose outer face is at y = 0."""
    tire = revolve_profile(
        [(0.23, -0.22), (_WHEEL_RADIUS, -0.2), (_WHEEL_RADIUS, -0.04), (0.305, 0), (0.26, 0.003), (0.235, -0.012)]
    )
    rim = [
        revolve_profile([(0.242, -0.02), (0.236, 0.002), (0.224, -0.005), (0.22, -0.06)]),
        make_ellipsoid((0, -0.02, 0), (0.06, 0.025, 0.06)),
    ]
    for angle in range(0, 360, 72):
        rim += [
            make_tube([(0.03, -0.012, z / 3), (0.228, -0.018, z)], 0.014).transform(rotation=(0, angle, 0))
            for z in (-0.04, 0.04)
        ]
    return [
        Material((0.02, 0.02, 0.02), temperature=10 + 15 * engine_load)(tire),
        Material((0.45, 0.45, 0.47), "glossy", 0.25, temperature=10 + 8 * engine_load)(merge_meshes(rim)),
        IRON(make_ellipsoid((0, -0.07, 0), (0.23, 0.01, 0.23)), temperature_offset=22 * engine_load),
    ]


def build_car(color: Vector3, engine_load: float = 0, headlamp_radiance: float = 0) -> list[Part]:
    """Return the parts of a car that faces +x.

    Args:
        color: the paint's linear RGB reflectance.
        engine_load: scales the temperature offsets, from 0 (cold) to 1 (running).
        headlamp_radiance: in the red channel; 0 switches all lamps off.
    """
    panels = _build_body_panels()
    engine_falloff = np.exp(-(((panels["paint"].vertices - (1.5, 0.75, 0)) / (0.7, 0.5, 0.75)) ** 2).sum(1))
    wheel_well_falloff = np.exp(-abs(_compute_wheel_arch_distance(*panels["paint"].vertices.T[:2])) / 0.1)
    paint = Material(color, "glossy", 0.003, temperature=10, emissivity=0.88)
    taillight = (
        Material((1.5, 0.03, 0.015), "emissive")
        if headlamp_radiance
        else Material((0.3, 0.008, 0.008), "glossy", 0.025)
    )
    slats = [
        make_tube([(2.205, y, -0.36), (2.245, y, 0), (2.205, y, 0.36)], 0.006, subdivisions=5)
        for y in (0.58, 0.615, 0.65)
    ]
    slats += [
        make_tube(
            [(2.14, y, -0.58), (2.22, y, -0.3), (2.235, y, 0), (2.22, y, 0.3), (2.14, y, 0.58)], 0.004, subdivisions=4
        )
        for y in (0.31, 0.35)
    ]
    handles = [make_ellipsoid((x, 0.86, z), (0.09, 0.014, 0.025)) for x in (-0.9, 0) for z in (-0.875, 0.875)]
    parts = [
        paint(panels["paint"], temperature_offset=engine_load * (3 + 14 * engine_falloff + 4 * wheel_well_falloff)),
        WINDOW_GLASS(panels["glass"], temperature_offset=3 * engine_load - 3),
        CHROME(merge_meshes([panels["chrome"], *slats, *handles])),
        Material((0.24, 0.25, 0.27), "metal", 0.06)(panels["headlight"], temperature_offset=12 * engine_load),
        taillight(panels["taillight"], temperature_offset=6 * engine_load),
        Material((0.004, 0.004, 0.004))(panels["grille"], temperature_offset=15 * engine_load),
        Material((0.01, 0.01, 0.01))(panels["trim"], temperature_offset=9 * engine_load),
    ]
    for end in (-1, 1):
        parts.append(WHITE_PAINT(make_box((2.2 * end, 2.258 * end), (0.41, 0.51), (-0.24, 0.24))))
        parts.append(IRON(make_text_mesh("LF 814", 0.07).transform((2.26 * end, 0.46, 0), (0, 90 * end, 0))))
        if headlamp_radiance:
            lamp = Material(
                (headlamp_radiance, 0.93 * headlamp_radiance, 0.8 * headlamp_radiance),
                "light",
                temperature=32,
                sampling_weight=0.5,
            )
            parts.append(lamp(make_ellipsoid((2.13, 0.69, 0.6 * end), (0.03, 0.05, 0.08))))
        parts += [
            CHROME(make_ellipsoid((x, y, z * end), 0.036)) for x, y, z in [(2.165, 0.675, 0.5), (2.075, 0.7, 0.67)]
        ]
        for part in _build_wheel(engine_load):
            wheels = [
                part.mesh.transform((x, _WHEEL_RADIUS, 0.89 * end), (90 * end, 0, 20 * x))
                for x in (-_AXLE_OFFSET, _AXLE_OFFSET)
            ]
            parts.append(
                part.material(merge_meshes(wheels), temperature_offset=part.temperature[0] - part.material.temperature)
            )
    return parts
