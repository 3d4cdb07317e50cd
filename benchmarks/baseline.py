"""The speed baseline: a network with the layer sizes of MMDRFuse, the smallest of any published fusion method.

The run time does not depend on the weights, so the network is untrained and its output is discarded.
"""

import cv2
import numpy as np
import torch
from torch import nn


def build_network() -> nn.Module:
    """Return the untrained network, which maps N x 2 x H x W to N x 1 x H x W."""
    return nn.Sequential(
        nn.ReflectionPad2d(1), nn.Conv2d(2, 4, 3), nn.ReLU(), nn.ReflectionPad2d(1), nn.Conv2d(4, 1, 3)
    )


@torch.inference_mode()
def fuse_pair(network: nn.Module, visible: np.ndarray, thermal: np.ndarray) -> np.ndarray:
    """Return the H x W x 3 uint8 fusion of an H x W x 3 RGB `visible` image and an H x W `thermal` image."""
    ycrcb = cv2.cvtColor(visible, cv2.COLOR_RGB2YCrCb)
    luma = network(torch.from_numpy(np.stack([ycrcb[..., 0], thermal])[None]) / 255)
    ycrcb[..., 0] = (luma.squeeze() * 255).clamp(0, 255).byte().numpy()
    return cv2.cvtColor(ycrcb, cv2.COLOR_YCrCb2RGB)
