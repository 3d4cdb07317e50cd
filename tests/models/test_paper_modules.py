"""Test both paper models' PyTorch modules, and compare tiled inference with their outputs."""

import copy
from pkgutil import resolve_name

import numpy as np
import pytest
import torch

from fusion import hub
from fusion.errors import InputError
from fusion.models import tiling
from fusion.ops.color import rgb_to_gray
from fusion.parameters import get_default_values, resolve_settings
from fusion.registry import NIGHT, POLARIZATION
from tests.images import compute_difference, for_each_task, load_small_pair

NON_DEFAULT_WEIGHTS = {NIGHT: {"infrared": 16, "ssim": 10}, POLARIZATION: {"dolp": 2.4}}


def load_module(task):
    model = task.get_model("paper")
    return resolve_name(model.module_path)(copy.deepcopy(hub.load_torch_network(model)))


def convert_to_batch(*images):
    return torch.stack([torch.from_numpy(np.atleast_3d(image)).permute(2, 0, 1) for image in images]) / 255


def convert_to_image(batch):
    return (255 * batch[0]).round().permute(1, 2, 0).squeeze(2).numpy()


def create_arguments(task, batch_size=1):
    pairs = [load_small_pair(task, 45, 34, index) for index in range(batch_size)]
    first, second = (convert_to_batch(*images) for images in zip(*pairs, strict=True))
    loss_weights = torch.tensor([get_default_values(task.get_model("paper").loss_weights)] * batch_size)
    return {"first": first, "second": second, "loss_weights": loss_weights}


def fuse_with_module(task, scene, loss_weights, **options):
    weight_values = list(resolve_settings(scene.model.parameter_specs, loss_weights).values())
    first, second = map(convert_to_batch, (scene.first, scene.second))
    return convert_to_image(load_module(task)(first, second, torch.tensor([weight_values]), **options))


@pytest.mark.slow
@pytest.mark.parametrize(("size", "is_gray"), [((161, 123), False), ((96, 64), True), ((16, 17), False)])
@pytest.mark.parametrize(
    ("task", "options"),
    [
        pytest.param(NIGHT, {}, id="night"),
        pytest.param(NIGHT, {"brightness": 1.4, "remove_cast": True}, id="night-brighter-no-cast"),
        pytest.param(NIGHT, {"brightness": 0.6}, id="night-darker"),
        pytest.param(POLARIZATION, {}, id="polarization"),
        pytest.param(POLARIZATION, {"denoise": 1}, id="polarization-denoised"),
    ],
)
def test_tiled_scene_matches_module(monkeypatch, task, options, size, is_gray):
    monkeypatch.setattr(tiling, "CPU_TILE_SIZE", 64)
    first, second = load_small_pair(task, *size)
    scene = task.prepare_scene(rgb_to_gray(first) if is_gray else first, second, model="paper")
    expected = fuse_with_module(task, scene, NON_DEFAULT_WEIGHTS[task], **options)
    actual = scene.fuse(NON_DEFAULT_WEIGHTS[task], **options).image
    assert actual.shape == expected.shape
    assert compute_difference(actual, expected).mean() < 1


@pytest.mark.slow
def test_scene_matches_module_with_label_map():
    pair = load_small_pair(POLARIZATION, 160, 120)
    labels = (np.indices((60, 80))[1] // 20 * 50).astype(np.uint8)
    scene = POLARIZATION.prepare_scene(*pair, model="paper", labels=labels)
    actual = scene.fuse().image
    labeled = fuse_with_module(POLARIZATION, scene, {}, labels=torch.from_numpy(labels).long()[None] - 1)
    assert compute_difference(actual, labeled).mean() < 0.1
    assert compute_difference(actual, fuse_with_module(POLARIZATION, scene, {})).mean() > 1


@for_each_task
def test_batch_matches_single_images(task):
    module = load_module(task)
    arguments = create_arguments(task, batch_size=2)
    arguments["loss_weights"][1, 1] *= 4
    batch = module(**arguments)
    assert batch.shape == arguments["first"].shape
    assert batch.dtype == torch.float32
    for index in range(2):
        single = module(**{name: tensor[index : index + 1] for name, tensor in arguments.items()})
        assert 255 * (batch[index] - single[0]).abs().mean() < 0.01


@pytest.mark.parametrize(
    ("task", "options"),
    [(NIGHT, {"brightness": 1.2, "remove_cast": True}), (POLARIZATION, {"denoise": 1})],
    ids=["night", "polarization"],
)
def test_gradients_reach_sources_loss_weights_and_parameters(task, options):
    module = load_module(task).requires_grad_()
    arguments = create_arguments(task)
    arguments["first"][..., :8, :8] = 0
    arguments["loss_weights"] *= 2  # The defaults are normalized to 0, where the first layer has no gradient.
    for tensor in arguments.values():
        tensor.requires_grad_()
    module(**arguments, **options).mean().backward()
    for tensor in (*arguments.values(), *module.network.conditioning.parameters()):
        assert tensor.grad.isfinite().all()
        assert tensor.grad.any()


@for_each_task
def test_module_adds_no_state_to_stored_network(task):
    module = load_module(task)
    assert list(module.state_dict()) == [f"network.{key}" for key in module.network.state_dict()]


@pytest.mark.parametrize(
    ("task", "overrides", "message"),
    [
        (NIGHT, {"brightness": 0}, "brightness must be positive"),
        (NIGHT, {"loss_weights": torch.ones(1, 3)}, r"loss_weights must have shape \(1, 5\), got \(1, 3\)"),
        (NIGHT, {"second": torch.ones(1, 1, 20, 20)}, "second must have the size of first"),
        (POLARIZATION, {"denoise": -1}, "denoise must be non-negative"),
        (POLARIZATION, {"loss_weights": [1, 1, 1]}, "loss_weights must be a torch.Tensor, got list"),
        (POLARIZATION, {"labels": np.zeros((1, 8, 8), int)}, "labels must be a torch.Tensor, got ndarray"),
        (POLARIZATION, {"labels": torch.zeros(1, 8, 8)}, "labels must have an integer dtype"),
        (POLARIZATION, {"labels": torch.zeros(8, 8).int()}, "labels must have shape N x H x W"),
        (POLARIZATION, {"labels": torch.zeros(2, 8, 8).int()}, "labels must have the batch size of first, 1, got 2"),
        (POLARIZATION, {"labels": torch.zeros(1, 0, 8).int()}, "labels must have a height and width of at least 1"),
    ],
)
def test_invalid_argument_raises_input_error(task, overrides, message):
    with pytest.raises(InputError, match=message):
        load_module(task)(**create_arguments(task) | overrides)
