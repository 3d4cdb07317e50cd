"""The public functions that fuse video files."""

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Never

from fusion import hub
from fusion.errors import InputError, reject_unknown_keywords
from fusion.io.angle_names import parse_polarizer_angles
from fusion.io.writing import check_no_overwrite
from fusion.registration.selection import Align
from fusion.sensors.input_options import WhiteBalance
from fusion.tasks.night.spec import BRIGHTNESS, NIGHT
from fusion.tasks.polarization.inputs import Angles
from fusion.tasks.polarization.readers.labels import Labels
from fusion.tasks.polarization.spec import POLARIZATION
from fusion.video.frame_outputs import resolve_frame_outputs
from fusion.video.inputs import FrameRates, VideoPath, open_inputs
from fusion.video.pipeline import ProgressCallback, VideoReport, render_video
from fusion.video.streams import TEMPORAL_SMOOTHING, NightStream, PolarizationStream
from fusion.video.writer import is_directory_output


def _check_output(output: object, inputs: Iterable[object]) -> None:
    """Raise `InputError` unless `output` is a video file or a directory that is none of `inputs`."""
    if not isinstance(output, str | os.PathLike):
        raise InputError(f"output must be the path of a video file or a directory, got {type(output).__name__}")
    check_no_overwrite(Path(output), inputs)
    is_directory_output(output)


def fuse_night_video(
    visible: VideoPath,
    infrared: VideoPath | None,
    output: VideoPath,
    *,
    time_offset: float | str = 0.0,
    fps: FrameRates = None,
    view: str = "fused",
    temporal_smoothing: float = TEMPORAL_SMOOTHING.default,
    progress: ProgressCallback | None = None,
    model: str = "fast",
    loss_weights: Mapping[str, float] | None = None,
    brightness: float = BRIGHTNESS.default,
    remove_cast: bool = False,
    denoise: float | None = None,
    colormap: str | None = None,
    hotspot_threshold: float | None = None,
    weights: hub.WeightsSource = None,
    device: str | None = None,
    black_hot: bool = False,
    thermal_range: Sequence[float] | None = None,
    encoding: str | None = None,
    emissivity: float | None = None,
    reflected_temperature: float | None = None,
    align: Align = None,
    save_temperatures: VideoPath | None = None,
    save_csv: VideoPath | None = None,
    save_pair: VideoPath | None = None,
    **unknown: Never,
) -> VideoReport:
    """Fuse a dark visible video and a thermal video, over the time that both cover.

    Args:
        visible: an MP4, MOV, MKV or AVI file, or a directory of numbered frames. The output has its timing and audio.
        infrared: the thermal video, at any size and frame rate. None if `visible` is a directory of FLIR JPEGs,
            or is itself a video of counts or temperatures, whose result is its heatmap.
        output: a file, H.264 for .mp4, .mov and .avi, and lossless for .mkv; or a directory, for PNG frames. It is
            replaced only when the video is complete.
        time_offset: the seconds to add to the thermal timestamps, or "auto" to estimate them from motion. Each video's
            timestamps start at 0.
        fps: the frame rate of directories: one number, or one for each directory.
        view: the name of the view to write.
        temporal_smoothing: 0 to 1, as for `NightStream`.
        progress: called after each frame with the completed and the total seconds of video. An exception that it
            raises cancels the call.
        align: as for `fuse_night`. An automatic alignment is estimated once, from several frames.
        save_temperatures: a directory for each frame's `scene.temperatures`, as float TIFF.
        save_csv: a CSV file for each frame's timestamp and `scene.thermogram.summary`.
        save_pair: a directory for each frame's two normalized, aligned inputs.

    The other parameters are those of `fuse_night`.

    Returns:
        The frame count, time range, time offset, alignment and notes.

    Raises:
        InputError: for an invalid, truncated or corrupt input, videos that do not overlap in time, an invalid option,
            or an output that cannot be written.
    """
    reject_unknown_keywords(fuse_night_video, unknown)
    _check_output(output, (visible, infrared, align))
    destinations = {"save_temperatures": save_temperatures, "save_csv": save_csv, "save_pair": save_pair}
    frame_outputs = resolve_frame_outputs(NIGHT, Path(output), (visible, infrared, align), **destinations)
    create_stream = partial(
        NightStream,
        temporal_smoothing=temporal_smoothing,
        model=model,
        loss_weights=loss_weights,
        brightness=brightness,
        remove_cast=remove_cast,
        denoise=denoise,
        colormap=colormap,
        hotspot_threshold=hotspot_threshold,
        weights=weights,
        device=device,
    )
    options: dict[str, Any] = {"black_hot": black_hot, "thermal_range": thermal_range, "encoding": encoding}
    options |= {"emissivity": emissivity, "reflected_temperature": reflected_temperature}
    create_stream(align=align, **options)  # Invalid settings are reported before the videos are analyzed.
    paths = [visible] if infrared is None else [visible, infrared]
    inputs = open_inputs(NIGHT, paths, time_offset=time_offset, fps=fps, align=align, **options)
    stream = create_stream(**inputs.options)
    return render_video(inputs, stream, NIGHT.get_model(model), output, view, progress, frame_outputs)


def _split_polarization_paths(*arguments: Any) -> tuple[list[VideoPath], VideoPath]:
    """Return the input videos and the output among the positional arguments of `fuse_polarization_video`."""
    *paths, destination = (path for path in arguments if path is not None)
    if not paths:
        raise InputError(
            f"{destination}: is the only path; expected a mosaic video, S0 and DoLP videos or a list of angle videos,"
            " and then the output"
        )
    if len(paths) == 1 and isinstance(paths[0], list | tuple):
        paths = list(paths[0])
        if not paths or not all(isinstance(path, str | os.PathLike) for path in paths):
            raise InputError(f"angle videos must be a list of paths, got {paths!r:.60}")
    return paths, destination


def fuse_polarization_video(
    s0: VideoPath | Sequence[VideoPath],
    dolp: VideoPath | None = None,
    output: VideoPath | None = None,
    *,
    time_offset: float | str = 0.0,
    fps: FrameRates = None,
    view: str = "fused",
    progress: ProgressCallback | None = None,
    temporal_smoothing: float = TEMPORAL_SMOOTHING.default,
    loss_weights: Mapping[str, float] | None = None,
    denoise: float | None = None,
    polarizer_angle: float = 0,
    dolp_range: float | None = None,
    model: str = "fast",
    weights: hub.WeightsSource = None,
    device: str | None = None,
    labels: Labels = None,
    align: str | None = None,
    encoding: str | None = None,
    mosaic: str = "auto",
    mosaic_layout: Angles = None,
    bayer_pattern: str | None = None,
    angles: Angles = None,
    white_balance: WhiteBalance = "auto",
    save_stokes: VideoPath | None = None,
    save_pair: VideoPath | None = None,
    **unknown: Never,
) -> VideoReport:
    """Fuse polarization videos, as `(mosaic, output)`, `(s0, dolp, output)` or `(angle_videos, output)`.

    Args:
        s0: the intensity video, or a polarization sensor's raw frames: a file, or a directory of numbered frames.
            A list is three or more synchronized angle videos, whose angles are found as those of images are.
        dolp: the DoLP video. If `output` is None, this is the output.
        labels: SGPF-GAN's regions, which apply to every frame.
        save_stokes: a directory for each frame's Stokes values, as `Stokes.save` writes them.

    `output`, `time_offset`, `fps`, `view`, `progress`, `temporal_smoothing`, `save_pair`, the result and the errors
    are those of `fuse_night_video`. The other parameters are those of `fuse_polarization`.
    """
    reject_unknown_keywords(fuse_polarization_video, unknown)
    paths, destination = _split_polarization_paths(s0, dolp, output)
    _check_output(destination, paths)
    frame_outputs = resolve_frame_outputs(
        POLARIZATION, Path(destination), paths, save_stokes=save_stokes, save_pair=save_pair
    )
    if len(paths) > 2 and angles is None and all(map(os.path.isdir, paths)):  # Frames have the path of a video file.
        angles = parse_polarizer_angles(list(map(Path, paths)))
    stream = PolarizationStream(
        temporal_smoothing=temporal_smoothing,
        loss_weights=loss_weights,
        denoise=denoise,
        polarizer_angle=polarizer_angle,
        dolp_range=dolp_range,
        model=model,
        weights=weights,
        device=device,
        labels=labels,
        align=align,
        encoding=encoding,
        mosaic=mosaic,
        mosaic_layout=mosaic_layout,
        bayer_pattern=bayer_pattern,
        angles=angles,
        white_balance=white_balance,
    )
    inputs = open_inputs(POLARIZATION, paths, time_offset=time_offset, fps=fps)
    return render_video(inputs, stream, POLARIZATION.get_model(model), destination, view, progress, frame_outputs)
