"""Render a video in a worker thread, with progress, limits and cancellation."""

import itertools
import threading
import time
from collections.abc import Generator
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from pathlib import Path
from typing import NamedTuple

from fusion.batch.executor import wrap_memory_errors
from fusion.errors import InputError
from fusion.ui.request import FusionRequest
from fusion.ui.service import FusionService
from fusion.ui.store import create_scratch_directory, publish_by_moving
from fusion.ui.video_inputs import open_timeline
from fusion.ui.video_limits import RenderBudget
from fusion.video.pipeline import VideoReport

_PROGRESS_INTERVAL_SECONDS = 0.3


class RenderProgress(NamedTuple):
    """The state of a render that has not ended."""

    text: str
    fraction: float = 0.0


class RenderResult(NamedTuple):
    """A published video."""

    path: Path
    report: VideoReport


class _Render:
    def __init__(self, service: FusionService, request: FusionRequest, view: str) -> None:
        assert request.video
        self._service = service
        self._request = request
        self._video = request.video
        self._view = view
        self.progress = RenderProgress("Starting…")
        self.cancellation = threading.Event()

    def _check_cancellation(self) -> None:
        if self.cancellation.is_set():
            raise CancelledError

    def _report_waiting(self) -> None:
        self._check_cancellation()
        self.progress = RenderProgress("Waiting for other renders to finish…")

    def run(self) -> RenderResult:
        service = self._service
        request = self._request
        budget = RenderBudget(open_timeline(service.task, request.files, self._video.time_offset), service.model_spec)
        budget.check_duration()
        with service.limiters.video.acquire_slot(self._report_waiting), create_scratch_directory() as directory:
            self._check_cancellation()
            self.progress = RenderProgress("Analyzing the videos…")
            start_time = time.monotonic()
            frame_counts = itertools.count(1)

            def report_frame(completed_seconds: float, total_seconds: float) -> None:
                self._check_cancellation()
                budget.check_progress(next(frame_counts), start_time)
                text = f"Rendering: {completed_seconds:.1f} of {total_seconds:.1f} s."
                self.progress = RenderProgress(text, completed_seconds / total_seconds)

            # `view` is not yet validated, so it cannot be part of this path.
            output = directory / "output.mp4"
            try:
                report = service.save_video(request, self._view, output, report_frame)
            except InputError as error:
                raise InputError(str(error).replace(str(output), "The rendered video")) from error
            return RenderResult(publish_by_moving(output, request.get_output_name(self._view, ".mp4")), report)


def render_video(
    service: FusionService, request: FusionRequest, view: str
) -> Generator[RenderProgress | RenderResult, None, None]:
    """Yield the progress at regular intervals, and then the result. Closing the generator cancels, and leaves no file.

    Raises:
        InputError: an input or a setting is invalid, a limit is exceeded, or the queue of renders is full.
    """
    render = _Render(service, request, view)
    executor = ThreadPoolExecutor(1)
    future = executor.submit(render.run)
    executor.shutdown(wait=False)
    try:
        while not wait([future], _PROGRESS_INTERVAL_SECONDS).done:
            yield render.progress
        with wrap_memory_errors(file.path for file in request.files):
            result = future.result()
        yield result
    finally:
        render.cancellation.set()
