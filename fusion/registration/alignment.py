"""`Alignment`: the position of an infrared image on a visible image, and the resampling that follows from it."""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Self

import cv2
import numpy as np
from numpy.typing import ArrayLike

from fusion.errors import InputError
from fusion.io.limits import MIN_SIDE
from fusion.io.writing import write_bytes
from fusion.ops.resize import has_same_aspect_ratio, resize_image
from fusion.registration.geometry import CORNERS, Size, Transform, apply_homography, build_pixel_matrix, get_size
from fusion.registration.serialization import encode_alignment, read_alignment_fields

_MIN_POINT_EXTENT = 0.05
"""The least extent of control points along an axis, as a fraction of the infrared image, that determines a scale."""
_BORDER_SAMPLE_COUNT = 257
"""The number of samples along each side of the infrared image, which distortion curves."""
_MAP_STEP = 4
"""The distortion map is evaluated at this spacing in pixels, and interpolated."""


@dataclass(frozen=True, eq=False)
class Alignment:
    """A map from infrared pixels to visible pixels: lens distortion is removed, and then `matrix` is applied."""

    matrix: np.ndarray
    """The 3 x 3 homography from undistorted infrared (x, y, 1) to visible, with the first pixel's center at (0, 0)."""
    visible_size: Size
    infrared_size: Size
    distortion: float = 0.0
    """The coefficient k that moves an infrared point at radius r, in half diagonals from the image center, to
    r / (1 + k r²). It is negative for barrel distortion, and positive for pincushion distortion."""

    @classmethod
    def from_transform(cls, transform: Transform, visible_size: Size, infrared_size: Size) -> Self:
        """Return the alignment that a `transform` in normalized coordinates gives for images of these sizes."""
        to_normalized = np.linalg.inv(build_pixel_matrix(*infrared_size))
        matrix = build_pixel_matrix(*visible_size) @ transform.matrix @ to_normalized
        return cls(matrix.round(10) + 0.0, visible_size, infrared_size, float(transform.distortion))

    @property
    def transform(self) -> Transform:
        """This alignment in normalized coordinates."""
        to_normalized = np.linalg.inv(build_pixel_matrix(*self.visible_size))
        matrix = to_normalized @ self.matrix @ build_pixel_matrix(*self.infrared_size)
        return Transform(matrix, self.distortion, self.infrared_size[0] / self.infrared_size[1])

    @property
    def only_resizes(self) -> bool:
        """Whether the alignment is a plain resize: both images have the same field of view."""
        if self.distortion:
            return False
        is_identity = self.visible_size == self.infrared_size and np.array_equal(self.matrix, np.eye(3))
        return is_identity or np.allclose(self.transform.matrix, np.eye(3), atol=1e-6)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read the JSON file at `path`. Raises an `InputError` that names the line or the key if it is invalid."""
        alignment = cls(**read_alignment_fields(Path(path)))
        alignment.compute_overlap(f'{path}: "matrix"')
        return alignment

    def to_json(self) -> bytes:
        """Return the contents of the file that `save` writes."""
        return encode_alignment(self.matrix, self.visible_size, self.infrared_size, self.distortion)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a JSON file to `path`, which `align=` and `--align` accept."""
        write_bytes(Path(path), self.to_json())

    def adapt_to_sizes(self, visible_size: Size, infrared_size: Size, name: str) -> Self:
        """Return this alignment for images of other sizes and the same aspect ratios. Errors start with `name`."""
        if not (
            has_same_aspect_ratio(visible_size, self.visible_size)
            and has_same_aspect_ratio(infrared_size, self.infrared_size)
        ):
            template = "visible {}x{} and infrared {}x{}"
            raise InputError(
                f"{name}: the alignment requires the aspect ratios of"
                f" {template.format(*self.visible_size, *self.infrared_size)},"
                f" got {template.format(*visible_size, *infrared_size)}"
            )
        return self.from_transform(self.transform, visible_size, infrared_size)

    def map_points(self, infrared_points: ArrayLike) -> np.ndarray:
        """Map infrared pixel positions to the visible image, with any lens distortion removed.

        Args:
            infrared_points: N x 2 positions (x, y), with the first pixel's center at (0, 0).

        Returns:
            N x 2 float64 positions in the whole visible image, of which a result shows the part `compute_overlap()`.
        """
        return apply_homography(
            self.matrix, self._undistort_points(_validate_points(infrared_points, "infrared_points"))
        )

    def mend(self, visible_points: ArrayLike, infrared_points: ArrayLike) -> Self:
        """Return this alignment, corrected to map `infrared_points` to `visible_points`, both N x 2 pixel positions.

        One pair of points shifts it, two also scale and rotate it, and three or more that are not collinear replace
        `matrix` with their total least-squares affine fit. `distortion`, a property of the lens, is kept.
        """
        targets = _validate_points(visible_points, "visible_points")
        sources = self._undistort_points(_validate_points(infrared_points, "infrared_points"))
        if len(targets) != len(sources):
            raise InputError(
                f"visible_points must have the length of infrared_points, {len(sources)}, got {len(targets)}"
            )
        singular_values = np.linalg.svd((sources - sources.mean(0)) / self.infrared_size, compute_uv=False)
        if len(sources) >= 3 and singular_values[1] > _MIN_POINT_EXTENT:
            return replace(self, matrix=_fit_matrix("affine", sources, targets))
        current = apply_homography(self.matrix, sources)
        correction = np.eye(3)
        correction[:2, 2] = (targets - current).mean(0)
        if singular_values[0] > _MIN_POINT_EXTENT:
            correction = _fit_matrix("similarity", current, targets)
        return replace(self, matrix=correction @ self.matrix)

    def compute_overlap(self, name: object = "the alignment") -> tuple[slice, slice]:
        """Return the rows and columns of the visible image that the infrared image covers. Errors start with `name`."""
        transform = self.transform
        steps = np.linspace(0, 1, _BORDER_SAMPLE_COUNT if self.distortion else 2)[:, None, None]
        sides = transform.undistort_points(CORNERS + steps * (np.roll(CORNERS, -1, axis=0) - CORNERS))
        depths = sides @ transform.matrix[2, :2] + transform.matrix[2, 2]
        if (np.sign(depths) * np.sign(depths[0, 0]) > 0).all() and np.linalg.cond(transform.matrix) < 1e6:
            sides = apply_homography(build_pixel_matrix(*self.visible_size) @ transform.matrix, sides).round(6)
            _, low, high, _ = np.sort(sides[0], axis=0)
            if self.distortion:
                # Along each axis, the two outermost sides may curve inward past their corners.
                order = sides.mean(0).argsort(axis=0)
                low = np.maximum(low, sides[:, order[0], [0, 1]].max(0))
                high = np.minimum(high, sides[:, order[-1], [0, 1]].min(0))
            start = np.ceil(low).clip(0, self.visible_size)
            stop = np.floor(high + 1).clip(0, self.visible_size)
            if (stop - start >= MIN_SIDE).all():
                return slice(int(start[1]), int(stop[1])), slice(int(start[0]), int(stop[0]))
        raise InputError(f"{name} results in no valid overlap; expected at least {MIN_SIDE}x{MIN_SIDE} pixels")

    def warp(self, plane: np.ndarray) -> np.ndarray:
        """Resample an infrared plane onto the result's grid: the overlap, at the visible image's resolution.

        Args:
            plane: H x W, uint8 or float32, with the infrared image's field of view. Floats are interpolated linearly,
                so that they stay within the input's range and a NaN affects only its neighbors.

        Returns:
            An array of the same dtype. It is `plane` itself if the alignment is the identity.
        """
        warped = self.create_resampler(get_size(plane))(plane)
        if plane.dtype.kind == "f" and warped is not plane:  # Rounding errors also exceed the range.
            np.clip(warped, np.fmin.reduce(plane, axis=None), np.fmax.reduce(plane, axis=None), out=warped)
        return warped

    def apply_to_pair(self, visible: np.ndarray, thermal: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return `visible` cropped to the overlap, and `thermal` warped onto the same grid."""
        return visible if self.only_resizes else visible[self.compute_overlap()].copy(), self.warp(thermal)

    def _undistort_points(self, points: np.ndarray) -> np.ndarray:
        if not self.distortion:
            return points
        return self.transform.undistort_points((points + 0.5) / self.infrared_size) * self.infrared_size - 0.5

    def create_resampler(self, plane_size: Size) -> Callable[[np.ndarray], np.ndarray]:
        """Return a function that is `warp` for uint8 planes of `plane_size`, with its geometry computed once."""
        if self.only_resizes:
            return partial(resize_image, height=self.visible_size[1], width=self.visible_size[0])
        rows, columns = self.compute_overlap()
        transform = self.transform
        # Interpolation does not average, so a plane that is finer than the visible image is downscaled first.
        matrix = self.from_transform(transform, self.visible_size, plane_size).matrix
        scales = np.linalg.norm(matrix[:2, :2] / matrix[2, 2], axis=0)
        if scales.max() < 0.8:
            plane_size = math.ceil(scales[0] * plane_size[0]), math.ceil(scales[1] * plane_size[1])
            matrix = self.from_transform(transform, self.visible_size, plane_size).matrix
        crop = np.array([[1, 0, -columns.start], [0, 1, -rows.start], [0, 0, 1]])
        size = columns.stop - columns.start, rows.stop - rows.start
        pixel_map = self._compute_pixel_map(rows, columns, plane_size) if self.distortion else None

        def resample_plane(plane: np.ndarray) -> np.ndarray:
            interpolation = cv2.INTER_CUBIC if plane.dtype == np.uint8 else cv2.INTER_LINEAR
            plane = resize_image(plane, *plane_size[::-1])
            if pixel_map is None:
                return cv2.warpPerspective(plane, crop @ matrix, size, None, interpolation, cv2.BORDER_REPLICATE)
            return cv2.remap(plane, pixel_map, None, interpolation, borderMode=cv2.BORDER_REPLICATE)

        return resample_plane

    def _compute_pixel_map(self, rows: slice, columns: slice, plane_size: Size) -> np.ndarray:
        """Return the position (x, y) in a plane of `plane_size` of each visible pixel in `rows` and `columns`."""
        width = columns.stop - columns.start
        height = rows.stop - rows.start
        # The coarse grid has a margin of one cell, because `cv2.resize` does not extrapolate.
        xs = columns.start + (np.arange(-1, width // _MAP_STEP + 2) + 0.5) * _MAP_STEP
        ys = rows.start + (np.arange(-1, height // _MAP_STEP + 2) + 0.5) * _MAP_STEP
        grid = np.dstack(np.meshgrid(xs / self.visible_size[0], ys / self.visible_size[1]))
        coarse_map = (self.transform.unmap_points(grid) * plane_size - 0.5).astype(np.float32)
        pixel_map = cv2.resize(coarse_map, None, fx=_MAP_STEP, fy=_MAP_STEP, interpolation=cv2.INTER_LINEAR)
        return pixel_map[_MAP_STEP : _MAP_STEP + height, _MAP_STEP : _MAP_STEP + width]


def _fit_matrix(transform_type: str, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return the 3 x 3 least-squares transform from N x 2 `sources` to `targets`.

    For degenerate points, the result is singular, and `compute_overlap` rejects it.
    """
    from skimage.transform import estimate_transform

    with np.errstate(all="ignore"):
        transform = estimate_transform(transform_type, sources, targets)
    return np.asarray(transform.params) if transform else np.diag([0.0, 0.0, 1.0])


def _validate_points(points: ArrayLike, name: str) -> np.ndarray:
    expected = f"{name} must be an N x 2 list of pixel positions"
    try:
        array = np.array(points, float)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{expected}, got {points!r:.60}") from error
    if array.shape[1:] != (2,) or not array.size:
        raise InputError(f"{expected}, got shape {array.shape}")
    if not np.isfinite(array).all():
        raise InputError(f"{expected}, got a value that is not finite")
    return array
