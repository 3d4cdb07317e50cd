"""Previews and downloads with one model, for all users. This module has no components and no session state."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from fusion import hub
from fusion.errors import InputError
from fusion.io.image import ImageSource, get_source_name
from fusion.io.writing import encode_image
from fusion.parameters import TaskSpec, resolve_settings
from fusion.tasks.night.scenes import NightScene
from fusion.tasks.result import Result
from fusion.tasks.scene import Scene
from fusion.ui import zerogpu
from fusion.ui.decoding import decode_sources
from fusion.ui.files import InputFiles
from fusion.ui.limiter import DECODING, DRAFTS, REAL_TIME_LIMITERS, SLOW_LIMITERS
from fusion.ui.request import ALIGNMENT_FILE, FusionRequest
from fusion.ui.store import create_scratch_directory, publish_by_moving, publish_directory, publish_file
from fusion.ui.video_inputs import FrameSelection, resolve_inputs, select_frame
from fusion.video.pipeline import ProgressCallback, VideoReport

DRAFT_SIDE = 400
"""The longest side of a slow model's first preview."""
_RESULT_CACHE_SIZE = 4
"""The loss terms, the scores and a change of view reuse the displayed result."""


class _SceneKey(NamedTuple):
    files: InputFiles
    labels: InputFiles
    options: tuple[tuple[str, Any], ...]
    frame: FrameSelection | None


class _PreviewEntry(NamedTuple):
    scene: Scene
    full_size: tuple[int, int]
    """The width and height of the scene that `scene` was reduced from."""


def _get_label_options(labels: InputFiles) -> dict[str, Any]:
    return {"labels": [file.path for file in labels]} if labels else {}


class FusionService:
    def __init__(self, task: TaskSpec, model: str, weights: hub.WeightsSource) -> None:
        self.task = task
        self.weights = hub.resolve_weights(weights)
        spec = task.get_model(model)
        self.model_spec = replace(spec, loss_weights=hub.load_inference_network(spec, weights).parameter_specs)
        self.limiters = REAL_TIME_LIMITERS if spec.is_real_time else SLOW_LIMITERS
        uses_zerogpu = not spec.is_real_time and zerogpu.is_active()
        self.remote_executor = zerogpu.create_remote_executor(spec.key, self.weights) if uses_zerogpu else None
        self._get_preview_entry = lru_cache(spec.app_scene_cache_size)(self._prepare_preview_entry)
        self._get_preview_result = lru_cache(_RESULT_CACHE_SIZE)(self._fuse_preview_scene)

    def get_preview_scene(self, request: FusionRequest) -> Scene:
        """Return the request's scene at preview size, from a bounded cache."""
        return self._get_preview_entry(self._get_scene_key(request)).scene

    def get_full_size(self, request: FusionRequest) -> tuple[int, int]:
        """Return the width and height of the request's full-size result."""
        return self._get_preview_entry(self._get_scene_key(request)).full_size

    def fuse_preview(self, request: FusionRequest) -> Result:
        """Return the request's result at preview size, from a bounded cache whose key omits the view settings."""
        settings = dict(request.settings)
        view_settings = {each.name: settings.pop(each.name, each.default) for each in self.task.view_settings}
        result = self._get_preview_result(self._get_scene_key(request), **settings)
        return result if view_settings == result.view_settings else result.replace_view_settings(**view_settings)

    def fuse_draft(self, request: FusionRequest) -> Result:
        """Return the request's result at `DRAFT_SIDE`. This never uses ZeroGPU, so it consumes no quota."""
        scene = self.get_preview_scene(request)
        draft = scene.get_or_compute(
            "draft", DRAFT_SIDE, lambda side: replace(scene.preview(side), remote_executor=None)
        )
        with DRAFTS.acquire_slot():
            return draft.fuse(**self.task.split_settings(request.settings))

    @contextmanager
    def open_full_size_result(self, request: FusionRequest, use_cache: bool = True) -> Iterator[Result]:
        """Yield the request's full-size result, while holding one of the slots that bound their memory.

        `use_cache=False` bypasses the cache of decoded uploads, for files that no later request reads.
        """
        with self.limiters.full_size.acquire_slot():
            yield self._fuse_full_size(*self._get_arguments(self._get_scene_key(request), use_cache), request.settings)

    def save_full_size(
        self, paths: Sequence[Any], options: Mapping[str, Any], settings: Mapping[str, Any], output: Path, view: str
    ) -> Scene:
        """Fuse `paths` with the input `options`, write `view` to `output`, and return the scene."""
        with self.limiters.full_size.acquire_slot():
            result = self._fuse_full_size(paths, options, settings)
            if view not in result.views:
                name = get_source_name(paths[0], self.task.roles[0])
                raise InputError(f"{name}: has no view {view!r}; it has {', '.join(result.views)}")
            result.save(output, view)
            return result.scene

    def save_video(self, request: FusionRequest, view: str, output: Path, progress: ProgressCallback) -> VideoReport:
        """Render a view of the request's videos. This never uses ZeroGPU: one call per frame would exhaust a quota."""
        return self.task.fuse_video(
            [file.path for file in request.files],
            output,
            view=view,
            progress=progress,
            model=self.model_spec.name,
            weights=self.weights,
            **request.options,
            **request.get_video_options(),
            **_get_label_options(request.labels),
            **self.task.split_settings(request.settings),
        )

    def export_view(self, request: FusionRequest, view: str, use_cache: bool = True) -> tuple[Path, tuple[str, ...]]:
        """Publish a view of `open_full_size_result` as PNG. Return its path and the scene's notes."""
        with self.open_full_size_result(request, use_cache) as result:
            # Both branches validate `view` before it becomes part of a path.
            if frame := self._get_scene_key(request).frame:
                data = encode_image(result.get_displayed_view(view, frame.display_geometry), ".png")
            else:
                data = result.encode(".png", view)
            return publish_file(request.get_output_name(view), data), result.notes

    def resolve_settings(self, settings: Mapping[str, Any] | None) -> dict[str, Any]:
        """Return a validated value for each loss weight, option and view setting."""
        return resolve_settings((*self.model_spec.parameter_specs, *self.task.view_settings), settings)

    def export_alignment(self, request: FusionRequest) -> Path:
        """Publish the scene's alignment as JSON, and return its path."""
        alignment = self.get_preview_scene(request).alignment
        if alignment is None:
            raise InputError("This scene has no alignment")
        return publish_file(ALIGNMENT_FILE, alignment.to_json())

    def export_pair(self, request: FusionRequest) -> Path:
        """Publish a zip of the two aligned source images, and return its path."""
        return self._export_zip(request, "pair", lambda scene: scene.save_pair)

    def export_stokes(self, request: FusionRequest) -> Path:
        """Publish a zip of the Stokes values, and return its path."""
        return self._export_zip(request, "stokes", lambda scene: scene.save_stokes)

    def export_temperatures(self, request: FusionRequest) -> Path:
        """Publish a night scene's temperatures as a float32 TIFF, and return its path."""
        with self._open_full_size_scene(request) as (scene, directory):
            if not isinstance(scene, NightScene):
                raise InputError(f"{self.task.name} scenes have no temperatures")
            scene.save_temperatures(directory / "temperatures.tif")
            return publish_by_moving(directory / "temperatures.tif", request.get_output_name("celsius", ".tif"))

    def format_command(self, request: FusionRequest, view: str = "fused") -> str:
        """Return the command line that writes what `export_view` publishes."""
        return request.format_command(self.task, self.model_spec, self.weights, view)

    @contextmanager
    def _open_full_size_scene(self, request: FusionRequest) -> Iterator[tuple[Scene, Path]]:
        """Yield the request's scene, and a scratch directory for its outputs."""
        with self.limiters.full_size.acquire_slot(), create_scratch_directory() as directory:
            yield self._prepare_scene(*self._get_arguments(self._get_scene_key(request))), directory

    def _export_zip(
        self, request: FusionRequest, kind: str, get_writer: Callable[[Scene], Callable[[Path, str], None]]
    ) -> Path:
        with self._open_full_size_scene(request) as (scene, directory):
            get_writer(scene)(directory, request.stem)
            return publish_directory(f"{request.stem}-{kind}", directory)

    def _fuse_full_size(self, paths: Sequence[Any], options: Mapping[str, Any], settings: Mapping[str, Any]) -> Result:
        scene = self._prepare_scene(paths, options)
        height, width = scene.second.shape
        if height * width > (max_pixels := self.model_spec.max_app_pixels or height * width):
            name = get_source_name(paths[0], self.task.roles[0])
            raise InputError(
                f"{name}: {width}x{height} exceeds the app's limit of {max_pixels // 10**6} "
                f"megapixels for {self.model_spec.title}. Choose Fast, or use the command line"
            )
        return scene.fuse(**self.task.split_settings(settings))

    def _prepare_scene(self, paths: Sequence[Any], options: Mapping[str, Any]) -> Scene:
        scene = self.task.prepare_scene(*paths, model=self.model_spec.name, weights=self.weights, **options)
        return replace(scene, remote_executor=self.remote_executor)

    def _get_scene_key(self, request: FusionRequest) -> _SceneKey:
        frame = select_frame(self.task, request.files, request.video) if request.video else None
        return _SceneKey(request.files, request.labels, tuple(request.options.items()), frame)

    def _prepare_preview_entry(self, key: _SceneKey) -> _PreviewEntry:
        if key.frame:  # The analysis of a video must not occupy a decoding slot.
            resolve_inputs(self.task, key.frame.timeline, **dict(key.options))
        with DECODING.acquire_slot():
            scene = self._prepare_scene(*self._get_arguments(key))
            height, width = scene.second.shape
            return _PreviewEntry(scene.preview(), (width, height))

    def _fuse_preview_scene(self, key: _SceneKey, **settings: float) -> Result:
        scene = self._get_preview_entry(key).scene
        with self.limiters.preview.acquire_slot():
            return scene.fuse(**self.task.split_settings(settings))

    def _get_arguments(self, key: _SceneKey, use_cache: bool = True) -> tuple[Sequence[ImageSource], dict[str, Any]]:
        """Return the positional and the keyword arguments of `TaskSpec.prepare_scene`."""
        labels = _get_label_options(key.labels)
        if key.frame:
            inputs = resolve_inputs(self.task, key.frame.timeline, **dict(key.options))
            return inputs.read_images(key.frame.time), {**inputs.options, **labels}
        paths = [file.path for file in key.files]
        return decode_sources(paths, self.task.roles) if use_cache else paths, dict(key.options) | labels


def get_initial_service(task: TaskSpec, services: Mapping[str, FusionService]) -> FusionService:
    """Return the service on which the app opens. A bundled model never takes precedence over the user's weights."""
    default = services[task.default_model.name]
    for service in services.values():
        is_fallback = service.weights.directory == hub.BUNDLED_DIRECTORY != default.weights.directory
        if service.model_spec.is_app_default and not is_fallback:
            return service
    return default
