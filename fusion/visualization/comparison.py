"""Draw images of one scene side by side, each above a zoomed crop and a caption."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from fusion.ops.color import rgb_to_gray
from fusion.ops.resize import resize_image
from fusion.text import escape_control_characters
from fusion.visualization.drawing import WHITE, Box, draw_text, measure_text_width
from fusion.visualization.fonts import find_font

_PANEL_WIDTH = 480
_MAX_COLUMN_COUNT = 6
_GAP = 8
_FONT_SIZE = 30
_FRAME_COLOR = (255, 40, 40)
_FRAME_THICKNESS = 3
_ZOOM_FRACTION = 1 / 4
"""The approximate width of an automatic zoom box, as a fraction of the image's width."""
_ZOOM_ASPECT_RATIO = 3 / 2


def select_zoom_box(images: Sequence[np.ndarray]) -> Box:
    """Return the box in which the local contrast of the uint8 `images`, all of one size, differs the most.

    For a single image, it is the box with the highest contrast. Its width is magnified by a whole number if possible.
    """
    height, width = images[0].shape[:2]
    target_width = min(_ZOOM_FRACTION * width, _ZOOM_ASPECT_RATIO * height / 2)
    box_width = max(1, _PANEL_WIDTH // math.ceil(_PANEL_WIDTH / target_width))
    box_height = max(1, round(box_width / _ZOOM_ASPECT_RATIO))
    planes = (rgb_to_gray(image).astype(np.float32) for image in images)
    # The band-pass filter excludes pixel noise, and differences in overall brightness.
    details = np.array([cv2.blur(plane, (3, 3)) - cv2.blur(plane, (15, 15)) for plane in planes])
    difference = details.std(0) if len(details) > 1 else np.abs(details[0])
    # A Gaussian weight centers the box on the feature, where a uniform one may leave it at the border.
    score = cv2.GaussianBlur(difference, (box_width | 1, box_height | 1), 0, borderType=cv2.BORDER_CONSTANT)
    x, y = cv2.minMaxLoc(score)[3]
    left = min(max(x - box_width // 2, 0), width - box_width)
    top = min(max(y - box_height // 2, 0), height - box_height)
    return Box(left, top, box_width, box_height)


def _resize_to_panel(image: np.ndarray) -> np.ndarray:
    """Return an RGB copy of `image` at the panel's width. Enlarged pixels are not interpolated."""
    height = max(1, round(image.shape[0] * _PANEL_WIDTH / image.shape[1]))
    interpolation = cv2.INTER_AREA if image.shape[1] > _PANEL_WIDTH else cv2.INTER_NEAREST_EXACT
    panel = cv2.resize(image, (_PANEL_WIDTH, height), interpolation=interpolation)
    return cv2.cvtColor(panel, cv2.COLOR_GRAY2RGB) if panel.ndim == 2 else panel


def _draw_frame(image: np.ndarray, box: Box) -> None:
    for inset in range(_FRAME_THICKNESS):
        rectangle = (box.left + inset, box.top + inset, box.width - 2 * inset, box.height - 2 * inset)
        cv2.rectangle(image, rectangle, _FRAME_COLOR)


def _render_caption(text: str) -> np.ndarray:
    """Return `text` in black on white, centered in the panel's width, and scaled down if it is wider."""
    text = escape_control_characters(text)
    font = find_font(text)
    text_width = measure_text_width(text, _FONT_SIZE, font)
    height = 2 * _FONT_SIZE
    scale = max(1, (text_width + 2 * _GAP) / _PANEL_WIDTH)
    caption = np.zeros((round(scale * height), round(scale * _PANEL_WIDTH), 3), np.uint8)
    draw_text(caption, text, (caption.shape[1] - text_width) / 2, 0.42 * len(caption), _FONT_SIZE, font)
    return ~resize_image(caption, height, _PANEL_WIDTH)


def _add_margin(image: np.ndarray, top: int = 0, left: int = 0, right: int = 0) -> np.ndarray:
    return cv2.copyMakeBorder(image, top, 0, left, right, cv2.BORDER_CONSTANT, value=WHITE)


def _render_panel(caption: str, image: np.ndarray, zoom_box: Box | None) -> np.ndarray:
    panel = _resize_to_panel(image)
    if zoom_box:
        _draw_frame(panel, Box(*(round(value * _PANEL_WIDTH / image.shape[1]) for value in zoom_box)))
        zoomed = _resize_to_panel(zoom_box.crop_image(image))
        _draw_frame(zoomed, Box(0, 0, _PANEL_WIDTH, len(zoomed)))
        panel = np.vstack([panel, _add_margin(zoomed, top=_GAP // 2)])
    return _add_margin(np.vstack([panel, _render_caption(caption)]), top=_GAP, left=_GAP)


def render_comparison(panels: Sequence[tuple[str, np.ndarray]], zoom_box: Box | None = None) -> np.ndarray:
    """Return the H x W x 3 uint8 figure of one scene. Its width depends only on the number of `panels`.

    Args:
        panels: the caption and the uint8 gray or RGB image of each panel, all of one size.
        zoom_box: the part of each image to magnify, if any.
    """
    row_count = math.ceil(len(panels) / _MAX_COLUMN_COUNT)
    column_count = math.ceil(len(panels) / row_count)
    cells = [_render_panel(caption, image, zoom_box) for caption, image in panels]
    cells += [np.full_like(cells[0], 255)] * (row_count * column_count - len(cells))
    rows = [np.hstack(cells[start : start + column_count]) for start in range(0, len(cells), column_count)]
    return _add_margin(np.vstack(rows), right=_GAP)
