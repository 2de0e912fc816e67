"""Tells a service's first start, which makes its database, from a start after that was lost."""

from pathlib import Path

from trustveil.storage.database import COUNTER_SUFFIX, Database
from trustveil.storage.folder_lock import LOCK_FILE

DATABASES = {"peer": "peer.db", "owner": "owner.db"}


def create_first_state(folder: Path, role: str) -> None:
    """Make the role's database, unless anything in `folder` shows that it has had one."""
    if name := DATABASES.get(role):
        traces = (name, name + "-wal", name + COUNTER_SUFFIX, LOCK_FILE, "tables")
        if not any((folder / trace).exists() for trace in traces):
            Database.create(folder / name).close()
