"""The `table` commands, as a user runs them."""

import json
import tomllib

import openpyxl
import pyarrow as pa
import pytest
from pyarrow import parquet

from tests.owner.extracts import KEYED, patients
from tests.support.clusters import cli, csv_rows
from tests.support.tables import people, smallest_class
from trustveil.errors import InvalidInput
from trustveil.formats.options import ReadOptions
from trustveil.formats.tables import read_table
from trustveil.formats.writing import write_table
from trustveil.tables.policy import Policy

ADULT = (
    "age,workclass,fnlwgt,education,education-num,marital-status,occupation,relationship,race,"
    "sex,capital-gain,capital-loss,hours-per-week,native-country,salary"
)


def written(path, text):
    path.write_text(text, encoding="utf-8")
    return path


@pytest.mark.rule("R7")
@pytest.mark.extended
def test_a_spreadsheet_goes_to_three_recipients(cluster, seed, tmp_path):
    name, source, policy = f"t{seed}", tmp_path / "patients.xlsx", tmp_path / "policy.toml"
    write_table(people(seed, 2000).drop_columns("row"), source)
    written(policy, cli("table", "draft", source).stdout)
    cluster.cli("table", "add", name, source, "--policy", policy)
    shown = cluster.cli("table", "preview", name).stdout
    assert (
        "row,column,trusted,partner,public\n1,age," in shown.replace('"', "")
        and "person-" not in shown
    )
    cluster.cli("table", "grant", name, "ann", "--level", "trusted")
    cluster.cli("table", "grant", name, "bob", "--noise", 0.7, "--k", 20, "--replace", 0.3)
    cluster.client.tables.grant(name, "cy", "public")
    copies = []
    for recipient, file in (("ann", "a.xlsx"), ("bob", "b.parquet"), ("cy", "c.csv")):
        cluster.cli("table", "fetch", name, "--as", recipient, "--out", tmp_path / file)
        copies.append(read_table(tmp_path / file))
        manifest = json.loads((tmp_path / f"{file}.manifest.json").read_text())
        assert [column["name"] for column in manifest["columns"]] == copies[-1].column_names
    assert copies[0].column_names == ["age", "city", "income", "weight", "diagnosis"]
    assert smallest_class(copies[:2]) >= 5 and smallest_class(copies[1:2]) >= 20
    assert (
        manifest["level"]["epsilon"] == 1
        and "income" in (tmp_path / "c.csv.codebook.md").read_text()
    )
    listed = [row for row in csv_rows(cluster.cli("table", "list").stdout) if row["table"] == name]
    assert [row["holders"] for row in listed] == ["ann", "", "bob", "cy"]
    assert (listed[-1]["k"], listed[-1]["epsilon"]) == ("", "1")
    ledger = csv_rows(cluster.cli("table", "ledger", name).stdout)
    assert [row["event"] for row in ledger] == ["add", *["grant"] * 3, *["release"] * 3]


def test_a_recipient_elsewhere_fetches_from_their_own_folder(cluster, tables, name, tmp_path):
    home, invite = tmp_path / "home", tmp_path / "invite"
    request = cli("join", "request", home, "--name", "far-away", "--role", "recipient").stdout
    cluster.cli("member", "add", request.strip(), "--out", invite)
    cli("-C", home, "join", "accept", invite)
    tables.grant(name, "far-away", "public")
    offered = csv_rows(cli("-C", home, "table", "list").stdout)
    assert [(row["table"], row["level"]) for row in offered] == [(name, "public")]
    tables.fetch(name, tmp_path / "bob.csv", "bob")
    assert cli("-C", home, "table", "fetch", name).stdout == (tmp_path / "bob.csv").read_text()


def test_a_refresh_and_an_erasure_show_their_cost_and_their_cure(cluster, tables, seed, tmp_path):
    name, start, extract = f"t{seed}", seed % 10**6 * 1000, tmp_path / "extract.csv"
    rows = patients(start, start + 450)
    tables.add(name, rows[:400], KEYED)
    tables.grant(name, "ann", "trusted")
    tables.read(name, "ann")
    write_table(rows[1:], extract)
    forecast = cluster.cli("table", "refresh", name, extract, "--dry-run")
    assert "Rows: 50 added, 0 changed, 1 gone" in forecast.stderr
    cost = csv_rows(forecast.stdout)[0]
    tables.refresh(name, extract)
    assert (cost["level"], int(cost["rows_after"])) == ("trusted", len(tables.read(name, "ann")))
    assert "--allow-unknown" in cluster.cli("table", "erase", name, "nobody", ok=False).stderr
    erased = cluster.cli("table", "erase", name, f"id-{start + 5}", "--json")
    assert json.loads(erased.stdout)["edition"] == 3 and "ann (edition 2)" in erased.stderr


@pytest.mark.rule("R10")
def test_text_stays_text(tables, seed, tmp_path):
    cells = ["=1+1", "@SUM(A1)", "007", "1.50", "-5"]
    rows = "".join(f"{cell},{cell},{at},{seed}\n" for at, cell in enumerate(cells))
    source = written(tmp_path / "in.csv", f"=kept,coded,count,seed\n{rows}")
    roles = {"=kept": "keep", "coded": "category", "count": "keep", "seed": "keep"}
    name = tables.add(f"t{seed}", source, {"columns": roles}, ReadOptions(header=True)).name
    tables.grant(name, "ann", replace=0.5)
    for suffix in ("csv", "xlsx", "parquet"):
        tables.fetch(name, tmp_path / f"out.{suffix}", "ann")
    exact = parquet.read_table(tmp_path / "out.parquet").sort_by("count").to_pydict()
    assert exact["=kept"] == cells and exact["count"] == [0, 1, 2, 3, 4]
    lines = csv_rows((tmp_path / "out.csv").read_text())
    assert {row["'=kept"] for row in lines} == {"'=1+1", "'@SUM(A1)", "007", "1.50", "-5"}
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    assert {cell.data_type for row in sheet.iter_rows(max_col=2) for cell in row} == {"s"}


def test_appended_rows_are_read_as_the_first_were(tables, seed, tmp_path):
    rows = "".join(f"{seed + at};{('007', 'A1', '12')[at % 3]};{at},5\n" for at in range(30))
    source = written(tmp_path / "first.csv", f"{rows}Total;;450\n")
    file = {"names": ["id", "code", "dose"], "skip_footer": 1}
    columns = {"id": "identifier", "code": "category", "dose": "numeric"}
    name = tables.add(f"t{seed}", source, {"file": file, "columns": columns}).name
    more = "".join(f"{seed + at};{('12', '007')[at % 2]};{at - 37},5\n" for at in range(40, 50))
    assert tables.append(name, written(tmp_path / "more.csv", more)).rows == 40
    tables.grant(name, "ann", noise=0, replace=0)
    appended = tables.read(name, "ann")[30:].sort_by("dose")
    assert appended.to_pydict() == {
        "code": ["12", "007"] * 5,
        "dose": [n + 0.5 for n in range(3, 13)],
    }


def test_headers_may_differ_from_the_policy_in_case_and_spacing(tables, seed, tmp_path):
    source = written(tmp_path / "t.csv", f"Study Arm,SEED\n1,{seed}\n2,{seed}\n")
    name = tables.add(f"t{seed}", source, {"columns": {"study_arm": "keep", "seed": "keep"}}).name
    tables.grant(name, "ann", k=1)
    copy = tables.read(name, "ann").sort_by("study_arm")
    assert copy.to_pydict() == {"study_arm": [1, 2], "seed": [seed, seed]}


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ('city = { role = "quasi", hierarchy = "cities.csv" }', "(?=.*city).*Graz"),
        ('city = { role = "quasi", hierarchy = "absent.csv" }', "'city' should be at .*absent.csv"),
        ('city = { role = "numeric" }', "(?=.*city).*Oslo"),
        ('city = "quasi"\n[levels]\nall = { k = 4 }', "k = 4, which is impossible.*'city'"),
        ("", "no role to the column 'city'"),
    ],
)
def test_a_table_that_does_not_fit_its_policy_is_not_added(tables, seed, tmp_path, entry, message):
    source = written(tmp_path / "t.csv", "arm,city\n1,Oslo\n2,Graz\n3,Oslo\n")
    written(tmp_path / "cities.csv", "Oslo;Norway;*\nLyon;France;*\n")
    policy = written(tmp_path / "policy.toml", f'[columns]\narm = "keep"\n{entry}\n')
    with pytest.raises(InvalidInput, match=message):
        tables.add(f"t{seed}", source, policy)
    assert f"t{seed}" not in [table.name for table in tables.list()]


@pytest.mark.parametrize(
    ("file", "options", "rows"),
    [
        ("adult/adult.csv", {}, 30_162),
        ("adult/adult.data", {"names": tuple(ADULT.split(",")), "missing": ("?",)}, 32_561),
        ("shiller/data.csv", {}, 1866),
        ("shiller/shiller.xls", {"sheet": "Data", "skip_footer": 1}, 1833),
        ("heart-transplant/jasa.csv", {}, 103),
    ],
)
def test_public_tables_go_from_an_unedited_draft_to_their_copies(
    tables, seed, data_dir, tmp_path, file, options, rows
):
    drafted = tables.draft(data_dir / file, ReadOptions(**options))
    policy = Policy.parse(tomllib.loads(drafted), "the draft")
    written(tmp_path / "policy.toml", drafted)
    # Other tests may have given the shared owner the same public rows.
    added = tables.add(f"t{seed}", data_dir / file, tmp_path / "policy.toml", allow_overlap=True)
    copies = []
    for recipient, level in zip(("ann", "bob"), added.levels[:2], strict=True):
        tables.grant(added.name, recipient, level.name)
        tables.fetch(added.name, tmp_path / "copy.parquet", recipient)
        copies.append(parquet.read_table(tmp_path / "copy.parquet"))
    assert [copy.shape for copy in copies] == [(rows, len(policy.released))] * 2
    for at, level in enumerate(added.levels[:2] if policy.named("quasi") else ()):
        assert smallest_class(copies[at:], policy.named("quasi")) >= level.k
    if rows < 500:
        with pytest.raises(InvalidInput, match="too small for a useful synthetic copy"):
            tables.grant(added.name, "cy", "public")
    elif rows > 10_000:
        tables.grant(added.name, "cy", "public")
        assert len(tables.read(added.name, "cy")) == pytest.approx(rows, rel=0.05)


def test_nanoseconds_are_previewed_and_fetched_as_a_workbook(cluster, tables, seed, tmp_path):
    moments = pa.array(range(10**18 + seed, 10**18 + seed + 20), pa.timestamp("ns"))
    spans = pa.array(range(20), pa.duration("ms"))
    policy = {"columns": {"at": "keep", "took": "keep"}, "levels": {"all": {}}}
    name = tables.add(f"t{seed}", pa.table({"at": moments, "took": spans}), policy).name
    assert "2001-09-09" in cluster.cli("table", "preview", name, "--json").stdout
    tables.grant(name, "ann", "all")
    manifest = tables.fetch(name, tmp_path / "copy.xlsx", "ann")
    assert len(read_table(tmp_path / "copy.xlsx")) == 20
    assert "1 ms" in manifest.columns[1].correction
