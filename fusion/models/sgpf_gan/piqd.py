"""SGPF-GAN's polarization information quantity discrimination (PIQD, its section 3.2): each source's weight per region.

Planes are H x W uint8, label maps are H x W integers from 0, and each metric returns one value per region.
"""

from collections.abc import Collection
from dataclasses import dataclass

import cv2
import numpy as np

REGION_METRICS = ("entropy", "quality", "saliency", "gmsd")
_ENTROPY_WEIGHT = 15
_JPEG_BLOCK_SIZE = 8
_GMS_CONSTANT = 170


@dataclass(frozen=True)
class Regions:
    """An H x W map of `labels` from 0 to `count` - 1. A region may be empty."""

    labels: np.ndarray
    count: int

    def compute_means(self, values: np.ndarray, positions: tuple[slice, slice] = np.s_[:, :]) -> np.ndarray:
        """Return each region's mean of `values`, which are sampled at `positions`, or NaN if it contains no sample."""
        labels = self.labels[positions][: values.shape[0], : values.shape[1]].ravel()
        sample_counts = np.bincount(labels, minlength=self.count)
        return np.bincount(labels, values.ravel(), self.count) / np.where(sample_counts, sample_counts, np.nan)

    def compute_histograms(self, plane: np.ndarray) -> np.ndarray:
        """Return each region's histogram of `plane`: `count` x 256."""
        return np.bincount((self.labels * 256 + plane).ravel(), minlength=self.count * 256).reshape(-1, 256)


def compute_entropy(histograms: np.ndarray) -> np.ndarray:
    """Return the entropy EN of each of the R x 256 `histograms`, in bits."""
    probabilities = histograms / histograms.sum(1, keepdims=True).clip(1)
    return -(probabilities * np.log2(np.where(probabilities > 0, probabilities, 1))).sum(1)


def compute_saliency(histograms: np.ndarray) -> np.ndarray:
    """Return the luminance contrast LC (Zhai and Shah 2006), summed over each region, from R x 256 `histograms`.

    A pixel's contrast is its summed absolute difference from all pixels, divided by the image's largest such sum.
    """
    levels = np.arange(256)
    image_histogram = histograms.sum(0)
    contrast = np.abs(levels[:, None] - levels) @ image_histogram
    return histograms @ (contrast / max(contrast[image_histogram > 0].max(), 1))


def _compute_row_features(plane: np.ndarray, regions: Regions) -> np.ndarray:
    """Return the horizontal blockiness, activity and zero-crossing rate of each region: 3 x R."""
    differences = np.diff(plane.astype(np.int16))
    magnitudes = np.abs(differences)
    signs = np.sign(differences)
    block_borders = np.s_[:, _JPEG_BLOCK_SIZE - 1 :: _JPEG_BLOCK_SIZE]
    blockiness = regions.compute_means(magnitudes[block_borders], block_borders)
    activity = (_JPEG_BLOCK_SIZE * regions.compute_means(magnitudes) - blockiness) / (_JPEG_BLOCK_SIZE - 1)
    return np.stack([blockiness, activity, regions.compute_means(signs[:, 1:] * signs[:, :-1] < 0)])


def compute_quality_score(plane: np.ndarray, regions: Regions) -> np.ndarray:
    """Return each region's no-reference quality score, NR-IQA (Wang, Sheikh and Bovik 2002).

    The score is 0 where the formula is undefined or negative, as in a constant or very small region.
    """
    transposed_regions = Regions(regions.labels.T, regions.count)
    features = (_compute_row_features(plane, regions) + _compute_row_features(plane.T, transposed_regions)) / 2
    blockiness, activity, crossing_rate = np.where((features > 0).all(0), features, np.nan)
    return np.fmax(-245.89 + 261.94 * blockiness**-0.02399 * activity**0.01602 * crossing_rate**0.00643, 0)


def _compute_prewitt_magnitude(plane: np.ndarray) -> np.ndarray:
    """Return the Prewitt gradient magnitude of `plane` at half size."""
    even_sized = plane[: plane.shape[0] & ~1, : plane.shape[1] & ~1].astype(np.float32)
    halved = cv2.resize(even_sized, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    derivative = np.array([-1.0, 0, 1])
    box = np.full(3, 1 / 3)
    return np.hypot(cv2.sepFilter2D(halved, -1, derivative, box), cv2.sepFilter2D(halved, -1, box, derivative))


def compute_gmsd(s0: np.ndarray, dolp: np.ndarray, regions: Regions) -> list[np.ndarray]:
    """Return each region's gradient magnitude similarity deviation (Xue et al. 2014), for `s0` and for `dolp`.

    The reference is the larger of the two gradient magnitudes, so a lower value means better edge preservation.
    """
    magnitudes = [_compute_prewitt_magnitude(s0), _compute_prewitt_magnitude(dolp)]
    reference = np.maximum(*magnitudes)
    positions = np.s_[::2, ::2]
    deviations = []
    for magnitude in magnitudes:
        similarity = (2 * magnitude * reference + _GMS_CONSTANT) / (magnitude**2 + reference**2 + _GMS_CONSTANT)
        variance = regions.compute_means(similarity**2, positions) - regions.compute_means(similarity, positions) ** 2
        deviations.append(np.sqrt(np.fmax(variance, 0)))
    return deviations


def compute_dolp_fractions(
    s0: np.ndarray,
    dolp: np.ndarray,
    labels: np.ndarray,
    metric_names: Collection[str] = REGION_METRICS,
    valid_mask: np.ndarray | None = None,
) -> np.ndarray:
    """Return the weight map M, one value per region: DoLP's fraction of the two scores, or 0.5 if both are 0.

    A source's score is LC x (15 EN + NR-IQA) x (1 - GMSD).

    Args:
        s0, dolp: H x W uint8.
        labels: H x W region indices from 0.
        metric_names: the names in REGION_METRICS that enter the score. The others are omitted from the formula.
        valid_mask: H x W bool. Pixels where it is False belong to no region.
    """
    region_count = int(labels.max()) + 1
    if valid_mask is None:
        regions = Regions(labels, region_count)
    else:  # The invalid pixels form one more region, whose weight is discarded.
        regions = Regions(np.where(valid_mask, labels, region_count), region_count + 1)

    def compute_scores(plane: np.ndarray, deviation: np.ndarray | float) -> np.ndarray:
        histograms = regions.compute_histograms(plane)
        histograms[region_count:] = 0
        information = np.full(regions.count, 1e-6)
        if "entropy" in metric_names:
            information += _ENTROPY_WEIGHT * compute_entropy(histograms)
        if "quality" in metric_names:
            information += compute_quality_score(plane, regions)
        return information * (1 - deviation) * (compute_saliency(histograms) if "saliency" in metric_names else 1)

    deviations = compute_gmsd(s0, dolp, regions) if "gmsd" in metric_names else [np.zeros(1)] * 2
    s0_scores, dolp_scores = map(compute_scores, (s0, dolp), deviations)
    totals = s0_scores + dolp_scores
    return np.divide(dolp_scores, totals, out=np.full(regions.count, 0.5), where=totals > 0)[:region_count]
