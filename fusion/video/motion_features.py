"""Describe the motion in a video on a coarse grid, independently of its modality, contrast and frame rate."""

from collections import deque
from collections.abc import Iterable, Sequence
from math import ceil, floor, inf
from statistics import median
from typing import NamedTuple

import cv2
import numpy as np

from fusion.ops.exposure import stretch_to_uint8
from fusion.registration.geometry import Size

SAMPLE_RATE = 20
"""Of resampled motion, in Hz."""
_CELL_COUNT = 192
_MIN_SIDE_CELL_COUNT = 4
_CELL_SIZE = 8
"""In pixels of a detail plane. A thumbnail has twice that resolution."""
_MIN_FRAME_INTERVAL = 0.055
"""In seconds, as are the other intervals and durations. Frames are skipped at higher rates."""
_MAX_DUPLICATE_CHANGE = 0.3
"""A frame that changes by less than this fraction of the recent changes is a recompressed duplicate."""
_MIN_FREEZE_DURATION = 0.3
_MAX_FREEZE_DURATION = 1.5
_MIN_FREEZE_CHANGE = 1.2
"""Unlike a pause of the motion, a shutter freeze ends with a change of at least this multiple of the recent changes."""
_MAX_ACTIVITY_INTERVAL = 0.15
"""A change is averaged over any longer interval."""
_HALF_RESPONSE_SPEED = 10
"""In detail pixels per second. Higher speeds are compressed, so that one fast object does not dominate."""
_MIN_STATIC_ENERGY = 0.5
"""The fraction of the frames' detail energy that their mean retains if the camera is fixed."""
_SMOOTHING_SIGMA = 0.035
_TREND_SIGMA = 0.3
_ENERGY_SIGMA = 0.25
"""In seconds. The first two define a band-pass filter: slower variations do not determine a time precisely."""


class MotionSample(NamedTuple):
    """The motion between two frames."""

    start_time: float
    end_time: float
    features: np.ndarray
    """3 x H x W float32: each cell's compressed horizontal and vertical velocity, and its change in 0..1."""
    camera_velocity: np.ndarray
    """The median horizontal and vertical velocity of the image, in detail pixels per second."""


def _choose_thumbnail_size(frame: np.ndarray) -> Size:
    aspect_ratio = frame.shape[1] / frame.shape[0]
    width, height = (
        2 * _CELL_SIZE * max(round((_CELL_COUNT * ratio) ** 0.5), _MIN_SIDE_CELL_COUNT)
        for ratio in (aspect_ratio, 1 / aspect_ratio)
    )
    return width, height


def _make_thumbnail(frame: np.ndarray, size: Size) -> np.ndarray:
    """Return `frame` at `size` as a gray float32 plane with mean 0 and standard deviation 1, unless it is constant."""
    thumbnail = cv2.resize(frame.astype(np.float32), size, interpolation=cv2.INTER_AREA)
    if thumbnail.ndim == 3:
        thumbnail = cv2.cvtColor(thumbnail, cv2.COLOR_RGB2GRAY)
    is_finite = np.isfinite(thumbnail)
    mean, deviation = (value.item() for value in cv2.meanStdDev(thumbnail, mask=is_finite.view(np.uint8)))
    return np.where(is_finite, thumbnail - mean, 0) / (deviation or 1)


def _extract_detail(thumbnail: np.ndarray) -> np.ndarray:
    """Return `thumbnail` at half its size, band-pass filtered."""
    plane = cv2.resize(thumbnail, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return cv2.GaussianBlur(plane, (3, 3), 0) - cv2.blur(plane, (13, 13))


def _pool_cells(plane: np.ndarray) -> np.ndarray:
    return cv2.resize(plane, None, fx=1 / _CELL_SIZE, fy=1 / _CELL_SIZE, interpolation=cv2.INTER_AREA)


def _normalize_pair(previous: np.ndarray, current: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return two detail planes in -1..1, with any change of exposure between them removed."""
    contrasts = [_pool_cells(np.abs(plane)) for plane in (previous, current)]
    scale = 2 * float(contrasts[0].mean() + contrasts[1].mean()) + 1e-6
    gain = float(np.median((contrasts[0] + scale / 100) / (contrasts[1] + scale / 100)))
    return np.tanh(previous / scale), np.tanh(current * (gain / scale))


def _compute_local_energy(plane: np.ndarray) -> np.ndarray:
    return cv2.blur(plane * plane, (5, 5))


def _compute_features(previous: np.ndarray, current: np.ndarray, flow: np.ndarray, interval: float) -> np.ndarray:
    """Return `MotionSample.features` for two planes from `_normalize_pair` that are `interval` seconds apart."""
    warped = cv2.remap(current, flow, None, cv2.INTER_LINEAR | cv2.WARP_RELATIVE_MAP, None, cv2.BORDER_REPLICATE)
    change = _compute_local_energy(current - previous)
    residual = _compute_local_energy(warped - previous)
    # Noise and keyframes also change pixels, but the flow does not explain that change.
    noise = 4 * float(np.median(residual[::4, ::4])) + 1e-4
    confidence = np.maximum(change - 2 * residual, 0) / (change + noise)
    flow_x, flow_y = cv2.split(flow)
    weight = confidence / (cv2.magnitude(flow_x, flow_y) + _HALF_RESPONSE_SPEED * interval)
    threshold = 4 * float(np.median(change[::4, ::4])) + 0.03 * _compute_local_energy(previous) + 1e-4
    activity = np.maximum(change - threshold, 0) / (change + 2 * threshold) * min(_MAX_ACTIVITY_INTERVAL / interval, 1)
    # Cells overlap, or else an object that crosses their borders would modulate them.
    return np.stack([_pool_cells(cv2.blur(plane, (9, 9))) for plane in (flow_x * weight, flow_y * weight, activity)])


def _compute_median_flow(plane: np.ndarray, flow: np.ndarray) -> np.ndarray:
    """Return the median of the H x W x 2 `flow` over the more textured half of `plane`."""
    energy = _compute_local_energy(plane)[::4, ::4]
    return np.median(flow[::4, ::4][energy >= np.median(energy)], axis=0)


class MotionReader:
    """Measures the motion between the distinct frames of a video, reading only as far as requested.

    Args:
        frames: each frame's timestamp in seconds, increasing, and its H x W or H x W x 3 pixels in any unit.
    """

    def __init__(self, frames: Iterable[tuple[float, np.ndarray]]) -> None:
        self.samples: list[MotionSample] = []
        self.is_exhausted = False
        self._frames = iter(frames)
        self._flow_estimator = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
        self._flow_estimator.setFinestScale(0)
        self._recent_changes = deque([0.0], maxlen=5)
        self._start_time = inf
        self._previous_time = -inf
        self._previous_detail: np.ndarray | None = None
        self._thumbnail_size: Size | None = None
        self._thumbnail_sum = np.zeros((), np.float32)
        self._detail_norm_sum = 0.0
        self._aspect_ratio = 1.0

    def read_frames(self, duration: float) -> None:
        """Extend `samples` to `duration` seconds after the first frame, or to the end of the video."""
        for timestamp, frame in self._frames:
            if self._thumbnail_size is None:
                self._thumbnail_size = _choose_thumbnail_size(frame)
                self._aspect_ratio = frame.shape[1] / frame.shape[0]
                self._start_time = timestamp
            if timestamp - self._previous_time >= _MIN_FRAME_INTERVAL:
                self._add_thumbnail(timestamp, _make_thumbnail(frame, self._thumbnail_size))
            if timestamp - self._start_time >= duration:
                return
        self.is_exhausted = True

    def compute_background(self) -> np.ndarray | None:
        """Return the mean of the frames read so far as a small uint8 plane, or None if the camera moves."""
        if cv2.norm(_extract_detail(self._thumbnail_sum)) <= _MIN_STATIC_ENERGY**0.5 * self._detail_norm_sum:
            return None
        height = len(self._thumbnail_sum)
        return stretch_to_uint8(cv2.resize(self._thumbnail_sum, (round(height * self._aspect_ratio), height)))

    def _add_thumbnail(self, timestamp: float, thumbnail: np.ndarray) -> None:
        detail = _extract_detail(thumbnail)
        self._thumbnail_sum = self._thumbnail_sum + thumbnail
        self._detail_norm_sum += cv2.norm(detail)
        if self._previous_detail is not None:
            interval = timestamp - self._previous_time
            previous, current = _normalize_pair(self._previous_detail, detail)
            change = cv2.norm(previous, current)
            typical_change = median(self._recent_changes)
            if change < _MAX_DUPLICATE_CHANGE * typical_change and interval < _MAX_FREEZE_DURATION:
                return
            self._recent_changes.append(change)
            follows_freeze = interval > _MIN_FREEZE_DURATION and change > _MIN_FREEZE_CHANGE * typical_change
            if not follows_freeze:
                levels = [cv2.convertScaleAbs(plane, alpha=127, beta=128) for plane in (previous, current)]
                flow = self._flow_estimator.calc(levels[0], levels[1], None)  # type: ignore[call-overload]
                features = _compute_features(previous, current, flow, interval)
                velocity = _compute_median_flow(previous, flow) / interval
                self.samples.append(MotionSample(self._previous_time, timestamp, features, velocity))
        self._previous_detail = detail
        self._previous_time = timestamp


def _smooth_over_time(values: np.ndarray, sigma: float) -> np.ndarray:
    """Return `values` filtered along the first axis with a Gaussian of `sigma` seconds, padded with zeros."""
    kernel = cv2.getGaussianKernel(2 * round(3 * sigma * SAMPLE_RATE) + 1, sigma * SAMPLE_RATE, cv2.CV_32F)
    rows = values.reshape(len(values), -1)
    return cv2.sepFilter2D(rows, -1, np.ones(1, np.float32), kernel, borderType=cv2.BORDER_CONSTANT).reshape(
        values.shape
    )


def _integrate_samples(
    samples: Sequence[MotionSample], values: Sequence[np.ndarray], times: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the integral of one of `values` per sample, and of 1, over each period that starts at one of `times`."""
    sums = np.zeros((len(times), *values[0].shape), np.float32)
    coverage = np.zeros((len(times), *[1] * values[0].ndim), np.float32)
    for sample, value in zip(samples, values, strict=True):
        start, end = (float(time - times[0]) * SAMPLE_RATE for time in (sample.start_time, sample.end_time))
        for index in range(max(floor(start), 0), min(ceil(end), len(times))):
            overlap = min(end, index + 1) - max(start, index)
            sums[index] += overlap * value
            coverage[index] += overlap
    return sums, coverage


def _average_over_time(sums: np.ndarray, coverage: np.ndarray, sigma: float) -> np.ndarray:
    return _smooth_over_time(sums, sigma) / (_smooth_over_time(coverage, sigma) + 1e-6)


def resample_camera_velocity(samples: Sequence[MotionSample], times: np.ndarray) -> np.ndarray:
    """Return T x 2 velocities at `times`, which are at `SAMPLE_RATE`, with NaN where `samples` have a gap."""
    sums, coverage = _integrate_samples(samples, [sample.camera_velocity for sample in samples], times)
    return np.where(coverage > 0.99, _average_over_time(sums, coverage, 2 * _SMOOTHING_SIGMA), np.nan)


def resample_motion(samples: Sequence[MotionSample], times: np.ndarray) -> np.ndarray:
    """Return the variations of the features of non-empty `samples` at `times`, which are at `SAMPLE_RATE`.

    Returns:
        T x 3 x H x W float32. It is 0 for constant motion, and where `samples` have a gap.
    """
    sums, coverage = _integrate_samples(samples, [sample.features for sample in samples], times)
    smoothed, trend = (_average_over_time(sums, coverage, sigma) for sigma in (_SMOOTHING_SIGMA, _TREND_SIGMA))
    return (smoothed - trend) * coverage


def equalize_motion(motion: np.ndarray) -> np.ndarray:
    """Return a nonzero result of `resample_motion` divided by its local amplitude, so that no event dominates."""
    energy = _smooth_over_time(np.square(motion).sum(axis=1, keepdims=True), _ENERGY_SIGMA)
    return motion / np.sqrt(energy + energy[energy > 0].mean())
