"""Identify a video container from its first bytes, and verify its structure, without FFmpeg.

FFmpeg's demuxers skip a damaged range and stop at a truncation without an error, so the element sizes are checked here.
"""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from fusion.errors import InputError

VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".mkv", ".avi")
"""The suffixes of the video files that can be written."""
_PREFIX_LENGTH = 32
_EBML_SEGMENT = 0x18538067
_EBML_CLUSTER = 0x1F43B675


class _Element(NamedTuple):
    """A box, EBML element or RIFF chunk."""

    header_size: int
    size: int | None
    """The size including the header, or None if the writer left it unspecified."""
    has_children: bool = False
    is_essential: bool = True
    """False if the frames are complete without it. A camera's trailer can resemble an incomplete box."""
    min_following_size: int = 0
    """The bytes that must follow it: the index of an MP4 fragment precedes the box that has its frames."""


def _parse_box(data: bytes) -> _Element | None:
    size = int.from_bytes(data[:4])
    if not data[4:8].replace(b" ", b"").isalnum() or 1 < size < 8:
        return None
    size = max(16, int.from_bytes(data[8:16])) if size == 1 else size
    is_essential = data[4:8] in (b"moov", b"moof", b"mdat")
    return _Element(8, size or None, is_essential=is_essential, min_following_size=8 * (data[4:8] == b"moof"))


def _parse_ebml_element(data: bytes) -> _Element | None:
    data = data.ljust(_PREFIX_LENGTH, b"\xff")
    id_length = 9 - data[0].bit_length()
    size_length = 9 - data[id_length].bit_length()
    if id_length > 4 or size_length > 8:
        return None
    header_size = id_length + size_length
    unknown_size = (1 << 7 * size_length) - 1
    size = int.from_bytes(data[id_length:header_size]) & unknown_size
    has_children = int.from_bytes(data[:id_length]) in (_EBML_SEGMENT, _EBML_CLUSTER)
    return _Element(header_size, None if has_children and size == unknown_size else header_size + size, has_children)


def _parse_riff_chunk(data: bytes) -> _Element | None:
    if not re.match(rb"[\w ]{4}", data):
        return None
    size = int.from_bytes(data[4:8], "little")
    if data[:4] == b"RIFF" or (data[:4] == b"LIST" and data[8:12] in (b"movi", b"rec ")):
        return _Element(12, None if size in (0, 2**32 - 1) else 8 + size, True)
    return _Element(8, 8 + size + size % 2)


class VideoContainer(NamedTuple):
    """A supported container format."""

    name: str
    demuxer: str
    signature: bytes
    parse_element: Callable[[bytes], _Element | None]


_CONTAINERS = (
    VideoContainer("MOV", "mov", rb"....(ftypqt  |moov|mdat)|\0...(wide|free|skip)", _parse_box),
    # HEIC, AVIF and Canon's raw images are also ISO base media files.
    VideoContainer("MP4", "mov", rb"....ftyp(?!avi[fs]|hei[cxms]|hev[cx]|mif1|msf1|crx )", _parse_box),
    VideoContainer("MKV", "matroska", rb"\x1a\x45\xdf\xa3", _parse_ebml_element),
    VideoContainer("AVI", "avi", rb"RIFF....AVI ", _parse_riff_chunk),
)


def identify_container(data: bytes) -> VideoContainer | None:
    """Return the container format that `data`, a file's first bytes, starts with."""
    return next((each for each in _CONTAINERS if re.match(each.signature, data, re.DOTALL)), None)


def is_video_file(path: str | os.PathLike[str]) -> bool:
    """Return whether `path` is a readable regular file in a supported video container, whatever its suffix."""
    try:
        if not os.path.isfile(path):
            return False
        with open(path, "rb") as file:
            return identify_container(file.read(_PREFIX_LENGTH)) is not None
    except OSError:
        return False


def check_container_structure(path: Path, container: VideoContainer) -> None:
    """Raise `InputError` if an element of the file extends past its end, or if a frame's header is invalid.

    Only headers are read. Data after the last complete top-level element, such as a camera's trailer, is ignored.
    """
    with path.open("rb", buffering=0) as file:
        file_size = os.fstat(file.fileno()).st_size
        position = parent_end = 0
        while position < file_size:
            file.seek(position)
            data = file.read(_PREFIX_LENGTH)
            element = container.parse_element(data)
            is_top_level = position >= parent_end
            if is_top_level and parent_end and not (element and element.has_children):
                return
            if element is None:
                if is_top_level:
                    return
                raise InputError(f"{path}: is a corrupt {container.name} file: invalid data at byte {position}")
            end = file_size if element.size is None else position + element.size
            min_file_size = end + element.min_following_size
            # The padding byte of a RIFF file's last chunk is optional.
            if element.is_essential and min_file_size > file_size + (container.demuxer == "avi" and not is_top_level):
                raise InputError(
                    f"{path}: is a truncated or corrupt {container.name} file:"
                    f" expected at least {min_file_size} bytes, got {file_size}"
                )
            if element.has_children:
                parent_end = max(parent_end, end)
            position = position + element.header_size if element.has_children else end
