"""The public loss modules."""

import copy

import numpy as np
import pytest
import torch

import fusion
from fusion.registry import MODELS, NIGHT, POLARIZATION, get_task
from tests.images import convert_to_gray, load_small_pair

_LOSS_CLASSES = {"night": fusion.losses.NightLoss, "polarization": fusion.losses.PolarizationLoss}
_MODEL_CASES = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)


def convert_to_tensor(image):
    return torch.from_numpy(np.atleast_3d(image).copy()).permute(2, 0, 1)[None] / 255


def load_sources(task, width=67, height=49):
    return [convert_to_tensor(image) for image in load_small_pair(task, width, height)]


@_MODEL_CASES
def test_loss_prefers_the_model_result_and_has_a_gradient(model):
    first, second = load_sources(get_task(model))
    loss_function = copy.deepcopy(_LOSS_CLASSES[model.task_name](model=model.name))
    with torch.no_grad():
        fused = fusion.load_module(model.task_name, model.name)(first, second)
    loss = loss_function(fused.requires_grad_(), first, second)
    loss.backward()
    assert loss.shape == ()
    assert fused.grad.isfinite().all()
    assert fused.grad.abs().sum() > 0
    assert loss < min(loss_function(other, first, second) for other in (1 - fused, fused.flip(3), 0 * fused))


@_MODEL_CASES
def test_terms_equal_those_of_the_result(model):
    task = get_task(model)
    first, second = load_small_pair(task, 67, 49)
    scene = task.prepare_scene(convert_to_gray(first), second, model=model.name)
    result = scene.fuse()
    loss_function = _LOSS_CLASSES[model.task_name](model=model.name)
    targets = loss_function.compute_targets(convert_to_tensor(scene.first), convert_to_tensor(scene.second))
    terms = loss_function.compute_terms(convert_to_tensor(result.image), targets)
    assert {name: terms[name].item() for name in result.losses} == pytest.approx(result.losses, abs=1e-4)


def test_low_dolp_is_stretched_as_for_fusion():
    s0, dolp = load_small_pair(POLARIZATION, 67, 49)
    scene = POLARIZATION.prepare_scene(s0, dolp // 4)
    targets = fusion.losses.PolarizationLoss().compute_targets(convert_to_tensor(s0), convert_to_tensor(dolp // 4))
    assert scene.second.max() > 128
    torch.testing.assert_close(targets["measured_dolp"], convert_to_tensor(scene.second)[0], atol=1.5 / 255, rtol=0)


def test_paper_loss_rejects_a_brightness_that_it_would_cancel():
    with pytest.raises(fusion.InputError, match=r"brightness must be 1 for CDFFusion's loss, .* got 2"):
        fusion.losses.NightLoss(model="paper", brightness=2).compute_targets(*load_sources(NIGHT))


def test_paper_loss_is_linear_in_a_loss_weight():
    visible, infrared = load_sources(NIGHT)
    low, high = (fusion.losses.NightLoss({"infrared": value}, model="paper") for value in (2, 8))
    targets = low.compute_targets(visible, infrared)
    terms = low.compute_terms(visible, targets)
    torch.testing.assert_close(high.compute_terms(visible, targets)["total"], terms["total"] + 6 * terms["infrared"])


def test_fixed_thermal_range_is_not_stretched():
    visible, infrared = load_sources(NIGHT)
    targets = fusion.losses.NightLoss(stretch_thermal=False).compute_targets(visible, infrared / 2)
    torch.testing.assert_close(targets["planes"][:, 2:3], infrared / 2, atol=1 / 255, rtol=0)


def test_loss_is_float32_under_autocast():
    visible, infrared = load_sources(NIGHT)
    fused = visible.bfloat16().requires_grad_()
    expected = fusion.losses.NightLoss()(fused.float(), visible, infrared)
    with torch.autocast("cpu", torch.bfloat16):
        torch.testing.assert_close(fusion.losses.NightLoss()(fused, visible, infrared), expected)


def test_training_lowers_the_loss_of_a_batch():
    visible, infrared = (torch.cat([source, source.flip(3)]) for source in load_sources(NIGHT, 32, 32))
    module = fusion.load_module("night")
    loss_function = fusion.losses.NightLoss()
    optimizer = torch.optim.Adam(module.parameters(), 1e-4)
    history = []
    for _ in range(5):
        optimizer.zero_grad()
        history.append(loss_function(module(visible, infrared), visible, infrared))
        history[-1].backward()
        optimizer.step()
    assert history[-1] < history[0]


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ([(1, 3, 20, 40)] * 3, "visible must have a height and width of at least 32"),
        ([(1, 3, 40, 41), (1, 3, 40, 40), (1, 1, 40, 40)], "fused must have the size of the sources"),
        ([(1, 3, 40, 40), (1, 3, 40, 40), (2, 1, 40, 40)], "infrared must have the batch size of visible"),
    ],
)
def test_invalid_shapes_raise(shapes, message):
    with pytest.raises(fusion.InputError, match=message):
        fusion.losses.NightLoss()(*map(torch.zeros, shapes))


def test_decomposition_loss_weights_its_terms():
    luma = torch.full((2, 1, 16, 16), 0.5)
    loss = fusion.losses.DecompositionLoss({"perceptual": 2})(
        luma + 0.1, luma, luma, luma, torch.full((2, 4, 2, 2), 3.0)
    )
    assert loss.item() == pytest.approx(10 * 0.1 + 2 * 9, abs=1e-3)
    with pytest.raises(fusion.InputError, match="feature_error is required"):
        fusion.losses.DecompositionLoss()(luma, luma, luma, luma)


def test_adversarial_labels_are_soft_only_in_training():
    loss_function = fusion.losses.AdversarialLoss()
    scores = torch.full((100,), 0.95)
    assert 0 < loss_function(scores, is_real=True).max() <= 0.25**2 + 1e-6
    torch.testing.assert_close(loss_function.eval()(scores, is_real=False), torch.full((100,), 0.8**2))
