"""Write a video's outputs to hidden temporary paths, which replace the destinations only when they are complete."""

import contextlib
import itertools
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

import av

from fusion.errors import InputError
from fusion.io.writing import create_partial_path


def format_frame_name(index: int) -> str:
    """Return the start of the name of each file that is written for the frame `index`."""
    return f"fused_{index:06}"


def check_is_not_file(directory: Path) -> None:
    """Raise `InputError` if `directory` exists and is not a directory."""
    if os.path.lexists(directory) and not os.path.isdir(directory):
        raise InputError(f"{directory}: is a file; expected a directory")


@contextlib.contextmanager
def wrap_write_errors(path: Path) -> Iterator[None]:
    """Convert a failure of the file system or of FFmpeg to an `InputError` that names `path`."""
    try:
        yield
    except (OSError, av.FFmpegError) as error:
        raise InputError(f"{path}: cannot be written ({error.strerror})") from error


@contextlib.contextmanager
def _create_parent_directories(path: Path) -> Iterator[None]:
    """Create the missing ancestors of `path`, and remove those that are still empty when the block ends."""
    new_directories = list(itertools.takewhile(lambda parent: not os.path.exists(parent), path.parents))
    try:
        with wrap_write_errors(path):
            path.parent.mkdir(parents=True, exist_ok=True)
        yield
    finally:
        for directory in new_directories:
            with contextlib.suppress(OSError):
                directory.rmdir()


@contextlib.contextmanager
def stage_file(path: Path) -> Iterator[Path]:
    """Yield an empty temporary file. It replaces `path` when the block ends, unless the block raises an exception."""
    partial_path = create_partial_path(path.parent)
    with _create_parent_directories(path):
        try:
            with wrap_write_errors(path):
                partial_path.touch()
            yield partial_path
            with wrap_write_errors(path):
                partial_path.replace(path)
        finally:
            with contextlib.suppress(OSError):
                partial_path.unlink()


def _list_frame_suffixes(directory: Path) -> list[tuple[Path, str]]:
    """Return the subdirectory, and the rest of the name, of each file of the first frame under `directory`."""
    name = format_frame_name(0)
    return [(path.parent.relative_to(directory), path.name[len(name) :]) for path in directory.rglob(f"{name}*")]


def _replace_frames(source: Path, destination: Path, suffix: str, frame_count: int) -> None:
    """Move the frames with `suffix` to `destination`, and remove the rest of an earlier result. It is idempotent."""
    destination.mkdir(exist_ok=True)
    for path in source.glob(f"*{suffix}"):
        path.replace(destination / path.name)
    for path in destination.glob(f"*{suffix}"):
        name = path.name.removesuffix(suffix)
        index = name.rpartition("_")[2]
        if index.isdecimal() and name == format_frame_name(int(index)) and int(index) >= frame_count:
            path.unlink()


def _commit_frames(partial_directory: Path, directory: Path) -> None:
    if not directory.is_dir():
        partial_directory.rename(directory)
        return
    sequences = []
    for subdirectory, suffix in _list_frame_suffixes(partial_directory):
        source = partial_directory / subdirectory
        sequences.append((source, directory / subdirectory, suffix, sum(1 for _ in source.glob(f"*{suffix}"))))
    try:
        for sequence in sequences:
            _replace_frames(*sequence)
    except (KeyboardInterrupt, SystemExit):
        for sequence in sequences:  # Otherwise the directory would mix two results.
            _replace_frames(*sequence)
        raise


@contextlib.contextmanager
def stage_frames(directory: Path) -> Iterator[Path]:
    """Yield a temporary directory for files whose names start with `format_frame_name`, also in subdirectories.

    When the block ends without an exception, they replace all such frames in `directory`. Its other files are kept.
    """
    check_is_not_file(directory)
    partial_directory = create_partial_path(directory if os.path.isdir(directory) else directory.parent)
    with _create_parent_directories(directory):
        try:
            with wrap_write_errors(directory):
                partial_directory.mkdir()
            yield partial_directory
            with wrap_write_errors(directory):
                _commit_frames(partial_directory, directory)
        finally:
            shutil.rmtree(partial_directory, ignore_errors=True)
