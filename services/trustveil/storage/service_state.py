"""Tells a service's first start, which makes its database, from a start after that was lost."""

from pathlib import Path

from trustveil.storage.database import COUNTER_SUFFIX, Database
from trustveil.storage.folder_lock import LOCK_FILE
from trustveil.storage.restore_mark import RESTORED_FILE

DATABASES = {"peer": "peer.db", "owner": "owner.db"}
BLOB_FOLDER = "tables"


def expected_database(folder: Path, role: str) -> Path | None:
    """The role's database, if anything in `folder` shows that it has had one."""
    if name := DATABASES.get(role):
        traces = (name, name + "-wal", name + COUNTER_SUFFIX, LOCK_FILE, RESTORED_FILE, BLOB_FOLDER)
        if any((folder / trace).exists() for trace in traces):
            return folder / name
    return None


def create_first_state(folder: Path, role: str) -> None:
    if role in DATABASES and expected_database(folder, role) is None:
        Database.create(folder / DATABASES[role]).close()
