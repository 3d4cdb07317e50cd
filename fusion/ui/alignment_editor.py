"""Alignment editor backend: encode the editor's images, and compute an alignment from the edits."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np

from fusion.errors import InputError
from fusion.ops.exposure import apply_gain, estimate_gain
from fusion.ops.resize import limit_size
from fusion.registration.alignment import Alignment
from fusion.registry import NIGHT
from fusion.tasks.night.inputs import read_sources
from fusion.ui.decoding import decode_sources
from fusion.ui.files import InputFile, InputFiles
from fusion.ui.limiter import DECODING, ServerBusyError
from fusion.ui.state import FileReference, LoadEdit, PointEdit
from fusion.ui.store import encode_preview
from fusion.ui.video_inputs import FrameSelection, resolve_inputs

_IMAGE_SIDE = 4096
"""The pickers zoom, so their images are larger than a preview."""
T = TypeVar("T")


@dataclass(frozen=True)
class EditorPair:
    """The editor's unaligned JPEG images, and their initial alignment."""

    images: tuple[bytes, bytes]
    """The brightened visible image and the thermal image, as JPEG."""
    alignment: Alignment
    """The alignment without any edit."""

    @property
    def sizes(self) -> tuple[tuple[int, int], tuple[int, int]]:
        """The width and height of each file."""
        return self.alignment.visible_size, self.alignment.infrared_size


def _align_or_resize(resolve: Callable[[str | None], T], align: str | None) -> T:
    try:
        return resolve(align)
    except ServerBusyError:
        raise
    except InputError:  # Fall back to resizing, so that the pair can be aligned manually.
        return resolve("resize")


@lru_cache(maxsize=8)
def load_editor_pair(
    files: InputFiles, frame: FrameSelection | None, align: str | None = None, **options: Any
) -> EditorPair:
    """Read a night pair, or a `frame` of videos, with the input `options`. If `align` fails, the pair is resized."""
    if frame:
        inputs = _align_or_resize(lambda mode: resolve_inputs(NIGHT, frame.timeline, align=mode, **options), align)
        options = dict(inputs.options)
        alignment = options.pop("align")
        with DECODING.acquire_slot():
            sources = read_sources(*inputs.read_images(frame.time), **options)
    else:
        with DECODING.acquire_slot():
            sources = read_sources(*decode_sources([file.path for file in files], NIGHT.roles), **options)
            alignment, _ = _align_or_resize(sources.resolve_alignment, align)
    visible = limit_size(sources.visible, _IMAGE_SIDE)
    brightened = apply_gain(visible, estimate_gain(visible))
    images = encode_preview(brightened, _IMAGE_SIDE), encode_preview(sources.thermal, _IMAGE_SIDE)
    return EditorPair(images, alignment)


def apply_edits(
    pair: EditorPair, edits: Sequence[PointEdit | LoadEdit], resolve: Callable[[FileReference], InputFile]
) -> Alignment | None:
    """Return the alignment after `edits`, or None if they have neither a loaded file nor a pair of points.

    The nth point on one image matches the nth on the other. `resolve` returns the file of a reference.
    """
    loaded_reference = None
    points: tuple[list[np.ndarray], list[np.ndarray]] = [], []
    for edit in edits:
        if isinstance(edit, LoadEdit):
            loaded_reference = edit.file
            points = [], []
        else:
            points[edit.slot].append(np.multiply(edit.position, pair.sizes[edit.slot]) - 0.5)
    alignment = None
    if loaded_reference:
        alignment = Alignment.load(resolve(loaded_reference).path).adapt_to_sizes(*pair.sizes, "This pair")
    if match_count := min(map(len, points)):
        return (alignment or pair.alignment).mend(points[0][:match_count], points[1][:match_count])
    return alignment
