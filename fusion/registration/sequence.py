"""One alignment for the numbered frames of a camera rig, estimated from a sample of them."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from fusion.errors import InputError
from fusion.registration.alignment import Alignment
from fusion.registration.estimation import PairEstimator, can_estimate_transform
from fusion.registration.geometry import IDENTITY, Size, Transform, compute_corner_distance, get_size
from fusion.registration.selection import Align, SequencePrior, is_presumed_registered
from fusion.registration.verification import MAX_OFFSET, has_structure, is_registered

_MAX_LOADED_FRAMES = 16
_MIN_SAMPLES = 5
"""Sampling stops at this many confident frames if they agree."""
_MAX_SAMPLES = 10
"""Sampling stops at this many confident frames if they do not."""
_REGISTERED_SAMPLES = 2
"""Sampling stops at this many confident frames if all are already registered."""


class SequenceFrame(NamedTuple):
    """The `select_alignment` arguments of one unaligned pair."""

    visible: np.ndarray
    thermal: np.ndarray
    camera: np.ndarray | None = None


class _FrameEstimate(NamedTuple):
    """A frame with a confident estimate."""

    frame_index: int
    sizes: tuple[Size, Size]
    transform: Transform
    estimator: PairEstimator | None
    """None if the frame is already registered, so that no search ran."""

    def is_consistent_with_frame(self, other: "_FrameEstimate") -> bool:
        """Return whether this frame is consistent with `other.transform`."""
        if self.sizes != other.sizes:
            return False
        if self.estimator is None:
            return compute_corner_distance(self.transform, other.transform) <= MAX_OFFSET
        return not self.estimator.contradicts_rig(self.transform, other.transform)


class _Cluster(NamedTuple):
    """The samples of one rig or zoom setting."""

    alignment: Alignment
    frame_indices: list[int]


def estimate_sequence_alignment(
    frame_count: int, load_frame: Callable[[int], SequenceFrame], align: Align = None
) -> list[Align]:
    """Estimate the alignment that the frames of a sequence share.

    Args:
        frame_count: the number of frames.
        load_frame: returns the frame at an index. It is called at most once per index, and at most 16 times. A frame
            for which it raises `InputError` is skipped.
        align: the user's option. Frames are loaded only for None and "auto".

    Returns:
        The value of `align=` for each frame. It is `align` itself if the frames are already registered, if none has
        a confident match, or if most disagree. Otherwise it is a `SequencePrior`, which `select_alignment` verifies
        against the frame: one that contradicts it keeps its own alignment.
    """
    unchanged = [align] * frame_count
    if frame_count < 2 or not (align is None or (isinstance(align, str) and align == "auto")):
        return unchanged
    samples: list[_FrameEstimate] = []
    for sample in _generate_samples(frame_count, load_frame, align):
        samples.append(sample)
        if len(samples) == _REGISTERED_SAMPLES and not any(sample.estimator for sample in samples):
            return unchanged
        if len(samples) == _MAX_SAMPLES or (len(samples) == _MIN_SAMPLES and len(_cluster_samples(samples)) == 1):
            break
    min_size = min(2, len(samples))
    clusters = [cluster for cluster in _cluster_samples(samples) if len(cluster.frame_indices) >= min_size]
    if 2 * sum(len(cluster.frame_indices) for cluster in clusters) <= len(samples):
        return unchanged
    return [SequencePrior(_sort_by_proximity(clusters, index), align) for index in range(frame_count)]


def _generate_samples(
    frame_count: int, load_frame: Callable[[int], SequenceFrame], mode: str | None
) -> Iterator[_FrameEstimate]:
    for index in _order_frame_indices(frame_count):
        try:
            visible, thermal, camera = load_frame(index)
        except InputError:
            continue
        sizes = get_size(visible), get_size(thermal)
        if not (can_estimate_transform(*sizes) and has_structure(visible) and has_structure(thermal)):
            continue
        presumed_registered = is_presumed_registered(*sizes, mode, camera)
        # With half the tolerance, so that all frames of a rig near the threshold get the same decision.
        if presumed_registered and is_registered(visible, thermal, MAX_OFFSET / 2):
            yield _FrameEstimate(index, sizes, IDENTITY, None)
            continue
        estimator = PairEstimator(visible, thermal)
        if estimate := estimator.estimate_transform(camera, exhaustive=not presumed_registered):
            is_offset = compute_corner_distance(estimate, IDENTITY) > MAX_OFFSET
            is_parallax = presumed_registered and is_offset and not estimator.contradicts_transform(estimate, IDENTITY)
            yield _FrameEstimate(index, sizes, IDENTITY if is_parallax else estimate, estimator)


def _order_frame_indices(frame_count: int) -> list[int]:
    """Return the indices to sample: the middle one, and then always the one furthest from those before it."""
    indices = [frame_count // 2]
    distances = np.full(frame_count, frame_count)
    while len(indices) < min(frame_count, _MAX_LOADED_FRAMES):
        distances = np.minimum(distances, np.abs(np.arange(frame_count) - indices[-1]))
        indices.append(int(distances.argmax()))
    return indices


def _cluster_samples(samples: list[_FrameEstimate]) -> list[_Cluster]:
    """Partition `samples` greedily. Each cluster takes the transform that most of the remaining frames accept."""
    clusters = []
    while samples:
        groups = [
            (center, [sample for sample in samples if sample.is_consistent_with_frame(center)]) for center in samples
        ]
        center, members = max(groups, key=lambda group: (len(group[1]), _compute_pooled_score(*group)))
        frame_indices = [member.frame_index for member in members]
        clusters.append(_Cluster(Alignment.from_transform(center.transform, *center.sizes), frame_indices))
        samples = [sample for sample in samples if sample.frame_index not in frame_indices]
    return clusters


def _compute_pooled_score(center: _FrameEstimate, members: list[_FrameEstimate]) -> float:
    return sum(member.estimator.compute_score(center.transform) for member in members if member.estimator)


def _sort_by_proximity(clusters: list[_Cluster], frame_index: int) -> tuple[Alignment, ...]:
    """Return the clusters' alignments, starting with that of the sample nearest to `frame_index`."""
    ordered = sorted(clusters, key=lambda cluster: min(abs(index - frame_index) for index in cluster.frame_indices))
    return tuple(cluster.alignment for cluster in ordered)
