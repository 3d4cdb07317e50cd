"""Resample measurements without interpolation, so that every value, and every peak, is one of the sensor's."""

import cv2
import numpy as np

from fusion.registration.alignment import Alignment
from fusion.registration.geometry import CORNERS, Size, build_pixel_matrix

_MIN_LOSSLESS_SCALE = 1.5
"""From this magnification, nearest-neighbor sampling reaches every infrared pixel at any rotation."""
_PEAK_WINDOW = np.ones((5, 5), np.uint8)
_BORDER_SAMPLE_COUNT = 17
_MAX_EXTREMUM_SHIFT = 0.025
"""As a fraction of the visible image's longer side. Cropping a rotation of 2° removes a strip of about this width."""


def crop_alignment(alignment: Alignment, size: Size | None = None) -> Alignment:
    """Return the map from infrared pixels to those of a result, which is the overlap, resized to any `size`."""
    rows, columns = alignment.compute_overlap()
    overlap_size = columns.stop - columns.start, rows.stop - rows.start
    size = size or overlap_size
    overlap = build_pixel_matrix(*overlap_size)
    overlap[:2, 2] += columns.start, rows.start
    matrix = build_pixel_matrix(*size) @ np.linalg.inv(overlap) @ alignment.matrix
    return Alignment(matrix.round(10) + 0.0, size, alignment.infrared_size, alignment.distortion)


def compute_magnification(alignment: Alignment) -> float:
    """Return the side of the central infrared pixel in visible pixels, along its shorter axis."""
    points = alignment.map_points(np.divide(alignment.infrared_size, 2) + np.array([[0, 0], [1, 0], [0, 1]]))
    return float(np.linalg.norm(points[1:] - points[0], axis=1).min())


def _unmap_pixels(alignment: Alignment, visible_points: np.ndarray) -> np.ndarray:
    """Return the infrared pixel positions of ... x 2 `visible_points`."""
    normalized = alignment.transform.unmap_points((visible_points + 0.5) / alignment.visible_size)
    return normalized * alignment.infrared_size - 0.5


def map_to_visible_pixels(alignment: Alignment, infrared_points: np.ndarray) -> np.ndarray:
    """Return the N x 2 integer (x, y) of the visible pixels that are nearest to N x 2 `infrared_points`."""
    return alignment.map_points(infrared_points).round().clip(0, np.subtract(alignment.visible_size, 1)).astype(int)


def compute_coverage_mask(alignment: Alignment, visible_mask: np.ndarray | None) -> np.ndarray:
    """Return the H x W bool mask of the infrared pixels that lie on the visible image, and on its `visible_mask`."""
    steps = np.linspace(0, 1, _BORDER_SAMPLE_COUNT if alignment.distortion else 1, endpoint=False)[:, None]
    border = CORNERS[:, None] + steps * (np.roll(CORNERS, -1, axis=0) - CORNERS)[:, None]
    points = _unmap_pixels(alignment, border.reshape(-1, 2) * alignment.visible_size - 0.5)
    coverage = np.zeros(alignment.infrared_size[::-1], np.uint8)
    cv2.fillPoly(coverage, [points.round().astype(np.int32)], 1)
    if visible_mask is not None and coverage.any():
        ys, xs = np.nonzero(coverage)
        visible_xs, visible_ys = map_to_visible_pixels(alignment, np.column_stack([xs, ys])).T
        coverage[ys, xs] = visible_mask[visible_ys, visible_xs]
    return coverage.view(bool)


def move_cropped_extrema(values: np.ndarray, alignment: Alignment) -> np.ndarray:
    """Return H x W `values`, with the minimum and the maximum copied to the border if they lie just outside it."""
    if alignment.only_resizes:
        return values
    moved = values
    for reduce in (np.fmin.reduce, np.fmax.reduce):
        is_extremum = values == (extremum := reduce(values, axis=None))
        if not is_extremum.any():
            continue
        points = np.column_stack(np.divmod(np.flatnonzero(is_extremum), values.shape[1])[::-1])
        pixels = map_to_visible_pixels(alignment, points)
        distances = abs(alignment.map_points(points) - pixels).max(axis=1)
        if 0.5 < distances.min() <= _MAX_EXTREMUM_SHIFT * max(alignment.visible_size):
            x, y = _unmap_pixels(alignment, pixels[distances.argmin()]).round().astype(int)
            moved = moved.copy()
            moved[np.clip(y, 0, len(values) - 1), np.clip(x, 0, values.shape[1] - 1)] = extremum
    return moved


def _restore_peaks(sampled: np.ndarray, values: np.ndarray, alignment: Alignment, origin: tuple[int, int]) -> None:
    """Write each local minimum, and then each local maximum, of `values` to its pixel of `sampled`."""
    is_covered = compute_coverage_mask(alignment, None) & np.isfinite(values)
    for sign, combine in ((-1, np.fmin), (1, np.fmax)):
        signed = np.where(is_covered, sign * values, -np.inf)
        ys, xs = np.nonzero(is_covered & (signed == cv2.dilate(signed, _PEAK_WINDOW)))
        if ys.size:
            pixels = map_to_visible_pixels(alignment, np.column_stack([xs, ys])) - origin
            is_inside = ((pixels >= 0) & (pixels < sampled.shape[::-1])).all(axis=1)
            combine.at(sampled, tuple(pixels[is_inside].T[::-1]), values[ys, xs][is_inside])


def sample_values(values: np.ndarray, alignment: Alignment, rows: range, columns: range) -> np.ndarray:
    """Return the nearest of the infrared image's H x W float32 `values` for `rows` and `columns` of the visible image.

    Where a visible pixel contains several infrared ones, a local extremum takes precedence.
    """
    if alignment.distortion:
        pixel_map = _unmap_pixels(alignment, np.dstack(np.meshgrid(columns, rows))).astype(np.float32)
        sampled = cv2.remap(values, pixel_map, None, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)
    else:
        matrix = np.array([[1, 0, -columns.start], [0, 1, -rows.start], [0, 0, 1]]) @ alignment.matrix
        size = len(columns), len(rows)
        sampled = cv2.warpPerspective(values, matrix, size, None, cv2.INTER_NEAREST, cv2.BORDER_REPLICATE)
    is_translation = not alignment.distortion and np.allclose(alignment.matrix[:, :2], np.eye(3)[:, :2])
    if not is_translation and compute_magnification(alignment) < _MIN_LOSSLESS_SCALE:
        _restore_peaks(sampled, values, alignment, (columns.start, rows.start))
    return sampled
