"""Find and read the names of YOLO class indices, and the shape of keypoints."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from fusion.errors import InputError
from fusion.io.limits import read_bytes
from fusion.io.text_encoding import decode_text

ClassNames = str | os.PathLike[str] | Sequence[str] | None
"""The names of the YOLO class indices: a sequence, a comma-separated string, or a text or YAML file."""

CLASSES_FILE_NAME = "classes.txt"
_YAML_FILE_NAMES = ("data.yaml", "dataset.yaml")
_FILE_NAMES = (CLASSES_FILE_NAME, "obj.names", *_YAML_FILE_NAMES)
"""In order of precedence within a directory."""
_ANCESTOR_COUNT = 2
"""A data set's root is two levels above its labels, which are in val/labels or labels/val."""
_YAML_SUFFIXES = (".yaml", ".yml")
_DEFAULT_CLASS_NAMES = ("person", "car")


def _find_nearest_file(directory: Path, names: Sequence[str]) -> Path | None:
    directories = (directory, *directory.resolve().parents[:_ANCESTOR_COUNT])
    return next(filter(os.path.isfile, (each / name for each in directories for name in names)), None)


def find_classes_file(directory: Path) -> Path | None:
    """Return the nearest file of class names in the label `directory` or in its ancestors, or None."""
    return _find_nearest_file(directory, _FILE_NAMES)


def find_yaml_file(directory: Path, classes: ClassNames) -> Path | None:
    """Return the Ultralytics data set file: `classes` if it is one, or else the nearest to the label `directory`."""
    if isinstance(classes, str | os.PathLike) and Path(classes).suffix.lower() in _YAML_SUFFIXES:
        return Path(classes)
    return _find_nearest_file(directory, _YAML_FILE_NAMES)


def _read_yaml_value(path: Path, key: str) -> Any:
    """Return the top-level `key` of a YAML file, or None. Every scalar is a string, such as the class name "no"."""
    try:
        document = yaml.load(decode_text(read_bytes(path)), yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise InputError(f"{path}: invalid YAML ({' '.join(str(error).split())})") from error
    return document.get(key) if isinstance(document, dict) else None


def read_keypoint_value_count(path: Path) -> int:
    """Return the number of values after each box by the `kpt_shape` of an Ultralytics data set file, or 0."""
    match _read_yaml_value(path, "kpt_shape"):
        case None:
            return 0
        case [str(count), "2" | "3" as dimension] if count.isdecimal():
            return int(count) * int(dimension)
        case shape:
            raise InputError(f"{path}: kpt_shape must be [keypoint count, 2 or 3], got {shape!r:.60}")


def _read_yaml_names(path: Path) -> list[str]:
    """Return `names` of an Ultralytics data set file, which is a list, or a mapping from class indices."""
    names = _read_yaml_value(path, "names")
    if isinstance(names, dict):
        return [names.get(str(index), "") for index in range(len(names))]
    if not isinstance(names, list):
        raise InputError(f"{path}: expected a list or a mapping of class names under `names`; or pass --classes")
    return names


def _read_classes_file(path: Path) -> list[str]:
    if path.suffix.lower() in _YAML_SUFFIXES:
        return _read_yaml_names(path)
    return [line for line in decode_text(read_bytes(path)).splitlines() if line.strip()]


def resolve_class_names(classes: ClassNames) -> list[str]:
    """Return the name of each class index. For None, they are person and car."""
    is_file_name = isinstance(classes, str) and (
        os.path.isfile(classes) or classes.endswith((".txt", ".names", *_YAML_SUFFIXES))
    )
    if isinstance(classes, str) and not is_file_name:
        names = classes.split(",")
    elif isinstance(classes, str | os.PathLike):
        names = _read_classes_file(Path(classes))
    else:
        names = list(_DEFAULT_CLASS_NAMES if classes is None else classes)
    if not names or not all(isinstance(name, str) and name.strip() for name in names):
        raise InputError(f"{classes}: expected a non-empty class name for each YOLO class index, got {names}")
    return [name.strip() for name in names]
