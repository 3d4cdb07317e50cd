"""Street furniture and plants, each with its base at the origin."""

import numpy as np

from .materials import IRON, WHITE_PAINT, WOOD, Material, Part
from .meshes import Array, Mesh, make_box, make_ellipsoid, make_tube, merge_meshes, normalize_vectors, revolve_profile


def _build_foliage(
    centers: Array, cluster_radius: float, leaf_count: int, leaf_size: float, rng: np.random.Generator
) -> Part:
    """Return `leaf_count` rhombic leaves, each within `cluster_radius` of one of the N x 3 `centers`."""
    offsets = normalize_vectors(rng.normal(size=(leaf_count, 3))) * rng.random((leaf_count, 1)) ** 0.5 * cluster_radius
    position = centers[rng.integers(len(centers), size=leaf_count)] + offsets * (1, 0.7, 1)
    normal = normalize_vectors(rng.normal((0, 0.6, 0), 1, (leaf_count, 3)))
    tangent = normalize_vectors(np.cross(normal, rng.normal(size=(leaf_count, 3)))) * leaf_size
    bitangent = 0.6 * np.cross(normal, tangent)
    vertices = np.stack(
        [position - tangent, position - bitangent, position + tangent, position + bitangent], 1
    ).reshape(-1, 3)
    faces = (4 * np.arange(leaf_count)[:, None, None] + np.array([(0, 1, 2), (0, 2, 3)])).reshape(-1, 3)
    tint = rng.uniform(0.6, 1.4, (leaf_count, 1)) * rng.uniform((0.7, 1, 0.8), (1.5, 1, 1.2), (leaf_count, 3))
    leaves = Mesh(vertices, normal.repeat(4, 0), faces)
    return Material((0.12, 0.22, 0.045), temperature=9.5)(
        leaves, tint.repeat(4, 0), rng.normal(0, 0.5, leaf_count).repeat(4)
    )


def build_tree(rng: np.random.Generator) -> list[Part]:
    """Return the parts of a tree about 7 m tall, with branches and leaves drawn from `rng`."""
    directions = normalize_vectors(rng.normal(size=(42, 3)))
    branch_tips = directions * rng.uniform(0.55, 1, (42, 1)) * (1.8, 1.9, 1.8) + (0, 5.1, 0)
    branches = [make_tube([(0, 0, 0), (0.03, 1.5, 0.02), (-0.03, 3, 0), (0.05, 6, 0)], (0.15, 0.11, 0.09, 0.02), 10, 3)]
    for branch_tip in branch_tips:
        branch_start = np.array([0, 0.5 * branch_tip[1] + 0.7, 0])
        branches.append(
            make_tube([branch_start, (branch_start + branch_tip) / 2 - (0, 0.15, 0), branch_tip], (0.04, 0.01), 5, 2)
        )
    bark = Material((0.16, 0.12, 0.08), texture="limewash", temperature=12.5)
    return [
        bark(merge_meshes(branches)),
        _build_foliage(branch_tips, 0.62, 11000, 0.085, rng),
        IRON(make_box((-0.5, 0.5), (0, 0.01), (-0.5, 0.5))),
    ]


def build_planter(rng: np.random.Generator) -> list[Part]:
    """Return the parts of a shrub in a terracotta pot, with leaves drawn from `rng`."""
    pot = revolve_profile([(0.17, 0), (0.26, 0.42), (0.28, 0.48), (0.24, 0.48), (0, 0.42)], 20, 2)
    return [
        Material((0.42, 0.17, 0.08))(pot),
        _build_foliage(rng.normal((0, 0.85, 0), (0.07, 0.18, 0.07), (9, 3)), 0.3, 2500, 0.035, rng),
    ]


def build_lamp_post(radiance: float, sampling_weight: float) -> list[Part]:
    """Return the parts of a cast-iron street lamp.

    Args:
        radiance: the bulb's radiance in the red channel; 0 switches it off.
        sampling_weight: the relative probability with which the bulb is sampled.
    """
    post = revolve_profile(
        [
            (0.15, 0),
            (0.13, 0.15),
            (0.09, 0.25),
            (0.085, 0.9),
            (0.11, 0.96),
            (0.055, 1.1),
            (0.04, 3.7),
            (0.07, 3.8),
            (0, 3.85),
        ],
        12,
        2,
    )
    cap = revolve_profile([(0, 4.4), (0.29, 4.4), (0.12, 4.58), (0.03, 4.64), (0, 4.8)], 12, 1)
    cage = [
        make_tube([(0.04, 3.8, 0), (0.15, 3.95, 0), (0.25, 4.4, 0)], 0.01).transform(rotation=(0, angle, 0))
        for angle in range(0, 360, 90)
    ]
    bulb = Material(
        (radiance, 0.62 * radiance, 0.27 * radiance), "light", temperature=30, sampling_weight=sampling_weight
    )
    return [
        IRON(merge_meshes([post, *cage])),
        IRON(cap, temperature_offset=8),
        (bulb if radiance else WHITE_PAINT)(make_ellipsoid((0, 4.22, 0), (0.12, 0.16, 0.12))),
    ]


def build_bollard() -> list[Part]:
    """Return the parts of an iron bollard."""
    return [
        IRON(
            revolve_profile(
                [(0.07, 0), (0.05, 0.12), (0.042, 0.75), (0.06, 0.79), (0.03, 0.83), (0.055, 0.89), (0, 0.95)], 12, 2
            )
        )
    ]


def build_cafe_table() -> list[Part]:
    """Return the parts of a round table and two chairs."""
    legs = [
        make_tube([(0.38 + x, 0, z), (0.42 + x * 0.9, 0.45 + x * 1.2, z)], 0.012)
        for x in (0, 0.36)
        for z in (-0.18, 0.18)
    ]
    slats = [make_box((0.4, 0.76), (0.43, 0.46), (-0.19, 0.19))]
    slats += [make_box((0.73, 0.75), (y, y + 0.08), (-0.19, 0.19)) for y in (0.66, 0.8)]
    parts = [
        IRON(revolve_profile([(0.2, 0), (0.025, 0.05), (0.02, 0.72)], 12, 1)),
        WHITE_PAINT(make_ellipsoid((0, 0.73, 0), (0.33, 0.02, 0.33))),
    ]
    for rotation in (0, 180):
        parts += [
            IRON(merge_meshes(legs).transform(rotation=(0, rotation, 0))),
            WOOD(merge_meshes(slats).transform(rotation=(0, rotation, 0))),
        ]
    return parts
