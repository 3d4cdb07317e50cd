import pickle

import numpy as np
import pytest

from benchmarks import align as benchmark
from fusion import Alignment, InputError
from fusion.registration.geometry import compute_corner_distance
from fusion.registration.selection import select_alignment
from fusion.registration.sequence import SequenceFrame, estimate_sequence_alignment
from tests.images import generate_noise
from tests.registration.pairs import NAMES, THERMAL, VISIBLE, build_centered_transform

WIDE = build_centered_transform(0.8)
NARROW = build_centered_transform(0.6)


def render_frame(transform, index=0, size=(320, 240), dark=False):
    """Return a frame of a rig that pans by 9 pixels per index."""
    visible, thermal = (np.roll(image, 9 * index, axis=1) for image in (VISIBLE, THERMAL))
    visible = generate_noise(index, *VISIBLE.shape, high=4) if dark else visible
    return SequenceFrame(visible, benchmark.render_view(thermal, transform, *size))


def align_frames(frames, align=None):
    """Return each frame's alignment, the set of all notes, and the indices that were sampled."""
    loaded_indices = []

    def load_frame(index):
        loaded_indices.append(index)
        return frames[index]

    options = pickle.loads(pickle.dumps(estimate_sequence_alignment(len(frames), load_frame, align)))
    selections = [
        select_alignment(frame.visible, frame.thermal, NAMES, option, frame.camera)
        for frame, option in zip(frames, options, strict=True)
    ]
    return (
        [alignment for alignment, _ in selections],
        {note for _, notes in selections for note in notes},
        loaded_indices,
    )


def count_distinct_alignments(alignments):
    return len({alignment.to_json() for alignment in alignments})


def assert_alignment_near(alignment, expected):
    assert compute_corner_distance(alignment.transform, expected) < 0.005


@pytest.mark.parametrize(("size", "note_count"), [((320, 240), 0), ((640, 480), 1)])
def test_frames_of_one_rig_share_alignment_even_if_dark(size, note_count):
    frames = [render_frame(WIDE, index, size, dark=index in (0, 2)) for index in range(4)]
    alignments, notes, _ = align_frames(frames)
    assert count_distinct_alignments(alignments) == 1
    assert_alignment_near(alignments[0], WIDE)
    assert len(notes) == note_count


def test_unsampled_frames_of_other_zoom_keep_own_alignments():
    exceptions = {1: NARROW, 2: build_centered_transform(0.77)}
    frames = [render_frame(exceptions.get(index, WIDE), index) for index in range(12)]
    alignments, _, loaded_indices = align_frames(frames)
    assert len(loaded_indices) == 5
    for index in 2, 1:
        assert index not in loaded_indices
        assert_alignment_near(alignments.pop(index), exceptions[index])
    assert count_distinct_alignments(alignments) == 1
    assert_alignment_near(alignments[0], WIDE)


def test_frames_share_one_alignment_per_zoom_setting():
    frames = [render_frame(WIDE if index < 3 else NARROW, index, dark=index in (0, 5)) for index in range(6)]
    alignments, _, _ = align_frames(frames)
    for segment, expected in (alignments[:3], WIDE), (alignments[3:], NARROW):
        assert count_distinct_alignments(segment) == 1
        assert_alignment_near(segment[0], expected)


def test_inconsistent_frames_produce_no_sequence_prior():
    frames = [render_frame(WIDE), render_frame(NARROW)]
    assert estimate_sequence_alignment(2, frames.__getitem__, "auto") == ["auto"] * 2


def test_registered_sequence_loads_two_frames_and_skips_search(monkeypatch):
    monkeypatch.setattr("fusion.registration.estimation.search_matches", lambda *_: pytest.fail("a search ran"))
    alignments, notes, loaded_indices = align_frames([SequenceFrame(VISIBLE, THERMAL)] * 50)
    assert len(loaded_indices) == 2
    assert all(alignment.only_resizes for alignment in alignments)
    assert not notes


def test_same_size_frames_near_max_offset_share_alignment():
    frames = [SequenceFrame(VISIBLE, np.roll(THERMAL, shift, axis=1)) for shift in (17, 19, 18)]
    assert count_distinct_alignments(align_frames(frames)[0]) == 1


def test_unreadable_frame_is_skipped_and_other_sizes_are_aligned_independently():
    def load_frame(index):
        if index:
            raise InputError("truncated")
        return render_frame(WIDE)

    prior = estimate_sequence_alignment(3, load_frame)[2]
    assert_alignment_near(select_alignment(*render_frame(WIDE, dark=True)[:2], NAMES, prior)[0], WIDE)
    assert_alignment_near(select_alignment(*render_frame(NARROW, size=(200, 150))[:2], NAMES, prior)[0], NARROW)


def test_dark_frame_keeps_camera_alignment_that_differs_from_prior():
    zoomed = build_centered_transform(0.4)
    frames = [
        render_frame(WIDE)._replace(camera=WIDE.matrix),
        render_frame(zoomed, dark=True)._replace(camera=zoomed.matrix),
    ]
    assert_alignment_near(align_frames(frames)[0][1], zoomed)


@pytest.mark.parametrize("align", ["resize", "rig.json", Alignment(np.eye(3), (64, 64), (64, 64))])
def test_explicit_alignment_loads_no_frame(align):
    assert estimate_sequence_alignment(3, lambda _: pytest.fail("a frame was loaded"), align) == [align] * 3
