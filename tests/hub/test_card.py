"""Rendering the model card."""

import json

import pytest
from huggingface_hub import ModelCard
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from fusion import hub
from fusion.publishing import card
from fusion.registry import MODELS, NIGHT
from tests.hub.write_bundled_card import BUNDLED_CARD_PATH, render_bundled_card

MARKUP_FRAGMENTS = [
    *("`", "```", "\n", "|", "\\", " ", "# ", "*a*"),
    *("<img src=x>", "[a](b)", "![a](b)", "<!-- end of night-fast -->"),
]


def _render_section(training):
    """Return the section of the bundled night-fast model, with `training` as its training record."""
    config = json.loads((hub.BUNDLED_DIRECTORY / "night-fast" / hub.CONFIG_FILE).read_text())
    return card.render_section(NIGHT.default_model, config | {"training": training}, "me/weights")


def _create_training_record(text):
    """Return a training record with `text` in every field that a user controls."""
    return {
        "command": text,
        "lengthened": [text],
        "data": {text: 1},
        "data_terms": [text],
        "init": text,
        "sources": ["LLVIP"],
        "scores": {text: dict.fromkeys(NIGHT.metric_names, 1)},
    }


def _list_token_types(text):
    """Return the Markdown token types of a card after two pushes of a training record that contains `text`."""
    sections = {"night-fast": _render_section(_create_training_record(text))}
    card_text = card.update_card(card.update_card("", sections), sections)
    blocks = MarkdownIt().enable("table").parse(ModelCard(card_text).text)
    return [token.type for block in blocks for token in block.children or [block]]


@given(st.lists(st.sampled_from(MARKUP_FRAGMENTS), min_size=1, max_size=8).map("".join))
def test_user_text_is_not_interpreted_as_markup(text):
    assert _list_token_types(text) == _list_token_types("plain")


@pytest.mark.parametrize("text", ["{{ 6 * 7 }}", "{% endfor %}", "{# comment #}", "100%s"])
def test_user_text_is_not_evaluated_as_template(text):
    assert _render_section(_create_training_record(text)).count(f"`{text}`") == 6


def test_empty_training_record_is_rendered_as_not_recorded():
    section = _render_section({})
    assert "Command: `not recorded`\n\nData: not recorded. Schedule: not recorded.\n\n### Terms\n" in section
    assert "terms were not stated" in section


def test_bundled_card_is_up_to_date():
    """Regenerate the file with `python -m tests.hub.write_bundled_card`."""
    expected = render_bundled_card()
    assert BUNDLED_CARD_PATH.read_text(encoding="utf-8") == expected
    assert expected.count("For non-commercial use only") == len(MODELS)
