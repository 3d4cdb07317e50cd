"""One task's tab: its layout, and the events that connect the page's scripts to the server."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import gradio as gr

from fusion.hub import WeightsOrigin
from fusion.io.limits import MAX_BYTES
from fusion.ui import batch_inputs
from fusion.ui.dispatch import DIRECT_HANDLERS, QUEUED_HANDLERS, Dispatcher
from fusion.ui.examples import Example, find_examples, render_thumbnail
from fusion.ui.files import UPLOAD_NAME
from fusion.ui.input_panel import render_input_panel
from fusion.ui.page import Page
from fusion.ui.service import FusionService, get_initial_service
from fusion.ui.sliders import get_model_config, render_settings_panel
from fusion.ui.stage_panel import render_stage
from fusion.ui.state import FileReference
from fusion.ui.store import THUMBNAIL_SIDE, encode_preview, publish_preview
from fusion.ui.theme import read_scripts

_SCRIPTS = (
    *("dom", "transport", "previews", "viewport", "settings", "view_settings", "scene", "inputs", "examples"),
    *("alignment", "probe", "batch", "video", "stage", "controller"),
)
_CANCELLABLE_HANDLERS = "fuse_batch", "render_video"
_PRIVATE_EVENT: dict[str, Any] = {"show_progress": "hidden", "api_visibility": "private", "trigger_mode": "multiple"}


class FusionTab:
    def __init__(self, page: Page, examples_directory: Path | None, weights: Mapping[str, WeightsOrigin]) -> None:
        """Add the tab to the current Gradio layout. `weights` has the origin of each model."""
        self._page = page
        self.services = {model: FusionService(page.task, model, origin) for model, origin in weights.items()}
        self._default_service = self.services[page.task.default_model.name]
        self._examples = find_examples(examples_directory, self._default_service)
        gr.HTML(self._render_workspace(), apply_default_css=False, js_on_load=None, elem_classes="workspace-block")
        self._add_controller()

    def _render_workspace(self) -> str:
        page = self._page
        service = get_initial_service(page.task, self.services)
        example = self._examples[0]
        service.fuse_preview(example.request)  # The page's first request finds this result in the cache.
        return (
            f'<div class="workspace" id="{page.task.name}"><div class="sidebar"><div class="card scores"></div>'
            f'<div class="card inputs">{render_input_panel(page)}</div>'
            '<p class="card status example-note" hidden></p></div>'
            f'<div class="stage">{render_stage(page, service.format_command(example.request, example.view))}</div>'
            f'<div class="card settings">{render_settings_panel(page, self.services)}</div></div>'
        )

    def _add_controller(self) -> None:
        dispatcher = Dispatcher(self._page, self.services, [example.request for example in self._examples])
        config = self._get_config()
        # gr.HTML accepts a custom event only if the script contains its name.
        config["events"] = [
            *(f"queue_{name}" for name in QUEUED_HANDLERS),
            *(f"cancel_{name}" for name in _CANCELLABLE_HANDLERS),
        ]
        workspace_id = json.dumps(self._page.task.name)
        script = read_scripts(*_SCRIPTS)
        script += f"TabController.start({workspace_id}, {json.dumps(config)}, {{server, trigger, upload}});"
        server_functions: list[Any] = list(map(dispatcher.create_server_function, DIRECT_HANDLERS))
        runner = gr.HTML(js_on_load=script, server_functions=server_functions, elem_classes="runner")
        controller = f"document.getElementById({workspace_id}).controller"
        events = {}
        for name in QUEUED_HANDLERS:
            response = gr.Textbox(visible="hidden", container=False)
            # The handlers' own limiters bound the concurrency.
            events[name] = getattr(runner, f"queue_{name}")(
                dispatcher.create_event_listener(name), None, response, concurrency_limit=None, **_PRIVATE_EVENT
            )
            events[name].failure(None, js=f'() => {{ {controller}.transport.fail("{name}"); }}')
            receive = f'json => {{ {controller}.transport.receive("{name}", json); }}'
            response.change(None, response, js=receive, trigger_mode="multiple")
        for name in _CANCELLABLE_HANDLERS:
            getattr(runner, f"cancel_{name}")(None, cancels=events[name], **_PRIVATE_EVENT)

    def _get_config(self) -> dict[str, Any]:
        page = self._page
        return {
            "slot_labels": page.slot_labels,
            "single_file_hint": page.single_file_hint,
            "views": {
                name: {"label": view.label, "has_wipe": bool(view.comparison), "is_optional": view.is_optional}
                for name, view in page.views.items()
            },
            "view_settings": [
                {"name": each.name, "views": each.views, "default": each.default} for each in page.task.view_settings
            ],
            "options": {control.name: {"label": control.label, "choices": control.choices} for control in page.options},
            "models": {model: get_model_config(service.model_spec) for model, service in self.services.items()},
            "examples": list(map(self._get_example_config, self._examples)),
            "upload_name": UPLOAD_NAME,
            "max_file_bytes": MAX_BYTES,
            "max_scene_files": page.max_scene_files,
            "batch": {"max_files": batch_inputs.MAX_FILES, "max_bytes": batch_inputs.MAX_BYTES},
        }

    def _get_example_config(self, example: Example) -> dict[str, Any]:
        references = [FileReference(name=file.name).model_dump() for file in example.request.files]
        slots = [references[:1], references[1:]] if len(references) == 2 else [references, []]
        thumbnail = encode_preview(render_thumbnail(example, self._default_service), THUMBNAIL_SIDE)
        return {name: getattr(example, name) for name in ("title", "description", "view", "credit", "credit_url")} | {
            "scene": {"slots": slots, "options": dict(example.option_values)},
            "thumbnail": publish_preview(thumbnail),
            "is_video": example.request.video is not None,
        }
