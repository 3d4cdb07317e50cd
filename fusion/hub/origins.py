"""Resolve `weights=` to a local directory: the user's, the cached copy of a Hub repository, or the bundled one."""

import os
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from fusion.errors import InputError

BUNDLED_DIRECTORY = Path(__file__).parents[1] / "weights"
_BUNDLED_NAME = "bundled"
_REFERENCE_PATTERN = re.compile(r"(?P<repo>\w[\w.-]*/\w[\w.-]*)(@(?P<revision>\w[\w./-]*))?", re.ASCII)


@dataclass(frozen=True)
class WeightsOrigin:
    """A local weights directory. `repo` and `commit` are set if it is a cached copy of a Hub repository."""

    directory: Path
    repo: str = ""
    commit: str = ""

    def __str__(self) -> str:
        """Return the value of `--weights` that selects this origin."""
        if self.repo:
            return f"{self.repo}@{self.commit}"
        return _BUNDLED_NAME if self.directory == BUNDLED_DIRECTORY else str(self.directory)

    @property
    def label(self) -> str:
        """A short display name that reveals no local path."""
        if self.repo:
            return f"{self.repo}@{self.commit[:7]}"
        return _BUNDLED_NAME if self.directory == BUNDLED_DIRECTORY else self.directory.resolve().name


WeightsSource = str | os.PathLike[str] | WeightsOrigin | None


@cache
def pull_cached_weights(repo: str, revision: str) -> WeightsOrigin:
    """Return the origin of `repo` at `revision`. It is resolved once per process, so all fusions use one commit."""
    from fusion.hub.client import pull_weights  # Local weights do not need the import time of huggingface_hub.

    snapshot_directory = pull_weights(repo, revision)
    return WeightsOrigin(snapshot_directory, repo, snapshot_directory.name)


def resolve_weights(weights: WeightsSource) -> WeightsOrigin:
    """Return the origin that `weights` names, downloading it if necessary.

    Args:
        weights: A directory, "bundled", or "OWNER/NAME[@REVISION]"; an existing directory takes precedence.
            The default is the environment variable FUSION_WEIGHTS, or else the bundled weights.

    Raises:
        InputError: If the directory does not exist, or the repository cannot be downloaded.
    """
    if not isinstance(weights, str | os.PathLike | WeightsOrigin | None):
        raise InputError(f"weights must be a directory or a repository name, got type {type(weights).__name__}")
    source = weights or os.environ.get("FUSION_WEIGHTS") or WeightsOrigin(BUNDLED_DIRECTORY)
    if isinstance(source, WeightsOrigin):
        return source
    directory = Path(os.path.expanduser(source))
    if os.path.isdir(directory):
        return WeightsOrigin(directory)
    if source == _BUNDLED_NAME:
        return WeightsOrigin(BUNDLED_DIRECTORY)
    reference = _REFERENCE_PATTERN.fullmatch(source) if isinstance(source, str) else None
    if not reference:
        raise InputError(f"{source}: no such weights directory")
    # A mistyped local path must not download a third party's repository of the same name.
    if not reference["revision"] and os.path.isdir(directory.parent):
        raise InputError(f"{source}: no such weights directory. For the Hub repository, pass {source}@main")
    return pull_cached_weights(reference["repo"], reference["revision"] or "main")
