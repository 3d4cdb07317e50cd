"""Every name that README.md and the user docs of version 0.4.1 show. Add to these tables; remove nothing."""

import csv
import inspect
import io
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import time
import tomllib
from pathlib import Path

import numpy as np
import pytest
from gradio_client import Client, handle_file
from gradio_client.exceptions import AppError
from PIL import Image

import fusion
from fusion import metrics
from tests.compatibility import cases
from tests.compatibility.cases import ANGLE_FILES, COLOR_MOSAIC, LABEL_MAP, MONO_MOSAIC, NIGHT_PAIR, POLARIZATION_PAIR

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
PAIRS = {"night": NIGHT_PAIR, "polarization": POLARIZATION_PAIR}
SUBCOMMANDS = {"night": "night", "polarization": "polar"}

NIGHT_LOSS_WEIGHTS = {"visible": 2, "infrared": 2, "auxiliary": 6, "gradient": 10, "ssim": 30}
NIGHT_OPTIONS = {"brightness": 1, "remove_cast": 0}
NIGHT_VIEWS = "fused visible infrared alignment enhanced contribution"
POLARIZATION_VIEWS = "fused s0 dolp contribution"
# (task, model, default loss weights, default options, views)
MODELS = [
    ("night", "fast", NIGHT_LOSS_WEIGHTS, NIGHT_OPTIONS, NIGHT_VIEWS),
    ("night", "paper", NIGHT_LOSS_WEIGHTS, NIGHT_OPTIONS, f"{NIGHT_VIEWS} reflectance illumination"),
    ("polarization", "fast", {"ssim": 1, "intensity": 8, "dolp": 1}, {"denoise": 1}, POLARIZATION_VIEWS),
    (
        "polarization",
        "paper",
        {"ssim": 1, "intensity": 1.33, "dolp": 0.6},
        {"denoise": 0},
        f"{POLARIZATION_VIEWS} regions weight_map mask",
    ),
]
STOKES_NAMES = ("s0", "s1", "s2", "dolp", "aolp")

ENCODINGS = ("display", "linear", "10-bit", "12-bit", "14-bit", "16-bit")
# (task, input files, keyword, value, the same as flags)
INPUT_OPTIONS = [
    ("night", NIGHT_PAIR, "align", "auto", ["--align", "auto"]),
    ("night", cases.UNALIGNED_PAIR, "align", "resize", ["--align", "resize"]),
    ("night", cases.UNALIGNED_PAIR, "align", str(cases.ALIGNMENT_FILE), ["--align", cases.ALIGNMENT_FILE]),
    ("night", NIGHT_PAIR, "black_hot", True, ["--black-hot"]),
    ("night", NIGHT_PAIR, "thermal_range", (20, 200), ["--thermal-range", 20, 200]),
    ("night", NIGHT_PAIR, "weights", cases.WEIGHTS_DIRECTORY, ["--weights", cases.WEIGHTS_DIRECTORY]),
    ("polarization", POLARIZATION_PAIR, "align", "resize", ["--align", "resize"]),
    ("polarization", (MONO_MOSAIC,), "mosaic", "mono", ["--mosaic", "mono"]),
    ("polarization", (COLOR_MOSAIC,), "mosaic", "colour", ["--mosaic", "colour"]),
    *(
        (task, pair, keyword, value, [f"--{keyword}", value])
        for task, pair in PAIRS.items()
        for keyword, values in {
            "encoding": ENCODINGS,
            "model": ("fast", "paper"),
            "device": ("cpu",),
            "weights": ("bundled",),
        }.items()
        for value in values
    ),
]

# Metric name: (function in `fusion.metrics`, indices into (fused, visible, infrared) of its arguments).
METRIC_FUNCTIONS = {
    "SF": ("spatial_frequency", (0,)),
    "CC": ("cc", (0, 1, 2)),
    "Nabf": ("nabf", (0, 1, 2)),
    "Qabf": ("qabf", (0, 1, 2)),
    "SCD": ("scd", (0, 1, 2)),
    "MS-SSIM": ("ms_ssim", (0, 1, 2)),
    "dE": ("delta_e", (0, 1)),
    "AG": ("average_gradient", (0,)),
    "VIF": ("vif", (0, 1, 2)),
    "MSE": ("mse", (0, 1, 2)),
    "PSNR": ("psnr", (0, 1, 2)),
    "EN": ("entropy", (0,)),
    "MI": ("mutual_information", (0, 1, 2)),
    "shadow_gain": ("shadow_gain", (0, 1)),
    "standout": ("standout", (0, 2)),
    "grain": ("grain", (0, 1)),
    "blown_%": ("blown", (0, 1)),
    "scene_kept": ("scene_kept", (0, 1)),
}
METRIC_NAMES = {*METRIC_FUNCTIONS, "SD", "mean"}

FUSION_FLAGS = "-o --set --align --encoding --view --save-pair --weights --device --model"
TRAINING_FLAGS = (
    "--data --output --steps --batch-size --accumulate --crop --learning-rate --seed --init --resume --save-every"
    " --workers --push-to-hub --public --data-terms --align --encoding"
)
COMMAND_FLAGS = {
    "fusion night": f"{FUSION_FLAGS} --black-hot --thermal-range --save-transform",
    "fusion polar": f"{FUSION_FLAGS} --mosaic --save-stokes --labels",
    "fusion score night": "--json --csv --measures --align",
    "fusion score polar": "--json --csv --measures --align",
    "fusion app": "--examples --weights --host --port",
    "fusion push": "--weights --only --public",
    "fusion deploy": "--weights --dry-run --hardware --from --public --read-token",
    "fusion examples": "--mirror",
    "train.night": f"{TRAINING_FLAGS} --black-hot --thermal-range",
    "train.polarization": f"{TRAINING_FLAGS} --mosaic",
    "train.cdffusion": f"{TRAINING_FLAGS} --black-hot --thermal-range --short --set --vgg --plain-encoder",
    "train.sgpf_gan": f"{TRAINING_FLAGS} --mosaic --short --set --measures --no-ha-conv",
    "benchmarks.speed": "--only --model --peer --scorer --gpu",
    "benchmarks.align": "--help",
    "benchmarks.visitors": "--help",
}
# (module, flags that it must accept)
TRAINING_FLAG_VALUES = [
    ("train.cdffusion", "--set visible=1 --set infrared=1 --set auxiliary=0 --set gradient=1 --set ssim=1"),
    ("train.cdffusion", "--set rebuild_visible=1 --set perceptual=0 --set rebuild_infrared=1 --set infrared_ssim=2"),
    ("train.sgpf_gan", "--set ssim=2 --set intensity=2 --set dolp=2 --set adversarial_s0=0 --set adversarial_dolp=0"),
    ("train.sgpf_gan", "--measures none"),
    ("train.sgpf_gan", "--measures quality,entropy,saliency"),
]

ENDPOINT_PARAMETERS = {
    "/night": "visible infrared model settings view encoding align alignment black_hot thermal_range",
    "/polarization": "pictures model settings view encoding align mosaic labels",
}

VISIBLE_TAGS = ("visible", "vis", "vi", "rgb", "color", "colour", "photo", "wide")
INFRARED_TAGS = ("infrared", "ir", "thermal", "lwir", "tir")
MODALITY_TAGS = {
    "night": [*((tag, "ir") for tag in VISIBLE_TAGS), *(("vis", tag) for tag in INFRARED_TAGS)],
    "polarization": [("s0", "dolp"), ("intensity", "dop")],
}


def _fuse(task, *files, **keywords):
    return getattr(fusion, f"fuse_{task}")(*files, **keywords)


def _prepare_scene(task, *files, **keywords):
    return getattr(fusion, f"prepare_{task}")(*files, **keywords)


def _assert_file_equals(path, expected):
    np.testing.assert_array_equal(cases.read_pixels(path), expected)


@pytest.fixture
def run_command(command):
    """Run `fusion`, require exit status 0, and return its output."""

    def run(*arguments):
        status, output = command(*arguments)
        assert status == 0, output
        return output

    return run


# Python


@pytest.mark.parametrize(("task", "model", "loss_weights", "options", "views"), MODELS)
def test_result_exposes_attributes_settings_and_views(task, model, loss_weights, options, views, tmp_path):
    result = _fuse(task, *PAIRS[task], model=model, loss_weights=loss_weights, **options)
    assert isinstance(result, fusion.Result)
    assert result.losses.keys() >= loss_weights.keys()
    assert all(isinstance(note, str) for note in result.notes)
    for view in views.split():
        assert result.views[view].dtype == np.uint8
    result.save(path=str(tmp_path / "fused.png"))
    _assert_file_equals(tmp_path / "fused.png", result.image)

    assert result.scene.fuse().settings.items() >= (loss_weights | options).items()
    preview = _prepare_scene(task, *PAIRS[task], model=model).preview(64)
    assert preview.fuse(loss_weights, **options).image.shape == (48, 64, 3)


@pytest.mark.parametrize("task", PAIRS)
@pytest.mark.parametrize("convert", [str, Image.open, cases.read_pixels])
def test_input_is_path_pil_image_or_array(task, convert):
    np.testing.assert_array_equal(_fuse(task, *map(convert, PAIRS[task])).image, _fuse(task, *PAIRS[task]).image)


def test_input_error_is_value_error(tmp_path):
    assert issubclass(fusion.InputError, ValueError)
    with pytest.raises(fusion.InputError):
        fusion.fuse_night(tmp_path / "missing.png", NIGHT_PAIR[1])


def test_alignment_keeps_methods_and_json_keys(tmp_path):
    stored = {
        "format_version": 1,
        "visible_size": [128, 96],
        "infrared_size": [80, 60],
        "matrix": [[1, 0, 10], [0, 1, 20], [0, 0, 1]],
    }
    path = tmp_path / "rig.json"
    path.write_text(json.dumps(stored))
    alignment = fusion.prepare_night(*cases.UNALIGNED_PAIR, align=fusion.Alignment.load(path)).alignment
    assert isinstance(alignment, fusion.Alignment)
    alignment.mend(visible_points=[(42, 53)], infrared_points=[(30, 30)]).save(path=path)
    assert cases.read_json(path) == stored | {"matrix": [[1, 0, 12], [0, 1, 23], [0, 0, 1]]}


@pytest.mark.parametrize(("task", "roles"), [("night", ("visible", "infrared")), ("polarization", ("s0", "dolp"))])
def test_save_pair_writes_one_directory_per_role(task, roles, run_command, tmp_path):
    _prepare_scene(task, *PAIRS[task]).save_pair(folder=tmp_path / "python", name="scene")
    run_command(SUBCOMMANDS[task], *PAIRS[task], "-o", tmp_path / "scene.png", "--save-pair", tmp_path / "command")
    for role in roles:
        (path,) = (tmp_path / "command" / role).glob("*.png")
        _assert_file_equals(path, cases.read_pixels(tmp_path / "python" / role / "scene.png"))


@pytest.mark.parametrize("files", [ANGLE_FILES, (ANGLE_FILES[0].parent,), (MONO_MOSAIC,), (COLOR_MOSAIC,)])
def test_stokes_keeps_attributes_files_and_views(files, run_command, tmp_path):
    result = fusion.fuse_polarization(*files)
    assert isinstance(result.scene.stokes, fusion.Stokes)
    result.scene.stokes.save(folder=tmp_path / "python", name="scene")
    run_command("polar", *files, "-o", tmp_path / "out.png", "--view", "aolp", "--save-stokes", tmp_path / "command")
    _assert_file_equals(tmp_path / "out.png", result.views["aolp"])
    assert result.views["tinted"].dtype == np.uint8
    for name in STOKES_NAMES:
        assert getattr(result.scene.stokes, name).shape[:2] == (96, 128)
        (path,) = (tmp_path / "command" / name).glob("*.tif")
        assert path.read_bytes() == (tmp_path / "python" / name / "scene.tif").read_bytes()


def test_night_batch_accepts_keywords():
    import torch

    visible, infrared = (torch.from_numpy(cases.read_pixels(path))[None] for path in NIGHT_PAIR)
    keywords = {"loss_weights": {"infrared": 8}, "brightness": 1.2, "weights": "bundled"}
    fused = fusion.fuse_night_batch(visible, infrared, **keywords)
    assert fused.dtype == torch.uint8
    assert fused.shape == visible.shape
    assert np.abs(fused[0].numpy().astype(int) - fusion.fuse_night(*NIGHT_PAIR, **keywords).image).mean() < 1


# Command line


@pytest.mark.parametrize("command_line", COMMAND_FLAGS)
def test_help_lists_flags(command_line, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    assert cases.run_module(*command_line.split(), "--help") == 0
    listed_flags = set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", capsys.readouterr().out))
    assert listed_flags >= set(COMMAND_FLAGS[command_line].split())


@pytest.mark.parametrize(("task", "files", "keyword", "value", "flags"), INPUT_OPTIONS)
def test_flag_matches_keyword(task, files, keyword, value, flags, run_command, tmp_path):
    run_command(SUBCOMMANDS[task], *files, "-o", tmp_path / "fused.png", *flags)
    _assert_file_equals(tmp_path / "fused.png", _fuse(task, *files, **{keyword: value}).image)


@pytest.mark.parametrize(("task", "model", "loss_weights", "options", "views"), MODELS)
def test_set_and_view_flags_match_python_api(task, model, loss_weights, options, views, run_command, tmp_path):
    loss_weights = dict.fromkeys(loss_weights, 3)
    options = {name: 1 if default == 0 else 1.5 for name, default in options.items()}
    flags = [f"--set={name}={value}" for name, value in (loss_weights | options).items()]
    result = _fuse(task, *PAIRS[task], model=model, loss_weights=loss_weights, **options)
    for view in ("fused", views.split()[-1]):
        output = tmp_path / f"{view}.png"
        run_command(SUBCOMMANDS[task], *PAIRS[task], "-o", output, "--model", model, "--view", view, *flags)
        _assert_file_equals(output, result.views[view])


def test_labels_flag_repeats(run_command, tmp_path):
    flags = ["--model", "paper", "--labels", LABEL_MAP, "--labels", LABEL_MAP]
    run_command("polar", *POLARIZATION_PAIR, "-o", tmp_path / "fused.png", *flags)
    expected = fusion.fuse_polarization(*POLARIZATION_PAIR, model="paper", labels=[LABEL_MAP, LABEL_MAP])
    _assert_file_equals(tmp_path / "fused.png", expected.image)


def test_save_transform_flag_writes_alignment_json(run_command, tmp_path):
    flags = ["--align", cases.ALIGNMENT_FILE, "--save-transform", tmp_path / "rig.json"]
    run_command("night", *cases.UNALIGNED_PAIR, "-o", tmp_path / "fused", *flags)
    assert cases.read_json(tmp_path / "rig.json") == cases.read_json(cases.ALIGNMENT_FILE)
    assert (tmp_path / "fused" / "crossing.png").is_file()


@pytest.mark.parametrize("task", PAIRS)
def test_modality_tags_pair_files(task, run_command, tmp_path):
    (tmp_path / "inputs").mkdir()
    scene_names = [f"scene{letter}" for letter in "abcdefghijklm"[: len(MODALITY_TAGS[task])]]
    for scene_name, tags in zip(scene_names, MODALITY_TAGS[task], strict=True):
        for path, tag in zip(PAIRS[task], tags, strict=True):
            shutil.copy(path, tmp_path / "inputs" / f"{scene_name}_{tag}.png")
    run_command(SUBCOMMANDS[task], tmp_path / "inputs", "-o", tmp_path / "fused")
    assert sorted(path.stem for path in (tmp_path / "fused").glob("*.png")) == scene_names


@pytest.mark.parametrize("visible_tag", ["W", "V"])
def test_dji_modality_tags_pair_files(visible_tag, run_command, tmp_path):
    (tmp_path / "inputs").mkdir()
    shutil.copy(NIGHT_PAIR[0], tmp_path / "inputs" / f"DJI_20240101120000_0001_{visible_tag}.png")
    shutil.copy(NIGHT_PAIR[1], tmp_path / "inputs" / "DJI_20240101120001_0001_T.png")
    run_command("night", tmp_path / "inputs", "-o", tmp_path / "fused")
    assert len(list((tmp_path / "fused").glob("*.png"))) == 1


def test_input_error_exits_with_status_2(command, tmp_path):
    assert command("night", tmp_path / "missing.png", NIGHT_PAIR[1], "-o", tmp_path / "fused.png")[0] == 2


@pytest.mark.parametrize(("module", "flags"), TRAINING_FLAG_VALUES)
def test_training_accepts_flag_values(module, flags, tmp_path, capsys):
    """The first error is about `--data`, which is checked after the flag values."""
    directories = ["--data", str(tmp_path / "no-such-data"), "--output", str(tmp_path / "run")]
    assert cases.run_module(module, *directories, *flags.split()) == 2
    assert "no-such-data" in capsys.readouterr().err


def test_repository_keeps_paths_and_package_metadata():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert project["scripts"]["fusion"] == "fusion.cli:main"
    assert project["optional-dependencies"].keys() >= {"test", "train"}
    for path in (
        "app.py",
        "requirements.txt",
        "train/multi_gpu.yaml",
        "fusion/examples/night/visible/crossing.jpg",
        "fusion/examples/night/infrared/crossing.png",
        "fusion/examples/polarization/s0",
        "fusion/examples/polarization/dolp",
    ):
        assert (ROOT / path).exists()


# Metrics


@pytest.mark.parametrize("metric_name", METRIC_FUNCTIONS)
def test_metric_function_matches_metric_name(metric_name):
    function_name, argument_indices = METRIC_FUNCTIONS[metric_name]
    images = [cases.read_pixels(path) for path in (cases.FIXTURES / "golden" / "night-fast.png", *NIGHT_PAIR)]
    if function_name not in ("delta_e", "blown"):
        images = [image if image.ndim == 2 else image[..., 1].copy() for image in images]
    actual = getattr(metrics, function_name)(*(images[index] for index in argument_indices))
    assert metrics.score_night(*images, measures=[metric_name]) == {metric_name: pytest.approx(actual, abs=1e-3)}


def test_score_polarization_keeps_parameter_names():
    assert list(inspect.signature(metrics.score_polarization).parameters)[:3] == ["fused", "s0", "dolp"]
    assert metrics.score_polarization(POLARIZATION_PAIR[0], *POLARIZATION_PAIR).keys() >= METRIC_NAMES
    assert list(metrics.score_polarization(POLARIZATION_PAIR[0], *POLARIZATION_PAIR, measures=["SF"])) == ["SF"]


@pytest.mark.parametrize("task", PAIRS)
def test_score_output_keeps_json_and_csv_keys(task, run_command, tmp_path):
    run_command(SUBCOMMANDS[task], *(path.parent for path in PAIRS[task]), "-o", tmp_path)
    scene_names = sorted(path.stem for path in PAIRS[task][0].parent.iterdir())
    arguments = ["score", SUBCOMMANDS[task], cases.INPUTS / task, tmp_path]
    scores = json.loads(run_command(*arguments, "--json"))
    assert sorted(scores["pairs"]) == scene_names
    for row in (scores["mean"], *scores["pairs"].values()):
        assert row.keys() >= METRIC_NAMES
    table = run_command(*arguments, "--csv", "--measures", "SCD,VIF", "--align", "resize")
    header, *rows = csv.reader(io.StringIO(table))
    assert header == ["pair", "SCD", "VIF"]
    assert [row[0] for row in rows] == [*scene_names, "mean"]


# Environment variables and the Hub


def test_environment_variable_selects_weights(monkeypatch):
    expected = fusion.fuse_night(*NIGHT_PAIR, weights=cases.WEIGHTS_DIRECTORY).image
    assert not np.array_equal(fusion.fuse_night(*NIGHT_PAIR).image, expected)
    monkeypatch.setenv("FUSION_WEIGHTS", str(cases.WEIGHTS_DIRECTORY))
    np.testing.assert_array_equal(fusion.fuse_night(*NIGHT_PAIR).image, expected)


def test_environment_variable_selects_examples_directory(standin, command, tmp_path, monkeypatch):
    """The mirror has no files, so the download fails after it has created its directory."""
    monkeypatch.setenv("FUSION_EXAMPLES", str(tmp_path / "examples"))
    assert command("examples", "--mirror", standin.url)[0] == 2
    assert (tmp_path / "examples").is_dir()


def test_push_pull_and_deploy_keep_public_names(standin, run_command, monkeypatch):
    run_command("push", "me/weights", "--weights", cases.WEIGHTS_DIRECTORY, "--only", "night-fast")
    assert standin.models["me/weights"].files.keys() >= {"README.md", "night-fast/model.safetensors"}
    expected = fusion.fuse_night(*NIGHT_PAIR, weights=cases.WEIGHTS_DIRECTORY).image
    for weights in ("me/weights", "me/weights@main"):
        np.testing.assert_array_equal(fusion.fuse_night(*NIGHT_PAIR, weights=weights).image, expected)

    monkeypatch.setenv("FUSION_READ_TOKEN", "read")
    run_command("deploy", "me/app", "--weights", "me/weights", "--hardware", "cpu-basic")
    space = standin.spaces["me/app"]
    assert space.hardware == "cpu-basic"
    assert "HF_TOKEN" in space.secrets
    assert "FUSION_WEIGHTS" in space.variables


# HTTP endpoints


def _wait_until_listening(server, port, timeout=120):
    deadline = time.monotonic() + timeout
    while True:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        assert server.poll() is None, f"the app exited with status {server.returncode}"
        assert time.monotonic() < deadline, f"the app did not listen within {timeout} s"
        time.sleep(0.2)


@pytest.fixture
def client(tmp_path):
    """A client of `python -m fusion app` on loopback."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    arguments = [sys.executable, "-m", "fusion", "app", "--host", "127.0.0.1", "--port", str(port)]
    environment = os.environ | {"GRADIO_TEMP_DIR": str(tmp_path / "gradio"), "GRADIO_ANALYTICS_ENABLED": "False"}
    with subprocess.Popen([*arguments, "--examples", cases.INPUTS], cwd=ROOT, env=environment) as server:
        try:
            _wait_until_listening(server, port)
            url = f"http://127.0.0.1:{port}"
            yield Client(url, verbose=False, download_files=tmp_path / "downloads", analytics_enabled=False)
        finally:
            server.terminate()


def test_endpoints_keep_parameters_and_results(client, tmp_path):
    endpoints = client.view_api(return_format="dict")["named_endpoints"]
    for endpoint, expected in ENDPOINT_PARAMETERS.items():
        names = [parameter["parameter_name"] for parameter in endpoints[endpoint]["parameters"]]
        assert names[: len(expected.split())] == expected.split(), "callers may pass these by position"

    path, notes = client.predict(
        *map(handle_file, cases.UNALIGNED_PAIR),
        model="fast",
        settings={"infrared": 8},
        encoding="display",
        alignment=handle_file(cases.ALIGNMENT_FILE),
        black_hot=True,
        thermal_range=[20, 200],
        api_name="/night",
    )
    keywords = {"align": cases.ALIGNMENT_FILE, "encoding": "display", "black_hot": True, "thermal_range": (20, 200)}
    _assert_file_equals(path, fusion.fuse_night(*cases.UNALIGNED_PAIR, loss_weights={"infrared": 8}, **keywords).image)
    assert isinstance(notes, list)
    assert list((tmp_path / "gradio").rglob("*.png"))

    for align in ("auto", "resize"):
        path, _ = client.predict(*map(handle_file, NIGHT_PAIR), align=align, api_name="/night")
        _assert_file_equals(path, fusion.fuse_night(*NIGHT_PAIR, align=align).image)
    for mosaic, file in (("mono", MONO_MOSAIC), ("colour", COLOR_MOSAIC)):
        path, _ = client.predict([handle_file(file)], view="tinted", mosaic=mosaic, api_name="/polarization")
        _assert_file_equals(path, fusion.fuse_polarization(file).views["tinted"])
    files = list(map(handle_file, POLARIZATION_PAIR))
    keywords = {"model": "paper", "align": "resize"}
    path, _ = client.predict(files, labels=[handle_file(LABEL_MAP)], api_name="/polarization", **keywords)
    _assert_file_equals(path, fusion.fuse_polarization(*POLARIZATION_PAIR, labels=LABEL_MAP, **keywords).image)
    with pytest.raises(AppError):
        client.predict(files, settings={"unknown": 1}, api_name="/polarization")
