"""Streams read every kind of input as the still-image functions do, and hold its format."""

import inspect
import pickle

import cv2
import numpy as np
import pytest

from fusion import Alignment, InputError, fuse_night, fuse_polarization
from fusion.video.streams import NightStream, PolarizationStream
from tests.images import build_mosaic, compute_difference, for_each_model
from tests.video.stream_frames import (
    HEIGHT,
    WIDTH,
    add_noise,
    apply_colormap,
    build_angle_images,
    convert_to_centikelvin,
    load_night_pair,
    load_polarization_pair,
)

RIG = Alignment(np.array([[1.7, 0.02, 9], [-0.02, 1.7, 8], [0, 0, 1]]), (WIDTH, HEIGHT), (80, 60), -0.05)


def add_transparent_border(image):
    alpha = np.pad(np.full((image.shape[0] - 20, image.shape[1] - 20), 255, np.uint8), 10)
    return np.dstack([image, alpha])


def convert_to_celsius_with_gap(thermal):
    temperatures = thermal / np.float32(10)
    temperatures[:20, :30] = np.nan
    return temperatures


NIGHT_CASES = {
    "8-bit": (lambda visible, thermal: (visible, thermal), {}),
    "gray": (lambda visible, thermal: (visible[..., 1], thermal), {}),
    "counts": (lambda visible, thermal: (visible, convert_to_centikelvin(thermal)), {}),
    "swapped-bytes": (lambda visible, thermal: (visible, convert_to_centikelvin(thermal).byteswap()), {}),
    "widened": (lambda visible, thermal: (visible, thermal * np.uint16(257)), {}),
    "float": (lambda visible, thermal: (visible / 255, convert_to_celsius_with_gap(thermal)), {}),
    "false-color": (lambda visible, thermal: (visible, apply_colormap(thermal)), {}),
    "black-hot": (lambda visible, thermal: (visible, convert_to_centikelvin(~thermal)), {"black_hot": True}),
    "range": (lambda visible, thermal: (visible, convert_to_centikelvin(thermal)), {"thermal_range": (28000, 30000)}),
    "linear": (lambda visible, thermal: (visible.astype(np.uint16) ** 2, thermal), {"encoding": "linear"}),
    "transparent": (lambda visible, thermal: (add_transparent_border(visible), thermal), {}),
    "rig": (lambda visible, thermal: (visible, cv2.resize(thermal, (80, 60))), {"align": RIG}),
    "options": (
        lambda visible, thermal: (visible, thermal),
        {"brightness": 1.3, "remove_cast": True, "loss_weights": {"infrared": 8}},
    ),
}


def tile_angle_images(images):
    return np.block([[images[0][..., 1], images[1][..., 1]], [images[2][..., 1], images[3][..., 1]]])


POLARIZATION_CASES = {
    "pair": (lambda s0, dolp: (s0, dolp), {}),
    "linear-pair": (lambda s0, dolp: (s0.astype(np.uint16) ** 2, dolp / np.float32(600)), {"denoise": 1.5}),
    "mono": (lambda *pair: (build_mosaic(build_angle_images(*pair), "mono"),), {}),
    "color": (lambda *pair: (build_mosaic(build_angle_images(*pair), "colour"),), {"bayer_pattern": "RGGB"}),
    "tiles": (lambda *pair: (tile_angle_images(build_angle_images(*pair)),), {"mosaic": "tiled"}),
    "stack": (lambda *pair: (np.stack(build_angle_images(*pair)),), {}),
    "list": (lambda *pair: (build_angle_images(*pair)[::-1],), {"angles": "135,90,45,0"}),
}


def assert_same_views(actual, expected):
    assert actual.settings == expected.settings
    assert list(actual.views) == list(expected.views)
    for name in expected.views:
        assert np.array_equal(actual.views[name], expected.views[name]), name
    assert actual.notes == expected.notes


@pytest.mark.parametrize(("convert", "options"), NIGHT_CASES.values(), ids=NIGHT_CASES)
def test_night_stream_without_smoothing_equals_fuse_night(convert, options):
    options = {"align": "resize"} | options
    stream = NightStream(temporal_smoothing=0, **options)
    generator = np.random.default_rng(0)
    for index in (0, 0, 1):
        frame = convert(*(add_noise(image, generator, 2) for image in load_night_pair(index)))
        actual, expected = stream.fuse_frame(*frame), fuse_night(*frame, **options)
        assert_same_views(actual, expected)
        assert np.array_equal(actual.scene.thermal_values, expected.scene.thermal_values, equal_nan=True)


@pytest.mark.parametrize(("convert", "options"), POLARIZATION_CASES.values(), ids=POLARIZATION_CASES)
def test_polarization_stream_without_smoothing_equals_fuse_polarization(convert, options):
    stream = PolarizationStream(temporal_smoothing=0, **options)
    generator = np.random.default_rng(0)
    for _ in range(3):
        frame = convert(*(add_noise(image, generator, 2) for image in load_polarization_pair()))
        assert_same_views(stream.fuse_frame(*frame), fuse_polarization(*frame, **options))


@pytest.mark.parametrize(("convert", "options"), NIGHT_CASES.values(), ids=NIGHT_CASES)
def test_repeated_night_frame_equals_the_still_image(convert, options):
    options = {"align": "resize"} | options
    frame = convert(*load_night_pair())
    stream = NightStream(**options)
    expected = fuse_night(*frame, **options)
    for index in range(10):
        assert np.array_equal(stream.fuse_frame(*frame, index / 10).image, expected.image)


@pytest.mark.parametrize(("convert", "options"), POLARIZATION_CASES.values(), ids=POLARIZATION_CASES)
def test_repeated_polarization_frame_equals_the_still_image(convert, options):
    frame = convert(*load_polarization_pair())
    stream = PolarizationStream(**options)
    expected = fuse_polarization(*frame, **options)
    for index in range(10):
        assert np.array_equal(stream.fuse_frame(*frame, timestamp=index / 10).image, expected.image)


@pytest.mark.slow
@for_each_model
@pytest.mark.parametrize("temporal_smoothing", [0, 1])
def test_every_model_gives_the_still_image(model, temporal_smoothing):
    for stream_class, fuse, frame, options in (
        (NightStream, fuse_night, load_night_pair(0, 64, 48), {"remove_cast": True}),
        (PolarizationStream, fuse_polarization, load_polarization_pair(0, 64, 48), {"denoise": 0.5}),
    ):
        stream = stream_class(model=model, temporal_smoothing=temporal_smoothing, **options)
        stream.fuse_frame(*frame)
        assert_same_views(stream.fuse_frame(*frame), fuse(*frame, model=model, **options))


@pytest.mark.parametrize(("stream_class", "fuse"), [(NightStream, fuse_night), (PolarizationStream, fuse_polarization)])
def test_streams_take_every_keyword_of_the_still_functions(stream_class, fuse):
    def get_keyword_defaults(function):
        parameters = inspect.signature(function).parameters.values()
        return {each.name: each.default for each in parameters if each.kind is each.KEYWORD_ONLY}

    assert get_keyword_defaults(stream_class) == get_keyword_defaults(fuse) | {"temporal_smoothing": 0.5}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"temporal_smoothing": 2}, "temporal_smoothing must be between 0 and 1"),
        ({"temporal_smoothing": float("nan")}, "temporal_smoothing must be between 0 and 1"),
        ({"smoothing": 1}, "NightStream: unknown keyword 'smoothing'"),
        ({"loss_weights": {"heat": 1}}, "unknown setting 'heat'"),
        ({"align": "missing.json"}, "missing.json"),
        ({"model": "best"}, "best"),
    ],
)
def test_invalid_option_raises_before_the_first_frame(options, message):
    with pytest.raises(InputError, match=message):
        NightStream(**options)


def test_results_do_not_change_when_buffers_are_reused():
    buffers = load_night_pair()
    stream = NightStream()
    generator = np.random.default_rng(0)
    results, snapshots = [], []
    for _ in range(3):
        for buffer, image in zip(buffers, load_night_pair(), strict=True):
            buffer[:] = add_noise(image, generator, 3)
        results.append(stream.fuse_frame(*buffers))
        snapshots.append(pickle.loads(pickle.dumps(results[-1])))
    for result, snapshot in zip(results, snapshots, strict=True):
        assert_same_views(result, snapshot)
    assert not np.array_equal(results[1].scene.second, results[2].scene.second)


@pytest.mark.parametrize("noise", [0, 2])
@pytest.mark.parametrize("case", ["8-bit", "counts", "swapped-bytes", "false-color", "linear", "float"])
def test_black_first_frame_does_not_determine_the_format(case, noise):
    convert, options = NIGHT_CASES[case]
    frame = convert(*load_night_pair())
    stream = NightStream(**options)
    generator = np.random.default_rng(0)
    for _ in range(2):
        planes = [add_noise(np.zeros((HEIGHT, WIDTH), np.uint8), generator, noise) for _ in frame]
        black = [np.dstack([plane] * 3) if each.ndim == 3 else plane for plane, each in zip(planes, frame, strict=True)]
        stream.fuse_frame(*(pixels.astype(each.dtype) for pixels, each in zip(black, frame, strict=True)))
    assert_same_views(stream.fuse_frame(*frame), fuse_night(*frame, **options))


@pytest.mark.parametrize("case", POLARIZATION_CASES)
def test_black_first_polarization_frame_does_not_determine_the_format(case):
    convert, options = POLARIZATION_CASES[case]
    pair = load_polarization_pair()
    stream = PolarizationStream(**options)
    assert stream.fuse_frame(*convert(*map(np.zeros_like, pair))).image.std() < 5
    assert_same_views(stream.fuse_frame(*convert(*pair)), fuse_polarization(*convert(*pair), **options))


def test_false_color_is_recognized_after_gray_frames_and_survives_a_black_one():
    visible, thermal = load_night_pair()
    stream = NightStream()
    for infrared in (np.dstack([thermal] * 3), apply_colormap(thermal), visible * 0, apply_colormap(thermal)):
        result = stream.fuse_frame(visible, infrared)
    assert result.scene.input_formats[1][1].colormap == "inferno"
    assert np.array_equal(result.scene.second, fuse_night(visible, apply_colormap(thermal)).scene.second)


def test_radiometric_jpeg_is_a_whole_frame(data):
    path = min(data.glob("camera/flir-rjpeg-with-photo/*.jpg"))
    stream = NightStream()
    stream.fuse_frame(path)
    assert_same_views(stream.fuse_frame(path), fuse_night(path))


def test_bit_depth_only_grows():
    visible, thermal = load_night_pair()
    stream = NightStream()

    def get_white_level(factor):
        for _ in range(10):
            result = stream.fuse_frame(visible * np.uint16(factor) + 1, thermal)
        return result.scene.input_formats[0][1].white_level

    assert [get_white_level(factor) for factor in (3, 15, 3)] == [1023, 4095, 4095]


def test_changed_size_or_dtype_starts_a_new_stream():
    stream = NightStream()
    visible, thermal = load_night_pair()
    for frame in ((visible, thermal), load_night_pair(0, 96, 64), (visible, convert_to_centikelvin(thermal))):
        assert_same_views(stream.fuse_frame(*frame), fuse_night(*frame))


@pytest.mark.parametrize("timestamp", [float("nan"), float("inf"), "1.5"])
def test_invalid_timestamp_raises_and_keeps_the_state(timestamp):
    visible, thermal = load_night_pair()
    streams = NightStream(), NightStream()
    for stream in streams:
        stream.fuse_frame(visible, thermal, 0)
    with pytest.raises(InputError, match="timestamp must be a finite number"):
        streams[0].fuse_frame(~visible, thermal, timestamp)
    assert_same_views(*(stream.fuse_frame(visible | 1, thermal, 0.04) for stream in streams))


def test_earlier_timestamp_is_a_cut():
    visible, thermal = load_night_pair()
    noisy = add_noise(visible, np.random.default_rng(0), 2)
    expected = fuse_night(noisy, thermal).image
    for timestamp, is_cut in ((10.04, False), (10, False), (9, True)):
        stream = NightStream()
        stream.fuse_frame(visible, thermal, 10)
        assert (compute_difference(stream.fuse_frame(noisy, thermal, timestamp).image, expected).max() == 0) == is_cut
