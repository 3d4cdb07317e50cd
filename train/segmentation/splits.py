"""Find and validate the labeled scenes of the training and test directories."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from fusion.batch import make_scene_predicate
from fusion.batch.executor import MAX_WORKERS, process_items
from fusion.errors import InputError
from fusion.io.directory_tree import DirectoryWalker, list_directory
from fusion.io.discovery import assign_unique_names, find_label_maps, find_scenes
from fusion.parallel import map_in_parallel
from fusion.parameters import TaskSpec
from train.data.fingerprint import hash_file_contents
from train.segmentation.labels import IGNORED, LabelFormat


class LabeledScene(NamedTuple):
    files: tuple[Path, ...]
    label_path: Path


@dataclass(frozen=True)
class Split:
    """The scenes of `--train` or `--test`."""

    directory: Path
    scenes: list[LabeledScene]

    @classmethod
    def from_directory(cls, directory: Path, labels: Path, task: TaskSpec, input_options: Mapping[str, Any]) -> Self:
        """Return the scenes under `directory`. Each must have a label map in its subdirectory `labels`."""
        list_directory(directory)
        label_directory = directory / labels
        if not os.path.isdir(label_directory):
            raise InputError(f"{label_directory}: no such directory; --labels names the directory of the label maps")
        label_files = set(DirectoryWalker(task.roles).list_images_recursively(label_directory))
        discovery = find_scenes([directory], task.roles, make_scene_predicate(task, input_options), label_files)
        if discovery.errors:
            raise InputError(*discovery.errors)
        scenes = assign_unique_names(discovery.scenes)
        if not scenes:
            raise InputError(f"{directory}: found no scenes; expected directories named {' and '.join(task.roles)}")
        labeled_scenes = []
        errors = []
        for scene, label_path in zip(scenes, find_label_maps(label_directory, scenes), strict=True):
            if label_path:
                labeled_scenes.append(LabeledScene(tuple(scene.files), label_path))
            else:
                errors.append(f"{scene.files[0]}: no label map of the same name in {label_directory}")
        if errors:
            raise InputError(*errors)
        return cls(directory, labeled_scenes)

    def hash_contents(self) -> str:
        """Return a digest of all images and label maps, without their names."""
        paths = [path for scene in self.scenes for path in (*scene.files, scene.label_path)]
        return hash_file_contents(paths, MAX_WORKERS)

    def find_labeled_classes(self, label_format: LabelFormat) -> set[int]:
        """Return the indices of the classes that occur. Raise one `InputError` for all invalid label maps."""
        class_indices: set[int] = set()

        def add_classes(scene: LabeledScene) -> None:
            class_indices.update(np.unique(label_format.read_label_map(scene.label_path)).tolist())

        if errors := process_items(add_classes, self.scenes, progress_label="checking labels"):
            raise InputError(*errors)
        if class_indices == {IGNORED}:
            raise InputError(f"{self.directory}: every pixel is labeled as --ignore-index {label_format.ignore_index}")
        return class_indices - {IGNORED}


def check_disjoint_splits(training: Split, test: Split) -> None:
    """Raise `InputError` if a scene of `test` has the same file contents as one of `training`."""

    def index_by_digest(split: Split) -> dict[str, Path]:
        return dict(map_in_parallel(lambda scene: (hash_file_contents(scene.files, 1), scene.files[0]), split.scenes))

    training_paths = index_by_digest(training)
    errors = [
        f"{path}: is identical to the training scene {training_paths[digest]}; --test must be disjoint from --train"
        for digest, path in index_by_digest(test).items()
        if digest in training_paths
    ]
    if errors:
        raise InputError(*errors)
