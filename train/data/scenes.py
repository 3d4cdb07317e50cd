"""Read scenes from disk on demand, and cache those that are expensive to decode."""

import hashlib
import io
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from fusion.batch import SceneInputs, resolve_scene_inputs
from fusion.batch.executor import NotePrinter, process_items, wrap_memory_errors
from fusion.io.writing import write_bytes
from fusion.parameters import TaskSpec
from fusion.tasks.night.inputs import read_pair
from fusion.tasks.polarization.inputs import read_scene
from train.data.discovery import SceneFiles

MAX_SIDE = 1280
"""Scenes with a longer side, in pixels, are downscaled to this."""

SceneImages = tuple[np.ndarray, ...]
"""The two registered uint8 sources, H x W or H x W x 3, followed by an optional H x W int32 label map."""


class LoadedScene(NamedTuple):
    """A decoded scene at its original size."""

    images: SceneImages
    notes: tuple[str, ...]
    is_expensive: bool
    """Whether loading involved more than decoding: registration, or computing Stokes parameters."""


def load_night_scene(*files: Path, **input_options: Any) -> LoadedScene:
    """Return the visible and thermal images in `files`. `input_options` are those of `fusion.prepare_night`."""
    pair = read_pair(*files, **input_options)
    alignment = pair.alignment
    was_registered = input_options.get("align") == "auto" or not alignment.only_resizes
    is_expensive = was_registered or alignment.visible_size != alignment.infrared_size or len(files) == 1
    return LoadedScene((pair.visible, pair.thermal), pair.notes, is_expensive)


def load_polarization_scene(*files: Path, **input_options: Any) -> LoadedScene:
    """Return the S0 and DoLP images in `files`. `input_options` are those of `fusion.prepare_polarization`."""
    scene = read_scene(*files, **input_options)
    return LoadedScene((scene.s0, scene.dolp), scene.notes, scene.capture is not None)


def rescale_image(image: np.ndarray, scale: float) -> np.ndarray:
    """Return `image` resized by the factor `scale`. An int32 label map uses nearest-neighbor interpolation."""
    width = max(1, round(image.shape[1] * scale))
    height = max(1, round(image.shape[0] * scale))
    if image.dtype == np.int32:
        interpolation = cv2.INTER_NEAREST_EXACT
    else:
        interpolation = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
    return cv2.resize(image, (width, height), interpolation=interpolation)


class SceneReader:
    """Reads scenes at up to `MAX_SIDE` pixels per side. Expensive and downscaled ones are cached on disk."""

    def __init__(self, load_scene: Callable[..., LoadedScene], cache_directory: Path) -> None:
        self._load_scene = load_scene
        self._cache_directory = cache_directory
        self._scene_inputs: dict[SceneFiles, SceneInputs] = {}

    def resolve_inputs(self, task: TaskSpec, scenes: Sequence[SceneFiles], options: Mapping[str, Any]) -> None:
        """Fix one input format per directory and one alignment per numbered sequence, for later reads of `scenes`."""
        self._scene_inputs = dict(zip(scenes, resolve_scene_inputs(task, scenes, options), strict=True))

    def __call__(self, files: SceneFiles, report_notes: Callable[[Iterable[str]], None] | None = None) -> SceneImages:
        """Return the images of the scene in `files`. On a cache miss, pass its notes to `report_notes`."""
        cache_path = self._cache_directory / f"{hashlib.sha256(ascii(files).encode()).hexdigest()}.npz"
        if cache_path.exists():
            with np.load(cache_path) as arrays:
                return tuple(arrays.values())
        sources, options = self._scene_inputs.get(files) or SceneInputs(files, {})
        with wrap_memory_errors(files):
            images, notes, is_expensive = self._load_scene(*sources, **options)
        if report_notes:
            report_notes(notes)
        scale = MAX_SIDE / max(images[0].shape[:2])
        if scale < 1:
            images = tuple(rescale_image(image, scale) for image in images)
        if is_expensive or scale < 1:
            buffer = io.BytesIO()
            np.savez(buffer, *images)
            write_bytes(cache_path, buffer.getvalue())
        return images

    def check_scenes(self, scenes: Sequence[SceneFiles], worker_count: int, show_progress: bool) -> list[str]:
        """Read each of `scenes` in `worker_count` threads, and print their notes. Return the error messages."""
        note_printer = NotePrinter()

        def check_scene(files: SceneFiles) -> None:
            self(files, note_printer.print_notes)

        return process_items(
            check_scene, scenes, worker_count=worker_count, progress_label="checking", show_progress=show_progress
        )
