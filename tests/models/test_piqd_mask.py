"""SGPF-GAN's weight map on a pair with transparent or missing pixels."""

import numpy as np
import pytest

from fusion.models.sgpf_gan.piqd import compute_dolp_fractions
from fusion.registry import POLARIZATION
from tests.images import convert_to_gray, generate_noise, load_small_pair


def test_invalid_pixels_do_not_affect_region_weights():
    s0, dolp = (convert_to_gray(image).astype(np.uint8) for image in load_small_pair(POLARIZATION))
    labels = (np.indices(s0.shape)[0] // 50).astype(np.int32)
    valid_mask = np.indices(s0.shape)[1] < 80
    expected = compute_dolp_fractions(s0, dolp, labels, valid_mask=valid_mask)
    dolp[:, 88:] = generate_noise(
        0, *dolp[:, 88:].shape
    )  # The gradient filter crosses the mask border by a few pixels.
    assert compute_dolp_fractions(s0, dolp, labels, valid_mask=valid_mask) == pytest.approx(expected)
    assert compute_dolp_fractions(s0, dolp, labels) != pytest.approx(expected, abs=0.01)
