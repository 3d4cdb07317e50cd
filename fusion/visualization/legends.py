"""The labelled color bar of the views that map values to colors."""

import math

import cv2
import numpy as np

from fusion.visualization.drawing import (
    Box,
    compute_font_size,
    draw_panel,
    draw_rounded_box,
    draw_text,
    measure_text_width,
)

MIN_SIDE_FOR_COLOR_BAR = 120
_MAX_BAR_HEIGHT = 15
_MIN_TICK_SPACING = 2
_MIN_LABEL_SPACING = 1.25
_LINE_HEIGHT = 1.2
"""These four are multiples of the font size."""


def round_up_to_tick_step(interval: float) -> float:
    """Return the smallest number of the form 1, 2 or 5 times a power of 10 that is at least `interval` > 0."""
    magnitude = 10.0 ** math.floor(math.log10(interval))
    return next(factor * magnitude for factor in (1, 2, 5, 10) if factor * magnitude >= interval * (1 - 1e-9))


def format_number(value: float, decimals: int) -> str:
    """Return `value` with `decimals` digits after the point, and without the sign of a negative zero."""
    return f"{value:z.{decimals}f}"


def _list_ticks(low: float, high: float, decimals: int, bar_height: float) -> list[tuple[float, str]]:
    """Return the fraction of the bar and the label of both limits, and of round values between them.

    `bar_height` is a multiple of the font size.
    """
    ticks = [(0.0, format_number(low, decimals)), (1.0, format_number(high, decimals))]
    if high > low:
        step = max(round_up_to_tick_step((high - low) * _MIN_TICK_SPACING / bar_height), 10.0**-decimals)
        step_decimals = max(0, -math.floor(math.log10(step) + 1e-9))
        for index in range(math.ceil(low / step), math.floor(high / step) + 1):
            fraction = (index * step - low) / (high - low)
            if min(fraction, 1 - fraction) * bar_height >= _MIN_LABEL_SPACING:
                ticks.append((fraction, format_number(index * step, step_decimals)))
    return ticks


def move_into_mask(box: Box, valid_mask: np.ndarray | None) -> Box:
    """Return `box` at the nearest position that covers the most valid pixels, since the others are cleared."""
    if valid_mask is None or box.crop_image(valid_mask).all():
        return box
    stride = max(1, box.width // 8)
    sums = cv2.integral(np.ascontiguousarray(valid_mask[::stride, ::stride]).view(np.uint8))
    rows, columns = (min(-(-side // stride) + 1, size - 1) for side, size in zip(box[:1:-1], sums.shape, strict=True))
    counts = sums[rows:, columns:] - sums[:-rows, columns:] - sums[rows:, :-columns] + sums[:-rows, :-columns]
    tops, lefts = np.multiply(np.nonzero(counts == counts.max()), stride)
    index = np.hypot(tops - box.top, lefts - box.left).argmin()
    return box._replace(left=int(lefts[index]), top=int(tops[index]))


def draw_color_bar(
    image: np.ndarray,
    colors: np.ndarray,
    value_range: tuple[float, float],
    unit: str,
    decimals: int = 1,
    valid_mask: np.ndarray | None = None,
) -> Box | None:
    """Draw a vertical color bar at the right edge of `image`, in place.

    Args:
        image: H x W x 3 uint8 RGB, contiguous.
        colors: N x 3 uint8 RGB; the colors of evenly spaced values from the lowest to the highest.
        value_range: the lowest and the highest value.
        unit: the bar's title, such as "°C". Each word has its own line.
        decimals: the digits after the point in the labels of the two limits.
        valid_mask: H x W bool; the bar is moved onto these pixels.

    Returns:
        The area that was drawn on, or None if `image` is too small for a legible bar.
    """
    height, width = image.shape[:2]
    if min(height, width) < MIN_SIDE_FOR_COLOR_BAR:
        return None
    font_size = compute_font_size(image)
    padding = round(0.55 * font_size)
    bar_width = round(0.75 * font_size)
    title_lines = unit.split()
    title_height = round((len(title_lines) * _LINE_HEIGHT + 0.65) * font_size)
    bar_height = min(_MAX_BAR_HEIGHT * font_size, height - title_height - 6 * padding, max(height // 2, 6 * font_size))
    ticks = _list_ticks(*value_range, decimals, bar_height / font_size)
    label_width = max(measure_text_width(label, font_size) for _, label in ticks)
    title_widths = [measure_text_width(line, font_size) for line in title_lines]
    panel_width = min(max([bar_width + padding + label_width, *title_widths]) + 2 * padding, width - padding)
    panel_height = title_height + bar_height + 3 * padding
    panel = Box(width - padding - panel_width, (height - panel_height) // 2, panel_width, panel_height)
    panel = move_into_mask(panel, valid_mask)
    draw_panel(image, panel, font_size)
    for index, (line, line_width) in enumerate(zip(title_lines, title_widths, strict=True)):
        center_y = panel.top + padding + (index + 0.5) * _LINE_HEIGHT * font_size
        draw_text(image, line, panel.left + (panel.width - line_width) / 2, center_y, font_size)
    bar = Box(panel.left + padding, panel.top + padding + title_height, bar_width, bar_height)
    draw_rounded_box(image, bar, colors[np.linspace(len(colors) - 1, 0, bar_height).round().astype(int)], padding / 3)
    tick_height = max(1, font_size // 14)
    for fraction, label in ticks:
        y = bar.top + round((1 - fraction) * (bar_height - tick_height))
        Box(bar.left + bar_width, y, padding // 2, tick_height).crop_image(image)[:] = 220
        draw_text(image, label, bar.left + bar_width + padding, y + tick_height / 2, font_size)
    return panel
