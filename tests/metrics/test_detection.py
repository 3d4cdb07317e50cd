"""Average precision, the detector loader, and `fusion score detection`."""

import json
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from huggingface_hub import constants, try_to_load_from_cache
from safetensors.torch import load_file, save_file

from fusion import InputError, metrics
from fusion.evaluation.detection import DEFAULT_DETECTOR
from fusion.evaluation.detection.average_precision import compute_average_precision
from fusion.evaluation.detection.boxes import Box
from fusion.evaluation.detection.images import read_detector_input
from fusion.io.writing import write_image
from tests.hub.standin import Repo
from tests.images import generate_noise, requires_cuda
from tests.metrics.reference_tools import import_reference_tool
from tests.metrics.test_detection_labels import format_voc

PERSON = Box("person", 0.25, 0.25, 0.5, 0.5)
OTHER_PERSON = Box("person", 0, 0, 0.125, 0.125)
EXPECTED_SCORES = {"AP": 0.25, "AP50": 0.5, "person_AP": 0.5, "person_AP50": 1, "car_AP": 0, "car_AP50": 0}
"""For `labeled_images`: the person's IoU of 0.72 passes five of the ten thresholds, and the car is not detected."""


@pytest.mark.parametrize(
    ("labels", "detections", "expected_ap", "expected_ap50"),
    [
        ([[PERSON]], [[PERSON]], 1, 1),
        ([[PERSON]], [[]], 0, 0),
        ([[PERSON]], [[PERSON._replace(class_name="car")]], 0, 0),
        # An IoU of 0.82 passes the seven thresholds from 0.5 to 0.8.
        ([[PERSON]], [[PERSON._replace(width=0.41)]], 0.7, 1),
        # The precision is 1 at 51 of the 101 recall levels.
        ([[PERSON, OTHER_PERSON]], [[PERSON]], 51 / 101, 51 / 101),
        # A false positive in an image without objects lowers the precision only if it has the higher confidence.
        ([[PERSON], []], [[PERSON._replace(confidence=0.5)], [PERSON]], 0.5, 0.5),
        ([[PERSON], []], [[PERSON], [PERSON._replace(confidence=0.5)]], 1, 1),
        ([[PERSON, OTHER_PERSON._replace(is_ignored=True)]], [[PERSON]], 1, 1),
        ([[PERSON, OTHER_PERSON._replace(is_ignored=True)]], [[OTHER_PERSON, PERSON._replace(confidence=0.5)]], 1, 1),
    ],
)
def test_average_precision_equals_closed_form(labels, detections, expected_ap, expected_ap50):
    expected = {"AP": expected_ap, "AP50": expected_ap50, "person_AP": expected_ap, "person_AP50": expected_ap50}
    assert compute_average_precision(labels, detections, ["person"]) == pytest.approx(expected)


def _build_detr(**backbone_options):
    from transformers import DetrConfig, DetrForObjectDetection, ResNetConfig

    torch.manual_seed(0)
    sizes = {"layers": 1, "ffn_dim": 8, "attention_heads": 1}
    config = DetrConfig(
        backbone_config=ResNetConfig(depths=[1, 1, 1, 1], out_indices=[4], **backbone_options),
        id2label={0: "N/A", 1: "person", 2: "car"},
        d_model=8,
        num_queries=1,
        **{f"{part}_{name}": size for part in ("encoder", "decoder") for name, size in sizes.items()},
    )
    return DetrForObjectDetection(config)


@pytest.fixture(scope="module")
def detector_directory(tmp_path_factory):
    """A DETR model that detects `PERSON` in every image."""
    from transformers import DetrImageProcessorPil

    model = _build_detr(embedding_size=4, hidden_sizes=[8] * 4)
    heads = {model.class_labels_classifier: [0.0, 5, 0, 0], model.bbox_predictor.layers[-1]: [0.0] * 4}
    for layer, bias in heads.items():
        layer.weight.data.zero_()
        layer.bias.data = torch.tensor(bias)
    directory = tmp_path_factory.mktemp("detector")
    model.save_pretrained(directory)
    DetrImageProcessorPil().save_pretrained(directory)
    return directory


@pytest.fixture
def labeled_images(tmp_path, monkeypatch):
    """Change to a directory with equal labels in yolo/ and voc/, and one image in each of color/ and gray/."""
    monkeypatch.chdir(tmp_path)
    write_image(Path("color/a.png"), generate_noise(0, 100, 100, 3))
    write_image(Path("gray/A_ir.png"), generate_noise(0, 50, 50))
    Path("yolo").mkdir()
    Path("yolo/a.txt").write_text("0 0.43 0.5 0.36 0.5\n1 0.1 0.1 0.2 0.2\n")
    Path("voc").mkdir()
    objects = [("People", 25, 25, 61, 75), ("Car", 0, 0, 20, 20), ("Lamp", 1, 1, 9, 9), ("Car", 5, 5, 5, 9)]
    Path("voc/a.xml").write_text(
        format_voc(*objects, ("Car", 70, 70, 90, 90, "<difficult>1</difficult>"), size=(100, 100))
    )


@pytest.mark.slow
@pytest.mark.usefixtures("labeled_images")
def test_table_csv_and_json_contain_expected_scores(command, capsys, detector_directory):
    capsys.readouterr()
    arguments = ["score", "detection", "yolo", "color", "gray", "--detector", detector_directory]
    status, table = command(*arguments)
    values = [f"{value:.3f}" for value in EXPECTED_SCORES.values()]
    expected_rows = [["directory", *EXPECTED_SCORES], ["color", *values], ["gray", *values]]
    assert (status, [line.split() for line in table.splitlines()]) == (0, expected_rows)
    assert command(*arguments, "--csv")[1].splitlines()[:2] == [
        ",".join(expected_rows[0]),
        "color,0.250000,0.500000,0.500000,1.000000,0.000000,0.000000",
    ]
    assert json.loads(command(*arguments, "--json")[1]) == {
        "directories": dict.fromkeys(["color", "gray"], pytest.approx(EXPECTED_SCORES)),
        "image_count": 1,
        "box_counts": {"person": 1, "car": 1},
        "unsupported_classes": {},
        "notes": [],
    }
    assert "class 'lamp' is not scored" in command(*arguments, "--classes", "person,lamp")[1]
    status, message = command(*arguments, "--classes", "dog,lamp")
    assert status == 2
    assert "has none of the labeled classes (dog, lamp)" in message


@pytest.mark.slow
@pytest.mark.usefixtures("labeled_images")
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=requires_cuda)])
def test_unsupported_class_is_reported_and_excluded_from_mean(detector_directory, device):
    write_image(Path("gray/unlabeled.png"), generate_noise(0, 50, 50))
    report = metrics.score_detection("voc", "gray", detector=detector_directory, device=device)
    assert report.directories == {"gray": pytest.approx(EXPECTED_SCORES)}
    assert (report.box_counts, report.unsupported_classes) == ({"person": 1, "car": 1}, {"Lamp": 1})
    for note, expected in zip(report.notes, ["without a label file", "height of 0", "'Lamp'"], strict=True):
        assert expected in note


@pytest.mark.usefixtures("labeled_images")
@pytest.mark.parametrize(
    ("corrupt_input", "message"),
    [
        (lambda: Path("gray/A_ir.png").unlink(), "yolo/a.txt: no image of the same name in gray"),
        (lambda: shutil.copy("color/a.png", "color/a.bmp"), "share a name"),
        (lambda: Path("gray/A_ir.png").write_text("text"), "gray/A_ir.png: unrecognized format"),
        (lambda: write_image(Path("gray/A_ir.png"), generate_noise(0, 40, 50)), "expected the aspect ratio of 100x100"),
        (lambda: Path("yolo/a.txt").write_text(""), "yolo: contains no boxes"),
        (lambda: [Path(f"yolo/{index}.txt").touch() for index in range(9)], "color: 4 more label files"),
    ],
)
def test_invalid_input_fails_before_detector_loads(command, standin, corrupt_input, message):
    corrupt_input()
    status, output = command("score", "detection", "yolo", "color", "gray")
    assert (status, standin.requests) == (2, [])
    assert message in output


@pytest.mark.usefixtures("labeled_images")
def test_missing_extra_raises_input_error(monkeypatch):
    monkeypatch.setitem(sys.modules, "pycocotools", None)
    with pytest.raises(InputError, match="requires pycocotools; install the `detection` extra"):
        metrics.score_detection("yolo", "color")


@pytest.mark.slow
def test_16_bit_image_is_stretched_only_if_its_range_is_narrow(tmp_path):
    def read_pixels(pixels):
        write_image(tmp_path / "a.png", pixels)
        return read_detector_input(tmp_path / "a.png")

    levels = generate_noise(0, 64, 64, high=200).astype(np.uint16)
    for pixels, expected in (levels * 257 + 1, levels), (levels // 8 * 257, levels // 8):
        actual, is_stretched = read_pixels(pixels)
        assert np.array_equal(actual, np.dstack([expected] * 3))
        assert not is_stretched
    actual, is_stretched = read_pixels(levels + 7000)
    assert (actual.min(), actual.max(), is_stretched) == (0, 255, True)


@pytest.mark.slow
@pytest.mark.usefixtures("labeled_images")
def test_hub_detector_is_downloaded_without_pickles(standin, detector_directory):
    files = {path.name: path.read_bytes() for path in detector_directory.iterdir()} | {"pytorch_model.bin": b"pickle"}
    repo = standin.models["me/detector"] = Repo(private=False)
    repo.add_commit(files)
    revision = repo.head
    repo.add_commit({name: content for name, content in files.items() if name != "model.safetensors"})
    report = metrics.score_detection("yolo", "gray", detector=f"me/detector@{revision}")
    assert report.directories["gray"] == pytest.approx(EXPECTED_SCORES)
    for source, message in [
        ("me/detector", "me/detector: model.safetensors: "),
        ("me/missing", "no such repository"),
        ("./missing", "no such detector directory"),
    ]:
        with pytest.raises(InputError, match=message):
            metrics.score_detection("yolo", "gray", detector=source)
    assert not [path for _, path, _ in standin.requests if path.endswith(".bin")]


def _update_config(directory, **values):
    path = directory / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | values))


@pytest.mark.slow
@pytest.mark.usefixtures("labeled_images")
@pytest.mark.parametrize(
    ("corrupt_model", "message"),
    [
        (lambda path: (path / "model.safetensors").rename(path / "pytorch_model.bin"), "contains no model.safetensors"),
        (lambda path: (path / "model.safetensors").write_text("text"), "cannot be loaded as an object detector"),
        (lambda path: _update_config(path, decoder_layers=2), "does not match config.json"),
        (lambda path: _update_config(path, num_queries=2), "does not match config.json"),
        (lambda path: _update_config(path, model_type="custom", auto_map={"AutoConfig": "code.Config"}), "custom code"),
    ],
)
def test_invalid_detector_raises_input_error(detector_directory, corrupt_model, message):
    corrupt_model(shutil.copytree(detector_directory, Path("model")))
    with pytest.raises(InputError, match=f"^model: .*{message}"):
        metrics.score_detection("yolo", "gray", detector="model")


@pytest.mark.slow
def test_timm_checkpoint_gives_equal_detections(tmp_path, detector_directory, monkeypatch):
    from fusion.evaluation.detection import detector

    _build_detr().save_pretrained(tmp_path)
    shutil.copy(detector_directory / "preprocessor_config.json", tmp_path)
    image = generate_noise(0, 64, 16, 3)
    expected = detector.Detector(tmp_path).detect_objects(image)

    def convert_key_to_timm(key):
        key = key.replace("convolution", "conv").replace("normalization", "bn")
        key = key.replace("shortcut.conv", "downsample.0").replace("shortcut.bn", "downsample.1")
        key = re.sub(r"embedder\.embedder\.(\w+)", r"\g<1>1", key)
        key = re.sub(r"\.layer\.(\d)\.(\w+)", lambda match: f".{match[2]}{int(match[1]) + 1}", key)
        return re.sub(r"encoder\.stages\.(\d)\.layers", lambda match: f"layer{int(match[1]) + 1}", key)

    tensors = {
        convert_key_to_timm(key): value.clone() for key, value in load_file(tmp_path / "model.safetensors").items()
    }
    assert "model.backbone.conv_encoder.model.layer4.0.conv3.weight" in tensors
    save_file(tensors, tmp_path / "model.safetensors")
    _update_config(tmp_path, backbone_config=None, backbone="resnet50")
    monkeypatch.setitem(detector._RESNET_DEPTHS, "resnet50", [1, 1, 1, 1])
    assert detector.Detector(tmp_path).detect_objects(image) == expected


def test_default_detector_agrees_with_an_independent_scorer(data, command, tmp_path, monkeypatch):
    scorer = import_reference_tool(data, "detect", monkeypatch)
    cache_directory = Path.home() / ".cache/huggingface/hub"
    if not isinstance(try_to_load_from_cache(DEFAULT_DETECTOR, "model.safetensors", cache_directory), str):
        pytest.skip(f"{DEFAULT_DETECTOR} is not in {cache_directory}; run `fusion score detection` once")
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(cache_directory))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    image_directory = tmp_path / "images"
    image_directory.mkdir()
    # A color image that is upscaled, and a gray one that is downscaled.
    for data_set, role, index in ("msrs", "visible", 0), ("llvip", "infrared", 1):
        label_path = sorted((data / "night/detection" / data_set / "labels").iterdir())[index]
        shutil.copy(label_path, tmp_path)
        shutil.copy(next((label_path.parents[1] / role).glob(f"{label_path.stem}.*")), image_directory)

    status, output = command("score", "detection", tmp_path, image_directory, "--json")
    assert status == 0, output
    report, _ = json.JSONDecoder().raw_decode(output)  # The progress bar follows it.
    actual = report["directories"][str(image_directory)]
    expected = scorer.compute_average_precision(scorer.load_detector(), tmp_path, image_directory)
    assert report["image_count"] == 2
    assert 0 < expected["person_AP"] < 1
    assert {name: actual[name] for name in expected} == pytest.approx(expected, abs=1e-3)
