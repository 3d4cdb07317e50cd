"""The controls for input options: one table, from which the markup, the parser and the messages are derived."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from fusion.errors import InputError
from fusion.ops.exposure import ENCODINGS
from fusion.sensors.input_options import BAYER_PATTERNS, MOSAIC_KINDS, check_thermal_range

PANEL_TITLE = "Files"


@dataclass(frozen=True)
class OptionControl:
    name: str
    """The keyword of `Task.prepare`."""
    label: str
    widget: Literal["radio", "select", "checkbox", "text"]
    choices: Mapping[str, str] = field(default_factory=dict)
    """The label of each value other than the default. A text control offers these beside its field."""
    placeholder: str = ""
    parse: Callable[[str], Any] = str
    slot: int | None = None
    """The slot whose file the option describes. If None, it applies to one scene only."""
    default_label: str = "Default"
    is_optional: bool = False
    """Whether the control is shown only for the scenes that it applies to."""


def _split_numbers(text: str) -> list[str]:
    return re.split(r"\s*(?:to|[;,\s])\s*", text.replace("°", "").strip())


def _parse_thermal_range(text: str) -> tuple[float, float] | None:
    return check_thermal_range(_split_numbers(text.removesuffix("C")))


def _parse_celsius(text: str) -> str:
    return text.removesuffix("C").rstrip("° ")


def _parse_list(text: str) -> str:
    return ",".join(_split_numbers(text))


def _label_choices(values: Sequence[str]) -> dict[str, str]:
    return {value: value.capitalize() for value in values}


NIGHT_ALIGN = OptionControl("align", "Align", "radio", _label_choices(["auto", "resize"]))
POLARIZATION_ALIGN = OptionControl("align", "Align", "radio", _label_choices(["resize"]))
BLACK_HOT = OptionControl("black_hot", "Black-hot", "checkbox", slot=1)
THERMAL_RANGE = OptionControl(
    "thermal_range", "Thermal range", "text", {}, "Automatic, or such as 15 40", _parse_thermal_range, slot=1
)
EMISSIVITY = OptionControl("emissivity", "Emissivity", "text", {}, "The file's, or 0.01 to 1", slot=1, is_optional=True)
REFLECTED_TEMPERATURE = OptionControl(
    "reflected_temperature",
    "Reflected temperature",
    "text",
    {},
    "The file's, or in °C",
    _parse_celsius,
    slot=1,
    is_optional=True,
)
WHITE_BALANCE = OptionControl(
    "white_balance",
    "White balance",
    "text",
    {"off": "Off"},
    "Or R G B gains, such as 1.8 1 1.5",
    _parse_list,
    slot=0,
    default_label="Auto",
    is_optional=True,
)
ENCODING = OptionControl("encoding", "Encoding", "select", _label_choices(ENCODINGS), slot=0)
# A forced mosaic is not detectable from its pixels, so the option cannot apply to another file.
MOSAIC = OptionControl("mosaic", "Mosaic", "radio", _label_choices(MOSAIC_KINDS[1:]))
MOSAIC_LAYOUT = OptionControl(
    "mosaic_layout", "Mosaic layout", "text", {}, "By rows, such as 90,45,135,0", _parse_list, slot=0
)
BAYER_PATTERN = OptionControl(
    "bayer_pattern", "Bayer pattern", "select", {pattern: pattern for pattern in BAYER_PATTERNS}, slot=0
)
ANGLES = OptionControl("angles", "Angles", "text", {}, "In order, such as 0,60,120", _parse_list, slot=0)


def parse_options(controls: Sequence[OptionControl], values: Mapping[str, str | bool]) -> dict[str, Any]:
    """Convert the values of `controls` to keywords of `Task.prepare`. Other names in `values` are ignored.

    Raises:
        InputError: a value is not one that its control offers. `align` in particular must never be a path.
    """
    options: dict[str, Any] = {}
    for control in controls:
        if not (value := values.get(control.name)):
            continue
        if control.widget in ("radio", "select") and value not in control.choices:
            raise InputError(f"{control.label} must be one of {', '.join(control.choices.values())}, got {value!r}")
        options[control.name] = True if control.widget == "checkbox" else control.parse(str(value))
    return options
