"""Fuse the jobs of a command, and write their outputs."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fusion import hub
from fusion.batch.executor import NotePrinter, process_items, wrap_memory_errors
from fusion.batch.jobs import ExtraOutputs, Job
from fusion.batch.scene_inputs import resolve_scene_inputs
from fusion.errors import InputError
from fusion.io.writing import write_bytes
from fusion.parameters import TaskSpec, resolve_settings
from fusion.tasks.night.thermal_table import ThermalRow, encode_thermal_table, summarize_scene

if TYPE_CHECKING:
    from fusion.tasks.result import Result


def _write_outputs(job: Job, result: "Result", view: str, extra_outputs: ExtraOutputs) -> None:
    try:
        result.get_view(view)
    except InputError as error:
        raise InputError(f"{job.files[0]}: {error.args[0]}", *error.args[1:]) from error
    if extra_outputs.stokes_directory:
        result.scene.save_stokes(extra_outputs.stokes_directory, job.name)
    if extra_outputs.transform_file and not result.scene.has_visible_image:
        raise InputError(f"{job.files[0]}: has no visible image; --save-transform requires one")
    if temperatures_path := extra_outputs.get_temperatures_path(job.name):
        result.scene.save_temperatures(temperatures_path)
    if extra_outputs.pair_directory:
        result.scene.save_pair(extra_outputs.pair_directory, job.name)
    result.save(job.output, view)


def _save_shared_alignment(path: Path, alignments: Sequence[bytes], note_printer: NotePrinter) -> None:
    """Write the majority of `alignments`, one JSON document per frame, to `path`. Raise `InputError` if none exists."""
    [(alignment, frame_count)] = Counter(alignments).most_common(1)
    if 2 * frame_count <= len(alignments):
        raise InputError(
            f"{path}: was not written: the most common alignment applies to {frame_count} of {len(alignments)} frames;"
            " expected more than half. Save the alignment of one pair"
        )
    write_bytes(path, alignment)
    if frame_count < len(alignments):
        note_printer.print_notes([f"{path}: contains the alignment of {frame_count} of the {len(alignments)} frames"])


def run_jobs(
    task: TaskSpec,
    jobs: Sequence[Job],
    extra_outputs: ExtraOutputs,
    settings: Mapping[str, str],
    view: str,
    input_options: Mapping[str, Any],
    model_options: Mapping[str, Any],
) -> list[str]:
    """Run `jobs`, continue after input errors, and print each distinct note once.

    Args:
        task: the task of the jobs.
        jobs: from `plan_jobs`.
        extra_outputs: the destinations of the additional outputs.
        settings: the unparsed values of loss weights, options and view settings, by name.
        view: the name of the view to write for each result.
        input_options: the input options of `TaskSpec.prepare_scene`.
        model_options: `model`, `weights` and `device`.

    Returns:
        The error lines of the jobs that failed.
    """
    # Load the weights and validate the settings first, so that an error common to all jobs is reported once.
    model = task.get_model(model_options["model"])
    network = hub.load_inference_network(model, model_options["weights"], model_options["device"])
    parameters = (*network.parameter_specs, *model.options, *task.view_settings)
    fuse_options = task.split_settings(resolve_settings(parameters, settings))
    scene_inputs = resolve_scene_inputs(task, [job.files for job in jobs], input_options)
    note_printer = NotePrinter()
    alignments = []
    table_rows: dict[int, ThermalRow] = {}

    def run_job(index: int) -> None:
        job = jobs[index]
        files, options = scene_inputs[index]
        labels = {"labels": job.labels} if job.labels else {}
        with wrap_memory_errors(job.files):
            result = task.prepare_scene(*files, **options, **model_options, **labels).fuse(**fuse_options)
            if extra_outputs.table_file:
                table_rows[index] = summarize_scene(job.name, result.scene)
            _write_outputs(job, result, view, extra_outputs)
        if extra_outputs.transform_file and result.scene.alignment:
            alignments.append(result.scene.alignment.to_json())
        note_printer.print_notes(result.notes)

    error_lines = process_items(run_job, range(len(jobs)))
    try:
        if extra_outputs.table_file and table_rows:
            write_bytes(extra_outputs.table_file, encode_thermal_table(map(table_rows.__getitem__, sorted(table_rows))))
        if extra_outputs.transform_file and alignments:
            _save_shared_alignment(extra_outputs.transform_file, alignments, note_printer)
    except InputError as error:
        error_lines += error.args
    return error_lines
