"""Parsing of YOLO and Pascal VOC label files, and matching of class names."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fusion import InputError
from fusion.evaluation.detection.boxes import Box, find_detector_class
from fusion.evaluation.detection.labels import read_labels
from fusion.evaluation.detection.scoring import _validate_inputs
from fusion.io.writing import write_image
from tests.images import generate_noise

YOLO_TEXT = "0 0.5 0.5 0.25 0.5\n1 0.25 0.25 0.5 0.25\n"
AMBIGUOUS_TEXT = "0 0.4 0.4 0.5 0.4 0.5 0.5 0.4 0.5\n"
BOXES = [Box("person", 0.375, 0.25, 0.25, 0.5), Box("car", 0, 0.125, 0.5, 0.25)]


def format_voc(*objects, size=(128, 64)):
    """Return VOC XML for `objects`, each a name, xmin, ymin, xmax, ymax and further XML."""
    coordinates = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"
    template = "<object><name>{}</name><bndbox>" + coordinates + "</bndbox>{}</object>\n"
    size_element = "<size><width>{}</width><height>{}</height></size>\n".format(*size)
    return f"<annotation>\n{size_element}{''.join(template.format(*values, '') for values in objects)}</annotation>\n"


VOC_TEXT = format_voc(("person", 48, 16, 80, 48), ("car", 0, 8, 64, 24))


def _read_boxes(directory, name, content, **options):
    (directory / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    (label,) = read_labels(directory, **options)
    return label.normalize_boxes((64, 128))


@given(
    name=st.sampled_from(["a.txt", "a.TXT", "a.xml"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"]),
    newline=st.sampled_from(["\n", "\r\n", "\r", " \n\n"]),
    prefix=st.sampled_from(["", "\n", "  "]),
    is_empty=st.booleans(),
)
def test_boxes_are_invariant_to_encoding_and_whitespace(tmp_path_factory, name, encoding, newline, prefix, is_empty):
    text = f'<?xml version="1.0" encoding="utf-8"?>\n{VOC_TEXT}' if name == "a.xml" else YOLO_TEXT
    content = (prefix + ("" if is_empty else text)).replace("\n", newline).encode(encoding)
    assert _read_boxes(tmp_path_factory.mktemp("labels"), name, content) == ([] if is_empty else BOXES)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", YOLO_TEXT.replace("\n", " 0.93\n")),
        ("a.txt", YOLO_TEXT.replace(".", ",")),
        ("a.txt", "0 0.375 0.5 0.5 0.25 0.625 0.75\n1 0.25 0.25 0.5 0.25"),
        ("a.txt", "0.0\t5e-1\t.5\t0.25\t0.5\n1.000000e+00  0.25 0.25 0.5 0.25"),
        ("a.xml", VOC_TEXT.replace("<annotation>", '<annotation xmlns="urn:voc">')),
        (
            "a.xml",
            f'<?xml version="1.0" encoding="GBK"?>{VOC_TEXT}'.replace("\n", "<path>图像</path>", 1).encode("gbk"),
        ),
        ("a.xml", VOC_TEXT.replace("<name>person", "<part><name>head</name></part><name> person\n")),
        ("a.xml", format_voc(("person", 48.0, 16, 80, 48), ("car", 0, 8, 64, 24), size=(0, 0))),
        ("a.xml", format_voc(("person", 96, 32, 160, 96), ("car", 0, 16, 128, 48), size=(256, 128))),
    ],
    ids=[
        "confidence",
        "decimal commas",
        "polygon",
        "number formats",
        "namespace",
        "GBK",
        "part",
        "zero size",
        "other size",
    ],
)
def test_equivalent_files_give_equal_boxes(tmp_path, name, content):
    (tmp_path / "._a.txt").write_bytes(b"\0\5\26\7")
    (tmp_path / "a.jpg").touch()
    assert _read_boxes(tmp_path, name, content) == BOXES


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "\n0,0.5,0.5,0.2,0.2", "line 2: expected 5 space-separated values"),
        ("a.txt", "0 0.1 0.1 0.2 0.1 0.2 0.2 0.3", "line 1: expected 5 space-separated values"),
        ("a.txt", "0 10 10 90 10 90 40 10 40", "line 1: expected fractions of the image size"),
        ("a.txt", AMBIGUOUS_TEXT, "line 1: its 9 values may be a polygon, or a box with keypoints"),
        ("a.txt", "0 .8 .8 .1 .1 .8 .8\n" * 9 + "0 .1 .1 .2 .1 .2 .2 .1 .2", "line 10: expected 7 values"),
        ("a.txt", "0 nan 0.5 0.2 0.2", "line 1: expected a number, got 'nan'"),
        ("a.txt", "0 48 16 80 48", "line 1: expected fractions of the image size"),
        ("a.txt", "0 0.5 0.5 -0.2 0.2", "line 1: expected fractions of the image size"),
        ("a.txt", "2 0.5 0.5 0.2 0.2", "line 1: class index 2 has no name; expected 0 to 1 (person, car)"),
        ("a.txt", "-1 0.5 0.5 0.2 0.2", "line 1: class index -1 has no name"),
        ("a.xml", VOC_TEXT[:-20], "invalid XML"),
        ("a.xml", "<annotations/>", "expected the Pascal VOC root element <annotation>, got <annotations>"),
        ("a.xml", format_voc(("", 1, 1, 2, 2)), "object 1: <name> is missing"),
        ("a.xml", format_voc(("car", 1, 1, "", 2)), "object 1: <xmax>: expected a number"),
        ("a.xml", format_voc(("car", 9, 1, 2, 2)), "object 1: expected xmin <= xmax"),
        ("a.xml", format_voc(("car", 200, 1, 300, 2)), "a box is outside the image, which is 128x64"),
    ],
)
def test_invalid_file_error_names_file_and_cause(tmp_path, name, content, message):
    with pytest.raises(InputError, match=re.escape(f"{tmp_path / name}: {message}")):
        _read_boxes(tmp_path, name, content)


def test_class_names_come_from_argument_then_directory_then_parent(tmp_path):
    directory = tmp_path / "labels"
    directory.mkdir()

    def read_class_names(classes=None):
        return [box.class_name for box in _read_boxes(directory, "a.txt", YOLO_TEXT, classes=classes)]

    (tmp_path / "classes.txt").write_text("bus\ntruck")
    assert read_class_names() == ["bus", "truck"]
    (directory / "classes.txt").write_bytes(b"\xef\xbb\xbfPeople \r\n\r\ntraffic light\r\n")
    assert read_class_names() == ["People", "traffic light"]
    assert read_class_names("dog, cat") == read_class_names(["dog", "cat"]) == ["dog", "cat"]
    assert read_class_names(str(tmp_path / "classes.txt")) == ["bus", "truck"]
    for classes, message in ("missing.txt", "cannot be read"), ("dog,,cat", "non-empty class name"):
        with pytest.raises(InputError, match=message):
            read_class_names(classes)


def test_invalid_label_directory_raises_input_error(tmp_path):
    with pytest.raises(InputError, match="cannot be read"):
        read_labels(tmp_path / "missing")
    with pytest.raises(InputError, match="contains no YOLO"):
        read_labels(tmp_path)
    with pytest.raises(InputError, match="--classes applies only to YOLO"):
        _read_boxes(tmp_path, "a.xml", VOC_TEXT, classes="car")
    with pytest.raises(InputError, match="expected one label file per image"):
        _read_boxes(tmp_path, "a.txt", YOLO_TEXT)


def test_exact_class_name_takes_precedence_over_synonym():
    assert find_detector_class("People", ["car", "person"]) == "person"
    assert find_detector_class("People", ["pedestrian", "people"]) == "people"
    assert find_detector_class("Traffic_Light", ["traffic light"]) == "traffic light"
    assert find_detector_class("Lamp", ["car", "person"]) is None


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("data.yaml", "nc: 2\nnames: ['bus', no]\n"),
        ("dataset.yaml", "\ufeffnames:\r\n  1: no\r\n  0: bus\r\n"),
        ("val/obj.names", "bus\nno\n"),
        ("classes.txt", "bus\nno\n"),
    ],
)
def test_class_names_come_from_the_data_set_root(tmp_path, name, content):
    directory = tmp_path / "val" / "labels"
    directory.mkdir(parents=True)
    (tmp_path / name).write_bytes(content.encode())
    for classes in None, str(tmp_path / name):
        assert [box.class_name for box in _read_boxes(directory, "a.txt", YOLO_TEXT, classes=classes)] == ["bus", "no"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("names: [bus", "invalid YAML"),
        ("", "expected a list or a mapping of class names"),
        ("names: {0: bus, 2: car}", "expected a non-empty class name for each YOLO class index"),
    ],
)
def test_invalid_yaml_error_names_file_and_cause(tmp_path, content, message):
    (tmp_path / "data.yaml").write_text(content)
    with pytest.raises(InputError, match=rf"data\.yaml: {message}"):
        _read_boxes(tmp_path, "a.txt", YOLO_TEXT)


def test_polygons_add_one_note(tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.txt").write_text("0 0.1 0.1 0.2 0.1 0.2 0.2")
        write_image(tmp_path / f"{name}.png", generate_noise(0, 20, 20))
    _, _, (note,) = _validate_inputs(read_labels(tmp_path), [str(tmp_path)])
    assert note.endswith("are read as polygons, and their bounding boxes are scored (file count: 2)")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
def test_class_names_are_invariant_to_encoding(tmp_path, encoding):
    (tmp_path / "classes.txt").write_bytes("Fußgänger\r\ncar\r\n".encode(encoding))
    assert [box.class_name for box in _read_boxes(tmp_path, "a.txt", YOLO_TEXT)] == ["Fußgänger", "car"]


def _read_rows(directory, rows):
    """Return the left, top, width and height that are read for each row of YOLO coordinates."""
    text = "".join(f"0 {' '.join(map(str, row))}\n" for row in rows)
    return np.array([box[1:5] for box in _read_boxes(directory, "a.txt", text)])


@pytest.mark.parametrize("visibility", [(), (1,), (2,), (0.87,)])
@pytest.mark.parametrize("keypoint_count", [1, 2, 4, 17])
def test_keypoints_are_inferred_from_geometry(tmp_path, keypoint_count, visibility):
    generator = np.random.default_rng(0)
    sizes = generator.uniform(0.05, 0.7, (20, 2))
    corners = generator.uniform(0, 1 - sizes)
    rows = []
    for corner, size in zip(corners, sizes, strict=True):
        keypoints = np.array([[*(corner + size * generator.random(2)), *visibility] for _ in range(keypoint_count)])
        keypoints[generator.random(keypoint_count) < 0.2] = 0
        rows.append([*(corner + size / 2), *size, *keypoints.flat])
    assert np.allclose(_read_rows(tmp_path, rows), np.hstack([corners, sizes]))


@pytest.mark.parametrize("vertex_counts", [[3], [4], [5], [30], [4, 7, 9]])
def test_polygons_are_inferred_from_geometry(tmp_path, vertex_counts):
    generator = np.random.default_rng(0)
    polygons = []
    for count in vertex_counts * 20:
        angles = 2 * np.pi * (np.arange(count) / count + generator.random())
        offsets = generator.uniform(0.02, 0.1, 2) * np.column_stack([np.cos(angles), np.sin(angles)])
        polygons.append(generator.uniform(0.1, 0.9, 2) + offsets)
    expected = [[*polygon.min(0), *np.ptp(polygon, 0)] for polygon in polygons]
    assert np.allclose(_read_rows(tmp_path, map(np.ravel, polygons)), expected)


@pytest.mark.parametrize(
    ("setting", "confidence", "expected"),
    [
        ("kpt_shape: [2, 2]", "", (0.15, 0.2, 0.5, 0.4)),
        ("kpt_shape: [2, 2]", "0.9", (0.15, 0.2, 0.5, 0.4)),
        ("", "", (0.4, 0.4, 0.1, 0.1)),
    ],
)
def test_data_set_file_resolves_ambiguous_lines(tmp_path, setting, confidence, expected):
    directory = tmp_path / "labels"
    directory.mkdir()
    (directory / "classes.txt").write_text("person")
    for name, classes in ("data.yaml", None), ("pose.yml", str(tmp_path / "pose.yml")):
        (tmp_path / name).write_text(f"names: [person]\n{setting}")
        (box,) = _read_boxes(directory, "a.txt", f"{AMBIGUOUS_TEXT.strip()} {confidence}", classes=classes)
        assert box[1:5] == pytest.approx(expected)
        (tmp_path / name).unlink()


def test_invalid_keypoint_shape_is_rejected(tmp_path):
    (tmp_path / "data.yaml").write_text("names: [person]\nkpt_shape: 17")
    with pytest.raises(InputError, match=r"data\.yaml: kpt_shape must be"):
        _read_boxes(tmp_path, "a.txt", AMBIGUOUS_TEXT)
