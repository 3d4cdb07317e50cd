"""The manual's links and module map match the repository."""

import re

from tests.images import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_relative_links_resolve():
    links = [
        (page, *target.partition("#")[::2])
        for page in PAGES
        for target in re.findall(r"\]\((?!http)([^)]+)\)", page.read_text(encoding="utf-8"))
    ]
    assert len(links) > 100
    broken = [
        f"{page.name}: {path}#{anchor}"
        for page, path, anchor in links
        if not (target := page.parent / path if path else page).exists()
        or (anchor and anchor not in list_anchors(target))
    ]
    assert not broken


def test_module_map_lists_every_module():
    sections = re.split(r"^## ", (ROOT / "docs/modules.md").read_text(encoding="utf-8"), flags=re.MULTILINE)[1:]
    listed = {ROOT / section.split()[0] / name for section in sections for name in re.findall(r"\n\| `(.*?)`", section)}
    modules = {path for package in ("fusion", "train", "benchmarks") for path in (ROOT / package).rglob("*.py")}
    assert listed == {path for path in modules if path.name != "__init__.py"}
