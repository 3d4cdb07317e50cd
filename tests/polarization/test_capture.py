"""Stokes parameters and fusion from four angle images and from mosaics."""

import cv2
import numpy as np
import polanalyser
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

import fusion
from fusion.io.angle_names import STANDARD_ANGLES as ANGLES
from fusion.io.image import read_image
from fusion.io.writing import write_image
from fusion.ops.color import rgb_to_gray
from fusion.registry import NIGHT, POLARIZATION
from fusion.sensors import _stokes_kernels as stokes_kernels
from fusion.sensors.demosaic import demosaic
from fusion.sensors.mosaic_detection import detect_mosaic
from fusion.sensors.mosaic_geometry import MosaicGeometry
from fusion.tasks.polarization.inputs import read_scene
from tests.images import (
    apply_malus_law,
    build_mosaic,
    compute_difference,
    for_each_model,
    generate_noise,
    load_small_pair,
)

S0, DOLP = load_small_pair(POLARIZATION, 400, 300)
ANGLE_IMAGES = [x.astype(np.uint16) for x in apply_malus_law((S0 / 255) ** 2.2 * 4000, DOLP[..., None] / 400, 0.5)]
GEOMETRIES = {"mono": MosaicGeometry(), "colour": MosaicGeometry(bayer_pattern="RGGB")}
for_each_sensor_type = pytest.mark.parametrize("sensor_type", GEOMETRIES)


def compute_polanalyser_stokes(raw, sensor_type):
    images = polanalyser.demosaicing(
        raw, polanalyser.COLOR_PolarRGB if sensor_type == "colour" else polanalyser.COLOR_PolarMono
    )
    stokes = polanalyser.calcStokes(images, np.radians(ANGLES))
    return stokes[..., ::-1, :] if sensor_type == "colour" else stokes


@pytest.mark.parametrize("input_form", ["angles", *GEOMETRIES])
@given(intensity=st.floats(0.01, 6e4), degree=st.floats(0.02, 1), angle=st.floats(0.01, 3.13), extra=st.integers(0, 3))
def test_stokes_parameters_invert_malus_law(input_form, intensity, degree, angle, extra):
    s0 = np.full((16 + extra, 20 - extra, 3), intensity) * ((1, 0.6, 0.3) if input_form != "mono" else 1)
    images = apply_malus_law(s0, degree, angle)
    arguments = (
        {"s0": images} if input_form == "angles" else {"s0": build_mosaic(images, input_form), "mosaic": input_form}
    )
    stokes = fusion.prepare_polarization(**arguments).stokes
    assert np.allclose(np.atleast_3d(stokes.s0), s0, rtol=1e-3)
    assert np.allclose(stokes.dolp, degree, atol=1e-3)
    assert np.allclose(stokes.aolp, angle, atol=5e-3)


def test_saved_stokes_parameters_match_polanalyser(tmp_path):
    images = [generate_noise(seed, 20, 24, 3, low=100) for seed in range(4)]
    reference = polanalyser.calcStokes(images, np.radians(ANGLES))
    fusion.fuse_polarization(*images).scene.stokes.save(tmp_path, "x")
    actual = {
        component: tifffile.imread(tmp_path / component / "x.tif") for component in ("s0", "s1", "s2", "dolp", "aolp")
    }
    assert np.allclose(np.stack([actual[component] for component in ("s0", "s1", "s2")], -1), reference, atol=1e-3)
    assert np.allclose(actual["dolp"], polanalyser.cvtStokesToDoLP(reference), atol=1e-5)
    assert np.allclose(np.exp(2j * actual["aolp"]), np.exp(2j * polanalyser.cvtStokesToAoLP(reference)), atol=1e-4)


@for_each_sensor_type
@pytest.mark.parametrize("slope", [0, 0.1, 1, 40])
def test_unpolarized_edge_has_low_false_dolp(sensor_type, slope):
    ys, xs = np.indices((256, 256)) - 129
    intensity = cv2.resize(
        np.where(xs > slope * ys, 3000, 300).astype(np.uint16), (64, 64), interpolation=cv2.INTER_AREA
    )
    raw = build_mosaic([cv2.merge([intensity] * 3)] * 4, sensor_type)
    actual = demosaic(raw, GEOMETRIES[sensor_type]).dolp
    reference = polanalyser.cvtStokesToDoLP(compute_polanalyser_stokes(raw, sensor_type))
    assert actual[4:-4, 4:-4].mean() < 0.15 * reference[4:-4, 4:-4].mean()


@for_each_sensor_type
def test_detected_mosaic_matches_fusion_of_angle_images(sensor_type):
    raw = build_mosaic(ANGLE_IMAGES, sensor_type)
    assert detect_mosaic(raw).geometry == GEOMETRIES[sensor_type]
    expected = fusion.fuse_polarization([x if sensor_type == "colour" else x[..., 1] for x in ANGLE_IMAGES]).image
    blurred = (cv2.blur(x, (9, 9)) for x in (fusion.fuse_polarization(raw).image, expected))
    assert compute_difference(*blurred).mean() < (8 if sensor_type == "colour" else 5)
    assert np.array_equal(fusion.fuse_polarization(cv2.merge([raw] * 3)).image, fusion.fuse_polarization(raw).image)


@for_each_sensor_type
@pytest.mark.parametrize("rows", [slice(0, 8), slice(64, 128), slice(288, 299)])
def test_strip_results_match_full_frame(sensor_type, rows):
    capture = read_scene(build_mosaic(ANGLE_IMAGES, sensor_type)[:299, :397] + 1, mosaic=sensor_type).capture
    full_frame = demosaic(capture.frames[0], capture.geometry)
    assert np.allclose(capture.compute_stokes(299, 397).s1, full_frame.s1)
    s0 = np.zeros_like(full_frame.s0)
    vectors = np.zeros((299, 397, 2), np.int16)
    capture.compute_rows(rows, s0, vectors)
    expected = np.dstack(
        [rgb_to_gray(component) / rgb_to_gray(full_frame.s0) for component in (full_frame.s1, full_frame.s2)]
    )
    assert np.allclose(s0[rows], full_frame.s0[rows])
    assert np.allclose(vectors[rows] / stokes_kernels.FIXED_POINT_ONE, expected[rows].clip(-1, 1), atol=1e-3)


@given(st.integers(1, 40), st.integers(1, 90), st.sampled_from([2, 30000]))
def test_median_filter_matches_opencv(height, width, max_magnitude):
    plane = np.random.default_rng(0).integers(-max_magnitude, max_magnitude, (height + 4, width + 4), np.int16)
    actual = np.empty_like(plane)
    stokes_kernels.apply_median_filter(plane, actual)
    assert np.array_equal(actual, cv2.medianBlur(plane, 5))


def test_non_mosaic_image_raises_input_error():
    visible = load_small_pair(NIGHT, 400, 300)[0]
    ys, xs = np.indices((300, 400))
    compressed = cv2.imdecode(cv2.imencode(".jpg", visible, [cv2.IMWRITE_JPEG_QUALITY, 20])[1], cv2.IMREAD_GRAYSCALE)
    bayer = (visible * (0.5, 1, 0.4))[ys, xs, ys % 2 + xs % 2]
    for image in (visible, visible[..., 1], compressed, bayer, generate_noise(0, 300, 400), np.zeros((16, 16))):
        with pytest.raises(fusion.InputError, match="not a polarization mosaic"):
            fusion.fuse_polarization(image)


@pytest.mark.slow
@for_each_model
def test_unordered_files_and_directory_produce_same_image(tmp_path, model):
    images = [(x[:96, :128] >> 4).astype(np.uint8) for x in ANGLE_IMAGES]
    for angle, image in zip(ANGLES, images, strict=True):
        write_image(tmp_path / f"cup_{angle}.png", image)
    write_image(tmp_path / "preview.png", S0)
    expected = fusion.fuse_polarization(*images, model=model).image
    for input_form in (sorted(tmp_path.glob("cup*")), tmp_path):
        assert np.array_equal(fusion.fuse_polarization(input_form, model=model).image, expected)


def test_inconsistent_angle_images_raise_input_error(tmp_path):
    for name, image in zip("acbd", ANGLE_IMAGES, strict=True):
        write_image(tmp_path / f"{name}.png", image)
    with pytest.raises(fusion.InputError, match=r"b\.png: appears orthogonal to"):
        fusion.fuse_polarization(*sorted(tmp_path.iterdir()))
    with pytest.raises(fusion.InputError, match=r"135° image is 400x299 .* must have the same size"):
        fusion.fuse_polarization(*ANGLE_IMAGES[:3], ANGLE_IMAGES[3][1:])
    with pytest.raises(fusion.InputError, match="appears orthogonal"):
        fusion.fuse_polarization([ANGLE_IMAGES[n] for n in (0, 3, 1, 2)])
    with pytest.raises(fusion.InputError, match=r"violate Malus's law|appears orthogonal"):
        fusion.fuse_polarization(*ANGLE_IMAGES[:3], (ANGLE_IMAGES[3] >> 4).astype(np.uint8))
    with pytest.raises(fusion.InputError, match="got 3 images"):
        fusion.fuse_polarization(*ANGLE_IMAGES[:3])


def test_encoding_option_linearizes_angle_images():
    images = [x ** (1 / 2.2) for x in apply_malus_law(np.full((20, 20), 0.8), 0.4, 1)]
    assert np.allclose(fusion.prepare_polarization(images, encoding="display").stokes.dolp, 0.4, atol=1e-4)
    white = [np.full((20, 20), 4095, np.uint16)] * 4
    assert np.allclose(fusion.prepare_polarization(white, encoding="12-bit").stokes.s0, 2 * 4095)


@pytest.mark.parametrize("value", [0, 255])
@pytest.mark.filterwarnings("error")
def test_uniform_frames_produce_uniform_image(value):
    uniform = np.full((32, 32), value, np.uint8)
    for result in (fusion.fuse_polarization([uniform] * 4), fusion.fuse_polarization(uniform, mosaic="colour")):
        assert np.ptp(result.image) <= 1
        assert not result.scene.stokes.dolp.any()


@pytest.mark.parametrize(("degrees", "channel"), [(0, 0), (60, 1), (120, 2)])
def test_aolp_hue_matches_legend(degrees, channel):
    scene = fusion.prepare_polarization(apply_malus_law(np.full((780, 1000), 0.5), 0.5, np.radians(degrees)))
    views = scene.fuse().views
    assert compute_difference(views["aolp"][400, 400], 255 * np.eye(3)[channel]).max() < 8
    assert views["tinted"][400, 400].argmax() == channel
    legend_angle = np.radians(degrees + 2)
    legend_color = views["aolp"][round(91 - 45 * np.sin(legend_angle)), round(890 + 45 * np.cos(legend_angle))]
    assert compute_difference(legend_color, views["aolp"][400, 400]).max() < 40
    assert scene.preview(300).fuse().views["aolp"][-1, -1].argmax() == channel


@pytest.mark.parametrize("encode", [lambda x: x.astype(np.float32), lambda x: (x * 65535).round().astype(np.uint16)])
def test_dolp_normalization_is_independent_of_dtype(encode):
    dolp = DOLP / 255 * 0.2
    assert compute_difference(fusion.prepare_polarization(S0, encode(dolp)).second, dolp * 4 * 255).max() <= 1


@pytest.mark.slow
def test_real_mosaics_match_polanalyser_in_smooth_regions(data):
    paths = list(data.glob("polar/raw/*mosaic*/raw.png"))
    assert paths
    for path in paths:
        raw = read_image(path, "mosaic").pixels[:1024, :1024]
        sensor_type = path.parent.name.split("-")[0]
        assert detect_mosaic(raw).geometry == GEOMETRIES[sensor_type]
        raw = raw * np.uint16(257 if raw.dtype == np.uint8 else 1)  # polanalyser rounds to the frame's type.
        actual = demosaic(raw, GEOMETRIES[sensor_type])
        reference = compute_polanalyser_stokes(raw, sensor_type).astype(np.float32)
        for index, component in enumerate((actual.s0, actual.s1, actual.s2)):
            error = cv2.blur(component - reference[..., index], (16, 16))
            assert np.median(np.abs(error) / cv2.blur(actual.s0, (16, 16))) < (
                0.015 if sensor_type == "colour" else 0.003
            )


@pytest.mark.parametrize("fill", [np.nan, np.inf, 3e38])
@pytest.mark.filterwarnings("error")
def test_fill_values_are_treated_as_zero_intensity(fill):
    def fuse_with_fill_value(value):
        images = [x.astype(np.float32) for x in ANGLE_IMAGES]
        for image in images:
            image[:8, :8] = value
        return [fusion.fuse_polarization(input_form).image for input_form in (images, build_mosaic(images, "colour"))]

    assert all(map(np.array_equal, fuse_with_fill_value(fill), fuse_with_fill_value(0)))


@pytest.mark.parametrize("full_scale", [4095, 65535])
def test_explicit_bit_depth_applies_to_dolp_within_its_range(full_scale):
    dolp = DOLP / 255 * 0.2
    scene = fusion.prepare_polarization(S0, (dolp * full_scale).round().astype(np.uint16), encoding="12-bit")
    assert compute_difference(scene.second, dolp * 4 * 255).max() <= 1


@for_each_sensor_type
def test_negative_mosaic_values_are_clipped(sensor_type):
    raw = build_mosaic(ANGLE_IMAGES, sensor_type) - np.float32(200)
    assert np.array_equal(*(demosaic(x, GEOMETRIES[sensor_type]).s1 for x in (raw, raw.clip(0))))
