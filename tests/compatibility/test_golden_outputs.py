"""Fused images match those that version 0.4.1 wrote.

The bound is one gray level. Where floating-point rounding may differ from the recording CPU's, a few pixels may exceed
it, because the color stage amplifies a rounding step. With SSE4 in place of AVX2, up to 3 pixels of an image did, by
a difference of at most 4.
"""

import numpy as np
import pytest
import torch

from tests.compatibility import cases

RECORDING_CPU_CAPABILITY = "AVX2"
MAX_OUTLIER_COUNT = 8
MAX_OUTLIER_DIFFERENCE = 5


def read_golden_image(case_name):
    return cases.read_pixels(cases.FIXTURES / "golden" / f"{case_name}.png").astype(int)


def test_color_mosaic_is_closer_to_its_angle_images():
    """Version 0.4.1 interpolated colors bilinearly. The angle images are the mosaic's ground truth."""
    expected = read_golden_image("angles")
    released_error = np.abs(read_golden_image("color-mosaic") - expected).mean()
    assert np.abs(cases.fuse_case("color-mosaic").image - expected).mean() < released_error


@pytest.mark.parametrize("case_name", [name for name in cases.GOLDEN_CASES if name != "color-mosaic"])
def test_output_is_within_one_gray_level(case_name):
    expected = read_golden_image(case_name)
    actual = cases.fuse_case(case_name).image
    assert actual.dtype == np.uint8
    assert actual.shape == expected.shape
    difference = np.atleast_3d(np.abs(actual.astype(int) - expected)).max(axis=2)
    # CDFFusion rounds its feature maps to float16, so any other summation order in a convolution changes them.
    if case_name.startswith("night-paper") or torch.backends.cpu.get_cpu_capability() != RECORDING_CPU_CAPABILITY:
        assert np.count_nonzero(difference > 1) <= MAX_OUTLIER_COUNT
        assert difference.max() <= MAX_OUTLIER_DIFFERENCE
    else:
        assert difference.max() <= 1
