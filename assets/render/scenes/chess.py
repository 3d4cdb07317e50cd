"""Lacquered chess pieces under an overcast sky, whose AoLP follows the orientation of their surfaces."""

import numpy as np

from ..materials import Material, Part, transform_parts
from ..meshes import make_box, make_rounded_box, merge_meshes, revolve_profile
from ..scene import Scene

_SQUARE_SIZE = 0.05
_BLACK = Material((0.004, 0.004, 0.005), "glossy", 0.03)
_RED = Material((0.15, 0.004, 0.003), "glossy", 0.03)
# (radius, height) knots in millimeters.
_BASE = [(0, 0), (18, 0), (19, 3), (18.5, 6), (16, 8), (17, 11), (13, 15)]
_PROFILES: dict[str, list[tuple[float, float]]] = {
    "pawn": [(7, 24), (5.5, 34), (11, 36), (11, 38), (6, 40), (10, 45), (11, 50), (8, 57), (0, 60)],
    "rook": [(11, 24), (10, 44), (14, 48), (14.5, 58), (11, 58), (10, 54), (0, 54)],
    "bishop": [(7.5, 27), (5.5, 45), (12, 47), (12, 49), (7, 52), (10.5, 60), (8, 69), (2.5, 76), (3.6, 79), (0, 82)],
    "queen": [(8, 30), (6, 56), (14, 59), (14, 61), (8, 64), (9, 74), (14, 85), (9, 85), (3, 90), (4, 94), (0, 97)],
    "king": [(9, 30), (6.5, 59), (15, 62), (15, 64), (8.5, 67), (10, 77), (13.5, 88), (9, 92), (0, 95)],
}
# The piece's name, its material, its file and its rank.
_POSITION = [
    ("king", _BLACK, 3, 2),
    ("queen", _RED, 5, 3),
    ("bishop", _BLACK, 2, 3),
    ("rook", _BLACK, 5, 1),
    ("pawn", _BLACK, 4, 1),
    ("pawn", _RED, 2, 1),
    ("pawn", _BLACK, 1, 3),
    ("rook", _RED, 1, 5),
    ("king", _RED, 3, 6),
    ("bishop", _RED, 0, 6),
    ("pawn", _RED, 4, 5),
    ("queen", _BLACK, 2, 7),
]


def _build_piece(name: str, material: Material) -> list[Part]:
    meshes = [revolve_profile(np.vstack([_BASE, _PROFILES[name]]), 64, 8)]
    if name == "king":
        meshes += [make_rounded_box((-x, x), y, (-2.2, 2.2), 1.5) for x, y in [(2.6, (92, 112)), (8, (101, 106))]]
    if name == "rook":
        merlon = make_rounded_box((-4, 4), (54, 65), (10, 14.3), 1.2)
        meshes += [merlon.transform(rotation=(0, angle, 0)) for angle in range(0, 360, 60)]
    return [material(merge_meshes(meshes).transform(scale=0.001))]


def _build_board() -> list[Part]:
    woods = Material((0.16, 0.07, 0.035), texture="wood"), Material((0.6, 0.46, 0.28), texture="wood")
    parts = [
        woods[(file + rank) % 2](make_box((file - 0.5, file + 0.5), (-0.2, 0), (-rank - 0.5, 0.5 - rank)))
        for file, rank in np.ndindex(8, 8)
    ]
    parts += [
        woods[0](make_rounded_box((-1, 8), (-0.4, -0.01), (-8, 1), 0.08)),
        Material((0.1, 0.15, 0.2), texture="limewash")(make_box((-40, 40), (-1, -0.4), (-40, 20))),
    ]
    return transform_parts(parts, (0, 0, 0), scale=_SQUARE_SIZE)


def build_scene() -> Scene:
    """Return the scene, viewed from above one corner of the board."""
    parts = _build_board()
    for name, material, file, rank in _POSITION:
        parts += transform_parts(_build_piece(name, material), (file * _SQUARE_SIZE, 0, -rank * _SQUARE_SIZE))
    parts.append(
        Material((5, 4.9, 4.7), "light")(make_box((-0.7, -0.69), (0.2, 0.8), (-0.2, 0.4)))  # A softbox, on the left.
    )
    return Scene(parts, (0.33, 0.24, 0.36), (0.155, 0.042, -0.135), 29, (0.9, 0.9, 0.9), (1, 1, 1), max_bounces=4)
