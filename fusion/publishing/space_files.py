"""The files of a deployed Space: the package, `app.py`, `requirements.txt` and the card."""

import re
from importlib import metadata
from pathlib import Path

from huggingface_hub import SpaceCard

from fusion import hub
from fusion.errors import InputError
from fusion.example_data import RENDERED_DIRECTORY
from fusion.example_data.rendered import RENDERED_EXAMPLES
from fusion.hub.serialization import get_model_files
from fusion.publishing.templating import CARD_FILE, parse_card, render_template
from fusion.registry import MODELS

DISPLAY_METADATA = {
    "title": "Lumifuse",
    "emoji": "🌃",
    "colorFrom": "yellow",
    "colorTo": "indigo",
    "license": "apache-2.0",
}
RUNTIME_METADATA = {"sdk": "gradio", "python_version": "3.12", "app_file": "app.py"}

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
_PACKAGE_PATTERNS = (
    "**/*.py",
    "**/*.pyi",  # lazy_loader reads the public names from `__init__.pyi` at import time.
    "publishing/templates/*.md.jinja",
    "ui/**/*.css",
    "ui/**/*.js",
    "ui/**/*.svg",
    "weights/README.md",
    "weights/LICENSE",
)
_APP_SCRIPT = 'from fusion.cli import main\n\nif __name__ == "__main__":\n    main(["app"])\n'
_DEFAULT_BODY_PATTERN = re.compile(r"^Check out the configuration reference at \S+\s*$", re.MULTILINE)
"""Matches the body of the card that the Hub creates for a new Space."""


def list_package_files() -> list[Path]:
    """Return the sorted paths of the package files to upload. Files in the working directory are excluded."""
    paths = {hub.BUNDLED_DIRECTORY / path for path in get_model_files(MODELS)}
    paths.update(RENDERED_DIRECTORY / path for example in RENDERED_EXAMPLES for path in example.paths)
    for pattern in _PACKAGE_PATTERNS:
        paths.update(_PACKAGE_DIRECTORY.glob(pattern))
    return sorted(paths)


def get_space_path(path: Path) -> str:
    """Return the path in the Space's repository of `path`, which is inside the package."""
    return path.relative_to(_PACKAGE_DIRECTORY.parent).as_posix()


def read_requirements() -> str:
    """Return the text of `requirements.txt`: the installed distribution's dependencies, without extras."""
    try:
        return "".join(f"{line}\n" for line in metadata.requires("lumifuse") or () if "extra ==" not in line)
    except metadata.PackageNotFoundError:
        raise InputError("deploying requires the lumifuse distribution; run `pip install -e .` in its clone") from None


def update_space_card(previous_text: str, has_app: bool) -> str:
    """Return the card `previous_text` with the metadata that the app requires, preserving the owner's text.

    The app's description, which has the non-commercial notice, replaces the Hub's default body.
    Unless the Space already `has_app`, the description is also appended to the owner's text.
    """
    card = parse_card(SpaceCard, previous_text)
    description = render_template("space_card")
    owner_text, default_body_count = _DEFAULT_BODY_PATTERN.subn("", card.text)
    owner_text = owner_text.strip()
    if (default_body_count or not owner_text or not has_app) and description.strip() not in owner_text:
        card.text = f"\n{owner_text}\n{description}" if owner_text else description
    is_default_card = not owner_text and not has_app
    for key, value in DISPLAY_METADATA.items():
        # The license is the only field of the Hub's default card that the owner chose.
        if not card.data.get(key) or (is_default_card and key != "license"):
            card.data[key] = value
    for key, value in (RUNTIME_METADATA | {"sdk_version": metadata.version("gradio")}).items():
        card.data[key] = value
    return str(card)


def collect_space_files(card_text: str, requirements: str) -> dict[str, bytes]:
    """Return the content of each file by its path in the Space, with the given card and `requirements.txt`."""
    files = {get_space_path(path): path.read_bytes() for path in list_package_files()}
    generated_texts = {CARD_FILE: card_text, "app.py": _APP_SCRIPT, "requirements.txt": requirements}
    return files | {path: text.encode() for path, text in generated_texts.items()}
