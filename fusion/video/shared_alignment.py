"""Estimate the one alignment of a visible and a thermal video from several of their frames."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from fusion.registration.alignment import Alignment
from fusion.registration.selection import Align, SequencePrior, resolve_align_option
from fusion.registration.sequence import SequenceFrame, estimate_sequence_alignment
from fusion.tasks.night.inputs import UnalignedPair, read_sources
from fusion.video.timeline import Timeline

_MAX_CANDIDATE_COUNT = 64
"""The number of evenly spaced times among which frames are sampled."""
_MAX_KEYFRAME_DISTANCE = 1 / 8
"""A sample moves back by up to this fraction of the duration to a keyframe, so that fewer frames are decoded."""


def resolve_video_alignment(
    timeline: Timeline, align: Align, input_options: Mapping[str, Any]
) -> tuple[Alignment, tuple[str, ...]]:
    """Return the alignment for all frames of a night video, and any notes.

    Args:
        timeline: the visible and the thermal video.
        align: the user's option.
        input_options: the keywords of `read_sources`.

    Raises:
        InputError: as `select_alignment` does, or a frame is invalid.
    """
    option = resolve_align_option(align)
    duration = timeline.end - timeline.start
    count = max(1, min(_MAX_CANDIDATE_COUNT, round(duration * timeline.sources[0].header.frame_rate)))
    pairs: list[UnalignedPair] = []
    sampled_times: set[float] = set()

    def load_pair(index: int) -> UnalignedPair:
        time = timeline.start + duration * index / count
        keyframe_time = max(timeline.sources[0].find_keyframe_time(time), timeline.start) if index else time
        if time - keyframe_time <= _MAX_KEYFRAME_DISTANCE * duration and keyframe_time not in sampled_times:
            time = keyframe_time
        sampled_times.add(time)
        return read_sources(*timeline.read_images(time), **input_options)

    def load_frame(index: int) -> SequenceFrame:
        pairs.append(pair := load_pair(index))
        return SequenceFrame(pair.visible, pair.registration_thermal, pair.camera)

    priors = [
        each for each in estimate_sequence_alignment(count, load_frame, option) if isinstance(each, SequencePrior)
    ]
    if not priors:
        return (pairs[0] if pairs else load_pair(0)).resolve_alignment(option)
    # If the zoom or the rig changes, the setting that lasts longest is used.
    [(shared, _), *others] = Counter(prior.alignments[0] for prior in priors).most_common()
    names = " and ".join(str(source.path) for source in timeline.sources)
    notes = (f"{names}: their alignment changes; the one that lasts longest was used",) if others else ()
    for pair in pairs:
        alignment, more_notes = pair.resolve_alignment(SequencePrior((shared,), priors[0].mode))
        if alignment is shared or alignment.only_resizes:
            return alignment, notes + more_notes
    return shared, notes
