import json
import re

import numpy as np
import pyarrow as pa

from tests.support.risks import assessed
from trustveil.reports import Chart, Claim, Panel, Report, Section, Series, Table, write_report
from trustveil.reports.table_risk import write_risk_page
from trustveil.tables.policy import Policy

MARKUP = '<script src="//x">"$a^$'


def test_a_page_stands_alone_and_shows_text_as_text(tmp_path):
    lines = Panel(MARKUP, "y", [Series(MARKUP, np.arange(1, 3), [0.5, 0.25])], log_x=True)
    named = Panel("x", "y", [Series("b", [MARKUP], [1.0])], references={"level": 0.125})
    blocks = [MARKUP, Table(MARKUP, [MARKUP], [[MARKUP]]), Chart(MARKUP, [lines, named])]
    claims, figures = [Claim(MARKUP, MARKUP, "agrees")], {"a": np.float32(2), "b": float("nan")}
    report = Report(MARKUP, [MARKUP], {MARKUP: MARKUP}, [Section(MARKUP, blocks)], claims, figures)

    twin = json.loads(write_report(report, tmp_path / "r.html").read_text())

    page = (tmp_path / "r.html").read_text()
    assert "<script" not in page
    assert re.findall(r'(?:src|href)="([^,]*)', page) == ["data:image/svg+xml;base64"]
    assert "0.2500" in page and "0.1250" in page
    assert twin["figures"] == {"a": 2, "b": None}
    assert twin["sections"][0]["blocks"][2]["panels"][0]["series"][0]["x"] == [1, 2]


def test_a_tables_report_is_marked_and_shows_its_cells_as_text(tmp_path):
    table = pa.table({MARKUP: [MARKUP, "flu"] * 30, "age": range(60), "pay": range(60)})
    columns = {MARKUP: "category", "age": "quasi", "pay": "numeric"}
    levels = {MARKUP: {"noise": 1.0, "k": 5, "replace": 0.5}, "public": {"epsilon": 1}}
    found = assessed(table, Policy.parse({"columns": columns, "levels": levels}, "policy"))

    write_risk_page(found, tmp_path / "r.html")

    page = (tmp_path / "r.html").read_text()
    assert "<script" not in page and not re.search(r'(src|href)="', page)
    assert page.count("holds true statistics") == 2
    assert page.count('<table class="bars">') == 3
    assert "cannot be granted: the table is too small" in page
