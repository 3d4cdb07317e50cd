import csv
import io
import json
import re

import numpy as np
import pytest

from fusion import metrics
from fusion.cli import main
from fusion.evaluation.formatting import format_table
from fusion.evaluation.scoring import METRICS_BY_TASK
from fusion.io.writing import write_image
from fusion.registry import NIGHT
from tests.images import for_each_task, load_small_pair

SCENE_NAMES = ["=1+1", 'a, "b"\n二']


@pytest.fixture
def run_score(tmp_path, monkeypatch, capsys):
    """Return a function that runs `fusion score`, and returns its exit status, standard output and standard error."""
    monkeypatch.chdir(tmp_path)

    def run_command(task, *flags):
        with pytest.raises(SystemExit) as exit_info:
            main(["score", task.command, "pairs", "fused", *flags])
        return exit_info.value.code, *capsys.readouterr()

    return run_command


def _write_pairs_and_fused_images(root, task):
    expected = {}
    for index, name in enumerate(SCENE_NAMES):
        pair = load_small_pair(task, index=index)
        for role, image in zip(task.roles, pair, strict=True):
            write_image(root / "pairs" / role / f"{name}.png", image)
        write_image(root / "fused" / f"{name}.BMP", pair[0] // 2)
        expected[name] = getattr(metrics, f"score_{task.name}")(pair[0] // 2, *pair)
    return expected


@for_each_task
def test_json_csv_and_table_contain_equal_scores(run_score, tmp_path, task):
    expected = _write_pairs_and_fused_images(tmp_path, task)
    mean = {name: np.mean([row[name] for row in expected.values()]) for name in METRICS_BY_TASK[task]}
    pairs = {name: pytest.approx(row) for name, row in expected.items()}
    assert json.loads(run_score(task, "--json")[1]) == {"mean": pytest.approx(mean), "pairs": pairs}

    rows = list(csv.DictReader(io.StringIO(run_score(task, "--csv")[1])))
    assert [row.pop("pair") for row in rows] == ["'=1+1", 'a, "b"\\n二', "mean"]
    assert {name: float(value) for name, value in rows[-1].items()} == pytest.approx(mean, abs=1e-6)

    status, table, messages = run_score(task, "--measures", "SCD, mean")
    assert (status, messages) == (0, "")
    assert table.splitlines()[0].split() == ["pair", "SCD", "mean"]
    assert table.splitlines()[3].split() == ["mean", "of", "2", f"{mean['SCD']:.3f}", f"{mean['mean']:.1f}"]
    assert set(run_score(task)[1].split()) >= METRICS_BY_TASK[task].keys()


@pytest.mark.parametrize(
    ("corrupt_file", "message"),
    [
        (lambda path: path.unlink(), "no file of the same name in fused"),
        (lambda path: path.write_text("not an image"), "unrecognized format"),
        (lambda path: write_image(path, np.zeros((60, 60), np.uint8)), "expected the same size"),
        (lambda path: path.with_suffix(".png").write_text(""), "2 files match the stem"),
    ],
)
def test_invalid_fused_image_fails_only_its_own_pair(run_score, tmp_path, corrupt_file, message):
    _write_pairs_and_fused_images(tmp_path, NIGHT)
    corrupt_file(tmp_path / "fused" / f"{SCENE_NAMES[0]}.BMP")
    status, output, messages = run_score(NIGHT, "--json")
    assert (status, list(json.loads(output)["pairs"])) == (2, SCENE_NAMES[1:])
    assert message in messages
    assert SCENE_NAMES[0] in messages


def test_invalid_arguments_print_input_errors(run_score, tmp_path):
    assert run_score(NIGHT) == (2, "", "pairs: cannot be read (No such file or directory)\n")
    _write_pairs_and_fused_images(tmp_path, NIGHT)
    assert "not both" in run_score(NIGHT, "--json", "--csv")[2]
    assert "unknown metric 'ssim'" in run_score(NIGHT, "--measures", "ssim")[2]


@pytest.mark.parametrize("terminal_type", ["xterm", "dumb"])
def test_table_keeps_names_literal_and_lines_unwrapped(monkeypatch, terminal_type):
    monkeypatch.setenv("COLUMNS", "20")
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", terminal_type)
    names = ["[bold]a[/red]", ":smile:", "long name " * 30 + "end"]
    rows = {name: {"SCD": 1.5, "shadow_gain": 2} for name in names}
    width = len(names[-1])
    expected = ["pair".ljust(width) + "      SCD  shadow_gain"]
    expected += [name.ljust(width) + "    1.500         2.00" for name in [*names, "mean of 3"]]
    assert format_table(rows).splitlines() == expected
    assert re.sub(r"\x1b\[\d+m", "", format_table(rows, is_terminal=True)).splitlines() == expected
