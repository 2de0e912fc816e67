import re

from tests.support.environments import ROOT


def test_every_rule_has_a_test_and_every_mark_names_a_rule():
    rules = re.findall(r"^\| (R\d+) ", (ROOT / "docs/explanation/rules.md").read_text(), re.M)
    tests = "".join(path.read_text() for path in (ROOT / "tests").rglob("test_*.py"))
    marked = re.findall(r"R\d+", "".join(re.findall(r"mark\.rule\((.*?)\)", tests)))
    assert set(marked) == set(rules)
