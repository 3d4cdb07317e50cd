"""The files of one run, which trains on one input with one seed."""

import io
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from torch import nn

from fusion.errors import InputError
from fusion.hub.serialization import to_arrays, write_tensors
from fusion.io.limits import read_bytes, wrap_decode_errors
from fusion.io.writing import PARTIAL_FILE_PATTERN, write_bytes
from train.engine.checkpoint import Checkpoint
from train.engine.schedule import Schedule


class PredictionExample(NamedTuple):
    """One test scene of the figure."""

    image: np.ndarray
    labels: np.ndarray
    predictions: np.ndarray


@dataclass(frozen=True)
class RunResult:
    """The outcome of a finished run. The file stores these field names."""

    settings: dict[str, Any]
    confusion_matrix: list[list[int]]
    """Of the test scenes, after the last step."""


@dataclass(frozen=True)
class Run:
    """A run has a checkpoint until it is finished, and then a result."""

    directory: Path
    schedule: Schedule
    settings: dict[str, Any]
    """The values that must not change on resume. The keys of digests end in `_digest`."""

    @property
    def checkpoint_path(self) -> Path:
        return self.directory / "state.safetensors"

    @property
    def _result_path(self) -> Path:
        return self.directory / "result.json"

    @property
    def _examples_path(self) -> Path:
        return self.directory / "examples.npz"

    def is_finished(self) -> bool:
        """Return whether the run has a result."""
        return self._result_path.exists()

    def load_checkpoint(self) -> Checkpoint | None:
        """Return the checkpoint, if there is one."""
        return Checkpoint.load(self.checkpoint_path) if self.checkpoint_path.exists() else None

    def read_result(self) -> RunResult:
        """Return the result of a finished run."""
        data = read_bytes(self._result_path)
        with wrap_decode_errors(self._result_path, "is corrupt; delete its directory to repeat the run"):
            return RunResult(**json.loads(data))

    def read_examples(self) -> list[PredictionExample]:
        """Return the examples of a finished run."""
        data = read_bytes(self._examples_path)
        with wrap_decode_errors(self._examples_path, "is corrupt; delete its directory to repeat the run"):
            arrays = list(np.load(io.BytesIO(data)).values())
        field_count = len(PredictionExample._fields)
        return [PredictionExample(*arrays[start : start + field_count]) for start in range(0, len(arrays), field_count)]

    def check_stored_state(self, resume: bool) -> None:
        """Raise `InputError` if the directory has a result or a checkpoint, unless `resume` can keep it."""
        stored = self.read_result() if self.is_finished() else self.load_checkpoint()
        if not stored:
            return
        if not resume:
            raise InputError(
                f"{self.directory}: already contains a run. Add --resume to keep it, or choose another --output"
            )
        conflicts = [
            f"--{name.removesuffix('_digest')} has different contents"
            if name.endswith("_digest")
            else f"{name} was {stored.settings.get(name)!r} and is {value!r}"
            for name, value in self.settings.items()
            if stored.settings.get(name) != value
        ]
        if conflicts:
            raise InputError(f"{self.directory}: cannot resume with different settings: {'; '.join(conflicts)}")

    def save_result(
        self, network: nn.Module, confusion_matrix: np.ndarray, examples: Sequence[PredictionExample]
    ) -> None:
        """Finish the run: write its weights, examples and result, and delete its checkpoint and partial writes."""
        write_tensors(self.directory / "network.safetensors", to_arrays(network.state_dict()))
        buffer = io.BytesIO()
        np.savez_compressed(buffer, *(array for example in examples for array in example))
        write_bytes(self._examples_path, buffer.getvalue(), durable=True)
        result = RunResult(self.settings, confusion_matrix.tolist())
        write_bytes(self._result_path, json.dumps(asdict(result)).encode(), durable=True)
        for path in [self.checkpoint_path, *self.directory.glob(PARTIAL_FILE_PATTERN)]:
            path.unlink(missing_ok=True)
