"""An object above a stream's thermal range keeps its detail, and changes only its surroundings."""

import numpy as np
import pytest

from fusion import fuse_night
from fusion.ops.exposure import rescale_to_uint8
from fusion.video.streams import NightStream
from fusion.video.thermal_highlights import compress_highlights
from tests.video.stream_frames import load_night_pair

PERSON = np.s_[20:60, 20:36]
CONVERSIONS = {
    "centikelvin": (lambda celsius: (27315 + 100 * celsius).round().astype(np.uint16), {}),
    "float": (lambda celsius: celsius.astype(np.float32), {}),
    "black-hot": (lambda celsius: (9000 - 100 * celsius).round().astype(np.uint16), {"black_hot": True}),
}


def build_cold_view(contrast):
    """Return a visible image, and temperatures from 5 °C to `contrast` more, without and with a striped person."""
    visible, thermal = load_night_pair()
    empty = 5 + contrast * np.minimum(thermal / np.percentile(thermal, 95), 1)
    occupied = empty.copy()
    occupied[PERSON] = np.repeat([33, 24, 28, 20], 10)[:, None]
    return visible, empty, occupied


@pytest.mark.parametrize("contrast", [1, 10])
@pytest.mark.parametrize("conversion", CONVERSIONS)
def test_person_in_a_colder_view_keeps_detail(conversion, contrast):
    convert, options = CONVERSIONS[conversion]
    visible, empty, occupied = build_cold_view(contrast)
    stream = NightStream(align="resize", **options)
    before = stream.fuse_frame(visible, convert(empty), 0)
    for timestamp in (0.03, 1, 2, 3, 60):
        result = stream.fuse_frame(visible, convert(occupied), timestamp)
        face, coat, hands, legs = result.scene.second[PERSON][5::10, 8].astype(int)
        assert face - 5 > hands > coat + 5 > legs + 10 > 190
        assert np.array_equal(result.scene.second[:, 50:], before.scene.second[:, 50:])
        assert abs(result.image[90:, 100:].mean() - before.image[90:, 100:].mean()) <= 1


@pytest.mark.parametrize("black_hot", [False, True])
def test_person_in_an_8_bit_view_with_few_levels_keeps_detail(black_hot):
    visible, *temperatures = build_cold_view(3)
    empty, occupied = ((8 * each - 20).round().astype(np.uint8) ^ np.uint8(255 * black_hot) for each in temperatures)
    stream = NightStream(align="resize", black_hot=black_hot)
    before = stream.fuse_frame(visible, empty, 0)
    for timestamp in (0.03, 1, 2, 3, 60):
        scene = stream.fuse_frame(visible, occupied, timestamp).scene
        stretched = rescale_to_uint8(scene.second, *scene.frame_statistics.thermal_range)
        face, coat, hands, legs = stretched[PERSON][5::10, 8].astype(int)
        assert face - 5 > hands > coat + 5 > legs + 10 > 190
        assert np.array_equal(scene.second[:, 50:], before.scene.second[:, 50:])


def test_person_who_touches_a_hot_object_stays_bright():
    _, _, values = build_cold_view(10)
    values[60:70, 20:36] = 300
    values = values.astype(np.float32)
    compressed = compress_highlights(rescale_to_uint8(values, 5, 15), values, (5, 15), (0, 255))
    assert compressed[20:30, 20:36].min() > 190


@pytest.mark.parametrize("options", [{"temporal_smoothing": 0}, {"thermal_range": (5, 15)}])
def test_range_that_is_not_held_has_no_shoulder(options):
    visible, empty, occupied = (each.astype(np.float32) if each.ndim == 2 else each for each in build_cold_view(10))
    stream = NightStream(align="resize", **options)
    stream.fuse_frame(visible, empty)
    expected = fuse_night(visible, occupied, align="resize", thermal_range=options.get("thermal_range"))
    assert np.array_equal(stream.fuse_frame(visible, occupied).scene.second, expected.scene.second)


@pytest.mark.parametrize("seed", range(10))
def test_shoulder_only_darkens_highlights_near_the_object(seed):
    generator = np.random.default_rng(seed)
    values = generator.uniform(0, 100, generator.integers(80, 400, 2)).astype(np.float32)
    values[generator.random(values.shape) < 0.01] = np.nan
    values[: len(values) // 8, : values.shape[1] // 8] = generator.uniform(150, 5000)
    plane = rescale_to_uint8(values, 0, 100)
    compressed = compress_highlights(plane, values, (0, 100), (0, 255))
    assert (compressed < plane).any()
    assert (compressed <= plane).all()
    assert (compressed >= np.minimum(plane, 153)).all()
    assert np.array_equal(compressed[len(plane) // 2 :], plane[len(plane) // 2 :])
