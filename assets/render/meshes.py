"""Triangle meshes and geometric primitives. Lengths are in meters, and y points up."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw, ImageFont
from scipy.interpolate import PchipInterpolator
from scipy.ndimage import gaussian_filter
from scipy.spatial.transform import Rotation

Array = np.ndarray
Vector3 = tuple[float, float, float]
Interval = tuple[float, float]


def normalize_vectors(vectors: Array) -> Array:
    """Return `vectors` scaled to unit length along the last axis."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-20)


@dataclass(frozen=True)
class Mesh:
    """An indexed triangle mesh: N x 3 `vertices`, N x 3 vertex `normals`, and M x 3 vertex indices in `faces`."""

    vertices: Array
    normals: Array
    faces: Array

    def transform(self, position: ArrayLike = 0, rotation: Vector3 = (0, 0, 0), scale: ArrayLike = 1) -> "Mesh":
        """Return a copy scaled by `scale`, rotated by `rotation` (xyz, in degrees) and translated by `position`."""
        matrix = Rotation.from_euler("xyz", rotation, degrees=True).as_matrix().T if any(rotation) else np.eye(3)
        scale_factors = np.asarray(scale)
        return Mesh(
            self.vertices * scale_factors @ matrix + np.asarray(position),
            normalize_vectors(self.normals / scale_factors) @ matrix,
            self.faces,
        )

    def split(self, field: Array) -> tuple["Mesh", "Mesh"]:
        """Cut along the zero contour of `field`, one value per vertex. Return the negative and the positive submesh."""
        is_inside = field[self.faces] < 0
        inside_count = is_inside.sum(1)
        is_cut = inside_count % 3 > 0
        isolated_corner = np.argmax(is_inside[is_cut] == (inside_count[is_cut, None] == 1), axis=1)
        a, b, c = np.take_along_axis(self.faces[is_cut], (isolated_corner[:, None] + np.arange(3)) % 3, 1).T
        start = np.r_[a, a]
        end = np.r_[b, c]
        t = (field[start] / (field[start] - field[end]))[:, None]
        vertices, normals = (np.r_[v, v[start] * (1 - t) + v[end] * t] for v in (self.vertices, self.normals))
        p, q = len(self.vertices) + np.arange(2 * len(a)).reshape(2, -1)
        faces = np.r_[self.faces[~is_cut], np.c_[a, p, q], np.c_[p, b, c], np.c_[p, c, q]]
        is_negative = np.r_[inside_count[~is_cut] == 3, field[a] < 0, field[b] < 0, field[b] < 0]

        def extract_submesh(mask: Array) -> Mesh:
            used_indices, index = np.unique(faces[mask], return_inverse=True)
            return Mesh(vertices[used_indices], normals[used_indices], index.reshape(-1, 3))

        return extract_submesh(is_negative), extract_submesh(~is_negative)


def merge_meshes(meshes: Sequence[Mesh]) -> Mesh:
    """Return one mesh with the vertices and faces of all `meshes`."""
    index_offsets = np.cumsum([0] + [len(mesh.vertices) for mesh in meshes])
    faces = np.concatenate([mesh.faces + start for mesh, start in zip(meshes, index_offsets, strict=False)])
    return Mesh(
        np.concatenate([mesh.vertices for mesh in meshes]), np.concatenate([mesh.normals for mesh in meshes]), faces
    )


def make_grid_surface(grid: Array) -> Mesh:
    """Return a smooth-shaded surface through `grid` (rows x columns x 3), with normals along d/dcolumn x d/drow."""
    index = np.arange(grid[..., 0].size).reshape(grid.shape[:2])
    a, b, c, d = (i.ravel() for i in (index[:-1, :-1], index[:-1, 1:], index[1:, 1:], index[1:, :-1]))
    normals = normalize_vectors(np.cross(np.gradient(grid, axis=1), np.gradient(grid, axis=0)))
    return Mesh(grid.reshape(-1, 3), normals.reshape(-1, 3), np.r_[np.c_[a, b, c], np.c_[a, c, d]])


def make_rectangle(x: Interval, y: Interval, z: float, column_count: int = 2, row_count: int = 2) -> Mesh:
    """Return a rectangle over the intervals `x` and `y`, facing +z, with `row_count` x `column_count` vertices."""
    u, v = np.meshgrid(np.linspace(*x, column_count), np.linspace(*y, row_count))
    return make_grid_surface(np.dstack([u, v, np.full_like(u, z)]))


_CUBE_FACE_ROTATIONS = [(0, 0, 0), (0, 90, 0), (0, 180, 0), (0, 270, 0), (90, 0, 0), (270, 0, 0)]
_CUBE = merge_meshes(
    [make_rectangle((-0.5, 0.5), (-0.5, 0.5), 0.5).transform(rotation=rotation) for rotation in _CUBE_FACE_ROTATIONS]
)


def make_box(x: Interval, y: Interval, z: Interval) -> Mesh:
    """Return the axis-aligned box over the intervals `x`, `y` and `z`."""
    low, high = np.sort([x, y, z]).T
    return replace(_CUBE, vertices=(_CUBE.vertices + 0.5) * (high - low) + low)


def make_rounded_box(x: Interval, y: Interval, z: Interval, radius: float) -> Mesh:
    """Return a box with edges of `radius`. Its faces are subdivided, so that vertex attributes can vary over them."""
    low, high = np.sort([x, y, z]).T
    inner_half_size = (high - low) / 2 - radius
    # On each axis, the box's flat part maps to -1..1 and its rounded edges to the next unit on either side.
    steps = np.r_[-2, -1.4, np.linspace(-1, 1, 9), 1.4, 2]
    face = make_grid_surface(np.dstack(np.broadcast_arrays(steps, steps[:, None], 2)))
    cube = merge_meshes([face.transform(rotation=rotation) for rotation in _CUBE_FACE_ROTATIONS])
    core = cube.vertices.clip(-1, 1)
    normals = normalize_vectors(cube.vertices - core)
    return Mesh((low + high) / 2 + core * inner_half_size + radius * normals, normals, cube.faces)


def interpolate_knots(knots: ArrayLike, subdivisions: int) -> Array:
    """Return points on the PCHIP curve through the N x D `knots`, with `subdivisions` segments between two knots."""
    values = np.asarray(knots, float)
    arc_lengths = np.r_[0, np.cumsum(np.linalg.norm(np.diff(values, axis=0), axis=1))]
    sample_positions = np.interp(
        np.linspace(0, len(arc_lengths) - 1, (len(arc_lengths) - 1) * subdivisions + 1),
        range(len(arc_lengths)),
        arc_lengths,
    )
    return PchipInterpolator(arc_lengths, values)(sample_positions)


def revolve_profile(profile: ArrayLike, segment_count: int = 48, subdivisions: int = 6) -> Mesh:
    """Return a surface of revolution about y.

    Args:
        profile: (radius, height) knots, upward on the outer surface and then downward on any inner surface.
        segment_count: the number of segments around the axis.
        subdivisions: the number of segments between two knots.
    """
    radius, height = interpolate_knots(profile, subdivisions).T[..., None]
    angle = np.linspace(0, 2 * np.pi, segment_count + 1)
    radius = np.maximum(radius, 1e-5)
    mesh = make_grid_surface(np.dstack(np.broadcast_arrays(radius * np.sin(angle), height, radius * np.cos(angle))))
    normals = mesh.normals.reshape(-1, segment_count + 1, 3)
    normals[:, 0] = normals[:, -1] = normalize_vectors(normals[:, 0] + normals[:, -1])
    return mesh


def make_ellipsoid(position: ArrayLike, radius: ArrayLike, segment_count: int = 16) -> Mesh:
    """Return an ellipsoid centered on `position`, with one `radius` or three, and `segment_count` meridians."""
    angle = np.linspace(0, np.pi, segment_count // 2 + 1)
    return revolve_profile(np.c_[np.sin(angle), -np.cos(angle)], segment_count, 1).transform(position, scale=radius)


def make_tube(path: ArrayLike, radii: ArrayLike, segment_count: int = 8, subdivisions: int = 1) -> Mesh:
    """Return an open-ended tube.

    Args:
        path: N x 3 knots of the centerline.
        radii: one radius, or several at equal intervals along `path`.
        segment_count: the number of segments around the centerline.
        subdivisions: the number of segments between two knots.
    """
    center = interpolate_knots(path, subdivisions)
    knot_radii = np.atleast_1d(radii)
    radius = np.interp(np.linspace(0, len(knot_radii) - 1, len(center)), range(len(knot_radii)), knot_radii)
    tangent = normalize_vectors(np.gradient(center, axis=0))
    u = normalize_vectors(np.cross(tangent, (0.02, 0.03, 1)))
    angle = np.linspace(0, 2 * np.pi, segment_count + 1)[:, None]
    ring = u[:, None] * np.cos(angle) + np.cross(tangent, u)[:, None] * np.sin(angle)
    return replace(make_grid_surface(center[:, None] + ring * radius[:, None, None]), normals=ring.reshape(-1, 3))


def make_text_mesh(text: str, height: float) -> Mesh:
    """Return a planar mesh of `text`, centered on the origin and facing +z, with capitals about `height` tall."""
    font = ImageFont.load_default(40)
    image = Image.new("L", (int(font.getlength(text)) + 12, 56))
    ImageDraw.Draw(image).text((image.width / 2, 28), text, 255, font, "mm")
    half_size = np.array(image.size) * height / 56
    rectangle = make_rectangle((-half_size[0], half_size[0]), (-half_size[1], half_size[1]), 0, *image.size)
    return rectangle.split(80.5 - gaussian_filter(np.asarray(image, float)[::-1], 0.7).ravel())[0]
