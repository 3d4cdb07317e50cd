"""Stateless image and video endpoints for `gradio_client`. No parameter names a path or weights on the server."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import gradio as gr
from pydantic import ValidationError

from fusion.batch.executor import wrap_memory_errors
from fusion.errors import InputError
from fusion.ops.exposure import ENCODINGS
from fusion.registration.alignment import Alignment
from fusion.sensors.input_options import BAYER_PATTERNS, MOSAIC_KINDS
from fusion.ui import night as night_tab
from fusion.ui import polarization as polarization_tab
from fusion.ui.files import InputFile, InputFiles
from fusion.ui.messages import create_translator, get_keyword_names
from fusion.ui.option_controls import NIGHT_ALIGN, POLARIZATION_ALIGN
from fusion.ui.page import Page
from fusion.ui.request import FusionRequest
from fusion.ui.service import FusionService
from fusion.ui.state import VideoState
from fusion.ui.video_render import RenderProgress, render_video
from fusion.video.streams import TEMPORAL_SMOOTHING

EndpointResult = tuple[str | None, list[str]]
"""The PNG, TIFF or MP4 file, and the notes. Until a render ends: None, and a line of progress."""


def _link_uploads(paths: Iterable[str | None]) -> InputFiles:
    return tuple(InputFile.from_upload(Path(path), Path(path).name) for path in paths if path)


@contextmanager
def _open_request(
    page: Page,
    service: FusionService,
    paths: Sequence[str | None],
    settings: Any,
    labels: Sequence[str] = (),
    alignment: str | None = None,
    **options: Any,
) -> Iterator[tuple[FusionRequest, Callable[[object], str]]]:
    """Yield the request and the translator of its messages. An `InputError` in the block becomes a `gr.Error`."""
    files, label_files, alignment_files = map(_link_uploads, (paths, labels, [alignment]))
    file_names = {str(file.path): file.name for file in (*files, *label_files, *alignment_files)}
    translate = create_translator(get_keyword_names(page), file_names)
    try:
        if not files:
            raise InputError("expected at least one file, got 0")
        if not isinstance(settings or {}, dict):
            raise InputError(f"settings must be a dict of names and values, got type {type(settings).__name__}")
        if alignment_files:
            options["align"] = Alignment.load(alignment_files[0].path)
        settings = service.resolve_settings(settings)
        with wrap_memory_errors(file.path for file in files):
            yield FusionRequest(files, options, settings, label_files), translate
    except InputError as error:
        raise gr.Error(translate(error), print_exception=False) from None


def _fuse_uploads(page: Page, service: FusionService, view: str, *arguments: Any, **options: Any) -> EndpointResult:
    """Fuse images. The other arguments are those of `_open_request`."""
    with _open_request(page, service, *arguments, **options) as (request, translate):
        if view == "temperatures":
            return str(service.export_temperatures(request)), []
        path, notes = service.export_view(request, view, use_cache=False)
    return str(path), list(map(translate, notes))


def _parse_video_state(time_offset: Any, temporal_smoothing: float) -> VideoState:
    smoothing = TEMPORAL_SMOOTHING.validate_value(temporal_smoothing)
    try:
        return VideoState(time_offset=time_offset, temporal_smoothing=smoothing)
    except ValidationError:
        raise InputError(f"time_offset must be a finite number of seconds or auto, got {time_offset!r:.60}") from None


def _render_uploads(
    page: Page,
    service: FusionService,
    view: str,
    time_offset: Any,
    temporal_smoothing: float,
    *arguments: Any,
    **options: Any,
) -> Iterator[EndpointResult]:
    """Fuse videos. The other arguments are those of `_open_request`."""
    with _open_request(page, service, *arguments, **options) as (request, translate):
        video = _parse_video_state(time_offset, temporal_smoothing)
        for event in render_video(service, replace(request, video=video), view):
            if isinstance(event, RenderProgress):
                yield None, [event.text]
            else:
                yield str(event.path), list(map(translate, event.report.notes))


def _add_endpoint(
    function: Callable[..., EndpointResult | Iterator[EndpointResult]],
    services: Mapping[str, FusionService],
    files: list[Any],
    options: list[Any],
    output_label: str = "picture",
) -> None:
    """Register `function` as an endpoint. Its components reject non-uploaded files and unlisted choices."""
    shared = [
        gr.Dropdown(list(services), value="fast"),
        gr.JSON(),
        gr.Textbox("fused"),
        gr.Dropdown(ENCODINGS, value=None),
    ]
    outputs = [gr.File(label=output_label), gr.JSON(label="notes")]
    # Gradio's concurrency limit is shared by all models, so each service has a limiter instead.
    gr.Button().click(function, files + shared + options, outputs, api_name=function.__name__, concurrency_limit=None)


def _create_video_components() -> list[Any]:
    """Return the components of `time_offset` and `temporal_smoothing`."""
    return [gr.Textbox("0"), gr.Number(TEMPORAL_SMOOTHING.default)]


def add_night_endpoints(services: Mapping[str, FusionService]) -> None:
    """Add `/night` and `/night_video` to the current Gradio app. `services` has each model's service."""

    def night(
        visible: str,
        infrared: str | None = None,
        model: str = "fast",
        settings: dict[str, Any] | None = None,
        view: str = "fused",
        encoding: str | None = None,
        align: str | None = None,
        alignment: str | None = None,
        black_hot: bool = False,
        thermal_range: list[float] | None = None,
        emissivity: float | None = None,
        reflected_temperature: float | None = None,
    ) -> EndpointResult:
        """Fuse a visible image with a thermal image, or take one radiometric file."""
        return _fuse_uploads(
            night_tab.PAGE,
            services[model or "fast"],
            view,
            [visible, infrared],
            settings,
            alignment=alignment,
            encoding=encoding,
            align=align,
            black_hot=black_hot,
            thermal_range=thermal_range,
            emissivity=emissivity,
            reflected_temperature=reflected_temperature,
        )

    def night_video(
        visible: str,
        infrared: str | None = None,
        model: str = "fast",
        settings: dict[str, Any] | None = None,
        view: str = "fused",
        encoding: str | None = None,
        align: str | None = None,
        alignment: str | None = None,
        black_hot: bool = False,
        thermal_range: list[float] | None = None,
        time_offset: float | str = 0,
        temporal_smoothing: float = TEMPORAL_SMOOTHING.default,
    ) -> Iterator[EndpointResult]:
        """Fuse a visible video with a thermal video, or take one video of counts."""
        options = {"encoding": encoding, "align": align, "black_hot": black_hot, "thermal_range": thermal_range}
        yield from _render_uploads(
            night_tab.PAGE,
            services[model or "fast"],
            view,
            time_offset,
            temporal_smoothing,
            [visible, infrared],
            settings,
            alignment=alignment,
            **options,
        )

    files = [gr.File(), gr.File()]
    options = [gr.Dropdown(list(NIGHT_ALIGN.choices), value=None), gr.File(), gr.Checkbox(), gr.JSON()]
    _add_endpoint(night, services, files, [*options, gr.Number(None), gr.Number(None)])
    _add_endpoint(night_video, services, files, options + _create_video_components(), "video")


def add_polarization_endpoints(services: Mapping[str, FusionService]) -> None:
    """Add `/polarization` and `/polarization_video` to the current Gradio app. `services` has each model's service."""

    def polarization(
        pictures: list[str],
        model: str = "fast",
        settings: dict[str, Any] | None = None,
        view: str = "fused",
        encoding: str | None = None,
        align: str | None = None,
        mosaic: str = "auto",
        labels: list[str] | None = None,
        mosaic_layout: str | None = None,
        bayer_pattern: str | None = None,
        angles: str | None = None,
        white_balance: str = "auto",
    ) -> EndpointResult:
        """Fuse S0 with DoLP, three or more angles, a stack of angles, or one mosaic."""
        return _fuse_uploads(
            polarization_tab.PAGE,
            services[model or "fast"],
            view,
            pictures or (),
            settings,
            labels or (),
            encoding=encoding,
            align=align,
            mosaic=mosaic,
            mosaic_layout=mosaic_layout or None,
            bayer_pattern=bayer_pattern,
            angles=angles or None,
            white_balance=white_balance or "auto",
        )

    def polarization_video(
        videos: list[str],
        model: str = "fast",
        settings: dict[str, Any] | None = None,
        view: str = "fused",
        encoding: str | None = None,
        align: str | None = None,
        mosaic: str = "auto",
        labels: list[str] | None = None,
        mosaic_layout: str | None = None,
        bayer_pattern: str | None = None,
        time_offset: float | str = 0,
        temporal_smoothing: float = TEMPORAL_SMOOTHING.default,
        white_balance: str = "auto",
        angles: str | None = None,
    ) -> Iterator[EndpointResult]:
        """Fuse an S0 video with a DoLP video, three or more angle videos, or one mosaic video."""
        options = {"mosaic": mosaic, "mosaic_layout": mosaic_layout or None, "bayer_pattern": bayer_pattern}
        yield from _render_uploads(
            polarization_tab.PAGE,
            services[model or "fast"],
            view,
            time_offset,
            temporal_smoothing,
            videos or (),
            settings,
            labels or (),
            encoding=encoding,
            align=align,
            angles=angles or None,
            white_balance=white_balance or "auto",
            **options,
        )

    files = [gr.File(file_count="multiple")]
    options = [
        gr.Dropdown(list(POLARIZATION_ALIGN.choices), value=None),
        gr.Dropdown(MOSAIC_KINDS),
        gr.File(file_count="multiple"),
        gr.Textbox(),
        gr.Dropdown(BAYER_PATTERNS, value=None),
    ]
    _add_endpoint(polarization, services, files, [*options, gr.Textbox(), gr.Textbox("auto")])
    video_options = [*options, *_create_video_components(), gr.Textbox("auto"), gr.Textbox()]
    _add_endpoint(polarization_video, services, files, video_options, "video")
