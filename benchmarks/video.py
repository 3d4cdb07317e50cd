"""Time the video commands and streams, and measure their memory: python -m benchmarks.video --help"""

import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum, auto
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.arguments import parse_model, parse_size
from benchmarks.clips import ClipPair, generate_clips, loop_clips, open_clips, time_ffmpeg_blend
from benchmarks.commands import time_fusion_command
from benchmarks.processes import Cost, Size, interleave_runs, measure_call_cost
from benchmarks.tables import format_duration, format_size, print_table
from fusion.parameters import ModelSpec
from fusion.registry import NIGHT, TASKS, get_task

_DEFAULT_SIZES = ["640x480", "1920x1080"]
_DEFAULT_MODELS = [task.get_model(name) for name in ("fast", "quality") for task in TASKS]
_DEFAULT_FRAME_COUNT = 600
_SLOW_MODEL_FRAME_COUNT = 120
_WARM_UP_SECONDS = 0.2
_MAX_REPEATED_SECONDS = 8
"""A slower command is timed in the first round only."""


class _Section(StrEnum):
    """The values of `--only`."""

    COMMAND = auto()
    STREAM = auto()
    MEMORY = auto()


@dataclass
class _VideoBenchmark:
    """The command-line options, with one `run_` method per section."""

    sizes_by_model: dict[ModelSpec, list[Size]]
    real_clips: ClipPair | None
    frame_count: int | None
    round_count: int
    memory_size: Size
    memory_durations: tuple[float, float]
    input_directory: Path
    scratch_directory: Path

    def run_command_section(self) -> None:
        print_table(
            ["Model", "Size", "Frames", "Command", "Frames a second", "Peak memory", "ffmpeg blend", "Ratio"],
            self._generate_command_rows(),
            "Command line: whole process, to H.264",
        )

    def run_stream_section(self) -> None:
        rows = []
        for model, sizes in self.sizes_by_model.items():
            for size in sizes:
                timers = {
                    kind: partial(measure_call_cost, f"{model.key}-{kind}", size) for kind in ("stream", "per-frame")
                }
                costs = interleave_runs(timers, self._get_round_count(model), _MAX_REPEATED_SECONDS)
                stream, per_frame = (cost.seconds for cost in costs.values())
                durations = map(format_duration, (stream, per_frame))
                rows.append([model.key, format_size(size), *durations, f"{stream / per_frame:.2f}x"])
        print_table(
            ["Model", "Size", "`fuse_frame`", "Image function", "Ratio"], rows, "Python: one frame, on the same frames"
        )

    def run_memory_section(self) -> None:
        model = next(iter(self.sizes_by_model))
        clips = self._get_clips(model, self.memory_size)
        self._time_command(model, self._loop_clips(clips, _WARM_UP_SECONDS))
        short, long = (
            self._time_command(model, self._loop_clips(clips, seconds)).gigabytes for seconds in self.memory_durations
        )
        print_table(
            ["Model", "Size", *(f"{seconds:g} s" for seconds in self.memory_durations), "Ratio"],
            [[model.key, format_size(clips.size), f"{short:.3f} GB", f"{long:.3f} GB", f"{long / short:.2f}x"]],
            "Peak memory of the command, by the duration of the video",
        )

    def _get_round_count(self, model: ModelSpec) -> int:
        return self.round_count if model is next(iter(self.sizes_by_model)) else 1

    def _get_clips(self, model: ModelSpec, size: Size) -> ClipPair:
        return self.real_clips or generate_clips(get_task(model), size, self.input_directory)

    def _loop_clips(self, clips: ClipPair, seconds: float) -> ClipPair:
        return loop_clips(clips, seconds, self.scratch_directory / "looped")

    def _time_command(self, model: ModelSpec, clips: ClipPair) -> Cost:
        return time_fusion_command(model, *clips.paths, output=self.scratch_directory / "fused.mp4")

    def _generate_command_rows(self) -> Iterator[list[str]]:
        for model, sizes in self.sizes_by_model.items():
            is_fast = model is get_task(model).default_model
            frame_count = self.frame_count or (_DEFAULT_FRAME_COUNT if is_fast else _SLOW_MODEL_FRAME_COUNT)
            for size in sizes:
                clips = self._get_clips(model, size)
                # The first run may compile kernels.
                self._time_command(model, self._loop_clips(clips, _WARM_UP_SECONDS))
                clips = self._loop_clips(clips, frame_count / clips.frame_rate)
                timers = {
                    "command": partial(self._time_command, model, clips),
                    "ffmpeg": partial(time_ffmpeg_blend, clips, self.scratch_directory / "blend.mp4"),
                }
                cost, reference = interleave_runs(timers, self._get_round_count(model), _MAX_REPEATED_SECONDS).values()
                yield [
                    model.key,
                    format_size(clips.size),
                    str(frame_count),
                    format_duration(cost.seconds),
                    f"{frame_count / cost.seconds:.0f}",
                    f"{cost.gigabytes:.2f} GB",
                    format_duration(reference.seconds),
                    f"{cost.seconds / reference.seconds:.2f}x",
                ]


def main(
    sizes: Annotated[list[str] | None, typer.Argument(metavar="WIDTHxHEIGHT...")] = None,
    only: Annotated[list[_Section] | None, typer.Option(help="May repeat. Default: all.")] = None,
    model: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="May repeat. Default: night-fast at all sizes, and the other fast and quality models at the first.",
        ),
    ] = None,
    frames: Annotated[int | None, typer.Option(min=1, help="Default: 600 for fast models, and 120 for others.")] = None,
    clips: Annotated[
        tuple[Path, Path] | None,
        typer.Option(
            metavar="FIRST SECOND",
            exists=True,
            help="Real videos to loop, for night-fast or --model. The stream section uses only their size.",
        ),
    ] = None,
    inputs: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Keep the generated videos here, and reuse them.")
    ] = None,
    rounds: Annotated[int, typer.Option(min=1, help="The number of interleaved runs of the first model.")] = 3,
    memory_size: Annotated[str, typer.Option(metavar="WIDTHxHEIGHT")] = "320x240",
    memory_seconds: Annotated[tuple[float, float], typer.Option(metavar="SHORT LONG")] = (10, 600),
) -> None:
    """Print Markdown tables of median times, and of the first model's memory. Requires ffmpeg on PATH."""
    sections = only or list(_Section)
    if sections != [_Section.STREAM] and not shutil.which("ffmpeg"):
        raise typer.BadParameter("the command and memory sections require ffmpeg on PATH")
    real_clips = open_clips(list(clips)) if clips else None
    frame_sizes = [real_clips.size] if real_clips else list(map(parse_size, sizes or _DEFAULT_SIZES))
    sizes_by_model = dict.fromkeys(map(parse_model, model or [NIGHT.default_model.key]), frame_sizes)
    if not (model or real_clips):
        sizes_by_model = dict.fromkeys(_DEFAULT_MODELS, frame_sizes[:1]) | sizes_by_model
    with tempfile.TemporaryDirectory() as name:
        scratch_directory = Path(name)
        benchmark = _VideoBenchmark(
            sizes_by_model,
            real_clips,
            frames,
            rounds,
            parse_size(memory_size),
            memory_seconds,
            inputs or scratch_directory,
            scratch_directory,
        )
        runners = {
            _Section.COMMAND: benchmark.run_command_section,
            _Section.STREAM: benchmark.run_stream_section,
            _Section.MEMORY: benchmark.run_memory_section,
        }
        for section in sections:
            runners[section]()


if __name__ == "__main__":
    typer.run(main)
