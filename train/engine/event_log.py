"""A run's TensorBoard log.

`SummaryWriter` writes on a thread of its own, which prints a traceback when the disk is full, and then raises in one
rank alone. Here events are buffered, and the training loop writes them where a failure propagates to all ranks.
"""

import io
import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.summary.writer.record_writer import RecordWriter
from torch.utils.tensorboard import summary

from fusion.errors import InputError


class EventLog:
    """A new event file. Only `flush` writes to disk."""

    def __init__(self, directory: Path, hyperparameters: Mapping[str, Any], first_step: int, enabled: bool) -> None:
        """Buffer the file header.

        Args:
            directory: Where the event file is created.
            hyperparameters: The values for TensorBoard's HParams tab.
            first_step: TensorBoard discards the events of older files from this step on.
            enabled: If false, nothing is buffered or written.
        """
        self._path = directory / f"events.out.tfevents.{time.time():.6f}.{os.getpid()}"
        self._enabled = enabled
        self._buffer = io.BytesIO()
        self._add_event(first_step, file_version="brain.Event:2")
        self._add_event(first_step, session_log=SessionLog(status=SessionLog.START))
        for hyperparameter_summary in summary.hparams(dict(hyperparameters), {}):
            self._add_event(first_step, summary=hyperparameter_summary)

    def _add_event(self, step: int, **content: Any) -> None:
        if self._enabled:
            RecordWriter(self._buffer).write(Event(wall_time=time.time(), step=step, **content).SerializeToString())

    def add_scalars(self, values: Mapping[str, float], step: int) -> None:
        """Buffer `values`, by tag."""
        for tag, value in values.items():
            self._add_event(step, summary=summary.scalar(tag, value))

    def add_image(self, tag: str, image: np.ndarray, step: int) -> None:
        """Buffer an H x W uint8 `image`."""
        self._add_event(step, summary=summary.image(tag, image, dataformats="HW"))

    def flush(self) -> None:
        """Append the buffered events to the file, or raise InputError."""
        records = self._buffer.getvalue()
        if not records:
            return
        self._buffer = io.BytesIO()
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with self._path.open("ab") as file:
                file.write(records)
        except OSError as error:
            raise InputError(f"{self._path}: cannot be written ({error.strerror})") from error
