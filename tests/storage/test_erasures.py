import shutil

import pytest

from tests.support.damage import DAMAGES, zeroed
from trustveil.errors import InvalidInput, StorageFault
from trustveil.storage.database import Database
from trustveil.storage.erasures import ErasureJournal, parse_journal

pytestmark = pytest.mark.rule("R12")


def new_journal(folder, service="peer-1"):
    folder.mkdir(parents=True)
    database = Database.create(folder / "peer.db")
    journal = ErasureJournal(database, folder, service)
    journal.complete()
    return journal


def entries(journal):
    return parse_journal(journal.path.read_bytes(), journal.path)


def test_only_a_services_own_erasures_since_its_backup_are_applied_again(tmp_path):
    journal, other = (new_journal(tmp_path / "services" / name, name) for name in ("a", "b"))
    journal.record("", [b"before"])
    backup = shutil.copytree(tmp_path / "services/a", tmp_path / "backup")
    journal.record("visits", [b"after", b"too"])
    other.record("", [b"elsewhere"])

    restored, applied = ErasureJournal(Database(backup / "peer.db"), backup, "a"), []
    for expected in (2, 0):
        assert restored.replay(entries(journal), lambda *call: applied.append(call)) == expected
    assert applied == [("visits", [b"after", b"too"])]


def test_the_journal_of_a_namesake_is_refused(tmp_path):
    journal, namesake = new_journal(tmp_path / "one"), new_journal(tmp_path / "other")
    with pytest.raises(InvalidInput, match="not the erasure journal"):
        journal.replay(entries(namesake), print)


def test_a_damaged_line_is_named(tmp_path):
    journal = new_journal(tmp_path / "one")
    journal.record("", [b"someone"])
    zeroed(journal.path)
    with pytest.raises(StorageFault, match=r"line \d of the erasure journal"):
        entries(journal)


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_service_writes_its_damaged_journal_again(tmp_path, damage):
    journal = new_journal(tmp_path / "one")
    journal.record("", [b"someone"])
    whole = entries(journal)
    damage(journal.path)
    journal.complete()
    assert set(map(repr, entries(journal))) == set(map(repr, whole))
