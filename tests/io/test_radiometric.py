"""FLIR and DJI radiometric JPEG files."""

import cv2
import flyr
import numpy as np
import pytest
from PIL import Image

import fusion
from fusion.errors import SwappedInputsError
from fusion.io.decoded import apply_orientation, compute_orientation_matrix
from fusion.io.image import read_image
from fusion.registration.geometry import Transform, compute_corner_distance
from fusion.registry import NIGHT
from tests.images import compute_correlation, compute_difference, load_small_pair, read_pixels
from tests.io.radiometric_files import build_dji_jpeg, build_flir_jpeg, convert_to_counts

VISIBLE, THERMAL = load_small_pair(NIGHT, 160, 120)
CELSIUS = 10 + THERMAL / 10
COUNTS = convert_to_counts(CELSIUS)
RENDERING = cv2.applyColorMap(THERMAL, cv2.COLORMAP_JET)


@pytest.fixture
def save_jpeg(tmp_path):
    def write_file(data):
        (tmp_path / "camera.jpg").write_bytes(data)
        return tmp_path / "camera.jpg"

    return write_file


@pytest.mark.parametrize("codec", ["raw", "PNG", "swapped PNG", "JPEG-LS"])
@pytest.mark.parametrize(("order", "index_order"), ["<>", ">>", "<<"])
def test_flir_temperatures_decode_in_every_encoding(save_jpeg, codec, order, index_order):
    path = save_jpeg(build_flir_jpeg(COUNTS, RENDERING, codec=codec, order=order, index_order=index_order))
    scene = fusion.prepare_night(VISIBLE, path)
    assert scene.thermal_unit == "°C"
    assert np.abs(scene.temperatures - CELSIUS).max() < 0.01


@pytest.mark.parametrize("codec", ["PNG", "swapped PNG"])
def test_flir_byte_order_is_detected_for_one_degree_range(save_jpeg, codec):
    celsius = 24.4 + THERMAL / 255
    path = save_jpeg(build_flir_jpeg(convert_to_counts(celsius), RENDERING, codec=codec))
    assert np.abs(read_pixels(path) - celsius).max() < 0.01


@pytest.mark.parametrize("visible_codec", ["JPEG", "PNG"])
def test_flir_embedded_image_decodes_to_rgb(save_jpeg, visible_codec):
    path = save_jpeg(build_flir_jpeg(COUNTS, RENDERING, VISIBLE, visible_codec=visible_codec))
    assert compute_difference(fusion.fuse_night(path).views["visible"], VISIBLE).mean() < 1.5


@pytest.mark.parametrize("orientation", [1, 3, 6, 8])
@pytest.mark.parametrize("is_tagged", [False, True])
def test_flir_records_are_rotated_like_the_rendering(save_jpeg, orientation, is_tagged):
    rendering = RENDERING if is_tagged else np.ascontiguousarray(apply_orientation(RENDERING, orientation))
    path = save_jpeg(build_flir_jpeg(COUNTS, rendering, VISIBLE, orientation=orientation if is_tagged else 1))
    result = fusion.fuse_night(path)
    assert np.abs(result.scene.temperatures - apply_orientation(CELSIUS, orientation)).max() < 0.01
    assert compute_difference(result.views["visible"], apply_orientation(VISIBLE, orientation)).mean() < 1.5


@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_matrix_matches_pixels(orientation):
    image = np.zeros((10, 20))
    image[2, 5] = 1
    rotated = apply_orientation(image, orientation)
    expected = ((np.argwhere(rotated)[0] + 0.5) / rotated.shape)[::-1]
    assert np.allclose(compute_orientation_matrix(orientation) @ [5.5 / 20, 2.5 / 10, 1], [*expected, 1])


def test_pil_image_preserves_radiometric_data(save_jpeg):
    path = save_jpeg(build_flir_jpeg(COUNTS, RENDERING, VISIBLE))
    assert np.array_equal(fusion.fuse_night(Image.open(path)).image, fusion.fuse_night(path).image)


def test_corrupt_flir_record_chains_its_cause(save_jpeg):
    path = save_jpeg(build_flir_jpeg(COUNTS, RENDERING, codec="PNG").replace(b"IDAT", b"IDAX"))
    with pytest.raises(fusion.InputError, match="radiometric data is corrupt") as error:
        read_pixels(path)
    assert error.value.__cause__ is not None


def test_flir_file_without_embedded_image_cannot_be_the_visible_input(save_jpeg):
    path = save_jpeg(build_flir_jpeg(COUNTS, RENDERING))
    with pytest.raises(SwappedInputsError):
        fusion.fuse_night(path, VISIBLE)


@pytest.mark.parametrize("rendering", [255 - THERMAL, RENDERING, VISIBLE], ids=["black-hot", "rainbow", "unknown"])
@pytest.mark.parametrize("black_hot", [False, True])
def test_dji_counts_replace_any_rendering(save_jpeg, rendering, black_hot):
    result = fusion.fuse_night(VISIBLE, save_jpeg(build_dji_jpeg(COUNTS, rendering)), black_hot=black_hot)
    assert np.array_equal(result.scene.thermal_values, COUNTS)
    assert (result.scene.thermal_unit, result.scene.temperatures) == ("counts", None)
    assert compute_correlation(result.views["infrared"], THERMAL) > 0.99


@pytest.mark.parametrize("marker", [0xE3, 0xE4])
def test_dji_counts_decode_with_upscaled_rendering(save_jpeg, marker):
    counts = cv2.resize(COUNTS, (640, 512))
    assert np.array_equal(
        read_pixels(save_jpeg(build_dji_jpeg(counts, cv2.resize(THERMAL, (1280, 1024)), marker))), counts
    )


def test_dji_thermal_range_error_names_unit(save_jpeg):
    with pytest.raises(fusion.InputError, match=rf"values are {COUNTS.min()} to {COUNTS.max()} counts"):
        fusion.fuse_night(VISIBLE, save_jpeg(build_dji_jpeg(COUNTS, THERMAL)), thermal_range=(10, 40))


def test_real_flir_temperatures_match_flyr(data):
    paths = list(data.glob("camera/flir*/*"))
    assert len(paths) == 3
    for path in paths:
        assert np.abs(read_pixels(path) - flyr.unpack(str(path)).celsius).max() < 0.001
    spot = read_pixels(data / "camera/flir-rjpeg-no-photo/FLIR_E40.jpg")[59:61, 79:81]
    assert spot.mean() == pytest.approx(20.9, abs=0.2)  # The reading in its rendering.


def test_real_flir_alignment_matches_embedded_alignment(data):
    for path in (data / "camera/flir-rjpeg-with-photo").iterdir():
        result = fusion.fuse_night(path)
        assert all(edge.mean() > 20 for edge in (result.image[[0, -1]], result.image[:, [0, -1]]))
        camera = Transform(read_image(path, "infrared").embedded_alignment)
        assert compute_corner_distance(result.scene.alignment.transform, camera) < 0.02
        assert bool(result.notes) == (path.stem == "FLIR_AX8")  # Its 80 x 60 pixels allow no confident match.
        assert np.array_equal(fusion.fuse_night(path, path).image, result.image)
        ranged = fusion.prepare_night(path, thermal_range=(60, 100))
        assert np.array_equal(ranged.alignment.matrix, result.scene.alignment.matrix)
