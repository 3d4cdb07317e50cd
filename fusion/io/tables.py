"""Parse temperatures or counts from a CSV file with one cell per pixel."""

import csv
import io
import re
from collections import Counter
from itertools import pairwise, takewhile
from typing import NamedTuple

import numpy as np

from fusion.errors import InputError
from fusion.io.decoded import DecodedImage
from fusion.io.limits import MIN_SIDE, check_file_size
from fusion.io.table_margins import count_empty_pixel_columns, select_empty_pixel_rows
from fusion.io.text_encoding import decode_text

MAX_TABLE_BYTES = 50_000_000

_DELIMITERS = ";\t|, "
"""In order of precedence: with any of the first three, a comma is a decimal separator."""
_MISSING_VALUES = {"", "nan", "na", "n/a", "#n/a", "null", "none", "-", "--"}
_UNITS = {
    "°C": r"[°º]\s?C\b|℃|celsius|deg\s?C\b|[(\[]C[)\]]|^\W*C\W*$",
    "°F": r"[°º]\s?F\b|℉|fahrenheit|deg\s?F\b|[(\[]F[)\]]|^\W*F\W*$",
    "K": r"kelvin|[(\[]K[)\]]|^\W*K\W*$|\d ?K\b.*\d ?K\b",
    "counts": r"counts",
}
_UNIT_LABEL = re.compile(r"^.{0,20}?\bunits?\b", re.IGNORECASE)
_MAX_PADDING_COLUMNS = 2
"""More empty columns than this at one side are missing values, and not a spreadsheet's margin."""
_DECORATION = re.compile(r"\s|['\u2019]|[°º]\s?[CF]?$|[℃℉]$|(?<=[\d\s])K$")
"""Digit grouping, and a unit after the number."""
_GROUPED_INTEGER = re.compile(r"[+-]?[1-9]\d{0,2}[,.]\d{3}")
"""A number whose one separator may be either a thousands separator or a decimal separator."""
_STANDARD_DECIMAL_SEPARATORS = {",": ".", ";": ",", " ": "."}
"""By delimiter. Any other combination, and any with tabs, is also written by spreadsheets that group digits."""
_MAX_COUNT = 2**16 - 1
_MAX_FILL_VALUE_COUNT = 2
_MAX_TEMPERATURE = 5500
"""The upper limit of a thermal camera's range, in any unit."""


class _Row(NamedTuple):
    line_number: int
    cells: list[str]
    values: list[float | None]
    """NaN for a missing value, and None for text."""


def _strip_decoration(cell: str) -> str:
    return _DECORATION.sub("", cell.strip()).replace("\u2212", "-")


def _parse_cell(cell: str) -> float | None:
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        text = _strip_decoration(cell)
    if text.lower() in _MISSING_VALUES:
        return np.nan
    if "," in text and "." in text:  # The first of the two is the thousands separator.
        text = text.replace(min(",.", key=text.index), "")
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return None


def _split_rows(text: str) -> tuple[list[_Row], str]:
    """Return the rows, and the delimiter."""
    lines = text.splitlines()
    filled_lines = list(filter(str.strip, lines))
    middle = filled_lines[len(filled_lines) // 2 :][:8]
    delimiter = next((each for each in _DELIMITERS if any(line.count(each) >= MIN_SIDE - 1 for line in middle)), ",")
    source = map(str.strip, lines) if delimiter == " " else io.StringIO("\n".join(lines))
    reader = csv.reader(source, delimiter=delimiter, skipinitialspace=True)
    return [_Row(reader.line_num, cells, list(map(_parse_cell, cells))) for cells in reader], delimiter


def _is_empty(row: _Row) -> bool:
    return not "".join(row.cells).strip()


def _is_data_row(row: _Row) -> bool:
    text_count = row.values.count(None)
    value_count = len(row.cells) - text_count - row.cells.count("")
    return value_count > max(MIN_SIDE // 2, text_count) or (len(row.cells) >= MIN_SIDE and not text_count)


def _is_truncated_row(row: _Row, previous: _Row) -> bool:
    """Return whether `row` continues the data row `previous` with too few numbers, and so is not a footer."""
    return row.line_number == previous.line_number + 1 and len(row.cells) > 1 and None not in row.values


def _find_data_columns(rows: list[_Row], width: int) -> np.ndarray:
    """Return the indices of the columns between any label columns and empty margins."""
    has_value = np.zeros(width, bool)
    for row in rows:
        cells = zip(row.values[:width], row.cells, strict=False)
        has_value[: len(row.cells)] |= [value is not None and bool(cell.strip()) for value, cell in cells]
        if has_value[0] and has_value[-1]:
            break
    first, last = np.flatnonzero(has_value)[[0, -1]]
    has_labels = any(None in row.values[:first] for row in rows)
    start = first if first <= _MAX_PADDING_COLUMNS or has_labels else 0
    has_labels = any(None in row.values[last + 1 :] for row in rows)
    return np.arange(start, last + 1 if width - last - 1 <= _MAX_PADDING_COLUMNS or has_labels else width)


def _is_index(values: np.ndarray) -> bool:
    """Return whether `values` are consecutive row or column indices that start at 0 or 1."""
    return len(values) > 1 and values[0] in (0, 1) and bool((np.diff(values) == 1).all())


def _has_coordinates(values: np.ndarray) -> bool:
    """Return whether the first row and column of `values` are strictly monotonic, and their corner is not a number."""
    steps = np.diff(values[0, 1:]), np.diff(values[1:, 0])
    return np.isnan(values[0, 0]) and all(each.size and ((each > 0).all() or (each < 0).all()) for each in steps)


def _check_single_frame(rows: list[_Row], start: int, name: str) -> None:
    """Raise `InputError` if blank lines, or labels before column `start`, divide `rows` into blocks of equal height."""
    first_indices = [
        index
        for index, (previous, row) in enumerate(pairwise(rows), 1)
        if row.line_number > previous.line_number + 1 or None in row.values[:start]
    ]
    heights = set(np.diff([0, *first_indices, len(rows)]))
    if first_indices and len(heights) == 1 and min(heights) >= MIN_SIDE:
        raise InputError(
            f"{name}: line {rows[first_indices[0]].line_number} starts the second of {len(first_indices) + 1} frames;"
            " expected one frame per file"
        )


def _select_pixel_cells(rows: list[_Row], all_rows: list[_Row], name: str) -> list[_Row]:
    """Return the data `rows` without labels, numbers or coordinates, and with the no-data rows among `all_rows`."""
    width = Counter(len(row.cells) for row in rows).most_common(1)[0][0]
    values = np.array([(row.values + [None] * width)[:width] for row in rows], np.float64)
    columns = _find_data_columns(rows, width)
    has_coordinates = _has_coordinates(values[:, columns])
    has_row_numbers = has_coordinates or _is_index(values[1:, columns[0]] - (values[1, columns[0]] == 2))
    if has_row_numbers:
        columns = columns[1:]
    if has_coordinates or _is_index(values[0, columns]):
        rows = rows[1:]
    start = int(columns[0])
    stop = int(columns[-1]) + 1
    _check_cells(rows, start, stop, name)
    _check_single_frame(rows, start, name)
    start, stop = _restore_empty_columns(rows, all_rows, start, stop)
    rows = [_Row(row.line_number, row.cells[start:stop], row.values[start:stop]) for row in rows]
    return rows if has_row_numbers else _restore_empty_rows(rows, all_rows, name)


def _check_cells(rows: list[_Row], start: int, stop: int, name: str) -> None:
    for row in rows:
        if len(row.cells) < stop or any(value is not None and value == value for value in row.values[stop:]):
            raise InputError(f"{name}: line {row.line_number} has {len(row.cells)} cells; expected {stop}")
        if None in row.values[start:stop]:
            column = row.values.index(None, start)
            position = f"line {row.line_number}, column {column + 1}"
            raise InputError(f"{name}: {position}: expected a number, got {row.cells[column][:40]!r}")


def _restore_empty_columns(rows: list[_Row], all_rows: list[_Row], start: int, stop: int) -> tuple[int, int]:
    """Return the column range `start` to `stop` of `rows`, with any adjacent columns that are pixels with no data."""

    def count_empty_columns(indices: range) -> int:
        return len(list(takewhile(lambda index: all(row.cells[index : index + 1] == [""] for row in rows), indices)))

    heights = {len(rows), len(rows) + sum(len(row.cells) >= stop and _is_empty(row) for row in all_rows)}
    empty_counts = map(count_empty_columns, (range(start)[::-1], range(stop, len(rows[0].cells))))
    left_count, right_count = count_empty_pixel_columns(stop - start, heights, *empty_counts)
    return start - left_count, stop + right_count


def _restore_empty_rows(pixel_rows: list[_Row], all_rows: list[_Row], name: str) -> list[_Row]:
    """Return `pixel_rows` with the rows of `all_rows` that are pixels with no data."""
    pixel_cells = {row.line_number: row.cells for row in pixel_rows}
    other_cells = {row.line_number: row.cells for row in all_rows if row.line_number not in pixel_cells}
    width = len(pixel_rows[0].cells)
    line_numbers = select_empty_pixel_rows(pixel_cells, other_cells, name)
    empty_rows = [_Row(number, [""] * width, [np.nan] * width) for number in line_numbers]
    return sorted(pixel_rows + empty_rows, key=lambda row: row.line_number)


def _find_grouped_cells(rows: list[_Row], delimiter: str, unit: str | None, name: str) -> set[str]:
    """Return the cells whose one comma or point is a thousands separator, as inferred from all cells and `unit`."""
    texts = {cell: _strip_decoration(cell) for cell in set().union(*(row.cells for row in rows))}
    candidates = {cell: text for cell, text in texts.items() if _GROUPED_INTEGER.fullmatch(text)}
    others = [text for cell, text in texts.items() if cell not in candidates]
    if decimal_separators := {max(",.", key=text.rfind) for text in others if "," in text or "." in text}:
        return {cell for cell, text in candidates.items() if text[-4] not in decimal_separators}
    if unit == "counts" or not candidates:
        return set(candidates)
    counts = [int(text[:-4] + text[-3:]) for text in candidates.values()]
    integers = [int(text) for text in others if text.isdecimal()]
    # A format with three decimals writes no integers, except for fill values.
    if len(integers) > _MAX_FILL_VALUE_COUNT and (not unit or max(counts) <= _MAX_TEMPERATURE):
        return set(candidates)
    if unit:
        return set()
    line_number, first = next(
        (row.line_number, texts[cell]) for row in rows for cell in row.cells if cell in candidates
    )
    changes_order = any(min(counts) / 1000 < integer < min(counts) for integer in integers)
    is_plausible = min(counts) > 0 and max(counts) <= _MAX_COUNT
    if changes_order or (is_plausible and first[-4] != _STANDARD_DECIMAL_SEPARATORS.get(delimiter)):
        raise InputError(
            f'{name}: line {line_number}: the "{first[-4]}" in {first} may be a thousands separator or a decimal'
            ' separator; add "Unit: counts" or "Unit: °C" as the first line'
        )
    return set()


def _has_split_decimals(values: np.ndarray) -> bool:
    """Return whether columns alternate between integer parts and decimal digits."""
    if values.shape[1] % 2 or not np.array_equal(values, values.round()):
        return False
    integer_steps, decimal_steps = (np.abs(np.diff(values[:, offset::2])).mean() for offset in (0, 1))
    return bool(decimal_steps > 3 * integer_steps)


def _find_unit(title_rows: list[_Row], first_row: _Row) -> str | None:
    """Return the unit in a "Unit" row, or else in a heading or the first values. Other rows are camera parameters."""
    lines = [" ".join(row.cells) for row in title_rows]
    texts = [line[match.end() :] for line in lines if (match := _UNIT_LABEL.match(line))]
    texts = texts or [*(line for line in lines if not re.search(r"\d", line)), " ".join(first_row.cells)]
    units = [unit for unit, pattern in _UNITS.items() if any(re.search(pattern, text, re.IGNORECASE) for text in texts)]
    return units[0] if len(units) == 1 else None


def decode_table(data: bytes, name: str) -> DecodedImage:
    """Decode a CSV file as H x W float32. Its title rows or cells may state the unit; missing values become NaN."""
    check_file_size(len(data), MAX_TABLE_BYTES, name)
    all_rows, delimiter = _split_rows(decode_text(data))
    rows = [row for row in all_rows if not _is_empty(row)]
    data_indices = [index for index, row in enumerate(rows) if _is_data_row(row)]
    if len(data_indices) < 2:
        raise InputError(
            f"{name}: expected a table of at least {MIN_SIDE}x{MIN_SIDE} numbers, with one cell per pixel,"
            f" got {len(data_indices)} numeric rows"
        )
    unit = _find_unit(rows[: data_indices[0]], rows[data_indices[0]])
    stop = data_indices[-1] + 1
    if stop == len(rows) - 1 and _is_truncated_row(rows[stop], rows[stop - 1]):
        stop += 1  # `_check_cells` reports it.
    rows = _select_pixel_cells(rows[data_indices[0] : stop], all_rows, name)
    values = np.array([row.values for row in rows], np.float64)
    if grouped_cells := _find_grouped_cells(rows, delimiter, unit, name):
        is_grouped = np.array([[cell in grouped_cells for cell in row.cells] for row in rows])
        values[is_grouped] = (1000 * values[is_grouped]).round()
    if _has_split_decimals(values):
        raise InputError(
            f'{name}: "," is both the delimiter and the decimal or thousands separator; export with semicolons'
        )
    return DecodedImage(values, "CSV", unit=unit)
