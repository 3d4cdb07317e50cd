"""The benchmarks' timing loop and output format."""

import shutil
import subprocess
import sys
from itertools import count, islice

import pytest
from markdown_it import MarkdownIt

from benchmarks import calls
from benchmarks.clips import generate_clips, loop_clips, time_ffmpeg_blend
from benchmarks.examples import LOOP_FRAME_COUNT, generate_frames
from benchmarks.tables import print_table
from fusion.registry import NIGHT
from fusion.video.reader import open_video
from tests.images import ROOT, compute_difference

_PLAIN_API_SCRIPT = """
import fusion.runtime

def reject_call():
    raise AssertionError("the benchmark called configure_process()")

fusion.runtime.configure_process = reject_call
from benchmarks import calls

calls._TIMEOUT_SECONDS = 0
calls._CHUNK_PIXEL_COUNT = 0
for subject in ("night-fast", "polarization-fast", "mosaic-mono", "mosaic-color"):
    calls.main(subject, 256, 192)
"""


def test_calls_that_raise_peak_memory_are_not_timed(monkeypatch):
    call_arguments = []
    growing_call_count = 3
    monkeypatch.setattr(calls, "read_peak_memory", lambda _: min(len(call_arguments), growing_call_count) + 1)
    monkeypatch.setattr(calls, "_TIMEOUT_SECONDS", 0)
    durations = calls.time_calls(call_arguments.append, ([index] for index in count()), 2)
    assert len(durations) == 1
    assert call_arguments == [0, 1, 2, 3]


@pytest.mark.slow
def test_python_subjects_do_not_call_configure_process():
    output = subprocess.check_output([sys.executable, "-c", _PLAIN_API_SCRIPT], cwd=ROOT, text=True)
    assert len(output.splitlines()) == 4


def test_wide_table_is_valid_markdown(capsys):
    headers = ["", "640x480", "1280x1024"]
    row = ["[bold] `name`", "12.6 ms, 1x, 0.44 GB " * 10 + "end", "out of memory"]
    print_table(headers, [row], "Title")
    tokens = MarkdownIt().enable("table").parse(capsys.readouterr().out)
    assert [token.content for token in tokens if token.type == "inline"] == ["Title", *headers, *row]


def test_generated_frames_have_new_noise_and_periodic_motion():
    frames = [thermal for _, thermal in islice(generate_frames(NIGHT, 96, 64), LOOP_FRAME_COUNT + 1)]
    assert compute_difference(frames[0], frames[LOOP_FRAME_COUNT // 4]).max() > 40
    assert 0.5 < compute_difference(frames[0], frames[-1]).mean() < 3


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs ffmpeg")
def test_looped_clips_and_their_blend_have_the_requested_length(tmp_path):
    clips = loop_clips(generate_clips(NIGHT, (96, 64), tmp_path), 10, tmp_path / "looped")
    time_ffmpeg_blend(clips, tmp_path / "blend.mp4")
    for path in (*clips.paths, tmp_path / "blend.mp4"):
        assert sum(1 for _ in open_video(path).iterate_lazily()) == 300
