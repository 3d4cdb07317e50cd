"""The folded, tiled CDFFusion against its layer-by-layer form, and the behavior of the bundled weights."""

import numpy as np
import pytest
import torch

import fusion
from benchmarks.literal import run_unfolded_cdffusion
from fusion import hub
from fusion.io.discovery import find_scenes
from fusion.models import tiling
from fusion.models.cdffusion import decomposition
from fusion.models.cdffusion.decomposition import Decomposition
from fusion.models.cdffusion.network import CDFFusion, SobelBlock
from fusion.ops.color import rgb_to_gray
from fusion.registry import NIGHT
from fusion.tasks.night.inputs import read_pair
from fusion.tasks.night.spec import LOSS_WEIGHTS, PAPER
from tests.images import compute_difference, convert_to_gray, list_example_files, load_small_pair

WEIGHT_VALUES = [8, 0.5, 6, 40, 30]


def reconstruct_thermal(network, thermal):
    with torch.no_grad():
        return 255 * network.infrared(torch.from_numpy(thermal)[None, None] / 255)[0, 0].numpy()


@pytest.mark.slow
@pytest.mark.parametrize(("plain_encoder", "max_cached_pixels"), [(False, 0), (False, 10**6), (True, 10**6)])
def test_folded_tiled_inference_matches_unfolded_network(monkeypatch, plain_encoder, max_cached_pixels):
    monkeypatch.setattr(tiling, "CPU_TILE_SIZE", 32)
    monkeypatch.setattr(decomposition, "SECTION_SIZE", 88)
    monkeypatch.setattr(decomposition, "MAX_CACHED_PIXELS", max_cached_pixels)
    network = CDFFusion(LOSS_WEIGHTS, plain_encoder=True) if plain_encoder else hub.load_torch_network(PAPER)
    luma, thermal = map(rgb_to_gray, load_small_pair(NIGHT, 200, 136))
    tiled = Decomposition(network, luma, thermal)
    planes = (tiled.fuse(WEIGHT_VALUES), tiled.reflectance, tiled.illumination, reconstruct_thermal(network, thermal))
    for actual, expected in zip(planes, run_unfolded_cdffusion(network, luma, thermal, WEIGHT_VALUES), strict=True):
        assert compute_difference(actual, expected).max() < 1


def test_sobel_branch_responds_to_step_edge():
    block = SobelBlock(1, 1, stride=1).requires_grad_(False)
    for parameter in block.parameters():
        parameter.zero_()
    block.entry.weight[0, 0, 1, 1] = 1
    block.edges.weight[0, 0] = 1
    step = (torch.arange(8) >= 4).float().expand(1, 1, 8, 8)
    assert block(step)[0, 0, 3].tolist() == [0, 0, 0, 1, 2, 1, 1, 1]


@pytest.mark.slow
def test_changing_settings_does_not_rerun_encoders():
    scene = fusion.prepare_night(*load_small_pair(NIGHT), model="paper")
    before = scene.fuse().image
    calls = []
    with (
        scene.model.visible.encoder.register_forward_hook(lambda *_: calls.append("visible")),
        scene.model.infrared.encoder.register_forward_hook(lambda *_: calls.append("infrared")),
    ):
        after = scene.fuse({"infrared": 32}, brightness=1.2, remove_cast=True).image
    assert not calls
    assert compute_difference(before, after).mean() > 3


def test_options_apply_without_rerunning_fusion_network(monkeypatch):
    scene = fusion.prepare_night(*load_small_pair(NIGHT), model="paper")
    scene.fuse()
    monkeypatch.setattr(CDFFusion, "forward", None)
    darker, default, brighter = (convert_to_gray(scene.fuse(brightness=value).image).mean() for value in (0.7, 1, 1.5))
    assert darker + 5 < default < brighter - 5
    assert np.ptp(scene.fuse(remove_cast=True).image, axis=2).mean() < 0.7 * np.ptp(scene.fuse().image, axis=2).mean()


@pytest.mark.slow
@pytest.mark.parametrize("data_set", ["rendered", "real"])
def test_rid_net_reconstructs_both_sources_above_30_db(request, data_set):
    pairs = list_example_files(NIGHT)
    if data_set == "real":
        directory = request.getfixturevalue("data") / "night/test/llvip"
        pairs = [scene.files for scene in find_scenes([directory], NIGHT.roles).scenes[::11]]
    network = hub.load_torch_network(PAPER)
    for pair in pairs:
        luma, thermal = map(rgb_to_gray, read_pair(*pair)[:2])
        components = Decomposition(network, luma, thermal)
        for reconstruction, source in (
            (components.reflectance / 255 * components.illumination, luma),
            (reconstruct_thermal(network, thermal), thermal),
        ):
            assert np.mean(compute_difference(reconstruction, source) ** 2) < 255**2 / 1000
