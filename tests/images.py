"""Test images, and helpers that many test modules use."""

import os
import time
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch

from fusion.example_data import RENDERED_DIRECTORY
from fusion.io.discovery import find_scenes
from fusion.io.image import read_image
from fusion.registry import TASKS
from fusion.sensors.input_format import load_input
from fusion.sensors.input_options import InputOptions
from fusion.sensors.normalization import normalize_intensity

ROOT = Path(__file__).parents[1]
for_each_task = pytest.mark.parametrize("task", TASKS, ids=lambda task: task.name)
for_each_model = pytest.mark.parametrize("model", ["fast", "quality", "paper"])
requires_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


def read_pixels(source, role="test"):
    """Return the decoded pixels of a path, PIL image or array."""
    return read_image(source, role).pixels


def normalize_visible(pixels, encoding=None):
    """Return `pixels` normalized as a visible image with the given `encoding`."""
    return normalize_intensity(load_input(pixels, "visible", InputOptions(encoding)))


def compute_correlation(actual, expected):
    """Return the Pearson correlation of two images, after resizing `actual` to the size of `expected`."""
    resized = cv2.resize(actual, expected.shape[1::-1], interpolation=cv2.INTER_AREA)
    return np.corrcoef(resized.ravel(), expected.ravel())[0, 1]


def list_example_files(task):
    """Return the two paths of each rendered example of `task`."""
    return [scene.files for scene in find_scenes([RENDERED_DIRECTORY / task.name], task.roles).scenes]


@cache
def _decode_example(task, index):
    return [read_pixels(path) for path in list_example_files(task)[index]]


def load_small_pair(task, width=161, height=123, index=0):
    """Return rendered example `index` as two uint8 arrays. The default size is odd, to exercise padding."""
    images = _decode_example(task, index)
    return tuple(cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA) for image in images)


def generate_noise(seed, *shape, low=0, high=256):
    """Return uniform uint8 noise in [`low`, `high`)."""
    return np.random.default_rng(seed).integers(low, high, shape, np.uint8)


def convert_to_gray(image):
    """Return a gray or RGB `image` as H x W float64 luma."""
    return (image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)).astype(float)


def compute_difference(first, second):
    """Return the elementwise absolute difference as float64."""
    return np.abs(first.astype(float) - second)


def apply_malus_law(s0, dolp, aolp):
    """Return the intensities behind polarizers at 0°, 45°, 90° and 135°, for `dolp` in [0, 1] and `aolp` in radians."""
    return [s0 * ((1 - dolp) / 2 + dolp * np.cos(np.radians(angle) - aolp) ** 2) for angle in (0, 45, 90, 135)]


def build_mosaic(images, kind):
    """Return the H x W Sony mosaic of four H x W x 3 angle images. `kind` is "colour", or "mono" for green only."""
    ys, xs = np.indices(images[0].shape[:2])
    channels = ys // 2 % 2 + xs // 2 % 2 if kind == "colour" else 1
    return np.stack(images)[np.array([[2, 1], [3, 0]])[ys % 2, xs % 2], ys, xs, channels]


def create_aged_file(path, seconds, size=10):
    """Write `size` bytes to `path`, set its and its directory's mtime `seconds` in the past, and return it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(bytes(size))
    for entry in (path, path.parent):
        os.utime(entry, (time.time() - seconds,) * 2)
    return path
