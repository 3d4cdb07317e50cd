"""`fusion score video` and `metrics.score_video`."""

import json

import cv2
import numpy as np
import pytest

import fusion
from fusion import metrics
from fusion.registry import NIGHT
from tests.images import generate_noise, load_small_pair
from tests.metrics.test_temporal import score_frames
from tests.video.files import write_gray_clip

FRAME_COUNT = 12


def create_frames(image, seed, frame_count=FRAME_COUNT):
    """Return noisy copies of a gray `image`, which a bright bar crosses."""
    frames = image // 2 + generate_noise(seed, frame_count, *image.shape, high=6)
    for index, frame in enumerate(frames):
        frame[:16, 4 * index : 4 * index + 8] += 100
    return frames


VISIBLE_IMAGE, THERMAL_IMAGE = load_small_pair(NIGHT, 129, 97)
VISIBLE = create_frames(VISIBLE_IMAGE[..., 1], 0)
THERMAL = create_frames(THERMAL_IMAGE, 1)
FUSED = create_frames(THERMAL_IMAGE, 2)


@pytest.fixture(autouse=True)
def write_clips(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, frames in {"a": VISIBLE, "b": THERMAL, "fused": FUSED}.items():
        write_gray_clip(f"{name}.mkv", frames)


def test_files_and_directories_give_the_scores_of_their_frames(tmp_path):
    for name, frames in {"a": VISIBLE, "b": THERMAL, "fused": FUSED}.items():
        (tmp_path / name).mkdir()
        for index, frame in enumerate(frames):
            cv2.imwrite(f"{name}/{index}.png", frame)
    expected = score_frames(VISIBLE, THERMAL, FUSED, THERMAL)._asdict()
    for paths in ("a.mkv b.mkv fused.mkv b.mkv", "a b fused b", "a b.mkv fused b.mkv"):
        report = metrics.score_video(*paths.split())
        assert (report.scores, report.frame_count) == (pytest.approx(expected), FRAME_COUNT)


def test_output_formats_have_the_same_scores(command):
    expected = metrics.score_video("a.mkv", "b.mkv", "fused.mkv").scores
    arguments = ["score", "video", "a.mkv", "b.mkv", "fused.mkv"]
    assert list(expected) == ["flicker", "drift", "spike"]
    assert json.loads(command(*arguments, "--json")[1]) == expected
    assert command(*arguments, "--csv")[1].splitlines() == [
        "video,flicker,drift,spike",
        ",".join(["fused.mkv", *(f"{value:.6f}" for value in expected.values())]),
    ]
    assert command(*arguments)[1].split() == ["video", *expected, "fused.mkv", *map("{:.3f}".format, expected.values())]


@pytest.mark.slow
@pytest.mark.parametrize(("output", "translation"), [("out.mp4", 0), ("out.mkv", 10)])
def test_inputs_of_the_fusion_function_are_accepted(output, translation):
    write_gray_clip("counts.mkv", [7000 + 8 * frame[::2, ::2].astype(np.uint16) for frame in THERMAL[::2]], rate=5)
    alignment = fusion.Alignment(np.array([[2, 0, translation], [0, 2, 0], [0, 0, 1.0]]), (129, 97), (65, 49))
    options = {"time_offset": 0.2, "align": alignment}
    video_report = fusion.fuse_night_video("a.mkv", "counts.mkv", output, **options)
    report = metrics.score_video("a.mkv", "counts.mkv", output, output, **options)
    assert report.frame_count == video_report.frame_count == FRAME_COUNT - 2
    assert report.scores["motion"] == 1
    assert all(0 < value < 100 for value in report.scores.values())


def test_hot_object_does_not_rescale_16_bit_thermal_frames():
    counts = 7000 + 8 * THERMAL.astype(np.uint16)
    write_gray_clip("counts.mkv", counts)
    counts[1:4, -16:, -16:] = 30_000
    write_gray_clip("hot.mkv", counts)
    expected, actual = (metrics.score_video("a.mkv", name, "fused.mkv").scores for name in ("counts.mkv", "hot.mkv"))
    assert actual == pytest.approx(expected, rel=0.1)


def test_undefined_scores_are_null_with_a_note(command):
    for name, frames in {"a": VISIBLE, "b": THERMAL, "fused": FUSED}.items():
        write_gray_clip(f"{name}.mkv", [frames[0]] * 4)
    status, text = command("score", "video", "a.mkv", "b.mkv", "fused.mkv", "fused.mkv", "--json")
    assert status == 0
    assert json.JSONDecoder().raw_decode(text)[0] == dict.fromkeys(["flicker", "drift", "spike", "motion"])
    assert "fused.mkv: undefined drift: at least 9 frames are required, got 4" in text
    assert "fused.mkv: undefined motion: nothing moves" in text


@pytest.mark.parametrize("preceding", [[], ["fused.mkv"]], ids=["fused", "per frame"])
@pytest.mark.parametrize(
    ("frames", "message"),
    [
        (FUSED[:-1], "has 11 frames; expected 12"),
        ([*FUSED, *FUSED], "has 24 frames; expected 12"),
        (FUSED[:, :64, :64].copy(), "its frames are 64x64; expected 129x97"),
    ],
)
def test_mismatched_result_error_names_the_file_and_the_cause(command, preceding, frames, message):
    write_gray_clip("other.mkv", frames)
    status, text = command("score", "video", "a.mkv", "b.mkv", *preceding, "other.mkv")
    assert status == 2
    assert text.startswith(f"other.mkv: {message}")
