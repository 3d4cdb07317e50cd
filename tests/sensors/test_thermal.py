import io

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import colormaps
from PIL import ExifTags, Image

import fusion
from fusion.errors import SwappedInputsError
from fusion.io.formats import decode_file
from fusion.io.writing import encode_image
from fusion.registry import NIGHT
from fusion.sensors.colormaps import EXACT_COLORMAPS, get_colormaps
from fusion.sensors.input_format import load_input
from fusion.sensors.input_options import InputOptions
from fusion.sensors.thermal import normalize_thermal_image, repair_stuck_pixels
from tests.images import compute_correlation, compute_difference, load_small_pair

VISIBLE, THERMAL = load_small_pair(NIGHT, 320, 240)
COUNTS = THERMAL * np.uint16(2) + 7000


def normalize_plane(source, **keywords):
    options = InputOptions(**keywords)
    return normalize_thermal_image(load_input(source, "infrared", options), options.thermal_range).plane


def compress_image(pixels, quality, camera_make=""):
    exif = Image.Exif()
    exif[ExifTags.Base.Make] = camera_make
    Image.fromarray(pixels).save(buffer := io.BytesIO(), "JPEG", quality=quality, exif=exif)
    return decode_file(buffer.getvalue(), "a.jpg")[0]


@given(seed=st.integers(0, 99), fraction=st.floats(0.0001, 0.01), stuck=st.sampled_from([0, 16383, np.nan, np.inf]))
@pytest.mark.filterwarnings("error")
def test_stuck_pixels_are_repaired_before_range_estimation(seed, fraction, stuck):
    corrupt = COUNTS.astype(np.uint16 if np.isfinite(stuck) else np.float32)
    corrupt[np.random.default_rng(seed).random(COUNTS.shape) < fraction] = stuck
    corrupt[:, 100] = stuck
    errors = compute_difference(normalize_plane(corrupt), normalize_plane(COUNTS))
    assert errors.mean() < 1
    assert (errors > 60).mean() < 0.0005


@pytest.mark.parametrize("fill", [0, 65535, -9999.0, 3.4e38])
@pytest.mark.parametrize("black_hot", [False, True])
@pytest.mark.filterwarnings("error")
def test_border_and_telemetry_do_not_affect_range(fill, black_hot):
    framed = np.pad(COUNTS.astype(np.uint16 if isinstance(fill, int) else np.float32), 12, constant_values=fill)
    framed[:2] = np.random.default_rng(0).integers(65535, size=framed.shape[1])
    assert (
        compute_difference(
            normalize_plane(framed, black_hot=black_hot)[12:-12, 12:-12], normalize_plane(COUNTS, black_hot=black_hot)
        ).mean()
        < 2
    )


def test_isotherm_maps_to_white():
    hot = np.percentile(THERMAL, 98.5) < THERMAL
    isotherm_image = np.where(hot[..., None], np.uint8([255, 20, 0]), THERMAL[..., None])
    assert np.array_equal(normalize_plane(isotherm_image), np.where(hot, 255, THERMAL))


def test_blurred_hot_spot_is_preserved():
    counts = COUNTS.astype(np.float32)
    counts[50:53, 50:53] += 5000 * np.outer([0.25, 1, 0.25], [0.25, 1, 0.25])
    assert np.array_equal(repair_stuck_pixels(counts)[50:53, 50:53], counts[50:53, 50:53])


@pytest.mark.parametrize("value", [0.0, 21.5, np.nan])
@pytest.mark.filterwarnings("error")
def test_constant_temperatures_produce_finite_losses(value):
    assert np.isfinite(list(fusion.fuse_night(VISIBLE, np.full(THERMAL.shape, value)).losses.values())).all()


def test_widened_8_bit_image_is_recovered():
    assert np.array_equal(normalize_plane(THERMAL * np.uint16(257)), THERMAL)
    assert np.array_equal(normalize_plane(THERMAL / np.float32(255)), THERMAL)


def test_black_hot_inverts_polarity():
    assert np.array_equal(normalize_plane(255 - THERMAL, black_hot=True), THERMAL)
    assert compute_difference(normalize_plane(20000 - COUNTS, black_hot=True), normalize_plane(COUNTS)).max() <= 1
    assert (
        compute_difference(normalize_plane(255 - THERMAL, black_hot=True, thermal_range=(0, 255)), THERMAL).max() == 0
    )


def test_fixed_range_isolates_result_from_hot_object():
    celsius = 10 + THERMAL / np.float32(25)
    later = celsius.copy()
    later[200:, 280:] += 40

    def compute_flicker(**options):
        return compute_difference(
            *(fusion.fuse_night(VISIBLE, x, **options).image[:120, :160] for x in (celsius, later))
        ).mean()

    assert compute_flicker(thermal_range=(10, 30)) < compute_flicker() / 4
    assert normalize_plane(np.full((20, 20), np.float32(15)), thermal_range=(10, 30)).max() == 64
    assert "outside the thermal range" in fusion.fuse_night(VISIBLE, celsius, thermal_range=(60, 100)).notes[0]
    with pytest.raises(fusion.InputError, match=r"values are 70\d\d to 7\d+ .* do not overlap --thermal-range 10 30"):
        fusion.fuse_night(VISIBLE, COUNTS, thermal_range=(10, 30))


@pytest.mark.parametrize("limits", [(30, 10), (5, 5), (1, np.inf), (1, np.nan), (1,), "warm", "12", 7, (1, 10**400)])
def test_invalid_thermal_range_is_rejected(limits):
    with pytest.raises(fusion.InputError, match="thermal range"):
        normalize_plane(COUNTS, thermal_range=limits)


@pytest.mark.parametrize("name", sorted(get_colormaps().keys() - {"twilight", "ncar", "cubehelix", *EXACT_COLORMAPS}))
def test_colormap_is_inverted_from_jpeg_with_text_overlay(name):
    levels = cv2.equalizeHist(THERMAL)
    pixels = get_colormaps()[name].round().astype(np.uint8)[levels]
    assert compute_difference(normalize_plane(pixels), levels).mean() < 1
    cv2.putText(pixels, "21.5 C", (5, 20), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (255, 255, 255))
    compressed = compress_image(pixels, 95, "DJI" if name == "spectrum" else "")
    assert compute_correlation(normalize_plane(compressed)[30:], levels[30:]) > 0.95


def test_unknown_colormap_and_swapped_pair_are_reported():
    with pytest.raises(fusion.InputError, match="export it as white-hot"):
        fusion.fuse_night(VISIBLE, cv2.applyColorMap(THERMAL, cv2.COLORMAP_TWILIGHT))
    with pytest.raises(SwappedInputsError, match=r"is gray, and .* is in color: they appear swapped"):
        fusion.fuse_night(THERMAL, VISIBLE)
    with pytest.raises(fusion.InputError, match="swapped"):
        fusion.fuse_night(cv2.applyColorMap(THERMAL, cv2.COLORMAP_JET), VISIBLE)
    assert "false color" in fusion.fuse_night(cv2.applyColorMap(THERMAL, 2)[..., ::-1], VISIBLE[..., 1]).notes[0]
    assert "is gray" in fusion.fuse_night(VISIBLE[..., 1], THERMAL).notes[0]


@pytest.mark.parametrize(
    "name", ["bone", "copper", "cividis", "cubehelix", "afmhot", "coolwarm", "gist_ncar", "Spectral_r", "YlOrRd"]
)
@pytest.mark.parametrize("margin", [0, 80])
def test_matplotlib_colormap_is_inverted_inside_white_margins(name, margin):
    levels = cv2.equalizeHist(THERMAL)
    figure = np.pad(
        colormaps[name](levels, bytes=True)[..., :3], ((0, margin), (0, margin), (0, 0)), constant_values=255
    )
    assert compute_correlation(normalize_plane(figure)[:240, :320], levels) > 0.97


@pytest.mark.parametrize("name", ["hsv", "gist_rainbow"])
@pytest.mark.parametrize("levels", [THERMAL, THERMAL // 2, cv2.equalizeHist(THERMAL)], ids=["raw", "half", "equalized"])
def test_hue_colormap_is_inverted_if_lossless_and_rejected_if_compressed(name, levels):
    pixels = colormaps[name](levels, bytes=True)[..., :3]
    assert compute_difference(normalize_plane(pixels), levels).mean() < 1
    with pytest.raises(fusion.InputError, match="cyclic colormap"):
        normalize_plane(decode_file(encode_image(pixels, ".jpg"), "x")[0].pixels)


@pytest.mark.parametrize("quality", [60, 75, 95])
@pytest.mark.parametrize("maximum", [255, 300])
def test_warm_scene_in_gist_rainbow_is_not_read_as_reversed_dji_rainbow(quality, maximum):
    levels = np.interp(cv2.GaussianBlur(cv2.equalizeHist(THERMAL), (0, 0), 2), (0, 255), (30, maximum)).clip(max=255)
    with pytest.raises(fusion.InputError, match=r"DJI's rainbow, .* gist_rainbow have in the opposite order"):
        normalize_plane(compress_image(colormaps["gist_rainbow"](levels / 255, bytes=True)[..., :3], quality))


@pytest.mark.parametrize(("limits", "camera_make"), [((-20, 255), ""), ((90, 255), "DJI")])
def test_compressed_dji_rainbow_is_identified_by_its_cold_end_or_the_camera_make(limits, camera_make):
    levels = np.interp(cv2.equalizeHist(THERMAL), (0, 255), limits).clip(0).astype(np.uint8)
    pixels = get_colormaps()["spectrum"].round().astype(np.uint8)[levels]
    assert compute_correlation(normalize_plane(compress_image(pixels, 90, camera_make)), levels) > 0.95


def test_lossless_dji_rainbow_is_inverted_without_its_cold_end():
    levels = cv2.equalizeHist(THERMAL) // 2 + 100
    pixels = get_colormaps()["spectrum"].round().astype(np.uint8)[levels]
    assert compute_difference(normalize_plane(pixels), levels).mean() < 1


def test_unknown_colormap_that_reverses_in_luminance_is_rejected():
    stops = np.array([(0, 40, 60), (0, 190, 230), (130, 130, 130), (255, 70, 0), (255, 190, 40), (255, 255, 220)])
    levels = np.interp(cv2.equalizeHist(THERMAL), (0, 25, 255), (0, 3, 5))
    pixels = np.dstack([np.interp(levels, range(6), channel) for channel in stops.T]).astype(np.uint8)
    with pytest.raises(fusion.InputError, match="no invertible colormap"):
        normalize_plane(np.pad(pixels, ((50, 50), (50, 50), (0, 0)), constant_values=255))


@given(side=st.integers(1, 3), noise_level=st.sampled_from([0, 0.05]), seed=st.integers(0, 9))
def test_sharp_hot_spot_is_preserved(side, noise_level, seed):
    celsius = np.random.default_rng(seed).normal(25, noise_level, THERMAL.shape).astype(np.float32)
    celsius[100 : 100 + side, 50 : 50 + side] = 85
    result = fusion.fuse_night(VISIBLE, celsius)
    assert np.array_equal(result.scene.thermal_values, celsius)
    assert result.views["infrared"][100, 50] == 255


def test_saturated_block_is_preserved_and_saturated_pixel_is_repaired():
    counts = COUNTS.copy()
    counts[50:52, 50:52] = counts[90, 90] = 16383
    assert np.argwhere(repair_stuck_pixels(counts) == 16383).tolist() == [[50, 50], [50, 51], [51, 50], [51, 51]]


@pytest.mark.parametrize("dtype", ["int8", "int16", "int32", "int64", "float32"])
def test_whole_degrees_are_stretched_in_any_data_type(dtype):
    degrees = THERMAL // 8 + 5
    assert np.array_equal(normalize_plane(degrees.astype(dtype)), normalize_plane(degrees.astype(np.uint16)))
    assert np.ptp(normalize_plane(degrees.astype(dtype))) == 255


@given(offset=st.integers(300, 30000), gain=st.integers(1, 12), seed=st.integers(0, 9))
def test_byte_order_does_not_change_counts(offset, gain, seed):
    counts = THERMAL * np.uint16(gain) + np.random.default_rng(seed).integers(0, 3, THERMAL.shape, np.uint16) + offset
    assert np.array_equal(normalize_plane(counts.byteswap()), normalize_plane(counts))
    assert compute_correlation(normalize_plane(counts), THERMAL) > 0.99


@pytest.mark.parametrize("shift", [2, 4, 6, 8])
def test_left_aligned_counts_are_not_byte_swapped(shift):
    counts = (THERMAL.astype(np.uint16) << 8) | np.random.default_rng(0).integers(0, 256, THERMAL.shape, np.uint16)
    assert compute_correlation(normalize_plane(counts >> shift << shift), THERMAL) > 0.99


def test_thermal_range_does_not_change_alignment():
    celsius = THERMAL[20:220, 30:290] / np.float32(4)
    default, ranged = (fusion.prepare_night(VISIBLE, celsius, thermal_range=x) for x in (None, (55, 100)))
    assert not default.alignment.only_resizes
    assert np.array_equal(default.alignment.matrix, ranged.alignment.matrix)


def test_real_false_color_agrees_with_stored_counts(data):
    for name in ("DJI_H20T.jpg", "M2EA_DJI_0001_R.JPG"):
        path = data / "camera/false-colour" / name
        ranks = (
            normalize_plane(x).ravel().argsort(kind="stable").argsort() for x in (np.asarray(Image.open(path)), path)
        )
        assert np.corrcoef(*ranks)[0, 1] > 0.95


def test_every_real_thermal_file_is_read_or_rejected(data):
    paths = list(data.glob("camera/[dfr]*/*"))
    assert paths
    for path in paths:
        if path.name == "DJI_XTS.jpg":
            with pytest.raises(fusion.InputError, match="truncated"):
                normalize_plane(path)
        else:
            assert np.ptp(normalize_plane(path)) > 200


@pytest.mark.parametrize("span", [64, 128, 256, 512])
def test_few_levels_stretched_to_16_bits_are_not_byte_swapped(span):
    levels = (THERMAL / THERMAL.max() * span).round()
    assert compute_correlation(normalize_plane((levels / span * 65535).astype(np.uint16)), THERMAL) > 0.99


@pytest.mark.parametrize("percent", [3, 10, 30])
def test_large_isotherm_maps_to_white(percent):
    is_hot = np.percentile(THERMAL, 100 - percent) < THERMAL
    isotherm_image = np.where(is_hot[..., None], np.uint8([255, 0, 0]), THERMAL[..., None])
    assert np.array_equal(normalize_plane(isotherm_image), np.where(is_hot, 255, THERMAL))
