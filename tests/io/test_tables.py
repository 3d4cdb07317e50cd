"""Temperature CSV and NPY files."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fusion
from fusion.io.formats import decode_file
from fusion.io.image import read_image_stack
from tests.images import generate_noise, read_pixels

CELSIUS = (
    (np.add.outer(np.arange(18), np.arange(20)) * 0.73 - 4 + generate_noise(0, 18, 20) / 300)
    .round(2)
    .astype(np.float32)
)
COUNTS = np.add.outer(np.arange(18), np.arange(20)) * 13


def format_counts(delimiter, separator, offset=7000, cell="{:,}"):
    return [delimiter.join(cell.format(value).replace(",", separator) for value in row) for row in COUNTS + offset]


def format_rows(delimiter=",", decimal=".", values=CELSIUS, cell="{:.2f}"):
    return [delimiter.join(cell.format(value).replace(".", decimal) for value in row) for row in values]


def decode_lines(lines, encoding="utf-8", newline="\n"):
    return decode_file(newline.join(lines).encode(encoding), "a.csv")[0]


@given(
    separators=st.sampled_from([",.", ";.", ";,", "\t.", "\t,", " ."]),
    title=st.sampled_from([[], ["File: IR_0001.jpg, 2024", "Emissivity;0,95", "", "Unit: °C", ""]]),
    footer=st.sampled_from([[], [""], ["", "Max: 23.1"]]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    has_trailing_delimiter=st.booleans(),
)
def test_csv_dialects_give_the_same_values(separators, title, footer, encoding, newline, has_trailing_delimiter):
    rows = [row + separators[0] * has_trailing_delimiter for row in format_rows(*separators)]
    image = decode_lines(title + rows + footer, encoding, newline)
    assert np.allclose(image.pixels, CELSIUS)
    assert image.unit == ("°C" if title else None)


@pytest.mark.parametrize("start", [0, 1])
@pytest.mark.parametrize("corner", ["", "y/x", "0"])
def test_row_and_column_numbers_are_dropped(start, corner):
    header = ",".join([corner, *map(str, range(start, start + 20))])
    rows = [f"{index},{row}" for index, row in enumerate(format_rows(), start)]
    assert np.allclose(decode_lines([header, *rows]).pixels, CELSIUS)


def test_label_column_and_quoted_decimal_commas_are_parsed():
    first, *others = format_rows(decimal=",", cell='"{:.2f}"')
    assert np.allclose(decode_lines([f"Frame 1,{first}", *(f",{row}" for row in others)]).pixels, CELSIUS)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (format_rows(",", ","), '"," is both the delimiter and the decimal or thousands separator'),
        (format_counts(",", ",", cell='"{:,}"'), 'line 1: the "," in 7,000 may be a thousands separator or a decimal'),
        (format_counts(";", "."), 'line 1: the "." in 7.000 may be a thousands separator or a decimal'),
        ([*format_rows(), "1.5," * 11 + "2", *format_rows()], "line 19 has 12 cells; expected 20"),
        ([*format_rows(), "1.5,hot" + ",2" * 18], "line 19, column 2: expected a number, got 'hot'"),
        (["time,latitude", "1,2"], "expected a table of at least 16x16 numbers"),
    ],
)
def test_ambiguous_csv_error_names_the_cause(lines, message):
    with pytest.raises(fusion.InputError, match=rf"a\.csv: {message}"):
        decode_lines(lines)


@pytest.mark.parametrize(("unit", "values"), [("°C", CELSIUS), ("°F", CELSIUS * 1.8 + 32), ("K", CELSIUS + 273.15)])
def test_stated_unit_gives_temperatures_in_celsius(tmp_path, unit, values):
    (tmp_path / "a.csv").write_text("\n".join([f"Temperature [{unit}]", *format_rows(values=values)]), "utf-8")
    scene = fusion.prepare_night(generate_noise(0, 18, 20, 3), tmp_path / "a.csv")
    assert scene.thermal_unit == unit
    assert np.abs(scene.temperatures - CELSIUS).max() < 0.01


@pytest.mark.parametrize("separators", [",,", ";.", ";,", "\t,", "\t."])
@pytest.mark.parametrize(("title", "offset"), [([], 800), (["Unit: counts"], 7000)])
def test_thousands_separator_is_inferred_from_integers_or_unit(separators, title, offset):
    assert np.array_equal(decode_lines(title + format_counts(*separators, offset, '"{:,}"')).pixels, COUNTS + offset)


def test_thousands_separator_is_inferred_from_decimal_separator():
    assert np.array_equal(decode_lines(["999,5;1.000;" * 8 + "1.001,5"] * 16).pixels[0, -3:], [999.5, 1000, 1001.5])


@given(separators=st.sampled_from([",,", ";.", "\t.", "\t,", "|.", "|,"]), offset=st.integers(1000, 65_000))
def test_grouped_counts_without_a_unit_are_rejected(separators, offset):
    with pytest.raises(fusion.InputError, match=r'line 1: .* may be a thousands separator .* add "Unit: counts"'):
        decode_lines(format_counts(*separators, offset, '"{:,}"'))


@pytest.mark.parametrize(
    ("separators", "title", "offset"),
    [
        *itertools.product([",.", ";,", " ."], [[]], [21]),
        *itertools.product([",.", ";.", ";,", "\t.", "\t,", " ."], [[]], [-0.1, 70]),
        *itertools.product([",.", ";.", ";,", "\t.", "\t,", " ."], [["Unit: °C"]], [7, 21]),
    ],
)
def test_three_decimals_are_not_read_as_thousands(separators, title, offset):
    values = COUNTS / 1000 + offset
    lines = [*title, *format_rows(*separators, values, "{:.3f}"), separators[0].join("0" * 20)]
    assert np.allclose(decode_lines(lines).pixels[:-1], values)


def test_npy_is_read_without_unpickling(tmp_path):
    np.save(tmp_path / "a.npy", np.asfortranarray(CELSIUS))
    assert np.array_equal(read_pixels(tmp_path / "a.npy"), CELSIUS)
    np.save(tmp_path / "b.npy", CELSIUS.astype(object))
    with pytest.raises(fusion.InputError, match="NPY") as error:
        read_pixels(tmp_path / "b.npy")
    assert "allow_pickle" in str(error.value.__cause__)


@pytest.mark.parametrize("axis", [0, -1])
@pytest.mark.parametrize("shape", [(18, 20), (18, 20, 3)])
def test_array_stack_is_split_along_first_or_last_axis(axis, shape):
    frames = [generate_noise(seed, *shape) for seed in range(4)]
    assert np.array_equal([image.pixels for image in read_image_stack(np.stack(frames, axis), "angle")], frames)


@pytest.mark.parametrize("missing", ["nan", ""])
def test_missing_border_columns_are_kept(missing):
    pixels = decode_lines([f"{missing}," * 5 + row + f",{missing}" * 4 for row in format_rows()]).pixels
    assert np.allclose(pixels, np.pad(CELSIUS, ((0, 0), (5, 4)), constant_values=np.nan), equal_nan=True)


@pytest.mark.parametrize(
    ("title", "encoding", "unit"),
    [
        (["Unit: F", "Ambient: 20 °C"], "utf-8", "°F"),
        (["Units = Counts", "Reflected temperature,20 °C"], "utf-8", "counts"),
        (["Units = Temperature (C)"], "utf-8", "°C"),
        (["Ambient: 20 °C"], "utf-8", None),
        (["温度数据 亖"], "gbk", None),
    ],
)
def test_unit_is_parsed_from_unit_row(title, encoding, unit):
    image = decode_lines(title + format_rows(), encoding)
    assert image.unit == unit
    assert np.allclose(image.pixels, CELSIUS)


def test_integer_cells_do_not_override_a_temperature_unit():
    pixels = decode_lines(["Unit: °C", *["20,21,22" + ",26.333" * 15] * 16]).pixels
    assert np.allclose(pixels[0, :4], [20, 21, 22, 26.333])


def test_separator_that_changes_the_order_of_values_is_rejected():
    with pytest.raises(fusion.InputError, match="may be a thousands separator"):
        decode_lines(["998" + "\t3.000" * 17] * 16)


def test_blank_lines_do_not_hide_the_delimiter():
    assert np.allclose(decode_lines(format_rows(";") + [""] * 40).pixels, CELSIUS)


def test_kelvin_is_parsed_from_cells():
    image = decode_lines(format_rows(values=CELSIUS + 273, cell="{:.2f} K"))
    assert image.unit == "K"
    assert np.allclose(image.pixels, CELSIUS + 273)


@pytest.mark.parametrize("corner", ["", "y/x"])
@pytest.mark.parametrize(("start", "step"), [(200, 1), (17, -1), (-3.5, 0.35)])
def test_row_and_column_coordinates_are_dropped(corner, start, step):
    header = ",".join([corner, *(f"{100 + abs(step) * index:g}" for index in range(20))])
    rows = [f"{start + step * index:g},{row}" for index, row in enumerate(format_rows())]
    assert np.allclose(decode_lines([header, *rows]).pixels, CELSIUS)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([*format_rows(), "", *format_rows()], "line 20 starts the second of 2 frames"),
        (["Frame" * (index % 18 == 0) + f",{row}" for index, row in enumerate(format_rows() * 3)], "line 19 starts"),
        ([*format_rows(), "1.25,1.5,1."], "line 19 has 3 cells; expected 20"),
    ],
)
def test_several_frames_or_a_truncated_row_are_rejected(lines, message):
    with pytest.raises(fusion.InputError, match=message):
        decode_lines(lines)


@pytest.mark.parametrize("empty_rows", [slice(0, 4), slice(5, 6), slice(15, 18)])
def test_rows_of_missing_values_are_kept(empty_rows):
    values = CELSIUS.copy()
    values[empty_rows] = values[10, 3] = np.nan
    lines = [row.replace("nan", "") for row in format_rows(values=values)]
    assert np.allclose(decode_lines(lines).pixels, values, equal_nan=True)


def format_masked_rows(height, empty_rows, has_empty_pixel):
    """Return the values and the lines of a table that is 24 pixels wide, and so 4:3 at a `height` of 18."""
    values = np.add.outer(np.arange(height), np.arange(24)) * 0.25 + 20
    values[empty_rows] = np.nan
    if has_empty_pixel:
        values[10, 3] = np.nan
    return values, [row.replace("nan", "") for row in format_rows(values=values)]


TITLE = "Unit: °C"
FOOTER = "Max: 23.1"
PADDING = "," * 23
"""A spreadsheet's empty row, and the end of its other short rows."""


@pytest.mark.parametrize("has_empty_pixel", [False, True])
@pytest.mark.parametrize(
    ("height", "title", "empty_rows", "footer"),
    [
        (21, [TITLE], [0, -2, -1], [FOOTER]),
        (21, [TITLE, ""], [0, 1], ["", FOOTER]),
        (21, [",".join(map(str, range(24)))], [0], []),
        (18, [], [0], []),
        (18, [], [5], []),
        (18, [TITLE + PADDING], [0], []),
        (18, [TITLE + PADDING, PADDING], [0], []),
        (18, [], [-1], [PADDING, FOOTER + PADDING]),
        (18, [TITLE + PADDING, PADDING], [], [PADDING, PADDING, FOOTER + PADDING]),
    ],
)
def test_empty_rows_are_pixels_unless_they_are_margins(height, title, empty_rows, footer, has_empty_pixel):
    values, lines = format_masked_rows(height, empty_rows, has_empty_pixel)
    assert np.array_equal(decode_lines(title + lines + footer).pixels, values, equal_nan=True)


@pytest.mark.parametrize(("height", "has_empty_pixel"), [(21, True), (18, False)])
def test_empty_row_that_may_be_a_margin_is_rejected(height, has_empty_pixel):
    lines = format_masked_rows(height, [0], has_empty_pixel)[1]
    with pytest.raises(fusion.InputError, match=r"a\.csv: line 2 has only empty cells, and may be a margin or"):
        decode_lines([TITLE + PADDING, *lines, PADDING, FOOTER + PADDING])


@pytest.mark.parametrize(("empty_columns", "line_end"), [([], ","), ([-1], ""), ([-1], ","), ([0, -1], "")])
def test_empty_columns_that_complete_a_sensor_size_are_pixels(empty_columns, line_end):
    values = format_masked_rows(18, [], False)[0]
    values[:, empty_columns] = np.nan
    lines = [row.replace("nan", "") + line_end for row in format_rows(values=values)]
    assert np.array_equal(decode_lines(lines).pixels, values, equal_nan=True)


def test_empty_border_is_pixels():
    values = format_masked_rows(18, [0, -1], False)[0]
    values[:, [0, -1]] = np.nan
    lines = [row.replace("nan", "") for row in format_rows(values=values)]
    assert np.array_equal(decode_lines(lines).pixels, values, equal_nan=True)


def test_empty_spreadsheet_rows_are_dropped():
    margin = [PADDING] * 3
    assert np.allclose(decode_lines(margin + format_rows() + margin).pixels, CELSIUS)
    values, lines = format_masked_rows(21, [0], True)
    numbered_lines = [f"{index},{line}" for index, line in enumerate(lines)]
    assert np.array_equal(decode_lines([TITLE, *margin, *numbered_lines, *margin]).pixels, values, equal_nan=True)


def test_windows_apostrophe_groups_digits():
    assert np.array_equal(decode_lines(format_counts(";", "\u2019"), "cp1252").pixels, COUNTS + 7000)
