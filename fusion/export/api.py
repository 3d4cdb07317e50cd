"""The public function that writes a model as an ONNX file."""

import os
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path

from fusion import hub
from fusion.errors import InputError
from fusion.io.limits import MAX_PIXELS, MIN_SIDE
from fusion.io.writing import write_bytes
from fusion.models.fast.module import FastModule
from fusion.modules import load_module

MAX_MEAN_ERROR = 1
"""In gray levels."""


def _check_size(size: tuple[int, int]) -> None:
    if not (isinstance(size, tuple | list) and len(size) == 2 and all(isinstance(side, int) for side in size)):
        raise InputError(f"size must be two integers, the width and the height, got {size!r:.60}")
    width, height = size
    if min(size) < MIN_SIDE:
        raise InputError(f"size must have a width and height of at least {MIN_SIDE}, got {width}x{height}")
    if width * height > MAX_PIXELS:
        raise InputError(f"size must be at most {MAX_PIXELS // 10**6} megapixels, got {width}x{height}")


def export_onnx(
    task: str,
    output: str | os.PathLike[str],
    *,
    model: str = "fast",
    weights: hub.WeightsSource = None,
    size: tuple[int, int] | None = None,
    statistics: bool = False,
    options: Mapping[str, float | str] | None = None,
) -> float:
    """Write a complete model as one ONNX file, after checking it with ONNX Runtime.

    Args:
        task: "night" or "polarization".
        output: the path of the file, with the suffix .onnx.
        model: "fast" or "quality".
        weights: as in `prepare_night`.
        size: a fixed width and height, with a batch size of 1. By default, all three are dynamic.
        statistics: whether the frame statistics are an input and an output, for video.
        options: the model's options by name, such as `brightness`. They are constants in the file.

    Returns:
        The mean difference between the file's result and the PyTorch module's, in gray levels.

    Raises:
        InputError: for an invalid argument, without the `onnx` extra, or if that difference exceeds MAX_MEAN_ERROR.
    """
    path = Path(output)
    if path.suffix.lower() != ".onnx":
        raise InputError(f"{path}: the output must have the suffix .onnx")
    if size is not None:
        _check_size(size)
    if missing := [package for package in ("onnx", "onnxruntime") if not find_spec(package)]:
        raise InputError(f"export requires {' and '.join(missing)}: run pip install 'lumifuse[onnx]'")
    import onnx

    from fusion.export.graph import ExportedModule, fix_graph_size, trace_graph
    from fusion.export.metadata import build_metadata
    from fusion.export.verification import measure_graph_error

    origin = hub.resolve_weights(weights)
    module = load_module(task, model, origin).requires_grad_(False)
    if not isinstance(module.pipeline, FastModule):
        raise InputError(f"the {model} model cannot be exported; choose fast or quality")
    exported = ExportedModule(module, module.resolve_options(options or {}), statistics).eval()
    graph = fix_graph_size(trace_graph(exported), *size) if size else trace_graph(exported)
    graph.doc_string = module.model_spec.description
    onnx.helper.set_model_props(graph, build_metadata(exported, origin))
    error = measure_graph_error(graph, exported, size)
    if error > MAX_MEAN_ERROR:
        raise InputError(
            f"{path}: not written, because its result in ONNX Runtime differs from PyTorch's by {error:.2f} gray levels"
            f" on average; expected at most {MAX_MEAN_ERROR}"
        )
    write_bytes(path, graph.SerializeToString())
    return error
