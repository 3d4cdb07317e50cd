"""Resolve one input format per directory, and one alignment and white balance per sequence of numbered frames."""

import contextlib
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, NamedTuple

from fusion.batch.executor import OutOfMemoryInputError, wrap_memory_errors
from fusion.batch.shared_white_balance import estimate_sequence_gains
from fusion.io.file_names import normalize_name
from fusion.io.geotiff import has_georeference
from fusion.io.headers import read_header
from fusion.parallel import map_in_parallel
from fusion.parameters import TaskSpec
from fusion.registration.sequence import SequenceFrame, estimate_sequence_alignment
from fusion.sensors.directory_format import share_input_formats
from fusion.sensors.input_options import InputOptions, parse_white_balance
from fusion.tasks.night.inputs import read_sources

_NUMBER_PATTERN = re.compile(r"\d+")
_INPUT_OPTION_NAMES = tuple(field.name for field in fields(InputOptions))


class SceneInputs(NamedTuple):
    """The arguments of `task.prepare_scene(*files, **options)` for one scene."""

    files: tuple[os.PathLike[str], ...]
    options: dict[str, Any]


def group_sequences(scenes: Sequence[tuple[Path, ...]]) -> list[list[int]]:
    """Group `scenes` whose files are in the same directories, and have names that differ only in numbers.

    Returns:
        For each sequence, the indices of its scenes by frame number. A scene with no number is a sequence by itself.
    """
    frames_by_pattern = defaultdict(list)
    for index, files in enumerate(scenes):
        frame_numbers = [int(number) for number in _NUMBER_PATTERN.findall(files[0].stem)]
        pattern = tuple((path.parent, _NUMBER_PATTERN.sub("0", normalize_name(path.stem))) for path in files)
        frames_by_pattern[pattern if frame_numbers else index].append((frame_numbers, index))
    return [[index for _, index in sorted(frames)] for frames in frames_by_pattern.values()]


@contextlib.contextmanager
def _suppress_memory_errors() -> Iterator[None]:
    """Suppress an allocation failure in a shared estimate. Each scene is then read independently."""
    with contextlib.suppress(OutOfMemoryInputError), wrap_memory_errors([]):
        yield


def _select_options(options: Mapping[str, Any], *names: str) -> dict[str, Any]:
    return {name: options[name] for name in names if name in options}


def _list_shared_roles(task: TaskSpec, file_count: int) -> Sequence[str]:
    """Return the role of each file of a scene, or no roles if the files have no inferred format to share."""
    if file_count == 2:
        return task.roles
    return ("mosaic",) if file_count == 1 and task.has_multiplexed_files else ()


def _share_formats(
    task: TaskSpec, scenes: Sequence[tuple[Path, ...]], options: Mapping[str, Any]
) -> list[tuple[os.PathLike[str], ...]]:
    """Return `scenes` with each path annotated with the inferred input format of its directory."""
    input_options = InputOptions(**_select_options(options, *_INPUT_OPTION_NAMES))
    positions_by_role = defaultdict(list)
    for scene_index, files in enumerate(scenes):
        for file_index, role in enumerate(_list_shared_roles(task, len(files))):
            positions_by_role[role].append((scene_index, file_index))
    formatted_scenes: list[list[os.PathLike[str]]] = [list(files) for files in scenes]
    for role, positions in positions_by_role.items():
        paths = [scenes[scene_index][file_index] for scene_index, file_index in positions]
        if len(paths) > 1:
            with _suppress_memory_errors():
                formatted_paths = share_input_formats(paths, role, input_options)
                for (scene_index, file_index), path in zip(positions, formatted_paths, strict=True):
                    formatted_scenes[scene_index][file_index] = path
    return list(map(tuple, formatted_scenes))


def _share_alignment(frames: Sequence[SceneInputs]) -> None:
    """Set the `align` option of each of `frames`, the night pairs of one sequence in order."""

    def load_frame(index: int) -> SequenceFrame:
        files, options = frames[index]
        reader_options = {name: options[name] for name in ("black_hot", "thermal_range", "encoding") if name in options}
        with wrap_memory_errors(files):
            sources = read_sources(*files, **reader_options)
        return SequenceFrame(sources.visible, sources.registration_thermal, sources.camera)

    with _suppress_memory_errors():
        frame_alignments = estimate_sequence_alignment(len(frames), load_frame, frames[0].options.get("align"))
        for frame, align in zip(frames, frame_alignments, strict=True):
            frame.options["align"] = align


def _share_white_balance(sequence: Sequence[SceneInputs]) -> None:
    """Set the `white_balance` option of those frames of `sequence` that have the same size and file format."""
    frames_by_header = defaultdict(list)
    for frame in sequence:
        frames_by_header[read_header(Path(frame.files[0]))].append(frame)
    options = _select_options(sequence[0].options, "align", *_INPUT_OPTION_NAMES)
    for header, frames in frames_by_header.items():
        is_display_s0 = len(frames[0].files) == 2 and header and header.is_8_bit and options.get("encoding") != "linear"
        if len(frames) == 1 or is_display_s0:
            continue
        if gains := estimate_sequence_gains([frame.files for frame in frames], options):
            for frame in frames:
                frame.options["white_balance"] = tuple(gains)


def resolve_scene_inputs(
    task: TaskSpec, scenes: Sequence[tuple[Path, ...]], options: Mapping[str, Any]
) -> list[SceneInputs]:
    """Resolve the input format, alignment and white balance of `scenes`, consistently across a directory's frames.

    Args:
        task: the task of the scenes.
        scenes: the files of each scene.
        options: keywords of `TaskSpec.prepare_scene`. Those that are not input options are passed through.

    Returns:
        The arguments for each scene, in order. An unreadable file raises no error until its scene is read.
    """
    formatted_scenes = _share_formats(task, scenes, options)
    scene_inputs = [SceneInputs(files, dict(options)) for files in formatted_scenes]
    if task.needs_registration:
        sequences = [
            [scene_inputs[index] for index in indices]
            for indices in group_sequences(scenes)
            # Two GeoTIFFs are aligned by their map coordinates.
            if len(indices) > 1 and not all(map(has_georeference, scenes[indices[0]]))
        ]
        map_in_parallel(_share_alignment, sequences)
    if task.has_white_balance and parse_white_balance(options.get("white_balance")) is None:
        for indices in group_sequences(scenes):
            _share_white_balance([scene_inputs[index] for index in indices])
    return scene_inputs
