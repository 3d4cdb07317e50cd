"""`fusion.load_module` as an ordinary PyTorch module."""

import copy
import json

import pytest
import torch

import fusion
from fusion import hub
from fusion.registry import NIGHT, POLARIZATION
from tests.images import compute_difference, for_each_model, for_each_task, load_small_pair
from tests.models.test_fast_modules import DEVICES, convert_to_image, convert_to_tensor


def load_sources(task, device="cpu"):
    """Return a small pair as arrays and as tensors. The second image is dim, so that it is stretched."""
    first, second = load_small_pair(task, 51, 37)
    pair = first, second // 2
    return pair, [convert_to_tensor(image).to(device) for image in pair]


@for_each_task
@for_each_model
@pytest.mark.parametrize("device", DEVICES)
def test_module_matches_fusion_function_and_has_gradients(task, model, device):
    pair, sources = load_sources(task, device)
    module = fusion.load_module(task.name, model).to(device)
    ssim = torch.tensor(4.0, requires_grad=True)
    fused = module(*(source.requires_grad_() for source in sources), loss_weights={"ssim": ssim})
    expected = task.prepare_scene(*pair, model=model, align="resize").fuse({"ssim": 4}).image
    assert compute_difference(convert_to_image(fused[0].detach()), expected).mean() < 0.5

    fused.square().mean().backward()
    unused = ("illumination", "infrared.decoder")  # CDFFusion needs these only in its first training stage.
    parameters = [tensor for name, tensor in module.named_parameters() if not any(part in name for part in unused)]
    assert all(tensor.grad.isfinite().all() for tensor in (*sources, ssim, *parameters))
    assert all(tensor.grad.any() for tensor in (*sources, ssim))


@for_each_task
@for_each_model
@pytest.mark.parametrize("device", DEVICES)
@torch.no_grad()
def test_other_precisions_give_similar_results(task, model, device):
    _, sources = load_sources(task, device)
    module = fusion.load_module(task.name, model).to(device)
    expected = module(*sources)
    with torch.autocast(device, torch.bfloat16):
        assert (module(*sources) - expected).abs().mean() < 2 / 255
    for dtype in (torch.float64, torch.float16):
        fused = copy.deepcopy(module).to(dtype)(*(source.to(dtype) for source in sources))
        assert fused.dtype == dtype
        assert (fused - expected).abs().mean() < 1 / 255


def test_each_form_of_loss_weights_applies_per_image():
    sources = [source.expand(2, -1, -1, -1) for source in load_sources(NIGHT)[1]]
    module = fusion.load_module("night")
    fused = module(*sources, {"infrared": torch.tensor([0.5, 16])})
    assert torch.equal(fused, module(*sources, torch.tensor([[2, 0.5, 6, 10, 30], [2, 16, 6, 10, 30]])))
    assert torch.equal(fused[1], module(*sources, {"infrared": 16})[1])
    assert not torch.equal(fused[0], fused[1])


@pytest.mark.parametrize(("task", "model"), [(NIGHT, "quality"), (POLARIZATION, "paper")])
def test_trained_module_is_saved_with_its_terms_and_leaves_bundled_model_unchanged(task, model, tmp_path):
    pair, sources = load_sources(task)

    def fuse_pair(weights=None):
        return task.prepare_scene(*pair, model=model, weights=weights, align="resize").fuse().image

    original = fuse_pair()
    module = fusion.load_module(task.name, model)
    module(*sources).mean().backward()
    torch.optim.Adam(module.parameters(), 3e-3).step()
    module.save_weights(tmp_path)
    assert compute_difference(fuse_pair(tmp_path), convert_to_image(module(*sources)[0].detach())).mean() < 0.5
    assert fuse_pair(tmp_path).mean() < original.mean() - 1
    bundled_state = hub.load_torch_network(task.get_model(model)).state_dict()
    assert not all(map(torch.equal, bundled_state.values(), module.network.state_dict().values()))
    saved, bundled = (
        json.loads((directory / module.model_spec.key / hub.CONFIG_FILE).read_text())["training"]
        for directory in (tmp_path, hub.BUNDLED_DIRECTORY)
    )
    assert saved["sources"] == bundled["sources"]
    assert "scores" not in saved


def test_diverged_module_is_not_saved(tmp_path):
    module = fusion.load_module("night")
    module.network.head.bias.data[0] = torch.nan
    with pytest.raises(fusion.InputError, match=r"head\.bias contains NaN"):
        module.save_weights(tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("task", "keywords", "message"),
    [
        ("day", {}, "unknown task 'day'"),
        ("night", {"loss_weights": {"heat": 1}}, "unknown setting 'heat'"),
        ("night", {"loss_weights": {"heat": torch.ones(1)}}, "unknown setting 'heat'"),
        ("night", {"loss_weights": {"ssim": 0}}, "ssim must be between"),
        ("night", {"loss_weights": {"ssim": torch.ones(3)}}, "ssim must be a tensor of 1 or 2 values"),
        ("night", {"loss_weights": [1, 2]}, "must map names to numbers"),
        ("night", {"denoise": 1}, "unknown setting 'denoise'"),
        ("night", {"brightnes": 1}, "unknown keyword 'brightnes'"),
        ("polar", {"labels": torch.zeros(2, 4, 4)}, "only SGPF-GAN accepts labels"),
    ],
)
def test_invalid_argument_raises_input_error(task, keywords, message):
    with pytest.raises(fusion.InputError, match=message):
        fusion.load_module(task)(torch.zeros(2, 3, 16, 16), torch.zeros(2, 1, 16, 16), **keywords)
