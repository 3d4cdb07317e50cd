"""Compressed false color is read without specks, and exact false color keeps single hot pixels."""

import cv2
import numpy as np
import pytest

from fusion.sensors.colormaps import get_colormaps, invert_colormap
from tests.images import compute_difference
from tests.video.files import decode_clip, write_clip


def apply_colormap(positions, name):
    return get_colormaps()[name].round().astype(np.uint8)[positions]


@pytest.mark.parametrize("name", ["turbo", "jet"])
def test_compressed_edges_have_no_specks(tmp_path, name):
    generator = np.random.default_rng(0)
    positions = np.full((96, 128), 5, np.uint8)
    for center in generator.integers(8, (120, 88), (12, 2)):
        cv2.ellipse(positions, center.tolist(), (4, 9), generator.uniform(0, 180), 0, 360, 255, cv2.FILLED)
    positions = cv2.GaussianBlur(positions, (0, 0), 0.6)
    path = write_clip(tmp_path / "a.mp4", [apply_colormap(positions, name)], options={"crf": "23"})
    recovered = invert_colormap(decode_clip(path)[1][0], name)
    assert compute_difference(recovered, positions).max() <= 160  # The nearest entries differ by more in 90 pixels.


@pytest.mark.parametrize("name", ["turbo", "inferno"])
def test_exact_colors_keep_their_positions(name):
    positions = np.random.default_rng(0).integers(0, 256, (40, 50), np.uint8)
    assert compute_difference(invert_colormap(apply_colormap(positions, name), name), positions).max() <= 1
