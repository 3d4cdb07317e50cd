"""All uses of Gradio's private API, which `check_internals` verifies at start-up."""

import inspect
from collections.abc import Callable
from typing import Any

import gradio as gr
import gradio.processing_utils
import gradio.utils

_REQUIRED_FUNCTIONS = (
    (gradio.utils, "get_upload_folder", ()),
    (gradio.utils, "get_function_with_locals", ("request",)),
    (gradio.processing_utils, "async_ssrf_protected_download", ("url", "cache_dir")),
)
"""Each function's module and name, and the parameters that this module relies on."""


def check_internals() -> None:
    """Raise `RuntimeError` if the installed Gradio does not define a private attribute that this module uses.

    Patching a renamed function would have no effect, so the server would download arbitrary URLs.
    """
    missing = [] if hasattr(gr.Blocks(analytics_enabled=False), "temp_file_sets") else ["Blocks.temp_file_sets"]
    for module, name, parameter_names in _REQUIRED_FUNCTIONS:
        function = getattr(module, name, None)
        if function is None:
            missing.append(f"{module.__name__}.{name}")
            continue
        parameters = inspect.signature(function).parameters
        accepts_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
        missing += [f"{name}({each})" for each in parameter_names if each not in parameters and not accepts_any]
    if missing:
        raise RuntimeError(
            f"Gradio {gr.__version__} does not define {', '.join(missing)}; install a version in requirements.txt"
        )


def get_upload_directory() -> str:
    """Return the directory in which Gradio stores uploads, and from which it serves files."""
    return gradio.utils.get_upload_folder()


def unregister_files(blocks: gr.Blocks, paths: set[str]) -> None:
    """Remove deleted `paths` from the sets in which `blocks` tracks its files, which would grow without bound."""
    for tracked_paths in blocks.temp_file_sets:
        tracked_paths -= paths


def disable_url_downloads() -> None:
    """Reject a URL that is passed as a file. Gradio downloads it without a size limit, and has no setting for that."""

    async def reject_url(url: str, cache_dir: str) -> str:
        raise gr.Error("Expected an uploaded file, got a URL; this server does not fetch URLs", print_exception=False)

    gradio.processing_utils.async_ssrf_protected_download = reject_url


def adapt_server_function_requests() -> None:
    """Pass a `gr.Request` to the server functions of gr.HTML. Call this after importing `spaces`.

    Its wrapper of `get_function_with_locals` requires a `gr.Request`, but for those functions Gradio passes FastAPI's
    request, and every call would fail with status 500.
    """
    get_function_with_locals = gradio.utils.get_function_with_locals

    def call_with_gradio_request(*args: Any, **kwargs: Any) -> Callable[..., Any]:
        if not isinstance(kwargs.get("request"), gr.Request | list | None):
            kwargs["request"] = gr.Request(kwargs["request"])
        return get_function_with_locals(*args, **kwargs)

    gradio.utils.get_function_with_locals = call_with_gradio_request
