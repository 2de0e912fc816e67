"""Each statement that a manifest makes, checked on the copy that it describes."""

from collections import Counter
from dataclasses import fields, replace

import numpy as np
import pyarrow as pa
import pytest
from pydantic import TypeAdapter
from scipy.spatial.distance import pdist

from tests.support.environments import ROOT
from tests.support.ladders import JOBS, covers
from tests.support.tables import ROLES, appended, matrix, people, release_of, smallest_class
from trustveil.tables.cells import eligible_rows
from trustveil.tables.codebook import codebook
from trustveil.tables.levels import Level
from trustveil.tables.manifest import manifest
from trustveil.tables.manifest_fields import ColumnNote, Manifest, Replacement
from trustveil.tables.policy import Policy
from trustveil.tables.release import prepare

LEVEL = Level(noise=1, k=7, replace=0.4)
ROWS = 40_000


def described(release, level=LEVEL):
    told = manifest("t", release, "x", level)
    return told, {column.name: column for column in told.columns}


def gap(table, name, by):
    values, groups = table[name].to_numpy(), table[by].to_numpy()
    return values[groups].mean() - values[~groups].mean()


def test_it_lists_the_columns_and_rows_of_the_copy_and_survives_json(rng):
    levels = {"near": {"noise": 0.5, "k": 5, "replace": 0.1}}
    roles = ROLES | {"income": {"role": "numeric", "levels": "near"}}
    release = appended(release_of(people(0), roles, levels=levels), people(1, 6), rng)
    for level, rows, columns in ((Level(**levels["near"]), 406, 6), (LEVEL, 400, 5)):
        copy, (told, _) = release.copy(level, rng), described(release, level)
        assert [column.name for column in told.columns] == copy.column_names
        assert (told.rows, len(told.columns)) == (rows, columns) == copy.shape
        adapter = TypeAdapter(Manifest)
        assert adapter.validate_json(text := adapter.dump_json(told)) == told
    assert b"income" not in text and b"person-" not in text


@pytest.mark.rule("R10")
def test_one_person_s_extreme_number_and_own_value_change_nothing_in_it():
    def told(pay, illness):
        pays, illnesses = [*range(30_000, 31_999), pay], ["flu", "none"] * 999 + ["odd", illness]
        roles = {"pay": "numeric", "c": "category"}
        return described(release_of({"pay": pays, "c": illnesses}, roles))[0]

    assert told(31_000, "pox") == told(5_000_000, "bitten by a swan")


def test_labels_are_as_it_says(rng):
    table = pa.table(
        {
            "age": rng.integers(18, 90, 900),
            "size": rng.normal(size=900),
            "born": rng.integers(9000, size=900).astype("datetime64[D]"),
            "job": [*(f"job {n}" for n in rng.integers(13, size=899)), "job 13"],
        }
    )
    roles = dict.fromkeys(table.column_names, "quasi") | {
        "job": {"role": "quasi", "hierarchy": "f"}
    }
    policy = Policy.parse({"columns": roles}, "policy")
    release = prepare(eligible_rows(table, policy, True), policy, {"job": JOBS}, rng)
    copy, (_, columns) = release.copy(LEVEL, rng), described(release)
    assert "at least 10 rows" in columns["age"].treatment
    assert smallest_class([copy], table.column_names) >= 10
    kinds = [(column.labels, column.range_ends) for column in columns.values()]
    assert kinds[:3] == [("ranges", "closed"), ("ranges", "half-open"), ("dates", "closed")]
    for name in table.column_names:
        pairs = zip(copy[name].to_pylist(), release.truth()[name].to_pylist(), strict=True)
        assert all(covers(name, *pair) for pair in pairs)
    assert columns["job"].covers["trade 1"] == ("job 3", "job 4", "job 5")
    assert columns["job"].covers["trade 4"] == ("job 12",)
    assert release.grids == {"job": JOBS}


def test_replacements_have_the_declared_chances_and_its_formula_gives_true_shares(rng):
    code = rng.choice(6, ROWS, p=[0.5, 0.2, 0.2, 0.098, 0.001, 0.001])
    release = release_of(
        {"code": code.astype(str), "kind": np.where(code, "ill", "well")}, "category"
    )
    level = Level(k=100, replace=0.4)
    copy, (told, columns) = release.copy(level, rng), described(release, level)
    (declared,) = told.replacements
    shown, true = (
        Counter(zip(*t.to_pydict().values(), strict=True)) for t in (copy, release.truth())
    )
    true["*", "ill"] = true.pop(("4", "ill")) + true.pop(("5", "ill"))
    assert set(declared.values) == set(shown) and declared.columns == ("code", "kind")
    for values, chance in zip(declared.values, declared.chances, strict=True):
        estimate = (shown[values] / ROWS - declared.rate * chance) / (1 - declared.rate)
        assert estimate == pytest.approx(true[values] / ROWS, abs=0.012)
    assert "(share - 0.4 x its chance) / 0.6" in columns["code"].correction
    assert "under 100 people" in columns["code"].treatment
    assert "under" not in columns["kind"].treatment


def test_emptiness_has_the_declared_chances(rng):
    empty = rng.random(ROWS) < 0.3
    masks = {"a": empty, "b": empty | (rng.random(ROWS) < 0.05), "c": np.zeros(ROWS, bool)}
    release = release_of(
        {n: pa.array(rng.normal(size=ROWS), mask=m) for n, m in masks.items()}, "numeric"
    )
    copy, (told, columns) = release.copy(LEVEL, rng), described(release)
    (declared,) = told.emptiness
    assert declared.columns == ("a", "b") and "empty" not in columns["c"].treatment
    for at, name in enumerate(declared.columns):
        drawn = np.array(declared.values)[:, at] == "empty"
        emptied = declared.rate * np.array(declared.chances)[drawn].sum()
        shown, true = (table[name].is_null().to_numpy() for table in (copy, release.truth()))
        rates = [shown[~true].mean(), 1 - shown[true].mean()]
        assert rates == pytest.approx([emptied, declared.rate - emptied], abs=0.015)


def test_on_the_rank_scale_differences_shrink_as_it_says(rng):
    group = rng.random(ROWS) < 0.5
    bell = rng.normal(size=ROWS) + 0.5 * group
    table = {
        "bell": bell,
        "skewed": np.exp(rng.normal(size=ROWS) + group),
        "kept": group,
        "c": group,
    }
    release = release_of(
        table, {"bell": "numeric", "skewed": "numeric", "kept": "keep", "c": "category"}
    )
    copy, truth, (_, columns) = release.copy(LEVEL, rng), release.truth(), described(release)
    assert "shrink to 0.71" in columns["bell"].correction
    shrunk = {
        (n, by): gap(copy, n, by) / gap(truth, n, by)
        for n in list(table)[:2]
        for by in ("kept", "c")
    }
    assert shrunk["bell", "kept"] == pytest.approx(0.71, abs=0.04)
    assert shrunk["skewed", "kept"] < 0.75
    assert shrunk["bell", "c"] == pytest.approx(0.71 * 0.6, abs=0.05)


def test_on_the_linear_scale_the_noise_is_as_it_says(rng):
    a = rng.normal(100, 20, ROWS).round(1)
    table = {"a": a, "b": (a + rng.normal(0, 20, ROWS)).round(), "c": a > 100}
    roles = {"a": "numeric", "b": {"role": "numeric", "bounds": [50, 150]}, "c": "category"}
    release = release_of(table, roles, scale="linear")
    copy, truth, (told, columns) = release.copy(LEVEL, rng), release.truth(), described(release)
    noise = matrix(copy, "ab") - matrix(truth, "ab").clip([-np.inf, 50], [np.inf, 150])
    assert noise.mean(axis=0) == pytest.approx(0, abs=0.4)
    assert noise.std(axis=0) == pytest.approx([columns[n].deviation for n in "ab"], rel=0.02)
    assert np.corrcoef(noise.T) == pytest.approx(np.array(told.correlation), abs=0.02)
    assert "variance 2 times" in columns["a"].correction
    assert copy["a"].to_numpy().var() == pytest.approx(2 * a.var(), rel=0.03)
    assert gap(copy, "a", "c") / gap(truth, "a", "c") == pytest.approx(0.6, abs=0.03)
    assert [columns[name].step for name in "ab"] == [0.1, 1] and copy["b"].type == pa.int64()


def test_rotated_distances_grow_as_it_says(rng):
    release = release_of(
        {n: rng.normal(size=1500) for n in "abc"}, "numeric", scale="linear", rotate=True
    )
    told, columns = described(release)
    assert columns["a"].scale == "rotated" and "2 times as large" in columns["a"].correction
    shown, true = (
        np.mean(pdist(matrix(t)) ** 2) for t in (release.copy(LEVEL, rng), release.truth())
    )
    assert shown / true == pytest.approx(2, rel=0.1) and not told.correlation


def test_it_says_how_many_rows_a_person_has_and_what_classes_meet():
    table = people(0).set_column(0, "name", pa.array(np.arange(400) // 4))
    told, _ = described(release_of(table, person="name"), Level(k=5, l=2, t=0.3))
    assert told.rows_per_person == 4
    assert "at least 2 values of each of 'diagnosis'" in told.notes[2]
    assert "within 0.3" in told.notes[3]


def test_the_codebook_has_every_column_and_keeps_names_as_text():
    hostile = "<b>pay</b> | *all*\n[x](y)"
    table, roles = people(0).rename_columns({"income": hostile}), ROLES | {hostile: "numeric"}
    del roles["income"]
    told, _ = described(release_of(table, roles))
    page = codebook(told)
    assert r"| \<b\>pay\</b\> \| \*all\* \[x\](y) | numeric | Gaussian noise" in page
    assert "| diagnosis | 0.4 | flu (0.25); gout (0.25); none (0.25); empty (0.25) |" in page
    assert "| weight | 0.5 | empty (0.5); filled (0.5) |" in page
    assert "synthetic" in codebook(replace(told, level=Level(epsilon=1).named("public")))


def test_the_reference_page_names_every_field():
    page = (ROOT / "docs/reference/manifest.md").read_text()
    names = {field.name for kind in (Manifest, ColumnNote, Replacement) for field in fields(kind)}
    assert [name for name in names if f"`{name}`" not in page] == []


@pytest.mark.rule("R10")
def test_it_gives_no_deviation_from_which_an_outlier_could_be_worked_out():
    release = release_of({"x": [0] * 1999 + [123_456]}, "numeric", scale="linear")
    assert described(release)[1]["x"].deviation is None


def test_a_weight_s_noise_and_zeros_are_as_it_says(rng):
    release = release_of({"w": rng.lognormal(9, 0.5, ROWS) * (rng.random(ROWS) < 0.9)}, "weight")
    true, shown = (table["w"].to_numpy() for table in (release.truth(), release.copy(LEVEL, rng)))
    treatment, both = described(release)[1]["w"].treatment, shown > 0
    assert "has 1 times the variance" in treatment and "probability 0.25" in treatment
    assert np.log(shown[both] / true[both]).var() == pytest.approx(0.25, rel=0.05)
    assert both[true > 0].mean() == pytest.approx(0.75, abs=0.01)
    assert np.mean(shown[true > 0] / true[true > 0]) == pytest.approx(1, abs=0.02)


def test_it_calls_a_column_unchanged_only_if_it_is(rng):
    roles = ROLES | {"age": {"role": "quasi", "bands": 5}}
    release = release_of(people(0), roles)
    copy, truth, (_, columns) = (
        release.copy(Level(), rng),
        release.truth(),
        described(release, Level()),
    )
    unchanged = [name for name, column in columns.items() if column.treatment == "unchanged"]
    assert unchanged == ["city", "diagnosis", "row"]
    assert copy.select(unchanged).to_pydict() == truth.select(unchanged).to_pydict()
