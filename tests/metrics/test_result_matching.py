"""Match results to their sources despite affixes in file names, crops, and types other than arrays."""

from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from fusion import InputError, metrics
from fusion.evaluation.inputs import create_night_reader
from fusion.evaluation.result_files import ResultFileIndex
from fusion.io.pairing import SceneFiles
from fusion.ops.color import rgb_to_gray
from fusion.registry import NIGHT
from fusion.visualization.drawing import Box
from tests.images import for_each_task, generate_noise, load_small_pair

VISIBLE, THERMAL = load_small_pair(NIGHT)
FUSED = np.maximum(rgb_to_gray(VISIBLE), rgb_to_gray(THERMAL))


def _find_results(directory, result_stems):
    """Return the stem of the result of each of the scenes 1, 11 and 1_2, whose sources are also in `directory`."""
    scenes = [
        SceneFiles(name, (directory / f"{name}_vis.png", directory / f"{name}_ir.png")) for name in ("1", "11", "1_2")
    ]
    for path in [directory / f"{stem}.png" for stem in result_stems.split()]:
        path.touch()
    index = ResultFileIndex(directory, scenes)
    return " ".join((index.find_file(scene) or Path("-")).stem for scene in scenes)


@pytest.mark.parametrize(
    ("result_stems", "expected"),
    [
        ("1_fused 11_fused 1_2_fused", "1_fused 11_fused 1_2_fused"),
        ("Fusion1 Fusion11", "Fusion1 Fusion11 -"),
        ("1_vis_U2 11_vis_U2", "1_vis_U2 11_vis_U2 -"),
        ("1 11 1_mask 11_mask 1_2", "1 11 1_2"),
        ("1 11 1_2_mask", "1 11 -"),
        ("1 11 1_mask 11_mask 1_2_mask", "1 11 -"),
        ("1_2", "- - 1_2"),
        ("1_2 11_2 1_2_2", "1_2 11_2 1_2_2"),
        ("11_fused", "- 11_fused -"),
        ("11_mask 11_fused", "- 11_fused -"),
        ("1 11 1_fusion 11_fusion", "1 11 -"),
        ("1 1_fused 11_fused", "1_fused 11_fused -"),
        ("1_vis 1_ir 11_vis 11_ir 1_net 11_net", "1_net 11_net -"),
        ("111_fused", "- - -"),
    ],
)
def test_one_pattern_of_names_is_inferred_per_directory(tmp_path, result_stems, expected):
    assert _find_results(tmp_path, result_stems) == expected


@pytest.mark.parametrize(
    ("result_stems", "patterns"), [("1_a 11_a 1_b 11_b", "NAME_a and NAME_b"), ("1_v11", "1_vNAME and NAME_v11")]
)
def test_equally_frequent_patterns_are_an_error(tmp_path, result_stems, patterns):
    with pytest.raises(InputError, match=f"contains files named {patterns}"):
        _find_results(tmp_path, result_stems)


@given(margins=st.tuples(*[st.integers(0, 16)] * 4).filter(any))
def test_cropped_result_is_located_in_its_sources(margins):
    left, top, right, bottom = margins
    box = Box(left, top, 161 - left - right, 123 - top - bottom)
    images = create_night_reader(VISIBLE, THERMAL, align="resize")(box.crop_image(FUSED))
    assert images.region == box
    assert np.array_equal(images.first, box.crop_image(VISIBLE))
    assert f"cropped at x={left}, y={top}" in images.notes[-1]


@for_each_task
def test_cropped_result_scores_as_against_cropped_sources(task):
    first, second = load_small_pair(task)
    images = [image[6:-6, 6:-6] for image in (first // 2, first, second)]
    score = getattr(metrics, f"score_{task.name}")
    options = {"measures": ["SCD", "SSIM"], "align": "resize"}
    assert score(images[0], first, second, **options) == pytest.approx(score(*images, **options))


def test_resized_result_is_not_taken_for_a_crop():
    images = create_night_reader(VISIBLE, THERMAL, align="resize")(cv2.resize(FUSED, (160, 96)))
    assert (images.region, images.second.shape) == (Box(0, 0, 161, 123), (96, 160))
    assert "was resized" in images.notes[-1]


@pytest.mark.slow
def test_cropped_result_of_unregistered_pair_is_scored_without_alignment():
    visible, thermal = load_small_pair(NIGHT, 400, 300)
    read_result = create_night_reader(visible, cv2.resize(thermal[30:270, 40:360], (400, 300)))
    images = read_result(visible[6:-6, 6:-6])
    assert images.region == Box(6, 6, 388, 288)
    assert "fused without alignment" in images.notes[-2]


@pytest.mark.parametrize(
    ("fused", "message"),
    [
        (FUSED[33:], "up to 32 pixels less"),
        (np.pad(FUSED, 1), "up to 32 pixels less"),
        (generate_noise(0, 120, 160), "matches no part"),
        (np.full((120, 160), 9, np.uint8), "matches no part"),
    ],
)
def test_other_size_mismatches_are_errors(fused, message):
    with pytest.raises(InputError, match=message):
        metrics.score_night(fused, VISIBLE, THERMAL, align="resize")


def _convert_to_float_batch(image):
    return (torch.from_numpy(np.atleast_3d(image)).permute(2, 0, 1)[None] / 255).requires_grad_()


@for_each_task
@pytest.mark.parametrize(
    "convert", [torch.from_numpy, _convert_to_float_batch, lambda image: _convert_to_float_batch(image)[0].half()]
)
def test_results_and_tensors_score_as_their_arrays(task, convert):
    pair = load_small_pair(task)
    result = task.prepare_scene(*pair, align="resize").fuse()
    score = getattr(metrics, f"score_{task.name}")
    options = {"measures": ["SCD", "dE"], "align": "resize"}
    expected = score(result.image, *pair, **options)
    tensors = list(map(convert, pair))
    for fused in (result, convert(result.image)):
        assert score(fused, *tensors, **options) == pytest.approx(expected)
        assert metrics.scd(fused, *tensors) == metrics.scd(*map(rgb_to_gray, (result.image, *pair)))
        assert metrics.delta_e(fused, tensors[0]) == pytest.approx(expected["dE"])


@pytest.mark.parametrize(
    ("tensor", "message"),
    [
        (torch.zeros(2, 3, 64, 64), r"must be one image, .* got \(2, 3, 64, 64\)"),
        (torch.full((64, 64), 200.0), r"values in \[0, 1\], got 200 to 200"),
        (torch.full((64, 64), -1.0), r"values in \[0, 1\]"),
        (torch.full((64, 64), torch.nan), "got nan"),
    ],
)
def test_invalid_tensor_is_an_input_error(tensor, message):
    with pytest.raises(InputError, match=f"entropy: plane .*{message}"):
        metrics.entropy(tensor)
