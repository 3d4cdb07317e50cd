"""Find the scenes in directories, assign their output names, and look up their files in other directories."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, count, zip_longest
from pathlib import Path, PurePosixPath
from typing import TypeVar

from fusion.errors import InputError
from fusion.io.angle_names import find_angle_sets
from fusion.io.directory_tree import DirectoryWalker, SceneLocation, list_directory
from fusion.io.file_names import Roles, get_pair_name, normalize_name
from fusion.io.pairing import Discovery, SceneFiles, ScenePredicate, assume_incomplete_scene, is_csv

T = TypeVar("T")


def _skip_unpaired_files(found: Discovery, directory: Path) -> Discovery:
    """Return `found`, or skip all of `directory` if it has no scene of several files: it contains labels or results."""
    if any(len(scene.files) > 1 for scene in found.scenes) or not (found.scenes or found.errors):
        return found
    return Discovery(
        skipped={directory: "it contains no pairs and is a sibling of the input directories; pass it as an input"},
        unused_files=found.unused_files + [scene.files[0] for scene in found.scenes],
    )


def _find_named_scenes(walker: DirectoryWalker, location: SceneLocation) -> Discovery:
    found = walker.find_scenes_at(location)
    if location.layout != "mixed":
        return found
    if location.is_beside_sources:
        found = _skip_unpaired_files(found, location.directories[0])
    is_scene_directory = "s0" in walker.roles and len(found.scenes) == 1 and location.subdirectory.parts
    if is_scene_directory and not location.has_sources:
        found.scenes = [found.scenes[0]._replace(name="")]
    return found


def find_scenes(
    directories: Sequence[Path],
    roles: Roles,
    is_complete_scene: ScenePredicate = assume_incomplete_scene,
    excluded_files: Collection[Path] = frozenset(),
) -> Discovery:
    """Find the scenes at any depth under one or two directories.

    Args:
        directories: one of any layout, or one for each modality.
        roles: the task's two modalities.
        is_complete_scene: called only where the names allow two groupings.
        excluded_files: treated as absent.

    Returns:
        Scenes whose names begin with their subdirectories, except those of modalities and angles. A scene with no name
        of its own, or the only polarization scene of a subdirectory, has the name of that subdirectory.

    Raises:
        InputError: if one of `directories` itself cannot be read.
    """
    for directory in directories:
        list_directory(directory)
    walker = DirectoryWalker(roles, is_complete_scene, excluded_files)
    if len({directory.resolve() for directory in directories}) == 1:
        locations = walker.walk_tree(directories[0])
    else:
        pair = tuple(directories)
        locations = walker.walk_in_parallel(SceneLocation("paired", pair, PurePosixPath(), pair))
    discovery = Discovery()
    for location in locations:
        discovery.extend(_find_named_scenes(walker, location), location.subdirectory)
    for directory, other_directory in walker.unpaired_directories.items():
        if images := walker.list_images_recursively(directory):
            discovery.errors.append(f"{directory}: no directory of the same name in {other_directory}")
            discovery.unused_files += images
    discovery.extend(walker.diagnostics)
    return discovery


def find_modality_directories(root: Path, roles: Roles) -> list[tuple[Path, ...]]:
    """Return each pair of sibling directories that are named after `roles`, at any depth under `root`."""
    locations = DirectoryWalker(roles).walk_tree(root)
    return [
        each.directories for each in locations if each.layout == "paired" and each.directories == each.top_directories
    ]


def select_only_scene(scenes: Sequence[SceneFiles]) -> SceneFiles | None:
    """Return the only element of `scenes`, or None. Single images are ignored if there is an angle set and no pair."""
    if not any(len(scene.files) == 2 for scene in scenes):
        scenes = [scene for scene in scenes if len(scene.files) > 1] or scenes
    return scenes[0] if len(scenes) == 1 else None


def assign_unique_names(scenes: Sequence[SceneFiles]) -> list[SceneFiles]:
    """Name each unnamed scene after its directory, and append a numeric suffix to duplicate names."""
    names = [scene.name or scene.files[0].resolve().parent.name or "fused" for scene in scenes]
    reserved_keys = set(map(normalize_name, names))
    counters: dict[str, Iterator[int]] = {}
    named_scenes = []
    for name, scene in zip(names, scenes, strict=True):
        if (key := normalize_name(name)) in counters:
            name += next(f"-{number}" for number in counters[key] if f"{key}-{number}" not in reserved_keys)
        else:
            counters[key] = count(2)
        named_scenes.append(SceneFiles(name, tuple(scene.files)))
    return named_scenes


def get_scene_stem(files: Sequence[Path]) -> str:
    """Return the stem that the `files` of one scene share, without modality tags and angles. It may be empty."""
    if len(files) == 2:
        return get_pair_name(files[0].stem, files[1].stem)
    return next(iter(find_angle_sets(files).values()), files[0].stem)


class SceneFileIndex:
    """Finds the file that belongs to a scene, such as its result or its label map, in another directory tree."""

    def __init__(self, directory: Path, scenes: Sequence[SceneFiles]) -> None:
        """Index `directory` for all of `scenes`, which have unique names."""
        list_directory(directory)
        self._files_by_key: dict[str, list[Path]] = defaultdict(list)
        for path in DirectoryWalker(("", "")).list_images_recursively(directory):
            self._files_by_key[normalize_name(path.relative_to(directory).with_suffix("").as_posix())].append(path)
        self._scene_keys = {normalize_name(scene.name) for scene in scenes}
        self._alias_counts = Counter(alias for scene in scenes for alias in self._list_aliases(scene))

    @staticmethod
    def _list_aliases(scene: SceneFiles) -> list[str]:
        """Return the other keys of `scene`: its first file's stem and its stem, in its subdirectory and at the root."""
        stems = list(filter(None, (scene.files[0].stem, get_scene_stem(scene.files))))
        subdirectory = PurePosixPath(scene.name).parent
        aliases = [*(str(subdirectory / stem) for stem in stems), *stems]
        return list(dict.fromkeys(map(normalize_name, aliases)))

    def find_file(self, scene: SceneFiles) -> Path | None:
        """Return the file that has the name of `scene`, or else an alias that is unique to it; or None."""
        aliases = [
            key for key in self._list_aliases(scene) if self._alias_counts[key] == 1 and key not in self._scene_keys
        ]
        keys = [normalize_name(scene.name), *aliases]
        paths = next((self._files_by_key[key] for key in keys if key in self._files_by_key), [])
        if len(paths) > 1:
            listed_paths = ", ".join(map(str, paths))
            raise InputError(f"{listed_paths}: {len(paths)} files match the stem of {scene.files[0]}; expected 1")
        return paths[0] if paths else None


def find_label_maps(directory: Path, scenes: Sequence[SceneFiles]) -> list[Path | None]:
    """Return the label map of each of `scenes` in `directory`, or None for it. At least one must have a map."""
    index = SceneFileIndex(directory, scenes)
    label_maps = [index.find_file(scene) for scene in scenes]
    if not any(label_maps):
        raise InputError(f"{directory}: contains no label map with the stem of any scene")
    return label_maps


def list_images(directory: Path) -> list[Path]:
    """Return the files directly in `directory`, without CSV files and those that are ignored."""
    return [path for path in list_directory(directory)[0] if not is_csv(path)]


def interleave_sequences(sequences: Iterable[Iterable[T]]) -> Iterator[T]:
    """Yield the first element of each of `sequences`, then the second of each, and so on."""
    return filter(None, chain(*zip_longest(*sequences)))
