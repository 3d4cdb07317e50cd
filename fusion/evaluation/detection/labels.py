"""Read bounding box labels from YOLO text files and Pascal VOC XML files."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from fusion.errors import InputError
from fusion.evaluation.detection.boxes import Box
from fusion.evaluation.detection.class_names import (
    CLASSES_FILE_NAME,
    ClassNames,
    find_classes_file,
    find_yaml_file,
    read_keypoint_value_count,
    resolve_class_names,
)
from fusion.evaluation.detection.keypoints import infer_keypoint_value_count, is_in_image
from fusion.io.file_names import normalize_name
from fusion.io.limits import read_bytes
from fusion.io.text_encoding import decode_text

_YOLO_BOX_FIELD_COUNTS = (5, 6)
_MIN_POLYGON_FIELD_COUNT = 7
_VOC_COORDINATE_TAGS = ("xmin", "ymin", "xmax", "ymax")


@dataclass(frozen=True)
class LabelFile:
    """The labels of one image."""

    path: Path
    boxes: list[Box]
    """With coordinates in pixels if `is_in_pixels`."""
    is_in_pixels: bool = False
    image_shape: tuple[float, float] | None = None
    """The height and width of the labeled image, if the file states them."""
    has_polygons: bool = False
    """Whether any of `boxes` is the bounding box of a YOLO polygon."""

    def normalize_boxes(self, default_shape: tuple[int, ...]) -> list[Box]:
        """Return `boxes` in fractions of the image. `default_shape` replaces an `image_shape` of None."""
        height, width = (self.image_shape or default_shape) if self.is_in_pixels else (1, 1)
        boxes = [
            box._replace(
                left=box.left / width, top=box.top / height, width=box.width / width, height=box.height / height
            )
            for box in self.boxes
        ]
        if any(max(box.left, box.top) > 1 for box in boxes):
            raise InputError(f"{self.path}: a box is outside the image, which is {width:g}x{height:g}")
        return boxes


def _parse_number(text: str | None, subject: str) -> float:
    """Return `text` as a finite number, with a decimal point or comma. `subject` starts the error message."""
    try:
        if math.isfinite(value := float((text or "").replace(",", "."))):
            return value
    except ValueError:
        pass
    raise InputError(f"{subject}: expected a number, got {(text or '')[:40]!r}")


class _YoloLine(NamedTuple):
    location: str
    """The file and the line number, for error messages."""
    fields: list[str]


def _split_yolo_file(path: Path) -> list[_YoloLine]:
    lines = enumerate(decode_text(read_bytes(path)).splitlines(), 1)
    return [_YoloLine(f"{path}: line {number}", line.split()) for number, line in lines if line.strip()]


def _resolve_keypoint_value_count(lines: Iterable[_YoloLine], yaml_path: Path | None) -> int:
    """Return the number of values after each box of a data set: by its `kpt_shape`, or else by the geometry."""
    long_lines = [line for line in lines if len(line.fields) >= _MIN_POLYGON_FIELD_COUNT]
    if long_lines and yaml_path and (count := read_keypoint_value_count(yaml_path)):
        return count
    rows = [[_parse_number(field, location) for field in fields[1:]] for location, fields in long_lines]
    inferred_count = infer_keypoint_value_count(rows)
    if inferred_count is None and not yaml_path:
        location, fields = long_lines[0]
        raise InputError(
            f"{location}: its {len(fields)} values may be a polygon, or a box with keypoints. Add a data.yaml beside"
            " the labels with `names`, and for keypoints also `kpt_shape: [keypoint count, 2 or 3]`"
        )
    return inferred_count or 0


def _remove_keypoints(line: _YoloLine, value_count: int) -> _YoloLine:
    """Return `line` without the `value_count` values that follow its box."""
    location, fields = line
    if not value_count or len(fields) in _YOLO_BOX_FIELD_COUNTS:
        return line
    if len(fields) - value_count not in _YOLO_BOX_FIELD_COUNTS:
        raise InputError(f"{location}: expected {5 + value_count} values (class, box and keypoints), got {len(fields)}")
    return _YoloLine(location, fields[:5])


def _is_polygon(line: _YoloLine) -> bool:
    return len(line.fields) >= _MIN_POLYGON_FIELD_COUNT and len(line.fields) % 2 == 1


def _parse_yolo_line(line: _YoloLine, class_names: Sequence[str]) -> Box:
    location, fields = line
    is_polygon = _is_polygon(line)
    if not is_polygon and len(fields) not in _YOLO_BOX_FIELD_COUNTS:
        raise InputError(
            f"{location}: expected 5 space-separated values (class, center x, center y, width, height) and an optional"
            f" confidence, or a class and 3 or more x y vertices, got {len(fields)} values: {' '.join(fields)[:60]!r}"
        )
    fields = fields if is_polygon else fields[:5]
    class_index, *coordinates = (_parse_number(field, location) for field in fields)
    if class_index not in range(len(class_names)):
        raise InputError(
            f"{location}: class index {fields[0]} has no name; expected 0 to {len(class_names) - 1}"
            f" ({', '.join(class_names)}). List the class names in {CLASSES_FILE_NAME}, or pass --classes"
        )
    if is_polygon:
        left = min(coordinates[::2])
        top = min(coordinates[1::2])
        width = max(coordinates[::2]) - left
        height = max(coordinates[1::2]) - top
    else:
        center_x, center_y, width, height = coordinates
        left = center_x - width / 2
        top = center_y - height / 2
    if min(width, height) < 0 or not is_in_image(coordinates):
        raise InputError(f"{location}: expected fractions of the image size in [0, 1], got {' '.join(fields[1:])[:60]}")
    return Box(class_names[int(class_index)], left, top, width, height)


def _read_yolo_files(
    paths: Iterable[Path], class_names: Sequence[str], yaml_path: Path | None
) -> dict[Path, LabelFile]:
    lines_by_path = {path: _split_yolo_file(path) for path in paths}
    value_count = _resolve_keypoint_value_count(chain(*lines_by_path.values()), yaml_path)
    labels = {}
    for path, lines in lines_by_path.items():
        lines = [_remove_keypoints(line, value_count) for line in lines]
        boxes = [_parse_yolo_line(line, class_names) for line in lines]
        labels[path] = LabelFile(path, boxes, has_polygons=any(map(_is_polygon, lines)))
    return labels


def _find_text(element: ElementTree.Element, *tags: str) -> str:
    """Return the stripped text of the descendant at the path `tags`, in any namespace, or "" if there is none."""
    return element.findtext("/".join(f"{{*}}{tag}" for tag in tags), "").strip()


def _parse_voc_object(element: ElementTree.Element, location: str) -> Box:
    if not (class_name := _find_text(element, "name")):
        raise InputError(f"{location}: <name> is missing or empty")
    left, top, right, bottom = (
        _parse_number(_find_text(element, "bndbox", tag), f"{location}: <{tag}>") for tag in _VOC_COORDINATE_TAGS
    )
    if right < left or bottom < top:
        raise InputError(
            f"{location}: expected xmin <= xmax and ymin <= ymax, got x {left:g} to {right:g}, y {top:g} to {bottom:g}"
        )
    is_difficult = _find_text(element, "difficult").lower() in ("1", "true")
    return Box(class_name, left, top, right - left, bottom - top, is_ignored=is_difficult)


def _read_voc_file(path: Path) -> LabelFile:
    try:
        root = ElementTree.fromstring(decode_text(read_bytes(path)).strip() or "<annotation/>")
    except ElementTree.ParseError as error:
        raise InputError(f"{path}: invalid XML ({error})") from error
    if root.tag.rpartition("}")[2] != "annotation":
        raise InputError(f"{path}: expected the Pascal VOC root element <annotation>, got <{root.tag}>")
    height, width = (
        _parse_number(_find_text(root, "size", tag) or "0", f"{path}: <{tag}>") for tag in ("height", "width")
    )
    elements = enumerate(root.iterfind("{*}object"), 1)
    boxes = [_parse_voc_object(element, f"{path}: object {number}") for number, element in elements]
    # LabelImg writes a size of 0 for some images.
    return LabelFile(path, boxes, is_in_pixels=True, image_shape=(height, width) if min(height, width) >= 1 else None)


def _list_files(directory: Path) -> list[Path]:
    """Return the sorted entries of `directory` that are neither hidden nor directories."""
    try:
        return sorted(path for path in directory.iterdir() if not (path.name.startswith(".") or path.is_dir()))
    except OSError as error:
        raise InputError(f"{directory}: cannot be read ({error.strerror})") from error


def read_labels(directory: Path, classes: ClassNames = None) -> list[LabelFile]:
    """Read the .txt and .xml files directly in `directory`, in the order of their names.

    Args:
        directory: contains one label file per image.
        classes: the names of the YOLO class indices. Default: those of `find_classes_file`, or else person and car.
    """
    paths = [path for path in _list_files(directory) if path.suffix.lower() in (".txt", ".xml")]
    classes_paths = [path for path in paths if path.name.lower() == CLASSES_FILE_NAME]
    paths_by_stem: dict[str, Path] = {}
    for path in paths:
        if path not in classes_paths and (first := paths_by_stem.setdefault(normalize_name(path.stem), path)) != path:
            raise InputError(f"{first}, {path}: share a stem; expected one label file per image")
    if not paths_by_stem:
        raise InputError(f"{directory}: contains no YOLO .txt or Pascal VOC .xml label files")
    yolo_paths = [path for path in paths_by_stem.values() if path.suffix.lower() == ".txt"]
    if classes is not None and not yolo_paths:
        raise InputError(f"{directory}: --classes applies only to YOLO labels; Pascal VOC files contain class names")
    if classes is None and yolo_paths:
        classes = classes_paths[0] if classes_paths else find_classes_file(directory)
    yolo_labels = _read_yolo_files(yolo_paths, resolve_class_names(classes), find_yaml_file(directory, classes))
    return [yolo_labels.get(path) or _read_voc_file(path) for path in paths_by_stem.values()]
