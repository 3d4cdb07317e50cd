"""Regenerate `fusion/weights/README.md`. Run with `python -m tests.hub.write_bundled_card`."""

from fusion import hub
from fusion.publishing.card import update_card
from fusion.publishing.push import describe_models
from fusion.registry import MODELS

BUNDLED_CARD_PATH = hub.BUNDLED_DIRECTORY / "README.md"


def render_bundled_card():
    """Return the card that pushing the bundled weights to an empty repository would write."""
    return update_card("", describe_models(hub.resolve_weights("bundled"), MODELS, "bundled"))


if __name__ == "__main__":
    BUNDLED_CARD_PATH.write_text(render_bundled_card(), encoding="utf-8")
