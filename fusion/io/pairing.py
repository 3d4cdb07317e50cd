"""Group lists of files into scenes by their names: pairs, sets of polarizer angles, and single files."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np

from fusion.errors import InputError
from fusion.io.angle_names import find_angle_sets
from fusion.io.file_names import PAIRING_KEYS, Roles, get_pair_name, has_zoom_tag, normalize_name, split_modality_tag
from fusion.io.image import read_image

ScenePredicate = Callable[[Path], bool]
"""Returns whether one file is a complete scene: a FLIR JPEG with a visible image, a mosaic or a stack of angles."""


class SceneFiles(NamedTuple):
    """The files of one scene: a pair, polarizer angles, or one file that may contain a complete scene."""

    name: str
    """Without modality tags or a suffix, after any subdirectories, which end in a slash. It may be empty."""
    files: tuple[Path, ...]


@dataclass
class Discovery:
    """The scenes that were found, and the errors and skip reasons for all other files."""

    scenes: list[SceneFiles] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    """One line for each input that is unpaired, ambiguous or unreadable."""
    skipped: dict[Path, str] = field(default_factory=dict)
    """The files and directories that are not used as inputs, each with the reason."""
    unused_files: list[Path] = field(default_factory=list)
    """The files that `errors` and `skipped` refer to."""

    @property
    def notes(self) -> list[str]:
        """One line for each of `skipped`."""
        return [f"{path}: skipped, since {reason}" for path, reason in self.skipped.items()]

    def add_error(self, paths: Sequence[Path], cause: str) -> None:
        self.errors.append(f"{', '.join(map(str, paths))}: {cause}")
        self.unused_files += paths

    def skip_files(self, paths: Sequence[Path], reason: str) -> None:
        self.skipped |= dict.fromkeys(paths, reason)
        self.unused_files += paths

    def extend(self, other: "Discovery", subdirectory: PurePosixPath | str = "") -> None:
        """Add all of `other`, with `subdirectory` before the names of its scenes."""
        for name, files in other.scenes:
            self.scenes.append(SceneFiles("/".join(PurePosixPath(subdirectory, name).parts), files))
        self.errors += other.errors
        self.skipped |= other.skipped
        self.unused_files += other.unused_files


class NameMatches(NamedTuple):
    pairs: list[tuple[Path, Path]]
    ambiguous: list[list[Path]]
    """Each list contains more than two paths with one stem."""
    unmatched_first: list[Path]
    unmatched_second: list[Path]


def match_names(first_paths: Iterable[Path], second_paths: Iterable[Path]) -> NameMatches:
    """Pair paths by stem, ignoring the suffix, letter case and modality tag. Stricter keys take precedence."""
    pairs = []
    ambiguous = []
    unmatched = [list(first_paths), list(second_paths)]
    for key_functions in PAIRING_KEYS:
        paths_by_key: dict[str, tuple[list[Path], list[Path]]] = defaultdict(lambda: ([], []))
        for side, paths in enumerate(unmatched):
            for path in paths:
                paths_by_key[key_functions[side](path.stem)][side].append(path)
        for first, second in filter(all, paths_by_key.values()):
            if len(first) == len(second) == 1:
                pairs.append((first[0], second[0]))
            else:
                ambiguous.append(first + second)
        one_sided = [sides for sides in paths_by_key.values() if not all(sides)]
        unmatched = [[path for sides in one_sided for path in sides[side]] for side in (0, 1)]
    return NameMatches(sorted(pairs, key=lambda pair: normalize_name(pair[0].stem)), ambiguous, *unmatched)


def is_csv(path: Path) -> bool:
    """Return whether `path` names a CSV file, which is either a table of temperatures or a sidecar."""
    return path.suffix.lower() in (".csv", ".tsv")


def _read_thermal_pixels(path: Path) -> np.ndarray | None:
    try:
        return read_image(path, "infrared").pixels
    except InputError:
        return None


def _contains_image(path: Path) -> bool:
    return _read_thermal_pixels(path) is not None


def _is_8_bit_image(path: Path) -> bool:
    pixels = _read_thermal_pixels(path)
    return pixels is not None and pixels.dtype == np.uint8


def _get_role(path: Path) -> str | None:
    return split_modality_tag(path.stem)[1]


def _add_matches(discovery: Discovery, matches: NameMatches) -> None:
    discovery.scenes += [SceneFiles(get_pair_name(pair[0].stem, pair[1].stem), pair) for pair in matches.pairs]
    for paths in matches.ambiguous:
        discovery.add_error(paths, f"{len(paths)} files have this stem, so the pairing is ambiguous; expected 2")


def _add_pairs(discovery: Discovery, first_files: Sequence[Path], second_files: Sequence[Path]) -> NameMatches:
    """Add the pairs to `discovery`, and return the unmatched files. Wide and zoom images may share a second file."""
    zoom_files = {path for path in first_files if has_zoom_tag(path.stem)}
    matches = match_names((path for path in first_files if path not in zoom_files), second_files)
    zoom_matches = match_names(sorted(zoom_files), second_files if zoom_files else ())
    matched_by_zoom = {path for paths in (*zoom_matches.pairs, *zoom_matches.ambiguous) for path in paths}
    combined = NameMatches(
        sorted(matches.pairs + zoom_matches.pairs, key=lambda pair: normalize_name(pair[0].stem)),
        matches.ambiguous + zoom_matches.ambiguous,
        matches.unmatched_first + zoom_matches.unmatched_first,
        [path for path in matches.unmatched_second if path not in matched_by_zoom],
    )
    _add_matches(discovery, combined)
    return combined


def _remove_sidecars(csv_files: Iterable[Path], images: Iterable[Path]) -> list[Path]:
    """Return the `csv_files` whose stems match none of `images`."""
    stems = {normalize_name(name) for path in images for name in (path.stem, path.name)}
    return [path for path in csv_files if normalize_name(path.stem) not in stems]


def _report_unpaired_csv_files(discovery: Discovery, csv_files: Iterable[Path], cause: str) -> None:
    """Report each numeric table in `csv_files`: as an error if it is tagged or any CSV is paired, else as skipped."""
    uses_csv = any(is_csv(scene.files[-1]) for scene in discovery.scenes)
    for path in filter(_contains_image, csv_files):
        if uses_csv or _get_role(path) == "infrared":
            discovery.add_error([path], cause)
        else:
            discovery.skip_files([path], f"there is {cause}")


def pair_files(first_files: Iterable[Path], second_files: Iterable[Path], locations: Sequence[object]) -> Discovery:
    """Pair the files of two modalities by name.

    Args:
        first_files: visible or S0 images.
        second_files: infrared or DoLP images. A CSV file is used only for a first file that matches no image.
        locations: the names of the two lists in error messages, such as their directories.
    """
    second_files = list(second_files)
    second_images = [path for path in second_files if not is_csv(path)]
    csv_files = _remove_sidecars(filter(is_csv, second_files), second_images)
    paired = Discovery()
    matches = _add_pairs(paired, [path for path in first_files if not is_csv(path)], second_images)
    csv_matches = _add_pairs(paired, matches.unmatched_first, csv_files)
    causes = [f"no file of the same name in {location}" for location in reversed(locations)]
    discovery = Discovery()
    for paths, cause in zip((csv_matches.unmatched_first, matches.unmatched_second), causes, strict=True):
        for path in paths:
            discovery.add_error([path], cause)
    discovery.extend(paired)
    paired_first_files = [pair[0] for pair in matches.pairs]
    unpaired_csv_files = match_names(paired_first_files, csv_matches.unmatched_second).unmatched_second
    _report_unpaired_csv_files(discovery, unpaired_csv_files, causes[1])
    return discovery


def _pair_tagged_files(discovery: Discovery, files: Sequence[Path], roles: Roles) -> list[Path]:
    """Add the pairs among `files` to `discovery`, and return the other files."""
    file_roles = {path: _get_role(path) for path in files}
    first_files, second_files = ([path for path in files if file_roles[path] == role] for role in roles)
    matches = _add_pairs(discovery, first_files, second_files)
    # Often only the second file is tagged: a.jpg and a_ir.png.
    untagged_files = [path for path in files if file_roles[path] not in roles]
    matches = _add_pairs(discovery, untagged_files + matches.unmatched_first, matches.unmatched_second)
    return sorted(matches.unmatched_first + matches.unmatched_second)


def _group_night_files(files: Sequence[Path], roles: Roles, is_complete_scene: ScenePredicate) -> Discovery:
    discovery = Discovery()
    remaining = _pair_tagged_files(discovery, [path for path in files if not is_csv(path)], roles)
    paired_files = [path for scene in discovery.scenes for path in scene.files]
    csv_files = _remove_sidecars(filter(is_csv, files), paired_files)
    csv_files = match_names([scene.files[0] for scene in discovery.scenes], csv_files).unmatched_second
    # An array is thermal even without a tag: a.jpg and a.csv. With a complete scene's stem, it is an export.
    arrays = csv_files + [path for path in remaining if path.suffix.lower() == ".npy"]
    matches = _add_pairs(Discovery(), [path for path in remaining if path.suffix.lower() != ".npy"], arrays)
    pairs = []
    tables = list(filter(_contains_image, filter(is_csv, matches.unmatched_second)))
    for image, array in matches.pairs:
        if is_complete_scene(image):
            if not is_csv(array):
                discovery.skip_files([array], f"{image.name} contains an embedded thermal image")
        elif _get_role(image) == roles[1]:
            if is_csv(array) and _is_8_bit_image(image) and _contains_image(array):
                discovery.skip_files([image], f"{array.name} has the values that it displays")
                tables.append(array)
        elif not is_csv(array) or _get_role(array) or _contains_image(array):
            pairs.append((image, array))
    _add_matches(discovery, matches._replace(pairs=pairs))
    used_files = {path for pair in pairs for path in pair}.union(discovery.unused_files)
    for path in remaining + sorted(tables):
        if path in used_files:
            continue
        if _get_role(path) == roles[0] and not is_csv(path):
            discovery.add_error([path], f"no {roles[1]} file of the same name")
        else:  # Even with an infrared tag: a FLIR camera's IR_0001.jpg embeds a visible image.
            discovery.scenes.append(SceneFiles(path.stem, (path,)))
    return discovery


def _group_polarization_files(files: Sequence[Path], roles: Roles, is_complete_scene: ScenePredicate) -> Discovery:
    files = [path for path in files if not is_csv(path)]
    # Pairs of S0 and DoLP may be numbered like angles too, such as those of a rotated target.
    dolp_files = [path for path in files if _get_role(path) == roles[1]]
    unpaired_files = match_names([path for path in files if _get_role(path) != roles[1]], dolp_files).unmatched_first
    angle_sets = find_angle_sets(sorted(unpaired_files), standard_only=True)
    angle_files = {path for paths in angle_sets for path in paths}
    paired = Discovery()
    remaining = _pair_tagged_files(paired, [path for path in files if path not in angle_files], roles)
    # Other numbers may label mosaics, such as those of a rotated target.
    for paths, name in find_angle_sets([path for path in remaining if _get_role(path) != roles[1]]).items():
        if not is_complete_scene(paths[0]):
            angle_sets[paths] = name
            angle_files.update(paths)
    discovery = Discovery([SceneFiles(name, paths) for paths, name in angle_sets.items()], paired.errors)
    discovery.unused_files += paired.unused_files
    angle_names = set(map(normalize_name, angle_sets.values()))
    for scene in paired.scenes:
        if normalize_name(scene.name) in angle_names:
            discovery.skip_files(scene.files, "the polarizer angles of the same scene are used")
        else:
            discovery.scenes.append(scene)
    for path in remaining:
        if path in angle_files:
            continue
        if (role := _get_role(path)) in roles:
            discovery.add_error([path], f"no {roles[role == roles[0]]} file of the same name")
        else:
            discovery.scenes.append(SceneFiles(path.stem, (path,)))
    return discovery


def assume_incomplete_scene(path: Path) -> bool:
    """Return False without reading `path`. This is the default `ScenePredicate`."""
    return False


def group_files(
    files: Sequence[Path], roles: Roles, is_complete_scene: ScenePredicate = assume_incomplete_scene
) -> Discovery:
    """Group the files of one directory, or of one upload, into scenes.

    Args:
        files: of both modalities, distinguished by their modality tags.
        roles: the task's two modalities.
        is_complete_scene: called only where the names allow two groupings.
    """
    group = _group_polarization_files if "s0" in roles else _group_night_files
    return group(files, roles, is_complete_scene)


def group_angle_files(files_by_angle: Sequence[Sequence[Path]]) -> Discovery:
    """Group files by stem into scenes, given one list of files for each polarizer angle."""
    files_by_stem: dict[str, list[list[Path]]] = defaultdict(lambda: [[] for _ in files_by_angle])
    for angle_index, files in enumerate(files_by_angle):
        for path in files:
            if not is_csv(path):
                files_by_stem[normalize_name(path.stem)][angle_index].append(path)
    discovery = Discovery()
    for _, candidates in sorted(files_by_stem.items()):
        paths = tuple(path for files in candidates for path in files)
        if all(len(files) == 1 for files in candidates):
            discovery.scenes.append(SceneFiles(paths[0].stem, paths))
        else:
            discovery.add_error(paths, f"expected one file of this name for each of the {len(candidates)} angles")
    return discovery
