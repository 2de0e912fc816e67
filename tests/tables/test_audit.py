import json
import subprocess
import sys
from dataclasses import asdict

import numpy as np
import pyarrow as pa
import pytest
from pydantic import TypeAdapter

from tests.support.audits import audit_of
from tests.support.ladders import fewest_people
from tests.support.tables import LEVELS, ROLES, matrix, people, release_of
from trustveil.formats.options import ReadOptions
from trustveil.formats.tables import read_table
from trustveil.tables.audit import LevelCopy, TableAudit, audit_copies
from trustveil.tables.audit.attacks import MOST_COLUMNS

NOISES = {"a": {"noise": 0.25}, "b": {"noise": 0.5}, "c": {"noise": 1.0}}
ONE = {"public": {"noise": 1.0}}


def by_column(row, figure):
    return {column.column: getattr(column, figure) for column in row.columns}


def spiky(rng, rows):
    return np.where(rng.random(rows) < 0.05, rng.normal(2000, 300, rows), 0).round()


def audit_given(truth, copies, roles, persons=None):
    """For copies that no release would make."""
    levels = [LevelCopy(str(at), 1.0, 1, 0.0, 0.0, pa.table(c)) for at, c in enumerate(copies)]
    persons = None if persons is None else pa.chunked_array([persons])
    return audit_copies(pa.table(truth), levels, roles, persons, None, np.random.default_rng(0))


@pytest.fixture(scope="module")
def gaussian():
    values = np.random.default_rng(0).normal(size=(8000, 3)) @ np.triu(np.ones((3, 3)))
    return dict(zip("xyz", values.T, strict=True))


@pytest.mark.parametrize("scale", ["linear", "rank"])
def test_pooling_gains_nothing_and_independent_noise_gives_what_theory_says(gaussian, scale):
    audit = audit_of(release_of(gaussian, "numeric", levels=NOISES, scale=scale))
    assert [row.level for row in audit.rows] == [*NOISES, "pooled"]
    alone, independent = [1 / 5, 1 / 3, 1 / 2, 1 / 5], [1 / 8, 1 / 4, 1 / 2, 1 / 8]
    for row, promised, control in zip(audit.rows, alone, independent, strict=True):
        assert row.promised_error == pytest.approx(promised)
        assert [row.linear_error, row.aware_error] == pytest.approx([promised] * 2, rel=0.07)
        assert row.independent_linear_error == pytest.approx(control, rel=0.07)
        assert row.independent_aware_error == pytest.approx(control, rel=0.07)
    assert not audit.notes


def test_copies_that_are_not_nested_are_caught(gaussian):
    audit = audit_of(release_of(gaussian, "numeric", levels=NOISES), nested=False)
    assert audit.rows[-1].linear_error == pytest.approx(1 / 8, rel=0.07)
    assert ["'pooled'" in note for note in audit.notes] == [True]


def test_noise_that_ignores_a_relation_between_columns_is_filtered():
    rng = np.random.default_rng(0)
    truth = dict.fromkeys("wxyz", rng.normal(size=4000))
    copy = {name: values + rng.normal(size=4000) for name, values in truth.items()}
    row = audit_given(truth, [copy], dict.fromkeys(truth, "numeric")).rows[0]
    assert row.linear_error == pytest.approx(1 / 5, rel=0.1)


def test_a_skewed_column_is_read_on_the_linear_scale_and_not_on_the_rank_scale():
    table = {"loss": spiky(np.random.default_rng(0), 8000)}
    linear, ranked = (
        audit_of(release_of(table, "numeric", levels=ONE, scale=scale))
        for scale in ("linear", "rank")
    )
    assert linear.rows[0].linear_error == pytest.approx(0.5, abs=0.05)
    assert linear.rows[0].aware_error < 0.15 < 0.5 < ranked.rows[0].aware_error
    assert "'loss'" in linear.notes[0] and not ranked.notes


def test_a_kept_column_that_gives_a_number_away_is_found(gaussian):
    rng = np.random.default_rng(1)
    roles, x = {"x": "numeric", "other": "keep"}, gaussian["x"]
    telling, idle = (
        audit_of(release_of({"x": x, "other": other}, roles, levels=ONE))
        for other in (np.exp(x), rng.permutation(x))
    )
    assert telling.rows[0].informed_error < 0.1 < 0.45 < idle.rows[0].informed_error
    assert "not numeric" in telling.notes[0] and not idle.notes


@pytest.mark.parametrize("rows", [100, 2000])
def test_attackers_learn_nothing_from_copies_of_other_data(rows):
    rng = np.random.default_rng(rows)

    def table():
        return {f"c{at}": rng.normal(size=rows) for at in range(20)} | {"id": np.arange(rows)}

    roles = dict.fromkeys(table(), "numeric") | {"id": "keep"}
    pooled = audit_given(table(), [table() for _ in range(5)], roles).rows[-1]
    assert 0.9 < pooled.informed_error <= pooled.aware_error <= pooled.linear_error <= 1


def test_an_attacker_is_not_taught_the_person_it_is_scored_on():
    rng = np.random.default_rng(0)
    person = np.arange(3000) // 20
    truth = {"x": rng.normal(size=150)[person], "tag": person.astype(str)}
    copy, roles = truth | {"x": rng.normal(size=3000)}, {"x": "numeric", "tag": "keep"}
    assert audit_given(truth, [copy], roles, person).rows[0].informed_error > 0.9
    assert audit_given(truth, [copy], roles).rows[0].informed_error < 0.2


def test_categories_are_guessed_as_theory_says_and_better_only_from_independent_copies():
    table = {"c": np.random.default_rng(0).choice(list("abcdefgh"), 8000)}
    levels = {str(rate): {"replace": rate} for rate in (0.5, 0.52, 0.54, 1.0)}
    audit = audit_of(release_of(table, "category", levels=levels))
    best, *_, blind, pooled = audit.rows
    assert best.guessed == pytest.approx(0.5 + 0.5 / 8, abs=0.02)
    assert blind.guessed == audit.guessed_without_copy == pytest.approx(1 / 8, abs=0.02)
    assert pooled.guessed == pytest.approx(best.guessed, abs=0.01)
    assert pooled.independent_guessed > best.guessed + 0.08


def test_copies_that_are_anonymous_alone_but_not_joined_are_caught():
    row = np.arange(25)
    copies = [{"q": (row // 5).astype(str)}, {"q": (row % 5).astype(str)}]
    audit = audit_given({"q": row}, copies, {"q": "quasi"})
    assert [each.smallest_class for each in audit.rows] == [5, 5, 1]


@pytest.mark.parametrize("seed", range(4))
def test_classes_are_counted_in_people_and_with_kept_columns(seed):
    rng = np.random.default_rng(seed)
    table = people(seed, 600).set_column(0, "name", [rng.integers(200, size=600).astype(str)])
    table = table.set_column(6, "row", [pa.array(rng.choice(["m", None], 600))])
    release = release_of(table, ROLES, seed, levels=LEVELS, person="name")
    audit = audit_of(release)
    copies = [release.copy(level, rng) for level in release.policy.levels.values()]

    def fewest(held, names):
        return fewest_people([copy.select(names) for copy in held], release.people().to_pylist())

    for row, held in zip(audit.rows, [*([copy] for copy in copies), copies], strict=True):
        assert row.smallest_class == fewest(held, ["age", "city"]) >= 5
        assert row.smallest_class_with_kept == fewest(held, ["age", "city", "row"])
    assert audit.rows[-1].loss == audit.rows[0].loss < audit.rows[2].loss


def test_classes_over_more_combinations_than_an_integer_holds():
    table = {"first": np.arange(512) // 256} | {str(at): np.arange(512) % 256 for at in range(9)}
    assert audit_given(table, [table], dict.fromkeys(table, "quasi")).rows[0].smallest_class == 1


@pytest.mark.parametrize("scale", ["linear", "rank"])
@pytest.mark.parametrize("rows", [3, 7, 100])
def test_small_tables_with_gaps_and_constants_give_plain_numbers(rows, scale):
    rng = np.random.default_rng(rows)
    numbers = {
        "full": rng.normal(size=rows) * 1e90,
        "sparse": pa.array(rng.normal(size=rows), mask=np.arange(rows) >= 3),
        "constant": np.full(rows, 0.1),
        "empty": pa.nulls(rows, pa.float64()),
    }
    categories = {"same": ["a"] * rows, "none": pa.nulls(rows, pa.string())}
    roles = dict.fromkeys(numbers, "numeric") | dict.fromkeys(categories, "category")
    levels = {"exact": {"noise": 0.0, "replace": 0.0}, "blind": {"noise": 1e6, "replace": 1.0}}
    audit = audit_of(release_of(numbers | categories, roles, levels=levels, scale=scale))
    sent = json.dumps(asdict(audit), allow_nan=False)
    assert TypeAdapter(TableAudit).validate_json(sent) == audit
    assert by_column(audit.rows[0], "linear_error")["full"] < 1e-3
    assert all(0 <= row.aware_error <= 1 and row.guessed == 1 for row in audit.rows)
    assert any("'constant', 'empty'" in note for note in audit.notes)
    assert any(f"only {rows} rows" in note for note in audit.notes)


def test_a_wide_table_is_sampled_and_its_most_skewed_column_is_among_those_attacked():
    rng = np.random.default_rng(0)
    table = {f"c{at}": rng.normal(size=2000) for at in range(100)} | {"c50": spiky(rng, 2000)}
    audit = audit_of(release_of(table, "numeric", levels=ONE, scale="linear"))
    errors = by_column(audit.rows[0], "aware_error")
    assert len(errors) == MOST_COLUMNS and errors["c50"] < 0.2
    assert f"{MOST_COLUMNS} of the 100" in audit.notes[-1]


def test_tables_show_only_the_figures_that_apply():
    audit = audit_of(release_of(people(0).select(["age"]), "quasi", levels={"figure": {"k": 5}}))
    assert audit.to_table().column_names == ["level", "smallest_class", "loss"]
    summary = audit.to_summary()
    assert summary.column_names == ["figure", "figure", "pooled"]
    assert summary.column(2).to_pylist() == matrix(audit.to_table()[1:])[0, 1:].tolist()


def test_a_client_can_import_the_records_without_scipy():
    code = "import sys, trustveil.tables.audit; sys.exit('scipy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_on_adult_only_the_rank_scale_keeps_its_promise(data_dir):
    table = read_table(data_dir / "adult" / "adult.data", ReadOptions(header=False))
    names = ["age", "weight", "education", "gain", "loss", "hours"]
    table = table.select([0, 2, 4, 10, 11, 12]).rename_columns(names)
    linear, ranked = (
        by_column(
            audit_of(release_of(table, "numeric", levels=ONE, scale=s)).rows[0], "aware_error"
        )
        for s in ("linear", "rank")
    )
    assert max(linear["gain"], linear["loss"]) < 0.15
    assert min(ranked.values()) > 0.48


def test_columns_that_the_informed_attacker_passes_over_are_named():
    rng = np.random.default_rng(0)
    table = {f"q{at}": rng.integers(3, size=200) for at in range(MOST_COLUMNS + 2)}
    roles = dict.fromkeys(table, "category") | {"pay": "numeric"}
    levels = {"one": {"noise": 1.0, "replace": 0.5}}
    audit = audit_of(release_of(table | {"pay": rng.normal(size=200)}, roles, levels=levels))
    assert f"'q{MOST_COLUMNS}', 'q{MOST_COLUMNS + 1}' give away" in audit.notes[-1]


def test_columns_that_a_level_does_not_get_tell_its_attacker_nothing():
    limited = {
        name: {"role": ROLES[name], "levels": ["trusted"]}
        for name in ("income", "diagnosis", "city", "row")
    }
    audit = audit_of(release_of(people(1, 2000), ROLES | limited, levels=LEVELS))
    trusted, partner = ({one.column: one for one in row.columns} for row in audit.rows[:2])
    assert trusted["diagnosis"].guessed > 0.85 > partner["diagnosis"].guessed
    assert trusted["income"].aware_error < 0.5 < partner["income"].aware_error
    assert audit.rows[0].smallest_class_with_kept == 1 < audit.rows[1].smallest_class_with_kept
