"""Divide the scenes under `--data` into sets, excluding every split except the training split."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from fusion.errors import InputError
from fusion.io.angle_names import STANDARD_ANGLES, parse_polarizer_angles
from fusion.io.directory_tree import Directories, DirectoryWalker, SceneLocation, list_directory
from fusion.io.discovery import select_only_scene
from fusion.io.file_names import Roles
from fusion.io.pairing import Discovery, ScenePredicate, assume_incomplete_scene, is_csv
from fusion.registry import MODELS

SceneFiles = tuple[Path, ...]
"""The files of one scene."""
SceneSets = dict[str, list[SceneFiles]]
"""The scenes of each data set, by set name."""

_TRAINING_SPLIT = re.compile(r"train(ing)?[-_ ]?(set|data)?", re.IGNORECASE)
_ROADSCENE_DIRECTORIES = "crop_LR_visible", "cropinfrared"
"""RoadScene's registered pairs. Its other two directories hold the same scenes, unregistered."""
DEFAULT_SET_NAME = "."
_VALIDATION_INTERVAL = 12
"""One scene in this many is held out for validation."""


def _is_run_output(directory: Path) -> bool:
    """Return whether a training run wrote `directory`. A run's output may be inside its data."""
    is_output_name = directory.name in ("checkpoints", "logs", "samples", *MODELS)
    return is_output_name and directory.with_name("checkpoints").is_dir()


def _select_training_files(files: SceneFiles) -> SceneFiles:
    """Return `files`, reduced to the four standard angles if they are in 22.5° steps, as 0.4.1 checkpoints expect."""
    angles = parse_polarizer_angles(files) if len(files) > len(STANDARD_ANGLES) else None
    integer_angles = {angle: path for angle, path in zip(angles or (), files, strict=False) if angle.is_integer()}
    if set(integer_angles) - {180} == set(STANDARD_ANGLES):
        return tuple(integer_angles[angle] for angle in STANDARD_ANGLES)
    return files


def _skip_angle_set_siblings(discovery: Discovery) -> None:
    """Skip the other images in a directory that holds one set of polarizer angles, since they are previews."""
    scene = select_only_scene(discovery.scenes)
    if scene and len(scene.files) > 2:
        discovery.skip_files([other.files[0] for other in discovery.scenes if other != scene], "it is not an angle")
        discovery.scenes = [scene]


class _TrainingWalker(DirectoryWalker):
    """A walker that enters only the training split, and recognizes RoadScene's directory names."""

    def list_subdirectories(self, directory: Path) -> list[Path]:
        subdirectories = [path for path in super().list_subdirectories(directory) if not _is_run_output(path)]
        training_splits = [path for path in subdirectories if _TRAINING_SPLIT.fullmatch(path.name)]
        if training_splits:
            other_splits = [path for path in subdirectories if path not in training_splits]
            self.diagnostics.skipped |= dict.fromkeys(other_splits, "it is not the training split")
        return training_splits or subdirectories

    def pair_modality_directories(self, directories: Sequence[Path]) -> list[tuple[Path, Path]]:
        by_name = {path.name: path for path in directories}
        visible, infrared = map(by_name.get, _ROADSCENE_DIRECTORIES)
        if "infrared" in self.roles and visible and infrared:
            return [(visible, infrared)]
        return super().pair_modality_directories(directories)

    def match_subdirectories(self, subdirectories: Sequence[Sequence[Path]]) -> list[Directories]:
        """Return only exact name matches of two modalities: other matches would change the data of old checkpoints."""
        matches = super().match_subdirectories(subdirectories)
        return [match for match in matches if len(match) == 2 and match[0].name == match[1].name]

    def has_training_split(self, directory: Path) -> bool:
        return any(_TRAINING_SPLIT.fullmatch(path.name) for path in self.list_subdirectories(directory))

    def get_set_name(self, location: SceneLocation, root: Path) -> str:
        """Return a set's path from `root`, without the modality's directory unless two sets would then collide."""
        if location.layout != "paired":
            return DEFAULT_SET_NAME
        if len(self.pair_modality_directories(self.list_subdirectories(location.top_directories[0].parent))) > 1:
            return location.directories[0].relative_to(root).as_posix()
        return location.subdirectory.as_posix()


def find_scenes(
    root: Path, roles: Roles, is_complete_scene: ScenePredicate = assume_incomplete_scene
) -> tuple[SceneSets, list[str], list[Path]]:
    """Find the training scenes. Each pair of modality directories is a set, and all other scenes form one more.

    Checkpoints store a hash of the scenes in order, so the sets and their order must not change.

    Args:
        root: The `--data` directory.
        roles: The names of the task's two modalities.
        is_complete_scene: Returns whether a single file is a whole scene, such as a mosaic.

    Returns:
        The scenes by set, an error line for each file that belongs to none, and the paths that were excluded.
    """
    list_directory(root)
    walker = _TrainingWalker(roles, is_complete_scene)
    sets: SceneSets = defaultdict(list)
    errors = []
    excluded_paths = []
    for location in walker.walk_tree(root):
        directory = location.directories[0]
        # Beside the directories of modalities, or beside splits, other images are labels, figures or results.
        if location.is_beside_sources:
            excluded_paths.append(directory)
        elif location.layout == "mixed" and (location.has_sources or walker.has_training_split(directory)):
            excluded_paths += [path for path in walker.list_files(directory) if not is_csv(path)]
        else:
            discovery = walker.find_scenes_at(location)
            if location.layout == "mixed":
                _skip_angle_set_siblings(discovery)
            scenes = [_select_training_files(scene.files) for scene in discovery.scenes]
            sets[walker.get_set_name(location, root)] += scenes
            errors += discovery.errors
            excluded_paths += discovery.skipped
    errors += walker.diagnostics.errors
    if not any(sets.values()) and not errors:
        raise InputError(f"{root}: found no images, nor sibling directories named {roles[0]} and {roles[1]}")
    scene_directories = {files[0].parent for scenes in sets.values() for files in scenes}
    used_directories = scene_directories.union(*(directory.parents for directory in scene_directories))
    unused_paths = {*excluded_paths, *walker.diagnostics.skipped, *walker.unpaired_directories} - used_directories
    outermost_paths = sorted(path for path in unused_paths if unused_paths.isdisjoint(path.parents))
    return {name: scenes for name, scenes in sets.items() if scenes}, errors, outermost_paths


def split_validation_scenes(scene_sets: SceneSets) -> tuple[list[list[SceneFiles]], list[list[SceneFiles]]]:
    """Return the training scenes and the validation scenes of each set. A set of one scene is used for both."""
    training_sets = [
        [files for index, files in enumerate(scenes) if index % _VALIDATION_INTERVAL != 1]
        for scenes in scene_sets.values()
    ]
    validation_sets = [scenes[1::_VALIDATION_INTERVAL] or scenes for scenes in scene_sets.values()]
    return training_sets, validation_sets
