"""Training, pushing to the Hub, and loading the pushed weights in the app."""

import shlex

import numpy as np
import pytest
from gradio_client import handle_file

import fusion
from benchmarks.serving import connect_client, serve_app
from fusion.io.image import read_image
from fusion.registry import NIGHT
from tests.train.helpers import (
    build_arguments,
    launch_module,
    read_training_record,
    run_script,
    write_data_set,
)

pytestmark = pytest.mark.slow


def test_train_push_pull_and_fuse_through_the_app(standin, tmp_path):
    data_directory = write_data_set(NIGHT, tmp_path / "LLVIP")
    output_directory = tmp_path / "run"
    for role in NIGHT.roles:
        (data_directory / role / "1.png").write_bytes((data_directory / role / "0.png").read_bytes())
    process = launch_module(
        "train.night", *build_arguments(data_directory, output_directory, "--push-to-hub", "me/weights", steps=10)
    )
    assert process.returncode == 0, process.stderr
    card = standin.models["me/weights"].files["README.md"].decode()
    assert all(phrase in card for phrase in ("non-commercial", "--data LLVIP --output run", "1 validation pairs"))
    assert str(tmp_path) not in card

    assert not (tmp_path / "cache").exists()
    pair = data_directory / "visible/0.png", data_directory / "infrared/0.png"
    with serve_app(tmp_path, "--weights", "me/weights") as (url, _):
        client = connect_client(url, tmp_path)
        image = read_image(client.predict(*map(handle_file, pair), api_name="/night")[0], "fused").pixels
    assert np.array_equal(image, fusion.fuse_night(*pair, weights=output_directory).image)
    assert not np.array_equal(image, fusion.fuse_night(*pair).image)

    run_script("night", data_directory, tmp_path / "tuned", "--init", "me/weights")
    assert read_training_record(tmp_path / "tuned", "night-fast")["init"].startswith("me/weights@")


def test_missing_token_is_reported_before_training(standin, tmp_path, monkeypatch, capsys):
    monkeypatch.delenv("HF_TOKEN")
    run_script(
        "night", write_data_set(NIGHT, tmp_path), tmp_path / "run", "--push-to-hub", "me/weights", expected_status=2
    )
    assert "requires a Hugging Face token" in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


def test_failed_push_keeps_weights_and_prints_valid_retry_command(standin, tmp_path, capsys, command):
    standin.fault = lambda path: 500
    run_script(
        "night",
        write_data_set(NIGHT, tmp_path),
        tmp_path / "my run",
        "--push-to-hub",
        "me/weights",
        "--public",
        expected_status=2,
    )
    retry_arguments = shlex.split(capsys.readouterr().err.partition("To retry: fusion ")[2])
    standin.reset()
    assert command(*retry_arguments)[0] == 0
    assert not standin.models["me/weights"].private
