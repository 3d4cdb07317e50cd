"""Measure how training's data loading scales with the worker count: python -m benchmarks.loading DATA"""

import math
import resource
import tempfile
import time
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Annotated, NamedTuple

import typer

from benchmarks.tables import format_duration, print_table
from fusion import hub
from fusion.cli.flags import exit_on_input_error
from fusion.errors import InputError
from fusion.runtime import configure_process
from train import denoiser, night, polarization
from train.data.crops import CropDataset
from train.data.discovery import find_scenes
from train.data.loader import CROPS_PER_EXAMPLE, list_example_indices, load_compact_batches
from train.data.scenes import SceneReader
from train.engine.recipe import Recipe
from train.engine.schedule import Schedule
from train.losses.denoiser import DENOISER_SCHEDULE
from train.losses.fast import FAST_SCHEDULE

_RECIPES = {
    "night-fast": (night.build_recipe(), FAST_SCHEDULE),
    "night-quality": (night.build_recipe(model="quality"), FAST_SCHEDULE),
    "night-denoiser": (denoiser.build_recipe("night"), DENOISER_SCHEDULE),
    "polarization-fast": (polarization.build_recipe(), FAST_SCHEDULE),
    "polarization-quality": (polarization.build_recipe("quality"), FAST_SCHEDULE),
    "polarization-denoiser": (denoiser.build_recipe("polar"), DENOISER_SCHEDULE),
}


class LoadingCost(NamedTuple):
    """The mean seconds per batch."""

    wait: float
    """Wall-clock time for which the step is blocked."""
    worker_cpu: float
    """CPU time of all worker processes together."""
    main_cpu: float
    """CPU time of the training process, which crops and collates in a thread."""


def create_dataset(recipe: Recipe, data_directory: Path, crop_size: int, cache_directory: Path) -> CropDataset:
    """Return the crops of all scenes in `data_directory`, each of which is read once, as before a training run."""
    scene_sets, errors, _ = find_scenes(data_directory, recipe.task.roles)
    scenes = list(chain(*scene_sets.values()))
    reader = SceneReader(recipe.load_scene, cache_directory)
    reader.resolve_inputs(recipe.task, scenes, {})
    if errors := errors + reader.check_scenes(scenes, worker_count=1, show_progress=True):
        raise InputError(*errors)
    build_example = partial(recipe.build_example, **recipe.get_example_options(hub.load_torch_network(recipe.model)))
    return CropDataset(list(scene_sets.values()), reader, build_example, crop_size, (0,))


def _read_child_cpu_time() -> float:
    """Return the CPU seconds of this process's children that have exited."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure_loading(
    dataset: CropDataset, schedule: Schedule, step_count: int, step_seconds: float, worker_count: int
) -> LoadingCost:
    """Return the cost of `step_count` batches, after the first. A sleep of `step_seconds` simulates each GPU step."""
    initial_worker_cpu = _read_child_cpu_time()
    batches = load_compact_batches(dataset, schedule.batch_size, range(step_count + 1), worker_count)
    next(batches)
    initial_main_cpu = time.process_time()
    wait = 0.0
    for _ in range(step_count):
        time.sleep(step_seconds)
        start = time.perf_counter()
        next(batches)
        wait += time.perf_counter() - start
    main_cpu = time.process_time() - initial_main_cpu
    next(batches, None)  # The workers exit.
    example_count = len(list_example_indices(range((step_count + 1) * schedule.batch_size)))
    example_cpu = (_read_child_cpu_time() - initial_worker_cpu) / example_count
    return LoadingCost(wait / step_count, example_cpu * schedule.batch_size / CROPS_PER_EXAMPLE, main_cpu / step_count)


def main(
    data: Annotated[Path, typer.Argument(help="A data set, or a directory of data sets, as for training.")],
    recipe: Annotated[str, typer.Option(metavar="|".join(_RECIPES), help="At its default batch size.")] = "night-fast",
    workers: Annotated[
        list[int] | None, typer.Option(min=1, help="A worker count; may repeat. Default: 1, 2, 4, 8 and 16.")
    ] = None,
    steps: Annotated[int, typer.Option(min=1, help="Steps for each worker count.")] = 1000,
    step_ms: Annotated[float, typer.Option(min=0.1, help="The duration of a simulated step.")] = 10,
) -> None:
    """Print the wait per step, the CPU time per batch, and the number of workers, each on a core, that it implies."""
    if recipe not in _RECIPES:
        raise typer.BadParameter(f"--recipe must be one of {', '.join(_RECIPES)}, got {recipe!r}")
    configure_process()
    selected_recipe, schedule = _RECIPES[recipe]
    rows = []
    with exit_on_input_error(), tempfile.TemporaryDirectory() as cache_directory:
        dataset = create_dataset(selected_recipe, data, schedule.crop, Path(cache_directory))
        for worker_count in workers or (1, 2, 4, 8, 16):
            cost = measure_loading(dataset, schedule, steps, step_ms / 1000, worker_count)
            required_count = math.ceil(1000 * cost.worker_cpu / step_ms)
            rows.append([str(worker_count), *map(format_duration, cost), str(required_count)])
    headers = ["Workers", "Wait per step", "Worker CPU per batch", "Main CPU per batch", "Workers required"]
    print_table(headers, rows, f"{recipe}: {schedule.batch_size} crops of {schedule.crop} pixels, {step_ms:g} ms steps")


if __name__ == "__main__":
    typer.run(main)
