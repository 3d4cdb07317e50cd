"""The temporal filter steadies static areas, and leaves no trail and no blur."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fusion import fuse_night
from fusion.video.streams import NightStream
from fusion.video.temporal_filter import TemporalFilter
from tests.images import compute_difference, generate_noise
from tests.video.stream_frames import add_noise, compute_sharpness, load_night_pair, load_training_pairs


def filter_clip(frames, frame_rate=30):
    temporal_filter = TemporalFilter(frames[0], frames[0], 1)
    return [frames[0], *(temporal_filter.filter_image(frame.copy(), frame, 1 / frame_rate) for frame in frames[1:])]


def assert_pan_is_sharp(visible, thermal, axis=1, step=2):
    generator = np.random.default_rng(0)
    stream = NightStream(align="resize")
    for index in range(8):
        window = np.arange(visible.shape[axis] - 8 * step) + index * step
        frame = [add_noise(image.take(window, axis), generator, 1) for image in (visible, thermal)]
        result = stream.fuse_frame(*frame)
    assert compute_sharpness(result.image) >= 0.97 * compute_sharpness(fuse_night(*frame, align="resize").image)
    assert compute_difference(result.image, result.scene.fuse().image).max() <= 1


@given(st.integers(0, 99), st.integers(16, 50), st.integers(16, 50), st.sampled_from([(), (3,)]), st.integers(1, 40))
def test_output_is_between_the_frames_and_near_the_second(seed, height, width, channels, amplitude):
    first = generate_noise(seed, height, width, *channels)
    second = add_noise(first, np.random.default_rng(seed), amplitude)
    filtered = filter_clip([first, second])[1]
    assert compute_difference(filtered, filtered.clip(np.minimum(first, second), np.maximum(first, second))).max() <= 1
    assert compute_difference(filtered, second).max() <= (9 if amplitude < 4 else 17)


@pytest.mark.parametrize("step", [-3, 3])
@pytest.mark.parametrize("frame_rate", [10, 60])
def test_small_step_decays_in_seconds_to_zero(frame_rate, step):
    first = generate_noise(0, 24, 32, low=10, high=240)
    second = (first.astype(int) + step).astype(np.uint8)
    filtered = filter_clip([first] + [second] * 3 * frame_rate, frame_rate)
    assert compute_difference(filtered[frame_rate], second).max() == 1
    assert np.array_equal(filtered[-1], second)


@pytest.mark.parametrize("deviation", [2, 5])
def test_static_noise_and_flicker_are_removed(deviation):
    image = fuse_night(*load_night_pair()).image
    generator = np.random.default_rng(0)
    frames = [add_noise(cv2.add(image, (index % 2,) * 3), generator, deviation) for index in range(20)]
    source_change, filtered_change = (compute_difference(*each[-2:]).mean() for each in (frames, filter_clip(frames)))
    assert filtered_change < 0.15 * source_change


@pytest.mark.parametrize("contrast", [12, 30, 120])
@pytest.mark.parametrize("speed", [1, 4])
def test_walker_leaves_no_trail(speed, contrast):
    background = fuse_night(*load_night_pair()).image // 2
    frames = [background.copy() for _ in range(30)]
    for index, frame in enumerate(frames):
        frame[40:80, 10 + index * speed :][:, :14] += contrast
    for frame, filtered in zip(frames, filter_clip(frames), strict=True):
        assert compute_difference(filtered, frame).max() <= (5 if contrast < 16 else 1)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("index", [0, 1])
def test_pan_is_as_sharp_as_separate_frames(index, axis):
    assert_pan_is_sharp(*load_night_pair(index, 320, 240), axis)


def test_pan_of_training_pairs_is_as_sharp_as_separate_frames(data):
    for visible, thermal in load_training_pairs(data):
        assert_pan_is_sharp(visible, thermal)


def test_pan_is_detected_in_the_fused_image_if_the_visible_one_is_black():
    visible, thermal = load_night_pair(0, 320, 240)
    stream = NightStream(align="resize")
    for index in range(4):
        result = stream.fuse_frame(visible[:, :300] * 0, thermal[:, 2 * index :][:, :300])
    assert compute_difference(result.image, result.scene.fuse().image).max() <= 1


@pytest.mark.parametrize("ratio", [1.005, 1.02])
def test_zoom_is_as_sharp_as_separate_frames(ratio):
    image = fuse_night(*load_night_pair(0, 320, 240)).image
    matrices = (cv2.getRotationMatrix2D((160, 120), 0, ratio**index) for index in range(12))
    frames = [cv2.warpAffine(image, matrix, (320, 240)) for matrix in matrices]
    assert compute_sharpness(filter_clip(frames)[-1]) >= 0.97 * compute_sharpness(frames[-1])
