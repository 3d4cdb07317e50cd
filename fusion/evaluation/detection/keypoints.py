"""Distinguish YOLO lines of a box with keypoints from polygons, which may have the same number of values."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

_COORDINATE_MARGIN = 0.05
"""The fraction of the image by which a YOLO value may exceed [0, 1], as it does for a box that was not clipped."""
_BOX_VALUE_COUNT = 4
_KEYPOINT_MARGIN = 0.25
"""The fraction of a box's size by which its keypoints may lie outside it."""
_VISIBILITY_FLAGS = (0, 1, 2)
_MAX_VERTEX_DISTANCE = 1.5
"""From a polygon's vertex to the nearest other one, in diagonals of the other vertices' bounding box."""
_MIN_FIT_DIFFERENCE = 0.1
"""The fraction of the lines by which one format must fit more lines than the other."""


def is_in_image(coordinates: Sequence[float] | np.ndarray) -> bool:
    """Return whether `coordinates` are fractions of the image's size."""
    return min(coordinates) >= -_COORDINATE_MARGIN and max(coordinates) <= 1 + _COORDINATE_MARGIN


def _remove_unlabeled_points(points: np.ndarray) -> np.ndarray:
    """Return the N x 2 `points` without those at (0, 0) or (-1, -1), which stand for keypoints with no label."""
    return points[(points > 0).any(axis=1)]


def _fits_keypoints(values: np.ndarray, dimension: int) -> bool:
    """Return whether `values` may be a box in the image, and keypoints of `dimension` values that are mostly in it."""
    center, size, keypoints = np.split(values, [2, _BOX_VALUE_COUNT])
    if keypoints.size % dimension or not is_in_image([*(center - size / 2), *(center + size / 2)]):
        return False
    points = _remove_unlabeled_points(keypoints.reshape(-1, dimension)[:, :2])
    is_inside = (np.abs(points - center) <= (0.5 + _KEYPOINT_MARGIN) * size).all(axis=1)
    return not is_inside.size or bool(is_inside.mean() > 0.5)


def _has_crossing_edges(vertices: np.ndarray) -> bool:
    points = vertices @ [1, 1j]
    edges = np.roll(points, -1) - points
    sides = ((points - points[:, None]) * edges.conj()[:, None]).imag  # Of each vertex, relative to each edge.
    is_separated = sides * np.roll(sides, -1, axis=1) < -1e-12
    return bool((is_separated & is_separated.T).any())


def _fits_polygon(values: np.ndarray) -> bool:
    """Return whether `values` may be a simple polygon. A box's size would be a second vertex far from the others."""
    keypoints = values[_BOX_VALUE_COUNT:]
    has_flags = keypoints.size % 3 == 0 and np.isin(keypoints[2::3], _VISIBILITY_FLAGS).all()
    if has_flags or values.size % 2 or not is_in_image(values):
        return False
    vertices = values.reshape(-1, 2)
    others = np.vstack([vertices[0], _remove_unlabeled_points(vertices[2:])])
    distance = np.linalg.norm(others - vertices[1], axis=1).min()
    diagonal = np.linalg.norm(np.ptp(others, axis=0))
    return bool(distance <= _MAX_VERTEX_DISTANCE * diagonal) and not _has_crossing_edges(vertices)


def infer_keypoint_value_count(rows: Sequence[Sequence[float]]) -> int | None:
    """Return the number of values after each box: 0 if `rows` are polygons, or None if both formats fit equally.

    Args:
        rows: the values after the class index, for each line of a data set that has more than a box and a confidence.
    """
    counts = Counter(map(len, rows))
    length = max(counts, key=counts.__getitem__, default=0)
    if 2 * counts[length] <= len(rows):  # All objects of a data set have one number of keypoints.
        return 0
    arrays = list(map(np.array, rows))
    pose_count = sum(each.size == length and (_fits_keypoints(each, 2) or _fits_keypoints(each, 3)) for each in arrays)
    if 2 * pose_count <= len(rows):
        return 0
    fit_difference = pose_count - sum(map(_fits_polygon, arrays))
    if abs(fit_difference) <= _MIN_FIT_DIFFERENCE * len(rows):
        return None
    return length - _BOX_VALUE_COUNT if fit_difference > 0 else 0
