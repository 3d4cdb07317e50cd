"""`fusion push`, against a fake Hub."""

import re
import shutil

import pytest
from huggingface_hub import ModelCard, constants

from fusion import hub
from fusion.registry import NIGHT
from tests.hub.standin import Repo
from tests.train.helpers import read_training_record


def _save_custom_weights(directory, **record):
    """Write one model, a custom training record and an unrelated file to `directory`, and return it."""
    record |= {"command": "trained by me", "data": {"porch": 40}}
    hub.save_network(hub.load_torch_network(NIGHT.default_model), directory, "night-fast", record)
    (directory / "night-fast/notes.txt").write_text("private")
    return directory


@pytest.fixture
def custom_weights(tmp_path):
    """Return weights with stored scores, without which each push scores the examples."""
    scores = read_training_record(hub.BUNDLED_DIRECTORY, "night-fast")["scores"]
    return _save_custom_weights(tmp_path / "custom", scores=scores)


@pytest.mark.slow
def test_push_creates_private_repository_with_one_commit(standin, command, tmp_path):
    custom_weights = _save_custom_weights(tmp_path / "custom")
    status, output = command("push", "me/weights", "--weights", custom_weights)
    repo = standin.models["me/weights"]
    assert (status, repo.private, len(repo.commits)) == (0, True, 2)
    assert f"me/weights@{repo.head}" in output
    assert set(repo.files) == {"README.md", "LICENSE", "night-fast/config.json", "night-fast/model.safetensors"}
    assert repo.files["night-fast/model.safetensors"] == (custom_weights / "night-fast/model.safetensors").read_bytes()
    text = repo.files["README.md"].decode()
    assert ModelCard(text).data.library_name == "lumifuse"
    assert all(part in text for part in ("U-Net", "trained by me", "`porch` (40 pairs)", "not stated", "### Limits"))
    assert re.search(r"rendered examples` \| \d+\.\d\d \|", text)

    command("push", "me/open", "--weights", custom_weights, "--public")
    assert not standin.models["me/open"].private


@pytest.mark.slow
@pytest.mark.parametrize("variable", ["HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"])
def test_push_accepts_timeout_that_overflows_a_socket(standin, command, custom_weights, monkeypatch, variable):
    assert command("push", "me/weights", "--weights", custom_weights)[0] == 0
    monkeypatch.setattr(constants, variable, 10**20)
    assert command("push", "me/weights", "--weights", custom_weights)[0] == 0


@pytest.mark.slow
def test_push_preserves_other_models_and_custom_card_text(standin, command, custom_weights):
    repo = standin.models["me/weights"] = Repo(private=True)
    repo.add_commit({"README.md": b"---\nlicense: mit\n---\nCustom text.\n", "paper.pdf": b"..."})
    assert command("push", "me/weights")[0] == 0
    previous_files = repo.files
    assert command("push", "me/weights", "--weights", custom_weights, "--public")[0] == 0
    changed_paths = {path for path in previous_files | repo.files if previous_files.get(path) != repo.files.get(path)}
    assert changed_paths == {"README.md", "night-fast/config.json"}
    previous_card, updated_card = (files["README.md"].decode() for files in (previous_files, repo.files))
    assert previous_card.partition("end of night-fast")[2] == updated_card.partition("end of night-fast")[2] != ""
    assert "license: mit" in updated_card
    assert "Custom text." in updated_card
    assert updated_card.count("## night-fast") == 1
    assert repo.private


@pytest.mark.parametrize("previous_card", [None, b"---\nlicense: other\n---\nPushed by version 0.4.1.\n"])
@pytest.mark.slow
def test_other_license_has_a_name_and_a_file(standin, command, custom_weights, previous_card):
    repo = standin.models["me/weights"] = Repo(private=True)
    repo.add_commit({"README.md": previous_card} if previous_card else {})
    assert command("push", "me/weights", "--weights", custom_weights)[0] == 0
    metadata = ModelCard(repo.files["README.md"].decode()).data
    assert (metadata.license, metadata.license_name) == ("other", "training-data-terms")
    assert b"non-commercial" in repo.files[metadata.license_link]


@pytest.mark.parametrize(
    ("metadata", "other_files"),
    [
        ("license: mit", {}),
        ("license: other\nlicense_name: custom\nlicense_link: https://example.org/terms", {}),
        ("license: other\nlicense_name: custom\nlicense_link: LICENSE", {"LICENSE": b"My terms"}),
    ],
)
@pytest.mark.slow
def test_existing_license_is_preserved(standin, command, custom_weights, metadata, other_files):
    repo = standin.models["me/weights"] = Repo(private=True)
    repo.add_commit({"README.md": f"---\n{metadata}\n---\n".encode(), **other_files})
    assert command("push", "me/weights", "--weights", custom_weights)[0] == 0
    lines = repo.files["README.md"].decode().splitlines()
    assert [line for line in lines if line.startswith("license")] == metadata.splitlines()
    assert repo.files.get("LICENSE") == other_files.get("LICENSE")


@pytest.mark.parametrize(
    "storage_error",
    [("Private repository storage limit reached", ""), ("Set up automatic credit recharge", "StorageLimitReached")],
)
@pytest.mark.slow
def test_full_storage_quota_is_not_reported_as_authentication_error(standin, command, custom_weights, storage_error):
    standin.storage_error = storage_error
    status, output = command("push", "me/weights", "--weights", custom_weights)
    assert status == 2
    assert "storage quota on the Hub is full" in output
    assert storage_error[0] in output
    assert "login" not in output


@pytest.mark.slow
def test_bundled_weights_overwrite_only_when_explicit(standin, command, custom_weights):
    command("push", "me/weights", "--weights", custom_weights)
    assert "would replace" in command("push", "me/weights")[1]
    assert len(standin.models["me/weights"].commits) == 2
    assert command("push", "me/weights", "--weights", "bundled", "--only", "night-fast")[0] == 0


@pytest.mark.slow
def test_push_fails_after_concurrent_commit(standin, command, custom_weights):
    command("push", "me/weights", "--weights", custom_weights)
    repo = standin.models["me/weights"]
    standin.fault = lambda path: "/commit/" in path and repo.add_commit(repo.files | {"README.md": b"concurrent edit"})
    assert command("push", "me/weights", "--weights", custom_weights)[0] == 2
    assert repo.files["README.md"] == b"concurrent edit"


@pytest.mark.parametrize(
    ("token", "arguments", "message"),
    [
        ("", ["me/weights"], "requires a Hugging Face token"),
        ("read", ["me/weights"], "is read-only"),
        ("gated-read", ["me/weights"], "is read-only"),
        ("stale", ["me/weights"], "access denied"),
        ("write", ["weights"], "OWNER/NAME"),
        ("write", ["me/weights@main"], "OWNER/NAME"),
        ("write", ["me/weights", "--only", "night"], "contains no night model"),
    ],
)
def test_invalid_push_creates_no_repository(standin, command, monkeypatch, token, arguments, message):
    monkeypatch.setenv("HF_TOKEN", token)
    status, output = command("push", *arguments)
    assert status == 2
    assert message in output
    assert standin.models == {}


def test_corrupt_weights_are_not_pushed(standin, command, custom_weights):
    shutil.copy(hub.BUNDLED_DIRECTORY / "night-paper" / hub.TENSORS_FILE, custom_weights / "night-fast")
    assert "corrupt" in command("push", "me/weights", "--weights", custom_weights)[1]
    assert not standin.models
