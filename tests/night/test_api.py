"""The bundled fast night model on synthetic scenes."""

import numpy as np

import fusion
from fusion.registry import NIGHT
from tests.images import compute_difference, convert_to_gray, list_example_files, load_small_pair


def draw_warm_object(thermal, top, left):
    """Draw a warm rectangle in `thermal`, and return the slices of its interior and of the adjacent background."""
    thermal[top - 10 : top + 70, left - 30 : left + 50] = 70
    thermal[top : top + 60, left : left + 20] = 230
    return np.s_[top + 5 : top + 55, left + 3 : left + 17], np.s_[top + 5 : top + 55, left + 23 : left + 32]


def test_dark_scene_is_brightened_and_warm_object_has_contrast():
    visible, thermal = load_small_pair(NIGHT, 640, 480)
    target, background = draw_warm_object(thermal, 400, 450)
    fused = convert_to_gray(fusion.fuse_night(visible, thermal).image)
    assert fused.mean() > 2.2 * convert_to_gray(visible).mean()
    assert fused[target].mean() - fused[background].mean() > 80


def test_warm_object_has_contrast_in_saturated_region():
    visible, thermal = load_small_pair(NIGHT, 640, 480)
    visible[220:380, 240:400] = 255
    target, background = draw_warm_object(thermal, 270, 310)
    fused = convert_to_gray(fusion.fuse_night(visible, thermal).image)
    assert fused[target].mean() - fused[background].mean() > 25


def test_headlight_area_does_not_grow():
    result = fusion.fuse_night(*list_example_files(NIGHT)[1])
    fused_fraction = (convert_to_gray(result.image) > 235).mean()
    visible_fraction = (convert_to_gray(result.views["visible"]) > 235).mean()
    assert fused_fraction < 1.2 * visible_fraction + 0.005


def test_daylight_brightness_and_contrast_are_preserved():
    visible, thermal = load_small_pair(NIGHT, 640, 480)
    day = (255 * (visible / 255) ** 0.35).astype(np.uint8)
    result = fusion.fuse_night(day, thermal)
    assert compute_difference(convert_to_gray(result.views["enhanced"]), convert_to_gray(day)).max() <= 2
    assert abs(convert_to_gray(result.image).mean() - convert_to_gray(day).mean()) < 20
    assert convert_to_gray(result.image).std() > 0.95 * convert_to_gray(day).std()


def test_brightness_raises_mean_and_remove_cast_reduces_chroma():
    scene = fusion.prepare_night(*load_small_pair(NIGHT, 400, 300))
    means = [scene.fuse(brightness=value).image.mean() for value in (0.5, 1, 2)]
    assert (np.diff(means) > 8).all()
    tinted, neutral = (np.median(np.ptp(scene.fuse(remove_cast=flag).image, axis=2)) for flag in (False, True))
    assert neutral < tinted / 2


def test_raw_thermal_counts_match_8_bit_input():
    visible, thermal = load_small_pair(NIGHT, 400, 300)
    counts = thermal.astype(np.uint16) * 4 + 7500
    expected = fusion.fuse_night(visible, thermal).image
    assert compute_difference(fusion.fuse_night(visible, counts).image, expected).mean() < 2
