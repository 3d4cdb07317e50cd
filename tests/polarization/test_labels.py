import cv2
import numpy as np
import pytest
from PIL import Image

import fusion
from fusion.registry import POLARIZATION
from fusion.tasks.polarization.readers.labels import read_labels
from tests.images import load_small_pair

S0 = np.zeros((90, 120), np.uint8)
LABELS = cv2.circle(cv2.rectangle(S0.copy(), (10, 10), (50, 70), 1, -1), (85, 45), 20, 2, -1)
COLORS = np.uint8([[0, 0, 0], [255, 0, 0], [0, 130, 0]])


def has_same_regions(first, second):
    return (
        len(np.unique(first)) == len(np.unique(second)) == np.unique([first.ravel(), second.ravel()], axis=1).shape[1]
    )


def test_lossless_formats_decode_to_same_regions(tmp_path):
    indexed = Image.fromarray(LABELS)
    indexed.putpalette(COLORS.tobytes())
    indexed.save(tmp_path / "palette.png")
    cv2.imwrite(str(tmp_path / "deep.tif"), LABELS.astype(np.uint16) + 1000)
    larger = LABELS.repeat(2, axis=0).repeat(2, axis=1)
    for form in (
        COLORS[LABELS],
        indexed,
        LABELS.astype(int) - 1,
        LABELS / 2,
        larger,
        [LABELS],
        *tmp_path.iterdir(),
        LABELS.astype(">u2"),
    ):
        assert has_same_regions(read_labels(form, S0), LABELS)
    assert has_same_regions(read_labels(LABELS > 0, S0), LABELS > 0)


def test_dolp_labels_override_s0_labels():
    window = cv2.rectangle(S0.copy(), (30, 30), (90, 50), 1, -1)
    assert has_same_regions(read_labels([LABELS, window], S0), np.where(window, 3, LABELS))


def test_transparent_black_or_first_palette_pixels_are_unlabeled():
    layer = np.dstack([S0, S0, S0, 255 * (LABELS == 2).view(np.uint8)])
    indexed = Image.fromarray((LABELS == 2).view(np.uint8))
    inverted = Image.fromarray((LABELS != 2).view(np.uint8))
    indexed.putpalette([255] * 6)
    inverted.putpalette([9, 9, 9, 0, 0, 0])
    for second in (layer, Image.fromarray(layer), indexed, inverted):
        assert has_same_regions(read_labels([LABELS == 1, second], S0), LABELS)


def test_thin_regions_and_large_ids_are_accepted():
    wires = S0.astype(np.int64) + 2**40
    wires[10] = 2**40 + 1
    wires[:, 50] = 2**40 + 2
    assert has_same_regions(read_labels(wires, S0), wires)


def test_invalid_label_map_is_rejected(tmp_path):
    Image.fromarray(LABELS).save(tmp_path / "lossy.jpg", quality=100)
    smoothed = cv2.GaussianBlur(COLORS[LABELS], (3, 3), 0)
    for form in (tmp_path / "lossy.jpg", smoothed, load_small_pair(POLARIZATION, 120, 90)[0]):
        with pytest.raises(fusion.InputError, match="one constant color"):
            read_labels(form, S0)
    for form in (tmp_path / "gone.png", 3, np.zeros(9), np.zeros((9, 9, 9))):
        with pytest.raises(fusion.InputError, match=r"No such file|expected"):
            read_labels(form, S0)
    with pytest.raises(fusion.InputError, match="100x90 and S0 is 120x90"):
        read_labels(LABELS[:, :100], S0)
    with pytest.raises(fusion.InputError, match="got 3"):
        read_labels([LABELS] * 3, S0)
    with pytest.raises(fusion.InputError, match="only SGPF-GAN"):
        fusion.fuse_polarization(S0, S0, labels=LABELS)


def test_label_file_headers_are_validated(tmp_path):
    np.save(tmp_path / "labels.npy", LABELS.astype(np.int64))
    assert has_same_regions(read_labels(tmp_path / "labels.npy", S0), LABELS)
    Image.fromarray(LABELS).save(tmp_path / "labels.gif")
    Image.new("1", (10_001, 10_000)).save(tmp_path / "large.png")
    (tmp_path / "truncated.png").write_bytes((tmp_path / "large.png").read_bytes()[:20])
    for name, message in (
        ("labels.gif", "unsupported format GIF"),
        ("large.png", "must be at most 100 megapixels, got"),
        ("truncated.png", "truncated or corrupt PNG"),
    ):
        with pytest.raises(fusion.InputError, match=message):
            read_labels(tmp_path / name, S0)


def test_labels_determine_preview_weight_map():
    s0, _ = load_small_pair(POLARIZATION, 240, 180)
    larger = LABELS.repeat(2, axis=0).repeat(2, axis=1)
    scene = fusion.prepare_polarization(s0, np.where(larger == 1, s0[..., 0], larger), model="paper", labels=LABELS)
    weight_map = scene.preview(120).fuse().views["weight_map"]
    assert [np.ptp(weight_map[label == LABELS]) for label in range(3)] == [0, 0, 0]
    assert weight_map[40, 30] > weight_map[0, 0] + 50


def test_preview_releases_full_size_label_map():
    labels = np.indices((123, 161), np.uint8)[1] // 80
    scene = fusion.prepare_polarization(*load_small_pair(POLARIZATION), model="paper", labels=labels).preview(80)
    assert scene.labels.shape == scene.second.shape
