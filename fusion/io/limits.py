"""Limits on input files, and the conversion of a decoder's failure to an `InputError`."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from PIL import Image

from fusion.errors import InputError
from fusion.runtime import is_out_of_memory

MIN_SIDE = 16
MAX_PIXELS = 100_000_000
MAX_BYTES = 300_000_000
MAX_STACK_LENGTH = 64
_PIXEL_LIMIT_TEXT = f"image size must be at most {MAX_PIXELS // 10**6} megapixels"


@contextlib.contextmanager
def wrap_decode_errors(name: object, cause: str) -> Iterator[None]:
    """Raise `InputError("name: cause")` from a decoder's exception, which may be of any type for a corrupt file."""
    try:
        yield
    except InputError:
        raise
    except Image.DecompressionBombError as error:  # Pillow's higher limit applies while it parses the header.
        raise InputError(
            f"{name}: {_PIXEL_LIMIT_TEXT}, got more than {2 * (Image.MAX_IMAGE_PIXELS or 0) // 10**6}"
        ) from error
    except Exception as error:
        if is_out_of_memory(error):
            raise
        raise InputError(f"{name}: {cause}") from error


def check_pixel_count(size: Sequence[int], name: object, image_count: int = 1) -> None:
    """Raise `InputError` if `image_count` images of `size` (width, height) exceed `MAX_PIXELS`."""
    width, height = size
    if width * height * image_count > MAX_PIXELS:
        prefix = f"a stack of {image_count} x " if image_count > 1 else ""
        raise InputError(f"{name}: {_PIXEL_LIMIT_TEXT}, got {prefix}{width}x{height}")


def check_stack_length(image_count: int, name: object, max_length: int) -> None:
    """Raise `InputError` if a file contains more than `max_length` images."""
    if image_count > max_length:
        expected = "1. Save each image in a separate file" if max_length == 1 else f"at most {max_length}"
        count = f"more than {MAX_STACK_LENGTH}" if image_count > MAX_STACK_LENGTH else image_count
        raise InputError(f"{name}: contains {count} images; expected {expected}")


def check_file_size(byte_count: int, max_bytes: int, name: object) -> None:
    """Raise `InputError` if a file of `byte_count` bytes exceeds `max_bytes`."""
    if byte_count > max_bytes:
        raise InputError(f"{name}: file size must be at most {max_bytes // 10**6} MB, got {byte_count / 1e6:.1f} MB")


def read_bytes(path: Path) -> bytes:
    """Return the content of a file of at most `MAX_BYTES`."""
    try:
        check_file_size(path.stat().st_size, MAX_BYTES, path)
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror})") from error
