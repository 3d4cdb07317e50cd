"""The handlers of a tab's requests. Each response is a function of its payload alone: there is no session state."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from fusion.errors import InputError, SwappedInputsError
from fusion.evaluation.results import score_result
from fusion.io.image import format_size
from fusion.sensors.input_options import InputOptions
from fusion.tasks.result import Result
from fusion.ui import placement
from fusion.ui.alignment_editor import apply_edits, load_editor_pair
from fusion.ui.batch import BatchOutputs, fuse_batch
from fusion.ui.batch_inputs import plan_layouts
from fusion.ui.files import FileResolver, InputFiles, MissingFileError
from fusion.ui.inspection import FileSummary, inspect_file
from fusion.ui.messages import create_translator, get_control_names
from fusion.ui.option_controls import parse_options
from fusion.ui.page import Page
from fusion.ui.previews import (
    describe_formats,
    list_notes,
    list_optional_controls,
    list_views,
    publish_sides,
    select_sides,
    select_view,
)
from fusion.ui.probe import describe_thermal_values, read_points
from fusion.ui.request import FusionRequest
from fusion.ui.scores import render_score_table
from fusion.ui.service import FusionService, get_initial_service
from fusion.ui.state import (
    MAX_LABEL_MAPS,
    BatchPayload,
    DownloadPayload,
    FileReference,
    LoadEdit,
    PageState,
    ProbePayload,
    SceneState,
    UploadPayload,
    VideoState,
)
from fusion.ui.store import THUMBNAIL_SIDE, encode_preview, publish_preview
from fusion.ui.video_inputs import FrameSelection, is_video_upload, select_frame
from fusion.ui.video_limits import RenderBudget
from fusion.ui.video_render import RenderProgress, render_video

Response = dict[str, Any]
"""A JSON object. A failure has `error`; a queued handler's intermediate responses have `progress`."""


class RequestHandler:
    """Handles one request, and records the files that it resolves, so that messages show the user's names."""

    def __init__(
        self, page: Page, services: Mapping[str, FusionService], files: FileResolver, scene: SceneState
    ) -> None:
        self._page = page
        self._services = services
        self._initial_service = get_initial_service(page.task, services)
        self._files = files
        self._scene = scene

    def assign_files_to_slots(self, payload: UploadPayload) -> Response:
        def inspect_reference(reference: FileReference, slot: int) -> FileSummary | None:
            try:
                return inspect_file(self._page.task, self._files.resolve_file(reference), slot, InputOptions())
            except MissingFileError:
                return None

        self._files.resolve_files(payload.files)
        scene, notice = placement.assign_files_to_slots(
            self._page, payload.scene, payload.slot, payload.files, inspect_reference
        )
        return {"changes": scene.model_dump(), "notice": notice}

    def add_label_map(self, payload: UploadPayload) -> Response:
        labels = (*payload.scene.labels, *payload.files)[-MAX_LABEL_MAPS:]
        scene = payload.scene.model_copy(update={"labels": labels})
        # Preparing the scene validates the maps against it.
        model = next(model for model in self._page.task.models if model.accepts_label_maps).name
        self._services[model].get_preview_scene(self._build_request(PageState(scene=scene, model=model)))
        return {"changes": scene.model_dump()}

    def load_alignment(self, payload: UploadPayload) -> Response:
        edits = *payload.scene.alignment_edits, LoadEdit(file=payload.files[0])
        scene = payload.scene.model_copy(update={"alignment_edits": edits})
        self._build_request(PageState(scene=scene))  # This validates the file against the pair's sizes.
        return {"changes": scene.model_dump()}

    def describe_scene(self, state: PageState) -> Response:
        """Return whether the slots contain a complete scene, and each slot's thumbnail, format or error."""
        slots = state.scene.slots
        options = parse_options(self._page.options, state.scene.options)
        input_options = InputOptions(**{name: value for name, value in options.items() if name != "align"})
        summaries = [FileSummary(), FileSummary()]
        for slot, references in enumerate(slots):
            if len(files := self._files.resolve_files(references)) == 1:
                summaries[slot] = inspect_file(self._page.task, files[0], slot, input_options)
        holds_scene = [len(files) > 1 or each.is_complete_scene for files, each in zip(slots, summaries, strict=True)]
        complete_slot = holds_scene.index(True) if any(holds_scene) and not all(slots) else None
        if complete_slot is not None:
            summaries = self._summarize_complete_scene(state) or summaries
        details = [
            {
                "thumbnail": summary.thumbnail and publish_preview(summary.thumbnail),
                "format": summary.format_description,
                "error": summary.error and self.translate_message(summary.error),
            }
            for summary in summaries
        ]
        files = self._files.resolve_files(slots[0] + slots[1])
        return {
            "is_complete": all(slots) or any(holds_scene) or any(each.is_thermal_only for each in summaries),
            "is_video": bool(files) and all(map(is_video_upload, files)),
            "complete_slot": complete_slot,
            "slots": details,
        }

    def render_draft(self, state: PageState) -> Response:
        return self._describe_preview(state, self._get_service(state.model).fuse_draft)

    def render_preview(self, state: PageState) -> Response:
        return self._describe_preview(state, self._get_service(state.model).fuse_preview)

    def render_full_size(self, state: PageState) -> Response:
        """Return the two sides of the wipe at full size, for a zoomed view."""
        with self._get_service(state.model).open_full_size_result(self._build_request(state)) as result:
            sides = select_sides(self._page, result, select_view(self._page, result, state.view), state.wipe)
            return {"images": publish_sides(result, sides, self._select_frame(state))}

    def read_thermal_values(self, payload: ProbePayload) -> Response:
        scene = self._get_service(payload.model).get_preview_scene(self._build_request(payload))
        return read_points(scene, payload.points)

    def compute_losses(self, state: PageState) -> Response:
        return {"losses": self._get_service(state.model).fuse_preview(self._build_request(state)).losses}

    def render_alignment_images(self, state: PageState) -> Response:
        pair = load_editor_pair(
            self._resolve_slots(state.scene),
            self._select_frame(state),
            **parse_options(self._page.options, state.scene.options),
        )
        images = zip(pair.images, pair.sizes, strict=True)
        return {"images": [{"path": publish_preview(jpeg), "size": size} for jpeg, size in images]}

    def compute_scores(self, state: PageState) -> Response:
        """Return the table of each model's scores at its own settings, with the chosen model first."""
        columns = {}
        footnotes = []
        for model, service in sorted(self._services.items(), key=lambda item: item[0] != state.model):
            if service.remote_executor and model != state.model:  # It would consume the user's GPU quota.
                continue
            request = self._build_request(state.model_copy(update={"model": model}))
            try:
                result = service.fuse_preview(request)
                columns[service.model_spec.title] = score_result(result)
                footnotes.append(f"At {format_size(result.image)}, with each model's sliders.")
            except InputError as error:
                footnotes.append(self.translate_message(error))
        return {"html": render_score_table(columns, " ".join(dict.fromkeys(footnotes)))}

    def create_download(self, payload: DownloadPayload) -> Response:
        service = self._get_service(payload.model)
        exporters: dict[str, Callable[[FusionRequest], Path]] = {
            "view": lambda request: service.export_view(request, payload.view)[0],
            "pair": service.export_pair,
            "stokes": service.export_stokes,
            "alignment": service.export_alignment,
            "temperatures": service.export_temperatures,
        }
        return {"file": _describe_file(exporters[payload.kind](self._build_request(payload)))}

    def render_video(self, state: PageState) -> Iterator[Response]:
        """Yield the progress of a render, and then its file and its notes."""
        request = self._build_request(state)
        if not request.video:
            raise InputError(f"{request.files[0].path}: is not a video; expected MP4, MOV, MKV or AVI")
        for event in render_video(self._get_service(state.model), request, state.view):
            if isinstance(event, RenderProgress):
                yield {"progress": event._asdict()}
            else:
                report = event.report
                size = f"{event.path.stat().st_size / 1e6:.1f} MB"
                summary = f"Rendered {report.frame_count} frames: {report.end - report.start:.2f} s, {size}"
                text = self.translate_message(". ".join((summary, *report.notes)))
                yield {"summary": f"{text}.", "file": _describe_file(event.path)}

    def inspect_batch(self, payload: BatchPayload) -> Response:
        counts = [len(layout) for layout in plan_layouts(payload.lists) if layout]
        if not counts:
            raise InputError("The selection contains no files")
        files = "1 file" if counts == [1] else f"{' and '.join(map(str, counts))} files"
        return {"summary": f"{files}, to be fused with the model, sliders, alignment and input options shown."}

    def fuse_batch(self, payload: BatchPayload) -> Iterator[Response]:
        template = FusionRequest((), self._build_options(payload), self._build_settings(payload))
        service = self._get_service(payload.model)
        outputs = BatchOutputs(payload.view if payload.saves_view else "fused", payload.saves_csv)
        for event in fuse_batch(service, plan_layouts(payload.lists), template, outputs, get_control_names(self._page)):
            if isinstance(event, str):
                yield {"progress": event}
            else:
                yield {"summary": event.summary, "file": _describe_file(event.archive)}

    def _describe_preview(self, state: PageState, fuse: Callable[[FusionRequest], Result]) -> Response:
        """Return the two sides of the wipe, and all text that describes them."""
        service = self._get_service(state.model)
        request = self._build_request(state)
        result = fuse(request)
        view = select_view(self._page, result, state.view)
        sides = select_sides(self._page, result, view, state.wipe)
        frame = self._select_frame(state)
        images = publish_sides(result, sides, frame)
        return {
            "images": images,
            "sides": sides,
            "width": result.image.shape[1],
            "size": service.get_full_size(request),
            "view": view,
            "views": list_views(self._page, result),
            "thermal": describe_thermal_values(result.scene),
            "optional_controls": list_optional_controls(result.scene),
            "notes": self.translate_message(". ".join(list_notes(result, view, request, frame))),
            "formats": describe_formats(result, frame),
            "command": service.format_command(request, view),
            "video": frame and self._describe_frame(frame, state),
        }

    def _get_service(self, model: str) -> FusionService:
        return self._services[self._page.task.get_model(model).name]

    def _resolve_slots(self, scene: SceneState) -> InputFiles:
        if not any(scene.slots) or scene.leftover_slot is not None:
            raise InputError("The pair is incomplete; select a file for each of the 2 slots")
        return self._files.resolve_files(scene.slots[0] + scene.slots[1])

    def _get_video_state(self, state: PageState) -> VideoState | None:
        return state.video if any(map(is_video_upload, self._resolve_slots(state.scene))) else None

    def _select_frame(self, state: PageState) -> FrameSelection | None:
        video = self._get_video_state(state)
        return select_frame(self._page.task, self._resolve_slots(state.scene), video) if video else None

    def _describe_frame(self, frame: FrameSelection, state: PageState) -> Response:
        budget = RenderBudget(frame.timeline, self._get_service(state.model).model_spec)
        description = {
            "time": frame.elapsed_seconds,
            "duration": frame.timeline.end - frame.timeline.start,
            "frame_count": frame.frame_count,
            "time_offset": frame.timeline.time_offset,
            "is_offset_estimated": state.video.time_offset == "auto",
            "summary": self.translate_message(
                ". ".join((budget.describe_limit(), *frame.timeline.describe_omissions()))
            )
            + ".",
        }
        try:
            budget.check_duration()
        except InputError as error:
            description["limit_error"] = self.translate_message(error)
        return description

    def _build_options(self, state: PageState) -> dict[str, Any]:
        scene = state.scene
        options = parse_options(self._page.options, scene.options)
        if scene.alignment_edits and "alignment" in self._page.views:
            frame = self._select_frame(state)
            # The sizes and the initial alignment are the same in every frame.
            pair = load_editor_pair(self._resolve_slots(scene), frame and frame._replace(frame_index=0), **options)
            if alignment := apply_edits(pair, scene.alignment_edits, self._files.resolve_file):
                options["align"] = alignment
        return options

    def _build_settings(self, state: PageState) -> dict[str, Any]:
        return self._get_service(state.model).resolve_settings(
            {**state.settings.get(state.model, {}), **state.view_settings}
        )

    def _build_request(self, state: PageState) -> FusionRequest:
        scene = state.scene
        accepts_label_maps = self._page.task.get_model(state.model).accepts_label_maps
        labels = self._files.resolve_files(scene.labels) if accepts_label_maps else ()
        return FusionRequest(
            self._resolve_slots(scene),
            self._build_options(state),
            self._build_settings(state),
            labels,
            self._get_video_state(state),
        )

    def _summarize_complete_scene(self, state: PageState) -> list[FileSummary] | None:
        """Return the thumbnails of both sources of a single-slot scene, or None on `InputError`."""
        try:
            scene = self._initial_service.get_preview_scene(self._build_request(PageState(scene=state.scene)))
        except InputError:
            return None
        return [FileSummary(thumbnail=encode_preview(image, THUMBNAIL_SIDE)) for image in (scene.first, scene.second)]

    def translate_message(self, message: object) -> str:
        """Return `message` with controls for flags, and the user's names for paths."""
        names = self._files.get_names()
        slots = self._scene.slots
        if all(len(files) == 1 for files in slots) and (
            isinstance(message, SwappedInputsError) or slots[0][0].name == slots[1][0].name
        ):
            for (reference,), label in zip(slots, self._page.slot_labels, strict=True):
                if path := self._files.get_path(reference):
                    names[path] = f"{reference.name} (in “{label}”)"
        return create_translator(get_control_names(self._page), names)(message) if message else ""


def _describe_file(path: Path) -> dict[str, str]:
    return {"path": str(path), "name": path.name}
