"""Find an installed font for text that OpenCV's built-in font lacks, such as Greek or Chinese."""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from fusion.errors import InputError
from fusion.visualization.drawing import BUILT_IN_FONT, draw_text

FONT_DIRECTORIES = (
    "~/.local/share/fonts",
    "~/.fonts",
    "/usr/local/share/fonts",
    "/usr/share/fonts",
    "~/Library/Fonts",
    "/Library/Fonts",
    "/System/Library/Fonts",
    "~/AppData/Local/Microsoft/Windows/Fonts",
    "$WINDIR/Fonts",
)
_FONT_SUFFIXES = (".ttf", ".otf", ".ttc")
_AVOIDED_STYLES = ("serif", "math", "mono", "bold", "italic", "oblique", "condensed", "light", "thin", "black")
_PLACEHOLDER_FONT = "lastresort"
"""The stem of a font on macOS that has a placeholder for every character."""
_GLYPH_SIZE = 24


def _list_fonts() -> Iterator[str]:
    """Yield the built-in font, and then the paths of the installed ones, with regular sans-serif styles first."""
    yield BUILT_IN_FONT
    directories = (Path(os.path.expandvars(os.path.expanduser(directory))) for directory in FONT_DIRECTORIES)
    paths = [
        path
        for directory in directories
        for path in directory.rglob("*")
        if path.suffix.lower() in _FONT_SUFFIXES and path.stem.lower() != _PLACEHOLDER_FONT
    ]
    paths.sort(key=lambda path: (sum(style in path.stem.lower() for style in _AVOIDED_STYLES), path.name))
    yield from map(str, paths)


def _render_glyph(character: str, font: str) -> bytes:
    image = np.zeros((2 * _GLYPH_SIZE, 2 * _GLYPH_SIZE, 3), np.uint8)
    draw_text(image, character, 0, _GLYPH_SIZE, _GLYPH_SIZE, font)
    return image.tobytes()


def _has_glyphs(font: str, text: str) -> bool:
    """Return whether `font` has all characters of `text`. OpenCV draws a missing one as it draws a noncharacter."""
    placeholder = _render_glyph("\uffff", font)
    return all(character.isascii() or _render_glyph(character, font) != placeholder for character in text)


def find_font(text: str) -> str:
    """Return the first font that can draw `text`, as `draw_text` takes it. Raise `InputError` if there is none."""
    for font in _list_fonts():
        if _has_glyphs(font, text):
            return font
    raise InputError(f"no installed font has all characters of {text!r}; install one, or use another name")
