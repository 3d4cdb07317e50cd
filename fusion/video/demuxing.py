"""Open a video file with FFmpeg, restricted to one demuxer and to local files, and verify its integrity."""

import contextlib
import zlib
from collections.abc import Iterator
from pathlib import Path

import av

from fusion.errors import InputError
from fusion.io.formats import describe_unsupported_format, identify_format
from fusion.io.limits import wrap_decode_errors
from fusion.io.video_containers import VideoContainer, check_container_structure, identify_container

MAX_FRAME_PIXELS = 8192 * 4352
"""The largest frame of H.264 and H.265."""
DECODER_OPTIONS = {"max_pixels": str(MAX_FRAME_PIXELS * 11 // 10)}
"""FFmpeg applies the limit to the padded size."""
_SIGNATURE_LENGTH = 8192
_REVERSED_BITS = bytes(int(f"{value:08b}"[::-1], 2) for value in range(256))
_CRC_MASK = 2**32 - 1


def format_file_url(path: Path) -> str:
    """Return a URL in which FFmpeg interprets no part of `path` as a protocol or a pattern."""
    return f"file:{path.absolute()}"


def verify_container(path: Path) -> VideoContainer:
    """Return the container format of a file. Raise `InputError` if it is unsupported, truncated or corrupt."""
    try:
        if path.exists() and not path.is_file():
            raise InputError(f"{path}: is not a regular file; expected a video file")
        with path.open("rb") as file:
            prefix = file.read(_SIGNATURE_LENGTH)
        container = identify_container(prefix)
        if image_format := identify_format(prefix):
            raise InputError(
                f"{path}: is an image ({image_format}); expected a video or a directory of frames."
                " To fuse images, pass only images, and an output such as out.png"
            )
        if container is None:
            raise InputError(f"{path}: {describe_unsupported_format(prefix, 'a video: MP4, MOV, MKV or AVI')}")
        check_container_structure(path, container)
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror})") from error
    return container


@contextlib.contextmanager
def open_demuxer(path: Path, container: VideoContainer) -> Iterator[av.container.InputContainer]:
    """Open a file in the format `container`. Any exception in the block becomes an `InputError` that names `path`."""
    with (
        wrap_decode_errors(path, f"is a truncated or corrupt {container.name} file"),
        av.open(
            format_file_url(path), "r", container.demuxer, DECODER_OPTIONS, {"protocol_whitelist": "file"}
        ) as demuxer,
    ):
        yield demuxer


def select_stream(demuxer: av.container.InputContainer, stream: av.stream.Stream) -> None:
    """Make `demuxer` skip the data of all other streams."""
    for other in demuxer.streams:
        if other.index != stream.index:
            other.discard = av.stream.Discard.all


def verify_ffv1_checksums(packets: Iterator[av.Packet]) -> Iterator[av.Packet]:
    """Yield `packets`. Raise `av.InvalidDataError` unless all or none have valid CRCs; FFmpeg only logs a mismatch."""
    outcomes = set()
    for packet in packets:
        if packet.size:
            # Each slice ends with a CRC that makes its remainder 0. The bit order is the reverse of zlib's.
            outcomes.add(zlib.crc32(bytes(packet).translate(_REVERSED_BITS), _CRC_MASK) == _CRC_MASK)
        if len(outcomes) > 1:
            raise av.InvalidDataError(0, "CRC mismatch")
        yield packet
