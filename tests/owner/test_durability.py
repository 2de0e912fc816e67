"""One level, one copy, for ever: through crashes and restores, and until the table is erased."""

import shutil
import stat
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from types import SimpleNamespace

import numpy as np
import pytest

from tests.owner.extracts import KEYED, by_row, patients, without
from tests.owner.in_process import Owner
from tests.support.clusters import Cluster, cli
from tests.support.tables import POLICY, people
from trustveil.errors import Conflict, NotReady, StorageFault, Unavailable
from trustveil.storage.faults import clear_fault, open_faults


@pytest.mark.rule("R8", "R12")
def test_a_copy_is_on_disk_before_its_first_byte_is_sent(owner_only):
    tables = owner_only.client.tables
    tables.add("t", people(0, 5000), POLICY)
    tables.grant("t", "ann", "partner")
    with tables.streamed("t", "ann") as (_, batches):
        first = batches.read_next_batch()
        owner_only.kill("owner")
    litter = owner_only.folder("owner") / "tables" / "left-by-a-crash"
    litter.write_bytes(b"half a file")
    owner_only.up()
    assert tables.ledger("t")[-1].event == "release"
    assert tables.read("t", "ann").to_pylist() == first.to_pylist()
    assert not litter.exists()


@pytest.mark.rule("R12")
def test_a_restored_owner_releases_nothing_until_it_has_erased_again(owner_only, tmp_path):
    tables, archive = owner_only.client.tables, tmp_path / "owner.tar.gz"
    everyone = patients(0, 450)
    tables.add("t", everyone[:400], KEYED)
    tables.append("t", everyone[400:])
    tables.grant("t", "ann", "trusted")
    tables.read("t", "ann")
    ledger = tables.ledger("t")
    owner_only.cli("backup", "--out", archive)
    tables.erase("t", "id-7")
    tables.refresh("t", without(everyone, [420]))
    latest = tables.read("t", "ann")
    owner_only.down()
    restored = Cluster(tmp_path / "restored")
    cli("restore", archive, restored.root)
    with closing(restored):
        tables = restored.up().client.tables
        assert tables.ledger("t") == ledger
        files = set((restored.folder("owner") / "tables").iterdir())
        for act in (
            lambda: tables.read("t", "ann"),
            lambda: tables.preview("t"),
            lambda: tables.append("t", patients(500, 600)),
            lambda: tables.add("u", people(2), POLICY),
        ):
            with pytest.raises(NotReady, match="restored from a backup"):
                act()
        assert set((restored.folder("owner") / "tables").iterdir()) == files
        restored.cli("confirm-restore")
    # Once confirmed, it moves from the rehearsal's port to its own.
    with closing(Cluster(restored.root)) as confirmed:
        tables = confirmed.up().client.tables
        assert tables.read("t", "ann").equals(latest)
        assert tables.refresh("t", everyone, dry_run=True).skipped == 2
        with pytest.raises(Conflict, match="in the table 't'"):
            tables.add("again", everyone[400:], KEYED)


@pytest.mark.rule("R8", "R11", "R12")
def test_a_restore_is_refused_once_draws_that_it_lacks_are_released(owner_only, tmp_path):
    tables, folder = owner_only.client.tables, owner_only.folder("owner")
    confirm = owner_only.client.operations.confirm_restore

    def restore():
        owner_only.down()
        shutil.rmtree(folder)
        cli("restore", tmp_path / "owner.tar.gz", folder)
        owner_only.up()

    for seed, name in enumerate(["drawn", "grown"]):
        tables.add(name, patients(1000 * seed, 1000 * seed + 400), KEYED)
        tables.grant(name, "ann", "trusted")
        tables.preview(name)
    tables.read("grown", "ann")
    owner_only.cli("backup", "owner", "--out", tmp_path / "owner.tar.gz")
    copy = tables.read("drawn", "ann")
    restore()
    assert confirm()["owner"].applied == {"release": 1}
    with pytest.raises(Conflict, match="has been fetched"):
        tables.add("drawn", patients(0, 400), KEYED)
    size = (owner_only.root / "erasures.journal").stat().st_size
    assert tables.read("drawn", "ann").equals(copy)
    assert (owner_only.root / "erasures.journal").stat().st_size == size

    tables.append("grown", patients(2000, 2400))
    tables.preview("grown")
    tables.add("new", patients(3000, 3400), KEYED)
    tables.grant("new", "ann", "trusted")
    for name in ("grown", "new"):
        tables.read(name, "ann")
    restore()
    with pytest.raises(Conflict, match=r"backup owner released a new copy of grown .* copy of new"):
        confirm()
    with pytest.raises(NotReady, match="restored from a backup"):
        tables.read("grown", "ann")
    assert len(confirm(allow_second_draw=True)["owner"].second_draws) == 2
    assert [tables.ledger(name)[-1].event for name in ("grown", "new")] == ["second-draw"] * 2


@pytest.mark.rule("R9", "R10")
def test_identifiers_are_never_stored_and_removal_leaves_only_the_guard(owner):
    owner.add(people(0), POLICY | {"withhold": {"city": "Cork"}})
    owner.grant("ann", "partner")
    owner.read("ann")
    assert b"gout" in owner.stored_bytes() and b"person-" not in owner.stored_bytes()
    assert {stat.S_IMODE(path.stat().st_mode) for path in owner.files()} == {0o600}
    owner.remove()
    assert not any(word in owner.stored_bytes() for word in (b"gout", b"Oslo", b"Cork"))
    assert len(owner.files()) == 1
    with closing(Owner(owner.folder)) as restarted:
        restarted.add(people(1), POLICY)
        restarted.add(people(2), POLICY)
        with pytest.raises(Conflict, match="in the removed table 't'"):
            restarted.add(people(0), POLICY, "other")


@pytest.mark.rule("R17")
def test_a_damaged_file_stops_only_its_own_table_and_is_never_drawn_again(owner):
    owner.add(patients(0, 400), KEYED)
    owner.grant("ann", "trusted")
    owner.read("ann")
    owner.erase("id-1")
    own, copy = owner.files(), owner.read("ann")
    owner.add(people(1), POLICY, "other")
    owner.grant("ann", "trusted", name="other")
    other, files, refusals = owner.read("ann", "other"), owner.files(), 0
    for path in own:
        content = path.read_bytes()
        for damaged in (content[:-64] + bytes(32) + b"x" + content[-31:], content[:100], b"", None):
            path.unlink()
            if damaged is not None:
                path.write_bytes(damaged)
            try:
                assert owner.read("ann") == copy
            except StorageFault as refusal:
                refusals += 1
                assert path.name in str(refusal)
        assert owner.read("ann", "other") == other and owner.files() == files - {path}
        owner.state.store.check_files()
        assert path.name in str(open_faults())
        path.write_bytes(content)
        clear_fault(path)
    assert refusals >= 4 * 6 and owner.read("ann") == copy


@pytest.mark.rule("R17")
def test_with_a_file_missing_nothing_is_swept_and_no_row_passes_unchecked(owner):
    owner.add(patients(0, 400), KEYED)
    owner.grant("ann", "trusted")
    owner.read("ann")
    owner.remove()
    (guard,) = owner.files()
    moved = guard.rename(guard.with_name("moved"))
    with closing(Owner(owner.folder)) as restarted:
        assert moved.exists()
        with pytest.raises(StorageFault, match=f"cannot be compared with.*{guard.name}"):
            restarted.add(people(1), POLICY)
        assert (
            "could not be compared"
            in restarted.add(people(1), POLICY, allow_overlap=True).notes[-1]
        )
    clear_fault(guard)


def test_a_fetch_that_an_erasure_overtakes_is_told_to_retry(owner):
    owner.add(patients(0, 400), KEYED)
    owner.grant("ann", "trusted")
    owner.read("ann")
    stale = owner.state.view("t")
    owner.erase("id-1")
    with pytest.raises(Conflict, match="try again"):
        stale.copy(stale.levels["trusted"])
    assert not any(str(owner.folder) in str(fault) for fault in open_faults())


@pytest.mark.extended
@pytest.mark.rule("R12", "R20")
def test_an_owner_that_is_killed_has_each_edition_whole_or_not_at_all(owner_only):
    tables, everyone, rng = owner_only.client.tables, patients(0, 6000), np.random.default_rng(0)
    tables.add("t", everyone[:3000], KEYED)
    tables.grant("t", "ann", "trusted")
    seen, state = by_row(tables.read("t", "ann").to_pylist()), SimpleNamespace(told=0)

    def extract(edition):
        return everyone[edition - 1 : 3000 + 20 * (edition - 1)]

    def refresh_until_killed():
        with suppress(Unavailable):
            for edition in range(tables.list()[0].edition + 1, 150):
                state.told = tables.refresh("t", extract(edition)).edition

    state.told = tables.refresh("t", extract(2)).edition
    for _ in range(8):
        with ThreadPoolExecutor(1) as pool:
            running = pool.submit(refresh_until_killed)
            time.sleep(rng.uniform(0.05, 0.5))
            owner_only.kill("owner")
            running.result()
        [summary] = owner_only.up().client.tables.list()
        refreshes = sum(entry.event == "refresh" for entry in tables.ledger("t"))
        assert state.told <= summary.edition == refreshes + 1
        assert summary.rows == len(extract(summary.edition))
        copy = by_row(tables.read("t", "ann").to_pylist())
        assert all(seen.setdefault(row, cells) == cells for row, cells in copy.items())
