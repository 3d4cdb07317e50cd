"""Predict the classes of whole test images, and compute the intersection over union (IoU)."""

import numpy as np
import torch
from accelerate import Accelerator
from torch import nn

from train.segmentation.crops import convert_to_rgb
from train.segmentation.labels import IGNORED
from train.segmentation.scene_cache import SceneCache


@torch.no_grad()
def predict_classes(network: nn.Module, image: np.ndarray, device: torch.device) -> np.ndarray:
    """Return the H x W class indices that `network`, in evaluation mode, predicts for a gray or RGB uint8 `image`."""
    logits = network(torch.from_numpy(convert_to_rgb(image))[None].to(device))
    return logits[0].max(0).indices.numpy(force=True)


def compute_confusion_matrix(labels: np.ndarray, predictions: np.ndarray, class_count: int) -> np.ndarray:
    """Return the C x C pixel counts, by labeled and then predicted class, without `IGNORED` labels."""
    is_labeled = labels != IGNORED
    cell_indices = labels[is_labeled].astype(np.int64) * class_count + predictions[is_labeled]
    return np.bincount(cell_indices, minlength=class_count**2).reshape(class_count, class_count)


def compute_class_ious(confusion_matrix: np.ndarray) -> dict[int, float]:
    """Return the IoU in [0, 1] of each class that has labeled pixels, by class index."""
    labeled_counts = confusion_matrix.sum(1)
    intersections = confusion_matrix.diagonal()
    unions = labeled_counts + confusion_matrix.sum(0) - intersections
    return {index: float(intersections[index] / unions[index]) for index in np.flatnonzero(labeled_counts).tolist()}


def score_network(accelerator: Accelerator, network: nn.Module, scenes: SceneCache, class_count: int) -> np.ndarray:
    """Return the confusion matrix of all `scenes`, of which each rank predicts a shard."""
    matrix = np.zeros((class_count, class_count), np.int64)
    for index in range(accelerator.process_index, len(scenes), accelerator.num_processes):
        image, labels = scenes.read_scene(index)
        matrix += compute_confusion_matrix(labels, predict_classes(network, image, accelerator.device), class_count)
    return accelerator.gather(torch.from_numpy(matrix)[None].to(accelerator.device)).sum(0).numpy(force=True)
