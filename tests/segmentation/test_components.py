"""The IoU, the loss, the crops, the network and the report, against references."""

import copy
import json

import numpy as np
import pytest
import torch
from torch.nn import functional

from tests.segmentation.files import write_backbone
from train.segmentation.crops import sample_crop
from train.segmentation.labels import IGNORED
from train.segmentation.network import Backbone, DeepLabV3Plus
from train.segmentation.report import format_json, format_table
from train.segmentation.runs import RunResult
from train.segmentation.scoring import compute_class_ious, compute_confusion_matrix
from train.segmentation.trainer import compute_segmentation_loss


@pytest.mark.parametrize("seed", range(4))
def test_iou_matches_sets_of_pixels(seed):
    rng = np.random.default_rng(seed)
    class_count = 300  # Its square exceeds the range of the labels' int16.
    labels = rng.choice([IGNORED, 0, 1, 299], (3, 5, 7)).astype(np.int16)
    predictions = rng.choice([0, 2, 299], labels.shape)
    expected = {}
    for class_index in (0, 1, 299):
        pixels = [pixel for pixel in np.ndindex(labels.shape) if labels[pixel] != IGNORED]
        labeled = {pixel for pixel in pixels if labels[pixel] == class_index}
        predicted = {pixel for pixel in pixels if predictions[pixel] == class_index}
        expected[class_index] = len(labeled & predicted) / len(labeled | predicted)
    matrix = sum(compute_confusion_matrix(*scene, class_count) for scene in zip(labels, predictions, strict=True))
    assert compute_class_ious(matrix) == pytest.approx(expected)


def test_loss_is_cross_entropy_plus_dice_of_labeled_pixels():
    generator = torch.Generator().manual_seed(0)
    logits = torch.randn(2, 4, 6, 5, generator=generator)
    labels = torch.randint(IGNORED, 3, (2, 6, 5), generator=generator)
    probabilities = logits.softmax(1).permute(1, 0, 2, 3)
    dice = [
        2 * each[labels == index].sum() / (each[labels != IGNORED].sum() + (labels == index).sum())
        for index, each in enumerate(probabilities[:3])
    ]
    expected = functional.cross_entropy(logits, labels, ignore_index=IGNORED) + 1 - sum(dice) / 3
    assert compute_segmentation_loss(logits, labels.short()).item() == pytest.approx(expected.item(), rel=1e-5)
    assert compute_segmentation_loss(logits, torch.full_like(labels, IGNORED)) == 0


@pytest.mark.parametrize("side", [16, 64])
def test_crop_keeps_labels_registered_and_ignores_padding(side):
    rows, columns = np.indices((24, 30))
    image = np.dstack([8 * rows, 8 * columns, np.full_like(rows, 255)]).astype(np.uint8)
    label_map = (100 * rows + columns).astype(np.int16)
    for seed in range(20):
        crop, labels = sample_crop(image, label_map, side, np.random.default_rng(seed))
        is_inside = crop[..., 2] == 255
        assert np.abs(crop[is_inside][:, :2] / 8 - np.column_stack(divmod(labels[is_inside], 100))).max() < 0.6
        assert (labels[crop[..., 2] == 0] == IGNORED).all()
        assert (labels == IGNORED).any() == (side == 64)


@pytest.mark.parametrize("layer_type", ["basic", "bottleneck"])
def test_dilated_backbone_contains_pretrained_features(tmp_path, layer_type):
    original = write_backbone(tmp_path, layer_type=layer_type, depths=[1, 1, 1, 2]).eval()
    images = torch.randn(1, 3, 128, 96, generator=torch.Generator().manual_seed(0))
    features = Backbone.load(str(tmp_path)).resnet(images).last_hidden_state
    assert features.shape[2:] == (8, 6)
    torch.testing.assert_close(features[..., ::2, ::2], original(images).last_hidden_state)


def test_network_accepts_odd_sizes_and_leaves_backbone_unchanged(backbone_directory):
    backbone = Backbone.load(str(backbone_directory))
    original_state = copy.deepcopy(backbone.resnet.state_dict())
    network = DeepLabV3Plus(backbone, 3, 32)
    assert all(module.training for module in network.modules())
    assert network(torch.full((1, 37, 45, 3), 9, dtype=torch.uint8)).shape == (1, 3, 37, 45)
    torch.testing.assert_close(backbone.resnet.state_dict(), original_state)


def test_report_has_mean_and_sample_deviation_of_labeled_classes():
    class_names = ["[bold]", "absent", "mIoU"]
    matrices = [[[3, 1, 0], [0, 0, 0], [0, 0, 4]], [[2, 0, 2], [0, 0, 0], [0, 0, 4]]]
    runs = [RunResult({"seed": seed}, matrix) for seed, matrix in enumerate(matrices)]
    results = {"s0": runs, "dolp": runs[:1]}
    assert [" ".join(line.split()) for line in format_table(class_names, results).splitlines()] == [
        "input mIoU [bold] mIoU",
        "s0 72.9 ± 20.6 62.5 ± 17.7 83.3 ± 23.6",
        "dolp 87.5 75.0 100.0",
    ]
    inputs = json.loads(format_json(class_names, results))["inputs"]
    assert inputs["s0"]["iou"]["[bold]"]["values"] == [0.75, 0.5]
    assert inputs["dolp"]["miou"] == {"mean": 0.875, "std": None, "values": [0.875]}
