"""Validate a page's requests, route them to `RequestHandler`, and convert every failure to a response."""

import json
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import gradio as gr
from pydantic import ValidationError

from fusion.errors import InputError, SwappedInputsError
from fusion.runtime import is_out_of_memory
from fusion.ui.files import FileResolver, MissingFileError
from fusion.ui.handlers import RequestHandler, Response
from fusion.ui.limiter import ServerBusyError
from fusion.ui.page import Page
from fusion.ui.request import FusionRequest
from fusion.ui.service import FusionService
from fusion.ui.state import BatchPayload, DownloadPayload, PageState, ProbePayload, UploadPayload

DIRECT_HANDLERS = (
    "assign_files_to_slots",
    "add_label_map",
    "load_alignment",
    "describe_scene",
    "render_draft",
    "render_preview",
    "compute_losses",
    "read_thermal_values",
    "render_alignment_images",
    "inspect_batch",
)
"""These are plain HTTP calls: a Gradio event's overhead in the browser exceeds a fast fusion's latency."""
QUEUED_HANDLERS = (
    "render_preview",
    "render_full_size",
    "compute_scores",
    "create_download",
    "fuse_batch",
    "render_video",
)
"""These may be slow, so they are Gradio events, which stay open for minutes and carry ZeroGPU's token."""
_SCHEMAS: dict[str, type[PageState] | type[UploadPayload]] = {
    "assign_files_to_slots": UploadPayload,
    "add_label_map": UploadPayload,
    "load_alignment": UploadPayload,
    "create_download": DownloadPayload,
    "read_thermal_values": ProbePayload,
    "inspect_batch": BatchPayload,
    "fuse_batch": BatchPayload,
}
"""The other handlers take a `PageState`."""


def _describe_error(error: Exception, handler: RequestHandler) -> Response:
    if isinstance(error, InputError):
        return {
            "error": handler.translate_message(error),
            "is_swapped": isinstance(error, SwappedInputsError),
            "is_file_missing": isinstance(error, MissingFileError),
            "is_transient": isinstance(error, ServerBusyError),
        }
    if is_out_of_memory(error):
        return {"error": "The server is out of memory. Try again, or use smaller images", "is_transient": True}
    logging.getLogger("fusion").error("A request failed", exc_info=error)
    return {"error": "The request failed because of an error on the server", "is_transient": True}


class Dispatcher:
    def __init__(self, page: Page, services: Mapping[str, FusionService], examples: Sequence[FusionRequest]) -> None:
        self._page = page
        self._services = services
        self._example_files = {file.name: file for example in examples for file in example.files}

    def dispatch_request(self, name: str, data: Any) -> Iterator[Response]:
        """Yield the responses of the handler `name` to the JSON value `data`. The last is its result or its error."""
        try:
            payload = _SCHEMAS.get(name, PageState).model_validate(data)
        except ValidationError:
            yield {"error": "The page state failed schema validation. Press Clear"}
            return
        handler = RequestHandler(self._page, self._services, FileResolver(self._example_files), payload.scene)
        try:
            responses = getattr(handler, name)(payload)
            yield from [responses] if isinstance(responses, dict) else responses
        except Exception as error:  # The page would treat an HTTP error as a lost connection, and retry indefinitely.
            yield _describe_error(error, handler)

    def create_server_function(self, name: str) -> Callable[[Any], Response]:
        """Return the handler `name` as a server function of gr.HTML."""

        def handle_call(data: Any) -> Response:
            [response] = self.dispatch_request(name, data)
            return response

        handle_call.__name__ = name
        return handle_call

    def create_event_listener(self, name: str) -> Callable[[gr.EventData], Iterator[str]]:
        """Return the handler `name` as a Gradio listener, whose JSON outputs carry their request's id."""

        def handle_event(event: gr.EventData) -> Iterator[str]:
            for response in self.dispatch_request(name, event.payload):
                yield json.dumps(response | {"request_id": event.request_id})

        return handle_event
