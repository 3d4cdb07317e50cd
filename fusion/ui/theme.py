"""The app's theme, header and scripts. Layout is in the style sheets."""

from collections.abc import Iterable
from pathlib import Path

import gradio as gr

FAVICON = Path(__file__).with_name("logo.svg")
HEADER = (
    f"{FAVICON.read_text(encoding='utf-8')}<h1>Lumifuse</h1><p>See in the dark, find hot spots, and remove glare</p>"
)

THEME = gr.themes.Base(
    primary_hue="orange",
    neutral_hue="slate",
    radius_size="md",
    font=[gr.themes.LocalFont("IBM Plex Sans", weights=[400, 700]), "system-ui", "sans-serif"],
    font_mono=[gr.themes.LocalFont("IBM Plex Mono", weights=[400]), "ui-monospace", "monospace"],
).set(
    body_background_fill="*neutral_100",
    body_background_fill_dark="#0b1020",
    body_text_color_subdued="*neutral_600",
    body_text_color_subdued_dark="*neutral_400",
    block_background_fill_dark="#151c30",
    input_background_fill="*neutral_100",
    input_background_fill_dark="#0b1020",
    border_color_primary_dark="#283149",
    slider_color="*primary_600",
    slider_color_dark="*primary_400",
    checkbox_background_color_selected="*primary_600",
    checkbox_background_color_selected_dark="*primary_600",
    button_primary_background_fill="*primary_700",
    button_primary_background_fill_hover="*primary_800",
    button_primary_background_fill_dark="*primary_400",
    button_primary_background_fill_hover_dark="*primary_300",
    button_primary_text_color_dark="*neutral_950",
)


def _read_files(names: Iterable[str], suffix: str) -> str:
    return "".join(Path(__file__).with_name(name + suffix).read_text(encoding="utf-8") for name in names)


def read_scripts(*names: str) -> str:
    """Return the package's files `<name>.js`, concatenated into one scope."""
    return _read_files(names, ".js")


def render_style_element(workspace_rules: str) -> str:
    """Return the style sheets, and `workspace_rules`, as HTML for the page's head.

    Gradio's `css` argument would rewrite the selectors. Nesting them in an ID gives them precedence over its resets.
    """
    nested_rules = _read_files(("controls", "panels", "stage", "layout"), ".css") + workspace_rules
    return f"<style>{_read_files(['page'], '.css')}#tabs {{{nested_rules}}}</style>"
