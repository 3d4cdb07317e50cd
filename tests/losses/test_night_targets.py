"""The night loss maps under the `brightness` option."""

import numpy as np
import pytest

from fusion.objectives.night_targets import build_inputs, compute_loss_maps
from fusion.registry import NIGHT
from tests.images import load_small_pair


@pytest.mark.parametrize("brightness", [0.5, 2])
def test_fidelity_reference_scales_with_the_enhanced_luma(brightness):
    visible, thermal = load_small_pair(NIGHT, 160, 120)
    gains = []
    for value in (1, brightness):
        inputs = build_inputs(visible, thermal, value, True, visible)
        reference = 255 * compute_loss_maps(visible, thermal, inputs, False)["visible"].astype(np.float32)
        gains.append(np.median(inputs.first / np.maximum(reference, 1)))
    assert gains[1] == pytest.approx(gains[0], rel=0.03)
