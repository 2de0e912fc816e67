"""What can be asked, in which forms of a copy, and what is refused."""

import json
import subprocess
import sys
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from tests.support.coverage import copy_at
from tests.support.synthetic import patients
from trustveil.analysis import NoValidAnswer, ReleasedCopy
from trustveil.errors import InvalidInput, NotFound
from trustveil.formats.writing import write_table

FORMULA = "pressure ~ age + income + smoker"


def fetched(path, copy, manifest):
    write_table(copy, path)
    Path(f"{path}.manifest.json").write_text(json.dumps(asdict(manifest)))
    return path


def figures(estimates):
    return {f"{t.name} {end}": getattr(t, end) for t in estimates.terms for end in ("low", "high")}


@pytest.mark.parametrize("level", ["partner", "public"])
@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".xlsx"])
def test_every_form_of_a_copy_gives_the_same_answer(releases, tmp_path, level, suffix):
    path = fetched(tmp_path / f"copy{suffix}", *releases[level])
    workbook = partial(pd.read_excel, engine="openpyxl")
    reader = {".csv": pd.read_csv, ".parquet": pd.read_parquet, ".xlsx": workbook}[suffix]
    expected = figures(ReleasedCopy(*releases[level]).ols(FORMULA))
    for copy in (ReleasedCopy.read(path), ReleasedCopy(reader(path), f"{path}.manifest.json")):
        assert figures(copy.ols(FORMULA)) == pytest.approx(expected)


def test_awkward_names_and_labels_survive_a_csv_file(tmp_path):
    rng = np.random.default_rng(0)
    columns = {
        "a+b (cm)": ("numeric", rng.normal(size=3000).round(2)),
        "net-worth": ({"role": "quasi", "bands": 10}, rng.integers(-50, 50, 3000)),
        "born": ("quasi", np.datetime64("1950-01-01") + rng.integers(15_000, size=3000)),
        "=test": ("category", rng.choice(["-ve", "+ve", "None", "1.50"], 3000)),
    }
    table = pa.table({name: cells for name, (_, cells) in columns.items()})
    roles = {name: role for name, (role, _) in columns.items()}
    raw, copy = copy_at(table, roles, {"noise": 0.25, "k": 5, "replace": 0.1})
    read = ReleasedCopy.read(fetched(tmp_path / "copy.csv", raw, copy.manifest))
    formula = "`a+b (cm)` ~ net-worth + born + =test"
    assert figures(read.ols(formula)) == pytest.approx(figures(copy.ols(formula)))
    assert read.mean("born").terms[0].estimate == pytest.approx(1970.5, abs=1)
    assert [t.name for t in read.mean("born", "net-worth").terms][:2] == [
        "net-worth=-50 to -41",
        "net-worth=-40 to -31",
    ]


def test_the_command_needs_only_the_two_files(releases, tmp_path):
    path = fetched(tmp_path / "copy.csv", *releases["partner"])

    def run(*arguments):
        command = [Path(sys.executable).with_name("trustveil"), "analyse", path, *arguments]
        return subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)

    terms = json.loads(run("logit", "ill ~ age + smoker", "--json").stdout)["terms"]
    assert [term["name"] for term in terms] == ["Intercept", "age", "smoker[T.yes]"]
    assert all(term["low"] < term["estimate"] < term["high"] for term in terms)
    piped = run("mean", "income", "--by", "smoker")
    assert piped.stdout.startswith("name,estimate,low,high\n")
    assert "survey weights in 'weight'" in piped.stderr
    Path(f"{path}.manifest.json").unlink()
    failed = run("table", "smoker", "ill")
    assert failed.returncode and "--manifest" in failed.stderr and "Traceback" not in failed.stderr


@pytest.mark.parametrize("level", ["partner", "public"])
def test_an_answer_says_when_the_copy_lacks_the_newest_rows(releases, level):
    copy, manifest = releases[level]
    for waiting in (False, True):
        notes = ReleasedCopy(copy, replace(manifest, waiting=waiting)).mean("income").notes
        assert any("newer rows" in note for note in notes) == waiting


def test_one_value_can_be_the_outcome_or_a_predictor(releases):
    copy = ReleasedCopy(*releases["partner"])
    yes, no = (copy.logit(f"ill[{value}] ~ city[Oslo]")["city[Oslo]"] for value in ("yes", "no"))
    assert yes.estimate == pytest.approx(-no.estimate)
    assert copy.logit("ill ~ city[Oslo]")["city[Oslo]"] == yes


@pytest.mark.parametrize(
    ("ask", "reason"),
    [
        (lambda copy: copy.mean("presure"), "did you mean 'pressure'"),
        (lambda copy: copy.mean("smoker"), "labels and not numbers"),
        (lambda copy: copy.mean("age", "income"), "cannot be grouped"),
        (lambda copy: copy.mean("weight"), "is a weight"),
        (lambda copy: copy.mean("age", weight="income"), "biased weights"),
        (lambda copy: copy.table("ill", "ill"), "named twice"),
        (lambda copy: copy.ols("income ~ age * smoker"), "interactions"),
        (lambda copy: copy.ols("log(income) ~ age"), "transformed"),
        (lambda copy: copy.ols("income ~ age - 1"), "intercept"),
        (lambda copy: copy.ols("income ~ age +"), "lacks a column"),
        (lambda copy: copy.ols("income"), "one ~"),
        (lambda copy: copy.logit("city ~ age"), "not two"),
        (lambda copy: copy.logit("ill[maybe] ~ age"), "no value 'maybe'"),
    ],
)
def test_a_question_with_no_valid_answer_is_told_why(releases, ask, reason):
    with pytest.raises(InvalidInput, match=reason):
        ask(ReleasedCopy(*releases["partner"]))


@pytest.mark.parametrize(
    ("columns", "level", "policy", "formula", "reason"),
    [
        ({"smoker": "category"}, {"replace": 1.0}, {}, "age ~ smoker", "too little to correct"),
        ({"city": "quasi"}, {"k": 1500}, {}, "age ~ city", "hid"),
        ({"pressure": "numeric"}, {"noise": 1000.0}, {}, "age ~ pressure", "cannot be told apart"),
        (
            {"pressure": "numeric", "weight": "numeric"},
            {"noise": 0.5},
            {"scale": "linear", "rotate": True},
            "age ~ pressure",
            "rotated",
        ),
    ],
)
def test_a_level_that_hides_too_much_is_refused(columns, level, policy, formula, reason):
    table = patients(2000).select(["age", *columns])
    _, copy = copy_at(table, {"age": "keep"} | columns, level, **policy)
    with pytest.raises(NoValidAnswer, match=reason):
        copy.ols(formula)


def test_a_separated_outcome_and_a_repeated_predictor_are_refused():
    x = np.arange(500.0)
    table = pa.table({"x": x, "twice": 2 * x, "high": x > 250})
    _, copy = copy_at(table, dict.fromkeys(table.column_names, "keep"), {})
    with pytest.raises(NoValidAnswer, match="does not converge"):
        copy.logit("high ~ x")
    with pytest.raises(NoValidAnswer, match="cannot be told apart"):
        copy.logit("high ~ x + twice")


def test_a_group_that_replacement_swamps_is_left_out_with_a_note():
    table = patients(3000).select(["pressure"])
    table = table.append_column("kind", pa.array(np.where(np.arange(3000) < 30, "rare", "usual")))
    _, copy = copy_at(table, {"pressure": "keep", "kind": "category"}, {"replace": 0.25})
    estimates = copy.mean("pressure", "kind")
    assert [term.name for term in estimates.terms] == ["kind=usual"]
    assert "'rare' are left out" in estimates.notes[0]


def test_a_pair_that_was_never_counted_is_refused(releases):
    copy, manifest = releases["public"]
    (facts,) = manifest.synthetic
    kept = tuple(m for m in facts.marginals if {a.column for a in m.axes} != {"age", "ill"})
    narrower = ReleasedCopy(copy, replace(manifest, synthetic=(replace(facts, marginals=kept),)))
    with pytest.raises(NoValidAnswer, match=r"never counted together.* with 'city', 'income'"):
        narrower.logit("ill ~ smoker + age")


def test_two_cohorts_are_analysed_as_one_table(releases):
    copy, manifest = releases["public"]
    twice = replace(manifest, rows=2 * manifest.rows, synthetic=manifest.synthetic * 2)
    one, two = (
        ReleasedCopy(*given).table("smoker", "ill").terms[0]
        for given in ((copy, manifest), (pa.concat_tables([copy, copy]), twice))
    )
    assert two.estimate == pytest.approx(one.estimate)
    assert two.high - two.low == pytest.approx((one.high - one.low) / 2**0.5, rel=0.01)


def test_a_changed_copy_or_an_old_manifest_is_refused(releases, tmp_path):
    copy, manifest = releases["partner"]
    with pytest.raises(InvalidInput, match="whole copy"):
        ReleasedCopy(copy[:100], manifest)
    with pytest.raises(InvalidInput, match="does not list"):
        ReleasedCopy(copy.to_pandas().replace("yes", "Y"), manifest).table("smoker", "ill")
    old = {key: asdict(manifest)[key] for key in ("table", "level", "rows", "columns", "notes")}
    with pytest.raises(InvalidInput, match=r"0\.1\.0.*fetch the copy again"):
        ReleasedCopy(copy, old)
    with pytest.raises(NotFound, match="manifest"):
        ReleasedCopy.read(tmp_path / "copy.csv")
