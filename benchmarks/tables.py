"""Markdown output for the benchmarks."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table

from benchmarks.processes import Size

_CONSOLE_WIDTH = 10_000
"""Exceeds every table's width, because a wrapped cell is invalid Markdown."""


def format_size(size: Size) -> str:
    """Return `size` as WIDTHxHEIGHT."""
    return "{}x{}".format(*size)


def format_duration(seconds: float) -> str:
    """Return `seconds` to three significant digits, in s or ms."""
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{seconds * 1000:.3g} ms"


def print_table(headers: Sequence[str], rows: Iterable[Sequence[str]], title: str | None = None) -> None:
    """Print `rows` of text cells under `headers` as a Markdown table, after `title` if there is one."""
    table = Table(*headers, box=box.MARKDOWN)
    for row in rows:
        table.add_row(*row)
    console = Console(width=_CONSOLE_WIDTH, markup=False, emoji=False, highlight=False)
    if title:
        console.print(title)
    console.print(table)
