"""The streams' targets for flicker and speed, and the camera loop of their manual page."""

import re
import time

import cv2
import numpy as np
import pytest

from fusion import Alignment, fuse_night
from fusion.metrics.temporal import TemporalScorer, TemporalScores
from fusion.ops.color import rgb_to_gray
from fusion.parallel import limit_thread_count
from fusion.video.reader import open_video
from fusion.video.streams import NightStream
from tests.images import ROOT
from tests.video.stream_frames import HEIGHT, WIDTH, add_noise, load_night_pair


def score_clip(frames):
    """Return the `TemporalScores` of the default stream on (timestamp, visible, thermal) `frames`."""
    streams = NightStream(align="resize"), NightStream(align="resize", temporal_smoothing=0)
    scorer = TemporalScorer()
    for timestamp, *sources in frames:
        fused = [stream.fuse_frame(*sources, timestamp).image for stream in streams]
        scorer.add_frame(*map(rgb_to_gray, (*sources, *fused)))
    return scorer.compute_scores()


def assert_meets_targets(scores):
    assert scores.flicker <= 1.0
    assert scores.drift <= 1.9
    assert scores.spike <= 0.8
    assert scores.motion >= 0.93


def generate_walker_clip(frame_count, width, height):
    """Yield noisy frames of a fixed camera, in which a dark and warm figure moves."""
    generator = np.random.default_rng(0)
    background = load_night_pair(0, width, height)
    for index in range(frame_count):
        center = 20 + 3 * index, height * 2 // 3
        opacity = cv2.ellipse(np.zeros((height, width), np.float32), center, (8, 24), 0, 0, 360, 1, cv2.FILLED)
        opacity = cv2.GaussianBlur(opacity, (0, 0), 1.5)
        visible = (background[0] * (1 - opacity[..., None])).round().astype(np.uint8)
        thermal = (background[1] * (1 - opacity) + 230 * opacity).round().astype(np.uint8)
        yield index / 30, add_noise(visible, generator, 2), add_noise(thermal, generator, 1.5)


@pytest.mark.slow
def test_stability_of_a_synthetic_clip():
    assert_meets_targets(score_clip(generate_walker_clip(60, 480, 360)))


def test_stability_of_real_clips(data):
    def read_clip(name):
        videos = (open_video(data / "night/video" / role / name, role) for role in ("visible", "infrared"))
        for (timestamp, visible), (_, thermal) in zip(*(video.iterate_frames() for video in videos), strict=True):
            yield timestamp, visible, thermal

    scores = [score_clip(read_clip(path.name)) for path in sorted((data / "night/video/visible").iterdir())]
    assert len(scores) == 4
    assert_meets_targets(TemporalScores(*np.mean(scores, axis=0)))


@pytest.mark.slow
def test_fuse_frame_takes_at_most_1_3_times_fuse_night():
    frames = [sources for _, *sources in generate_walker_clip(8, 640, 480)]

    def measure_cpu_seconds(fuse):
        start = time.thread_time()
        for frame in frames:
            fuse(*frame)
        return time.thread_time() - start

    functions = NightStream().fuse_frame, fuse_night
    with limit_thread_count(1):
        seconds = np.array([[measure_cpu_seconds(function) for function in functions] for _ in range(15)])
    assert np.median(seconds[:, 0] / seconds[:, 1]) <= 1.3


class FakeCamera:
    """A `cv2.VideoCapture` that returns three BGR frames in one reused buffer."""

    def __init__(self, index):
        image = load_night_pair()[index]
        self._frame = cv2.cvtColor(image, cv2.COLOR_GRAY2BGR if index else cv2.COLOR_RGB2BGR)
        self._remaining_count = 3

    def read(self):
        self._remaining_count -= 1
        return (True, self._frame) if self._remaining_count >= 0 else (False, None)


def test_documented_camera_loop(monkeypatch, tmp_path):
    [code] = re.findall(r"```python\n(.*?)```", (ROOT / "docs/streams.md").read_text(encoding="utf-8"), re.DOTALL)
    shown = []
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(cv2, "VideoCapture", FakeCamera)
    monkeypatch.setattr(cv2, "waitKey", lambda delay: -1)
    monkeypatch.setattr(cv2, "imshow", lambda title, image: shown.append(cv2.cvtColor(image, cv2.COLOR_BGR2RGB)))
    Alignment(np.array([[1.0, 0, 4], [0, 1, 2], [0, 0, 1]]), (WIDTH, HEIGHT), (WIDTH, HEIGHT)).save("rig.json")
    exec(code, {})
    assert len(code.splitlines()) <= 10
    assert np.array_equal(shown, [fuse_night(*load_night_pair(), align="rig.json").image] * 3)
