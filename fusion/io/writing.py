"""Encode images, and write files atomically."""

import io
import os
import uuid
from collections.abc import Iterable, Sequence
from pathlib import Path

import cv2
import numpy as np

from fusion.errors import InputError
from fusion.io.file_names import get_file_identity
from fusion.io.geotiff import Georeference
from fusion.io.image import format_size

OUTPUT_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp")
PARTIAL_FILE_PATTERN = ".*.part"
"""The glob pattern of temporary files, which remain if the process is killed during a write."""
_TIFF_SUFFIXES = (".tif", ".tiff")
_ALPHA_SUFFIXES = (".png", ".webp", *_TIFF_SUFFIXES)


def check_output_suffix(path: Path) -> None:
    """Raise `InputError` unless `path` names a format that can be written."""
    if path.suffix.lower() not in OUTPUT_SUFFIXES:
        raise InputError(
            f"{path}: unsupported output format {path.suffix!r}; expected one of {', '.join(OUTPUT_SUFFIXES)}"
        )


def check_no_overwrite(output: Path, inputs: Iterable[object]) -> None:
    """Raise `InputError` if `output` is one of the files or directories among `inputs`. Other values are ignored."""
    paths = [Path(each) for each in inputs if isinstance(each, str | os.PathLike) and os.path.exists(each)]
    if get_file_identity(output) in map(get_file_identity, paths):
        raise InputError(f"{output}: is an input, and would be overwritten; pass a different output path")


def _encode_tiff(pixels: np.ndarray, alpha: np.ndarray | None, georeference: Georeference | None) -> bytes:
    import tifffile

    file = io.BytesIO()
    tifffile.imwrite(
        file,
        pixels if alpha is None else np.dstack([pixels, alpha]),
        photometric="rgb" if pixels.ndim == 3 else "minisblack",
        extrasamples=None if alpha is None else ["unassalpha"],
        compression="lzw",
        predictor=pixels.dtype == np.uint8,
        metadata=None,
        software=False,
        extratags=georeference.to_tags() if georeference else None,
    )
    return file.getvalue()


def encode_image(
    pixels: np.ndarray,
    suffix: str,
    flags: Sequence[int] = (),
    *,
    valid_mask: np.ndarray | None = None,
    georeference: Georeference | None = None,
) -> bytes:
    """Return an image file's content.

    Args:
        pixels: H x W or H x W x 3 RGB; uint8, or float32 for TIFF.
        suffix: one of `OUTPUT_SUFFIXES`.
        flags: for `cv2.imencode`. Without any, all formats but JPEG are lossless.
        valid_mask: H x W bool, written as the alpha channel of a uint8 image if the format has one.
        georeference: written to a TIFF file. No other metadata is ever written.
    """
    suffix = suffix.lower()
    alpha = valid_mask * np.uint8(255) if valid_mask is not None and suffix in _ALPHA_SUFFIXES else None
    if suffix in _TIFF_SUFFIXES and (georeference or alpha is not None):
        return _encode_tiff(pixels, alpha, georeference)
    if pixels.dtype == np.float32:  # OpenCV's default for float color is lossy.
        flags = (cv2.IMWRITE_TIFF_COMPRESSION, cv2.IMWRITE_TIFF_COMPRESSION_NONE)
    channels = pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
    if alpha is not None:
        channels = np.dstack([channels] * (3 if pixels.ndim == 2 else 1) + [alpha])
    is_encoded, data = cv2.imencode(suffix, channels, flags)
    if not is_encoded:
        raise InputError(f"cannot encode a {format_size(pixels)} image as {suffix}; use .png")
    return data.tobytes()


def write_image(
    path: Path, pixels: np.ndarray, *, valid_mask: np.ndarray | None = None, georeference: Georeference | None = None
) -> None:
    """Write `encode_image`'s result atomically, in the format that the suffix of `path` names."""
    check_output_suffix(path)
    write_bytes(path, encode_image(pixels, path.suffix, valid_mask=valid_mask, georeference=georeference))


def check_tiff_suffix(path: Path) -> None:
    """Raise `InputError` unless `path` names a TIFF file, the only output format that stores floats."""
    if path.suffix.lower() not in _TIFF_SUFFIXES:
        raise InputError(f"{path}: floating-point values require TIFF; expected {' or '.join(_TIFF_SUFFIXES)}")


def write_float_image(path: Path, values: np.ndarray, georeference: Georeference | None) -> None:
    """Write H x W float32 `values` atomically and losslessly, as a TIFF file."""
    check_tiff_suffix(path)
    write_image(path, values, georeference=georeference)


def create_partial_path(directory: Path) -> Path:
    """Return a unique path in `directory` for a temporary file."""
    return directory / PARTIAL_FILE_PATTERN.replace("*", uuid.uuid4().hex)


def write_bytes(path: Path, data: bytes, durable: bool = False) -> None:
    """Write through a temporary file, so that `path` is replaced atomically; if `durable`, also fsync it."""
    partial_path = create_partial_path(path.parent)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial_path.open("wb") as file:
                file.write(data)
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            partial_path.replace(path)
        finally:
            partial_path.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{path}: cannot be written ({error.strerror})") from error
