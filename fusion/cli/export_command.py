"""The `fusion export` command."""

import re
from pathlib import Path
from typing import Annotated

import typer

from fusion.cli.flags import Weights
from fusion.errors import InputError
from fusion.parameters import parse_assignments
from fusion.registry import TASKS
from fusion.runtime import configure_process


def parse_size(text: str) -> tuple[int, int]:
    """Return the width and height in `text`, such as "640x480"."""
    if not (match := re.fullmatch(r"(\d{1,9})x(\d{1,9})", text)):
        raise InputError(f"a size must have the form WIDTHxHEIGHT, got {text!r}")
    return int(match[1]), int(match[2])


def export_model(
    task: Annotated[str, typer.Argument(metavar="|".join(task.command for task in TASKS), show_default=False)],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="MODEL.onnx", help="The file to write.")],
    model: Annotated[str, typer.Option(metavar="fast|quality")] = "fast",
    weights: Weights = None,
    size: Annotated[
        str | None, typer.Option(metavar="WxH", help="Fix the image size, and the batch size at 1. Default: dynamic.")
    ] = None,
    statistics: Annotated[
        bool, typer.Option("--statistics", help="Make the frame statistics an input and an output, for video.")
    ] = False,
    assignments: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="Fix brightness, remove_cast or denoise; repeatable."),
    ] = None,
) -> None:
    """Write a model as one ONNX file: uint8 images and loss weights in, the uint8 fused image out."""
    fixed_size = None if size is None else parse_size(size)
    options = parse_assignments(assignments)
    configure_process()
    from fusion.export.api import export_onnx

    error = export_onnx(
        task, output, model=model, weights=weights, size=fixed_size, statistics=statistics, options=options
    )
    print(f"Wrote {output}. In ONNX Runtime it is within {error:.2f} gray levels of PyTorch, on average")
