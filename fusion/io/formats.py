"""Identify a file's format from its first bytes, and decode it. Its header is checked before any pixel is decoded."""

import io
import re
from dataclasses import replace
from pathlib import PurePath
from typing import Any

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageOps

from fusion.errors import InputError
from fusion.io import flir_records
from fusion.io.arrays import decode_npy
from fusion.io.color_profiles import tag_color_profile
from fusion.io.decoded import COUNTS, DJI_FORMAT, DecodedImage, apply_orientation, is_gray, split_alpha
from fusion.io.dji import read_dji_counts
from fusion.io.flir import read_flir
from fusion.io.limits import check_pixel_count, wrap_decode_errors
from fusion.io.video_containers import identify_container

TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
_SIGNATURES = {
    "JPEG": rb"\xff\xd8\xff",
    "PNG": rb"\x89PNG",
    "TIFF": rb"II[*+]\0|MM\0[*+]",
    "BMP": rb"BM....\0\0\0\0",
    "WebP": rb"RIFF....WEBP",
    "AVIF": rb"....ftyp(avi[fs]|mif1.{4,20}avif)",
    "HEIC": rb"....ftyp(hei[cxms]|hev[cx]|mif1|msf1)",
    "PPM": rb"P[2356]\s",
    "NPY": rb"\x93NUMPY",
}
_UNSUPPORTED_SIGNATURES = {
    "FLIR SEQ": rb"[FA]FF\0",
    "camera raw": rb"IIR[OS]|IIU\0|FUJIFILMCCD-RAW|....ftypcrx ",
}
"""Signatures that the `filetype` package does not detect."""


def _match_signature(data: bytes, signatures: dict[str, bytes]) -> str | None:
    return next((name for name, pattern in signatures.items() if re.match(pattern, data, re.DOTALL)), None)


def identify_format(data: bytes) -> str | None:
    """Return the name of the supported binary format that `data`, a file's first bytes, starts with."""
    return _match_signature(data, _SIGNATURES)


def describe_unsupported_format(data: bytes, expected: str) -> str:
    """Return the cause for an error message, given a file's first bytes and the names of the `expected` formats."""
    import filetype

    if not data:
        return "is empty"
    name = _match_signature(data, _UNSUPPORTED_SIGNATURES) or (filetype.guess_extension(data) or "").upper()
    cause = f"unsupported format {name}" if name else "unrecognized format"
    return f"{cause}; expected {expected}"


def _read_alpha_mask(image: Image.Image) -> np.ndarray | None:
    if not image.has_transparency_data:
        return None
    upright = ImageOps.exif_transpose(image)
    if upright.mode.startswith("I"):
        return np.asarray(upright) != image.info["transparency"]
    return np.asarray(upright.convert("RGBA").getchannel("A")) > 0


def convert_pil_image(image: Image.Image, name: str) -> DecodedImage:
    """Return a copy of a PIL image, upright, with its transparency and color profile, or its radiometric data."""
    check_pixel_count(image.size, name)
    with wrap_decode_errors(name, f"is a truncated or corrupt {image.format or 'image'} file"):
        upright = ImageOps.exif_transpose(image)
        if hasattr(image, "applist") and (radiometric := _read_radiometric_data(image, np.asarray(upright), name)):
            return radiometric
        if Image.getmodebase(upright.mode) != "L":
            upright = upright.convert("RGB")
        elif upright.mode in ("1", "LA"):
            upright = upright.convert("L")
        decoded = DecodedImage(np.array(upright), "PIL image", valid_mask=_read_alpha_mask(image))
        return tag_color_profile(decoded, image.info)


def _decode_heic(data: bytes, name: str) -> DecodedImage:
    import pillow_heif

    heic = pillow_heif.open_heif(io.BytesIO(data), convert_hdr_to_8bit=False)
    check_pixel_count(heic.size, name)
    pixels, mask = split_alpha(np.array(heic))
    return tag_color_profile(DecodedImage(pixels, "HEIC", valid_mask=mask), heic.info)


def _read_radiometric_data(header: Any, rendering: np.ndarray, name: str) -> DecodedImage | None:
    with wrap_decode_errors(name, "its radiometric data is corrupt; export it as white-hot or as 16-bit TIFF"):
        records = flir_records.read_records(header.applist)
        if flir_records.RAW_DATA in records:
            return read_flir(records, rendering, header.getexif(), name)
        if (counts := read_dji_counts(header.applist, header.size)) is None:
            return None
        orientation = header.getexif().get(ExifTags.Base.Orientation, 1)
        return DecodedImage(apply_orientation(counts, orientation), DJI_FORMAT, unit=COUNTS)


def _decode_with_opencv(data: bytes, file_format: str, name: str) -> DecodedImage:
    """Decode `data` with OpenCV, since Pillow reduces 16-bit color to 8 bits. Pillow parses the header."""
    header = Image.open(io.BytesIO(data), formats=[file_format])
    check_pixel_count(header.size, name)
    if file_format == "AVIF":  # OpenCV ignores its rotation.
        return replace(convert_pil_image(header, name), file_format=file_format)
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR)
    if pixels is None:
        header.load()  # Pillow raises the cause, which OpenCV only logs.
        raise ValueError("OpenCV cannot decode the file")
    if header.mode == "LA" or (file_format == "WebP" and is_gray(pixels)):  # WebP has no gray mode.
        pixels = np.atleast_3d(pixels)[..., 0]
    elif pixels.ndim == 3:
        cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB, pixels)
    if file_format == "JPEG" and (radiometric := _read_radiometric_data(header, pixels, name)):
        return radiometric
    is_from_dji = b"DJI\0" in header.info.get("exif", b"")
    decoded = DecodedImage(pixels, file_format, valid_mask=_read_alpha_mask(header), is_from_dji=is_from_dji)
    return tag_color_profile(decoded, header.info)


def decode_file(data: bytes, name: str, max_length: int = 1, expected_length: int | None = None) -> list[DecodedImage]:
    """Decode a file's images, upright and in their stored data type.

    Args:
        data: the file's content.
        name: its path, for messages. Only a CSV file is identified by its suffix.
        max_length: the maximum number of images in the file.
        expected_length: the expected number of images, or None if unknown.
    """
    file_format = identify_format(data)
    if file_format is None and data and PurePath(name).suffix.lower() in TABLE_SUFFIXES:
        from fusion.io.tables import decode_table

        with wrap_decode_errors(name, "is not a valid CSV file"):
            return [decode_table(data, name)]
    if file_format is None and (container := identify_container(data)):
        raise InputError(
            f"{name}: is a video ({container.name}); expected an image. Pass videos as the only inputs of the command,"
            " or call fuse_night_video or fuse_polarization_video"
        )
    if file_format is None:
        raise InputError(f"{name}: {describe_unsupported_format(data, ', '.join(_SIGNATURES) + ' or CSV')}")
    with wrap_decode_errors(name, f"is a truncated or corrupt {file_format} file"):
        if file_format == "TIFF":
            from fusion.io.tiff import decode_tiff

            return decode_tiff(data, name, max_length, expected_length)
        if file_format == "NPY":
            return decode_npy(data, name, max_length, expected_length)
        return [_decode_heic(data, name) if file_format == "HEIC" else _decode_with_opencv(data, file_format, name)]
