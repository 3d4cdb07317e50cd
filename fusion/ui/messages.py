"""Error messages and notes as the app shows them: with the user's file names, and controls in place of flags."""

import re
from collections.abc import Callable, Mapping

from fusion.text import escape_control_characters
from fusion.ui.option_controls import PANEL_TITLE
from fusion.ui.page import Page

OTHER_CONTROLS = {
    "--align FILE.json": "Alignment > Load alignment",
    "--save-transform": "Alignment > Save alignment",
    "--save-stokes": f"{PANEL_TITLE} > Save Stokes",
    "--save-temperatures": "Save temperatures",
    "--time-offset": "Time offset",
    "--time-offset SECONDS": "Time offset",
    "--labels": "Add label map",
}
"""The button label for each flag. The input options' controls are in each page's `options`."""

Translations = Mapping[str, str]
"""The replacement of each phrase, such as `--align resize`, or of each server path."""


def format_flag(option_name: str) -> str:
    """Return the command-line flag of a keyword."""
    return "--" + option_name.replace("_", "-")


def get_control_names(page: Page) -> Translations:
    """Return the quoted name of the control on `page` for each flag, and for each flag with a value."""
    names = dict(OTHER_CONTROLS)
    names |= {f"--model {method.name}": method.title for method in page.task.models}
    for control in page.options:
        flag = format_flag(control.name)
        names[flag] = f"{PANEL_TITLE} > {control.label}"
        names |= {f"{flag} {value}": f"{names[flag]} > {label}" for value, label in control.choices.items()}
    return {phrase: f"“{name}”" for phrase, name in names.items()}


def get_keyword_names(page: Page) -> Translations:
    """Return the keyword of the page's public endpoint for each flag."""
    names = {
        format_flag(name): name
        for name in ("labels", "model", "time_offset", *(control.name for control in page.options))
    }
    return names | {"--align FILE.json": "alignment", "--time-offset SECONDS": "time_offset"}


def create_translator(flag_names: Translations, file_names: Translations) -> Callable[[object], str]:
    """Return a function that rewrites an error or a note in a single pass, so a file named like a flag is unchanged.

    Args:
        flag_names: the replacement of each flag.
        file_names: the user's name for each server path.
    """
    # Messages contain paths with their control characters escaped.
    replacements = {
        escape_control_characters(path): escape_control_characters(name) for path, name in file_names.items()
    }
    patterns = {phrase: rf"(?<![\w-]){re.escape(phrase)}(?![\w-]|\.\w)" for phrase in flag_names}
    patterns |= {path: re.escape(path) for path in replacements}
    replacements = {**flag_names, **replacements}
    pattern = re.compile("|".join(patterns[text] for text in sorted(patterns, key=len, reverse=True)))
    return lambda message: pattern.sub(lambda match: replacements[match[0]], str(message))
