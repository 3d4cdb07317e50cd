"""The scores of a video, and their formatting as a text table, JSON or CSV."""

import json
import math
from dataclasses import dataclass

from fusion.evaluation.formatting import render_csv, render_table
from fusion.evaluation.scoring import Scores

_DECIMAL_PLACES = 3


@dataclass(frozen=True)
class StabilityReport:
    """The temporal stability of one fused video."""

    name: str
    """The path of the fused video."""
    scores: Scores
    """By name: "flicker", "drift", "spike" and, with a per-frame reference, "motion". An undefined metric is NaN."""
    frame_count: int
    notes: tuple[str, ...]
    """Messages on how the sources were paired, and on the cause of each undefined metric."""


def format_table(report: StabilityReport, *, is_terminal: bool = False) -> str:
    """Return a text table with one row. If `is_terminal`, the header is styled with ANSI escape codes."""
    decimal_places = dict.fromkeys(report.scores, _DECIMAL_PLACES)
    return render_table("video", decimal_places, [(report.name, report.scores, None)], is_terminal)


def format_json(report: StabilityReport) -> str:
    """Return a JSON object with each metric by name, and null for an undefined one."""
    scores = {name: None if math.isnan(value) else value for name, value in report.scores.items()}
    return json.dumps(scores, indent=2) + "\n"


def format_csv(report: StabilityReport) -> str:
    """Return CSV with a header row and one data row."""
    return render_csv("video", [(report.name, report.scores)])
