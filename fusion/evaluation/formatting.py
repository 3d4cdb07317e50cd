"""Format scores as a text table, JSON or CSV."""

import csv
import io
import json
import sys
from collections.abc import Iterable, Mapping, Sequence

from fusion.evaluation.results import ScoreRows, compute_means
from fusion.evaluation.scoring import METRICS, Scores
from fusion.text import escape_control_characters, escape_csv_text

_TABLE_COLUMNS = (slice(0, 7), slice(7, 17), slice(17, None))
"""Splits the metrics into CDFFusion's, the other published ones, and the guard and artifact metrics."""
_MIN_COLUMN_WIDTH = 7


def render_text_table(
    headers: Sequence[str], rows: Iterable[tuple[Sequence[str], str | None]], is_terminal: bool
) -> str:
    """Return a table whose first column is left-aligned. No line is wrapped or truncated, at any terminal width.

    Args:
        headers: the header of each column.
        rows: the cells and the rich style, if any, of each row.
        is_terminal: whether the header and the styles are written as ANSI escape codes.
    """
    # Imported here, so that JSON and CSV output do not load rich.
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    # rich parses markup and emoji codes in `str` cells, but not in `Text` cells.
    table = Table(headers[0], box=None, pad_edge=False)
    for header in headers[1:]:
        table.add_column(Text(escape_control_characters(header).rjust(_MIN_COLUMN_WIDTH)), justify="right")
    for cells, style in rows:
        table.add_row(*(Text(escape_control_characters(cell)) for cell in cells), style=style)
    buffer = io.StringIO()
    # On a dumb terminal, rich ignores `width` unless `height` is also set.
    Console(file=buffer, width=sys.maxsize, height=1, force_terminal=is_terminal, force_jupyter=False).print(table)
    return buffer.getvalue()


def render_table(
    name_header: str,
    decimal_places: Mapping[str, int],
    rows: Iterable[tuple[str, Scores, str | None]],
    is_terminal: bool,
) -> str:
    """Return scores as one table of `render_text_table`.

    Args:
        name_header: the header of the first column, which contains the row names.
        decimal_places: the metrics of the other columns, each with its number of decimal places.
        rows: the name, the scores and the rich style, if any, of each row.
        is_terminal: whether the header and the styles are written as ANSI escape codes.
    """
    text_rows = (
        ([row_name, *(f"{scores[name]:.{count}f}" for name, count in decimal_places.items())], style)
        for row_name, scores, style in rows
    )
    return render_text_table([name_header, *decimal_places], text_rows, is_terminal)


def render_metric_tables(name_header: str, rows: Sequence[tuple[str, Scores, str | None]], is_terminal: bool) -> str:
    """Return the columns of `rows`, which are keys of `METRICS`, in up to three tables of `render_table`."""
    columns = [(name, METRICS[name].decimal_places) for name in rows[0][1]]
    return "\n".join(
        render_table(name_header, dict(columns[table_slice]), rows, is_terminal)
        for table_slice in _TABLE_COLUMNS
        if columns[table_slice]
    )


def render_csv(name_header: str, rows: list[tuple[str, Scores]]) -> str:
    """Return the non-empty named `rows` as CSV with six decimal places, with `name_header` as the first header."""
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    writer.writerow([name_header, *map(escape_csv_text, rows[0][1])])
    for name, scores in rows:
        writer.writerow([escape_csv_text(name), *(f"{value:.6f}" for value in scores.values())])
    return buffer.getvalue()


def format_table(rows: ScoreRows, *, is_terminal: bool = False) -> str:
    """Return `rows` and their means as up to three text tables.

    Args:
        rows: at least one row. All have the same metrics.
        is_terminal: whether the header and the means are styled with ANSI escape codes.

    Returns:
        One line per row and table.
    """
    means = compute_means(rows)
    styled_rows = [*((name, scores, None) for name, scores in rows.items()), (f"mean of {len(rows)}", means, "bold")]
    return render_metric_tables("pair", styled_rows, is_terminal)


def format_json(rows: ScoreRows) -> str:
    """Return a JSON object with the mean of each metric under "mean", and the non-empty `rows` under "pairs"."""
    return json.dumps({"mean": compute_means(rows), "pairs": rows}, indent=2) + "\n"


def format_csv(rows: ScoreRows) -> str:
    """Return the non-empty `rows` as CSV with a header row, six decimal places, and a last row named "mean"."""
    return render_csv("pair", [*rows.items(), ("mean", compute_means(rows))])
