"""Fuse a batch of scenes with the page's current settings into one zip archive."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from fusion.batch import find_task_scenes, resolve_scene_inputs
from fusion.batch.executor import iterate_outcomes, wrap_memory_errors
from fusion.batch.jobs import plan_directory_outputs
from fusion.errors import InputError
from fusion.io.directory_tree import list_directory
from fusion.tasks.night.scenes import NightScene
from fusion.tasks.night.thermal_table import ThermalRow, encode_thermal_table, summarize_scene
from fusion.text import escape_control_characters
from fusion.ui.batch_inputs import Layout, write_layout
from fusion.ui.limiter import ServerBusyError
from fusion.ui.messages import Translations, create_translator
from fusion.ui.request import FusionRequest
from fusion.ui.service import FusionService
from fusion.ui.store import create_scratch_directory, publish_directory

MAX_SCENES = 200
MAX_RESULT_BYTES = 1_000_000_000
REPORT_FILE = "report.txt"
TABLE_FILE = "thermal.csv"


class BatchOutputs(NamedTuple):
    view: str
    has_table: bool
    """Whether to add the CSV of each night scene's thermal statistics."""


class BatchResult(NamedTuple):
    summary: str
    archive: Path


def _skip_wrapper_directories(directory: Path) -> Path:
    """Return the first descendant of `directory` with files or several subdirectories: the root of scene names."""
    files, subdirectories = list_directory(directory)
    return _skip_wrapper_directories(subdirectories[0]) if not files and len(subdirectories) == 1 else directory


def _write_inputs(layouts: Sequence[Layout], roles: Sequence[str], root: Path) -> tuple[list[Path], dict[str, str]]:
    """Return the directory of each list that has files, and the user's name for each server path or its prefix."""
    if all(layouts):
        directories = [root / role for role in roles]
        names = {f"{root}{os.sep}": ""}
    else:
        layouts = list(filter(None, layouts))
        directories = [root / "fused"]  # An unnamed scene has its directory's name.
        names = {f"{directories[0]}{os.sep}": "", str(directories[0]): "the batch"}
    for layout, directory in zip(layouts, directories, strict=True):
        write_layout(layout, directory)
        for relative_path in layout:
            for path in relative_path, *relative_path.parents[:-1]:
                names[str(directory / path)] = str(directory.name / path if len(directories) > 1 else path)
    return list(map(_skip_wrapper_directories, directories)), names


def fuse_batch(
    service: FusionService,
    layouts: Sequence[Layout],
    template: FusionRequest,
    outputs: BatchOutputs,
    flag_names: Translations,
) -> Iterator[str | BatchResult]:
    """Yield a line of progress before each scene in `layouts`, and then the result. Closing the generator cancels.

    Args:
        service: the model.
        layouts: the files of the two lists. If both have files, each is one source; otherwise any layout is accepted.
        template: the input options and the settings of every scene.
        outputs: what the zip contains.
        flag_names: the control's name for each flag, for the report.

    Raises:
        InputError: no scene could be fused.
    """
    if not any(layouts):
        raise InputError("The batch has 0 files; add at least 1 file")
    task = service.task
    with service.limiters.batch.acquire_slot(), create_scratch_directory() as scratch:
        yield "Finding the scenes…"
        output_directory = scratch / "results"
        directories, file_names = _write_inputs(layouts, task.roles, scratch / "inputs")
        translate = create_translator(flag_names, file_names | {f"{output_directory}{os.sep}": ""})
        try:
            discovery = find_task_scenes(task, directories, template.options)
            if len(discovery.scenes) > MAX_SCENES:
                raise InputError(
                    f"Scene count must be at most {MAX_SCENES}, got {len(discovery.scenes)}. Use the command line"
                )
            jobs = plan_directory_outputs(discovery.scenes, output_directory)
            scene_inputs = resolve_scene_inputs(task, [job.files for job in jobs], template.options)
        except InputError as error:
            raise InputError(translate(error)) from error

        errors = list(discovery.errors)
        notes = list(discovery.notes)
        result_sizes: list[int] = []
        table_rows: list[ThermalRow] = []

        def fuse_job(index: int) -> None:
            job = jobs[index]
            if sum(result_sizes) > MAX_RESULT_BYTES:
                raise InputError(f"{job.files[0]}: skipped; the zip exceeds the limit of {MAX_RESULT_BYTES / 1e9:g} GB")
            try:
                with wrap_memory_errors(job.files):
                    scene = service.save_full_size(*scene_inputs[index], template.settings, job.output, outputs.view)
                    if outputs.has_table and isinstance(scene, NightScene):
                        table_rows.append(summarize_scene(job.name, scene))
                    notes.extend(scene.notes)
            except ServerBusyError as error:
                raise InputError(f"{job.files[0]}: skipped; the server's request queue is full") from error
            result_sizes.append(job.output.stat().st_size)

        outcomes = iterate_outcomes(fuse_job, range(len(jobs)), worker_count=1)
        for number in range(1, len(jobs) + 1):
            yield f"Fusing {number} of {len(jobs)}…"
            errors += next(outcomes).error_lines

        report_lines = [translate(escape_control_characters(line)) for line in dict.fromkeys(errors + notes)]
        if not result_sizes:
            raise InputError(report_lines[0] if report_lines else "The batch has 0 scenes; expected at least 1")
        summary = f"Fused {len(result_sizes)}{f', and skipped {len(errors)}' if errors else ''}."
        if table_rows:
            (output_directory / TABLE_FILE).write_bytes(encode_thermal_table(table_rows))
        if report_lines:
            (output_directory / REPORT_FILE).write_text("\n".join(report_lines) + "\n", encoding="utf-8")
            summary += f" See {REPORT_FILE} in the zip."
        yield BatchResult(summary, publish_directory("fused", output_directory))
