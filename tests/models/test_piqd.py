"""PIQD's four metrics against direct computation and known values, and its weight map for a synthetic pair."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fusion.models.sgpf_gan import piqd
from fusion.models.sgpf_gan.guidance import Guidance
from tests.images import generate_noise

TWO_REGION_LABELS = np.repeat(np.int32([0, 1]), 32)[None].repeat(64, axis=0)
SINGLE_REGION = piqd.Regions(np.zeros((64, 64), np.int32), 1)


def test_entropy_of_uniform_distribution_is_log_of_level_count():
    plane = np.where(TWO_REGION_LABELS, np.arange(64) % 8, 7).astype(np.uint8)
    assert piqd.compute_entropy(piqd.Regions(TWO_REGION_LABELS, 2).compute_histograms(plane)) == pytest.approx([0, 3])


def test_saliency_matches_pairwise_pixel_distances():
    plane = generate_noise(0, 64, 64, high=90) + 100 * TWO_REGION_LABELS.astype(np.uint8)
    contrast = np.array([np.abs(plane.astype(int) - level).sum() for level in plane.ravel()]).reshape(64, 64)
    expected = [contrast[region == TWO_REGION_LABELS].sum() / contrast.max() for region in (0, 1)]
    assert piqd.compute_saliency(piqd.Regions(TWO_REGION_LABELS, 2).compute_histograms(plane)) == pytest.approx(
        expected
    )


def test_quality_score_matches_formula_and_decreases_with_blockiness():
    # A checkerboard's differences are all 10 and all change sign, so B = A = 10 and Z = 1.
    checkerboard = (np.indices((64, 64)).sum(0) % 2 * 10).astype(np.uint8)
    assert piqd.compute_quality_score(checkerboard, SINGLE_REGION) == pytest.approx(
        [-245.89 + 261.94 * 10 ** (0.01602 - 0.02399)]
    )
    blocks = cv2.resize(generate_noise(0, 8, 8, high=30), (64, 64), interpolation=cv2.INTER_NEAREST)
    assert (
        0
        < piqd.compute_quality_score(checkerboard + blocks, SINGLE_REGION)
        < piqd.compute_quality_score(checkerboard, SINGLE_REGION)
    )
    assert piqd.compute_quality_score(np.zeros((64, 64), np.uint8), SINGLE_REGION) == [0]


def test_gmsd_of_step_edge_matches_formula():
    # At half size, the Prewitt magnitude is 100 in 2 of 32 columns, where the flat plane's GMS is 170 / 10170.
    step = (TWO_REGION_LABELS * 100).astype(np.uint8)
    flat = np.zeros((64, 64), np.uint8)
    expected = np.std([170 / 10170] * 2 + [1] * 30)
    assert np.ravel(piqd.compute_gmsd(step, flat, SINGLE_REGION)) == pytest.approx([0, expected], abs=1e-3)


def create_synthetic_pair():
    """Return S0, DoLP and a mask. Only DoLP has texture inside the mask, and only S0 outside it."""
    s0, dolp = (cv2.blur(generate_noise(seed, 240, 320), (3, 3)) for seed in (0, 1))
    mask = np.zeros((240, 320), bool)
    mask[60:170, 100:230] = True
    return np.where(mask, 5, s0 // 2 + 90), np.where(mask, dolp // 2 + 110, 8), mask


@pytest.mark.parametrize("has_labels", [True, False])
def test_weight_map_selects_textured_source_in_each_region(has_labels):
    s0, dolp, mask = create_synthetic_pair()
    guidance = Guidance.from_planes(s0, dolp, mask.astype(np.int32) if has_labels else None)
    assert guidance.render_weight_map()[mask].mean() > (230 if has_labels else 170)
    assert guidance.render_weight_map()[~mask].mean() < (25 if has_labels else 60)
    assert ((guidance.render_mask() > 0) == mask).mean() > 0.99


def test_each_metric_affects_weights_and_no_metric_gives_one_half():
    planes = generate_noise(0, 64, 64), cv2.blur(generate_noise(1, 64, 64, high=200), (2, 2))
    baseline = piqd.compute_dolp_fractions(*planes, TWO_REGION_LABELS)
    for omitted_metric in piqd.REGION_METRICS:
        ablated = piqd.compute_dolp_fractions(*planes, TWO_REGION_LABELS, set(piqd.REGION_METRICS) - {omitted_metric})
        assert np.abs(ablated - baseline).max() > 1e-4
    assert piqd.compute_dolp_fractions(*planes, TWO_REGION_LABELS, ()) == pytest.approx([0.5, 0.5])


@pytest.mark.filterwarnings("error")
@given(
    seed=st.integers(0, 99),
    height=st.integers(16, 40),
    region_count=st.integers(1, 900),
    level_count=st.integers(1, 256),
)
def test_weights_are_complementary_fractions_for_degenerate_regions(seed, height, region_count, level_count):
    s0 = generate_noise(seed, height, 21, high=level_count)
    dolp = generate_noise(seed + 1, height, 21)
    labels = np.random.default_rng(seed).integers(region_count, size=s0.shape, dtype=np.int32)
    weights = piqd.compute_dolp_fractions(s0, dolp, labels)
    assert ((weights >= 0) & (weights <= 1)).all()
    assert piqd.compute_dolp_fractions(dolp, s0, labels) == pytest.approx(1 - weights)
