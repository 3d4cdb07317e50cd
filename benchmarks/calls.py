"""Time warm calls in this process, each on a different input: python -m benchmarks.calls SUBJECT WIDTH HEIGHT

This module never calls `configure_process()`, so it times the Python API as a host application would call it.
"""

import json
import os
import runpy
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from statistics import median
from typing import Any, NamedTuple

import numpy as np

import fusion
from benchmarks.examples import generate_distinct_pairs, generate_frames, synthesize_mosaic
from benchmarks.processes import read_peak_memory
from fusion import hub
from fusion.ops.color import rgb_to_gray
from fusion.parameters import ModelSpec, get_default_values
from fusion.registry import MODELS, NIGHT, POLARIZATION, TASKS, get_task

_MIN_TOTAL_SECONDS = 2
_MIN_CALL_COUNT = 4
_TIMEOUT_SECONDS = 8
"""Timing stops when both minimums are reached, or at this timeout, which includes generating the inputs."""
_MAX_MEMORY_GROWTH = 1.02
"""A call that raises peak memory by a larger factor restarts the timing: page faults can make it 10 times slower."""
_CHUNK_PIXEL_COUNT = 13_500_000
"""The total size of the inputs that are generated at once."""


class _Subject(NamedTuple):
    """A function to time, and an infinite iterator of its argument lists."""

    function: Callable[..., object]
    inputs: Iterator[Any]


def _create_model_subject(model: ModelSpec, width: int, height: int) -> _Subject:
    task = get_task(model)
    pairs = generate_distinct_pairs(task, width, height)
    return _Subject(lambda *pair: task.prepare_scene(*pair, model=model.name).fuse(), pairs)


def _create_per_frame_subject(model: ModelSpec, width: int, height: int) -> _Subject:
    frames = generate_frames(get_task(model), width, height)
    return _create_model_subject(model, width, height)._replace(inputs=frames)


def _create_stream_subject(model: ModelSpec, width: int, height: int) -> _Subject:
    task = get_task(model)
    stream = {NIGHT: fusion.NightStream, POLARIZATION: fusion.PolarizationStream}[task](model=model.name)
    return _Subject(stream.fuse_frame, generate_frames(task, width, height))


def _create_peer_subject(adapter_path: str, width: int, height: int) -> _Subject:
    adapter = runpy.run_path(adapter_path)
    task = {task.name: task for task in TASKS}[adapter.get("TASK", NIGHT.name)]
    return _Subject(adapter["fuse"], generate_distinct_pairs(task, width, height))


def _create_baseline_subject(width: int, height: int) -> _Subject:
    from benchmarks.baseline import build_network, fuse_pair

    return _Subject(partial(fuse_pair, build_network()), generate_distinct_pairs(NIGHT, width, height))


def _create_unfolded_subject(width: int, height: int) -> _Subject:
    from benchmarks.literal import run_unfolded_cdffusion

    network = hub.load_torch_network(NIGHT.get_model("paper"))
    loss_weights = get_default_values(network.parameter_specs)
    pairs = ([rgb_to_gray(visible), thermal] for visible, thermal in generate_distinct_pairs(NIGHT, width, height))
    return _Subject(
        lambda luma, thermal: list(islice(run_unfolded_cdffusion(network, luma, thermal, loss_weights), 2)), pairs
    )


def _create_mosaic_subject(width: int, height: int, is_color: bool) -> _Subject:
    pairs = generate_distinct_pairs(POLARIZATION, width, height)
    return _Subject(fusion.fuse_polarization, ([synthesize_mosaic(s0, dolp, is_color)] for s0, dolp in pairs))


def _create_polanalyser_subject(width: int, height: int, is_color: bool) -> _Subject:
    import polanalyser

    conversion_code = polanalyser.COLOR_PolarRGB if is_color else polanalyser.COLOR_PolarMono
    angles = np.radians([0, 45, 90, 135])
    np.seterr(all="ignore")

    def compute_dolp(mosaic: np.ndarray) -> np.ndarray:
        return polanalyser.cvtStokesToDoLP(
            polanalyser.calcStokes(polanalyser.demosaicing(mosaic, conversion_code), angles)
        )

    return _Subject(compute_dolp, _create_mosaic_subject(width, height, is_color).inputs)


_SUBJECT_FACTORIES: dict[str, Callable[[int, int], _Subject]] = {
    **{key: partial(_create_model_subject, model) for key, model in MODELS.items()},
    **{f"{key}-per-frame": partial(_create_per_frame_subject, model) for key, model in MODELS.items()},
    **{f"{key}-stream": partial(_create_stream_subject, model) for key, model in MODELS.items()},
    "baseline": _create_baseline_subject,
    "literal": _create_unfolded_subject,
    "mosaic-mono": partial(_create_mosaic_subject, is_color=False),
    "mosaic-color": partial(_create_mosaic_subject, is_color=True),
    "polanalyser-mono": partial(_create_polanalyser_subject, is_color=False),
    "polanalyser-color": partial(_create_polanalyser_subject, is_color=True),
}


def _create_subject(name: str, width: int, height: int) -> _Subject:
    if name.endswith(".py"):
        return _create_peer_subject(name, width, height)
    if name not in _SUBJECT_FACTORIES:
        sys.exit(f"SUBJECT must be a .py file or one of {', '.join(_SUBJECT_FACTORIES)}, got {name!r}")
    return _SUBJECT_FACTORIES[name](width, height)


def time_calls(function: Callable[..., object], inputs: Iterator[Any], chunk_size: int) -> list[float]:
    """Return the duration in seconds of each call of `function` since peak memory last grew.

    Args:
        function: the function to time.
        inputs: an infinite iterator of argument lists.
        chunk_size: the number of inputs to generate in advance. PyTorch's threads sleep in a pause between calls.
    """
    durations: list[float] = []
    deadline = time.perf_counter() + _TIMEOUT_SECONDS
    while True:
        for arguments in list(islice(inputs, chunk_size)):
            previous_peak = read_peak_memory(os.getpid())
            start = time.perf_counter()
            function(*arguments)
            durations.append(time.perf_counter() - start)
            has_enough_samples = sum(durations) > _MIN_TOTAL_SECONDS and len(durations) >= _MIN_CALL_COUNT
            if read_peak_memory(os.getpid()) > _MAX_MEMORY_GROWTH * previous_peak:
                durations.clear()
                deadline = time.perf_counter() + _TIMEOUT_SECONDS
            elif has_enough_samples or time.perf_counter() > deadline:
                return durations


def main(name: str, width: int, height: int) -> None:
    """Print [median seconds, peak memory in GB] as JSON. The first half of the calls is discarded as warm-up."""
    function, warm_up_inputs = _create_subject(name, 256, 192)
    function(*next(warm_up_inputs))
    chunk_size = max(1, _CHUNK_PIXEL_COUNT // (width * height))
    durations = time_calls(function, _create_subject(name, width, height).inputs, chunk_size)
    print(json.dumps([median(durations[len(durations) // 2 :]), read_peak_memory(os.getpid())]))


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
