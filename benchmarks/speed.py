"""Time every model through Python, the command line and the browser: python -m benchmarks.speed --help"""

import math
import tempfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum, auto
from functools import partial
from pathlib import Path
from typing import Annotated, NamedTuple, TypeVar

import typer

from benchmarks.arguments import parse_model, parse_size
from benchmarks.commands import time_codecs, time_expensive_inputs, time_fusion_command, write_pairs
from benchmarks.processes import TUNED_ALLOCATOR, Cost, Size, interleave_runs, measure_call_cost, time_process
from benchmarks.tables import format_duration, format_size, print_table
from fusion.parameters import ModelSpec, TaskSpec
from fusion.registry import MODELS, NIGHT, TASKS, get_task

_DEFAULT_SIZES = ["640x480", "1280x1024", "2448x2048", "6000x4000"]
_REFERENCE_SIZE = (1280, 1024)
_MOSAIC_SIZE = (2448, 2048)
_MAX_REPEATED_SECONDS = 2
"""A slower subject is timed in the first round only."""

_Key = TypeVar("_Key")
_Timer = Callable[[], Cost]


class _Section(StrEnum):
    """The values of `--only`."""

    PYTHON = auto()
    COMMAND = auto()
    BROWSER = auto()
    OTHERS = auto()


class _Comparison(NamedTuple):
    """One row of the table of other workloads."""

    label: str
    timer: _Timer
    reference_label: str
    reference_timer: _Timer


def _format_cost(cost: Cost, reference: Cost) -> str:
    if math.isnan(cost.seconds):
        return "out of memory"
    memory = f", {cost.gigabytes:.2f} GB" if cost.gigabytes else ""
    return f"{format_duration(cost.seconds)}, {cost.seconds / reference.seconds:.3g}x{memory}"


def _print_costs_by_size(title: str, costs: Mapping[tuple[Size, str], Cost]) -> None:
    """Print one column per size. Each cell has the time, its ratio to the first row's, and the peak memory."""
    sizes = dict.fromkeys(size for size, _ in costs)
    names = list(dict.fromkeys(name for _, name in costs))
    rows = ([name, *(_format_cost(costs[size, name], costs[size, names[0]]) for size in sizes)] for name in names)
    print_table(["", *map(format_size, sizes)], rows, title)


def _compare_allocators(
    label: str, subject: str, reference_label: str, reference_subject: str, size: Size
) -> Iterator[_Comparison]:
    """Yield `subject` with the default allocator, against `reference_subject` with the default and the tuned one."""
    for allocator, environment in ("default", {}), ("tuned", TUNED_ALLOCATOR):
        yield _Comparison(
            label,
            partial(measure_call_cost, subject, size),
            f"{reference_label}, {allocator} allocator",
            partial(measure_call_cost, reference_subject, size, environment),
        )


@dataclass
class _SpeedBenchmark:
    """The command-line options, with one `run_` method per section."""

    sizes: list[Size]
    models: list[ModelSpec]
    peer_paths: list[Path]
    scorer_path: Path | None
    round_count: int
    directory: Path

    def run_python_section(self) -> None:
        timers = {}
        for size in self.sizes:  # Sizes are interleaved too, so that drift in CPU speed does not bias one size.
            timers[size, "baseline"] = partial(measure_call_cost, "baseline", size, TUNED_ALLOCATOR)
            for model in self.models:
                timers[size, model.key] = partial(measure_call_cost, model.key, size)
            for path in self.peer_paths:
                timers[size, path.stem] = partial(measure_call_cost, str(path), size, TUNED_ALLOCATOR)
        _print_costs_by_size("Python: arrays in, color image out", self._interleave_runs(timers))

    def run_command_section(self) -> None:
        timers = {}
        output = self.directory / "out.png"
        for size in self.sizes:
            paths = {task: write_pairs(task, size, 1, self.directory / format_size(size))[0] for task in TASKS}
            timers[size, "import torch"] = partial(time_process, "-c", "import torch")
            timers[size, "--help"] = partial(time_process, "-m", "fusion", "--help")
            for model in self.models:
                timers[size, model.key] = partial(time_fusion_command, model, *paths[get_task(model)], output=output)
        _print_costs_by_size("Command line: whole process, JPEG to PNG", self._interleave_runs(timers))

    def run_browser_section(self) -> None:
        from benchmarks.browser import time_app_sliders, time_echo_app

        costs = {}
        for size in self.sizes:
            costs[size, "text-only Gradio"] = Cost(time_echo_app(self.directory), 0)
            for task in TASKS:
                if models := [model for model in self.models if model in task.models]:
                    [paths] = write_pairs(task, size, 1, self.directory)
                    for key, cost in time_app_sliders(task, paths, models, self.directory).items():
                        costs[size, key] = cost
        _print_costs_by_size("Browser: slider event to decoded image, by upload size", costs)

    def run_others_section(self) -> None:
        rows = map(self._run_comparison, self._generate_comparisons())
        print_table(["Workload", "Time", "Reference", "Reference time", "Ratio"], rows, "Other tasks")

        size = max(self.sizes, key=math.prod)
        costs = time_expensive_inputs(size, self.directory)
        print_table(
            ["Input", "Time", "Peak memory"],
            ([label, format_duration(cost.seconds), f"{cost.gigabytes:.2f} GB"] for label, cost in costs.items()),
            f"The most expensive inputs at {format_size(size)}: whole process",
        )

    def _interleave_runs(self, timers: Mapping[_Key, _Timer]) -> dict[_Key, Cost]:
        return interleave_runs(timers, self.round_count, _MAX_REPEATED_SECONDS)

    def _run_comparison(self, comparison: _Comparison) -> list[str]:
        """Time both sides of `comparison`, and return its table row."""
        timers = {"subject": comparison.timer, "reference": comparison.reference_timer}
        cost, reference = self._interleave_runs(timers).values()
        return [
            comparison.label,
            format_duration(cost.seconds),
            comparison.reference_label,
            format_duration(reference.seconds),
            f"{cost.seconds / reference.seconds:.2f}x",
        ]

    def _generate_comparisons(self) -> Iterator[_Comparison]:
        for sensor in ("mono", "color"):
            label = f"A {sensor} {format_size(_MOSAIC_SIZE)} mosaic, fused"
            yield from _compare_allocators(
                label, f"mosaic-{sensor}", "polanalyser to DoLP", f"polanalyser-{sensor}", _MOSAIC_SIZE
            )
        cdffusion = NIGHT.get_model("paper")
        if cdffusion in self.models:
            label = f"CDFFusion at {format_size(_REFERENCE_SIZE)}"
            yield from _compare_allocators(label, cdffusion.key, "layer by layer", "literal", _REFERENCE_SIZE)
        yield self._create_directory_comparison()
        if self.scorer_path:
            yield from map(self._create_scorer_comparison, TASKS)

    def _create_directory_comparison(self) -> _Comparison:
        model = NIGHT.default_model
        input_directory = self.directory / "batch"
        fused_directory = self.directory / "batch-fused"
        pair_paths = write_pairs(NIGHT, _REFERENCE_SIZE, 100, input_directory)
        [minimal_paths] = write_pairs(NIGHT, (32, 32), 1, self.directory)

        def time_stages() -> Cost:
            startup_seconds = time_fusion_command(model, *minimal_paths, output=self.directory / "out.png").seconds
            fusion_seconds = len(pair_paths) * measure_call_cost(model.key, _REFERENCE_SIZE).seconds
            return Cost(startup_seconds + fusion_seconds + time_codecs(pair_paths, fused_directory), 0)

        inputs = [input_directory / role for role in NIGHT.roles]
        return _Comparison(
            f"A directory of 100 pairs at {format_size(_REFERENCE_SIZE)}",
            partial(time_fusion_command, model, *inputs, output=fused_directory),
            "start-up, 100 fusions, and OpenCV's codecs",
            time_stages,
        )

    def _create_scorer_comparison(self, task: TaskSpec) -> _Comparison:
        input_directory = self.directory / task.name
        fused_directory = self.directory / f"{task.name}-fused"
        write_pairs(task, _REFERENCE_SIZE, 12, input_directory)
        time_fusion_command(
            task.default_model, *(input_directory / role for role in task.roles), output=fused_directory
        )
        arguments = (task.command, input_directory, fused_directory)
        return _Comparison(
            f"`fusion score {task.command}`, 12 pairs at {format_size(_REFERENCE_SIZE)}",
            partial(time_process, "-m", "fusion", "score", *arguments),
            "the external scorer",
            partial(time_process, self.scorer_path, *arguments),
        )


def main(
    sizes: Annotated[list[str] | None, typer.Argument(metavar="WIDTHxHEIGHT...")] = None,
    only: Annotated[list[_Section] | None, typer.Option(help="May repeat. Default: all.")] = None,
    model: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Such as night-fast. May repeat.")] = None,
    peer: Annotated[list[Path] | None, typer.Option(metavar="FILE.py", exists=True, help="May repeat.")] = None,
    scorer: Annotated[Path | None, typer.Option(metavar="FILE.py", exists=True, help="Takes TASK PAIRS FUSED.")] = None,
    rounds: Annotated[int, typer.Option(min=1, help="The number of interleaved runs of each subject.")] = 3,
    gpu: Annotated[bool, typer.Option("--gpu", help="Only run benchmarks.batches, with its defaults.")] = False,
) -> None:
    """Print Markdown tables of median times."""
    if gpu:
        from benchmarks import batches  # It imports PyTorch.

        batches.main()
        return
    models = list(map(parse_model, model or MODELS))
    image_sizes = list(map(parse_size, sizes or _DEFAULT_SIZES))
    with tempfile.TemporaryDirectory() as directory:
        benchmark = _SpeedBenchmark(image_sizes, models, peer or [], scorer, rounds, Path(directory))
        runners = {
            _Section.PYTHON: benchmark.run_python_section,
            _Section.COMMAND: benchmark.run_command_section,
            _Section.BROWSER: benchmark.run_browser_section,
            _Section.OTHERS: benchmark.run_others_section,
        }
        for section in only or _Section:
            runners[section]()


if __name__ == "__main__":
    typer.run(main)
