"""Time the exported models in ONNX Runtime, and measure their error: python -m benchmarks.export --help"""

import math
import tempfile
import time
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Annotated

import numpy as np
import onnxruntime
import typer

import fusion
from benchmarks.arguments import parse_model, parse_size
from benchmarks.examples import generate_distinct_pairs
from benchmarks.processes import Cost, Size, interleave_runs
from benchmarks.tables import format_duration, format_size, print_table
from fusion.models.fast.module import FastModule
from fusion.parameters import ModelSpec, get_default_values
from fusion.registry import MODELS, get_task


def _time_run(session: onnxruntime.InferenceSession, inputs: dict[str, np.ndarray]) -> Cost:
    start_time = time.perf_counter()
    session.run(None, inputs)
    return Cost(time.perf_counter() - start_time, 0)


def _measure_model(model: ModelSpec, sizes: list[Size], thread_count: int, round_count: int) -> list[str]:
    """Return the table row of `model`: its largest mean error at `sizes`, and its median time at each."""
    task = get_task(model)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = thread_count
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "model.onnx")
        fusion.export_onnx(task.name, path, model=model.name)
        session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    loss_weights = np.array([get_default_values(model.loss_weights)], np.float32)
    errors = []
    timers = {}
    for size in sizes:
        first, second = next(generate_distinct_pairs(task, *size))
        inputs = {"first": first[None], "second": second[None, ..., None], "loss_weights": loss_weights}
        expected = task.prepare_scene(first, second, model=model.name, align="resize").fuse().image
        errors.append(np.abs(session.run(None, inputs)[0][0] - expected.astype(np.float32)).mean())
        timers[size] = partial(_time_run, session, inputs)
    costs = interleave_runs(timers, round_count, math.inf)
    return [model.key, f"{max(errors):.2f}", *(format_duration(costs[size].seconds) for size in sizes)]


def main(
    sizes: Annotated[list[str] | None, typer.Argument(metavar="WIDTHxHEIGHT...")] = None,
    model: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Such as night-fast. May repeat.")] = None,
    threads: Annotated[int, typer.Option(min=1, help="ONNX Runtime's intra_op_num_threads.")] = 1,
    rounds: Annotated[int, typer.Option(min=1, help="The number of runs at each size.")] = 5,
) -> None:
    """Print each model's mean difference from the fusion function, in gray levels, and the time of `session.run`."""
    image_sizes = list(map(parse_size, sizes or ("640x480", "1280x1024")))
    exportable_keys = [key for key, spec in MODELS.items() if issubclass(resolve_name(spec.module_path), FastModule)]
    models = list(map(parse_model, model or exportable_keys))
    print_table(
        ["Model", "Error", *map(format_size, image_sizes)],
        [_measure_model(spec, image_sizes, threads, rounds) for spec in models],
        f"ONNX Runtime {onnxruntime.__version__}, intra_op_num_threads = {threads}",
    )


if __name__ == "__main__":
    typer.run(main)
