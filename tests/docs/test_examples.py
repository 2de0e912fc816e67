"""The README's commands, run as they are written, and every page's links."""

import re

import pytest

from tests.support.environments import ROOT
from tests.support.manual import steps

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def test_the_readme(run, tmp_path):
    assert "user-1,10,film-" in run(steps("README.md"))
    assert (tmp_path / "press.csv").read_text().startswith("age,city,income,diagnosis")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
