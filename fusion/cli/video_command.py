"""Run `fusion night` and `fusion polar` on videos."""

import contextlib
import os
import signal
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from tqdm import tqdm

from fusion.batch.executor import NotePrinter, wrap_memory_errors
from fusion.batch.jobs import ExtraOutputs
from fusion.errors import InputError
from fusion.io.video_containers import VIDEO_SUFFIXES, is_video_file
from fusion.parameters import TaskSpec
from fusion.runtime import pause_garbage_collection

_BAR_FORMAT = "{l_bar}{bar}| {n:.1f}/{total:.1f} s of video [{elapsed}<{remaining}]"
_TERMINATION_SIGNALS = [each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP")]


def is_video_command(inputs: Sequence[Path], output: str, video_options: Mapping[str, object]) -> bool:
    """Return whether a command fuses videos. Raise `InputError` if it fuses images but has `video_options`."""
    has_video_output = output.lower().endswith(VIDEO_SUFFIXES) and not os.path.isdir(output)
    if has_video_output or "fps" in video_options or any(map(is_video_file, inputs)):
        return True
    if video_options and all(map(os.path.exists, inputs)):
        flag = next(iter(video_options)).replace("_", "-")
        raise InputError(f"--{flag} requires videos, or directories of frames with --fps")
    return False


@contextlib.contextmanager
def _exit_on_termination_signals() -> Iterator[None]:
    """Turn SIGTERM and SIGHUP into `SystemExit`, so that the temporary output is removed. Ignored ones stay ignored."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    signals = [each for each in _TERMINATION_SIGNALS if is_main_thread and signal.getsignal(each) is signal.SIG_DFL]
    for each in signals:
        signal.signal(each, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        for each in signals:
            signal.signal(each, signal.SIG_DFL)


def fuse_video_inputs(
    task: TaskSpec,
    inputs: Sequence[Path],
    output: str,
    labels: Sequence[Path],
    extra_outputs: ExtraOutputs,
    settings: Mapping[str, Any],
    options: Mapping[str, Any],
) -> None:
    """Fuse the videos `inputs`, with a progress bar on a terminal, and print the notes.

    Args:
        task: the task of the command.
        inputs: video files or directories of frames.
        output: the output file or directory.
        labels: the label maps that apply to every frame.
        extra_outputs: the destinations of the additional outputs.
        settings: the unparsed values of loss weights, options and view settings, by name.
        options: the other keywords of `TaskSpec.fuse_video`.
    """
    with pause_garbage_collection():  # These import PyAV, which image commands do not need.
        import fusion.video.api  # noqa: F401
        from fusion.video.frame_outputs import check_output_file

    destinations = {
        "save_pair": extra_outputs.pair_directory,
        "save_stokes": extra_outputs.stokes_directory,
        "save_temperatures": extra_outputs.temperatures_path,
        "save_csv": extra_outputs.table_file,
    }
    frame_outputs = {keyword: path for keyword, path in destinations.items() if path}
    if transform_file := extra_outputs.transform_file:
        check_output_file(transform_file, [*inputs, options["align"]], [Path(output), *frame_outputs.values()])
    extra_outputs.check_transform_suffix()
    keywords = {**options, **task.split_settings(settings), **({"labels": list(labels)} if labels else {})}
    with (
        _exit_on_termination_signals(),
        wrap_memory_errors(inputs),
        tqdm(total=1, bar_format=_BAR_FORMAT, disable=None, delay=0.1) as bar,
    ):

        def update_bar(completed_seconds: float, total_seconds: float) -> None:
            bar.total = total_seconds
            bar.n = completed_seconds  # A sum of increments could exceed the total, by rounding.
            bar.update(0)

        report = task.fuse_video(inputs, output, progress=update_bar, **frame_outputs, **keywords)
    NotePrinter().print_notes(report.notes)
    if transform_file:
        if report.alignment is None:
            raise InputError(f"{transform_file}: was not written: {inputs[0]} has no visible image to align with")
        report.alignment.save(transform_file)
