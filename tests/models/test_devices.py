"""The code that runs on a GPU, checked without one: on the meta device, under the compiler, and on the CPU."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch

import fusion
from fusion import hub
from fusion.registry import NIGHT, POLARIZATION
from fusion.tasks import device_fusion
from tests.images import compute_difference, for_each_task, load_small_pair, requires_cuda
from tests.models.device_checks import record_host_transfers
from tests.models.test_fast_modules import for_each_blend_model

BATCH_FUNCTIONS = {NIGHT: fusion.fuse_night_batch, POLARIZATION: fusion.fuse_polarization_batch}
ALL_STAGES_OPTIONS = {
    NIGHT: {"loss_weights": {"ssim": 4}, "remove_cast": True, "black_hot": True, "thermal_range": (9, 200)},
    POLARIZATION: {"loss_weights": {"ssim": 4}, "encoding": "linear"},
}
TORCH_DEVICES = ["cpu:0", pytest.param("cuda", marks=requires_cuda)]
"""Any name but "cpu" selects the PyTorch network."""


def load_batch(task, device, width=51, height=37):
    return [torch.from_numpy(np.stack([image] * 2)).to(device) for image in load_small_pair(task, width, height)]


@pytest.mark.parametrize(
    "operation",
    [
        lambda tensor: tensor[torch.arange(2)],
        lambda tensor: tensor + torch.ones(2).to(tensor.device),
        lambda tensor: tensor + tensor.new_tensor([1, 2]),
        lambda tensor: tensor + torch.tensor([1, 2], device=tensor.device),
    ],
)
def test_recorder_finds_host_transfer(operation):
    tensor = torch.ones(2, device="meta")
    with record_host_transfers() as transfers:
        operation(tensor)
    assert transfers


@pytest.mark.slow
@for_each_task
@for_each_blend_model
def test_batch_call_has_no_host_transfer(task, model, monkeypatch):
    network = copy.deepcopy(hub.load_torch_network(task.get_model(model))).to("meta")
    monkeypatch.setattr(hub, "load_torch_network", lambda *arguments: network)
    batch = load_batch(task, "meta")
    with record_host_transfers() as transfers:
        assert BATCH_FUNCTIONS[task](*batch, model=model, **ALL_STAGES_OPTIONS[task]).is_meta
    assert transfers == []


@pytest.mark.slow
@pytest.mark.parametrize(("task", "model"), [(NIGHT, "quality"), (POLARIZATION, "fast")])
def test_batch_call_compiles_as_one_graph(task, model):
    # These two models include every operation of the other two.
    batch = load_batch(task, "cpu")
    compiled = torch.compile(BATCH_FUNCTIONS[task], fullgraph=True, backend="eager")
    options = ALL_STAGES_OPTIONS[task] | {"model": model}
    assert torch.equal(compiled(*batch, **options), BATCH_FUNCTIONS[task](*batch, **options))


@requires_cuda
@for_each_task
@for_each_blend_model
def test_cuda_batch_call_does_not_synchronize_and_matches_compiled_call(task, model):
    batch = load_batch(task, "cuda", 333, 251)
    fuse_batch = BATCH_FUNCTIONS[task]
    options = ALL_STAGES_OPTIONS[task] | {"model": model}
    torch.compiler.reset()
    compiled = torch.compile(fuse_batch, fullgraph=True)(*batch, **options)
    torch.cuda.set_sync_debug_mode("error")
    try:
        fused = fuse_batch(*batch, **options)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert (fused.float() - compiled).abs().mean() < 0.5


@for_each_task
@for_each_blend_model
@pytest.mark.parametrize("device", TORCH_DEVICES)
@pytest.mark.parametrize("is_masked", [False, True])
def test_scene_on_device_matches_cpu_backend(task, model, device, is_masked):
    pair = load_small_pair(task, 75, 49)
    options = {"thermal_range": (9, 200)} if task is NIGHT and is_masked else {}
    valid_mask = np.tri(49, 75, dtype=bool) if is_masked else None
    actual, expected = (
        replace(task.prepare_scene(*pair, model=model, device=name, **options), valid_mask=valid_mask).fuse({"ssim": 4})
        for name in (device, "cpu")
    )
    assert not actual.scene.has_cpu_backend
    assert list(actual.views) == list(expected.views)
    for name in {"fused", "enhanced", "denoised"} & set(expected.views):
        assert actual.views[name].shape == expected.views[name].shape
        assert compute_difference(actual.views[name], expected.views[name]).mean() < 0.3, name


@pytest.mark.parametrize(
    ("task", "options"), [(NIGHT, {"remove_cast": True, "brightness": 1.2}), (POLARIZATION, {"denoise": 1})]
)
@pytest.mark.parametrize("device", TORCH_DEVICES)
@pytest.mark.parametrize("source_of_statistics", ["pair", "valid pixels", "other frame"])
def test_paper_scene_with_module_matches_tiles(task, options, device, source_of_statistics, monkeypatch):
    def fuse_pair(device_name):
        scene = task.prepare_scene(*load_small_pair(task, 75, 49), model="paper", device=device_name)
        if source_of_statistics == "valid pixels":
            scene = replace(scene, valid_mask=np.tri(49, 75, dtype=bool))
        if source_of_statistics == "other frame":
            other_frame = replace(scene, first=255 - scene.first, second=scene.second // 4)
            scene.set_statistics(other_frame.estimate_statistics(options))
        return scene.fuse({"ssim": 4}, **options)

    expected = fuse_pair("cpu")
    if device != "cuda":
        monkeypatch.setattr(device_fusion, "requires_tiles", lambda scene: False)
    actual = fuse_pair(device)
    assert "luma" not in actual.scene._cache
    assert list(actual.views) == list(expected.views)
    for name in {"fused", "enhanced", "reflectance", "illumination", "mask"} & set(expected.views):
        assert compute_difference(actual.views[name], expected.views[name]).mean() < 0.3, name
    assert actual.losses == pytest.approx(expected.losses, rel=0.02)


def test_paper_scene_uses_tiles_on_cpu_and_above_pixel_limit(monkeypatch):
    scene = NIGHT.prepare_scene(*load_small_pair(NIGHT, 75, 49), model="paper")
    assert device_fusion.requires_tiles(scene)
    scene.model = copy.deepcopy(scene.model).to("meta")
    assert not device_fusion.requires_tiles(scene)
    monkeypatch.setattr(device_fusion, "MAX_UNTILED_PIXELS", 75 * 49 - 1)
    assert device_fusion.requires_tiles(scene)


@pytest.mark.parametrize(
    ("task", "stream_class"), [(NIGHT, fusion.NightStream), (POLARIZATION, fusion.PolarizationStream)]
)
@pytest.mark.parametrize("device", TORCH_DEVICES)
def test_stream_on_device_applies_smoothed_statistics(task, stream_class, device):
    first, second = load_small_pair(task, 75, 49)
    streams = stream_class(device=device), stream_class()
    for index, gain in enumerate((1, 0.9, 0.8)):
        frame = [(image * gain).astype(np.uint8) for image in (first, second)]
        actual, expected = (stream.fuse_frame(*frame, timestamp=index / 25).image for stream in streams)
        assert compute_difference(actual, expected).mean() < 0.3
