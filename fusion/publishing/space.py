"""Plan and run the deployment of the app to a Space that downloads its weights from the Hub."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from huggingface_hub import (
    CommitOperation,
    CommitOperationAdd,
    CommitOperationDelete,
    HfApi,
    SpaceHardware,
    get_token,
    hf_hub_url,
)

from fusion import hub
from fusion.errors import InputError
from fusion.example_data.specs import ExampleCollection
from fusion.hub.client import (
    TIMEOUT_SECONDS,
    AccessDeniedError,
    RepositoryNotFoundError,
    check_repository_name,
    check_token,
    format_reference,
    is_read_only_token,
    read_repository_text,
    wrap_hub_errors,
)
from fusion.hub.serialization import get_model_files
from fusion.publishing.push import describe_models, has_different_model, select_models, upload_models
from fusion.publishing.space_examples import collect_example_files, select_collections
from fusion.publishing.space_files import collect_space_files, list_package_files, read_requirements, update_space_card
from fusion.publishing.templating import CARD_FILE
from fusion.registry import MODELS

_INITIAL_FILES = {".gitattributes", CARD_FILE}
"""The files that the Hub creates in a new repository."""


class DeploymentStep(NamedTuple):
    """One step of a deployment: its description for the user, and the function that performs it, if any."""

    text: str
    action: Callable[[], object] | None = None


def _fetch_repository_info(repo: str, repo_type: str, revision: str = "main", token: str | None = None) -> Any:
    """Return the `ModelInfo` or `SpaceInfo` of `repo`, or None if it is missing or not visible with `token`."""
    try:
        with wrap_hub_errors(format_reference(repo, revision)):
            return HfApi().repo_info(repo, repo_type=repo_type, revision=revision, timeout=TIMEOUT_SECONDS, token=token)
    except RepositoryNotFoundError:
        return None


def _get_file_paths(repository_info: Any) -> set[str]:
    return {file.rfilename for file in (repository_info and repository_info.siblings) or ()}


def _list_model_keys(repository_info: Any) -> list[str]:
    paths = _get_file_paths(repository_info)
    return [key for key in MODELS if f"{key}/{hub.CONFIG_FILE}" in paths]


def _can_download_weights(repo: str, token: str) -> bool:
    """Return whether `token` can download a model file. Any token can read the file list of a gated `repo`."""
    repository_info = _fetch_repository_info(repo, "model", token=token)
    if not repository_info:
        return False
    url = hf_hub_url(repo, get_model_files(_list_model_keys(repository_info))[0])
    try:
        with wrap_hub_errors(repo):
            HfApi().get_hf_file_metadata(url=url, token=token, timeout=TIMEOUT_SECONDS)
    except AccessDeniedError:
        return False
    return True


def _check_read_token(token: str) -> None:
    """Raise `InputError` unless `token` is read-only: anyone who can edit a Space's code can read its secrets."""
    if token == get_token():
        raise InputError("--read-token must differ from the token used for pushing. Create a separate read-only token")
    with wrap_hub_errors("--read-token"):
        account = HfApi().whoami(token)
    if not is_read_only_token(account):
        raise InputError("--read-token must be read-only. Create one of the Read type, or with only read permissions")


class Deployment:
    """The plan of `fusion deploy`, in `steps`. The constructor validates it with read-only requests; `run` applies it.

    Args:
        space: The Space, as OWNER/NAME.
        weights: The model repository that the Space downloads from, as OWNER/NAME[@REVISION].
        source: The weights from which to push the models that the repository lacks. If None, the default weights
            are pushed, and only to a repository without any model.
        public: Whether a new Space is public. Without `read_token`, this also makes the model repository public.
        read_token: A read-only token, to be stored as the Space's secret HF_TOKEN.
        hardware: A `SpaceHardware` value. By default, a new Space uses ZeroGPU and an existing one is unchanged.

    Raises:
        InputError: For every failure that can be detected before the first write request.
    """

    def __init__(
        self,
        space: str,
        weights: str,
        source: str | None = None,
        public: bool = False,
        read_token: str | None = None,
        hardware: str | None = None,
    ) -> None:
        self._space = space
        self._public = public
        self._read_token = (read_token or "").strip()
        self._repo, _, self._revision = weights.partition("@")
        if Path(weights).is_dir():
            raise InputError(f"--weights must be a Hub repository, got the directory {weights}. Pass that as --from")
        if hardware not in (None, *SpaceHardware):
            choices = ", ".join(choice.value for choice in SpaceHardware)
            raise InputError(f"unknown hardware {hardware!r}; choose from {choices}")
        check_repository_name(self._repo)
        check_token(space)
        if self._read_token:
            _check_read_token(self._read_token)

        self.api = HfApi()
        weights_info = _fetch_repository_info(self._repo, "model", self._revision or "main")
        if not weights_info and not source and Path(self._repo).parent.is_dir():
            raise InputError(
                f"{weights}: no such repository; it may be a mistyped path. To push to a new repository, add --from"
            )
        self._commit = weights_info.sha if weights_info else ""
        space_info = _fetch_repository_info(space, "space")
        self._existing_paths = _get_file_paths(space_info)
        self._has_app = bool(self._existing_paths - _INITIAL_FILES)
        # Creating the Space is the request most likely to fail, so it runs before any weights become public.
        self.steps = [
            *self._plan_space(space_info, hardware),
            *self._plan_weights(weights_info, source),
            *self._plan_access(weights_info),
            *self._plan_app(),
        ]

    def run(self, report_progress: Callable[[str], None]) -> None:
        """Perform the steps in order, calling `report_progress` with the text of each before it starts."""
        for step in self.steps:
            report_progress(step.text)
            if step.action:
                with wrap_hub_errors(self._space, "write"):
                    step.action()

    def _plan_space(self, space_info: Any, hardware: str | None) -> list[DeploymentStep]:
        """Return the steps that create the Space or change its hardware."""
        if self._has_app and "fusion/__main__.py" not in self._existing_paths:
            raise InputError(f"{self._space}: contains a different app, which would be replaced. Choose another Space")
        space_hardware = SpaceHardware(hardware or SpaceHardware.ZERO_A10G)
        if not space_info:
            create_space = partial(
                self.api.create_repo,
                self._space,
                repo_type="space",
                exist_ok=True,
                private=not self._public,
                space_sdk="gradio",
                space_hardware=space_hardware,
            )
            visibility = "public" if self._public else "private"
            text = f"Create the {visibility} Space {self._space}, on {space_hardware.value}"
            return [DeploymentStep(text, create_space)]
        if hardware:
            request_hardware = partial(self.api.request_space_hardware, self._space, space_hardware)
            return [DeploymentStep(f"Move {self._space} to {space_hardware.value}", request_hardware)]
        return []

    def _plan_weights(self, weights_info: Any, source: str | None) -> list[DeploymentStep]:
        """Return the steps that push the models of `source` that the repository lacks."""
        remote_keys = _list_model_keys(weights_info)
        if self._revision and (source or not remote_keys):
            cause = "cannot be combined with --from" if remote_keys else "contains no model"
            raise InputError(f"{self._repo}@{self._revision}: {cause}. Omit the revision to push weights")
        steps = [DeploymentStep(f"Keep {', '.join(remote_keys)} in {self._repo}")] if remote_keys else []
        if remote_keys and not source:
            return steps

        origin = hub.resolve_weights(source)
        local_keys = select_models(origin)
        for key in local_keys:
            if key in remote_keys and has_different_model(self._repo, origin, key):
                raise InputError(
                    f"{self._repo}: contains a different {key} model than {origin}. Run `fusion push`, or omit --from"
                )
        sections = describe_models(origin, [key for key in local_keys if key not in remote_keys], self._repo)
        if not sections:
            return steps
        is_public = self._public and not self._read_token

        def push_models() -> None:
            self._commit = upload_models(self._repo, origin, sections, is_public)

        text = f"Push {', '.join(sections)} from {origin} to {self._repo}"
        if not weights_info:
            text += f", a new {'public' if is_public else 'private'} repository"
        return [*steps, DeploymentStep(text, push_models)]

    def _plan_access(self, weights_info: Any) -> list[DeploymentStep]:
        """Return the steps that ensure the Space's read access to the model repository."""
        if self._read_token:
            return [DeploymentStep(f"Check that the read token can read {self._repo}", self._check_read_access)]
        if weights_info and weights_info.gated:
            raise InputError(f"{self._repo}: is gated, so the Space requires --read-token")
        if weights_info and weights_info.private is False:
            return []
        if not self._public:
            state = "is private" if weights_info else "does not exist yet"
            raise InputError(
                f"The Space must be able to read {self._repo}, which {state}."
                " Pass --public, or a read-only token as --read-token or FUSION_READ_TOKEN"
            )
        if not weights_info:
            return []
        if _get_file_paths(weights_info) - _INITIAL_FILES and not _list_model_keys(weights_info):
            raise InputError(
                f"{self._repo}: is private, and contains unrelated files but no model. Choose another repository"
            )
        make_public = partial(self.api.update_repo_settings, self._repo, private=False)
        return [DeploymentStep(f"Make {self._repo} public, with all its files and history", make_public)]

    def _plan_app(self) -> list[DeploymentStep]:
        """Return the steps that configure the Space and upload its files."""
        steps = []
        if self._read_token:
            store_secret = partial(self.api.add_space_secret, self._space, "HF_TOKEN", self._read_token)
            steps.append(DeploymentStep("Store the read token as its secret HF_TOKEN", store_secret))
        # The variable is set before the upload, so that the Space never starts with other weights.
        text = f"Set its variable FUSION_WEIGHTS to {self._repo}, at {self._revision or 'the latest commit'}"
        steps.append(DeploymentStep(text, self._set_weights_variable))
        collections, example_lines = select_collections()
        steps += map(DeploymentStep, example_lines)
        text = f"Upload app.py, requirements.txt, {CARD_FILE} and {len(list_package_files())} files in fusion/"
        steps.append(DeploymentStep(text, partial(self._upload_app, read_requirements(), collections)))
        return steps

    def _check_read_access(self) -> None:
        if not _can_download_weights(self._repo, self._read_token):
            raise InputError(f"--read-token has no access to {self._repo}")

    def _set_weights_variable(self) -> None:
        self.api.add_space_variable(self._space, "FUSION_WEIGHTS", f"{self._repo}@{self._commit}")

    def _upload_app(self, requirements: str, collections: list[ExampleCollection]) -> None:
        """Upload the Space's files, and delete all others under `fusion/` in the same commit.

        A stale module of an earlier version, such as `fusion/cli.py`, would conflict with a package of the same name.
        """
        previous_card = read_repository_text(self._space, CARD_FILE, "space")[0] if self._existing_paths else ""
        files = collect_space_files(update_space_card(previous_card, self._has_app), requirements)
        files |= collect_example_files(collections)
        stale_paths = sorted(path for path in self._existing_paths - files.keys() if path.startswith("fusion/"))
        operations: list[CommitOperation] = [CommitOperationDelete(path) for path in stale_paths]
        operations += [CommitOperationAdd(path, content) for path, content in files.items()]
        # `upload_folder` can split this many files into several commits, and the Space rebuilds after each.
        self.api.create_commit(self._space, operations, repo_type="space", commit_message="Deploy Lumifuse")
