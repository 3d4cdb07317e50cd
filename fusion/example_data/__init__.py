"""Example scenes: the bundled rendered ones, and the real ones that `fusion examples` downloads from their authors."""

from pathlib import Path

RENDERED_DIRECTORY = Path(__file__).parents[1] / "examples"
DEPLOYED_DIRECTORY = RENDERED_DIRECTORY / "real"
"""Exists only in a Space, where `fusion deploy` puts the real examples that may be redistributed."""
