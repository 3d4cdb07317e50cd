"""The CSV table of the minimum, mean and maximum of each night scene or video frame."""

import csv
import io
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from fusion.errors import InputError
from fusion.tasks.night.scenes import NightScene
from fusion.tasks.night.thermogram import ThermalSummary
from fusion.text import escape_csv_text

FRAME_COLUMNS = ("frame", "time")
_DECIMALS = 3
_TIME_DECIMALS = 6


class ThermalRow(NamedTuple):
    """One scene's row. It holds no image."""

    name: str
    unit: str
    summary: ThermalSummary


def summarize_scene(name: str, scene: NightScene) -> ThermalRow:
    """Return the row of `scene`, or raise `InputError` if its thermal file has no finite value."""
    try:
        return ThermalRow(name, scene.thermogram.unit, scene.thermogram.summary)
    except InputError as error:
        raise InputError(f"{scene.input_formats[-1][0]}: {error}") from error


def check_table_suffix(path: Path) -> None:
    """Raise `InputError` unless `path` names a CSV file."""
    if path.suffix.lower() != ".csv" or os.path.isdir(path):
        raise InputError(f"{path}: the thermal table requires a file name with the suffix .csv")


def _encode_cells(*cells: object) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerow(cells)
    return text.getvalue().encode()


def _encode_row(row: ThermalRow, *extra_keys: object) -> bytes:
    values = (round(each, _DECIMALS) if isinstance(each, float) else each for each in row.summary)
    return _encode_cells(escape_csv_text(row.name), *extra_keys, row.unit, *values)


def encode_table_header(key_columns: Sequence[str]) -> bytes:
    """Return the first line of a table whose rows are identified by `key_columns`."""
    return _encode_cells(*key_columns, "unit", *ThermalSummary._fields)


def encode_frame_row(index: int, timestamp: float, scene: NightScene) -> bytes:
    """Return the line of one video frame, for a header with `FRAME_COLUMNS`. `timestamp` is in seconds."""
    return _encode_row(summarize_scene(str(index), scene), round(timestamp, _TIME_DECIMALS))


def encode_thermal_table(rows: Iterable[ThermalRow]) -> bytes:
    """Return a CSV file with a header and `rows`, in UTF-8."""
    return encode_table_header(["scene"]) + b"".join(map(_encode_row, rows))
