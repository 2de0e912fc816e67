import io
import os
import subprocess
import sys
import tarfile
from contextlib import closing

import pytest

import trustveil
from tests.support.clusters import Cluster, cli
from tests.support.damage import zeroed
from trustveil.client.home import learn_at_home
from trustveil.client.models import ModelsClient
from trustveil.cluster import backup
from trustveil.cluster.generated import TABLE_POLICY, generate_ratings, generate_table
from trustveil.errors import NotFound, NotReady, Refused, StorageFault
from trustveil.formats.writing import write_table
from trustveil.network.membership import Membership
from trustveil.network.roster import EVERYONE

pytestmark = pytest.mark.rule("R12")


def add_table(cluster, name, seed):
    table, policy = cluster.root.parent / "members.csv", cluster.root.parent / "policy.toml"
    write_table(generate_table(120, seed), table)
    policy.write_text(TABLE_POLICY)
    cluster.client.tables.add(name, table, policy, allow_overlap=True)


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    plan = {"peers": 1, "groups": 1, "candidates": 1, "dashboard": False, "share": "rows"}
    root = tmp_path_factory.mktemp("backup") / "live"
    with closing(Cluster.create(root, *generate_ratings(60, 30), **plan)) as cluster:
        add_table(cluster.up(), "members", 0)
        yield cluster


@pytest.mark.rule("R4")
def test_a_restore_releases_nothing_until_later_erasures_are_applied(live, tmp_path):
    published = live.cli("disclosed", "user-2").stdout
    live.cli("backup", "--out", tmp_path / "backup.tar.gz")
    live.client.forget("user-1")
    for number in range(1, 21):
        live.client.rate("newcomer", f"film-{number:03}", 1 + number % 5)
    assert "film-001" in live.cli("disclosed", "newcomer").stdout
    live.client.sharing.grant(EVERYONE, "vague", noise=3)
    assert "not empty" in cli("restore", tmp_path / "backup.tar.gz", live.root, ok=False).stderr
    cli("restore", tmp_path / "backup.tar.gz", tmp_path / "restored")
    roster = (live.folder("peer-1") / "roster").read_bytes()

    with closing(Cluster(tmp_path / "restored")) as restored:
        # A rehearsal beside the running network has its own users and ports.
        restored.cli("up")
        restored.cli("rate", "rehearsing", "film-001", "3")
        assert "rehearsing" not in live.client.users()
        assert (live.folder("peer-1") / "roster").read_bytes() == roster
        with pytest.raises(NotReady, match="restored"):
            restored.client.recommend("user-2", engine="neighbours")
        assert "running" in restored.cli("confirm-restore", ok=False).stderr

        live.down()
        journal = (live.root / "erasures.journal").rename(tmp_path / "kept-apart")
        try:
            assert "--no-journal" in restored.cli("confirm-restore", ok=False).stderr
            confirm = "confirm-restore", "--journal", journal
            said = restored.cli(*confirm, ok=False).stderr
            assert "peer-1 published disguised rows" in said and "--allow-second-draw" in said
            assert len(list(restored.root.glob("services/*/restored"))) == 3
            assert "again: 1 at peer-1" in restored.cli(*confirm, "--allow-second-draw").stderr
            assert "no user" in restored.cli("ratings", "user-1", ok=False).stderr
            assert restored.cli("disclosed", "user-2", "--level", "standard").stdout == published
            assert restored.cli("disclosed", "user-2").stdout != published
        finally:
            restored.down()
            live.up()


@pytest.mark.rule("R4", "R11")
def test_what_was_narrowed_after_a_backup_stays_narrowed(start_cluster, tmp_path):
    original = start_cluster(*generate_ratings(20, 30), peers=1, owner=True, share="rows")
    client, tables = original.client, original.client.tables
    for seed, name in enumerate(["kept", "removed", "replaced"]):
        add_table(original, name, seed)
        tables.grant(name, "ann", "auditor")
    for recipient in ("bob", "eve"):
        tables.grant("kept", recipient, "auditor")
    tables.read("kept", "ann")
    site = client.operations.issue_credential("site")
    site.save(tmp_path / "site.json")
    client.sharing.grant_pairs()
    ModelsClient(client.session).schedule(7)
    for item in ("film-001", "film-002"):
        client.rate("reader", item, 3)
    backup.back_up(original.root, tmp_path / "backup.tar.gz")

    tables.read("kept", "bob")
    tables.withdraw("kept", "ann")
    tables.grant("kept", "bob", "partner")
    tables.remove("removed")
    add_table(original, "replaced", 3)
    client.admin.revoke("eve")
    client.operations.revoke_credential("site")
    client.sharing.revoke(EVERYONE)
    client.sharing.revoke_pairs()
    client.sharing.choose("reader", extra_noise=2)
    client.unrate("reader", "film-001")
    client.rate("reader", "film-002", 3, private=True)
    learn_at_home(client.session, False)
    ModelsClient(client.session).schedule(0)
    original.down()

    backup.restore(tmp_path / "backup.tar.gz", tmp_path / "restored")
    with closing(Cluster(tmp_path / "restored")) as restored:
        said = restored.up().cli("confirm-restore").stderr
        assert said.count("applied again:") == 11
        assert "Lowered or withdrawn table grants applied again: 3 at owner." in said
        client, tables = restored.client, restored.client.tables
        assert [table.name for table in tables.list()] == ["kept", "replaced"]
        assert "restore" in tables.ledger("kept")[-1].detail
        for table, recipient in [("kept", "ann"), ("replaced", "ann"), ("kept", "eve")]:
            with pytest.raises((Refused, NotFound)):
                tables.read(table, recipient)
        assert "eve" in Membership(restored.root).directory().roster.revoked
        assert tables.offers("bob")["owner"][0].levels[0].name == "partner"
        with (
            closing(trustveil.connect(tmp_path / "site.json")) as application,
            pytest.raises(Refused, match="revoked"),
        ):
            application.rate("reader", "film-003", 3)
        assert [issued.revoked for issued in client.operations.list_credentials()] == [True]
        choice = client.sharing.choose("reader")
        assert (choice.share, choice.extra_noise) == ("sums", 2)
        assert [(r.item, r.private) for r in client.user("reader").ratings] == [("film-002", True)]
        assert learn_at_home(client.session) == {"peer-1": False}
        assert ModelsClient(client.session).schedule() == {"peer-1": 0}


@pytest.mark.rule("R4")
def test_the_journals_are_found_through_two_restores_of_one_backup(start_cluster, tmp_path):
    original = start_cluster(*generate_ratings(20, 30), peers=1)
    backup.back_up(original.root, tmp_path / "backup.tar.gz")
    original.client.forget("user-1")
    original.client.sharing.choose("user-9", "none")
    original.down()
    for number in (1, 2):
        backup.restore(tmp_path / "backup.tar.gz", tmp_path / f"restored-{number}")
        with closing(Cluster(tmp_path / f"restored-{number}")) as restored:
            restored.up().client.operations.confirm_restore()
            assert len(restored.client.users()) == 20 - number
            assert restored.client.user("user-9").share == "none"
            restored.client.forget("user-2")


def test_a_table_replaced_during_a_backup_is_whole_in_it(live, tmp_path, monkeypatch):
    add_snapshot, replaced = backup._add_snapshot, []

    def snapshot_then_replace(tar, path, *others):
        names = add_snapshot(tar, path, *others)
        if names and not replaced:
            replaced.extend(names)
            add_table(live, "members", 1)
        return names

    monkeypatch.setattr(backup, "_add_snapshot", snapshot_then_replace)
    backup.back_up(live.root, tmp_path / "backup.tar.gz")
    assert backup.check_archive(tmp_path / "backup.tar.gz") == []
    with tarfile.open(tmp_path / "backup.tar.gz") as archive:
        assert replaced[0].partition("-")[0] not in " ".join(archive.getnames())


@pytest.mark.rule("R17")
@pytest.mark.parametrize("pattern", ["services/owner/tables/*", "services/peer-1/identity.json"])
def test_damage_is_not_backed_up(live, tmp_path, pattern):
    backup.back_up(live.root, tmp_path / "backup.tar.gz")
    backup.restore(tmp_path / "backup.tar.gz", tmp_path / "copy")
    zeroed(victim := next((tmp_path / "copy").glob(pattern)))
    with pytest.raises(StorageFault, match=victim.name):
        backup.back_up(tmp_path / "copy", tmp_path / "second.tar.gz")
    assert not (tmp_path / "second.tar.gz").exists()


@pytest.mark.rule("R17")
def test_a_damaged_or_incomplete_backup_restores_nothing(live, tmp_path):
    live.cli("backup", "owner", "--out", tmp_path / "whole")
    assert "is whole" in cli("check", tmp_path / "whole").stderr
    content = (tmp_path / "whole").read_bytes()
    flipped = bytearray(content)
    flipped[-6] ^= 1  # In gzip's checksum, which lies beyond the end of the archive.
    escaping, incomplete = io.BytesIO(), io.BytesIO()
    with tarfile.open(fileobj=escaping, mode="w:gz", pax_headers={"trustveil.backup": "1"}) as tar:
        tar.addfile(tarfile.TarInfo("../../outside"))
    with (
        tarfile.open(tmp_path / "whole") as whole,
        tarfile.open(fileobj=incomplete, mode="w:gz", pax_headers=whole.pax_headers) as tar,
    ):
        for member in (member for member in whole if not member.name.startswith("tables/")):
            tar.addfile(member, whole.extractfile(member))
    for spoilt in (
        content[: len(content) // 2],
        flipped,
        escaping.getvalue(),
        incomplete.getvalue(),
    ):
        (tmp_path / "copy").write_bytes(spoilt)
        said = cli("restore", tmp_path / "copy", tmp_path / "new", ok=False).stderr
        assert "damaged" in said or "missing" in said
    assert not (tmp_path / "outside").exists()
    assert not any((tmp_path / "new").iterdir())


def killed_at(function, call, *paths):
    """Run a call of the backup module, and kill its process once `function` has done its work."""
    program = f"""
import os, pathlib, sys
from trustveil.cluster import backup
work = backup.{function}
backup.{function} = lambda *given: (work(*given), os.kill(os.getpid(), 9))
backup.{call}(*map(pathlib.Path, sys.argv[1:]))
"""
    assert subprocess.run([sys.executable, "-c", program, *paths]).returncode == -9


@pytest.mark.skipif(not hasattr(os, "O_TMPFILE"), reason="only Linux has files with no name")
def test_a_killed_backup_leaves_nothing_and_a_killed_restore_can_be_repeated(live, tmp_path):
    archive = tmp_path / "backup.tar.gz"
    killed_at("_add_snapshot", "back_up", live.root, archive)
    assert list(tmp_path.iterdir()) == []

    backup.back_up(live.root, archive)
    killed_at("_extract", "restore", archive, tmp_path / "restored")
    backup.restore(archive, tmp_path / "restored")
    assert "is whole" in cli("check", tmp_path / "restored").stderr
