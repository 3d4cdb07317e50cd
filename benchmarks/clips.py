"""Input videos of any length for the video benchmark, and the cost of blending them with ffmpeg."""

import subprocess
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from benchmarks.examples import LOOP_FRAME_COUNT, generate_frames
from benchmarks.processes import Cost, Size, time_program
from benchmarks.tables import format_size
from fusion.parameters import TaskSpec
from fusion.video.reader import open_video
from fusion.video.writer import H264_OPTIONS, write_video

FRAME_RATE = 30
_FFMPEG = ("ffmpeg", "-nostdin", "-loglevel", "error", "-y")


class ClipPair(NamedTuple):
    """The two input videos of a task, and the size and frame rate of the first."""

    paths: list[Path]
    size: Size
    frame_rate: float


def open_clips(paths: list[Path]) -> ClipPair:
    """Return the pair of the video files at `paths`."""
    header = open_video(paths[0]).header
    return ClipPair(paths, header.size, float(header.frame_rate))


def generate_clips(task: TaskSpec, size: Size, directory: Path) -> ClipPair:
    """Return one period of `generate_frames` as H.264 files in `directory`. Existing files are reused."""
    paths = [directory / f"{task.name}-{format_size(size)}" / f"{role}.mp4" for role in task.roles]
    if not all(path.exists() for path in paths):
        with ExitStack() as stack:
            writers = [stack.enter_context(write_video(path, FRAME_RATE)) for path in paths]
            for index, pair in enumerate(islice(generate_frames(task, *size), LOOP_FRAME_COUNT)):
                for writer, frame in zip(writers, pair, strict=True):
                    writer.write_frame(index / FRAME_RATE, frame)
    return open_clips(paths)


def loop_clips(clips: ClipPair, seconds: float, directory: Path) -> ClipPair:
    """Return copies of `clips` in `directory`, repeated or cut to `seconds` without re-encoding."""
    directory.mkdir(exist_ok=True)
    outputs = [directory / f"{index}{path.suffix}" for index, path in enumerate(clips.paths)]
    for path, output in zip(clips.paths, outputs, strict=True):
        frame_count = round(seconds * open_video(path).header.frame_rate)
        options = ["-an", "-c:v", "copy", "-frames:v", str(frame_count)]
        subprocess.run([*_FFMPEG, "-stream_loop", "-1", "-i", f"file:{path}", *options, f"file:{output}"], check=True)
    return clips._replace(paths=outputs)


def time_ffmpeg_blend(clips: ClipPair, output: Path) -> Cost:
    """Return the cost of averaging `clips` to `output` with ffmpeg, at the encoder settings of the fusion commands."""
    inputs = [argument for path in clips.paths for argument in ("-i", f"file:{path}")]
    graph = f"[1:v]scale={format_size(clips.size)}[second];[0:v][second]blend=all_mode=average"
    encoder_options = [argument for name, value in H264_OPTIONS.items() for argument in (f"-{name}", value)]
    output_options = ["-fps_mode", "passthrough", "-c:v", "libx264", "-pix_fmt", "yuv420p", *encoder_options]
    return time_program(*_FFMPEG, *inputs, "-filter_complex", graph, *output_options, output)
