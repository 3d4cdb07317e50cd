"""Decoding of the image formats that cameras and editors write."""

import io
import struct
import zlib

import cv2
import numpy as np
import pillow_heif
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from fusion.errors import InputError
from fusion.io.formats import decode_file
from fusion.io.limits import MAX_BYTES
from fusion.io.writing import encode_image
from fusion.registry import NIGHT
from tests.images import compute_difference, generate_noise, load_small_pair, normalize_visible, read_pixels

VISIBLE = load_small_pair(NIGHT, 64, 48)[0]


def encode_tiff(pixels, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, pixels, **options)
    return file.getvalue()


def encode_pil(image, file_format, **options):
    file = io.BytesIO()
    image.save(file, file_format, **options)
    return file.getvalue()


def encode_heic(image, **options):
    file = io.BytesIO()
    image.save(file, quality=-1, chroma=444, matrix_coefficients=0, **options)
    return file.getvalue()


@pytest.fixture
def decode_saved_file(tmp_path):
    def decode_saved_file(data):
        (tmp_path / "снимок 1.JPG").write_bytes(data)  # The format is detected from the content.
        return read_pixels(tmp_path / "снимок 1.JPG", "visible")

    return decode_saved_file


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L", "LA", "P", "1"])
@pytest.mark.parametrize("file_format", ["PNG", "TIFF", "WEBP", "BMP"])
def test_lossless_containers_decode_identically(decode_saved_file, mode, file_format):
    image = Image.fromarray(VISIBLE).convert(mode)
    stored = image.convert("L") if (mode, file_format) == ("LA", "BMP") else image
    assert np.array_equal(
        decode_saved_file(encode_pil(stored, file_format, lossless=True)), read_pixels(image, "visible")
    )


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float16", "float32", "float64", "int16", "int32", ">u2"])
@pytest.mark.parametrize("compression", [None, "lzw", "zstd"])
@pytest.mark.parametrize("planar", [False, True])
def test_tiff_decodes_in_every_dtype_and_layout(decode_saved_file, dtype, compression, planar):
    pixels = (VISIBLE.transpose(2, 0, 1) if planar else VISIBLE).astype(dtype)
    layout = "separate" if planar else "contig"
    assert np.array_equal(
        decode_saved_file(encode_tiff(pixels, photometric="rgb", planarconfig=layout, compression=compression)), VISIBLE
    )


def test_tiff_inversion_and_thumbnails_are_handled(decode_saved_file):
    assert np.array_equal(
        decode_saved_file(encode_tiff(255 - VISIBLE[..., 0], photometric="miniswhite")), VISIBLE[..., 0]
    )
    image = Image.fromarray(VISIBLE)
    assert np.array_equal(
        decode_saved_file(encode_pil(image, "TIFF", save_all=True, append_images=[image.reduce(2)])), VISIBLE
    )
    assert np.array_equal(
        decode_saved_file(encode_pil(image.reduce(2), "TIFF", save_all=True, append_images=[image])), VISIBLE
    )


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (encode_tiff(generate_noise(0, 4, 20, 20), photometric="minisblack"), "contains 4 images"),
        (encode_tiff(generate_noise(0, 20, 20, 5), photometric="minisblack", planarconfig="contig"), "5 channels"),
        (
            encode_tiff(generate_noise(0, 20, 20), photometric="cfa", extratags=[(50706, "B", 4, b"\1\4\0\0")]),
            "format DNG",
        ),
    ],
    ids=["stack", "multispectral", "DNG"],
)
def test_ambiguous_tiff_is_rejected(decode_saved_file, data, message):
    with pytest.raises(InputError, match=message):
        decode_saved_file(data)


@pytest.mark.parametrize(("file_format", "tolerance"), [("TIFF", 0.5), ("JPEG", 2)])
def test_cmyk_is_converted_to_rgb(decode_saved_file, file_format, tolerance):
    cmyk = np.dstack([255 - VISIBLE, np.full(VISIBLE.shape[:2], 60, np.uint8)])
    image = Image.frombytes("CMYK", (64, 48), cmyk.tobytes())
    assert (
        compute_difference(
            decode_saved_file(encode_pil(image, file_format, **({"quality": 100} if file_format == "JPEG" else {}))),
            image.convert("RGB"),
        ).mean()
        < tolerance
    )


def test_mpo_decodes_its_first_image(decode_saved_file):
    image = Image.fromarray(VISIBLE)
    mpo = encode_pil(image, "MPO", save_all=True, append_images=[ImageOps.invert(image)])
    assert np.array_equal(decode_saved_file(mpo), decode_saved_file(encode_pil(image, "JPEG")))


def test_heic_decodes_at_8_and_10_bits(decode_saved_file):
    assert np.array_equal(decode_saved_file(encode_heic(pillow_heif.from_pillow(Image.fromarray(VISIBLE)))), VISIBLE)
    pixels_16_bit = decode_saved_file(
        encode_heic(pillow_heif.from_bytes("RGB;16", (64, 48), (VISIBLE * np.uint16(257)).tobytes()))
    )
    assert pixels_16_bit.dtype == np.uint16
    assert compute_difference(normalize_visible(pixels_16_bit), VISIBLE).max() <= 1


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("file_format", ["JPEG", "PNG", "TIFF", "WEBP", "HEIC", "AVIF"])
def test_exif_orientation_is_applied(decode_saved_file, orientation, file_format):
    image = Image.fromarray(VISIBLE)
    (exif := image.getexif())[0x0112] = orientation
    expected = np.asarray(ImageOps.exif_transpose(image))
    if file_format == "HEIC":
        data = encode_heic(pillow_heif.from_bytes("RGB", image.size, image.tobytes()), exif=exif.tobytes())
    elif file_format == "AVIF":
        data = encode_pil(image, file_format, exif=exif, quality=100, subsampling="4:4:4")
    else:
        data = encode_pil(
            image,
            file_format,
            exif=exif,
            lossless=True,
            **({"quality": 100, "subsampling": 0} if file_format == "JPEG" else {}),
        )
    assert compute_difference(decode_saved_file(data), expected).mean() < 1


@pytest.mark.parametrize("factor", [4, 16, 64, 256, 257])
def test_dark_image_keeps_brightness_at_higher_bit_depth(factor):
    assert compute_difference(normalize_visible(VISIBLE // 6 * np.uint16(factor)), VISIBLE // 6).max() <= 1


def test_stated_bit_depth_overrides_inference():
    for peak in (1000, 1060):
        assert normalize_visible(np.full((20, 20), peak, np.uint16), "12-bit").max() == round(peak / 4095 * 255)


FILES = {
    file_format: encode_pil(Image.fromarray(VISIBLE), file_format)
    for file_format in ("JPEG", "PNG", "TIFF", "BMP", "WEBP", "AVIF")
}
FILES["HEIC"] = encode_heic(pillow_heif.from_pillow(Image.fromarray(VISIBLE)))


@pytest.mark.parametrize("file_format", FILES)
@given(fraction=st.floats(0, 0.95))
def test_truncated_file_is_rejected(file_format, fraction):
    with pytest.raises(InputError, match=rf"(?i)^x: is a truncated or corrupt {file_format}") as error:
        decode_file(FILES[file_format][: max(32, int(fraction * len(FILES[file_format])))], "x")
    assert error.value.__cause__ is not None


def build_file_with_false_size(file_format, width, height):
    """Return a small file whose header declares `width` x `height` pixels."""
    data = bytearray(FILES[file_format])
    if file_format == "PNG":
        data[16:24] = struct.pack(">II", width, height)
        data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    elif file_format == "JPEG":
        struct.pack_into(">HH", data, data.index(b"\xff\xc0") + 5, height, width)
    elif file_format == "BMP":
        struct.pack_into("<ii", data, 18, width, height)
    else:
        with tifffile.TiffFile(io.BytesIO(data)) as file:
            for tag, value in (("ImageWidth", width), ("ImageLength", height)):
                struct.pack_into("<H", data, file.pages.first.tags[tag].valueoffset, value)
    return bytes(data)


@pytest.mark.parametrize("file_format", ["PNG", "JPEG", "BMP", "TIFF"])
@pytest.mark.parametrize("width", [12000, 30000])
@pytest.mark.filterwarnings("ignore:Image size")
def test_pixel_limit_is_checked_from_header(decode_saved_file, monkeypatch, file_format, width):
    monkeypatch.delattr(cv2, "imdecode")
    with pytest.raises(InputError, match="must be at most 100 megapixels, got"):
        decode_saved_file(build_file_with_false_size(file_format, width, 9000))


def test_file_size_limit_is_checked_before_reading(tmp_path):
    with (tmp_path / "large.png").open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    with pytest.raises(InputError, match="must be at most 300 MB, got"):
        read_pixels(tmp_path / "large.png", "visible")


def test_float_color_is_encoded_losslessly():
    values = np.random.default_rng(0).normal(size=(20, 20, 3)).astype(np.float32)
    assert np.array_equal(tifffile.imread(io.BytesIO(encode_image(values, ".tif"))), values)
