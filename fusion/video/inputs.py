"""Open the input videos of a task, and resolve their time offset and alignment."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fusion.errors import InputError
from fusion.io.file_names import check_modality_order
from fusion.ops.exposure import WHITE_LEVELS
from fusion.parameters import TaskSpec
from fusion.registration.alignment import Alignment
from fusion.tasks.night.inputs import is_thermal_only
from fusion.tasks.scene import Scene
from fusion.video.reader import VideoFile, open_video
from fusion.video.shared_alignment import resolve_video_alignment
from fusion.video.source import VideoSource
from fusion.video.timeline import Timeline, resolve_time_offset

VideoPath = str | os.PathLike[str]
FrameRates = float | Sequence[float] | None
"""The frame rate of all directories of frames, or one rate for each."""


@dataclass(frozen=True, eq=False, kw_only=True)
class VideoInputs(Timeline):
    """The opened videos of a task. Any number of threads may use it."""

    task: TaskSpec
    options: Mapping[str, Any]
    """The input options for every frame, with the resolved `align`."""
    alignment: Alignment | None
    """The map from the thermal video to the visible one; None for polarization, and without a visible video."""
    notes: tuple[str, ...]

    def prepare_scene(self, time: float, **model_options: Any) -> Scene:
        """Return the scene at `time`, in seconds of the first video. `model_options` are model, weights and device."""
        return self.task.prepare_scene(*self.read_images(time), **self.options, **model_options)


def get_video_roles(task: TaskSpec, video_count: int) -> Sequence[str]:
    """Return the role that `open_video` takes for each of a task's `video_count` inputs."""
    if video_count == 1:
        return ("mosaic",) if task.has_multiplexed_files else task.roles[1:]
    return task.roles if video_count == 2 else ("angle",) * video_count


def _check_same_frame_rate(sources: Sequence[VideoSource]) -> None:
    """Raise `InputError` unless angle videos have one rate. Motion between their frames would read as polarization."""
    first, *others = sources
    for other in others:
        if other.header.frame_rate != first.header.frame_rate:
            raise InputError(
                f"{other.path}: angle videos must have the frame rate of {first.path},"
                f" {float(first.header.frame_rate):g} fps; got {float(other.header.frame_rate):g} fps"
            )


def _open_sources(task: TaskSpec, paths: Sequence[VideoPath], fps: FrameRates) -> tuple[VideoSource, ...]:
    directories = [isinstance(path, str | os.PathLike) and os.path.isdir(path) for path in paths]
    rates: list[Any] = list(fps) if isinstance(fps, list | tuple) else [fps]
    if len(rates) not in (1, sum(directories)):
        raise InputError(f"fps must be 1 number, or 1 for each of {sum(directories)} directories, got {len(rates)}")
    remaining_rates = iter(rates * len(paths))
    sources = tuple(
        open_video(path, role, next(remaining_rates) if is_directory else None)
        for path, role, is_directory in zip(paths, get_video_roles(task, len(paths)), directories, strict=False)
    )
    if fps is not None and not any(directories):
        raise InputError(
            f"{sources[0].path}: a video file has its own frame rate; --fps requires a directory of frames"
        )
    if len(sources) > 2:
        _check_same_frame_rate(sources)
    elif len(sources) == 2:
        check_modality_order([Path(path) for path in paths], task.roles)
    return sources


def _get_stated_encoding(visible: VideoSource) -> str | None:
    """Return the encoding of a 10- to 14-bit file. Inferred from dark pixels, its bit depth would be too low."""
    encoding = f"{visible.header.bit_depth}-bit"
    return encoding if encoding in WHITE_LEVELS and visible.header.bit_depth < 16 else None


def open_inputs(
    task: TaskSpec,
    paths: Sequence[VideoPath],
    *,
    time_offset: float | str = 0.0,
    fps: FrameRates = None,
    **options: Any,
) -> VideoInputs:
    """Open the videos of one scene.

    Args:
        task: the task that reads them.
        paths: video files or directories of frames, in the order of `task.roles`; one mosaic video; or angle videos.
        time_offset: the seconds to add to the second video's timestamps, or "auto".
        fps: the frame rate of directories.
        options: the input options of `TaskSpec.prepare_scene`, such as `align`.

    Raises:
        InputError: a video or option is invalid, or the videos do not overlap in time, or cannot be aligned.
    """
    sources = _open_sources(task, paths, fps)
    timeline = Timeline(sources, resolve_time_offset(sources, time_offset))
    notes = (*(note for source in sources for note in source.notes), *timeline.describe_omissions())
    if time_offset == "auto":
        notes = (f"{sources[1].path}: its time offset, estimated from motion, is {timeline.time_offset:g} s", *notes)
    alignment = None
    if task.needs_registration and len(sources) == 1 and is_thermal_only(*timeline.read_images(timeline.start)):
        options.pop("align", None)
    elif task.needs_registration:
        if len(sources) == 1 and isinstance(sources[0], VideoFile):
            raise InputError(f"{sources[0].path}: is 1 video; expected 2: {' and '.join(task.roles)}")
        options["encoding"] = options.get("encoding") or _get_stated_encoding(sources[0])
        alignment, alignment_notes = resolve_video_alignment(timeline, options.pop("align", None), options)
        options["align"] = alignment
        notes += alignment_notes
    return VideoInputs(sources, timeline.time_offset, task=task, options=options, alignment=alignment, notes=notes)
