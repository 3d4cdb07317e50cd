"""Write a small random backbone and labeled pairs."""

import json

import numpy as np
import torch
from transformers import ResNetConfig, ResNetModel

from fusion.io.writing import write_image


def write_backbone(directory, **config):
    """Save a narrow ResNet in `directory`, and return it."""
    torch.manual_seed(0)
    config = {"embedding_size": 8, "hidden_sizes": [8, 8, 16, 32], "depths": [1] * 4, "layer_type": "basic"} | config
    resnet = ResNetModel(ResNetConfig(**config))
    resnet.save_pretrained(directory)
    (directory / "preprocessor_config.json").write_text(json.dumps({"image_mean": [0.5] * 3, "image_std": [0.25] * 3}))
    return resnet


def write_splits(directory, task):
    """Write 3 training and 2 test scenes. Class 1 is a box that only the second source shows; row 0 is ignored."""
    rng = np.random.default_rng(0)
    for split, scene_count in (("train", 3), ("test", 2)):
        for index in range(scene_count):
            labels = np.zeros((40, 48), np.uint8)
            top, left = rng.integers(2, 18, 2)
            labels[top : top + 20, left : left + 24] = 1
            first = rng.integers(90, 110, (40, 48, 3), np.uint8)
            second = rng.integers(10, 30, labels.shape, np.uint8) + 200 * labels
            labels[0] = 255
            for name, image in zip((*task.roles, "labels"), (first, second, labels), strict=True):
                write_image(directory / split / name / f"{index}.png", image)
    return directory
