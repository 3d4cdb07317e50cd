"""Format inference for one file, and for a directory."""

import cv2
import numpy as np
import pytest

import fusion
from fusion.registry import NIGHT
from fusion.sensors.colormaps import get_colormaps
from fusion.sensors.directory_format import share_input_formats
from fusion.sensors.input_format import load_input
from fusion.sensors.input_options import InputOptions
from fusion.sensors.normalization import normalize_dolp, normalize_intensity
from tests.images import compute_difference, load_small_pair

VISIBLE, THERMAL = load_small_pair(NIGHT, 120, 90)
RAMP = np.tile(np.arange(256, dtype=np.uint8), (32, 1))


def load_directory(directory, frames, role):
    paths = [directory / f"{index}.png" for index in range(len(frames))]
    for path, frame in zip(paths, frames, strict=True):
        cv2.imwrite(str(path), frame if frame.ndim == 2 else frame[..., ::-1])
    return [load_input(path, role, InputOptions()) for path in share_input_formats(paths, role, InputOptions())]


@pytest.mark.parametrize("bright_index", [0, 1, 29])
def test_brightest_frame_sets_directory_bit_depth(tmp_path, bright_index):
    frames = [(RAMP / 255 * (1030 if index == bright_index else 1020)).astype(np.uint16) for index in range(30)]
    assert {normalize_intensity(each).max() for each in load_directory(tmp_path, frames, "visible")} == {64}


def test_8_bit_files_keep_white_level_in_mixed_depth_directory(tmp_path):
    inputs = load_directory(tmp_path, [RAMP, RAMP * np.uint16(16) + 1, RAMP // 8 * np.uint16(16) + 1], "visible")
    assert [each.input_format.white_level for each in inputs] == [255, 4095, 4095]


def test_dolp_directory_has_one_full_scale(tmp_path):
    inputs = load_directory(tmp_path, [RAMP * np.uint16(gain) + 1 for gain in (3, 100)], "dolp")
    assert [each.input_format.white_level for each in inputs] == [65535, 65535]


def test_low_contrast_frame_inherits_directory_colormap(tmp_path):
    jet = get_colormaps()["jet"].astype(np.uint8)
    # Orange to red lies on jet, and in the opposite direction on hot.
    orange_to_red = np.dstack([THERMAL * 0 + 255, 180 - THERMAL // 2, THERMAL * 0])
    frames = [jet[THERMAL], orange_to_red, jet[THERMAL], get_colormaps()["viridis"].astype(np.uint8)[THERMAL]]
    assert load_input(frames[1], "infrared", InputOptions()).input_format.colormap != "jet"
    colormaps = [each.input_format.colormap for each in load_directory(tmp_path, frames, "infrared")]
    assert colormaps == ["jet", "jet", "jet", "viridis"]


def test_high_bit_depth_s0_is_read_as_linear():
    assert (
        compute_difference(
            normalize_intensity(load_input((RAMP / 255) ** 2.2 * 3000, "s0", InputOptions())), RAMP
        ).max()
        <= 1
    )
    assert np.array_equal(normalize_intensity(load_input(RAMP, "s0", InputOptions())), RAMP)


def test_dolp_is_stretched_once():
    def stretch_dolp(pixels):
        return normalize_dolp(load_input(pixels, "dolp", InputOptions()))

    assert np.array_equal(stretch_dolp(RAMP), RAMP)
    for unstretched in (RAMP / 510, RAMP // 2, RAMP * np.uint16(128), RAMP * np.uint16(16)):
        assert compute_difference(stretch_dolp(unstretched), RAMP).max() <= 3
    assert stretch_dolp(np.full((20, 20), 0.05)).max() == 51


def test_scene_describes_input_formats():
    scene = fusion.prepare_night(VISIBLE * np.uint16(16), cv2.applyColorMap(THERMAL, cv2.COLORMAP_JET)[..., ::-1])
    assert [(name, each.describe()) for name, each in scene.input_formats] == [
        ("the visible image", "16-bit RGB array, full scale 4095, display-encoded"),
        ("the infrared image", "8-bit RGB array, jet colormap"),
    ]


def test_unambiguous_byte_order_overrides_directory_format(tmp_path):
    counts = THERMAL * np.uint16(3) + 7000
    inputs = load_directory(tmp_path, [counts.byteswap(), counts.byteswap(), counts], "infrared")
    assert [each.input_format.is_byte_swapped for each in inputs] == [True, True, False]


def test_floats_on_the_unit_interval_keep_their_scale(tmp_path):
    paths = [tmp_path / "1.tif", tmp_path / "2.tif"]
    for path, scale in zip(paths, (255, 1), strict=True):
        cv2.imwrite(str(path), RAMP / np.float32(scale))
    for path in share_input_formats(paths, "visible", InputOptions()):
        assert np.array_equal(normalize_intensity(load_input(path, "visible", InputOptions())), RAMP)
