import json

import numpy as np
import pytest

import fusion
from fusion import Alignment, InputError
from tests.registration.pairs import CROP, CROP_MATRIX, THERMAL, VISIBLE

VERSION_1 = """{"format_version": 1, "visible_size": [640, 480], "infrared_size": [220, 180],
"matrix": [[2, 0, 100.5], [0, 2, 60.5], [0, 0, 1]]}"""
"""Every release must open this file and the next."""
VERSION_2 = """{"format_version": 2, "visible_size": [640, 480], "infrared_size": [220, 180],
"matrix": [[2, 0, 100.5], [0, 2, 60.5], [0, 0, 1]], "distortion": -0.125}"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "rig.json"


def test_estimated_alignment_round_trips(path):
    scene = fusion.prepare_night(VISIBLE, CROP)
    scene.alignment.save(path)
    stored = json.loads(path.read_text())
    assert stored.keys() == json.loads(VERSION_1).keys()
    assert np.allclose(stored["matrix"], CROP_MATRIX, atol=1.5)
    assert np.array_equal(fusion.prepare_night(VISIBLE, CROP, align=path).second, scene.second)


@pytest.mark.parametrize(("text", "distortion"), [(VERSION_1, 0), (VERSION_2, -0.125)])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_each_format_version_round_trips(path, text, distortion, encoding):
    path.write_text(text, encoding)
    alignment = Alignment.load(path)
    assert np.array_equal(alignment.matrix, CROP_MATRIX)
    assert alignment.distortion == distortion
    assert json.loads(alignment.to_json()) == json.loads(text)


def test_saved_alignment_fits_other_sizes_of_same_aspect_ratio(path):
    path.write_text(VERSION_1)
    assert fusion.prepare_night(VISIBLE[::2, ::2], CROP, align=str(path)).second.shape == (180, 220)
    with pytest.raises(InputError, match="aspect ratios of visible 640x480 and infrared 220x180, got visible"):
        fusion.prepare_night(VISIBLE, THERMAL, align=path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("}", "", "invalid JSON at line 2"),
        ("}", ",\n}", "invalid JSON at line [23]"),
        ('"matrix"', '"é"', "line 2 is not UTF-8"),
        (VERSION_2, "[1]", "expected a JSON object"),
        ('"matrix"', '"other"', '"matrix" is missing'),
        ("100.5", "NaN", '"matrix" must be 3 rows'),
        ("100.5", "100,5", '"matrix" must be 3 rows'),
        ("100.5", "1" + "0" * 400, '"matrix" must be 3 rows'),
        (", [0, 0, 1]", "", '"matrix" must be 3 rows'),
        ("[640, 480]", "[0, 0]", r'"visible_size" must be \[width, height\].*got \[0, 0\]'),
        ("[220, 180]", '"220x180"', '"infrared_size" must be'),
        ('version": 2', 'version": null', '"format_version" must be'),
        ('version": 2', 'version": 1', '"distortion" requires "format_version" 2'),
        ("-0.125", "-1", '"distortion" must be a number from -0.5 to 0.5'),
        ("}", ', "distortion": 0}', '"distortion" occurs twice'),
    ],
    ids=lambda value: value[:20],
)
def test_invalid_file_error_names_line_or_key_and_chains_cause(path, old, new, message):
    path.write_text(VERSION_2.replace(old, new), "latin-1")
    with pytest.raises(InputError, match=rf"rig\.json: is not a saved alignment: .*{message}") as raised:
        Alignment.load(path)
    assert isinstance(raised.value.__cause__, ValueError)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('version": 1', 'version": 3', '"format_version" must be at most 2, got 3; upgrade Lumifuse'),
        ("100.5", "9000", '"matrix" results in no valid overlap; expected at least 16x16 pixels'),
        ("[2, 0, 100.5]", "[0, 0, 0]", '"matrix" results in no valid overlap; expected at least 16x16 pixels'),
    ],
)
def test_unusable_file_error_names_key(path, old, new, message):
    path.write_text(VERSION_1.replace(old, new))
    with pytest.raises(InputError, match=rf"rig\.json: {message}"):
        Alignment.load(path)
