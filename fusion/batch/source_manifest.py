"""Record the sources of files that are saved among the inputs, so that later commands skip those files."""

import json
import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from fusion.io.file_names import get_file_identity
from fusion.io.limits import read_bytes, wrap_decode_errors
from fusion.io.writing import write_bytes

_MANIFEST_NAME = ".lumifuse-sources.json"
"""Maps each saved file to its scene's first file. Both paths are relative to the manifest's directory."""


def _read_manifest(directory: Path) -> dict[str, str]:
    path = directory / _MANIFEST_NAME
    if not os.path.isfile(path):
        return {}
    with wrap_decode_errors(path, "is not a valid list of saved files; delete it"):
        return {name: os.fspath(source) for name, source in json.loads(read_bytes(path)).items()}


def record_sources(directory: Path, sources_by_path: Mapping[Path, Path], inputs: Sequence[Path]) -> None:
    """Add the files of `sources_by_path` that exist to the manifest of `directory`, which contains them.

    Nothing is written unless `directory` is inside the deepest directory that contains all of a command's `inputs`.
    """
    root = directory.resolve()
    input_directories = [(path if path.is_dir() else path.parent).resolve() for path in inputs]
    is_on_one_drive = len({path.anchor for path in input_directories}) == 1
    if not (is_on_one_drive and root.is_relative_to(os.path.commonpath(input_directories))):
        return
    entries = {
        path.relative_to(directory).as_posix(): Path(os.path.relpath(source.resolve(), root)).as_posix()
        for path, source in sources_by_path.items()
        if os.path.isfile(path)
    }
    if entries:
        manifest = _read_manifest(directory) | entries
        write_bytes(directory / _MANIFEST_NAME, json.dumps(manifest, indent=2, sort_keys=True).encode())


def find_saved_files(files: Collection[Path]) -> set[Path]:
    """Return the `files` that a manifest lists, if any of its sources is among `files` too."""
    saved_files: set[Path] = set()
    directories = {
        ancestor for directory in {path.parent for path in files} for ancestor in (directory, *directory.parents)
    }
    for directory in directories:
        if manifest := _read_manifest(directory):
            sources = {get_file_identity(directory / source) for source in manifest.values()}
            if not sources.isdisjoint(map(get_file_identity, files)):
                saved_files.update(directory / name for name in manifest)
    return saved_files.intersection(files)
