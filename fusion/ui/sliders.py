"""The settings panel: for each model, the presets, and a slider or a switch for each parameter."""

import math
from collections.abc import Mapping
from dataclasses import asdict
from html import escape
from typing import Any

from fusion.hub import BUNDLED_DIRECTORY
from fusion.parameters import ModelSpec, Parameter, TaskSpec
from fusion.ui.markup import render_button, render_checkbox, render_radio_group
from fusion.ui.page import Page
from fusion.ui.service import FusionService, get_initial_service


def _list_parameters(model_spec: ModelSpec) -> list[Parameter]:
    # A loss term that was dropped in training has a default weight of 0, and no slider.
    return [parameter for parameter in model_spec.loss_weights if parameter.default] + list(model_spec.options)


def _get_presets(model_spec: ModelSpec) -> dict[str, Mapping[str, float]]:
    return {"Default": {}, **model_spec.presets}


def _render_parameter(parameter: Parameter, is_loss_weight: bool) -> str:
    """Return the HTML control for `parameter`. A loss weight's slider position is log2(value / default)."""
    label = parameter.label
    help_text = f'<p class="help">{parameter.help}</p>'
    if parameter.is_switch:
        body = render_checkbox(label, f'title="{escape(parameter.help)}"{" checked" * bool(parameter.default)}')
    else:
        values = parameter.low, parameter.high, parameter.default
        low, high, default = (math.log2(value / parameter.default) if is_loss_weight else value for value in values)
        attributes = f'min="{low:g}" max="{high:g}" step="{0.25 if is_loss_weight else 0.05}" value="{default:g}"'
        term = f'<span class="term term-value"></span><span class="term">{parameter.symbol}</span>' * is_loss_weight
        body = (
            f'<div class="parameter-label"><span>{label}</span>{term}<span class="readout"></span></div>'
            f'{help_text}<input type="range" aria-label="{label}" {attributes}>'
        )
    return f'<div class="parameter parameter-{parameter.name}">{body}</div>'


def _render_model_settings(service: FusionService) -> str:
    model_spec = service.model_spec
    loss_weights = [parameter for parameter in _list_parameters(model_spec) if parameter not in model_spec.options]
    presets = [render_button(name, "preset", value=name) for name in _get_presets(model_spec)]
    terms = ", for non-commercial use" if service.weights.directory == BUNDLED_DIRECTORY else ""
    parts = [
        f'<div class="heading"><h2>Presets</h2>{render_button("Reset", "reset", "small")}</div>',
        f'<div class="presets">{"".join(presets)}</div>',
        f'<div class="heading"><h2>Loss weights</h2>{render_checkbox("Show losses", "", "show-terms")}</div>',
        *(_render_parameter(parameter, is_loss_weight=True) for parameter in loss_weights),
        "<hr>",
        *(_render_parameter(parameter, is_loss_weight=False) for parameter in model_spec.options),
        f'<p class="status">Weights: {escape(service.weights.label)}{terms}</p>',
    ]
    return f'<div class="parameters for-{model_spec.name}">{"".join(parts)}</div>'


def render_settings_panel(page: Page, services: Mapping[str, FusionService]) -> str:
    """Return the model switch, each model's settings, and the glossary. Only the chosen model's settings are shown."""
    titles = {model: service.model_spec.title for model, service in services.items()}
    initial_model = get_initial_service(page.task, services).model_spec.name
    switch = render_radio_group(f"{page.task.name}-model", "Model", titles, "choice model", checked=initial_model)
    entries = "".join(f'<p class="help"><b>{term}</b> {text}</p>' for term, text in page.glossary.items())
    glossary = f'<hr><div class="panel glossary">{entries}</div>' if entries else ""
    return switch + "".join(map(_render_model_settings, services.values())) + glossary


def get_model_config(model_spec: ModelSpec) -> dict[str, Any]:
    """Return the model's parameters and presets, in the format of settings.js."""
    parameters = [
        asdict(parameter) | {"is_loss_weight": parameter not in model_spec.options}
        for parameter in _list_parameters(model_spec)
    ]
    return {"parameters": parameters, "presets": _get_presets(model_spec), "is_live": model_spec.is_real_time}


def render_model_rules(task: TaskSpec) -> str:
    """Return the CSS that hides, while each model is selected, the settings and label maps that it lacks."""
    rules = []
    for model in task.models:
        selectors = [f".for-{other.name}" for other in task.models if other is not model]
        selectors += [] if model.accepts_label_maps else [".labels"]
        selected = f'#{task.name}:has(.model [value="{model.name}"]:checked)'
        rules.append(f"{selected} :is({', '.join(selectors)}) {{ display: none; }}\n")
    return "".join(rules)
