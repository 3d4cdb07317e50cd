"""The temporal stability of a fused video from a fixed camera, accumulated frame by frame."""

import math
from array import array
from collections import deque
from typing import NamedTuple

import cv2
import numpy as np

DRIFT_LAG = 8
"""In frames."""
_BLOCK_SIZE = 8
_MAX_STATIC_CHANGE = 1
"""Of a block's mean in both sources, in gray levels; exclusive."""
_MIN_MOVING_CHANGE = 16
"""Of a pixel in either source, in gray levels; exclusive."""
_SPIKE_QUANTILE = 0.98


class TemporalScores(NamedTuple):
    """The metrics of a video. Each is NaN if it is undefined."""

    flicker: float
    drift: float
    spike: float
    motion: float


def _divide(numerator: float, denominator: float) -> float:
    return float(numerator / denominator) if denominator else math.nan


class _StaticChange:
    """The change of one video's static blocks, relative to the video's contrast."""

    def __init__(self) -> None:
        self._changes_by_lag = {1: array("d"), DRIFT_LAG: array("d")}
        self._history: deque[np.ndarray] = deque(maxlen=DRIFT_LAG)
        self._moments = np.zeros(3)
        """The sums, over frames, of 1, of the mean, and of the mean square."""

    def add_blocks(self, blocks: np.ndarray, static_masks: dict[int, np.ndarray]) -> None:
        for lag, mask in static_masks.items():
            if mask.any():
                self._changes_by_lag[lag].append(np.abs(blocks - self._history[-lag])[mask].mean())
        self._history.append(blocks)
        self._moments += (1, blocks.mean(), np.square(blocks).mean())

    def compute_statistics(self) -> list[float]:
        """Return the mean change at lag 1 and at `DRIFT_LAG`, and the high quantile at lag 1."""
        frame_count, total, square_total = self._moments
        contrast = math.sqrt(max(square_total / frame_count - (total / frame_count) ** 2, 0))
        short, long = (np.array(changes or [math.nan]) for changes in self._changes_by_lag.values())
        return [_divide(value, contrast) for value in (short.mean(), long.mean(), np.quantile(short, _SPIKE_QUANTILE))]


class TemporalScorer:
    """Accumulates the metrics over a video. It holds one frame, 8 frames of block means, and 32 bytes per frame."""

    def __init__(self) -> None:
        self._fused_change = _StaticChange()
        self._average_change = _StaticChange()
        self._source_history: deque[np.ndarray] = deque(maxlen=DRIFT_LAG)
        self._previous_planes: np.ndarray | None = None
        self._motion_product = 0
        self._reference_energy = 0

    def add_frame(
        self, visible: np.ndarray, infrared: np.ndarray, fused: np.ndarray, per_frame: np.ndarray | None = None
    ) -> None:
        """Add the next frame's H x W uint8 planes. `per_frame` is the same frame fused alone, for the motion metric."""
        blocks = np.array([_compute_block_means(plane) for plane in (visible, infrared, fused)], np.float64)
        sources = blocks[:2]
        static_masks = {
            lag: (np.abs(sources - self._source_history[-lag]) < _MAX_STATIC_CHANGE).all(axis=0)
            for lag in (1, DRIFT_LAG)
            if lag <= len(self._source_history)
        }
        self._source_history.append(sources)
        self._fused_change.add_blocks(blocks[2], static_masks)
        self._average_change.add_blocks(sources.mean(axis=0), static_masks)
        if per_frame is not None:
            self._add_motion(np.array([visible, infrared, fused, per_frame], np.int16))

    def compute_scores(self) -> TemporalScores:
        """Return the metrics of the frames added so far, of which there must be at least one."""
        statistics = (change.compute_statistics() for change in (self._fused_change, self._average_change))
        flicker, drift, spike = map(_divide, *statistics)
        return TemporalScores(flicker, drift, spike, _divide(self._motion_product, self._reference_energy))

    def _add_motion(self, planes: np.ndarray) -> None:
        if self._previous_planes is not None:
            changes = planes - self._previous_planes
            is_moving = (np.abs(changes[:2]) > _MIN_MOVING_CHANGE).any(axis=0)
            actual, expected = (change[is_moving].astype(np.int64) for change in changes[2:])
            self._motion_product += int(actual @ expected)
            self._reference_energy += int(expected @ expected)
        self._previous_planes = planes


def _compute_block_means(plane: np.ndarray) -> np.ndarray:
    scale = 1 / _BLOCK_SIZE
    return cv2.resize(plane.astype(np.float32), None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
