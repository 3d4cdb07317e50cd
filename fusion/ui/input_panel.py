"""The HTML of the panel that chooses a scene: the slots, the examples, the input options and the batch."""

from fusion.ui.markup import (
    render_button,
    render_checkbox,
    render_file_button,
    render_radio_group,
    render_status,
)
from fusion.ui.option_controls import PANEL_TITLE, OptionControl
from fusion.ui.page import Page
from fusion.ui.video_limits import LIMITS_TEXT


def _render_option(control: OptionControl, group: str) -> str:
    attributes = f'data-option="{control.name}"'
    choices = {"": control.default_label, **control.choices}
    if control.widget == "checkbox":
        return render_checkbox(control.label, attributes)
    widgets = ""
    if control.widget == "select":
        entries = "".join(f'<option value="{value}">{text}</option>' for value, text in choices.items())
        widgets = f'<select {attributes} aria-label="{control.label}">{entries}</select>'
    elif control.choices:
        widgets = render_radio_group(f"{group}-{control.name}", f"{control.label} mode", choices, "choice", attributes)
    if control.widget == "text":
        widgets += f'<input type="text" {attributes} aria-label="{control.label}" placeholder="{control.placeholder}">'
    optional = f' data-optional="{control.name}" hidden' * control.is_optional
    return f'<div class="field"{optional}>{control.label}{widgets}</div>'


def _render_scene_panel(page: Page) -> str:
    """Return the slots, the active input options and the label maps."""
    slots = "".join(
        f'<div class="slot"><div class="drop"><span class="slot-label">{label}</span><span class="upload">Upload</span>'
        f'<input type="file" multiple aria-label="{label}" title="Drop a file here, or click"></div>'
        f'<p class="status name"></p><p class="status format"></p></div>'
        for label in page.slot_labels
    )
    buttons = render_button("Swap", "swap", "small") + render_button("Clear", "clear", "small")
    label_buttons = render_file_button("Add label map") + render_button("Remove", "remove-labels")
    label_status = render_status(hint="Optional. Without any, regions are found automatically.")
    labels = f'<div class="labels"><div class="actions">{label_buttons}</div>{label_status}</div>'
    return (
        f'<div class="heading"><h2>Your images</h2>{buttons}</div><div class="slots">{slots}</div>'
        f'{render_status("slots-status")}<div class="active-options"></div>'
        f'<p class="status slot-hint">{page.slot_hint}</p>{labels if page.has_label_maps else ""}'
    )


def _render_options_panel(page: Page) -> str:
    options = "".join(_render_option(control, page.task.name) for control in page.options)
    buttons = "".join(render_button(label, "download", value=kind) for kind, label in page.downloads.items())
    return f'{options}<div class="actions">{buttons}</div><p class="status">{LIMITS_TEXT}</p>'


def _render_batch_panel(page: Page) -> str:
    """Return the pickers of the batch's two lists, its options, its status and its buttons."""
    pickers = "".join(
        render_file_button(label, f'multiple data-list="{index}"')
        + render_file_button("Directory", f'webkitdirectory data-list="{index}"', f"{label.split()[0]} directory")
        for index, label in enumerate(page.batch_labels)
    )
    buttons = (
        render_button("Fuse all to a zip", "run-batch", "primary")
        + render_button("Cancel", "cancel-batch")
        + render_button("Empty", "empty-batch")
    )
    options = render_checkbox("Save the selected view", 'name="saves_view"')
    if page.has_thermal_values:
        options += render_checkbox("Add a CSV of minimum, mean and maximum", 'name="saves_csv"')
    status = render_status("batch-state", page.batch_hint)
    return f'<div class="batch-pickers">{pickers}</div>{status}{options}<div class="actions">{buttons}</div>'


def render_input_panel(page: Page) -> str:
    """Return the scene's panel, above tabs for the examples, the input options and the batch."""
    panels = {
        "Examples": '<div class="examples"></div>',
        PANEL_TITLE: _render_options_panel(page),
        "Batch": f'<div class="panel batch">{_render_batch_panel(page)}</div>',
    }
    tabs = "".join(f'<button role="tab">{title}</button>' for title in panels)
    tab_panels = "".join(f'<div class="panel" role="tabpanel" hidden>{panel}</div>' for panel in panels.values())
    return f'{_render_scene_panel(page)}<div class="panel-tabs" role="tablist">{tabs}</div>{tab_panels}'
