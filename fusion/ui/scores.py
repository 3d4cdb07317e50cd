"""Render the score table, with one column per model."""

import html
from collections.abc import Mapping

from fusion.evaluation.scoring import METRICS, Scores
from fusion.ui.markup import render_button

_CLOSE_BUTTON = render_button("Close", "score", "small")
ARROWS = {1: " ↑", -1: " ↓", 0: ""}


def render_score_table(scores: Mapping[str, Scores], footnote: str) -> str:
    """Return an HTML table of `scores`, keyed by model title, with each row's best rounded value highlighted."""
    rows = []
    for name in next(iter(scores.values()), {}):
        metric = METRICS[name]
        values = [round(column[name], metric.decimal_places) for column in scores.values()]
        merits = [metric.direction * value for value in values]
        cells = "".join(
            f'<td class="{"best" if merit == max(merits) > min(merits) else ""}">{value:.{metric.decimal_places}f}</td>'
            for value, merit in zip(values, merits, strict=True)
        )
        label = metric.description[0].upper() + metric.description[1:]
        abbreviation = "" if name.islower() else name  # The literature's metrics are known by their abbreviations.
        rows.append(f"<tr><th>{label} <small>{abbreviation}{ARROWS[metric.direction]}</small></th>{cells}</tr>")
    head = "".join(f"<td>{html.escape(title)}</td>" for title in scores)
    table = f"<table><thead><tr><th></th>{head}</tr></thead><tbody>{''.join(rows)}</tbody></table>"
    return (
        f'<div class="heading"><h2>Scores</h2>{_CLOSE_BUTTON}</div>{table}<p class="status">{html.escape(footnote)}</p>'
    )
