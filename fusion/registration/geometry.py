"""Coordinate transforms: homographies and radial lens distortion.

Normalized coordinates run from (0, 0) at an image's top left corner to (1, 1) at its bottom right corner, so that they
hold at any resolution. Pixel coordinates have the first pixel's center at (0, 0).
"""

from typing import NamedTuple

import numpy as np

Size = tuple[int, int]
"""Width and height in pixels."""

CORNERS = np.array([[0, 0], [1, 0], [1, 1], [0, 1]], float)
"""In normalized coordinates, clockwise from the top left."""
MAX_DISTORTION = 0.5
"""The largest magnitude of a distortion coefficient."""


def get_size(image: np.ndarray) -> Size:
    """Return the width and height of an H x W or H x W x C array."""
    return image.shape[1], image.shape[0]


def build_pixel_matrix(width: int, height: int) -> np.ndarray:
    """Return the 3 x 3 matrix from normalized coordinates to the pixel coordinates of a `width` x `height` image."""
    return np.array([[width, 0, -0.5], [0, height, -0.5], [0, 0, 1]])


def apply_homography(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return ... x 2 `points` transformed by the 3 x 3 `matrix`."""
    projected = points @ matrix[:, :2].T + matrix[:, 2]
    return projected[..., :2] / projected[..., 2:]


def compute_squared_radii(points: np.ndarray, aspect_ratio: float) -> np.ndarray:
    """Return the ... x 1 squared distances of normalized `points` from the image center, in half diagonals."""
    return (points - 0.5) ** 2 @ np.array([[4 * aspect_ratio**2], [4]]) / (1 + aspect_ratio**2)


class Transform(NamedTuple):
    """A map from an infrared image to a visible image, in normalized coordinates: undistortion, then a homography."""

    matrix: np.ndarray
    """The 3 x 3 homography."""
    distortion: float = 0.0
    """The coefficient k of the division model, which moves a point at radius r to r / (1 + k r²)."""
    aspect_ratio: float = 1.0
    """The infrared image's width over its height. It is used only with distortion."""

    def undistort_points(self, points: np.ndarray) -> np.ndarray:
        """Return ... x 2 infrared `points` with the lens distortion removed."""
        if not self.distortion:
            return points
        return 0.5 + (points - 0.5) / (1 + self.distortion * compute_squared_radii(points, self.aspect_ratio))

    def map_points(self, points: np.ndarray) -> np.ndarray:
        """Return the visible positions of ... x 2 infrared `points`."""
        return apply_homography(self.matrix, self.undistort_points(points))

    def unmap_points(self, points: np.ndarray) -> np.ndarray:
        """Return the infrared positions of ... x 2 visible `points`: the inverse of `map_points`."""
        undistorted = apply_homography(np.linalg.inv(self.matrix), points)
        discriminant = 1 - 4 * self.distortion * compute_squared_radii(undistorted, self.aspect_ratio)
        # The discriminant is negative only outside the infrared image, and such points stay outside.
        return 0.5 + (undistorted - 0.5) * (2 / (1 + np.sqrt(np.maximum(discriminant, 0))))


IDENTITY = Transform(np.eye(3))
"""Stretches the infrared image over the visible image."""


def compute_corner_distance(first: Transform, second: Transform) -> float:
    """Return the mean distance between two transforms' infrared corners, as a fraction of the visible diagonal."""
    return float(np.linalg.norm(first.map_points(CORNERS) - second.map_points(CORNERS), axis=1).mean() / 2**0.5)
