"""The regions that the artifact metrics measure, and the metrics of each task."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fusion
from fusion import metrics
from fusion.registry import NIGHT
from tests.images import convert_to_gray, generate_noise, load_small_pair


def test_functions_equal_named_metrics():
    visible, infrared = load_small_pair(NIGHT)
    fused = np.maximum(visible, np.atleast_3d(infrared))
    fused_gray, visible_gray, infrared = (convert_to_gray(x).astype(np.uint8) for x in (fused, visible, infrared))
    expected = {
        "mottle": metrics.mottle(fused_gray, visible_gray, infrared),
        "chroma_mottle": metrics.chroma_mottle(fused, visible, infrared),
        "warm_white_%": metrics.warm_white(fused_gray, infrared),
        "warm_detail": metrics.warm_detail(fused_gray, visible_gray, infrared),
    }
    assert metrics.score_night(fused, visible, infrared, measures=list(expected)) == expected
    assert metrics.score_polarization(fused, visible, infrared)["mottle"] == metrics.mottle(
        fused_gray, visible_gray, None
    )


@given(seed=st.integers(0, 999))
def test_flat_region_depends_on_infrared_but_not_on_dolp(seed):
    """The result is noisy in the left half. The first source is flat only there, and the second only on the right."""
    is_left = np.indices((64, 192))[1] < 96
    stripes = np.tile(np.repeat(np.uint8([0, 1]), 12), (64, 8))
    fused = np.where(is_left, generate_noise(seed, 64, 192), 128).astype(np.uint8)
    sources = 20 * stripes * ~is_left, 200 * stripes * is_left
    assert metrics.score_night(fused, *sources, measures="mottle", align="resize")["mottle"] < 1e-3
    assert metrics.score_polarization(fused, *sources, measures="mottle")["mottle"] > 5


@pytest.mark.parametrize("name", ["chroma_mottle", "warm_white_%", "warm_detail"])
def test_polarization_rejects_night_metric(name):
    image = generate_noise(0, 64, 64)
    assert name not in metrics.score_polarization(image, image, image)
    with pytest.raises(fusion.InputError, match="for polarization fusion; expected one of"):
        metrics.score_polarization(image, image, image, measures=[name])
