"""SGPF-GAN's layers, tiled inference, segmentation and feathering."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import fusion
from fusion import hub
from fusion.models import tiling
from fusion.models.sgpf_gan import guidance
from fusion.models.sgpf_gan.guidance import Guidance, run_generator
from fusion.models.sgpf_gan.network import DenseConv, Generator, HAConv, StandardConv, apply_instance_norm
from fusion.models.sgpf_gan.regions import feather_mask, segment_regions
from fusion.ops.color import rgb_to_gray
from fusion.registry import POLARIZATION
from fusion.tasks.polarization.spec import PAPER, PAPER_LOSS_WEIGHTS
from tests.images import compute_difference, load_small_pair


@pytest.mark.parametrize("ha_conv", [True, False])
def test_layer_types_and_shapes_match_paper(ha_conv):
    network = Generator(PAPER_LOSS_WEIGHTS, ha_conv)
    expected_classes = {network.foreground: HAConv if ha_conv else StandardConv, network.background: StandardConv}
    for stream, layer_class in expected_classes.items():
        assert {type(layer) for layer in stream.layers} == {layer_class}
        shapes = [conv.weight.shape[:3] for conv in (*(layer.conv for layer in stream.layers), stream.head)]
        assert shapes == [(16, 2, 5), (16, 16, 3), (16, 32, 3), (16, 48, 3), (1, 64, 1)]


def test_dense_convolution_and_instance_norm_match_pytorch():
    inputs = torch.rand(3, 2, 4, 9, 7, generator=torch.Generator().manual_seed(0)).unbind()
    layer = DenseConv(12, 5, 3)
    expected = F.conv2d(torch.cat(inputs, dim=1), layer.weight, layer.bias, padding=1)
    assert torch.allclose(layer(inputs), expected, atol=1e-5)
    assert torch.allclose(apply_instance_norm(inputs[0], None), F.instance_norm(inputs[0], eps=1e-3), atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("tile_size", [21, 48])
def test_tiled_inference_matches_untiled_inference(monkeypatch, tile_size):
    network = hub.load_torch_network(PAPER)
    pair = Guidance.from_planes(*map(rgb_to_gray, load_small_pair(POLARIZATION)))
    assert 0.05 < pair.render_mask().mean() / 255 < 0.95
    monkeypatch.setattr(tiling, "CPU_TILE_SIZE", tile_size)
    tiled = run_generator(network, pair.planes, [1, 4, 0.6])
    monkeypatch.setattr(guidance, "_run_stream_in_tiles", lambda stream, *inputs: stream(*inputs))
    assert compute_difference(tiled, run_generator(network, pair.planes, [1, 4, 0.6])).max() <= 1


def test_all_zero_tiles_have_one_key_per_geometry(monkeypatch):
    monkeypatch.setattr(tiling, "CPU_TILE_SIZE", 20)
    sources = torch.zeros(1, 2, 200, 200)
    sources[..., 90, 90] = 1
    assert len(set(guidance._compute_tile_keys(sources))) == 9 + 1


def test_segmentation_splits_at_edges_and_not_in_gradients():
    s0 = np.tile(np.linspace(40, 140, 600), (400, 1)).astype(np.uint8)
    dolp = np.zeros_like(s0)
    dolp[101:303, 203:407] = 150
    regions = segment_regions(s0, dolp)
    assert ((regions == regions[200, 300]) == (dolp > 0)).mean() > 0.995
    assert ((regions == regions[0, 0]) == (dolp == 0)).mean() > 0.95


def test_feathering_is_narrow_at_an_edge_and_wide_elsewhere():
    constant = np.full((200, 200), 100, np.uint8)
    mask = np.tile(np.arange(200) >= 100, (200, 1))

    def compute_transition_width(s0):
        return np.isin(feather_mask(mask, s0, constant)[0], range(25, 230)).sum()

    assert compute_transition_width(constant) > 15
    assert compute_transition_width(constant + 80 * mask.view(np.uint8)) < 5


@pytest.mark.parametrize(("s0_level", "dolp_level"), [(60, 60), (200, 20), (30, 180)])
def test_transition_between_streams_is_smooth(s0_level, dolp_level):
    s0, dolp = (np.full((200, 200), level, np.uint8) for level in (s0_level, dolp_level))
    mask = np.indices((200, 200))[1] >= 100
    pair = Guidance(s0, dolp, mask.astype(np.int32), np.array([0.0, 1]), feather_mask(mask, s0, dolp))
    row = run_generator(hub.load_torch_network(PAPER), pair.planes, [1, 1.33, 0.6])[100].astype(int)
    low, high = sorted(row[[20, -20]])
    assert low - 2 <= row.min() <= row.max() <= high + 2
    assert np.abs(np.diff(row)).max() <= 2 + (high - low) / 12


@pytest.mark.slow
def test_changing_loss_weights_does_not_rerun_piqd(monkeypatch):
    scene = fusion.prepare_polarization(*load_small_pair(POLARIZATION), model="paper")
    before = scene.fuse()
    monkeypatch.delattr(Guidance, "from_planes")
    assert before.settings["denoise"] == 0
    assert compute_difference(before.image, scene.fuse({"dolp": 9}).image).mean() > 3
