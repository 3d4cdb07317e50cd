"""One fusion that a user requests, and the equivalent command line."""

import os
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from fusion.hub import BUNDLED_DIRECTORY, WeightsOrigin
from fusion.parameters import ModelSpec, Parameter, TaskSpec, ViewSetting
from fusion.registration.alignment import Alignment
from fusion.ui.files import InputFiles
from fusion.ui.messages import format_flag
from fusion.ui.state import VideoState

ALIGNMENT_FILE = "alignment.json"
_MAX_STEM_BYTES = 160
"""Reserves bytes for a view's name, a suffix and a temporary file's affixes in a file name of 255 bytes."""


@dataclass(frozen=True)
class FusionRequest:
    """A scene's files, and the fusion options."""

    files: InputFiles
    options: Mapping[str, Any] = field(default_factory=dict)
    """Keywords of `TaskSpec.prepare`, with hashable values."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Loss weights, options and view settings."""
    labels: InputFiles = ()
    video: VideoState | None = None
    """None if the files are images."""

    @property
    def stem(self) -> str:
        """The start of each output's name."""
        return os.fsencode(self.files[0].path.stem)[:_MAX_STEM_BYTES].decode(errors="ignore")

    def get_output_name(self, view: str, suffix: str = ".png") -> str:
        """Return the name of the output file for `view`."""
        return f"{self.stem}-{view}{suffix}"

    def get_video_options(self) -> dict[str, Any]:
        """Return the keywords of `TaskSpec.fuse_video` that images lack, without those at their defaults."""
        return self.video.model_dump(exclude={"position"}, exclude_defaults=True) if self.video else {}

    def format_command(self, task: TaskSpec, model_spec: ModelSpec, weights: WeightsOrigin, view: str) -> str:
        """Return the shell command that writes the same pixels as the download or the render of `view`."""
        names = [file.name for file in (*self.files, *self.labels)]
        directories = task.roles if len(self.files) == 2 else tuple(map(str, range(len(self.files))))
        named_files = zip((*directories, "labels", "dolp-labels"), names, strict=False)
        # Different files of one name cannot be in one directory.
        distinct_names = [file.name for file in {*self.files, *self.labels}]
        names = [f"{directory}/{name}" if distinct_names.count(name) > 1 else name for directory, name in named_files]
        output = self.get_output_name(view, ".mp4" if self.video else ".png")
        *names, output = (f"./{name}" if name.startswith("-") else name for name in (*names, output))
        arguments = ["fusion", task.command, *names[: len(self.files)], "-o", output]
        if view != "fused":
            arguments += ["--view", view]
        specs: list[Parameter | ViewSetting] = [*model_spec.parameter_specs, *task.view_settings]
        for spec in specs:
            if (value := self.settings.get(spec.name, spec.default)) != spec.default:
                arguments += ["--set", f"{spec.name}={value if isinstance(value, str) else format(value, '.10g')}"]
        if model_spec.key != task.default_model.key:
            arguments += ["--model", model_spec.name]
        for name in names[len(self.files) :]:
            arguments += ["--labels", name]
        for name, option in {**self.options, **self.get_video_options()}.items():
            arguments += [format_flag(name), *_format_option_values(option)]
        if weights.directory != BUNDLED_DIRECTORY or os.environ.get("FUSION_WEIGHTS"):
            arguments += ["--weights", _format_weights(weights)]
        return shlex.join(arguments)


def _format_option_values(option: object) -> list[str]:
    if isinstance(option, Alignment):
        return [ALIGNMENT_FILE]
    if isinstance(option, tuple):
        return list(map(str, option))
    return [] if option is True else [str(option)]


def _format_weights(weights: WeightsOrigin) -> str:
    """Return the value of `--weights`. A directory outside the working directory is reduced to its name."""
    if weights.repo or weights.directory == BUNDLED_DIRECTORY:
        return str(weights)
    path = os.path.relpath(weights.directory)
    return weights.label if path.startswith("..") else path
