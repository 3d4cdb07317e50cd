"""A tab's examples: the rendered and the real ones of the manifests, or the pairs in a user-specified directory."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import numpy as np

from fusion.errors import InputError
from fusion.example_data import DEPLOYED_DIRECTORY, RENDERED_DIRECTORY
from fusion.example_data.downloads import get_download_directory
from fusion.example_data.real import EXAMPLE_COLLECTIONS
from fusion.example_data.rendered import RENDERED_CREDIT, RENDERED_EXAMPLES
from fusion.example_data.specs import ExampleSpec
from fusion.io.discovery import find_modality_directories, find_scenes, interleave_sequences
from fusion.parameters import TaskSpec
from fusion.ui.files import InputFile
from fusion.ui.request import FusionRequest
from fusion.ui.service import FusionService
from fusion.ui.state import VideoState
from fusion.ui.video_inputs import is_video_upload

_MAX_USER_EXAMPLES = 12
_PACKAGE_PARENT = RENDERED_DIRECTORY.parents[1]


@dataclass(frozen=True)
class Example:
    """A scene that the page offers, with its text and its opening state."""

    title: str
    request: FusionRequest
    description: str = ""
    view: str = "fused"
    option_values: Mapping[str, str | bool] = field(default_factory=dict)
    """The value of each input option's control that is not at its default."""
    credit: str = ""
    credit_url: str = ""


def _create_request(paths: Iterable[Path], name_root: Path, options: Mapping[str, str | bool]) -> FusionRequest:
    """Return a request for `paths`, with file names relative to `name_root`."""
    files = tuple(InputFile(path, os.path.relpath(path, name_root)) for path in paths)
    return FusionRequest(files, options, video=VideoState() if is_video_upload(files[0]) else None)


def _create_example(spec: ExampleSpec, directory: Path, credit: str, credit_url: str = "") -> Example:
    name_root = _PACKAGE_PARENT if directory.is_relative_to(RENDERED_DIRECTORY) else directory
    request = _create_request((directory / path for path in spec.paths), name_root, spec.options)
    return Example(spec.title, request, spec.description, spec.view, spec.options, credit, credit_url)


def _iterate_user_examples(directory: Path, task: TaskSpec) -> Iterator[Example]:
    """Yield the pairs under `directory`, interleaved by set."""
    sets = [
        [scene.files for scene in find_scenes(pair, task.roles).scenes]
        for pair in find_modality_directories(directory, task.roles)
    ]
    for paths in interleave_sequences(sets):
        request = _create_request(paths, Path.cwd(), {})
        yield Example(request.stem, request)


def _iterate_real_examples(task: TaskSpec) -> Iterator[Example]:
    """Yield the real examples whose files have been deployed or downloaded."""
    for collection in EXAMPLE_COLLECTIONS:
        for spec in collection.examples:
            for directory in DEPLOYED_DIRECTORY, get_download_directory():
                if spec.task is task and all((directory / path).is_file() for path in spec.paths):
                    yield _create_example(spec, directory, collection.credit, collection.url)
                    break


def _skip_invalid_examples(examples: Iterable[Example], service: FusionService) -> Iterator[Example]:
    for example in examples:
        try:
            service.get_preview_scene(example.request)
        except InputError as error:
            print(f"Skipped an example: {error}", file=sys.stderr)
        else:
            yield example


def find_examples(directory: Path | None, service: FusionService) -> list[Example]:
    """Return the examples of the task of `service`. The page opens on the first.

    They are the readable pairs under `directory`, if it has any. Otherwise they are one real example if any is
    available, the rendered ones, and the remaining real ones, with the videos last.
    """
    task = service.task
    candidates = _iterate_user_examples(directory, task) if directory else ()
    if user_examples := list(islice(_skip_invalid_examples(candidates, service), _MAX_USER_EXAMPLES)):
        return user_examples
    real = list(_skip_invalid_examples(_iterate_real_examples(task), service))
    rendered = [
        _create_example(spec, RENDERED_DIRECTORY, RENDERED_CREDIT) for spec in RENDERED_EXAMPLES if spec.task is task
    ]
    return sorted([*real[:1], *rendered, *real[1:]], key=lambda example: example.request.video is not None)


def render_thumbnail(example: Example, service: FusionService) -> np.ndarray:
    """Return the opening view of `example` at preview size, as uint8."""
    return service.fuse_preview(example.request).views[example.view]
