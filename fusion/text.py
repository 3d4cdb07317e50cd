"""Escape control characters and spreadsheet formulas in user-supplied text."""

import unicodedata

_FORMULA_PREFIXES = ("=", "+", "-", "@")
_JOINERS = "\u200c\u200d"
"""The zero-width non-joiner and joiner, which are part of Persian and Indic words, and of emoji."""


def _is_text_character(character: str) -> bool:
    return character.isprintable() or character in _JOINERS or unicodedata.category(character) == "Zs"


def escape_control_characters(text: str) -> str:
    """Return `text` with line breaks, terminal codes and undecodable bytes as escape sequences."""
    return "".join(character if _is_text_character(character) else ascii(character)[1:-1] for character in text)


def escape_csv_text(text: str) -> str:
    """Return `text` as a CSV cell. A leading apostrophe prevents a spreadsheet from evaluating it as a formula."""
    return ("'" if text.lstrip().startswith(_FORMULA_PREFIXES) else "") + escape_control_characters(text)
