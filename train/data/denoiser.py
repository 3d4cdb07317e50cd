"""The layout of a denoiser's training example."""

from collections.abc import Callable

import cv2
import numpy as np

from train.data.augmentation import pad_image
from train.data.crops import Example

Denoise = Callable[[np.ndarray, np.ndarray, float], np.ndarray]
"""Maps a uint8 image, its uint8 guide and a strength to the denoised float32 image."""


def build_denoiser_example(
    degraded: np.ndarray, guide: np.ndarray, clean: np.ndarray, error_weight: np.ndarray, min_side: int
) -> Example:
    """Return the example that `DenoiserStage` takes.

    Args:
        degraded: the H x W or H x W x 3 uint8 input.
        guide: H x W uint8.
        clean: the float32 target in gray levels, with the shape of `degraded`.
        error_weight: H x W float32, the multiplier of each pixel's error.
        min_side: the side to which a downscaled scene is padded, so that a crop fits.
    """
    planes = [pad_image(plane, min_side) for plane in (*cv2.split(degraded), guide)]
    loss_maps = {"clean": np.atleast_3d(pad_image(clean, min_side)), "error_weight": pad_image(error_weight, min_side)}
    return Example(planes, loss_maps)
