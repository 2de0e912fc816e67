"""The README's commands, run as they are written, and every page's links."""

import re

import pytest

from tests.support.environments import ROOT
from tests.support.manual import steps

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


@pytest.mark.extended
def test_the_readme(run, tmp_path):
    rows = (line.rsplit(",", 1)[0] for line in (tmp_path / "ratings.csv").read_text().splitlines())
    (tmp_path / "orders.csv").write_text("\n".join(rows))
    (tmp_path / "items.csv").rename(tmp_path / "products.csv")
    printed = run(steps("README.md"))
    assert '"user-1",10,"film-' in printed
    assert "['The " in printed
    assert "premium" in printed
    assert (tmp_path / "press.csv").read_text().startswith("age,city,income,diagnosis")


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_and_source_paths_lead_somewhere(page):
    text, broken = page.read_text(), []
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / file if file else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{file}#{anchor}")
    for path in re.findall(r"`(\w+/[\w/]+\.py)`", text):
        if not any((base / path).exists() for base in (ROOT, ROOT / "services/trustveil")):
            broken.append(path)
    assert broken == []
