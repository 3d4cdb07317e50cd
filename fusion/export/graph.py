"""Trace a module into an ONNX graph from uint8 images to the uint8 result."""

import io
import tempfile
import warnings
from collections.abc import Mapping
from pathlib import Path

import onnx
import onnxruntime
import torch
from torch import Tensor, nn

from fusion.models.fast.torch_statistics import StatisticsResolver
from fusion.tasks.module import FusionModule

OPSET_VERSION = 17
_TRACED_SIZE = (43, 37)
"""Any size gives the same graph."""


def _convert_to_channels_first(images: Tensor) -> Tensor:
    """Return uint8 N x H x W x C `images` as float32 N x C x H x W. TensorRT allows no operator but a cast on uint8.

    ONNX Runtime would move a transposition past the arithmetic, which is many times slower on a last axis of 1.
    """
    return torch.stack(images.float().unbind(3), 1)


class ExportedModule(nn.Module):
    """The function that an ONNX file computes: `module` with constant `options`, on channels-last uint8 images.

    Attributes:
        statistic_lengths: the number of values of each statistic by name, in their order in the `statistics` input.
            It is empty unless `exposes_statistics` is set.
    """

    def __init__(self, module: FusionModule, options: Mapping[str, float], exposes_statistics: bool) -> None:
        super().__init__()
        self.module = module
        self.options = dict(options)
        self.statistic_lengths: dict[str, int] = {}
        if exposes_statistics:
            resolver = StatisticsResolver()
            first, second, loss_weights = self.create_example_inputs(*_TRACED_SIZE).values()
            self._fuse_images(first, second, loss_weights, resolver)
            self.statistic_lengths = {name: value.shape[1] for name, value in resolver.applied.items()}

    @property
    def output_names(self) -> list[str]:
        return ["fused", "next_statistics"] if self.statistic_lengths else ["fused"]

    def create_example_inputs(self, width: int, height: int, batch_size: int = 1) -> dict[str, Tensor]:
        """Return the arguments of `forward` by name, for black images at the default loss weights."""
        defaults = [spec.default for spec in self.module.network.parameter_specs]
        inputs = {
            "first": torch.zeros(batch_size, height, width, 3, dtype=torch.uint8),
            "second": torch.zeros(batch_size, height, width, 1, dtype=torch.uint8),
            "loss_weights": torch.tensor([defaults] * batch_size, dtype=torch.float32),
        }
        if self.statistic_lengths:
            inputs["statistics"] = torch.zeros(batch_size, sum(self.statistic_lengths.values()))
            inputs["smoothing"] = torch.zeros(batch_size)
        return inputs

    def _fuse_images(
        self, first: Tensor, second: Tensor, loss_weights: Tensor, statistics: StatisticsResolver
    ) -> Tensor:
        first, second = map(_convert_to_channels_first, (first, second))
        # A graph cannot raise an error for a value outside the trained range.
        ranges = [(float(spec.low), float(spec.high)) for spec in self.module.network.parameter_specs]
        loss_weights = torch.stack([loss_weights[:, index].clamp(*limits) for index, limits in enumerate(ranges)], 1)
        second = self.module.normalize_8_bit_second(second, statistics)
        fused = self.module.pipeline.fuse_levels(first, second, loss_weights, statistics, **self.options)
        return fused.image.permute(0, 2, 3, 1).to(torch.uint8)

    def forward(
        self,
        first: Tensor,
        second: Tensor,
        loss_weights: Tensor,
        statistics: Tensor | None = None,
        smoothing: Tensor | None = None,
    ) -> tuple[Tensor, ...]:
        """Return the tensors of `output_names`. `smoothing` is the weight of `statistics` against each frame's own."""
        if statistics is None or smoothing is None:
            return (self._fuse_images(first, second, loss_weights, StatisticsResolver()),)
        values = statistics[..., None, None].split(list(self.statistic_lengths.values()), 1)
        given = dict(zip(self.statistic_lengths, values, strict=True))
        resolver = StatisticsResolver(given, smoothing.clamp(0.0, 1.0)[:, None, None, None])
        fused = self._fuse_images(first, second, loss_weights, resolver)
        return fused, torch.cat([resolver.applied[name] for name in given], 1).flatten(1)


def trace_graph(module: ExportedModule) -> onnx.ModelProto:
    """Return the graph of `module`, with a dynamic batch size, height and width."""
    inputs = module.create_example_inputs(*_TRACED_SIZE)
    image_axes = {0: "batch", 1: "height", 2: "width"}
    dynamic_axes = {
        name: image_axes if name in ("first", "second", "fused") else {0: "batch"}
        for name in (*inputs, *module.output_names)
    }
    file = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # This warning means that a size has become a constant, which is wrong at other sizes.
        warnings.simplefilter("error", torch.jit.TracerWarning)
        # The exporter that is based on torch.export would specialize the cell size, which depends on the image size.
        torch.onnx.export(
            module,
            tuple(inputs.values()),
            file,  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=module.output_names,
            dynamic_axes=dynamic_axes,
            opset_version=OPSET_VERSION,
            dynamo=False,
        )
    graph = onnx.load_from_string(file.getvalue())
    # The exporter infers no constant for the last axis of an output.
    for output, example in zip(graph.graph.output, ("first", "statistics"), strict=False):
        output.type.tensor_type.shape.dim[-1].dim_value = inputs[example].shape[-1]
    return graph


def fix_graph_size(graph: onnx.ModelProto, width: int, height: int) -> onnx.ModelProto:
    """Return a copy of `graph` for one image of this size, in which all arithmetic on sizes is folded to constants."""
    fixed = onnx.ModelProto()
    fixed.CopyFrom(graph)
    sizes = {"batch": 1, "height": height, "width": width}
    for value in (*fixed.graph.input, *fixed.graph.output):
        for dimension in value.type.tensor_type.shape.dim:
            dimension.dim_value = sizes.get(dimension.dim_param, dimension.dim_value)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC  # Only standard operators.
    with tempfile.TemporaryDirectory() as directory:
        options.optimized_model_filepath = str(Path(directory, "fixed.onnx"))
        onnxruntime.InferenceSession(fixed.SerializeToString(), options, ["CPUExecutionProvider"])
        fixed = onnx.load(options.optimized_model_filepath)
    fixed.ClearField("opset_import")  # ONNX Runtime declares all of its own domains.
    fixed.opset_import.extend(graph.opset_import)
    return fixed
