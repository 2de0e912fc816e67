"""One level, one copy, for ever: through crashes and restores, and until the table is erased."""

import stat
from contextlib import closing

import pytest

from tests.support.clusters import Cluster, cli
from tests.support.tables import POLICY, people
from trustveil.errors import Conflict, NotFound, NotReady
from trustveil.runtime.node import RESTORED_FILE


def stored_bytes(cluster):
    return b"".join(p.read_bytes() for p in cluster.folder("owner").rglob("*") if p.is_file())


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


def test_a_restored_owner_serves_what_it_stored_and_draws_nothing(owner_only):
    tables = owner_only.client.tables
    tables.add("t", people(0), POLICY)
    tables.grant("t", "ann", "partner")
    copy = tables.read("t", "ann")
    (owner_only.folder("owner") / RESTORED_FILE).touch()
    before = set((owner_only.folder("owner") / "tables").iterdir())
    assert tables.read("t", "ann").equals(copy)
    for act in (
        lambda: tables.read("t", "ann", level="public"),
        lambda: tables.preview("t"),
        lambda: tables.audit("t"),
        lambda: tables.append("t", people(1)),
        lambda: tables.add("u", people(2), POLICY),
    ):
        with pytest.raises(NotReady, match="restored from a backup"):
            act()
    assert set((owner_only.folder("owner") / "tables").iterdir()) == before


def test_a_backup_of_a_running_owner_restores_its_copies_ledger_and_guard(owner_only, tmp_path):
    tables, archive = owner_only.client.tables, tmp_path / "owner.tar.gz"
    tables.add("t", people(0), POLICY)
    tables.append("t", people(1))
    tables.grant("t", "ann", "partner")
    copy, ledger = tables.read("t", "ann"), tables.ledger("t")
    owner_only.cli("backup", "--out", archive)
    owner_only.down()
    restored = Cluster(tmp_path / "restored")
    cli("restore", archive, restored.root)
    with closing(restored):
        tables = restored.up().client.tables
        assert tables.ledger("t") == ledger
        assert tables.read("t", "ann").equals(copy)
        with pytest.raises(NotReady, match="confirm-restore"):
            tables.read("t", "ann", level="public")
        restored.cli("confirm-restore")
        assert tables.read("t", "ann", level="public")["row"].equals(copy["row"])
        with pytest.raises(Conflict, match="also in the table 't'"):
            tables.add("again", people(1), POLICY)


def test_identifiers_are_never_stored_and_removal_erases_the_rest(owner_only):
    tables = owner_only.client.tables
    tables.add("t", people(0), POLICY | {"withhold": {"city": "Cork"}})
    tables.grant("t", "ann", "partner")
    tables.read("t", "ann")
    assert b"gout" in stored_bytes(owner_only) and b"person-" not in stored_bytes(owner_only)
    for path in (owner_only.folder("owner") / "tables").iterdir():
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
    tables.remove("t")
    assert not any(word in stored_bytes(owner_only) for word in (b"gout", b"Oslo", b"Cork"))
    assert len(list((owner_only.folder("owner") / "tables").iterdir())) == 1


def test_lost_noise_is_reported_and_never_drawn_again(owner_only):
    tables, shelf = owner_only.client.tables, owner_only.folder("owner") / "tables"
    tables.add("t", people(0), POLICY)
    tables.grant("t", "ann", "partner")
    before = set(shelf.iterdir())
    tables.read("t", "ann")
    for path in set(shelf.iterdir()) - before:
        path.unlink()
    with pytest.raises(NotFound, match="restore it from a backup"):
        tables.read("t", "ann")
