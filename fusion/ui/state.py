"""The request payload schemas. The browser owns this state, and the server validates it in every request."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat

from fusion.io.limits import MAX_STACK_LENGTH
from fusion.video.streams import TEMPORAL_SMOOTHING

MAX_LABEL_MAPS = 2

SlotIndex = Literal[0, 1]
_Fraction = Annotated[float, Field(ge=0, le=1)]


class _Payload(BaseModel):
    model_config = ConfigDict(frozen=True)


class FileReference(_Payload):
    """An upload or an example. A reference never contains a server path."""

    name: str
    """The user's file name, with any relative directories in a batch; or an example's name."""
    digest: Annotated[str, Field(pattern="^[0-9a-f]{64}$")] | None = None
    """The content hash under which Gradio stored the upload, or None for an example."""


SlotFiles = Annotated[tuple[FileReference, ...], Field(max_length=MAX_STACK_LENGTH)]


class PointEdit(_Payload):
    """A click on one of the two images of the alignment editor."""

    slot: SlotIndex
    position: tuple[_Fraction, _Fraction]
    """x and y, as fractions of the image's width and height."""


class LoadEdit(_Payload):
    """A saved alignment, which replaces all earlier edits."""

    file: FileReference


class SceneState(_Payload):
    """The files of one tab, and how to read and align them."""

    slots: tuple[SlotFiles, SlotFiles] = (), ()
    leftover_slot: SlotIndex | None = None
    """The slot whose file belongs to the previous pair, until the user keeps or replaces it."""
    labels: Annotated[tuple[FileReference, ...], Field(max_length=MAX_LABEL_MAPS)] = ()
    options: dict[str, str | bool] = {}
    """The value of each input option's control that is not at its default."""
    alignment_edits: tuple[PointEdit | LoadEdit, ...] = ()


class VideoState(_Payload):
    """The video settings. Images ignore them."""

    position: _Fraction = 0
    """The previewed frame, as a fraction of the time range that the videos share."""
    time_offset: FiniteFloat | Literal["auto"] = 0
    temporal_smoothing: _Fraction = TEMPORAL_SMOOTHING.default


class PageState(_Payload):
    """A scene and the page's current settings."""

    scene: SceneState = SceneState()
    video: VideoState = VideoState()
    model: str = "fast"
    settings: dict[str, dict[str, float]] = {}
    """Loss weights and options by name, for each model."""
    view: str = "fused"
    view_settings: dict[str, float | str | None] = {}
    wipe: bool = True


class UploadPayload(_Payload):
    """Files to add to a scene."""

    scene: SceneState
    files: Annotated[SlotFiles, Field(min_length=1)]
    slot: SlotIndex = 0


class DownloadPayload(PageState):
    kind: Literal["view", "pair", "stokes", "alignment", "temperatures"]


class ProbePayload(PageState):
    points: Annotated[tuple[tuple[_Fraction, _Fraction], ...], Field(min_length=1, max_length=2)]
    """x and y, as fractions of the result's width and height."""


Pick = tuple[FileReference, ...]
"""The files that the user chose in one file dialog."""


class BatchPayload(PageState):
    lists: tuple[tuple[Pick, ...], tuple[Pick, ...]]
    """The file selections for the first and the second source."""
    saves_view: bool = False
    """Whether the results are `view`, and not the fused images."""
    saves_csv: bool = False
    """Whether to add the table of each night scene's thermal statistics."""
