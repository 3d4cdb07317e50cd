"""The denoiser's CPU backend against its PyTorch reference, its tiling, and the quality scenes around it."""

from dataclasses import replace
from functools import cache
from unittest import mock

import cv2
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import example, given
from hypothesis import strategies as st

import fusion
from fusion import hub
from fusion.hub.serialization import to_arrays
from fusion.models.denoiser import inference
from fusion.models.denoiser._numba_network import NumbaDenoiser
from fusion.models.denoiser.network import Denoiser
from fusion.models.denoiser.pyramid import remove_noise
from fusion.models.fast._numba_layers import Convolution, WinogradConvolution
from fusion.models.fast.layers import LayerSpec
from fusion.ops.exposure import enhance_luma
from fusion.registry import NIGHT
from fusion.tasks.night.preprocessing import build_fast_inputs
from tests.compatibility.cases import RELEASED_WEIGHTS_DIRECTORY
from tests.images import compute_difference, for_each_task, generate_noise, load_small_pair

pytestmark = pytest.mark.slow


@cache
def create_denoisers(channel_count):
    """Return a random `Denoiser` and its CPU backend. Its weights are doubled, so that distant pixels matter."""
    widths = (6, 9, 7)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(channel_count)
        reference = Denoiser(channel_count, widths).requires_grad_(False)
    for parameter in reference.parameters():
        parameter *= 2
    tensors = to_arrays(reference.state_dict(prefix="denoiser."))
    return reference, NumbaDenoiser(tensors, channel_count, widths)


def convert_to_tensor(image):
    return torch.from_numpy(np.atleast_3d(image)).permute(2, 0, 1)[None].float()


def add_noise(image, deviation):
    return np.random.default_rng(0).normal(image, deviation).round().clip(0, 255).astype(np.uint8)


@given(
    shape=st.tuples(st.integers(1, 9), st.integers(1, 14), st.integers(1, 90)),
    out_channels=st.integers(1, 9),
    geometry=st.sampled_from([(1, 1), (3, 1), (3, 2)]),
)
def test_convolutions_match_pytorch(shape, out_channels, geometry):
    rng = np.random.default_rng(0)
    layer = LayerSpec(shape[0], out_channels, *geometry)
    features, weight, bias = (
        rng.standard_normal(size, np.float32) for size in (shape, layer.weight_shape, out_channels)
    )
    padded = F.pad(torch.from_numpy(features), [layer.kernel_size // 2 * layer.dilation] * 4, "replicate")
    expected = F.conv2d(padded, torch.from_numpy(weight), torch.from_numpy(bias), dilation=layer.dilation).relu()
    assert np.allclose(Convolution.from_weights(layer, weight, bias)(features), expected, atol=1e-4)
    if geometry == (3, 1):
        assert np.allclose(WinogradConvolution.from_weights(weight, bias)(features), expected, atol=1e-3)


@pytest.mark.parametrize(("channel_count", "channel_shape"), [(3, (3,)), (3, ()), (1, ())])
@given(height=st.integers(16, 100), width=st.integers(16, 100), strength=st.floats(0, 2))
@example(height=64, width=32, strength=2)
@example(height=700, width=500, strength=1)
def test_cpu_backend_matches_reference(channel_count, channel_shape, height, width, strength):
    reference, backend = create_denoisers(channel_count)
    image = generate_noise(0, height, width, *channel_shape)
    guide = generate_noise(1, height, width)
    expected = reference(convert_to_tensor(image), convert_to_tensor(guide), strength)
    for denoiser in (reference, backend):
        actual = remove_noise(image, inference.predict_noise_logits(denoiser, image, guide), strength)
        assert (actual.shape, actual.dtype) == (image.shape, np.float32)
        assert (convert_to_tensor(actual) - expected).abs().max() < 0.05


@pytest.mark.parametrize("backend_index", [0, 1], ids=["pytorch", "numba"])
@pytest.mark.parametrize(("shape", "tile_size"), [((333, 401), 128), ((17, 4000), 160), ((3001, 16), 96)])
def test_tiled_logits_equal_untiled_and_the_margin_is_minimal(monkeypatch, backend_index, shape, tile_size):
    arguments = create_denoisers(3)[backend_index], generate_noise(0, *shape, 3), generate_noise(1, *shape)
    expected = inference.predict_noise_logits(*arguments)

    def compute_max_error():
        actual = inference.predict_noise_logits(*arguments, tile_size)
        return max(np.abs(tiled - untiled).max() for tiled, untiled in zip(actual, expected, strict=True))

    assert compute_max_error() < 2e-4
    monkeypatch.setattr(inference, "TILE_MARGIN", inference.TILE_MARGIN - inference.SIZE_MULTIPLE)
    assert compute_max_error() > 2e-4


def test_extreme_logits_give_finite_result():
    image = generate_noise(0, 32, 32)
    logits = inference.predict_noise_logits(create_denoisers(1)[1], image, image)
    kept, removed = (remove_noise(image, [np.full_like(maps, value) for maps in logits], 2) for value in (-1e4, 1e4))
    assert np.array_equal(kept, image)
    assert np.allclose(removed, image.mean(), atol=0.01)


@pytest.mark.parametrize("channel_shape", [(3,), ()])
def test_float_luma_is_not_rounded_before_the_gain(channel_shape):
    ramp = np.linspace(2, 6, 256, dtype=np.float32).reshape(16, 16)
    visible = np.dstack([ramp] * 3) if channel_shape else ramp
    assert np.diff(enhance_luma(visible, 7).ravel().astype(int)).max() == 1


def test_float_visible_image_requires_gain():
    visible, thermal = load_small_pair(NIGHT)
    with pytest.raises(fusion.InputError, match=r"statistics\.gain must be given .* float32"):
        build_fast_inputs(visible.astype(np.float32), thermal)


@for_each_task
def test_denoiser_network_runs_once_per_scene(task):
    scene = task.prepare_scene(*load_small_pair(task), model="quality")
    denoiser = scene.model.denoiser
    with mock.patch.object(denoiser, "predict_tile_logits", wraps=denoiser.predict_tile_logits) as predict:
        for parameter in scene.model_spec.parameter_specs:
            scene.fuse(**task.split_settings({parameter.name: parameter.high}))
    assert predict.call_count == 1


@for_each_task
def test_denoise_strength_reduces_noise_and_zero_disables_it(task):
    noisy_index = 0 if task is NIGHT else 1
    pair = [cv2.GaussianBlur(image, (0, 0), 2) for image in load_small_pair(task, 320, 256)]
    clean = pair[noisy_index]
    pair[noisy_index] = add_noise(clean, 4)
    scene = task.prepare_scene(*pair, model="quality")
    scene = replace(scene, first=pair[0], second=pair[1])
    views = [scene.fuse(denoise=strength).views["denoised"] for strength in (0, 0.5, 1, 2)]
    changes = [compute_difference(view, pair[noisy_index]).mean() for view in views]
    assert 0 == changes[0] < changes[1] < changes[2] < changes[3]
    assert compute_difference(views[2], clean).mean() < 0.9 * compute_difference(views[0], clean).mean()


@for_each_task
def test_scene_gives_same_image_with_pytorch_network(task):
    scene = task.prepare_scene(*load_small_pair(task), model="quality")
    actual = replace(scene, model=hub.load_torch_network(scene.model_spec)).fuse().image
    assert compute_difference(actual, scene.fuse().image).mean() < 0.02


def test_fuse_night_passes_denoise_only_to_the_quality_model():
    pair = load_small_pair(NIGHT)
    assert fusion.fuse_night(*pair, model="quality").settings["denoise"] == 1
    assert fusion.fuse_night(*pair, model="quality", denoise=0).settings["denoise"] == 0
    with pytest.raises(fusion.InputError, match="'denoise'"):
        fusion.fuse_night(*pair, denoise=1)


@for_each_task
def test_weights_of_0_4_1_report_the_missing_quality_model(task):
    with pytest.raises(fusion.InputError, match=f"released-weights: contains no {task.name}-quality model"):
        task.prepare_scene(*load_small_pair(task), model="quality", weights=RELEASED_WEIGHTS_DIRECTORY)
