"""Antialiased text and rounded panels, for the legends and labels of views."""

import threading
from typing import NamedTuple, Self

import cv2
import numpy as np

WHITE = (255, 255, 255)
BUILT_IN_FONT = "sans"
_FONT_WEIGHT = 500
_CAP_HEIGHT = 0.74
"""The height of a digit, as a fraction of the font size."""
_MIN_FONT_SIZE = 11
_PANEL_COLOR = (14, 14, 20)
_PANEL_OPACITY = 0.72
_thread_state = threading.local()


class Box(NamedTuple):
    """A rectangle in pixels."""

    left: int
    top: int
    width: int
    height: int

    def crop_image(self, image: np.ndarray) -> np.ndarray:
        """Return the part of `image` in this box, without a copy. `left` and `top` must not be negative."""
        return image[self.top : self.top + self.height, self.left : self.left + self.width]

    def compute_overlap_area(self, other: Self) -> int:
        """Return the number of pixels that are in both boxes."""
        width = min(self.left + self.width, other.left + other.width) - max(self.left, other.left)
        height = min(self.top + self.height, other.top + other.height) - max(self.top, other.top)
        return max(width, 0) * max(height, 0)


def _get_font(font: str) -> cv2.FontFace:
    """Return the calling thread's face of `font`, which caches its glyphs without a lock. Only the last one is kept."""
    if getattr(_thread_state, "font", None) != font:
        _thread_state.face = cv2.FontFace(font)
        _thread_state.font = font
    return _thread_state.face


def compute_font_size(image: np.ndarray) -> int:
    """Return the font size, in pixels, that is legible when the whole of `image` is shown."""
    height, width = image.shape[:2]
    return max(_MIN_FONT_SIZE, round(min((height + width) / 100, min(height, width) / 25)))


def measure_text_width(text: str, font_size: int, font: str = BUILT_IN_FONT) -> int:
    """Return the width of `text` in pixels."""
    return cv2.getTextSize((0, 0), text, (0, 0), _get_font(font), font_size, _FONT_WEIGHT)[2]


def draw_text(
    image: np.ndarray, text: str, left: float, center_y: float, font_size: int, font: str = BUILT_IN_FONT
) -> None:
    """Draw white `text` on H x W x 3 uint8 `image`, with its digits centered vertically on `center_y`."""
    origin = (round(left), round(center_y + _CAP_HEIGHT * font_size / 2))
    cv2.putText(image, text, origin, WHITE, _get_font(font), font_size, _FONT_WEIGHT)


def draw_rounded_box(image: np.ndarray, box: Box, colors: np.ndarray, radius: float, opacity: float = 1) -> None:
    """Blend `colors`, one RGB color or one for each row of `box`, into H x W x 3 uint8 `image`."""
    region = box.crop_image(image)
    height, width = region.shape[:2]
    x, y = (
        np.maximum(abs(np.arange(size, dtype=np.float32) - (size - 1) / 2) - (size / 2 - radius), 0)
        for size in (width, height)
    )
    alpha = (radius + 0.5 - np.sqrt(x**2 + y[:, None] ** 2)).clip(0, 1) * opacity
    fill = cv2.resize(colors.reshape(-1, 1, 3), (width, height), interpolation=cv2.INTER_NEAREST)
    region[:] = cv2.blendLinear(fill, region, alpha, 1 - alpha)


def draw_panel(image: np.ndarray, box: Box, font_size: int) -> None:
    """Draw the dark, translucent background on which white text is legible over any image."""
    draw_rounded_box(image, box, np.array(_PANEL_COLOR, np.uint8), 0.45 * font_size, _PANEL_OPACITY)
