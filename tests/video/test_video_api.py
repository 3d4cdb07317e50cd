"""`fuse_night_video` and `fuse_polarization_video`."""

import os
import threading
import tracemalloc

import av
import cv2
import numpy as np
import pytest

import fusion
from fusion.errors import InputError, SwappedInputsError
from fusion.registry import NIGHT, POLARIZATION
from fusion.video.inputs import open_inputs
from fusion.video.timeline import Timeline
from tests.images import compute_correlation, compute_difference, for_each_model, for_each_task, load_small_pair
from tests.polarization.rendering import render_mosaic
from tests.registration import pairs
from tests.video.files import create_click_track, decode_clip, measure_audio, write_clip, write_gray_clip

VISIBLE, THERMAL = load_small_pair(NIGHT, 96, 72)


def create_panning_frames(image, count):
    return [np.roll(image, index, axis=1) for index in range(count)]


def write_lossless_pair(directory, first, second, count=4):
    return [
        write_clip(directory / "a.mkv", create_panning_frames(first, count), codec="ffv1", pix_fmt="bgr0"),
        write_gray_clip(directory / "b.mkv", create_panning_frames(second, count)),
    ]


@pytest.fixture
def videos(tmp_path):
    return write_lossless_pair(tmp_path, VISIBLE, THERMAL)


@pytest.mark.slow
@for_each_task
@for_each_model
def test_lossless_output_equals_the_stream(tmp_path, task, model):
    first, second = load_small_pair(task, 81, 63)
    options = {"model": model, "loss_weights": {"ssim": 2}}
    report = task.fuse_video(write_lossless_pair(tmp_path, first, second, 3), tmp_path / "out.mkv", **options)
    stream = (fusion.NightStream if task is NIGHT else fusion.PolarizationStream)(**options)
    frames = zip(create_panning_frames(first, 3), create_panning_frames(second, 3), strict=True)
    expected = [stream.fuse_frame(*pair, index / 10).image for index, pair in enumerate(frames)]
    np.testing.assert_array_equal(decode_clip(report.path)[1], expected)
    assert (report.frame_count, report.start, report.end, report.notes) == (3, 0, pytest.approx(0.3), ())


def test_every_view_can_be_written(tmp_path, videos):
    for name, expected in fusion.fuse_night(VISIBLE, THERMAL).views.items():
        fusion.fuse_night_video(*videos, tmp_path / "out.mkv", view=name, temporal_smoothing=0)
        assert compute_difference(decode_clip(tmp_path / "out.mkv")[1][0], np.atleast_3d(expected)).max() == 0


def test_audio_without_a_decoder_adds_a_note(tmp_path, videos):
    visible = write_clip(tmp_path / "c.mkv", [VISIBLE] * 4, audio=create_click_track(1, 0.2))
    assert fusion.fuse_night_video(visible, videos[1], tmp_path / "out.mp4", align="resize").notes == ()
    visible.write_bytes(visible.read_bytes().replace(b"A_AAC", b"A_XYZ"))
    [note] = fusion.fuse_night_video(visible, videos[1], tmp_path / "out.mp4", align="resize").notes
    assert note.startswith(f"{visible}: left out its first audio track")


def test_output_has_the_visible_timing_and_audio(tmp_path):
    timestamps = [3, 3.2, 3.5, 3.6, 3.64, 3.9, 4.3, 4.4, 4.5, 4.6]
    visible = write_clip(
        tmp_path / "a.mp4", [VISIBLE] * 10, timestamps=timestamps, audio=create_click_track(2, 1), audio_start=3
    )
    thermal = write_gray_clip(tmp_path / "b.mkv", [THERMAL[::2, ::2] * np.uint16(20) + 7000] * 9, 9)
    calls = []
    report = fusion.fuse_night_video(
        visible,
        thermal,
        tmp_path / "out.mp4",
        time_offset=0.5,
        align="resize",
        progress=lambda *call: calls.append(call),
    )
    assert decode_clip(report.path)[0] == pytest.approx([0, 0.1, 0.14, 0.4, 0.8, 0.9])
    assert measure_audio(report.path)[1] == pytest.approx(measure_audio(visible)[1] - 0.5, abs=0.002)
    assert (report.frame_count, report.start, report.time_offset) == (6, pytest.approx(0.5), 0.5)
    assert "left out the first 0.50 s and the last" in report.notes[0]
    assert calls == sorted(calls)
    assert (len(calls), calls[-1]) == (6, (1, 1))


def test_directories_with_two_frame_rates(tmp_path):
    for name, image, count in ("a", VISIBLE, 12), ("b", THERMAL, 4):
        (tmp_path / name).mkdir()
        for index in range(count):
            cv2.imwrite(tmp_path / name / f"{index}.png", image)
    report = fusion.fuse_night_video(tmp_path / "a", tmp_path / "b", tmp_path / "out", fps=(30, 10))
    assert (report.frame_count, report.notes, len(os.listdir(tmp_path / "out"))) == (12, (), 12)
    with pytest.raises(InputError, match="b: is an input"):
        fusion.fuse_night_video(tmp_path / "a", tmp_path / "b", tmp_path / "b", fps=30)


def test_false_color_thermal_video_is_recognized(tmp_path):
    visible, thermal = load_small_pair(NIGHT, 320, 240)
    colored = cv2.applyColorMap(thermal, cv2.COLORMAP_JET)[..., ::-1].copy()
    paths = write_clip(tmp_path / "a.mp4", [visible] * 2), write_clip(tmp_path / "b.mp4", [0 * colored, colored])
    fusion.fuse_night_video(*paths, tmp_path / "out.mkv", view="infrared")
    assert compute_correlation(decode_clip(tmp_path / "out.mkv")[1][1][..., 0], thermal) > 0.95


def test_dark_12_bit_visible_video_keeps_its_scale(tmp_path):
    frame = av.VideoFrame.from_ndarray(VISIBLE[..., 1].astype(np.uint16) * 2, "gray12le")
    visible = write_clip(tmp_path / "a.mkv", [frame], codec="ffv1", pix_fmt="gray12le")
    scene = open_inputs(NIGHT, [visible, write_gray_clip(tmp_path / "b.mkv", [THERMAL])]).prepare_scene(0)
    assert compute_difference(scene.first, VISIBLE[..., 1] / 8).max() <= 1


@pytest.mark.slow
def test_alignment_is_estimated_from_frames_with_structure(tmp_path):
    blank = np.zeros_like(pairs.CROP)
    visible = write_clip(tmp_path / "a.mp4", [pairs.VISIBLE] * 4)
    thermal = write_gray_clip(tmp_path / "b.mkv", [blank, pairs.CROP, blank, pairs.CROP])
    report = fusion.fuse_night_video(visible, thermal, tmp_path / "out.mkv")
    np.testing.assert_allclose(report.alignment.map_points([[0, 0], [219, 179]]), [[100, 60], [538, 418]], atol=3)
    report.alignment.save(tmp_path / "rig.json")
    fusion.fuse_night_video(visible, thermal, tmp_path / "again.mkv", align=tmp_path / "rig.json")
    assert (
        compute_difference(*(np.array(decode_clip(tmp_path / name)[1]) for name in ("out.mkv", "again.mkv"))).mean()
        < 0.1
    )


@pytest.mark.parametrize(("keyframe_interval", "expected"), [(9, [0.9, 0]), (20, [1, 0])])
def test_alignment_samples_move_to_nearby_keyframes(tmp_path, monkeypatch, keyframe_interval, expected):
    path = write_clip(tmp_path / "a.mp4", [pairs.VISIBLE] * 20, options={"g": str(keyframe_interval)})
    thermal = write_gray_clip(tmp_path / "b.mkv", [cv2.cvtColor(pairs.VISIBLE, cv2.COLOR_RGB2GRAY)] * 20)
    times = []
    read_images = Timeline.read_images
    monkeypatch.setattr(Timeline, "read_images", lambda self, time: times.append(time) or read_images(self, time))
    open_inputs(NIGHT, [path, thermal])
    assert times == pytest.approx(expected)


@pytest.mark.parametrize("bayer_pattern", [None, "RGGB"])
def test_mosaic_video_equals_its_frames_rotated(tmp_path, bayer_pattern):
    mosaic = render_mosaic(bayer_pattern=bayer_pattern)
    path = write_gray_clip(tmp_path / "a.mkv", [mosaic] * 2, configure=lambda stream: stream.set_display_rotation(90))
    fusion.fuse_polarization_video(path, tmp_path / "out.mkv")
    expected = np.atleast_3d(np.rot90(fusion.fuse_polarization(mosaic).image))
    assert compute_difference(decode_clip(tmp_path / "out.mkv")[1][0], expected).max() == 0


def test_exception_from_progress_cancels(tmp_path, videos):
    def cancel_call(completed_seconds, total_seconds):
        if completed_seconds > 0.25:
            raise TimeoutError

    fusion.fuse_night_video(*videos, tmp_path / "out.mp4")
    earlier = (tmp_path / "out.mp4").read_bytes()
    thread_count = threading.active_count()
    with pytest.raises(TimeoutError):
        fusion.fuse_night_video(*videos, tmp_path / "out.mp4", brightness=2, progress=cancel_call)
    assert sorted(os.listdir(tmp_path)) == ["a.mkv", "b.mkv", "out.mp4"]
    assert (tmp_path / "out.mp4").read_bytes() == earlier
    assert threading.active_count() == thread_count


def test_corrupt_frame_leaves_no_output(tmp_path):
    visible = write_clip(tmp_path / "a.mp4", [VISIBLE] * 20)
    thermal = write_gray_clip(tmp_path / "b.mkv", [THERMAL] * 20, options={"level": "3"})
    data = bytearray(thermal.read_bytes())
    data[-len(data) // 8] ^= 255
    thermal.write_bytes(data)
    with pytest.raises(InputError, match=r"b\.mkv: .*corrupt"):
        fusion.fuse_night_video(visible, thermal, tmp_path / "out.mp4")
    assert sorted(os.listdir(tmp_path)) == ["a.mp4", "b.mkv"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time_offset": "soon"}, "time offset must be a finite number"),
        ({"time_offset": float("nan")}, "time offset must be a finite number"),
        ({"time_offset": 5}, "do not overlap in time"),
        ({"fps": 30}, "--fps requires a directory"),
        ({"view": "x"}, "unknown view 'x'"),
        ({"temporal_smoothing": 2}, "temporal_smoothing must be between"),
        ({"smoothing": 1}, "unknown keyword 'smoothing'"),
    ],
)
def test_invalid_options(tmp_path, videos, options, message):
    with pytest.raises(InputError, match=message):
        fusion.fuse_night_video(*videos, tmp_path / "out.mp4", **options)
    assert len(os.listdir(tmp_path)) == 2


def test_invalid_paths(tmp_path, videos):
    output = tmp_path / "out.mp4"
    (tmp_path / "link.mkv").symlink_to(videos[1])
    with pytest.raises(InputError, match=r"link\.mkv: is an input"):
        fusion.fuse_night_video(*videos, tmp_path / "link.mkv")
    with pytest.raises(SwappedInputsError):
        fusion.fuse_night_video(*videos[::-1], output)
    with pytest.raises(InputError, match="must be a path, got ndarray"):
        fusion.fuse_night_video(VISIBLE, THERMAL, output)
    with pytest.raises(InputError, match=r"a\.mkv: is a video .* call fuse_night_video"):
        fusion.fuse_night(*videos)
    with pytest.raises(InputError, match=r"a\.mkv: is an RGB image, not a polarization mosaic"):
        fusion.fuse_polarization_video(*videos)
    with pytest.raises(InputError, match="is the only path"):
        fusion.fuse_polarization_video(videos[0])
    with pytest.raises(InputError, match="a time offset requires 2 videos"):
        POLARIZATION.fuse_video(videos[:1], output, time_offset=1)


@pytest.mark.slow
def test_time_offset_is_estimated_from_motion(tmp_path):
    knots = np.random.default_rng(0).uniform(-0.5, 1.5, (3, 2, 16)) * [[96], [72]]

    def render_frame(background, time):
        frame = background.copy()
        for track in knots:
            center = [round(np.interp(time, np.arange(16) * 0.6, coordinates)) for coordinates in track]
            cv2.circle(frame, center, 9, (255, 255, 255), -1)
        return frame

    visible = write_clip(tmp_path / "a.mp4", [render_frame(VISIBLE, index / 15) for index in range(105)], 15)
    thermal = write_clip(tmp_path / "b.mp4", [render_frame(THERMAL, index / 9 + 1.2) for index in range(54)], 9)
    report = fusion.fuse_night_video(visible, thermal, tmp_path / "out.mp4", time_offset="auto")
    assert report.time_offset == pytest.approx(1.2, abs=1 / 9)
    assert report.start == pytest.approx(report.time_offset, abs=1 / 15)
    assert "estimated from motion" in report.notes[0]


@pytest.mark.slow
def test_memory_does_not_grow_with_the_frame_count(tmp_path):
    paths = write_clip(tmp_path / "a.mp4", [VISIBLE] * 300), write_clip(tmp_path / "b.mp4", [THERMAL] * 300)
    sizes = []

    def record_size(completed_seconds, total_seconds):
        if completed_seconds > 1 and not tracemalloc.is_tracing():
            tracemalloc.start()
        sizes.append(tracemalloc.get_traced_memory()[0])

    try:
        fusion.fuse_night_video(*paths, tmp_path / "out.mp4", progress=record_size)
    finally:
        tracemalloc.stop()
    assert min(sizes[-50:]) - max(sizes[:80]) < 10 * VISIBLE.nbytes


def test_black_first_frame_is_not_reported_as_a_gray_video(tmp_path):
    visible = write_clip(tmp_path / "a.mkv", [VISIBLE * 0, VISIBLE, VISIBLE], codec="ffv1", pix_fmt="bgr0")
    thermal = write_gray_clip(tmp_path / "b.mkv", [THERMAL] * 3)
    assert fusion.fuse_night_video(visible, thermal, tmp_path / "out.mkv").notes == ()
    gray = write_gray_clip(tmp_path / "c.mkv", [THERMAL * 0, THERMAL, THERMAL])
    [note] = fusion.fuse_night_video(gray, thermal, tmp_path / "out.mkv").notes
    assert "visible image is gray" in note
