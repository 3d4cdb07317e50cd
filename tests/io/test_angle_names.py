from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fusion.io.angle_names import find_angle_sets, parse_polarizer_angles, parse_tagged_angle

ANGLE_SETS = [
    (0, 45, 90, 135),
    (0, 30, 60, 90),
    (0, 60, 120),
    (0, 45, 90),
    (0, 22.5, 45, 67.5),
    tuple(22.5 * index for index in range(8)),
    (-45, 0, 45, 90),
    (10, 55, 100, 145),
    tuple(range(0, 180, 10)),
    tuple(range(0, 360, 30)),
]
FILE_PATTERNS = ["{:g}.png", "take90_{:03g}deg.tif", "pol{:g}_0.png", "cup-{:g}.png", "a_I{:g}.png", "v2_{:g}.png"]


def format_paths(pattern, values):
    return [Path(pattern.format(value)) for value in values]


@given(st.sampled_from(ANGLE_SETS).flatmap(st.permutations), st.sampled_from([*FILE_PATTERNS, "{:g}/cup.png"]))
def test_angles_are_parsed_in_argument_order(angles, pattern):
    assert parse_polarizer_angles(format_paths(pattern, angles)) == tuple(angles)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("a_I0.png a_I90.png", (0, 90)),
        ("0.png 45.png", (0, 45)),
        ("scene1.0.png scene1.45.png scene1.90.png scene1.135.png", (0, 45, 90, 135)),
        ("IMG_1201_0deg.jpg IMG_1202_20deg.jpg IMG_1203_40deg.jpg", (0, 20, 40)),
        ("cup_m45.png cup_0.png cup_p45.png cup_22p5.png", (-45, 0, 45, 22.5)),
        ("0000.png 0045.png 0090.png 0135.png", (0, 45, 90, 135)),
        ("1.png 2.png 3.png 4.png", None),
        ("pol_0.png pol_1.png pol_2.png pol_3.png", None),
        ("IMG_0010.png IMG_0060.png IMG_0110.png IMG_0160.png", None),
        ("frame_0.png frame_30.png frame_60.png frame_90.png", None),
        ("s0/90.png dolp/90.png", None),
        ("s0.png dolp_90.png", None),
        ("a_90.png", None),
    ],
)
def test_angles_are_distinguished_from_other_numbers(names, expected):
    assert parse_polarizer_angles([Path(name) for name in names.split()]) == expected


@pytest.mark.parametrize("pattern", FILE_PATTERNS)
def test_angle_set_is_found_among_other_files(pattern):
    for angles in ANGLE_SETS:
        paths = format_paths(pattern, angles)
        assert list(find_angle_sets(sorted([*paths, Path("preview.png")]))) == [tuple(paths)]
        assert parse_polarizer_angles(paths) == angles


@pytest.mark.parametrize(
    ("pattern", "values"),
    [
        ("{:03}.png", range(140)),
        ("{}.png", range(1, 5)),
        ("{}.png", range(0, 60, 10)),
        ("{}.png", range(0, 150, 25)),
        ("{}.png", range(0, 300, 30)),
        ("{}.png", (100, 200, 300)),
        ("{}.png", (0, 90)),
        ("{:06}.png", range(0, 120, 30)),
        ("frame_{}.png", range(0, 120, 30)),
    ],
)
def test_frame_sequence_is_not_an_angle_set(pattern, values):
    assert find_angle_sets(format_paths(pattern, values)) == {}


@pytest.mark.parametrize(
    ("stem", "expected"),
    [("a_I90", 90), ("pol-45", 45), ("a_-22.5deg", -22.5), ("a_90", None), ("pol_7", None), ("pol_0090", None)],
)
def test_single_file_angle_requires_tag(stem, expected):
    assert parse_tagged_angle(Path(f"{stem}.png")) == expected
