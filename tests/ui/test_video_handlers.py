"""The handlers of videos, without a browser: previews, renders, limits and messages."""

import os
import shlex
import time
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

import fusion
from fusion.registry import NIGHT, POLARIZATION
from fusion.ui import store, video_limits
from fusion.ui.limiter import REAL_TIME_LIMITERS, Limiter, ServerBusyError
from fusion.video.inputs import open_inputs
from tests.images import apply_malus_law, compute_difference, for_each_task, load_small_pair
from tests.ui.clips import FRAME_RATE, create_frames, read_frames, write_clips
from tests.ui.page_client import PageClient, wait_until
from tests.ui.tab import read_pixels
from tests.video.files import write_clip, write_gray_clip

pytestmark = pytest.mark.slow


@pytest.fixture
def uploads(tmp_path, monkeypatch):
    monkeypatch.setenv("GRADIO_TEMP_DIR", str(tmp_path / "uploads"))
    monkeypatch.chdir(tmp_path)
    return tmp_path / "uploads"


def upload_scene(client, paths):
    """Drop `paths` on the first slot, and return the scene."""
    files = [client.upload_file(path.name, path.read_bytes()) for path in paths]
    return client.call_handler("assign_files_to_slots", scene={}, files=files)["changes"]


def limit_frame_count(client, frame_count):
    service = client.service
    service.model_spec = replace(service.model_spec, max_app_video_pixels=frame_count * 128 * 96)


@pytest.mark.parametrize(
    ("task", "view", "view_settings"),
    [(NIGHT, "heatmap", {"colormap": "turbo"}), (POLARIZATION, "dolp_map", {"dolp_range": 0.5})],
    ids=["night", "polarization"],
)
def test_view_settings_apply_to_a_render(task, view, view_settings, uploads, tmp_path):
    client = PageClient(uploads, task)
    paths = write_clips(tmp_path, task, frame_count=2)
    result = client.call_handler(
        "render_video", scene=upload_scene(client, paths), view=view, view_settings=view_settings
    )
    task.fuse_video(paths, "expected.mp4", view=view, **view_settings)
    assert np.array_equal(read_frames(result["file"]["path"]), read_frames("expected.mp4"))


def test_angle_videos_are_one_scene(uploads, tmp_path):
    client = PageClient(uploads, POLARIZATION)
    s0, dolp = load_small_pair(POLARIZATION, 128, 96)
    images = [image.astype(np.uint8) for image in apply_malus_law(s0[..., 1], dolp / 300, 1)]
    paths = [
        write_gray_clip(tmp_path / f"{angle}.mkv", [image] * 2, FRAME_RATE)
        for angle, image in zip((0, 45, 90, 135), images, strict=True)
    ]
    state = {"scene": upload_scene(client, paths[::-1]), "view": "polarizer"}
    assert client.call_handler("render_preview", **state)["sides"] == ("s0", "polarizer")
    POLARIZATION.fuse_video(paths, "expected.mp4", view="polarizer")
    rendered = client.call_handler("render_video", **state)["file"]["path"]
    assert np.array_equal(read_frames(rendered), read_frames("expected.mp4"))


@for_each_task
def test_preview_shows_the_selected_frame_and_render_equals_the_command(task, uploads, tmp_path, command):
    client = PageClient(uploads, task)
    paths = write_clips(tmp_path, task)
    video = {"position": 0.5, "time_offset": -0.3, "temporal_smoothing": 0.25}
    state = {"scene": upload_scene(client, paths), "video": video, "settings": {"fast": {"ssim": 4}}}
    preview = client.call_handler("render_preview", **state)
    assert (preview["video"]["frame_count"], preview["video"]["time"]) == (7, pytest.approx(0.3))
    assert "a.mp4: left out the last 0.30 s" in preview["video"]["summary"]
    assert "left out" not in preview["notes"]
    expected = open_inputs(task, paths, time_offset=-0.3).prepare_scene(0.35).fuse({"ssim": 4}).image
    assert Path(preview["images"][1]).read_bytes() == store.encode_preview(expected)

    result = client.call_handler("render_video", **state)
    assert result["file"]["name"] == "a-fused.mp4"
    assert "Rendered 7 frames" in result["summary"]
    assert "b.mkv: left out the first 0.30 s, which a.mp4 does not cover" in result["summary"]
    assert command(*shlex.split(preview["command"])[1:])[0] == 0
    assert np.array_equal(read_frames(result["file"]["path"]), read_frames("a-fused.mp4"))


def test_manual_alignment_applies_to_the_preview_the_render_and_the_command(uploads, tmp_path, command):
    client = PageClient(uploads)
    edits = [{"slot": 0, "position": [0.5, 0.5]}, {"slot": 1, "position": [0.25, 0.5]}]
    scene = upload_scene(client, write_clips(tmp_path)) | {"alignment_edits": edits}
    state = {"scene": scene, "view": "alignment", "video": {"position": 1}}
    images = client.call_handler("render_alignment_images", **state)["images"]
    assert compute_difference(read_pixels(images[1]["path"]), create_frames()[1][-1]).mean() < 3
    preview = client.call_handler("render_preview", **state)
    frames = read_frames(client.call_handler("render_video", **state)["file"]["path"])
    assert frames.shape[1:] == read_pixels(preview["images"][0]).shape == (96, 96, 3)
    Path(client.call_handler("create_download", **state, kind="alignment")["file"]["path"]).rename("alignment.json")
    assert command(*shlex.split(preview["command"])[1:])[0] == 0
    assert np.array_equal(frames, read_frames("a-alignment.mp4"))


def test_mosaic_video_is_a_complete_scene(uploads, tmp_path):
    rows, columns = np.indices((96, 128))
    angles = np.array([[90, 45], [135, 0]])[rows % 2, columns % 2]
    s0 = create_frames(POLARIZATION, 1)[0][0].mean(2)
    mosaic = (s0 / 2 * (1 + 0.4 * np.cos(np.radians(2 * angles - 40)))).astype(np.uint8)
    path = write_gray_clip(tmp_path / "raw.mkv", [mosaic] * 3, configure=lambda stream: stream.set_display_rotation(90))
    client = PageClient(uploads, POLARIZATION)
    scene = upload_scene(client, [path])
    description = client.call_handler("describe_scene", scene=scene)
    assert (description["is_complete"], description["is_video"], description["complete_slot"]) == (True, True, 0)
    result = client.call_handler("render_video", scene=scene, view="tinted")
    fusion.fuse_polarization_video(path, "expected.mp4", view="tinted")
    assert np.array_equal(read_frames(result["file"]["path"]), read_frames("expected.mp4"))
    download = client.call_handler("create_download", kind="view", scene=scene, view="s0")
    assert np.array_equal(read_pixels(download["file"]["path"]), np.rot90(fusion.prepare_polarization(mosaic).first))


@pytest.mark.parametrize("handler", ["render_preview", "render_video"])
def test_errors_have_the_file_names_and_no_server_path(handler, uploads, tmp_path):
    client = PageClient(uploads)
    visible, infrared = (path.read_bytes() for path in write_clips(tmp_path))
    cases = [
        ("b.png", create_frames()[1][0], {}, "a.mp4 is a video, but b.png is not"),
        ("cut.mkv", infrared[:5000], {}, "cut.mkv: is a truncated or corrupt MKV file"),
        ("text.mp4", b"text", {}, "text.mp4: "),
        ("b.mkv", infrared, {"time_offset": 5}, "a.mp4 and b.mkv: do not overlap in time"),
        ("b.mkv", infrared, {"time_offset": "auto"}, "a.mp4 and b.mkv: cannot estimate the time offset"),
    ]
    for name, content, video, expected in cases:
        scene = {"slots": [[client.upload_file("a.mp4", visible)], [client.upload_file(name, content)]]}
        error = client.call_handler(handler, scene=scene, video=video)["error"]
        assert error.startswith(expected)
        assert str(tmp_path) not in error
        assert "--" not in error


def test_render_rejects_a_view_that_is_a_path(uploads, tmp_path):
    client = PageClient(uploads)
    response = client.call_handler("render_video", scene=upload_scene(client, write_clips(tmp_path)), view="/../x")
    assert "unknown view" in response["error"]
    assert not list(uploads.rglob("*x.mp4"))


@pytest.mark.parametrize(
    ("shape", "frame_count", "rate", "expected"),
    [
        ((32, 32), 3, Fraction(1, 50), "duration must be at most 120 s, got 150.0 s"),
        ((2200, 4200), 1, 10, "frame size must be at most 4096x2160, got 4200x2200"),
        ((16, 16), 7201, 100, "frame count must be at most 7200"),
    ],
)
def test_file_over_a_limit_is_rejected_in_its_slot(shape, frame_count, rate, expected, uploads, tmp_path):
    client = PageClient(uploads)
    scene = upload_scene(client, [write_gray_clip(tmp_path / "a.mkv", [np.zeros(shape, np.uint8)] * frame_count, rate)])
    assert client.call_handler("describe_scene", scene=scene)["slots"][0]["error"].startswith(f"a.mkv: {expected}")


def test_model_limit_counts_frames_whatever_the_stated_frame_rate(uploads, tmp_path):
    client = PageClient(uploads)
    limit_frame_count(client, 12)
    visible, infrared = create_frames(frame_count=20)
    paths = [
        write_gray_clip(tmp_path / name, frames, 1, timestamps=[index / FRAME_RATE for index in range(20)])
        for name, frames in (("a.mkv", [frame[..., 0].copy() for frame in visible]), ("b.mkv", infrared))
    ]
    scene = upload_scene(client, paths)
    error = client.call_handler("render_video", scene=scene)["error"]
    assert error.startswith("a.mkv: At this size and frame rate, Fast renders up to")
    assert client.call_handler("render_preview", scene=scene)["video"]["limit_error"] == error


def test_limits_are_enforced_during_the_render(uploads, tmp_path, monkeypatch):
    client = PageClient(uploads)
    limit_frame_count(client, 8)
    visible, infrared = create_frames(frame_count=20)
    # The shared range is a small part of the first video's duration, but has most of its frames.
    timestamps = [index / FRAME_RATE for index in range(19)] + [60]
    paths = [
        write_clip(tmp_path / "a.mp4", visible, timestamps=timestamps),
        write_gray_clip(tmp_path / "b.mkv", infrared),
    ]
    scene = upload_scene(client, paths)
    assert "frame count for Fast must be at most 8" in client.call_handler("render_video", scene=scene)["error"]
    monkeypatch.setattr(video_limits, "RENDER_TIMEOUT_SECONDS", 0)
    assert "a.mp4: the render timed out" in client.call_handler("render_video", scene=scene)["error"]
    assert not [*uploads.glob("scratch-*"), *uploads.rglob("*fused.mp4")]


def test_render_waits_for_a_slot_without_blocking_previews_and_its_file_expires(uploads, tmp_path):
    client = PageClient(uploads)
    scene = upload_scene(client, write_clips(tmp_path))
    with REAL_TIME_LIMITERS.video.acquire_slot(), REAL_TIME_LIMITERS.video.acquire_slot():
        responses = client.iterate_responses("render_video", scene=scene)
        wait_until(lambda: next(responses)["progress"]["text"].startswith("Waiting"))
        assert "images" in client.call_handler("render_preview", scene=scene)
    path = Path(list(responses)[-1]["file"]["path"])
    assert path != Path(client.call_handler("render_video", scene=scene)["file"]["path"])
    os.utime(path, (0, time.time() - store.RETENTION_SECONDS - 1))
    assert store.delete_expired_files(uploads, ()) == {str(path)}


def test_cancelled_request_leaves_the_queue():
    limiter = Limiter(1, 1)

    def cancel_request():
        with pytest.raises(ServerBusyError), limiter.acquire_slot():
            pass
        raise InterruptedError

    with limiter.acquire_slot():
        for _ in range(2):
            with pytest.raises(InterruptedError), limiter.acquire_slot(cancel_request):
                pass
