"""Derive the order of a directory's frames, and any dropped frames, from their file names."""

import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from fusion.errors import InputError
from fusion.io.directory_tree import list_directory
from fusion.io.file_names import normalize_name
from fusion.io.pairing import is_csv
from fusion.io.video_containers import VIDEO_SUFFIXES

_NUMBER_PATTERN = re.compile(r"(\d+)")
_DECIMAL_PATTERN = re.compile(r"(?<![\d.])\d+\.\d+(?=\D*$)")


def _parse_numbers(path: Path) -> tuple[int, ...]:
    return tuple(map(int, _NUMBER_PATTERN.findall(path.stem)))


def _parse_name_pattern(path: Path) -> tuple[list[str], str]:
    """Return the text around the numbers of a file name, and its suffix."""
    return _NUMBER_PATTERN.split(normalize_name(path.stem))[::2], path.suffix.lower()


def _compute_steps(numbers: Sequence[int]) -> list[int]:
    return [second - first for first, second in pairwise(numbers)]


def _is_majority_step(step: int, steps: Sequence[int]) -> bool:
    return 2 * steps.count(step) > len(steps)


def _sort_frames(paths: Sequence[Path]) -> list[Path]:
    """Return `paths` in natural order. Seconds, such as 1.25 and 1.5, are sorted by value, unlike 1.9 and 1.10."""
    paths = sorted(paths, key=_parse_numbers)
    numbers = list(map(_parse_numbers, paths))
    steps = _compute_steps([each[-1] for each in numbers])
    is_counter = len(set(numbers)) == len(numbers) and _is_majority_step(1, steps)
    decimals = {path: match[0] for path in paths if (match := _DECIMAL_PATTERN.search(path.stem))}
    if is_counter or len(decimals) < len(paths):
        return paths
    return sorted(paths, key=lambda path: (_parse_numbers(path)[:-1], decimals[path].partition(".")[2]))


def list_frames(directory: Path) -> list[Path]:
    """Return the files of `directory` whose names contain a number, in order and without video files."""
    paths = [path for path in list_directory(directory)[0] if path.suffix.lower() not in VIDEO_SUFFIXES]
    paths = list(filter(_parse_numbers, paths))
    paths = _sort_frames([path for path in paths if not is_csv(path)] or paths)
    if not paths:
        raise InputError(f"{directory}: contains no numbered frames; expected images such as 1.png, 2.png")
    pattern = _parse_name_pattern(paths[0])
    for path in paths:
        if _parse_name_pattern(path) != pattern:
            raise InputError(
                f"{directory}: contains more than one sequence ({paths[0].name} and {path.name});"
                " expected file names that differ only in numbers"
            )
    return paths


def infer_frame_indices(paths: Sequence[Path]) -> Sequence[int]:
    """Return the index, from 0, of each frame of `list_frames`. Indices are skipped where a frame counter has gaps.

    The counter is the first number that varies, if most of its steps are equal and the others are their multiples.
    """
    columns = zip(*map(_parse_numbers, paths), strict=True)
    numbers = next((column for column in columns if len(set(column)) > 1), ())
    steps = _compute_steps(numbers)
    stride = min(steps, default=0)
    if stride <= 0 or not _is_majority_step(stride, steps) or any(step % stride for step in steps):
        return range(len(paths))
    return [(number - numbers[0]) // stride for number in numbers]
