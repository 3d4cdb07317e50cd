"""Render the Markdown templates in `templates/`, and parse the cards into which they are inserted."""

import re
from functools import cache
from typing import TypeVar

from huggingface_hub import RepoCard
from jinja2 import Environment, PackageLoader, StrictUndefined

from fusion.text import escape_control_characters

CARD_FILE = "README.md"

CardType = TypeVar("CardType", bound=RepoCard)


def _format_inline_code(value: object) -> str:
    """Return `value` as one inline code span, in which Markdown, HTML and links are not interpreted."""
    line = escape_control_characters(str(value))
    fence = "`" * (1 + max(map(len, re.findall("`+", line)), default=0))
    return f"{fence} {line} {fence}" if "`" in line else f"`{line}`"


def _escape_table_cell(text: str) -> str:
    return text.replace("|", r"\|")


@cache
def _create_environment() -> Environment:
    # HTML autoescaping does not apply to Markdown; the templates escape with the filters below.
    environment = Environment(
        loader=PackageLoader("fusion.publishing"),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["inline_code"] = _format_inline_code
    environment.filters["table_cell"] = _escape_table_cell
    return environment


def render_template(name: str, **variables: object) -> str:
    """Return the Markdown of `templates/<name>.md.jinja`. Values in `variables` are never evaluated as templates."""
    return _create_environment().get_template(f"{name}.md.jinja").render(variables)


def parse_card(card_class: type[CardType], text: str) -> CardType:
    """Return `text`, which may be empty, as a `card_class` with LF line endings."""
    return card_class(text.replace("\r\n", "\n") if text.strip() else "---\n{}\n---\n")
