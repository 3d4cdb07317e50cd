"""Angle images as files, stacks and tiles."""

import pickle

import numpy as np
import polanalyser
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageCms

import fusion
from fusion.io.geotiff import Georeference
from fusion.io.image import read_image
from fusion.io.writing import write_image
from fusion.tasks.polarization.inputs import read_scene
from tests.images import compute_difference, generate_noise
from tests.polarization.rendering import TRUE_DOLP, compute_aolp_error, render_angle, render_angles

FRAMES = render_angles()


@pytest.fixture(scope="module")
def expected_image():
    return fusion.fuse_polarization(FRAMES).image


def write_angle_files(directory, angles, template="pol_{}.png"):
    paths = [directory / template.format(angle) for angle in angles]
    for path, frame in zip(paths, render_angles(angles), strict=True):
        write_image(path, frame)
    return paths


def tile_frames(frames):
    return np.vstack([np.hstack(frames[:2]), np.hstack(frames[2:])])


@pytest.mark.parametrize(
    ("angles", "template"),
    [
        ((0, 30, 60, 90), "pol_{}.png"),
        ((0, 60, 120), "three_{}.tif"),
        ((-45, 0, 45, 90), "cup_{}deg.png"),
        ((0, 22.5, 45, 67.5, 90, 112.5, 135, 157.5), "{}.png"),
        ((0, 45, 90), "{}/cup.png"),
    ],
)
def test_angles_are_read_from_names(tmp_path, expected_image, angles, template):
    paths = write_angle_files(tmp_path, angles, template)
    for source in (paths[::-1], tmp_path):
        result = fusion.fuse_polarization(source)
        assert compute_aolp_error(result.scene.stokes) < 0.1
        assert compute_difference(result.image, expected_image).mean() < 0.2
        assert not result.notes


@given(
    start=st.floats(-180, 180),
    steps=st.lists(st.floats(25, 60), min_size=2, max_size=6),
    dolp=st.floats(0, 1),
    aolp=st.floats(0, np.pi),
)
def test_arbitrary_angles_recover_stokes_values(start, steps, dolp, aolp):
    angles = np.cumsum([start, *steps])
    frames = [np.full((16, 16), 1 + dolp * np.cos(2 * (np.radians(angle) - aolp))) for angle in angles]
    stokes = fusion.prepare_polarization(frames, angles=angles).stokes
    expected = 2, 2 * dolp * np.cos(2 * aolp), 2 * dolp * np.sin(2 * aolp)
    assert np.allclose([stokes.s0[0, 0], stokes.s1[0, 0], stokes.s2[0, 0]], expected, atol=1e-4)


def test_noisy_angle_fit_matches_polanalyser():
    angles = 0, 20, 50, 90, 110, 160
    frames = [generate_noise(angle, 20, 24, low=100) for angle in angles]
    stokes = fusion.prepare_polarization(frames, angles=angles).stokes
    expected = polanalyser.calcStokes(frames, np.radians(angles))
    assert np.allclose(np.dstack([stokes.s0, stokes.s1, stokes.s2]), expected, atol=1e-3)


def test_numbered_frames_use_default_angles_and_add_note(tmp_path, expected_image):
    for index, frame in enumerate(FRAMES):
        write_image(tmp_path / f"img_{index + 1}.png", frame)
    result = fusion.fuse_polarization(sorted(tmp_path.iterdir()))
    assert np.array_equal(result.image, expected_image)
    assert result.scene.input_formats[1][1].describe().endswith("polarizer at 45° (assumed)")
    assert not result.notes
    result.get_view("aolp")
    assert "--angles" in result.notes[0]


@pytest.mark.parametrize(
    ("angles", "message"),
    [
        ("0,90,180,270", "at least 3 distinct angles"),
        ("0,0.8,1.6,2.4", "ill-conditioned"),
        ("0,60,120", "got 4 images, but --angles lists 3"),
        ("0,a,90,135", "must be angles in degrees"),
    ],
)
def test_invalid_angles_raise_input_error(angles, message):
    with pytest.raises(fusion.InputError, match=message):
        read_scene(FRAMES, angles=angles)


def test_degenerate_named_angles_raise_input_error(tmp_path):
    with pytest.raises(fusion.InputError, match="0,90,180 do not determine DoLP"):
        read_scene(write_angle_files(tmp_path, (0, 90, 180)))


def test_mixed_bit_depths_raise_input_error():
    first, second, third = render_angles((0, 60, 120))
    with pytest.raises(fusion.InputError, match="mixes 8-bit and 16-bit"):
        read_scene(first, second, (third >> 8).astype(np.uint8), angles="0,60,120")


def test_stacks_equal_separate_images(tmp_path, expected_image):
    tifffile.imwrite(tmp_path / "pages.tif", np.stack(FRAMES), photometric="minisblack")
    np.save(tmp_path / "first_axis.npy", np.stack(FRAMES))
    np.save(tmp_path / "last_axis.npy", np.dstack(FRAMES))
    for source in (*tmp_path.iterdir(), np.stack(FRAMES), np.dstack(FRAMES)):
        assert np.array_equal(fusion.fuse_polarization(source).image, expected_image)
    color_frames = render_angles(is_color=True)
    assert np.array_equal(read_scene(np.stack(color_frames)).s0, read_scene(color_frames).s0)


def test_nonstandard_stacks_require_angles_option(tmp_path):
    frames = render_angles((120, 0, 60))
    write_image(tmp_path / "channels.png", np.dstack(frames))
    for source in (np.stack(frames), np.dstack(frames), tmp_path / "channels.png"):
        assert compute_aolp_error(fusion.prepare_polarization(source, angles="120,0,60").stokes) < 0.1
    with pytest.raises(fusion.InputError, match=r"3 images whose polarizer angles are unknown.*--angles"):
        read_scene(np.stack(frames))
    with pytest.raises(fusion.InputError, match="contains two images"):
        read_scene(np.stack(frames[:2]))
    with pytest.raises(fusion.InputError, match=r"image 2 of .* appears orthogonal.*--angles"):
        read_scene(np.stack(render_angles((0, 90, 45, 135))))


@pytest.mark.parametrize("is_color", [False, True])
def test_tiles_require_mosaic_option_and_match_separate_images(is_color):
    frames = render_angles(is_color=is_color)
    with pytest.raises(fusion.InputError, match="quadrants correlate as four angle images; use --mosaic tiled"):
        read_scene(tile_frames(frames))
    assert np.array_equal(read_scene(tile_frames(frames), mosaic="tiled").dolp, read_scene(frames).dolp)


def test_tiles_use_mosaic_layout():
    image = tile_frames(render_angles((90, 45, 135, 0)))
    with pytest.raises(fusion.InputError, match=r"appears orthogonal.*--mosaic-layout"):
        read_scene(image, mosaic="tiled")
    scene = fusion.prepare_polarization(image, mosaic="tiled", mosaic_layout="90,45,135,0")
    assert compute_aolp_error(scene.stokes) < 0.1
    with pytest.raises(fusion.InputError, match="even width and height"):
        read_scene(image[1:], mosaic="tiled")


def write_encoded_angles(directory, suffix, encode_light, **metadata):
    paths = [directory / f"{angle:03}{suffix}" for angle in (0, 45, 90, 135)]
    for path in paths:
        levels = (encode_light(render_angle(int(path.stem), is_color=True)) * 255).round().astype(np.uint8)
        Image.fromarray(levels).save(path, quality=100, subsampling=0, **metadata)
    return paths


def compute_dolp_ratio(paths, **options):
    return np.median(fusion.prepare_polarization(paths, **options).stokes.dolp[..., 1] / TRUE_DOLP)


def test_camera_jpegs_tagged_srgb_are_linearized(tmp_path):
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.ColorSpace] = 1
    paths = write_encoded_angles(tmp_path, ".jpg", lambda light: light ** (1 / 2.2), exif=exif.tobytes())
    assert compute_dolp_ratio(paths) == pytest.approx(1, abs=0.02)
    assert compute_dolp_ratio(paths, encoding="linear") == pytest.approx(1 / 2.2, abs=0.03)
    assert not read_scene(paths).notes


def test_files_with_an_srgb_profile_are_linearized_exactly(tmp_path):
    def encode_srgb(light):
        return np.where(light < 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)

    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    paths = write_encoded_angles(tmp_path, ".png", encode_srgb, icc_profile=profile)
    assert compute_dolp_ratio(paths) == pytest.approx(1, abs=0.01)
    write_image(paths[0], read_image(paths[0], "angle").pixels)
    with pytest.raises(fusion.InputError, match="only one of them has a color profile"):
        read_scene(paths)


def test_untagged_jpegs_are_read_as_linear_with_note(tmp_path):
    paths = write_encoded_angles(tmp_path, ".jpg", lambda light: light)
    assert compute_dolp_ratio(paths) == pytest.approx(1, abs=0.05)
    assert "--encoding display" in read_scene(paths).notes[0]
    assert not read_scene(paths, encoding="linear").notes


def test_nodata_is_excluded_from_statistics_and_georeference_is_preserved(tmp_path):
    georeference = Georeference(np.array([[0.5, 0, 1000], [0, -0.5, 2000], [0, 0, 1]]), {})
    for angle, frame in zip((0, 45, 90, 135), FRAMES, strict=True):
        padded = np.pad(frame, ((0, 0), (0, 256)), constant_values=65535)
        tags = [*georeference.to_tags(), (42113, "s", 0, "65535")]
        tifffile.imwrite(tmp_path / f"{angle}.tif", padded, extratags=tags)
    result = fusion.fuse_polarization(sorted(tmp_path.iterdir()))
    unpadded = fusion.fuse_polarization(FRAMES)
    assert compute_difference(result.scene.first[:, :256], unpadded.scene.first).max() <= 2
    assert compute_difference(result.scene.second[:, :256], unpadded.scene.second).mean() < 1.5
    assert compute_difference(result.image[:, :256], unpadded.image).mean() < 2

    result.save(tmp_path / "fused.tif")
    result.scene.stokes.save(tmp_path, "scene")
    saved = read_image(tmp_path / "fused.tif", "result")
    assert saved.valid_mask[:, :256].all()
    assert not saved.valid_mask[:, 256:].any()
    for image in (saved, read_image(tmp_path / "aolp/scene.tif", "result")):
        assert np.allclose(image.georeference.matrix, georeference.matrix)


def test_result_can_be_pickled():
    result = fusion.fuse_polarization(FRAMES)
    restored = pickle.loads(pickle.dumps(result))
    assert np.array_equal(restored.views["tinted"], result.views["tinted"])
    assert np.array_equal(restored.scene.stokes.s1, result.scene.stokes.s1)


@pytest.mark.parametrize("function", [fusion.fuse_polarization, fusion.prepare_polarization])
def test_unknown_keyword_raises_input_error(function):
    with pytest.raises(fusion.InputError, match=r"unknown keyword 'layout'.*mosaic_layout"):
        function(FRAMES, layout="0,45,90,135")


def test_total_pixel_count_of_angle_images_is_limited(monkeypatch):
    monkeypatch.setattr("fusion.tasks.polarization.readers.angles._MAX_TOTAL_PIXELS", 1000)
    with pytest.raises(fusion.InputError, match=r"scene size must be at most .* got 4 images of \d+x\d+"):
        fusion.fuse_polarization(render_angles())
