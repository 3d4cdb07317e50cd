"""Compute one input's images once for all seeds, and store them on disk with their registered label maps."""

import io
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fusion.batch import resolve_scene_inputs
from fusion.batch.executor import NotePrinter, process_items, wrap_memory_errors
from fusion.errors import InputError
from fusion.io.writing import write_bytes
from fusion.registry import get_task
from train.segmentation.inputs import NetworkInput
from train.segmentation.labels import LabelFormat, register_label_map
from train.segmentation.splits import Split


@dataclass(frozen=True)
class SceneCache:
    """The scenes of `split` as `network_input`. `directory` must be specific to their contents."""

    directory: Path
    split: Split
    network_input: NetworkInput

    def __len__(self) -> int:
        return len(self.split.scenes)

    def _get_path(self, index: int) -> Path:
        return self.directory / f"{index}.npy"

    def read_scene(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the H x W or H x W x 3 uint8 image at `index`, and its H x W int16 label map."""
        with self._get_path(index).open("rb") as file:
            return np.load(file), np.load(file)

    def write_missing_scenes(
        self, label_format: LabelFormat, input_options: Mapping[str, Any], device: str, shard: slice
    ) -> None:
        """Compute the scenes in `shard` that are not stored. Raise one `InputError` for all invalid ones.

        A model that has no CPU backend runs on `device`. No model receives the label maps.
        """
        indices = [index for index in range(len(self))[shard] if not self._get_path(index).exists()]
        if not indices:
            return
        model = self.network_input.model
        task = get_task(model)
        model_options = {
            "model": model.name,
            "weights": self.network_input.weights,
            "device": "cpu" if model.cpu_network_path else device,
        }
        scene_inputs = resolve_scene_inputs(task, [scene.files for scene in self.split.scenes], input_options)
        note_printer = NotePrinter()

        def write_scene(index: int) -> None:
            files, options = scene_inputs[index]
            label_path = self.split.scenes[index].label_path
            with wrap_memory_errors(files):
                scene = task.prepare_scene(*files, **options, **model_options)
                label_map = register_label_map(label_format.read_label_map(label_path), scene, label_path)
                image = self.network_input.render_image(scene)
            note_printer.print_notes(scene.notes)
            buffer = io.BytesIO()
            np.save(buffer, image)
            np.save(buffer, label_map)
            write_bytes(self._get_path(index), buffer.getvalue())

        worker_count = None if model.cpu_network_path else 1  # PyTorch uses all cores for one scene.
        label = f"preparing {self.network_input.name}"
        if errors := process_items(write_scene, indices, worker_count=worker_count, progress_label=label):
            raise InputError(*errors)
