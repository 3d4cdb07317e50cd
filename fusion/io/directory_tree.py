"""Walk a directory tree, and identify the modality and polarizer-angle directories of the same scenes."""

import os
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import Literal, NamedTuple

from fusion.errors import InputError
from fusion.io.angle_names import find_angle_sets
from fusion.io.file_names import Roles, normalize_name, split_modality_tag
from fusion.io.pairing import (
    Discovery,
    ScenePredicate,
    assume_incomplete_scene,
    group_angle_files,
    group_files,
    is_csv,
    match_names,
    pair_files,
)

MAX_DEPTH = 64
_SYSTEM_NAMES = {"thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r", "__macosx", "@eadir", "$recycle.bin"}
_SIDECAR_SUFFIXES = {".aae", ".json", ".log", ".md", ".mrk", ".srt", ".txt", ".xml", ".xmp", ".yaml", ".yml"}
_GIS_SIDECAR_SUFFIXES = {".jgw", ".ovr", ".pgw", ".prj", ".tfw", ".wld"}

Directories = tuple[Path, ...]


def is_ignored(path: Path) -> bool:
    """Return whether `path` is hidden, belongs to the operating system, or is a sidecar. A CSV file may be an input."""
    if path.name.startswith(".") or path.name.lower() in _SYSTEM_NAMES:
        return True
    suffix = path.suffix.lower()
    return (suffix in _SIDECAR_SUFFIXES or suffix in _GIS_SIDECAR_SUFFIXES) and path.is_file()


def list_directory(directory: Path) -> tuple[list[Path], list[Path]]:
    """Return the files and the subdirectories of `directory`, sorted, without those that are ignored."""
    try:
        with os.scandir(directory) as entries:
            is_directory = {
                directory / entry.name: os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()
                for entry in entries
            }
    except OSError as error:
        raise InputError(f"{directory}: cannot be read ({error.strerror})") from error
    paths = [path for path in sorted(is_directory) if not is_ignored(path)]
    return [path for path in paths if not is_directory[path]], [path for path in paths if is_directory[path]]


class SceneLocation(NamedTuple):
    """Directories whose files, excluding those of subdirectories, are grouped into scenes."""

    layout: Literal["mixed", "paired", "angles"]
    """One directory with files of any kind, one for each modality, or one for each polarizer angle."""
    directories: Directories
    subdirectory: PurePosixPath
    """The path from the root, without the modality's or the angle's directory."""
    top_directories: Directories
    """The directories named after the modalities or angles: `directories`, or their ancestors."""
    has_sources: bool = False
    """For the mixed layout: whether the directory contains modality or angle directories."""
    is_beside_sources: bool = False
    """For the mixed layout: whether an ancestor contains them. Its images are often labels or results."""


class DirectoryWalker:
    """Finds the locations of scenes at any depth. It follows symbolic links, but visits each directory once.

    Attributes:
        diagnostics: the directories that could not be read, and those that were skipped.
        unpaired_directories: unmatched modality or angle subdirectories, each mapped to the directory that lacks it.
    """

    def __init__(
        self,
        roles: Roles,
        is_complete_scene: ScenePredicate = assume_incomplete_scene,
        excluded_files: Collection[Path] = frozenset(),
    ) -> None:
        self.roles = roles
        self.is_complete_scene = is_complete_scene
        self.excluded_files = excluded_files
        self.diagnostics = Discovery()
        self.unpaired_directories: dict[Path, Path] = {}
        self._listings: dict[Path, tuple[list[Path], list[Path]]] = {}
        self._visited: dict[Directories, Path] = {}

    def _list_directory(self, directory: Path) -> tuple[list[Path], list[Path]]:
        if directory not in self._listings:
            try:
                self._listings[directory] = list_directory(directory)
            except InputError as error:
                self.diagnostics.errors.append(str(error))
                self._listings[directory] = [], []
        return self._listings[directory]

    def list_files(self, directory: Path) -> list[Path]:
        return [path for path in self._list_directory(directory)[0] if path not in self.excluded_files]

    def list_subdirectories(self, directory: Path) -> list[Path]:
        """Return the subdirectories to search, without links back to `directory` or its ancestors."""
        subdirectories = []
        for path in self._list_directory(directory)[1]:
            if path.is_symlink() and directory.resolve().is_relative_to(path.resolve()):
                self.diagnostics.skipped[path] = "it is a link to a directory that contains it"
            else:
                subdirectories.append(path)
        return subdirectories

    def list_images_recursively(self, directory: Path) -> list[Path]:
        """Return the files under `directory`, without CSV files."""
        images = []
        visited = set()
        pending = [directory]
        while pending:
            current = pending.pop()
            if (resolved := current.resolve()) not in visited:
                visited.add(resolved)
                images += [path for path in self.list_files(current) if not is_csv(path)]
                pending += reversed(self.list_subdirectories(current))
        return images

    def pair_modality_directories(self, directories: Sequence[Path]) -> list[tuple[Path, Path]]:
        """Return each pair of sibling `directories` whose names differ only in the modality tag."""
        sides = ([path for path in directories if split_modality_tag(path.name)[1] == role] for role in self.roles)
        return match_names(*sides).pairs

    def match_subdirectories(self, subdirectories: Sequence[Sequence[Path]]) -> list[Directories]:
        """Given the subdirectories of each modality or angle, return those that correspond, by name."""
        by_name = [{path.name: path for path in paths} for paths in subdirectories]
        shared_names = sorted(set(by_name[0]).intersection(*by_name))
        matches = [tuple(paths.pop(name) for paths in by_name) for name in shared_names]
        if len(by_name) == 2:
            # `match_names` compares stems, and a dot in a directory's name starts no suffix.
            aliases = [{Path(f"{name}.d"): path for name, path in paths.items()} for paths in by_name]
            matches += [(aliases[0][first], aliases[1][second]) for first, second in match_names(*aliases).pairs]
        return matches

    def _find_angle_directories(self, directories: Sequence[Path]) -> list[Directories]:
        if "s0" not in self.roles:
            return []
        standard_sets = find_angle_sets(directories, are_directories=True, standard_only=True)
        angle_sets = find_angle_sets(directories, are_directories=True)
        return [
            paths
            for paths in angle_sets
            if not self._contains_scenes(paths[0])
            and (paths in standard_sets or self._are_single_angle_directories(paths))
        ]

    def _contains_scenes(self, directory: Path) -> bool:
        """Return whether the files of a numbered directory form pairs or sets of angles among themselves."""
        return any(len(scene.files) > 1 for scene in group_files(self.list_files(directory), self.roles).scenes)

    def _are_single_angle_directories(self, directories: Directories) -> bool:
        """Return whether numbered directories contain one polarizer angle each, rather than complete scenes."""
        files = self.list_files(directories[0])
        if not files:
            return False
        stems = [{normalize_name(path.stem) for path in self.list_files(directory)} for directory in directories]
        return bool(set.intersection(*stems)) and not self.is_complete_scene(files[0])

    def _record_directory(self, directories: Directories, subdirectory: PurePosixPath) -> bool:
        """Record `directories` as visited, and return whether to search them."""
        if len(subdirectory.parts) > MAX_DEPTH:
            self.diagnostics.errors.append(
                f"{directories[0]}: nesting depth exceeds the limit of {MAX_DEPTH} directories"
            )
            return False
        first_path = self._visited.setdefault(tuple(path.resolve() for path in directories), directories[0])
        if first_path != directories[0]:
            self.diagnostics.skipped[directories[0]] = f"it is the same directory as {first_path}"
        return first_path == directories[0]

    def walk_in_parallel(self, location: SceneLocation) -> Iterator[SceneLocation]:
        """Yield `location`, and then the corresponding subdirectories of its directories."""
        if not self._record_directory(location.directories, location.subdirectory):
            return
        yield location
        # One modality's directory may be inside the other's.
        top_directories = {path.resolve() for path in location.top_directories}
        subdirectories = [
            [path for path in self.list_subdirectories(directory) if path.resolve() not in top_directories]
            for directory in location.directories
        ]
        matches = self.match_subdirectories(subdirectories)
        matched_directories = {path for match in matches for path in match}
        for paths in subdirectories:
            for path in paths:
                if path not in matched_directories:
                    others = (other for other in location.directories if other != path.parent)
                    self.unpaired_directories[path] = min(others, key=lambda other: (other / path.name).is_dir())
        for match in matches:
            yield from self.walk_in_parallel(
                location._replace(directories=match, subdirectory=location.subdirectory / match[0].name)
            )

    def walk_tree(self, root: Path) -> Iterator[SceneLocation]:
        """Yield every location under `root`: each directory, its modalities and angles, and then its subdirectories."""
        return self._walk_directory(root, PurePosixPath(), is_beside_sources=False)

    def _walk_directory(
        self, directory: Path, subdirectory: PurePosixPath, is_beside_sources: bool
    ) -> Iterator[SceneLocation]:
        if not self._record_directory((directory,), subdirectory):
            return
        subdirectories = self.list_subdirectories(directory)
        pairs = self.pair_modality_directories(subdirectories)
        angle_sets = self._find_angle_directories(subdirectories)
        has_sources = bool(pairs or angle_sets)
        yield SceneLocation("mixed", (directory,), subdirectory, (directory,), has_sources, is_beside_sources)
        for pair in pairs:
            yield from self.walk_in_parallel(SceneLocation("paired", pair, subdirectory, pair))
        for angle_set in angle_sets:
            yield from self.walk_in_parallel(SceneLocation("angles", angle_set, subdirectory, angle_set))
        for other in sorted(set(subdirectories).difference(*pairs, *angle_sets)):
            yield from self._walk_directory(other, subdirectory / other.name, is_beside_sources or has_sources)

    def find_scenes_at(self, location: SceneLocation) -> Discovery:
        """Group the files of `location` into scenes, whose names do not include its subdirectory."""
        files = [self.list_files(directory) for directory in location.directories]
        if location.layout == "paired":
            return pair_files(files[0], files[1], location.directories)
        if location.layout == "angles":
            return group_angle_files(files)
        return group_files(files[0], self.roles, self.is_complete_scene)
