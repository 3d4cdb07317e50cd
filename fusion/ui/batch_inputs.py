"""Write a batch's file selections to directory trees, for the command line's scene discovery."""

import os
import shutil
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path, PurePosixPath, PureWindowsPath

from fusion.errors import InputError
from fusion.io.file_names import normalize_name
from fusion.ui.files import get_upload_path
from fusion.ui.state import FileReference, Pick

MAX_FILES = 2000
MAX_BYTES = 2_000_000_000
"""Both limits are for the whole batch, with its zips unpacked."""
_MAX_DEPTH = 16


@dataclass(frozen=True)
class BatchFile:
    """An upload, or a member of an uploaded zip."""

    reference: FileReference
    size: int
    member: zipfile.ZipInfo | None = None

    @property
    def identity(self) -> tuple[str | None, str | None]:
        return self.reference.digest, self.member.filename if self.member else None


Layout = dict[PurePosixPath, BatchFile]
"""The files of one list, by relative path."""


@contextmanager
def _wrap_archive_errors(name: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OSError) as error:
        reason = error.strerror if isinstance(error, OSError) and error.strerror else error
        raise InputError(f"{name}: cannot be extracted ({reason})") from error


def _parse_relative_path(name: str, container: str) -> PurePosixPath:
    """Return `name` as a path that cannot escape its parent directory, on any platform."""
    path = PureWindowsPath(name)  # It parses both separators and drive letters.
    if path.anchor or not path.parts or any(part == ".." or PureWindowsPath(part).drive for part in path.parts):
        raise InputError(f"{container}: the path {name} resolves outside it; expected relative paths without ..")
    if len(path.parts) > _MAX_DEPTH:
        raise InputError(f"{container}: path depth must be at most {_MAX_DEPTH}, got {len(path.parts)}")
    return PurePosixPath(*path.parts)


def _list_zip(reference: FileReference, directory: PurePosixPath) -> Layout:
    with _wrap_archive_errors(reference.name), zipfile.ZipFile(get_upload_path(reference)) as archive:
        members = [member for member in archive.infolist() if not member.is_dir()]
    layout = {}
    for member in members[: MAX_FILES + 1]:
        if member.flag_bits & 1:
            raise InputError(f"{reference.name}: is encrypted; expected a zip without a password")
        # Python inflates other methods without a bound on memory.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise InputError(f"{reference.name}: uses compression method {member.compress_type}; expected Deflate")
        # zipfile reads no more than the declared size, so that size is safe to count.
        file = BatchFile(reference, member.file_size, member)
        layout[_parse_relative_path(member.filename, reference.name)] = file
    # Most tools include the root directory's name in a zip's paths.
    has_own_directory = len({path.parts[0] for path in layout if path.parts[0] != "__MACOSX"}) == 1
    has_own_directory &= all(path.parts[1:] for path in layout)
    return {(directory.parent if has_own_directory else directory) / path: file for path, file in layout.items()}


def _list_units(pick: Pick) -> Iterator[Layout]:
    """Yield the contents of each zip, and then the other files. Each such unit is written to one directory tree."""
    files = {}
    for reference in pick:
        path = _parse_relative_path(reference.name, "the batch")
        if path.suffix.lower() == ".zip":
            yield _list_zip(reference, _parse_relative_path(str(path.with_suffix("")), "the batch"))
        else:
            files[path] = BatchFile(reference, get_upload_path(reference).stat().st_size)
    yield files


def _get_stem_key(path: PurePosixPath) -> str:
    return normalize_name(str(path.parent / path.stem))


def _merge_unit(layout: Layout, unit: Layout) -> None:
    """Add `unit` to `layout`. If other files there have its stems, it gets a numbered subdirectory."""
    used_stems = {_get_stem_key(path) for path in layout}
    for number in count(1):
        directory = PurePosixPath(f"pick-{number}" if number > 1 else "")
        new_files = {
            directory / path: file
            for path, file in unit.items()
            if directory / path not in layout or layout[directory / path].identity != file.identity
        }
        if not any(_get_stem_key(path) in used_stems for path in new_files):
            layout.update(new_files)
            return


def plan_layouts(lists: Sequence[Sequence[Pick]]) -> list[Layout]:
    """Return the layout of each list of picks, without unpacking anything. A repeated pick adds nothing.

    Raises:
        InputError: a zip is invalid, a path points outside the batch, or MAX_FILES or MAX_BYTES is exceeded.
    """
    layouts: list[Layout] = [{} for _ in lists]
    for layout, picks in zip(layouts, lists, strict=True):
        for unit in (unit for pick in picks for unit in _list_units(pick)):
            _merge_unit(layout, unit)
            sizes = [file.size for each in layouts for file in each.values()]
            if len(sizes) > MAX_FILES:
                raise InputError(
                    f"File count must be at most {MAX_FILES}, got {len(sizes)} or more. Use the command line"
                )
            if sum(sizes) > MAX_BYTES:
                raise InputError(
                    f"Extracted size must be at most {MAX_BYTES / 1e9:g} GB, got {sum(sizes) / 1e9:.1f} GB or more."
                    " Use the command line"
                )
    return layouts


def write_layout(layout: Layout, directory: Path) -> None:
    """Create the files of `layout` under `directory`. Every member of a zip becomes a regular file."""
    with ExitStack() as stack:
        archives: dict[Path, zipfile.ZipFile] = {}
        for relative_path, file in layout.items():
            upload_path = get_upload_path(file.reference)
            path = directory / relative_path
            with _wrap_archive_errors(file.reference.name):
                path.parent.mkdir(parents=True, exist_ok=True)
                if file.member is None:
                    os.link(upload_path, path)
                    continue
                if upload_path not in archives:
                    archives[upload_path] = stack.enter_context(zipfile.ZipFile(upload_path))
                with archives[upload_path].open(file.member) as source, path.open("xb") as destination:
                    shutil.copyfileobj(source, destination)
