"""Random crops of preprocessed scenes. Each crop is a function of the seed and its index alone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from torch import Tensor

from fusion.ops.grid import MIN_CELL_SIZE
from train.data.augmentation import augment_geometry
from train.data.discovery import SceneFiles
from train.data.scenes import SceneImages

_EXAMPLE_STREAM = 1
_CROP_STREAM = 2
"""This and `_EXAMPLE_STREAM` are seed components that keep the two random streams independent."""

Sample = dict[str, np.ndarray]
"""The arrays of one crop, by name."""
Batch = dict[str, Tensor]
"""N samples, stacked along a new first dimension. For training, all are float32, with `planes` in [0, 1]."""


@dataclass(frozen=True)
class Example:
    """An augmented and preprocessed scene, from which crops are extracted."""

    planes: Sequence[np.ndarray]
    """H x W uint8 each."""
    loss_maps: Sample = field(default_factory=dict)
    """Additional H x W maps that the loss needs."""
    features: np.ndarray | None = None
    """C x h x w, one value per grid cell."""
    uncropped_arrays: Sample = field(default_factory=dict)
    """Arrays that every crop includes unchanged."""

    def extract_crop(self, top: int, left: int, cell_count: int) -> Sample:
        """Return a square crop. `top`, `left` and the side `cell_count` are in grid cells.

        The result holds `planes` (P x side x side), any `features`, and the other arrays by their names, each in its
        stored dtype.
        """
        rows = slice(top * MIN_CELL_SIZE, (top + cell_count) * MIN_CELL_SIZE)
        columns = slice(left * MIN_CELL_SIZE, (left + cell_count) * MIN_CELL_SIZE)
        sample = {name: array[rows, columns] for name, array in self.loss_maps.items()}
        sample["planes"] = np.stack([plane[rows, columns] for plane in self.planes])
        if self.features is not None:
            sample["features"] = self.features[:, top : top + cell_count, left : left + cell_count]
        return sample | self.uncropped_arrays


@dataclass(frozen=True)
class CropDataset:
    """An infinite sequence of random crops. Every set is sampled with equal probability, regardless of its size."""

    scene_sets: list[list[SceneFiles]]
    read_scene: Callable[[SceneFiles], SceneImages]
    build_example: Callable[[SceneImages, np.random.Generator], Example]
    crop_size: int
    """The side of a crop in pixels, which is rounded down to whole grid cells."""
    seed: tuple[int, ...]
    augment_images: Callable[[SceneImages, np.random.Generator], SceneImages] | None = None
    """A stage's augmentation, which precedes `build_example`."""

    def load_example(self, example_index: int) -> Example:
        """Return the random scene that `example_index` selects, augmented and preprocessed."""
        rng = np.random.default_rng([*self.seed, _EXAMPLE_STREAM, example_index])
        scenes = self.scene_sets[rng.integers(len(self.scene_sets))]
        images = self.read_scene(scenes[rng.integers(len(scenes))])
        images = augment_geometry(images, self.crop_size, rng)
        return self.build_example(self.augment_images(images, rng) if self.augment_images else images, rng)

    def sample_crop(self, example: Example, crop_index: int) -> Sample:
        """Return the crop of `example` at the random position that `crop_index` selects."""
        rng = np.random.default_rng([*self.seed, _CROP_STREAM, crop_index])
        cell_count = self.crop_size // MIN_CELL_SIZE
        max_offsets = np.array(example.planes[0].shape) // MIN_CELL_SIZE - cell_count
        # Sampling beyond the valid range and clamping keeps the image borders from being undersampled.
        top, left = rng.integers(-2, max_offsets + 3).clip(0, max_offsets)
        return example.extract_crop(top, left, cell_count)
