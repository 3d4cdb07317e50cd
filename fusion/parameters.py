"""Parameters, models and tasks as data, from which the sliders, `--set`, training and model cards derive."""

import math
import os
import reprlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from fusion.errors import InputError

_WEIGHT_RANGE_FACTOR = 16
"""Models are trained on every loss weight within this factor of its default."""
AUTOMATIC = "auto"
"""The text for None as the value of a view setting."""


def parse_number(name: str, value: Any, low: float, high: float) -> float:
    """Return `value`, the setting `name`, as a finite float from `low` to `high`, or raise `InputError`."""
    expected = f"between {low:g} and {high:g}" if math.isfinite(high - low) else "finite"
    try:
        number = float(value)
    except OverflowError:
        raise InputError(f"{name} must be {expected}, got a value that overflows a float") from None
    except (TypeError, ValueError, RuntimeError):  # PyTorch raises RuntimeError for a tensor of several values.
        description = reprlib.repr(value) if isinstance(value, str | None) else f"type {type(value).__name__}"
        raise InputError(f"{name} must be a number, got {description}") from None
    if not (low <= number <= high and -math.inf < number < math.inf):  # torch.compile cannot trace `math.isfinite`.
        raise InputError(f"{name} must be {expected}, got {number:g}")
    return number


@dataclass(frozen=True)
class Parameter:
    """A user-settable numeric parameter and its valid range."""

    name: str
    label: str
    help: str
    default: float
    low: float
    high: float
    symbol: str = ""
    """The paper's symbol, if it has one."""
    is_switch: bool = False
    """Whether the only valid values are 0 and 1."""

    def validate_value(self, value: float | str) -> float:
        """Return `value` as a float, or raise `InputError` if it is outside the range."""
        number = parse_number(self.name, value, self.low, self.high)
        if self.is_switch and number not in (0, 1):
            raise InputError(f"{self.name} must be 0 or 1, got {number:g}")
        return number


@dataclass(frozen=True)
class ViewSetting:
    """A number or choice that changes how views are rendered, and not the fused image."""

    name: str
    label: str
    help: str
    views: tuple[str, ...]
    """The names of the views whose factories take this setting as a keyword."""
    default: float | str | None = None
    """None is automatic: the view derives the value from the scene."""
    choices: tuple[str, ...] = ()
    """The valid values. Without any, the setting is a number from `low` to `high`."""
    low: float = -math.inf
    high: float = math.inf
    """Both limits are infinite for a number in the unit of the scene's thermal values."""

    def validate_value(self, value: float | str | None) -> float | str | None:
        """Return the choice or float that `value` is, or `default` for None. Raise `InputError` if it is invalid."""
        if value is None or (self.default is None and isinstance(value, str) and value == AUTOMATIC):
            return self.default
        if not self.choices:
            return parse_number(self.name, value, self.low, self.high)
        if not isinstance(value, str) or value not in self.choices:
            raise InputError(f"unknown {self.name} {reprlib.repr(value)}; choose from {', '.join(self.choices)}")
        return value


@dataclass(frozen=True, eq=False)
class ModelSpec:
    """The specification of a model. Code is referenced by "module:attribute" paths, for lazy import."""

    task_name: str
    name: str
    """The value of `model=` and `--model`."""
    title: str
    loss_weights: tuple[Parameter, ...]
    options: tuple[Parameter, ...]
    presets: Mapping[str, Mapping[str, float]]
    """Loss weights by the name of each preset."""
    network_path: str
    """The `torch.nn.Module` class whose `state_dict` the weights store."""
    module_path: str
    """The complete `torch.nn.Module` around that network, from the sources to the color result: the reference."""
    objective_path: str
    """The `Objective` that the model is trained on."""
    scene_path: str
    """The `Scene` subclass that runs the model."""
    description: str
    limitations: str
    """This and `description` are the model card's text."""
    cpu_network_path: str | None = None
    """A class that runs the same weights on a CPU without PyTorch."""
    views: Mapping[str, str] = field(default_factory=dict)
    """The label of each view that is specific to this model, by its name in `Result.views`."""
    is_real_time: bool = False
    """Whether CPU inference has interactive latency. Other models use a GPU if one is available."""
    is_codec_bound: bool = False
    """Whether a video's codecs cost more than the model, which then leaves them half of the cores."""
    is_app_default: bool = False
    """Whether the app opens on this model, instead of on the task's default."""
    app_scene_cache_size: int = 16
    """The number of previews whose intermediate results the app keeps."""
    accepts_label_maps: bool = False
    allows_disabled_terms: bool = False
    """Whether stored weights may fix a loss weight at 0, as ablations do."""
    max_app_pixels: int | None = None
    """The largest full-size result that the app computes, if memory requires a limit."""
    max_app_video_pixels: int = 4_000_000_000
    """The most pixels, summed over a video's frames, that the app renders."""

    @property
    def key(self) -> str:
        """The model's directory name in a weights source, such as "night-fast"."""
        return f"{self.task_name}-{self.name}"

    @property
    def parameter_specs(self) -> tuple[Parameter, ...]:
        """The loss weights, then the options."""
        return self.loss_weights + self.options


@dataclass(frozen=True, eq=False)
class TaskSpec:
    """The specification of a task, for task-independent code."""

    name: str
    command: str
    roles: tuple[str, str]
    """The names of the two inputs, as directories and as views."""
    models: tuple[ModelSpec, ...]
    """The first model is the default."""
    metric_names: tuple[str, ...]
    """The metrics that the app and the model card show."""
    prepare_path: str
    """The public function that returns a `Scene`, as "module:attribute"."""
    reader_path: str
    """The function that decodes and normalizes a scene's files, without a model."""
    video_path: str
    """The public function that fuses videos."""
    module_path: str
    """The `FusionModule` subclass that `load_module` returns."""
    view_settings: tuple[ViewSetting, ...] = ()
    needs_registration: bool = False
    """Whether the two inputs come from different cameras."""
    has_white_balance: bool = False
    """Whether the task has the input option `white_balance`."""
    has_multiplexed_files: bool = False
    """Whether one file may be a mosaic or a stack. Unlike a FLIR JPEG, such a file cannot be paired."""

    @property
    def default_model(self) -> ModelSpec:
        return self.models[0]

    def get_model(self, name: str) -> ModelSpec:
        """Return the model named `name`, or raise `InputError`."""
        for model in self.models:
            if model.name == name:
                return model
        raise InputError(f"unknown model {name!r}; choose from {', '.join(model.name for model in self.models)}")

    def prepare_scene(self, *sources: Any, **options: Any) -> Any:
        """Call `prepare_night` or `prepare_polarization`, and return its `Scene`."""
        return resolve_name(self.prepare_path)(*sources, **options)

    def fuse_video(
        self, paths: Sequence[str | os.PathLike[str]], output: str | os.PathLike[str], **options: Any
    ) -> Any:
        """Call `fuse_night_video` or `fuse_polarization_video` with a scene's videos, and return its report."""
        if len(paths) > 2 and self.has_multiplexed_files:
            return resolve_name(self.video_path)(paths, output, **options)
        if len(paths) not in (1, 2):
            raise InputError(f"{', '.join(map(str, paths))}: expected 1 or 2 videos, got {len(paths)}")
        return resolve_name(self.video_path)(paths[0], paths[1] if len(paths) == 2 else None, output, **options)

    def check_scene_file(self, path: Path, options: Mapping[str, Any]) -> None:
        """Raise `InputError` unless `path` alone is a scene under the input `options`."""
        resolve_name(self.reader_path)(path, **{name: value for name, value in options.items() if name != "align"})

    def get_pair_paths(self, directory: str | os.PathLike[str], name: str) -> list[Path]:
        """Return the two paths of a saved pair, in the input layout of scoring and training."""
        return [Path(directory, role, f"{name}.png") for role in self.roles]

    def split_settings(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """Return loss weights, options and view settings from one mapping as the keyword arguments of `Scene.fuse`."""
        option_names = {option.name for model in self.models for option in model.options}
        option_names.update(setting.name for setting in self.view_settings)
        options = {name: value for name, value in settings.items() if name in option_names}
        return {"loss_weights": {name: value for name, value in settings.items() if name not in options}, **options}


def define_loss_weight(name: str, label: str, help: str, default: float, symbol: str = "") -> Parameter:
    """Return a loss weight with the range that models are trained on."""
    return Parameter(name, label, help, default, default / _WEIGHT_RANGE_FACTOR, default * _WEIGHT_RANGE_FACTOR, symbol)


def get_default_values(parameters: Sequence[Parameter]) -> list[float]:
    """Return the default of each of `parameters`, in their order."""
    return [float(parameter.default) for parameter in parameters]


def parse_assignments(assignments: Sequence[str] | None) -> dict[str, str]:
    """Return the names and values of `--set NAME=VALUE` flags."""
    values = {}
    for assignment in assignments or ():
        name, equals, value = assignment.partition("=")
        if not equals:
            raise InputError(f"--set must have the form NAME=VALUE, got {assignment!r}")
        values[name.strip()] = value
    return values


def resolve_settings(
    parameters: Sequence[Parameter | ViewSetting], overrides: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """Return a validated value for each of `parameters`, in their order: the one in `overrides`, or its default."""
    overrides = {} if overrides is None else overrides
    if not isinstance(overrides, Mapping):
        raise InputError(f"loss weights and settings must map names to numbers, got type {type(overrides).__name__}")
    names = [parameter.name for parameter in parameters]
    for name in overrides:
        if name not in names:
            raise InputError(f"unknown setting {name!r} for this model; choose from {', '.join(names)}")
    return {
        parameter.name: parameter.validate_value(overrides.get(parameter.name, parameter.default))
        for parameter in parameters
    }
