"""Input files for the CLI and browser benchmarks, and the cost of running the CLI on them."""

import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np

from benchmarks.examples import generate_distinct_pairs, synthesize_mosaic
from benchmarks.processes import Cost, Size, time_process
from fusion.io.writing import write_image
from fusion.parameters import ModelSpec, TaskSpec
from fusion.registry import NIGHT, POLARIZATION, get_task

_EXPENSIVE_COMMANDS = {
    "night, 16-bit, aligned": "night visible.tif counts.tif --align auto",
    "color mosaic": "polar mosaic.tif",
    "16-bit color angles": "polar 0.tif 45.tif 90.tif 135.tif",
}
_GAIN_BY_ANGLE = {0: 145, 45: 120, 90: 95, 135: 120}


def write_pairs(task: TaskSpec, size: Size, pair_count: int, directory: Path) -> list[list[Path]]:
    """Write `pair_count` distinct pairs as `directory`/ROLE/INDEX.jpg, and return the two paths of each."""
    pair_paths = [[directory / role / f"{index}.jpg" for role in task.roles] for index in range(pair_count)]
    for paths, pair in zip(pair_paths, generate_distinct_pairs(task, *size), strict=False):
        for path, image in zip(paths, pair, strict=True):
            write_image(path, image)
    return pair_paths


def time_fusion_command(model: ModelSpec, *inputs: Path, output: Path) -> Cost:
    """Return the cost of one CLI process that fuses `inputs` to `output` with `model`."""
    return time_process("-m", "fusion", get_task(model).command, *inputs, "-o", output, "--model", model.name)


def time_expensive_inputs(size: Size, directory: Path) -> dict[str, Cost]:
    """Write the most expensive input formats to `directory`, and return the CLI's cost for each by its label."""
    visible, infrared = next(generate_distinct_pairs(NIGHT, *size))
    s0, dolp = next(generate_distinct_pairs(POLARIZATION, *size))
    write_image(directory / "visible.tif", visible * np.uint16(200))
    write_image(directory / "counts.tif", infrared * np.uint16(3) + 7000)
    write_image(directory / "mosaic.tif", synthesize_mosaic(s0, dolp, is_color=True))
    for angle, gain in _GAIN_BY_ANGLE.items():
        write_image(directory / f"{angle}.tif", s0 * np.uint16(gain))
    return {
        label: time_process("-m", "fusion", *command.split(), "-o", "out.png", working_directory=directory)
        for label, command in _EXPENSIVE_COMMANDS.items()
    }


def time_codecs(pair_paths: list[list[Path]], fused_directory: Path) -> float:
    """Return the seconds that OpenCV takes, on all cores, to decode `pair_paths` and encode one PNG for each pair."""
    fused_images = [cv2.imread(str(fused_directory / f"{first.stem}.png")) for first, _ in pair_paths[:10]]

    def transcode_pair(index: int) -> None:
        for path in pair_paths[index]:
            cv2.imread(str(path), cv2.IMREAD_ANYCOLOR)
        cv2.imencode(".png", np.asarray(fused_images[index % len(fused_images)]))

    start = time.perf_counter()
    with ThreadPoolExecutor(cv2.getNumThreads()) as executor:
        list(executor.map(transcode_pair, range(len(pair_paths))))
    return time.perf_counter() - start
