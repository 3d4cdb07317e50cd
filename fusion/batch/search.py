"""Find a task's scenes in directories that may also contain the output of earlier runs."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

from fusion.batch.executor import OutOfMemoryInputError, wrap_memory_errors
from fusion.batch.source_manifest import find_saved_files
from fusion.errors import InputError
from fusion.io.discovery import assign_unique_names, find_scenes
from fusion.io.file_names import normalize_name
from fusion.io.image import read_image
from fusion.io.pairing import Discovery, SceneFiles, ScenePredicate
from fusion.parameters import TaskSpec
from fusion.tasks.night.inputs import is_thermal_only
from fusion.tasks.night.thermography import TEMPERATURES_SUFFIX

RESULT_SUFFIXES = ".png", ".tif"
"""The suffixes of generated output names: for inputs without a georeference, and for GeoTIFFs."""


def make_scene_predicate(task: TaskSpec, options: Mapping[str, Any]) -> ScenePredicate:
    """Return a function that reads one file with the input `options`, and returns whether it is a complete scene."""

    def is_complete_scene(path: Path) -> bool:
        task.check_scene_file(path, options)
        return True

    return cache(partial(_examine_file, is_complete_scene))


def _examine_file(predicate: ScenePredicate, path: Path) -> bool:
    """Return `predicate(path)`, or False if it raises `InputError`."""
    try:
        with wrap_memory_errors([path]):
            return predicate(path)
    except InputError as error:
        # A file that could not be examined is treated as an input, so that it is never overwritten.
        return isinstance(error, OutOfMemoryInputError)


def _has_only_thermal_values(path: Path) -> bool:
    """Return whether `path` has counts or temperatures and no visible image, and is not from --save-temperatures."""
    return not path.name.endswith(TEMPERATURES_SUFFIX) and is_thermal_only(read_image(path, "infrared"))


def is_thermal_only_input(task: TaskSpec, path: Path) -> bool:
    """Return whether `task` reads `path` alone as a scene whose result is its heatmap."""
    return task.needs_registration and _examine_file(_has_only_thermal_values, path)


def _get_relative_key(path: Path, directory: Path) -> str:
    return normalize_name(path.relative_to(directory).with_suffix("").as_posix())


def _list_unpaired_files(discovery: Discovery) -> list[Path]:
    """Return the files that are in no pair and in no set of angles."""
    return discovery.unused_files + [scene.files[0] for scene in discovery.scenes if len(scene.files) == 1]


def _group_by_ancestor(paths: Iterable[Path], roots: Sequence[Path]) -> dict[Path, list[Path]]:
    """Return the `paths` under each directory that is strictly inside one of `roots`."""
    paths_by_directory = defaultdict(list)
    for path in paths:
        for directory in path.parents:
            if directory in roots:
                break
            paths_by_directory[directory].append(path)
    return paths_by_directory


def _is_result_directory(directory: Path, files: Sequence[Path], scenes_by_key: Mapping[str, SceneFiles]) -> bool:
    """Return whether all `files` under `directory` match the output names of scenes outside it."""
    for path in files:
        scene = scenes_by_key.get(_get_relative_key(path, directory))
        if path.suffix not in RESULT_SUFFIXES or not scene or directory in scene.files[0].parents:
            return False
    return True


def _find_earlier_extra_outputs(
    scenes: Sequence[SceneFiles], output_directory: Path, list_extra_outputs: Callable[[str], Iterable[Path]]
) -> set[Path]:
    """Return the files that an earlier run saved in addition to its results, if it left no manifest of them.

    They form scenes with no result in `output_directory`, and are the extra outputs of scenes that have one.
    """
    extra_outputs: set[str] = set()
    unfused_files: list[Path] = []
    for scene in scenes:
        if any(os.path.isfile(output_directory / f"{scene.name}{suffix}") for suffix in RESULT_SUFFIXES):
            extra_outputs.update(map(os.path.realpath, list_extra_outputs(scene.name)))
        else:
            unfused_files += scene.files
    return {path for path in unfused_files if os.path.realpath(path) in extra_outputs}


def find_task_scenes(
    task: TaskSpec,
    directories: Sequence[Path],
    options: Mapping[str, Any],
    output_directory: Path | None = None,
    list_extra_outputs: Callable[[str], Iterable[Path]] | None = None,
    *,
    scored_directories: Iterable[Path] = (),
) -> Discovery:
    """Find the scenes under one or two directories, without the output of earlier runs.

    Args:
        task: the task of the scenes.
        directories: one directory of any layout, or one per modality.
        options: the input options of `TaskSpec.prepare_scene`.
        output_directory: the existing or planned directory of the results. It may be inside `directories`. Each
            unpaired file in it is examined, since a scene there is an input that must not be overwritten.
        list_extra_outputs: returns the other files that are written for the scene of a given name.
        scored_directories: directories of results that are only read. Their unpaired files are not scenes.

    Returns:
        Scenes with unique names, which are also their results' paths without a suffix.
    """
    is_complete_scene = make_scene_predicate(task, options)

    def is_input(path: Path) -> bool:
        # A thermal file is a scene by itself, but is not complete: it may also be paired.
        return is_complete_scene(path) or is_thermal_only_input(task, path)

    discovery = find_scenes(directories, task.roles, is_complete_scene)
    scene_files = [path for scene in discovery.scenes for path in scene.files]
    if saved_files := find_saved_files(scene_files + discovery.unused_files):
        discovery = find_scenes(directories, task.roles, is_complete_scene, saved_files)
    scenes = assign_unique_names(discovery.scenes)
    scenes_by_key = {normalize_name(scene.name): scene for scene in scenes}
    output_path = output_directory and os.path.realpath(output_directory)
    scored_paths = set(map(os.path.realpath, scored_directories))
    paired_directories = {path.parent for scene in scenes if len(scene.files) > 1 for path in scene.files}
    earlier_outputs: set[Path] = set()
    skip_reasons = {}
    for directory, files in sorted(_group_by_ancestor(_list_unpaired_files(discovery), directories).items()):
        if os.path.realpath(directory) in scored_paths and directory not in paired_directories:
            earlier_outputs.update(files)
        elif os.path.realpath(directory) == output_path and directory not in paired_directories:
            results = [path for path in files if not is_input(path)]
            earlier_outputs.update(results)
            if any(_get_relative_key(path, directory) not in scenes_by_key for path in results):
                skip_reasons[directory] = "it is the output directory"
        elif (
            earlier_outputs.isdisjoint(files)
            # Under a modality's directory, equal names are common: rgb/1.png, and rgb/snow/1.png, which is unpaired.
            and len(directories) == 1
            and paired_directories.difference(directories).isdisjoint((directory, *directory.parents))
            and _is_result_directory(directory, files, scenes_by_key)
            and not any(map(is_input, files))
        ):
            earlier_outputs.update(files)
            skip_reasons[directory] = "its file names match the output names of other scenes"
    if output_directory and list_extra_outputs:
        earlier_outputs |= _find_earlier_extra_outputs(scenes, output_directory, list_extra_outputs)
    if earlier_outputs:
        discovery = find_scenes(directories, task.roles, is_complete_scene, earlier_outputs | saved_files)
        discovery.skipped |= skip_reasons
        scenes = assign_unique_names(discovery.scenes)
    discovery.scenes = scenes
    return discovery
