"""The data that is saved for each frame beside a fused video: temperatures, their table, Stokes values and pairs."""

import contextlib
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from fusion.errors import InputError
from fusion.io.file_names import get_file_identity
from fusion.io.writing import OUTPUT_SUFFIXES, check_no_overwrite
from fusion.parameters import TaskSpec
from fusion.sensors.stokes import get_component_paths
from fusion.tasks.night.scenes import NightScene
from fusion.tasks.night.thermal_table import FRAME_COLUMNS, check_table_suffix, encode_frame_row, encode_table_header
from fusion.tasks.night.thermography import TEMPERATURES_SUFFIX
from fusion.video.frame_names import list_frames
from fusion.video.staging import check_is_not_file, format_frame_name, stage_file, stage_frames, wrap_write_errors

_FrameWriter = Callable[[int, float, Any], None]
"""Receives a frame's index, its timestamp in the output in seconds, and its scene."""
_SCENE_WRITERS: dict[str, Callable[[Any, Path, str], None]] = {
    "save_pair": lambda scene, directory, name: scene.save_pair(directory, name),
    "save_stokes": lambda scene, directory, name: scene.save_stokes(directory, name),
    "save_temperatures": lambda scene, directory, name: scene.save_temperatures(
        directory / f"{name}{TEMPERATURES_SUFFIX}"
    ),
}


def _check_distinct_outputs(path: Path, output: Path) -> None:
    if get_file_identity(path) == get_file_identity(output):
        raise InputError(f"{path}: two outputs have this path; expected a unique path for each output")


def check_output_file(path: Path, inputs: Sequence[object], other_outputs: Iterable[Path]) -> None:
    """Raise `InputError` if the file `path` is one of `inputs`, one of their frames, or one of `other_outputs`."""
    check_no_overwrite(path, inputs)
    for source in inputs:
        if isinstance(source, str | os.PathLike) and os.path.isdir(source) and path.exists():
            check_no_overwrite(path, list_frames(Path(source)))
    for output in other_outputs:
        _check_distinct_outputs(path, output)


def _check_directory(task: TaskSpec, keyword: str, directory: Path, output: Path, inputs: Sequence[object]) -> None:
    check_no_overwrite(directory, inputs)
    if directory.suffix.lower() in OUTPUT_SUFFIXES and not os.path.isdir(directory):
        raise InputError(f"{directory}: --{keyword.replace('_', '-')} must be a directory for the frames of a video")
    if directory.suffix and not os.path.isdir(directory):
        _check_distinct_outputs(directory, output)
    paths_by_keyword = {
        "save_pair": task.get_pair_paths(directory, ""),
        "save_stokes": list(get_component_paths(directory, "").values()),
    }
    for path in paths_by_keyword.get(keyword, ()):
        check_no_overwrite(path.parent, inputs)
        check_is_not_file(path.parent)
        if path.parent != directory:
            _check_distinct_outputs(path.parent, output)


def resolve_frame_outputs(
    task: TaskSpec, output: Path, inputs: Sequence[object], **destinations: object
) -> dict[str, Path]:
    """Return the `destinations` that are not None, by keyword: `save_csv` is a file, and the others are directories.

    Raises:
        InputError: one of them is not a path of its kind, or would replace one of `inputs` or `output`.
    """
    paths = {}
    for keyword, destination in destinations.items():
        if destination is None:
            continue
        if not isinstance(destination, str | os.PathLike):
            raise InputError(f"{keyword} must be a path, got {type(destination).__name__}")
        paths[keyword] = path = Path(destination)
        if keyword == "save_csv":
            check_output_file(path, inputs, [output])
            check_table_suffix(path)
        else:
            _check_directory(task, keyword, path, output, inputs)
    return paths


@contextlib.contextmanager
def _open_table(path: Path) -> Iterator[_FrameWriter]:
    def append_bytes(data: bytes) -> None:
        with wrap_write_errors(path), partial_path.open("ab") as file:
            file.write(data)

    def write_row(index: int, timestamp: float, scene: NightScene) -> None:
        append_bytes(encode_frame_row(index, timestamp, scene))

    with stage_file(path) as partial_path:
        append_bytes(encode_table_header(FRAME_COLUMNS))
        yield write_row


@contextlib.contextmanager
def _open_directory(save_scene: Callable[[Any, Path, str], None], directory: Path) -> Iterator[_FrameWriter]:
    def write_scene(index: int, timestamp: float, scene: Any) -> None:
        try:
            save_scene(scene, partial_directory, format_frame_name(index))
        except InputError as error:
            raise InputError(str(error).replace(str(partial_directory), str(directory))) from error

    with stage_frames(directory) as partial_directory:
        yield write_scene


@contextlib.contextmanager
def open_frame_outputs(paths: Mapping[str, Path]) -> Iterator[Callable[[float, Any], None]]:
    """Yield a function that saves the next frame's scene, given its timestamp, to the `resolve_frame_outputs` `paths`.

    They are replaced when the block ends, and are unchanged if the block raises an exception.
    """
    indices = itertools.count()

    def write_frame(timestamp: float, scene: Any) -> None:
        index = next(indices)
        for writer in writers:
            writer(index, timestamp, scene)

    with contextlib.ExitStack() as stack:
        writers = []
        for keyword, path in paths.items():
            open_output = _open_table if keyword == "save_csv" else partial(_open_directory, _SCENE_WRITERS[keyword])
            writers.append(stack.enter_context(open_output(path)))
        yield write_frame
