"""Format the mean scores of several methods as one table: text, JSON, CSV, Markdown or LaTeX."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from fusion.evaluation.formatting import render_csv, render_metric_tables
from fusion.evaluation.results import MethodScores, ScoreRows, compute_means
from fusion.evaluation.scoring import METRICS
from fusion.text import escape_control_characters

_MARKDOWN_SYNTAX = re.compile(r"[\\`*_\[\]<>|&~$:@#]|(?<=www)\.")
"""Includes the characters of GitHub's math, emoji codes, mentions and automatic links."""
_GREEK_LETTERS = "αβγδεζηθικλμνξπρσςτυφχψωΓΔΘΛΞΠΣΥΦΨΩ"
_GREEK_COMMANDS = (
    "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma varsigma tau upsilon"
    " varphi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
)
"""LaTeX's default text fonts have no Greek. The other letters have no command, because they look like Latin ones."""
_LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    | {letter: f"$\\{command}$" for letter, command in zip(_GREEK_LETTERS, _GREEK_COMMANDS.split(), strict=True)}
    | dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧο", "ABEZHIKMNOPTXo", strict=True))  # noqa: RUF001
    # At the start of a row, these would be arguments of the preceding \\.
    | {character: f"{{{character}}}" for character in "[*"}
    | {
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        "'": r"\textquotesingle{}",
        '"': r"\texttt{\char34}",
    }
)


def _escape_markdown(text: str) -> str:
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", text)


def _escape_latex(text: str) -> str:
    text = re.sub(r"\s", " ", text)  # pdfLaTeX rejects most other Unicode spaces.
    return re.sub(r"([-,])(?=\1)", r"\1{}", text.translate(_LATEX_ESCAPES))  # They would form a dash or a quote.


class _Markup(NamedTuple):
    """The syntax of table cells in a markup language."""

    escape_text: Callable[[str], str]
    arrows: Mapping[int, str]
    """The suffix of a header, by `Metric.direction`."""
    rank_templates: Sequence[str]
    """The %-format strings of the best and the second best value."""
    minus_sign: str


_MARKDOWN = _Markup(_escape_markdown, {1: " ↑", -1: " ↓", 0: ""}, ("**%s**", "*%s*"), "-")
_LATEX = _Markup(
    _escape_latex, {1: r" $\uparrow$", -1: r" $\downarrow$", 0: ""}, (r"\textbf{%s}", r"\underline{%s}"), "$-$"
)


def _compute_method_means(scores: MethodScores) -> ScoreRows:
    return {method: compute_means(rows) for method, rows in scores.items()}


def _format_column(metric_name: str, values: Sequence[float], markup: _Markup) -> list[str]:
    """Return the header and the cells of one metric. Values that are equal as displayed have the same rank."""
    metric = METRICS[metric_name]
    texts = [f"{value:z.{metric.decimal_places}f}" for value in values]
    ranking = sorted(set(texts), key=lambda text: -metric.direction * float(text))
    templates = dict(zip(ranking, markup.rank_templates, strict=False)) if metric.direction and len(ranking) > 1 else {}
    cells = [templates.get(text, "%s") % text.replace("-", markup.minus_sign) for text in texts]
    return [markup.escape_text(metric_name) + markup.arrows[metric.direction], *cells]


def _format_cells(scores: MethodScores, markup: _Markup) -> list[tuple[str, ...]]:
    """Return the header row, and then a row per method."""
    means = list(_compute_method_means(scores).values())
    name_column = ["Method", *(markup.escape_text(escape_control_characters(method)) for method in scores)]
    columns = [_format_column(name, [row[name] for row in means], markup) for name in means[0]]
    return list(zip(name_column, *columns, strict=True))


def format_markdown(scores: MethodScores) -> str:
    """Return a Markdown table of the means, with the best value of each metric in bold and the second in italics."""
    header, *rows = _format_cells(scores, _MARKDOWN)
    alignments = [":--", *["--:"] * (len(header) - 1)]
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, alignments, *rows))


def format_latex(scores: MethodScores) -> str:
    """Return a `tabular` of the means, with the best value of each metric in bold and the second underlined."""
    cells = _format_cells(scores, _LATEX)
    header, *rows = (" & ".join(row) + r" \\" for row in cells)
    columns = "l" + "r" * (len(cells[0]) - 1)
    lines = [rf"\begin{{tabular}}{{{columns}}}", r"\hline", header, r"\hline", *rows, r"\hline", r"\end{tabular}"]
    return "\n".join(lines) + "\n"


def format_table(scores: MethodScores, *, is_terminal: bool = False) -> str:
    """Return the means as text, with a row per method. If `is_terminal`, headers are styled with ANSI escape codes."""
    pair_count = len(next(iter(scores.values())))
    rows = [(method, means, None) for method, means in _compute_method_means(scores).items()]
    return render_metric_tables(f"mean of {pair_count}", rows, is_terminal)


def format_json(scores: MethodScores) -> str:
    """Return a JSON object that has the "mean" and the "pairs" of each method under "methods"."""
    methods = {method: {"mean": compute_means(rows), "pairs": rows} for method, rows in scores.items()}
    return json.dumps({"methods": methods}, indent=2) + "\n"


def format_csv(scores: MethodScores) -> str:
    """Return the means as CSV with a header row, and a row per method."""
    return render_csv("method", list(_compute_method_means(scores).items()))
