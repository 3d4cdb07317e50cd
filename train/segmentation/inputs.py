"""The images that the networks are trained on: either source, or one model's fusion."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fusion import hub
from fusion.errors import InputError
from fusion.hub.serialization import compute_checksum, read_tensors
from fusion.parameters import ModelSpec, TaskSpec
from fusion.tasks.scene import Scene


@dataclass(frozen=True)
class NetworkInput:
    """One row of the report."""

    name: str
    model: ModelSpec
    """The model that scenes are prepared with. It does not affect a source."""
    weights: hub.WeightsOrigin
    source_index: int | None = None
    """0 or 1 for a source, and None for the fusion."""

    def render_image(self, scene: Scene) -> np.ndarray:
        """Return this input for `scene`, as H x W or H x W x 3 uint8. Fusion has its default settings."""
        return scene.fuse().image if self.source_index is None else (scene.first, scene.second)[self.source_index]

    def hash_weights(self) -> str | None:
        """Return a digest of the model's tensors, or None for a source. Raise `InputError` if they are invalid."""
        if self.source_index is not None:
            return None
        hub.load_inference_network(self.model, self.weights)
        return compute_checksum(read_tensors(self.weights.directory / self.model.key / hub.TENSORS_FILE)[0])


def list_inputs(task: TaskSpec, model_names: Sequence[str], weights_sources: Sequence[str]) -> list[NetworkInput]:
    """Return both sources, and then the fusion of each model with each of the weights. Empty means the default."""
    bundled = hub.WeightsOrigin(hub.BUNDLED_DIRECTORY)
    inputs = {role: NetworkInput(role, task.default_model, bundled, index) for index, role in enumerate(task.roles)}
    origins = dict.fromkeys(map(hub.resolve_weights, weights_sources)) or [hub.resolve_weights(None)]
    for model in dict.fromkeys(map(task.get_model, model_names or [task.default_model.name])):
        for origin in origins:
            name = model.name if origin == bundled else f"{model.name}@{origin.label.replace('/', '--')}"
            if name in inputs:
                raise InputError(f"--weights {inputs[name].weights} and {origin}: expected distinct directory names")
            inputs[name] = NetworkInput(name, model, origin)
    return list(inputs.values())
