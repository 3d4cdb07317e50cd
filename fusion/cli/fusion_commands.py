"""The `fusion night` and `fusion polar` commands."""

import math
from collections.abc import Sequence
from pathlib import Path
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
    Resize,
    ThermalRange,
    TimeOffset,
    Weights,
    WhiteBalance,
)
from fusion.errors import InputError
from fusion.parameters import AUTOMATIC, Parameter, TaskSpec, ViewSetting, parse_assignments
from fusion.registry import NIGHT, POLARIZATION
from fusion.runtime import configure_process, pause_garbage_collection

_Output = Annotated[str, typer.Option("--output", "-o", metavar="OUT", help="The output image, video or directory.")]
_Assignments = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="NAME=VALUE", help="A loss weight, option or view setting; repeatable."),
]
_Device = Annotated[str, typer.Option(help="cpu, cuda or cuda:N.")]
_View = Annotated[str, typer.Option(metavar="NAME", help="Write this view instead of the fused image.")]
_SavePair = Annotated[
    Path | None, typer.Option("--save-pair", metavar="DIR", help="Also write the two normalized, aligned inputs.")
]
_Fps = Annotated[
    list[float] | None,
    typer.Option(metavar="N", help="Read directories as videos at this frame rate. Pass it twice for two rates."),
]
_TemporalSmoothing = Annotated[
    float | None,
    typer.Option(metavar="0..1", help="Video: how strongly flicker is suppressed. 0 fuses frames independently."),
]


def _create_model_option(task: TaskSpec) -> Any:
    """Return the `--model` option, whose help lists the models of `task`."""
    titles = ", ".join(f"{model.name} ({model.title})" for model in task.models)
    return typer.Option(metavar="|".join(model.name for model in task.models), help=f"The model: {titles}.")


def _format_label_map_models(task: TaskSpec) -> str:
    """Return the `--model` flags with which `task` accepts label maps, such as "--model paper"."""
    return " or ".join(f"--model {model.name}" for model in task.models if model.accepts_label_maps)


def _format_parameter_row(parameter: Parameter) -> str:
    default_and_range = f"{parameter.default:g} ({parameter.low:g} to {parameter.high:g})"
    return f"  {parameter.name:12} {default_and_range:24} {parameter.help}"


def _format_view_setting_rows(setting: ViewSetting) -> str:
    numbers = f"{setting.low:g} to {setting.high:g}" if math.isfinite(setting.high) else "any number"
    default = AUTOMATIC if setting.default is None else setting.default
    values = f"{default} ({', '.join(setting.choices) or numbers})"
    return f"  {setting.name}: {values}\n      For --view {' and '.join(setting.views)}. {setting.help}"


def format_settings_help(task: TaskSpec) -> str:
    """Return the help epilog of `task`: the `--set` parameters of each group of models, and the view settings."""
    model_names_by_table: dict[str, list[str]] = {}
    for model in task.models:
        table = "\n".join(map(_format_parameter_row, model.parameter_specs))
        model_names_by_table.setdefault(table, []).append(model.name)
    paragraphs = [
        f"Defaults and ranges for {' and '.join(model_names)}:\n{table}"
        for table, model_names in model_names_by_table.items()
    ]
    if task.view_settings:
        paragraphs.append("\n".join(["View settings:", *map(_format_view_setting_rows, task.view_settings)]))
    # "\b" disables line wrapping for the paragraph that follows it.
    return "\n\n".join(f"\b\n{paragraph}" for paragraph in paragraphs)


def _fuse_inputs(
    task: TaskSpec,
    inputs: Sequence[Path],
    output: str,
    assignments: list[str] | None,
    view: str,
    input_options: dict[str, Any],
    model_options: dict[str, Any],
    video_options: dict[str, Any],
    labels: Sequence[Path] = (),
    **extra_output_paths: Path | None,
) -> None:
    """Plan and run the jobs of one command. Raise one `InputError` for all the scenes that failed."""
    with pause_garbage_collection():
        import fusion.ops.jit  # noqa: F401  # Numba, which every model needs, creates most of the objects.
        from fusion.batch.executor import NotePrinter
        from fusion.batch.jobs import ExtraOutputs, plan_jobs, record_extra_outputs
        from fusion.batch.runner import run_jobs
        from fusion.cli.video_command import fuse_video_inputs, is_video_command

    configure_process()
    settings = parse_assignments(assignments)
    extra_outputs = ExtraOutputs(**extra_output_paths)
    video_options = {name: value for name, value in video_options.items() if value not in (None, [])}
    if is_video_command(inputs, output, video_options):
        options = input_options | model_options | video_options | {"view": view}
        return fuse_video_inputs(task, inputs, output, labels, extra_outputs, settings, options)
    jobs, discovery = plan_jobs(task, inputs, output, labels, extra_outputs, input_options)
    try:
        job_errors = run_jobs(task, jobs, extra_outputs, settings, view, input_options, model_options)
    finally:
        record_extra_outputs(task, jobs, extra_outputs, inputs)
    NotePrinter().print_notes(discovery.notes)
    if discovery.errors or job_errors:
        raise InputError(*discovery.errors, *job_errors)


def fuse_night_files(
    visible: Annotated[Path, typer.Argument(help="The visible image or video, or a directory of images.")],
    output: _Output,
    infrared: Annotated[
        Path | None, typer.Argument(help="The thermal image or video, or a directory paired by name.")
    ] = None,
    assignments: _Assignments = None,
    model: Annotated[str, _create_model_option(NIGHT)] = NIGHT.default_model.name,
    align: Align = None,
    black_hot: BlackHot = False,
    thermal_range: ThermalRange = None,
    emissivity: Annotated[
        float | None, typer.Option(metavar="0.01..1", help="FLIR: the object's emissivity. Default: the file's.")
    ] = None,
    reflected_temperature: Annotated[
        float | None, typer.Option(metavar="°C", help="FLIR: the reflected temperature. Default: the file's.")
    ] = None,
    encoding: Encoding = None,
    view: _View = "fused",
    time_offset: TimeOffset = None,
    fps: _Fps = None,
    temporal_smoothing: _TemporalSmoothing = None,
    save_transform: Annotated[Path | None, typer.Option(metavar="FILE.json", help="Also write the alignment.")] = None,
    save_pair: _SavePair = None,
    save_temperatures: Annotated[
        Path | None, typer.Option(metavar="FILE.tif|DIR", help="Also write the temperatures in °C as float TIFF.")
    ] = None,
    save_csv: Annotated[
        Path | None,
        typer.Option(metavar="FILE.csv", help="Also write each scene's or frame's minimum, mean and maximum."),
    ] = None,
    weights: Weights = None,
    device: _Device = "cpu",
) -> None:
    """Fuse a low-light visible image or video with a thermal one.

    A single input is a FLIR radiometric JPEG that contains both, or a directory of pairs with modality tags such as
    _vis and _ir. Subdirectories are searched, and mirrored in the output. A radiometric file with no visible image
    gives its heatmap.

    Videos, or directories of numbered frames with --fps, give H.264 (.mp4), lossless video (.mkv) or PNG frames.
    """
    _fuse_inputs(
        NIGHT,
        [visible, infrared] if infrared else [visible],
        output,
        assignments,
        view,
        {"align": align, "black_hot": black_hot, "thermal_range": thermal_range, "encoding": encoding}
        | {"emissivity": emissivity, "reflected_temperature": reflected_temperature},
        {"model": model, "weights": weights, "device": device},
        {"time_offset": time_offset, "fps": fps, "temporal_smoothing": temporal_smoothing},
        pair_directory=save_pair,
        transform_file=save_transform,
        temperatures_path=save_temperatures,
        table_file=save_csv,
    )


def fuse_polarization_files(
    inputs: Annotated[
        list[Path],
        typer.Argument(help="S0 DOLP, three or more angles, a stack, a mosaic, one or two directories, or videos."),
    ],
    output: _Output,
    assignments: _Assignments = None,
    model: Annotated[str, _create_model_option(POLARIZATION)] = POLARIZATION.default_model.name,
    labels: Annotated[
        list[Path] | None,
        typer.Option(
            help=f"A label map of regions for {_format_label_map_models(POLARIZATION)}, or a directory of them."
            " Pass it twice for separate S0 and DoLP maps."
        ),
    ] = None,
    mosaic: Mosaic = "auto",
    mosaic_layout: MosaicLayout = None,
    bayer_pattern: BayerPattern = None,
    angles: Angles = None,
    white_balance: WhiteBalance = "auto",
    align: Resize = None,
    encoding: Encoding = None,
    view: _View = "fused",
    time_offset: TimeOffset = None,
    fps: _Fps = None,
    temporal_smoothing: _TemporalSmoothing = None,
    save_stokes: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also write S0, S1, S2, DoLP and AoLP as float TIFF.")
    ] = None,
    save_pair: _SavePair = None,
    weights: Weights = None,
    device: _Device = "cpu",
) -> None:
    """Fuse intensity (S0) with degree of linear polarization (DoLP).

    Polarizer angles are parsed from the file names. One directory contains one or more scenes; two directories contain
    S0 and DoLP, paired by name. Subdirectories are searched, and mirrored in the output.

    A mosaic video, S0 and DoLP videos, or angle videos give H.264 (.mp4), lossless video (.mkv) or PNG frames. With
    --fps, directories of numbered frames are videos.
    """
    if labels and not POLARIZATION.get_model(model).accepts_label_maps:
        raise InputError(f"--labels requires {_format_label_map_models(POLARIZATION)}, got --model {model}")
    mosaic_options = {"mosaic": mosaic, "mosaic_layout": mosaic_layout, "bayer_pattern": bayer_pattern}
    _fuse_inputs(
        POLARIZATION,
        inputs,
        output,
        assignments,
        view,
        {"align": align, "encoding": encoding, "angles": angles, "white_balance": white_balance, **mosaic_options},
        {"model": model, "weights": weights, "device": device},
        {"time_offset": time_offset, "fps": fps, "temporal_smoothing": temporal_smoothing},
        labels or (),
        pair_directory=save_pair,
        stokes_directory=save_stokes,
    )
