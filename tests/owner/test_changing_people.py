"""Extracts in which people's ids, spellings and numbers of rows change under a released table."""

import shutil
import tomllib
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest

from tests.owner.extracts import COLUMNS, KEYED, LEVELS, edited, patients
from tests.owner.in_process import Owner
from trustveil.client.table_files import load_rows
from trustveil.errors import InvalidInput
from trustveil.formats.options import AS_FOUND
from trustveil.tables.drafting.draft import draft
from trustveil.tables.policy import Policy

WITH_PUBLIC = KEYED | {"levels": LEVELS | {"public": {"epsilon": 1}}}
BY_PERSON = {"key": "visit", "person": "id", "columns": COLUMNS | {"visit": "identifier"}}
BY_PERSON["levels"] = LEVELS


def visits(people, times):
    rows = pa.concat_tables([people] * times)
    return rows.append_column("visit", [[f"v{number}" for number in range(len(rows))]])


def released(owner, rows, policy, level="trusted"):
    owner.add(rows, policy)
    owner.grant("ann", level)
    return owner.fetch("ann")


def stored_incomes(owner):
    view = owner.state.view("t")
    return set(view.release.truth()["income"].to_numpy()[view.present()])


@pytest.mark.rule("R20")
def test_an_erasure_finds_rows_that_were_merged_into_the_person(owner):
    people = patients(0, 200)
    released(owner, rows := visits(people, 2), BY_PERSON)
    assert "another id are dropped: 2" in str(owner.refresh(edited(rows, 2, id="id-1")).notes)
    owner.erase("id-1")
    assert not stored_incomes(owner) & set(people["income"][1:3].to_pylist())


@pytest.mark.rule("R9", "R20")
def test_a_row_whose_key_changed_gets_no_second_draw(owner):
    released(owner, first := patients(0, 400), KEYED)
    extract = pa.concat_tables([edited(first, 3, id="corrected"), patients(400, 600)])
    assert [owner.refresh(extract).added for _ in range(2)] == [200, 0]
    assert 3 not in [row["row"] for row in owner.read("ann")]


def test_a_level_granted_after_an_erasure_loses_only_part_of_a_large_class(owner):
    released(owner, patients(0, 2000, ages=1, cities=("Oslo", "Lyon")), KEYED)
    owner.erase(*(f"id-{row}" for row in range(6)))
    owner.grant("bob", k=10, noise=0.5, replace=0.2)
    assert len(owner.read("bob")) > 1700


@pytest.mark.rule("R10")
def test_no_figure_in_a_manifest_tells_of_one_frequent_visitor(owner):
    people = patients(0, 300)
    rows = visits(pa.concat_tables([people, people.take([5] * 100)]), 1)
    assert released(owner, rows, BY_PERSON)[0].rows_per_person == 1


@pytest.mark.rule("R10")
def test_later_rows_never_take_one_persons_spelling(owner):
    released(owner, edited(patients(0, 300), 0, diagnosis="FLU"), KEYED)
    later = patients(300, 600)
    titled = [value.title() for value in later["diagnosis"].to_pylist()]
    owner.append(later.set_column(4, "diagnosis", [titled]))
    assert Counter(row["diagnosis"] for row in owner.read("ann")[300:])["flu"] > 60


@pytest.mark.rule("R10")
def test_a_repeated_value_is_drawn_once_although_its_dependent_column_varies(owner):
    rows, rng = visits(patients(0, 500), 6), np.random.default_rng(0)
    drugs = [f"{value}-{rng.integers(5)}" for value in rows["diagnosis"].to_pylist()]
    policy = BY_PERSON | {"columns": BY_PERSON["columns"] | {"drug": "category"}}
    _, copy = released(owner, rows.append_column("drug", [drugs]), policy, "partner")
    seen = copy.group_by("row").aggregate([(c, "count_distinct") for c in ("diagnosis", "drug")])
    assert set(seen["diagnosis_count_distinct"].to_pylist()) == {1}
    # Rows that were replaced must vary as true ones do, or variety would mark the truth.
    assert np.mean(seen["drug_count_distinct"].to_numpy() == 1) < 0.05


@pytest.mark.rule("R10")
def test_a_draft_counts_people_before_anyone_has_a_second_visit():
    people = patients(0, 200).drop_columns("row").rename_columns({"id": "patient_id"})
    rows = people.add_column(0, "visit_id", [[f"v{number}" for number in range(200)]])
    policy = tomllib.loads(draft(rows, {}, {}))
    assert (policy["key"], policy["person"]) == ("visit_id", "patient_id")


@pytest.mark.rule("R7")
@pytest.mark.parametrize("usual", ["41", "3/14/1961"])
def test_one_odd_cell_cannot_change_how_a_synthesised_column_is_read(tmp_path, usual):
    policy = Policy.parse({"columns": {"x": "quasi"}, "levels": {"public": {"epsilon": 1}}}, "")
    (tmp_path / "x.csv").write_text("\n".join(["x", *[usual, "NA"] * 50, "unheard", usual]))
    with pytest.raises(InvalidInput, match=r"line 102.*unheard"):
        load_rows(tmp_path / "x.csv", policy, AS_FOUND)


@pytest.mark.rule("R7")
def test_an_erasure_changes_nothing_that_the_public_sees(owner):
    manifest, copy = released(owner, patients(0, 3000), WITH_PUBLIC, "public")
    owner.erase("id-7")
    assert owner.fetch("ann") == (manifest, copy)


@pytest.mark.rule("R8", "R12")
def test_a_restore_keeps_the_measurements_that_its_backup_held(owner, tmp_path_factory):
    owner.add(patients(0, 3000), WITH_PUBLIC)
    owner.grant("ann", "public")
    backup = shutil.copytree(owner.folder, tmp_path_factory.mktemp("backup") / "owner")
    _, copy = owner.fetch("ann")
    owner.erase("id-7")
    restored = Owner(backup)
    restored.ingestion._reapply("t", [owner.state.store.erased_people("t").tobytes()])
    assert restored.fetch("ann")[1] == copy


def test_a_table_that_began_too_small_for_a_level_gets_it_once_it_has_grown(owner):
    owner.add(patients(0, 300), WITH_PUBLIC)
    owner.grant("ann", epsilon=10)
    owner.fetch("ann")
    with pytest.raises(InvalidInput):
        owner.grant("bob", "public")
    owner.append(patients(300, 9000))
    owner.grant("bob", "public")
    assert len(owner.read("bob")) > 8000
