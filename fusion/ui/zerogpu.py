"""ZeroGPU, where a Space has a GPU only inside a decorated function, which runs in another process."""

import html
import logging
import os
import re
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import gradio as gr

from fusion import hub
from fusion.errors import InputError
from fusion.registry import MODELS
from fusion.tasks.scene import RemoteExecutor
from fusion.ui.gradio_internals import adapt_server_function_requests

DEVICE = "cuda"
_MAX_GPU_SECONDS = 20
"""The GPU timeout per fusion. The user's remaining quota must be at least 1.5 times this value."""


def is_active() -> bool:
    """Return whether the app runs on a ZeroGPU Space."""
    return os.environ.get("SPACES_ZERO_GPU", "").lower() in ("1", "t", "true")


def _call_with_network(model_key: str, origin: hub.WeightsOrigin, function: Callable[..., Any], *arguments: Any) -> Any:
    return function(hub.load_torch_network(MODELS[model_key], origin, DEVICE), *arguments)


@cache
def _get_gpu_function() -> Callable[..., Any]:
    import spaces  # It is installed in the Space's container image.

    adapt_server_function_requests()
    return spaces.GPU(duration=_MAX_GPU_SECONDS)(_call_with_network)


def _get_rejection_reason(error: Exception) -> str | None:
    """Return the scheduler's reason as HTML, such as an exhausted quota, or None for any other `error`."""
    if isinstance(error, gr.Error):  # Before spaces 0.52
        return f"{error.title}: {error.message}"
    detail = getattr(error, "detail", None)
    if (
        isinstance(detail, dict) and "traceback" not in detail
    ):  # Only a failure of the decorated function has a traceback.
        return f"{detail.get('title')}: {detail.get('message')}"
    return None


def create_remote_executor(model_key: str, origin: hub.WeightsOrigin) -> RemoteExecutor:
    """Return an executor on ZeroGPU. Call this before launch: ZeroGPU starts no app without a decorated function."""
    call_on_gpu = partial(_get_gpu_function(), model_key, origin)

    def execute_on_gpu(function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return call_on_gpu(function, *arguments)
        except Exception as error:
            if reason := _get_rejection_reason(error):
                text = html.unescape(re.sub("<[^>]*>", "", reason))
                raise InputError(text.rstrip(". ") + ". The Fast model does not require a GPU") from error
            logging.getLogger("fusion").exception("ZeroGPU failed")
            raise InputError("No GPU is available now. Try again, or choose Fast") from error

    return execute_on_gpu
