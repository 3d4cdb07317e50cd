"""Batches of random crops, whose scenes and geometry depend on the seed and the crop index, and not on the input."""

from collections.abc import Generator

import cv2
import numpy as np
import torch

from fusion.parallel import map_in_parallel
from train.data.augmentation import sample_log_uniform
from train.data.crops import Batch
from train.engine.schedule import Schedule
from train.segmentation.labels import IGNORED
from train.segmentation.scene_cache import SceneCache

_SCALE_RANGE = (0.75, 1.5)


def convert_to_rgb(image: np.ndarray) -> np.ndarray:
    """Return the gray or RGB `image` as H x W x 3."""
    return cv2.cvtColor(image, cv2.COLOR_GRAY2RGB) if image.ndim == 2 else image


def sample_crop(
    image: np.ndarray, label_map: np.ndarray, side: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return a `side` x `side` RGB crop and its labels, at a random scale, position and horizontal flip.

    Where the crop exceeds the image, it is black and its labels are `IGNORED`.
    """
    scale = sample_log_uniform(*_SCALE_RANGE, rng)
    offsets = rng.random(2) * (np.array(label_map.shape[::-1]) * scale - side)
    x_shift, y_shift = (scale - 1) / 2 - offsets  # Scaling is about the corner of the first pixel, not its center.
    matrix = np.array([[scale, 0, x_shift], [0, scale, y_shift]])
    if rng.random() < 0.5:
        matrix[0] = (-scale, 0, side - 1 - x_shift)
    image_crop = cv2.warpAffine(image, matrix, (side, side))
    label_crop = cv2.warpAffine(label_map, matrix, (side, side), flags=cv2.INTER_NEAREST, borderValue=IGNORED)
    return convert_to_rgb(image_crop), label_crop


def generate_batches(
    scenes: SceneCache, schedule: Schedule, seed: tuple[int, ...], batch_indices: range
) -> Generator[Batch, None, None]:
    """Yield `images` (N x H x W x 3 uint8) and `labels` (N x H x W int16) for each of `batch_indices`."""

    def load_crop(crop_index: int) -> tuple[np.ndarray, np.ndarray]:
        rng = np.random.default_rng([*seed, crop_index])
        return sample_crop(*scenes.read_scene(int(rng.integers(len(scenes)))), schedule.crop, rng)

    for batch_index in batch_indices:
        crop_indices = range(batch_index * schedule.batch_size, (batch_index + 1) * schedule.batch_size)
        images, labels = zip(*map_in_parallel(load_crop, crop_indices), strict=True)
        yield {"images": torch.from_numpy(np.stack(images)), "labels": torch.from_numpy(np.stack(labels))}
