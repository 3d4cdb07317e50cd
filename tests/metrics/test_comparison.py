"""`fusion score` with several result directories: the tables and the figure."""

import csv
import io
import json
import shlex
import shutil
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from fusion import InputError, metrics
from fusion.cli import main
from fusion.evaluation.comparison import format_latex, format_markdown
from fusion.io.writing import write_image
from fusion.ops.color import rgb_to_gray
from fusion.registry import NIGHT
from fusion.text import escape_control_characters
from fusion.visualization import fonts
from fusion.visualization.comparison import render_comparison, select_zoom_box
from fusion.visualization.drawing import BUILT_IN_FONT, Box
from tests.images import for_each_task, generate_noise, load_small_pair, read_pixels

RANKED_SCORES = {
    "a": {"1": {"SCD": 1.5, "Nabf": 0.1, "mean": 10, "blown_%": 0}},
    "b": {"1": {"SCD": 1.5002, "Nabf": 0.3, "mean": 20, "blown_%": 0}},
    "c": {"1": {"SCD": -0.25, "Nabf": 0.2, "mean": 30, "blown_%": 0}},
}


@pytest.fixture
def run_score(tmp_path, monkeypatch, capsys):
    """Return a function that runs `fusion score`, and returns its exit status, standard output and standard error."""
    monkeypatch.chdir(tmp_path)

    def run_command(arguments):
        with pytest.raises(SystemExit) as exit_info:
            main(["score", *shlex.split(arguments), "--measures", "SF,mean", "--align", "resize"])
        return exit_info.value.code, *capsys.readouterr()

    return run_command


def _write_methods(task=NIGHT):
    """Write two pairs and two methods' results, all in `set`. Return the expected scores by method and pair."""
    expected = {"dark": {}, "copy": {}}
    for index, name in enumerate("xy"):
        pair = load_small_pair(task, index=index)
        for role, image in zip(task.roles, pair, strict=True):
            write_image(Path(f"set/{role}/{name}.png"), image)
        for method, stem, image in ("dark", name, pair[0] // 2), ("copy", f"{name}_fused", pair[0]):
            write_image(Path(f"set/{method}/{stem}.png"), image)
            expected[method][name] = {"SF": metrics.spatial_frequency(image), "mean": rgb_to_gray(image).mean()}
    return expected


@for_each_task
def test_each_format_has_a_row_per_method(run_score, task):
    expected = _write_methods(task)
    means = {method: np.mean([row["SF"] for row in rows.values()]) for method, rows in expected.items()}
    command = f"{task.command} set set/dark set/copy"
    status, output, messages = run_score(f"{command} --json")
    assert (status, messages) == (0, "set/copy: the files named NAME_fused are scored as the results\n")
    assert {method: report["pairs"] for method, report in json.loads(output)["methods"].items()} == expected
    rows = csv.DictReader(io.StringIO(run_score(f"{command} --csv")[1]))
    assert {row["method"]: float(row["SF"]) for row in rows} == pytest.approx(means)
    table = run_score(command)[1].splitlines()
    assert table[0].startswith("mean of 2")
    assert [line.split()[:2] for line in table[1:]] == [[method, f"{mean:.2f}"] for method, mean in means.items()]
    assert f"| Ours | **{means['copy']:.2f}** |" in run_score(f"{command} --markdown --names Theirs,Ours")[1]
    assert rf"copy & \textbf{{{means['copy']:.2f}}} &" in run_score(f"{command} --latex")[1]
    assert f"| dark | {means['dark']:.2f} |" in run_score(f"{task.command} set set/dark --markdown")[1]


def test_pair_that_one_method_lacks_is_left_out_for_all(run_score):
    _write_methods()
    Path("set/copy/x_fused.png").unlink()
    status, output, messages = run_score("night set set/dark set/copy --json")
    assert status == 2
    assert [list(report["pairs"]) for report in json.loads(output)["methods"].values()] == [["y"], ["y"]]
    assert "x.png: no file of the same name in set/copy" in messages
    assert "left out for every method" in messages


def test_equally_named_directories_are_named_by_their_parents(run_score):
    _write_methods()
    for parent in "ab":
        shutil.copytree("set/dark", f"{parent}/results")
    methods = json.loads(run_score("night set a/results b/results set/copy --json")[1])["methods"]
    assert list(methods) == ["a/results", "b/results", "copy"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("set/../set/dark", "is passed twice"),
        ("set/copy --names a", "--names must have 2 names"),
        ("set/copy --names a,a", "--names must be distinct"),
        ("--markdown --latex", "pass --markdown or --latex, not both"),
        ("--zoom 0 0 20 20", "--zoom applies only with --figure"),
        ("--figure a.pdf", "unsupported output format"),
        ("--figure set/dark/x.png", "would be overwritten"),
        ("--figure set/visible/x.png", "would be overwritten"),
        ("--figure a.png --figure-pair z", "such as x, y, got 'z'"),
        ("--figure a.png --zoom 0 0 0 20", "sides of at least 8 pixels"),
        ("--figure a.png --zoom 150 0 20 20", "region that all results show, 0 0 161 123, got 150 0 20 20"),
    ],
)
def test_invalid_comparison_arguments_are_input_errors(run_score, arguments, message):
    _write_methods()
    status, _, messages = run_score(f"night set set/dark {arguments}")
    assert status == 2
    assert message in messages
    assert not Path("a.png").exists()


def test_markdown_marks_ranks_by_direction_and_displayed_value():
    assert format_markdown(RANKED_SCORES).splitlines() == [
        r"| Method | SCD ↑ | Nabf ↓ | mean | blown\_% ↓ |",
        "| :-- | --: | --: | --: | --: |",
        "| a | **1.500** | **0.100** | 10.0 | 0.00 |",
        "| b | **1.500** | 0.300 | 20.0 | 0.00 |",
        "| c | *-0.250* | *0.200* | 30.0 | 0.00 |",
    ]


def test_latex_marks_ranks_by_direction_and_displayed_value():
    assert format_latex(RANKED_SCORES).splitlines() == [
        r"\begin{tabular}{lrrrr}",
        r"\hline",
        r"Method & SCD $\uparrow$ & Nabf $\downarrow$ & mean & blown\_\% $\downarrow$ \\",
        r"\hline",
        r"a & \textbf{1.500} & \textbf{0.100} & 10.0 & 0.00 \\",
        r"b & \textbf{1.500} & 0.300 & 20.0 & 0.00 \\",
        r"c & \underline{$-$0.250} & \underline{0.200} & 30.0 & 0.00 \\",
        r"\hline",
        r"\end{tabular}",
    ]


@given(name=st.text("a1\\`*_[]()<>|&;~$!#\n", min_size=1))
@example(name=r"<b>a</b> \| [b](c) &amp; ~~d~~")
def test_markdown_renders_method_name_as_text(name):
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(format_markdown({name: {"1": {"SF": 1}}}))
    _, _, name_cell, _ = (token.children for token in tokens if token.type == "inline")
    assert [(child.type, child.content) for child in name_cell] == [("text", escape_control_characters(name))]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        (r"\input{a}", r"\textbackslash{}input\{a\}"),
        ("[1] *a_b & 5% #$", r"{[}1] {*}a\_b \& 5\% \#\$"),
        ("a\u202fb", "a b"),
        ("λ=1,,ΔΩ", r"$\lambda$=1,{},$\Delta$$\Omega$"),
        ("a---b\n^^", r"a-{}-{}-b\textbackslash{}n\textasciicircum{}\textasciicircum{}"),
    ],
)
def test_latex_escapes_method_name(name, expected):
    assert format_latex({name: {"1": {"SF": 1}}}).splitlines()[4] == rf"{expected} & 1.00 \\"


def test_figure_zooms_on_the_same_pixels_of_a_cropped_result(run_score):
    _write_methods()
    visible, thermal = (read_pixels(f"set/{role}/y.png") for role in NIGHT.roles)
    write_image(Path("set/copy/y_fused.png"), visible[6:-2, 4:-3])
    status, _, _ = run_score("night set set/dark set/copy --figure a.png --figure-pair y --zoom 50 40 30 20")
    assert status == 0
    images = {"Visible": visible, "Infrared": thermal, "dark": visible // 2, "copy": visible}
    panels = [(caption, image[6:-2, 4:-3]) for caption, image in images.items()]
    figure = read_pixels("a.png")
    assert np.array_equal(figure, render_comparison(panels, Box(46, 34, 30, 20)))
    assert run_score("night set set/dark set/copy --figure a.png")[0] == 0
    assert len(read_pixels("a.png")) > 1.9 * len(figure)


@pytest.mark.parametrize("path", ["set/dark/figure.png", "set/copy/figure.png", "set/figure.png"])
def test_figure_among_inputs_can_be_written_again(run_score, path):
    _write_methods()
    first_run, second_run = (run_score(f"night set set/dark set/copy --figure {path}")[:2] for _ in range(2))
    assert first_run[0] == 0
    assert second_run == first_run


def test_plain_names_win_a_tie_with_a_note(run_score):
    _write_methods()
    expected_output = run_score("night set set/dark")[1]
    for name in "xy":
        shutil.copy(f"set/copy/{name}_fused.png", f"set/dark/{name}_fusion.png")
    _, output, messages = run_score("night set set/dark")
    assert output == expected_output
    assert "set/dark: the files named NAME are scored as the results, not NAME_fusion" in messages


def test_caption_uses_an_installed_font_for_missing_characters(monkeypatch, tmp_path):
    font_path = shutil.copy(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), tmp_path)
    (tmp_path / "Corrupt.ttf").write_text("not a font")
    monkeypatch.setattr(fonts, "FONT_DIRECTORIES", [str(tmp_path)])
    assert fonts.find_font("Fusión?") == BUILT_IN_FONT
    assert fonts.find_font("λ = 1") == font_path
    figures = (render_comparison([(name, np.zeros((9, 9), np.uint8))], Box(0, 0, 9, 9)) for name in "λΩ?")
    assert len({figure.tobytes() for figure in figures}) == 3
    with pytest.raises(InputError, match="no installed font has all characters of '方法'"):
        fonts.find_font("方法")


def test_panels_have_magnified_crops_and_distinct_captions():
    image = np.zeros((100, 100), np.uint8)
    image[10:20, 30:40] = 77
    figure = render_comparison([("a" * 200, image), ("b", image)], Box(30, 10, 10, 10))
    assert (figure == 77).all(2).sum() > 2 * 470**2
    first_caption, second_caption = np.hsplit(figure[-60:], 2)
    assert first_caption.min() < 255
    assert second_caption.min() == 0


@given(x=st.integers(0, 199), y=st.integers(0, 59))
def test_automatic_zoom_contains_the_difference_between_methods(x, y):
    first = generate_noise(0, 60, 200, high=100)
    second = first + 50
    second[y, x] = 255
    box = select_zoom_box([first, second])
    assert box.crop_image(second).shape == (box.height, box.width)
    assert box.crop_image(second).max() == 255
