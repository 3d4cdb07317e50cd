"""CDFFusion's color mapping (equation 11), against an independent computation of hue and saturation."""

import colorsys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fusion.models.cdffusion.color import map_color


def map_constant_color(color, reflectance, fused):
    planes = (np.full((16, 16), level, np.uint8) for level in (reflectance, fused))
    return map_color(np.full((16, 16, 3), color, np.uint8), *planes)[0, 0].astype(int)


def compute_luma(color):
    return colorsys.rgb_to_yiq(*color)[0]


@given(color=st.tuples(*[st.integers(0, 60)] * 3).filter(lambda c: max(c) - min(c) > max(c) / 3))
def test_hue_and_saturation_are_preserved(color):
    level = round(compute_luma(color) * 220 / max(color))
    result = map_constant_color(color, level, level)
    hue_error = abs(colorsys.rgb_to_hsv(*result)[0] - colorsys.rgb_to_hsv(*color)[0])
    assert min(hue_error, 1 - hue_error) < 0.003
    assert 1 - 3 * min(result) / sum(result) == pytest.approx(1 - 3 * min(color) / sum(color), abs=0.008)


def test_chroma_scales_with_reflectance_and_luma_equals_fused_plane():
    # Y is 24.84, so the scale is 99 / 24.84, and each channel is 150 + scale x (channel - Y).
    assert list(map_constant_color((40, 20, 10), reflectance=99, fused=150)) == [210, 131, 91]


@pytest.mark.filterwarnings("error")
def test_black_maps_to_gray_and_out_of_gamut_color_is_clipped():
    assert list(map_constant_color((0, 0, 0), 200, 120)) == [120, 120, 120]
    assert list(map_constant_color((50, 0, 0), 200, 100)) == [255, 0, 0]
