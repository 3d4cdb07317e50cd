"""The video endpoints, through `gradio_client`."""

import numpy as np
import pytest
from gradio_client import handle_file
from gradio_client.exceptions import AppError

import fusion
from benchmarks.serving import connect_client
from tests.polarization.rendering import render_angles
from tests.ui.clips import read_frames, write_clips
from tests.ui.page_client import wait_until
from tests.video.files import write_gray_clip

pytestmark = pytest.mark.slow


def test_night_video_endpoint_matches_python_api(url, tmp_path):
    client = connect_client(url, tmp_path)
    paths = write_clips(tmp_path)
    files = list(map(handle_file, paths))
    options = {"model": "quality", "align": "resize", "black_hot": True, "time_offset": 0.2, "temporal_smoothing": 0.9}
    video, notes = client.predict(*files, settings={"ssim": 4, "denoise": 2}, **options, api_name="/night_video")
    report = fusion.fuse_night_video(*paths, tmp_path / "out.mp4", loss_weights={"ssim": 4}, denoise=2, **options)
    assert np.array_equal(read_frames(video), read_frames(report.path))
    assert notes == [note.replace(f"{tmp_path}/", "") for note in report.notes] != []

    for time_offset, message in (9, r"^a\.mp4 and b\.mkv: do not overlap"), ("soon", "^time_offset must be"):
        with pytest.raises(AppError, match=message):
            client.predict(*files, time_offset=time_offset, api_name="/night_video")


def test_cancelling_a_job_stops_its_render(server, tmp_path):
    client = connect_client(server.url, tmp_path)
    with server.throttle_renders():
        job = client.submit(*map(handle_file, write_clips(tmp_path, frame_count=600)), api_name="/night_video")
        wait_until(lambda: any(notes[0].startswith("Rendering: ") for _, notes in job.outputs()))
        assert server.count_renders() == 1
        job.cancel()
        wait_until(lambda: server.count_renders() == 0)


def test_polarization_video_endpoint_matches_python_api(url, tmp_path):
    paths = [
        write_gray_clip(tmp_path / f"{name}.mkv", [image] * 2)
        for name, image in zip("abc", render_angles((0, 60, 120)), strict=True)
    ]
    options = {"view": "polarizer", "angles": "0,60,120"}
    client = connect_client(url, tmp_path)
    video, _ = client.predict(list(map(handle_file, paths)), **options, api_name="/polarization_video")
    report = fusion.fuse_polarization_video(paths, tmp_path / "out.mp4", **options)
    assert np.array_equal(read_frames(video), read_frames(report.path))
