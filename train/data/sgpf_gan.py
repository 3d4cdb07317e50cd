"""Training examples for SGPF-GAN, with optional label maps."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from fusion.io.discovery import find_label_maps, list_images
from fusion.io.pairing import pair_files
from fusion.models.sgpf_gan.guidance import Guidance
from fusion.ops.color import rgb_to_gray
from fusion.ops.denoise import denoise_dolp
from fusion.tasks.polarization.readers.labels import read_labels
from train.data.augmentation import augment_gamma
from train.data.crops import Example
from train.data.scenes import LoadedScene, SceneImages, load_polarization_scene

_DENOISE_PROBABILITY = 0.4
_DENOISE_STRENGTH_RANGE = (1, 2)


@cache
def _index_label_maps(s0_directory: Path, dolp_directory: Path) -> dict[Path, Path | None]:
    """Return the label map path of each S0 image, from the `labels` directory beside the two given ones."""
    label_directory = s0_directory.with_name("labels")
    if s0_directory == dolp_directory or not label_directory.is_dir() or not list_images(label_directory):
        return {}
    scenes = pair_files(list_images(s0_directory), list_images(dolp_directory), (s0_directory, dolp_directory)).scenes
    return {scene.files[0]: path for scene, path in zip(scenes, find_label_maps(label_directory, scenes), strict=True)}


def find_label_map(files: Sequence[Path]) -> Path | None:
    """Return the path of the label map of the scene in `files`, or None if it has none."""
    return _index_label_maps(files[0].parent, files[-1].parent).get(files[0])


def load_labeled_scene(*files: Path, **input_options: Any) -> LoadedScene:
    """Return the gray S0 image and the DoLP image in `files`, followed by the label map if there is one."""
    scene = load_polarization_scene(*files, **input_options)
    s0, dolp = scene.images
    label_map = read_labels(find_label_map([Path(path) for path in files]), s0)
    images = (rgb_to_gray(s0), dolp)
    return scene._replace(images=images if label_map is None else (*images, label_map))


def build_guidance(images: SceneImages, region_metrics: Sequence[str]) -> Guidance:
    """Return PIQD's regions and weight map for the result of `load_labeled_scene`, scored by `region_metrics`."""
    s0, dolp, *label_maps = images
    return Guidance.from_planes(s0, dolp, label_maps[0] if label_maps else None, region_metrics)


def build_example(images: SceneImages, rng: np.random.Generator, region_metrics: Sequence[str]) -> Example:
    """Augment a scene, and return its S0, DoLP, foreground mask and weight map planes."""
    s0, dolp = (augment_gamma(image, 0.5, rng) for image in images[:2])
    # Where DoLP is noisy, the SSIM term pulls the result toward DoLP's level. Without clean examples, the generator
    # learns to do that everywhere, which raises the term on clean DoLP.
    if rng.random() < _DENOISE_PROBABILITY:
        dolp = denoise_dolp(dolp, s0, rng.uniform(*_DENOISE_STRENGTH_RANGE))
    guidance = build_guidance((s0, dolp, *images[2:]), region_metrics)
    return Example((s0, dolp, guidance.foreground, guidance.render_weight_map()))
