"""The files that a page refers to, and their paths on the server."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from fusion.errors import InputError
from fusion.ui.gradio_internals import get_upload_directory
from fusion.ui.state import FileReference

UPLOAD_NAME = "upload"
"""The page uploads every file under this name, and sends the real name in its reference."""
_LINK_DIRECTORY = "named"


class MissingFileError(InputError):
    """An upload has expired, or the server has restarted since."""

    def __init__(self, name: str) -> None:
        super().__init__(f"{name}: the upload has expired. Upload it again")


@dataclass(frozen=True)
class InputFile:
    """A file on the server's disk."""

    path: Path
    name: str
    """The original file name, for display."""

    @classmethod
    def from_upload(cls, upload_path: Path, name: str) -> Self:
        """Link an upload under the user's file name, from which the reader parses modality tags and angles.

        The link's directory has a neutral name, because the reader parses those from directory names too.

        Raises:
            InputError: `name` is not one valid path component.
        """
        path = upload_path.parent / _LINK_DIRECTORY / name
        if path.name != name or name == "..":
            raise InputError(f"{name}: invalid file name; expected a single path component")
        try:
            path.parent.mkdir(exist_ok=True)
            with suppress(FileExistsError):
                os.link(upload_path, path)
            os.utime(path)
        except (OSError, ValueError) as error:
            raise InputError(f"{name}: the name is invalid on the server's file system. Rename the file") from error
        return cls(path, name)


InputFiles = tuple[InputFile, ...]


def get_upload_path(reference: FileReference) -> Path:
    """Return the path of an upload, and postpone its expiry.

    Raises:
        MissingFileError: the server has no upload with this digest.
    """
    if reference.digest:
        path = Path(get_upload_directory(), reference.digest, UPLOAD_NAME)
        with suppress(FileNotFoundError):
            os.utime(path)
            return path
    raise MissingFileError(reference.name)


class FileResolver:
    """Resolves the references of one request: to uploads, or to `examples` by name."""

    def __init__(self, examples: Mapping[str, InputFile]) -> None:
        self._examples = examples
        self._resolved_files: dict[FileReference, InputFile] = {}

    def resolve_file(self, reference: FileReference) -> InputFile:
        """Return the file that `reference` names, or raise `MissingFileError`."""
        if reference.digest is None and reference.name in self._examples:
            file = self._examples[reference.name]
        else:
            file = InputFile.from_upload(get_upload_path(reference), reference.name)
        self._resolved_files[reference] = file
        return file

    def resolve_files(self, references: Iterable[FileReference]) -> InputFiles:
        """Return the file of each of `references`."""
        return tuple(map(self.resolve_file, references))

    def get_path(self, reference: FileReference) -> str | None:
        """Return the path of `reference` if it has been resolved."""
        return str(self._resolved_files[reference].path) if reference in self._resolved_files else None

    def get_names(self) -> dict[str, str]:
        """Return the user's name for the path of each file that has been resolved."""
        return {str(file.path): file.name for file in self._resolved_files.values()}
