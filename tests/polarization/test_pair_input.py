"""Reading of S0 and DoLP pairs, and rejection of other image pairs."""

import cv2
import numpy as np
import polanalyser
import pytest

import fusion
from fusion.errors import SwappedInputsError
from fusion.io.geotiff import Georeference
from fusion.io.image import read_image
from fusion.io.writing import write_image
from fusion.registry import POLARIZATION
from fusion.tasks.polarization.inputs import read_scene
from tests.images import compute_difference, list_example_files
from tests.polarization.rendering import DOLP, S0, render_angles, render_mosaic


def write_pair(directory, names, images):
    paths = [directory / name for name in names]
    for path, image in zip(paths, images, strict=True):
        write_image(path, image)
    return paths


@pytest.mark.parametrize("names", [("a_I0.png", "a_I90.png"), ("000.png", "045.png"), ("0/a.png", "90/a.png")])
def test_two_named_angles_raise_input_error(tmp_path, names):
    with pytest.raises(fusion.InputError, match=r"polarizer angles 0° and \d+°\. Two angles do not determine DoLP"):
        read_scene(*write_pair(tmp_path, names, (S0, DOLP)))


@pytest.mark.parametrize("name", ["b_I0.png", "pol_45.png", "135deg.png"])
def test_named_angle_image_is_rejected_as_dolp(tmp_path, name):
    with pytest.raises(fusion.InputError, match=r"specifies the polarizer angle \d+°; expected DoLP"):
        read_scene(*write_pair(tmp_path, ("a_s0.png", name), (S0, DOLP)))


def test_unnamed_angle_image_is_rejected_as_dolp():
    parallel, crossed = render_angles((0, 90))
    for first in (parallel, S0):
        with pytest.raises(fusion.InputError, match="as a polarizer angle image does; expected DoLP"):
            read_scene(first, crossed)


@pytest.mark.parametrize("names", [("s0/0.png", "dolp/90.png"), ("a_45.png", "pol_45.png"), ("1.png", "2.png")])
def test_frame_numbers_are_not_angles(tmp_path, names):
    assert np.array_equal(read_scene(*write_pair(tmp_path, names, (S0, DOLP))).s0, S0)


@pytest.mark.parametrize("bayer_pattern", [None, "RGGB"])
def test_mosaic_as_s0_or_dolp_raises_input_error(bayer_pattern):
    frame = render_mosaic(bayer_pattern=bayer_pattern)
    for pair, message in (
        ((S0[::-1], frame), "DoLP image: is a raw polarization mosaic"),
        ((cv2.merge([frame] * 3), DOLP), "S0 image: is a raw polarization mosaic"),
        ((frame, frame[::-1]), "are two raw polarization mosaics"),
    ):
        with pytest.raises(fusion.InputError, match=message):
            read_scene(*pair)


@pytest.mark.parametrize("bayer_pattern", [None, "RGGB"])
def test_dolp_from_bilinear_demosaicing_is_not_a_mosaic(tmp_path, bayer_pattern):
    frame = np.random.default_rng(0).poisson(render_mosaic(bayer_pattern=bayer_pattern) / 100 + 1).astype(np.uint16)
    code = polanalyser.COLOR_PolarRGB if bayer_pattern else polanalyser.COLOR_PolarMono
    stokes = polanalyser.calcStokes(polanalyser.demosaicing(frame * 64, code), np.radians([0, 45, 90, 135]))
    dolp = polanalyser.cvtStokesToDoLP(stokes[:, :, 1] if bayer_pattern else stokes)
    assert read_scene(S0, np.nan_to_num(dolp)).capture is None
    write_image(tmp_path / "a_dolp.tif", np.nan_to_num(dolp).astype(np.float32))
    with pytest.raises(fusion.InputError, match="not a polarization mosaic"):
        read_scene(tmp_path / "a_dolp.tif")


def test_swapped_pairs_raise_swapped_inputs_error(tmp_path):
    s0, dolp = (read_image(path, "example").pixels for path in list_example_files(POLARIZATION)[0])
    false_color = cv2.applyColorMap(dolp, cv2.COLORMAP_JET)[..., ::-1]
    named_paths = write_pair(tmp_path, ("a_dolp.png", "a_s0.png"), (DOLP, DOLP))
    for pair in ((dolp, s0), (dolp, s0[..., 1]), (false_color, s0), named_paths):
        with pytest.raises(SwappedInputsError, match="swapped"):
            read_scene(*pair)


def test_dolp_modality_tag_disables_content_checks(tmp_path):
    assert not read_scene(*write_pair(tmp_path, ("a.png", "a_dolp.png"), (S0[..., 1], S0))).notes


def test_real_pairs_pass_content_checks(data):
    paths = list(data.glob("polar/train/s0/*"))
    assert paths
    for path in paths:
        s0, dolp = (read_image(each, "input").pixels for each in (path, path.parents[1] / "dolp" / path.name))
        assert not read_scene(s0, dolp).notes


def test_transparent_pixels_do_not_affect_the_result():
    alpha = np.zeros_like(DOLP)
    alpha[:, :128] = 255
    results = [
        fusion.fuse_polarization(np.dstack([S0, alpha]), np.where(alpha, DOLP // 3, fill).astype(np.uint8))
        for fill in (0, 255)
    ]
    assert np.array_equal(results[0].image, results[1].image)
    assert not results[0].image[:, 128:].any()
    cropped = read_scene(S0[:, :128], DOLP[:, :128] // 3)
    assert compute_difference(results[0].scene.second[:, :128], cropped.dolp).max() <= 2


def test_mismatched_georeferences_raise_input_error(tmp_path):
    georeference = Georeference(np.array([[0.5, 0, 1000], [0, -0.5, 2000], [0, 0, 1]]), {})
    write_image(tmp_path / "s0.tif", S0, georeference=georeference)
    write_image(tmp_path / "dolp.tif", DOLP, georeference=georeference)
    write_image(tmp_path / "shifted.tif", DOLP, georeference=georeference.translate_origin(20, 0))
    for s0 in (tmp_path / "s0.tif", S0):
        assert np.allclose(read_scene(s0, tmp_path / "dolp.tif").georeference.matrix, georeference.matrix)
    with pytest.raises(fusion.InputError, match="georeferences are 20 pixels apart"):
        read_scene(tmp_path / "s0.tif", tmp_path / "shifted.tif")
