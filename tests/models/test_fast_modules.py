"""The complete PyTorch modules against the CPU backend, and the frame statistics of both."""

import pickle
from dataclasses import replace
from pkgutil import resolve_name

import numpy as np
import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st

from fusion import InputError, hub
from fusion.models.fast.module import quantize_sources
from fusion.models.fast.night_statistics import FrameStatistics
from fusion.models.fast.torch_statistics import StatisticsResolver
from fusion.ops import exposure, torch_denoise, torch_ops
from fusion.ops.color import rgb_to_gray
from fusion.ops.denoise import denoise_dolp
from fusion.parameters import get_default_values
from fusion.registry import NIGHT, POLARIZATION
from fusion.tasks.night import preprocessing as night_preprocessing
from fusion.tasks.polarization import preprocessing as polarization_preprocessing
from tests.images import compute_difference, for_each_task, generate_noise, load_small_pair, requires_cuda

PREPROCESSING = {NIGHT: night_preprocessing, POLARIZATION: polarization_preprocessing}
ALL_STAGES_OPTIONS = {NIGHT: {"remove_cast": 1}, POLARIZATION: {"denoise": 1}}
DEVICES = ["cpu", pytest.param("cuda", marks=requires_cuda)]
for_each_blend_model = pytest.mark.parametrize("model", ["fast", "quality"])


def load_module(task, device="cpu", model="fast"):
    model_spec = task.get_model(model)
    return resolve_name(model_spec.module_path)(hub.load_torch_network(model_spec, None, device))


def convert_to_tensor(image):
    return torch.from_numpy(np.atleast_3d(image)).permute(2, 0, 1)[None] / 255


def convert_to_image(tensor):
    return (tensor * 255).round().permute(1, 2, 0).squeeze(2).cpu().numpy()


def build_arguments(task, *pairs):
    """Return the batched sources and the default loss weights."""
    first, second = (torch.cat(list(map(convert_to_tensor, images))) for images in zip(*pairs, strict=True))
    return first, second, torch.tensor([get_default_values(task.get_model("fast").loss_weights)] * len(pairs))


def estimate_module_statistics(task, module, arguments):
    """Return the statistics that `module` applies with every stage enabled, by name."""
    resolver = StatisticsResolver()
    module.fuse_levels(*quantize_sources(*arguments[:2]), arguments[2], resolver, **ALL_STAGES_OPTIONS[task])
    return resolver.applied


def create_scene(task, first, second, model="fast", **fields):
    """Return a scene of exactly these arrays, bypassing input format inference and registration."""
    return replace(
        task.prepare_scene(*load_small_pair(task, 32, 24), model=model), first=first, second=second, **fields
    )


def assert_images_close(actual, expected):
    assert actual.shape == expected.shape
    difference = compute_difference(actual, expected)
    assert difference.mean() < 0.2
    assert np.quantile(difference, 0.999) <= 4


@pytest.mark.slow
@for_each_task
@for_each_blend_model
@pytest.mark.parametrize("device", DEVICES)
@given(width=st.integers(16, 200), height=st.integers(16, 200), is_gray=st.booleans(), seed=st.integers(0, 999))
@example(width=16, height=16, is_gray=False, seed=1)
@example(width=3000, height=17, is_gray=False, seed=2)
@example(width=1601, height=101, is_gray=True, seed=3)
def test_cpu_backend_matches_module(task, model, device, width, height, is_gray, seed):
    rng = np.random.default_rng(seed)
    first, second = load_small_pair(task, width, height, index=seed % 2)
    first = rgb_to_gray(first) if is_gray else first
    noisy_second = second // 2 + generate_noise(seed, height, width, high=40)
    pairs = [(first, second), (255 - first // 2, noisy_second), (first * 0, second * 0)]
    model_spec = task.get_model(model)
    options = {spec.name: rng.choice([spec.low, spec.default, spec.high]).item() for spec in model_spec.options}
    loss_weights = [
        {spec.name: spec.low * (spec.high / spec.low) ** rng.random() for spec in model_spec.loss_weights}
        for _ in pairs
    ]
    sources = [source.to(device) for source in build_arguments(task, *pairs)[:2]]
    loss_weight_tensor = torch.tensor([list(row.values()) for row in loss_weights], device=device)
    fused = load_module(task, device, model)(*sources, loss_weight_tensor, **options)
    for actual, pair, row in zip(fused, pairs, loss_weights, strict=True):
        assert_images_close(convert_to_image(actual), create_scene(task, *pair, model).fuse(row, **options).image)


@given(width=st.integers(16, 120), height=st.integers(16, 120), strength=st.sampled_from([0.5, 1, 2]))
def test_cpu_denoiser_matches_reference(width, height, strength):
    s0 = generate_noise(0, height, width)
    dolp = generate_noise(1, height, width, low=60, high=120)
    dolp_tensor, s0_tensor = (torch.from_numpy(image)[None, None].float() for image in (dolp, s0))
    expected = torch_denoise.denoise_dolp(dolp_tensor, s0_tensor, strength)[0, 0].numpy()
    difference = compute_difference(denoise_dolp(dolp, s0, strength), expected)
    assert difference.max() <= 1
    assert difference.mean() < 0.02


@for_each_task
def test_cpu_statistics_match_module_statistics(task):
    pair = load_small_pair(task)
    expected = estimate_module_statistics(task, load_module(task), build_arguments(task, pair))
    actual = PREPROCESSING[task].estimate_frame_statistics(*pair)
    for name, value in actual._asdict().items():
        assert np.allclose(value, expected[name].flatten(), atol=1e-3), name


@for_each_task
@pytest.mark.parametrize("is_masked", [False, True])
def test_scene_with_own_statistics_gives_default_result(task, is_masked):
    pair = load_small_pair(task)
    valid_mask = np.tri(*pair[1].shape, dtype=bool) if is_masked else None
    statistics = PREPROCESSING[task].estimate_frame_statistics(*pair, valid_mask=valid_mask)
    options = ALL_STAGES_OPTIONS[task]
    expected = create_scene(task, *pair, valid_mask=valid_mask).fuse(**options).image
    scene = create_scene(task, *pair, valid_mask=valid_mask, frame_statistics=statistics)
    assert np.array_equal(scene.fuse(**options).image, expected)


@for_each_task
@for_each_blend_model
def test_module_with_own_statistics_gives_default_result(task, model):
    module = load_module(task, model=model)
    arguments = build_arguments(task, load_small_pair(task), load_small_pair(task, index=1))
    statistics = PREPROCESSING[task].FrameStatistics(**estimate_module_statistics(task, module, arguments))
    options = ALL_STAGES_OPTIONS[task]
    assert torch.equal(module(*arguments, statistics=statistics, **options), module(*arguments, **options))


@for_each_task
@for_each_blend_model
def test_backend_and_module_apply_statistics_of_another_frame(task, model):
    pair = load_small_pair(task)
    other_first, other_second = load_small_pair(task, index=1)
    statistics = PREPROCESSING[task].estimate_frame_statistics(other_first, other_second // 2)
    options = ALL_STAGES_OPTIONS[task]
    scene = pickle.loads(pickle.dumps(create_scene(task, *pair, model, frame_statistics=statistics)))
    image = scene.fuse(**options).image
    assert compute_difference(image, create_scene(task, *pair, model).fuse(**options).image).mean() > 1
    expected = load_module(task, model=model)(*build_arguments(task, pair), statistics=statistics, **options)
    assert_images_close(image, convert_to_image(expected[0]))


@for_each_task
def test_fixed_statistics_make_result_independent_of_distant_pixels(task):
    first, second = load_small_pair(task, 960, 64)
    statistics = PREPROCESSING[task].estimate_frame_statistics(first, second)
    changed_first = first.copy()
    changed_first[:, 480:] = (20, 60, 200)
    changed_second = second.copy()
    changed_second[:, 480:] = generate_noise(0, 64, 480)

    def fuse_left_part(*pair, **fields):
        return create_scene(task, *pair, **fields).fuse(**ALL_STAGES_OPTIONS[task]).image[:, :200]

    expected = fuse_left_part(first, second)
    assert np.array_equal(fuse_left_part(changed_first, changed_second, frame_statistics=statistics), expected)
    assert not np.array_equal(fuse_left_part(changed_first, changed_second), expected)


@for_each_task
@for_each_blend_model
def test_gradients_reach_sources_and_loss_weights(task, model):
    first, second = load_small_pair(task, 48, 40)
    arguments = build_arguments(task, (first, second), (first * 0, second * 0))
    module = load_module(task, model=model)
    expected = module(*arguments, **ALL_STAGES_OPTIONS[task])
    fused = module(*(tensor.requires_grad_() for tensor in arguments), **ALL_STAGES_OPTIONS[task])
    assert torch.equal(fused, expected)
    for gradient in torch.autograd.grad(fused.sum(), arguments):
        assert gradient.isfinite().all()
        assert gradient.any()


@for_each_task
def test_module_accepts_rgb_second_source_and_float64(task):
    first, second, loss_weights = build_arguments(task, load_small_pair(task, 48, 40))
    module = load_module(task)
    actual = module(first.double(), second.expand(-1, 3, -1, -1), loss_weights.double())
    assert torch.equal(actual, module(first, second, loss_weights))


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"first": np.zeros((1, 3, 20, 20))}, "first must be a torch.Tensor"),
        ({"first": torch.zeros(1, 3, 20, 20).byte()}, "first must have a floating-point dtype"),
        ({"first": torch.zeros(3, 20, 20)}, "first must have shape N x C x H x W"),
        ({"first": torch.zeros(1, 4, 20, 20)}, "first must have 1 or 3 channels"),
        ({"first": torch.zeros(1, 3, 20, 8)}, "first must have a height and width of at least 16"),
        ({"second": torch.zeros(2, 1, 20, 20)}, "second must have the batch size of first"),
        ({"second": torch.zeros(1, 1, 20, 24)}, "second must have the size of first"),
        ({"loss_weights": torch.ones(5)}, r"loss_weights must have shape \(1, 5\)"),
        ({"brightness": 0}, "brightness must be positive"),
        ({"statistics": FrameStatistics(cast=(0, 0))}, "statistics.cast must have 3 values"),
    ],
)
def test_invalid_module_argument_raises_input_error(overrides, message):
    arguments = {"first": torch.zeros(1, 3, 20, 20), "second": torch.zeros(1, 1, 20, 20)}
    with pytest.raises(InputError, match=message):
        load_module(NIGHT)(**arguments | {"loss_weights": torch.ones(1, 5)} | overrides)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"gain": 0}, "gain must be positive"),
        ({"haze": np.nan}, "haze must be finite"),
        ({"thermal_range": (9, 9)}, "thermal_range must be increasing"),
        ({"tone_moments": (0, 1)}, "tone_moments must have shape"),
    ],
)
def test_invalid_statistics_raise_input_error(fields, message):
    with pytest.raises(InputError, match=message):
        night_preprocessing.build_fast_inputs(*load_small_pair(NIGHT), statistics=FrameStatistics(**fields))


@given(black=st.integers(0, 153), span=st.integers(102, 255))
@example(black=20, span=102)
def test_rescaling_rounds_ties_like_cpu_function(black, span):
    levels = np.arange(256, dtype=np.uint8)[None]
    actual = torch_ops.rescale_to_uint8(torch.from_numpy(levels).float(), *torch.tensor([black, black + span]).float())
    assert np.array_equal(actual, exposure.rescale_to_uint8(levels, black, black + span))
