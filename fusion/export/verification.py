"""Check an ONNX graph in ONNX Runtime against the module that it was traced from."""

import numpy as np
import onnx
import onnxruntime
import torch

from fusion.example_data import RENDERED_DIRECTORY
from fusion.export.graph import ExportedModule
from fusion.io.discovery import find_scenes
from fusion.io.image import read_image
from fusion.ops.resize import resize_image
from fusion.registry import get_task

DYNAMIC_SIZES = ((333, 251), (1443, 67))
"""The widths and heights at which a dynamic graph is checked. They are odd, and their grid cells differ in size."""


def _create_inputs(exported: ExportedModule, width: int, height: int) -> dict[str, torch.Tensor]:
    """Return the inputs for the task's first rendered example at this size."""
    task = get_task(exported.module.model_spec)
    paths = find_scenes([RENDERED_DIRECTORY / task.name], task.roles).scenes[0].files
    inputs = exported.create_example_inputs(width, height)
    for name, path in zip(("first", "second"), paths, strict=True):
        inputs[name][0] = torch.from_numpy(np.atleast_3d(resize_image(read_image(path, name).pixels, height, width)))
    return inputs


def measure_graph_error(graph: onnx.ModelProto, exported: ExportedModule, size: tuple[int, int] | None) -> float:
    """Return the mean difference in gray levels at a fixed `size`, or for None the largest one at DYNAMIC_SIZES."""
    onnx.checker.check_model(graph)
    session = onnxruntime.InferenceSession(graph.SerializeToString(), providers=["CPUExecutionProvider"])
    errors = []
    for width, height in [size] if size else DYNAMIC_SIZES:
        inputs = _create_inputs(exported, width, height)
        actual = session.run(None, {name: tensor.numpy() for name, tensor in inputs.items()})[0]
        errors.append((exported(**inputs)[0].float() - torch.from_numpy(actual)).abs().mean().item())
    return max(errors)
