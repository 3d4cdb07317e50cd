"""Organic shapes as signed distance fields, meshed by marching cubes."""

from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np
from numpy.typing import ArrayLike
from skimage.measure import marching_cubes

from .meshes import Array, Mesh, normalize_vectors

DistanceFunction = Callable[[Array, Array, Array], Array]
Capsule = tuple[ArrayLike, ArrayLike, float, float]


def blend_union(blend_radius: float, *fields: Array) -> Array:
    """Return the smooth minimum of the distance `fields`, with a fillet of about `blend_radius`."""
    return reduce(
        lambda a, b: np.minimum(a, b) - np.maximum(blend_radius - abs(a - b), 0) ** 2 / (4 * blend_radius), fields
    )


def blend_intersection(blend_radius: float, *fields: Array) -> Array:
    """Return the smooth maximum of the distance `fields`, with edges rounded by about `blend_radius`."""
    return -blend_union(blend_radius, *(-field for field in fields))


def extract_isosurface(
    field: DistanceFunction, lower_corner: ArrayLike, upper_corner: ArrayLike, cell_size: float
) -> Mesh:
    """Return a mesh of the surface `field(x, y, z) == 0` within a bounding box, sampled every `cell_size` meters."""
    axes = [np.arange(a, b, cell_size, dtype=np.float32) for a, b in np.c_[lower_corner, upper_corner]]
    vertices, faces, _, _ = marching_cubes(field(*np.ix_(*axes)), 0)
    vertices = vertices.astype(float) * cell_size + np.asarray(lower_corner)
    gradient = [field(*(vertices + step).T) - field(*(vertices - step).T) for step in np.eye(3) * cell_size / 3]
    return Mesh(vertices, normalize_vectors(np.stack(gradient, 1)), faces)


def mesh_capsules(
    capsules: Sequence[Capsule], blend_radius: float, cell_size: float = 0.014, crease_depth: float = 0
) -> Mesh:
    """Return a mesh of the smooth union of tapered capsules. All lengths are in meters.

    Args:
        capsules: (start, end, start radius, end radius) of each.
        blend_radius: the size of the fillets between capsules.
        cell_size: the spacing of the marching cubes grid.
        crease_depth: the amplitude of a displacement that models cloth creases.
    """

    def compute_distance(x: Array, y: Array, z: Array) -> Array:
        distances = []
        for start, end, start_radius, end_radius in capsules:
            a = np.asarray(start, np.float32)
            d = np.asarray(end, np.float32) - a
            u = x - a[0]
            v = y - a[1]
            w = z - a[2]
            t = np.clip((u * d[0] + v * d[1] + w * d[2]) / (d @ d + 1e-9), 0, 1)
            axis_distance = np.sqrt((u - t * d[0]) ** 2 + (v - t * d[1]) ** 2 + (w - t * d[2]) ** 2)
            distances.append(axis_distance - start_radius - t * (end_radius - start_radius))
        crease_pattern = np.sin(55 * y + 30 * x + 4 * np.sin(17 * z + 13 * x)) * np.sin(11 * y + 19 * z)
        return blend_union(blend_radius, *distances) + crease_depth * crease_pattern

    endpoints = np.array([capsule[:2] for capsule in capsules]).reshape(-1, 3)
    margin = max(max(capsule[2:]) for capsule in capsules) + blend_radius + 2 * cell_size
    return extract_isosurface(compute_distance, endpoints.min(0) - margin, endpoints.max(0) + margin, cell_size)
