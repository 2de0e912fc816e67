"""Backups of a member's folder, or of one service's, taken while it runs."""

import gzip
import shutil
import sqlite3
import tarfile
import tempfile
import zlib
from contextlib import closing
from pathlib import Path

from trustveil.errors import Conflict, InvalidInput, NotFound
from trustveil.runtime.node import RESTORED_FILE
from trustveil.storage.atomic import make_private_folder, replacing, sync, write_atomic
from trustveil.storage.folder_lock import LOCK_FILE

_FORMAT = {"trustveil.backup": "1"}
_TRANSIENT = ("*.db-wal", "*.db-shm", "*.draft", "logs/*", LOCK_FILE)


def back_up(folder: Path, archive: Path) -> None:
    """Databases go first: every other file is written before a database refers to it."""
    if not any(folder.glob("**/roster")):
        raise NotFound(f"{folder} is neither a member's folder nor a service's")
    with (
        replacing(archive) as draft,
        tarfile.open(draft, "w:gz", compresslevel=1, dereference=True, pax_headers=_FORMAT) as tar,
    ):
        for database in sorted(folder.rglob("*.db")):
            with tempfile.NamedTemporaryFile(dir=archive.parent, suffix=".draft") as snapshot:
                _copy_database(database, Path(snapshot.name))
                tar.add(snapshot.name, database.relative_to(folder))
        for path in sorted(folder.rglob("*")):
            skipped = (
                any(map(path.match, ("*.db", *_TRANSIENT))) or path.resolve() == archive.resolve()
            )
            if path.is_file() and not skipped:
                tar.add(path, path.relative_to(folder))


def restore(archive: Path, folder: Path) -> None:
    """Unpack into a new or empty folder, and mark each service that has data as restored."""
    if folder.exists() and any(folder.iterdir()):
        raise Conflict(f"{folder} is not empty; move it aside or name a new folder")
    with tempfile.TemporaryDirectory(dir=make_private_folder(folder)) as name:
        unpacked = Path(name)
        try:
            _unpack(archive, unpacked)
        except (tarfile.TarError, KeyError, EOFError, zlib.error, gzip.BadGzipFile):
            raise InvalidInput(f"{archive} is damaged, or is not a Trustveil backup") from None
        held = sorted({path.parent.relative_to(unpacked) for path in unpacked.rglob("*.db")})
        for service in held:
            write_atomic(unpacked / service / RESTORED_FILE, b"")
        # The mark moves first, so that an interrupted restore cannot start unmarked.
        for child in sorted(unpacked.iterdir(), key=lambda child: child.name != RESTORED_FILE):
            child.rename(folder / child.name)
        sync(folder)


def _unpack(archive: Path, folder: Path) -> None:
    with gzip.open(archive) as stream, tarfile.open(fileobj=stream, mode="r:") as tar:
        if not _FORMAT.items() <= tar.pax_headers.items():
            raise InvalidInput(f"{archive} is not a backup that this Trustveil can read")
        for member in tar:
            path = (folder / member.name).resolve()
            content = tar.extractfile(member)
            if content is None or folder.resolve() not in path.parents:
                raise tarfile.ReadError
            with (
                replacing(make_private_folder(path.parent) / path.name) as draft,
                draft.open("wb") as file,
            ):
                shutil.copyfileobj(content, file)
        stream.read()  # gzip checks its sum at the very end, which tarfile does not reach.


def _copy_database(source: Path, target: Path) -> None:
    with closing(sqlite3.connect(source)) as live, closing(sqlite3.connect(target)) as copy:
        live.backup(copy)
