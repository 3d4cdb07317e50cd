"""The `fusion score` commands."""

import shlex
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any

import typer

from fusion.cli.flags import (
    Align,
    Angles,
    BayerPattern,
    BlackHot,
    Encoding,
    Mosaic,
    MosaicLayout,
    ThermalRange,
    TimeOffset,
    WhiteBalance,
)
from fusion.errors import InputError
from fusion.evaluation.detection import DEFAULT_DETECTOR
from fusion.parameters import TaskSpec
from fusion.registry import NIGHT, POLARIZATION, TASKS
from fusion.runtime import configure_process

_TASKS_BY_COMMAND = {task.command: task for task in TASKS}
_AsJson = Annotated[bool, typer.Option("--json", help="Print JSON instead of the table.")]
_AsCsv = Annotated[bool, typer.Option("--csv", help="Print CSV instead of the table.")]


def _check_output_flags(**flags: bool) -> None:
    """Raise `InputError` if more than one of the format `flags` is set."""
    names = [name for name, is_set in flags.items() if is_set]
    if len(names) > 1:
        raise InputError(f"pass --{names[0]} or --{names[1]}, not both")


def _split_names(text: str | None) -> list[str] | None:
    return [name.strip() for name in text.split(",")] if text else None


def _print_report(report: Any, report_formats: ModuleType, as_json: bool, as_csv: bool) -> None:
    """Print `report` with a function of the module `report_formats`."""
    if as_json:
        text = report_formats.format_json(report)
    elif as_csv:
        text = report_formats.format_csv(report)
    else:
        text = report_formats.format_table(report, is_terminal=sys.stdout.isatty())
    print(text, end="")


def _select_task_options(task: TaskSpec, options_by_task: Mapping[TaskSpec, Mapping[str, Any]]) -> dict[str, Any]:
    """Return the options of `task` that are not None. Raise `InputError` if an option of another task is set."""
    for other_task, options in options_by_task.items():
        for name, value in options.items():
            if value is not None and other_task is not task:
                raise InputError(f"--{name.replace('_', '-')} applies only to fusion score {other_task.command}")
    return {name: value for name, value in options_by_task[task].items() if value is not None}


def _suggest_second_directory(task: TaskSpec, pairs: Path, fused: Sequence[Path]) -> str:
    """Return the error line for `pairs` with one modality. The first of several `fused` is taken as the other one."""
    second_directory, *results = fused if len(fused) > 1 else ("DIR", *fused)
    flag = f"--{task.roles[1]}"
    arguments = shlex.join(map(str, [pairs, *results, flag, second_directory]))
    return f"{pairs}: contains no pairs; pass the other modality with {flag}: fusion score {task.command} {arguments}"


def score_fused_images(
    context: typer.Context,
    pairs: Annotated[Path, typer.Argument(help="Any directory that `fusion night` or `fusion polar` accepts.")],
    fused: Annotated[
        list[Path],
        typer.Argument(help="One directory per method, with x.png or x_fused.png for each pair x."),
    ],
    as_json: _AsJson = False,
    as_csv: _AsCsv = False,
    as_markdown: Annotated[bool, typer.Option("--markdown", help="Print the means, with the two best marked.")] = False,
    as_latex: Annotated[bool, typer.Option("--latex", help="Print the same table as LaTeX.")] = False,
    names: Annotated[
        str | None,
        typer.Option(metavar="NAME,...", help="Method names. Default: those of the directories."),
    ] = None,
    figure_path: Annotated[
        Path | None,
        typer.Option("--figure", metavar="OUT.png", help="Draw the methods side by side, with a crop."),
    ] = None,
    figure_pairs: Annotated[
        list[str] | None,
        typer.Option("--figure-pair", metavar="NAME", help="A pair to draw; may repeat. Default: three of them."),
    ] = None,
    zoom: Annotated[
        tuple[int, int, int, int] | None,
        typer.Option(metavar="X Y WIDTH HEIGHT", help="The figure's crop. Default: where the methods differ the most."),
    ] = None,
    metrics: Annotated[
        str | None, typer.Option("--measures", metavar="NAME,...", help="Metric names, such as SCD,VIF. Default: all.")
    ] = None,
    second_directory: Annotated[
        Path | None,
        typer.Option("--infrared", "--dolp", metavar="DIR", help="The second modality, if PAIRS has only the first."),
    ] = None,
    align: Align = None,
    encoding: Encoding = None,
    black_hot: BlackHot = False,
    thermal_range: ThermalRange = None,
    mosaic: Mosaic = "auto",
    mosaic_layout: MosaicLayout = None,
    bayer_pattern: BayerPattern = None,
    angles: Angles = None,
    white_balance: WhiteBalance = "auto",
) -> None:
    """Score one method's fused images per pair, or compare several methods. Pairs are found and read as for fusion."""
    from fusion.evaluation import comparison, formatting
    from fusion.evaluation.directories import ResultDirectories
    from fusion.evaluation.figure import Figure
    from fusion.evaluation.result_files import name_methods
    from fusion.evaluation.scoring import select_metrics
    from fusion.visualization.drawing import Box

    configure_process()
    _check_output_flags(json=as_json, csv=as_csv, markdown=as_markdown, latex=as_latex)
    if (figure_pairs or zoom) and not figure_path:
        raise InputError(f"{'--zoom' if zoom else '--figure-pair'} applies only with --figure")
    task_spec = _TASKS_BY_COMMAND[str(context.info_name)]
    options_by_task: dict[TaskSpec, dict[str, Any]] = {
        NIGHT: {"black_hot": black_hot or None, "thermal_range": thermal_range},
        POLARIZATION: {
            "mosaic": None if mosaic == "auto" else mosaic,
            "mosaic_layout": mosaic_layout,
            "bayer_pattern": bayer_pattern,
            "angles": angles,
            "white_balance": None if white_balance == "auto" else white_balance,
        },
    }
    input_options = {"align": align, "encoding": encoding, **_select_task_options(task_spec, options_by_task)}
    selected_metrics = select_metrics(task_spec, _split_names(metrics))
    directories = [pairs, second_directory] if second_directory else [pairs]
    results = ResultDirectories(task_spec, directories, name_methods(fused, _split_names(names)), input_options)
    figure = figure_path and Figure(results, figure_path, figure_pairs or (), zoom and Box(*zoom))
    scores, error_lines = results.score_scenes(selected_metrics)
    if not scores and results.has_only_one_modality():
        raise InputError(error_lines[0], _suggest_second_directory(task_spec, pairs, fused))
    if scores:
        first_rows = next(iter(scores.values()))
        if as_markdown or as_latex:
            print((comparison.format_markdown if as_markdown else comparison.format_latex)(scores), end="")
        elif len(fused) > 1:
            _print_report(scores, comparison, as_json, as_csv)
        else:
            _print_report(first_rows, formatting, as_json, as_csv)
        if figure:
            try:
                figure.write_file(list(first_rows))
            except InputError as error:
                raise InputError(*dict.fromkeys([*error_lines, *error.args])) from None
    if error_lines:
        raise InputError(*error_lines)


def score_detections(
    labels: Annotated[Path, typer.Argument(help="A directory with one YOLO .txt or Pascal VOC .xml file per image.")],
    images: Annotated[list[Path], typer.Argument(help="Directories with one image per label file, of the same name.")],
    as_json: _AsJson = False,
    as_csv: _AsCsv = False,
    classes: Annotated[
        str | None,
        typer.Option(
            metavar="NAME,...|FILE",
            help="The names of the YOLO class indices. Default: the nearest classes.txt or data.yaml, or person,car.",
        ),
    ] = None,
    detector: Annotated[
        str, typer.Option(metavar="REPO[@REV]|DIR", help="A transformers object detector with safetensors weights.")
    ] = DEFAULT_DETECTOR,
    device: Annotated[str, typer.Option(help="cpu, cuda or cuda:N.")] = "cpu",
) -> None:
    """Score directories of images by the COCO average precision of a pretrained object detector."""
    from fusion.batch.executor import NotePrinter
    from fusion.evaluation.detection import report as report_formats
    from fusion.evaluation.detection.scoring import score_detection

    configure_process()
    _check_output_flags(json=as_json, csv=as_csv)
    report = score_detection(labels, *images, classes=classes, detector=detector, device=device, show_progress=True)
    NotePrinter().print_notes(report.notes)
    _print_report(report, report_formats, as_json, as_csv)


def score_fused_video(
    visible: Annotated[Path, typer.Argument(help="A video file or a directory of numbered frames, as are the others.")],
    infrared: Annotated[Path, typer.Argument(help="The thermal video, at any size and frame rate.")],
    fused: Annotated[Path, typer.Argument(help="The result, preferably lossless.")],
    per_frame: Annotated[
        Path | None, typer.Argument(help="The same frames fused one by one. It adds the motion metric.")
    ] = None,
    as_json: _AsJson = False,
    as_csv: _AsCsv = False,
    time_offset: TimeOffset = None,
    fps: Annotated[
        list[float] | None,
        typer.Option(metavar="N", help="The frame rate of source directories; may repeat. Default: pair by index."),
    ] = None,
    align: Align = None,
    encoding: Encoding = None,
    black_hot: BlackHot = False,
    thermal_range: ThermalRange = None,
) -> None:
    """Score the flicker of any method's fused video from a fixed camera. Sources are paired and read as for fusion."""
    from fusion.batch.executor import NotePrinter
    from fusion.evaluation.video import report as report_formats
    from fusion.evaluation.video.scoring import score_video

    configure_process()
    _check_output_flags(json=as_json, csv=as_csv)
    report = score_video(
        visible,
        infrared,
        fused,
        per_frame,
        time_offset=0.0 if time_offset is None else time_offset,
        fps=fps or None,
        align=align,
        black_hot=black_hot,
        thermal_range=thermal_range,
        encoding=encoding,
    )
    NotePrinter().print_notes(report.notes)
    _print_report(report, report_formats, as_json, as_csv)
