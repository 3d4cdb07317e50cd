"""Decide which of a table's empty rows and columns are pixels with no data, and which are a spreadsheet's margins."""

from collections.abc import Collection, Mapping, Sequence
from fractions import Fraction
from itertools import chain, product

from fusion.errors import InputError

_SENSOR_ASPECT_RATIOS = {Fraction(4, 3), Fraction(5, 4), Fraction(3, 4), Fraction(4, 5)}
_MAX_MARGIN_ROWS = 2
"""The most rows between a title or footer and an image whose own outer rows are empty."""


def _has_sensor_aspect_ratio(width: int, height: int) -> bool:
    """Return whether an image of this size is 4:3 or 5:4, in either orientation."""
    return Fraction(width, height) in _SENSOR_ASPECT_RATIOS


def count_empty_pixel_columns(
    width: int, heights: Collection[int], left_count: int, right_count: int
) -> tuple[int, int]:
    """Return how many of the empty columns at each side of `width` columns of values are pixels with no data.

    They are margins or trailing delimiters, unless one choice alone gives a sensor's aspect ratio at any of `heights`.
    """
    candidates = product(range(left_count + 1), range(right_count + 1))
    matches = [
        each for each in candidates if any(_has_sensor_aspect_ratio(width + sum(each), height) for height in heights)
    ]
    return matches[0] if len(matches) == 1 else (0, 0)


def _is_padded(cells: Sequence[str]) -> bool:
    """Return whether a title or footer ends in empty cells, as a spreadsheet writes it. One is a trailing delimiter."""
    return len(cells) > 2 and not "".join(cells[-2:]).strip()


def _list_border_candidates(
    lines: Sequence[int], empty_lines: Sequence[int], text_rows: Mapping[int, Sequence[str]], has_empty_pixels: bool
) -> list[list[int]]:
    """Return the possible lists of pixel rows among `lines`, which lead away from the data, shortest first."""
    text_index = next((index for index, line in enumerate(lines) if line in text_rows), len(lines))
    border = list(filter(set(empty_lines).__contains__, lines[:text_index]))
    # A program that does not pad its title writes no delimiters on a blank line either.
    may_have_margin = _is_padded(text_rows[lines[text_index]]) if text_index < len(lines) else not has_empty_pixels
    if not may_have_margin:
        return [border]
    counts = {0, *range(max(len(border) - _MAX_MARGIN_ROWS, 0), len(border) + 1)}
    return [border[:count] for count in sorted(counts)]


def select_empty_pixel_rows(
    pixel_rows: Mapping[int, Sequence[str]], other_rows: Mapping[int, Sequence[str]], name: str
) -> list[int]:
    """Return the line numbers of the `other_rows` that are pixels with no data.

    Where the file's layout is ambiguous, the height that gives a sensor's aspect ratio decides.

    Args:
        pixel_rows: the pixels' cells in each row that has a value, by line number.
        other_rows: the cells of titles, footers and empty rows, by line number.
        name: the file, for the error message.

    Raises:
        InputError: more than one height is plausible.
    """
    first = min(pixel_rows)
    last = max(pixel_rows)
    width = len(pixel_rows[first])
    has_empty_pixels = any("" in cells for cells in pixel_rows.values())
    text_rows = {line: cells for line, cells in other_rows.items() if "".join(cells).strip()}
    empty_lines = [line for line, cells in other_rows.items() if line not in text_rows and len(cells) >= width]
    interior = [line for line in empty_lines if first < line < last]
    groups = [
        _list_border_candidates(range(first - 1, 0, -1), empty_lines, text_rows, has_empty_pixels),
        [[], interior] if interior and not has_empty_pixels else [interior],
        _list_border_candidates(
            range(last + 1, max([last, *other_rows]) + 1), empty_lines, text_rows, has_empty_pixels
        ),
    ]
    candidates = [list(chain(*parts)) for parts in product(*groups)]
    matches = [lines for lines in candidates if _has_sensor_aspect_ratio(width, len(pixel_rows) + len(lines))]
    if len(matches) == 1:
        return matches[0]
    if len(candidates) == 1 or not (has_empty_pixels or interior or (matches and matches[0] != candidates[0])):
        return candidates[0]
    line = min(set(candidates[-1]) - set(candidates[0]))
    raise InputError(
        f"{name}: line {line} has only empty cells, and may be a margin or a row of pixels with no data;"
        " delete the margins, and write NaN in each row of pixels"
    )
