import pytest
import torch

from fusion.losses.night import compute_night_terms


def test_terms_match_equation_13_on_constant_planes():
    terms = compute_night_terms(*(torch.full((1, 16, 16), level) for level in (0.5, 0.2, 0.6)))
    expected = {
        "visible": 0.3,
        "infrared": 0.1,
        "auxiliary": 0.1,
        "gradient": 0,
        "ssim": 1 - (0.2 / 0.29 + 0.6 / 0.61) / 2,
    }
    assert {name: term.item() for name, term in terms.items()} == pytest.approx(expected, abs=1e-3)


def test_gradient_term_targets_larger_source_gradient():
    ramp = torch.arange(16.0).expand(1, 16, 16) / 100
    assert compute_night_terms(ramp, 2 * ramp, 3 * ramp.mT)["gradient"].item() == pytest.approx(8 * (0.03 - 0.01))
