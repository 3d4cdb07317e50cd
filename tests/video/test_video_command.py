"""`fusion night` and `fusion polar` with videos."""

import os
import resource
import signal
import subprocess
import sys
import termios
import time
from functools import partial

import cv2
import numpy as np
import pytest

import fusion
from fusion.registry import NIGHT
from tests.images import ROOT, load_small_pair
from tests.polarization.rendering import render_mosaic
from tests.video.files import decode_clip, write_clip, write_gray_clip

VISIBLE, THERMAL = load_small_pair(NIGHT, 96, 72)


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, image in ("a", VISIBLE), ("b", THERMAL):
        write_clip(f"{name}.mp4", [image] * 5)
        os.mkdir(name)
        for index in range(3):
            cv2.imwrite(f"{name}/{index}.png", image)


def start_command(*arguments, stderr=subprocess.PIPE, **options):
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    # Without -B, a file size limit leaves truncated bytecode, which breaks later imports.
    command = [sys.executable, "-B", "-m", "fusion", "night", *arguments]
    return subprocess.Popen(command, env=environment, stderr=stderr, **options)


def test_flags_equal_the_python_keywords(command):
    flags = ["--set=infrared=8", "--set=brightness=1.5", "--black-hot", "--temporal-smoothing=0.9"]
    flags += ["--time-offset", "-0.2"]
    status, text = command("night", "a.mp4", "b.mp4", "-o", "out.mkv", "--save-transform", "rig.json", *flags)
    assert (status, text.splitlines()[0]) == (0, "a.mp4: left out the last 0.20 s, which b.mp4 does not cover")
    options = {"brightness": 1.5, "black_hot": True, "time_offset": -0.2, "temporal_smoothing": 0.9}
    fusion.fuse_night_video("a.mp4", "b.mp4", "api.mkv", loss_weights={"infrared": 8}, align="rig.json", **options)
    np.testing.assert_array_equal(decode_clip("out.mkv")[1], decode_clip("api.mkv")[1])


def test_directories_are_a_video_only_with_fps(command):
    assert command("night", "a", "b", "-o", "batch") == (0, "")
    assert command("night", "a", "b", "-o", "frames", "--fps", 5) == (0, "")
    assert command("night", "a", "b.mp4", "-o", "out.mp4", "--fps", 6) == (0, "")
    assert (min(os.listdir("batch")), min(os.listdir("frames"))) == ("0.png", "fused_000000.png")
    assert decode_clip("out.mp4")[0] == pytest.approx([0, 1 / 6, 2 / 6])


def test_mosaic_video(command):
    write_gray_clip("raw.mkv", [render_mosaic()] * 2)
    assert command("polar", "raw.mkv", "-o", "./-100%d:.mp4", "--view", "aolp", "--set", "denoise=0")[0] == 0
    assert len(decode_clip("-100%d:.mp4")[1]) == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("night a/0.png b/0.png -o out.mp4", "a/0.png: is an image (PNG); expected a video"),
        ("night a.mp4 b/0.png -o out", "b/0.png: is an image (PNG); expected a video"),
        ("night a b -o out.mp4", "a: a directory of frames has no frame rate; pass --fps"),
        ("night a b -o out --time-offset 1", "--time-offset requires videos"),
        ("night a/0.png b/0.png -o out.png --temporal-smoothing 0", "--temporal-smoothing requires videos"),
        ("night a b -o out --fps 1 --fps 2 --fps 3", "fps must be 1 number, or 1 for each of 2 directories"),
        ("night a.mp4 -o out.mp4", "a.mp4: is 1 video; expected 2"),
        ("night a.mp4 c.mp4 -o out.mp4", "c.mp4: cannot be read"),
        ("night a.mp4 b.mp4 -o out.png", "out.png: unsupported video output format"),
        ("night a.mp4 b.mp4 -o a.mp4", "a.mp4: is an input"),
        ("night a.mp4 b.mp4 -o out.mp4 --save-transform b.mp4", "b.mp4: is an input"),
        ("night a.mp4 b.mp4 -o out.mp4 --save-transform out.mp4", "two outputs have this path"),
        ("night a.mp4 b.mp4 -o out.mp4 --save-temperatures new/t", "b.mp4: has no temperatures to save"),
        ("night a.mp4 b.mp4 -o out.mp4 --save-temperatures t.tif", "must be a directory for the frames"),
        ("night a.mp4 b.mp4 -o out.mp4 --save-temperatures out.mp4", "two outputs have this path"),
        ("night a b --fps 5 -o out.mp4 --save-temperatures b", "b: is an input"),
        ("night a.mp4 b.mp4 -o out.mp4 --save-csv report.txt", "with the suffix .csv"),
        ("night a.mp4 b.mp4 -o out.mp4 --set glow=1", "unknown setting 'glow'"),
        ("night a.mp4 b.mp4 -o out.mp4 --set brightness=x", "brightness must be a number"),
        ("polar a.mp4 b.mp4 -o out.mp4 --save-stokes stokes", "a.mp4: Stokes values require angle images"),
        ("polar a.mp4 b.mp4 b.mp4 -o out.mp4", "got 3 images whose polarizer angles are unknown"),
    ],
)
def test_invalid_command_writes_nothing(command, arguments, message):
    status, text = command(*arguments.split())
    assert status == 2
    assert message in text
    assert sorted(os.listdir()) == ["a", "a.mp4", "b", "b.mp4"]


@pytest.mark.slow
@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_signal_spares_an_earlier_result(tmp_path, signal_number):
    for name in "a", "b":
        for index in range(3, 3000):
            os.link(f"{name}/0.png", f"{name}/{index}.png")
    (tmp_path / "out.mp4").write_bytes(b"earlier")
    # A shell starts background jobs with SIGINT ignored.
    restore_sigint = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with start_command("a", "b", "--fps", "30", "-o", "out.mp4", preexec_fn=restore_sigint) as process:
        while process.poll() is None and not any(path.stat().st_size for path in tmp_path.glob(".*.part")):
            time.sleep(0.02)
        process.send_signal(signal_number)
        assert b"Traceback" not in process.communicate()[1]
    assert process.returncode == 128 + signal_number
    assert not list(tmp_path.glob(".*"))
    assert (tmp_path / "out.mp4").read_bytes() == b"earlier"


@pytest.mark.slow
@pytest.mark.parametrize("output", ["out.mp4", "out.mkv", "frames"])
def test_write_failure_leaves_no_file(output):
    limit_file_size = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (1000, 1000))
    with start_command("a.mp4", "b.mp4", "-o", output, preexec_fn=limit_file_size) as process:
        assert process.communicate()[1].decode() == f"{output}: cannot be written (File too large)\n"
    assert process.returncode == 2
    assert sorted(os.listdir()) == ["a", "a.mp4", "b", "b.mp4"]


@pytest.mark.slow
def test_progress_bar_on_a_terminal():
    controller, terminal = os.openpty()
    termios.tcsetwinsize(terminal, (24, 100))
    with start_command("a.mp4", "b.mp4", "-o", "out.mp4", stderr=terminal) as process:
        assert process.wait() == 0
    assert b"0.5/0.5 s of video" in os.read(controller, 10_000)
    os.close(controller)
    os.close(terminal)


def test_time_offset_of_static_videos_is_an_error(command):
    for name, image in ("a", VISIBLE), ("b", THERMAL):
        write_clip(f"{name}.mp4", [image] * 30)
    status, text = command("night", "a.mp4", "b.mp4", "-o", "out.mp4", "--time-offset", "auto")
    assert status == 2
    assert text.startswith("a.mp4 and b.mp4: cannot estimate the time offset")
