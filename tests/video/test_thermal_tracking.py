"""The thermal views of a stream do not flicker, and still follow the scene."""

import itertools

import numpy as np
import pytest

import fusion
from tests.images import compute_difference, read_pixels
from tests.night.thermal_files import SPOT_X, create_visible, create_wall, wrap_values
from tests.video.files import write_gray_clip

VISIBLE = create_visible((120, 160))


def add_sensor_noise(values, seed):
    """Return `values` with pixel noise, and with an offset of the whole frame."""
    generator = np.random.default_rng(seed)
    return wrap_values((values + generator.normal(0, 0.1, values.shape) + generator.normal(0, 0.03)).astype(np.float32))


def collect_reports(frames, threshold=None, **options):
    stream = fusion.NightStream(align="resize", **options)
    scenes = [stream.fuse_frame(VISIBLE, frame).scene for frame in frames]
    return [scene.analyzer.get_hotspot_report(scene.thermogram, threshold) for scene in scenes]


def count_changes(items):
    return sum(first != second for first, second in itertools.pairwise(items))


def test_noise_changes_no_marker_label_or_limit():
    values = create_wall(spot=None)
    for index in range(7):  # More equal, flat spots than there are markers.
        values[60:66, 10 + 20 * index : 16 + 20 * index] = 70
    frames = [add_sensor_noise(values, seed) for seed in range(20)]
    assert count_changes(collect_reports(frames)) == 0
    assert count_changes(collect_reports(frames[:4], temporal_smoothing=0)) == 3


def test_spot_at_the_threshold_does_not_blink():
    frames = [add_sensor_noise(create_wall(spot=60), seed) for seed in range(20)]
    counts = [len(report.spots) for report in collect_reports(frames, threshold=60)]
    assert counts == sorted(counts)
    assert counts[-1] == 1


def test_marker_follows_a_moving_spot_that_heats_up_and_leaves():
    frames = [wrap_values(np.roll(create_wall(spot=min(60 + 2 * index, 80)), 2 * index, 1)) for index in range(30)]
    *reports, last = collect_reports([*frames, wrap_values(create_wall(spot=None))])
    assert all(abs(report.spots[0].x - SPOT_X - 2 * index) <= 5 for index, report in enumerate(reports))
    assert reports[-1].spots[0].value == 80
    assert count_changes([report.spots[0].value for report in reports]) == 1
    assert not last.spots


@pytest.mark.parametrize("visible", [[VISIBLE], []], ids=["pair", "thermal-only"])
def test_colors_change_gradually_when_a_hot_object_appears(visible):
    def compute_largest_step(smoothing):
        stream = fusion.NightStream(align="resize", temporal_smoothing=smoothing)
        frames = [wrap_values(create_wall(spot=spot)) for spot in (None, None, 300, 300)]
        patches = [stream.fuse_frame(*visible, frame).views["heatmap"][-20:, :100] for frame in frames]
        return max(compute_difference(*pair).mean() for pair in itertools.pairwise(patches))

    assert compute_largest_step(0.5) < compute_largest_step(0) / 10


def test_video_of_counts_alone_gives_its_heatmap(tmp_path):
    counts = (create_wall() * 40 + 7000).astype(np.uint16)
    write_gray_clip(tmp_path / "a.mkv", [counts] * 2)
    report = fusion.fuse_night_video(tmp_path / "a.mkv", None, tmp_path / "out", colormap="turbo")
    first_frame = read_pixels(min((tmp_path / "out").iterdir()))
    assert report.frame_count == 2
    assert np.array_equal(first_frame, fusion.fuse_night(counts, colormap="turbo").image)
