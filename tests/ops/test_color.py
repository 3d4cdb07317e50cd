import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fusion
from fusion.ops.color import (
    MAX_OUTPUT_LEVEL,
    ColorLimits,
    ColorRestorer,
    Warmth,
    estimate_cast,
    remove_cast,
    rgb_to_gray,
)
from fusion.ops.grid import Grid
from fusion.visualization.contribution import compute_second_fraction
from tests.images import compute_difference, convert_to_gray, generate_noise


def create_uniform_image(*color):
    return np.full((32, 32, *np.shape(color)), color, np.uint8).squeeze()


def restore_color(image, luma):
    return ColorRestorer(image).restore_color(luma, luma)


def test_higher_luma_scales_all_channels_by_one_gain():
    assert (
        compute_difference(
            restore_color(create_uniform_image(100, 50, 25), create_uniform_image(124)),
            create_uniform_image(200, 100, 50),
        ).max()
        <= 1
    )


def test_out_of_gamut_color_loses_saturation_and_preserves_hue():
    red, green, blue = restore_color(create_uniform_image(200, 100, 50), create_uniform_image(200))[0, 0].astype(float)
    assert red == MAX_OUTPUT_LEVEL
    assert abs((green - blue) / (red - blue) - 1 / 3) < 0.02


@given(st.integers(0, 999), st.integers(2, 256))
def test_restored_color_preserves_luma_and_stays_in_gamut(seed, level_count):
    luma = generate_noise(seed + 1, 40, 51, high=MAX_OUTPUT_LEVEL + 1)
    restored = restore_color(generate_noise(seed, 40, 51, 3, high=level_count), luma)
    assert compute_difference(convert_to_gray(restored), luma).max() <= 1
    assert restored.max() <= MAX_OUTPUT_LEVEL


def test_near_black_chroma_noise_is_not_amplified():
    dark = generate_noise(0, 64, 64, 3, high=4)
    scaled = dark / np.maximum(convert_to_gray(dark), 0.5)[..., None] * 60
    restored = restore_color(dark, np.full((64, 64), 60, np.uint8))
    assert np.ptp(restored, axis=2).mean() < 10 < np.ptp(scaled, axis=2).mean() / 5


def test_luma_far_above_source_luma_is_desaturated():
    assert (
        np.ptp(
            ColorRestorer(create_uniform_image(2, 12, 3)).restore_color(
                create_uniform_image(180), create_uniform_image(8)
            )[0, 0]
        )
        < 40
    )


@pytest.mark.parametrize(("color", "is_affected"), [((8, 20, 8), True), ((24, 16, 4), False), ((6, 10, 24), False)])
def test_warm_pixels_lose_only_amplified_green(color, is_affected):
    restorer = ColorRestorer(create_uniform_image(*color), ColorLimits(warm_green_compression=0.02))
    luma = create_uniform_image(90)
    threshold = np.full(Grid.from_image(luma).shape, 30, np.float32)
    cold, warm = (
        restorer.restore_color(luma, luma, Warmth(create_uniform_image(level), threshold))[0, 0] for level in (30, 99)
    )
    np.testing.assert_array_equal(cold, ColorRestorer(restorer.image).restore_color(luma, luma)[0, 0])
    assert np.ptp(cold) > 4 * np.ptp(color)
    if is_affected:
        assert 0.9 * np.ptp(color) < np.ptp(warm) < 1.3 * np.ptp(color)
    else:
        np.testing.assert_array_equal(warm, cold)


def test_cast_removal_neutralizes_dominant_color_and_preserves_others():
    image = np.full((96, 96, 3), (140, 100, 10), np.uint8)
    image[:16, :16] = (240, 240, 240)
    image[:16, 16:32] = (20, 40, 160)
    corrected = remove_cast(image, estimate_cast(image))
    assert np.ptp(corrected[50, 50]) <= 4
    assert compute_difference(corrected[:16, :32], image[:16, :32]).max() <= 1
    assert compute_difference(rgb_to_gray(corrected), rgb_to_gray(image)).max() <= 1


def test_contribution_identifies_source_of_each_half():
    first, second = (cv2.blur(generate_noise(seed, 96, 128), (3, 3)) for seed in (0, 1))
    fraction = compute_second_fraction(np.hstack([first[:, :64], second[:, 64:]]), first, second)
    assert fraction[:, :56].mean() < 0.35 < 0.65 < fraction[:, 72:].mean()


def test_wide_warm_region_keeps_its_color_and_a_person_does_not():
    visible = np.full((240, 320, 3), (8, 20, 8), np.uint8)
    thermal = np.full((240, 320), 10, np.uint8)
    thermal[:100] = 45
    thermal[150:200, 150:166] = 45
    chroma = np.ptp(fusion.fuse_night(visible, thermal, align="resize").image, axis=2)
    assert chroma[20:50].mean() > 0.9 * chroma[220:].mean()
    assert chroma[165:185, 155:161].mean() < 0.85 * chroma[20:50].mean()


@given(st.integers(8, 40), st.sampled_from([np.uint8, np.float32]))
def test_last_columns_are_restored_at_any_width(width, dtype):
    column = generate_noise(0, 16, 1, 3).astype(dtype)
    restored = restore_color(column.repeat(width, 1), np.full((16, width), 90, np.uint8))
    assert np.array_equal(restored, restored[:, :1].repeat(width, 1))


def test_image_narrower_than_a_vector_is_rejected():
    with pytest.raises(ValueError, match="width must be at least"):
        restore_color(generate_noise(0, 16, 7, 3), np.zeros((16, 7), np.uint8))


@given(st.integers(0, 999), st.lists(st.sampled_from([0, 0.1, 1, 50, 10**6]), min_size=7, max_size=7))
def test_restored_channels_do_not_wrap_around_at_any_limits(seed, values):
    limits = ColorLimits(*values)
    restorer = ColorRestorer(generate_noise(seed, 24, 40, 3), limits._replace(ambient_cutoff=limits.ambient_cutoff + 1))
    luma, source_luma, thermal = (generate_noise(seed + index, 24, 40) for index in (1, 2, 3))
    restored = restorer.restore_color(luma, source_luma, Warmth(thermal, np.zeros((3, 5), np.float32)))
    assert compute_difference(convert_to_gray(restored), luma).max() <= 1


def test_warm_threshold_of_another_shape_is_rejected():
    luma = create_uniform_image(90)
    with pytest.raises(ValueError, match=r"warmth\.threshold must have shape \(4, 4\), got \(2, 4\)"):
        ColorRestorer(create_uniform_image(9, 8, 7)).restore_color(luma, luma, Warmth(luma, np.zeros((2, 4))))
