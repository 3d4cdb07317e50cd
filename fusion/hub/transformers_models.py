"""Load a pretrained transformers model from safetensors, without running code from its repository."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import hf_hub_download
from transformers.utils import logging as transformers_logging

from fusion.errors import InputError
from fusion.hub.client import check_repository_name, wrap_hub_errors
from fusion.runtime import is_out_of_memory

MODEL_FILES = ("config.json", "preprocessor_config.json", "model.safetensors")


def resolve_model_directory(source: str | os.PathLike[str], role: str) -> Path:
    """Return the local directory of `source`, a directory or "OWNER/NAME[@REVISION]", downloading it if necessary.

    `role` names the model in errors, such as "detector".
    """
    directory = Path(os.path.expanduser(source))
    if os.path.isdir(directory):
        for file_name in MODEL_FILES:
            if not (directory / file_name).is_file():
                raise InputError(f"{source}: contains no {file_name}; expected {', '.join(MODEL_FILES)}")
        return directory
    repo, _, revision = os.fspath(source).partition("@")
    if not isinstance(source, str) or repo.count("/") != 1 or repo.startswith((".", "/", "~")):
        raise InputError(f"{source}: no such {role} directory; expected a directory or OWNER/NAME[@REVISION]")
    check_repository_name(repo)
    # Given a repository without safetensors, transformers would request a conversion from a Hub service.
    for file_name in MODEL_FILES:
        with wrap_hub_errors(f"{source}: {file_name}"):
            directory = Path(hf_hub_download(repo, file_name, revision=revision or None)).parent
        revision = directory.name  # The commit hash, so that all files are in one snapshot.
    return directory


@contextlib.contextmanager
def wrap_load_errors(source: object, description: str) -> Iterator[None]:
    """Convert transformers' errors to `InputError`, and suppress its progress bar and its report of unused tensors."""
    previous_verbosity = transformers_logging.get_verbosity()
    transformers_logging.set_verbosity_error()
    previous_hook = transformers_logging.set_tqdm_hook(
        lambda factory, args, kwargs: factory(*args, **kwargs | {"disable": True})
    )
    try:
        yield
    except Exception as error:  # transformers and safetensors raise many types for an invalid model.
        if isinstance(error, InputError) or is_out_of_memory(error):
            raise
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"{source}: cannot be loaded as {description} ({cause})") from error
    finally:
        transformers_logging.set_tqdm_hook(previous_hook)
        transformers_logging.set_verbosity(previous_verbosity)


def load_pretrained_model(model_class: Any, directory: Path, source: object, **options: Any) -> Any:
    """Return the float32 model in `directory`. `options` are keywords of `model_class.from_pretrained`.

    Raise `InputError`, which names `source`, if a tensor is missing or has another shape.
    """
    model, loading_info = model_class.from_pretrained(
        directory,
        dtype=torch.float32,
        use_safetensors=True,
        use_kernels=False,
        trust_remote_code=False,
        ignore_mismatched_sizes=True,
        output_loading_info=True,
        **options,
    )
    # transformers initializes these tensors randomly.
    if invalid_keys := [*loading_info["missing_keys"], *(key for key, *_ in loading_info["mismatched_keys"])]:
        raise InputError(
            f"{source}: model.safetensors does not match config.json: {min(invalid_keys)} is missing or has"
            f" another shape (tensor count: {len(invalid_keys)})"
        )
    return model
