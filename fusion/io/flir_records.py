"""Parse the records that a FLIR camera stores in a JPEG's APP1 segments, in either byte order.

The offsets are those of ExifTool's FLIR tag documentation.
"""

import io
import struct
from collections.abc import Sequence

import cv2
import numpy as np
from PIL import Image

from fusion.io.byte_order import is_byte_swapped
from fusion.io.limits import check_pixel_count

RAW_DATA = 0x01
EMBEDDED_IMAGE = 0x0E
CAMERA_INFO = 0x20
PICTURE_IN_PICTURE = 0x2A

_SEGMENT_PREFIX = b"FLIR\0"
_IMAGE_HEADER_SIZE = 32
_PNG_SIGNATURE = b"\x89PNG"
_CALIBRATION_OFFSETS = {
    "emissivity": 0x20,
    "object_distance": 0x24,
    "reflected_apparent_temperature": 0x28,
    "atmospheric_temperature": 0x2C,
    "ir_window_temperature": 0x30,
    "ir_window_transmission": 0x34,
    "relative_humidity": 0x3C,
    "planck_r1": 0x58,
    "planck_b": 0x5C,
    "planck_f": 0x60,
    "atmospheric_trans_alpha1": 0x70,
    "atmospheric_trans_alpha2": 0x74,
    "atmospheric_trans_beta1": 0x78,
    "atmospheric_trans_beta2": 0x7C,
    "atmospheric_trans_x": 0x80,
    "planck_r2": 0x30C,
}
"""The float32 fields of the camera record, by their names in `flyr`."""
_PLANCK_O_OFFSET = 0x308


def read_records(segments: Sequence[tuple[str, bytes]]) -> dict[int, memoryview]:
    """Return the FLIR records in a JPEG's application `segments`, by record type. A plain JPEG has none."""
    chunks = [content for marker, content in segments if marker == "APP1" and content.startswith(_SEGMENT_PREFIX)]
    data = memoryview(b"".join(chunk[8:] for chunk in chunks))
    if not data:
        return {}
    order = ">" if 100 <= struct.unpack_from(">I", data, 0x14)[0] < 200 else "<"  # The format version.
    directory_offset, entry_count = struct.unpack_from(f"{order}II", data, 0x18)
    entries = struct.iter_unpack(f"{order}H10xII12x", data[directory_offset : directory_offset + 32 * entry_count])
    return {record_type: data[offset : offset + length] for record_type, offset, length in entries if record_type}


def _get_byte_order(record: memoryview) -> str:
    """Return the `struct` byte order of `record`, which starts with a 16-bit value below 256."""
    return "<" if record[0] else ">"


def parse_counts(record: memoryview, name: str) -> np.ndarray:
    """Return the H x W uint16 counts of a `RAW_DATA` record: uncompressed, PNG or JPEG-LS."""
    order = _get_byte_order(record)
    width, height = struct.unpack_from(f"{order}HH", record, 2)
    check_pixel_count((width, height), name)
    payload = bytes(record[_IMAGE_HEADER_SIZE:])
    if not payload.startswith((_PNG_SIGNATURE, b"\xff\xd8\xff")):
        return np.frombuffer(payload, f"{order}u2", width * height).reshape(height, width).astype(np.uint16)
    import imagecodecs

    decode = imagecodecs.png_decode if payload.startswith(_PNG_SIGNATURE) else imagecodecs.jpegls_decode
    counts = decode(payload, out=np.empty((height, width), np.uint16))
    return counts.byteswap() if is_byte_swapped(counts) else counts


def parse_calibration(record: memoryview) -> dict[str, float]:
    """Return the constants of a `CAMERA_INFO` record that convert counts to temperatures."""
    order = _get_byte_order(record)
    values = {key: struct.unpack_from(f"{order}f", record, offset)[0] for key, offset in _CALIBRATION_OFFSETS.items()}
    values["planck_o"] = struct.unpack_from(f"{order}i", record, _PLANCK_O_OFFSET)[0]
    if values["relative_humidity"] > 2:  # Some cameras store a percentage.
        values["relative_humidity"] /= 100
    return values


def parse_visible_image(record: memoryview, name: str) -> np.ndarray:
    """Return the H x W x 3 RGB image of an `EMBEDDED_IMAGE` record. A PNG there contains Y, Cb and Cr."""
    image = Image.open(io.BytesIO(record[_IMAGE_HEADER_SIZE:]), formats=("JPEG", "PNG"))
    check_pixel_count(image.size, name)
    pixels = np.array(image.convert("RGB"))
    return cv2.cvtColor(pixels[..., [0, 2, 1]], cv2.COLOR_YCrCb2RGB) if image.format == "PNG" else pixels


def parse_picture_in_picture(records: dict[int, memoryview]) -> tuple[float, int, int]:
    """Return the visible view's width over the thermal view's, and the thermal view's x and y offset in pixels."""
    if PICTURE_IN_PICTURE in records:
        ratio, x, y = struct.unpack_from(f"{_get_byte_order(records[RAW_DATA])}fhh", records[PICTURE_IN_PICTURE])
        if 0.1 < ratio < 100:
            return ratio, x, y
    return 1, 0, 0
