"""`fusion deploy`, against a fake Hub, and the Space metadata of the repository itself."""

import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path
from unittest.mock import Mock

import pytest
from huggingface_hub import SpaceCard
from packaging.requirements import Requirement

from fusion import hub
from fusion.publishing import card, space_files
from fusion.publishing.templating import render_template
from fusion.registry import MODELS, NIGHT
from tests.compatibility.cases import RELEASED_WEIGHTS_DIRECTORY
from tests.hub.standin import SPACE_TEMPLATE, Repo
from tests.images import ROOT
from tests.kernel_cache import copy_kernel_cache

DEPLOY_ARGUMENTS = ("deploy", "me/app", "--weights", "me/weights")
STALE_MODULES = [
    f"fusion/{name}.py"
    for name in ("batch", "cli", "controls", "tasks", "hub/space", "imaging/__init__", "night/__init__", "nn/__init__")
]
"""Modules of version 0.4.1 that no longer exist. `batch`, `cli` and `tasks` are now packages."""


def _parse_requirements(text):
    return {
        requirement.name.replace("_", "-"): requirement.specifier for requirement in map(Requirement, text.splitlines())
    }


def _list_write_requests(standin):
    return [path for method, path, _ in standin.requests if method not in ("GET", "HEAD")]


def test_repository_has_space_metadata_and_requirements():
    card_metadata = SpaceCard((ROOT / "README.md").read_text(encoding="utf-8")).data.to_dict()
    requirements = _parse_requirements((ROOT / "requirements.txt").read_text())
    assert card_metadata.items() >= (space_files.RUNTIME_METADATA | space_files.DISPLAY_METADATA).items()
    assert card_metadata["sdk_version"] in requirements["gradio"]
    assert str(requirements["torch"]) == ">=2.8"
    assert _parse_requirements(space_files.read_requirements()) == requirements


@pytest.mark.slow
def test_deployed_app_is_complete_and_downloads_its_weights(standin, command, tmp_path, monkeypatch):
    assert command(*DEPLOY_ARGUMENTS, "--public")[0] == 0
    weights = standin.models["me/weights"]
    app = standin.spaces["me/app"]
    assert (weights.private, app.private, app.secrets, app.hardware) == (False, False, {}, "zero-a10g")
    assert app.variables == {"FUSION_WEIGHTS": f"me/weights@{weights.head}"}
    assert SpaceCard(app.files["README.md"].decode()).data.sdk_version == metadata.version("gradio")
    assert {path.split("/")[0] for path in app.files} == {"README.md", "app.py", "requirements.txt", "fusion"}
    files = filter(Path.is_file, (ROOT / "fusion").rglob("*"))
    expected_paths = {path for path in files if path.suffix != ".typed" and path.parent.name != "__pycache__"}
    assert {ROOT / path for path in app.files if "/" in path} == expected_paths

    for path, data in app.files.items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_bytes(data)
    copy_kernel_cache(tmp_path)
    for name, value in (app.variables | {"HF_TOKEN": ""}).items():
        monkeypatch.setenv(name, value)
    script = (
        "import app, fusion.ui; from fusion.publishing.space_files import update_space_card;"
        " print(fusion.__file__, fusion.ui.build_app().config['components'], update_space_card('', has_app=False))"
    )
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert output.startswith(str(tmp_path))
    assert output.count(f"Weights: me/weights@{weights.head[:7]}") == len(MODELS)
    assert "for non-commercial use only" in output


@pytest.mark.slow
def test_weights_of_0_4_1_deploy_and_the_app_opens_on_them(standin, command, monkeypatch):
    from fusion.ui import build_app

    assert command(*DEPLOY_ARGUMENTS, "--public", "--from", RELEASED_WEIGHTS_DIRECTORY)[0] == 0
    assert not [path for path in standin.models["me/weights"].files if "quality" in path]
    assert "fusion/weights/night-quality/model.safetensors" in standin.spaces["me/app"].files
    monkeypatch.setenv("FUSION_WEIGHTS", standin.spaces["me/app"].variables["FUSION_WEIGHTS"])
    page = str(build_app().config["components"])
    assert page.count('value="fast" checked') == 2
    assert page.count("Weights: me/weights@") == 4


def test_redeploy_deletes_stale_modules_in_same_commit(standin, command):
    app = standin.spaces["me/app"] = Repo(private=False)
    previous_paths = ["app.py", "fusion/__init__.py", "fusion/__main__.py", *STALE_MODULES]
    app.add_commit(dict.fromkeys(previous_paths, b"# Version 0.4.1"))
    commit_count = len(app.commits)
    assert command(*DEPLOY_ARGUMENTS, "--public")[0] == 0
    assert len(app.commits) == commit_count + 1
    assert not app.files.keys() & set(STALE_MODULES)
    expected = {path.relative_to(ROOT).as_posix(): path.read_bytes() for path in space_files.list_package_files()}
    assert {path: content for path, content in app.files.items() if path.startswith("fusion/")} == expected


@pytest.mark.parametrize(("flags", "token_count"), [(["--public"], 1), (["--read-token", "read"], 2)])
def test_deploy_describes_each_model_and_checks_each_token_once(standin, command, monkeypatch, flags, token_count):
    describe_model = Mock(wraps=card.describe_model)
    monkeypatch.setattr(card, "describe_model", describe_model)
    assert command(*DEPLOY_ARGUMENTS, *flags)[0] == 0
    assert [call.args[0].key for call in describe_model.call_args_list] == list(MODELS)
    assert [path for _, path, _ in standin.requests].count("/api/whoami-v2") == token_count


@pytest.mark.parametrize("token", ["read", "fine-read"])
def test_private_weights_use_separate_read_token(standin, command, monkeypatch, token):
    monkeypatch.setenv("FUSION_READ_TOKEN", token)
    monkeypatch.setenv("HF_TOKEN", "other-write")
    assert command(*DEPLOY_ARGUMENTS, "--hardware", "cpu-basic", "--public")[0] == 0
    app = standin.spaces["me/app"]
    assert (standin.models["me/weights"].private, app.private, app.hardware) == (True, False, "cpu-basic")
    assert app.secrets == {"HF_TOKEN": token}
    assert not any(b"other-write" in data for data in (*app.files.values(), *(body for *_, body in standin.requests)))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "Pass --public"),
        (["--read-token", "write"], "must differ from the token used for pushing"),
        (["--read-token", "other-write"], "must be read-only"),
        (["--read-token", "fine-write"], "must be read-only"),
        (["--read-token", "gated-write"], "must be read-only"),
        (["--read-token", "stale"], "access denied"),
        (["--public", "--hardware", "abacus"], "unknown hardware"),
        (["--public", "--from", "nowhere"], "no such weights directory"),
        (["--public", "--weights", "me/weights@v1"], "Omit the revision"),
    ],
)
def test_invalid_deployment_sends_no_write_request(standin, command, flags, message):
    status, output = command(*DEPLOY_ARGUMENTS, *flags)
    assert status == 2
    assert message in output
    assert _list_write_requests(standin) == []


def test_dry_run_lists_steps_without_write_requests(standin, command):
    status, output = command(*DEPLOY_ARGUMENTS, "--read-token", "fine-read", "--dry-run")
    assert status == 0
    assert _list_write_requests(standin) == []
    assert "fine-read" not in output
    assert all(
        part in output for part in ("Push night-fast", "private Space me/app", "secret", "FUSION_WEIGHTS", "app.py")
    )


@pytest.mark.slow
def test_redeploy_preserves_weights_and_card(standin, command, tmp_path):
    hub.save_network(hub.load_torch_network(NIGHT.default_model), tmp_path, "night-fast", {})
    command("push", "me/weights", "--weights", tmp_path)
    weights = standin.models["me/weights"]
    app = standin.spaces.setdefault("me/app", Repo(private=True))
    pushed_commit = weights.head
    custom_card = b"---\ntitle: Custom\nsdk_version: 5.0.0\n---\nCustom text"
    app.add_commit(
        {"app.py": b"", "fusion/__main__.py": b"", "fusion/old.py": b"", "notes.txt": b"", "README.md": custom_card}
    )
    assert "Make me/weights public" in command(*DEPLOY_ARGUMENTS, "--public")[1]
    assert (weights.head, weights.private, app.private) == (pushed_commit, False, True)
    assert ("notes.txt" in app.files, "fusion/old.py" in app.files) == (True, False)
    space_card = SpaceCard(app.files["README.md"].decode())
    assert (space_card.data.title, space_card.data.sdk_version, space_card.text) == (
        "Custom",
        metadata.version("gradio"),
        "Custom text",
    )

    assert "contains a different night-fast" in command(*DEPLOY_ARGUMENTS, "--from", "bundled")[1]
    shutil.copytree(hub.BUNDLED_DIRECTORY / "night-paper", tmp_path / "night-paper")
    assert command(*DEPLOY_ARGUMENTS, "--from", tmp_path)[0] == 0
    assert weights.files["night-fast/config.json"] == (tmp_path / "night-fast/config.json").read_bytes()
    assert (len(weights.files), app.variables["FUSION_WEIGHTS"]) == (6, f"me/weights@{weights.head}")
    assert command(*DEPLOY_ARGUMENTS, "--weights", f"me/weights@{pushed_commit}")[0] == 0
    assert app.variables["FUSION_WEIGHTS"] == f"me/weights@{pushed_commit}"


@pytest.mark.parametrize(
    ("files", "expected_title", "expected_text"),
    [
        pytest.param({"README.md": SPACE_TEMPLATE}, "Lumifuse", "", id="template"),
        pytest.param({"README.md": SPACE_TEMPLATE, "fusion/__main__.py": b""}, "App", "", id="template under the app"),
        pytest.param({"README.md": SPACE_TEMPLATE + b"\nCustom text\n"}, "App", "Custom text", id="extended template"),
        pytest.param({"README.md": b"---\ntitle: Custom\n---\nCustom text"}, "Custom", "Custom text", id="own card"),
    ],
)
def test_existing_space_gets_the_non_commercial_notice(standin, command, files, expected_title, expected_text):
    app = standin.spaces["me/app"] = Repo(private=False)
    app.add_commit(files)
    assert command(*DEPLOY_ARGUMENTS, "--public")[0] == 0
    space_card = SpaceCard(app.files["README.md"].decode())
    assert (space_card.data.title, space_card.data.python_version) == (expected_title, "3.12")
    assert space_card.text.replace(render_template("space_card"), "").strip() == expected_text
    assert space_card.text.count("for non-commercial use only") == 1


@pytest.mark.parametrize(("token", "expected_status"), [("gated-read", 0), ("fine-read", 2)])
def test_gated_weights_require_token_with_gated_access(standin, command, token, expected_status):
    command("push", "me/weights", "--public", "--only", "night-fast")
    standin.models["me/weights"].gated = True
    status, output = command(*DEPLOY_ARGUMENTS, "--read-token", token)
    assert status == expected_status
    assert ("--read-token has no access" in output) == bool(expected_status)
    assert standin.spaces["me/app"].secrets == ({} if expected_status else {"HF_TOKEN": token})


@pytest.mark.parametrize(
    ("plan", "hardware", "space_count", "is_allowed"),
    [
        ("free", "zero-a10g", 1, True),
        ("free", "zero-a10g", 2, False),
        ("free", "cpu-basic", 0, False),
        ("new", "zero-a10g", 0, False),
    ],
)
def test_exceeding_plan_limit_reports_error(standin, command, plan, hardware, space_count, is_allowed):
    standin.plan = plan
    standin.spaces |= {f"me/other-{index}": Repo(private=False) for index in range(space_count)}
    status, output = command(*DEPLOY_ARGUMENTS, "--public", "--hardware", hardware)
    assert (status == 0, "me/weights" in standin.models) == (is_allowed, is_allowed)
    assert ("requires a paid plan" in output) != is_allowed


def test_different_app_is_not_overwritten(standin, command):
    standin.spaces.setdefault("me/app", Repo(private=False)).add_commit({"Dockerfile": b"a chat bot"})
    assert "contains a different app" in command(*DEPLOY_ARGUMENTS, "--public")[1]
    assert not _list_write_requests(standin)


def test_failed_deployment_leaves_repository_private(standin, command):
    repo = standin.models["me/weights"] = Repo(private=True)
    standin.fault = lambda path: path == "/api/repos/create" and 402
    assert "402" in command(*DEPLOY_ARGUMENTS, "--public")[1]
    repo.add_commit({"thesis.pdf": b""})
    assert "contains unrelated files" in command(*DEPLOY_ARGUMENTS, "--public")[1]
    assert repo.private
