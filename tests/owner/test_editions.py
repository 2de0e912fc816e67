"""Append, refresh and erase: what each does to the copies, the store and the ledger."""

import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from tests.owner.extracts import COLUMNS, KEYED, by_row, edited, patients, without
from trustveil.errors import Conflict, InvalidInput, NotFound, NotReady, StorageFault
from trustveil.owner.inspection import preview
from trustveil.storage.blobs import BlobStore
from trustveil.tables.drafting.draft import draft
from trustveil.tables.summaries import Holding

OPEN_FILES = Path("/proc/self/fd")
FIRST = patients(0, 400)
NO_QUASI = {name: role for name, role in COLUMNS.items() if role != "quasi"}


@pytest.fixture
def fetched(owner):
    """The first edition, as ann (k = 5) and bob (k = 20) have fetched it."""
    owner.add(FIRST, KEYED)
    owner.grant("ann", "trusted")
    owner.grant("bob", "partner")
    return {name: by_row(owner.read(name)) for name in ("ann", "bob")}


def is_part_of(copy, earlier):
    return all(earlier[row] == cells for row, cells in copy.items())


@pytest.mark.rule("R20", "R11")
def test_an_erasure_costs_what_its_dry_run_said_and_is_in_the_ledger(owner, fetched):
    entries = len(owner.ledger())
    forecast = owner.erase("id-7", "id-8", dry_run=True)
    assert by_row(owner.read("ann")) == fetched["ann"]
    assert [entry.event for entry in owner.ledger()[entries:]] == ["release"]
    report = owner.erase("id-7", "id-8")
    assert (report.levels, report.removed, report.edition) == (forecast.levels, 2, 2)
    assert report.earlier_holders == (Holding("ann", "trusted", 1), Holding("bob", "partner", 1))
    recorded = [(entry.event, entry.recipient) for entry in owner.ledger()[-3:]]
    assert recorded == [("erase", ""), ("outdated", "ann"), ("outdated", "bob")]
    assert "id-7" not in str(owner.ledger())
    for name, cost, k in zip(fetched, report.levels, (5, 20), strict=True):
        manifest, copy = owner.fetch(name)
        copy = by_row(copy.to_pylist())
        assert is_part_of(copy, fetched[name]) and not {7, 8} & copy.keys()
        assert len(copy) == cost.rows_after == 398 - cost.bystanders <= 400 - k
        assert (manifest.edition, manifest.missing_rows) == (2, 400 - len(copy))


def test_an_erased_person_is_gone_from_the_store_and_stays_out(owner):
    rows = edited(FIRST, 7, city="Zzyzx", income=31234.56, diagnosis="kuru")
    marks = [b"Zzyzx", b"kuru", np.float64(31234.56).tobytes()]
    owner.add(rows, KEYED)
    owner.grant("ann", "trusted")
    owner.read("ann")
    assert all(mark in owner.stored_bytes() for mark in marks)
    owner.erase("id-7")
    assert owner.erase("id-7").removed == 0
    assert owner.refresh(rows).skipped == 1
    assert "erased, and not stored: 1" in owner.append(rows[7:8]).notes[-1]
    assert not any(mark in owner.stored_bytes() for mark in [*marks, b"id-7"])
    owner.grant("late", noise=0.1, k=2, replace=0.05)
    assert 7 not in by_row(owner.read("late"))


def test_a_dropped_label_is_not_left_in_a_columns_dictionary(owner, fetched):
    owner.erase(*(f"id-{row}" for row in range(0, 400, 10)))
    for column in owner.fetch("ann")[1].select(["age", "city"]).columns:
        for chunk in column.chunks:
            assert set(chunk.dictionary.to_pylist()) <= set(chunk.to_pylist())


def test_rows_that_nobody_has_fetched_cost_no_other_row(owner):
    owner.add(FIRST, KEYED)
    owner.grant("bob", "partner")
    assert [cost.rows_after for cost in owner.erase("id-1").levels] == [399, 399]
    report = owner.refresh(edited(without(FIRST, [2]), 3, row=1003))
    assert (report.changed, report.removed, report.skipped) == (1, 1, 1)
    assert by_row(owner.read("bob")).keys() == {0, 1003, *range(4, 400)}
    owner.append(patients(400, 460))
    assert [cost.bystanders for cost in owner.erase("id-410").levels] == [0, 0]
    assert len(owner.read("bob")) == 398 + 59


def test_rows_that_left_before_anyone_fetched_them_may_come_back(owner):
    owner.add(FIRST, KEYED)
    assert owner.refresh(FIRST[:300]).removed == 100
    report = owner.refresh(FIRST)
    assert (report.added, report.levels[0].rows_after) == (100, 400)


def test_everyone_can_be_erased_and_the_table_go_on(owner):
    owner.add(FIRST, KEYED)
    owner.grant("bob", "partner")
    owner.erase(*FIRST["id"].to_pylist())
    assert owner.read("bob") == []
    assert not any(
        income.tobytes() in owner.stored_bytes() for income in FIRST["income"].to_numpy()[:20]
    )
    owner.append(later := patients(400, 800))
    incomes = owner.fetch("bob")[1]["income"]
    assert np.isclose(np.median(incomes), np.median(later["income"]), rtol=0.1)


@pytest.mark.rule("R20")
@pytest.mark.parametrize("columns", [COLUMNS, NO_QUASI], ids=["one class", "no quasi"])
def test_a_large_class_loses_only_a_part_of_itself(owner, columns):
    rows = patients(0, 2000, ages=1, cities=("Oslo",)).select(list(columns))
    owner.add(rows, KEYED | {"columns": columns})
    owner.grant("bob", "partner")
    owner.read("bob")
    lost = [cost.bystanders + 1 for cost in owner.erase("id-7").levels]
    assert 5 <= lost[0] <= lost[1] and 20 <= lost[1] <= 250


@pytest.mark.rule("R20", "R9")
def test_a_refresh_finds_what_was_added_changed_and_removed(owner, fetched):
    extract = pa.concat_tables([edited(without(FIRST, [5]), 9, income=1.5), patients(400, 450)])
    report = owner.refresh(extract.take(np.arange(len(extract))[::-1]))
    assert (report.added, report.changed, report.removed) == (50, 1, 1)
    assert "1 of 'income'" in report.notes[-1]
    manifest, copy = owner.fetch("ann")
    copy = by_row(copy.to_pylist())
    old = {row: cells for row, cells in copy.items() if row < 400}
    assert is_part_of(old, fetched["ann"]) and 5 not in copy and len(copy) == len(old) + 50
    assert any("corrected" in note for note in manifest.notes)
    again = owner.refresh(pa.concat_tables([extract, FIRST[5:6]]), drop_changed=True)
    assert (again.added, again.removed, again.skipped) == (0, 0, 1)
    assert not {5, 9} & by_row(owner.read("ann")).keys()


def test_a_corrected_visit_is_not_taken_for_a_new_one(owner):
    visits = FIRST.set_column(0, "id", pa.array([f"p{row // 4}" for row in range(400)]))
    owner.add(visits, KEYED | {"person": "id"})
    owner.grant("ann", "trusted")
    owner.read("ann")
    later = patients(400, 500).set_column(0, "id", pa.array([f"p{row}" for row in range(100)]))
    report = owner.refresh(pa.concat_tables([later, edited(visits, 6, income=1.5)]))
    assert (report.added, report.changed, report.removed) == (100, 1, 0)
    assert sorted(each["row"] for each in owner.read("ann")) == list(range(500))
    assert owner.erase("p1").removed == 5


def test_a_partial_extract_is_refused_until_the_loss_is_allowed(owner, fetched):
    with pytest.raises(Conflict, match="drop 300 of the 400 rows"):
        owner.refresh(FIRST[:100])
    assert by_row(owner.read("ann")) == fetched["ann"]
    assert owner.refresh(FIRST[:100], allow_loss=True).removed == 300


def test_old_rows_under_new_keys_get_no_second_draw(owner, fetched):
    renamed = FIRST.set_column(0, "id", pa.array([f"new-{row}" for row in range(len(FIRST))]))
    with pytest.raises(Conflict):
        owner.refresh(renamed)
    report = owner.refresh(pa.concat_tables([renamed[:3], FIRST[3:]]))
    assert (report.added, report.changed, report.waiting) == (0, 3, 0)
    assert by_row(owner.read("ann")).items() <= fetched["ann"].items()


def test_a_key_that_is_unknown_or_ambiguous_erases_nobody(owner):
    numbers = np.arange(400)
    rows = FIRST.set_column(0, "id", pa.array(numbers)).append_column("who", [numbers // 2])
    owner.add(rows, KEYED | {"person": "who", "columns": COLUMNS | {"who": "identifier"}})
    with pytest.raises(NotFound, match="no row of 'typo'"):
        owner.erase("399", "typo")
    with pytest.raises(InvalidInput, match="'7' is a value of both"):
        owner.erase("7")
    assert "typo" not in str(owner.ledger())
    assert owner.erase("7", column="who").removed == owner.erase("399").removed == 2
    assert owner.erase("900", allow_unknown=True).removed == 0
    newcomer = rows[:1].set_column(0, "id", [[1000]]).set_column(6, "who", [[900]])
    assert owner.append(newcomer).waiting == 0


def test_a_table_with_no_key_says_so(owner):
    owner.add(FIRST, KEYED | {"key": None})
    for act in (lambda: owner.erase("id-1"), lambda: owner.refresh(FIRST)):
        with pytest.raises(NotReady, match="no `key`"):
            act()


@pytest.mark.rule("R9")
def test_one_appended_person_waits_even_with_no_quasi_column(owner):
    levels = {"trusted": {"noise": 0.25, "replace": 0.1}}
    owner.add(FIRST.select(list(NO_QUASI)), {"columns": NO_QUASI, "levels": levels})
    owner.grant("ann", "trusted")
    before = owner.read("ann")
    assert owner.append(patients(400, 401).select(list(NO_QUASI))).waiting == 1
    manifest, copy = owner.fetch("ann")
    assert copy.to_pylist() == before and manifest.waiting and "waiting" in manifest.notes[-1]


@pytest.mark.rule("R9")
def test_small_batches_wait_and_merge(owner, fetched):
    owner.grant("cy", noise=2, k=50, replace=0.6)
    assert "too few" in owner.append(patients(400, 430)).notes[0]
    manifest = owner.fetch("cy")[0]
    assert (manifest.rows, manifest.waiting, manifest.edition) == (400, True, 2)
    assert owner.erase("id-401").waiting == 29
    assert owner.append(patients(430, 460)).waiting == 0
    manifest, copy = owner.fetch("cy")
    assert (manifest.rows, manifest.waiting, manifest.missing_rows) == (459, False, 0)
    assert np.abs(np.diff((copy["row"][400:].to_numpy() >= 430).astype(int))).sum() > 5


def test_a_later_level_merges_unfetched_batches_and_owns_up_to_the_rest(owner, fetched):
    owner.append(patients(400, 430))
    owner.read("ann")
    owner.append(patients(430, 460))
    owner.append(patients(460, 490))
    assert "lacks 30 rows" in str(owner.grant("cy", noise=2, k=50, replace=0.6).notes)
    manifest = owner.fetch("cy")[0]
    assert (manifest.rows, manifest.missing_rows) == (460, 30)
    assert len(owner.read("ann")) == 490


@pytest.mark.rule("R12")
@pytest.mark.parametrize("failing", ["put", "ledger"])
def test_an_edition_that_fails_changes_nothing(owner, fetched, monkeypatch, failing):
    extract = pa.concat_tables([without(FIRST, [5]), patients(400, 450)])
    owner.refresh(extract, dry_run=True)
    files, put, written = owner.files(), BlobStore.put, []

    def fail(*_):
        raise StorageFault("the disk is full")

    def put_a_few(store, content):
        written.append(content)
        return put(store, content) if len(written) < 8 else fail()

    with monkeypatch.context() as patch, pytest.raises(StorageFault):
        if failing == "put":
            patch.setattr(BlobStore, "put", put_a_few)
        else:
            patch.setattr(owner.state.ledger, "write", fail)
        owner.refresh(extract)
    assert owner.files() == files and by_row(owner.read("ann")) == fetched["ann"]
    assert owner.refresh(extract).edition == 2


@pytest.mark.rule("R21")
def test_reading_waits_for_no_change(owner, fetched):
    with ThreadPoolExecutor(1) as pool, owner.state.store.lock("t"):
        assert pool.submit(preview, owner.releases, "t", 3).result(60).levels
        assert by_row(pool.submit(owner.read, "ann").result(60)) == fetched["ann"]
    releases = owner.releases
    reads = releases.summaries, lambda: releases.granted_tables("ann"), owner.ledger
    with ThreadPoolExecutor(1) as pool, owner.state.database.transaction():
        assert all(pool.submit(read).result(60) for read in reads)
        assert pool.submit(releases.reading_rules, "t").result(60)


@pytest.mark.skipif(not OPEN_FILES.is_dir(), reason="it counts open files in /proc")
def test_an_append_reads_few_files_and_a_fetch_holds_none_open(owner, fetched, monkeypatch):
    get, reads = BlobStore.get, []
    monkeypatch.setattr(BlobStore, "get", lambda *call: (reads[-1].append(call), get(*call))[1])
    for start in range(400, 400 + 24 * 20, 20):
        reads.append([])
        owner.append(patients(start, start + 20))
    assert max(map(len, reads)) <= len(reads[0]) + 5
    before = len(list(OPEN_FILES.iterdir()))
    view = owner.releases.inspect("t")
    pieces = list(view.pieces(view.levels["trusted"]))
    assert len(pieces) == 25 and len(list(OPEN_FILES.iterdir())) <= before + 4


def test_pseudonyms_join_one_recipients_tables_and_nobody_elses(owner):
    pseudonym = {"id": {"role": "pseudonym", "levels": ["trusted"]}}
    owner.add(FIRST, KEYED | {"columns": COLUMNS | pseudonym})
    doses = FIRST.select(["id"]).append_column("dose", [np.arange(400.0) % 37])
    owner.add(doses, {"columns": {"id": "pseudonym", "dose": "numeric"}}, "doses")
    assert "k does not hold" in owner.grant("ann", "trusted").notes[-1]
    assert not owner.grant("bob", "partner").notes
    owner.grant("cy", "trusted")
    owner.grant("ann", name="doses", noise=0.5)
    ann, cy = (owner.fetch(name)[1] for name in ("ann", "cy"))
    assert ann.drop_columns("id").equals(cy.drop_columns("id"))
    assert len({*ann["id"].to_pylist(), *cy["id"].to_pylist()}) == 800
    assert {each["id"] for each in owner.read("ann", "doses")} == set(ann["id"].to_pylist())
    assert "id" not in owner.read("bob")[0]
    assert "k does not hold" in owner.erase("id-3").notes[-1]


def test_a_steward_hears_at_once_that_a_table_without_a_key_allows_no_erasure(owner):
    rows = patients(0, 200).drop_columns(["id", "row"])
    text = draft(rows, {}, {})
    assert "nobody could be erased" in text
    assert "nobody can be erased" in str(owner.add(rows, tomllib.loads(text)).notes)
