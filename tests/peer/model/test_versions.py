import pytest

from trustveil.errors import NotFound, StorageFault
from trustveil.peer.engines.model import versions as module
from trustveil.peer.engines.model.versions import Versions
from trustveil.storage.database import Database


@pytest.fixture
def database(tmp_path):
    return Database.create(tmp_path / "peer.db")


def test_a_chosen_version_outlasts_later_ones_and_a_restart(database):
    versions, changes = Versions(database, "model", 4), []
    versions.on_change(lambda: changes.append(versions.in_use))
    versions.add("a", "peer-1", b"first")
    versions.use("a")
    for name in "bcdefg":
        versions.add(name, "peer-1", b"later")
    reopened = Versions(database, "model", 4)
    assert (reopened.in_use, reopened.latest, len(reopened.kept())) == ("a", "g", 4)
    assert reopened.content("a") == b"first"
    versions.use("none")
    versions.use("latest")
    with pytest.raises(NotFound, match="no version is named"):
        versions.use("z")
    assert changes == ["a", "", "g"]


def test_a_burst_of_versions_does_not_push_out_those_that_served_for_long(database, monkeypatch):
    versions = Versions(database, "model", 8)
    for number, day in enumerate([0, 30, 60, *(90 + n / 1000 for n in range(20))]):
        with monkeypatch.context() as patch:
            patch.setattr(module.time, "time", lambda day=day: day * 86_400)
            versions.add(str(number), "peer-1", b"")
    names = [kept.name for kept in versions.kept()]
    assert (names[:3], names[-4:], len(names)) == (["0", "1", "2"], ["19", "20", "21", "22"], 8)


@pytest.mark.rule("R17")
def test_a_damaged_version_is_refused(database):
    versions = Versions(database, "model", 4)
    versions.add("a", "peer-1", b"first")
    with database.transaction() as sql:
        sql.execute("UPDATE sum_versions SET content = zeroblob(length(content))")
    with pytest.raises(StorageFault, match="damaged"):
        versions.use("a")
