"""The time offset between two videos, estimated from their motion."""

import itertools

import cv2
import numpy as np
import pytest

from fusion.errors import InputError
from fusion.example_data import RENDERED_DIRECTORY
from fusion.video import time_offset
from fusion.video.motion_features import MotionReader
from fusion.video.time_offset import estimate_time_offset

pytestmark = pytest.mark.slow

THERMAL_INTERVAL = 1 / 9
BACKGROUNDS = {
    role: cv2.resize(cv2.imread(str(RENDERED_DIRECTORY / "night" / name), 0), (200, 160), interpolation=cv2.INTER_AREA)
    for role, name in {"visible": "visible/crossing.jpg", "infrared": "infrared/crossing.png"}.items()
}


def create_irregular_path(seed):
    """Return a function from seconds to a displacement (x, y) in pixels."""
    generator = np.random.default_rng(seed)
    frequencies = generator.uniform(0.8, 5, (4, 1))
    phases = generator.uniform(0, 2 * np.pi, (4, 2))
    return lambda time: np.sin(frequencies * time + phases).sum(axis=0) * (10, 5)


def render_frames(role, path, offset=0.0, duration=6, is_pan=False, zoom=1.0, times=None):
    """Yield noisy frames in which a disk, or else the camera, follows `path`. Timestamps are `offset` too early."""
    generator = np.random.default_rng(len(role))
    is_visible = role == "visible"
    ys, xs = np.indices(BACKGROUNDS[role].shape)
    for time in np.arange(0, duration, 1 / 30 if is_visible else THERMAL_INTERVAL) if times is None else times:
        x, y = path(time + offset)
        scene = BACKGROUNDS[role].astype(np.float32)
        if not is_pan:
            opacity = np.clip(9 - np.hypot(xs - 100 - x, ys - 90 - y), 0, 1).astype(np.float32)
            scene += opacity * ((120 if is_visible else 250) - scene)
        center = np.array([100, 80]) + is_pan * np.array([x, y]) / 2
        matrix = np.column_stack([zoom * np.eye(2), (80, 60) - zoom * center])
        frame = cv2.warpAffine(scene, matrix, (160, 120), borderMode=cv2.BORDER_REFLECT)
        frame += generator.standard_normal(frame.shape, np.float32)
        yield time, frame.clip(0, 255).astype(np.uint8) if is_visible else (7000 + 8 * frame).astype(np.uint16)


def estimate_for_path(path, offset, **options):
    return estimate_time_offset(
        render_frames("visible", path, **options), render_frames("infrared", path, offset, **options)
    )


@pytest.mark.parametrize("is_pan", [False, True])
@pytest.mark.parametrize(("seed", "offset"), [(0, -2), (1, 0.37), (2, 2)])
def test_offset_is_found_within_half_a_thermal_frame(seed, offset, is_pan):
    actual = estimate_for_path(create_irregular_path(seed), offset, is_pan=is_pan)
    assert actual == pytest.approx(offset, abs=THERMAL_INTERVAL / 2)


@pytest.mark.parametrize("is_pan", [False, True])
def test_offset_is_found_despite_camera_artifacts(is_pan):
    path = create_irregular_path(3)
    times = np.cumsum(np.random.default_rng(0).uniform(0.02, 0.07, 180))
    visible = [
        (time, np.dstack([frame // (1 + (time > 3))] * 3))
        for time, frame in render_frames("visible", path, 0, 0, is_pan, 1, times)
    ]
    thermal = [frame for _, frame in render_frames("infrared", path, -1.2, 8, is_pan, zoom=1.4)]
    thermal[20:26] = [thermal[20]] * 6
    duplicated = [(index / 30, thermal[index * 9 // 30][::2, ::2]) for index in range(240)]
    assert estimate_time_offset(visible, duplicated) == pytest.approx(-1.2, abs=THERMAL_INTERVAL)


def test_background_of_fixed_cameras_determines_the_offset_of_a_constant_velocity():
    actual = estimate_for_path(lambda time: (90 * (time - 3), 0), 0.8)
    assert actual == pytest.approx(0.8, abs=THERMAL_INTERVAL)


@pytest.mark.parametrize(
    ("path", "options", "message"),
    [
        (lambda time: (0, 0), {}, "video is static"),
        (lambda time: (10 * time - 30, 0), {"is_pan": True}, "is constant|too little irregular motion"),
        (lambda time: (30 * np.sin(4 * time), 0), {}, "periodic"),
        (lambda time: (30 * np.sin(4 * time), 0), {"is_pan": True}, "periodic"),
        (create_irregular_path(0), {"duration": 1}, "the first video is too short"),
        (create_irregular_path(0), {"duration": 0}, "the first video is too short"),
    ],
)
def test_undetermined_offset_error_names_the_cause(path, options, message):
    with pytest.raises(InputError, match=f"cannot estimate the time offset: .*({message})"):
        estimate_for_path(path, 0.5, **options)


@pytest.mark.parametrize("is_pan", [False, True])
def test_unrelated_motion_is_rejected(is_pan):
    with pytest.raises(InputError, match="cannot estimate the time offset"):
        estimate_time_offset(
            render_frames("visible", create_irregular_path(4), is_pan=is_pan),
            render_frames("infrared", create_irregular_path(5), is_pan=is_pan),
        )


def test_offset_beyond_max_offset_is_rejected():
    with pytest.raises(InputError, match=r"the best match is at \+2\.[78]\d s, beyond the limit of 2.5 s"):
        estimate_for_path(create_irregular_path(3), 2.8, duration=8, is_pan=True)


def test_reading_passes_a_static_start_and_stops_when_conclusive(monkeypatch):
    monkeypatch.setattr(time_offset, "_ANALYZED_DURATIONS", (3, 10, 1000))
    path = create_irregular_path(1)
    videos = [
        render_frames(role, lambda time: path(max(time, 7)), offset, times=itertools.count(0, THERMAL_INTERVAL))
        for role, offset in (("visible", 0), ("infrared", 1))
    ]
    assert estimate_time_offset(*videos) == pytest.approx(1, abs=THERMAL_INTERVAL)
    assert all(next(video)[0] < 13 for video in videos)


def test_reading_of_endless_blank_videos_is_bounded():
    videos = [zip(itertools.count(0, 2), itertools.repeat(np.zeros((16, 16), np.uint8))) for _ in range(2)]
    with pytest.raises(InputError, match="from the first 300 s: the first video is static"):
        estimate_time_offset(*videos)


def test_shutter_freeze_is_a_gap_and_nan_pixels_are_ignored():
    frames = [frame.astype(np.float32) for _, frame in render_frames("infrared", lambda time: (20 * time, 0), 0, 3)]
    frames[10:15] = [frames[10]] * 5
    frames[3][:4] = np.nan
    reader = MotionReader((index * THERMAL_INTERVAL, frame) for index, frame in enumerate(frames))
    reader.read_frames(10)
    assert [round(sample.end_time / THERMAL_INTERVAL) for sample in reader.samples] == [*range(1, 11), *range(16, 27)]
    assert all(np.isfinite(sample.features).all() for sample in reader.samples)
