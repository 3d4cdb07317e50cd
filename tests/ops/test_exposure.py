import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fusion.errors import InputError
from fusion.ops import exposure
from tests.images import compute_difference, generate_noise, normalize_visible

RAMP = np.tile(np.arange(256, dtype=np.uint8), (32, 1))


@given(st.floats(0.3, 20))
def test_gain_curve_is_monotonic_and_preserves_endpoints(gain):
    enhanced = exposure.enhance_luma(RAMP, gain)[0].astype(int)
    assert (enhanced[0], enhanced[-1]) == (0, 255)
    assert (np.diff(enhanced) >= 0).all()
    assert enhanced[255] - enhanced[205] >= 24


def test_gain_is_bounded_and_is_one_in_daylight():
    assert exposure.estimate_gain(generate_noise(0, 50, 50, 3, high=4)) == pytest.approx(exposure.MAX_VISIBLE_GAIN)
    assert exposure.estimate_gain(generate_noise(0, 50, 50, 3, low=40, high=200)) == 1
    assert np.array_equal(exposure.enhance_luma(RAMP, 1), RAMP)


def test_low_contrast_thermal_gain_is_limited():
    thermal = generate_noise(0, 50, 50, low=20, high=31)
    black, white = exposure.estimate_thermal_range(thermal)
    stretched = exposure.rescale_to_uint8(thermal, black, white)
    gain = 255 / (white - black)
    assert (gain, stretched.min(), stretched.max()) == (exposure.MAX_THERMAL_GAIN, 0, 25)


def test_counts_and_temperatures_normalize_to_same_image():
    counts = RAMP.astype(np.uint16) * 3 + 7000
    celsius = RAMP / np.float32(20) - 5
    celsius[0, 0] = np.nan
    assert compute_difference(exposure.stretch_to_uint8(counts), RAMP).max() <= 2
    assert compute_difference(exposure.stretch_to_uint8(celsius), RAMP).max() <= 2


@pytest.mark.parametrize("image", [RAMP * np.uint16(257), RAMP * np.uint16(16), RAMP / 255, RAMP * 1.0])
def test_high_bit_depth_visible_image_is_read_as_display_encoded(image):
    assert compute_difference(normalize_visible(image), RAMP).max() <= 1


def test_outliers_do_not_affect_range():
    visible = np.tile(RAMP, (4, 1)) / 255
    counts = np.tile(RAMP, (4, 1)) * np.uint16(3) + 7000
    visible[0, 0] = 5
    counts[:8] = 0
    assert compute_difference(normalize_visible(visible)[-32:], RAMP).max() <= 1
    assert compute_difference(exposure.stretch_to_uint8(counts)[-32:], RAMP).max() <= 2
    with pytest.raises(InputError, match="visible image: has negative values"):
        normalize_visible(visible * 2 - 1)


@given(st.floats(0.3, 20))
def test_gray_and_rgb_images_get_same_gain_curve(gain):
    assert np.array_equal(exposure.apply_gain(RAMP, gain), exposure.apply_gain(np.dstack([RAMP] * 3), gain)[..., 0])


@pytest.mark.parametrize("gamma", [0.4, 1, 2.2])
def test_rescaling_is_independent_of_input_dtype(gamma):
    expected = exposure.rescale_to_uint8(RAMP.astype(np.float32), 10, 200, gamma)
    assert np.array_equal(exposure.rescale_to_uint8(RAMP, 10, 200, gamma), expected)
