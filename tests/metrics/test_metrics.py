"""Invariants and argument checks of the metrics, and their agreement with an independent scorer on real pairs."""

import re
from functools import partial

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fusion
from fusion import metrics
from fusion.evaluation.scoring import METRICS
from fusion.io.discovery import find_modality_directories, find_scenes
from fusion.metrics import windows
from tests.images import for_each_task, generate_noise, load_small_pair
from tests.metrics.reference_tools import import_reference_tool

STRIPES = np.tile(np.uint8([0, 0, 100, 100]), (64, 16))


def test_identical_images_score_best_and_noise_degrades_scores():
    image = generate_noise(0, 64, 64, low=60, high=120)
    identical_scores = metrics.score_night(image, image, image)
    expected = {"CC": 1, "Nabf": 0, "MS-SSIM": 1, "VIF": 2, "MSE": 0, "PSNR": 100, "Qabf": 0.975, "blown_%": 0}
    assert {name: identical_scores[name] for name in expected} == pytest.approx(expected, abs=1e-3)
    noisy_scores = metrics.score_night(image + generate_noise(1, 64, 64, high=80), image, image)
    for name in ("CC", "Nabf", "Qabf", "MS-SSIM", "VIF", "MSE", "PSNR", "MI", "SSIM", "FMI", "Qcb", "grain"):
        assert METRICS[name].direction * (identical_scores[name] - noisy_scores[name]) > 0, name


@pytest.mark.filterwarnings("error")
@given(levels=st.tuples(*[st.sampled_from([0, 77, 255, None])] * 3))
def test_constant_images_have_finite_scores(levels):
    images = [
        generate_noise(seed, 50, 61) if level is None else np.full((50, 61), level, np.uint8)
        for seed, level in enumerate(levels)
    ]
    scores = metrics.score_night(*images)
    assert all(abs(value) < 255**2 + 1 for value in scores.values())
    if levels[0] is not None:
        assert [scores[name] for name in ("SF", "AG", "EN", "CC", "VIF", "scene_kept")] == [0] * 6
        assert scores["shadow_gain"] == pytest.approx(0, abs=1e-9)


@pytest.mark.slow
@given(height=st.integers(48, 150), width=st.integers(48, 70), seed=st.integers(0, 99))
def test_scores_are_invariant_to_strip_size_and_source_order(height, width, seed):
    fused, first, second = (cv2.blur(generate_noise(seed + index, height, width), (3, 3)) for index in range(3))
    symmetric_metrics = ["CC", "Nabf", "Qabf", "SCD", "MS-SSIM", "AG", "VIF", "MSE", "MI", "SSIM", "FMI", "Qcb"]
    score = partial(metrics.score_night, fused, measures=symmetric_metrics, align="resize")
    expected = score(first, second)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(windows, "_PIXELS_PER_STRIP", 1)
        assert score(second, first) == pytest.approx(expected, abs=1e-6)


@for_each_task
@pytest.mark.parametrize("convert", [lambda x: x / 255, lambda x: x.astype(np.float32), lambda x: x.astype("u2") * 257])
def test_8_bit_images_score_equally_after_dtype_conversion(task, convert):
    first, second = load_small_pair(task)
    images = (first // 8, first, second // 2)
    score = getattr(metrics, f"score_{task.name}")
    assert score(*map(convert, images)) == pytest.approx(score(*images))


def test_16_bit_fused_image_is_scaled_by_full_range():
    fused = np.full((64, 64), 2600, np.uint16)
    assert metrics.score_night(fused, STRIPES, STRIPES, measures="mean") == {"mean": 10}


@pytest.mark.parametrize(
    ("fused", "message"),
    [
        (STRIPES / 255, "scd: fused must have dtype uint8, got float64"),
        (np.dstack([STRIPES] * 4), "scd: fused must have shape H x W or H x W x 3, got (64, 64, 4)"),
        (STRIPES[:60], "scd: first must have the height and width of fused, (60, 64), got (64, 64)"),
    ],
)
def test_metric_function_rejects_invalid_array(fused, message):
    with pytest.raises(fusion.InputError, match=re.escape(message)):
        metrics.scd(fused, STRIPES, STRIPES)


def test_multiscale_metric_rejects_small_images():
    with pytest.raises(fusion.InputError, match="vif: fused must have a height and width of at least 48"):
        metrics.vif(*[STRIPES[:20]] * 3)


@pytest.mark.parametrize(
    ("fused_side", "source_side", "keywords", "message"),
    [(64, 65, {}, "same size"), (47, 47, {}, "too small to score"), (64, 64, {"measures": ["sf"]}, "unknown metric")],
)
def test_invalid_scoring_arguments_raise_input_error(fused_side, source_side, keywords, message):
    fused = generate_noise(0, fused_side, fused_side)
    sources = [generate_noise(seed, source_side, source_side) for seed in (1, 2)]
    with pytest.raises(fusion.InputError, match=message):
        metrics.score_polarization(fused, *sources, **keywords)


@for_each_task
def test_real_pairs_agree_with_an_independent_scorer(data, task, monkeypatch):
    test_directory = data / task.command / "test"
    pairs = [
        find_scenes(directories, task.roles).scenes[0].files
        for directories in find_modality_directories(test_directory, task.roles)
    ]
    assert pairs, f"FUSION_DATA is set, but {test_directory} contains no pairs"
    scorer = import_reference_tool(data, "yardstick", monkeypatch)
    artifact_scorer = import_reference_tool(data, "artifacts", monkeypatch)
    for pair in pairs:
        sources = [cv2.imread(str(path)) for path in pair]
        for fused in (task.prepare_scene(*pair).fuse().image, np.maximum(*sources)[..., ::-1]):
            images = cv2.cvtColor(fused, cv2.COLOR_RGB2BGR), *sources
            expected = getattr(scorer, task.command)(*images) | getattr(artifact_scorer, f"score_{task.command}")(
                *images
            )
            actual = getattr(metrics, f"score_{task.name}")(fused, *pair, measures=list(expected))
            assert actual == pytest.approx(expected, abs=1e-3), pair
