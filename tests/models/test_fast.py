"""The fast network's Numba backend against its PyTorch reference."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st

from fusion import InputError, hub
from fusion.hub.serialization import to_arrays
from fusion.models.fast._numba_network import NumbaNetwork
from fusion.models.fast.blend import compress_highlights
from fusion.models.fast.features import FastInputs
from fusion.models.fast.network import FastNetwork
from fusion.ops.color import MAX_OUTPUT_LEVEL
from fusion.registry import NIGHT, POLARIZATION
from fusion.tasks.night.spec import LOSS_WEIGHTS
from tests.images import compute_difference, for_each_task, generate_noise


@pytest.mark.slow
@for_each_task
@given(height=st.integers(16, 300), width=st.integers(16, 2200), seed=st.integers(0, 99))
@example(height=1024, width=1280, seed=0)
@example(height=3001, width=16, seed=0)
def test_numba_luma_matches_reference_for_bundled_weights(task, height, width, seed):
    reference = hub.load_torch_network(task.get_model("fast"))
    backend = hub.load_inference_network(task.get_model("fast"), None)
    rng = np.random.default_rng(seed)
    auxiliary_features = rng.random(reference.architecture["hints"])
    first = generate_noise(seed, height, width)
    second = generate_noise(seed + 1, height, width)
    inputs = FastInputs.from_planes(first, second, auxiliary_features)
    loss_weights = [spec.low * (spec.high / spec.low) ** rng.random() for spec in reference.parameter_specs]
    difference = compute_difference(backend.fuse(inputs, loss_weights), reference.fuse(inputs, loss_weights))
    assert difference.max() <= 1
    assert difference.mean() < 0.01


@given(st.tuples(*[st.integers(1, 11)] * 3), st.integers(2, 40), st.integers(2, 40))
def test_numba_coefficients_match_reference_for_any_architecture(widths, height, width):
    torch.manual_seed(0)
    reference = FastNetwork(LOSS_WEIGHTS, 1, widths).requires_grad_(False)
    for parameter in reference.parameters():
        parameter.normal_(0, 0.15)
    backend = NumbaNetwork(LOSS_WEIGHTS, to_arrays(reference.state_dict()), 1, widths)
    features = torch.randn(14, height, width)
    expected = reference(features[None], torch.full((1, 5), 3.0))[0]
    assert np.allclose(backend.forward(features.numpy(), [3] * 5), expected, atol=1e-4)


def test_wrong_feature_count_raises_input_error():
    inputs = FastInputs.from_planes(generate_noise(0, 16, 16), generate_noise(1, 16, 16), [0] * 5)
    assert hub.load_inference_network(NIGHT.get_model("fast"), None).fuse(inputs, [2] * 5).shape == (16, 16)
    with pytest.raises(InputError, match="must have 15 channels, got 18"):
        hub.load_inference_network(POLARIZATION.get_model("fast"), None).fuse(inputs, [2] * 3)


@pytest.mark.slow
def test_kernels_compile_without_cache_directory():
    script = "from fusion.ops import _kernels; assert _kernels.mirror_index(5, 4) == 2"
    environment = os.environ | {"NUMBA_CACHE_LOCATOR_CLASSES": "ZipCacheLocator"}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)


def test_highlight_compression_preserves_midtones_and_bounds_output():
    luma = torch.linspace(0, 3, 301)
    compressed = compress_highlights(luma)
    assert torch.equal(compressed[:80], luma[:80])
    assert (compressed.diff() >= 0).all()
    assert compressed.max().item() == pytest.approx(MAX_OUTPUT_LEVEL / 255)
