"""Upload tensors, configs, the model card and its license file to the Hub, in one commit."""

import contextlib
import logging
from collections.abc import Iterable, Mapping, Sequence

from huggingface_hub import CommitOperationAdd, HfApi

from fusion import hub
from fusion.errors import InputError
from fusion.hub.client import TIMEOUT_SECONDS, read_repository_text, wrap_hub_errors
from fusion.hub.origins import pull_cached_weights
from fusion.hub.serialization import get_model_files
from fusion.publishing import card
from fusion.publishing.templating import CARD_FILE
from fusion.registry import MODELS, list_stored_models

_logger = logging.getLogger("fusion")


def select_models(origin: hub.WeightsOrigin, keys: Sequence[str] = ()) -> list[str]:
    """Return `keys` without duplicates, or else all model keys in `origin`. Raise `InputError` if any is absent."""
    stored_keys = list_stored_models(origin.directory)
    for key in keys:
        if key not in stored_keys:
            raise InputError(f"{origin}: contains no {key} model; available models: {', '.join(stored_keys) or 'none'}")
    if not stored_keys:
        raise InputError(f"{origin}: contains no model; expected a subdirectory named one of {', '.join(MODELS)}")
    return list(dict.fromkeys(keys)) or stored_keys


def describe_models(origin: hub.WeightsOrigin, keys: Iterable[str], source: str) -> dict[str, str]:
    """Return the result of `card.describe_model` for each of the models `keys`, by key."""
    return {key: card.describe_model(MODELS[key], origin, source) for key in keys}


def has_different_model(repo: str, origin: hub.WeightsOrigin, key: str) -> bool:
    """Return whether `repo` contains the model `key` with a config that differs from the one in `origin`."""
    path = f"{key}/{hub.CONFIG_FILE}"
    remote_text, _ = read_repository_text(repo, path)
    local_text = (origin.directory / path).read_text("utf-8")
    return bool(remote_text) and remote_text.splitlines() != local_text.splitlines()


def upload_models(
    repo: str, origin: hub.WeightsOrigin, sections: Mapping[str, str], public: bool, protect_existing: bool = False
) -> str:
    """Commit models and their card sections to `repo`, and return the commit hash.

    Args:
        repo: The model repository, as OWNER/NAME. It is created if necessary.
        origin: The weights to upload.
        sections: The result of `describe_models`. Its keys select the models.
        public: Whether a new repository is public. An existing one keeps its visibility.
        protect_existing: Whether to raise `InputError` instead of replacing a different model of the same key.
    """
    api = HfApi()
    with wrap_hub_errors(repo, "write"):
        files = {path: (origin.directory / path).read_bytes() for path in get_model_files(sections)}
        api.create_repo(repo, private=not public, exist_ok=True)
        for key in sections:
            if protect_existing and has_different_model(repo, origin, key):
                raise InputError(
                    f"{repo}: contains a different {key} model, which the {origin} one would replace."
                    f" Specify the weights to push: --weights DIR, or --weights {origin}"
                )
        previous_card, parent_commit = read_repository_text(repo, CARD_FILE)
        card_text = card.update_card(previous_card, sections)
        files[CARD_FILE] = card_text.encode()
        if card.links_license_file(card_text) and not read_repository_text(repo, card.LICENSE_FILE)[0].strip():
            files[card.LICENSE_FILE] = (hub.BUNDLED_DIRECTORY / card.LICENSE_FILE).read_bytes()
        additions = [CommitOperationAdd(path, content) for path, content in files.items()]
        message = f"Add {', '.join(sections)}"
        # With `parent_commit`, a concurrent push makes this one fail instead of losing its section of the card.
        commit = api.create_commit(repo, additions, commit_message=message, parent_commit=parent_commit)
    with contextlib.suppress(InputError), wrap_hub_errors(repo):
        if public and api.model_info(repo, revision="main", timeout=TIMEOUT_SECONDS).private:
            _logger.warning(
                f"{repo}: the repository already exists, and remains private. Change its visibility in its Hub settings"
            )
    pull_cached_weights.cache_clear()
    return commit.oid


def push_weights(repo: str, weights: hub.WeightsSource = None, keys: Sequence[str] = (), public: bool = False) -> str:
    """Upload models to `repo`, preserving its other models, and return the commit hash.

    Callers run `check_token` first, before any long computation such as training.

    Args:
        repo: The model repository, as OWNER/NAME. It is created if necessary.
        weights: The weights to upload, as for `resolve_weights`. The bundled weights replace different ones
            only if this names them explicitly.
        keys: The models to upload, such as "night-fast". The default is all that `weights` contains.
        public: Whether a new repository is public.
    """
    origin = hub.resolve_weights(weights)
    sections = describe_models(origin, select_models(origin, keys), repo)
    is_bundled_by_default = not weights and origin.directory == hub.BUNDLED_DIRECTORY
    return upload_models(repo, origin, sections, public, protect_existing=is_bundled_by_default)
