"""The command-line options that all training scripts accept."""

import inspect
import os
import re
import shlex
import sys
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from fusion.cli import flags
from fusion.errors import InputError
from fusion.runtime import configure_process
from train.engine.schedule import Schedule

ShortFlag = Annotated[bool, Option("--short", help="Use a schedule for a CPU instead of the paper's.")]
SaveEveryFlag = Annotated[int | None, Option(min=1, help="Steps between checkpoints. Default: 100 to 500.")]
SetFlag = Annotated[
    list[str] | None, Option("--set", metavar="NAME=VALUE", help="Set a loss weight; 0 disables its term. Repeatable.")
]


@dataclass(frozen=True)
class TrainingOptions:
    """Each field is a flag of every script. A subclass adds the input options of its task."""

    data: Annotated[Path, Option(help="A data set, or a directory of data sets.")]
    output: Annotated[Path, Option(help="The directory for weights, checkpoints, sample images and TensorBoard logs.")]
    steps: Annotated[int | None, Option(min=1, help="Optimizer steps per stage.")] = None
    batch_size: Annotated[int | None, Option(min=1, help="Crops per batch, in each process.")] = None
    accumulate: Annotated[
        int | None, Option("--accumulate", "--gradient-accumulation-steps", min=1, help="Batches per step. Default: 1.")
    ] = None
    crop: Annotated[int | None, Option(min=32, max=1024, help="Crop size; rounded down to a multiple of 8.")] = None
    learning_rate: Annotated[float | None, Option(min=0, help="The peak of a warm-up and a linear decay to 0.")] = None
    seed: Annotated[int | None, Option(min=0, max=2**32, help="The random seed. Default: 0.")] = None
    init: Annotated[str | None, Option(metavar="bundled|DIR|REPO[@REV]", help="Fine-tune these weights.")] = None
    resume: Annotated[bool, Option("--resume", help="Resume from the checkpoint in --output, if one exists.")] = False
    save_every: SaveEveryFlag = None
    workers: Annotated[int | None, Option(min=1, help="Data loading processes, for each rank.")] = None
    push_to_hub: Annotated[str | None, Option(metavar="REPO", help="Upload the final weights and a model card.")] = None
    public: flags.Public = False
    data_terms: Annotated[
        str | None, Option(metavar="TEXT", help="The attribution and license terms of --data, for the model card.")
    ] = None

    def override_schedule(self, schedule: Schedule) -> Schedule:
        """Return `schedule` with each field replaced by the flag of the same name, if that was given."""
        overrides = {name: getattr(self, name) for name in vars(schedule)}
        return replace(schedule, **{name: value for name, value in overrides.items() if value is not None})

    @property
    def input_options(self) -> dict[str, Any]:
        """The fields that the subclass adds, as keywords for `Recipe.load_scene`."""
        return {field.name: getattr(self, field.name) for field in fields(self)[len(fields(TrainingOptions)) :]}


@dataclass(frozen=True)
class NightInputOptions:
    """The input options of `fusion night`."""

    align: flags.Align = None
    black_hot: flags.BlackHot = False
    thermal_range: flags.ThermalRange = None
    encoding: flags.Encoding = None


@dataclass(frozen=True)
class PolarizationInputOptions:
    """The input options of `fusion polar`."""

    align: flags.Resize = None
    mosaic: flags.Mosaic = "auto"
    encoding: flags.Encoding = None
    mosaic_layout: flags.MosaicLayout = None
    bayer_pattern: flags.BayerPattern = None
    angles: flags.Angles = None


@dataclass(frozen=True)
class NightOptions(NightInputOptions, TrainingOptions):
    """The options of a night model's script."""


@dataclass(frozen=True)
class PolarizationOptions(PolarizationInputOptions, TrainingOptions):
    """The options of a polarization model's script."""


def select_input_options(options: object, task: str) -> dict[str, Any]:
    """Return the input options of `--task` from `options`, which has those of both tasks.

    Raise `InputError` if an option of only the other task was given.
    """
    night_fields, polarization_fields = fields(NightInputOptions), fields(PolarizationInputOptions)
    names = [field.name for field in (night_fields if task == "night" else polarization_fields)]
    for field in night_fields + polarization_fields:
        if field.name not in names and getattr(options, field.name) != field.default:
            raise InputError(f"--{field.name.replace('_', '-')} does not apply to --task {task}")
    return {name: getattr(options, name) for name in names}


def redact_path(argument: str) -> str:
    """Return the base name of `argument` if it is absolute or starts with `~` or `..`, since configs are published."""
    return Path(argument).name if os.path.isabs(argument) or argument.startswith(("~", "..")) else argument


def format_command_line(module_name: str) -> str:
    """Return the command that launches `module_name` with this process's arguments, with paths redacted."""
    arguments = []
    for argument in sys.argv[1:]:
        arguments += argument.split("=", 1) if re.match("--.*=", argument) else [argument]
    return shlex.join(["accelerate", "launch", "-m", module_name, *map(redact_path, arguments)])


def run_command(main: Callable[..., None]) -> None:
    """Parse the command line, call `main`, and exit.

    The first parameter of `main` is annotated with a dataclass whose fields are flags, as are its other parameters.
    """
    options_parameter, *script_parameters = inspect.signature(main).parameters.values()
    options_class = options_parameter.annotation
    common_parameters = inspect.signature(options_class).parameters

    def call_main(**arguments: Any) -> None:
        configure_process()
        options = options_class(**{name: arguments.pop(name) for name in common_parameters})
        main(options, **arguments)

    call_main.__doc__ = main.__doc__
    call_main.__signature__ = inspect.Signature([*common_parameters.values(), *script_parameters])  # type: ignore[attr-defined]
    application = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    application.command()(call_main)
    with flags.exit_on_input_error():
        application()
