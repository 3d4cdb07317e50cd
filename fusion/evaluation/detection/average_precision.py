"""COCO average precision of detections against labels, computed by pycocotools."""

import contextlib
import io
from collections.abc import Sequence

from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from fusion.evaluation.detection.boxes import Box


def _build_coco_index(boxes_by_image: Sequence[Sequence[Box]], class_names: Sequence[str]) -> COCO:
    """Return the boxes of `class_names` as a COCO data set. Unlike `COCO.loadRes`, this accepts zero detections."""
    annotations = [
        {
            "image_id": image_index,
            "category_id": class_names.index(box.class_name),
            "bbox": [box.left, box.top, box.width, box.height],
            "area": box.width * box.height,
            "score": box.confidence,
            "iscrowd": int(box.is_ignored),
        }
        for image_index, boxes in enumerate(boxes_by_image)
        for box in boxes
        if box.class_name in class_names
    ]
    index = COCO()
    index.dataset = {
        "images": [{"id": image_index} for image_index in range(len(boxes_by_image))],
        "categories": [{"id": class_index} for class_index in range(len(class_names))],
        # pycocotools treats the ID 0 as unmatched.
        "annotations": [annotation | {"id": number} for number, annotation in enumerate(annotations, 1)],
    }
    index.createIndex()
    return index


def compute_average_precision(
    labels: Sequence[Sequence[Box]], detections: Sequence[Sequence[Box]], class_names: Sequence[str]
) -> dict[str, float]:
    """Return COCO's average precision over IoU thresholds of 0.5 to 0.95, and at 0.5, each in [0, 1].

    Args:
        labels: the ground truth boxes of each image.
        detections: the detected boxes of each image.
        class_names: the classes to score. Each must have a label that is not ignored.

    Returns:
        "AP" and "AP50", which are means over the classes, then "<class>_AP" and "<class>_AP50" for each class.
    """
    with contextlib.redirect_stdout(io.StringIO()):  # pycocotools prints its progress unconditionally.
        evaluation = COCOeval(
            _build_coco_index(labels, class_names), _build_coco_index(detections, class_names), "bbox"
        )
        evaluation.params.areaRng = evaluation.params.areaRng[:1]  # Objects of any size.
        evaluation.evaluate()
        evaluation.accumulate()
    # The axes are IoU threshold, recall, class, area range, and maximum detection count.
    precision = evaluation.eval["precision"][:, :, :, 0, -1]
    scores = {"AP": float(precision.mean()), "AP50": float(precision[0].mean())}
    for index, name in enumerate(class_names):
        scores[f"{name}_AP"] = float(precision[:, :, index].mean())
        scores[f"{name}_AP50"] = float(precision[0, :, index].mean())
    return scores
