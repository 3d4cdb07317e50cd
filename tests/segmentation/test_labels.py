"""Class names and label maps."""

import numpy as np
import pytest
from PIL import Image

from fusion import Alignment, prepare_night
from fusion.errors import InputError
from train.segmentation.labels import IGNORED, LabelFormat, register_label_map

LABEL_FORMAT = LabelFormat(["a", "b", "c"], 255)
INDICES = np.array([[0, 2], [255, 1]], np.uint8)


@pytest.mark.parametrize("mode", ["L", "P", "RGB", "RGBA", "I;16"])
def test_label_map_values_are_class_indices(tmp_path, mode):
    image = Image.fromarray(INDICES).convert(mode)
    if mode == "P":
        image.putpalette(np.random.default_rng(0).bytes(768))
    image.save(tmp_path / "a.png")
    assert LABEL_FORMAT.read_label_map(tmp_path / "a.png").tolist() == [[0, 2], [IGNORED, 1]]


@pytest.mark.parametrize(
    ("file_name", "pixels", "message"),
    [
        ("a.png", INDICES + 3, "contains the values 3, 4, 5; expected 0 to 2 for --classes, or --ignore-index 255"),
        ("a.png", np.dstack([INDICES, INDICES, INDICES.T]), "is a color image"),
        ("a.jpg", INDICES, "JPEG is lossy"),
        ("a.tif", INDICES.astype(np.float32), "expected H x W integer class indices"),
    ],
)
def test_invalid_label_map_names_file_and_cause(tmp_path, file_name, pixels, message):
    Image.fromarray(pixels).save(tmp_path / file_name)
    with pytest.raises(InputError, match=f"{file_name}: {message}"):
        LABEL_FORMAT.read_label_map(tmp_path / file_name)


def test_class_names_come_from_file_or_list(tmp_path):
    (tmp_path / "a,b.txt").write_text("\ufeffroad\r\ncar, parked\r\n\r\n", encoding="utf-8")
    assert LabelFormat.from_flags(str(tmp_path / "a,b.txt"), 0).class_names == ["road", "car, parked"]
    assert LabelFormat.from_flags("road, car", 0).class_names == ["road", "car"]


@pytest.mark.parametrize(
    ("classes", "message"),
    [("missing.txt", "an existing file"), ("a,,b", "class 1 is empty"), ("a,b,a", "2 classes are named 'a'")],
)
def test_invalid_class_names_are_rejected(classes, message):
    with pytest.raises(InputError, match=message):
        LabelFormat.from_flags(classes, 255)


def test_labels_follow_crop_and_mask_of_registration():
    label_map = np.random.default_rng(0).integers(0, 200, (48, 64)).astype(np.int16)
    visible = np.dstack([label_map] * 3 + [np.full_like(label_map, 255)]).astype(np.uint8)
    visible[20:24, 20:25, 3] = 0
    alignment = Alignment(np.array([[1.0, 0, 9], [0, 1, 5], [0, 0, 1]]), (64, 48), (40, 36))
    scene = prepare_night(visible, visible[:36, :40, 0], align=alignment)
    registered = register_label_map(label_map.repeat(2, 0).repeat(2, 1), scene, "a.png")
    assert registered.shape == (36, 40)
    assert (registered == IGNORED).sum() == 20
    assert (registered == scene.first[..., 0])[registered != IGNORED].all()
