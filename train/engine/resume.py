"""Check that a resumed run has the settings and input files of its checkpoint."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import fields
from itertools import chain
from pathlib import Path
from typing import Any

from fusion.registration.alignment import Alignment
from fusion.registration.selection import resolve_align_option
from train.data.discovery import SceneFiles
from train.data.fingerprint import hash_file_contents, hash_file_listing
from train.engine.checkpoint import Checkpoint
from train.engine.options import TrainingOptions

_CHANGED_INPUT_MESSAGES = {
    **dict.fromkeys(("data", "data_content"), "--data has different files, by name or content"),
    **dict.fromkeys(("labels", "label_content"), "--data has different label maps"),
    "alignment": "--align specifies a different alignment",
}


def fingerprint_alignment(align: str | None) -> list[Any] | None:
    """Return the matrix's rows in the file `align`, followed by any lens distortion. Return None for a keyword."""
    alignment = resolve_align_option(align)
    if not isinstance(alignment, Alignment):
        return None
    rows = alignment.matrix.tolist()
    return [*rows, alignment.distortion] if alignment.distortion else rows


def fingerprint_inputs(
    options: TrainingOptions, scenes: Sequence[SceneFiles], label_maps: Sequence[Path], worker_count: int
) -> dict[str, Any]:
    """Return the entries of `Checkpoint.settings` that identify the input files, hashed by `worker_count` threads."""
    files = list(chain(*scenes))
    return {
        "data": hash_file_listing(files),
        "data_content": hash_file_contents(files, worker_count),
        "labels": hash_file_listing(label_maps),
        "label_content": hash_file_contents(label_maps, worker_count),
        "alignment": fingerprint_alignment(options.input_options["align"]),
        "init": Path(options.init).resolve().name if options.init and os.path.isdir(options.init) else options.init,
    }


def list_resume_conflicts(
    checkpoint: Checkpoint, settings: Mapping[str, Any], options: TrainingOptions, step_count: int
) -> list[str]:
    """Return one message for each reason why `checkpoint` cannot resume with `settings` for `step_count` steps."""
    # An input option that is newer than the checkpoint had its default value.
    defaults = {field.name: field.default for field in fields(options) if field.name in options.input_options}
    conflicts = [
        _CHANGED_INPUT_MESSAGES.get(name, f"{name} was {stored_value!r} and is {settings.get(name)!r}")
        for name, stored_value in (defaults | checkpoint.settings).items()
        if settings.get(name) != stored_value
    ]
    if options.init and "init" not in checkpoint.record:
        conflicts.append("the run started without --init")
    if step_count < checkpoint.step:
        conflicts.append(f"{checkpoint.step} steps are complete, which is more than --steps {step_count}")
    return list(dict.fromkeys(conflicts))
