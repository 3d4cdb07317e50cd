"""Estimate the time offset between two videos of one scene from their motion."""

from collections.abc import Iterable, Sequence
from math import ceil
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fusion.errors import InputError
from fusion.registration.estimation import PairEstimator, can_estimate_transform
from fusion.registration.geometry import Transform, get_size
from fusion.video.motion_correlation import correlate_motion, correlate_velocities
from fusion.video.motion_features import (
    SAMPLE_RATE,
    MotionReader,
    equalize_motion,
    resample_camera_velocity,
    resample_motion,
)

DEFAULT_MAX_OFFSET = 2.5
"""In seconds, as are the durations and distances below."""
_ANALYZED_DURATIONS = (15, 45, 120, 300)
"""Each is analyzed only if the previous one is not conclusive."""
_MIN_DURATION = 1.5
_SEARCH_MARGIN = 0.5
"""Lags beyond `max_offset` are correlated too, so that a peak is compared with both of its sides."""
_MIN_MOTION = 0.05
"""The largest value of `resample_motion` that noise and compression cause."""
_PRECISION = 0.125
_PEAK_RADIUS = 0.275
_BLOCK_DURATION = 0.25
"""Correlation terms that are further apart are treated as independent."""
_MIN_CORRELATION = 0.1
_MIN_STRONG_CORRELATION = 0.4
"""Unrelated videos seldom correlate this well."""
_MAX_PEAK_RATIO = 0.85
_MIN_NEAR_SIGNIFICANCE = 1.0
_MIN_CAMERA_CORRELATION = 0.97
_MAX_SECOND_PEAK_CORRELATION = 0.94
_MIN_SECOND_PEAK_RESIDUAL_RATIO = 10
_MIN_CAMERA_OVERLAP = 2.5
_MIN_NEAR_RESIDUAL_RATIO = 1.3
_RESIDUAL_FLOOR = 0.005
"""Residuals below this fraction of a velocity's variance are errors of the optical flow."""
_MIN_CONFIDENCE = 3.0
_MIN_WEAK_PEAK_CONFIDENCE = 4.5
_CONCLUSIVE_CONFIDENCE = 6.0


class _Peak(NamedTuple):
    offset: float
    correlation: float
    confidence: float
    """The margin over all lags beyond `_PEAK_RADIUS`. It is 0 if the peak is too low, or wider than `_PRECISION`."""


def _locate_peak(correlations: np.ndarray) -> tuple[_Peak, np.ndarray]:
    """Return the interpolated maximum of `correlations`, whose middle is lag 0, and each lag's distance from it."""
    index = int(correlations.argmax())
    position = float(index)
    if 0 < index < len(correlations) - 1:
        before, maximum, after = correlations[index - 1 : index + 2].tolist()
        position += (after - before) / (2 * (2 * maximum - before - after))
    peak = _Peak((len(correlations) // 2 - position) / SAMPLE_RATE, float(correlations[index]), 0)
    return peak, np.abs(np.arange(len(correlations)) - index) / SAMPLE_RATE


def _find_motion_peak(terms: np.ndarray) -> _Peak:
    """Return the peak of a result of `correlate_motion`. Its confidence is its significance over its peak ratio."""
    correlations = terms.sum(axis=1)
    peak, distances = _locate_peak(correlations)
    if peak.correlation < _MIN_CORRELATION:
        return peak
    # A paired test against each other lag. The self-normalized sum is at most 1 if a single block decides.
    block_starts = np.arange(0, terms.shape[1], round(_BLOCK_DURATION * SAMPLE_RATE))
    differences = np.add.reduceat(terms[distances.argmin()] - terms, block_starts, axis=1)
    significances = differences.sum(axis=1) / (np.linalg.norm(differences, axis=1) + 1e-9)
    is_distant = distances > _PEAK_RADIUS
    peak_ratio = max(float(correlations[is_distant].max()) / peak.correlation, 0.25)
    if peak_ratio > _MAX_PEAK_RATIO or significances[distances > _PRECISION].min() < _MIN_NEAR_SIGNIFICANCE:
        return peak
    return peak._replace(confidence=float(significances[is_distant].min()) / peak_ratio)


def _find_camera_peak(correlations: np.ndarray, sample_counts: np.ndarray) -> _Peak:
    """Return the peak of a result of `correlate_velocities`. Its confidence is a ratio of residual variances."""
    overlaps = sample_counts / SAMPLE_RATE
    correlations = np.where(overlaps >= _MIN_DURATION, correlations, 0)
    peak, distances = _locate_peak(correlations)
    residual_ratios = (1 - correlations + _RESIDUAL_FLOOR) / (1 - peak.correlation + _RESIDUAL_FLOOR)
    is_near = distances <= _PRECISION
    is_local_maximum = correlations >= sliding_window_view(np.pad(correlations, 1), 3).max(axis=1)
    is_other_peak = is_local_maximum & ~is_near & (correlations > _MAX_PEAK_RATIO * peak.correlation)
    if (
        peak.correlation < _MIN_CAMERA_CORRELATION
        or (correlations[is_other_peak] > _MAX_SECOND_PEAK_CORRELATION).any()
        or (residual_ratios[is_other_peak] < _MIN_SECOND_PEAK_RESIDUAL_RATIO).any()
        or overlaps[distances.argmin()] < _MIN_CAMERA_OVERLAP
        or residual_ratios[~is_near].min() < _MIN_NEAR_RESIDUAL_RATIO
    ):
        return peak
    return peak._replace(confidence=float(residual_ratios[distances > _PEAK_RADIUS].min()))


def _register_backgrounds(readers: Sequence[MotionReader]) -> Transform | None:
    """Return the transform between the views of two fixed cameras, which does not depend on the time offset."""
    first, second = (reader.compute_background() for reader in readers)
    if first is None or second is None or not can_estimate_transform(get_size(first), get_size(second)):
        return None
    return PairEstimator(first, second).estimate_transform(exhaustive=False)


def _choose_sample_times(readers: Sequence[MotionReader], max_offset: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the times at which to resample each video. The second's extend further by the largest lag at each end."""
    for reader, ordinal in zip(readers, ("first", "second"), strict=True):
        duration = reader.samples[-1].end_time - reader.samples[0].start_time if reader.samples else 0
        if duration < _MIN_DURATION:
            raise InputError(f"the {ordinal} video is too short: {duration:.1f} s; expected at least {_MIN_DURATION} s")
    first, second = (reader.samples for reader in readers)
    lag_count = ceil((max_offset + _SEARCH_MARGIN) * SAMPLE_RATE)
    margin = lag_count / SAMPLE_RATE
    start_time = max(first[0].start_time, second[0].start_time - margin)
    duration = min(first[-1].end_time, second[-1].end_time + margin) - start_time
    if duration < _MIN_DURATION:
        raise InputError(f"the videos' timestamps do not overlap at any offset of up to {max_offset:g} s")
    sample_count = ceil(duration * SAMPLE_RATE)
    second_times = start_time + np.arange(-lag_count, sample_count + lag_count) / SAMPLE_RATE
    return second_times[lag_count:-lag_count], second_times


def _find_confident_peak(readers: Sequence[MotionReader], max_offset: float) -> _Peak:
    """Return the peak for the frames that `readers` have read, or raise `InputError` with the cause."""
    series = list(zip((reader.samples for reader in readers), _choose_sample_times(readers, max_offset), strict=True))
    first, second = (resample_motion(samples, times) for samples, times in series)
    for motion, ordinal in ((first, "first"), (second, "second")):
        if np.abs(motion).max() < _MIN_MOTION:
            raise InputError(f"the {ordinal} video is static, or its motion is constant")
    transform = _register_backgrounds(readers)
    peak = _find_motion_peak(correlate_motion(equalize_motion(first), equalize_motion(second), transform))
    if transform is None:
        velocities = [resample_camera_velocity(samples, times) for samples, times in series]
        camera_peak = _find_camera_peak(*correlate_velocities(*velocities))
        peak = max(peak, camera_peak, key=lambda each: each.confidence)
    is_strong = peak.correlation >= _MIN_STRONG_CORRELATION
    if peak.confidence >= (_MIN_CONFIDENCE if is_strong else _MIN_WEAK_PEAK_CONFIDENCE):
        if abs(peak.offset) > max_offset + _PRECISION:
            raise InputError(f"the best match is at {peak.offset:+.2f} s, beyond the limit of {max_offset:g} s")
        return peak
    if is_strong:
        raise InputError("several offsets match about equally: the motion is periodic, too uniform or too brief")
    raise InputError(
        f"no offset of up to {max_offset:g} s matches: the videos have too little irregular motion in common,"
        " or are further apart"
    )


def estimate_time_offset(
    first_frames: Iterable[tuple[float, np.ndarray]],
    second_frames: Iterable[tuple[float, np.ndarray]],
    max_offset: float = DEFAULT_MAX_OFFSET,
) -> float:
    """Return the seconds to add to the second video's timestamps, so that its motion coincides with the first's.

    The views may differ in modality, size, frame rate, field of view (by a factor of up to 2.4) and center (by up to
    30% of the view). Frames are read until the result is conclusive, for at most 300 s, and are not retained.

    Args:
        first_frames: each frame's timestamp in seconds, increasing, and its H x W or H x W x 3 pixels, in any unit.
            A width of 256 pixels is sufficient.
        second_frames: the same for the second video.
        max_offset: the largest magnitude of the result, in seconds.

    Raises:
        InputError: if the motion does not determine the offset. The message names the cause, but not the files.
    """
    if not 0 < max_offset <= _ANALYZED_DURATIONS[0]:
        raise InputError(f"max_offset must be over 0 and at most {_ANALYZED_DURATIONS[0]} s, got {max_offset}")
    readers = [MotionReader(first_frames), MotionReader(second_frames)]
    for duration in _ANALYZED_DURATIONS:
        for reader in readers:
            reader.read_frames(duration + max_offset)
        is_last = duration == _ANALYZED_DURATIONS[-1] or any(reader.is_exhausted for reader in readers)
        try:
            peak = _find_confident_peak(readers, max_offset)
        except InputError as error:
            if is_last:
                scope = "" if any(reader.is_exhausted for reader in readers) else f" from the first {duration} s"
                raise InputError(f"cannot estimate the time offset{scope}: {error}") from None
        else:
            if is_last or peak.confidence >= _CONCLUSIVE_CONFIDENCE:
                break
    return round(peak.offset, 3)
