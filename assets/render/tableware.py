"""Vessels and fruit, each with its base at the origin unless it takes a position."""

import numpy as np
from scipy.interpolate import CubicSpline

from .materials import Material, Part
from .meshes import Array, Vector3, make_text_mesh, make_tube, merge_meshes, revolve_profile
from .textures import sample_solid_noise

_GLASS = Material((1, 1, 1), "glass")
STEM = Material((0.12, 0.08, 0.03))
PAPER = Material((0.8, 0.74, 0.6))
_MILLIMETER = 0.001


def build_vessel(material: Material, *profile: tuple[float, float]) -> Part:
    """Return a surface of revolution from (radius, height) knots in millimeters."""
    return material(revolve_profile(np.array(profile) * _MILLIMETER, 96, 8))


def _interpolate_cubic_spline(knots: Array) -> Array:
    """Return 48 points on the cubic spline through the N x 3 `knots`."""
    return CubicSpline(np.linspace(0, 1, len(knots)), knots)(np.linspace(0, 1, 48))


def build_wine_glass(is_filled: bool) -> list[Part]:
    """Return the parts of a wine glass, with red wine if `is_filled`."""
    foot = [(0, 0.3), (35, 0.3), (36, 2), (14, 6), (4.5, 16), (3.6, 50), (5, 80), (18, 92)]
    bowl = [(36, 108), (43, 135), (39, 170), (33, 196), (32, 197), (31.4, 195.5), (37.5, 170), (41.5, 135), (34.5, 109)]
    parts = [build_vessel(_GLASS, *foot, *bowl, (17, 95), (0, 91))]
    if is_filled:
        wine = [(0, 90.5), (17.3, 94.3), (35.2, 108.5), (42.2, 134), (42.1, 136), (40, 135.5), (0, 135.5)]
        parts.append(build_vessel(Material((0.62, 0.06, 0.09), "glass"), *wine))
    return parts


def build_bottle() -> list[Part]:
    """Return the parts of a green bottle whose label faces +z."""
    outside = [(0, 4), (33, 0.3), (38, 6), (38, 60), (38, 175), (32, 202), (16, 228), (14, 285), (15.5, 288), (14, 300)]
    inside = [(10, 300), (10, 285), (12.5, 228), (29, 200), (35, 174), (35, 60), (34, 12), (0, 12)]
    red = Material((0.3, 0.02, 0.025), "glossy", 0.15)
    parts = [
        build_vessel(Material((0.62, 0.8, 0.42), "glass"), *outside, *inside),
        build_vessel(PAPER, (38.4, 50), (38.4, 140)),
    ]
    parts += [build_vessel(red, (15.2, 255), (14.8, 283), (16.3, 288), (15, 301), (0, 302))]
    parts += [build_vessel(red, (38.6, y), (38.6, y + 2)) for y in (56, 132)]
    for text, height, y in [("LUMEN", 0.011, 0.106), ("vin de table", 0.005, 0.086)]:
        letters = make_text_mesh(text, height)
        angle = letters.vertices[:, 0] / 0.0387
        vertex_y = letters.vertices[:, 1] + y
        letters.vertices[:] = np.c_[0.0387 * np.sin(angle), vertex_y, 0.0387 * np.cos(angle)]
        parts.append(STEM(letters, 0.4))
    return parts


def build_jug() -> list[Part]:
    """Return the parts of a copper jug."""
    copper = Material((0.95, 0.58, 0.4), "metal", 0.25)
    profile = [(0, 0), (44, 0), (46, 6), (58, 45), (54, 90), (37, 140), (38, 170), (46, 190), (44, 190), (35, 160)]
    handle = np.array([(-37, 165, 0), (-68, 176, 0), (-92, 145, 0), (-82, 95, 0), (-56, 62, 0)]) * _MILLIMETER
    return [build_vessel(copper, *profile, (0, 100)), copper(make_tube(_interpolate_cubic_spline(handle), 0.0055, 16))]


def build_teapot() -> list[Part]:
    """Return the parts of a glossy black teapot."""
    glaze = Material((0.003, 0.003, 0.004), "glossy", 0.02)
    body = [
        (0, 0),
        (46, 0),
        (48, 6),
        (72, 35),
        (78, 65),
        (66, 102),
        (42, 120),
        (41, 124),
        (38, 123),
        (26, 133),
        (7, 139),
    ]
    spout = np.array([(-66, 42, 0), (-100, 58, 0), (-114, 95, 0), (-136, 120, 0)]) * _MILLIMETER
    handle = np.array([(62, 100, 0), (96, 116, 0), (124, 92, 0), (112, 52, 0), (70, 36, 0)]) * _MILLIMETER
    fittings = [
        make_tube(_interpolate_cubic_spline(spout), (0.022, 0.014, 0.01, 0.008), 24),
        make_tube(_interpolate_cubic_spline(handle), 0.0075, 16),
    ]
    return [build_vessel(glaze, *body, (7, 144), (13, 152), (9, 160), (0, 162)), glaze(merge_meshes(fittings))]


def build_apple(position: Vector3, color: Vector3, tilt: float) -> list[Part]:
    """Return the parts of an apple at `position`, tilted by `tilt` degrees."""
    mesh = revolve_profile(
        np.array([(0, 7), (14, 0), (30, 12), (39, 40), (33, 62), (18, 70), (6, 66), (0, 60)]) * _MILLIMETER, 96, 10
    )
    streaks = (
        sample_solid_noise(mesh.vertices * (1, 0.12, 1) + position, 260) * 0.25
        + sample_solid_noise(mesh.vertices + position, 28) * 0.5
    )
    blend_weight = np.clip(0.2 + streaks, 0, 1)[:, None]
    skin = Material(color, "glossy", 0.14)(
        mesh.transform(position, (tilt, 0, tilt)), 1 - blend_weight + blend_weight * (0.6, 0.42, 0.07) / color
    )
    return [
        skin,
        STEM(
            make_tube([(0, 0.06, 0), (0.002, 0.074, 0), (0.007, 0.084, 0)], 0.0013).transform(position, (tilt, 0, tilt))
        ),
    ]


def build_citrus(position: Vector3, color: Vector3, radius: float, tip_length: float = 0) -> Part:
    """Return an orange, or a lemon if `tip_length` is positive."""
    angle = np.linspace(0, np.pi, 81)
    length = -np.cos(angle) * (radius + tip_length * (1 + np.exp(-((np.sin(angle) / 0.25) ** 2))))
    mesh = revolve_profile(np.c_[radius * np.sin(angle), length], 160, 2).transform(rotation=(0, 0, 90))
    mesh.normals[:] += 0.05 * np.stack([sample_solid_noise(mesh.vertices + i, 700) for i in range(3)], 1)
    return Material(color, "glossy", 0.2)(
        mesh.transform(position, (0, 25, 0)), 1 + 0.06 * sample_solid_noise(mesh.vertices, 70)[:, None]
    )
