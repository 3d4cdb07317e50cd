"""Build JPEG files with the structure of FLIR's and DJI's radiometric ones."""

import io
import struct

import cv2
import imagecodecs
import numpy as np
from PIL import Image

PLANCK_R1 = 16000
PLANCK_R2 = 0.012
PLANCK_B = 1400
PLANCK_O = -6000


def convert_to_counts(celsius):
    """Return the counts for `celsius` by Planck's law, for a black body at distance 0."""
    return (PLANCK_R1 / (PLANCK_R2 * (np.exp(PLANCK_B / (celsius + 273.15)) - 1)) - PLANCK_O).round().astype(np.uint16)


def build_jpeg(rendering, marker, segments, orientation=1):
    file = io.BytesIO()
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(rendering).save(file, "JPEG", exif=exif)
    inserted = b"".join(bytes([0xFF, marker]) + struct.pack(">H", len(each) + 2) + each for each in segments)
    return file.getvalue()[:2] + inserted + file.getvalue()[2:]


def split_into_segments(data):
    return [data[start : start + 60000] for start in range(0, len(data), 60000)]


def build_dji_jpeg(counts, rendering, marker=0xE3):
    return build_jpeg(rendering, marker, split_into_segments(counts.astype("<u2").tobytes()))


def build_image_record(shape, payload, order):
    return struct.pack(f"{order}HHH26x", 2, shape[1], shape[0]) + payload


def build_camera_record(order):
    record = bytearray(0x400)
    struct.pack_into(f"{order}H", record, 0, 2)
    struct.pack_into(f"{order}6f4xf", record, 0x20, 1, 0, 293.15, 293.15, 293.15, 1, 0.5)
    struct.pack_into(f"{order}3f", record, 0x58, PLANCK_R1, PLANCK_B, 1)
    struct.pack_into(f"{order}5f", record, 0x70, 0.0066, 0.0126, -0.0023, -0.0067, 1.9)
    struct.pack_into(f"{order}if", record, 0x308, PLANCK_O, PLANCK_R2)
    return bytes(record)


def build_flir_jpeg(
    counts, rendering, visible=None, *, codec="raw", visible_codec="JPEG", order="<", index_order=">", orientation=1
):
    payload = {
        "raw": lambda: counts.astype(f"{order}u2").tobytes(),
        "PNG": lambda: imagecodecs.png_encode(counts),
        "swapped PNG": lambda: imagecodecs.png_encode(counts.byteswap()),
        "JPEG-LS": lambda: imagecodecs.jpegls_encode(counts),
    }[codec]()
    records = {0x01: build_image_record(counts.shape, payload, order), 0x20: build_camera_record(order)}
    if visible is not None:
        file = io.BytesIO()
        stored = cv2.cvtColor(visible, cv2.COLOR_RGB2YCrCb)[..., [0, 2, 1]] if visible_codec == "PNG" else visible
        Image.fromarray(stored).save(file, visible_codec, quality=98, subsampling=0)
        records[0x0E] = build_image_record(visible.shape, file.getvalue(), order)
    data = struct.pack(f"{index_order}4s16xIII32x", b"FFF\0", 100, 64, len(records))
    offset = 64 + 32 * len(records)
    for record_type, record in records.items():
        data += struct.pack(f"{index_order}H10xII12x", record_type, offset, len(record))
        offset += len(record)
    chunks = split_into_segments(data + b"".join(records.values()))
    segments = [b"FLIR\0\1" + bytes([index, len(chunks) - 1]) + chunk for index, chunk in enumerate(chunks)]
    return build_jpeg(rendering, 0xE1, segments, orientation)
