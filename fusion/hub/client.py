"""Requests to the Hugging Face Hub: downloads, token checks, and the conversion of failures to `InputError`."""

import contextlib
import logging
import re
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

from huggingface_hub import (
    HfApi,
    constants,
    errors,
    get_cached_repo_tree,
    get_session,
    get_token,
    hf_hub_download,
    snapshot_download,
)
from huggingface_hub.utils import build_hf_headers, http_backoff, validate_repo_id
from yaml import YAMLError

from fusion.errors import InputError
from fusion.hub.serialization import get_model_files

TIMEOUT_SECONDS = 10
"""For metadata requests. By default, huggingface_hub has no timeout."""
_MAX_TIMEOUT_SECONDS = 24 * 3600
"""For the timeouts that huggingface_hub reads from the environment. A much larger one overflows a socket's timeout."""
_MAX_RETRIES = 3
_DOWNLOAD_PATTERNS = get_model_files(["night-*", "polarization-*"])
_REPOSITORY_NAME_PATTERN = re.compile(r"[\w.-]+/[\w.-]+", re.ASCII)
_STORAGE_ERROR_PATTERN = re.compile(r"StorageLimitReached|\bstorage (limit|quota|space)|more storage", re.IGNORECASE)
"""Matches a response's error code or message. Its status, 403, is the same as for a token without access."""

_logger = logging.getLogger("fusion")


class HubUnreachableError(InputError):
    """The Hub did not respond, or responded with status 429 or 5xx."""


class RepositoryNotFoundError(InputError):
    """The repository does not exist, or is not visible with the current token."""


class AccessDeniedError(InputError):
    """The token is missing or invalid, or lacks a required permission."""


def _convert_http_error(error: errors.HfHubHTTPError, subject: str, operation: str) -> InputError:
    """Return the `InputError` for the error response in `error`."""
    status = error.response.status_code
    cause = f"{status} {error.server_message or error.response.reason_phrase}".strip()
    if isinstance(error, errors.RepositoryNotFoundError) and not isinstance(error, errors.GatedRepoError):
        # The Hub's response is the same for a private repository and for a missing one.
        hint = "that your token can read" if get_token() else "that is public. For a private one, run `hf auth login`"
        return RepositoryNotFoundError(f"{subject}: the Hub has no such repository {hint}")
    if _STORAGE_ERROR_PATTERN.search(f"{error.response.headers.get('X-Error-Code')} {cause}"):
        return InputError(
            f"{subject}: the account's storage quota on the Hub is full ({cause})."
            " Delete files or repositories there, or upgrade the account's plan"
        )
    if status == 402:
        return InputError(
            f"{subject}: the account's plan does not allow this request ({cause}). A Gradio Space requires a paid plan,"
            " except for two ZeroGPU Spaces on a verified personal account that is over 30 days old"
        )
    if status in (401, 403):
        return AccessDeniedError(
            f"{subject}: access denied ({cause}). Run `hf auth login`, or set HF_TOKEN,"
            f" with a token that has {operation} permission"
        )
    if status == 429 or status >= 500:
        return HubUnreachableError(f"{subject}: cannot reach the Hub, which is unavailable ({cause})")
    return InputError(f"{subject}: the Hub rejected the {operation} request ({cause})")


def _convert_error(error: BaseException, subject: str, operation: str) -> InputError:
    """Return the `InputError` for an `error` that huggingface_hub raised."""
    if isinstance(error, errors.LocalEntryNotFoundError):  # It wraps the error that interrupted the download.
        error = error.__cause__ or error
    if isinstance(error, errors.OfflineModeIsEnabled):
        return HubUnreachableError(f"{subject}: cannot reach the Hub while HF_HUB_OFFLINE is set")
    if isinstance(error, errors.RevisionNotFoundError):
        return InputError(f"{subject}: the repository has no such revision")
    if isinstance(error, errors.HfHubHTTPError):
        return _convert_http_error(error, subject, operation)
    first_line = str(error).partition("\n")[0]
    cause = f"{type(error).__name__}: {first_line}"
    if isinstance(error, errors.HTTPError | ConnectionError | errors.FileMetadataError):
        return HubUnreachableError(f"{subject}: cannot reach the Hub at {constants.ENDPOINT} ({cause})")
    return InputError(f"{subject}: the {operation} operation failed ({cause})")


@contextlib.contextmanager
def wrap_hub_errors(subject: str, operation: str = "read") -> Iterator[None]:
    """Convert the errors of huggingface_hub to `InputError`, and set a timeout for calls without one.

    Args:
        subject: The repository or flag with which each message starts.
        operation: "read" or "write".
    """
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _MAX_TIMEOUT_SECONDS)
    constants.HF_HUB_DOWNLOAD_TIMEOUT = min(constants.HF_HUB_DOWNLOAD_TIMEOUT, _MAX_TIMEOUT_SECONDS)
    session = get_session()
    previous_timeout = session.timeout
    session.timeout = 6 * TIMEOUT_SECONDS  # This applies to uploads too.
    try:
        yield
    except InputError:
        raise
    except (errors.HTTPError, OSError, ValueError, RuntimeError, YAMLError) as error:
        raise _convert_error(error, subject, operation) from None
    finally:
        session.timeout = previous_timeout


def check_repository_name(repo: str) -> None:
    """Raise `InputError` unless `repo` is a valid name of the form OWNER/NAME, without a revision."""
    with contextlib.suppress(errors.HFValidationError):
        validate_repo_id(repo)
        if _REPOSITORY_NAME_PATTERN.fullmatch(repo):
            return
    raise InputError(f"{repo}: invalid repository name; expected OWNER/NAME")


def format_reference(repo: str, revision: str) -> str:
    """Return "repo@revision", or only `repo` if `revision` is the default branch."""
    return repo if revision == "main" else f"{repo}@{revision}"


def _find_cached_snapshot(repo: str, revision: str) -> Path | None:
    """Return the cached snapshot directory of `revision`, or None if any model file is missing from it."""
    try:
        # Other programs cache single files. Without the file list, huggingface_hub treats any snapshot as complete.
        get_cached_repo_tree(repo, revision=revision)
        return Path(
            snapshot_download(repo, revision=revision, allow_patterns=_DOWNLOAD_PATTERNS, local_files_only=True)
        )
    except (errors.CachedRepoTreeNotFoundError, errors.LocalEntryNotFoundError):
        return None


def _download_snapshot(repo: str, revision: str, cached_snapshot: Path | None) -> Path:
    """Return the snapshot directory of `revision`, downloading it unless `cached_snapshot` is up to date."""
    commit = HfApi().model_info(repo, revision=revision, timeout=TIMEOUT_SECONDS).sha
    if cached_snapshot and cached_snapshot.name == commit:
        return cached_snapshot
    # Download by commit hash first: a download by branch name moves the cached ref before the files are complete.
    snapshot_download(repo, revision=commit, allow_patterns=_DOWNLOAD_PATTERNS)
    return Path(snapshot_download(repo, revision=revision, allow_patterns=_DOWNLOAD_PATTERNS))


def pull_weights(repo: str, revision: str) -> Path:
    """Download the models of `repo` at `revision`, and return their cache directory, which is named by the commit.

    If the Hub is unreachable, return the cached snapshot with a warning; without one, retry with backoff.
    """
    reference = format_reference(repo, revision)
    check_repository_name(repo)
    with wrap_hub_errors(reference):
        cached_snapshot = _find_cached_snapshot(repo, revision)
    if cached_snapshot and (cached_snapshot.name == revision or constants.is_offline_mode()):
        return cached_snapshot
    try:
        with wrap_hub_errors(reference):
            return _download_snapshot(repo, revision, cached_snapshot)
    except HubUnreachableError as error:
        if cached_snapshot:
            _logger.warning(f"{error}. Using the cached copy of commit {cached_snapshot.name[:7]}")
            return cached_snapshot
        if constants.is_offline_mode():
            raise
    _logger.warning(f"{reference}: the Hub does not respond, and there is no cached copy. Retrying")
    url = f"{constants.ENDPOINT}/api/models/{repo}/revision/{quote(revision, safe='')}"
    with wrap_hub_errors(reference):
        http_backoff("GET", url, max_retries=_MAX_RETRIES, timeout=TIMEOUT_SECONDS, headers=build_hf_headers())
        return _download_snapshot(repo, revision, None)


def read_repository_text(repo: str, path: str, repo_type: str = "model") -> tuple[str, str | None]:
    """Return the current text of the file `path` in `repo` and its commit hash, or ("", None) if it is missing."""
    # The default cache would return stale text while the Hub is unreachable, and would store an incomplete snapshot.
    with tempfile.TemporaryDirectory() as cache_directory, wrap_hub_errors(repo):
        try:
            local_path = Path(hf_hub_download(repo, path, repo_type=repo_type, cache_dir=cache_directory))
        except (errors.RemoteEntryNotFoundError, errors.RevisionNotFoundError):
            return "", None
        return local_path.read_text(encoding="utf-8"), local_path.parents[path.count("/")].name


def is_read_only_token(account: Mapping[str, Any]) -> bool:
    """Return whether the `whoami` response `account` describes a token with no permission other than reading.

    Access to gated repositories is a separate flag, so a token with only that access lists no permissions.
    """
    token = account.get("auth", {}).get("accessToken", {})
    fine_grained = token.get("fineGrained", {})
    permissions = list(fine_grained.get("global", ()))
    for scope in fine_grained.get("scoped", ()):
        permissions += scope["permissions"]
    return token.get("role") == "read" or (bool(fine_grained) and all(name.endswith(".read") for name in permissions))


def check_token(repo: str) -> None:
    """Raise `InputError` if the name `repo` is invalid, or the token is missing, invalid or read-only.

    If the Hub is unreachable, the check passes, and the upload reports any error.
    """
    check_repository_name(repo)
    if not get_token():
        raise AccessDeniedError(f"{repo}: pushing requires a Hugging Face token. Run `hf auth login`, or set HF_TOKEN")
    try:
        with wrap_hub_errors(repo, "write"):
            account = HfApi().whoami()
    except AccessDeniedError:
        raise
    except InputError:
        return
    if is_read_only_token(account):
        raise AccessDeniedError(
            f"{repo}: your token is read-only. Run `hf auth login`, or set HF_TOKEN, with a write token"
        )
    namespaces = [str(owner.get("name")) for owner in (account, *account.get("orgs", ()))]
    # Only a warning, because a token can have permissions outside these namespaces.
    if repo.partition("/")[0].lower() not in map(str.lower, namespaces):
        _logger.warning(f"{repo}: your token belongs to {', '.join(namespaces)}, so it may not have write permission")
