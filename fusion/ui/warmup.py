"""Compile the kernels and initialize PyTorch, so that no request waits for either."""

from collections.abc import Iterator, Mapping
from concurrent.futures import CancelledError
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from fusion.evaluation.results import score_result
from fusion.example_data import RENDERED_DIRECTORY
from fusion.hub import WeightsOrigin
from fusion.io.image import read_image
from fusion.ops.resize import limit_size
from fusion.parameters import TaskSpec
from fusion.ui.store import create_scratch_directory

_IMAGE_SIDE = 160
_LEVEL_SCALES = np.uint8(1), np.uint16(257), np.float32(1 / 255)
"""The factors that convert 8-bit levels to each dtype."""
_ANGLE_DIVISORS = 2, 3, 6, 3
"""These give the images at 0, 45, 90 and 135 degrees of light whose DoLP is 0.5."""
_VIDEO_SECONDS = 0.1


def _find_bundled_files(task: TaskSpec, directory: str) -> list[Path]:
    return [min(RENDERED_DIRECTORY.glob(f"{directory}/{role}/*")) for role in task.roles]


def _iterate_inputs(task: TaskSpec) -> Iterator[tuple[list[np.ndarray], dict[str, Any]]]:
    """Yield the sources and options of one small scene for each dtype and channel count that selects a kernel."""
    paths = _find_bundled_files(task, task.name)
    pair = [limit_size(read_image(path, "example").pixels, _IMAGE_SIDE) for path in paths]
    for scale in _LEVEL_SCALES:
        color, second = (image * scale for image in pair)
        gray = color[..., 1].copy()
        for image, mosaic in (color, "colour"), (gray, "mono"):
            yield [image, second], {}
            if task.has_multiplexed_files:
                yield [gray], {"mosaic": mosaic}
                yield [(image / divisor).astype(image.dtype) for divisor in _ANGLE_DIVISORS], {}


def _start_video_render(task: TaskSpec, origin: WeightsOrigin) -> None:
    """Render the first frames of a bundled video."""

    def cancel_render(completed_seconds: float, total_seconds: float) -> None:
        if completed_seconds > _VIDEO_SECONDS:
            raise CancelledError

    paths = _find_bundled_files(task, f"video/{task.name}")
    with create_scratch_directory() as directory, suppress(CancelledError):
        task.fuse_video(paths, directory / "output.mp4", weights=origin, progress=cancel_render)


def warm_up_task(task: TaskSpec, origins: Mapping[str, WeightsOrigin]) -> None:
    """Run each of the task's models, views, losses and metrics once. `origins` has each model's weights."""
    for model in task.models:
        for sources, options in _iterate_inputs(task):
            result = task.prepare_scene(*sources, model=model.name, weights=origins[model.name], **options).fuse()
            dict(result.views)
            if not model.is_real_time:  # It has no kernel that depends on the input's format.
                break
        result.losses  # noqa: B018
    score_result(result)
    _start_video_render(task, origins[task.default_model.name])
