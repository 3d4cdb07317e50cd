"""The HTML around the result: its views and their settings, the alignment editor, video and export."""

import math
from html import escape

from fusion.parameters import ViewSetting
from fusion.sensors.colormaps import build_colormap
from fusion.tasks.night.spec import COLORMAP
from fusion.ui.markup import (
    render_button,
    render_checkbox,
    render_file_button,
    render_radio_group,
    render_status,
)
from fusion.ui.page import Page
from fusion.video.streams import TEMPORAL_SMOOTHING

_KEYS_HINT = "Plus and minus zoom, and the arrow keys move"
_PICK_HINT = ". Enter picks the point under the cursor"
_FULLSCREEN_ICON = (
    '<svg viewBox="0 0 16 16" aria-hidden="true"><path d="M2 6V2h4M10 2h4v4M14 10v4h-4M6 14H2v-4"/></svg>'
)


def _render_viewport(label: str, content: str, can_pick: bool, class_name: str = "") -> str:
    """Return the element that `Viewport` in viewport.js controls."""
    name = f"{label}. {_KEYS_HINT}{_PICK_HINT * can_pick}"
    return (
        f'<div class="viewport {class_name}" tabindex="0" role="application" aria-label="{name}">'
        f'{content}<div class="canvas points"></div></div>'
    )


def _render_zoom_controls() -> str:
    buttons = (
        render_button("&minus;", "zoom", value="-1", name="Zoom out")
        + render_button("Zoom to 100%", "toggle-zoom")
        + render_button("+", "zoom", value="1", name="Zoom in")
    )
    return f'<div class="zoom" role="group" aria-label="Zoom">{buttons}</div>'


def _render_colormap_swatch(name: str) -> str:
    stops = ", ".join(f"rgb{tuple(color)}" for color in build_colormap(name)[::17].round().astype(int).tolist())
    return f'{name.capitalize()}<i style="background: linear-gradient(to right, {stops})"></i>'


def _render_view_setting(setting: ViewSetting) -> str:
    attributes = f'aria-label="{setting.label}" data-value'
    if setting.choices:
        render_choice = _render_colormap_swatch if setting is COLORMAP else str.capitalize
        choices = {name: render_choice(name) for name in setting.choices}
        widget = render_radio_group(
            setting.name, setting.label, choices, "swatches", "data-value", str(setting.default)
        )
    elif math.isinf(setting.high):
        widget = f'<input {attributes} type="number" step="any" placeholder="Automatic"><span class="unit"></span>'
    else:
        step = 1 if setting.high - setting.low > 10 else 0.01
        value = setting.high if setting.default is None else setting.default
        limits = f'min="{setting.low:g}" max="{setting.high:g}" step="{step}" value="{value}"'
        widget = f'<input {attributes} type="range" {limits}><span class="readout"></span>'
        if setting.default is None:
            widget += render_checkbox("Automatic", f'aria-label="Automatic {setting.label}" data-automatic checked')
    return (
        f'<div class="view-setting" data-setting="{setting.name}" title="{escape(setting.help)}" hidden>'
        f"{setting.label}{widget}</div>"
    )


def _render_probe() -> str:
    buttons = render_button("Clear points", "clear-points", "small")
    buttons += render_button("Save temperatures", "download", "small", "temperatures")
    return f'<div class="probe" hidden><p class="probe-status" role="status"></p>{buttons}</div>'


def _render_viewer(page: Page) -> str:
    """Return the image with its overlays, and the rows of controls under it."""
    layers = "".join(
        f'<div class="layer {side}"><div class="canvas"></div><span class="side"></span></div>'
        for side in ("left", "right")
    )
    divider = '<div class="divider" role="slider" tabindex="0" aria-label="Divider position"></div>'
    overlay = (
        '<div class="prompt-box"></div><p class="activity" role="status"></p><p class="request-error" role="alert"></p>'
        '<div class="player" hidden><video controls loop muted playsinline aria-label="Rendered video"></video>'
        '<p class="stale-label">Rendered with earlier settings</p></div>'
    )
    captions = "".join(
        f'<p class="caption" data-view="{name}" hidden>{view.caption}</p>' for name, view in page.views.items()
    )
    tools = (
        render_checkbox("Wipe", "checked", "wipe")
        + _render_zoom_controls()
        + render_button(_FULLSCREEN_ICON, "fullscreen", name="Full screen")
    )
    settings = "".join(map(_render_view_setting, page.task.view_settings))
    viewport = _render_viewport("Result", layers + divider, page.has_thermal_values, "picture")
    return (
        f'<div class="viewer"><div class="frame">{viewport}{overlay}</div><div class="view-settings">{settings}</div>'
        f'<div class="view-bar">{captions}<div class="tools">{tools}</div></div>'
        f"{_render_probe() if page.has_thermal_values else ''}</div>"
    )


def _render_alignment_editor(page: Page) -> str:
    image = '<div class="canvas"></div>'
    pickers = "".join(
        f'<div class="picker" hidden><div class="frame">{_render_viewport(label, image, can_pick=True)}</div>'
        f"{_render_zoom_controls()}</div>"
        for label in page.slot_labels
    )
    buttons = (
        render_button("Undo", "undo")
        + render_file_button("Load alignment")
        + render_button("Save alignment", "download", value="alignment")
    )
    actions = f'<div class="actions">{render_status()}{buttons}</div>'
    return f'<div class="aligner"><div class="pickers">{pickers}</div>{actions}</div>'


def _render_video_panel(page: Page) -> str:
    """Return the scrubber, the video settings, and the render's status."""
    display = render_radio_group(
        f"{page.task.name}-display", "Display", {"frame": "Frame", "result": "Video"}, "choice display"
    )
    scrubber = (
        '<input type="range" data-video="position" aria-label="Frame position" min="0" max="1" step="any" value="0">'
    )
    offset = (
        f'<label title="Added to the timestamps of {page.slot_labels[1]}">Time offset (s)'
        '<input type="number" data-video="offset" step="0.01" value="0"></label>'
    ) + render_checkbox("Automatic", 'data-video="automatic"')
    smoothing = (
        'Temporal smoothing<input type="range" data-video="smoothing" aria-label="Temporal smoothing" min="0" max="1"'
        f' step="0.05" value="{TEMPORAL_SMOOTHING.default:g}"><span class="readout"></span>'
    )
    buttons = render_button("Cancel", "cancel-render", "small")
    buttons += render_button("Download earlier render", "download-video", "small")
    return (
        '<div class="card video-panel">'
        f'<div class="video-row">{display}{scrubber}<span class="video-time"></span></div>'
        f'<div class="video-row video-settings"><div class="video-offset">{offset}</div>'
        f'<div class="video-smoothing" title="{TEMPORAL_SMOOTHING.help}">{smoothing}</div></div>'
        f'<div class="video-row render-state">{render_status("render-status")}'
        f'<progress aria-label="Render progress" hidden></progress>{buttons}</div></div>'
    )


def _render_export(command: str) -> str:
    """Return the Scores and Download buttons, those that replace Download for a video, and the command."""
    buttons = (
        render_button("Scores", "score")
        + render_button('Download full-size PNG<small class="download-view"></small>', "download", "primary", "view")
        + render_button("Render video", "render-video", "primary")
        + render_button("Download MP4", "download-video", "primary")
    )
    return (
        f'<div class="export-buttons">{buttons}</div><div class="card command-box">'
        f'<div class="heading"><span>Same result from the command line</span>{render_button("Copy", "copy", "small")}'
        f'</div><code class="command">{escape(command)}</code></div>'
    )


def render_stage(page: Page, command: str) -> str:
    """Return the middle column. `command` is shown until the first preview arrives."""
    labels = {name: view.label for name, view in page.views.items()}
    return (
        render_radio_group(f"{page.task.name}-view", "View", labels, "views")
        + _render_viewer(page)
        + (_render_alignment_editor(page) if "alignment" in page.views else "")
        + '<p class="note" role="status"></p>'  # Above the pickers, it would move them between two clicks.
        + _render_video_panel(page)
        + f'<div class="export">{_render_export(command)}</div>'
    )
