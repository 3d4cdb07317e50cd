"""Detect cuts and global changes in one camera's frames, and keep a reference frame that local changes do not reach.

A stream estimates its statistics from the reference frame. A hot object or a headlight that covers a minority of
the view therefore has no effect on them, however long it stays.
"""

import math
from dataclasses import replace

import cv2
import numpy as np

from fusion.io.decoded import DecodedImage
from fusion.ops.grid import compute_sampled_means
from fusion.video.quantiles import compute_median, compute_quantiles

_CELL_COUNTS = 15, 20
"""The rows and columns of the cells in which frames are compared."""
_CELL_SAMPLE_SIDE = 8
_MIN_8_BIT_CONTRAST = 12
_MIN_AUTOCORRELATION = 0.3
"""The correlation of adjacent cells below which a frame is uniform or only noise."""
_CUT_CHANGE = 0.15
"""The least median change between two frames at a cut, as a fraction of their contrast."""
_OUTLIER_FACTOR = 3
"""A change is not noise or continuing motion if it exceeds this multiple of the typical change."""
_TYPICAL_CHANGE_WEIGHT = 0.1
_CELL_CHANGE_LIMITS = (0.05, 0.2)
"""The bounds of the difference from the reference at which a cell has changed, as fractions of the contrast."""
_MAX_LOCAL_FRACTION = 0.45
"""A change of more than this fraction of the cells is global."""
_MAX_EXPOSURE_RATIO = 1.5
_MIN_EXPOSURE_CHANGE = 0.02
"""The least change of the reference's exposure that is applied, as a fraction of its contrast."""
_MAX_GLOW_CHANGE = 0.3
"""The largest median change that a lamp's glow causes, as a fraction of the contrast."""
_SHUTTER_CONTRAST = 0.1
"""A frame with less than this fraction of the previous frame's contrast is blank."""


def compute_cells(pixels: np.ndarray) -> np.ndarray:
    """Return the float32 means of the cells in which frames are compared."""
    return compute_sampled_means(pixels, _CELL_COUNTS, _CELL_SAMPLE_SIDE)


class Thumbnail:
    """The cell means of a frame, in its own units.

    Attributes:
        cells: 15 x 20 or 15 x 20 x 3 float32; NaN where the frame is not finite.
        contrast: the distance from their 10th to their 90th percentile.
    """

    def __init__(self, pixels: np.ndarray) -> None:
        cells = compute_cells(pixels)
        self.cells = np.where(np.isfinite(cells), cells, np.nan) if pixels.dtype.kind == "f" else cells
        low, high = compute_quantiles(self.cells, 0.1, 0.9)
        self.contrast = high - low
        self.scale = max(self.contrast, _MIN_8_BIT_CONTRAST * (pixels.dtype == np.uint8))
        """`contrast` with a lower bound, so that quantization is not a change."""

    def has_structure(self) -> bool:
        """Return whether the frame shows a scene: it is neither uniform nor only noise."""
        plane = np.atleast_3d(self.cells).mean(2, dtype=float)
        low, high = compute_quantiles(plane, 0, 1)
        finite = plane[np.isfinite(plane)]
        centered = np.nan_to_num(plane - finite.mean()) if low < high else np.zeros_like(plane)
        return bool(np.vdot(centered[1:], centered[:-1]) > _MIN_AUTOCORRELATION * np.vdot(centered, centered))

    def is_blank_after(self, previous: "Thumbnail") -> bool:
        """Return whether nearly all the contrast of `previous` is gone, as behind a closed shutter."""
        return self.contrast < _SHUTTER_CONTRAST * previous.contrast


def _fit_exposure(reference: Thumbnail, cells: np.ndarray) -> tuple[float, float, np.ndarray]:
    """Return the gain and offset that map `reference` to the majority of `cells`, and the absolute residuals."""
    is_finite = np.isfinite(reference.cells + cells)
    before, after = reference.cells[is_finite].astype(float), cells[is_finite].astype(float)
    gain = 1.0
    offset = compute_median(after - before)
    floor = 0.02 * reference.scale or 1
    for _ in range(3 if before.size else 0):
        residuals = abs(after - gain * before - offset).astype(np.float32)
        is_inlier = residuals <= compute_median(residuals)
        mean_before, deviation_before = (each.item() for each in cv2.meanStdDev(before[is_inlier]))
        mean_after, deviation_after = (each.item() for each in cv2.meanStdDev(after[is_inlier]))
        # Unlike a regression slope, the ratio of the deviations is not biased by noise.
        gain = math.hypot(deviation_after, floor) / math.hypot(deviation_before, floor)
        offset = mean_after - gain * mean_before
    return gain, offset, abs(after - gain * before - offset)


def _is_glow(before: np.ndarray, after: np.ndarray, scale: float, tolerance: float) -> bool:
    """Return whether cells differ as by a lamp's glow, which may reach most of them, or do not differ at all.

    A glow has one sign, within `tolerance`, is faint at the median, and spares a quarter of the cells. Those are not
    only the dark ones, which a change of exposure also spares. `scale` is the contrast.
    """
    differences = after - before
    differences *= math.copysign(1, sum(compute_quantiles(differences, 0.03, 0.97)))
    low, quartile, median = compute_quantiles(differences, 0.03, 0.25, 0.5)
    if (
        low < -tolerance
        or abs(quartile) > _MIN_EXPOSURE_CHANGE * scale + tolerance / 4
        or median > _MAX_GLOW_CHANGE * scale
    ):
        return False
    return compute_median(before[differences <= quartile]) >= compute_median(before) / 2


class ChangeDetector:
    """Follows the frames of one camera, starting with `image`.

    Args:
        image: the first frame.
        has_free_offset: whether a uniform step of all values is a recalibration, as in thermal counts, and not a cut.

    Attributes:
        image: the latest frame.
        thumbnail: its cell means.
        reference: the frame at the last global change, at the exposure of the last `adjust_reference`.
        offset: the sum of the recalibrations so far.
        reference_offset: the value of `offset` that `reference` includes.
    """

    def __init__(self, image: DecodedImage, has_free_offset: bool) -> None:
        self.image = image
        self.thumbnail = Thumbnail(image.pixels)
        self.offset = 0.0
        self._has_free_offset = has_free_offset
        self._typical_change = 0.0
        self._typical_interval = math.inf
        self._seconds_since_frame = 0.0
        self.replace_reference()

    def replace_reference(self) -> None:
        """Make the latest frame the reference."""
        self.reference = self._anchor = self.image
        self.reference_offset = self.offset
        self._anchor_thumbnail = self.thumbnail
        self._adjusted_cells = self.thumbnail.cells - self.offset

    def add_frame(self, image: DecodedImage, thumbnail: Thumbnail, elapsed_seconds: float) -> bool:
        """Make `image` the latest frame, and return whether it follows a cut. `thumbnail` is its own."""
        previous = self.thumbnail
        self.image = image
        self.thumbnail = thumbnail
        self._seconds_since_frame += elapsed_seconds
        if thumbnail.cells.tobytes() == previous.cells.tobytes():
            return False
        differences = thumbnail.cells - previous.cells
        change = compute_median(abs(differences))
        if self._has_free_offset:
            step = compute_median(differences)
            deviation = compute_median(abs(differences - step))
            if abs(step) > _OUTLIER_FACTOR * deviation:
                self.offset += step
                change = deviation
        # After a freeze, a moving camera's frame differs by the motion of all the frames that were missed.
        expected_change = self._typical_change * max(1, self._seconds_since_frame / self._typical_interval)
        scale = min(thumbnail.scale, previous.scale)
        is_cut = change > max(_CUT_CHANGE * scale, _OUTLIER_FACTOR * expected_change)
        is_cut = is_cut and not _is_glow(previous.cells, thumbnail.cells, scale, self._compute_tolerance(scale))
        self._typical_change += _TYPICAL_CHANGE_WEIGHT * (change - self._typical_change)
        self._typical_interval = min(self._seconds_since_frame, 2 * self._typical_interval)
        self._seconds_since_frame = 0.0
        return is_cut

    def _compute_tolerance(self, scale: float) -> float:
        """Return the difference up to which a cell is unchanged, in a frame whose contrast is `scale`."""
        low, high = (limit * scale for limit in _CELL_CHANGE_LIMITS)
        return min(max(_OUTLIER_FACTOR * self._typical_change, low), high)

    def _differs_only_by_glow(self) -> bool:
        scale = self._anchor_thumbnail.scale
        return _is_glow(self._adjusted_cells, self.thumbnail.cells - self.offset, scale, self._compute_tolerance(scale))

    def has_changed_globally(self) -> bool:
        """Return whether the latest frame differs from the reference by more than exposure and local objects."""
        if self._differs_only_by_glow():
            return False
        gain, _, residuals = _fit_exposure(self._anchor_thumbnail, self.thumbnail.cells)
        threshold = self._compute_tolerance(gain * self._anchor_thumbnail.scale)
        is_similar_exposure = 1 / _MAX_EXPOSURE_RATIO < gain < _MAX_EXPOSURE_RATIO
        return not is_similar_exposure or (residuals > threshold).sum() >= _MAX_LOCAL_FRACTION * residuals.size

    def adjust_reference(self) -> bool:
        """Give the reference the exposure of the latest frame, and return whether that changed it."""
        if self._differs_only_by_glow():
            return False
        gain, offset, _ = _fit_exposure(self._anchor_thumbnail, self.thumbnail.cells)
        cells = gain * self._anchor_thumbnail.cells + offset - self.offset
        [change] = compute_quantiles(abs(cells - self._adjusted_cells), 0.9)
        if change <= _MIN_EXPOSURE_CHANGE * self._anchor_thumbnail.scale:
            return False
        pixels = self._anchor.pixels
        self.reference = replace(self._anchor, pixels=cv2.addWeighted(pixels, gain, pixels, 0, offset))
        self.reference_offset = self.offset
        self._adjusted_cells = cells
        return True
