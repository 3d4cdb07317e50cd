"""Every metric on synthetic images for which its value has a closed form."""

import math

import numpy as np
import pytest

from fusion import metrics
from fusion.evaluation.result_grid import ScoredImages
from fusion.evaluation.scoring import METRICS, compute_scores
from tests.images import generate_noise

RAMP = np.tile(np.arange(64, dtype=np.uint8), (64, 1))
"""The column index: 64 equally frequent gray levels, with dx = 1 and dy = 0."""
STRIPES = np.tile(np.uint8([0, 0, 100, 100]), (64, 16))
"""One bit per pixel, statistically independent of its transpose."""
CHECKERBOARD = np.tile(np.uint8([[90, 110], [110, 90]]), (32, 32))
IMPULSES = np.zeros((73, 73), np.uint8)
IMPULSES[::9, ::9] = 81
RED = np.full((64, 64, 3), (200, 0, 0), np.uint8)
GREEN = np.full((64, 64, 3), (0, 200, 0), np.uint8)
WARM_SQUARE = generate_noise(0, 64, 64, high=20)
WARM_SQUARE[30:35, 30:35] = 200
"""Its 82 warm pixels, 2% of 64², contain the square of 25. The noise prevents ties."""
TALL_RAMP = np.tile(np.arange(64, dtype=np.uint8)[:, None], (1, 200))
WAVE = np.tile(np.uint8([150, 150, 50, 50]), (64, 50))
"""A sinusoid along x with a period of 4 pixels, and an absolute value of 50 at every sample."""
WAVE_MOTTLE = 50 * (math.exp(-((math.pi / 2) ** 2) / 2) - math.exp(-((3 * math.pi / 2) ** 2) / 2))
"""A Gaussian passes exp(-(sigma ω)² / 2) of a sinusoid, and ω is π/2."""


def _compute_gaussian_variance(size, sigma):
    """Return the local variance of a ramp with slope 1 in a truncated Gaussian window."""
    offsets = np.arange(size) - size // 2
    return np.average(offsets**2, weights=np.exp(-(offsets**2) / (2 * sigma**2)))


def _compute_ramp_ms_ssim():
    """Return MS-SSIM for a ramp of twice the sources' slope: covariance 2v, and variances v and 4v."""
    c2 = (0.03 * 255) ** 2
    score = 1
    for slope, exponent in (1, 0.0448), (2, 0.2856), (4, 0.3001):
        variance = slope**2 * _compute_gaussian_variance(11, 1.5)
        score *= ((4 * variance + c2) / (5 * variance + c2)) ** (exponent / 0.6305)
    return score


def _compute_ramp_vif():
    """Return VIF for a ramp of twice the sources' slope: gain 2, no distortion, and a noise variance of 2."""
    numerator = 0
    denominator = 0
    # The four scales are 64, 28, 12 and 5 pixels wide.
    for slope, window_size, window_count in (1, 17, 48**2), (2, 9, 20**2), (4, 5, 8**2), (8, 3, 3**2):
        variance = slope**2 * _compute_gaussian_variance(window_size, window_size / 5)
        numerator += window_count * math.log(1 + 4 * variance / 2)
        denominator += window_count * math.log(1 + variance / 2)
    return 2 * numerator / denominator


# (metric name, (fused, first, second), expected value)
CLOSED_FORM_CASES = [
    ("SF", (3 * RAMP, RAMP, RAMP), 3),
    ("SF", (CHECKERBOARD, RAMP, RAMP), 20 * math.sqrt(2)),
    ("AG", (3 * RAMP, RAMP, RAMP), 3 / math.sqrt(2)),
    ("EN", (3 * RAMP, RAMP, RAMP), 6),
    ("SD", (STRIPES, RAMP, RAMP), 50),
    ("mean", (RAMP, STRIPES, STRIPES), 31.5),
    ("MSE", (3 * RAMP, 3 * RAMP + 10, 3 * RAMP + 20), (10**2 + 20**2) / 2),
    ("PSNR", (3 * RAMP, 3 * RAMP + 10, 3 * RAMP + 20), 10 * math.log10(255**2 / 250)),
    ("CC", (3 * RAMP, 255 - 3 * RAMP, 3 * RAMP.T), (-1 + 0) / 2),
    ("SCD", (STRIPES + STRIPES.T, STRIPES, STRIPES.T), 1 + 1),
    ("MI", (STRIPES, STRIPES, STRIPES.T), 1 + 0),
    ("MI", (STRIPES + STRIPES.T // 2, STRIPES, STRIPES.T), 1 + 1),
    # Each image is stretched to the full range first.
    ("Qcb", (3 * RAMP + 10, RAMP, 2 * RAMP), 1),
    # The step's edge is in 3 of the 62 columns of windows, and shares no information with a window without edges.
    ("FMI", (0 * RAMP, 0 * RAMP, RAMP // 32), (1 + 59 / 62) / 2),
    ("shadow_gain", (3 * RAMP, RAMP, RAMP), 3),
    ("scene_kept", (255 - 3 * RAMP, 3 * RAMP, RAMP.T), -1),
    # Hues of 1/3 and 0, both at full saturation.
    ("dE", (GREEN, RED, RAMP), 1 / 3),
    # Columns 48 to 63 are at 254, and columns 60 to 63 were already at 240 or more.
    ("blown_%", (np.where(RAMP < 48, 253, 254).astype(np.uint8), 4 * RAMP, RAMP), 100 * 12 / 64),
    # The salient pixels are the impulses, and each 9x9 window contains one.
    ("standout", (IMPULSES, np.zeros_like(IMPULSES), IMPULSES), 81 - 81 / 9**2),
    ("warm_white_%", (np.where(WARM_SQUARE < 200, 224, 225).astype(np.uint8), RAMP, WARM_SQUARE), 100 * 25 / 82),
    # The gain is 2 in columns 12 to 51, which contain the warm square, and 0 elsewhere.
    ("warm_detail", (2 * RAMP.clip(12, 51), RAMP, np.pad(np.full((16, 16), 200, np.uint8), 24)), 2),
    ("chroma_mottle", (WAVE, TALL_RAMP, TALL_RAMP), 0),
]
# These are approximate: the metric has stabilizing constants, border terms or float32 windows.
APPROXIMATE_CASES = [
    # A magnitude ratio of 1/2 is the midpoint of the first sigmoid, and the orientations are equal.
    ("Qabf", (RAMP, 2 * RAMP, 2 * RAMP), 0.9994 / 2 * 0.9879 / (1 + math.exp(-22 * 0.2))),
    ("Nabf", (4 * RAMP, 2 * RAMP, 2 * RAMP), 1 - math.sqrt(0.9999 / 2 * 0.9995 / (1 + math.exp(-22 * 0.5)))),
    ("Nabf", (RAMP, 2 * RAMP, 2 * RAMP), 0),
    ("MS-SSIM", (2 * RAMP, RAMP, RAMP), _compute_ramp_ms_ssim()),
    # Only the luminance term differs from 1, and only for the first source.
    ("SSIM", (0 * RAMP + 100, 0 * RAMP + 50, 0 * RAMP + 100), ((10_000 + 2.55**2) / (12_500 + 2.55**2) + 1) / 2),
    ("VIF", (2 * RAMP, RAMP, RAMP), _compute_ramp_vif()),
    # The amplitude is 10, and a Gaussian with a sigma of 1 passes 2 exp(-π²/2) of it along each axis.
    ("grain", (CHECKERBOARD, RAMP, RAMP), 10 * (1 - (2 * math.exp(-(math.pi**2) / 2)) ** 2)),
    ("mottle", (WAVE, TALL_RAMP, TALL_RAMP), WAVE_MOTTLE),
    # In BT.601, Cr = 0.713 (R - Y), Cb = 0.564 (B - Y), and red contributes 0.299 to Y.
    (
        "chroma_mottle",
        (np.dstack([WAVE, TALL_RAMP * 0, TALL_RAMP * 0]), TALL_RAMP, TALL_RAMP),
        WAVE_MOTTLE * math.hypot(0.713 * 0.701, 0.564 * 0.299),
    ),
]


def _compute_metric(name, images):
    scores, _ = compute_scores(ScoredImages("fused", *images), {name: METRICS[name]})
    return scores[name]


def test_every_metric_has_a_known_value():
    assert {name for name, _, _ in CLOSED_FORM_CASES + APPROXIMATE_CASES} == METRICS.keys()


@pytest.mark.parametrize(("name", "images", "expected"), CLOSED_FORM_CASES)
def test_metric_equals_closed_form(name, images, expected):
    assert _compute_metric(name, images) == pytest.approx(expected)


@pytest.mark.parametrize(("name", "images", "expected"), APPROXIMATE_CASES)
def test_windowed_metric_approximates_closed_form(name, images, expected):
    assert _compute_metric(name, images) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("fused", "visible", "expected"),
    [
        ((200, 100, 50), (40, 20, 10), 0),
        ((90, 90, 90), (200, 0, 0), 1),
        ((0, 200, 0), (200, 0, 0), 1 / 3),
        ((200, 0, 200), (200, 200, 0), 1 / 3),
    ],
    ids=["brighter", "gray", "green", "hue wraps around"],
)
def test_delta_e_of_uniform_colors(fused, visible, expected):
    images = (np.full((4, 4, 3), color, np.uint8) for color in (fused, visible))
    assert metrics.delta_e(*images) == pytest.approx(expected, abs=1e-6)
