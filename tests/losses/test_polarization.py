import pytest
import torch

from fusion.losses.polarization import compute_fast_terms, compute_multiscale_ssim_loss, compute_paper_terms


def test_fast_terms_match_formula_on_constant_planes():
    fused, s0, dolp = (torch.full((1, 16, 16), level) for level in (0.5, 0.8, 0.4))
    terms = compute_fast_terms(fused, s0, dolp, dolp_weight=3)
    assert terms["dolp"].item() == pytest.approx(0.2 * 0.1**2, rel=0.01)
    assert terms["intensity"].item() == pytest.approx(0.8 * 0.3**2 + 3 * 0.2 * 0.1**2, rel=0.01)


def test_paper_terms_match_formula_on_constant_planes():
    fused, s0, dolp, weight_map = (torch.full((1, 16, 16), level, dtype=float) for level in (0.5, 0.8, 0.01, 0.25))
    terms = compute_paper_terms(fused, s0, dolp, weight_map, dolp_weight=0.6)
    assert terms["intensity"].item() == pytest.approx(0.75 * 0.6**2 + 0.6 * 0.25 * 0.98**2)
    assert terms["ssim"].item() == pytest.approx(1 - (0.8002 / 0.8902 + 0.0102 / 0.2503) / 2, rel=1e-4)


def test_weighted_ssim_targets_source_with_higher_variance():
    textured = torch.rand(1, 32, 32, generator=torch.Generator().manual_seed(0))
    flat = torch.full((1, 32, 32), 0.5)
    for sources in [(textured, flat), (flat, textured)]:
        assert compute_multiscale_ssim_loss(textured, *sources) < 0.01
        assert compute_multiscale_ssim_loss(flat, *sources) > 0.95
