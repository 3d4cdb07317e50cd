"""An open electrical panel with two faults: a loose lug on the main breaker, and an overloaded branch circuit."""

from dataclasses import replace

import numpy as np

from ..materials import Material, Part, transform_parts
from ..meshes import (
    Array,
    Interval,
    Vector3,
    make_box,
    make_ellipsoid,
    make_rectangle,
    make_rounded_box,
    make_text_mesh,
    make_tube,
    merge_meshes,
)
from ..scene import Scene

_ROOM_TEMPERATURE = 25.5
_UPPER_ROW_Y = 0.135
_LOWER_ROW_Y = -0.085
_MAIN_BREAKER_X = -0.225
_BRANCH_X = np.r_[-0.29 + 0.0225 * np.arange(12), 0.02 + 0.0225 * np.arange(13)]
_CONTACTOR_X = (-0.075, 0.005, 0.085)
_OVERLOADED_X = _BRANCH_X[18]
_HEAT_SOURCES = (
    # Position, decay length along each axis, and temperature rise in K.
    ((_MAIN_BREAKER_X, _LOWER_ROW_Y - 0.07, 0.07), (0.017, 0.034, 0.05), 75.6),
    ((_MAIN_BREAKER_X, _LOWER_ROW_Y - 0.05, 0.05), (0.06, 0.1, 0.1), 11),
    ((_OVERLOADED_X, _UPPER_ROW_Y, 0.06), (0.014, 0.055, 0.08), 31),
    ((_OVERLOADED_X, _UPPER_ROW_Y + 0.02, 0.03), (0.045, 0.07, 0.1), 6),
    ((_CONTACTOR_X[0], _LOWER_ROW_Y, 0.05), (0.034, 0.04, 0.08), 17),
    ((_CONTACTOR_X[2], _LOWER_ROW_Y, 0.05), (0.034, 0.04, 0.08), 14),
    ((0, 0.2, 0), (0.4, 0.25, 0.15), 3),
)


def _make_plastic(color: Vector3) -> Material:
    return Material(color, "glossy", 0.16, emissivity=0.95)


_WHITE = _make_plastic((0.74, 0.74, 0.7))
_BLACK = _make_plastic((0.018, 0.018, 0.02))
_CHARCOAL = _make_plastic((0.06, 0.065, 0.075))
_GRAY = _make_plastic((0.26, 0.29, 0.32))
_RED = _make_plastic((0.55, 0.025, 0.02))
_YELLOW = _make_plastic((0.8, 0.55, 0.02))
_BLUE = _make_plastic((0.02, 0.13, 0.55))
_GREEN = _make_plastic((0.03, 0.35, 0.1))
_PHASE_COLORS = _RED, _YELLOW, _BLUE
_STEEL = Material((0.6, 0.6, 0.6), "metal", 0.3, emissivity=0.6)
_OXIDIZED_COPPER = Material((0.9, 0.5, 0.3), "metal", 0.35, emissivity=0.9)
_ENAMEL = Material((0.5, 0.51, 0.48), "glossy", 0.3, "limewash")


def _build_block(material: Material, half_width: float, y: Interval, depth: float) -> Part:
    """Return a block that is centered on x = 0, and extends from the mounting plate to z = `depth`."""
    return material(make_rounded_box((-half_width, half_width), y, (0, depth), 0.0015))


def _build_label(text: str, height: float, position: Vector3, material: Material = _BLACK) -> Part:
    return material(make_text_mesh(text, height).transform(position))


def _build_screw(x: float, y: float, z: float, radius: float = 0.004) -> list[Part]:
    return [
        _BLACK(make_ellipsoid((x, y, z), (1.3 * radius, 1.3 * radius, 0.0004))),
        _STEEL(make_ellipsoid((x, y, z), (radius, radius, 0.0012))),
        _BLACK(make_box((x - 0.8 * radius, x + 0.8 * radius), (y - 0.0005, y + 0.0005), (z, z + 0.0014))),
    ]


def _build_wire(material: Material, x: float, y: Interval, radius: float, rng: np.random.Generator) -> Part:
    """Return a wire from a terminal at height `y[0]` into a duct at height `y[1]`."""
    sway = rng.normal(0, 0.003)
    path = np.c_[(x, x, x + sway, x + 1.6 * sway), np.linspace(*y, 4), (0.035, 0.04, 0.036, 0.02)]
    return material(make_tube(path, radius, 10, 6))


def _build_branch_breaker(index: int, rng: np.random.Generator) -> list[Part]:
    """Return a miniature circuit breaker. About one in six is switched off, and the others are warm."""
    is_on = index % 6 != 4
    lever_y = -0.006 if is_on else -0.018
    housing = _build_block(_WHITE, 0.011, (-0.024, 0.024), 0.07)
    return [
        _build_block(_WHITE, 0.011, (-0.044, 0.044), 0.05),
        replace(housing, temperature=housing.temperature + is_on * rng.uniform(2, 8)),
        _build_block(_CHARCOAL, 0.007, (-0.021, -0.003), 0.0705),
        _build_block(_BLUE if index < 12 else _BLACK, 0.008, (lever_y - 0.004, lever_y + 0.004), 0.083),
        _build_block(_RED if is_on else _GREEN, 0.005, (0.001, 0.005), 0.0706),
        _build_label(f"C{(10, 16, 16, 20, 32)[index % 5]}", 0.0062, (0, 0.014, 0.0703)),
        *_build_screw(0, 0.034, 0.05),
        *_build_screw(0, -0.034, 0.05),
        _build_wire(_PHASE_COLORS[index % 3], 0, (0.04, 0.095), 0.0026, rng),
        _build_wire(_BLACK, 0, (-0.04, -0.09), 0.0026, rng),
    ]


def _build_main_breaker(rng: np.random.Generator) -> list[Part]:
    parts = [
        _build_block(_CHARCOAL, 0.068, (-0.075, 0.07), 0.055),
        _build_block(_GRAY, 0.066, (-0.042, 0.045), 0.078),
        _build_block(_BLACK, 0.016, (-0.028, 0.028), 0.08),
        _build_block(_RED, 0.012, (0.002, 0.018), 0.105),
        _build_label("MAIN", 0.008, (-0.041, 0.025, 0.0783), _WHITE),
        _build_label("160 A", 0.007, (0.041, 0.025, 0.0783), _WHITE),
    ]
    for index, (x, color) in enumerate(zip((-0.043, 0, 0.043), _PHASE_COLORS, strict=True)):
        cable = [(x, -0.09, 0.062), (x, -0.125, 0.066), (0.85 * x + 0.004, -0.16, 0.06), (0.6 * x + 0.012, -0.2, 0.05)]
        parts += [
            _OXIDIZED_COPPER(make_rounded_box((x - 0.012, x + 0.012), (-0.078, -0.048), (0.05, 0.066), 0.004)),
            _OXIDIZED_COPPER(make_tube([(x, -0.072, 0.062), (x, -0.098, 0.062)], 0.0085, 16, 6)),
            color(make_tube(cable, 0.0098, 16, 8), temperature_offset=5),
            *_build_screw(x, -0.061, 0.066, 0.006),
            *_build_screw(x, 0.058, 0.055, 0.006),
            _build_label(f"L{index + 1}", 0.006, (x, -0.035, 0.0783), _WHITE),
            _build_wire(color, x, (0.06, 0.11), 0.006, rng),
        ]
    return parts


def _build_contactor(index: int, rng: np.random.Generator) -> list[Part]:
    parts = [
        _build_block(_CHARCOAL, 0.034, (-0.048, 0.048), 0.06),
        _build_block(_WHITE, 0.032, (-0.024, 0.024), 0.085),
        _build_block(_GREEN, 0.03, (0.015, 0.021), 0.0856),
        _build_block(_BLACK, 0.012, (-0.018, -0.006), 0.088),
        _build_label(f"K{index + 1}", 0.009, (0, 0.004, 0.0853)),
    ]
    for x, color in zip((-0.021, 0, 0.021), _PHASE_COLORS, strict=True):
        for side in (-1, 1):
            parts += _build_screw(x, side * 0.036, 0.06, 0.005)
            parts.append(_build_wire(color, x, (side * 0.04, side * 0.115), 0.0034, rng))
    return parts


def _build_terminal(index: int, rng: np.random.Generator) -> list[Part]:
    color = (_GRAY, _BLUE, _YELLOW, _GREEN)[max(0, index // 2 - 2)]
    return [
        _build_block(color, 0.0058, (-0.032, 0.032), 0.048),
        _build_block(_WHITE, 0.0052, (-0.006, 0.006), 0.05),
        _build_label(str(index + 1), 0.005, (0, 0, 0.0503)),
        *(part for y in (-0.019, 0.019) for part in _build_screw(0, y, 0.048, 0.003)),
        *(_build_wire(color, 0, (side * 0.03, side * 0.115), 0.002, rng) for side in (-1, 1)),
    ]


def _build_duct(x: Interval, y: float) -> list[Part]:
    """Return a slotted wiring duct with its cover."""
    fingers = [make_box((u, u + 0.007), (y - 0.018, y + 0.018), (0, 0.045)) for u in np.arange(*x, 0.0125)]
    return [_GRAY(merge_meshes(fingers)), _GRAY(make_rounded_box(x, (y - 0.015, y + 0.015), (0.04, 0.05), 0.002))]


def _build_cabinet() -> list[Part]:
    sides = [make_rounded_box((x, x + 0.018), (-0.27, 0.29), (-0.02, 0.12), 0.005) for x in (-0.358, 0.34)]
    sides += [make_rounded_box((-0.358, 0.358), (y, y + 0.018), (-0.02, 0.12), 0.005) for y in (-0.28, 0.275)]
    rails = [make_box((-0.32, 0.32), (y - 0.017, y + 0.017), (0, 0.008)) for y in (_UPPER_ROW_Y, _LOWER_ROW_Y)]
    return [
        _ENAMEL(merge_meshes([*sides, make_rectangle((-0.35, 0.35), (-0.27, 0.28), 0, 100, 80)])),
        _STEEL(merge_meshes(rails)),
        *_build_duct((-0.325, 0.325), 0.238),
        *_build_duct((-0.325, 0.325), 0.035),
        *_build_duct((-0.135, 0.325), -0.21),
        _YELLOW(make_box((0.12, 0.3), (0.023, 0.047), (0.05, 0.0505))),
        _build_label("DANGER  400 V", 0.013, (0.21, 0.035, 0.0508)),
    ]


def _build_room() -> list[Part]:
    """Return closed walls, so that metal reflects room temperature instead of the sky, and a ceiling lamp."""
    lamp = make_rectangle((-0.5, 0.5), (-0.25, 0.25), 0).transform((-0.7, 0.9, 1.5), (150, -25, 0))
    return [
        Material((0.1, 0.2, 0.24), texture="limewash")(make_box((-2, 2), (-1.5, 1.4), (-0.1, -0.02))),
        Material((0.6, 0.6, 0.6))(make_box((-2, 2), (-1.5, 1.4), (-0.1, 2.5))),
        Material((9, 8.8, 8.3), "light")(lamp),
    ]


def _compute_temperature_rise(positions: Array) -> Array:
    """Return the rise in K above room temperature at the N x 3 `positions`."""
    rises = [
        rise * np.exp(-(np.linalg.norm((positions - center) / decay_lengths, axis=1) ** 1.6))
        for center, decay_lengths, rise in _HEAT_SOURCES
    ]
    return np.sum(rises, axis=0)


def build_scene() -> Scene:
    """Return the scene, viewed from slightly to the right of the panel."""
    rng = np.random.default_rng(3)
    parts = [*_build_room(), *_build_cabinet()]
    parts += transform_parts(_build_main_breaker(rng), (_MAIN_BREAKER_X, _LOWER_ROW_Y, 0))
    for build_device, positions, y in [
        (_build_branch_breaker, _BRANCH_X, _UPPER_ROW_Y),
        (_build_contactor, _CONTACTOR_X, _LOWER_ROW_Y),
        (_build_terminal, 0.16 + 0.012 * np.arange(12), _LOWER_ROW_Y),
    ]:
        for index, x in enumerate(positions):
            parts += transform_parts(build_device(index, rng), (x, y, 0))
    for index, part in enumerate(parts):
        offset = part.temperature - part.material.temperature + _compute_temperature_rise(part.mesh.vertices)
        parts[index] = replace(part, temperature=_ROOM_TEMPERATURE + offset)
    return Scene(parts, (0.22, 0.03, 1.2), (0, 0, 0.05), 37, exposure=1.3)
