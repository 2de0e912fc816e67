import json

import pytest

from tests.support.tables import POLICY, people
from trustveil.errors import NotFound

LEVELS = {
    "trusted": POLICY["levels"]["trusted"],
    "public": {"epsilon": 8},
    "tiny": {"epsilon": 0.1},
}


def test_a_report_covers_every_level_before_any_grant(cluster, tables, seed, tmp_path):
    name = f"report{seed}"
    tables.add(name, people(seed, 1500), POLICY | {"key": "name", "levels": LEVELS})
    tables.erase(name, [f"person-{seed}-0"])

    found = tables.report(name, tmp_path / "report.html")

    trusted, public, tiny = found.levels
    assert found.rows == 1499
    assert trusted.classes.smallest == 1, "the kept row number singles everyone out"
    assert trusted.attacks.singling_out.risk.low > 0.5
    assert "row" not in [column.name for column in public.columns]
    assert public.attacks.singling_out.risk.value < 0.2
    assert not tiny.columns and "too small" in tiny.notes[0]
    assert "holds true statistics" in (tmp_path / "report.html").read_text()
    assert [path.name for path in tmp_path.iterdir()] == ["report.html"]
    assert not {"grant", "release"} & {entry.event for entry in tables.ledger(name)}
    printed = cluster.cli("table", "report", name, "--json").stdout
    assert json.loads(printed)["levels"][0]["guarantee"] == trusted.guarantee


def test_an_unknown_table_leaves_no_page(tables, tmp_path):
    with pytest.raises(NotFound):
        tables.report("nothing", tmp_path / "report.html")
    assert not list(tmp_path.iterdir())
