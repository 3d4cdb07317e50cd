"""Segmentation of a pair into the regions that PIQD scores, and feathering of the foreground mask."""

import cv2
import numpy as np

from fusion.ops.resize import limit_size, resize_image

# The longest image side, in pixels, at which each step runs.
_SEGMENTATION_SIDE = 256
_WATERSHED_SIDE = 1280
_FEATHERING_SIDE = 512

_FELZENSZWALB_SCALE = 250
_MIN_REGION_FRACTION = 1 / 800
_EDGE_THRESHOLD = 8
"""The difference between neighboring pixels, in gray levels, at which diffusion falls to a quarter."""
_DIFFUSION_STEPS = 120


def resize_labels(labels: np.ndarray, height: int, width: int) -> np.ndarray:
    """Return a 2-D label map resized to `height` x `width` by nearest-neighbor interpolation."""
    return cv2.resize(labels, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)


def segment_regions(s0: np.ndarray, dolp: np.ndarray) -> np.ndarray:
    """Return H x W int32 region indices from 0, for H x W uint8 `s0` and `dolp`.

    Graph-based segmentation (Felzenszwalb and Huttenlocher 2004) splits at edges and not in smooth shading. It runs at
    a small size, where speckle averages out. A watershed then moves the region borders onto the edges.
    """
    from skimage.segmentation import felzenszwalb

    pair = limit_size(cv2.merge([s0, dolp, s0]), _WATERSHED_SIDE, 16)
    small_pair = limit_size(pair, _SEGMENTATION_SIDE, 16)[..., :2]
    # Without dithering, each gray level of a noise-free gradient would become a region.
    small_pair = (small_pair + np.random.default_rng(0).uniform(-1, 1, small_pair.shape)) / 255
    min_size = max(8, round(_MIN_REGION_FRACTION * small_pair[..., 0].size))
    coarse_labels = felzenszwalb(small_pair, _FELZENSZWALB_SCALE, sigma=0.5, min_size=min_size)
    coarse_labels = resize_labels(coarse_labels.astype(np.float32) + 1, *pair.shape[:2])

    # The markers exclude a band of one coarse pixel on each side of a border.
    kernel = np.ones((2 * round(len(pair) / len(small_pair)) + 1,) * 2, np.uint8)
    is_interior = cv2.erode(coarse_labels, kernel) == cv2.dilate(coarse_labels, kernel)
    markers = np.where(is_interior, coarse_labels, 0).astype(np.int32)
    labels = cv2.watershed(cv2.GaussianBlur(pair, (5, 5), 0), markers).astype(np.float32)
    # The watershed writes -1 between regions and along the image border.
    labels = np.where(labels > 0, labels, cv2.dilate(labels, np.ones((3, 3), np.uint8)))
    return resize_labels(np.where(labels > 0, labels, coarse_labels).astype(np.int32) - 1, *s0.shape)


def feather_mask(mask: np.ndarray, s0: np.ndarray, dolp: np.ndarray) -> np.ndarray:
    """Return an H x W bool `mask` as uint8 from 0 to 255, with a smooth transition at its border.

    The transition is narrow along an edge of `s0` or `dolp` (H x W uint8), and wide elsewhere.
    """
    pair = cv2.GaussianBlur(limit_size(cv2.merge([s0, dolp]), _FEATHERING_SIDE, 16), (3, 3), 0).astype(np.float32)
    feathered = resize_image(mask.view(np.uint8) * 255, *pair.shape[:2]).astype(np.float32)
    # Anisotropic diffusion (Perona and Malik 1990), with low conductance across an edge in either source.
    conductance_x, conductance_y = (
        0.24 / (1 + (np.diff(pair, axis=axis) ** 2).sum(2) / _EDGE_THRESHOLD**2) ** 2 for axis in (1, 0)
    )
    for _ in range(_DIFFUSION_STEPS):
        flux_x = conductance_x * np.diff(feathered, axis=1)
        flux_y = conductance_y * np.diff(feathered, axis=0)
        feathered[:, :-1] += flux_x
        feathered[:, 1:] -= flux_x
        feathered[:-1] += flux_y
        feathered[1:] -= flux_y
    return resize_image(cv2.GaussianBlur(feathered, (0, 0), 1.2).round().astype(np.uint8), *mask.shape)


def render_regions(labels: np.ndarray, s0: np.ndarray) -> np.ndarray:
    """Return H x W uint8 `s0` as RGB, blended with one pseudorandom color per region of `labels`."""
    colors = np.random.default_rng(0).integers(256, size=(labels.max() + 1, 3), dtype=np.uint8)
    return cv2.addWeighted(colors[labels], 0.6, cv2.cvtColor(s0, cv2.COLOR_GRAY2RGB), 0.4, 0)
