"""Command-line tests on real and edge-case inputs in `input-cases/`, a sibling directory of FUSION_DATA."""

import json

import cv2
import numpy as np
import pytest
import tifffile

import fusion
from fusion.io.image import read_image
from tests.compatibility.cases import RELEASED_WEIGHTS_DIRECTORY
from tests.images import compute_correlation, compute_difference, convert_to_gray, read_pixels


def compute_aolp_error(stokes_directory):
    """Return the median error in degrees where DoLP exceeds 0.2, from the true AoLP of x/200 + y/300 radians."""
    [path] = (stokes_directory / "aolp").iterdir()
    aolp = tifffile.imread(path)
    ys, xs = np.indices(aolp.shape)
    errors = np.abs((aolp - xs / 200 - ys / 300 + np.pi / 2) % np.pi - np.pi / 2)
    return np.degrees(np.median(errors[tifffile.imread(stokes_directory / "dolp" / path.name) > 0.2]))


@pytest.fixture(autouse=True)
def enter_case(data, monkeypatch):
    # The reference images were fused with these weights.
    monkeypatch.setenv("FUSION_WEIGHTS", str(RELEASED_WEIGHTS_DIRECTORY))
    return lambda name: monkeypatch.chdir(data.parent / "input-cases" / name)


@pytest.fixture
def run_fusion(command, tmp_path):
    """Return a function that runs a command, asserts exit status 0, and returns the output image."""

    def run_command(arguments, *more):
        status, output = command(*arguments.split(), *more, "-o", tmp_path / "out.png")
        assert status == 0, output
        return read_pixels(tmp_path / "out.png")

    return run_command


@pytest.mark.parametrize(
    ("case", "arguments", "expected"),
    [
        ("thermal-png-byte-swapped", "a_vis.png a_ir.png", "a-right.png"),
        ("dji-black-hot", "photo.png a_T.JPG", "a-right.png"),
        ("dji-black-hot", "photo.png a_T.JPG --black-hot", "a-right.png"),
        ("dji-rainbow-reversed", "photo.png a_T.JPG", "a-right.png"),
        ("dji-palette-refused", "photo.png a_T.JPG", "a-right.png"),
        ("flir-raw-refused", "photo.png b.jpg", "b-right.png"),
        ("palette-refused", "photo.jpg a.png", "right.png"),
        ("thermal-forms-refused", "photo.jpg a.csv --align resize", "a-right.png"),
        ("thermal-forms-refused", "photo.avif t.png", "t.png"),
    ],
)
def test_infrared_view_matches_true_values(enter_case, run_fusion, case, arguments, expected):
    enter_case(case)
    assert compute_correlation(run_fusion(f"night {arguments} --view infrared"), read_pixels(expected)) > 0.99


def test_flir_embedded_png_is_ycbcr(enter_case, run_fusion):
    enter_case("flir-photo-ycbcr")
    actual = run_fusion("night a.jpg --view visible")
    expected = read_pixels("a-right-visible.jpg")
    assert np.abs(actual.mean(axis=(0, 1)) - expected.mean(axis=(0, 1))).max() < 2
    assert cv2.matchTemplate(actual, expected[5:-5, 5:-5], cv2.TM_CCOEFF_NORMED).max() > 0.99


def test_flir_png_in_standard_byte_order_is_decoded(enter_case):
    enter_case("flir-png-byte-order")
    temperatures = fusion.prepare_night("a.jpg").temperatures
    assert (temperatures.min(), temperatures.max()) == pytest.approx((24.4, 25.5), abs=0.1)


def test_flir_portrait_file_is_upright(enter_case, run_fusion):
    enter_case("flir-portrait-sideways")
    infrared = run_fusion("night a.jpg --view infrared")
    assert infrared.shape[0] > infrared.shape[1]
    assert compute_correlation(infrared, cv2.imread("a.jpg", cv2.IMREAD_GRAYSCALE)) > 0.6


def test_flir_jpeg_ls_counts_are_decoded(enter_case, run_fusion):
    enter_case("flir-raw-refused")
    assert compute_correlation(read_pixels("a.jpg"), read_pixels("a-right.png")) > 0.99
    assert run_fusion("night a.jpg").ndim == 3


def test_dji_range_in_degrees_is_rejected(enter_case, command, tmp_path):
    enter_case("dji-black-hot")
    status, output = command("night", "photo.png", "a_T.JPG", "--thermal-range", 10, 40, "-o", tmp_path / "out.png")
    assert status == 2
    assert f"{read_pixels('a_T.JPG').min() // 1000}" in output
    assert "counts" in output


def test_int16_temperatures_match_uint16(enter_case, run_fusion):
    enter_case("whole-degree-temperatures")
    expected = fusion.fuse_night("a_vis.png", tifffile.imread("a_ir.tif").astype(np.uint16)).image
    assert np.array_equal(run_fusion("night a_vis.png a_ir.tif"), expected)


def test_npy_temperatures_match_infrared_view(enter_case, run_fusion):
    enter_case("thermal-forms-refused")
    assert compute_correlation(run_fusion("night photo.jpg b.npy --view infrared"), np.load("b.npy")) > 0.95


def test_directory_shares_one_bit_depth(enter_case, command, tmp_path):
    enter_case("depth-guess")
    assert command("night", "a/vis", "a/ir", "-o", tmp_path)[0] == 0
    assert abs(read_pixels(tmp_path / "1.png").mean() - read_pixels(tmp_path / "2.png").mean()) < 2


def test_display_p3_keeps_its_chroma(enter_case, run_fusion):
    enter_case("colour-profile")
    actual, expected = (
        np.ptp(x, axis=2).mean() for x in (run_fusion("night a_vis.png a_ir.png"), read_pixels("a-right.png"))
    )
    assert actual == pytest.approx(expected, rel=0.03)


def test_transparent_pixels_are_excluded(enter_case, run_fusion, tmp_path):
    enter_case("ortho-alpha")
    footprint = tifffile.imread("a_rgb.tif")[..., 3] > 0
    assert convert_to_gray(run_fusion("night a_rgb.tif a_ir.png"))[footprint].mean() == pytest.approx(123, abs=8)
    assert np.array_equal(read_image(tmp_path / "out.png", "test").valid_mask, footprint)


def test_nodata_pixels_are_excluded(enter_case, run_fusion):
    enter_case("ortho-nodata-zero")
    valid = run_fusion("night a_rgb.jpg a_ir.tif --view infrared")[tifffile.imread("a_ir.tif") != 0]
    assert np.percentile(valid, (0.5, 50)) == pytest.approx((0, 71), abs=5)


def test_geotiffs_align_by_tie_points(enter_case, command, tmp_path):
    enter_case("ortho-georeference")
    assert command("night", "a_rgb.tif", "a_ir.tif", "-o", tmp_path / "out.tif")[0] == 0
    with tifffile.TiffFile(tmp_path / "out.tif") as tiff:
        assert tiff.pages.first.shape[:2] == (360, 420)
        assert tiff.geotiff_metadata["ModelTiepoint"] == pytest.approx([0, 0, 0, 500006, 4000000, 0], abs=1e-6)
        assert tiff.geotiff_metadata["ProjectedCSTypeGeoKey"] == 32633


def test_same_size_pair_is_aligned(enter_case):
    enter_case("same-size-unregistered")
    matrix = fusion.prepare_night("a_vis.jpg", "a_ir.png").alignment.matrix
    assert np.diag(matrix)[:2] == pytest.approx((0.8, 0.8), abs=0.01)
    assert matrix[:2, 2] == pytest.approx((60, 30), abs=2)


def test_lens_distortion_is_fitted(enter_case):
    enter_case("lens-distortion")
    corners = fusion.prepare_night("a_vis.jpg", "a_ir.png").alignment.map_points([(0, 0), (639, 511)])
    assert np.linalg.norm(corners - [(80, 38), (944, 730)], axis=1).max() < 0.01 * 1280


def test_subdirectories_are_mirrored(enter_case, command, tmp_path):
    enter_case("subfolders-skipped")
    assert command("night", "a/rgb", "a/ir", "-o", tmp_path)[0] == 0
    names = {path.relative_to(tmp_path).as_posix() for path in tmp_path.rglob("*.png")}
    assert names == {"top.png", "ice/1.png", "snow/1.png", "snow/2.png"}


def test_dji_zoom_image_pairs_with_thermal(enter_case, command, tmp_path):
    enter_case("dji-zoom-names")
    assert command("night", "a", "-o", tmp_path)[0] == 0
    assert len(list(tmp_path.iterdir())) == 1


def test_false_color_score_matches_gray_score(enter_case, command):
    enter_case("score-false-colour")
    scores, _ = json.JSONDecoder().raw_decode(command("score", "night", "a", "a/fused", "--json")[1])
    assert scores["mean"]["SCD"] == pytest.approx(1.65, abs=0.01)


def test_scoring_accepts_short_directory_names(enter_case, command):
    enter_case("score-folder-names")
    status, output = command("score", "night", "a", "a-fused")
    assert status == 0
    assert "mean of 1" in output


def test_srgb_angles_are_linearized(enter_case, run_fusion):
    enter_case("angles-srgb-jpeg")
    linearized, as_stored = (fusion.prepare_polarization("a", encoding=x).stokes.dolp for x in (None, "linear"))
    assert linearized.mean() / as_stored.mean() == pytest.approx(0.34 / 0.16, rel=0.05)
    assert run_fusion("polar a").mean() == pytest.approx(93, abs=3)


@pytest.mark.parametrize(
    ("case", "arguments"),
    [
        ("angles-not-45", "a/pol_0.png a/pol_30.png a/pol_60.png a/pol_90.png"),
        ("angles-not-45", "a"),
        ("mosaic-other-layout", "a.png --mosaic-layout 45,0,90,135"),
    ],
)
def test_aolp_is_within_two_degrees(enter_case, run_fusion, tmp_path, case, arguments):
    enter_case(case)
    run_fusion(f"polar {arguments} --save-stokes", tmp_path / "stokes")
    assert compute_aolp_error(tmp_path / "stokes") < 2


@pytest.mark.parametrize(
    ("case", "arguments", "expected_status", "expected_text"),
    [
        ("mosaic-other-layout", "polar a.png --view aolp", 0, "--mosaic-layout"),
        ("mosaic-colour-flipped", "polar a.png", 0, "--bayer-pattern"),
        ("palette-unknown-accepted", "night photo.png b.png", 2, "no invertible colormap"),
        ("two-angles-as-pair", "polar a_I0.png a_I90.png", 2, "angles"),
        ("polar-forms-refused", "polar quad.png", 2, "--mosaic tiled"),
        ("alignment-json-message", "night photo.jpg t.png --align a.json", 2, "line"),
    ],
)
def test_message_states_assumption_or_cause(
    enter_case, command, tmp_path, case, arguments, expected_status, expected_text
):
    enter_case(case)
    status, output = command(*arguments.split(), "-o", tmp_path / "out.png")
    assert status == expected_status
    assert expected_text in output


@pytest.mark.parametrize(
    ("arguments", "expected"), [("b.png", "b-right.png"), ("a.png --bayer-pattern BGGR", "a-right.png")]
)
def test_flipped_color_mosaic_matches_reference(enter_case, run_fusion, arguments, expected):
    enter_case("mosaic-colour-flipped")
    # The references have the blur and the fringes of bilinear demosaicing, so only large-scale color is compared.
    actual, reference = (
        cv2.blur(image[..., ::2].astype(np.float32) - image[..., 1:2], (9, 9))
        for image in (run_fusion(f"polar {arguments}"), read_pixels(expected))
    )
    swapped_error = compute_difference(reference[..., ::-1], reference).mean()
    assert compute_difference(actual, reference).mean() < 0.2 * swapped_error


@pytest.mark.parametrize(
    "arguments", ["pages.tif", "angles.npy", "three_0.png three_60.png three_120.png", "quad.png --mosaic tiled"]
)
def test_stacked_and_tiled_angles_match_reference(enter_case, run_fusion, arguments):
    enter_case("polar-forms-refused")
    assert compute_difference(run_fusion(f"polar {arguments}"), read_pixels("right.png")).mean() < 1
