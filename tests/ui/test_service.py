"""The command line that the app shows, and the concurrency limits."""

import shlex
import shutil
from pathlib import Path

import pytest

from fusion import hub
from fusion.registry import NIGHT
from fusion.ui import _get_origins
from fusion.ui.files import InputFile
from fusion.ui.limiter import Limiter, ServerBusyError
from fusion.ui.request import FusionRequest
from fusion.ui.scores import render_score_table
from fusion.ui.service import FusionService, get_initial_service


def format_command(*names, weights=hub.BUNDLED_DIRECTORY, **settings):
    request = FusionRequest(
        tuple(InputFile(Path(str(index), name), name) for index, name in enumerate(names)), {}, settings
    )
    return FusionService(NIGHT, "fast", weights).format_command(request)


def test_command_quotes_file_names_and_omits_defaults():
    command = format_command("-a; b.png", "$(c).png", infrared=0.1487, ssim=30)
    expected = ["./-a; b.png", "$(c).png", "-o", "./-a; b-fused.png", "--set", "infrared=0.1487"]
    assert shlex.split(command) == ["fusion", "night", *expected]


def test_uploads_with_one_name_get_distinct_paths():
    assert "visible/1.jpg infrared/1.jpg" in format_command("1.jpg", "1.jpg")


def test_one_file_in_both_slots_keeps_its_name():
    request = FusionRequest((InputFile(Path("unused/a.png"), "a.png"),) * 2)
    assert FusionService(NIGHT, "fast", None).format_command(request).startswith("fusion night a.png a.png ")


def test_command_omits_server_path_from_weights_argument(tmp_path, monkeypatch):
    shutil.copytree(hub.BUNDLED_DIRECTORY / "night-fast", tmp_path / "runs/mine/night-fast")

    def get_weights_argument(weights):
        return format_command("a.png", "b.png", weights=weights).partition("--weights ")[2]

    assert (get_weights_argument(tmp_path / "runs/mine"), get_weights_argument("bundled")) == ("mine", "")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FUSION_WEIGHTS", "runs/mine")
    assert (get_weights_argument(None), get_weights_argument("bundled")) == ("runs/mine", "bundled")


@pytest.mark.parametrize(
    ("stored_models", "expected"),
    [(["fast", "quality"], "quality"), (["quality"], "quality"), (["paper"], "quality"), (["fast", "paper"], "fast")],
)
def test_app_opens_on_quality_unless_it_would_hide_the_users_fast_weights(tmp_path, stored_models, expected):
    for model in stored_models:
        shutil.copytree(hub.BUNDLED_DIRECTORY / f"night-{model}", tmp_path / f"night-{model}")
    origins = _get_origins(NIGHT, hub.resolve_weights(tmp_path))
    services = {model: FusionService(NIGHT, model, origin) for model, origin in origins.items()}
    assert get_initial_service(NIGHT, services).model_spec.name == expected


def test_score_table_highlights_only_the_best_of_three_models():
    table = render_score_table({"A": {"SCD": 1.1}, "B": {"SCD": 1.3}, "C": {"SCD": 1.2}}, "")
    assert table.count('"best"') == table.count('"best">1.300') == 1


def test_score_table_escapes_its_footnote():
    assert "<img" not in render_score_table({}, "<img src=x>.png: is too small")


def test_full_limiter_rejects_a_request_and_recovers():
    limiter = Limiter(slot_count=1, queue_size=0)
    for _ in range(2):
        with pytest.raises(ServerBusyError), limiter.acquire_slot(), limiter.acquire_slot():
            pass
    with limiter.acquire_slot():
        pass
