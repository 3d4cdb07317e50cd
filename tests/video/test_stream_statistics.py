"""A stream's statistics ignore local changes, follow global ones in seconds, and reset at a cut."""

import gc
import tracemalloc

import cv2
import numpy as np
import pytest

from fusion import fuse_night, fuse_polarization
from fusion.ops.exposure import estimate_gain
from fusion.video.streams import NightStream, PolarizationStream
from tests.images import build_mosaic, compute_difference, for_each_model
from tests.video.stream_frames import (
    add_headlight,
    add_hot_object,
    add_noise,
    build_angle_images,
    compute_distant_level,
    convert_to_centikelvin,
    draw_corner_disk,
    load_night_pair,
    load_polarization_pair,
    load_training_pairs,
)

ENTRY_TIMESTAMPS = [*np.arange(10) / 30, *range(1, 9), *range(100, 1000, 100)]
"""An object enters during the first 10 frames, and then stays for a quarter of an hour."""


def assert_distant_patch_is_stable(stream, build_frame, timestamps=ENTRY_TIMESTAMPS):
    """Fuse `build_frame(progress)` while `progress` rises from 0 to 1 and stays there."""
    frames = (build_frame(index / 6) for index in range(len(timestamps)))
    levels = [
        compute_distant_level(stream.fuse_frame(*frame, timestamp=timestamp).image)
        for frame, timestamp in zip(frames, timestamps, strict=True)
    ]
    assert abs(np.diff(levels)).max() <= 1
    assert np.ptp(levels) <= 5


def assert_night_objects_are_local(visible, thermal, **options):
    counts = convert_to_centikelvin(thermal)
    generator = np.random.default_rng(0)
    for build_frame in (
        lambda progress: (add_noise(visible, generator, 1), add_noise(add_hot_object(counts, progress), generator, 5)),
        lambda progress: (add_noise(add_headlight(visible, progress), generator, 1), add_noise(counts, generator, 5)),
    ):
        assert_distant_patch_is_stable(NightStream(align="resize", **options), build_frame)


def fuse_clip(stream, frames, frame_rate):
    """Return the result of each of `frames`."""
    return [stream.fuse_frame(*frame, timestamp=index / frame_rate) for index, frame in enumerate(frames)]


def scale_brightness(image, factor):
    return cv2.convertScaleAbs(image, alpha=factor)


@pytest.mark.slow
@for_each_model
def test_hot_object_and_headlight_do_not_change_a_distant_patch(model):
    assert_night_objects_are_local(*load_night_pair(0, *((160, 120) if model == "paper" else (320, 240))), model=model)


def test_hot_object_and_headlight_in_training_pairs(data):
    for visible, thermal in load_training_pairs(data):
        assert_night_objects_are_local(visible, thermal)


def test_hot_object_and_headlight_change_a_still_image():
    visible, thermal = load_night_pair(0, 320, 240)
    counts = convert_to_centikelvin(thermal)
    before = fuse_night(visible, counts).image
    for frame in ((visible, add_hot_object(counts, 1)), (add_headlight(visible, 1), counts)):
        assert compute_difference(fuse_night(*frame).image, before)[120:, 160:].max() > 5


@pytest.mark.parametrize("is_leaving", [False, True])
def test_sudden_wide_glow_is_neither_a_cut_nor_a_global_change(is_leaving):
    visible, thermal = load_night_pair(1)
    glow = 255 * draw_corner_disk(visible.shape, 1, 0.08, 0.23)[..., None]
    lit = (visible + glow).clip(0, 255).round().astype(np.uint8)
    assert (lit != visible).mean() > 0.6
    stream = NightStream()
    frames = [(lit if (index > 1) != is_leaving else visible, thermal) for index in range(12)]
    assert len({str(result.scene.frame_statistics) for result in fuse_clip(stream, frames, 1)}) == 1


def test_headlight_does_not_change_a_linear_visible_image():
    visible, thermal = load_night_pair(0, 320, 240)
    linear = (visible.astype(np.uint16) ** 2) // 16

    def build_frame(progress):
        return np.dstack([add_hot_object(channel, progress) for channel in cv2.split(linear)]), thermal

    assert_distant_patch_is_stable(NightStream(encoding="linear"), build_frame)


@pytest.mark.parametrize("is_mosaic", [False, True])
def test_polarized_glint_does_not_change_a_distant_patch(is_mosaic):
    s0, dolp = load_polarization_pair(0, 320, 240)
    s0, dolp = s0 // 2, dolp // 3

    def build_frame(progress):
        s0_with_glint, dolp_with_glint = add_headlight(s0, progress), add_headlight(dolp, progress)
        if is_mosaic:
            return (build_mosaic(build_angle_images(s0_with_glint, dolp_with_glint), "mono"),)
        return s0_with_glint.astype(np.uint16) ** 2, dolp_with_glint

    assert_distant_patch_is_stable(PolarizationStream(), build_frame)
    before, after = (compute_distant_level(fuse_polarization(*build_frame(progress)).image) for progress in (0, 1))
    assert abs(after - before) > 5


@pytest.mark.parametrize("black_hot", [False, True])
@pytest.mark.parametrize("pan_step", [0, 3])
@pytest.mark.parametrize("entry_index", [-10, 3])
def test_people_stand_out_beside_a_hot_object(entry_index, pan_step, black_hot):
    visible, thermal = load_night_pair(0, 240, 180)
    stream = NightStream(align="resize", black_hot=black_hot)
    for index in range(20):
        shifted_visible, shifted_thermal = (np.roll(image, index * pan_step, 1) for image in (visible, thermal))
        counts = convert_to_centikelvin(shifted_thermal)
        with_object = add_hot_object(counts, (index - entry_index) / 4)
        result = stream.fuse_frame(shifted_visible, ~with_object if black_hot else with_object, index / 2)
    expected = fuse_night(shifted_visible, counts, align="resize")
    is_person = shifted_thermal >= np.percentile(shifted_thermal, 99)
    assert compute_difference(result.image, expected.image)[is_person].mean() < 5
    assert compute_difference(result.scene.second, expected.scene.second)[60:].mean() < 3


@pytest.mark.parametrize("has_objects", [False, True])
def test_dusk_and_thermal_drift_are_followed(has_objects):
    visible, thermal = load_night_pair()
    visible = scale_brightness(visible, 3)
    generator = np.random.default_rng(0)
    stream = NightStream()
    for index in range(100):
        progress = min(index / 80, 1)
        frame = scale_brightness(visible, 1 - 0.6 * progress), convert_to_centikelvin(thermal * (1 - progress / 4))
        frame = frame[0], add_noise(frame[1] - round(1500 * progress), generator, 20)
        result = stream.fuse_frame(frame[0], add_hot_object(frame[1], has_objects * index / 4), index / 2)
    expected = fuse_night(*frame).scene
    assert result.scene.frame_statistics.gain == pytest.approx(
        expected.estimate_statistics(result.settings)["gain"], 0.05
    )
    assert compute_difference(result.scene.second, expected.second)[40:].mean() < 5


def test_statistics_adapt_in_seconds_at_any_frame_rate():
    _, thermal = load_night_pair()
    before = np.broadcast_to(np.linspace(40, 100, len(thermal)).astype(np.uint8)[:, None], thermal.shape)
    after = before + 2
    first_gain, last_gain = (estimate_gain(each) for each in (before, after))
    fractions = []
    for frame_rate in (15, 60):
        frames = [(before, thermal)] + [(after, thermal)] * 2 * frame_rate
        gains = [result.scene.frame_statistics.gain for result in fuse_clip(NightStream(), frames, frame_rate)]
        assert abs(np.diff(gains)).max() < 0.06 * abs(last_gain - first_gain)
        fractions.append((gains[-1] - first_gain) / (last_gain - first_gain))
    assert fractions == pytest.approx([1 - np.exp(-1.75 / 1.5)] * 2, abs=0.1)
    assert abs(fractions[0] - fractions[1]) < 0.03


@pytest.mark.parametrize("convert", [np.asarray, convert_to_centikelvin])
def test_cut_resets_everything(convert):
    generator = np.random.default_rng(0)
    first_clip, second_clip = (
        [(add_noise(visible, generator, 2), add_noise(convert(thermal), generator, 2)) for _ in range(5)]
        for visible, thermal in (load_night_pair(0), load_night_pair(1))
    )
    actual = fuse_clip(NightStream(align="resize"), first_clip + second_clip, 32)[5:]
    for result, expected in zip(actual, fuse_clip(NightStream(align="resize"), second_clip, 32), strict=True):
        assert np.array_equal(result.image, expected.image)


def test_polarization_cut_resets_everything():
    first, second = ((build_mosaic(build_angle_images(*load_polarization_pair(index)), "mono"),) for index in (0, 1))
    result = fuse_clip(PolarizationStream(), [first, first, second], 30)[-1]
    assert np.array_equal(result.image, fuse_polarization(*second).image)


def test_lights_on_and_a_single_black_frame_are_cuts():
    visible, thermal = load_night_pair()
    for brightnesses in ([1, 1, 4], [4, 4, 0, 4]):
        frames = [(scale_brightness(visible, brightness), thermal) for brightness in brightnesses]
        assert np.array_equal(fuse_clip(NightStream(), frames, 30)[-1].image, fuse_night(*frames[-1]).image)


def test_reset_equals_a_new_stream():
    visible, thermal = load_night_pair()
    stream = NightStream()
    stream.fuse_frame(visible, thermal, 0)
    stream.reset()
    assert np.array_equal(stream.fuse_frame(visible | 1, thermal, 0.04).image, fuse_night(visible | 1, thermal).image)


@pytest.mark.parametrize("shutter", ["frozen", "uniform", "zeros"])
def test_shutter_and_recalibration_do_not_change_the_result(shutter):
    visible, thermal = load_night_pair()
    counts = convert_to_centikelvin(thermal)
    generator = np.random.default_rng(0)
    before = [add_noise(counts, generator, 5) for _ in range(5)]
    closed = {"frozen": before[-1], "uniform": add_noise(counts * 0 + 29500, generator, 5), "zeros": counts * 0}[
        shutter
    ]
    after = [add_noise(counts + 400, generator, 5) for _ in range(20)]
    results = fuse_clip(NightStream(), [(visible, each) for each in before + [closed] * 8 + after], 10)
    assert max(compute_difference(result.image, results[0].image).mean() for result in results) < 1
    assert np.array_equal(results[-1].scene.thermal_values, after[-1])


@pytest.mark.parametrize("black_hot", [False, True])
def test_offset_step_of_an_8_bit_thermal_camera_does_not_change_the_result(black_hot):
    visible, thermal = load_night_pair()
    thermal = (~thermal if black_hot else thermal) // 2 + 20
    results = fuse_clip(NightStream(black_hot=black_hot), [(visible, thermal)] + [(visible, thermal + 9)] * 9, 5)
    assert max(compute_difference(result.image, results[0].image).max() for result in results) <= 1


def test_thermal_view_that_stays_blank_is_shown():
    visible, thermal = load_night_pair()
    results = fuse_clip(NightStream(), [(visible, thermal)] + [(visible, thermal * 0)] * 5, 2)
    assert [result.scene.second.any() for result in results] == [True] * 5 + [False]


def test_freeze_during_a_pan_is_not_a_cut():
    visible, thermal = load_night_pair(0, 320, 180)
    stream = NightStream(align="resize")
    ranges = []
    for index in range(45):
        thermal_index = 20 if 20 <= index < 40 else index
        result = stream.fuse_frame(visible[:, 2 * index :][:, :200], thermal[:, 2 * thermal_index :][:, :200])
        ranges.append(result.scene.frame_statistics.tone_moments)
    assert abs(np.diff(ranges, axis=0)).max() < 0.01


def test_unchanged_thermal_frame_is_not_processed_again():
    visible, thermal = load_night_pair()
    counts = convert_to_centikelvin(thermal)
    results = fuse_clip(NightStream(), [(visible, counts), (visible | 1, counts.copy()), (visible, counts | 1)], 30)
    assert results[0].scene.second is results[1].scene.second is not results[2].scene.second


@pytest.mark.slow
def test_alignment_is_estimated_once_from_the_first_frame_with_structure():
    visible, thermal = load_night_pair(0, 480, 360)
    cropped = cv2.resize(thermal[30:330, 60:400], (255, 225), interpolation=cv2.INTER_AREA)
    frames = [(visible * 0, cropped * 0), (visible, cropped), (visible[::-1], cropped)]
    _, first, second = fuse_clip(NightStream(), frames, 30)
    assert np.array_equal(first.scene.alignment.matrix, fuse_night(visible, cropped).scene.alignment.matrix)
    assert not first.scene.alignment.only_resizes
    assert second.scene.alignment is first.scene.alignment


@pytest.mark.slow
def test_memory_is_constant():
    visible, thermal = load_night_pair()
    counts = convert_to_centikelvin(thermal)
    stream = NightStream()

    def measure_memory_after(frame_count):
        for index in range(frame_count):
            stream.fuse_frame(np.roll(visible, 3 * index, 1), np.roll(counts, 3 * index, 1))
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    measure_memory_after(20)
    tracemalloc.start()
    try:
        before = measure_memory_after(30)
        assert measure_memory_after(150) - before < 2 * visible.nbytes
    finally:
        tracemalloc.stop()
