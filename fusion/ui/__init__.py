"""The Gradio app."""

import signal
from pathlib import Path

import gradio as gr

from fusion import hub
from fusion.errors import InputError
from fusion.io.discovery import find_modality_directories
from fusion.io.limits import MAX_BYTES
from fusion.parameters import TaskSpec
from fusion.registry import TASKS, list_stored_models
from fusion.ui import endpoints, gradio_internals, night, polarization, store
from fusion.ui.limiter import THREAD_COUNT
from fusion.ui.sliders import render_model_rules
from fusion.ui.tab import FusionTab
from fusion.ui.theme import FAVICON, HEADER, THEME, read_scripts, render_style_element
from fusion.ui.warmup import warm_up_task

_MAX_QUEUE_SIZE = 64
_MAX_SESSIONS = 200
"""Gradio keeps a copy of the page's configuration for each session. The app's state is not in it."""


def _get_origins(task: TaskSpec, requested: hub.WeightsOrigin) -> dict[str, hub.WeightsOrigin]:
    """Return the origin of each of the task's models: `requested` if it has the model, or else the bundled weights."""
    available_models = list_stored_models(requested.directory)
    bundled = hub.WeightsOrigin(hub.BUNDLED_DIRECTORY)
    return {model.name: requested if model.key in available_models else bundled for model in task.models}


def build_app(examples: Path | None = None, weights: hub.WeightsSource = None) -> gr.Blocks:
    """Build the app. Models missing from `weights` and tasks missing from `examples` use the bundled ones."""
    origin = hub.resolve_weights(weights)
    if not list_stored_models(origin.directory):
        raise InputError(f"{origin}: contains no model")
    if examples and not any(find_modality_directories(examples, task.roles) for task in TASKS):
        raise InputError(f"{examples}: found no pairs in directories named visible and infrared, or s0 and dolp")
    with gr.Blocks(title="Lumifuse", fill_width=True, analytics_enabled=False) as blocks:
        gr.HTML(HEADER, elem_id="header", js_on_load=read_scripts("dom", "tabs") + "persistSelectedTab(document.body);")
        services = []
        with gr.Tabs(elem_id="tabs"):
            for page in (night.PAGE, polarization.PAGE):
                with gr.Tab(page.title, id=page.task.name):
                    services.append(FusionTab(page, examples, _get_origins(page.task, origin)).services)
        with gr.Group(visible=False):
            endpoints.add_night_endpoints(services[0])
            endpoints.add_polarization_endpoints(services[1])
    return blocks.queue(max_size=_MAX_QUEUE_SIZE)


def launch_app(
    examples: Path | None = None, weights: hub.WeightsSource = None, host: str | None = None, port: int | None = None
) -> None:
    """Serve the app until SIGINT or SIGTERM."""
    gradio_internals.check_internals()
    gradio_internals.disable_url_downloads()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with store.use_private_directory() as directory:
        blocks = build_app(examples, weights)
        for task in TASKS:
            warm_up_task(task, _get_origins(task, hub.resolve_weights(weights)))
        store.start_cleanup_thread(directory, blocks)
        try:
            blocks.launch(
                server_name=host,
                server_port=port,
                share=False,
                theme=THEME,
                head=render_style_element("".join(map(render_model_rules, TASKS))),
                js=read_scripts("drops", "embedding"),
                favicon_path=FAVICON,
                max_file_size=MAX_BYTES,
                max_threads=THREAD_COUNT,
                state_session_capacity=_MAX_SESSIONS,
                footer_links=[],
                run_history=False,
                enable_monitoring=False,
                ssr_mode=False,
            )
        except OSError:
            raise InputError("cannot bind to the server address; specify a different --port or --host") from None
