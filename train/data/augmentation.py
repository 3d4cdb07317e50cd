"""Random augmentations that several models use."""

import math

import cv2
import numpy as np

from fusion.ops.exposure import rescale_to_uint8
from train.data.scenes import MAX_SIDE, SceneImages, rescale_image


def pad_image(image: np.ndarray, min_side: int) -> np.ndarray:
    """Return `image` padded by reflection, at the bottom and on the right, to at least `min_side` pixels per side."""
    bottom_padding, right_padding = (max(0, min_side - length) for length in image.shape[:2])
    return cv2.copyMakeBorder(image, 0, bottom_padding, 0, right_padding, cv2.BORDER_REFLECT)


def augment_geometry(images: SceneImages, min_side: int, rng: np.random.Generator) -> SceneImages:
    """Return `images` with one random scale and horizontal flip, at `min_side` to `MAX_SIDE` pixels per side.

    With probability 0.5 the scale is log-uniform in [0.5, 2]. Images below `min_side` are padded by reflection.
    """
    scale = min(2 ** rng.uniform(-1, 1) if rng.random() < 0.5 else 1, MAX_SIDE / max(images[0].shape[:2]))
    is_flipped = rng.choice([False, True])
    scaled = (rescale_image(cv2.flip(image, 1) if is_flipped else image, scale) for image in images)
    return tuple(pad_image(image, min_side) for image in scaled)


def augment_gamma(image: np.ndarray, max_log2_gamma: float, rng: np.random.Generator) -> np.ndarray:
    """Return the uint8 `image`, with probability 0.5 under a gamma whose log2 is uniform in ±`max_log2_gamma`."""
    if rng.random() >= 0.5:
        return image
    return rescale_to_uint8(image, 0, 255, 2 ** rng.uniform(-max_log2_gamma, max_log2_gamma))


def sample_log_uniform(low: float, high: float, rng: np.random.Generator) -> float:
    """Return a value in [`low`, `high`] whose logarithm is uniformly distributed."""
    return low * (high / low) ** rng.random()


def generate_correlated_noise(shape: tuple[int, ...], grain_size: float, rng: np.random.Generator) -> np.ndarray:
    """Return H x W float32 Gaussian noise of about unit variance, with grains of `grain_size` pixels (1 or more)."""
    height, width = shape
    samples = rng.standard_normal((math.ceil(height / grain_size), math.ceil(width / grain_size)), np.float32)
    return cv2.resize(samples, (width, height), interpolation=cv2.INTER_CUBIC)


def reduce_scene(images: SceneImages, factor: float) -> SceneImages:
    """Return `images` as float32, downscaled by `factor` to average out their noise."""
    return tuple(rescale_image(image.astype(np.float32), 1 / factor) for image in images)
