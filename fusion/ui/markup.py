"""HTML for the controls. The scripts fill it from the page's state, so it contains no user's text.

The controls are native elements. Gradio's would keep a second copy of each value, and reset a restored one to it.
"""

from collections.abc import Mapping
from html import escape


def render_button(label: str, action: str, style: str = "", value: str = "", name: str = "", **data: str) -> str:
    """Return a button whose click the scripts handle as `action`.

    `label` is HTML, `name` replaces it for screen readers and as a tooltip, and `data` become attributes.
    """
    attributes = "".join(f' data-{key}="{escape(text)}"' for key, text in data.items())
    if name:
        attributes += f' aria-label="{name}" title="{name}"'
    return f'<button class="button {style}" data-action="{action}" value="{value}"{attributes}>{label}</button>'


def render_file_button(label: str, attributes: str = "", name: str = "") -> str:
    """Return a button that opens the dialog of a hidden file input with `attributes`."""
    return f'{render_button(label, "pick", name=name)}<input type="file" {attributes} hidden>'


def render_checkbox(label: str, attributes: str, class_name: str = "") -> str:
    """Return a checkbox whose input element has `attributes`."""
    return f'<label class="checkbox {class_name}"><input type="checkbox" {attributes}>{label}</label>'


def render_radio_group(
    name: str, label: str, choices: Mapping[str, str], class_name: str, attributes: str = "", checked: str = ""
) -> str:
    """Return a radio button for each value and label in `choices`. `name` is unique. The default is the first."""
    checked = checked or next(iter(choices))
    attributes += f' type="radio" name="{name}"'
    radios = "".join(
        f'<label><input {attributes} value="{value}"{" checked" * (value == checked)}>{text}</label>'
        for value, text in choices.items()
    )
    return f'<div class="radios {class_name}" role="radiogroup" aria-label="{label}">{radios}</div>'


def render_status(class_name: str = "", hint: str = "") -> str:
    """Return an empty live region. The scripts show `hint` in it while there is no other text."""
    return f'<p class="status {class_name}" role="status" data-hint="{escape(hint)}"></p>'
