"""Name the methods of result directories, and find each scene's file in them despite a prefix or suffix."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from fusion.errors import InputError
from fusion.io.discovery import SceneFileIndex
from fusion.io.file_names import get_file_identity, normalize_name
from fusion.io.pairing import SceneFiles

_TOKEN_PATTERN = re.compile(r"\d+|[^\W\d_]+|.", re.DOTALL)
"""A number, a word or any other character. A scene's name is never a part of a token."""
_RESULT_TAG_PATTERN = re.compile("fused|fusion|result")


def name_methods(directories: Sequence[Path], names: Sequence[str] | None = None) -> dict[str, Path]:
    """Return `directories` by method name: `names`, or else as many trailing path components as make each unique."""
    if names is None:
        all_parts = [Path(os.path.abspath(directory)).parts for directory in directories]
        names = [_get_unique_tail(parts, all_parts) for parts in all_parts]
    elif len(names) != len(directories) or not all(names):
        raise InputError(f"--names must have {len(directories)} names, one per result directory, got {list(names)}")
    for (first_name, first), (second_name, second) in combinations(zip(names, directories, strict=True), 2):
        if get_file_identity(first) == get_file_identity(second):
            raise InputError(f"{second}: is passed twice; expected distinct result directories")
        if first_name == second_name:
            raise InputError(f"--names must be distinct, got {first_name!r} twice")
    return dict(zip(names, directories, strict=True))


def _get_unique_tail(parts: tuple[str, ...], all_parts: Sequence[tuple[str, ...]]) -> str:
    tails = (parts[-length:] for length in range(1, len(parts)))
    unique_tails = (tail for tail in tails if sum(other[-len(tail) :] == tail for other in all_parts) == 1)
    return Path(*next(unique_tails, parts)).as_posix()


class _Affixes(NamedTuple):
    """The text before and after a scene's name in the stem of its result."""

    prefix: str = ""
    suffix: str = ""

    def __str__(self) -> str:
        return f"{self.prefix}NAME{self.suffix}"

    @property
    def has_result_tag(self) -> bool:
        return bool(_RESULT_TAG_PATTERN.search(str(self)))


def _split_key(key: str) -> Iterator[tuple[_Affixes, str]]:
    """Yield each way to remove whole tokens from both ends of the last component of `key`, and the remaining key."""
    path = PurePosixPath(key)
    boundaries = [0, *(token.end() for token in _TOKEN_PATTERN.finditer(path.name))]
    for start, stop in combinations(boundaries, 2):
        yield _Affixes(path.name[:start], path.name[stop:]), str(path.parent / path.name[start:stop])


def _replaces_file(files: dict[str, list[Path]], plain_files: dict[str, list[Path]]) -> bool:
    """Return whether a key of `files` has a file in `plain_files` that is not the result of any scene in `files`."""
    result_paths = {paths[0] for paths in files.values()}
    return any(key in plain_files and plain_files[key][0] not in result_paths for key in files)


class ResultFileIndex(SceneFileIndex):
    """Finds results whose stems are their scenes' names with one prefix and suffix, which are inferred.

    Attributes:
        notes: a message that states the pattern, unless it is the plain name and no tagged pattern competes with it.
    """

    def __init__(self, directory: Path, scenes: Sequence[SceneFiles]) -> None:
        """Index `directory` for all of `scenes`. Raise `InputError` if two patterns of names fit equally well."""
        super().__init__(directory, scenes)
        self.directory = directory
        self.notes: tuple[str, ...] = ()
        self._scene_names_by_key = {alias: scene.name for scene in scenes for alias in self._list_aliases(scene)}
        self._scene_names_by_key |= {normalize_name(scene.name): scene.name for scene in scenes}
        candidates = self._group_files_by_affixes(scenes)
        affixes = self._select_affixes(candidates)
        if any(affixes):
            self._files_by_key = candidates[affixes]
            self.notes = (f"{directory}: the files named {affixes} are scored as the results",)
        elif tagged_patterns := sorted(str(each) for each in candidates if each.has_result_tag):
            self.notes = (f"{directory}: the files named NAME are scored as the results, not {tagged_patterns[0]}",)

    def list_files(self) -> list[Path]:
        """Return every file that `find_file` may return."""
        return [path for key in self._scene_names_by_key for path in self._files_by_key.get(key, ())]

    def _group_files_by_affixes(self, scenes: Sequence[SceneFiles]) -> dict[_Affixes, dict[str, list[Path]]]:
        """Return the files by scene key, for each prefix and suffix. Files of a pair or an angle set are left out."""
        source_paths = {os.path.realpath(path) for scene in scenes if len(scene.files) > 1 for path in scene.files}
        candidates: dict[_Affixes, dict[str, list[Path]]] = defaultdict(dict)
        for file_key, paths in self._files_by_key.items():
            if source_paths.isdisjoint(map(os.path.realpath, paths)):
                for affixes, key in _split_key(file_key):
                    if key in self._scene_names_by_key:
                        candidates[affixes][key] = paths
        return candidates

    def _select_affixes(self, candidates: dict[_Affixes, dict[str, list[Path]]]) -> _Affixes:
        """Return the affixes that match the most files. In a tie, no affixes win, and then a tag such as "fused".

        Affixes without a tag never replace a file that has its scene's name, as x_mask.png would replace x.png.
        """
        plain_files = candidates.get(_Affixes(), {})
        ranks = {
            affixes: (len(files), not any(affixes), affixes.has_result_tag)
            for affixes, files in candidates.items()
            if affixes.has_result_tag or not _replaces_file(files, plain_files)
        }
        best_rank = max(ranks.values(), default=None)
        # Affixes that give each scene the same file, through its name and through its alias, are equivalent.
        best_affixes = {
            frozenset((self._scene_names_by_key[key], paths[0]) for key, paths in candidates[affixes].items()): affixes
            for affixes, rank in ranks.items()
            if rank == best_rank
        }
        if len(best_affixes) > 1:
            patterns = " and ".join(sorted(map(str, best_affixes.values())))
            raise InputError(f"{self.directory}: contains files named {patterns}; expected one result for each pair")
        return next(iter(best_affixes.values()), _Affixes())
