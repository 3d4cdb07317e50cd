"""Sharpness and color fringes of color mosaics, against ground truth and polanalyser's edge-aware demosaicing."""

import cv2
import numpy as np
import polanalyser
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fusion.sensors.color_interpolation import interpolate_colors
from fusion.sensors.demosaic import demosaic
from fusion.sensors.mosaic_geometry import MosaicGeometry
from tests.images import apply_malus_law, build_mosaic, generate_noise
from tests.polarization.rendering import LINEAR_S0, SENSOR_RESPONSE, TRUE_AOLP, TRUE_DOLP


def demosaic_with_both(s0, dolp, aolp):
    """Return our display-encoded S0 and polanalyser's, for a mosaic of linear `s0` on 0..1, without their borders."""
    scale = 60000 * SENSOR_RESPONSE
    raw = build_mosaic(apply_malus_law(s0 * scale, dolp, aolp), "colour").round().astype(np.uint16)
    reference = np.sum(polanalyser.demosaicing(raw, polanalyser.COLOR_PolarRGB_EA), axis=0)[..., ::-1] / 2
    return [
        encode_interior(each / scale) for each in (demosaic(raw, MosaicGeometry(bayer_pattern="RGGB")).s0, reference)
    ]


def encode_interior(linear):
    return 255 * linear[8:-8, 8:-8].clip(0, 1) ** (1 / 2.2)


def compute_rms(values):
    return np.sqrt(np.mean(values**2))


def compute_chroma(image):
    return image[..., ::2] - image[..., 1:2]


def test_rendered_scene_is_sharper_and_more_accurate_than_polanalyser():
    expected = encode_interior(LINEAR_S0)
    actual, reference = demosaic_with_both(LINEAR_S0, TRUE_DOLP[..., None], TRUE_AOLP[..., None])
    assert compute_rms(actual - expected) < 0.8 * compute_rms(reference - expected)
    assert compute_rms(compute_chroma(actual - expected)) < 0.85 * compute_rms(compute_chroma(reference - expected))
    for axis in (0, 1):
        assert compute_rms(np.diff(actual, axis=axis)) > 1.15 * compute_rms(np.diff(reference, axis=axis))


@pytest.mark.parametrize("slope", [0, 0.1, 1, 40])
def test_gray_edge_has_less_than_half_of_polanalysers_fringes(slope):
    ys, xs = np.indices((256, 256)) - 129
    edge = cv2.resize(np.where(xs > slope * ys, 0.9, 0.09), (64, 64), interpolation=cv2.INTER_AREA)
    actual, reference = demosaic_with_both(np.dstack([edge] * 3), 0.3, 1)
    assert compute_rms(compute_chroma(actual)) < 0.5 * compute_rms(compute_chroma(reference))


@given(st.integers(16, 40), st.integers(16, 90), st.integers(0, 3), st.integers(0, 3), st.sampled_from([2, 256]))
def test_interpolation_keeps_samples_and_is_not_negative(height, width, row_phase, column_phase, level_count):
    frame = generate_noise(0, height, width, high=level_count)
    channels = interpolate_colors(frame, (row_phase, column_phase))
    ys, xs = np.indices(frame.shape)
    sampled_channels = (ys + row_phase) // 2 % 2 + (xs + column_phase) // 2 % 2
    assert np.allclose(channels[sampled_channels, ys, xs], frame, rtol=1e-5)
    assert np.isfinite(channels).all()
    assert channels.min() >= 0
