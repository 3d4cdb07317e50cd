"""Load a pretrained transformers object detector, and run it on an image."""

import os

import cv2
import numpy as np
import torch
from transformers import AutoConfig, AutoImageProcessor, AutoModelForObjectDetection, PreTrainedConfig

from fusion.evaluation.detection.boxes import Box
from fusion.hub.transformers_models import load_pretrained_model, resolve_model_directory, wrap_load_errors
from fusion.models.devices import resolve_device

_DETR_INPUT_HEIGHT = 640
_DETR_MAX_INPUT_WIDTH = 2560
"""Bounds the memory of attention, which is quadratic in the number of pixels."""
_RESNET_DEPTHS = {"resnet50": [3, 4, 6, 3], "resnet101": [3, 4, 23, 3]}


def _replace_timm_resnet(config: PreTrainedConfig) -> dict[str, str] | None:
    """Replace a timm ResNet backbone in `config` with transformers' equivalent, which needs no timm or torchvision.

    Returns:
        The renaming of the checkpoint's keys, by regular expression. None if `config` has no such backbone.
    """
    backbone = getattr(config, "backbone_config", None)
    if backbone is None or backbone.model_type != "timm_backbone":
        return None
    if backbone.backbone not in _RESNET_DEPTHS or backbone.output_stride not in (None, 32):
        return None
    config.backbone_config = AutoConfig.for_model(
        "resnet", depths=_RESNET_DEPTHS[backbone.backbone], out_indices=backbone.out_indices
    )
    key_mapping = {}
    for shortcut_index, (timm_name, name) in enumerate([("conv", "convolution"), ("bn", "normalization")]):
        key_mapping[rf"\.model\.{timm_name}1\."] = f".model.embedder.embedder.{name}."
        key_mapping[rf"\.downsample\.{shortcut_index}\."] = f".shortcut.{name}."
        key_mapping |= {rf"\.{timm_name}{index + 1}\.": f".layer.{index}.{name}." for index in range(3)}
    return key_mapping | {rf"\.layer{index + 1}\.": f".encoder.stages.{index}.layers." for index in range(4)}


def _resize_for_detr(image: np.ndarray) -> np.ndarray:
    """Return `image` scaled to DETR's input height, by one factor on both axes, and to at least one pixel a side."""
    height, width = image.shape[:2]
    scale = max(min(_DETR_INPUT_HEIGHT / height, _DETR_MAX_INPUT_WIDTH / width), 1 / min(height, width))
    return cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR)


class Detector:
    """An object detector with its image processor. It loads only safetensors, and runs no code from the repository.

    Args:
        source: a directory, or "OWNER/NAME[@REVISION]" on the Hub. An existing directory takes precedence.
        device: "cpu", "cuda" or "cuda:N".
    """

    def __init__(self, source: str | os.PathLike[str], device: str = "cpu") -> None:
        resolved_device = resolve_device(device)
        directory = resolve_model_directory(source, "detector")
        with wrap_load_errors(source, "an object detector"):
            config = AutoConfig.from_pretrained(directory, trust_remote_code=False)
            key_mapping = _replace_timm_resnet(config)
            model = load_pretrained_model(
                AutoModelForObjectDetection, directory, source, config=config, key_mapping=key_mapping
            )
            self._processor = AutoImageProcessor.from_pretrained(directory, trust_remote_code=False)
        self._model = model.to(resolved_device, memory_format=torch.channels_last)
        self.class_names: dict[int, str] = config.id2label

    @torch.inference_mode()
    def detect_objects(self, image: np.ndarray) -> list[Box]:
        """Return the detections of any confidence in the H x W x 3 uint8 RGB `image`."""
        options = {}
        if self._model.config.model_type == "detr":
            image = _resize_for_detr(image)
            options["do_resize"] = False
        inputs = self._processor(images=image, input_data_format="channels_last", return_tensors="pt", **options)
        outputs = self._model(**inputs.to(self._model.device))
        (result,) = self._processor.post_process_object_detection(outputs, threshold=0, target_sizes=[(1, 1)])
        rows = zip(result["labels"].tolist(), result["boxes"].tolist(), result["scores"].tolist(), strict=True)
        return [
            Box(self.class_names[class_index], left, top, right - left, bottom - top, confidence)
            for class_index, (left, top, right, bottom), confidence in rows
        ]
