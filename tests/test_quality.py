"""Metric bounds for the bundled weights, on the rendered examples and on the real test sets."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from statistics import fmean

import cv2
import numpy as np
import pytest

import fusion
from fusion.io.discovery import find_scenes
from fusion.parameters import TaskSpec
from fusion.registry import MODELS, NIGHT, POLARIZATION, get_task
from tests.images import convert_to_gray, load_small_pair

pytestmark = pytest.mark.slow


@dataclass(frozen=True)
class _Bounds:
    """Inclusive limits on mean scores, by metric name."""

    minimum: Mapping[str, float]
    maximum: Mapping[str, float]

    @property
    def metric_names(self):
        return sorted({*self.minimum, *self.maximum})

    def find_violations(self, scores):
        """Return the scores that are out of bounds or NaN."""
        return {
            name: scores[name]
            for name in self.metric_names
            if not self.minimum.get(name, -math.inf) <= scores[name] <= self.maximum.get(name, math.inf)
        }


@dataclass(frozen=True)
class _RealDataCase:
    """A test set under FUSION_DATA, the CLI flags to fuse it with, and the bounds on its scores."""

    task: TaskSpec
    directory: str
    flags: str
    bounds: _Bounds


# Each bound is 1% to 5% from the bundled weights' mean score; more for scores near 0.
_RENDERED_BOUNDS = {
    "night-fast": _Bounds(
        {"SF": 8.95, "CC": 0.76, "Qabf": 0.42, "SCD": 1.45, "MS-SSIM": 0.855}
        | {"mean": 90.5, "shadow_gain": 2.15, "standout": 45, "warm_detail": 0.55},
        {"Nabf": 0.073, "dE": 0.048, "mean": 100, "grain": 1.38, "blown_%": 0.1, "warm_white_%": 17},
    ),
    "night-quality": _Bounds(
        {"SF": 9.9, "CC": 0.755, "Qabf": 0.414, "SCD": 1.39, "MS-SSIM": 0.83}
        | {"mean": 92.5, "shadow_gain": 2.37, "standout": 43, "warm_detail": 0.67},
        {"Nabf": 0.089, "dE": 0.046, "mean": 98, "grain": 1.1, "blown_%": 0.1, "warm_white_%": 17, "mottle": 0.58},
    ),
    "night-paper": _Bounds(
        {"SF": 16.5, "CC": 0.72, "Qabf": 0.365, "SCD": 1.47, "MS-SSIM": 0.79}
        | {"mean": 101, "shadow_gain": 1.7, "standout": 36.5},
        {"Nabf": 0.119, "dE": 0.08, "mean": 107, "grain": 1.68, "blown_%": 4.4},
    ),
    "polarization-fast": _Bounds(
        {"SCD": 1.7, "AG": 5.15, "VIF": 0.93, "CC": 0.535, "PSNR": 11.5, "Qabf": 0.64, "MS-SSIM": 0.873}
        | {"SD": 52.5, "scene_kept": 0.92, "standout": 86.5},
        {"dE": 0.011, "grain": 1.42, "blown_%": 0.1},
    ),
    "polarization-quality": _Bounds(
        {"SCD": 1.74, "AG": 4.76, "VIF": 0.935, "CC": 0.545, "PSNR": 11.7, "Qabf": 0.63, "MS-SSIM": 0.878}
        | {"SD": 51.4, "scene_kept": 0.912, "standout": 81},
        {"dE": 0.011, "grain": 1.22, "mottle": 1.18, "blown_%": 0.1},
    ),
    "polarization-paper": _Bounds(
        {"SCD": 1.68, "AG": 6.7, "VIF": 0.62, "CC": 0.575, "PSNR": 12.7, "Qabf": 0.59, "MS-SSIM": 0.9}
        | {"SD": 45.8, "scene_kept": 0.75, "standout": 86},
        {"dE": 0.008, "grain": 2.63, "blown_%": 0.1},
    ),
}

_DEGRADATIONS = {
    "blur": lambda image: cv2.GaussianBlur(image, (0, 0), 0.5),
    "5% darker": lambda image: cv2.convertScaleAbs(image, alpha=0.95),
    "noise": lambda image: cv2.add(image, np.random.default_rng(0).normal(0, 2, image.shape), dtype=cv2.CV_8U),
    "1 pixel shift": lambda image: np.roll(image, 1, axis=1),
    "gray": lambda image: cv2.merge([convert_to_gray(image).astype(np.uint8)] * 3),
}

_POLARIZATION_FLOORS = {
    "SCD": 1.7,
    "VIF": 0.66,
    "CC": 0.5,
    "PSNR": 10.3,
    "Qabf": 0.41,
    "SD": 43,
    "scene_kept": 0.9,
    "standout": 57,
}
_REAL_DATA_CASES = {
    "llvip": _RealDataCase(
        NIGHT,
        "night/test/llvip",
        "",
        _Bounds(
            {"CC": 0.69, "Qabf": 0.53, "SCD": 1.6, "MS-SSIM": 0.88}
            | {"mean": 95, "shadow_gain": 2, "standout": 70, "warm_detail": 0.8},
            {"Nabf": 0.085, "dE": 0.07, "mean": 130, "grain": 0.85, "blown_%": 0.1, "warm_white_%": 8},
        ),
    ),
    "msrs": _RealDataCase(
        NIGHT,
        "night/test/msrs",
        "",
        _Bounds(
            {"CC": 0.53, "Qabf": 0.48, "SCD": 1.45, "MS-SSIM": 0.88, "mean": 72, "shadow_gain": 2.1, "standout": 48},
            {"Nabf": 0.095, "dE": 0.13, "mean": 120, "grain": 1.1, "blown_%": 0.1}
            | {"warm_white_%": 10, "chroma_mottle": 0.55},
        ),
    ),
    "llvip quality": _RealDataCase(
        NIGHT,
        "night/test/llvip",
        "--model quality",
        _Bounds(
            {"CC": 0.69, "Qabf": 0.56, "SCD": 1.63, "MS-SSIM": 0.9}
            | {"mean": 95, "shadow_gain": 2, "standout": 70, "warm_detail": 0.85},
            {"Nabf": 0.06, "dE": 0.07, "mean": 130, "grain": 0.85, "blown_%": 0.1}
            | {"warm_white_%": 6, "mottle": 0.72, "chroma_mottle": 0.25},
        ),
    ),
    "msrs quality": _RealDataCase(
        NIGHT,
        "night/test/msrs",
        "--model quality",
        _Bounds(
            {"CC": 0.53, "Qabf": 0.5, "SCD": 1.5, "MS-SSIM": 0.9}
            | {"mean": 72, "shadow_gain": 2.1, "standout": 48, "warm_detail": 0.8},
            {"Nabf": 0.08, "dE": 0.13, "mean": 120, "grain": 1.1, "blown_%": 0.1}
            | {"warm_white_%": 8, "mottle": 1, "chroma_mottle": 0.45},
        ),
    ),
    "polar": _RealDataCase(
        POLARIZATION,
        "polar/test",
        "",
        _Bounds(_POLARIZATION_FLOORS | {"MS-SSIM": 0.85}, {"grain": 2.7}),
    ),
    "polar quality": _RealDataCase(
        POLARIZATION,
        "polar/test",
        "--model quality",
        _Bounds(_POLARIZATION_FLOORS | {"MS-SSIM": 0.837}, {"grain": 2.7, "mottle": 0.85}),
    ),
    "polar without denoise": _RealDataCase(
        POLARIZATION,
        "polar/test",
        "--set denoise=0",
        _Bounds({"SCD": 1.7, "VIF": 0.72, "CC": 0.51, "PSNR": 10.3, "Qabf": 0.6, "MS-SSIM": 0.91, "AG": 6.5}, {}),
    ),
    "CDFFusion": _RealDataCase(
        NIGHT,
        "night/test/llvip",
        "--model paper",
        _Bounds(
            {"CC": 0.64, "Qabf": 0.36, "SCD": 1.28, "MS-SSIM": 0.78, "mean": 95, "shadow_gain": 2.1},
            {"Nabf": 0.2, "dE": 0.085, "blown_%": 3.5},
        ),
    ),
    "CDFFusion msrs": _RealDataCase(NIGHT, "night/test/msrs", "--model paper", _Bounds({"standout": 25}, {})),
    "SGPF-GAN": _RealDataCase(
        POLARIZATION,
        "polar/test",
        "--model paper",
        _Bounds({"SCD": 1.7, "AG": 6.7, "VIF": 0.61, "scene_kept": 0.8}, {}),
    ),
}
# The targets that the bundled weights miss. `_REAL_DATA_CASES` bounds these metrics near their present values.
_UNMET_TARGETS = [
    ("polar quality", _Bounds({"MS-SSIM": 0.85}, {})),
    ("SGPF-GAN", _Bounds({"VIF": 0.676}, {})),
]


@cache
def _fuse_rendered_examples(model):
    """Return (fused, first, second) for both examples: 640x480 for a real-time model, or else 320x240."""
    task = get_task(model)
    size = (640, 480) if model.is_real_time else (320, 240)
    pairs = [load_small_pair(task, *size, index) for index in range(2)]
    return [(task.prepare_scene(*pair, model=model.name).fuse().image, *pair) for pair in pairs]


def _find_rendered_violations(model, degrade=np.asarray):
    """Return the mean scores of both examples that are out of bounds, after `degrade` is applied to each result."""
    bounds = _RENDERED_BOUNDS[model.key]
    score_pair = getattr(fusion.metrics, f"score_{model.task_name}")
    rows = [
        score_pair(degrade(fused), *pair, measures=bounds.metric_names)
        for fused, *pair in _fuse_rendered_examples(model)
    ]
    return bounds.find_violations({name: fmean(row[name] for row in rows) for name in rows[0]})


@pytest.fixture
def score_real_data(data, command, tmp_path):
    """Return a function that fuses all pairs of a `_RealDataCase`, and returns the means of its bounded metrics.

    `tests/metrics/test_metrics.py` checks `fusion score`'s metrics against an independent scorer.
    """

    def score_case(case):
        directory = data / case.directory
        inputs = [directory / role for role in case.task.roles]
        pair_count = len(find_scenes(inputs, case.task.roles).scenes)
        assert pair_count, f"no pairs in {directory}"
        status, output = command(case.task.command, *inputs, "-o", tmp_path, *case.flags.split())
        assert status == 0, output
        flags = "--json", "--measures", ",".join(case.bounds.metric_names)
        status, output = command("score", case.task.command, directory, tmp_path, *flags)
        assert status == 0, output
        report, _ = json.JSONDecoder().raw_decode(output)  # The progress bar follows it.
        assert len(report["pairs"]) == pair_count
        return report["mean"]

    return score_case


@pytest.mark.parametrize("key", MODELS)
def test_rendered_scores_are_within_bounds(key):
    assert not _find_rendered_violations(MODELS[key])


@pytest.mark.parametrize("key", MODELS)
@pytest.mark.parametrize("degradation", _DEGRADATIONS)
def test_rendered_bounds_reject_degraded_output(key, degradation):
    assert _find_rendered_violations(MODELS[key], _DEGRADATIONS[degradation])


@pytest.mark.parametrize("name", _REAL_DATA_CASES)
def test_real_scores_are_within_bounds(score_real_data, name):
    """This also checks the unmet targets, because a separate test on another worker would fuse the set again."""
    case = _REAL_DATA_CASES[name]
    scores = score_real_data(case)
    assert not case.bounds.find_violations(scores)
    missed_scores = [target.find_violations(scores) for case_name, target in _UNMET_TARGETS if case_name == name]
    assert all(missed_scores), "a target is met: move it from _UNMET_TARGETS to _REAL_DATA_CASES"
    if missed_scores:
        pytest.xfail(f"{name} is within its bounds, but misses targets with {missed_scores}: see docs/quality.md")
