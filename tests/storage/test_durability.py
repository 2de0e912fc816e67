"""No test can cut the power, so these check that the right kind of sync is asked for."""

import fcntl
import os
import stat
from contextlib import closing
from types import SimpleNamespace

import pytest

from trustveil.storage import atomic
from trustveil.storage.database import Database

pytestmark = pytest.mark.rule("R12")


def test_on_macos_a_file_and_then_its_folder_get_a_full_sync(tmp_path, monkeypatch):
    path, full_sync, synced = tmp_path / "record", 51, []

    def note(descriptor, command):
        synced.append((command, stat.S_ISDIR(os.fstat(descriptor).st_mode), path.exists()))

    monkeypatch.setattr(atomic, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", full_sync, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", note)
    atomic.write_atomic(path, b"content")
    assert synced == [(full_sync, False, False), (full_sync, True, True)]


def test_a_database_syncs_every_commit_in_full(tmp_path):
    wanted = {"journal_mode": "wal", "synchronous": 2, "fullfsync": 1, "checkpoint_fullfsync": 1}
    with closing(Database.create(tmp_path / "peer.db")) as database, database.transaction() as sql:
        assert {name: sql.execute(f"PRAGMA {name}").fetchone()[0] for name in wanted} == wanted
