"""The temporal stability metrics."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fusion.metrics.temporal import TemporalScorer
from tests.images import generate_noise

TEXTURE = np.kron(generate_noise(0, 4, 6, low=20, high=100), np.ones((8, 8), np.uint8))


def score_frames(*videos):
    scorer = TemporalScorer()
    for planes in zip(*videos, strict=True):
        scorer.add_frame(*planes)
    return scorer.compute_scores()


def create_noisy_video(seed, frame_count, noise_range=12):
    return TEXTURE + generate_noise(seed, frame_count, *TEXTURE.shape, high=noise_range)


def compute_expected_scores(visible, infrared, fused, per_frame):
    """Return the metrics from their definitions, on whole videos."""
    videos = np.array([visible, infrared, fused, per_frame], float)
    blocks = videos.reshape(4, -1, 4, 8, 6, 8).mean(axis=(3, 5))

    def compute_changes(video, lag):
        is_static = (abs(blocks[:2, lag:] - blocks[:2, :-lag]) < 1).all(axis=0)
        changes = np.ma.array(abs(video[lag:] - video[:-lag]), mask=~is_static)
        return changes.mean(axis=(1, 2)).compressed() / video.std()

    def compute_statistics(video):
        short = compute_changes(video, 1)
        return np.array([short.mean(), compute_changes(video, 8).mean(), np.percentile(short, 98)])

    steps = np.diff(videos, axis=1)
    actual, expected = steps[2:, (abs(steps[:2]) > 16).any(axis=0)]
    ratios = compute_statistics(blocks[2]) / compute_statistics(blocks[:2].mean(axis=0))
    return [*ratios, (actual * expected).sum() / (expected**2).sum()]


@given(seed=st.integers(0, 999), frame_count=st.integers(12, 30), has_cut=st.booleans())
def test_streaming_scores_equal_the_definitions(seed, frame_count, has_cut):
    videos = [create_noisy_video(seed + index, frame_count, noise_range=20) for index in range(4)]
    videos[0][frame_count - 2 :] += np.uint8(50 * has_cut)
    assert score_frames(*videos) == pytest.approx(compute_expected_scores(*videos), rel=1e-4)


def test_scores_do_not_depend_on_contrast_and_motion_is_the_gain_of_changes():
    source = create_noisy_video(0, 12, noise_range=20)
    assert score_frames(source, source, 2 * source, source) == pytest.approx((1, 1, 1, 2))


def test_frozen_result_scores_zero():
    source = create_noisy_video(0, 12, noise_range=20)
    assert score_frames(source, source, [TEXTURE] * 12, source) == (0, 0, 0, 0)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (create_noisy_video(0, 12), {"motion"}),
        (create_noisy_video(0, 8, noise_range=20), {"drift"}),
        ([TEXTURE] * 12, {"flicker", "drift", "spike", "motion"}),
        ([0 * TEXTURE] * 12, {"flicker", "drift", "spike", "motion"}),
        ([TEXTURE + np.uint8(17 * index) for index in range(9)], {"flicker", "drift", "spike"}),
    ],
    ids=["no motion", "short", "no noise", "uniform", "nothing static"],
)
def test_undefined_scores_are_nan(source, expected):
    scores = score_frames(source, source, source, source)._asdict()
    assert {name for name, value in scores.items() if math.isnan(value)} == expected
