import shutil

import pytest

from tests.support.damage import DAMAGES, zeroed
from trustveil.errors import Conflict, InvalidInput, StorageFault
from trustveil.storage.database import Database
from trustveil.storage.erasures import Act, ErasureJournal, parse_journal

pytestmark = pytest.mark.rule("R12")


def new_journal(folder, service="peer-1"):
    folder.mkdir(parents=True)
    database = Database.create(folder / "peer.db")
    journal = ErasureJournal(database, folder, service)
    journal.complete()
    return journal


def entries(journal):
    return parse_journal(journal.path.read_bytes(), journal.path)


def backed_up(folder, target, service="peer-1"):
    return ErasureJournal(Database(shutil.copytree(folder, target) / "peer.db"), target, service)


def test_only_a_services_own_acts_since_its_backup_are_applied_again_in_order(tmp_path):
    journal, other = (new_journal(tmp_path / "services" / name, name) for name in ("a", "b"))
    journal.record(Act.ERASE, "", [b"before"])
    restored, applied = backed_up(tmp_path / "services/a", tmp_path / "backup", "a"), []
    journal.record(Act.ERASE, "visits", [b"after", b"too"])
    for _ in range(2):
        journal.record(Act.REVOKE_CREDENTIAL, "serial", nonce="serial")
    other.record(Act.ERASE, "", [b"elsewhere"])

    restored.on(Act.ERASE, applied.append)
    with pytest.raises(Conflict, match="later Trustveil"):
        restored.replay(entries(journal))
    restored.on(Act.REVOKE_CREDENTIAL, applied.append)
    for expected in ({"erase": 2, "revoke-credential": 1}, {}):
        assert restored.replay(entries(journal)) == expected
    assert [(e.scope, e.digests) for e in applied] == [
        ("visits", [b"after", b"too"]),
        ("serial", []),
    ]


def test_a_tally_takes_no_more_room_and_no_sync_and_tells_any_earlier_backup(tmp_path, monkeypatch):
    folder = tmp_path / "services/peer-1"
    journal, other = new_journal(folder), new_journal(tmp_path / "services/b", "b")
    for each in (other, journal):
        each.tally(Act.PUBLISH)
    size, early = journal.path.stat().st_size, backed_up(folder, tmp_path / "early")
    monkeypatch.setattr("trustveil.storage.erasures.sync", None)
    other.tally(Act.PUBLISH)
    assert early.objections(entries(journal)) == []
    for _ in range(20):
        journal.tally(Act.PUBLISH)
    assert journal.path.stat().st_size == size
    assert backed_up(folder, tmp_path / "late").objections(entries(journal)) == []
    assert early.objections(entries(journal)) == ["published disguised rows"]
    early.replay(entries(journal))
    assert early.objections(entries(journal)) == []


def test_the_journal_of_a_namesake_is_refused(tmp_path):
    journal, namesake = new_journal(tmp_path / "one"), new_journal(tmp_path / "other")
    with pytest.raises(InvalidInput, match="not the erasure journal"):
        journal.replay(entries(namesake))


def test_a_damaged_line_is_named(tmp_path):
    journal = new_journal(tmp_path / "one")
    journal.record(Act.ERASE, "", [b"someone"])
    zeroed(journal.path)
    with pytest.raises(StorageFault, match=r"line \d of the erasure journal"):
        entries(journal)


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_service_writes_its_damaged_journal_again(tmp_path, damage):
    journal = new_journal(tmp_path / "one")
    journal.record(Act.ERASE, "", [b"someone"])
    journal.tally(Act.PUBLISH)
    whole = entries(journal)
    damage(journal.path)
    journal.complete()
    assert set(map(repr, entries(journal))) == set(map(repr, whole))
