"""Benchmark inputs of any size, generated from the rendered examples."""

from collections.abc import Iterator
from itertools import count, cycle

import cv2
import numpy as np

from fusion.example_data import RENDERED_DIRECTORY
from fusion.io.discovery import find_scenes
from fusion.io.image import read_image
from fusion.ops.resize import resize_image
from fusion.parameters import TaskSpec

LOOP_FRAME_COUNT = 120
"""The period of the motion in `generate_frames`."""
_MOVING_OBJECT_COUNT = 4
_NOISE_SIGMAS = (3, 1.5)
"""Of each modality, in gray levels."""
_NOISE_MARGIN = 256


def load_example_pairs(task: TaskSpec, width: int, height: int) -> list[list[np.ndarray]]:
    """Return the two uint8 images of each rendered example of `task`, resized to `width` x `height`."""
    directories = [RENDERED_DIRECTORY / task.name / role for role in task.roles]
    scenes = find_scenes(directories, task.roles).scenes
    return [
        [resize_image(read_image(path, "example").pixels, height, width) for path in scene.files] for scene in scenes
    ]


def generate_distinct_pairs(task: TaskSpec, width: int, height: int) -> Iterator[list[np.ndarray]]:
    """Yield the example pairs indefinitely, with a growing horizontal shift so that no cache can serve them."""
    for index, pair in enumerate(cycle(load_example_pairs(task, width, height))):
        yield [np.roll(image, 37 * index, axis=1) for image in pair]


def _draw_moving_objects(image: np.ndarray, phase: float) -> np.ndarray:
    """Return a copy of `image` with textured ellipses that move horizontally, with a period of 2π in `phase`."""
    frame = image.copy()
    height, width = image.shape[:2]
    rows = height // 4
    columns = width // 12
    mask = np.zeros((rows, columns), np.uint8)
    cv2.ellipse(mask, ((columns / 2, rows / 2), (columns, rows), 0), (1,), cv2.FILLED)
    texture = cv2.convertScaleAbs(image[height // 2 :][:rows, width // 2 :][:, :columns], beta=60)
    for index in range(_MOVING_OBJECT_COUNT):
        top = round(height * (0.35 + 0.1 * index))
        left = round(width * (0.15 + 0.2 * index + 0.12 * np.sin(phase + 2 * index)))
        cv2.copyTo(texture, mask, frame[top : top + rows, left : left + columns])
    return frame


def generate_frames(task: TaskSpec, width: int, height: int) -> Iterator[list[np.ndarray]]:
    """Yield the frames of a fixed camera indefinitely: an example pair with moving objects and new sensor noise."""
    generator = np.random.default_rng(0)
    pair = load_example_pairs(task, width, height)[0]
    noise_fields = [
        generator.normal(0, sigma, (height + _NOISE_MARGIN, width + _NOISE_MARGIN, *image.shape[2:]))
        .round()
        .astype(np.int8)
        for image, sigma in zip(pair, _NOISE_SIGMAS, strict=True)
    ]
    for index in count():
        # Flips and large offsets keep an encoder's motion search from predicting the noise.
        top, left = generator.integers(_NOISE_MARGIN, size=2)
        frames = (_draw_moving_objects(image, 2 * np.pi * index / LOOP_FRAME_COUNT) for image in pair)
        yield [
            cv2.add(frame, cv2.flip(noise[top : top + height, left : left + width], index % 3 - 1), dtype=cv2.CV_8U)
            for frame, noise in zip(frames, noise_fields, strict=True)
        ]


def synthesize_mosaic(s0: np.ndarray, dolp: np.ndarray, is_color: bool) -> np.ndarray:
    """Return an H x W uint8 mosaic polarized along 0°, from an H x W x 3 `s0` and an H x W `dolp`, both uint8."""
    radiance = cv2.LUT(s0, 160 * np.linspace(0, 1, 256, dtype=np.float32) ** 2.2)
    mosaic = np.empty_like(dolp)
    for y, x in np.ndindex(4, 4):
        channel = y // 2 + x // 2 if is_color else 1
        sign = y % 2 + x % 2 - 1
        mosaic[y::4, x::4] = radiance[y::4, x::4, channel] * (1 + sign / 512 * dolp[y::4, x::4])
    return mosaic
