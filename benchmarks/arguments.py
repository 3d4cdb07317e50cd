"""Parse the command-line arguments that the benchmarks share."""

import re

import typer

from benchmarks.processes import Size
from fusion.parameters import ModelSpec
from fusion.registry import MODELS


def parse_size(text: str) -> Size:
    """Return the width and height in `text`, such as "640x480"."""
    if not (match := re.fullmatch(r"(\d+)x(\d+)", text)):
        raise typer.BadParameter(f"a size must have the form WIDTHxHEIGHT, got {text!r}")
    return int(match[1]), int(match[2])


def parse_model(key: str) -> ModelSpec:
    """Return the model with `key`, such as "night-fast"."""
    if key not in MODELS:
        raise typer.BadParameter(f"--model must be one of {', '.join(MODELS)}, got {key!r}")
    return MODELS[key]
