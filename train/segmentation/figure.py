"""Draw test scenes as each input, above that input's predictions and beside the labels."""

from collections.abc import Mapping, Sequence

import cv2
import numpy as np
from cmap import Colormap

from fusion.text import escape_control_characters
from fusion.visualization.comparison import render_comparison
from fusion.visualization.drawing import WHITE, Box, draw_text, measure_text_width
from fusion.visualization.fonts import find_font
from train.segmentation.crops import convert_to_rgb
from train.segmentation.labels import IGNORED
from train.segmentation.runs import PredictionExample

_BACKGROUND_COLOR = (40, 40, 40)
"""The color of class 0."""
_FONT_SIZE = 30
_LEGEND_MARGIN = 10


def _create_colormap(class_count: int) -> np.ndarray:
    """Return the uint8 RGB color of each class, followed by white, which the index `IGNORED` selects."""
    colors = np.vstack([Colormap(name).color_stops.color_array[:, :3] for name in ("tab10", "glasbey")])
    class_colors = np.resize((colors * 255).round(), (class_count - 1, 3))
    return np.vstack([_BACKGROUND_COLOR, class_colors, WHITE]).astype(np.uint8)


def _render_legend(entries: Sequence[tuple[str, np.ndarray]], width: int) -> np.ndarray:
    """Return each name beside a square of its color, in as many rows of `width` pixels as they need."""
    row_height = _FONT_SIZE + 2 * _LEGEND_MARGIN
    rows = []
    left = width
    for name, color in entries:
        text = escape_control_characters(name)
        font = find_font(text)
        entry_width = measure_text_width(text, _FONT_SIZE, font) + 2 * _FONT_SIZE + _LEGEND_MARGIN
        if left + entry_width > width:
            rows.append(np.zeros((row_height, width, 3), np.uint8))
            left = _LEGEND_MARGIN
        Box(left, _LEGEND_MARGIN, _FONT_SIZE, _FONT_SIZE).crop_image(rows[-1])[:] = color
        draw_text(rows[-1], text, left + _FONT_SIZE + _LEGEND_MARGIN, row_height / 2, _FONT_SIZE, font)
        left += entry_width
    return np.vstack(rows)


def _render_scene(examples: Mapping[str, PredictionExample], colormap: np.ndarray) -> np.ndarray:
    first_name, first_example = next(iter(examples.items()))
    labels = colormap[first_example.labels]
    overlay = cv2.addWeighted(convert_to_rgb(first_example.image), 0.6, labels, 0.4, 0)
    images = [(name, example.image) for name, example in examples.items()]
    predictions = [(f"predicted from {name}", colormap[example.predictions]) for name, example in examples.items()]
    rows = [[*images, (f"labels over {first_name}", overlay)], [*predictions, ("labels", labels)]]
    return np.vstack([render_comparison(panels) for panels in rows])


def render_figure(class_names: Sequence[str], examples: Mapping[str, Sequence[PredictionExample]]) -> np.ndarray:
    """Return the H x W x 3 uint8 figure of `examples`, which has the same scenes for each input's name."""
    colormap = _create_colormap(len(class_names))
    scenes = [dict(zip(examples, scene, strict=True)) for scene in zip(*examples.values(), strict=True)]
    figure = np.vstack([_render_scene(scene, colormap) for scene in scenes])
    maps = [array for scene in scenes for each in scene.values() for array in (each.labels, each.predictions)]
    shown_indices = sorted({index for array in maps for index in np.unique(array).tolist()})
    entries = [("ignored" if index == IGNORED else class_names[index], colormap[index]) for index in shown_indices]
    return np.vstack([figure, _render_legend(entries, figure.shape[1])])
