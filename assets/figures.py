"""Draw the README's three figures from the bundled examples: `python -m assets.figures`. Requires Chromium."""

import os
import tempfile
from pathlib import Path

import cv2
import numpy as np

from benchmarks.serving import open_page, serve_app
from fusion.example_data import RENDERED_DIRECTORY
from fusion.example_data.rendered import RENDERED_EXAMPLES
from fusion.io.writing import encode_image, write_bytes

_OUTPUT_DIRECTORY = Path(__file__).parent
_TILE_WIDTH = 480
_TILE_HEIGHT = 360
# By file name, then by the title of each row's example: the label of each view.
_FIGURES = {
    "before-after.jpg": {
        "Night crossing": {"visible": "Visible", "infrared": "Thermal", "fused": "Fused"},
        "Glassware": {"s0": "S0", "dolp": "DoLP", "fused": "Fused"},
    },
    "views.jpg": {
        "Electrical panel": {"visible": "Visible", "heatmap": "Heatmap", "hotspots": "Hotspots"},
        "Shop window": {"s0": "S0", "diffuse": "Glare removed", "specular": "Reflection"},
    },
}


def _draw_tile(image: np.ndarray, label: str) -> np.ndarray:
    """Return the gray or RGB uint8 `image` as an RGB tile with `label` and a white border."""
    tile = cv2.resize(image, (_TILE_WIDTH, _TILE_HEIGHT), interpolation=cv2.INTER_AREA)
    tile = tile if tile.ndim == 3 else cv2.merge([tile] * 3)
    font = cv2.FontFace("sans"), 17, 500
    origin = 10, _TILE_HEIGHT - 10
    _, _, label_width, _ = cv2.getTextSize((0, 0), label, origin, *font)
    label_region = np.s_[-30:, : label_width + 20]
    tile[label_region] = tile[label_region] // 4
    cv2.putText(tile, label, origin, (255, 255, 255), *font)
    return np.pad(tile, ((2, 2), (2, 2), (0, 0)), constant_values=255)


def _draw_row(title: str, labels: dict[str, str]) -> np.ndarray:
    """Return one tile for each view in `labels`, of the rendered example `title` fused by the quality model."""
    [example] = (example for example in RENDERED_EXAMPLES if example.title == title)
    paths = [RENDERED_DIRECTORY / path for path in example.paths]
    views = example.task.prepare_scene(*paths, model="quality", **example.options).fuse().views
    return np.hstack([_draw_tile(views[view], label) for view, label in labels.items()])


def _write_figures() -> None:
    for name, rows in _FIGURES.items():
        figure = np.vstack([_draw_row(title, labels) for title, labels in rows.items()])
        write_bytes(_OUTPUT_DIRECTORY / name, encode_image(figure, ".jpg", (cv2.IMWRITE_JPEG_QUALITY, 88)))


def _write_screenshot() -> None:
    with tempfile.TemporaryDirectory() as directory:
        os.environ["FUSION_EXAMPLES"] = directory  # Downloaded examples must not appear in a committed image.
        with serve_app(Path(directory)) as (url, _), open_page(url) as page:
            page.wait_for_timeout(2000)
            page.screenshot(path=_OUTPUT_DIRECTORY / "app.jpg", quality=88)


def main() -> None:
    """Write before-after.jpg, views.jpg and app.jpg to this module's directory."""
    _write_figures()
    _write_screenshot()


if __name__ == "__main__":
    main()
