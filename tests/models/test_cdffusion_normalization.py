"""The contrast normalization that precedes CDFFusion, and the config key that enables it."""

import json

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import fusion
from fusion.metrics import delta_e
from fusion.models.cdffusion.normalization import SourceLevels, get_fixed_levels, normalize_sources
from fusion.ops.exposure import rescale_to_uint8
from fusion.registry import NIGHT
from fusion.tasks.night.spec import PAPER
from tests.images import compute_difference, convert_to_gray, load_small_pair


@pytest.fixture(scope="module")
def low_contrast_pair():
    """A visible image whose black is at 110, and a thermal image that spans 100 gray levels."""
    visible, thermal = load_small_pair(NIGHT, 64, 48)
    return rescale_to_uint8(visible, -190, 250), rescale_to_uint8(convert_to_gray(thermal).astype(np.uint8), -20, 630)


@given(st.integers(0, 255), st.integers(0, 255), st.integers(0, 2**32 - 1))
def test_normalization_preserves_order_and_never_brightens_visible_image(low, width, seed):
    plane = np.random.default_rng(seed).integers(low, min(255, low + width), (24, 32), np.uint8, endpoint=True)
    order = plane.ravel().argsort()
    visible, thermal = normalize_sources(plane, plane, SourceLevels())
    for normalized in (visible, thermal):
        assert (np.diff(normalized.ravel()[order].astype(int)) >= 0).all()
    assert (visible <= plane).all()
    assert np.ptp(visible) <= 2.01 * np.ptp(plane) + 1
    for unchanged in normalize_sources(plane, plane, get_fixed_levels(False, True)):
        np.testing.assert_array_equal(unchanged, plane)


def test_visible_image_with_little_haze_is_unchanged():
    visible = np.random.default_rng(0).integers(20, 90, (24, 32), np.uint8)
    np.testing.assert_array_equal(normalize_sources(visible, visible, SourceLevels())[0], visible)


@pytest.mark.parametrize("thermal_range", [None, (0, 255)])
def test_scene_matches_batch_function_on_low_contrast_pair(low_contrast_pair, thermal_range):
    visible, thermal = low_contrast_pair
    result = fusion.fuse_night(visible, thermal, model="paper", thermal_range=thermal_range)
    batches = torch.from_numpy(visible)[None], torch.from_numpy(thermal)[None]
    batch_result = fusion.fuse_night_batch(*batches, model="paper", thermal_range=thermal_range)
    assert compute_difference(batch_result[0].numpy(), result.image).mean() < 1


def test_normalization_preserves_saturation(low_contrast_pair):
    result = fusion.fuse_night(*low_contrast_pair, model="paper")
    assert delta_e(result.views["enhanced"], low_contrast_pair[0]) < 0.02


def test_fixed_thermal_range_disables_stretch(low_contrast_pair):
    visible, thermal = low_contrast_pair
    stretched = normalize_sources(visible, thermal, SourceLevels())[1]
    automatic, fixed, fixed_after_stretch = (
        fusion.fuse_night(visible, plane, model="paper", thermal_range=limits).image
        for plane, limits in ((thermal, None), (thermal, (0, 255)), (stretched, (0, 255)))
    )
    np.testing.assert_array_equal(automatic, fixed_after_stretch)
    assert compute_difference(automatic, fixed).mean() > 3


def test_config_key_enables_normalization_and_requires_format_version_3(low_contrast_pair, tmp_path):
    module = fusion.load_module("night", model="paper")
    images = {}
    for normalizes_sources, expected_version in ((True, 3), (None, 1)):
        directory = tmp_path / str(expected_version)
        module.network.architecture["normalizes_sources"] = normalizes_sources
        module.save_weights(directory)
        assert json.loads((directory / PAPER.key / "config.json").read_text())["format_version"] == expected_version
        image = fusion.fuse_night(*low_contrast_pair, model="paper", weights=directory).image
        images[normalizes_sources] = convert_to_gray(image)
    assert images[True].mean() < images[None].mean() - 20
    assert images[True].std() > 1.3 * images[None].std()
