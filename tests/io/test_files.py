import cv2
import numpy as np
import pytest
from PIL import Image

from fusion.errors import InputError
from fusion.io.writing import encode_image, write_image
from tests.images import generate_noise, read_pixels


@pytest.mark.parametrize("suffix", [".png", ".TIF", ".bmp", ".webp"])
def test_lossless_formats_round_trip_in_rgb_order(tmp_path, suffix):
    pixels = generate_noise(0, 20, 31, 3)
    path = tmp_path / f"naïve name{suffix}"
    write_image(path, pixels)
    assert np.array_equal(np.asarray(Image.open(path)), pixels)
    assert np.array_equal(read_pixels(path, "visible"), pixels)
    assert list(tmp_path.iterdir()) == [path]


def test_bit_depth_is_preserved(tmp_path):
    pixels_16_bit = generate_noise(0, 20, 20, 3).astype(np.uint16) * 250
    cv2.imwrite(str(tmp_path / "pixels_16_bit.png"), pixels_16_bit[..., ::-1])
    assert np.array_equal(read_pixels(tmp_path / "pixels_16_bit.png", "S0"), pixels_16_bit)
    assert np.array_equal(read_pixels(Image.fromarray(pixels_16_bit[..., 0]), "S0"), pixels_16_bit[..., 0])


def test_exif_rotation_is_applied_to_files_and_pil_images(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(generate_noise(0, 20, 40, 3)).save(tmp_path / "turned.jpg", exif=exif)
    assert read_pixels(tmp_path / "turned.jpg", "visible").shape == (40, 20, 3)
    assert read_pixels(Image.open(tmp_path / "turned.jpg"), "visible").shape == (40, 20, 3)


def test_palette_image_is_converted_to_rgb():
    image = Image.fromarray(generate_noise(0, 20, 20, 3)).quantize(16)
    assert np.array_equal(read_pixels(image, "visible"), np.asarray(image.convert("RGB")))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "is empty"),
        (b"words", "unrecognized format"),
        (encode_image(generate_noise(0, 64, 64, 3), ".jpg")[:2000], "is a truncated or corrupt JPEG"),
        (encode_image(generate_noise(0, 64, 64, 3), ".png")[:2000], "is a truncated or corrupt PNG"),
        (b"\0\0\0\x18ftypisom\0\0\2\0isommp41", "is a video .* call fuse_night_video"),
        (b"FFF\0ResearchIR" + bytes(50), "unsupported format FLIR SEQ"),
        (b"%PDF-1.7", "unsupported format PDF"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unreadable_file_error_names_its_format(tmp_path, data, cause):
    (tmp_path / "holiday.png").write_bytes(data)
    with pytest.raises(InputError, match=rf"holiday\.png: {cause}"):
        read_pixels(tmp_path / "holiday.png", "visible")


@pytest.mark.parametrize(
    ("pixels", "message"),
    [
        (generate_noise(0, 15, 99), "99x15 is too small"),
        (generate_noise(0, 3, 20, 20), "got shape"),
        (None, "got NoneType"),
    ],
)
def test_invalid_array_error_names_its_role(pixels, message):
    with pytest.raises(InputError, match=f"the infrared image: .*{message}"):
        read_pixels(pixels, "infrared")
