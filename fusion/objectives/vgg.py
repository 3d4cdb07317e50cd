"""The first layers of a pretrained VGG, for CDFFusion's perceptual loss."""

from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from fusion.errors import InputError
from fusion.hub.client import wrap_hub_errors

DEFAULT_VGG_SOURCE = "timm/vgg19.tv_in1k"
_ERROR_HINT = "Use timm/vgg16.tv_in1k or a safetensors file (in training, with --vgg)"
_IMAGENET_MEAN = (0.485, 0.456, 0.406)
_IMAGENET_STD = (0.229, 0.224, 0.225)
_POOLING_LAYER_COUNT = 3
_FEATURE_DIVISOR = 8
"""Unscaled, the feature error would dominate the reconstruction term. At 16, a new network leaves shadows dark."""


class VGGFeatureExtractor(nn.Module):
    """Any VGG without batch normalization, up to `conv4_1`.

    Args:
        source: A Hub repository, or a safetensors file with torchvision's layer names.
    """

    def __init__(self, source: str = DEFAULT_VGG_SOURCE) -> None:
        super().__init__()
        path = source if Path(source).is_file() else _download_weights(source)
        try:
            self.layers = _read_layers(path)
        except (OSError, ValueError, SafetensorError) as error:
            raise InputError(f"{source}: contains no VGG weights ({type(error).__name__}). {_ERROR_HINT}") from None

    def forward(self, images: Tensor) -> Tensor:
        """Return the scaled N x C x H/8 x W/8 features of N x 1 x H x W `images` in [0, 1]."""
        mean, std = images.new_tensor([_IMAGENET_MEAN, _IMAGENET_STD])[..., None, None]
        return self.layers(((images - mean) / std).contiguous(memory_format=torch.channels_last)) / _FEATURE_DIVISOR


def _download_weights(repository: str) -> str:
    try:
        with wrap_hub_errors(repository):
            return hf_hub_download(repository, "model.safetensors")
    except InputError as error:
        raise InputError(
            f"the VGG source is not a local file, and cannot be downloaded. {error}", _ERROR_HINT
        ) from None


def _read_layers(path: str) -> nn.Sequential:
    """Return the layers up to the first convolution after the third pooling. A gap in the indices is a pooling."""
    layers = nn.Sequential()
    pooling_count = 0
    with safe_open(path, "pt") as file:
        names = file.keys()
        while f"features.{len(layers)}.weight" in names:
            tensors = {name: file.get_tensor(f"features.{len(layers)}.{name}") for name in ("weight", "bias")}
            out_channels, in_channels, *_ = tensors["weight"].shape
            layers.append(nn.Conv2d(in_channels, out_channels, 3, padding=1))
            layers[-1].load_state_dict(tensors)
            if pooling_count == _POOLING_LAYER_COUNT:
                return layers
            layers.append(nn.ReLU(inplace=True))
            if f"features.{len(layers)}.weight" not in names:
                layers.append(nn.MaxPool2d(2))
                pooling_count += 1
    raise ValueError(f"{path} has no conv4_1 layer")
