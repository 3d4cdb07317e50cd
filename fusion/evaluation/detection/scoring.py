"""Run a detector on directories of labeled images, and score its detections."""

import os
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from importlib.util import find_spec
from pathlib import Path

from tqdm import tqdm

from fusion.errors import InputError, reject_unknown_keywords
from fusion.evaluation.detection import DEFAULT_DETECTOR
from fusion.evaluation.detection.boxes import Box, find_detector_class
from fusion.evaluation.detection.class_names import ClassNames
from fusion.evaluation.detection.images import check_images, find_labeled_images, read_detector_input
from fusion.evaluation.detection.labels import LabelFile, read_labels
from fusion.evaluation.detection.report import DetectionReport

_REQUIRED_PACKAGES = ("transformers", "pycocotools")


def _validate_inputs(
    labels: Sequence[LabelFile], directories: Iterable[str]
) -> tuple[list[list[Box]], dict[str, list[Path]], list[str]]:
    """Find and decode every image, so that an invalid input fails before the detector loads.

    Returns:
        The normalized boxes of each of `labels`, the image of each in each of `directories`, and notes.
    """
    notes = []
    image_paths = {}
    for directory in directories:
        image_paths[directory], unlabeled_count = find_labeled_images(Path(directory), labels)
        if unlabeled_count:
            notes.append(f"{directory}: images without a label file are not scored (count: {unlabeled_count})")
    boxes_by_image = []
    stretched_counts: Counter[Path] = Counter()
    for label, *paths in zip(labels, *image_paths.values(), strict=True):
        image_shape, stretched_paths = check_images(label, paths)
        stretched_counts.update(path.parent for path in stretched_paths)
        boxes = label.normalize_boxes(image_shape)
        boxes_by_image.append([box for box in boxes if box.width and box.height])
        if len(boxes_by_image[-1]) < len(boxes):
            notes.append(f"{label.path}: a box with a width or height of 0 is not scored")
    if polygon_paths := [label.path for label in labels if label.has_polygons]:
        notes.append(
            f"{polygon_paths[0]}: lines of 7 or more values are read as polygons, and their bounding boxes are scored"
            f" (file count: {len(polygon_paths)})"
        )
    notes += [
        f"{path}: images with a narrow value range were contrast-stretched to 8 bits (count: {count})"
        for path, count in stretched_counts.items()
    ]
    return boxes_by_image, image_paths, notes


def _count_boxes(boxes_by_image: Iterable[Iterable[Box]]) -> dict[str, int]:
    """Return the number of boxes that are not ignored, by class name."""
    return dict(Counter(box.class_name for boxes in boxes_by_image for box in boxes if not box.is_ignored))


def _map_classes(
    boxes_by_image: Sequence[Sequence[Box]], detector_classes: Collection[str]
) -> tuple[list[list[Box]], dict[str, int]]:
    """Return the boxes of `detector_classes`, renamed to them, and the number of boxes of each other class."""
    label_classes = {box.class_name for boxes in boxes_by_image for box in boxes}
    mapping = {name: match for name in label_classes if (match := find_detector_class(name, detector_classes))}
    supported_boxes = [
        [box._replace(class_name=mapping[box.class_name]) for box in boxes if box.class_name in mapping]
        for boxes in boxes_by_image
    ]
    return supported_boxes, {name: count for name, count in _count_boxes(boxes_by_image).items() if name not in mapping}


def score_detection(
    labels: str | os.PathLike[str],
    *image_directories: str | os.PathLike[str],
    classes: ClassNames = None,
    detector: str | os.PathLike[str] = DEFAULT_DETECTOR,
    device: str = "cpu",
    show_progress: bool = False,
    **unknown_keywords: object,
) -> DetectionReport:
    """Score directories of images by the COCO average precision of a pretrained object detector.

    Args:
        labels: a directory with one YOLO .txt or Pascal VOC .xml file per image.
        image_directories: one or more directories, each with an image of the same name for every label file.
        classes: the names of the YOLO class indices, a file with one name per line, or an Ultralytics YAML file.
            Default: such a file in `labels` or up to two levels above it, or else person and car.
        detector: a transformers object detector with safetensors weights: a directory, or "OWNER/NAME[@REVISION]".
        device: "cpu", "cuda" or "cuda:N".
        show_progress: whether each directory gets a progress bar, if standard error is a terminal.

    Returns:
        The scores of each directory, and the classes that were not scored because the detector lacks them.

    Raises:
        InputError: if an input is invalid, or the `detection` extra is not installed.
    """
    reject_unknown_keywords(score_detection, unknown_keywords)
    if not image_directories:
        raise InputError("score_detection: expected at least one image directory after labels")
    for path in (labels, *image_directories, detector):
        if not isinstance(path, str | os.PathLike):
            raise InputError(f"score_detection: expected a str or a path for each directory, got {type(path).__name__}")
    if missing_packages := [name for name in _REQUIRED_PACKAGES if not find_spec(name)]:
        raise InputError(
            f"detection scoring requires {' and '.join(missing_packages)};"
            " install the `detection` extra: pip install -e '.[detection]'"
        )
    directories = dict.fromkeys(os.fspath(directory) for directory in image_directories)
    label_boxes, image_paths, notes = _validate_inputs(read_labels(Path(labels), classes), directories)
    if not _count_boxes(label_boxes):
        raise InputError(f"{labels}: contains no boxes to score; average precision requires at least one")

    from fusion.evaluation.detection.average_precision import compute_average_precision
    from fusion.evaluation.detection.detector import Detector

    model = Detector(detector, device)
    detector_classes = [name for _, name in sorted(model.class_names.items())]
    label_boxes, unsupported_classes = _map_classes(label_boxes, detector_classes)
    counts = _count_boxes(label_boxes)
    box_counts = {name: counts[name] for name in detector_classes if name in counts}
    if not box_counts:
        raise InputError(
            f"{labels}: {detector} has none of the labeled classes ({', '.join(unsupported_classes)});"
            f" its classes are {', '.join(dict.fromkeys(detector_classes))}"
        )
    notes += [
        f"{labels}: class {name!r} is not scored, since {detector} has no such class (box count: {count})"
        for name, count in unsupported_classes.items()
    ]
    rows = {}
    for directory, paths in image_paths.items():
        progress = tqdm(paths, unit="image", leave=False, disable=None if show_progress else True)
        detections = [model.detect_objects(read_detector_input(path)[0]) for path in progress]
        rows[directory] = compute_average_precision(label_boxes, detections, list(box_counts))
    return DetectionReport(rows, len(label_boxes), box_counts, unsupported_classes, tuple(notes))
