"""Score a fused video file or directory of frames against its sources."""

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from itertools import zip_longest
from typing import Never

import numpy as np

from fusion.errors import InputError, reject_unknown_keywords
from fusion.evaluation.scoring import Scores
from fusion.evaluation.video.planes import check_frame_size, iterate_source_planes, select_alignment
from fusion.evaluation.video.report import StabilityReport
from fusion.metrics.temporal import DRIFT_LAG, TemporalScorer
from fusion.ops.color import rgb_to_gray
from fusion.ops.exposure import convert_to_uint8
from fusion.registration.alignment import Alignment
from fusion.registration.geometry import Size
from fusion.registration.selection import Align
from fusion.registry import NIGHT
from fusion.video.frame_directory import FPS
from fusion.video.inputs import FrameRates, VideoInputs, VideoPath, open_inputs
from fusion.video.reader import open_video
from fusion.video.source import VideoSource

_MIN_FRAME_COUNT = 2
_STATIC_CAUSE = "no block is static in both sources, their static blocks do not change at all, or a video is uniform"


def _choose_directory_rate(visible: VideoPath, infrared: VideoPath) -> float | None:
    """Return the frame rate at which directories pair with the other source by index, or None if there are none."""
    files = [path for path in (visible, infrared) if not (isinstance(path, str | os.PathLike) and os.path.isdir(path))]
    if len(files) == 2:
        return None
    return float(open_video(files[0]).header.frame_rate) if files else FPS.default


def _iterate_frames(
    inputs: VideoInputs, alignment: Alignment, results: Sequence[VideoSource], size: Size
) -> Iterator[list[np.ndarray]]:
    """Yield the planes of both sources and of each of `results`. Raise `InputError` if their frame counts differ."""
    width, height = size
    with ExitStack() as stack:
        source_frames = stack.enter_context(closing(iterate_source_planes(inputs, alignment)))
        result_frames = [stack.enter_context(closing(video.iterate_lazily())) for video in results]
        counts = np.zeros(1 + len(results), int)
        for sources, *frames in zip_longest(source_frames, *result_frames):
            counts += [each is not None for each in (sources, *frames)]
            if counts.min() == counts.max():
                planes = (rgb_to_gray(convert_to_uint8(frame.load().pixels)) for frame in frames)
                yield [*sources, *(plane[:height, :width] for plane in planes)]
    for video, count in zip(results, counts[1:], strict=True):
        if count != counts[0]:
            raise InputError(
                f"{video.path}: has {count} frames; expected {counts[0]}, those of {inputs.sources[0].path} in the time"
                " that both sources cover. Pass the --time-offset and --fps that it was fused with"
            )


def _describe_undefined_scores(name: str, scores: Scores, frame_count: int) -> list[str]:
    causes = {"motion": "nothing moves in the sources, or the per-frame reference does not change where they do"}
    if frame_count <= DRIFT_LAG:
        causes["drift"] = f"at least {DRIFT_LAG + 1} frames are required, got {frame_count}"
    metrics_by_cause: dict[str, list[str]] = {}
    for metric, value in scores.items():
        if math.isnan(value):
            metrics_by_cause.setdefault(causes.get(metric, _STATIC_CAUSE), []).append(metric)
    return [f"{name}: undefined {', '.join(metrics)}: {cause}" for cause, metrics in metrics_by_cause.items()]


def score_video(
    visible: VideoPath,
    infrared: VideoPath,
    fused: VideoPath,
    per_frame: VideoPath | None = None,
    *,
    time_offset: float | str = 0.0,
    fps: FrameRates = None,
    align: Align = None,
    black_hot: bool = False,
    thermal_range: Sequence[float] | None = None,
    encoding: str | None = None,
    **unknown: Never,
) -> StabilityReport:
    """Measure the flicker, drift and spike of any method's fused video from a fixed camera, one frame at a time.

    Args:
        visible: a video file, or a directory of numbered frames, as are the next three.
        infrared: the thermal video, at any size and frame rate.
        fused: one frame for each visible frame in the time that both sources cover.
        per_frame: the same frames fused one by one. With it, motion is measured too.
        fps: the frame rate of source directories. By default, their frames pair with the other source's by index.

    The other parameters are those of `fuse_night_video`. Pass the values that `fused` was made with.

    Raises:
        InputError: a video or option is invalid, or a result's size or frame count does not match the sources.
    """
    reject_unknown_keywords(score_video, unknown)
    paths = [fused] if per_frame is None else [fused, per_frame]
    results = [open_video(path, "fused", FPS.default) for path in paths]
    inputs = open_inputs(
        NIGHT,
        [visible, infrared],
        time_offset=time_offset,
        fps=_choose_directory_rate(visible, infrared) if fps is None else fps,
        align=align,
        black_hot=black_hot,
        thermal_range=thermal_range,
        encoding=encoding,
    )
    name = str(results[0].path)
    alignment, size = select_alignment(inputs, results[0], align is None)
    for video in results:
        check_frame_size(video, size)
    scorer = TemporalScorer()
    frame_count = 0
    for planes in _iterate_frames(inputs, alignment, results, size):
        scorer.add_frame(*planes)
        frame_count += 1
    if frame_count < _MIN_FRAME_COUNT:
        raise InputError(f"{name}: has {frame_count} frame; expected at least {_MIN_FRAME_COUNT}")
    scores = scorer.compute_scores()._asdict()
    if per_frame is None:
        del scores["motion"]
    notes = [*inputs.notes, *_describe_undefined_scores(name, scores, frame_count)]
    if alignment is not inputs.alignment:
        notes.append(f"{name}: has the size of the visible video, so it was scored against the unaligned sources")
    return StabilityReport(name, scores, frame_count, tuple(notes))
