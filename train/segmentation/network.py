"""DeepLabv3+ (Chen et al., ECCV 2018) on a pretrained transformers ResNet."""

import copy
import json
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import AutoConfig, ResNetModel

from fusion.errors import InputError
from fusion.hub.transformers_models import (
    MODEL_FILES,
    load_pretrained_model,
    resolve_model_directory,
    wrap_load_errors,
)
from train.data.fingerprint import hash_file_contents

_STAGE_COUNT = 4
_MAX_DECODER_WIDTH = 256
_SKIP_WIDTH = 48
_ATROUS_RATES = (6, 12, 18)
_REFERENCE_CROP = 513
"""The crop size of `_ATROUS_RATES`. The rates scale with the crop, or their outer taps would see only padding."""


def _dilate_stage(stage: nn.Module) -> None:
    """Remove the stride of a ResNet `stage`, and dilate the convolutions after it, which keeps their field of view."""
    dilation = 1
    for convolution in stage.modules():
        if not isinstance(convolution, nn.Conv2d):
            continue
        if convolution.kernel_size == (3, 3):
            convolution.dilation = convolution.padding = (dilation, dilation)
            dilation = 2
        convolution.stride = (1, 1)


@dataclass(frozen=True)
class Backbone:
    """A pretrained ResNet with an output stride of 16."""

    resnet: ResNetModel
    normalization: Tensor
    """2 x 3: the mean and the standard deviation of its training images' RGB values in [0, 1]."""
    digest: str
    """Of its files."""

    @classmethod
    def load(cls, source: str, stage_count: int = _STAGE_COUNT) -> Self:
        """Return the first 3 or 4 stages of `source`, a directory or "OWNER/NAME[@REVISION]", or raise `InputError`."""
        directory = resolve_model_directory(source, "backbone")
        with wrap_load_errors(source, "a backbone"):
            config = AutoConfig.from_pretrained(directory, trust_remote_code=False)
            if config.model_type != "resnet":
                raise InputError(f"{source}: --backbone must have the model type resnet, got {config.model_type}")
            if len(config.depths) != _STAGE_COUNT:
                raise InputError(f"{source}: --backbone must have {_STAGE_COUNT} stages, got {len(config.depths)}")
            resnet = load_pretrained_model(ResNetModel, directory, source, config=config)
            processor = json.loads((directory / "preprocessor_config.json").read_bytes())
            normalization = torch.tensor([processor["image_mean"], processor["image_std"]]).view(2, 3)
        _dilate_stage(resnet.encoder.stages[-1])
        del resnet.encoder.stages[stage_count:]
        return cls(resnet, normalization, hash_file_contents([directory / name for name in MODEL_FILES], 1))


def _create_block(input_width: int, output_width: int, kernel_size: int, dilation: int = 1) -> nn.Module:
    padding = kernel_size // 2 * dilation
    convolution = nn.Conv2d(input_width, output_width, kernel_size, padding=padding, dilation=dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(output_width), nn.ReLU(inplace=True))


class _Decoder(nn.Module):
    """Atrous spatial pyramid pooling of the last stage's features, refined with the first stage's."""

    def __init__(self, skip_width: int, feature_width: int, class_count: int, crop: int) -> None:
        super().__init__()
        width = min(feature_width // 4, _MAX_DECODER_WIDTH)
        rates = [max(1, round(rate * crop / _REFERENCE_CROP)) for rate in _ATROUS_RATES]
        self.branches = nn.ModuleList(
            [_create_block(feature_width, width, 1), *(_create_block(feature_width, width, 3, rate) for rate in rates)]
        )
        # Batch normalization of one value per image would fail for a batch size of 1.
        self.image_pooling = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Conv2d(feature_width, width, 1), nn.ReLU())
        self.projection = _create_block((len(self.branches) + 1) * width, width, 1)
        self.skip = _create_block(skip_width, _SKIP_WIDTH, 1)
        self.classifier = nn.Sequential(
            _create_block(width + _SKIP_WIDTH, width, 3),
            _create_block(width, width, 3),
            nn.Conv2d(width, class_count, 1),
        )

    def forward(self, skip_features: Tensor, features: Tensor) -> Tensor:
        pyramid = [branch(features) for branch in self.branches]
        context = self.projection(torch.cat([*pyramid, self.image_pooling(features).expand_as(pyramid[0])], 1))
        context = functional.interpolate(context, skip_features.shape[2:], mode="bilinear")
        return self.classifier(torch.cat([context, self.skip(skip_features)], 1))


class DeepLabV3Plus(nn.Module):
    """A copy of `backbone`, and a decoder for crops of `crop` pixels that PyTorch's global generator initializes."""

    normalization: Tensor

    def __init__(self, backbone: Backbone, class_count: int, crop: int) -> None:
        super().__init__()
        self.resnet = copy.deepcopy(backbone.resnet)
        self.register_buffer("normalization", backbone.normalization.clone())
        widths = list(self.resnet.config.hidden_sizes or ())[: len(self.resnet.encoder.stages)]
        self.decoder = _Decoder(widths[0], widths[-1], class_count, crop)
        self.train()  # transformers loads a model in evaluation mode.

    def list_backbone_parameters(self, frozen_stage_count: int) -> list[nn.Parameter]:
        """Return the ResNet's parameters after its first `frozen_stage_count` stages. The stem belongs to the first."""
        trained_part = self.resnet.encoder.stages[frozen_stage_count:] if frozen_stage_count else self.resnet
        return list(trained_part.parameters())

    def forward(self, images: Tensor) -> Tensor:
        """Return N x C x H x W class logits for N x H x W x 3 uint8 RGB `images`."""
        mean, deviation = self.normalization
        normalized = ((images / 255 - mean) / deviation).permute(0, 3, 1, 2)
        _, skip_features, *_, features = self.resnet(normalized, output_hidden_states=True).hidden_states
        logits = self.decoder(skip_features, features).float().contiguous()
        return functional.interpolate(logits, images.shape[1:3], mode="bilinear")
