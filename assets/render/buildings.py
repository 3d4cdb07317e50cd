"""Townhouses with shops. A facade lies in the plane z = 0, faces +z and starts at x = 0."""

from dataclasses import dataclass, replace

import numpy as np

from .materials import IRON, WHITE_PAINT, WINDOW_GLASS, WOOD, Material, Part
from .meshes import (
    Vector3,
    make_box,
    make_ellipsoid,
    make_grid_surface,
    make_rectangle,
    make_text_mesh,
    make_tube,
    merge_meshes,
    revolve_profile,
)
from .textures import sample_solid_noise

BAY_WIDTH = 2.3
_STORY_HEIGHT = 2.9
_GROUND_FLOOR_HEIGHT = 3.7
_STONE = Material((0.5, 0.46, 0.39), texture="plaster", temperature=11.5)
_PRODUCT_COLORS = [
    (0.7, 0.45, 0.15),
    (0.55, 0.08, 0.05),
    (0.1, 0.3, 0.15),
    (0.75, 0.7, 0.55),
    (0.1, 0.2, 0.45),
    (0.4, 0.2, 0.08),
]


@dataclass(frozen=True)
class House:
    """The parameters of one house.

    Attributes:
        bay_count: the number of window columns.
        story_count: the number of stories above the ground floor.
        wall_texture: a name that `get_texture` accepts.
        color: the wall's linear RGB reflectance.
        sign_text: the text above the storefront.
        paint_color: the storefront's linear RGB reflectance.
        lamp_radiance: the radiance of the shop's lamps at night; 0 for a closed shop.
        has_awning: whether the storefront has an awning.
    """

    bay_count: int
    story_count: int
    wall_texture: str
    color: Vector3
    sign_text: str
    paint_color: Vector3
    lamp_radiance: float = 0
    has_awning: bool = False


def _build_window(x: float, y: float, is_emissive: bool, has_balcony: bool, rng: np.random.Generator) -> list[Part]:
    x_range = (x - 0.55, x + 0.55)
    y_range = (y + 0.55, y + 2.4)
    muntins = [make_box((x + u - 0.03, x + u + 0.03), y_range, (-0.16, -0.1)) for u in (-0.52, 0, 0.52)]
    muntins += [make_box(x_range, (y + v - 0.025, y + v + 0.025), (-0.16, -0.105)) for v in (0.58, 1.85, 2.37)]
    trim = [
        make_box((x - 0.68, x + 0.68), (y + a, y + b), (-0.1, d))
        for a, b, d in [(0.45, 0.555, 0.12), (2.395, 2.6, 0.05)]
    ]
    parts = [WHITE_PAINT(merge_meshes(muntins), temperature_offset=3), _STONE(merge_meshes(trim))]
    glass = make_rectangle(x_range, y_range, -0.15, 36, 6)
    u, v = (glass.vertices[:, :2] - (x, y)).T
    curtain_mask = (abs(u) > rng.uniform(0.1, 0.4) + 0.05 * (2.4 - v)) * (0.75 + 0.25 * np.sin(u * 60))
    if is_emissive:
        room = Material(
            (1, rng.uniform(0.5, 0.62), rng.uniform(0.13, 0.22)), "emissive", 0.02, temperature=16, emissivity=0.84
        )
        parts.append(room(glass, (rng.uniform(0.15, 0.6) * (0.2 + v / 2) * (1 - 0.7 * curtain_mask))[:, None]))
    else:
        parts.append(WINDOW_GLASS(glass, 1 + rng.uniform(0, 14) * curtain_mask[:, None], rng.uniform(-2, 2)))
    if has_balcony:
        rails = [
            make_box((x + u, x + u + 0.02), (y + 0.45, y + 1.3), (0.36, 0.38)) for u in np.linspace(-0.75, 0.73, 14)
        ]
        rails += [make_box((x - 0.77, x + 0.77), (y + 1.3, y + 1.34), (0.34, 0.4))]
        parts += [IRON(merge_meshes(rails)), _STONE(make_box((x - 0.8, x + 0.8), (y + 0.33, y + 0.46), (0, 0.42)))]
    return parts


def _build_shop_interior(width: float, lamp_radiance: float, rng: np.random.Generator) -> list[Part]:
    """Return the walls, lamps and shelves that are visible through the shop window."""
    room = Material((0.6, 0.45, 0.28))
    lamp = Material((lamp_radiance, 0.68 * lamp_radiance, 0.34 * lamp_radiance), "light")
    parts = [room(make_box((0, width), (0, 3), (-1.7, -1.6))), room(make_box((0, width), (2.95, 3), (-1.7, -0.3)))]
    parts += [room(make_box((x, x + 0.1), (0, 3), (-1.7, -0.3))) for x in (0.3, width - 0.4)]
    parts += [lamp(make_ellipsoid((x, 2.4, -0.6), 0.11)) for x in np.arange(1.1, width - 0.5, 1.5)]
    for y in (0.75, 1.2, 1.65, 2.1):
        parts.append(WOOD(make_box((0.4, width - 0.4), (y - 0.04, y), (-1.6, -1.2))))
        jar = revolve_profile([(0.07, 0), (0.075, 0.17), (0.03, 0.24), (0.025, 0.3)], 8, 1)
        for x in np.arange(0.6, width - 0.6, 0.19):
            product = Material(_PRODUCT_COLORS[int(x * 1.3 + y * 7 + rng.random()) % len(_PRODUCT_COLORS)])
            if rng.random() < 0.8:
                parts.append(product(jar.transform((x, y, -1.32), scale=(1, rng.uniform(0.6, 1.15), 1))))
    return parts


def _build_storefront(house: House, is_night: bool, rng: np.random.Generator) -> list[Part]:
    width = house.bay_count * BAY_WIDTH
    is_emissive = is_night and house.lamp_radiance > 0
    paint = Material(house.paint_color, "glossy", 0.25, temperature=11)
    frame = [
        make_box((0.3, width - 0.3), (2.85, 3.5), (-0.2, 0.08)),
        make_box((0.25, width - 0.25), (3.45, 3.53), (0, 0.18)),
    ]
    frame += [make_box((0.4, width - 0.4), (y, top), (-0.2, -0.06)) for y, top in [(0, 0.65), (2.3, 2.35)]]
    posts = np.linspace(0.45, width - 0.45, house.bay_count + 2)
    frame += [make_box((x - 0.055, x + 0.055), (0, 2.85), (-0.2, -0.02)) for x in posts]
    frame += [make_box((x + 0.18, x + posts[1] - 0.63), (0.26, 0.55), (-0.1, -0.04)) for x in posts[:-1]]
    letters = Material((0.9, 0.62, 0.28), "emissive") if is_emissive else Material((0.75, 0.6, 0.3))
    glass = replace(WINDOW_GLASS, surface_type="thermal_only", temperature=15) if is_emissive else WINDOW_GLASS
    parts = [paint(merge_meshes(frame)), glass(make_rectangle((0.4, width - 0.4), (0.6, 2.9), -0.15))]
    parts.append(letters(make_text_mesh(house.sign_text, 0.33).transform((width / 2, 3.18, 0.083))))
    if is_emissive:
        parts += _build_shop_interior(width, house.lamp_radiance, rng)
    if house.has_awning:
        for index, x in enumerate(np.arange(0.4, width - 0.6, 0.24)):
            awning_profile = [(2.2, 1.31), (2.4, 1.3), (2.42, 1.26), (2.6, 0.7), (2.88, 0.08)]
            canvas = make_grid_surface(np.array([[(x, y, z), (x + 0.24, y, z)] for y, z in awning_profile]))
            parts.append(Material((0.58, 0.54, 0.46) if index % 2 else house.paint_color, temperature=8)(canvas))
    return parts


def build_house(house: House, is_night: bool, rng: np.random.Generator) -> list[Part]:
    """Return the parts of `house`. If `is_night`, a subset of its windows, drawn from `rng`, emits light."""
    width = house.bay_count * BAY_WIDTH
    top = _GROUND_FLOOR_HEIGHT + house.story_count * _STORY_HEIGHT
    wall = Material(house.color, texture=house.wall_texture, temperature=rng.uniform(10.5, 12.5))
    centers = (np.arange(house.bay_count) + 0.5) * BAY_WIDTH
    parts = _build_storefront(house, is_night, rng)
    parts += [_STONE(make_box((x, x + 0.4), (0, _GROUND_FLOOR_HEIGHT), (-0.3, 0.03))) for x in (0, width - 0.4)]
    parts += [wall(make_box((0, width), (3, top), (-8, -0.17))), wall(make_box((0, width), (0, 3), (-8, -1.75)))]
    for a, b in zip(np.r_[0, centers + 0.55], np.r_[centers - 0.55, width], strict=True):
        pier = make_rectangle((a, b), (_GROUND_FLOOR_HEIGHT, top), 0, 4, 8 * house.story_count)
        floor_slab_offset = 0.5 * np.cos((pier.vertices[:, 1] - _GROUND_FLOOR_HEIGHT) / _STORY_HEIGHT * 2 * np.pi)
        parts += [
            wall(make_box((a, b), (_GROUND_FLOOR_HEIGHT, top), (-0.17, -0.002))),
            wall(pier, temperature_offset=floor_slab_offset),
        ]
    for story in range(house.story_count):
        y = _GROUND_FLOOR_HEIGHT + story * _STORY_HEIGHT
        for x in centers:
            parts += _build_window(
                x, y, is_night and rng.random() < 0.22, story == 0 and house.wall_texture != "brick", rng
            )
            parts.append(wall(make_box((x - 0.55, x + 0.55), (y + 2.4, y + _STORY_HEIGHT), (-0.17, 0))))
            spandrel = make_rectangle((x - 0.55, x + 0.55), (y, y + 0.55), 0, 5, 3)
            radiator_offset = np.cos((spandrel.vertices[:, 0] - x) * 2.8) * (
                1.2 + sample_solid_noise(spandrel.vertices, 0.5)
            )
            parts.append(wall(spandrel, temperature_offset=radiator_offset))
    for y, height, depth in [(3.5, 0.22, 0.07), (top - 0.2, 0.22, 0.14), (top, 0.16, 0.35)]:
        parts.append(_STONE(make_box((0, width), (y, y + height), (-0.2, depth))))
    roof_profile = [(top, 0), (top + 1.9, -1.3), (top + 2.4, -4), (top, -8)]
    roof = make_grid_surface(np.array([[(0, y, z), (width, y, z)] for y, z in roof_profile]))
    parts.append(Material((0.09, 0.09, 0.11), texture="cobblestone", temperature=6)(roof))
    parts += [wall(make_box((x, x + 0.45), (top, top + 3), (-4.5, -1.4))) for x in (0, width - 0.45)]
    return [*parts, IRON(make_tube([(0.12, 0, 0.12), (0.12, top, 0.12)], 0.05))]
