"""The bounding box type that labels and detections share, and the matching of their class names."""

import re
from collections.abc import Iterable
from typing import NamedTuple

_SYNONYM_GROUPS = (
    ("person", "persons", "people", "pedestrian", "human"),
    ("bicycle", "bike"),
    ("motorcycle", "motorbike"),
    ("airplane", "aeroplane"),
    ("couch", "sofa"),
    ("tv", "tvmonitor"),
)


class Box(NamedTuple):
    """An object's class and bounding box. The coordinates are fractions of the image's width and height."""

    class_name: str
    left: float
    top: float
    width: float
    height: float
    confidence: float = 1
    is_ignored: bool = False
    """For a label: whether it counts neither as missed, nor its detections as false positives."""


def _normalize_class_name(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).casefold()


def find_detector_class(label_class: str, detector_classes: Iterable[str]) -> str | None:
    """Return the element of `detector_classes` that equals `label_class`, or else is a synonym of it; or None.

    Letter case, spaces, hyphens and underscores are ignored.
    """
    classes_by_key = {_normalize_class_name(name): name for name in detector_classes}
    label_key = _normalize_class_name(label_class)
    synonyms = next((group for group in _SYNONYM_GROUPS if label_key in group), ())
    return next((classes_by_key[key] for key in (label_key, *synonyms) if key in classes_by_key), None)
