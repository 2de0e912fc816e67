"""Each kind of stored file is damaged in each way, and the service answers rightly or names it."""

import resource
import shutil
import sqlite3
import tomllib
from contextlib import closing

import pytest

import trustveil
from tests.support.clusters import Cluster, eventually
from tests.support.damage import DAMAGES
from trustveil.client.routing import hashed_home
from trustveil.cluster.generated import TABLE_POLICY, generate_ratings, generate_table
from trustveil.cluster.integrity import find_faults
from trustveil.errors import StorageFault, TrustveilError
from trustveil.storage.blobs import blob_path

pytestmark = pytest.mark.rule("R17")
FILES = {
    "peer-1": ["peer.db", "peer.db-wal", "peer.db.commits", "catalogue"],
    "owner": ["owner.db", "owner.db-wal", "identity.json", "config.toml", "roster"],
}
RECIPIENTS = {"auditors": "auditor", "partners": "partner", "scientists": None}


def answers(root, service):
    """All that the service has promised never to change."""
    with trustveil.connect(root) as client:
        if service == "owner":
            return [client.tables.read("members", recipient) for recipient in RECIPIENTS]
        user = next(u for u in users() if hashed_home(client.session.router.peers, u) == service)
        return [client.user(user), client.budget(user), list(client.sharing.disclosed(user))]


def users():
    return (f"user-{number}" for number in range(1, 20))


@pytest.fixture(scope="module")
def used(tmp_path_factory):
    """A trained cluster with released copies."""
    root = tmp_path_factory.mktemp("damage") / "cluster"
    plan = {"peers": 3, "groups": 1, "candidates": 1, "dashboard": False, "share": "rows"}
    with closing(Cluster.create(root, *generate_ratings(300, 30), **plan)) as cluster:
        client = cluster.up().client
        client.train()
        client.train("trust")
        client.tables.add("members", generate_table(3000), tomllib.loads(TABLE_POLICY))
        for recipient, level in RECIPIENTS.items():
            client.tables.grant("members", recipient, level, epsilon=None if level else 2)
        yield cluster


def blobs(cluster):
    """One file of each kind that the owner keeps."""
    with closing(
        sqlite3.connect(f"file:{cluster.folder('owner')}/owner.db?mode=ro", uri=True)
    ) as sql:
        found = sql.execute("SELECT kind, min(file) FROM parts GROUP BY kind").fetchall()
    return {kind: blob_path(cluster.folder("owner") / "tables", name) for kind, name in found}


def stored_files(folder):
    transient = ("-wal", "-shm", ".commits")
    return {path for path in folder.rglob("*") if not path.name.endswith(transient)}


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_running_owner_releases_nothing_from_a_damaged_file(used, damage):
    with trustveil.connect(used.root) as client:
        expected, refusals = answers(used.root, "owner"), 0
        for kind, path in blobs(used).items():
            content = path.read_bytes()
            damage(path)
            assert any(path.name in fault for fault in find_faults(used.root)), kind
            try:
                assert answers(used.root, "owner") == expected, kind
            except StorageFault as refusal:
                refusals += 1
                assert path.name in str(refusal)
                owner = next(each for each in client.status() if each["name"] == "owner")
                assert not owner["healthy"] and path.name in str(owner)
            path.write_bytes(content)
            assert answers(used.root, "owner") == expected
        assert refusals >= 3


def crash_and_damage(cluster, service, file, damage, scratch):
    folder, expected = cluster.folder(service), answers(cluster.root, service)
    cluster.kill(service)
    shutil.copytree(folder, scratch / "whole")
    try:
        damage(folder / file)
        before = stored_files(folder)
        found = find_faults(cluster.root)
        try:
            cluster.up(service)
            assert answers(cluster.root, service) == expected
        except TrustveilError as refusal:
            assert file.removesuffix("-wal").removesuffix(".commits") in str(refusal)
            assert any(str(folder) in fault for fault in found)
        assert stored_files(folder) >= before
    finally:
        cluster.down(service)
        shutil.rmtree(folder)
        shutil.copytree(scratch / "whole", folder)
        cluster.up(service)


@pytest.mark.parametrize("service", FILES)
def test_a_service_with_a_damaged_database_does_not_start_afresh(used, service, tmp_path):
    crash_and_damage(used, service, FILES[service][0], DAMAGES[2], tmp_path)


@pytest.mark.extended
@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.parametrize(("service", "file"), [(s, file) for s in FILES for file in FILES[s]])
def test_every_file_of_a_service_in_every_way(used, service, file, damage, tmp_path):
    crash_and_damage(used, service, file, damage, tmp_path)


def test_published_rows_that_are_damaged_under_a_running_peer_are_not_sent(start_cluster):
    cluster = start_cluster(*generate_ratings(60, 30), peers=1, share="rows")
    published = cluster.cli("disclosed", "--all").stdout
    cluster.client.unrate("user-1", cluster.client.user("user-1").ratings[0].item)
    cluster.down("peer-1")
    cluster.up("peer-1")
    path = cluster.folder("peer-1") / "peer.db"
    with closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True)) as sql:
        rows = sql.execute("SELECT * FROM published_values").fetchall()
    values = max((cell for row in rows for cell in row if isinstance(cell, bytes)), key=len)
    with path.open("r+b") as file:
        file.seek(file.read().index(values))
        file.write(bytes(16))
    assert published
    assert "peer.db is damaged" in cluster.cli("disclosed", "--all", ok=False).stderr


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_a_full_disk_is_named_and_loses_nothing(used):
    """A limit on the size of files makes writes fail as a full disk does."""
    with trustveil.connect(used.root) as client:
        expected = {service: answers(used.root, service) for service in FILES}
        writes = {
            "peer-1": lambda: client.rate("newcomer", "film-001", 3, peer="peer-1"),
            "owner": lambda: client.tables.add(
                "more", generate_table(200, 9), tomllib.loads(TABLE_POLICY), allow_overlap=True
            ),
        }
        for service, write in writes.items():

            def report(service=service):
                return next(each for each in client.status() if each["name"] == service)

            limits = resource.prlimit(used.pid(service), resource.RLIMIT_FSIZE)
            resource.prlimit(used.pid(service), resource.RLIMIT_FSIZE, (1, limits[1]))
            try:
                with pytest.raises(StorageFault, match="free some space"):
                    write()
                assert "free some space" in str(report())
            finally:
                resource.prlimit(used.pid(service), resource.RLIMIT_FSIZE, limits)
            write()
            eventually(lambda: report()["healthy"])
            assert answers(used.root, service) == expected[service]
