"""The types of the example manifests."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from fusion.parameters import TaskSpec


@dataclass(frozen=True)
class ExampleSpec:
    """One example scene, and how the app presents it."""

    task: TaskSpec
    title: str
    description: str
    """One sentence on what the example shows."""
    paths: tuple[str, ...]
    """The input files, relative to the directory of the rendered or the real examples."""
    view: str = "fused"
    """The view on which the example opens, which is also its thumbnail."""
    options: Mapping[str, str | bool] = field(default_factory=dict)
    """Input options, by their keywords in `TaskSpec.prepare_scene`."""


class RemoteFile(NamedTuple):
    """A file's path in a repository, and its checksum."""

    path: str
    sha256: str


class Excerpt(NamedTuple):
    """A frame or a clip of a downloaded video."""

    video_path: str
    """Relative to the download directory."""
    start_seconds: float
    """For a clip, the time of a keyframe."""
    duration_seconds: float | None = None
    """None for a single frame."""


@dataclass(frozen=True)
class ExampleCollection:
    """The examples from one GitHub repository, pinned to one commit. Keys are paths in the download directory."""

    repo: str
    commit: str
    credit: str
    """The authors and the terms."""
    examples: tuple[ExampleSpec, ...]
    files: Mapping[str, RemoteFile]
    excerpts: Mapping[str, Excerpt] = field(default_factory=dict)
    license_path: str | None = None
    """The key in `files` of a license that permits redistribution. Without one, the collection is never deployed."""

    @property
    def url(self) -> str:
        return f"https://github.com/{self.repo}"


def format_pair_paths(task: TaskSpec, template: str) -> tuple[str, ...]:
    """Return `template` with `{role}` replaced by each of the roles of `task`."""
    return tuple(template.format(role=role) for role in task.roles)
