"""`fusion export`, against the fusion functions. Each model is traced once."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import fusion
from fusion.cli import main
from fusion.export import graph
from fusion.registry import MODELS, NIGHT, get_task
from tests.images import compute_difference, load_small_pair

EXPORT_FLAGS = {
    "night-fast": ["--statistics"],
    "night-quality": ["--set", "remove_cast=1", "--set", "brightness=1.3"],
    "polarization-fast": ["--statistics"],
    "polarization-quality": ["--size", "75x49"],
}
SIZES = [(16, 16), (161, 123), (17, 203), (1521, 35), (2563, 250)]


def load_pairs(task, width, height):
    """Return two pairs. The second pair is darker, so that all of its statistics differ."""
    first, second = load_small_pair(task, width, height, index=1)
    return [load_small_pair(task, width, height), (first // 2, second // 3)]


def build_inputs(model, pairs, loss_weights):
    """Return the three inputs that every file has. `loss_weights` has one mapping for each pair."""
    first, second = map(np.stack, zip(*pairs, strict=True))
    rows = [[row.get(spec.name, spec.default) for spec in model.loss_weights] for row in loss_weights]
    return {"first": first, "second": second[..., None], "loss_weights": np.array(rows, np.float32)}


def read_metadata(path):
    return {entry.key: entry.value for entry in onnx.load(path).metadata_props}


def build_initial_statistics(path, batch_size):
    length = sum(entry["length"] for entry in json.loads(read_metadata(path)["statistics"]))
    inputs = {"statistics": np.zeros((batch_size, length), np.float32), "smoothing": np.zeros(batch_size, np.float32)}
    return inputs if length else {}


def check_results_in_isolated_process(directory):
    expected = {}
    for key, flags in EXPORT_FLAGS.items():
        model = MODELS[key]
        task = get_task(model)
        options = json.loads(read_metadata(directory / f"{key}.onnx")["options"])
        for width, height in [(75, 49)] if "--size" in flags else SIZES:
            pairs = load_pairs(task, width, height)[-1 if "--size" in flags or width > 2000 else 0 :]
            loss_weights = [{"ssim": 4}, {}][: len(pairs)]
            inputs = build_inputs(model, pairs, loss_weights)
            np.savez(
                directory / f"{key}.{width}.npz",
                **inputs,
                **build_initial_statistics(directory / f"{key}.onnx", len(pairs)),
            )
            expected[f"{key}.{width}.npy"] = [
                task.prepare_scene(*pair, model=model.name, align="resize").fuse(row, **options).image
                for pair, row in zip(pairs, loss_weights, strict=True)
            ]
    subprocess.run([sys.executable, "-I", Path(__file__).with_name("run_onnx_file.py"), directory], check=True)
    for name, images in expected.items():
        for actual, image in zip(np.load(directory / name), images, strict=True):
            assert (actual.dtype, actual.shape) == (np.uint8, image.shape)
            assert compute_difference(actual, image).mean() < 0.5, name


def check_graph_and_metadata(path, key):
    model = onnx.load(path)
    assert [entry.domain for entry in model.opset_import] == [""]
    assert {node.domain for node in model.graph.node} == {""}
    assert not {"If", "Loop", "NonZero"} & {node.op_type for node in model.graph.node}
    dimensions = [each.dim_param or each.dim_value for each in model.graph.output[0].type.tensor_type.shape.dim]
    assert dimensions == ([1, 49, 75, 3] if "--size" in EXPORT_FLAGS[key] else ["batch", "height", "width", 3])
    metadata = read_metadata(path)
    assert (metadata["model"], metadata["weights"]) == (key, "bundled")
    assert "For non-commercial use only" in metadata["license"]
    assert all(credit["authors"] for credit in json.loads(metadata["training_data"]).values())


def check_statistics_and_loss_weight_limits(path, model):
    session = onnxruntime.InferenceSession(path)
    inputs = build_inputs(model, load_pairs(get_task(model), 75, 49), [{}, {}]) | build_initial_statistics(path, 2)
    own_result, own_statistics = session.run(None, inputs)

    def apply_statistics(statistics, smoothing):
        return session.run(None, inputs | {"statistics": statistics, "smoothing": np.full(2, smoothing, np.float32)})

    assert np.array_equal(apply_statistics(own_statistics, 1)[0], own_result)
    swapped = own_statistics[::-1].copy()
    result, held_statistics = apply_statistics(swapped, 1)
    assert np.array_equal(held_statistics, swapped)
    assert compute_difference(result, own_result).mean() > 1
    assert np.allclose(apply_statistics(swapped, 0.5)[1][:, 0], own_statistics[:, 0].mean())

    lowest = np.array([[spec.low for spec in model.loss_weights]] * 2, np.float32)
    results = [session.run(None, inputs | {"loss_weights": rows})[0] for rows in (lowest, 0 * lowest)]
    assert np.array_equal(*results)


@pytest.mark.slow
def test_exported_files_match_fusion_functions(tmp_path):
    # This is one test, because each parallel worker would repeat the exports of a shared fixture.
    for key, flags in EXPORT_FLAGS.items():
        model = MODELS[key]
        path = tmp_path / f"{key}.onnx"
        with pytest.raises(SystemExit, match="0"):
            main(["export", get_task(model).command, "--model", model.name, "-o", str(path), *flags])
        check_graph_and_metadata(path, key)
        if "--statistics" in flags:
            check_statistics_and_loss_weight_limits(path, model)
    assert json.loads(read_metadata(tmp_path / "night-quality.onnx")["options"])["brightness"] == 1.3
    check_results_in_isolated_process(tmp_path)


def test_graph_with_wrong_result_is_not_written(tmp_path, monkeypatch):
    identity = onnx.parser.parse_model(
        """<ir_version: 8, opset_import: ["": 17]>
        identity (uint8[n, h, w, 3] first, uint8[n, h, w, 1] second, float[n, 5] loss_weights)
        => (uint8[n, h, w, 3] fused) { fused = Identity(first) }"""
    )
    monkeypatch.setattr(graph, "trace_graph", lambda module: identity)
    with pytest.raises(fusion.InputError, match="not written, because its result in ONNX Runtime differs"):
        fusion.export_onnx(NIGHT.name, tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["day"], "unknown task 'day'"),
        (["night", "--model", "paper"], "the paper model cannot be exported"),
        (["night", "--size", "640"], "must have the form WIDTHxHEIGHT"),
        (["night", "--size", "640x8"], "at least 16"),
        (["night", "--size", "20000x20000"], "at most 100 megapixels"),
        (["night", "--set", "infrared=8"], "unknown setting 'infrared'"),
        (["polar", "-o", "model.png"], "must have the suffix .onnx"),
    ],
)
def test_invalid_argument_exits_with_one_message(arguments, message, command, tmp_path):
    status, output = command("export", "-o", tmp_path / "model.onnx", *arguments)
    assert status == 2
    assert message in output


def test_missing_extra_is_named(command, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    status, output = command("export", "night", "-o", tmp_path / "model.onnx")
    assert status == 2
    assert "requires onnxruntime: run pip install 'lumifuse[onnx]'" in output
