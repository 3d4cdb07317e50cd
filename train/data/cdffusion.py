"""Training examples for CDFFusion."""

import cv2
import numpy as np

from fusion.models.cdffusion.normalization import SourceLevels, normalize_sources
from train.data.augmentation import augment_gamma
from train.data.crops import Example
from train.data.scenes import SceneImages

_PATCH_SIZE = 48


def _sample_context_patches(luma: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return one random patch per cell of a 3 x 3 grid over the uint8 `luma`, as 9 x 48 x 48 in [0, 1].

    Histogram equalization depends on the whole image. If the gates receive only the crop, the encoder learns to
    estimate the exposure from each pixel's neighborhood, and flattens the image's low frequencies.
    """
    luma = np.pad(luma, [(0, max(0, _PATCH_SIZE - side)) for side in luma.shape], "reflect")
    corners = (np.argwhere(np.ones((3, 3))) + rng.random((9, 2))) / 3 * (np.array(luma.shape) - _PATCH_SIZE)
    return np.stack([luma[y : y + _PATCH_SIZE, x : x + _PATCH_SIZE] for y, x in corners.astype(int)]) / np.float32(255)


def build_example(images: SceneImages, rng: np.random.Generator, fixed_levels: SourceLevels) -> Example:
    """Return the luma, augmented thermal and equalized luma planes of a night scene, with `context_patches`."""
    luma, thermal = normalize_sources(images[0], images[1], fixed_levels)
    planes = (luma, augment_gamma(thermal, 0.4, rng), cv2.equalizeHist(luma))
    return Example(planes, uncropped_arrays={"context_patches": _sample_context_patches(luma, rng)})
