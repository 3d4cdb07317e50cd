"""The hotspots view: color above a threshold, and a marker and label on each spot."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from fusion.visualization.drawing import WHITE, Box, compute_font_size, draw_panel, draw_text, measure_text_width
from fusion.visualization.heatmap import apply_colormap
from fusion.visualization.legends import MIN_SIDE_FOR_COLOR_BAR, move_into_mask

THRESHOLD_LEVEL = 64
"""The level of the threshold in the plane that `color_hot_areas` takes. Lower levels locate its contour."""
_STOPS = np.array([(200, 0, 50), (240, 30, 20), (255, 110, 0), (255, 180, 0), (255, 240, 70)])
_COLORS = np.stack(
    [np.interp(np.arange(256), np.linspace(THRESHOLD_LEVEL, 255, len(_STOPS)), channel) for channel in _STOPS.T], axis=1
).astype(np.uint8)
"""Red to yellow. None is near white, which warm objects already are in a fused image."""
BAR_COLORS = _COLORS[THRESHOLD_LEVEL:]
_OPACITY = 0.85
_COVERAGE_PER_PIXEL = 400
"""On a scale where 255 is full coverage."""
_TILE_SIDE = 256
_MARKER_RADIUS = 0.8
_LABEL_HEIGHT = 1.6
"""These two are multiples of the font size."""
_LABEL_DIRECTIONS = ((1, 0), (-1, 0), (0, -1), (0, 1), (1, -1), (-1, -1), (1, 1), (-1, 1))
"""From a marker to its label, in order of preference."""


class Marker(NamedTuple):
    """A spot's pixel in the image, and its label."""

    x: int
    y: int
    label: str


def _iterate_nonzero_boxes(plane: np.ndarray) -> Iterator[Box]:
    """Yield the bounding box of the nonzero pixels in each tile of uint8 `plane` that has any."""
    for top, left in itertools.product(*(range(0, side, _TILE_SIDE) for side in plane.shape)):
        x, y, width, height = cv2.boundingRect(Box(left, top, _TILE_SIDE, _TILE_SIDE).crop_image(plane))
        if width:
            yield Box(left + x, top + y, width, height)


def color_hot_areas(image: np.ndarray, levels: np.ndarray) -> None:
    """Color the pixels of H x W x 3 uint8 `image` whose H x W uint8 `levels` exceed `THRESHOLD_LEVEL`, in place."""
    excess = cv2.max(levels, THRESHOLD_LEVEL) - THRESHOLD_LEVEL
    slopes = cv2.morphologyEx(levels, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    for box in _iterate_nonzero_boxes(excess):
        # The excess over the slope is the distance from the contour, which antialiases it from the inside.
        coverage = cv2.divide(box.crop_image(excess), cv2.max(box.crop_image(slopes), 2), scale=_COVERAGE_PER_PIXEL)
        weights = np.asarray(coverage * np.float32(_OPACITY / 255))
        region = box.crop_image(image)
        region[:] = cv2.blendLinear(apply_colormap(box.crop_image(levels), _COLORS), region, weights, 1 - weights)


def _get_marker_box(image: np.ndarray, marker: Marker) -> Box:
    """Return the area of the ring of `marker`. It may extend beyond `image`."""
    radius = round(_MARKER_RADIUS * compute_font_size(image)) + 2
    return Box(marker.x - radius, marker.y - radius, 2 * radius + 1, 2 * radius + 1)


def compute_free_mask(image: np.ndarray, markers: Sequence[Marker]) -> np.ndarray:
    """Return the H x W bool mask of the pixels of `image` that no ring of `markers` covers."""
    mask = np.ones(image.shape[:2], np.uint8)
    for marker in markers:
        cv2.rectangle(mask, _get_marker_box(image, marker), (0,), cv2.FILLED)
    return mask.view(bool)


def _measure_label(text: str, font_size: int) -> tuple[int, int]:
    return measure_text_width(text, font_size) + font_size, round(_LABEL_HEIGHT * font_size)


def _draw_label(image: np.ndarray, box: Box, text: str, font_size: int) -> None:
    draw_panel(image, box, font_size)
    draw_text(image, text, box.left + font_size / 2, box.top + box.height / 2, font_size)


def _select_label_box(image: np.ndarray, marker: Marker, obstacles: Sequence[Box]) -> Box:
    """Return the first position around `marker`, inside `image`, that overlaps `obstacles` least."""
    width, height = _measure_label(marker.label, compute_font_size(image))
    distance = _get_marker_box(image, marker).width // 2 + 3
    candidates = []
    for x, y in _LABEL_DIRECTIONS:
        left = min(marker.x + x * distance + (x - 1) * width // 2, image.shape[1] - width)
        top = min(marker.y + y * distance + (y - 1) * height // 2, image.shape[0] - height)
        candidates.append(Box(max(left, 0), max(top, 0), width, height))
    return min(candidates, key=lambda box: sum(map(box.compute_overlap_area, obstacles)))


def draw_caption(image: np.ndarray, text: str, valid_mask: np.ndarray | None) -> None:
    """Draw `text` in the top-left corner of H x W x 3 uint8 `image`, if it is large enough for a color bar."""
    if min(image.shape[:2]) >= MIN_SIDE_FOR_COLOR_BAR:
        font_size = compute_font_size(image)
        box = Box(font_size // 2, font_size // 2, *_measure_label(text, font_size))
        _draw_label(image, move_into_mask(box, valid_mask), text, font_size)


def draw_markers(image: np.ndarray, markers: Sequence[Marker], color_bar: Box | None) -> None:
    """Draw a ring for each of `markers` on H x W x 3 uint8 `image`, and their labels if it has a `color_bar`."""
    font_size = compute_font_size(image)
    radius = round(_MARKER_RADIUS * font_size)
    thickness = max(1, round(font_size / 10))
    for marker in markers:
        for color, width in (((0, 0, 0), thickness + 2), (WHITE, thickness)):
            cv2.circle(image, marker[:2], radius, color, width, cv2.LINE_AA)
    if color_bar:
        obstacles = [color_bar, *(_get_marker_box(image, marker) for marker in markers)]
        for marker in markers:
            obstacles.append(_select_label_box(image, marker, obstacles))
            _draw_label(image, obstacles[-1], marker.label, font_size)
