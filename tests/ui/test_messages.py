"""Messages name the app's controls, and keep the user's file names."""

import ast
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fusion import InputError
from fusion.registry import NIGHT, POLARIZATION
from fusion.text import escape_control_characters
from fusion.ui.messages import create_translator, get_control_names
from tests.images import ROOT
from tests.ui.tab import PAGES

FLAG = re.compile(r"(?<![\w-])--(?!fps\b)[a-z][a-z-]*")
"""`--fps` is excluded: it applies to directories of frames, which the app does not take."""
COMMAND_LINE_MODULES = (
    "cli",
    "parameters",
    "evaluation",
    "hub",
    "publishing",
    "ui",
    "batch/jobs",
    "batch/runner",
    "models/devices",
    "objectives",
)
"""The app shows no message from these."""
OTHER_TASK_PATTERNS = {NIGHT: "polarization|mosaic|stokes|angle", POLARIZATION: "night|thermal|registration|alignment"}
"""The paths of the modules that a task does not use."""


def list_strings(path):
    """Return the string literals of a module, including the constant parts of f-strings, without docstrings."""
    tree = ast.parse(path.read_text(encoding="utf-8"))
    docstrings = {id(node.value) for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    constants = [node for node in ast.walk(tree) if isinstance(node, ast.Constant) and id(node) not in docstrings]
    return [node.value for node in constants if isinstance(node.value, str)]


def test_every_flag_in_the_library_has_a_control():
    translators = {task: create_translator(get_control_names(page), {}) for task, page in PAGES.items()}
    checked_count = 0
    for path in (ROOT / "fusion").rglob("*.py"):
        module = path.relative_to(ROOT / "fusion").as_posix()
        if module.startswith(COMMAND_LINE_MODULES):
            continue
        for text in filter(FLAG.search, list_strings(path)):
            checked_count += 1
            # A module that serves both tasks has messages for each, so one page's controls must cover each message.
            tasks = [task for task, pattern in OTHER_TASK_PATTERNS.items() if not re.search(pattern, module)]
            assert any(not FLAG.search(translators[task](text)) for task in tasks or PAGES), f"{module}: {text}"
    assert checked_count > 10


@pytest.mark.parametrize(
    ("task", "message", "expected"),
    [
        (NIGHT, "use --align resize.", "use “Files > Align > Resize”."),
        (NIGHT, "(--align FILE.json)", "(“Alignment > Load alignment”)"),
        (NIGHT, "above --thermal-range 10 40", "above “Files > Thermal range” 10 40"),
        (POLARIZATION, "--mosaic-layout or --mosaic tiled", "“Files > Mosaic layout” or “Files > Mosaic > Tiled”"),
        (POLARIZATION, "use --model paper", "use “SGPF-GAN”"),
    ],
)
def test_flag_is_translated_to_control_name(task, message, expected):
    assert create_translator(get_control_names(PAGES[task]), {})(message) == expected


@given(
    st.lists(st.sampled_from(["--black-hot", "--align resize", " ", "\n", "\\1", "é", ".png", "(", "a"]), min_size=1)
)
def test_file_names_are_not_translated(parts):
    name = "".join(parts)
    translate = create_translator(get_control_names(PAGES[NIGHT]), {f"/server/{name}": name})
    assert (
        translate(InputError(f"/server/{name}: use --black-hot"))
        == f"{escape_control_characters(name)}: use “Files > Black-hot”"
    )
