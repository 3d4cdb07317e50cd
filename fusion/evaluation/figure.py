"""Select the scenes of a comparison figure, and bring all methods' results to one field of view."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fusion.errors import InputError
from fusion.evaluation.directories import ResultDirectories
from fusion.evaluation.result_grid import ScoredImages
from fusion.io.writing import check_output_suffix, write_image
from fusion.ops.masks import clear_invalid_pixels
from fusion.ops.resize import resize_image
from fusion.text import escape_control_characters
from fusion.visualization.comparison import render_comparison, select_zoom_box
from fusion.visualization.drawing import Box
from fusion.visualization.fonts import find_font

_DEFAULT_PAIR_COUNT = 3
_MIN_ZOOM_SIDE = 8
_MAX_ZOOM_ASPECT_RATIO = 4
_ROLE_CAPTIONS = {"visible": "Visible", "infrared": "Infrared", "s0": "S0", "dolp": "DoLP"}


def _intersect_boxes(boxes: Collection[Box]) -> Box:
    left = max(box.left for box in boxes)
    top = max(box.top for box in boxes)
    right = min(box.left + box.width for box in boxes)
    bottom = min(box.top + box.height for box in boxes)
    return Box(left, top, right - left, bottom - top)


def _make_relative(box: Box, parent: Box) -> Box:
    return box._replace(left=box.left - parent.left, top=box.top - parent.top)


def _crop_to_region(image: np.ndarray, owner: ScoredImages, region: Box) -> np.ndarray:
    """Return the part of `image`, one of the images of `owner`, that shows `region` of the first source."""
    resized = resize_image(clear_invalid_pixels(image, owner.valid_mask), owner.region.height, owner.region.width)
    return np.ascontiguousarray(_make_relative(region, owner.region).crop_image(resized))


def _render_scene(name: str, results: Mapping[str, ScoredImages], roles: Sequence[str], zoom: Box | None) -> np.ndarray:
    """Return the figure of the part of one scene that all `results` show."""
    region = _intersect_boxes([images.region for images in results.values()])
    if zoom and _intersect_boxes([zoom, region]) != zoom:
        raise InputError(
            f"{name}: --zoom must be within the region that all results show, {' '.join(map(str, region))},"
            f" got {' '.join(map(str, zoom))}"
        )
    owner = next(iter(results.values()))
    sources = [_crop_to_region(image, owner, region) for image in (owner.first, owner.second)]
    fused_images = [_crop_to_region(images.fused, images, region) for images in results.values()]
    zoom_box = _make_relative(zoom, region) if zoom else select_zoom_box(fused_images)
    captions = [*(_ROLE_CAPTIONS[role] for role in roles), *results]
    return render_comparison(list(zip(captions, sources + fused_images, strict=True)), zoom_box)


@dataclass(frozen=True)
class Figure:
    """A figure of the sources and each method's result. The constructor raises `InputError` for an invalid field."""

    results: ResultDirectories
    path: Path
    pair_names: Sequence[str] = ()
    """The row names of the scenes to draw. Default: three that are evenly spaced among the scored ones."""
    zoom: Box | None = None
    """The region to magnify, in pixels of the first source. Default: where the methods differ the most."""

    def __post_init__(self) -> None:
        check_output_suffix(self.path)
        self.results.check_output_path(self.path)
        for name in self.results.method_names:
            find_font(escape_control_characters(name))  # It raises before the scoring, which can take minutes.
        row_names = self.results.row_names
        for name in self.pair_names:
            if name not in row_names:
                examples = ", ".join(row_names[:_DEFAULT_PAIR_COUNT])
                raise InputError(f"--figure-pair must be the name of a pair, such as {examples}, got {name!r}")
        if self.zoom:
            short_side, long_side = sorted((self.zoom.width, self.zoom.height))
            if short_side < _MIN_ZOOM_SIDE or long_side > _MAX_ZOOM_ASPECT_RATIO * short_side:
                raise InputError(
                    f"--zoom must have sides of at least {_MIN_ZOOM_SIDE} pixels, in a ratio of at most"
                    f" {_MAX_ZOOM_ASPECT_RATIO}, got {self.zoom.width}x{self.zoom.height}"
                )

    def write_file(self, scored_names: Sequence[str]) -> None:
        """Draw the scenes, and write the file. `scored_names` are the row names of the scenes with valid results."""
        indices = np.linspace(0, len(scored_names) - 1, min(_DEFAULT_PAIR_COUNT, len(scored_names))).astype(int)
        sections = []
        for name in self.pair_names or [scored_names[index] for index in indices]:
            images = self.results.read_images(self.results.row_names.index(name))
            sections.append(_render_scene(name, images, self.results.task.roles, self.zoom))
        write_image(self.path, np.vstack(sections))
