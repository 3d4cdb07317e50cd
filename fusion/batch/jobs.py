"""Plan the input files and output paths of a command. No output path may equal an input or another output."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from fusion.batch.scene_inputs import group_sequences
from fusion.batch.search import RESULT_SUFFIXES, find_task_scenes
from fusion.batch.source_manifest import record_sources
from fusion.errors import InputError
from fusion.io.discovery import assign_unique_names, find_label_maps, get_scene_stem, select_only_scene
from fusion.io.file_names import get_file_identity
from fusion.io.geotiff import has_georeference
from fusion.io.pairing import Discovery, SceneFiles
from fusion.io.writing import OUTPUT_SUFFIXES, check_output_suffix, check_tiff_suffix
from fusion.parameters import TaskSpec
from fusion.registration.selection import MODES
from fusion.sensors.stokes import get_component_paths
from fusion.tasks.night.thermal_table import check_table_suffix
from fusion.tasks.night.thermography import TEMPERATURES_SUFFIX

_FILE_SUFFIXES = (*OUTPUT_SUFFIXES, ".csv", ".tsv", ".txt", ".npy")
"""A value of --save-temperatures with one of these suffixes names a file, and not a new directory."""


@dataclass(frozen=True)
class ExtraOutputs:
    """The destinations of the --save-* flags."""

    pair_directory: Path | None = None
    stokes_directory: Path | None = None
    transform_file: Path | None = None
    temperatures_path: Path | None = None
    """A TIFF file for one scene, or a directory."""
    table_file: Path | None = None

    @property
    def temperatures_file(self) -> Path | None:
        """`temperatures_path`, if it names a file."""
        path = self.temperatures_path
        return path if path and path.suffix.lower() in _FILE_SUFFIXES and not os.path.isdir(path) else None

    def check_transform_suffix(self) -> None:
        """Raise `InputError` unless `transform_file` is None or a JSON file, so that it never replaces an image."""
        path = self.transform_file
        if path and (path.suffix.lower() != ".json" or os.path.isdir(path)):
            raise InputError(f"{path}: --save-transform requires a file name with the suffix .json")

    def get_temperatures_path(self, name: str) -> Path | None:
        """Return the file for the temperatures of the scene `name`, or None if they are not saved."""
        path = self.temperatures_path
        return self.temperatures_file or (path and path / f"{name}{TEMPERATURES_SUFFIX}")

    def list_scene_outputs(self, task: TaskSpec, name: str) -> Iterator[Path]:
        """Yield the files that are written for the scene `name`."""
        if self.pair_directory:
            yield from task.get_pair_paths(self.pair_directory, name)
        if self.stokes_directory:
            yield from get_component_paths(self.stokes_directory, name).values()
        if not self.temperatures_file and (path := self.get_temperatures_path(name)):
            yield path


@dataclass(frozen=True)
class Job:
    """One scene's name, input files, output path and label maps."""

    name: str
    files: tuple[Path, ...]
    output: Path
    labels: tuple[Path, ...] = ()


def record_extra_outputs(
    task: TaskSpec, jobs: Sequence[Job], extra_outputs: ExtraOutputs, inputs: Sequence[Path]
) -> None:
    """Record the source of each file that `jobs` saved in a directory of `extra_outputs`. See `record_sources`."""
    sources = {path: job.files[0] for job in jobs for path in extra_outputs.list_scene_outputs(task, job.name)}
    directories = extra_outputs.pair_directory, extra_outputs.stokes_directory, extra_outputs.temperatures_path
    for directory in set(filter(None, directories)):
        record_sources(directory, {path: sources[path] for path in sources if directory in path.parents}, inputs)


def plan_directory_outputs(scenes: Sequence[SceneFiles], output_directory: Path) -> list[Job]:
    """Return a job for each of `scenes` that writes `output_directory`/<unique name>.png, or .tif for a GeoTIFF."""
    plain_suffix, geotiff_suffix = RESULT_SUFFIXES
    jobs = []
    for name, files in assign_unique_names(scenes):
        suffix = geotiff_suffix if any(map(has_georeference, files)) else plain_suffix
        jobs.append(Job(name, files, output_directory / f"{name}{suffix}"))
    return jobs


def _check_no_overwrite_in_input_directory(output: Path, files: Sequence[Path]) -> None:
    if os.path.exists(output) and get_file_identity(output.parent) in {
        get_file_identity(path.parent) for path in files
    }:
        raise InputError(f"{output}: is in an input directory, and would be overwritten; pass a different --output")


def _plan_scene(scene: SceneFiles, destination: str) -> Job:
    output = Path(destination)
    if not (os.path.isdir(output) or not output.suffix or destination.endswith(("/", os.sep))):
        return Job(scene.name or output.stem, scene.files, output)
    [job] = plan_directory_outputs([scene], output)
    _check_no_overwrite_in_input_directory(job.output, scene.files)
    return job


def _plan_directories(
    task: TaskSpec,
    directories: Sequence[Path],
    destination: str,
    extra_outputs: ExtraOutputs,
    options: Mapping[str, Any],
) -> tuple[list[Job], Discovery]:
    output = Path(destination)
    input_names = " and ".join(map(str, directories))
    has_extra_outputs = any(extra_outputs.list_scene_outputs(task, ""))
    list_extra_outputs = partial(extra_outputs.list_scene_outputs, task) if has_extra_outputs else None
    discovery = find_task_scenes(task, directories, options, output, list_extra_outputs)
    if not discovery.scenes and not discovery.errors:
        raise InputError(f"{input_names}: contains no images; expected at least 1 scene", *discovery.notes)
    has_image_suffix = output.suffix.lower() in OUTPUT_SUFFIXES and not os.path.isdir(output)
    is_one_directory = len(set(map(get_file_identity, directories))) == 1
    if has_image_suffix and is_one_directory and (scene := select_only_scene(discovery.scenes)):
        _check_no_overwrite_in_input_directory(output, scene.files[:1])
        other_files = [path for other in discovery.scenes if other != scene for path in other.files]
        discovery.skip_files(other_files, "it is not one of the scene's polarizer angles")
        return [_plan_scene(scene._replace(name=get_scene_stem(scene.files)), destination)], discovery
    if os.path.isfile(output) or (has_image_suffix and len(directories) == 1):
        raise InputError(f"{output}: --output must be a directory for the scenes in {input_names}, got a file name")
    return plan_directory_outputs(discovery.scenes, output), discovery


def _add_label_maps(jobs: Sequence[Job], source: Path, directory_count: int) -> list[Job]:
    """Return `jobs` with one more label map each, from the file or directory `source`."""
    if source.is_dir() != bool(directory_count) and (source.is_dir() or directory_count > 1 or len(jobs) > 1):
        raise InputError(f"{source}: label maps must be files for one scene, and directories for directories of scenes")
    scenes = [SceneFiles(job.name, job.files) for job in jobs]
    label_maps = find_label_maps(source, scenes) if source.is_dir() else [source] * len(jobs)
    return [
        replace(job, labels=(*job.labels, label_map)) if label_map else job
        for job, label_map in zip(jobs, label_maps, strict=True)
    ]


def _check_outputs(
    task: TaskSpec, jobs: Sequence[Job], extra_outputs: ExtraOutputs, inputs: Sequence[Path], output: Path
) -> None:
    """Raise `InputError` if an output would replace an input or another output, or be written to an input directory.

    `inputs` lists the input files and directories that are not in `jobs`. `output` is the value of --output.
    """
    get_identity = cache(get_file_identity)
    files = [path for job in jobs for path in (*job.files, *job.labels)]
    named_directories = list(filter(os.path.isdir, inputs))
    input_identities = set(map(get_identity, (*inputs, *files)))
    input_directories = set(map(get_identity, (*named_directories, *(path.parent for path in files))))
    # A file that the user named, or the result of a single scene, may be written to an input directory.
    named_files = (extra_outputs.transform_file, extra_outputs.temperatures_file, extra_outputs.table_file)
    planned_outputs = [(path, True) for path in named_files if path]
    for job in jobs:
        check_output_suffix(job.output)
        planned_outputs.append((job.output, job.output == output or not named_directories))
        planned_outputs += [(path, False) for path in extra_outputs.list_scene_outputs(task, job.name)]
    output_identities = set()
    for path, may_be_in_input_directory in planned_outputs:
        if not may_be_in_input_directory and get_identity(path.parent) in input_directories:
            raise InputError(f"{path.parent}: contains input files; pass a different output directory")
        if get_identity(path) in input_identities:
            raise InputError(f"{path}: is an input, and would be overwritten; pass a different output path")
        if get_identity(path) in output_identities:
            raise InputError(f"{path}: two outputs have this path; expected a unique path for each output")
        output_identities.add(get_identity(path))


def plan_jobs(
    task: TaskSpec,
    inputs: Sequence[Path],
    destination: str,
    labels: Sequence[Path],
    extra_outputs: ExtraOutputs,
    options: Mapping[str, Any],
) -> tuple[list[Job], Discovery]:
    """Plan a command, without writing anything.

    Args:
        task: the task of the command.
        inputs: the files of one scene, or one or two directories.
        destination: the output file or directory as a string, since a trailing slash makes it a directory.
        labels: files of label maps, or directories of them.
        extra_outputs: the destinations of the additional outputs.
        options: the input options of `TaskSpec.prepare_scene`.

    Returns:
        The jobs, and the `Discovery` with the errors and notes for the files that are in no job.
    """
    for path in (*inputs, *labels):
        if not os.path.exists(path):
            raise InputError(f"{path}: no such file or directory")
    directories = [path for path in inputs if path.is_dir()]
    if directories and (len(directories) < len(inputs) or len(directories) > 2):
        raise InputError(f"{' and '.join(map(str, inputs))}: expected files, or one or two directories, but not both")

    if directories:
        jobs, discovery = _plan_directories(task, directories, destination, extra_outputs, options)
    else:
        name = get_scene_stem(inputs) if len(inputs) > 2 else inputs[0].stem
        jobs = [_plan_scene(SceneFiles(name, tuple(inputs)), destination)]
        discovery = Discovery()
    for source in labels:
        jobs = _add_label_maps(jobs, source, len(directories))
    if extra_outputs.transform_file and (sequence_count := len(group_sequences([job.files for job in jobs]))) > 1:
        raise InputError(
            f"--save-transform requires 1 pair or 1 sequence of numbered frames, got {sequence_count}."
            " Save the alignment of one well-textured pair, then pass the file to --align"
        )
    if temperatures_file := extra_outputs.temperatures_file:
        check_tiff_suffix(temperatures_file)
        if len(jobs) > 1:
            raise InputError(f"{temperatures_file}: --save-temperatures must be a directory for {len(jobs)} scenes")
    if extra_outputs.table_file:
        check_table_suffix(extra_outputs.table_file)
    alignment_files = [] if options["align"] in (None, *MODES) else [Path(options["align"])]
    other_inputs = (*inputs, *labels, *alignment_files, *discovery.unused_files)
    _check_outputs(task, jobs, extra_outputs, other_inputs, Path(destination))
    extra_outputs.check_transform_suffix()
    return jobs, discovery
