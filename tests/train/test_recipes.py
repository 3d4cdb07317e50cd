"""The paper models' hyperparameters and stages, the optimizer step, and flag validation."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from fusion import InputError
from fusion.io.writing import write_image
from fusion.losses.decomposition import DECOMPOSITION_WEIGHTS
from fusion.models.sgpf_gan.piqd import REGION_METRICS
from fusion.objectives.vgg import VGGFeatureExtractor
from fusion.registry import POLARIZATION
from fusion.tasks.night.spec import LOSS_WEIGHTS
from fusion.tasks.polarization.spec import PAPER_LOSS_WEIGHTS
from tests.images import load_small_pair
from train import cdffusion, sgpf_gan
from train.data.augmentation import augment_geometry
from train.data.sgpf_gan import build_example, load_labeled_scene
from train.engine.loss_weights import resolve_loss_weights
from train.engine.trainer import step_optimizers


def _list_learning_rates(stage, schedule, progress):
    """Return the class name and the learning rate of each optimizer at `progress`."""
    factor = schedule.compute_lr_multiplier(progress * schedule.steps, stage.compute_paper_decay)
    return [
        (type(optimizer).__name__, pytest.approx(optimizer.defaults["lr"] * factor))
        for optimizer in stage.create_optimizers(schedule)
    ]


@pytest.mark.slow
def test_cdffusion_defaults_match_paper_section_4_1():
    recipe = cdffusion.build_recipe(LOSS_WEIGHTS, DECOMPOSITION_WEIGHTS | {"perceptual": 0})
    decomposition_stage, fusion_stage = recipe.create_stages(recipe.create_network(), cdffusion.PAPER_SCHEDULE)
    assert (cdffusion.PAPER_SCHEDULE.batch_size, cdffusion.PAPER_SCHEDULE.crop) == (5, 224)
    assert list(DECOMPOSITION_WEIGHTS.values()) == [10, 5, 10, 1]
    assert [spec.default for spec in LOSS_WEIGHTS] == [2, 2, 6, 10, 30]
    for progress, factor in ((0.49, 1), (0.5, 0.1), (0.75, 0.01)):
        assert _list_learning_rates(decomposition_stage, cdffusion.PAPER_SCHEDULE, progress) == [
            ("Adam", 1e-4 * factor),
            ("Adam", 1e-3 * factor),
        ]
        assert _list_learning_rates(fusion_stage, cdffusion.PAPER_SCHEDULE, progress) == [("Adam", 2e-5)]


def _create_adversarial_stage(**options):
    recipe = sgpf_gan.build_recipe(PAPER_LOSS_WEIGHTS, sgpf_gan.FIXED_WEIGHTS, **options)
    return recipe.create_stages(recipe.create_network(), replace(sgpf_gan.PAPER_SCHEDULE, crop=32))[0]


def test_sgpf_gan_defaults_match_paper_section_4_1():
    assert _list_learning_rates(_create_adversarial_stage(), sgpf_gan.PAPER_SCHEDULE, 1 / 20) == [
        ("RMSprop", 1.2e-5),
        ("Adam", 1.2e-5),
        ("Adam", 1.2e-5),
    ]


def test_adversarial_loss_gradients_reach_only_their_own_network():
    torch.manual_seed(0)
    stage = _create_adversarial_stage()
    batch = {"planes": torch.rand(2, 4, 32, 32)}
    loss_weights = torch.ones(2, 3)
    losses = stage.compute_losses(stage(batch, loss_weights), batch, loss_weights)
    for term, trained_module in [
        ("adversarial_s0", stage.network),
        ("adversarial_dolp", stage.network),
        ("discriminator_s0", stage.discriminators["s0"]),
        ("discriminator_dolp", stage.discriminators["dolp"]),
    ]:
        stage.zero_grad()
        losses[term].mean().backward(retain_graph=True)
        ids_with_gradient = {id(parameter) for parameter in stage.parameters() if parameter.grad is not None}
        assert ids_with_gradient == set(map(id, trained_module.parameters()))


@pytest.mark.slow
def test_ssim_weight_above_default_favors_texture_without_darkening():
    recipe = sgpf_gan.build_recipe(PAPER_LOSS_WEIGHTS, dict.fromkeys(sgpf_gan.FIXED_WEIGHTS, 0))
    [stage] = recipe.create_stages(recipe.create_network(), sgpf_gan.SHORT_SCHEDULE)
    texture = torch.rand(1, 1, 32, 32, generator=torch.Generator().manual_seed(0)) / 5 - 0.1
    s0, foreground, weight_map = (torch.full_like(texture, level) for level in (0.7, 0, 0.3))
    batch = {"planes": torch.cat([s0, 0.1 + texture, foreground, weight_map], 1)}

    def compute_gradient_ratio(ssim_weight):
        level, gain = (torch.tensor(0.5, requires_grad=True) for _ in range(2))
        loss_weights = torch.tensor([[ssim_weight, 0, 0.6]])
        stage.compute_losses({"fused": level + gain * texture}, batch, loss_weights)["total"].backward()
        return (level.grad / -gain.grad).item()

    assert 0 < compute_gradient_ratio(16) < compute_gradient_ratio(1) / 16


@pytest.mark.parametrize("is_frozen", [False, True])
def test_generator_statistics_change_unless_batch_norm_is_frozen(is_frozen):
    stage = _create_adversarial_stage(freeze_batch_norm=is_frozen)
    for _ in range(2):  # Before and after a validation, which switches the mode.
        stage({"planes": torch.rand(2, 4, 32, 32)}, torch.ones(2, 3))
        stage.eval().train()
    assert stage.training
    assert stage.network.background.layers[0].norm.num_batches_tracked == (0 if is_frozen else 2)


def test_momentum_applies_to_generator_optimizer():
    optimizer, *_ = _create_adversarial_stage(momentum=0.9).create_optimizers(sgpf_gan.SHORT_SCHEDULE)
    assert optimizer.defaults["momentum"] == 0.9


def test_sgpf_gan_examples_have_both_noisy_and_clean_dolp():
    s0 = np.full((64, 64), 128, np.uint8)
    dolp = np.random.default_rng(0).normal(100, 10, s0.shape).astype(np.uint8)
    images = (s0, dolp, np.zeros(s0.shape, np.int32))
    examples = [build_example(images, np.random.default_rng(seed), REGION_METRICS) for seed in range(12)]
    noise_levels = sorted(example.planes[1].std() for example in examples)
    assert noise_levels[1] < 4 < 8 < noise_levels[-2]


def test_label_map_defines_regions_of_matching_pair_only(tmp_path):
    labels = np.zeros((123, 161), np.uint8)
    labels[30:90, 40:120] = 200
    write_image(tmp_path / "labels/one.png", labels)
    for name in ("one", "two"):
        for role, image in zip(POLARIZATION.roles, load_small_pair(POLARIZATION), strict=True):
            write_image(tmp_path / role / f"{name}.png", image)
    level_counts = []
    for name in ("one", "two"):
        images = load_labeled_scene(tmp_path / f"s0/{name}.png", tmp_path / f"dolp/{name}.png").images
        rng = np.random.default_rng(2)
        *_, weight_map = build_example(augment_geometry(images, 64, rng), rng, REGION_METRICS).planes
        level_counts.append(len(np.unique(weight_map)))
    assert level_counts[0] == 2 < level_counts[1]


def test_label_directory_without_matching_pair_raises(tmp_path):
    for name in ("s0/a.png", "dolp/a.png", "labels/a_mask.png"):
        write_image(tmp_path / name, np.zeros((32, 32), np.uint8))
    with pytest.raises(InputError, match="contains no label map"):
        load_labeled_scene(tmp_path / "s0/a.png", tmp_path / "dolp/a.png")


def test_loss_scaling_unscales_each_optimizer_once():
    parameters = [torch.zeros(1, requires_grad=True) for _ in range(2)]
    scaler = torch.GradScaler("cpu")
    scaler.scale(sum(parameters)).backward()
    step_optimizers([torch.optim.SGD([parameter], 1) for parameter in parameters], scaler, 0)
    assert [parameter.item() for parameter in parameters] == [-1, -1]


def test_gradient_overflow_skips_all_optimizers():
    parameters = [torch.zeros(1, requires_grad=True) for _ in range(2)]
    scaler = torch.GradScaler("cpu")
    scaler.scale(parameters[0] + 1e38 * parameters[1]).backward()
    assert not step_optimizers([torch.optim.SGD([parameter], 1) for parameter in parameters], scaler, 0)
    assert [parameter.item() for parameter in parameters] == [0, 0]
    assert scaler.get_scale() == 2**15


def test_set_flag_centers_range_and_rejects_invalid_values():
    parameter_specs, fixed_weights = resolve_loss_weights(
        LOSS_WEIGHTS, DECOMPOSITION_WEIGHTS, ["gradient=16", "perceptual=0"]
    )
    assert (parameter_specs[3].low, parameter_specs[3].default, parameter_specs[3].high) == (1, 16, 256)
    assert fixed_weights["perceptual"] == 0
    for assignments in (["ssim=-1"], ["ssim=nan"], ["sim=1"], [f"{spec.name}=0" for spec in LOSS_WEIGHTS]):
        with pytest.raises(InputError):
            resolve_loss_weights(LOSS_WEIGHTS, DECOMPOSITION_WEIGHTS, assignments)


def test_missing_vgg_repository_raises_with_cause(standin):
    with pytest.raises(InputError, match=r"cannot be downloaded\. me/vgg: the Hub has no such repository"):
        VGGFeatureExtractor("me/vgg")


def test_invalid_vgg_file_raises(tmp_path):
    (tmp_path / "text").write_text("not a network")
    with pytest.raises(InputError, match="text: contains no VGG"):
        VGGFeatureExtractor(str(tmp_path / "text"))
