"""Read class names, and label maps whose values are class indices."""

import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from fusion.errors import InputError
from fusion.io.image import format_size
from fusion.io.limits import read_bytes, wrap_decode_errors
from fusion.models.sgpf_gan.regions import resize_labels
from fusion.ops.resize import has_same_aspect_ratio
from fusion.tasks.polarization.readers.labels import decode_label_map
from fusion.tasks.scene import Scene

IGNORED = -1
"""The value of ignored pixels in a decoded label map."""
_MAX_CLASS_COUNT = 1024
_MAX_LISTED_VALUES = 5


@dataclass(frozen=True)
class LabelFormat:
    """The meaning of the values in label files."""

    class_names: list[str]
    """By class index."""
    ignore_index: int
    """It may be a class index, and that class is then not scored."""

    @classmethod
    def from_flags(cls, classes: str, ignore_index: int) -> Self:
        """Return the format for `--classes`, which is a text file or a comma-separated list."""
        if os.path.isfile(classes):
            data = read_bytes(Path(classes))
            with wrap_decode_errors(classes, "is not UTF-8 text"):
                entries = data.decode("utf-8-sig").rstrip().splitlines()
        elif "," in classes:
            entries = classes.split(",")
        else:
            raise InputError(f"--classes must be an existing file or comma-separated names, got {classes!r}")
        names = [entry.strip() for entry in entries]
        if not 2 <= len(names) <= _MAX_CLASS_COUNT:
            raise InputError(f"--classes {classes}: expected 2 to {_MAX_CLASS_COUNT} names, got {len(names)}")
        if "" in names:
            raise InputError(f"--classes {classes}: the name of class {names.index('')} is empty")
        name, count = Counter(names).most_common(1)[0]
        if count > 1:
            raise InputError(f"--classes {classes}: {count} classes are named {name!r}; expected unique names")
        return cls(names, ignore_index)

    def read_label_map(self, path: Path) -> np.ndarray:
        """Return H x W int16 class indices, with `IGNORED` for `ignore_index`. A palette's colors are not used."""
        values = np.atleast_3d(decode_label_map(path, str(path))[0])
        if values.ndim != 3 or values.dtype.kind not in "bui":
            raise InputError(f"{path}: expected H x W integer class indices, got {values.dtype} {values.shape}")
        if values.shape[2] > 2 and (values[..., 1:3] != values[..., :1]).any():
            raise InputError(f"{path}: is a color image; expected class indices, in a gray or palette image")
        indices = values[..., 0].astype(np.int64)
        is_ignored = indices == self.ignore_index
        class_count = len(self.class_names)
        invalid_values = np.unique(indices[~is_ignored & ((indices < 0) | (indices >= class_count))]).tolist()
        if invalid_values:
            listed = ", ".join(map(str, invalid_values[:_MAX_LISTED_VALUES]))
            raise InputError(
                f"{path}: contains the values {listed}{', …' if invalid_values[_MAX_LISTED_VALUES:] else ''};"
                f" expected 0 to {class_count - 1} for --classes, or --ignore-index {self.ignore_index}"
            )
        if values.shape[2] in (2, 4):
            is_ignored |= values[..., -1] == 0
        return np.where(is_ignored, IGNORED, indices).astype(np.int16)


def register_label_map(label_map: np.ndarray, scene: Scene, path: Path) -> np.ndarray:
    """Return `label_map`, which covers the whole first source and was read from `path`, on the grid of `scene`.

    Pixels without valid data in `scene` become `IGNORED`.
    """
    height, width = scene.alignment.visible_size[::-1] if scene.alignment else scene.first.shape[:2]
    if not has_same_aspect_ratio(label_map.shape, (height, width)):
        raise InputError(
            f"{path}: is {format_size(label_map)}; expected the aspect ratio of its {scene.task.roles[0]} image,"
            f" which is {width}x{height}"
        )
    registered = resize_labels(label_map, height, width)
    if scene.alignment:
        registered = registered[scene.alignment.compute_overlap()]
    return registered if scene.valid_mask is None else np.where(scene.valid_mask, registered, IGNORED)
