import shutil
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.damage import DAMAGES
from trustveil.errors import Conflict, StorageFault
from trustveil.storage.checksums import with_checksum
from trustveil.storage.database import Database, verify

NOTES = "CREATE TABLE IF NOT EXISTS notes (id INTEGER PRIMARY KEY, weight REAL, body BLOB)"
KILLED_MIGRATION = """
import os, pathlib, sys
from trustveil.storage.database import Database

def step(sql):
    sql.execute("ALTER TABLE notes ADD COLUMN author TEXT")
    sql.execute("UPDATE notes SET body = zeroblob(5000000)")  # Too much for SQLite's cache.
    os.kill(os.getpid(), 9)

Database(pathlib.Path(sys.argv[1])).migrate("notes", [sys.argv[2], step])
"""


@pytest.fixture
def database(tmp_path):
    made = Database.create(tmp_path / "peer.db")
    made.migrate("notes", [NOTES])
    with made.transaction() as sql:
        sql.executemany("INSERT INTO notes VALUES (?, 1, ?)", [(n, b"x" * 9000) for n in range(4)])
    return made


def count(database):
    return database.query("SELECT count(*) FROM notes")[0][0]


@pytest.mark.rule("R21")
def test_a_reader_sees_the_last_commit_while_a_writer_is_at_work(database):
    seen = []
    with database.transaction() as sql:
        sql.execute("DELETE FROM notes")
        reader = threading.Thread(target=lambda: seen.append(count(database)))
        reader.start()
        reader.join()
        assert count(database) == 0
    assert seen == [4]


def test_a_snapshot_does_not_move(database):
    def delete():
        with database.transaction() as sql:
            sql.execute("DELETE FROM notes")

    with database.snapshot():
        assert count(database) == 4
        writer = threading.Thread(target=delete)
        writer.start()
        writer.join()
        assert count(database) == 4
    assert count(database) == 0


@pytest.mark.rule("R12")
def test_a_migration_runs_once_and_a_later_one_is_refused(database):
    steps = [NOTES, "ALTER TABLE notes ADD COLUMN author TEXT; UPDATE notes SET author = 'a;b'"]
    for _ in range(2):
        database.migrate("notes", steps)
    assert database.query("SELECT DISTINCT author FROM notes") == [("a;b",)]
    verify(database.path)
    with pytest.raises(Conflict, match="later Trustveil"):
        database.migrate("notes", steps[:1])


@pytest.mark.rule("R12")
def test_a_killed_migration_leaves_the_earlier_format_whole(database):
    before = database.query("SELECT * FROM notes")
    database.close()
    killed = subprocess.run([sys.executable, "-c", KILLED_MIGRATION, database.path, NOTES])
    assert killed.returncode == -9
    reopened = Database(database.path)
    assert reopened.query("SELECT * FROM notes") == before
    reopened.migrate("notes", [NOTES, "ALTER TABLE notes ADD COLUMN author TEXT"])
    assert reopened.query("SELECT count(author) FROM notes") == [(0,)]


def test_a_failed_migration_leaves_the_checksums_tracked(database):
    with pytest.raises(sqlite3.OperationalError):
        database.migrate("notes", [NOTES, "DELETE FROM notes; nonsense"])
    with database.transaction() as sql:
        sql.execute("DELETE FROM notes WHERE id = 1")
    assert (verify(database.path), count(database)) == (2, 3)


cells = st.none() | st.integers(-9, 9) | st.floats(allow_nan=False) | st.text("ab1") | st.binary()
statements = st.sampled_from(
    [
        "REPLACE INTO notes VALUES (?1, ?2, ?3)",
        "INSERT OR IGNORE INTO notes VALUES (?1, ?2, ?3)",
        "INSERT INTO notes VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET weight = ?2",
        "UPDATE notes SET weight = ?2, body = ?3 WHERE id >= ?1",
        "DELETE FROM notes WHERE id = ?1 OR weight = ?2 OR body = ?3",
    ]
)


def test_the_checksums_follow_any_changes(database):
    @settings(max_examples=40, deadline=None, derandomize=True)
    @given(st.lists(st.tuples(statements, st.integers(0, 5), cells, cells), max_size=6))
    def changes_keep_it_whole(changes):
        with database.transaction() as sql:
            for statement, *values in changes:
                sql.execute(statement, values)
        assert verify(database.path) == 2

    changes_keep_it_whole()


@pytest.mark.rule("R17")
@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_database_does_not_open(database, damage):
    database.close()
    damage(database.path)
    with pytest.raises(StorageFault, match=r"peer\.db is (damaged|missing)"):
        Database(database.path)


@pytest.mark.rule("R17")
def test_a_changed_byte_that_sqlite_cannot_see_is_noticed(database):
    database.close()
    database.path.write_bytes(database.path.read_bytes().replace(b"xxxx", b"xxyx", 1))
    with closing(sqlite3.connect(database.path)) as plain:
        assert plain.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    with pytest.raises(StorageFault, match="table notes does not match"):
        Database(database.path)


@pytest.mark.rule("R17")
@pytest.mark.parametrize("damage", DAMAGES)
def test_commits_that_went_with_the_log_are_missed(database, tmp_path, damage):
    database.purge_log()
    for number in range(4, 8):
        with database.transaction() as sql:
            sql.execute("INSERT INTO notes VALUES (?, 0, ?)", [number, b"y" * 9000])
    crashed = shutil.copytree(tmp_path, tmp_path / "crashed")
    damage(crashed / "peer.db-wal")
    with pytest.raises(StorageFault, match=r"peer\.db-wal"):
        Database(crashed / "peer.db")


@pytest.mark.rule("R17")
def test_a_blob_is_checked_each_time_that_it_is_read(database):
    stored = with_checksum(b"noise")
    assert database.verified(stored) == b"noise"
    for spoilt in (bytes(len(stored)), stored[1:], b""):
        with pytest.raises(StorageFault, match=r"peer\.db"):
            database.verified(spoilt)
