"""Artifact metrics, which detect overexposed warm objects, and luma and chroma blotches in flat regions."""

import math

import cv2
import numpy as np

from fusion.metrics.checks import require_uint8_images
from fusion.metrics.guards import compute_gradient_gain
from fusion.metrics.masks import compute_flat_mask, compute_warm_mask
from fusion.metrics.windows import blur_plane
from fusion.ops.color import rgb_to_gray

_NEAR_WHITE_LEVEL = 225


def compute_near_white_percentage(fused: np.ndarray, mask: np.ndarray) -> float:
    """Return the percentage of the pixels of `fused` in the bool `mask` that have a gray level of at least 225."""
    return 100 * float(np.mean(fused[mask] >= _NEAR_WHITE_LEVEL))


@require_uint8_images()
def warm_white(fused: np.ndarray, infrared: np.ndarray) -> float:
    """Return the percentage of warm pixels that have a gray level of at least 225 in the fused image.

    Args:
        fused: the fused image, H x W uint8.
        infrared: the infrared image, H x W uint8. The warm pixels are the 2% that most exceed their local mean.

    Returns:
        A value in [0, 100]. Lower is better.
    """
    return compute_near_white_percentage(fused, compute_warm_mask(infrared))


@require_uint8_images()
def warm_detail(fused: np.ndarray, visible: np.ndarray, infrared: np.ndarray) -> float:
    """Return the gain of the visible image's gradients in the fused image, over the warm pixels.

    Args:
        fused: the fused image, H x W uint8.
        visible: the visible image, H x W uint8.
        infrared: the infrared image, H x W uint8, as for `warm_white`.

    Returns:
        A ratio, which is 1 for unchanged gradients, and 0 for a constant region. Higher is better.
    """
    return compute_gradient_gain(fused, visible, compute_warm_mask(infrared))


def compute_mottle(plane: np.ndarray, mask: np.ndarray) -> float:
    """Return the median absolute difference of Gaussians, with sigmas of 1 and 3, of `plane` in the bool `mask`."""
    return float(np.median(np.abs(blur_plane(plane, 1)[mask] - blur_plane(plane, 3)[mask])))


@require_uint8_images()
def mottle(fused: np.ndarray, scene: np.ndarray, infrared: np.ndarray | None = None) -> float:
    """Return the amplitude of luma blotches of about 2 to 8 pixels, over the flattest third of the sources.

    Args:
        fused: the fused image, H x W uint8.
        scene: the visible or S0 image, H x W uint8.
        infrared: for night fusion, the infrared image, H x W uint8. It is added to `scene` to find the flat regions.

    Returns:
        The median absolute band-pass response, in gray levels. Lower is better.
    """
    sources = [scene] if infrared is None else [scene, infrared]
    return compute_mottle(fused, compute_flat_mask(*sources))


def compute_chroma_mottle(image: np.ndarray, mask: np.ndarray) -> float:
    """Return the Euclidean norm of `compute_mottle` of the Cr and Cb planes of an RGB `image`, or 0 for a gray one."""
    if image.ndim == 2:
        return 0.0
    _, *chroma_planes = cv2.split(cv2.cvtColor(image.astype(np.float32), cv2.COLOR_RGB2YCrCb))
    return math.hypot(*(compute_mottle(plane, mask) for plane in chroma_planes))


@require_uint8_images(allow_color=True)
def chroma_mottle(fused: np.ndarray, visible: np.ndarray, infrared: np.ndarray) -> float:
    """Return the Euclidean norm of the `mottle` of the fused image's Cr and Cb planes.

    Args:
        fused: the fused image, uint8, H x W x 3 RGB or H x W.
        visible: the visible image, in either of those shapes.
        infrared: the infrared image, in either of those shapes.

    Returns:
        An amplitude in 8-bit levels, which is 0 for a gray image. Lower is better.
    """
    return compute_chroma_mottle(fused, compute_flat_mask(rgb_to_gray(visible), rgb_to_gray(infrared)))
