"""The global search: FFT correlation over shifts, repeated on a grid of scales, stretches and rotations."""

from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple

import cv2
import numpy as np

from fusion.parallel import map_in_parallel
from fusion.registration.geometry import Transform, build_pixel_matrix, compute_corner_distance
from fusion.registration.orientation import Pyramid, compute_orientation_field, compute_spectrum, correlate_spectra

_COVERAGE_RANGE = 0.29, 1.55
"""The thermal field of view's width, as a fraction of the visible image's width."""
_MIN_OVERLAP = 0.72
"""Along each axis, as a fraction of the smaller field of view."""


class Match(NamedTuple):
    """A transform and its correlation. Scores are comparable within one search or one `Refiner`."""

    transform: Transform
    score: float


class SearchGrid(NamedTuple):
    """The parameters of one search."""

    side: int
    """The square root of the thermal image's area during the search, in pixels."""
    scale_count: int
    poses: list[tuple[float, float]]
    """Each is a vertical stretch and a rotation in degrees."""
    candidate_count: int
    """The maximum number of matches returned."""


def search_matches(visible: Pyramid, thermal: Pyramid, grid: SearchGrid) -> list[Match]:
    """Return the best distinct matches on `grid`, in descending order of score."""
    fields = []
    rotations = []
    for stretch, angle in grid.poses:
        plane = thermal.resize_to_area(grid.side, stretch)
        size = plane.shape[::-1]
        rotation = cv2.getRotationMatrix2D((size[0] / 2, size[1] / 2), angle, 1)
        rotated = cv2.warpAffine(plane, rotation, size, borderMode=cv2.BORDER_REPLICATE)
        fields.append(compute_orientation_field(rotated, sigma=0.7))
        to_pixels = build_pixel_matrix(*size)
        rotations.append(np.linalg.inv(to_pixels) @ np.vstack([rotation, (0, 0, 1)]) @ to_pixels)
    largest_shape = np.max([field.shape[:2] for field in fields], axis=0).tolist()

    def search_scale(coverage: float) -> list[Match]:
        width = fields[0].shape[1] / coverage
        visible_field = compute_orientation_field(visible.resize_to_size(width, width / visible.aspect_ratio))
        visible_shape = visible_field.shape[:2]
        rows, columns = (
            cv2.getOptimalDFTSize(first + second - int(_MIN_OVERLAP * min(first, second)))
            for first, second in zip(visible_shape, largest_shape, strict=True)
        )
        visible_spectrum = compute_spectrum(visible_field, (rows, columns))
        matches = []
        for (stretch, _), field, rotation in zip(grid.poses, fields, rotations, strict=True):
            correlation = correlate_spectra(visible_spectrum, compute_spectrum(field, (rows, columns)))
            (ys, heights), (xs, widths) = map(_list_shifts, visible_shape, field.shape[:2])
            scores = correlation.take(ys, axis=0).take(xs, axis=1) / np.sqrt(np.outer(heights, widths))
            _, score, _, (x, y) = cv2.minMaxLoc(scores)
            placement = np.array([[field.shape[1], 0, xs[x]], [0, field.shape[0], ys[y]], [0, 0, 1]])
            matrix = placement @ rotation / np.array([[visible_shape[1]], [visible_shape[0]], [1]])
            matches.append(Match(Transform(matrix), score * (1 - 0.3 * abs(np.log(stretch)))))
        return matches

    coverages = list(np.geomspace(*_COVERAGE_RANGE, grid.scale_count))
    return suppress_non_maxima(chain(*map_in_parallel(search_scale, coverages)), grid.candidate_count, 0.015)


def suppress_non_maxima(matches: Iterable[Match], count: int, min_distance: float) -> list[Match]:
    """Return the best `count` matches, without any within `min_distance` (of the diagonal) of a better one."""
    kept: list[Match] = []
    for match in sorted(matches, key=lambda match: -match.score):
        if len(kept) == count:
            break
        if all(compute_corner_distance(match.transform, other.transform) > min_distance for other in kept):
            kept.append(match)
    return kept


def _list_shifts(visible_length: int, thermal_length: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the shifts along one axis that have the minimum overlap, and the length of each overlap."""
    min_length = int(_MIN_OVERLAP * min(visible_length, thermal_length))
    shifts = np.arange(min_length - thermal_length, visible_length - min_length + 1)
    return shifts, np.minimum(visible_length, shifts + thermal_length) - np.maximum(0, shifts)
