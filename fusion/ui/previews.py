"""The images and the text with which the page shows a result."""

from collections.abc import Sequence

from fusion.io.decoded import FLIR_FORMAT
from fusion.tasks.result import Result
from fusion.tasks.scene import Scene
from fusion.ui.inspection import describe_video
from fusion.ui.option_controls import EMISSIVITY, REFLECTED_TEMPERATURE, WHITE_BALANCE
from fusion.ui.page import Page
from fusion.ui.request import FusionRequest
from fusion.ui.store import encode_preview, publish_preview
from fusion.ui.video_inputs import FrameSelection, resolve_inputs

_MAX_JPEG_SIDE = 65_500
_ANGLE_VIEWS = "aolp", "tinted", "polarizer"


def list_views(page: Page, result: Result) -> list[str]:
    """Return the views of `result` that `page` offers. A thermal file alone has no fusion to show."""
    is_fused = getattr(result.scene, "has_visible_image", True)
    return [name for name in page.views if name in result.views and (is_fused or name != "fused")]


def select_view(page: Page, result: Result, requested_view: str) -> str:
    """Return `requested_view` if it is among `list_views`, and otherwise the first of those."""
    views = list_views(page, result)
    return requested_view if requested_view in views else views[0]


def select_sides(page: Page, result: Result, view: str, has_wipe: bool) -> tuple[str, str]:
    """Return the views on the left and the right of the wipe. Without a wipe, both are `view`."""
    sides = page.views[view].get_sides(view, page.task.roles[0])
    return sides if has_wipe and set(sides) <= set(list_views(page, result)) else (view, view)


def list_optional_controls(scene: Scene) -> list[str]:
    """Return the names of the input options with `is_optional` that apply to `scene`."""
    controls = [WHITE_BALANCE] if getattr(scene, "white_balance", None) else []
    if scene.input_formats[-1][1].file_format == FLIR_FORMAT:
        controls += [EMISSIVITY, REFLECTED_TEMPERATURE]
    return [control.name for control in controls]


def publish_sides(result: Result, sides: Sequence[str], frame: FrameSelection | None) -> list[str]:
    """Publish each view in `sides` as JPEG at the size of `result`, and return the paths."""

    def encode_view(name: str) -> bytes:
        image = result.get_displayed_view(name, frame.display_geometry) if frame else result.views[name]
        return encode_preview(image, _MAX_JPEG_SIDE)

    def publish_view(name: str) -> str:
        scene = result.scene
        is_source = name in scene.task.roles  # No setting changes a source, so it is encoded once per scene.
        return publish_preview(
            scene.get_or_compute(f"{name}_jpeg", name, encode_view) if is_source else encode_view(name)
        )

    paths = {name: publish_view(name) for name in set(sides)}
    return [paths[name] for name in sides]


def list_notes(result: Result, view: str, request: FusionRequest, frame: FrameSelection | None) -> list[str]:
    """Return the notes for `view`. A cached scene keeps its notes on AoLP after any user has opened such a view."""
    aolp_notes = getattr(result.scene, "aolp_notes", ())
    notes = [note for note in result.notes if note not in aolp_notes or view in _ANGLE_VIEWS]
    if frame:  # The video panel shows the omitted time ranges.
        video_notes = resolve_inputs(result.scene.task, frame.timeline, **request.options).notes
        notes += [note for note in video_notes if note not in (*notes, *frame.timeline.describe_omissions())]
    return notes


def describe_formats(result: Result, frame: FrameSelection | None) -> list[str]:
    """Return the input format of each slot. Angles and a mosaic are described once, under the first slot."""
    descriptions = [input_format.describe() for _, input_format in result.scene.input_formats]
    if len(descriptions) != 2:
        descriptions = ["; ".join(dict.fromkeys(descriptions)), ""]
    sources = frame.timeline.sources if frame else ()
    for slot, source in enumerate(sources if len(sources) == 2 else sources[:1]):
        descriptions[slot] += f"; {describe_video(source.header)}"
    return descriptions
