"""Evaluate registration on synthetically misregistered pairs: python -m benchmarks.align DIR

DIR contains data sets of registered pairs, each in directories named visible and infrared.
"""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, NamedTuple

import cv2
import numpy as np
import typer

from benchmarks.processes import TUNED_ALLOCATOR, measure_call_cost
from benchmarks.tables import print_table
from fusion.errors import InputError
from fusion.io.discovery import find_modality_directories, find_scenes
from fusion.ops.resize import resize_image
from fusion.registration.geometry import CORNERS, Transform, build_pixel_matrix, compute_corner_distance, get_size
from fusion.registration.selection import select_alignment
from fusion.registry import NIGHT
from fusion.tasks.night.inputs import read_pair

MAX_ACCURATE_ERROR = 0.01
MAX_ACCEPTABLE_ERROR = 0.03
"""Mean corner errors, as fractions of the visible image's diagonal."""
_INPUT_NAMES = "visible", "infrared"

Pair = tuple[np.ndarray, np.ndarray]


class AlignmentCase(NamedTuple):
    """The outcome of one automatic alignment."""

    error: float
    """The mean corner error, as a fraction of the visible image's diagonal. NaN if no match was confident."""
    seconds: float


def render_view(thermal: np.ndarray, transform: Transform, width: int, height: int) -> np.ndarray:
    """Return the `width` x `height` image that `transform` maps onto `thermal`."""
    grid = np.dstack(np.meshgrid((np.arange(width) + 0.5) / width, (np.arange(height) + 0.5) / height))
    pixel_map = (transform.map_points(grid) * get_size(thermal) - 0.5).astype(np.float32)
    return cv2.remap(thermal, pixel_map, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def apply_random_warp(
    thermal: np.ndarray, rng: np.random.Generator, distortion: float = 0
) -> tuple[np.ndarray, Transform]:
    """Return `thermal` cropped to 55-90%, shifted, rotated by up to 2° and downscaled to 40-80%, and its transform."""
    size = np.array(get_size(thermal))
    crop = (size * rng.uniform(0.55, 0.9)).round().astype(int)
    angle = np.radians(rng.uniform(-2, 2))
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    center = (size - 1) / 2 + rng.uniform(-0.5, 0.5, 2) * (size - np.abs(rotation) @ crop)
    linear = rotation * min(1, 1 + distortion)  # The corners stay inside the image.
    matrix = np.vstack([np.column_stack([linear, center - linear @ (crop - 1) / 2]), (0, 0, 1)])
    normalized = np.linalg.inv(build_pixel_matrix(*size)) @ matrix @ build_pixel_matrix(*crop)
    transform = Transform(normalized, distortion, crop[0] / crop[1])
    cropped = render_view(thermal, transform, *crop)
    return resize_image(cropped, *(crop[::-1] * rng.uniform(0.4, 0.8)).round().astype(int)), transform


def evaluate_alignment(visible: np.ndarray, thermal: np.ndarray, expected: Transform) -> AlignmentCase:
    """Align a pair automatically, and compare the result with `expected`."""
    start = time.perf_counter()
    try:
        alignment, notes = select_alignment(visible, thermal, _INPUT_NAMES, "auto")
    except InputError:
        return AlignmentCase(np.nan, time.perf_counter() - start)
    seconds = time.perf_counter() - start
    offsets = (alignment.transform.map_points(CORNERS) - expected.map_points(CORNERS)) * get_size(visible)
    return AlignmentCase(
        np.nan if notes else np.linalg.norm(offsets, axis=1).mean() / np.hypot(*get_size(visible)), seconds
    )


def read_data_sets(directory: Path) -> Iterator[tuple[str, Iterator[Pair]]]:
    """Yield each data set's name and its pairs, as they are stored."""
    for directories in find_modality_directories(directory, NIGHT.roles):
        pairs = (read_pair(*scene.files, align="resize") for scene in find_scenes(directories, NIGHT.roles).scenes)
        yield directories[0].parent.name, ((pair.visible, pair.thermal) for pair in pairs)


def evaluate_data_sets(
    directory: Path, warp_count: int, distortion: float = 0
) -> Iterator[tuple[str, list[AlignmentCase]]]:
    """Yield each data set's name and `warp_count` cases for each of its pairs."""
    for name, pairs in read_data_sets(directory):
        cases = [
            evaluate_alignment(visible, *apply_random_warp(thermal, np.random.default_rng([index, seed]), distortion))
            for index, (visible, thermal) in enumerate(pairs)
            for seed in range(warp_count)
        ]
        yield name, cases


def shift_pair(visible: np.ndarray, thermal: np.ndarray, offset: float, angle: float) -> tuple[Pair, Transform]:
    """Return two crops of one size, about `offset` of their diagonal apart along `angle`, and their transform."""
    size = np.array(get_size(thermal))
    shift = (np.hypot(*size) * offset / (1 + offset) * np.array([np.cos(angle), np.sin(angle)])).round().astype(int)
    width, height = size - np.abs(shift)
    origins = np.maximum(-shift, 0), np.maximum(shift, 0)
    first, second = (
        image[y : y + height, x : x + width].copy() for image, (x, y) in zip((visible, thermal), origins, strict=True)
    )
    return (first, second), Transform(np.array([[1, 0, shift[0] / width], [0, 1, shift[1] / height], [0, 0, 1]]))


def zoom_pair(visible: np.ndarray, thermal: np.ndarray, scale: float) -> tuple[Pair, Transform]:
    """Return the pair with the central `scale` of `thermal` enlarged to its whole size, and its transform."""
    transform = Transform(np.array([[scale, 0, (1 - scale) / 2], [0, scale, (1 - scale) / 2], [0, 0, 1]]))
    return (visible, render_view(thermal, transform, *get_size(thermal))), transform


def _is_corrected(pair: Pair, expected: Transform) -> bool:
    alignment, notes = select_alignment(*pair, _INPUT_NAMES, None)
    return bool(notes) and compute_corner_distance(alignment.transform, expected) <= MAX_ACCEPTABLE_ERROR


def _evaluate_same_size_pair(pair: Pair, seed: int) -> tuple[bool, float, bool, bool]:
    """Return whether the check changes `pair`, its CPU seconds, and whether it corrects a random shift and zoom."""
    rng = np.random.default_rng(seed)
    start = time.thread_time()
    alignment, _ = select_alignment(*pair, _INPUT_NAMES, None)
    seconds = time.thread_time() - start
    shifted = shift_pair(*pair, rng.uniform(0.03, 0.1), rng.uniform(0, 2 * np.pi))
    zoomed = zoom_pair(*pair, rng.uniform(0.6, 0.94))
    return not alignment.only_resizes, seconds, _is_corrected(*shifted), _is_corrected(*zoomed)


def _print_same_size_table(directory: Path) -> None:
    rows = []
    for name, pairs in read_data_sets(directory):
        outcomes = [_evaluate_same_size_pair(pair, index) for index, pair in enumerate(pairs)]
        is_changed, seconds, is_shift_corrected, is_zoom_corrected = np.array(outcomes).T
        times = [f"{value * 1000:.1f} ms" for value in (seconds.mean(), seconds.max())]
        fractions = [f"{mask.mean():.0%}" for mask in (is_shift_corrected, is_zoom_corrected)]
        rows.append([name, str(len(outcomes)), f"{is_changed.sum():.0f}", *times, *fractions])
    print_table(["Set", "Pairs", "Changed", "Mean time", "Maximum time", "Shifts aligned", "Zooms aligned"], rows)


def _print_accuracy_table(directory: Path, warp_count: int, distortion: float) -> None:
    rows = []
    for name, cases in evaluate_data_sets(directory, warp_count, distortion):
        errors, seconds = np.transpose(cases)
        is_intermediate = (errors >= MAX_ACCURATE_ERROR) & (errors <= MAX_ACCEPTABLE_ERROR)
        masks = errors < MAX_ACCURATE_ERROR, is_intermediate, errors > MAX_ACCEPTABLE_ERROR, np.isnan(errors)
        fractions = [f"{mask.mean():.0%}" for mask in masks]
        median_seconds = np.median(seconds)
        ratio = median_seconds / measure_call_cost("baseline", (1280, 1024), TUNED_ALLOCATOR).seconds
        rows.append([name, str(len(cases)), *fractions, f"{median_seconds * 1000:.0f} ms", f"{ratio:.1f}"])
    error_headers = ["Under 1%", "1% to 3%", "Over 3%, accepted", "Not confident"]
    print_table(["Set", "Cases", *error_headers, "Median time", "÷ baseline"], rows)


def main(
    directory: Path,
    warps: Annotated[int, typer.Option(min=1, help="The number of random warps per pair.")] = 5,
    distortion: Annotated[float, typer.Option(help="The thermal lens's coefficient; negative for barrel.")] = 0,
    same_size: Annotated[
        bool, typer.Option(help="Evaluate the registration check of same-size pairs instead.")
    ] = False,
) -> None:
    """Print a Markdown table."""
    if same_size:
        _print_same_size_table(directory)
    else:
        _print_accuracy_table(directory, warps, distortion)


if __name__ == "__main__":
    typer.run(main)
