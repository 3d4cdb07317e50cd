"""Downloading weights with the real client from a fake Hub."""

import shutil
import threading

import numpy as np
import pytest
from huggingface_hub import constants, hf_hub_download

import fusion
from fusion import hub
from fusion.hub import client
from fusion.hub.origins import pull_cached_weights
from fusion.models.fast.network import FastNetwork
from fusion.registry import MODELS, NIGHT, POLARIZATION
from fusion.ui import build_app
from tests.hub.standin import Repo
from tests.images import list_example_files, load_small_pair

CONFIG_PATH = f"night-fast/{hub.CONFIG_FILE}"
TENSORS_PATH = f"night-fast/{hub.TENSORS_FILE}"


def _read_model_files(directory):
    return {name: (directory / name).read_bytes() for name in (CONFIG_PATH, TENSORS_PATH)}


def _fuse_example(weights):
    pull_cached_weights.cache_clear()
    return fusion.fuse_night(*load_small_pair(NIGHT), weights=weights).image


@pytest.fixture
def repo(standin, tmp_path):
    """Return a repository with two commits: the bundled night-fast model, then a random one saved in `tmp_path`."""
    network = hub.load_torch_network(NIGHT.default_model)
    repo = standin.models["me/weights"] = Repo(private=True)
    hub.save_network(FastNetwork(network.parameter_specs, **network.architecture), tmp_path, "night-fast", {})
    repo.add_commit(_read_model_files(hub.BUNDLED_DIRECTORY))
    repo.add_commit(_read_model_files(tmp_path) | {"night-fast/model.bin": b"a pickle", "code.py": b""})
    return repo


def test_downloaded_revisions_are_available_offline(standin, repo, tmp_path, caplog, monkeypatch):
    first_revision = f"me/weights@{list(repo.commits)[1]}"
    expected = {"me/weights": _fuse_example(tmp_path), first_revision: _fuse_example(None)}
    assert not standin.requests
    for fault in (None, 503, "drop"):
        standin.fault = lambda path, fault=fault: fault
        assert all(np.array_equal(_fuse_example(name), image) for name, image in expected.items())
    assert caplog.text.count("Using the cached copy") == 2
    assert not any(path.endswith((".bin", ".py")) for _, path, _ in standin.requests)

    standin.requests.clear()
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setenv("FUSION_WEIGHTS", "me/weights")
    assert np.array_equal(_fuse_example(None), expected["me/weights"])
    with pytest.raises(fusion.InputError, match="HF_HUB_OFFLINE"):
        _fuse_example("me/other")
    assert not standin.requests


def test_incomplete_cached_snapshot_is_downloaded(standin, repo, tmp_path):
    hf_hub_download("me/weights", "code.py")
    assert np.array_equal(_fuse_example(f"me/weights@{repo.head}"), _fuse_example(tmp_path))


def test_failed_update_preserves_cached_snapshot(standin, repo, monkeypatch):
    expected = _fuse_example("me/weights")
    repo.add_commit(_read_model_files(hub.BUNDLED_DIRECTORY))
    standin.fault = lambda path: path.endswith(hub.TENSORS_FILE) and 403
    with pytest.raises(fusion.InputError, match="access denied"):
        _fuse_example("me/weights")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert np.array_equal(_fuse_example("me/weights"), expected)


def test_revision_is_resolved_once_per_process(standin, repo):
    expected = hub.resolve_weights("me/weights")
    repo.add_commit(_read_model_files(hub.BUNDLED_DIRECTORY))
    assert hub.resolve_weights("me/weights") == expected
    assert np.array_equal(_fuse_example("me/weights"), _fuse_example(None))


@pytest.mark.parametrize(
    ("name", "changed_files", "message"),
    [
        ("me/absent", {}, "no such repository"),
        ("me/weights@v9", {}, "no such revision"),
        ("me/weights", {TENSORS_PATH: b"\x80\x04 a pickle"}, "corrupt night-fast weights"),
        ("me/weights", {CONFIG_PATH: b"[]"}, "corrupt night-fast weights"),
        ("me/weights", {CONFIG_PATH: b'{"format_version": 99}'}, "requires a newer Lumifuse"),
    ],
)
def test_download_errors_have_distinct_messages(repo, command, tmp_path, name, changed_files, message):
    repo.add_commit(repo.files | changed_files)
    status, output = command("night", *list_example_files(NIGHT)[0], "-o", tmp_path / "out.png", "--weights", name)
    assert status == 2
    assert name in output
    assert message in output
    assert not (tmp_path / "out.png").exists()


def test_access_error_does_not_fall_back_to_cache(repo, monkeypatch):
    _fuse_example("me/weights")
    cases = [("", False, "hf auth login"), ("stale", False, "401"), ("read", True, "access denied")]
    for token, forbidden, message in cases:
        monkeypatch.setenv("HF_TOKEN", token)
        repo.forbidden = forbidden
        with pytest.raises(fusion.InputError, match=message):
            _fuse_example("me/weights")


@pytest.mark.slow
def test_unreachable_hub_is_retried_with_warning(standin, repo, monkeypatch, caplog):
    monkeypatch.setattr(client, "_MAX_RETRIES", 1)
    standin.fault = lambda path: "drop"
    with pytest.raises(fusion.InputError, match="cannot reach the Hub"):
        _fuse_example("me/weights")
    assert "Retrying" in caplog.text
    faults = [503, 503]
    standin.fault = lambda path: faults and faults.pop()
    assert hub.resolve_weights("me/weights").commit == repo.head


def test_timeout_falls_back_to_cache(standin, repo, monkeypatch):
    expected = _fuse_example("me/weights")
    monkeypatch.setattr(client, "TIMEOUT_SECONDS", 0.1)
    released = threading.Event()
    completed_requests = []
    standin.fault = lambda path: completed_requests.append(released.wait(20)) or "drop"
    assert np.array_equal(_fuse_example("me/weights"), expected)
    assert not completed_requests
    released.set()


def test_mistyped_directory_sends_no_request(standin, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(hub.BUNDLED_DIRECTORY, "runs/custom")
    assert hub.resolve_weights("runs/custom").repo == ""
    for name in ("runs/cutsom", "custom", "./a/b", "a/b/c", "../b"):
        with pytest.raises(fusion.InputError, match="no such weights directory"):
            hub.resolve_weights(name)
    assert not standin.requests


@pytest.mark.slow
def test_only_app_falls_back_to_bundled_models(repo):
    components = str(build_app(weights="me/weights").config["components"])
    assert components.count(f"Weights: me/weights@{repo.head[:7]}") == 1
    assert components.count("Weights: bundled") == len(MODELS) - 1
    assert f"--weights me/weights@{repo.head}" in components
    with pytest.raises(fusion.InputError, match="no polarization-fast model"):
        hub.load_torch_network(POLARIZATION.default_model, weights="me/weights")
