"""Color profiles, transparency, nodata values and georeferences."""

import cv2
import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

import fusion
from fusion.io.image import read_image
from fusion.registry import NIGHT
from tests.images import compute_difference, for_each_model, generate_noise, load_small_pair, read_pixels

VISIBLE, THERMAL = load_small_pair(NIGHT, 240, 180)
CELSIUS = 10 + THERMAL / np.float32(10)
FOOTPRINT = np.zeros(THERMAL.shape, bool)
FOOTPRINT[40:, 64:200] = True
ADOBE_RGB = imagecodecs.cms_profile("adobergb")


def convert_to_adobe_rgb(srgb):
    """Convert `srgb` with the published matrix and curves, independently of the color management library."""
    encoded = srgb / 255
    linear = np.where(encoded <= 0.04045, encoded / 12.92, ((encoded + 0.055) / 1.055) ** 2.4)
    return (linear @ np.array([[0.7152, 0.2848, 0], [0, 1, 0], [0, 0.0412, 0.9588]]).T) ** (256 / 563)


def write_geotiff(path, pixels, x=500000, pixel_size=0.5, epsg=32633, raster_type=1, nodata=None):
    keys = (1, 1, 0, 3, 1024, 0, 1, 1, 1025, 0, 1, raster_type, 3072, 0, 1, epsg)
    tags = [(33550, "d", 3, (pixel_size, pixel_size, 0)), (33922, "d", 6, (0, 0, 0, x, 4e6, 0)), (34735, "H", 16, keys)]
    tags += [(34737, "s", 0, "WGS 84|")] + ([] if nodata is None else [(42113, "s", 0, nodata)])
    tifffile.imwrite(path, pixels, extratags=tags)
    return path


@pytest.mark.parametrize("suffix", [".png", ".tif", ".webp", ".jpg"])
def test_icc_profile_is_converted_to_srgb(tmp_path, suffix):
    image = Image.fromarray((convert_to_adobe_rgb(VISIBLE) * 255).round().astype(np.uint8))
    options = {"quality": 100, "subsampling": 0} if suffix == ".jpg" else {"lossless": True}
    image.save(path := tmp_path / f"a{suffix}", icc_profile=ADOBE_RGB, **options)
    assert compute_difference(np.asarray(image), VISIBLE).mean() > 3
    for source in (path, Image.open(path)):
        assert compute_difference(fusion.fuse_night(source, THERMAL).views["visible"], VISIBLE).mean() < 1


def test_exif_adobe_rgb_tag_is_applied_without_icc_profile(tmp_path):
    exif = Image.Exif()
    exif[0x8769] = {0xA001: 0xFFFF, 0xA005: {1: "R03"}}
    image = Image.fromarray((convert_to_adobe_rgb(VISIBLE) * 255).round().astype(np.uint8))
    image.save(tmp_path / "a.jpg", exif=exif, quality=100, subsampling=0)
    assert compute_difference(fusion.fuse_night(tmp_path / "a.jpg", THERMAL).views["visible"], VISIBLE).mean() < 1


def test_tagged_16_bit_image_uses_its_full_range(tmp_path):
    dark = VISIBLE // 20
    tifffile.imwrite(tmp_path / "a.tif", (convert_to_adobe_rgb(dark) * 65535).astype(np.uint16), iccprofile=ADOBE_RGB)
    assert compute_difference(fusion.fuse_night(tmp_path / "a.tif", THERMAL).views["visible"], dark).max() <= 1


@pytest.mark.parametrize("profile", [b"corrupt" * 30, imagecodecs.cms_profile("gray", gamma=1.0)], ids=["bad", "gray"])
def test_profile_does_not_change_thermal_values(tmp_path, profile):
    Image.fromarray(THERMAL).save(tmp_path / "a.png", icc_profile=profile)
    assert np.array_equal(fusion.fuse_night(VISIBLE, tmp_path / "a.png").views["infrared"], THERMAL)


@for_each_model
def test_transparent_pixels_do_not_affect_the_result(model):
    first, second = (
        fusion.fuse_night(
            np.dstack([np.where(FOOTPRINT[..., None], VISIBLE, hidden), FOOTPRINT * np.uint8(255)]),
            THERMAL,
            model=model,
        )
        for hidden in (np.uint8(0), generate_noise(0, *VISIBLE.shape))
    )
    assert np.array_equal(first.image, second.image)
    assert not first.image[~FOOTPRINT].any()
    cropped = fusion.fuse_night(VISIBLE[40:, 64:200], THERMAL[40:, 64:200], model=model)
    assert compute_difference(first.image[40:, 64:200], cropped.image).mean() < 4


@pytest.mark.parametrize("suffix", [".png", ".tif", ".webp"])
@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_transparency_is_kept_from_input_to_output(tmp_path, suffix, mode):
    image = Image.fromarray(VISIBLE).convert(mode)
    image.putalpha(Image.fromarray(FOOTPRINT))
    image.save(tmp_path / f"in{suffix}", lossless=True)
    result = fusion.fuse_night(tmp_path / f"in{suffix}", THERMAL)
    result.save(tmp_path / f"out{suffix}")
    saved = np.asarray(Image.open(tmp_path / f"out{suffix}").convert(f"{mode}A"))
    assert np.array_equal(saved[..., -1] > 0, FOOTPRINT)
    assert np.array_equal(saved[FOOTPRINT][:, :-1].squeeze(), result.image[FOOTPRINT])
    assert result.scene.preview(120).fuse().image.shape[:2] == (90, 120)


@pytest.mark.parametrize("nodata", ["0", "-9999", "nan", "-3.40282e+38", "12.05"])
def test_nodata_pixels_do_not_set_the_thermal_range(tmp_path, nodata):
    path = write_geotiff(tmp_path / "a.tif", np.where(FOOTPRINT, CELSIUS, np.float32(nodata)), nodata=nodata)
    result = fusion.fuse_night(VISIBLE, path)
    expected = fusion.fuse_night(VISIBLE[40:, 64:200], CELSIUS[40:, 64:200]).views["infrared"]
    assert compute_difference(result.views["infrared"][40:, 64:200], expected).mean() < 2
    assert (result.scene.valid_mask != FOOTPRINT).sum() < 10
    assert np.isnan(result.scene.thermal_values[:30]).all()


def test_tiff_mask_page_sets_valid_mask(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        tiff.write(VISIBLE)
        tiff.write(FOOTPRINT, subfiletype=4, photometric="mask")
    assert np.array_equal(read_image(tmp_path / "a.tif", "visible").valid_mask, FOOTPRINT)


@pytest.mark.parametrize("raster_type", [1, 2])
def test_geotiffs_align_by_map_coordinates(tmp_path, raster_type):
    visible = write_geotiff(tmp_path / "a.tif", VISIBLE[:, :200], raster_type=raster_type)
    infrared = write_geotiff(tmp_path / "b.tif", CELSIUS[:, 20:220], x=500010, raster_type=raster_type)
    result = fusion.fuse_night(visible, infrared)
    assert np.allclose(result.scene.thermal_values, CELSIUS[:, 20:200])
    result.save(tmp_path / "out.tif")
    with tifffile.TiffFile(tmp_path / "out.tif") as tiff:
        assert np.array_equal(tiff.asarray(), result.image)
        assert tiff.geotiff_metadata["ModelTiepoint"] == [0, 0, 0, 500010, 4e6, 0]
        assert tiff.geotiff_metadata["ModelPixelScale"] == [0.5, 0.5, 0]
        assert tiff.geotiff_metadata["ProjectedCSTypeGeoKey"] == 32633
    result.save(tmp_path / "out.png")
    assert not Image.open(tmp_path / "out.png").info


def test_georeference_of_a_coarser_thermal_image_is_scaled(tmp_path):
    infrared = write_geotiff(tmp_path / "b.tif", cv2.resize(CELSIUS, (120, 90)), pixel_size=1)
    for visible in (VISIBLE, write_geotiff(tmp_path / "a.tif", VISIBLE)):
        fusion.fuse_night(visible, infrared, align=None if visible is not VISIBLE else "resize").save(
            tmp_path / "out.tif"
        )
        assert read_pixels(tmp_path / "out.tif").shape == VISIBLE.shape
        with tifffile.TiffFile(tmp_path / "out.tif") as tiff:
            assert tiff.geotiff_metadata["ModelTiepoint"] == pytest.approx([0, 0, 0, 500000, 4e6, 0], abs=1e-6)
            assert tiff.geotiff_metadata["ModelPixelScale"] == [0.5, 0.5, 0]


def test_disjoint_geotiffs_raise_and_crs_mismatch_adds_note(tmp_path):
    visible = write_geotiff(tmp_path / "a.tif", VISIBLE)
    with pytest.raises(fusion.InputError, match=r"georeference.*overlap"):
        fusion.fuse_night(visible, write_geotiff(tmp_path / "b.tif", CELSIUS, x=600000))
    result = fusion.fuse_night(visible, write_geotiff(tmp_path / "b.tif", CELSIUS, x=600000, epsg=32634))
    assert "different coordinate systems" in result.notes[0]


def test_float_image_is_scaled_before_its_profile_is_applied(tmp_path):
    pixels = (convert_to_adobe_rgb(VISIBLE) * 255).astype(np.float32)
    tifffile.imwrite(tmp_path / "a.tif", pixels, photometric="rgb", iccprofile=ADOBE_RGB)
    assert compute_difference(fusion.fuse_night(tmp_path / "a.tif", THERMAL).views["visible"], VISIBLE).mean() < 1


@pytest.mark.parametrize("degrees", [30, 45])
def test_rotated_geotiff_covers_the_visible_image(tmp_path, degrees):
    to_rotated = cv2.getRotationMatrix2D((0, 0), degrees, 1)
    to_rotated[:, 2] = 200 - to_rotated[:, :2] @ (120, 90)
    visible = write_geotiff(tmp_path / "a.tif", VISIBLE)
    reference = read_image(visible, "visible").georeference.compose_pixel_map(
        np.linalg.inv(np.vstack([to_rotated, (0, 0, 1)]))
    )
    rotated = cv2.warpAffine(CELSIUS, to_rotated, (400, 400), borderMode=cv2.BORDER_REPLICATE)
    tifffile.imwrite(tmp_path / "b.tif", rotated, extratags=reference.to_tags())
    assert np.abs(fusion.prepare_night(visible, tmp_path / "b.tif").thermal_values - CELSIUS).mean() < 0.2
